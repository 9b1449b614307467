"""Keeps a server of its own busy on loopback, and fails if anything goes wrong or piles up.

Each round makes new conversations and has a second server answer them alone, with no cache and no
drafts. Then 32 clients play them at once. Between rounds the server is idle, and is measured.
"""

import argparse
import json
import random
import re
import socket
import statistics
import struct
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from conftest import BUILD
from draft_heads import self_drafting_model
from synth.tower import write_tower
from tiny_towers import SHAPES

from .protocols import CHAT, converse, read
from .serving import Client, Server, frames, wait_for
from .soak_talks import Talk

N_CLIENTS = 32
MANNERS = {"whole": 4, "stream": 4, "slow": 1, "leave unsent": 1, "leave": 1, "leave stream": 1}
# The response store and the allocator's arenas take so many rounds to fill.
MIN_ROUNDS_FOR_MEMORY = 24
MEMORY_SLACK = 4 << 20

COMMON = ("--port", 0, "--device", "cpu", "--image-min-tokens", 4)
ALONE = ("-t", 1, "-c", 4096, "-np", 1, "--spec", "off", "--no-prefix-reuse")
# Small enough that requests are refused and set aside, and that every cache has to drop things.
CROWDED = ("-t", 2, "-c", 3072, "-np", 6, "--max-pending-requests", 20, "--cache-ram", 16)
CROWDED += ("--cache-dir-size", "32M", "--spec", "mtp", "--draft-tokens", 3)


class OverloadError(Exception):
    pass


def accepted(connection):
    response = connection.getresponse()
    if response.status == 429:
        response.close()
        raise OverloadError
    assert response.status == 200, f"{response.status}: {response.read()}"
    return closing(response)


class SlowClient(Client):
    """Its window is so small that what it has not read stays on the server's side."""

    def connect(self):
        connection = super().connect()
        connection.sock = socket.socket()
        connection.sock.settimeout(connection.timeout)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.sock.connect((connection.host, connection.port))
        return connection


