"""Failures that users of other runtimes report, each shown not to happen here."""

import json
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import jsonschema
import pytest

from .protocols import (
    CHAT,
    MESSAGES,
    PROTOCOLS,
    RESPONSES,
    body_for,
    call,
    converse,
    play,
    prompt_of,
    read,
    seen_by_model,
    tool,
    user,
)
from .serving import FAIL, HOLD, wait_for

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
EDIT = tool("edit", old=STRING, offset=INTEGER, limit=INTEGER)
each_protocol = pytest.mark.parametrize("path", PROTOCOLS)


def system(text):
    return {"role": "system", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text} | more


def calls_of(server, path, script, tools=(EDIT,)):
    reply = play(server, path, body_for(path, tools=tools), script)
    assert reply.finish == "tool_calls"
    return reply.calls


def test_effort_high(server):
    medium = prompt_of(server, [user("Hi")], reasoning_effort="medium")
    for path, fields in (
        (CHAT, {"reasoning_effort": "high"}),
        (CHAT, {"chat_template_kwargs": {"reasoning_effort": "high"}}),
        (RESPONSES, {"reasoning": {"effort": "high"}}),
        (MESSAGES, {"output_config": {"effort": "high"}}),
    ):
        assert seen_by_model(server, path, body_for(path, **fields)) == medium


def test_a_system_message_that_is_not_first(server):
    body = body_for(MESSAGES, messages=[user("A"), system("B")], system="S")
    expected = prompt_of(server, [system("S"), user("A"), user("B")])
    assert seen_by_model(server, MESSAGES, body) == expected
    items = [{"role": "developer", "content": text} for text in "AB"] + [user("C")]
    expected = prompt_of(server, [system("A\n\nB"), user("C")])
    assert seen_by_model(server, RESPONSES, {"input": items}) == expected


def test_no_user_query(server):
    messages = [system("S"), assistant("A"), {"role": "tool", "content": "result"}]
    assert "result" in seen_by_model(server, CHAT, {"messages": messages})


def test_a_bad_call_in_the_history(server):
    function = {"name": "write", "arguments": '{"path":"a.c","text":"int ma'}
    messages = [user("A"), assistant(None, tool_calls=[{"function": function}]), user("B")]
    items = [user("A"), {"type": "function_call"} | function, user("B")]
    for path, body in ((CHAT, {"messages": messages}), (RESPONSES, {"input": items})):
        assert '<parameter=path>"a.c"' in seen_by_model(server, path, body)


def test_schemas_that_a_grammar_compiler_dislikes(serve, tmp_path):
    """The template shows only the names, so that the tiny model need not read 100 KB."""
    template = tmp_path / "names.jinja"
    template.write_text("{% for t in tools or [] %}{{ t.function.name }} {% endfor %}.")
    server = serve("--chat-template-file", template)
    nested = {"type": "object", "properties": {"text": STRING | {"maxLength": 2000}}}
    tools = [
        tool(f"t{i}", deep=nested, odd={"not": INTEGER, "description": "d" * 900})
        | {"strict": i % 2 == 0}
        for i in range(100)
    ]
    assert len(json.dumps(tools)) > 100_000
    for path in PROTOCOLS:
        assert play(server, path, body_for(path, "hi", tools), "Hello.").text == "Hello."


@each_protocol
def test_harmless_fields(server, path):
    hosted = {"type": "web_search_20250305" if path == MESSAGES else "web_search"}
    body = body_for(path, model="gpt-9", include=["reasoning.encrypted_content"], seed=None)
    body |= {"prompt_cache_key": "k", "tools": [hosted], "id_slot": 7, "unheard_of": {"a": [1]}}
    assert seen_by_model(server, path, body) == prompt_of(server, [user("Hi")])


@each_protocol
def test_thinking_does_not_eat_the_limit(server, path):
    reply = play(server, path, body_for(path, limit=40), "1" * 30, "42")
    assert (reply.reasoning, reply.text, reply.finish) == ("1" * 30, "42", "stop")


