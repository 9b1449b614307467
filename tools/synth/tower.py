"""Seeded vision towers, as mmproj GGUF files or under Hugging Face's names."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import draws, gguf

PATCH = 16
TYPES = {"F32": gguf.TYPE_F32, "F16": 1, "BF16": gguf.TYPE_BF16, "Q8_0": 8}
Q8_BLOCK = 32


@dataclass(frozen=True)
class TowerShape:
    blocks: int
    width: int
    ffn: int
    heads: int
    output_width: int
    table_side: int


TOWER_SHAPES = {
    "tiny": TowerShape(2, 128, 208, 2, 1024, 6),
    "narrow": TowerShape(2, 288, 208, 4, 1024, 6),  # the 27B's heads of 72
    "2b": TowerShape(24, 1024, 4096, 16, 2048, 48),
    "27b": TowerShape(27, 1152, 4304, 16, 5120, 48),
}


@dataclass(frozen=True)
class Weight:
    name: str  # in an mmproj
    transformers_name: str  # after "visual."
    shape: tuple[int, ...]  # slowest-varying first
    rms: float
    mean: float = 0.0
    is_matrix: bool = False

    def values(self, seed: int) -> np.ndarray:
        """float32 values that BF16 holds exactly, as the published towers' do."""
        reach = self.rms * math.sqrt(3)
        count = math.prod(self.shape)
        drawn = draws.uniform(seed, self.name, count, self.mean - reach, self.mean + reach)
        return (drawn.view("<u4") & 0xFFFF0000).view("<f4").reshape(self.shape)


def _linear(name: str, other: str, rows: int, columns: int, gain: float = 1) -> Iterator[Weight]:
    rms = gain / math.sqrt(columns)
    yield Weight(f"{name}.weight", f"{other}.weight", (rows, columns), rms, is_matrix=True)
    yield Weight(f"{name}.bias", f"{other}.bias", (rows,), 0.2)


def _norm(name: str, other: str, width: int) -> Iterator[Weight]:
    yield Weight(f"{name}.weight", f"{other}.weight", (width,), 0.2, mean=1.0)
    yield Weight(f"{name}.bias", f"{other}.bias", (width,), 0.2)


def weights(shape: TowerShape) -> Iterator[Weight]:
    width, joined = shape.width, 4 * shape.width
    kernel = (width, 3, 2, PATCH, PATCH)
    yield Weight("v.patch_embd.weight", "patch_embed.proj.weight", kernel, 0.04)
    yield Weight("v.patch_embd.bias", "patch_embed.proj.bias", (width,), 0.2)
    yield Weight("v.position_embd.weight", "pos_embed.weight", (shape.table_side**2, width), 0.5)
    for index in range(shape.blocks):
        name, other = f"v.blk.{index}.", f"blocks.{index}."
        yield from _norm(name + "ln1", other + "norm1", width)
        # Wide scores, so that attention depends on the positions.
        yield from _linear(name + "attn_qkv", other + "attn.qkv", 3 * width, width, gain=1.3)
        yield from _linear(name + "attn_out", other + "attn.proj", width, width)
        yield from _norm(name + "ln2", other + "norm2", width)
        yield from _linear(name + "ffn_up", other + "mlp.linear_fc1", shape.ffn, width)
        yield from _linear(name + "ffn_down", other + "mlp.linear_fc2", width, shape.ffn)
    yield from _norm("v.post_ln", "merger.norm", width)
    yield from _linear("mm.0", "merger.linear_fc1", joined, joined)
    yield from _linear("mm.2", "merger.linear_fc2", shape.output_width, joined)


def vision_config(shape: TowerShape) -> dict[str, int]:
    """The shape as config.json has it."""
    return {
        "depth": shape.blocks,
        "hidden_size": shape.width,
        "intermediate_size": shape.ffn,
        "num_heads": shape.heads,
        "out_hidden_size": shape.output_width,
        "num_position_embeddings": shape.table_side**2,
    }


def metadata(shape: TowerShape) -> dict[str, gguf.Value]:
    vision: dict[str, gguf.Value] = {
        "block_count": shape.blocks,
        "embedding_length": shape.width,
        "feed_forward_length": shape.ffn,
        "attention.head_count": shape.heads,
        "attention.layer_norm_epsilon": 1e-6,
        "patch_size": PATCH,
        "spatial_merge_size": 2,
        "projection_dim": shape.output_width,
        "image_size": shape.table_side * PATCH,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "is_deepstack_layers": [False] * shape.blocks,
    }
    general: dict[str, gguf.Value] = {
        "general.architecture": "clip",
        "general.type": "mmproj",
        "general.name": "Synthetic",
        "clip.projector_type": "qwen3vl_merger",
        "clip.has_vision_encoder": True,
        "clip.use_gelu": True,
    }
    return general | {f"clip.vision.{key}": value for key, value in vision.items()}


def _stored(values: np.ndarray, kind: str) -> np.ndarray:
    if kind == "BF16":
        return values.view("<u2")[..., 1::2]
    if kind != "Q8_0":
        return values.astype("<f2" if kind == "F16" else "<f4")
    blocks = values.reshape(-1, Q8_BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / np.float32(127)
    codes = np.rint(blocks / scales).astype(np.int8)
    return np.hstack([scales.astype("<f2").view(np.int8), codes])


def _tensors(weight: Weight, matrix_kind: str, seed: int) -> Iterator[gguf.Tensor]:
    if weight.name == "v.patch_embd.weight":
        for frame, suffix in enumerate(("", ".1")):
            part = weight.values(seed)[:, :, frame]
            yield gguf.Tensor(
                weight.name + suffix, part.shape[::-1], gguf.TYPE_F32, part.nbytes, part[None].copy
            )
        return
    kind = matrix_kind if weight.is_matrix else "F32"
    if kind == "Q8_0" and weight.shape[-1] % Q8_BLOCK:
        kind = "F16"
    size = math.prod(weight.shape) * _stored(np.ones(Q8_BLOCK, "<f4"), kind).nbytes // Q8_BLOCK
    yield gguf.Tensor(
        weight.name,
        weight.shape[::-1],
        TYPES[kind],
        size,
        lambda: [_stored(weight.values(seed), kind)],
    )


def tensors(shape: TowerShape, kind: str, seed: int) -> list[gguf.Tensor]:
    return [tensor for weight in weights(shape) for tensor in _tensors(weight, kind, seed)]


def write_tower(path: Path, shape: TowerShape, kind: str = "BF16", seed: int = 0) -> None:
    """`kind` is one of TYPES. Q8_0 leaves rows that are not whole blocks in F16."""
    gguf.write(path, metadata(shape), tensors(shape, kind, seed))


def pixels(width: int, height: int) -> np.ndarray:
    """A seeded image, as uint8 [height, width, 3]."""
    noise = draws.words(0, f"pixels/{width}x{height}", height * width * 3)
    return (noise >> 8).astype(np.uint8).reshape(height, width, 3)
