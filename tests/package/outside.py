"""Running things as a user would who has no checkout."""

import os
import re
import subprocess

from conftest import BUILD

GENERATE = ("--raw", "-p", "tea", "-n", "12", "--temp", "0", "--ignore-eos", "--device", "cpu")


def run(*command, cwd, status=0, **variables):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        cwd=cwd,
        env=env | {name: str(value) for name, value in variables.items()},
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def configured(name):
    """A setting of the build under test."""
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found else ""
