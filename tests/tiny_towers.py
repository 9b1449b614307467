"""Seeded tiny vision towers inside a model's folder, and what transformers makes of them.

To record that again: PYTHONPATH=tools python tests/tiny_towers.py
"""

from dataclasses import replace

import numpy as np
from synth.tower import TOWER_SHAPES, pixels, vision_config, weights
from tiny_folders import RECORDED, tiny_folder

TEXT_WIDTH = 256
SHAPES = {name: replace(TOWER_SHAPES[name], output_width=TEXT_WIDTH) for name in ("tiny", "narrow")}
# One token; thinner and wider than the position table; several pieces with a part left over.
SIZES = [(32, 32), (32, 224), (288, 64), (416, 352)]
KEPT = slice(None, None, 5)  # of the output values, to keep the recordings small


def folder_with_tower(name="tiny"):
    folder = tiny_folder("qwen3_5")
    folder.config["vision_config"] = vision_config(SHAPES[name])
    for weight in weights(SHAPES[name]):
        folder.tensors[f"model.visual.{weight.transformers_name}"] = weight.values(0)
    return folder


def transformers_rows(shape, sizes):
    import torch
    import transformers_tower as reference

    model = reference.load(shape, torch.float32)
    return [reference.encode(model, *reference.patches(pixels(*size))) for size in sizes]


def recorded_rows(name):
    with np.load(RECORDED / f"tower-{name}.npz") as recording:
        return list(recording.values())


if __name__ == "__main__":
    for name, shape in SHAPES.items():
        kept = [rows.ravel()[KEPT] for rows in transformers_rows(shape, SIZES)]
        np.savez(RECORDED / f"tower-{name}.npz", *kept)