def leave(server, draw, manner, path, body):
    data = json.dumps(body | {"stream": manner == "leave stream"}).encode()
    sent = data[: len(data) // 2] if manner == "leave unsent" else data
    with server.begin(path, sent, {"Content-Length": str(len(data))}) as connection:
        if draw.random() < 0.5:  # with a reset
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if manner == "leave stream":
            with accepted(connection) as response:
                response.read(draw.randrange(2000))
        else:
            time.sleep(draw.random() / 10)


def finish(server, manner, path, body):
    body = body | {"stream": manner != "whole"}
    if path == CHAT and body["stream"]:
        body["stream_options"] = {"include_usage": True}
    client = SlowClient(server.port) if manner == "slow" else server
    with client.begin(path, body) as connection, accepted(connection) as response:
        if manner == "whole":
            return read(path, json.load(response))
        events = []
        for event in frames(response):
            events.append(event)
            time.sleep(0.005 if manner == "slow" else 0)
        return read(path, events=events)


def look_around(server, draw):
    """What operators do beside the chats."""
    path = draw.choice(["/health", "/metrics", "/slots", "/props", "save", "restore", "erase"])
    if path.startswith("/"):
        assert server.send(path).status == 200
    else:  # there may be nothing to save yet, or no file
        response = server.send(f"/slots/0?action={path}", {"filename": "kept"})
        assert response.status in (200, 400), response.text


def play(server, talks, n_talks, seed):
    """One client's round. Gives counts of what happened."""
    draw, counts = random.Random(seed), Counter()
    for talk in draw.choices(talks, k=n_talks):
        if draw.random() < 0.1:
            look_around(server, draw)
        turns = list(talk.turns)
        while turns:
            (manner,) = draw.choices(list(MANNERS), MANNERS.values())
            body, alone = turns[0]
            try:
                if manner.startswith("leave"):
                    leave(server, draw, manner, talk.path, body)
                else:
                    reply = finish(server, manner, talk.path, body)
                    assert reply == alone, f"talk {talk.seed} got {reply}, and alone {alone}"
                    counts.update(["equal", talk.path, talk.feature])
                    turns.pop(0)
                counts[manner] += 1
            except OverloadError:
                counts["overload"] += 1
                time.sleep(0.2)
    return counts


def holdings(server):
    """Resident bytes that are no file's, descriptors and threads."""
    folder = Path(f"/proc/{server.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    n_descriptors = len(list((folder / "fd").iterdir()))
    return int(status["RssAnon"]) << 10, n_descriptors, int(status["Threads"])


def settle(server, at_start):
    """Waits for the server to hold no more than it did at the start, and gives its memory."""
    gauges = ("llamacpp:requests_processing", "llamacpp:requests_deferred", "sankan_body_bytes")
    wait_for(lambda: not any(map(server.metric, gauges)))
    assert server.metric("sankan_requests_failed_total") == 0, "the server counts a 5xx"
    try:
        wait_for(lambda: all(map(int.__le__, holdings(server)[1:], at_start[1:])))
    except AssertionError:
        now = holdings(server)
        raise AssertionError(f"descriptors and threads: {at_start[1:]}, now {now[1:]}") from None
    return holdings(server)[0]


def growth(memory):
    """From the third quarter of the rounds to the last; the first half is for filling caches."""
    quarter = len(memory) // 4
    before, after = memory[-2 * quarter : -quarter], memory[-quarter:]
    return statistics.median(after) - statistics.median(before)


def start_servers(folder, stack):
    model = self_drafting_model(0.1).write(folder / "model.gguf")
    write_tower(folder / "tower.gguf", SHAPES["tiny"], "F32")
    (folder / "slots").mkdir()
    command = (BUILD / "sankan", "serve", "-m", model, "--mmproj", folder / "tower.gguf", *COMMON)
    storing = ("--cache-dir", folder / "cache", "--slot-save-path", folder / "slots")
    for name, options in ("alone", ALONE), ("crowded", CROWDED + storing):
        server = Server((*command, *options), folder / name)
        stack.callback(server.stop)
        yield server


def show_log_on_failure(server, failure, *_):
    if failure:
        print(server.log[-8000:], file=sys.stderr)


def soak(folder, seconds, n_talks=30, n_each=4):
    """At least one round. Gives the counts, and the memory after each round."""
    counts, memory = Counter(), []
    with ExitStack() as stack:
        alone, server = start_servers(folder, stack)
        stack.push(partial(show_log_on_failure, server))
        clients = stack.enter_context(ThreadPoolExecutor(N_CLIENTS))
        at_start, start = holdings(server), time.monotonic()
        while not memory or time.monotonic() - start < seconds:
            first = len(memory) * 1000
            talks = [Talk(first + i).record(partial(converse, alone)) for i in range(n_talks)]
            seeds = range(first, first + N_CLIENTS)
            counts = sum(clients.map(partial(play, server, talks, n_each), seeds), counts)
            memory.append(settle(server, at_start))
            print(
                f"{time.monotonic() - start:5.0f} s: {counts['equal']} equal replies,",
                f"{memory[-1] / 2**20:.1f} MiB",
                flush=True,
            )
        counts["drafts kept"] = int(server.metric("llamacpp:spec_decode_num_accepted_tokens_total"))
        counts["cached tokens"] = int(server.metric("sankan_cached_prompt_tokens_total"))
    return counts, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800, help="default: %(default)s")
    seconds = parser.parse_args().seconds
    if sys.platform != "linux":
        sys.exit("The soak reads /proc, so it needs Linux.")
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        counts, memory = soak(Path(folder), seconds)
    print(", ".join(f"{name}: {n}" for name, n in sorted(counts.items())))
    if len(memory) < MIN_ROUNDS_FOR_MEMORY:
        print(f"Memory is not judged on fewer than {MIN_ROUNDS_FOR_MEMORY} rounds.")
        return
    print(f"Memory changed by {growth(memory) / 2**20:+.1f} MiB over the last quarter.")
    if growth(memory) > MEMORY_SLACK:
        sys.exit("That is not flat.")


if __name__ == "__main__":
    main()
