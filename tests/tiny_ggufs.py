"""The tiny folders in llama.cpp's conventions, named and written by its own gguf package."""

import math
from dataclasses import dataclass, replace

import gguf
import numpy as np
from synth import draws, shapes, vocabulary
from tiny_folders import VOCAB, tiny_folder

Type = gguf.GGMLQuantizationType
I2_S, Q2_0, PQ2_0 = 36, 42, 142
HADAMARD = "prism.hadamard."
ARCHITECTURES = {"qwen3_5": "qwen35", "qwen3": "qwen3", "bitnet": "bitnet-b1.58", "llama": "llama"}


@dataclass
class Packed:
    data: np.ndarray
    shape: tuple
    type_id: int


def quantised(values, kind):
    return Packed(gguf.quantize(values, kind), values.shape, kind)


@dataclass
class Gguf:
    keys: dict
    tensors: dict  # float32 arrays, or Packed

    def write(self, path, alignment=None, **splitting):
        """Returns the first part's path."""
        keys = dict(self.keys)
        writer = gguf.GGUFWriter(path, keys.pop("general.architecture"), **splitting)
        if alignment:
            writer.add_custom_alignment(alignment)
        for key, value in keys.items():
            plain_count = type(value) is int and value >= 0
            kind = gguf.GGUFValueType.UINT32 if plain_count else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for name, tensor in self.tensors.items():
            if isinstance(tensor, Packed):
                data = np.ascontiguousarray(tensor.data).view(np.int8)
                writer.add_tensor(name, data, tensor.shape, tensor.type_id)
            else:
                writer.add_tensor(name, np.ascontiguousarray(tensor))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(path)[0]

    def matrices(self):
        return [
            name
            for name, tensor in self.tensors.items()
            if len(tensor.shape) == 2 and not any(x in name for x in ("conv", "alpha", "beta"))
        ]


