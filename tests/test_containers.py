"""MLX packs and .ninfer files from independent writers, against GGUF and llama.cpp's logits."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conformance_cases import CASES
from container_fixtures import one_line, without
from container_models import SMALL, Integers, hollow_27b, small, synthetic
from mlx_packs import pack_settings, pack_tensors, write_pack
from ninfer_files import DIALECTS, artifact
from tiny_folders import tiny_folder

UP = "language_model.model.layers.0.mlp.up_proj"
LAST = "language_model.model.layers.3.mlp.down_proj"


@pytest.fixture
def refusal(sankan):
    """Loads a model that must be refused."""
    return lambda path: one_line(sankan("run", "-m", path, "-p", "a", "-n", 1, "-c", 64, status=1))


@pytest.mark.parametrize(
    "case", ["hybrid-ptq1", "hybrid-block512-tied", "unrotated-q1", "unrotated-tq2", "dense-tq1"]
)
def test_packs_conform(case, conforms, tmp_path):
    conforms(write_pack(synthetic(CASES[case].make_model), tmp_path / "pack"), case)


@pytest.mark.parametrize("dialect", ["pq2", "t2", "t5"])
def test_ninfer_files_conform(dialect, conforms, tmp_path):
    model = synthetic(CASES["hybrid-ptq1"].make_model)
    conforms(artifact(model, dialect).write(tmp_path / "model.ninfer"), "hybrid-ptq1")


def test_a_pack_holds_what_the_gguf_files_do(contents, small_contents, sankan, tmp_path):
    folder = write_pack(small(), tmp_path)
    assert contents(folder) == without(small_contents, "head")
    assert json.loads(sankan("inspect", "--json", folder).stdout)["container"] == "MLX"
    assert [path.name for path in (folder / "runtime").iterdir()] == ["runtime.py"]


@pytest.mark.full
def test_a_pack_that_mlx_saved(contents, small_contents, tmp_path):
    mx = pytest.importorskip("mlx.core")
    tensors = {name: mx.array(values) for name, values in pack_tensors(small()).items()}
    parts = (tensors[f"{UP}.{part}"] for part in ("weight", "scales", "biases"))
    expected = small().tensors["blk.0.ffn_up.weight"].values()
    assert np.array_equal(mx.dequantize(*parts, group_size=128, bits=2), expected)
    write_pack(small(), tmp_path, tensors, save=lambda t, p, m: mx.save_safetensors(str(p), t, m))
    assert contents(tmp_path) == without(small_contents, "head")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ninfer_files_hold_what_the_gguf_files_do(dialect, contents, small_contents, tmp_path):
    assert contents(artifact(small(), dialect).write(tmp_path / "any name")) == small_contents


def test_objects_may_straddle_files(contents, small_contents, refusal, tmp_path):
    out = artifact(small(), "t2")
    path = out.write(tmp_path / "model.ninfer", cuts=(4096, 1 << 20, (1 << 20) + 4096))
    assert contents(path) == small_contents
    last = tmp_path / "model.ninfer.part-0003"
    assert "give the first file" in refusal(last)
    with last.open("r+b") as file:
        file.write(b"NINPRT\0\3\2")
    assert "is not part 3" in refusal(path)
    last.unlink()
    assert "put all the parts" in refusal(path)
    inner = tmp_path / "inner" / path.name
    inner.parent.mkdir()
    inner.write_bytes(path.read_bytes().replace(b"model.ninfer.part", b"../el.ninfer.part"))
    assert "outside its folder" in refusal(inner)


def test_a_head_may_mix_widths(contents, tmp_path):
    model = replace(small(), tower={}).with_head(bits=lambda name: 8 if "eh_proj" in name else 4)
    path = artifact(model, "t5", head_coding="mixed").write(tmp_path / "model.ninfer")
    assert contents(path) == contents(model.write_gguf(tmp_path / "model.gguf"))


def test_one_bit_scales_come_from_the_biases(contents, tmp_path):
    model = synthetic("--shape tiny-dense --type Q1_0 --layers 1")
    matrix, name = model.tensors["blk.0.ffn_up.weight"], "model.layers.0.mlp.up_proj.scales"
    tiny = Integers(matrix.integers, np.full_like(matrix.scales, 3 * 2.0**-24))
    model = replace(model, tensors=model.tensors | {"blk.0.ffn_up.weight": tiny})
    tensors = pack_tensors(model)
    tensors[name] = np.full_like(tensors[name], 5 * 2.0**-24)  # twice 2.6, rounded by itself
    expected = contents(model.write_gguf(tmp_path / "model.gguf"))
    assert contents(write_pack(model, tmp_path / "pack", tensors)) == expected


def test_the_27b_has_the_published_objects(sankan, tmp_path):
    model = hollow_27b()
    for dialect, size, text in ("pq2", 8306927628, 7189880844), ("ptq1", 7047407628, 5930360844):
        out = artifact(model, dialect)
        sizes = {item["name"]: item["bytes"] for item in out.root["objects"]}
        assert len(sizes) == 1126
        assert text == sum(v for k, v in sizes.items() if k[:5] == "text/" and "draft" not in k)
        # The rest is the directory, and Qwen's tokenizer.json of 12.8 MB with its companions.
        assert 12e6 < size - sum(v for k, v in sizes.items() if "frontend/" not in k) < 13.1e6
    info = json.loads(sankan("inspect", "--json", out.write(tmp_path / "27b.ninfer")).stdout)
    assert (info["family"], info["packing"]) == ("Bonsai 2 or 2.5 27B", "PTQ1_0")
    assert info["has_draft_block"] and info["has_vision"]
    assert info["thinking_sampling"]["min_p"] == 0.05

    texts = model.text_files() | {"generation_config.json": '{"min_p": 0}'}
    model.text_files = lambda: texts
    path = artifact(model, "pq2").write(tmp_path / "27b.ninfer")
    assert json.loads(sankan("inspect", "--json", path).stdout)["thinking_sampling"]["min_p"] == 0


def _set(owner, path, value):
    *outer, last = path
    for key in outer:
        owner = owner[key]
    if value is None:
        del owner[last]
    else:
        owner[last] = value


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        (("config.json", "quantization", "bits"), 4, "4-bit affine weights in groups of 128"),
        (("config.json", "quantization", "bits"), 1, "as a 1-bit matrix"),
        (("config.json", "schema_version"), 3, "schema_version 3"),
        (("config.json", "gdn_activation_layout"), "tiled", "gdn_activation_layout 'tiled'"),
        (("config.json", "modules", 0, "block"), 0, "disagree on lm_head"),
        (("config.json", "model_type"), "qwen3_5", "has a hadamard.json, but"),
        (("hadamard.json",), None, "no hadamard.json"),
        (("hadamard.json", "prism.hadamard.axis"), "output", "unknown prism.hadamard.axis"),
        (("tensors", f"{UP}.signs"), np.ones(1024, "<f4"), "differ from hadamard.json's"),
        (("tensors", f"{UP}.biases"), np.zeros((1024, 8), "<f2"), "biases of blk.0.ffn_up"),
        (("tensors", f"{LAST}.biases"), np.zeros((1024, 8), "<f2"), "biases of blk.3.ffn_down"),
        (("tensors", f"{LAST}.scales"), None, "blk.3.ffn_down.weight"),
    ],
)
def test_refused_packs(path, value, expected, refusal, tmp_path):
    model = synthetic(SMALL)
    parts = pack_settings(model) | {"tensors": pack_tensors(model)}
    _set(parts, path, value)
    assert expected in refusal(write_pack(model, tmp_path, parts.pop("tensors"), parts))


def test_a_rotated_checkpoint_is_not_run_as_a_plain_one(refusal, tmp_path):
    tiny_folder("qwen3").write(tmp_path)
    (tmp_path / "hadamard_packing.json").write_text('{"kind": "hadamard-weight-fold"}')
    assert "has a hadamard_packing.json" in refusal(tmp_path)


TEXT = "components", "text", "config"
KEY = "bindings", "text/layers/0/gdn/key"


@pytest.mark.parametrize(
    ("dialect", "path", "value", "expected"),
    [
        ("t2", ("uses", 0, "auxiliaries"), {"input_columns": {}}, "'input_columns'"),
        ("t2", ("uses", 0, "auxiliaries"), {}, "rotates only part of blk.0.attn_qkv"),
        ("t2", (*KEY, "parts", 0, "range"), [1, 1025], "shape and place of blk.0.attn_qkv"),
        ("t2", (*KEY, "parts", 0, "range"), [0, 1024], "gdn/key whose size"),
        ("t2", (*KEY, "parts", 0, "object"), "absent", "bound to no object"),
        ("t2", ("bindings", "text/extra"), {"object": "o4"}, "text/extra, which sankan has no use"),
        ("t2", ("objects", 4, "format"), "nvfp4", "token_embd.weight as nvfp4"),
        ("t2", ("objects", 5, "offset"), 0, "out of place"),
        ("t2", ("objects", -1, "bytes"), 1 << 40, "cut short"),
        ("t2", (*TEXT, "model_type"), "qwen3_5_moe_text", "'qwen3_5_moe_text'"),
        ("old-t2", (*TEXT, "prism_hadamard"), None, "ternary_row_k128_v1 without"),
        ("old-t2", (*TEXT, "prism_hadamard", "block_size"), 512, "block_size of 512"),
        ("pq2", ("objects", -2, "name"), "text/hadamard", "lacks its signs"),
    ],
)
def test_refused_ninfer_files(dialect, path, value, expected, refusal, tmp_path):
    out = artifact(synthetic(SMALL), dialect)
    _set(out.root, path, value)
    assert expected in refusal(out.write(tmp_path / "model.ninfer"))


@pytest.mark.parametrize(
    ("dialect", "kind", "expected"),
    [("pq2", "Q4G64_F16S", "groupwise-int Q4G64_F16S weights"), ("t2", "nvfp4", "nvfp4 weights")],
)
def test_other_dialects_are_refused_by_name(dialect, kind, expected, refusal, tmp_path):
    out = artifact(synthetic(SMALL), dialect)
    for item in out.root["objects"]:
        if item.get("format") == out.ternary[0]:
            item["format"] = kind
    assert expected in refusal(out.write(tmp_path / "model.ninfer"))


def test_twos_complement_has_no_minus_two(refusal, tmp_path):
    out = artifact(synthetic(SMALL), "t2")
    out.chunks.append((out.root["objects"][6]["offset"] + 1000, b"\x02"))
    assert "not trits" in refusal(out.write(tmp_path / "model.ninfer"))


def test_embedded_files_may_have_a_byte_order_mark(contents, small_contents, tmp_path):
    model = replace(small(), head={}, tower={})
    texts = {name: "\ufeff" + text for name, text in model.text_files().items()}
    model.text_files = lambda: texts
    found = contents(artifact(model, "pq2").write(tmp_path / "model.ninfer"), "text")
    assert found.items() <= small_contents.items() and "text/template" in found


@pytest.mark.parametrize("dialect", ["pq2", "t2", "t5"])
def test_seeded_damage_never_crashes(dialect, driver, tmp_path):
    path, rounds = artifact(small(), dialect).write(tmp_path / "model.ninfer"), 200
    with path.open("rb") as file:
        size = int.from_bytes(file.read(16)[8:], "little")
    refused = int(driver("mutate_checkpoint")(path, path, size, rounds).stdout)
    assert rounds / 4 < refused < rounds  # the damage is felt, and some goes deep
