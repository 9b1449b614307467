"""The conformance kit's cases, and its checker run on the program."""

import os
import shlex
import subprocess
import sys

import cases
from conftest import BUILD, ROOT

CONFORMANCE = ROOT / "tests/conformance"
CACHE = BUILD / "conformance-models"
CASES = {case.name: case for case in cases.load(CONFORMANCE)}


def check_conformance(name, options, env=None, exact=False):
    """`options` are those of `sankan logits`, in one string."""
    command = f"{shlex.quote(str(BUILD / 'sankan'))} logits -m MODEL --tokens FILE -o OUT {options}"
    checker = [sys.executable, ROOT / "tools/check_conformance.py", CONFORMANCE, "--only", name]
    checker += ["--cache", CACHE, "--command", command] + ["--exact"] * exact
    done = subprocess.run(
        checker, env=os.environ | (env or {}), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
