"""Who may call, what is too much, and what happens under load and at the end."""

import copy
import json
import os
import random
import re
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack, closing, suppress

import pytest

from .protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES, body_for, read, tool, user
from .serving import HOLD, Client, frames, wait_for


def test_it_listens_on_loopback_only(server):
    assert f"listening on http://127.0.0.1:{server.port}," in server.log


def test_foreign_hosts_are_refused(server, serve):
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80", "host.docker.internal:9"):
        assert server.send("/health", headers={"Host": host}).status == 200
    for host in ("box.example", "localhost.example", "127.0.0.1.example:80", "0.0.0.0", "["):
        response = server.send("/health", headers={"Host": host})
        assert response.status == 403 and "--allow-host" in response.text
    allowing = serve("--allow-host", "box.example")
    assert allowing.send("/health", headers={"Host": "Box.example:443"}).status == 200
    assert allowing.send("/health", headers={"Host": "other.example"}).status == 403


def test_foreign_origins_are_refused(server):
    for origin in ("https://page.example", "null", "http://127.0.0.1:1"):
        for method in ("POST", "OPTIONS"):
            response = server.send(CHAT, body_for(CHAT), {"Origin": origin}, method)
            assert response.status == 403 and "--cors" in response.text
            assert "Access-Control-Allow-Origin" not in response.headers
    assert server.send("/v1/models", headers={"Origin": server.url}).status == 200


@pytest.mark.parametrize("named", [[], ["https://page.example"]])
def test_cors_lets_pages_in(serve, named):
    server = serve("--cors", *named, "--api-key", "k")
    page = {"Origin": "https://page.example", "Access-Control-Request-Headers": "authorization"}
    response = server.send(CHAT, headers=page, method="OPTIONS")
    assert response.status == 204
    assert response.headers["Access-Control-Allow-Headers"] == "authorization"
    response = server.send("/v1/models", headers=page | {"x-api-key": "k"})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
        200,
        page["Origin"],
    )
    other = server.send("/health", headers={"Origin": "https://other.example"})
    assert other.status == (403 if named else 200)


