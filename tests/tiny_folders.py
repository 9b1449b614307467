"""Seeded tiny Hugging Face checkpoints of every architecture, written without torch.

Matrix weights are 8-bit integers times a power of two, so every float type holds them exactly.
"""

import copy
import json
import math
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from synth import draws

VOCAB = 320
TOKENS = [int(word) % VOCAB for word in draws.words(0, "tokens", 24)]
RECORDED = Path(__file__).with_name("transformers_logits")

_COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-6,
    "bos_token_id": None,
    "eos_token_id": None,
}


def _bitnet(linear_class):
    return _COMMON | {
        "model_type": "bitnet",
        "hidden_act": "relu2",
        "rope_theta": 500.0,
        "tie_word_embeddings": True,
        "quantization_config": {
            "quant_method": "bitnet",
            "linear_class": linear_class,
            "quantization_mode": "offline",
        },
    }


# The RoPE settings are in the spellings of both transformers 4 and 5, and small enough that
# 24 tokens feel them.
CONFIGS = {
    "qwen3_5": {
        "model_type": "qwen3_5",
        "text_config": _COMMON
        | {
            "model_type": "qwen3_5_text",
            "num_hidden_layers": 3,
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "head_dim": 128,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 6,
            "linear_key_head_dim": 128,
            "linear_value_head_dim": 128,
            "linear_conv_kernel_dim": 4,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1000.0,
                "partial_rotary_factor": 0.25,
                "mrope_interleaved": True,
                "mrope_section": [7, 5, 4],
            },
        },
    },
    "qwen3": _COMMON
    | {
        "model_type": "qwen3",
        "head_dim": 128,
        "tie_word_embeddings": True,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 1000.0,
            "factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "llama": _COMMON
    | {
        "model_type": "llama",
        "rope_theta": 500.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        },
    },
    "llama-linear": _COMMON
    | {
        "model_type": "llama",
        "num_attention_heads": 8,
        "rope_scaling": {"type": "linear", "factor": 2.0},
    },
    "bitnet": _bitnet("autobitlinear"),
    "bitnet-dividing": _bitnet("bitlinear"),
}


