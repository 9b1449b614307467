"""The programs that are timed, and the models that each is given."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

MAKE_MODEL = Path(__file__).resolve().parent.parent / "make_model.py"
IK_AT_ITS_BEST = ["-rtr", "1", "-ctk", "q8_0", "-ctv", "q8_0"]


class BenchError(Exception):
    pass


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise BenchError(f"{' '.join(words)} ended with status {done.returncode}: {last_line}")
    return done.stdout


def peak_memory_of(*command: object) -> int:
    """Runs a command, and gives the most bytes that it had resident."""
    words = [str(word) for word in command]
    if sys.platform == "linux":  # a child's peak starts from ours, which may have held a model
        Path("/proc/self/clear_refs").write_text("5")
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise BenchError(f"{' '.join(words)} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def time_read(path: Path) -> float:
    """Seconds to read a file, or those of a folder."""
    chunk, start = bytearray(1 << 20), time.perf_counter()
    for each in path.iterdir() if path.is_dir() else [path]:
        with each.open("rb", buffering=0) as file:
            while file.readinto(chunk):
                pass
    return time.perf_counter() - start


def generated(path: Path, script: Path, *options: str) -> Path:
    """Has the script write the file or folder, unless it exists."""
    if not path.exists():
        print(f"Generating {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        run(sys.executable, script, part, *options)
        part.replace(path)
    return path


@dataclass(frozen=True)
class Model:
    shape: str
    packing: str = "PTQ1_0"
    rotated: bool = True  # if the shape is; other engines ignore the rotation
    sizes: tuple[tuple[str, int], ...] = ()  # options of make_model.py that change the shape

    def file(self, folder: Path) -> Path:
        """Generates the model on first use."""
        name = self.shape + "".join(f"-{option}{size}" for option, size in self.sizes)
        path = folder / f"{name}-{self.packing}{'' if self.rotated else '-unrotated'}.gguf"
        options = ["--shape", self.shape, "--type", self.packing]
        options += [] if self.rotated else ["--hadamard-block", "0"]
        options += [f"--{option}={size}" for option, size in self.sizes]
        return generated(path, MAKE_MODEL, *options)


@dataclass(frozen=True)
class Test:
    """A prompt of `prompt` tokens, or else `steps` steps of `rows` rows at a depth."""

    prompt: int = 0
    steps: int = 0
    rows: int = 1
    depth: int = 0

    def __str__(self) -> str:
        if self.prompt:
            return f"prefill of {self.prompt}"
        name = "decode" if self.rows == 1 else f"steps of {self.rows} rows"
        return f"{name} at depth {self.depth}" if self.depth else name


def listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, sorted(set(numbers) - {0}) or [0]))


@dataclass(frozen=True)
class Setup:
    build: Path
    models: Path
    threads: int
    template: Path

    def read_bandwidth(self) -> float:
        return float(run(self.build / "read_bandwidth", self.threads))

    def command_line(self, command: str, model: Model | Path, *options: object) -> list[str]:
        path = model.file(self.models) if isinstance(model, Model) else model
        common = ("-m", path, "-t", self.threads, "--device", "cpu")
        return [str(word) for word in (self.build / "sankan", command, *common, *options)]

    def sankan(self, command: str, model: Model | Path, *options: object) -> str:
        return run(*self.command_line(command, model, *options))

    def planned(self, model: Model, what: str) -> int:
        return int(json.loads(self.sankan("inspect", model, "--json"))["plan"][what])

    def peak_memory(self, model: Model, n_prompt: int) -> int:
        """The most bytes resident while loading the model and reading a prompt."""
        words = self.command_line("bench", model, "-p", n_prompt, "-n", 0, "-r", 1, "--no-warmup")
        return peak_memory_of(*words)

    def time_sankan(self, model: Model, tests: Sequence[Test], tier: str) -> dict[Test, float]:
        """Tokens a second. The tests with steps must form a grid of rows and depths."""
        options = ["--cpu-tier", tier, "-r", "1", "-o", "json"]
        options += ["-p", listed([test.prompt for test in tests])]
        options += ["-n", listed([test.steps for test in tests])]
        options += ["-d", listed([test.depth for test in tests])]
        options += ["--rows", listed([test.rows for test in tests])]
        # Warming up repeats the whole prompt, which only short tests can afford, or need.
        options += ["--no-warmup"] if model.shape == "27b" and any(t.prompt for t in tests) else []
        return {
            Test(row["n_prompt"], row["n_gen"], row["n_rows"], row["n_depth"]): row["avg_ts"]
            for row in json.loads(self.sankan("bench", model, *options))
        }

    def time_start(self, path: Path) -> float:
        """Seconds from the start to the first token, with the file in the disk cache."""
        time_read(path)
        start = time.perf_counter()
        self.sankan("run", path, "--raw", "-p", "Hello", "-n", "1")
        return time.perf_counter() - start


@dataclass(frozen=True)
class Peer:
    """A llama-bench, with any options of the user's. It gets its own fastest ternary type."""

    name: str
    command: tuple[str, ...]
    is_ik: bool

    @staticmethod
    def identify(name: str, command: Sequence[str]) -> "Peer":
        return Peer(name, tuple(command), "--run-time-repack" in run(command[0], "--help"))

    def model_for(self, model: Model) -> Model:
        ternary = "IQ2_BN" if self.is_ik else "TQ2_0"
        return replace(model, packing="Q1_0" if model.packing == "Q1_0" else ternary, rotated=False)

    def time(self, setup: Setup, model: Model, tests: Sequence[Test]) -> dict[Test, float]:
        """Tokens a second. A prompt of as many tokens stands in for a step of several rows."""
        command = [*self.command, "-m", self.model_for(model).file(setup.models)]
        command += ["-t", str(setup.threads), "-r", "1", "-o", "json"]
        command += IK_AT_ITS_BEST if self.is_ik else []

        def measure(*options: object) -> dict[tuple[int, int], float]:
            rows: list[dict[str, Any]] = json.loads(run(*command, *options))
            return {(row["n_prompt"], row["n_gen"]): row["avg_ts"] for row in rows}

        rates = {}
        sizes = {
            test: (test.prompt, test.steps) if test.rows == 1 else (test.rows, 0)
            for test in tests
            if not test.depth
        }
        if sizes:
            prompts, steps = zip(*sizes.values(), strict=True)
            found = measure("-p", listed(prompts), "-n", listed(steps))
            rates = {test: found[size] for test, size in sizes.items()}
        for test in set(tests) - set(sizes):
            ik_options = ("-n", 0, "-gp", f"{test.depth},{test.steps}")
            options = ik_options if self.is_ik else ("-n", test.steps, "-d", test.depth)
            (rates[test],) = measure("-p", 0, *options).values()
        return rates
