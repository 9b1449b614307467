#!/usr/bin/env python3
"""Writes a seeded synthetic vision tower as an mmproj GGUF file. Needs Python 3.10 and numpy.

The same seed gives the same weights in every type, but for Q8_0's rounding.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from synth.tower import TOWER_SHAPES, TYPES, write_tower


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--shape", choices=TOWER_SHAPES, default="tiny")
    parser.add_argument("--type", choices=TYPES, default="BF16")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output-width", type=int, metavar="N", help="the text model's width")
    args = parser.parse_args()
    shape = TOWER_SHAPES[args.shape]
    shape = replace(shape, output_width=args.output_width or shape.output_width)
    try:
        write_tower(args.output, shape, args.type, args.seed)
    except OSError as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
