#!/usr/bin/env python3
"""Times transformers on a synthetic vision tower, and prints the seconds that an image takes."""

import argparse
import time
from typing import Any

import numpy as np
import torch
from synth.tower import PATCH, TOWER_SHAPES, TowerShape, pixels, vision_config, weights
from transformers import Qwen2VLImageProcessorPil
from transformers.models.qwen3_5 import Qwen3_5VisionConfig, Qwen3_5VisionModel


def load(shape: TowerShape, dtype: torch.dtype) -> Any:
    """The tower that make_tower.py writes."""
    config = Qwen3_5VisionConfig(**vision_config(shape), attn_implementation="sdpa")
    with torch.device("meta"):
        model = Qwen3_5VisionModel(config)
    values = {w.transformers_name: torch.from_numpy(w.values(0)).to(dtype) for w in weights(shape)}
    model.load_state_dict(values, assign=True)
    model.rotary_emb = type(model.rotary_emb)(config)
    return model.eval()


def patches(rgb: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    processor = Qwen2VLImageProcessorPil(
        patch_size=PATCH, image_mean=[0.5] * 3, image_std=[0.5] * 3, do_resize=False
    )
    inputs = processor(images=rgb, return_tensors="pt")
    return inputs["pixel_values"], inputs["image_grid_thw"]


def encode(model: Any, values: torch.Tensor, grid: torch.Tensor) -> np.ndarray:
    with torch.inference_mode():
        rows: np.ndarray = model(values.to(model.dtype), grid).pooler_output.float().numpy()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", metavar="WIDTHxHEIGHT", help="each gives a line")
    parser.add_argument("--shape", choices=TOWER_SHAPES, default="27b")
    parser.add_argument("--dtype", choices=("bfloat16", "float16", "float32"), default="bfloat16")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    model = load(TOWER_SHAPES[args.shape], getattr(torch, args.dtype))
    for size in args.sizes:
        values, grid = patches(pixels(*map(int, size.split("x"))))
        start = time.perf_counter()
        encode(model, values, grid)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
