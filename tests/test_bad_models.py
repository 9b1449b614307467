"""A bad model file gets one line with the cause and the remedy, and exit status 1."""

import json
import math
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD
from tiny_folders import tiny_folder
from tiny_ggufs import HADAMARD, I2_S, Q2_0, Packed, Type, quantised, rotated_gguf, tiny_gguf
from tiny_tokenizers import tiny_tokenizer

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 429183456\n"
HTML = "\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"
UP = "blk.0.ffn_up.weight"


@pytest.fixture
def refusal(sankan):
    def run(path, remedy=True):
        done = sankan("run", "-m", path, "--raw", "-p", "a", "-n", 1, "--device", "cpu", status=1)
        (line,) = done.stderr.decode().splitlines()
        assert not done.stdout
        assert not remedy or "; " in line
        return line

    return run


def change(values, changes, prefix=""):
    """None removes a key, and a function edits its value."""
    for key, value in changes.items():
        if value is None:
            del values[prefix + key]
        else:
            values[prefix + key] = value(values[prefix + key]) if callable(value) else value


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER.encode(), "Git LFS pointer"),
        (HTML.encode(), "HTML page"),
        (b"GG", "not a GGUF file"),
        (bytes(4096), "not a GGUF file"),
        (b"NINFER\0\1" + bytes(64), ".ninfer file of version 1"),
        (struct.pack("<4sIQQ", b"GGUF", 1, 0, 0), "GGUF version 1"),
        (struct.pack(">4sIQQ", b"GGUF", 3, 0, 0), "big-endian"),
        (struct.pack("<4sIQQ", b"GGUF", 3, 2**60, 0), "impossible number of tensors"),
        (struct.pack("<4sIQQQ", b"GGUF", 3, 0, 2**60, 2**64 - 1), "cut short or damaged"),
        (struct.pack("<4sIQQQcI", b"GGUF", 3, 0, 1, 1, b"k", 99), "unknown type of value"),
        (struct.pack("<4sIQQ", b"GGUF", 3, 0, 0), "lacks the setting general.architecture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(content, cause, refusal, tmp_path):
    (tmp_path / "model.gguf").write_bytes(content)
    assert cause in refusal(tmp_path / "model.gguf")


def test_paths_that_are_no_model(refusal, tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.gguf")
    assert "no config.json" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe", remedy=False)


def test_a_name_cut_inside_a_character_is_still_text(refusal, tmp_path):
    path = tmp_path / ("盆栽" * 20 + ".gguf")
    path.touch()
    assert "盆栽" * 13 + "?? is empty" in refusal(path)


@pytest.mark.parametrize("packing", ["PTQ1_0", "Q2_0", "Q2_0_legacy"])
def test_a_file_cut_anywhere(packing, make_model, refusal, tmp_path):
    whole = make_model("--shape", "tiny-dense", "--layers", 1, "--type", packing).read_bytes()
    for size in 6, 24, 1000, 9000, len(whole) // 2, len(whole) - 1000, len(whole) - 1:
        (tmp_path / "model.gguf").write_bytes(whole[:size])
        assert "cut short" in refusal(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"general.architecture": "clip"}, "(mmproj)"),
        ({"general.architecture": "gemma3\n\x1b[2J"}, "architecture 'gemma3  [2J'"),
        ({"general.type": "adapter"}, "LoRA"),
        ({"qwen35.block_count": 0}, "layer count of 0"),
        ({"qwen35.block_count": -1}, "block_count that is not between"),
        ({"qwen35.block_count": 2}, "blk.2.attn_gate.weight, which sankan has no use for"),
        ({"qwen35.embedding_length": None}, "lacks the setting qwen35.embedding_length"),
        ({"qwen35.embedding_length": "wide"}, "not a whole number"),
        ({"qwen35.embedding_length": 512}, "as 320 x 256, but its settings say 320 x 512"),
        ({"qwen35.attention.head_count_kv": 3}, "head count of 4, not a multiple of 3"),
        ({"qwen35.attention.head_count_kv": 0}, "head count of 0"),
        ({"qwen35.attention.layer_norm_rms_epsilon": math.nan}, "not a finite number"),
        ({"qwen35.attention.recurrent_layers": [True]}, "kinds of only 1 layers"),
        ({"qwen35.ssm.state_size": 64}, "state_size of 64"),
        ({"qwen35.ssm.group_count": 4}, "value head count of 6"),
        ({"qwen35.rope.freq_base": 0.0}, "impossible RoPE"),
        ({"qwen35.rope.scaling.type": "longrope"}, "RoPE scaling 'longrope'"),
        ({"qwen35.rope.scaling.yarn_attn_factor": 0.5}, "yarn_attn_factor"),
        ({"qwen35.expert_count": 8}, "expert_count"),
        ({"tokenizer.ggml.model": "llama"}, "not byte-level BPE"),
        ({"tokenizer.ggml.pre": "falcon"}, "pre-tokenizer 'falcon'"),
        ({"tokenizer.ggml.merges": None}, "lacks its tokens"),
        ({"tokenizer.ggml.merges": ["no such"]}, "merge 0"),
        ({"tokenizer.ggml.eos_token_id": 320}, "outside its vocabulary"),
    ],
    ids=str,
)
def test_broken_keys(changes, cause, refusal, tmp_path):
    model = tiny_gguf("qwen3_5")
    change(model.keys, changes)
    assert cause in refusal(model.write(tmp_path / "model.gguf"))


