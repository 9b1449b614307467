"""What is particular to the Vulkan back end: choosing a device, its limits and its faults."""

import json
import os
import signal

import numpy as np
import pytest
from conformance_cases import check_conformance
from gpus import (
    REAL,
    SMALL,
    check_harness,
    check_same_bits,
    environment,
    lavapipe,
    logits,
    needs,
    one_line,
    slow,
    spy,
)
from pictures import png

INTEGRATED, DISCRETE = 1, 2

pytestmark = needs("vulkan")
simulated = pytest.mark.skipif(bool(REAL), reason="needs lavapipe")


@pytest.fixture(scope="module")
def small(make_model):
    return make_model(*SMALL.split())


def short_run(model, *options):
    return ["run", "-m", model, "--raw", "-p", "the", "-c", 512, "--ignore-eos", *options]


def inspect(sankan, *options, env):
    return json.loads(sankan("inspect", "--json", *options, env=env).stdout)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("hybrid-q2-g64", ""),
        ("hybrid-q2-legacy", "--gpu-compact --decode -b 8"),
        slow("unrotated-q1", "--decode -b 1"),
        slow("hybrid-f16-identity", "--decode -b 24 --kv-dtype f16"),
    ],
)
@pytest.mark.long
def test_conformance(case, options):
    check_conformance(case, f"--device vulkan {options}", environment("vulkan"))


@pytest.mark.parametrize("run", ["9 70 compact", slow("9 70")])
@pytest.mark.long
def test_rows_have_the_same_bits(driver, small, run):
    check_same_bits(driver, small, "vulkan", run, environment("vulkan"))


@pytest.mark.skipif("SANKAN_LAVAPIPE" not in os.environ, reason="see make test-cooperative")
def test_cooperative_matrices(sankan, driver, small):
    plan = inspect(sankan, "-m", small, "--device", "vulkan", env=lavapipe())["plan"]
    assert "matrix units" in plan["devices"]
    for harness in ("project", "tower_operations"):
        check_harness(driver, "vulkan", harness, lavapipe())
    check_conformance("hybrid-q2-legacy", "--device vulkan", lavapipe())


@simulated
@pytest.mark.parametrize("bits", [slow(128)])
def test_the_size_of_subgroups_changes_nothing(sankan, small, tmp_path, bits):
    narrow = lavapipe() | {"LP_NATIVE_VECTOR_WIDTH": str(bits)}
    results = [
        logits(sankan, small, tmp_path, "--device", "vulkan", "--decode", env=env)[0]
        for env in (lavapipe(), narrow)
    ]
    assert np.array_equal(*results)


@simulated
@pytest.mark.parametrize("harness", ["tower_operations biased*", slow("project")])
@pytest.mark.long
def test_a_driver_may_flush_subnormal_halves(driver, harness):
    check_harness(driver, "vulkan", harness, spy(flush=1))


@simulated
@pytest.mark.skipif("VK_INSTANCE_LAYERS" not in lavapipe(), reason="validation is off")
def test_validation_stops_a_run_that_lacks_its_barriers(sankan, small):
    run = short_run(small, "--device", "vulkan", "-n", 1)
    done = sankan(*run, env=spy(no_barriers=1), status=-signal.SIGTRAP)
    assert b"SYNC-HAZARD" in done.stderr


@simulated
@pytest.mark.full
def test_the_tower_can_be_kept_off_the_gpu(sankan, hybrid, mmproj, tmp_path):
    (tmp_path / "a.png").write_bytes(png(64, 64))
    run = ["run", "-m", hybrid, "--device", "vulkan", "-c", 512, "-n", 1, "-p", "why"]
    run += ["--mmproj", mmproj, "--image", tmp_path / "a.png", "--image-min-tokens", 4]
    on_gpu, on_cpu = (
        sankan(*run, *option, env=spy(log=1)).stderr.count(b"spy: dispatch")
        for option in ([], ["--no-mmproj-offload"])
    )
    assert on_gpu > on_cpu > 0


