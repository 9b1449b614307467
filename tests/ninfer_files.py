"""Writes .ninfer files in each ternary dialect."""

import json
import math
import struct
from dataclasses import dataclass, field

import numpy as np
from container_models import Hole, bfloat16
from mlx_packs import two_bit_bytes
from synth.packings import PACKINGS
from synth.tower import vision_config

SPLIT, PLAIN, ROWS = "row_split_k128_v1", "contiguous_le_v1", "ternary_row_k128_v1"
# The version, and the format and layout of ternary matrices.
DIALECTS = {
    "pq2": (2, "PQ2_0_G128", SPLIT),
    "ptq1": (2, "PTQ1_0_G128", SPLIT),
    "t2": (3, "t2_g128_fp16", SPLIT),
    "blocks": (3, "gguf_ptq1_0", "gguf_blocks_v1"),
    "t5": (3, "t5_g128_fp16", ROWS),
    "old-t2": (3, "t2_g128_fp16", ROWS),
}
# Weights in a group, and its bytes in each plane.
PLANES = {"pq2": (128, 32, 2), "ptq1": (128, 24, 2, 2), "t2": (128, 32, 2), "blocks": (128, 28)}
PLANES |= {"t5": (128, 26, 2), "old-t2": (128, 32, 2)}
PLANES |= {4: (64, 32, 2), 5: (64, 32, 8, 2), 6: (64, 32, 16, 2), 8: (32, 32, 2)}
FORMATS = {bits: (f"Q{bits}G64_F16S", f"q{bits}_g64_fp16") for bits in (4, 5, 6)}
FORMATS |= {8: ("W8G32_F16S", "q8_g32_fp16"), "bf16": ("BF16", "bf16")}
FORMATS |= {"<f4": ("FP32", "fp32"), "<i4": ("I32", "int32")}
FILES = {"text": ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")}
FILES["text"] += ("generation_config.json",)
FILES["vision"] = ("preprocessor_config.json", "video_preprocessor_config.json")


def _aligned(size, unit=256):
    return -(-size // unit) * unit


def _t5_bytes(codes):
    units = codes.reshape(-1, 64)
    value = np.zeros((len(units), 13), np.uint16)
    for digit in range(5):
        columns = [20 * (byte // 4) + 4 * digit + byte % 4 for byte in range(12)]
        value *= 3
        value[:, :12] += units.take(columns, 1)
        value[:, 12] += units[:, 60 + digit] if digit < 4 else 0
    return ((value * 256 + 242) // 243).astype(np.uint8)


def _planes(coding, matrix):
    """Each plane's bytes."""
    integers, scales = matrix.integers, matrix.scales
    if coding in ("ptq1", "blocks"):
        blocks = PACKINGS["PTQ1_0"].blocks(integers)
        if coding == "blocks":
            return [PACKINGS["PTQ1_0"].apply_scales(blocks, scales.ravel())]
        return blocks[:, :24], blocks[:, 24:26], scales
    if coding == "t5":
        return _t5_bytes((integers + 1).view(np.uint8)), scales
    if isinstance(coding, str):
        return two_bit_bytes(integers & 3 if coding == "t2" else integers + 1), scales
    spare = -integers.shape[1] % 128
    words = np.pad(integers, ((0, 0), (0, spare))).view(np.uint8)
    scales = np.pad(scales, ((0, 0), (0, words.shape[1] // matrix.group - scales.shape[1])))
    if coding == 8:
        return words, scales
    base = words[:, ::2] & 15 | words[:, 1::2] << 4
    if coding == 4:
        return base, scales
    high = (
        np.packbits(words >> 4 & 1, 1, "little") if coding == 5 else two_bit_bytes(words >> 4 & 3)
    )
    return base, high, scales


@dataclass
class Artifact:
    dialect: str
    root: dict = field(default_factory=dict)
    chunks: list = field(default_factory=list)  # of the payload: an offset and bytes
    size: int = 0

    def __post_init__(self):
        self.version, *self.ternary = DIALECTS[self.dialect]
        self.root |= {"objects": []}
        if self.version == 3:
            self.root |= {"bindings": {}, "uses": []}

    def _add(self, name, size, alignment, **fields):
        offset = _aligned(self.size, alignment)
        key = {"name": name} if self.version == 2 else {"id": f"o{len(self.root['objects'])}"}
        self.root["objects"].append(key | fields | {"offset": offset, "bytes": size})
        self.size = offset + size
        return offset, *key.values()

    def add_resource(self, name, text):
        data = text.encode()
        offset, key = self._add(f"frontend/{name}", len(data), 1, kind="resource", encoding="raw")
        self.chunks.append((offset, data))
        return key

    def _encode(self, coding, parts):
        """The object's size, and its contents by offset."""
        if coding not in PLANES:
            values = np.concatenate(parts)
            words = bfloat16(values).view("<u2")[..., 1::2] if coding == "bf16" else None
            data = (values.astype(coding) if words is None else words).tobytes()
            return len(data), [(0, data)]
        group, *sizes = PLANES[coding]
        n_groups = sum(part.shape[0] for part in parts) * _aligned(parts[0].shape[1], 128) // group
        starts = np.cumsum([0] + [_aligned(n_groups * size) for size in sizes[:-1]]).tolist()
        planes = zip(*(_planes(coding, p) for p in parts if not isinstance(p, Hole)), strict=True)
        data = [b"".join(piece.tobytes() for piece in plane) for plane in planes]
        return starts[-1] + n_groups * sizes[-1], list(zip(starts, data, strict=False))

    def add(self, prefix, name, coding, parts):
        """`parts` is a tensor, or the tensors whose rows are joined, by their own names."""
        parts = parts if isinstance(parts, dict) else {name: parts}
        tensors = list(parts.values())
        coding = self.dialect if coding == "ternary" else coding
        if coding == self.dialect:
            kind, layout = self.ternary
        else:
            kind, layout = FORMATS[coding][self.version - 2], SPLIT if coding in PLANES else PLAIN
        size, chunks = self._encode(coding, tensors)
        fields = {
            "kind": "tensor",
            "shape": [sum(tensor.shape[0] for tensor in tensors), *tensors[0].shape[1:]],
            "format": kind,
            "layout": layout.replace("_", "-") if self.version == 2 else layout,
        }
        offset, key = self._add(prefix + name, size, 256, **fields)
        self.chunks += [(offset + start, data) for start, data in chunks]
        end = 0
        for part, tensor in parts.items() if self.version == 3 else ():
            begin, end = end, end + math.prod(tensor.shape)
            ranged = {"parts": [{"object": key, "range": [begin, end]}]}
            self.root["bindings"][prefix + part] = ranged if len(parts) > 1 else {"object": key}

    def write(self, path, cuts=()):
        """Version 3 goes on in a further file at each of `cuts`, which are offsets."""
        bounds, identity = [0, *cuts, self.size], bytes(range(16)) * (self.version - 2)
        paths = [path, *(path.with_name(f"{path.name}.part-{i + 1:04}") for i in range(len(cuts)))]
        if self.version == 3:
            self.root["files"] = [
                {"path": part.name if i else None, "payload_bytes": bounds[i + 1] - bounds[i]}
                for i, part in enumerate(paths)
            ]
        directory = json.dumps(self.root, separators=(",", ":")).encode()
        for index, part in enumerate(paths):
            magic, number = (b"NINPRT", index) if index else (b"NINFER", len(directory))
            header = struct.pack("<7sBQ", magic, self.version, number) + identity
            header += b"" if index else directory
            start, (low, high) = _aligned(len(header), 4096), bounds[index : index + 2]
            with part.open("wb") as file:
                file.write(header)
                for offset, data in self.chunks:
                    file.seek(start + max(offset - low, 0))
                    file.write(data[max(low - offset, 0) : max(high - offset, 0)])
                file.truncate(start + high - low)
        return path


def _add_attention(out, prefix, get, shape, coding):
    by_head = np.arange(2 * shape.heads * shape.head_dim).reshape(shape.heads, 2, -1)
    query, gate = (get("attn_q")[by_head[:, half].ravel()] for half in (0, 1))
    first = {"attention/query": query, "attention/key": get("attn_k")}
    second = {"attention/gate": gate, "attention/value": get("attn_v")}
    if coding == "ternary":
        out.add(prefix, "attention/query_key", coding, first)
        out.add(prefix, "attention/gate_value", coding, second)
    elif coding == "mixed":
        out.add(prefix, "attention/query_key", 4, first)
        out.add(prefix, "attention/gate_value", 5, second)
    else:
        out.add(prefix, "attention/query_key_gate_value", coding, first | second)
    out.add(prefix, "attention/query_norm", "bf16", get("attn_q_norm") - 1)
    out.add(prefix, "attention/key_norm", "bf16", get("attn_k_norm") - 1)


def _add_delta_net(out, prefix, get, shape):
    qkv, keys = get("attn_qkv"), 128 * shape.k_heads
    first = {"gdn/query": qkv[:keys], "gdn/key": qkv[keys : 2 * keys]}
    out.add(prefix, "gdn/query_key", "ternary", first)
    out.add(
        prefix, "gdn/value_z", "ternary", {"gdn/value": qkv[2 * keys :], "gdn/z": get("attn_gate")}
    )
    out.add(prefix, "gdn/a_projection", "bf16", get("ssm_alpha"))
    out.add(prefix, "gdn/b_projection", "bf16", get("ssm_beta"))
    out.add(prefix, "gdn/convolution", "bf16", np.ascontiguousarray(get("ssm_conv1d").T))
    out.add(prefix, "gdn/norm", "bf16", get("ssm_norm"))
    out.add(prefix, "gdn/a_log", "<f4", get("ssm_a", ""))
    out.add(prefix, "gdn/dt_bias", "<f4", get("ssm_dt", ".bias"))


def _add_layer(out, prefix, get, shape, recurrent, coding="ternary"):
    out.add(prefix, "input_norm", "bf16", get("attn_norm") - 1)
    if recurrent:
        _add_delta_net(out, prefix, get, shape)
    else:
        _add_attention(out, prefix, get, shape, coding)
    coding = 4 if coding == "mixed" else coding
    mixer, role = ("gdn", "ssm_out") if recurrent else ("attention", "attn_output")
    out.add(prefix, f"{mixer}/output", coding, get(role))
    out.add(prefix, "post_attention_norm", "bf16", get("post_attention_norm") - 1)
    out.add(prefix, "mlp/gate_up", coding, {"mlp/gate": get("ffn_gate"), "mlp/up": get("ffn_up")})
    out.add(prefix, "mlp/down", coding, get("ffn_down"))


def _add_head(out, model, coding):
    def get(name):
        return model.head[f"{name}.weight"]

    out.add("mtp/", "input_projection", 8, get("nextn.eh_proj"))
    for name, role in {"embedding": "e", "hidden": "h", "final": "shared_head_"}.items():
        out.add("mtp/", f"{name}_norm", "bf16", get(f"nextn.{role}norm") - 1)
    prefix = "mtp/layer/" if out.version == 2 else "mtp/layers/0/"
    _add_layer(out, prefix, get, model.shape, False, coding)
    rows = min(131072, model.shape.vocab - 1)
    names = (
        ("text/draft_head", "text/draft_head_token_ids"),
        ("proposal/head", "proposal/token_ids"),
    )
    out.add("", names[out.version - 2][0], 4, Hole(None, None, size=(rows, model.shape.embd)))
    out.add("", names[out.version - 2][1], "<i4", np.arange(rows))


def _add_tower(out, model):
    def linear(prefix, name, source, bits, parts=("",)):
        for suffix, end, coding in ("", "weight", bits), ("_bias", "bias", "bf16"):
            tensor = model.tower[f"{source}.{end}"]
            size = tensor.shape[0] // len(parts)
            names = [(f"attention/{part}" if part else name) + suffix for part in parts]
            cut = {part: tensor[i * size : (i + 1) * size] for i, part in enumerate(names)}
            out.add(prefix, name + suffix, coding, cut)

    def norm(prefix, name, source):
        for end in "weight", "bias":
            joined = f"{name}{'/_'[out.version - 2]}{end}"
            out.add(prefix, joined, "bf16", model.tower[f"{source}.{end}"])

    linear("vision/", "patch_embedding", "patch_embed.proj", 6)
    out.add("vision/", "position_embedding", "bf16", model.tower["pos_embed.weight"])
    for index in range(model.tower_shape.blocks):
        prefix, source = f"vision/layers/{index}/", f"blocks.{index}."
        linear(prefix, "attention/qkv", source + "attn.qkv", 4, ("query", "key", "value"))
        linear(prefix, "attention/output", source + "attn.proj", 5)
        for number, bits in (1, 4), (2, 5):
            linear(prefix, f"mlp/fc{number}", f"{source}mlp.linear_fc{number}", bits)
            norm(prefix, f"norm{number}", f"{source}norm{number}")
    norm("vision/merger/", "norm", "merger.norm")
    for name in "fc1", "fc2":
        linear("vision/merger/", name, f"merger.linear_{name}", 8)


def _add_rotation(out, model):
    """Comes before any matrix that is not ternary."""
    widths = model.shape.input_widths()
    if out.version == 2:
        out.add("text/", "hadamard_signs", "<f4", np.concatenate([*map(model.signs, widths)]))
        out.add("text/", "hadamard_widths", "<i4", np.array(widths))
        return
    objects, bindings = {item["id"]: item for item in out.root["objects"]}, out.root["bindings"]
    parents = {k: objects[v.get("parts", [v])[0]["object"]] for k, v in bindings.items()}
    rotated = {k: v["shape"][1] for k, v in parents.items() if v["format"] == out.ternary[0]}
    del rotated["text/token_embedding"]
    names = {width: f"text/hadamard/signs_{width}" for width in widths}
    for width, name in names.items():
        out.add("", name, "bf16", model.signs(width))
    if out.ternary[1] == ROWS:
        out.root["components"]["text"]["config"]["prism_hadamard"] = {
            "version": 1,
            "transform": "normalized-sylvester-walsh-hadamard",
            "block_size": 1024,
            "sign_mode": "explicit",
            "sign_widths": widths,
            "signs": names,
            "rotated_inputs": sorted({name.split("/", 3)[-1] for name in rotated}),
            "embedding_inverse": True,
        }
        return
    signs = {width: {"hadamard_signs": bindings.pop(name)} for width, name in names.items()}
    for name, width in rotated.items():
        out.root["uses"].append({"parameter": name, "input": "x", "auxiliaries": signs[width]})


def artifact(model, dialect, head_coding=8):
    out, shape, texts = Artifact(dialect), model.shape, model.text_files()
    components = {"text": {"config": model.text_config()}}
    if model.tower:
        components["vision"] = {"config": vision_config(model.tower_shape), "target": "text"}
        del components["vision"]["config"]["out_hidden_size"]
    for name, component in components.items():
        component["resources"] = {file: out.add_resource(file, texts[file]) for file in FILES[name]}
    if model.head:
        components["mtp"] = {"config": {}, "target": "text"}
    identity = {"model_id": "qwen3.8-27b", "weights_id": "groupwise-int"}
    out.root |= {"identity": identity} if out.version == 2 else {"components": components}

    out.add("text/", "token_embedding", "ternary", model.tensors["token_embd.weight"])
    for layer in range(shape.layers):

        def get(name, suffix=".weight", layer=layer):
            return model.regrouped(f"blk.{layer}.{name}{suffix}")

        _add_layer(out, f"text/layers/{layer}/", get, shape, shape.recurrent(layer))
    out.add("text/", "final_norm", "bf16", model.tensors["output_norm.weight"] - 1)
    out.add("text/", "output_head", "ternary", model.tensors["output.weight"])
    _add_rotation(out, model)
    if model.head:
        _add_head(out, model, head_coding)
    if model.tower:
        _add_tower(out, model)
    return out


def read_directory(path):
    """Of a version 3 file, with its payload."""
    data = path.read_bytes()
    size = struct.unpack_from("<Q", data, 8)[0]
    return json.loads(data[32 : 32 + size]), memoryview(data)[_aligned(32 + size, 4096) :]
