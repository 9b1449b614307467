import itertools
import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import BUILD

from .serving import Server

# One thread, because tests run side by side.
SMALL = ("--port", 0, "-t", 1, "--device", "cpu", "-c", 8192)


@pytest.fixture(scope="session")
def model(hybrid):
    return hybrid


@pytest.fixture(scope="session")
def program():
    return BUILD / "sankan"


@pytest.fixture
def launch(tmp_path):
    """launch(*command) gives a server that runs until the test ends."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def start(*command, env=None):
            server = Server(command, tmp_path / f"server-{next(numbers)}", env)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def serve(launch, model):
    """serve(*options) gives a scripted server of the test's own."""
    command = (BUILD / "tests/scripted_server", "serve", "-m", model, *SMALL)
    return lambda *options, env=None: launch(*command, *options, env=env)


@pytest.fixture(scope="session")
def shared_server(model, tmp_path_factory):
    command = (BUILD / "tests/scripted_server", "serve", "-m", model, *SMALL, "--alias", "bonsai")
    server = Server(command, tmp_path_factory.mktemp("shared") / "server")
    yield server
    server.stop()


@pytest.fixture
def server(shared_server):
    """A scripted server with the default options, which other tests have used."""
    yield shared_server
    shared_server.forget_scripts()


@pytest.fixture(scope="session")
def recorded():
    """Each agent's requests, in order."""
    paths = sorted(Path(__file__).with_name("client-requests").glob("*.jsonl"))
    return {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in paths}
