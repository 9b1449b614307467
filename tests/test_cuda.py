"""What is particular to the CUDA back end: its generations of cards, and its driver's faults."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from conformance_cases import check_conformance
from conftest import ROOT
from gpus import (
    SMALL,
    check_same_bits,
    environment,
    logits,
    needs,
    one_line,
    slow,
    stand_in,
)

pytestmark = needs("cuda")


@pytest.fixture(scope="module")
def small(make_model):
    return make_model(*SMALL.split())


@pytest.mark.parametrize(
    ("case", "options", "architecture"),
    [
        ("hybrid-q2-g64", "", 860),
        slow("hybrid-q2-legacy", "--decode -b 8", 900),
        slow("hybrid-q2-legacy", "--decode -b 1", 750),
        slow("hybrid-f16-identity", "--decode -b 24 --kv-dtype f16", 750),
    ],
)
@pytest.mark.long
def test_conformance(case, options, architecture):
    check_conformance(case, f"--device cuda {options}", environment("cuda", architecture))


@pytest.mark.long
def test_rows_have_the_same_bits_without_tensor_cores(driver, small):
    check_same_bits(driver, small, "cuda", "9 70", environment("cuda", 750))


def test_inspect_lists_a_card_that_is_too_old(sankan):
    done = sankan("inspect", "--json", env=stand_in(architecture=610))
    card = json.loads(done.stdout)["devices"][0]
    assert (card["id"], card["kind"]) == ("cuda:0", "discrete")
    assert "too old" in card["problem"]


@pytest.mark.long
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
        ({}, ["--device", "cuda:1"], "there is no device cuda:1"),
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


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_no_kernel_calls_into_the_driver_on_rtx_50_cards(tmp_path):
    """Such a call is slow, and makes the driver reserve gigabytes."""
    source, cubin = ROOT / "src/backend/cuda/kernels/kernels.cu", tmp_path / "kernels.cubin"
    subprocess.run(["nvcc", "-cubin", "-arch=sm_120", "-o", cubin, source], check=True)
    assert b"matvec" in cubin.read_bytes()
    assert b"__cuda_syscall" not in cubin.read_bytes()
