"""What every GPU back end must do."""

import json
import os
import sys

import numpy as np
import pytest
from conformance_cases import CASES, check_conformance
from gpus import (
    REAL,
    SMALL,
    check_harness,
    check_same_bits,
    environment,
    logits,
    needs,
    slow,
    spy,
)
from synth.tower import pixels, write_tower
from tiny_folders import tiny_folder
from tiny_towers import KEPT, SHAPES, SIZES, recorded_rows

OTHER_KERNELS = [
    "--decode -b 1",
    "--decode -b 64 --kv-dtype f16",
    "--gpu-compact",
    "--gpu-compact --decode -b 3",
]


@pytest.fixture(params=[pytest.param(kind, marks=needs(kind)) for kind in ("cuda", "vulkan")])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def small(make_model):
    return make_model(*SMALL.split())


@pytest.mark.parametrize(
    "harness",
    [
        "best",
        "blank_page",
        "deltanet",
        pytest.param("attention wide_gated*", marks=pytest.mark.long),
        pytest.param("project every_kind*", marks=pytest.mark.long),
        pytest.param("project epilogues", marks=pytest.mark.long),
        *map(slow, ["attention", "project", "tower_operations"]),
    ],
)
def test_kernel_harness(driver, kind, harness):
    check_harness(driver, kind, harness, environment(kind))


@pytest.mark.parametrize("case", [slow(case) for case in CASES])
@pytest.mark.parametrize("options", ["", *(OTHER_KERNELS if REAL else [])])
def test_conformance(kind, case, options):
    check_conformance(case, f"--device {kind} {options}", environment(kind))


@pytest.mark.parametrize(
    ("shape", "run"),
    [
        slow(SMALL, "3 700 int4"),
        *[
            (shape, run)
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
def test_plain_drafted_and_concurrent_rows_have_the_same_bits(driver, make_model, kind, shape, run):
    check_same_bits(driver, make_model(*shape.split()), kind, run, environment(kind))


@pytest.mark.long
def test_layers_past_the_limit_run_on_the_cpu(sankan, kind, small, tmp_path):
    expected, _ = logits(sankan, small, tmp_path, "--cpu-tier", "c", env={})
    actual, log = logits(
        sankan, small, tmp_path, "--device", kind, "-ngl", 2, env=environment(kind)
    )
    assert "for 2 of 4 layers, CPU" in log
    assert 0 < np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.full
def test_a_reply_does_not_depend_on_whether_candidates_or_logits_are_read(sankan, kind, small):
    greedy = ["run", "-m", small, "--raw", "-p", "the", "-n", 8, "--temp", 0, "--device", kind]
    # So faint a penalty changes no choice, but one that raises logits needs all of them.
    whole = sankan(*greedy, "-c", 256, "--presence-penalty", "-1e-9", env=environment(kind)).stdout
    assert sankan(*greedy, "-c", 256, env=environment(kind)).stdout == whole != b""


def plan(sankan, kind, model, *options):
    inspect = ["inspect", "--json", "-m", model, "--device", kind, *options]
    return json.loads(sankan(*inspect, env=environment(kind, 860)).stdout)["plan"]


@pytest.mark.long
def test_the_context_shrinks_to_fit(sankan, kind, small):
    sizes = ("8G", "520M" if kind == "cuda" else "240M")
    roomy, tight = (plan(sankan, kind, small, "--gpu-memory", size) for size in sizes)
    assert (roomy["context"], roomy["n_gpu_layers"]) == (262144, 4)
    assert 16384 <= tight["context"] < 262144
    assert tight["n_gpu_layers"] == 4


@pytest.mark.parametrize(
    ("memory", "cache", "context"),
    [slow("12G", "int8", 131072), slow("12G", "int4", 262144), slow("8G", "int8", 32768)],
)
def test_the_27b_fits_consumer_cards(sankan, make_model, kind, memory, cache, context):
    model = os.environ.get("SANKAN_27B") or make_model("--shape", "27b")
    chosen = plan(sankan, kind, model, "--gpu-memory", memory, "--kv-dtype", cache, "--gpu-compact")
    assert chosen["n_gpu_layers"] == 64
    assert chosen["context"] >= context


def encode(driver, folder, kind, packing, env):
    """Gives the device that ran the tower, and its error against transformers."""
    model = tiny_folder("qwen3_5").write(folder / "text")
    write_tower(folder / "mmproj.gguf", SHAPES["tiny"], packing)
    width, height = SIZES[0]
    arguments = model, folder / "mmproj.gguf", kind, "auto", 1, f"{width}x{height}"
    done = driver("encode_image")(*arguments, stdin=pixels(width, height).tobytes(), env=env)
    rows, expected = np.frombuffer(done.stdout, "<f4")[KEPT], recorded_rows("tiny")[0].ravel()
    error = np.linalg.norm(rows - expected) / np.linalg.norm(expected)
    return json.loads(done.stderr)["device"], error


@pytest.mark.long
@pytest.mark.parametrize(("packing", "limit"), [("BF16", 2e-3), slow("Q8_0", 2.5e-2)])
def test_the_tower_matches_transformers(driver, tmp_path, kind, packing, limit):
    device, error = encode(driver, tmp_path, kind, packing, environment(kind))
    assert device.lower().startswith(kind)
    assert error < limit


@pytest.mark.long
@pytest.mark.skipif(bool(REAL) or sys.platform != "linux", reason="needs lavapipe")
def test_a_tower_that_the_gpu_gets_wrong_runs_on_the_cpu(driver, tmp_path):
    """The tower's check has the fourth device, after the model, its check and the tower."""
    device, error = encode(driver, tmp_path, "vulkan", "BF16", spy(idle_device=4))
    assert device.startswith("CPU")
    assert error < 1e-3
