"""Every architecture and container against transformers, and against llama.cpp's gguf package."""

import gguf
import numpy as np
import pytest
from compare_logits import log_softmax
from tiny_folders import CONFIGS, VOCAB, recorded_logits, sequences, tiny_folder
from tiny_ggufs import PQ2_0, Q2_0, Packed, Type, quantised, rotated_gguf, tiny_gguf

# Logits have a standard deviation of 2 to 3. Float32 sums in another order move them by 1e-5.
EXACT = 2e-4


@pytest.fixture
def logits(sankan, tmp_path):
    def run_one(model, tokens, options):
        (tmp_path / "tokens").write_text(" ".join(map(str, tokens)))
        files = "--tokens", tmp_path / "tokens", "-o", tmp_path / "logits"
        sankan("logits", "-m", model, *files, "--device", "cpu", "-t", 1, *options)
        return np.fromfile(tmp_path / "logits", "<f4").reshape(len(tokens), VOCAB)

    def run(model, name="", options=("--cpu-tier", "c", "--kv-dtype", "f32")):
        return np.concatenate([run_one(model, tokens, options) for tokens in sequences(name)])

    return run


@pytest.fixture
def hashes(describe):
    def run(path):
        found = [
            (matrix["name"], matrix["hash"]) for matrix in describe(path, "--hash")["matrices"]
        ]
        assert all(value for _, value in found)
        return found

    return run


def assert_matches(actual, name):
    errors = np.abs(actual - recorded_logits(name)).reshape(len(sequences(name)), -1).max(axis=1)
    assert np.median(errors) < EXACT  # of one sequence, except in BitNet


@pytest.mark.parametrize("name", CONFIGS)
def test_folders_match_transformers(name, logits, tmp_path):
    assert_matches(logits(tiny_folder(name).write(tmp_path / "model"), name), name)


@pytest.mark.parametrize("name", [name for name in CONFIGS if name != "bitnet-dividing"])
def test_gguf_files_match_transformers(name, logits, tmp_path):
    assert_matches(logits(tiny_gguf(name).write(tmp_path / "model.gguf"), name), name)


@pytest.mark.parametrize("name", CONFIGS)
def test_the_default_settings_stay_near_transformers(name, logits, tmp_path):
    actual = logits(tiny_folder(name).write(tmp_path / "model"), name, options=())
    pairs = zip(map(log_softmax, recorded_logits(name)), map(log_softmax, actual), strict=True)
    assert np.mean([np.exp(p) @ (p - q) for p, q in pairs]) < 0.005  # the kit's tightest limit


@pytest.mark.parametrize(
    ("name", "grouped"), [("qwen3_5", True), ("qwen3_5", False), ("qwen3", False), ("llama", False)]
)
def test_rotated_files_match_transformers(name, grouped, logits, tmp_path):
    assert_matches(logits(rotated_gguf(name, grouped).write(tmp_path / "model.gguf")), name)


@pytest.mark.full
@pytest.mark.parametrize("name", CONFIGS)
def test_the_recordings_are_transformers(name, tmp_path):
    from record_transformers import transformers_logits

    folder = tiny_folder(name).write(tmp_path, "F32")
    assert_matches(transformers_logits(folder, sequences(name)), name)


@pytest.mark.parametrize("name", ["qwen3_5", "llama", "bitnet"])
def test_every_container_gives_the_same_rows(name, hashes, tmp_path):
    def comparable(path):  # GGUF has the columns of ssm_out in another order
        return [pair for pair in hashes(path) if "ssm_out" not in pair[0]]

    expected = comparable(tiny_gguf(name).write(tmp_path / "model.gguf"))
    for dtype, shards in ("F32", 1), ("F16", 3), ("BF16", 2):
        assert comparable(tiny_folder(name).write(tmp_path / dtype, dtype, shards)) == expected
    assert comparable(tmp_path / "F16/model-2-of-3.safetensors") == expected
    assert comparable(tmp_path / "F32/config.json") == expected


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "TQ1_0", "TQ2_0"])
def test_packings_equal_the_gguf_packages_reading(kind, hashes, logits, tmp_path):
    packed, twin = tiny_gguf("llama"), tiny_gguf("llama")
    for name in packed.matrices():
        packed.tensors[name] = quantised(twin.tensors[name], Type[kind])
        twin.tensors[name] = gguf.dequantize(packed.tensors[name].data, Type[kind])
    paths = packed.write(tmp_path / "packed.gguf"), twin.write(tmp_path / "twin.gguf")
    assert hashes(paths[0]) == hashes(paths[1])
    assert np.abs(logits(paths[0]) - logits(paths[1])).max() < EXACT


