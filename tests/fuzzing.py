"""Runs the fuzzers of tests/fuzz/. Use `make fuzz` or `make test-fuzz`.

Each job works in BUILD/fuzz/JOB. What a timed run learns stays there in corpus/, for the next."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz_seeds import JOBS

# The same inputs each time, as far as threads allow, and none of an earlier run's.
SHORT_RUN = ["-seed=1", "-runs=2000", "-max_total_time=5"]
# The documented limits let a template or a grammar take this much, under the sanitizers.
LIMITS = ["-timeout=120", "-rss_limit_mb=4096"]


def prepare(name, build):
    folder = build / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        if old.name in ("corpus", "found"):
            continue
        shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
    for part in ("seeds", "found"):
        (folder / part).mkdir(exist_ok=True)
    for i, seed in enumerate(JOBS[name][1](folder)):
        (folder / f"seeds/{i}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    return folder


def run(name, build, seconds):
    folder, program = prepare(name, build), build / f"fuzz_{JOBS[name][0]}"
    length = [f"-max_total_time={seconds}", "corpus"] if seconds else SHORT_RUN
    with (folder / "log").open("w") as log:
        command = [program, *LIMITS, "-artifact_prefix=found/", *length, "seeds"]
        status = subprocess.run(command, cwd=folder, stderr=log, check=False).returncode
    output = (folder / "log").read_text(errors="replace")
    if status:
        report = "\n".join(line for line in output.splitlines() if not re.match(r"#\d+\t", line))
        print(f"{report[-6000:]}\n{name}: FAILED; in {folder}, `{program} found/FILE` repeats it")
    else:
        n_runs, edges = re.search(r"#(\d+)\tDONE +cov: (\d+)", output).groups()
        print(f"{name}: {n_runs} inputs, {edges} edges", flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--seconds", type=int, help="for each job; by default a short seeded run")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many run at once")
    args = parser.parse_args()
    if unknown := set(args.names) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    with ThreadPoolExecutor(args.jobs) as pool:
        build = args.build.resolve()
        passed = list(pool.map(lambda name: run(name, build, args.seconds), args.names or JOBS))
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