@simulated
@pytest.mark.long
def test_a_token_takes_one_wait_and_a_layer_at_most_ten_dispatches(sankan, make_model):
    def count(n_layers, n_tokens):
        model = make_model(*SMALL.split(), "--layers", n_layers)
        run = short_run(model, "--device", "vulkan", "--spec", "off", "-n", n_tokens)
        log = sankan(*run, env=spy(log=1)).stderr
        return np.array([log.count(b"spy: dispatch"), log.count(b"spy: wait")])

    short = count(4, 3)
    # Further tokens replay the recorded step.
    assert list(count(4, 13) - short) == [0, 10]
    # A prompt of one token, whose attention layer takes one more, and the recorded step.
    assert 0 < (count(8, 3) - short)[0] <= 2 * 4 * 10 + 1


@simulated
def test_auto_passes_over_a_software_device_in_silence(sankan, small):
    done = sankan("inspect", "--json", "-m", small, env=lavapipe())
    found = json.loads(done.stdout)
    assert found["plan"]["devices"].startswith("CPU")
    assert done.stderr == b""
    listed = [(device["id"], device["kind"]) for device in found["devices"]]
    assert listed[-2:] == [("vulkan:0", "software"), ("cpu", "cpu")]


@simulated
@pytest.mark.long
def test_auto_takes_a_card_and_keeps_to_its_largest_allocation(sankan, small, tmp_path):
    card = spy(type=DISCRETE, allocation=24)
    plan = inspect(sankan, "-m", small, env=card)["plan"]
    assert plan["devices"].startswith("Vulkan")
    assert 20 << 20 < plan["context"] * plan["token_bytes"] <= 24 << 20
    run = ["run", "-m", small, "--raw", "-p", "the", "-n", 4, "--temp", 0]
    assert sankan(*run, env=card).stdout == sankan(*run, "-c", 256, env=spy(type=DISCRETE)).stdout


@simulated
def test_auto_takes_an_integrated_gpu_only_if_it_is_the_faster(sankan, small):
    done = sankan("inspect", "--json", "-m", small, env=spy(type=INTEGRATED))
    assert json.loads(done.stdout)["plan"]["devices"].startswith("CPU")
    assert b"using the CPU: the integrated GPU took" in done.stderr


@simulated
@pytest.mark.parametrize("width", [slow(4096)])
def test_an_integrated_gpu_with_nothing_to_do_wins(sankan, make_model, width):
    """The third device is the race's, after the model's own and the start-up check's."""
    model = make_model(*SMALL.split(), "--embd", width, "--ffn", width)
    idle = spy(type=INTEGRATED, idle_device=3)
    assert inspect(sankan, "-m", model, env=idle)["plan"]["devices"].startswith("Vulkan")


@simulated
@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"version": 1}, [], "lacks Vulkan 1.2"),
        ({}, ["--device", "Vulkan3"], "there is no device vulkan:3"),
        ({}, ["--gpu-memory", "100M"], "too little for one layer"),
        ({"allocation": 16}, ["-c", 100000], "allows a context of at most"),
        ({"allocation": 8}, [], "ran out of memory"),
        ({"idle_device": 2}, [], "results differ"),
        ({"lost_at": 14}, [], "the GPU was lost"),
    ],
)
def test_a_device_that_cannot_serve_gets_one_line(sankan, small, settings, options, cause):
    run = short_run(small, "-n", 20, "--device", "vulkan", *options)
    assert cause in one_line(sankan(*run, env=spy(**settings), status=1))


def test_without_a_driver_the_message_says_so(sankan, small):
    run = short_run(small, "--device", "vulkan")
    done = sankan(*run, env={"VK_ICD_FILENAMES": "/dev/null"}, status=1)
    assert "no Vulkan driver" in one_line(done)
