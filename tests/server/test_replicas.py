"""The shipped HAProxy configuration, in front of two replicas."""

import http.client
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from conftest import ROOT

from .protocols import CHAT, MESSAGES, RESPONSES, body_for, converse, user
from .serving import HOLD, Client, wait_for

CONFIGURATION = ROOT / "deploy/haproxy.cfg"
SERVED = "llamacpp:tokens_predicted_total"


@pytest.fixture
def cluster(serve, tmp_path):
    replicas = [serve(), serve()]
    haproxy = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        text = CONFIGURATION.read_text().replace("127.0.0.1:8080", f"fd@{listener.fileno()}")
        for port, replica in zip((8081, 8082), replicas, strict=True):
            assert f":{port}\n" in text
            text = text.replace(f":{port}\n", f":{replica.port}\n")
        (tmp_path / "haproxy.cfg").write_text(text)
        command = [haproxy, "-db", "-f", tmp_path / "haproxy.cfg"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as router:
            try:
                yield Client(listener.getsockname()[1]), replicas
            finally:
                router.kill()


def turn(number, n_turns):
    messages = [{"role": "system", "content": "8" * 100}, user(f"Conversation {number}")]
    for _ in range(n_turns):
        messages += [{"role": "assistant", "content": "Yes."}, user("And?")]
    return body_for(CHAT, limit=2, messages=messages, ignore_eos=True, seed=number)


def served_by(replicas, send):
    before = [replica.metric(SERVED) for replica in replicas]
    result = send()
    (index,) = [i for i, replica in enumerate(replicas) if replica.metric(SERVED) > before[i]]
    return index, result


@pytest.mark.parametrize("header", [None, "x-claude-code-session-id", "session-id", "x-session-id"])
def test_a_conversation_stays_on_its_replica(cluster, header):
    router, replicas = cluster

    def home(number, n_turns):
        body = turn(n_turns if header else number, n_turns)
        body["padding"] = "x" * 200_000 * n_turns  # it outgrows the router's buffer
        headers = {header: f"session-{number}"} if header else None
        return served_by(replicas, lambda: router.ask(CHAT, body, headers))[0]

    homes = [{home(number, n_turns) for n_turns in range(3)} for number in range(12)]
    assert {0} in homes and {1} in homes and {0, 1} not in homes


def test_a_stored_response_is_found_again(cluster):
    router, _ = cluster
    for number in range(8):
        first = converse(router, RESPONSES, body_for(RESPONSES, f"{number}", limit=2), True).raw
        router.ask(RESPONSES, body_for(RESPONSES, limit=2, previous_response_id=first["id"]))
        assert router.ask(f"{RESPONSES}/{first['id']}") == first


def test_one_replica_is_killed_under_load(cluster):
    router, replicas = cluster
    bodies = [turn(number, 1) for number in range(12)]
    homes, expected = zip(
        *(served_by(replicas, lambda b=b: converse(router, CHAT, b)) for b in bodies), strict=True
    )
    doomed = replicas[0]
    doomed.say("Hm", HOLD)
    cut = bodies[homes.index(0)] | {"max_tokens": 99}
    with router.streaming(MESSAGES, cut) as events, ThreadPoolExecutor(len(bodies)) as pool:
        next(events)
        futures = [pool.submit(converse, router, CHAT, body) for body in bodies]
        wait_for(lambda: doomed.metric("llamacpp:requests_deferred") > 0)
        doomed.kill()
        # A stream that had begun cannot be sent again, and must not look complete.
        with suppress(http.client.IncompleteRead, ConnectionError):
            assert all(name != "message_stop" for name, _ in events)
        replies = [future.result() for future in futures]
    assert replies == list(expected)
    assert [converse(router, CHAT, body, True) for body in bodies] == replies