def adding(name):
    return lambda names: [*names, name]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        *(
            ({key: None}, f"lacks the setting {HADAMARD}{key}")
            for key in ("version", "block_size", "transform", "axis", "sign_mode")
        ),
        ({"version": 3}, "version 3"),
        ({"version": "1"}, "version that is not a whole number"),
        ({"seed": 1}, "unknown key prism.hadamard.seed"),
        ({"transform": "paley"}, "transform 'paley'"),
        ({"axis": "output"}, "axis 'output'"),
        ({"sign_mode": "seeded"}, "sign_mode 'seeded'"),
        ({"block_size": 0}, "block_size 0 is not a power of two"),
        ({"block_size": 96}, "block_size 96 is not a power of two"),
        ({"block_size": 512, "sign_mode": "identity"}, "512 does not divide"),
        ({"sign_widths": None}, "sign_widths has 0 widths"),
        ({"sign_widths": [256, 500, 780]}, "holds 500"),
        ({"sign_widths": [-256, 512, 768]}, "holds -256"),
        ({"sign_widths": [256, 256, 1024]}, "repeats 256"),
        ({"sign_widths": [256, 512, 640, 128]}, "lacks 768"),
        ({"sign_values": None}, "shorter"),
        ({"sign_values": lambda values: values[1:]}, "shorter"),
        ({"sign_values": adding(1)}, "longer"),
        ({"sign_values": lambda values: [*values[1:], 0]}, "holds 0"),
        ({"sign_values": lambda values: [*map(float, values)]}, "not an array of ints"),
        ({"weight_names": None}, "absent or empty"),
        ({"weight_names": adding(UP)}, f"{UP} twice"),
        ({"weight_names": adding("blk.9.ffn_up.weight")}, "which is absent"),
        ({"weight_names": adding("blk.0.ssm_alpha.weight")}, "may not list blk.0.ssm_alpha"),
        ({"weight_names": adding("token_embd.weight")}, "may not list token_embd"),
        ({"inverse_weight_names": adding(UP)}, f"inverse_weight_names may not list {UP}"),
        ({"gdn_v_grouped": 1}, "not true or false"),
        ({"tied_output": True}, "exactly in version 2"),
        ({"version": 2}, "exactly in version 2"),
        ({"version": 2, "tied_output": True}, "output.weight exists"),
        ({"tied": True, "inverse_weight_names": None}, "needs a rotated token_embd"),
        ({"tied": True, "version": 1, "tied_output": None}, "needs an output.weight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_hadamard_keys(changes, cause, refusal, tmp_path):
    model = rotated_gguf("qwen3" if "tied" in changes else "qwen3_5")
    change(model.keys, {key: value for key, value in changes.items() if key != "tied"}, HADAMARD)
    assert cause in refusal(model.write(tmp_path / "model.gguf"))


def with_last(value):
    def edit(values):
        values = values.copy()
        values.flat[-1] = value
        return values

    return edit


def with_infinite_scale(kind, at):
    def edit(values):
        packed = quantised(values, kind)
        packed.data.view("<f2")[-1, at] = np.inf
        return packed

    return edit


def zero_bytes(type_id, size):
    return lambda values: Packed(np.zeros(size, np.uint8), values.shape, type_id)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({UP: None}, f"lacks the tensor {UP}"),
        ({UP: np.transpose}, f"{UP} as 256 x 512"),
        ({UP: zero_bytes(Type.Q2_K, 512 * 84)}, f"{UP} as Q2_K"),
        ({UP: zero_bytes(999, 64)}, f"{UP} as type 999"),
        ({UP: zero_bytes(I2_S, 512 * 144)}, f"{UP} as IQ4_NL_4_4"),
        ({UP: zero_bytes(Q2_0, 512 * 80)}, "neither known layout"),
        ({UP: zero_bytes(Type.F32, 64)}, f"{UP} is out of place"),
        ({"blk.1.attn_q.bias": np.ones(1024, "<f4")}, "blk.1.attn_q.bias"),
        ({"output_norm.weight": with_last(np.nan)}, "not finite"),
        ({"blk.0.ssm_a": with_last(0.5)}, "not a decay rate"),
        ({UP: with_last(np.inf)}, "not finite"),
        ({UP: with_infinite_scale(Type.TQ2_0, -1)}, "not finite"),
        ({UP: with_infinite_scale(Type.Q8_0, 0)}, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_tensors(changes, cause, refusal, tmp_path):
    model = tiny_gguf("qwen3_5")
    change(model.tensors, changes)
    assert cause in refusal(model.write(tmp_path / "model.gguf"))


def test_bitnet_with_an_infinite_scale(refusal, tmp_path):
    model = tiny_gguf("bitnet")
    model.tensors[UP].data = model.tensors[UP].data.copy()
    model.tensors[UP].data.view("<f4")[-8] = np.inf
    assert f"scale of {UP} is not finite" in refusal(model.write(tmp_path / "model.gguf"))


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the limit")
def test_too_little_memory(make_model):
    command = [BUILD / "sankan", "run", "-m", make_model("--shape", "2b"), "-p", "a", "-t", "1"]
    limited = ["sh", "-c", 'ulimit -v 400000 && exec "$@"', "sh", *command, "--device", "cpu"]
    done = subprocess.run(limited, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (1, b"")
    assert "memory" in line and "; " in line


def test_the_layouts_of_type_42(refusal, tmp_path):
    model = tiny_gguf("qwen3")
    change(model.tensors, {UP: zero_bytes(Q2_0, 512 * 68)})
    model.keys["general.quantization_version"] = "TQ2_0_G128"
    assert "OxiBonsai" in refusal(model.write(tmp_path / "model.gguf"))
    model.keys["general.quantization_version"] = 2
    change(model.tensors, {"blk.0.ffn_gate.weight": zero_bytes(Q2_0, 512 * 72)})
    assert "neither known layout" in refusal(model.write(tmp_path / "mixed.gguf"))


def test_broken_split_files(refusal, tmp_path):
    tiny_gguf("llama").write(tmp_path / "split.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    third.rename(tmp_path / "renamed.gguf")
    assert "put all 3 parts" in refusal(first)
    assert "ending in -00003-of-00003.gguf" in refusal(tmp_path / "renamed.gguf")
    third.write_bytes(second.read_bytes())
    assert f"{third.name} is not the part" in refusal(first)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("llama", {"model_type": "mistral"}, "architecture 'mistral'"),
        ("llama", {"hidden_act": "gelu"}, "activation 'gelu'"),
        ("llama", {"rope_scaling": {"rope_type": "dynamic"}}, "RoPE scaling 'dynamic'"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "'gptq'"),
        ("llama", {"head_dim": 80}, "head width of 80"),
        ("llama", {"vocab_size": 2**31 - 1}, "vocabulary size"),
        ("qwen3", {"use_sliding_window": True}, "sliding-window"),
        ("qwen3", {"layer_types": ["sliding_attention"] * 2}, "'sliding_attention'"),
        ("qwen3", {"tie_word_embeddings": False}, "lacks the tensor output.weight"),
        ("qwen3_5", {"quantization": {"bits": 2}}, "MLX pack"),
        ("qwen3_5", {"model_type": "prism_hadamard_qwen35"}, "MLX pack"),
        ("bitnet", {"quantization_config": None}, "master weights"),
    ],
    ids=str,
)
def test_broken_configurations(name, changes, cause, refusal, tmp_path):
    folder = tiny_folder(name)
    change(folder.config, changes)
    assert cause in refusal(folder.write(tmp_path / "model"))


SHARD, INDEX = "model-2-of-2.safetensors", "model.safetensors.index.json"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.json": '{"model_type": '}, "config.json is damaged"),
        ({"config.json": "[]"}, "no JSON object"),
        ({"config.json": HTML}, "config.json is an HTML page"),
        ({"tokenizer.json": LFS_POINTER}, "tokenizer.json is a Git LFS pointer"),
        ({SHARD: LFS_POINTER}, f"{SHARD} is a Git LFS pointer"),
        ({SHARD: "PK" * 100}, "not a safetensors file"),
        ({INDEX: {}}, "no model.safetensors"),
        ({INDEX: {"weight_map": {"a": "absent.safetensors"}}}, "download all the shards"),
        ({INDEX: {"weight_map": {"a": f"../model/{SHARD}"}}}, "outside its folder"),
        ({INDEX: {"weight_map": {"a": SHARD}}}, "lacks the tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_folders(files, cause, refusal, tmp_path):
    folder = tiny_folder("llama")
    folder.files = files
    assert cause in refusal(folder.write(tmp_path / "model", shards=2))


def test_broken_safetensors(refusal, tmp_path):
    folder = tiny_folder("llama")
    weights = folder.write(tmp_path) / "model.safetensors"
    (tmp_path / "other.safetensors").write_bytes(weights.read_bytes())
    assert "not one of its folder's" in refusal(tmp_path / "other.safetensors")
    for size in weights.stat().st_size - 1, 100, 4:
        os.truncate(weights, size)
        assert "cut short" in refusal(tmp_path)
    change(folder.tensors, {"lm_head.weight": lambda values: values.astype(np.int32)})
    assert "output.weight as I32" in refusal(folder.write(tmp_path))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": lambda model: model | {"type": "Unigram"}}, "Unigram tokenizer"),
        ({"model": lambda model: model | {"byte_fallback": True}}, "SentencePiece"),
        ({"model": lambda model: model | {"merges": [["a", "no token"]]}}, "merge 0"),
        ({"model": lambda model: model | {"merges": [["a"]]}}, "bad entry"),
        ({"model": lambda model: model | {"vocab": {"a": "0"}}}, "bad entry"),
        ({"model": lambda model: model | {"vocab": {"a": 0.5}}}, "bad entry"),
        ({"model": lambda model: model | {"vocab": {}}}, "lacks its tokens"),
        ({"model": lambda model: model | {"merges": None}}, "lacks its merges"),
        ({"normalizer": {"type": "NFKC"}}, "normaliser NFKC"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "pre-tokenizer Metaspace"),
        ({"pre_tokenizer": None}, "no ByteLevel"),
        ({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}, "add_prefix_space"),
        ({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}}, "not an Isolated Regex"),
        ({"added_tokens": [{"id": 320, "content": "<a>"}]}, "token 320"),
        ({"added_tokens": [{"id": 319, "content": "<a>", "lstrip": True}]}, "<a>"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tokenizers_that_would_be_misread(changes, cause, refusal, tmp_path):
    folder = tiny_folder("llama")
    folder.files["tokenizer.json"] = json.loads(tiny_tokenizer("qwen2").to_str())
    change(folder.files["tokenizer.json"], changes)
    assert cause in refusal(folder.write(tmp_path / "model"))


@pytest.mark.parametrize(
    "target", ["rotated.gguf", "bitnet.gguf", "config.json", "model.safetensors", "tokenizer.json"]
)
def test_seeded_damage_never_crashes(target, driver, describe, tmp_path):
    file, rounds = tmp_path / target, 1500
    if target.endswith(".gguf"):
        model = (tiny_gguf("bitnet") if "bitnet" in target else rotated_gguf()).write(file)
        size = min(matrix["offset"] for matrix in describe(model)["matrices"])
    else:
        folder = tiny_folder("bitnet" if target == "model.safetensors" else "qwen3_5")
        if target == "tokenizer.json":
            folder.files[target] = tiny_tokenizer("llama-bpe").to_str()
        model = folder.write(tmp_path)
        size = min(file.stat().st_size, 4096 if target == "model.safetensors" else 1 << 20)
    refused = int(driver("mutate_checkpoint")(model, file, size, rounds).stdout)
    assert rounds / 4 < refused < rounds  # the damage is felt, and some goes deep
