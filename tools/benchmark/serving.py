"""`sankan serve` on a loopback port, timed from a client's side."""

import http.client
import json
import re
import subprocess
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

from .programs import BenchError, Model, Setup

ROOT = Path(__file__).resolve().parents[2]
Body = dict[str, Any]


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def lines(self, path: str, body: Body) -> Generator[tuple[float, bytes], None, None]:
        """The lines of the response that are not blank, each with the seconds until it came."""
        data = json.dumps(body).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            start = time.perf_counter()
            connection.request("POST", path, data)
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"{path} gave {response.status}: {response.read().decode()}")
            yield from ((time.perf_counter() - start, line) for line in response if line.strip())

    def post(self, path: str, body: Body) -> list[tuple[float, bytes]]:
        return list(self.lines(path, body))

    def ask(self, path: str, body: Body) -> Body:
        return json.loads(self.post(path, body)[0][1])

    def decode_rate(self, n_streams: int, n_steps: int) -> float:
        """Tokens a second over all streams, from the first token to the last, with sampling."""

        def stream(seed: int) -> tuple[float, float]:
            body = {"prompt": [seed], "max_tokens": n_steps + 1, "ignore_eos": True, "seed": seed}
            start = time.perf_counter()
            lines = self.post("/v1/completions", body | {"stream": True})
            return start + lines[0][0], start + lines[-1][0]

        with ThreadPoolExecutor(n_streams) as pool:
            firsts, lasts = zip(*pool.map(stream, range(n_streams)), strict=True)
        return n_streams * n_steps / (max(lasts) - min(firsts))

    def first_token(self, body: Body) -> tuple[float, Body]:
        """The seconds that a reply of one token takes, and its usage."""
        ((seconds, line),) = self.post("/v1/messages", body | {"max_tokens": 1})
        return seconds, json.loads(line)["usage"]

    def count(self, body: Body) -> int:
        return int(self.ask("/v1/messages/count_tokens", body)["input_tokens"])


@contextmanager
def serving(setup: Setup, model: Model | Path, *options: object) -> Iterator[Server]:
    command = setup.command_line("serve", model, "--host", "127.0.0.1", "--port", 0, *options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr or ()
        reader = Thread(target=list, args=[log])  # a full pipe would stop the server
        try:
            line = ""
            for line in log:
                if found := re.search(r"listening on \S+:(\d+),", line):
                    reader.start()
                    yield Server(int(found[1]))
                    return
            raise BenchError(f"the server did not start: {line.strip()}")
        finally:
            process.terminate()
            process.wait()


def agent_steps() -> Iterator[list[Body]]:
    """The two messages of each step of an agent that reads this project's sources."""
    for path in sorted((ROOT / "src").rglob("*.c")):
        text = path.read_text()
        for at in range(0, len(text), 1500):
            use = {"type": "tool_use", "id": "1", "name": "read", "input": {"path": path.name}}
            result = {"type": "tool_result", "tool_use_id": "1", "content": text[at : at + 1500]}
            yield [
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "More."}, use]},
                {"role": "user", "content": [result]},
            ]


def time_cached_turn(server: Server, n_tokens: int) -> float:
    """The median seconds to the first token of a short turn that follows `n_tokens` cached ones."""
    messages: list[Body] = [{"role": "user", "content": "Read the sources."}]
    body = {"messages": messages, "tools": [{"name": "read", "input_schema": {"type": "object"}}]}
    steps = agent_steps()
    while server.count(body) < n_tokens:
        messages += next(steps)
    server.first_token(body)
    times = []
    for _ in range(9):
        messages += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "And?"}]
        seconds, usage = server.first_token(body)
        if usage["cache_read_input_tokens"] < n_tokens - 64:
            raise BenchError(f"the conversation was not cached: {usage}")
        times.append(seconds)
    return sorted(times)[len(times) // 2]
