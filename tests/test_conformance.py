"""The conformance kit on every CPU tier of this machine, and logits that no batching changes."""

import platform
import subprocess

import cases
import pytest
from check_conformance import cached_model
from conformance_cases import CACHE, CASES, CONFORMANCE, check_conformance
from conftest import BUILD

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
    options = ["-t", "1", *on_cpu(tier)] + (["--kv-dtype", "f32"] if tier == "c" else [])
    check_conformance(name, " ".join(options), exact=tier == "c")


@on_each_tier(["hybrid-ptq1", "hybrid-f16-identity", "dense-yarn-q2-g64"])
def test_logits_are_identical_for_any_batch_and_threads(tier, name, sankan, tmp_path):
    length = 20 if tier == "c" and name.startswith("hybrid") else 130  # plain C is slow
    tokens = (CONFORMANCE / CASES[name].tokens).read_text().split()[:length]
    (tmp_path / "tokens").write_text(" ".join(tokens))
    model = cached_model(CASES[name], CACHE)
    results = set()
    for batch, threads in (512, 1), (1, 1), (7, 3), (64, 2):
        options = "--tokens", tmp_path / "tokens", "-o", tmp_path / "logits", *on_cpu(tier)
        sankan("logits", "-m", model, *options, "-b", batch, "-t", threads)
        assert (tmp_path / "logits").stat().st_size == 4 * len(tokens) * CASES[name].vocab
        results.add(cases.sha256(tmp_path / "logits"))
    assert len(results) == 1
