"""The conformance kit on every CPU tier of this machine, and logits that no batching changes."""

import platform
import shlex
import subprocess
import sys

import cases
import pytest
from check_conformance import cached_model
from conftest import BUILD, ROOT

DIRECTORY = ROOT / "tests/conformance"
CACHE = BUILD / "conformance-models"
CASES = {case.name: case for case in cases.load(DIRECTORY)}
TIERS = ["c", *(["avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"])]


@pytest.fixture(scope="module")
def tier(request, make_model):
    model = make_model("--shape", "tiny-dense", "--layers", 1)
    command = [BUILD / "sankan", "inspect", "-m", model, *on_cpu(request.param)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if "this CPU lacks the instructions" in done.stderr:
        pytest.skip(done.stderr)
    return request.param


def on_cpu(tier):
    return ["--device", "cpu", "--cpu-tier", tier]


def on_each_tier(names):
    long = {("c", name) for name in names if name != "hybrid-ptq1"}
    pairs = [(tier, name) for tier in TIERS for name in names]
    marked = [pytest.param(*pair, marks=pytest.mark.long if pair in long else ()) for pair in pairs]
    return pytest.mark.parametrize(("tier", "name"), marked, indirect=["tier"], scope="module")


@on_each_tier(CASES)
def test_conformance(tier, name):
    command = [str(BUILD / "sankan"), *"logits -m MODEL --tokens FILE -o OUT -t 1".split()]
    command += on_cpu(tier) + (["--kv-dtype", "f32"] if tier == "c" else [])
    options = ["--only", name, "--cache", CACHE, "--command", shlex.join(command)]
    options += ["--exact"] if tier == "c" else []
    checker = [sys.executable, ROOT / "tools/check_conformance.py", DIRECTORY]
    done = subprocess.run(checker + options, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@on_each_tier(["hybrid-ptq1", "hybrid-f16-identity", "dense-yarn-q2-g64"])
def test_logits_are_identical_for_any_batch_and_threads(tier, name, sankan, tmp_path):
    length = 20 if tier == "c" and name.startswith("hybrid") else 130  # plain C is slow
    tokens = (DIRECTORY / CASES[name].tokens).read_text().split()[:length]
    (tmp_path / "tokens").write_text(" ".join(tokens))
    model = cached_model(CASES[name], CACHE)
    results = set()
    for batch, threads in (512, 1), (1, 1), (7, 3), (64, 2):
        options = "--tokens", tmp_path / "tokens", "-o", tmp_path / "logits", *on_cpu(tier)
        sankan("logits", "-m", model, *options, "-b", batch, "-t", threads)
        assert (tmp_path / "logits").stat().st_size == 4 * len(tokens) * CASES[name].vocab
        results.add(cases.sha256(tmp_path / "logits"))
    assert len(results) == 1
