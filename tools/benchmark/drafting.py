"""Drafted replies: with simulated acceptance on the 27b shape, and with true on a trained model."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .programs import MAKE_MODEL, BenchError, Model, Setup, generated, run

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Reply:
    rate: float  # tokens a second
    tokens_per_step: float
    acceptance: float

    def __str__(self) -> str:
        return f"{self.tokens_per_step:.1f} tokens a step, {self.acceptance:.0%} kept"


def simulate(setup: Setup, model: Model, spec: str, head: str | None, text: str) -> Reply:
    """`head` is a packing, and `text` is as tools/simulate_drafts.c describes."""
    file: Path | str = "-"
    if head:
        options = "--shape", model.shape, "--draft-head", head
        file = generated(setup.models / f"{model.shape}-head-{head}.gguf", MAKE_MODEL, *options)
    program = setup.build / "simulate_drafts"
    _, *figures = run(program, model.file(setup.models), setup.threads, spec, file, text).split()
    return Reply(*map(float, figures))


def tasks() -> Iterator[tuple[str, str]]:
    code = (Path(__file__).parent.parent / "synth/draws.py").read_text()
    code = code[code.index("def words") : code.index("def palette")].strip()
    listing = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(code.splitlines(), 1))
    yield (
        "renaming in code",
        f"```python\n{code}\n```\nRewrite this code with `seed` renamed `key`.",
    )
    yield "from a numbered listing", f"{listing}\nRewrite this code in a Python code block."
    yield "new prose", "Explain how a bonsai tree is grown and kept small."


def answer(setup: Setup, prompt: str, spec: str) -> tuple[bytes, Reply]:
    command = [str(setup.build / "sankan"), "run", "-hf", TRAINED, "--device", "cpu", "--greedy"]
    command += ["-t", str(setup.threads), "-c", "2048", "-n", "256", "--spec", spec, "-p", prompt]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    log = done.stderr.decode(errors="replace")
    found = re.search(r"reply (\d+) at ([\d.]+)/s(?:, (\d+) of (\d+) drafts)?", log)
    if not found:
        raise BenchError(log.strip().rpartition("\n")[2])
    n_tokens, rate, n_kept, n_drafted = map(float, found.groups("0"))
    return done.stdout, Reply(rate, n_tokens / (n_tokens - n_kept), n_kept / max(n_drafted, 1))
