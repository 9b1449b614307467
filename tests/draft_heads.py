"""MTP heads for the tiny models, and the head's forward pass in float64."""

from dataclasses import replace

import numpy as np
from engine_models import TEMPLATE
from synth import shapes, table, vocabulary
from synth.matrices import Matrices
from synth.packings import PACKINGS
from tiny_folders import CONFIGS, tiny_folder
from tiny_ggufs import Gguf, Type, quantised

TEXT = CONFIGS["qwen3_5"]["text_config"]
N_LAYERS = TEXT["num_hidden_layers"]

# After "mtp." in safetensors, and after "blk.N." in GGUF.
NAMES = {
    "fc": "nextn.eh_proj",
    "pre_fc_norm_embedding": "nextn.enorm",
    "pre_fc_norm_hidden": "nextn.hnorm",
    "norm": "nextn.shared_head_norm",
    "layers.0.input_layernorm": "attn_norm",
    "layers.0.post_attention_layernorm": "post_attention_norm",
    "layers.0.self_attn.o_proj": "attn_output",
    **{f"layers.0.self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    **{f"layers.0.self_attn.{x}_norm": f"attn_{x}_norm" for x in "qk"},
    **{f"layers.0.mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}


def random_head():
    """For the tiny qwen3_5, by its safetensors names. Norms are their multipliers."""
    trunk, generator = tiny_folder("qwen3_5").tensors, np.random.default_rng(5)
    width, head = TEXT["hidden_size"], {}
    for name in NAMES:
        like = trunk.get(f"model.language_model.{name.replace('.0.', '.1.')}.weight")
        shape = (width, 2 * width) if name == "fc" else (width,) if like is None else like.shape
        if len(shape) == 1:
            head[name] = generator.uniform(0.5, 2, shape).astype("<f4")
        else:
            head[name] = generator.normal(0, shape[1] ** -0.5, shape).astype("<f4")
    return head


def as_safetensors(head):
    return {f"mtp.{name}.weight": values - (values.ndim == 1) for name, values in head.items()}


def with_head(model, head, n_layers=N_LAYERS):
    keys = {"qwen35.block_count": n_layers + 1, "qwen35.nextn_predict_layers": 1}
    tensors = {f"blk.{n_layers}.{NAMES[name]}.weight": values for name, values in head.items()}
    return Gguf(model.keys | keys, model.tensors | tensors)


def _rms(x, weights):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + TEXT["rms_norm_eps"]) * weights


def _rope(x, positions):
    rope = TEXT["rope_parameters"]
    half = int(TEXT["head_dim"] * rope["partial_rotary_factor"]) // 2
    axes = np.zeros(half, int)
    for axis in (1, 2):
        axes[axis : 3 * rope["mrope_section"][axis] : 3] = axis
    angles = (positions[:, axes] * rope["rope_theta"] ** (-np.arange(half) / half))[:, None]
    a, b, rest = np.split(x, [half, 2 * half], -1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos, rest], -1)


def head_layer(head, u, positions):
    w = {name.rpartition(".")[2]: values for name, values in head.items()}
    n, size = len(u), TEXT["head_dim"]
    x = _rms(u, w["input_layernorm"])
    query, gate = np.split((x @ w["q_proj"].T).reshape(n, -1, 2 * size), 2, -1)
    key, value = ((x @ w[f"{part}_proj"].T).reshape(n, -1, size) for part in "kv")
    query = _rope(_rms(query, w["q_norm"]), positions)
    key = _rope(_rms(key, w["k_norm"]), positions)
    key, value = (part.repeat(query.shape[1] // part.shape[1], 1) for part in (key, value))
    scores = np.exp(query.swapaxes(0, 1) @ key.transpose(1, 2, 0) / np.sqrt(size)) * np.tri(n)
    mixed = (scores / scores.sum(-1, keepdims=True) @ value.swapaxes(0, 1)).swapaxes(0, 1)
    u = u + (mixed / (1 + np.exp(-gate))).reshape(n, -1) @ w["o_proj"].T
    x = _rms(u, w["post_attention_layernorm"])
    gate = x @ w["gate_proj"].T
    return u + (gate / (1 + np.exp(-gate)) * (x @ w["up_proj"].T)) @ w["down_proj"].T


def head_outputs(head, hidden, embeddings, positions):
    """Row i has the trunk's normed output for row i, and the embedding of row i + 1."""
    joined = [
        _rms(np.array(embeddings, float), head["pre_fc_norm_embedding"]),
        _rms(np.array(hidden, float), head["pre_fc_norm_hidden"]),
    ]
    u = np.concatenate(joined, -1) @ head["fc"].T
    return _rms(head_layer(head, u, np.array(positions)), head["norm"])


def self_drafting_model(recurrence):
    """A chat model, and a head that is a copy of its one attention layer, fed the embedding alone.

    At a `recurrence` of 0 the other layers add nothing, so the head is the model, except that it
    never sees the first token. Above 0 they add so much of their usual share, and the head errs.
    """
    sizes = {"embd": 256, "ffn": 256, "heads": 2, "kv_heads": 1, "k_heads": 1, "v_heads": 2}
    shape = replace(shapes.SHAPES["tiny"], ascii=True, hadamard_block=0, **sizes)
    source, last = Matrices(0, PACKINGS["PTQ1_0"], 128), f"blk.{shape.layers - 1}."
    tensors = {}
    for entry in table.tensors(0, shape):
        if isinstance(entry, table.Floats):
            tensors[entry.name] = entry.values.reshape(entry.dims[::-1])
            continue
        values = np.concatenate(list(source.values(entry)))
        if entry.name == table.EMBEDDING:
            tensors[entry.name] = _rms(values, 1).astype("<f4")
            continue
        adds = entry.name.endswith(("ssm_out.weight", "ffn_down.weight"))
        values *= recurrence if adds and not entry.name.startswith(last) else 1
        tensors[entry.name] = quantised(values.astype("<f4"), Type.Q8_0)

    head = {name: tensors.get(f"{last}{own}.weight") for name, own in NAMES.items()}
    head["fc"] = np.eye(shape.embd, 2 * shape.embd, dtype="<f2")
    head["pre_fc_norm_embedding"] = head["pre_fc_norm_hidden"] = np.ones(shape.embd, "<f4")
    head["norm"] = tensors["output_norm.weight"]
    keys = {"general.architecture": "qwen35", "tokenizer.chat_template": TEMPLATE.read_text()}
    model = Gguf(keys | shapes.metadata(shape) | vocabulary.metadata(shape), tensors)
    return with_head(model, head, shape.layers)
