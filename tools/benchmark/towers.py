"""Seconds to encode images on the 27B's vision tower. Each is the better of two tries."""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise, takewhile
from pathlib import Path

from synth.tower import pixels

from .interfaces import CHAT, Inputs
from .programs import MAKE_MODEL, BenchError, Model, Setup, generated, run
from .serving import serving

Size = tuple[int, int]

# The tower needs a model of its width beside it, whose weights are never read.
HOST = Model("tiny", rotated=False, sizes=(("embd", 5120), ("layers", 1)))


def twice(sizes: Sequence[Size]) -> list[str]:
    return [f"{width}x{height}" for width, height in sizes for _ in range(2)]


def better(seconds: Sequence[float]) -> list[float]:
    return [min(pair) for pair in zip(seconds[::2], seconds[1::2], strict=True)]


def tower_file(setup: Setup, packing: str) -> Path:
    path, options = setup.models / f"27b-mmproj-{packing}.gguf", ("--type", packing)
    return generated(path, MAKE_MODEL.with_name("make_tower.py"), "--shape", "27b", *options)


def time_tower(setup: Setup, packing: str, sizes: Sequence[Size]) -> list[float]:
    path = tower_file(setup, packing)
    command = [setup.build / "tests/encode_image", HOST.file(setup.models), path, "cpu", "auto"]
    done = subprocess.run(
        [*map(str, command), str(setup.threads), *twice(sizes)],
        input=b"".join(pixels(*size).tobytes() * 2 for size in sizes),
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise BenchError(done.stderr.decode(errors="replace").strip())
    return better([json.loads(line)["seconds"] for line in done.stderr.splitlines()])


def longest_pause(setup: Setup) -> float:
    """The most seconds between a reply's tokens while another request's photo is read."""
    question = Inputs(setup).requests[CHAT]["photo.jpg"]
    story = {"prompt": "Once", "ignore_eos": True, "stream": True}
    with (
        serving(setup, HOST, "--mmproj", tower_file(setup, "Q8_0"), "-c", 65536) as server,
        ThreadPoolExecutor(1) as pool,
        closing(server.lines("/completion", story)) as lines,
    ):
        next(lines)
        answer = pool.submit(server.post, CHAT, question)
        times = [at for at, _ in takewhile(lambda _: not answer.done(), lines)]
        answer.result()
    return max(later - earlier for earlier, later in pairwise(times))


def time_transformers(setup: Setup, dtype: str, sizes: Sequence[Size]) -> list[float]:
    script = MAKE_MODEL.with_name("transformers_tower.py")
    lines = run(sys.executable, script, "--dtype", dtype, "--threads", setup.threads, *twice(sizes))
    return better([float(line) for line in lines.split()])
