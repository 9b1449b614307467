"""One model behind every interface at once, and a race between ways to do the same work."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from .binding import add_package_to_path
from .programs import BenchError, Setup, generated
from .report import Spread
from .serving import ROOT, Body, Server, serving

if TYPE_CHECKING:
    import sankan

# Does the work once, and gives the seconds that it took.
Way = Callable[[], float]

CHAT = "/v1/chat/completions"
PROTOCOLS = {"Chat": CHAT, "Responses": "/v1/responses", "Messages": "/v1/messages"}
CONTEXT = 65536
MOST_PASSES, ENOUGH_SECONDS = 15, 0.3


def timed(work: Callable[..., object], *arguments: object, **named: object) -> Way:
    def way() -> float:
        start = time.perf_counter()
        work(*arguments, **named)
        return time.perf_counter() - start

    return way


def command(*words: object, stdin: str = "") -> Way:
    """From the program's start to its end."""
    line, data = [str(word) for word in words], stdin.encode()

    def run() -> None:
        done = subprocess.run(line, input=data, capture_output=True, check=False)
        if done.returncode:
            raise BenchError(f"{' '.join(line[:2])}: {done.stderr.decode().splitlines()[-1]}")

    return timed(run)


def medians(one_pass: Callable[[], list[float]], warm: bool = True) -> list[float]:
    """Of the seconds that each pass gives, after an untimed one. Quick work gets more passes."""
    if warm:
        one_pass()
    passes: list[list[float]] = []
    while len(passes) < MOST_PASSES and sum(map(sum, passes)) < ENOUGH_SECONDS:
        passes.append(one_pass())
    return [median(times) for times in zip(*passes, strict=True)]


def race(
    work: str, ways: Mapping[str, Way], against: str, theirs: Way, warm: bool = True
) -> Spread:
    *ours, other = medians(lambda: [way() for way in (*ways.values(), theirs)], warm)
    return Spread(work, dict(zip(ways, ours, strict=True)), against, other)


class Inputs:
    """What tests/bench_inputs.py writes."""

    def __init__(self, setup: Setup) -> None:
        self.folder = generated(setup.models / "interfaces", ROOT / "tests/bench_inputs.py")
        self.model, self.tower = self.folder / "model.gguf", self.folder / "tower.gguf"
        written = json.loads((self.folder / "inputs.json").read_text())
        self.text: str = written["text"]
        self.image_tokens: int = written["image_tokens"]
        self.image_sizes: dict[str, tuple[int, int]] = written["image_sizes"]
        self.requests: dict[str, dict[str, Body]] = written["requests"]  # by route and name
        self.options = ["-c", CONTEXT, "--chat-template-file", setup.template, "--spec", "off"]
        self.options += ["--mmproj", self.tower, "--image-max-tokens", self.image_tokens]


@dataclass(frozen=True)
class Interfaces:
    setup: Setup
    inputs: Inputs
    server: Server
    python: "sankan.Model"

    def cli(self, name: str, *options: object, stdin: str = "") -> Way:
        return command(self.setup.build / "sankan", name, *options, stdin=stdin)

    def run(self, *options: object) -> Way:
        line = self.setup.command_line("run", self.inputs.model, *self.inputs.options, *options)
        return command(*line, "--no-thinking", "-s", 1)

    def http(self, route: str, body: Body) -> Way:
        return lambda: self.server.post(route, body)[-1][0]

    def chats(self, name: str, **more: Any) -> dict[str, Way]:
        """A request of the inputs, in each protocol that has it, and in Python."""
        ways = {
            column: self.http(route, self.inputs.requests[route][name] | more)
            for column, route in PROTOCOLS.items()
            if name in self.inputs.requests[route]
        }
        body = self.inputs.requests[CHAT][name] | more
        chat = partial(self.python.chat, body["messages"], reasoning_effort="off")
        return ways | {"Python": timed(chat, **python_options(body))}

    def completions(self, name: str, **more: Any) -> dict[str, Way]:
        """The same request's prompt, already rendered."""
        body = self.inputs.requests[CHAT][name] | more
        prompt = self.server.ask("/apply-template", body)["prompt"]
        body = {key: body[key] for key in body if key != "messages"} | {"prompt": prompt}
        routes = {"Completions": "/v1/completions", "Native": "/completion"}
        return {column: self.http(route, body) for column, route in routes.items()}


def schema_of(body: Body) -> Body | None:
    return body["response_format"]["json_schema"]["schema"] if "response_format" in body else None


def python_options(body: Body) -> Body:
    same = "max_tokens", "seed", "ignore_eos", "grammar", "tools", "tool_choice"
    others = {"json_schema": schema_of(body), "no_cache": body.get("cache_prompt") is False}
    return {key: body.get(key) for key in same} | others


def open_in_python(setup: Setup, path: Path, **options: Any) -> "sankan.Model":
    add_package_to_path(setup)
    import sankan

    return sankan.Model(path, device="cpu", n_threads=setup.threads, context=CONTEXT, **options)


@contextmanager
def interfaces(setup: Setup) -> Iterator[Interfaces]:
    inputs = Inputs(setup)
    sight = {"mmproj": inputs.tower, "image_max_tokens": inputs.image_tokens}
    template = setup.template.read_text()
    with (
        serving(setup, inputs.model, *inputs.options) as server,
        open_in_python(setup, inputs.model, chat_template=template, spec="off", **sight) as python,
    ):
        yield Interfaces(setup, inputs, server, python)
