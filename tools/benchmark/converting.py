"""Converting a model, and loading it from each container."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .programs import Model, Setup, peak_memory_of, time_read

N_STARTS = 3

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
    time_read(source)
    with source.open("rb") as original, tempfile.TemporaryFile(dir=source.parent) as copy:
        start = time.perf_counter()
        shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())
        return time.perf_counter() - start


def time_conversions(setup: Setup, model: Model) -> Iterator[Conversion]:
    """One output is on the disk at a time."""
    source = model.file(setup.models)
    for output, (name, *options) in OUTPUTS.items():
        with tempfile.TemporaryDirectory(dir=setup.models) as folder:
            path = Path(folder) / name
            command = setup.build / "sankan", "convert", source, path, "--no-mmproj", *options
            start = time.perf_counter()
            peak = peak_memory_of(*command, "-t", setup.threads)
            seconds = time.perf_counter() - start
            # The best of each, as the first start also pays for memory that has lain unused.
            starts = [(setup.time_start(path), setup.time_start(source)) for _ in range(N_STARTS)]
            converted, original = map(min, zip(*starts, strict=True))
            yield Conversion(output, seconds, peak, converted, original)
