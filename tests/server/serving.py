"""A server on a free loopback port, and a plain HTTP client for it."""

import http.client
import json
import os
import re
import subprocess
import time
from array import array
from contextlib import closing, contextmanager
from dataclasses import dataclass

HOLD, FAIL = -1, -2  # see scripted_pick.c
PATIENCE = 60


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def frames(response):
    """A stream's (event name, data) as they arrive. A comment is (":", text)."""
    assert response.status == 200, response.read()
    assert response.headers["Content-Type"] == "text/event-stream"
    name = None
    for raw in response:
        field, _, value = raw.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, value if value == "[DONE]" else json.loads(value)
            name = None
        elif value:
            assert not field
            yield ":", value


class Client:
    def __init__(self, port, headers=None):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.headers = headers or {}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    @contextmanager
    def begin(self, path, body=None, headers=None, method=None):
        """Sends a request, and gives the connection. Leaving the block disconnects."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(self.connect()) as connection:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, data, self.headers | (headers or {}))
            yield connection

    def send(self, path, body=None, headers=None, method=None):
        with self.begin(path, body, headers, method) as connection:
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())

    def ask(self, path, body=None, headers=None):
        response = self.send(path, body, headers)
        assert response.status == 200, response.text
        return response.json

    @contextmanager
    def streaming(self, path, body, headers=None):
        with (
            self.begin(path, body | {"stream": True}, headers) as connection,
            closing(connection.getresponse()) as response,
        ):
            yield frames(response)

    def stream(self, path, body, headers=None):
        with self.streaming(path, body, headers) as events:
            return [event for event in events if event[0] != ":"]


class Server(Client):
    def __init__(self, command, folder, env=None):
        folder.mkdir()
        self.folder = folder
        self.n_scripts = 0
        own = {"SANKAN_SCRIPTS": str(folder), "XDG_STATE_HOME": str(folder.parent / "state")}
        inherited = {name: value for name, value in os.environ.items() if "LLAMA_" not in name}
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stderr=log, env=inherited | own | (env or {})
            )
        pattern = re.compile(r"listening on http://\S+:(\d+),")
        wait_for(lambda: pattern.search(self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        super().__init__(int(pattern.search(self.log)[1]))

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def tokenize(self, text):
        return self.ask("/tokenize", {"content": text})["tokens"]

    def metric(self, name):
        return float(re.search(rf"^{name} (.*)$", self.send("/metrics").text, re.MULTILINE)[1])

    def say(self, *pieces):
        """Queues the next reply, from text, token ids, HOLD and FAIL. Then the turn ends."""
        tokens = array("i")
        for piece in pieces:
            tokens.extend(self.tokenize(piece) if isinstance(piece, str) else [piece])
        if HOLD in tokens:
            (self.folder / "hold").touch()
        self.n_scripts += 1
        (self.folder / "draft").write_bytes(tokens.tobytes())
        (self.folder / "draft").rename(self.folder / f"{self.n_scripts:06}.script")

    def last_prompt(self):
        tokens = array("i", (self.folder / "prompt").read_bytes())
        return self.ask("/detokenize", {"tokens": list(tokens)})["content"]

    def release(self):
        (self.folder / "hold").unlink(missing_ok=True)

    def forget_scripts(self):
        self.release()
        for path in self.folder.glob("*.script"):
            path.unlink()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Under a sanitizer, the exit status also tells of leaks and races."""
        self.release()
        if self.process.returncode is not None:
            return
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log
        finally:
            self.kill()
