"""The vision tower against transformers, from each container, and the towers that are refused."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from synth import gguf, tower
from synth.tower import TOWER_SHAPES, pixels, write_tower
from test_conformance import TIERS, tier  # noqa: F401
from tiny_folders import tiny_folder
from tiny_towers import KEPT, SHAPES, SIZES, folder_with_tower, recorded_rows, transformers_rows

# Relative RMS errors. Q8_0's includes the rounding of the weights, which the reference has whole.
EXACT, HALF, INT8 = 5e-6, 1e-3, 2.5e-2
TINY = SHAPES["tiny"]


@pytest.fixture(scope="module")
def text_model(tmp_path_factory):
    return tiny_folder("qwen3_5").write(tmp_path_factory.mktemp("text"))


@pytest.fixture
def encode(driver, text_model):
    """Gives the rows of each image. Sizes in `abandoned` are left half done, and come first."""

    def run(mmproj, sizes, model=text_model, cpu_tier="auto", threads=2, abandoned=(), images=None):
        names = [f"{w}x{h}!" for w, h in abandoned] + [f"{w}x{h}" for w, h in sizes]
        images = images or [pixels(*size) for size in (*abandoned, *sizes)]
        stdin = b"".join(image.tobytes() for image in images)
        done = driver("encode_image")(model, mmproj, "cpu", cpu_tier, threads, *names, stdin=stdin)
        rows = np.frombuffer(done.stdout, "<f4")
        ends = np.cumsum([w * h for w, h in sizes])
        return np.split(rows, ends[:-1] * len(rows) // ends[-1])

    return run


@pytest.fixture
def refusal(driver, text_model):
    def run(mmproj, model=text_model, size="32x32"):
        arguments = model, mmproj, "cpu", "auto", 1, size
        done = driver("encode_image")(*arguments, stdin=bytes(1 << 14), status=1)
        (line,) = done.stderr.decode().splitlines()
        return line

    return run


def error(actual, expected):
    return np.linalg.norm(actual - expected.ravel()) / np.linalg.norm(expected)


def assert_as_recorded(results, name, limit):
    for size, rows, expected in zip(SIZES, results, recorded_rows(name), strict=True):
        assert error(rows[KEPT], expected) < limit, size


def write_changed(path, keys=None, change=lambda tensor: [tensor], kind="BF16"):
    metadata = {k: v for k, v in (tower.metadata(TINY) | (keys or {})).items() if v is not None}
    tensors = [new for old in tower.tensors(TINY, kind, 0) for new in change(old)]
    gguf.write(path, metadata, tensors)
    return path


@pytest.mark.parametrize("kind", tower.TYPES)
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("tier", TIERS, indirect=True)
def test_an_mmproj_matches_transformers(encode, tier, name, kind, tmp_path):  # noqa: F811
    write_tower(tmp_path / "mmproj.gguf", SHAPES[name], kind)
    limit = INT8 if kind == "Q8_0" else EXACT if tier == "c" else HALF
    assert_as_recorded(encode(tmp_path / "mmproj.gguf", SIZES, cpu_tier=tier), name, limit)


@pytest.mark.parametrize(("dtype", "shards"), [("BF16", 1), ("F16", 3), ("F32", 1)])
def test_a_folders_tower_matches_transformers(encode, dtype, shards, tmp_path):
    model = folder_with_tower().write(tmp_path / "model", dtype, shards)
    assert_as_recorded(encode("-", SIZES, model, "c"), "tiny", EXACT)


def test_rows_depend_on_the_image_alone(encode, tmp_path):
    path = write_changed(tmp_path / "mmproj.gguf")
    (alone,) = encode(path, [(416, 352)], threads=1)
    _, later = encode(path, [(64, 96), (416, 352)], threads=3, abandoned=[(640, 480)])
    assert alone.tobytes() == later.tobytes()


def test_the_files_mean_and_deviation_are_used(encode, tmp_path):
    """Halving the pixels and their statistics changes nothing."""
    even = pixels(64, 32) & 0xFE
    whole = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.5]}
    halved = {key: [value / 2 for value in values] for key, values in whole.items()}
    path = write_changed(tmp_path / "a.gguf", {f"clip.vision.{k}": v for k, v in whole.items()})
    folder = folder_with_tower()
    folder.files["preprocessor_config.json"] = "\ufeff" + json.dumps(halved)
    (expected,) = encode(path, [(64, 32)], images=[even])
    (actual,) = encode("-", [(64, 32)], folder.write(tmp_path / "model"), images=[even // 2])
    (usual,) = encode(write_changed(tmp_path / "b.gguf"), [(64, 32)], images=[even])
    assert error(actual, expected) < HALF
    assert error(usual, expected) > 0.1


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("general.architecture", "qwen35", "is not a vision projector"),
        ("clip.projector_type", "gemma3", "of type 'gemma3'"),
        ("clip.use_gelu", False, "without GELU"),
        ("clip.vision.is_deepstack_layers", [False, True], "deepstack"),
        ("clip.vision.projection_dim", 5120, "for a model of width 5120, not 256"),
        ("clip.vision.block_count", None, "lacks the setting clip.vision.block_count"),
        ("clip.vision.block_count", 3, "lacks the tensor v.blk.2."),
        ("clip.vision.block_count", 1, "has the tensor v.blk.1."),
        ("clip.vision.block_count", 2**31 - 1, "vision block count"),
        ("clip.vision.attention.head_count", 0, "vision head count"),
        ("clip.vision.attention.head_count", 32, "vision head width of 4"),
        ("clip.vision.feed_forward_length", 256, "v.blk.0.ffn_up.weight as 208 x 128"),
        ("clip.vision.image_size", 768, "v.position_embd.weight"),
        ("clip.vision.patch_size", 14, "patch_size"),
        ("clip.vision.image_std", [0.5, 0.0, 0.5], "image_std"),
        ("clip.vision.image_mean", [0.5], "not three numbers"),
        ("clip.vision.image_mean", ["n/a", "0.5", "0.5"], "not three numbers"),
    ],
)
def test_unusable_settings_are_refused(refusal, key, value, cause, tmp_path):
    line = refusal(write_changed(tmp_path / "mmproj.gguf", {key: value}))
    assert line.startswith("mmproj.gguf ") and cause in line and ";" in line


def filled(value):
    return lambda t: [replace(t, chunks=lambda: [np.full(t.size // 4, value, "<f4")])]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("v.patch_embd.weight.1", lambda t: [], "lacks the tensor v.patch_embd.weight.1"),
        ("mm.0.bias", lambda t: [t, replace(t, name="v.deepstack.0.fc1.bias")], "v.deepstack"),
        ("mm.0.bias", lambda t: [t, replace(t, name="scale")], "has the tensor scale"),
        ("v.blk.1.ln2.bias", filled(np.nan), "v.blk.1.ln2.bias has values that are not finite"),
        ("v.blk.1.ffn_down.weight", filled(np.inf), "v.blk.1.ffn_down.weight has"),
        ("v.blk.0.ln1.weight", filled(3e38), "gave values that are not finite"),
    ],
)
def test_damaged_tensors_are_refused(refusal, name, change, cause, tmp_path):
    path = tmp_path / "mmproj.gguf"
    write_changed(path, change=lambda t: change(t) if t.name == name else [t], kind="F32")
    assert cause in refusal(path)


def test_other_files_are_refused(refusal, tmp_path):
    path = write_changed(tmp_path / "mmproj.gguf")
    assert "takes no images" in refusal(path, tiny_folder("qwen3").write(tmp_path / "dense"))
    assert "whole tokens" in refusal(path, size="48x32")
    whole = path.read_bytes()
    for contents, cause in [
        (whole[:-1000], "cut short"),
        (whole[:300], "download it again"),
        (whole[:4] + struct.pack("<I", 9) + whole[8:], "version"),
        (b"", "is empty"),
    ]:
        path.write_bytes(contents)
        assert cause in refusal(path)
    assert "absent.gguf" in refusal(tmp_path / "absent.gguf")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"deepstack_visual_indexes": [1]}, "deepstack"),
        ({"hidden_act": "silu"}, "activation 'silu'"),
        ({"depth": 3}, "lacks the tensor v.blk.2."),
    ],
)
def test_a_folder_with_an_unusable_tower_still_opens(refusal, settings, cause, tmp_path):
    folder = folder_with_tower()
    folder.config["vision_config"] |= settings
    line = refusal("-", folder.write(tmp_path / "model"))
    assert line.startswith("no tower: ") and cause in line


def test_a_folder_without_a_tower_has_no_fault(refusal):
    assert refusal("-") == "no tower: "


@pytest.mark.full
@pytest.mark.parametrize("name", SHAPES)
def test_the_recordings_are_transformers(name):
    assert_as_recorded([r.ravel() for r in transformers_rows(SHAPES[name], SIZES)], name, EXACT)


@pytest.mark.full
def test_the_full_size_tower_matches_transformers(encode, tmp_path):
    shape, sizes = replace(TOWER_SHAPES["27b"], output_width=TINY.output_width), [(480, 288)]
    (expected,) = transformers_rows(shape, sizes)
    path = tmp_path / "mmproj.gguf"
    for kind, limit in ("BF16", HALF), ("Q8_0", INT8):
        write_tower(path, shape, kind)
        assert error(*encode(path, sizes), expected) < limit
    path.unlink()
