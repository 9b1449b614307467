"""Timings through the Python package, as the build folder has it."""

import sys
import time

from .programs import BenchError, Model, Setup


def add_package_to_path(setup: Setup) -> None:
    if not (setup.build / "python/sankan").exists():
        raise BenchError(f"configure {setup.build} with -DSANKAN_PYTHON=ON, and build it")
    sys.path.insert(0, str(setup.build / "python"))


def time_decoding(setup: Setup, model: Model, n_steps: int) -> float:
    """Tokens a second as a stream's reader sees them, with default sampling and no drafts."""
    add_package_to_path(setup)
    import sankan

    path = model.file(setup.models)
    with sankan.Model(path, device="cpu", n_threads=setup.threads, spec="off") as loaded:
        for n_tokens in (4, n_steps + 1):  # `sankan bench` warms up too
            stream = loaded.complete(
                "Hello", max_tokens=n_tokens, ignore_eos=True, token_events=True, stream=True
            )
            times = [time.perf_counter() for event in stream if event.kind == "token"]
    return n_steps / (times[-1] - times[0])
