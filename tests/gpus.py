"""The GPUs under test. SANKAN_GPU names a kind, "cuda" or "vulkan", of which this machine has a
real one. Otherwise CUDA runs on the CPU stand-in for its driver, and Vulkan on lavapipe."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT

REAL = os.environ.get("SANKAN_GPU")
SMALL = "--hadamard-block 256 --embd 256 --ffn 2048 --heads 6 --kv-heads 1 --k-heads 1 --v-heads 2"
LAVAPIPE = os.environ.get(
    "SANKAN_LAVAPIPE", f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
)


def needs(kind):
    absent = kind != REAL if REAL else sys.platform != "linux"
    return pytest.mark.skipif(absent, reason=f"no {kind} device")


def slow(*values):
    """Long without a GPU, and a second on one."""
    return pytest.param(*values, marks=[] if REAL else [pytest.mark.full])


def _ahead_of_the_system(folder, prefix, settings):
    path = f"{BUILD}/tests/{folder}:{os.getenv('LD_LIBRARY_PATH', '')}"
    named = {f"{prefix}_{name.upper()}": str(value) for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": path} | named


def stand_in(**settings):
    return _ahead_of_the_system("cuda_stand_in", "STAND_IN", settings)


def spy(**settings):
    """Lavapipe as vulkan_spy/spy.c disguises it."""
    return lavapipe() | _ahead_of_the_system("vulkan_spy", "SPY", settings)


def lavapipe():
    """With validation, unless it is a lavapipe that is newer than the system's layer."""
    env = {"VK_ICD_FILENAMES": LAVAPIPE, "NODEVICE_SELECT": "1"}
    # The driver leaks when it is unloaded. Validation finds the objects that we fail to free.
    env["LSAN_OPTIONS"] = "detect_leaks=0"
    if "SANKAN_LAVAPIPE" not in os.environ:
        env["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
        env["VK_LAYER_SETTINGS_PATH"] = str(ROOT / "tests/vulkan_spy")
    return env


def environment(kind, architecture=900):
    if REAL:
        return {}
    return stand_in(architecture=architecture) if kind == "cuda" else lavapipe()


def logits(sankan, model, folder: Path, *options, env):
    tokens, output = folder / "tokens", folder / "logits"
    tokens.write_text(" ".join(str(7 * i * i % 500) for i in range(40)))
    done = sankan("logits", "-m", model, "--tokens", tokens, "-o", output, *options, env=env)
    return np.fromfile(output, "<f4").reshape(40, -1), done.stderr.decode()


def one_line(done):
    last = done.stderr.decode().strip().splitlines()[-1]
    assert last.startswith("sankan: ")
    return last


def check_harness(driver, kind, which, env):
    """`which` is a program of tests/unit/, with a pattern for its tests if not all are to run."""
    name, *pattern = which.split()
    done = driver(f"test_{name}")(*pattern, env=env | {"SANKAN_GPU": kind})
    assert b"[       OK ]" in done.stdout


def check_same_bits(driver, model, kind, run, env):
    done = driver("mix_sequences")(model, kind, *run.split(), env=env)
    n_compared, n_different = map(int, done.stdout.split())
    assert n_compared >= 7 * int(run.split()[0])
    assert n_different == 0