def test_keys(serve, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfthird\r\n# a remark\r\n\r\nfour#th\r\n")
    server = serve("--no-api-key", "--api-key", "first,second", "--api-key-file", tmp_path / "keys")
    for key in ("first", "second", "third", "four#th"):
        for headers in ({"Authorization": f"bearer {key}"}, {"x-api-key": key}):
            assert server.send("/props", headers=headers).status == 200
    for key in ("", "firs", "firstt", "first,second", "remark", "four"):
        assert server.send("/props", headers={"x-api-key": key}).status == 401
    for path in ("/metrics", "/slots", "/v1/models"):
        assert server.send(path).status == 401
    assert server.send(CHAT, body_for(CHAT, "x" * 2_000_000)).status == 401
    assert server.send(MESSAGES, {}).json["error"]["type"] == "authentication_error"
    assert server.send("/health").status == 200
    assert "first" not in server.log


def test_other_addresses_get_a_key_that_is_kept(serve, tmp_path):
    keys = []
    for _ in range(2):
        server = serve("--host", "0.0.0.0")
        keys.append(re.search(r"API key (sk-\w{48})", server.log)[1])
        assert server.send("/props").status == 401
        assert server.send("/props", headers={"x-api-key": keys[0], "Host": "box"}).status == 200
        server.stop()
    assert keys[0] == keys[1]
    (path,) = (tmp_path / "state/sankan").iterdir()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    server = serve("--host", "0.0.0.0", "--no-api-key")
    assert server.send("/props").status == 200 and "anyone" in server.log
    assert server.send("/props", headers={"Origin": "https://page.example"}).status == 403


def test_an_empty_key_is_an_error(sankan, model):
    done = sankan("serve", "-m", model, "--port", 0, "--api-key", "", status=2, timeout=60)
    assert b"no key" in done.stderr


def test_no_part_of_a_key_is_a_key(serve, sankan, model, tmp_path):
    path = tmp_path / "keys"
    path.write_bytes(b"# a remark\r\tone,two  # another\rthree\n")
    server = serve("--api-key", " four , five\n", "--api-key-file", path)
    for status, keys in ((200, ("one,two", "three", "four", "five")), (401, ("one", "two"))):
        for key in keys:
            assert server.send("/props", headers={"x-api-key": key}).status == status
    path.write_text("my long secret\n")
    for option in (("--api-key", "my long secret"), ("--api-key-file", path)):
        done = sankan("serve", "-m", model, "--port", 0, *option, status=2, timeout=60)
        assert b"white space" in done.stderr and b"secret" not in done.stderr


def test_no_request_reads_a_file_or_fetches_a_url(server, serve, tmp_path):
    (tmp_path / "secret").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/", f"file://{tmp_path}/secret"):
            part = {"type": "image_url", "image_url": {"url": url}}
            assert server.send(CHAT, {"messages": [user([part])]}).status == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    assert "--slot-save-path" in server.send("/slots/0?action=save", {"filename": "a"}).text
    (tmp_path / "slots").mkdir()
    saving = serve("--slot-save-path", tmp_path / "slots")
    saving.ask(CHAT, body_for(CHAT, "1" * 100, limit=1))
    for name in ("../secret", f"{tmp_path}/secret", "..", "", "a\0b", "x" * 300):
        for action in ("save", "restore"):
            response = saving.send(f"/slots/0?action={action}", {"filename": name})
            assert (response.status, response.json["error"]["param"]) == (400, "filename")
    assert (tmp_path / "secret").read_text() == "secret"


def test_a_slots_file_is_blamed_on_whoever_is_at_fault(serve, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "damaged").write_text("not a conversation")
    (tmp_path / "unreadable").symlink_to("unreadable")
    server = serve("--slot-save-path", tmp_path)
    server.ask(CHAT, body_for(CHAT, "1" * 100, limit=1))
    for action, name, status in (
        ("restore", "absent", 400),
        ("restore", "damaged", 400),
        ("restore", "folder", 400),
        ("save", "folder", 400),
        ("restore", "unreadable", 500),
    ):
        assert server.send(f"/slots/0?action={action}", {"filename": name}).status == status, name


def test_no_prompt_text_is_logged(serve, tmp_path):
    template = tmp_path / "raising.jinja"
    template.write_text(
        "{% set text = messages[-1].content %}{{ raise_exception(text) if '!' in text else text }}"
    )
    server = serve("--chat-template-file", template)
    server.say("private reply")
    server.ask(CHAT, body_for(CHAT, "private", [tool("private")], reasoning_effort="private"))
    # The library cuts this message, at each place in a character in turn.
    for padding in range(4):
        response = server.send(CHAT, body_for(CHAT, "private!" + "x" * padding + "🌳" * 200))
        assert response.status == 400 and "private!" in response.json["error"]["message"]
    assert server.send("/private?private").status == 404
    server.stop()
    assert "reply " in server.log and "400" in server.log and "private" not in server.log


BAD_BODIES = [
    b"", b"{", b"[]", b"null", b"7", b"{} {}", b"{}\0", b'{"a": "\xff"}', b"a=b",
    b'{"a":' * 70 + b"1" + b"}" * 70,
]  # fmt: skip
POSTS = [*PROTOCOLS, "/v1/completions", "/completion", "/apply-template", "/detokenize"]


@pytest.mark.parametrize("path", POSTS)
def test_what_is_not_a_request_is_a_400(server, path):
    for body in (*BAD_BODIES, b"{}"):
        response = server.send(path, body)
        assert (response.status, response.json["error"]["type"]) == (400, "invalid_request_error")
        assert (response.json.get("type") == "error") == (path == MESSAGES)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"temperature": "hot"}),
        (CHAT, {"temperature": float("nan")}),
        (CHAT, {"top_p": 2}),
        (CHAT, {"max_tokens": 1.5}),
        (CHAT, {"n": 17}),
        (CHAT, {"top_logprobs": 21, "logprobs": True}),
        (CHAT, {"stop": ["a\0b"]}),
        (CHAT, {"logit_bias": {"word": 1}}),
        (CHAT, {"tool_choice": "some"}),
        (CHAT, {"functions": [{"name": "f"}]}),
        (CHAT, {"tools": [{"function": {"name": "f", "description": "d" * (4 << 20)}}]}),
        (CHAT, {"stop": ["s" * 1025]}),
        (RESPONSES, {"background": True}),
        (RESPONSES, {"tools": [{"type": "namespace", "name": "n" * 257, "tools": []}]}),
        ("/tokenize", {"content": "x" * (5 << 20)}),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "1"}]}),
        ("/v1/completions", {"echo": True, "prompt": "a"}),
        ("/completion", {"prompt": [1, 10**6]}),
    ],
)
def test_a_refusal_names_the_field(server, path, fields):
    response = server.send(path, body_for(path) | fields)
    assert response.status == 400 and next(iter(fields)) in response.json["error"]["message"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_damaged_requests_are_never_a_500(serve, recorded):
    """The context is so small that nearly all stop at the overflow, once they have been read."""
    server = serve("-c", 64)
    junk = [None, True, -1, 10**30, 1e308, "", "\ud800\0", [], [None], [[]], {}, {"type": None}]
    options = {"n": 2, "logit_bias": [[1, 1]], "stop": ["a"], "seed": 1, "prompt": [[1], "a"]}
    options |= {"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}}
    originals = [(r["path"], r["body"]) for requests in recorded.values() for r in requests[-1:]]
    originals += [(path, body_for(path, limit=1, **options)) for path in POSTS]
    draw, n_served = random.Random(1), 0
    for path, original in originals * 120:
        body = copy.deepcopy(original)
        for _ in range(2):
            holder, key = draw.choice(list(places(body)))
            holder[key] = copy.deepcopy(draw.choice(junk))
        response = server.send(path, body)
        assert response.status in (200, 400), (path, body, response.text)
        assert response.text.startswith(("data:", "event:")) or response.json
        n_served += response.status == 200
    assert n_served > 20 and server.metric("sankan_requests_failed_total") == 0


def test_http_as_clients_speak_it(server):
    body = json.dumps({"content": "1"}).encode()
    expected = {"tokens": server.tokenize("1")}
    with closing(server.connect()) as connection:
        for data, headers in (
            (iter([body[:5], body[5:]]), {}),
            (body, {"Expect": "100-continue"}),
            (b"\xef\xbb\xbf" + body + b"\r\n", {"Content-Type": "text/plain"}),
        ):
            connection.request("POST", "/v1/tokenize?a=b", data, headers)
            response = connection.getresponse()
            assert json.load(response) == expected and not response.will_close
    assert server.send("/health", method="HEAD").status == 200
    assert (server.send(CHAT).status, server.send(CHAT).headers["Allow"]) == (405, "POST")
    assert server.send("/tokenize", body, {"Content-Encoding": "zstd"}).status == 415


def test_large_requests(server):
    assert server.send("/health", headers={"Padding": "x" * 30_000}).status == 200
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nPadding: " + b"x" * 65536)
        assert connection.recv(12) == b"HTTP/1.1 431"
    assert server.send("/tokenize", {"padding": "x" * (31 << 20)}).status == 200
    assert server.send("/tokenize", {"padding": "x" * (32 << 20)}).status == 413
    assert server.send("/tokenize", iter([b" " * (1 << 20)] * 33)).status == 413
    assert server.send("/tokenize", b"", {"Content-Length": str(1 << 40)}).status == 413
    assert server.send("/tokenize", {"padding": [{}] * 500_001}).status == 413


def test_stored_responses_cannot_grow_past_the_limit_of_a_body(server):
    body = {"input": [user("A"), {"type": "note", "text": "," * 600_000}], "max_output_tokens": 1}
    first = server.ask(RESPONSES, body)["id"]
    second = server.ask(RESPONSES, body | {"previous_response_id": first})["id"]
    assert [server.send(f"{RESPONSES}/{i}").status for i in (first, second)] == [200, 404]


def test_all_bodies_together_are_limited(serve):
    server = serve()
    head = f"POST /tokenize HTTP/1.1\r\nContent-Length: {32 << 20}\r\n\r\n".encode()
    with ExitStack() as stack:
        for _ in range(8):
            unfinished = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            unfinished.sendall(head + bytes((32 << 20) - 1))
        wait_for(lambda: server.metric("sankan_body_bytes") == 8 * ((32 << 20) - 1))
        assert server.send("/tokenize", {"content": "a"}).status == 429
    wait_for(lambda: server.send("/tokenize", {"content": "a"}).status == 200)


def test_values_count_for_more_than_their_spelling(serve):
    server = serve()
    commas = "," * 900_000
    body = {"input": [user("A"), {"type": "note", "text": commas}], "max_output_tokens": 1}
    name = server.ask(RESPONSES, body)["id"]
    server.say(HOLD)
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.streaming(CHAT, body_for(CHAT, padding=commas)))
        assert server.send("/tokenize", {"content": "a", "padding": commas}).status == 429
        assert server.send(f"{RESPONSES}/{name}").status == 429
        assert server.send("/tokenize", {"content": "a", "padding": "x" * 900_000}).status == 200


def test_a_stored_history_counts_as_a_body(serve):
    server = serve()
    body = {"input": [user("A"), {"type": "note", "text": "x" * (2 << 20)}], "max_output_tokens": 1}
    name = server.ask(RESPONSES, body)["id"]
    again = body_for(RESPONSES, limit=1, previous_response_id=name)
    uses = [(f"{RESPONSES}/{name}", None), (RESPONSES, again), (f"{RESPONSES}/input_tokens", again)]
    head = f"POST /tokenize HTTP/1.1\r\nContent-Length: {32 << 20}\r\n\r\n".encode()
    with ExitStack() as stack:
        for _ in range(8):
            unfinished = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            unfinished.sendall(head + bytes((32 << 20) - (1 << 17)))
        wait_for(lambda: server.metric("sankan_body_bytes") == 255 << 20)
        assert server.send(RESPONSES, body_for(RESPONSES, limit=1)).status == 200
        for use in uses:
            response = server.send(*use)
            assert (response.status, response.json["error"]["code"]) == (429, None)
            wait_for(lambda: server.metric("sankan_body_bytes") == 255 << 20)
    wait_for(lambda: server.metric("sankan_body_bytes") == 0)
    assert [server.send(*use).status for use in uses] == [200] * 3


def test_too_many_connections_are_told_so(serve):
    server = serve()
    with ExitStack() as stack:
        for _ in range(256):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.send("/health").status == 429
    wait_for(lambda: server.send("/health").status == 200)


def test_idle_connections_are_closed_and_waiting_ones_are_not(serve):
    server = serve("--timeout", 1)
    server.say(HOLD, "</think>Yes.")
    server.say("</think>Yes.")
    with (
        server.begin(CHAT, body_for(CHAT)) as whole,
        server.streaming(MESSAGES, body_for(MESSAGES)) as events,
    ):
        for _ in range(2):
            with socket.create_connection(("127.0.0.1", server.port), timeout=30) as idle:
                idle.sendall(b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n")
                assert idle.recv(1) == b""
        server.release()
        assert read(CHAT, json.load(whole.getresponse())).text == "Yes."
        assert read(MESSAGES, events=list(events)).text == "Yes."


def hold_one(server, stack):
    """Gives the rest of a stream that has begun, and is held."""
    server.say("Hm", HOLD, "</think>Yes.")
    events = stack.enter_context(server.streaming(MESSAGES, body_for(MESSAGES)))
    opening = [next(events), next(events)]
    return (event for part in (opening, events) for event in part)


def test_overload_queues_and_then_refuses(serve):
    server = serve("-np", 1, "--max-pending-requests", 1)
    with ExitStack() as stack:
        running = hold_one(server, stack)
        server.say("</think>Next.")
        queued = stack.enter_context(server.streaming(RESPONSES, body_for(RESPONSES)))
        refused = server.send(MESSAGES, body_for(MESSAGES))
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
        assert server.send(f"{MESSAGES}/count_tokens", body_for(MESSAGES)).status == 200
        assert server.metric("llamacpp:requests_deferred") == 1
        assert [slot["is_processing"] for slot in server.ask("/slots")] == [True]
        server.release()
        assert read(MESSAGES, events=list(running)).text == "Yes."
        assert read(RESPONSES, events=list(queued)).text == "Next."
    assert server.send(CHAT, body_for(CHAT, limit=1)).status == 200


def test_a_long_wait_is_a_503(serve):
    server = serve("-np", 1, "--pending-timeout-ms", 1000)
    with ExitStack() as stack:
        running = hold_one(server, stack)
        assert server.send(CHAT, body_for(CHAT)).status == 503
        server.release()
        assert read(MESSAGES, events=list(running)).text == "Yes."


def test_a_long_prompt_does_not_freeze_other_streams(serve):
    server = serve("-c", 65536)
    with server.begin(CHAT, body_for(CHAT, "7" * 60000, stream=True, return_progress=True)) as long:
        next(frames(long.getresponse()))
        assert server.ask(CHAT, body_for(CHAT, limit=5, ignore_eos=True))["choices"]
        assert server.metric("llamacpp:prompt_tokens_total") < 30000


def test_a_failed_load_is_a_503(program, model):
    """The log is a full pipe, so the server stays up until its complaint is read."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        client = Client(free.getsockname()[1])
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b".")
    os.set_blocking(writer, True)

    def ask():
        with suppress(ConnectionRefusedError):
            return client.send(CHAT, body_for(CHAT))

    options = ("--port", str(client.port), "--device", "cpu", "--cache-ram", str(1 << 30))
    with (
        subprocess.Popen([program, "serve", "-m", model, *options], stderr=writer) as process,
        os.fdopen(reader, "rb") as log,
    ):
        os.close(writer)
        try:
            response = wait_for(ask)
            assert response.status == 503 and "failed to load" in response.text
            assert b"memory" in log.read() and process.wait(60) == 1
        finally:
            process.kill()


@pytest.mark.parametrize("key", ["right", "wrong"])
def test_a_stalled_upload_does_not_hold_up_the_drain(serve, key):
    server = serve("--api-key", "right", "--timeout", 600)
    head = f"POST /tokenize HTTP/1.1\r\nx-api-key: {key}\r\nContent-Length: {32 << 20}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as stalled:
        stalled.sendall(head.encode() + bytes(31 << 20))  # so much that some has been read
        server.process.terminate()
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("twice", [False, True])
def test_sigterm_drains_and_a_second_signal_stops(serve, twice):
    server = serve()
    with ExitStack() as stack:
        running = hold_one(server, stack)
        server.process.terminate()
        wait_for(lambda: server.send("/health").status == 503)
        assert server.send(CHAT, body_for(CHAT)).status == 503
        if twice:
            server.process.send_signal(signal.SIGINT)
            assert list(running)[-1][1]["error"]["type"] == "overloaded_error"
        server.release()
        assert twice or read(MESSAGES, events=list(running)).text == "Yes."
    assert server.process.wait(60) == 0
