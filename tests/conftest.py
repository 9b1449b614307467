"""Shared fixtures. SANKAN_BUILD names the build folder under test."""

import hashlib
import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from engine_models import DENSE, HYBRID, write_model
from synth.tower import write_tower
from tiny_towers import SHAPES

pytest_plugins = ["container_fixtures"]

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SANKAN_BUILD", ROOT / "build")).resolve()

# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# A test sees a Vulkan device only where it asks for one.
if os.environ.get("SANKAN_GPU") != "vulkan":
    os.environ["VK_ICD_FILENAMES"] = os.devnull


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Workers take whole files, so the longest go first and none is left working alone."""
    sizes = Counter(item.path for item in items)
    long = {item.path for item in items if item.get_closest_marker("long")}
    items.sort(key=lambda item: (item.path not in long, -sizes[item.path], item.path))


def _runner(program):
    def run(*arguments, stdin=b"", status=0, env=None, timeout=600):
        done = subprocess.run(
            [program, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=timeout,
            check=False,
        )
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done

    return run


@pytest.fixture(scope="session")
def sankan():
    """Runs the program and asserts its exit status."""
    return _runner(BUILD / "sankan")


@pytest.fixture(scope="session")
def driver():
    """driver(name) runs the program built from drivers/<name>.c in the same way."""
    return lambda name: _runner(BUILD / "tests" / name)


@pytest.fixture(scope="session")
def describe(driver):
    """describe(path) gives what the readers make of a model."""
    return lambda *arguments: json.loads(driver("describe_checkpoint")(*arguments).stdout)


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """make_model(*options) gives the path of a synthetic GGUF file, to be read only."""
    folder = tmp_path_factory.mktemp("models")

    def make(*options):
        options = [str(option) for option in options]
        path = folder / f"{hashlib.sha256(repr(options).encode()).hexdigest()[:12]}.gguf"
        if not path.exists():
            write_model(path, options)
        return path

    return make


@pytest.fixture(scope="session")
def run_rounds(driver):
    """Runs rounds of requests on one engine; with `script`, the replies are the given texts."""

    def run(model, rounds, script=None, **options):
        done = driver("scripted_requests" if script else "run_requests")(
            stdin=json.dumps({"model": str(model), "options": options, "rounds": rounds}),
            env={"SANKAN_SCRIPT": json.dumps(script)},
        )
        results = json.loads(done.stdout)
        for result in (result for batch in results for result in batch):
            for part in ("reasoning", "text", "arguments"):
                result[part] = "".join(v for kind, v in result.get("events", []) if kind == part)
        return results

    return run


@pytest.fixture(scope="session")
def hybrid(make_model):
    return make_model(*HYBRID)


@pytest.fixture
def logits_of(sankan, hybrid, tmp_path):
    """logits_of(tokens, *options) gives `hybrid`'s logits on the CPU, a row for each token."""

    def run(tokens, *options):
        (tmp_path / "ids").write_text(" ".join(map(str, tokens)))
        files = "--tokens", tmp_path / "ids", "-o", "-"
        done = sankan("logits", "-m", hybrid, *files, "--device=cpu", *options)
        return np.frombuffer(done.stdout, "<f4").reshape(len(tokens), 512)

    return run


@pytest.fixture(scope="session")
def mmproj(tmp_path_factory):
    """A vision tower for `hybrid`, in a folder of its own so that it is used only where named."""
    path = tmp_path_factory.mktemp("towers") / "mmproj.gguf"
    write_tower(path, SHAPES["tiny"], "F32")
    return path


@pytest.fixture(scope="session", params=[HYBRID, DENSE], ids=["hybrid", "dense"])
def either(make_model, request):
    return make_model(*request.param)


@pytest.fixture(scope="session")
def in_turn(run_rounds):
    """Runs requests one after another on one engine."""
    return lambda model, requests, **options: [
        batch[0] for batch in run_rounds(model, [[r] for r in requests], **options)
    ]


@pytest.fixture(scope="session")
def cold(in_turn):
    """The tokens that each request gets alone, with nothing reused."""
    return lambda model, requests, **options: [
        result["tokens"]
        for result in in_turn(model, [r | {"no_cache": True} for r in requests], **options)
    ]