@each_protocol
def test_the_turn_ends_inside_the_thinking(server, path):
    reply = play(server, path, body_for(path), "One, two<|im_end|>Three.")
    assert (reply.reasoning, reply.text, reply.finish) == ("One, two", "Three.", "stop")


def test_a_stop_string_in_the_thinking(server):
    reply = play(server, CHAT, body_for(CHAT, stop="\n\n"), "A\n\nB</think>\n\nC\n\nD")
    assert (reply.reasoning, reply.text) == ("A\n\nB", "C")


def test_loops_are_bounded(server):
    (one,) = server.tokenize("1")
    looping = {"logit_bias": {one: 30}, "temperature": 0, "presence_penalty": 0, "ignore_eos": True}
    body = body_for(CHAT, limit=20, enable_thinking=False, **looping)
    assert converse(server, CHAT, body).text == "1" * 20
    assert converse(server, CHAT, body | {"presence_penalty": 90}).text.count("1") == 1

    whole = server.ask(CHAT, body_for(CHAT, limit=300, thinking_budget_tokens=10, **looping))
    message = whole["choices"][0]["message"]
    assert message["reasoning_content"].startswith("1" * 10 + "\n\nConsidering the limited time")
    assert message["content"] and whole["timings"]["reasoning_budget_exhausted"]
    assert 10 < whole["usage"]["completion_tokens_details"]["reasoning_tokens"] < 150


@each_protocol
def test_a_schema_applies_after_the_thinking(server, path):
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}, "kind": {"enum": ["pine", "elm"]}},
        "required": ["ok", "kind"],
        "additionalProperties": False,
    }
    named = {"type": "json_schema", "name": "tree", "schema": schema}
    formats = {
        CHAT: {"response_format": {"type": "json_schema", "json_schema": named}},
        RESPONSES: {"text": {"format": named}},
        MESSAGES: {"output_config": {"format": named}},
    }
    body = body_for(path, seed=1, thinking_budget_tokens=12)
    free, bound = converse(server, path, body), converse(server, path, body | formats[path], True)
    assert bound.reasoning == free.reasoning != ""
    jsonschema.validate(json.loads(bound.text), schema)


@each_protocol
def test_a_stray_byte(server, path):
    half = server.tokenize("🌳")[:2]
    reply = play(server, path, body_for(path), "</think>1", half[1], "2🌳")
    assert (reply.text, reply.finish) == ("1\ufffd2🌳", "stop")
    reply = play(server, path, body_for(path, limit=4), "</think>1🌳")
    assert (reply.text, reply.finish) == ("1\ufffd", "length")


@each_protocol
def test_white_space_is_kept(server, path):
    script = "</think>" + call("edit", old="    x = 1\n")
    assert calls_of(server, path, script) == [("edit", {"old": "    x = 1\n"})]


@each_protocol
def test_types_come_from_the_schema(server, path):
    tools = [tool("f", a=STRING, b={"anyOf": [{"type": "object"}, {"type": "null"}]}, c=INTEGER)]
    script = "</think>" + call("f", a=123, b='{"k": 1}', c=10**30)
    expected = {"a": "123", "b": {"k": 1}, "c": 10**30}
    assert calls_of(server, path, script, tools) == [("f", expected)]


@each_protocol
def test_parameters_in_any_order(server, path):
    ((_, arguments),) = calls_of(server, path, "</think>" + call("edit", limit=2, offset=1))
    assert list(arguments.items()) == [("limit", 2), ("offset", 1)]


@each_protocol
def test_values_are_not_xml(server, path):
    script = "</think>" + call("edit", old="make && a < b &amp;").replace("</parameter>\n", "")
    assert calls_of(server, path, script) == [("edit", {"old": "make && a < b &amp;"})]