@dataclass
class Folder:
    config: dict
    tensors: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)  # further files, as text or as JSON values

    @property
    def text_config(self):
        return self.config.get("text_config", self.config)

    @property
    def head_width(self):
        text = self.text_config
        return text.get("head_dim", text["hidden_size"] // text["num_attention_heads"])

    def write(self, path, dtype="BF16", shards=1):
        path.mkdir(exist_ok=True)
        files = {"config.json": self.config}
        names = list(self.tensors)
        for shard in range(shards):
            file = f"model-{shard + 1}-of-{shards}" if shards > 1 else "model"
            part = {name: self.tensors[name] for name in names[shard::shards]}
            _write_safetensors(path / f"{file}.safetensors", part, dtype)
            if shards > 1:
                index = files.setdefault("model.safetensors.index.json", {"weight_map": {}})
                index["weight_map"] |= dict.fromkeys(part, f"{file}.safetensors")
        for name, value in (files | self.files).items():
            text = value if isinstance(value, str) else json.dumps(value, indent=1)
            (path / name).write_bytes(text.encode())
        return path


def _write_safetensors(path, tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in tensors.items():
        kind = {"uint8": "U8", "int32": "I32"}.get(values.dtype.name, dtype)
        stored = values.astype("<f2") if kind == "F16" else values
        raw = (stored.view("<u2")[..., 1::2] if kind == "BF16" else stored).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)  # the data starts at an odd offset
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def _spread(name, shape, bound):
    steps = draws.words(0, name, math.prod(shape)).astype(np.int32) % 255 - 127
    return (steps.reshape(shape) * 2.0 ** round(math.log2(bound / 128))).astype("<f4")


def _near(name, size, centre):
    return (draws.words(0, name, size) % 64 / 64 - 0.5 + centre).astype("<f4")


def _add_linear(folder, name, rows, columns):
    quantization = folder.config.get("quantization_config")
    if not quantization:
        folder.tensors[f"{name}.weight"] = _spread(name, (rows, columns), math.sqrt(3 / columns))
        return
    codes = (draws.words(0, name, rows * columns) % 3).astype(np.uint8).reshape(4, -1, columns)
    folder.tensors[f"{name}.weight"] = codes[0] | codes[1] << 2 | codes[2] << 4 | codes[3] << 6
    size = 1 / 16 if quantization["linear_class"] == "autobitlinear" else 16
    folder.tensors[f"{name}.weight_scale"] = _near(name, 1, 1) * size


def _add_norm(folder, name, size):
    less_one = "text_config" in folder.config and not name.endswith("linear_attn.norm")
    folder.tensors[f"{name}.weight"] = _near(name, size, 0 if less_one else 1)


def _add_delta_net(folder, name):
    text = folder.text_config
    width, heads = text["hidden_size"], text["linear_num_value_heads"]
    channels = 128 * (2 * text["linear_num_key_heads"] + heads)
    for part, rows in {"qkv": channels, "z": 128 * heads, "a": heads, "b": heads}.items():
        _add_linear(folder, f"{name}.in_proj_{part}", rows, width)
    folder.tensors[f"{name}.conv1d.weight"] = _spread(f"{name}.conv1d", (channels, 1, 4), 1)
    folder.tensors[f"{name}.A_log"] = _spread(f"{name}.A_log", (heads,), 2)
    folder.tensors[f"{name}.dt_bias"] = _near(f"{name}.dt_bias", heads, -1) * 2
    _add_norm(folder, f"{name}.norm", 128)
    _add_linear(folder, f"{name}.out_proj", width, 128 * heads)


def _add_attention(folder, name):
    text, kind, head = folder.text_config, folder.config["model_type"], folder.head_width
    width, inner = text["hidden_size"], text["num_attention_heads"] * head
    _add_linear(folder, f"{name}.q_proj", inner * (2 if kind == "qwen3_5" else 1), width)
    for part in "kv":
        _add_linear(folder, f"{name}.{part}_proj", text["num_key_value_heads"] * head, width)
    _add_linear(folder, f"{name}.o_proj", width, inner)
    for part in "qk" if kind.startswith("qwen") else "":
        _add_norm(folder, f"{name}.{part}_norm", head)
    if kind == "bitnet":
        _add_norm(folder, f"{name}.attn_sub_norm", inner)


def tiny_folder(name):
    folder = Folder(copy.deepcopy(CONFIGS[name]))
    text = folder.text_config
    width, ffn = text["hidden_size"], text["intermediate_size"]
    model = "model.language_model" if name == "qwen3_5" else "model"
    folder.tensors[f"{model}.embed_tokens.weight"] = _spread("embedding", (VOCAB, width), 0.25)
    _add_norm(folder, f"{model}.norm", width)
    if not text.get("tie_word_embeddings"):
        folder.tensors["lm_head.weight"] = _spread("head", (VOCAB, width), 0.25)
    for index in range(text["num_hidden_layers"]):
        layer = f"{model}.layers.{index}"
        if "layer_types" in text and text["layer_types"][index] == "linear_attention":
            _add_delta_net(folder, f"{layer}.linear_attn")
        else:
            _add_attention(folder, f"{layer}.self_attn")
        _add_norm(folder, f"{layer}.input_layernorm", width)
        _add_norm(folder, f"{layer}.post_attention_layernorm", width)
        _add_linear(folder, f"{layer}.mlp.gate_proj", ffn, width)
        _add_linear(folder, f"{layer}.mlp.up_proj", ffn, width)
        _add_linear(folder, f"{layer}.mlp.down_proj", width, ffn)
        if text["model_type"] == "bitnet":
            _add_norm(folder, f"{layer}.mlp.ffn_sub_norm", ffn)
    return folder


def sequences(name):
    """BitNet rounds its activations, and about one token in 20 has one so near a tie that the last
    bit of a sum decides it, for the rest of the sequence. So it gets many short sequences."""
    length = 3 if name.startswith("bitnet") else len(TOKENS)
    return [TOKENS[start : start + length] for start in range(0, len(TOKENS), length)]


def recorded_logits(name):
    return np.fromfile(RECORDED / f"{name}.f32", "<f4").reshape(len(TOKENS), VOCAB)
