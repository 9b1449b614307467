"""Starting, saving, restoring and converting through each interface, against moving the bytes."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .binding import add_package_to_path
from .converting import OUTPUTS, time_copy
from .interfaces import CONTEXT, Inputs, Way, command, open_in_python, race, timed
from .programs import Model, Setup, run, time_read
from .report import Spread
from .serving import serving

HYBRID = Model("2b", sizes=(("hadamard-block", 1024),))


def python_program(setup: Setup, code: str) -> Way:
    """In a new interpreter."""
    package = str(setup.build / "python")
    return command(sys.executable, "-c", f"import sys; sys.path[0] = {package!r}; {code}")


def start_ways(setup: Setup, path: Path) -> dict[str, Way]:
    def serve() -> float:
        start = time.perf_counter()
        with serving(setup, path) as server:
            server.post("/completion", {"prompt": "Hello", "n_predict": 1})
            return time.perf_counter() - start

    model = f"sankan.Model({str(path)!r}, device='cpu', n_threads={setup.threads})"
    return {
        "CLI": command(*setup.command_line("run", path, "--raw", "-p", "Hello", "-n", 1)),
        "Native": serve,
        "Python": python_program(setup, f"import sankan; {model}.complete('Hello', max_tokens=1)"),
    }


def starts(setup: Setup) -> Iterator[Spread]:
    from .libraries import open_tokenizer

    add_package_to_path(setup)
    import sankan

    program, inputs = setup.build / "sankan", Inputs(setup)
    ways = {"CLI": command(program, "--version"), "Python": python_program(setup, "import sankan")}
    yield race("starting, with no model", ways, "an empty Python", python_program(setup, "pass"))
    theirs = partial(float, timed(open_tokenizer, inputs.folder)())
    with tempfile.TemporaryDirectory(dir=setup.models) as folder:
        for output, (name, *options) in OUTPUTS.items():
            run(program, "convert", inputs.model, path := Path(folder, name), *options)
            ways = {
                "CLI": command(program, "tokenize", "-m", path, stdin="Hello"),
                "Python": timed(lambda at: sankan.ModelFile(at).close(), path),
            }
            yield race(f"opening the vocabulary of {output}", ways, "tokenizers", theirs)


def containers(setup: Setup) -> Iterator[Spread]:
    add_package_to_path(setup)
    import sankan

    def start(label: str, path: Path) -> Spread:
        ways, read = start_ways(setup, path), partial(time_read, path)
        read()
        return race(f"2b {label}, start to first token", ways, "reading it", read, warm=False)

    source = HYBRID.file(setup.models)
    yield start("PTQ1_0 GGUF", source)
    for output, (name, *options) in OUTPUTS.items():
        with tempfile.TemporaryDirectory(dir=setup.models) as folder:
            path = Path(folder, name)

            def afresh(way: Way, path: Path = path) -> float:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                return way()

            line = setup.build / "sankan", "convert", source, path, "-t", setup.threads, *options
            packing = options[-1] if options else None
            in_python = timed(sankan.convert, source, path, type=packing, n_threads=setup.threads)
            ways = {"CLI": partial(afresh, command(*line)), "Python": partial(afresh, in_python)}
            copy = partial(time_copy, source)
            yield race(f"converting the 2b to {output}", ways, "copying it", copy, warm=False)
            yield start(output, path)


def save_and_restore(setup: Setup, name: str, path: Path, n_tokens: int) -> Iterator[Spread]:
    """Python gets the conversation from the server's file."""
    with (
        tempfile.TemporaryDirectory(dir=setup.models) as folder,
        serving(setup, path, "-c", CONTEXT, "--slot-save-path", folder) as server,
        open_in_python(setup, path) as python,
    ):

        def slot(action: str) -> float:
            return server.post(f"/slots/0?action={action}", {"filename": "saved"})[-1][0]

        def restore_in_server() -> float:
            slot("erase")
            return slot("restore")

        def restore_in_python() -> float:
            python.erase_cache()
            return timed(python.restore_cache, file)()

        file = Path(folder, "saved")
        server.post("/completion", {"prompt": [*range(n_tokens)], "n_predict": 1})
        first_save = {"Native": slot("save")}
        label = f"{n_tokens:,} tokens of {name}, {file.stat().st_size / 1e6:.0f} MB"
        ways: dict[str, Way] = {"Native": restore_in_server, "Python": restore_in_python}
        yield race(f"restoring {label}", ways, "reading it", partial(time_read, file))
        ways = {"Native": partial(slot, "save"), "Python": timed(python.save_cache, file)}
        yield race("saving them", ways, "copying it", partial(time_copy, file))
        yield Spread(
            "the same, as the first save", first_save, "reading the model", time_read(path)
        )


def checkpoints(setup: Setup) -> Iterator[Spread]:
    yield from save_and_restore(setup, "the 2b", HYBRID.file(setup.models), 100)
    yield from save_and_restore(setup, "the 1.7b", Model("1.7b").file(setup.models), 1000)
    yield from save_and_restore(setup, "the small model", Inputs(setup).model, 20_000)
