"""The MTP head's logits, from every kind of file, against a float64 implementation."""

import json
from dataclasses import dataclass

import gguf
import numpy as np
import pytest
from draft_heads import TEXT, as_safetensors, head_layer, head_outputs, random_head, with_head
from engine_models import DENSE
from gpus import environment, needs, slow
from tiny_folders import VOCAB, Folder, tiny_folder
from tiny_ggufs import Gguf, Packed, Type, quantised, rotated_gguf, tiny_gguf

N_COMMON = 256
EXACT = {"device": "cpu", "cpu_tier": "c", "exact_cache": True}
# Of a row of logits, as a share of its length: in f32; with weights rounded to int8 blocks; with
# int8 activations and cache as well.
F32_TOLERANCE, BLOCKS_TOLERANCE, FAST_TOLERANCE = 1e-4, 2e-2, 6e-2

FOLDER = tiny_folder("qwen3_5").tensors
EMBEDDING = FOLDER["model.language_model.embed_tokens.weight"]
OUTPUT = FOLDER["lm_head.weight"].astype(float)


def make_steps():
    """A prompt in two parts with an image in it, then rounds that cross the end of a page."""
    generator = np.random.default_rng(1)

    def text(position, n):
        tokens = generator.integers(0, VOCAB, n).tolist()
        return [{"token": t, "position": [position + i] * 3} for i, t in enumerate(tokens)]

    image = [
        {"embedding": generator.normal(0, 0.2, 256).tolist(), "position": [20, 20 + y, 20 + x]}
        for y in range(2)
        for x in range(3)
    ]
    steps = [
        {"rows": text(0, 20) + image[:4], "keep": 24},
        {"rows": image[4:] + text(23, 32), "keep": 34, "drafts": [7, 300, 9]},
    ]
    position = 55
    for i, keep in enumerate([1, 4, 2, 3]):
        drafts = generator.integers(0, VOCAB, 3).tolist()
        steps.append({"rows": text(position, 4), "keep": keep, "drafts": drafts, "common": i == 1})
        position += keep
    steps[-2]["move"] = True
    return steps


STEPS = make_steps()


@dataclass
class Logits:
    trunk: np.ndarray
    head: list


@pytest.fixture(scope="module")
def run(driver):
    def run(model, head=None, env=None, **options):
        request = {"model": str(model), "head": head and str(head), "steps": STEPS} | options
        done = driver("draft_logits")(stdin=json.dumps(request), env=env)
        values, trunk, drafted = np.frombuffer(done.stdout, "<f4"), [], []
        for step in STEPS:
            width = N_COMMON if step.get("common") else VOCAB
            rows = [(trunk, VOCAB)] * step["keep"] + [(drafted, width)] * len(
                step.get("drafts", [])
            )
            for to, size in rows:
                to.append(values[:size])
                values = values[size:]
        assert not len(values)
        return Logits(np.array(trunk), drafted)

    return run


@pytest.fixture(scope="module")
def expect(run, tmp_path_factory):
    """The trunk's logits are tested against transformers elsewhere. As there are more tokens than
    the model is wide, they give away its output."""
    path = with_head(tiny_gguf("qwen3_5"), random_head()).write(tmp_path_factory.mktemp("m") / "m")
    hidden = np.linalg.lstsq(OUTPUT, run(path, **EXACT).trunk.T, rcond=None)[0].T

    def expect(head):
        rows, logits = [], []
        for step in STEPS:
            rows += step["rows"][: step["keep"]]
            states, positions = list(hidden[: len(rows)]), [row["position"] for row in rows]
            inputs = [row.get("embedding") or EMBEDDING[row["token"]] for row in rows[1:]]
            for token in step.get("drafts", []):
                inputs.append(EMBEDDING[token])
                states.append(head_outputs(head, states, inputs, positions)[-1])
                positions.append([p + 1 for p in positions[-1]])
                logits.append((OUTPUT @ states[-1])[: N_COMMON if step.get("common") else VOCAB])
        return logits

    return expect


def worst_error(found, expected):
    pairs = zip(found.head, expected, strict=True)
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)


def head_alone(head, **keys):
    return with_head(Gguf({"general.architecture": "qwen35"} | keys, {}), head)


def test_in_a_rotated_models_own_file(run, expect, tmp_path):
    path = with_head(rotated_gguf(), random_head()).write(tmp_path / "model.gguf")
    expected = expect(random_head())
    assert worst_error(run(path, **EXACT), expected) < F32_TOLERANCE
    assert worst_error(run(path, device="cpu"), expected) < FAST_TOLERANCE


@pytest.mark.parametrize("n_gpu_layers", [slow(1), slow(3)])
@pytest.mark.parametrize("kind", [pytest.param(k, marks=needs(k)) for k in ("cuda", "vulkan")])
def test_on_a_gpu(run, expect, tmp_path, kind, n_gpu_layers):
    head = random_head()
    packed = {name: quantised(x, Type.Q8_0) if x.ndim == 2 else x for name, x in head.items()}
    path = with_head(rotated_gguf(), packed).write(tmp_path / "model.gguf")
    found = run(path, env=environment(kind), device=kind, n_gpu_layers=n_gpu_layers)
    assert worst_error(found, expect(head)) < FAST_TOLERANCE