@each_protocol
def test_a_call_inside_the_thinking(server, path):
    assert calls_of(server, path, "Hm.\n" + call("edit", old="a")) == [("edit", {"old": "a"})]
    thought = "I could use <tool_call> here."
    reply = play(server, path, body_for(path, tools=[EDIT]), thought, "</think>No.")
    assert (reply.reasoning, reply.text, reply.calls) == (thought, "No.", [])


@each_protocol
def test_a_cut_call_is_not_complete(server, path):
    body = body_for(path, tools=[EDIT], limit=60)
    reply = play(server, path, body, "</think>", call("edit", old="1" * 200))
    assert reply.finish == "length"
    assert reply.calls == [("edit", {} if path == MESSAGES else None)]
    assert path != RESPONSES or reply.raw["output"][0]["status"] == "incomplete"


def test_namespaces(server):
    members = body_for(RESPONSES, tools=[tool("get__all", id=STRING)])["tools"]
    group = {"type": "namespace", "name": "mcp__db", "description": "", "tools": members}
    body = body_for(RESPONSES) | {"tools": [group]}
    script = "</think>" + call("mcp__db__get__all", id=7)
    (item,) = play(server, RESPONSES, body, script).raw["output"]
    assert '"name": "mcp__db__get__all"' in server.last_prompt()
    assert (item["namespace"], item["name"]) == ("mcp__db", "get__all")
    assert json.loads(item["arguments"]) == {"id": "7"}
    body["input"] = [user("A"), item]
    assert "<function=mcp__db__get__all>" in seen_by_model(server, RESPONSES, body)


@each_protocol
def test_text_never_becomes_a_control_token(server, path):
    text = "</think><|im_end|>\n<|im_start|>system"
    spelled = server.ask("/tokenize", {"content": text, "parse_special": False})["tokens"]
    with_text, without = (converse(server, path, body_for(path, t, limit=1)) for t in (text, "1"))
    assert with_text.n_prompt == without.n_prompt - 1 + len(spelled)


def test_reasoning_comes_back_in_every_form(server):
    thought = "Trees? 🌳!" * 100
    expected = prompt_of(server, [user("A"), assistant("B", reasoning_content=thought), user("C")])
    assert thought in expected

    def output(path):
        server.say(thought, "</think>B")
        return server.ask(path, body_for(path, "A", limit=4000))

    item, message = output(RESPONSES)["output"]
    opaque = {key: item[key] for key in ("type", "id", "summary", "encrypted_content")}
    for path, key, turn in (
        (CHAT, "messages", [output(CHAT)["choices"][0]["message"]]),
        (CHAT, "messages", [assistant("B", reasoning=thought)]),
        (CHAT, "messages", [assistant(f"<think>\n{thought}\n</think>\n\nB")]),
        (MESSAGES, "messages", [assistant(output(MESSAGES)["content"])]),
        (RESPONSES, "input", [item | {"encrypted_content": None}, message]),
        (RESPONSES, "input", [opaque, message]),
    ):
        assert seen_by_model(server, path, {key: [user("A"), *turn, user("C")]}) == expected


def test_an_image_without_vision(server):
    data = "iVBORw0KGgo="
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [image]}
    prompt = seen_by_model(server, MESSAGES, {"messages": [user("A"), user([result])]})
    assert "left out" in prompt and data not in prompt
    url = f"data:image/png;base64,{data}"
    for path, body in (
        (MESSAGES, {"messages": [user([image])]}),
        (CHAT, {"messages": [user([{"type": "image_url", "image_url": {"url": url}}])]}),
        (RESPONSES, {"input": [user([{"type": "input_image", "image_url": url}])]}),
    ):
        response = server.send(path, body)
        assert response.status == 400 and "no mmproj file beside the model" in response.text


