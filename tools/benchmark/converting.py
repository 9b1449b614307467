"""Converting a model, and loading it from each container."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .programs import Model, Setup, peak_memory_of, run

# The name of each output, and its options.
OUTPUTS = {
    "PQ2_0 GGUF": ("model.gguf", "--type", "PQ2_0"),
    "MLX": ("pack",),
    ".ninfer": ("model.ninfer",),
}


@dataclass(frozen=True)
class Conversion:
    output: str
    seconds: float
    peak_bytes: int
    start_seconds: float  # from the output to a first token
    original_start_seconds: float


def time_copy(source: Path) -> float:
    """Seconds to copy a file from the disk cache on to the disk, beside itself."""
    with source.open("rb") as original, tempfile.TemporaryFile(dir=source.parent) as copy:
        while original.read(1 << 20):
            pass
        original.seek(0)
        start = time.perf_counter()
        shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())
        return time.perf_counter() - start


def time_start(setup: Setup, path: Path) -> float:
    """The second of two runs, when the file is in the disk cache."""
    options = "-t", setup.threads, "--device", "cpu", "--raw", "-p", "Hello", "-n", 1
    for _warm_then_timed in range(2):
        start = time.perf_counter()
        run(setup.build / "sankan", "run", "-m", path, *options)
    return time.perf_counter() - start


def time_conversions(setup: Setup, model: Model) -> Iterator[Conversion]:
    """One output is on the disk at a time."""
    source = model.file(setup.models)
    for output, (name, *options) in OUTPUTS.items():
        original = time_start(setup, source)
        with tempfile.TemporaryDirectory(dir=setup.models) as folder:
            path = Path(folder) / name
            command = setup.build / "sankan", "convert", source, path, "--no-mmproj", *options
            start = time.perf_counter()
            peak = peak_memory_of(*command, "-t", setup.threads)
            seconds = time.perf_counter() - start
            yield Conversion(output, seconds, peak, time_start(setup, path), original)