def test_from_safetensors(run, expect, tmp_path):
    whole, tensors = tiny_folder("qwen3_5"), as_safetensors(random_head())
    whole.tensors |= tensors
    whole = whole.write(tmp_path / "whole", "F32", shards=2)
    alone = Folder({}, tensors).write(tmp_path / "alone", "F32") / "model.safetensors"
    trunk, expected = rotated_gguf().write(tmp_path / "model.gguf"), expect(random_head())
    for paths in [whole], [trunk, whole], [trunk, alone]:
        assert worst_error(run(*paths, **EXACT), expected) < F32_TOLERANCE


def packed_as(values, kind):
    """The gguf package reads K-quants but does not write them, so those are random."""
    if not kind.name.endswith("_K"):
        return quantised(values, kind)
    generator, size = np.random.default_rng(values.size), gguf.GGML_QUANT_SIZES[kind][1]
    blocks = generator.integers(0, 256, (values.size // 256, size), np.uint8)
    scales = {"Q3_K": {108: 1e-3}, "Q4_K": {0: 2e-4, 2: 1.5e-3}, "Q6_K": {208: 4e-5}}[kind.name]
    for at, scale in scales.items():
        blocks[:, at : at + 2] = np.array([scale], "<f2").view(np.uint8)
    return Packed(blocks, values.shape, kind)


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0", "Q3_K", "Q4_K", "Q6_K"])
def test_in_a_file_of_its_own(run, expect, tmp_path, kind):
    stored, head = random_head(), random_head()
    for name in [name for name, values in head.items() if values.ndim == 2]:
        stored[name] = packed_as(head[name], Type[kind])
        head[name] = gguf.dequantize(stored[name].data, Type[kind]).reshape(head[name].shape)
    file = head_alone(stored)
    file.tensors["token_embd.weight"] = quantised(EMBEDDING, Type.Q5_1)  # unreadable, and unneeded
    paths = rotated_gguf().write(tmp_path / "model.gguf"), file.write(tmp_path / "mtp.gguf")
    tolerance, expected = BLOCKS_TOLERANCE if "K" in kind else F32_TOLERANCE, expect(head)
    assert worst_error(run(*paths, **EXACT), expected) < tolerance
    assert worst_error(run(*paths, device="cpu"), expected) < FAST_TOLERANCE


def changed_head(name, values):
    head = random_head() | {name: values}
    return {name: values for name, values in head.items() if values is not None}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (head_alone(changed_head("fc", np.ones((512, 1024), "<f4"))), "its width is 512, and"),
        (
            head_alone(changed_head("layers.0.mlp.up_proj", np.ones((256, 256), "<f4"))),
            "its feed-forward width is 256, and the model's is 512",
        ),
        (
            head_alone(changed_head("layers.0.self_attn.k_proj", np.ones((128, 256), "<f4"))),
            "blk.3.attn_k.weight as 128 x 256",
        ),
        (head_alone(changed_head("norm", None)), "lacks the tensor blk.3.nextn.shared_head_norm"),
        (head_alone(random_head(), **{"tokenizer.ggml.tokens": ["a"]}), "vocabulary size is 1,"),
        (with_head(head_alone({}), random_head(), 32), "its layer count is 32"),
        (head_alone(random_head(), **{"general.architecture": "dflash"}), "is a 'dflash' model"),
        (tiny_gguf("qwen3_5"), "has no MTP head"),
    ],
)
def test_a_head_that_does_not_match_is_refused_by_name(sankan, tmp_path, file, cause):
    model = tiny_gguf("qwen3_5").write(tmp_path / "model.gguf")
    done = sankan("inspect", model, "-md", file.write(tmp_path / "other.gguf"), status=1)
    assert done.stderr.decode().startswith("sankan: other.gguf ")
    assert cause in done.stderr.decode()


def test_a_dense_model_takes_no_head(sankan, make_model, tmp_path):
    head = head_alone(random_head()).write(tmp_path / "mtp.gguf")
    done = sankan("inspect", make_model(*DENSE), "-md", head, status=1)
    assert b"mtp.gguf cannot draft for this model" in done.stderr


def test_a_models_own_broken_head_stops_only_mtp(sankan, tmp_path):
    head = changed_head("fc", quantised(random_head()["fc"], Type.Q5_1))
    model = with_head(tiny_gguf("qwen3_5"), head).write(tmp_path / "model.gguf")
    command, cause = ("run", model, "--raw", "-p", "a", "-n", 2), b"eh_proj.weight as Q5_1"
    assert cause in sankan(*command).stderr
    assert cause in sankan(*command, "--spec", "mtp", status=1).stderr
    assert cause not in sankan(*command, "--spec", "lookup").stderr


@pytest.mark.full
def test_the_reference_layer_is_transformers():
    import torch
    from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

    config, head = qwen.Qwen3_5TextConfig(**TEXT, attn_implementation="eager"), random_head()
    layer, prefix = qwen.Qwen3_5DecoderLayer(config, 1), "mtp.layers.0."
    own = {name: x for name, x in as_safetensors(head).items() if name.startswith(prefix)}
    layer.load_state_dict({name.removeprefix(prefix): torch.tensor(x) for name, x in own.items()})
    positions = np.array([row["position"] for row in STEPS[0]["rows"]])
    u = torch.randn(1, len(positions), 256, generator=torch.Generator().manual_seed(0))
    rope = qwen.Qwen3_5TextRotaryEmbedding(config)(u, torch.tensor(positions.T[:, None]))
    mask = torch.full((len(positions),) * 2, -torch.inf).triu(1)[None, None]
    theirs = layer(u, position_embeddings=rope, attention_mask=mask).detach().numpy()
    assert np.allclose(head_layer(head, u[0].numpy(), positions), theirs, atol=1e-4)
