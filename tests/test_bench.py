"""The benchmark's arithmetic and its reading of other programs, through stand-ins for them."""

import subprocess
import sys

import pytest
from conftest import ROOT

# Each answers as its original would, and checks that it was given its own kind of model.
COMMON = """
import json, sys
args = sys.argv[1:]
def value(name): return args[args.index(name) + 1]
def numbers(name): return [int(n) for n in value(name).split(",") if n != "0"]
def row(p, n, rate, **more): return {"n_prompt": p, "n_gen": n, "avg_ts": rate, **more}
"""
PROGRAMS = {
    "read_bandwidth": "print(50e9)",
    "sankan": """
if args[0] == "inspect": sys.exit(print(json.dumps({"plan": {"token_bytes": 30000}})))
assert "PTQ1_0" in value("-m")
rows = [row(p, 0, 900, n_rows=1, n_depth=0) for p in numbers("-p")]
rows += [row(0, n, 5 * r**0.5, n_rows=r, n_depth=d)
         for n in numbers("-n") for r in numbers("--rows") for d in numbers("-d") or [0]]
print(json.dumps(rows))
""",
    "ik": """
if args == ["--help"]: sys.exit(print("-rtr, --run-time-repack"))
assert "IQ2_BN" in value("-m") and value("-rtr") == "1" and "-d" not in args
if "-gp" in args: sys.exit(print(json.dumps([row(*numbers("-gp"), 2)])))
print(json.dumps([row(p, 0, p) for p in numbers("-p")] + [row(0, n, 4) for n in numbers("-n")]))
""",
    "mainline": """
if args == ["--help"]: sys.exit()
assert "TQ2_0" in value("-m") and "-rtr" not in args
print(json.dumps([row(p, 0, 100) for p in numbers("-p")] + [row(0, n, 1) for n in numbers("-n")]))
""",
    "broken": "sys.exit(0 if args == ['--help'] else 'cannot load the model')",
}


@pytest.fixture
def bench(tmp_path):
    for name, source in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\n{COMMON}{source}")
        (tmp_path / name).chmod(0o755)
    for shape in ("27b", "1.7b"):
        for packing in ("PTQ1_0", "IQ2_BN-unrotated", "TQ2_0-unrotated"):
            (tmp_path / f"{shape}-{packing}.gguf").touch()

    def run(*suites, peers=()):
        command = [sys.executable, ROOT / "tools/bench.py", *suites, "--rounds", "2"]
        command += ["--build", tmp_path, "--models", tmp_path]
        command += [f"--peer={name}={tmp_path / name}" for name in peers]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_ratios_are_held_against_their_targets(bench):
    assert bench("27b-decode", peers=["ik"]).stdout.splitlines()[2:] == [
        "| 27b, decode | 5.00 tokens/s | ik: 4.00 | 1.25 (1.25–1.25) | ≥ 1.3: missed |",
        "| 27b, steps of 4 rows | 10.0 tokens/s | ik: 4.00 | 2.50 (2.50–2.50) | ≥ 2: met |",
        "| 27b, steps of 8 rows | 14.1 tokens/s | ik: 8.00 | 1.77 (1.77–1.77) | ≥ 2: missed |",
        "| 27b, a step of 4 rows | 400 ms | one row: 200 | 2.00 (2.00–2.00) | ≤ 1.25: missed |",
        "| 27b, decode | 29.8 GB/s | read bandwidth: 50.0 | 0.60 (0.60–0.60) | ≥ 0.85: missed |",
    ]


def test_cache_bytes_count_at_depth(bench):
    # 5 tokens a second, of 5.96 GB and 131072 * 30000 bytes each.
    assert "depth 131072 | 49.5 GB/s | read bandwidth: 50.0 | 0.99" in bench("27b-depth").stdout


def test_each_peer_reaches_a_depth_in_its_own_way(bench):
    table = bench("1.7b-long", peers=["ik", "mainline"]).stdout
    assert "depth 4096 | 5.00 tokens/s | ik: 2.00 | 2.50" in table
    assert "depth 4096 | 5.00 tokens/s | mainline: 1.00 | 5.00" in table


def test_rates_stand_alone_without_peers(bench):
    assert "| 27b, prefill of 512 | 900 tokens/s |  |  |  |" in bench("27b-prefill").stdout


@pytest.mark.parametrize(
    ("suite", "peer", "status", "message"),
    [
        ("1.7b", "broken", 1, "cannot load the model"),
        ("1.7b", "absent", 2, "No such file"),
        ("70b", "ik", 2, "no such suite: 70b"),
    ],
)
def test_faults_are_named(bench, suite, peer, status, message):
    done = bench(suite, peers=[peer])
    assert done.returncode == status
    assert message in done.stderr.splitlines()[-1]
