#!/usr/bin/env python3
"""Runs every check and benchmark of a GPU back end on this machine's GPU.

It needs a build with tests, the tests' Python packages, and 7 GB of temporary space. With
nvcc it also measures the bandwidth of an NVIDIA card.
Exit status: 0 when every check passes, else 1. Speeds are reported, never judged.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
STATE_BYTES = 0.302e9  # the 27B's recurrent state, read and written for every token
# Under tests/, besides the back end's own file. Each skips the other back end's cases.
TESTS = [
    "test_gpus.py",
    "test_draft_head.py::test_on_a_gpu",
    "test_drafting.py::test_on_a_gpu",
    "test_saved.py::test_a_gpus_prefixes_come_back_from_the_host_and_from_disk",
    "server/test_on_vulkan.py",
]
BENCHMARKS = [
    "-p 64,512,2048 -n 64 --rows 1,4,8,16",
    "-p 512 -n 32 -d 32768",
    "-p 0 -n 32 -d 131072",
    "-p 0 -n 32 -d 131072 --kv-dtype int4",
    "-p 0 -n 32 --streams 4,16,64",
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_checks(build: Path, model: Path, device: str) -> bool:
    settings = {"SANKAN_GPU": device, "SANKAN_BUILD": str(build), "SANKAN_27B": str(model)}
    jobs = str(min(os.cpu_count() or 1, 8))
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-n", jobs]
    commands: list[list[str | Path]] = [
        [*pytest, *(ROOT / "tests" / name for name in (*TESTS, f"test_{device}.py"))],
        [build / "sankan", "check", "-m", model, "--device", device],
    ]
    statuses = [subprocess.call(command, env=os.environ | settings) for command in commands]
    return not any(statuses)


def report(row: dict[str, float], rates: list[float], token_bytes: float, bandwidth: float) -> str:
    rate, tokens = median(rates), row["n_rows"] * row["n_streams"]
    if row["n_prompt"]:
        work, step = f"prompt of {row['n_prompt']}", "| |"
    else:
        work = f"{row['n_streams']} x {row['n_rows']} rows"
        moved = row["weights_bytes"] + row["n_streams"] * (
            STATE_BYTES + row["n_depth"] * token_bytes
        )
        share = f"{moved * rate / tokens / bandwidth:.0%}" if bandwidth else ""
        step = f"{1e3 * tokens / rate:.2f} | {share} |"
    return f"{work} | {row['n_depth']} | {rate:.0f} ({min(rates):.0f}-{max(rates):.0f}) | {step}"


def read_bandwidth(scratch: Path) -> float:
    """In bytes a second, or 0 where it cannot be measured."""
    if not shutil.which("nvcc"):
        return 0
    probe = scratch / "gpu_bandwidth"
    output_of("nvcc", "-arch=native", "-o", probe, ROOT / "tools/gpu_bandwidth.cu")
    bandwidth = float(output_of(probe))
    print(f"Read bandwidth: {bandwidth:.0f} GB/s\n")
    return bandwidth * 1e9


def run_benchmarks(sankan: Path, model: Path, device: str, bandwidth: float) -> None:
    command = [str(sankan), "bench", "-m", str(model), "--device", device, "-o", "json", "-r", "5"]
    print("| Device | Cache | Work | Depth | Tokens/s | Step, ms | Of bandwidth |")
    print("|---" * 7 + "|")
    for layout in ([], ["--gpu-compact"]):
        for options in BENCHMARKS:
            done = subprocess.run(
                [*command, *layout, *options.split()], capture_output=True, text=True, check=False
            )
            if done.returncode:
                print(f"| {options}: {done.stderr.splitlines()[-1]} |")
                continue
            for row in json.loads(done.stdout):
                figures = report(row, row["samples_ts"], row["token_bytes"], bandwidth)
                print(f"| {row['devices']} | {row['kv_type']} | {figures}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--model", type=Path, help="a 27B file (default: generate one)")
    parser.add_argument("--device", choices=["cuda", "vulkan"], default="cuda")
    args = parser.parse_args()
    build = args.build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or Path(folder) / "27b.gguf"
        if not args.model:
            output_of(sys.executable, ROOT / "tools/make_model.py", model, "--shape", "27b")
        passed = run_checks(build, model, args.device)
        run_benchmarks(build / "sankan", model, args.device, read_bandwidth(Path(folder)))
    print("All checks passed." if passed else "Some checks FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