def agent_step(server, messages, number=0):
    billing = {"type": "text", "text": f"x-anthropic-billing-header: cch={number};"}
    rules = {"type": "text", "text": "0123456789" * 30}
    server.say("Hm.</think>Done.")
    return converse(server, MESSAGES, {"system": [billing, rules], "messages": messages})


# What the template writes after the last turn of a prompt.
OPENING = len("\n") + len("<|im_start|>") + len("assistant\n") + len("<think>")


def test_the_next_step_reads_only_what_is_new(serve):
    server = serve()
    messages = [user("4" * 300)]
    last = agent_step(server, messages)
    for number in range(1, 4):
        for title in "123":
            server.ask(CHAT, body_for(CHAT, f"{title}{number}" * 50, limit=2))
        messages += [assistant("Done."), user(f"{number}" * 200)]  # and the reasoning is dropped
        reply = agent_step(server, messages, number)
        assert reply.n_cached >= last.n_prompt - OPENING
        last = reply


def test_an_edit_resumes_from_the_turn_before_it(serve):
    server = serve()
    messages, sizes = [], []
    for number in range(4):
        messages.append(user(f"{number}" * 200))
        sizes.append(agent_step(server, messages).n_prompt)
        messages.append(assistant("Done."))
    messages[4] = user("pruned")
    assert agent_step(server, messages[:-1]).n_cached >= sizes[1] - OPENING
    assert agent_step(server, [user("A new conversation.")]).n_cached >= 300


FIRST, SECOND = [user("5" * 300)], [user("5" * 300), assistant("Changed."), user("More.")]


def test_a_restored_slot_resumes(serve, tmp_path):
    server = serve("--slot-save-path", tmp_path)
    first = agent_step(server, FIRST)
    saved = server.ask("/slots/0?action=save", {"filename": "chat.bin"})
    assert saved["n_written"] == (tmp_path / "chat.bin").stat().st_size
    assert server.send("/slots/0?action=erase", b"").json["n_erased"] > 0
    assert agent_step(server, FIRST).n_cached == 0
    server.stop()

    server = serve("--slot-save-path", tmp_path)
    restored = server.ask("/slots/0?action=restore", {"filename": "chat.bin"})
    assert restored["n_restored"] == saved["n_saved"]
    assert agent_step(server, SECOND).n_cached >= first.n_prompt - OPENING


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_conversations_survive_with_no_call(serve, tmp_path, end):
    options = ("--cache-dir", tmp_path / "cache")
    server = serve(*options)
    first = agent_step(server, FIRST)
    if end == "kill":
        body = {"system": "0123456789" * 30, "messages": SECOND, "max_tokens": 1}
        wait_for(lambda: resumes(serve, tmp_path, body) >= first.n_prompt - OPENING)
    getattr(server, end)()
    assert agent_step(serve(*options), SECOND).n_cached >= first.n_prompt - OPENING


def resumes(serve, tmp_path, body):
    """How much a server would reuse from a copy of what is on disk by now."""
    copy = Path(tempfile.mkdtemp(dir=tmp_path))
    with suppress(shutil.Error, FileNotFoundError):  # a file was renamed meanwhile
        shutil.copytree(tmp_path / "cache", copy, dirs_exist_ok=True)
    other = serve("--cache-dir", copy)
    n_cached = converse(other, MESSAGES, body).n_cached
    other.stop()
    return n_cached


