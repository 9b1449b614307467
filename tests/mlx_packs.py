"""Writes MLX packs as PrismML publishes them."""

import json

import numpy as np
import safetensors.numpy
from container_models import Integers, floats
from synth.tower import vision_config

ENDS = {"token_embd": "model.embed_tokens", "output": "lm_head", "output_norm": "model.norm"}
LAYER = {
    "attn_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "post_attention_layernorm",
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
    **{f"attn_{part}": f"self_attn.{part[0]}_proj" for part in ("q", "k", "v", "output")},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_out": "linear_attn.out_proj",
    "ssm_norm": "linear_attn.norm",
    "ssm_conv1d": "linear_attn.conv1d",
    "ssm_a": "linear_attn.A_log",
    "ssm_dt.bias": "linear_attn.dt_bias",
}


def module_path(name):
    role = name.removesuffix(".weight")
    if role in ENDS:
        return ENDS[role]
    _, layer, role = role.split(".", 2)
    return f"model.layers.{layer}.{LAYER[role]}"


def head_path(name):
    own = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
    role = name.removeprefix("nextn.").removesuffix(".weight")
    return f"layers.0.{LAYER[role]}" if role in LAYER else own.get(role, "norm")


def two_bit_bytes(codes):
    """Consecutive weights, lowest bits first."""
    words = np.ascontiguousarray(codes).view("<u4")
    return (words * np.uint32(0x01041040) >> 24).astype(np.uint8)


def _packed(matrix, bits):
    if bits == 1:
        words, scales = np.packbits(matrix.integers > 0, 1, "little"), 2 * matrix.scales
    else:
        words, scales = two_bit_bytes(matrix.integers + 1), matrix.scales
    return {"weight": words.view("<u4"), "scales": scales, "biases": -matrix.scales}


def pack_tensors(model):
    prefix, tensors = "language_model." if model.shape.hybrid else "", {}
    for name in model.tensors:
        tensor, path = model.regrouped(name), prefix + module_path(name)
        if isinstance(tensor, Integers):
            parts = _packed(tensor, 1 if model.kind == "Q1_0" else 2)
            if model.shape.hadamard_block:
                parts["signs"] = model.signs(tensor.shape[1])
            tensors |= {f"{path}.{part}": values for part, values in parts.items()}
        else:
            suffix = ".weight" * name.endswith(".weight")
            tensors[path + suffix] = tensor[..., None] if "conv1d" in name else tensor
    for name, tensor in model.tower.items():
        values = floats(tensor).astype("<f2")
        if name == "patch_embed.proj.weight":
            values = values.reshape(-1, 3, 2, 16, 16).transpose(0, 2, 3, 4, 1)
        tensors[f"vision_tower.{name}"] = values
    return {name: np.ascontiguousarray(values) for name, values in tensors.items()}


def pack_settings(model):
    """config.json and hadamard.json, by name."""
    shape, config = model.shape, model.text_config()
    if shape.hybrid:
        config = {"model_type": "qwen3_5", "text_config": config}
    if model.tower:
        config["vision_config"] = vision_config(model.tower_shape)
    quantization = {"bits": 1 if model.kind == "Q1_0" else 2, "group_size": 128}
    if not shape.hadamard_block:
        both = dict.fromkeys(("quantization", "quantization_config"), quantization)
        return {"config.json": config | both}
    module = {"block": shape.hadamard_block, "dtype": "float16"}
    config |= {
        "model_type": "prism_hadamard_qwen35",
        "schema_version": 2,
        "tensor_namespace": "mlx-vlm-qwen3_5",
        "gdn_activation_layout": "grouped",
        "quantization": quantization | {"mode": "affine"},
        "modules": [
            module | {"path": module_path(name), "embedding": "embd" in name}
            for name in model.matrices
        ],
    }
    contract = model.contract()
    for key in "prism.hadamard.weight_names", "prism.hadamard.inverse_weight_names":
        contract[key] = [f"language_model.{module_path(name)}.weight" for name in contract[key]]
    return {"config.json": config, "hadamard.json": contract}


def write_pack(model, folder, tensors=None, settings=None, save=safetensors.numpy.save_file):
    (folder / "runtime").mkdir(parents=True, exist_ok=True)
    (folder / "runtime/runtime.py").write_text("open(__file__ + '.ran', 'w')")
    save(tensors or pack_tensors(model), folder / "model.safetensors", {"format": "mlx"})
    texts = {name: json.dumps(value) for name, value in (settings or pack_settings(model)).items()}
    for name, text in (model.text_files() | texts).items():
        (folder / name).write_text(text)
    return folder