@pytest.mark.parametrize(
    ("kind", "scales_at"), [("Q3_K", [108]), ("Q4_K", [0, 2]), ("Q5_K", [0, 2]), ("Q6_K", [208])]
)
def test_k_quants_equal_the_gguf_packages_reading(kind, scales_at, hashes, logits, tmp_path):
    packed, twin = tiny_gguf("qwen3_5"), tiny_gguf("qwen3_5")
    generator = np.random.default_rng(0)
    name = "blk.2.ffn_down.weight"
    shape = twin.tensors[name].shape
    size = gguf.GGML_QUANT_SIZES[Type[kind]][1]
    blocks = generator.integers(0, 256, (shape[0] * shape[1] // 256, size), np.uint8)
    for at in scales_at:
        blocks[:, at : at + 2] = (
            generator.uniform(0, 1e-4, (len(blocks), 1)).astype("<f2").view("B")
        )
    packed.tensors[name] = Packed(blocks, shape, Type[kind])
    twin.tensors[name] = gguf.dequantize(blocks, Type[kind]).reshape(shape)
    paths = packed.write(tmp_path / "packed.gguf"), twin.write(tmp_path / "twin.gguf")
    assert hashes(paths[0]) == hashes(paths[1])

    # They run as 8-bit blocks, so they may stray about as far as Q8_0 does.
    exact = logits(paths[1])
    twin.tensors[name] = quantised(twin.tensors[name], Type.Q8_0)
    allowed = 1.5 * np.std(logits(twin.write(tmp_path / "q8.gguf")) - exact)
    assert np.std(logits(paths[0]) - exact) < allowed


@pytest.mark.parametrize(("type_id", "group"), [(PQ2_0, 128), (Q2_0, 128), (Q2_0, 64)])
def test_code_three_is_twice_the_scale(type_id, group, logits, tmp_path):
    packed, twin = tiny_gguf("qwen3"), tiny_gguf("qwen3")
    generator = np.random.default_rng(0)
    for name in packed.matrices():
        shape = twin.tensors[name].shape
        codes = generator.integers(0, 3, shape, np.uint8)
        codes[-1] = 3  # met only after the other rows have loaded as trits
        codes = codes.reshape(-1, group)
        scales = generator.uniform(0.03, 0.09, (len(codes), 1)).astype("<f2")
        fields = codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
        packed.tensors[name] = Packed(np.hstack([scales.view(np.uint8), fields]), shape, type_id)
        twin.tensors[name] = ((codes.astype("<f4") - 1) * scales).reshape(shape)
    expected = logits(twin.write(tmp_path / "twin.gguf"))
    assert np.abs(logits(packed.write(tmp_path / "packed.gguf")) - expected).max() < EXACT


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_of_a_split_file_opens_it(small_first_shard, hashes, tmp_path):
    model = rotated_gguf()
    expected = hashes(model.write(tmp_path / "whole.gguf", alignment=256))
    model.write(tmp_path / "split.gguf", split_max_tensors=16, small_first_shard=small_first_shard)
    parts = sorted(tmp_path.glob("split-*"))
    assert len(parts) == 3 + small_first_shard
    assert all(hashes(part) == expected for part in parts)


def test_a_draft_block_is_left_alone(describe, logits, tmp_path):
    model = tiny_gguf("qwen3_5")
    model.keys |= {"qwen35.block_count": 4, "qwen35.nextn_predict_layers": 1}
    for name in [name for name in model.matrices() if name.startswith("blk.1.")]:
        model.tensors[name.replace("blk.1.", "blk.3.")] = quantised(model.tensors[name], Type.Q4_0)
    model.tensors["blk.3.nextn.eh_proj.weight"] = quantised(np.ones((256, 512), "<f4"), Type.Q5_1)
    path = model.write(tmp_path / "model.gguf")
    assert (describe(path)["n_layers"], describe(path)["has_draft_block"]) == (3, True)
    assert_matches(logits(path), "qwen3_5")


def test_a_folders_vision_tower_and_draft_head_are_left_alone(logits, tmp_path):
    folder = tiny_folder("qwen3_5")
    folder.tensors["model.visual.patch_embed.proj.weight"] = np.ones((2, 3, 2, 4, 4), "<f4")
    folder.tensors["mtp.fc.weight"] = np.ones((256, 512), "<f4")
    assert_matches(logits(folder.write(tmp_path / "model")), "qwen3_5")


def test_rope_sections_are_interleaved(describe, tmp_path):
    folder, file = tiny_folder("qwen3_5"), tiny_gguf("qwen3_5")
    for path in folder.write(tmp_path / "model"), file.write(tmp_path / "model.gguf"):
        assert describe(path)["rope_axes"] == [0, 1, 2] * 4 + [0, 1, 0, 0]


# Bytes in the published PTQ1_0 file, and where its data starts.
PUBLISHED = {
    "2b": (429183456, 10999008),
    "4b": (949549920, 11037536),
    "9b": (1997486976, 11039616),
    "27b": (5946648928, 11120992),
}
PUBLISHED_27B_OFFSETS = {
    "token_embd.weight": 278138880,
    "blk.0.attn_gate.weight": 556257280,
    "blk.0.ssm_out.weight": 634286976,
    "blk.3.attn_k.weight": 810990208,
}


@pytest.mark.full
@pytest.mark.parametrize("shape", PUBLISHED)
def test_full_size_files_are_laid_out_as_the_published_ones(shape, describe, make_model):
    path = make_model("--shape", shape)
    size, matrices = path.stat().st_size, describe(path)["matrices"]
    path.unlink()
    offsets = {matrix["name"]: matrix["offset"] for matrix in matrices}
    first_norm = {"2b": 4 * 2048, "4b": 4 * 2560}.get(shape, 0)  # precedes a tied embedding
    start = min(offsets.values()) - first_norm
    assert size - start == PUBLISHED[shape][0] - PUBLISHED[shape][1]
    if shape == "27b":
        found = {name: offsets[name] - start for name in PUBLISHED_27B_OFFSETS}
        assert found == PUBLISHED_27B_OFFSETS
        assert len({matrix["name"] for matrix in matrices if matrix["rotated"]}) == 402