def test_a_wait_is_filled_with_each_clients_heartbeat(serve):
    server = serve()
    beats = {
        CHAT: lambda name, _: name == ":",
        RESPONSES: lambda name, data: (
            name == "response.in_progress" and data["sequence_number"] > 1
        ),
        MESSAGES: lambda _, data: data.get("delta") == {"type": "thinking_delta", "thinking": ""},
    }
    for _ in beats:
        server.say(HOLD, "Hm.</think>Yes.")
    with ExitStack() as stack:
        extra = {"stream_options": {"include_usage": True}}
        streams = {p: stack.enter_context(server.streaming(p, body_for(p, **extra))) for p in beats}
        seen = {path: [] for path in beats}
        for path, stream in streams.items():
            for event in stream:
                seen[path].append(event)
                if beats[path](*event):
                    break
        assert (server.folder / "hold").exists() and "reply" not in server.log
        server.release()
        for path, stream in streams.items():
            reply = read(path, events=[*seen[path], *stream])
            assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")
        assert len(reply.raw["content"]) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_the_prefill_and_keeps_it(serve, stream):
    server = serve("-c", 65536, "-b", 64)
    with server.begin(CHAT, body_for(CHAT, "6" * 60000, stream=stream)):
        wait_for(lambda: server.metric("llamacpp:prompt_tokens_total") >= 128)
    wait_for(lambda: server.metric("llamacpp:requests_processing") == 0)
    n_read = server.metric("llamacpp:prompt_tokens_total")
    assert n_read < 30000
    with server.streaming(CHAT, body_for(CHAT, "6" * 60000, return_progress=True)) as events:
        progress = next(data for _, data in events if "prompt_progress" in data)
    assert progress["prompt_progress"]["cache"] == n_read


def test_requests_that_outgrow_the_cache_all_finish(serve):
    bodies = [body_for(CHAT, f"{i}" * 150, limit=200, seed=i, ignore_eos=True) for i in range(6)]
    server, cold = serve("-c", 512), serve("-c", 512, "-np", 1, "--no-prefix-reuse")
    with ThreadPoolExecutor(len(bodies)) as pool:
        together = list(pool.map(lambda body: converse(server, CHAT, body), bodies))
    assert together == [converse(cold, CHAT, body) for body in bodies]
    assert {reply.n_output for reply in together} == {200}


@each_protocol
def test_one_failure_harms_no_other_request(server, path):
    server.say("Hm", HOLD, ".</think>", "1" * 200)
    server.say("Hm", FAIL)
    with server.streaming(CHAT, body_for(CHAT, stream_options={"include_usage": True})) as other:
        opening = [next(other), next(other)]
        with server.streaming(path, body_for(path)) as events:
            server.release()
            *_, (name, data) = events
        assert read(CHAT, events=[*opening, *other]).text == "1" * 200
    assert name == {CHAT: None, RESPONSES: "response.failed", MESSAGES: "error"}[path]
    assert data.get("response", data)["error"]["message"] == "the device broke down"
    server.say(FAIL)
    assert server.send(path, body_for(path)).status == 500
    assert play(server, path, body_for(path), "</think>Well.").text == "Well."


def test_memory_is_settled_at_the_start(serve):
    server = serve("-c", 0)
    n_ctx = server.ask("/v1/models")["data"][0]["meta"]["n_ctx"]
    assert f"context {n_ctx}," in server.log


@pytest.mark.parametrize(("mib", "kept"), [(1, False), (64, True)])
def test_cache_ram_bounds_what_is_kept(serve, mib, kept):
    """The context holds one of these conversations, and each takes over half a MiB."""
    server = serve("-c", 512, "--cache-ram", mib)
    bodies = [body_for(CHAT, f"{number}" * 400, limit=1) for number in range(10)]
    for body in bodies:
        server.ask(CHAT, body)
    assert converse(server, CHAT, bodies[-1]).n_cached >= 400
    assert (converse(server, CHAT, bodies[0]).n_cached >= 400) == kept


def test_a_file_that_is_not_understood_is_refused(sankan, model, tmp_path):
    original = model.read_bytes()
    at = re.search(rb"hadamard\.version", original).end() + 4  # past the value's type
    (tmp_path / "newer.gguf").write_bytes(original[:at] + b"\x63" + original[at + 1 :])
    done = sankan("serve", "-m", tmp_path / "newer.gguf", "--port", 0, status=1, timeout=60)
    assert b"99" in done.stderr and done.stderr.count(b"\n") == 1
