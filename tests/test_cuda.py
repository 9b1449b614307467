"""The CUDA back end: on the CPU stand-in for the driver, or with SANKAN_GPU=1 on a real card."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT

REAL = os.environ.get("SANKAN_GPU") == "1"
CASES = [case["name"] for case in json.loads((ROOT / "tests/conformance/cases.json").read_text())]
SMALL = "--hadamard-block 256 --embd 256 --ffn 2048 --heads 6 --kv-heads 1 --k-heads 1 --v-heads 2"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")


def stand_in(**settings):
    return {
        "LD_LIBRARY_PATH": f"{BUILD}/tests/cuda_stand_in:{os.getenv('LD_LIBRARY_PATH', '')}"
    } | {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}


def gpu(architecture=900):
    return {} if REAL else stand_in(architecture=architecture)


def slow(*values):
    """Minutes on the stand-in, and a second on a card."""
    return pytest.param(*values, marks=[] if REAL else [pytest.mark.full])


@pytest.fixture(scope="module")
def small(make_model):
    return make_model(*SMALL.split())


def logits(sankan, model, folder, *options, env):
    tokens, output = folder / "tokens", folder / "logits"
    tokens.write_text(" ".join(str(7 * i * i % 500) for i in range(40)))
    done = sankan("logits", "-m", model, "--tokens", tokens, "-o", output, *options, env=env)
    return np.fromfile(output, "<f4").reshape(40, -1), done.stderr.decode()


def one_line(done):
    last = done.stderr.decode().strip().splitlines()[-1]
    assert last.startswith("sankan: ")
    return last


CARD_ONLY = [
    "--decode -b 1",
    "--decode -b 64 --kv-dtype f16",
    "--gpu-compact",
    "--gpu-compact --decode -b 3",
]


@pytest.mark.parametrize("harness", ["best", "deltanet", "project", slow("attention")])
def test_kernel_harness(driver, harness):
    driver(f"test_{harness}")(env=gpu() | {"SANKAN_GPU": "1"})


@pytest.mark.parametrize(
    ("case", "options", "architecture"),
    [
        ("hybrid-q2-g64", "", 860),
        ("hybrid-q2-legacy", "--decode -b 8", 900),
        slow("hybrid-q2-legacy", "--decode -b 1", 750),
        slow("hybrid-f16-identity", "--decode -b 24 --kv-dtype f16", 750),
        *[slow(case, "", 900) for case in CASES],
        *[(case, options, None) for case in CASES for options in CARD_ONLY if REAL],
    ],
)
def test_conformance(case, options, architecture):
    command = f"{BUILD}/sankan logits -m MODEL --tokens FILE -o OUT --device cuda {options}"
    check = [ROOT / "tools/check_conformance.py", ROOT / "tests/conformance", "--only", case]
    done = subprocess.run(
        [sys.executable, *check, "--command", command],
        env=os.environ | gpu(architecture),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("shape", "run", "architecture"),
    [
        (SMALL, "9 70", 750),
        slow(SMALL, "3 700 int4", 900),
        *[
            (shape, run, None)
            for shape in (
                "--shape tiny",
                "--shape tiny-dense --type Q1_0",
                "--shape 27b --layers 4 --vocab 20000",
            )
            for run in ("64 200", "5 1000 int4", "12 700 compact f16")
            if REAL
        ],
    ],
)
def test_plain_drafted_and_concurrent_rows_have_the_same_bits(
    driver, make_model, shape, run, architecture
):
    done = driver("mix_sequences")(
        make_model(*shape.split()), "cuda", *run.split(), env=gpu(architecture)
    )
    n_compared, n_different = map(int, done.stdout.split())
    assert n_compared >= 7 * int(run.split()[0])
    assert n_different == 0


def test_layers_past_the_limit_run_on_the_cpu(sankan, small, tmp_path):
    expected, _ = logits(sankan, small, tmp_path, "--cpu-tier", "c", env={})
    actual, log = logits(sankan, small, tmp_path, "-ngl", 2, env=gpu())
    assert "for 2 of 4 layers, CPU" in log
    assert 0 < np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)


def test_a_reply_does_not_depend_on_whether_candidates_or_logits_are_read(sankan, small):
    greedy = ["run", "-m", small, "--raw", "-p", "the", "-n", 8, "--temp", 0, "--device", "cuda"]
    # So faint a penalty changes no choice, but one that raises logits needs all of them.
    whole = sankan(*greedy, "--presence-penalty", "-1e-9", env=gpu()).stdout
    assert sankan(*greedy, env=gpu()).stdout == whole != b""


def test_a_gpu_that_miscalculates_is_passed_over_or_refused(sankan, small, tmp_path):
    broken = stand_in(fault="arithmetic")
    actual, log = logits(sankan, small, tmp_path, env=broken)
    assert "using the CPU: the GPU's results differ" in log
    assert np.array_equal(actual, logits(sankan, small, tmp_path, "--device", "cpu", env={})[0])
    assert "results differ" in one_line(
        sankan("inspect", "-m", small, "--device", "cuda", env=broken, status=1)
    )


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"architecture": 610}, [], "too old"),
        ({"memory": 10 << 20}, [], "too little for one layer"),
        ({}, ["--gpu-memory", "100M"], "too little for one layer"),
        ({"fault": "memory"}, [], "ran out of memory"),
        ({"fault": "replay"}, [], "CUDA failed while running a step"),
        ({}, ["--kv-dtype", "f32"], "for the CPU only"),
    ],
)
def test_a_gpu_that_cannot_serve_gets_one_line(sankan, small, settings, options, cause):
    run = ["run", "-m", small, "--raw", "-p", "the", "-n", 20, "--device", "cuda", *options]
    assert cause in one_line(sankan(*run, env=stand_in(**settings), status=1))


def plan(sankan, model, *options):
    done = sankan("inspect", "--json", "-m", model, "--device", "cuda", *options, env=gpu(860))
    return json.loads(done.stdout)["plan"]


def test_the_context_shrinks_to_fit_and_then_layers_leave(sankan, small):
    roomy, tight = (plan(sankan, small, "--gpu-memory", size) for size in ("8G", "520M"))
    assert (roomy["context"], roomy["n_gpu_layers"]) == (262144, 4)
    assert 16384 <= tight["context"] < 262144
    assert tight["n_gpu_layers"] == 4


@pytest.mark.parametrize(
    ("memory", "cache", "context"),
    [slow("12G", "int8", 131072), slow("12G", "int4", 262144), slow("8G", "int8", 32768)],
)
def test_the_27b_fits_consumer_cards(sankan, make_model, memory, cache, context):
    model = os.environ.get("SANKAN_27B") or make_model("--shape", "27b")
    chosen = plan(sankan, model, "--gpu-memory", memory, "--kv-dtype", cache)
    assert chosen["n_gpu_layers"] == 64
    assert chosen["context"] >= context


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_no_kernel_calls_into_the_driver_on_rtx_50_cards(tmp_path):
    """Such a call is slow, and makes the driver reserve gigabytes."""
    source, cubin = ROOT / "src/backend/cuda/kernels/kernels.cu", tmp_path / "kernels.cubin"
    subprocess.run(["nvcc", "-cubin", "-arch=sm_120", "-o", cubin, source], check=True)
    assert b"matvec" in cubin.read_bytes()
    assert b"__cuda_syscall" not in cubin.read_bytes()