def _llama3_divisors(config, head):
    scaling = config["rope_scaling"]
    frequencies = config["rope_theta"] ** (-np.arange(0, head, 2) / head)
    turns = scaling["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    kept = np.interp(turns, [scaling["low_freq_factor"], scaling["high_freq_factor"]], [0, 1])
    return (1 / ((1 - kept) / scaling["factor"] + kept)).astype("<f4")


def _model_keys(folder):
    text = folder.text_config
    rope = text.get("rope_parameters") or text | text.get("rope_scaling", {})
    keys = {
        "block_count": text["num_hidden_layers"],
        "context_length": text["max_position_embeddings"],
        "embedding_length": text["hidden_size"],
        "feed_forward_length": text["intermediate_size"],
        "attention.head_count": text["num_attention_heads"],
        "attention.head_count_kv": text["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": text["rms_norm_eps"],
        "rope.dimension_count": int(folder.head_width * rope.get("partial_rotary_factor", 1)),
        "rope.freq_base": rope.get("rope_theta", 10000.0),
    }
    if "head_dim" in text:
        keys["attention.key_length"] = keys["attention.value_length"] = text["head_dim"]
    if (kind := rope.get("rope_type", rope.get("type"))) in ("yarn", "linear"):
        keys |= {"rope.scaling.type": kind, "rope.scaling.factor": rope["factor"]}
    if kind == "yarn":
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if "layer_types" in text:
        keys |= {
            "attention.recurrent_layers": [k == "linear_attention" for k in text["layer_types"]],
            "rope.dimension_sections": [*rope["mrope_section"], 0],
            "ssm.conv_kernel": 4,
            "ssm.state_size": 128,
            "ssm.group_count": text["linear_num_key_heads"],
            "ssm.time_step_rank": text["linear_num_value_heads"],
            "ssm.inner_size": 128 * text["linear_num_value_heads"],
        }
    return keys


def _swap(values, start, outer, inner):
    """Transposes an outer x inner grid of runs of rows."""
    grid = values[start:].reshape(outer, inner, -1).swapaxes(0, 1)
    return np.concatenate([values[:start], grid.reshape(values[start:].shape)])


def _convert_qwen35(text, name, values):
    keys = text["linear_num_key_heads"]
    grid = keys, text["linear_num_value_heads"] // keys
    if name.endswith("norm.weight"):
        return values if "ssm_norm" in name else values + 1
    if "ssm_out" in name:
        return _swap(values.T, 0, *grid).T
    if "attn_qkv" in name or "conv1d" in name:
        return _swap(values.reshape(len(values), -1), 2 * 128 * keys, *grid)
    if "ssm_" in name or "attn_gate" in name:
        return _swap(-np.exp(values) if name.endswith("ssm_a") else values, 0, *grid)
    return values


def _i2_s(stacked, scale):
    codes = np.concatenate([stacked >> shift & 3 for shift in (0, 2, 4, 6)])
    c = codes.reshape(-1, 4, 32)
    packed = (c[:, 0] << 6 | c[:, 1] << 4 | c[:, 2] << 2 | c[:, 3]).tobytes()
    return Packed(np.frombuffer(packed + scale.tobytes() + bytes(28), np.uint8), codes.shape, I2_S)


def tiny_gguf(name):
    folder = tiny_folder(name)
    text, kind, head = folder.text_config, folder.config["model_type"], folder.head_width
    arch = ARCHITECTURES[kind]
    table = next(k for k, v in gguf.MODEL_ARCH_NAMES.items() if v == arch.partition("-")[0])
    names = gguf.get_tensor_name_map(table, text["num_hidden_layers"])
    tensors = {}
    for source, stored in folder.tensors.items():
        if source.endswith("weight_scale"):
            continue
        plain = source.replace("language_model.", "").replace("dt_bias", "dt_proj.bias")
        plain = plain.replace("attn_sub_norm", "inner_attn_ln").replace("sub_norm", "layernorm")
        target, values = names.get_name(plain, (".weight", ".bias")), stored
        if kind == "qwen3_5":
            values = _convert_qwen35(text, target, stored)
        elif kind == "llama" and ("attn_q" in target or "attn_k" in target):
            values = stored.reshape(-1, 2, head // 2, stored.shape[1]).swapaxes(1, 2)
            values = values.reshape(stored.shape)
        elif stored.dtype == np.uint8:
            values = _i2_s(stored, folder.tensors[f"{source}_scale"])
        tensors[target] = values
    if name == "llama":
        tensors["rope_freqs.weight"] = _llama3_divisors(text, head)

    keys = {"general.architecture": arch}
    keys |= {f"{arch}.{key}": value for key, value in _model_keys(folder).items()}
    keys |= vocabulary.metadata(replace(shapes.SHAPES["tiny-dense"], vocab=VOCAB))
    return Gguf(keys, tensors)


def rotated_gguf(name="qwen3_5", grouped=True, block=128):
    """The same function, with every matrix but the two smallest kinds in the Hadamard basis."""
    model = tiny_gguf(name)
    listed = model.matrices()
    widths = sorted({model.tensors[matrix].shape[1] for matrix in listed})
    signs = {width: draws.signs(0, f"signs/{width}", width) for width in widths}
    index = np.arange(block)
    hadamard = (-1.0) ** np.vectorize(int.bit_count)((index[:, None] & index).astype(object))
    for matrix in listed:
        rows = model.tensors[matrix]
        if grouped and "ssm_out" in matrix:
            keys = model.keys["qwen35.ssm.group_count"]
            rows = _swap(rows.T, 0, rows.shape[1] // 128 // keys, keys).T
        turned = (rows * signs[rows.shape[1]]).reshape(-1, block) @ hadamard / math.sqrt(block)
        model.tensors[matrix] = turned.reshape(rows.shape).astype("<f4")
    tied = "output.weight" not in listed
    contract = {
        "version": 2 if tied else 1,
        "block_size": block,
        "transform": "normalized-sylvester-walsh-hadamard",
        "axis": "input-last-dimension",
        "sign_mode": "explicit",
        "sign_widths": widths,
        "sign_values": np.concatenate(list(signs.values())).tolist(),
        "weight_names": [matrix for matrix in listed if matrix != "token_embd.weight"],
        "inverse_weight_names": ["token_embd.weight"],
        "gdn_v_grouped": grouped,
        "tied_output": tied,
    }
    model.keys |= {HADAMARD + key: value for key, value in contract.items()}
    return model
