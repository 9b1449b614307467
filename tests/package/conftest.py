import os
import subprocess
import sys
from textwrap import dedent

import pytest
from conftest import BUILD

PACKAGES = BUILD / "python"

# A sanitized build has no package: its library cannot be loaded into Python.
collect_ignore_glob = [] if PACKAGES.exists() else ["*"]
sys.path.insert(0, str(PACKAGES))


@pytest.fixture(scope="module")
def model(hybrid):
    import sankan

    with sankan.Model(hybrid, device="cpu", n_threads=1, context=65536, spec="off") as model:
        yield model


@pytest.fixture(scope="session")
def command(sankan):
    """The program, under a name that does not hide the package."""
    return sankan


@pytest.fixture
def script(hybrid):
    """Runs code in a new interpreter, which must end well and quietly. Gives what it printed."""
    start = f"""
        import faulthandler, os, signal, sys, threading, time
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(60)
        import sankan
        PATH = {str(hybrid)!r}
        ENDLESS = dict(ignore_eos=True, no_cache=True)
        def load(**options):
            return sankan.Model(PATH, **dict(device="cpu", n_threads=1, context=200000) | options)
        def settle(model):
            while model.stats().n_running + model.stats().n_waiting:
                time.sleep(0.005)
    """
    # glibc then fills what is freed, so that using it shows.
    env = os.environ | {"PYTHONPATH": str(PACKAGES), "MALLOC_PERTURB_": "165"}

    def run(code, **variables):
        words = [sys.executable, "-X", "faulthandler", "-c", dedent(start) + dedent(code)]
        done = subprocess.run(
            words, capture_output=True, text=True, env=env | variables, check=False
        )
        assert not done.returncode and not done.stderr, done.stderr
        return done.stdout

    return run
