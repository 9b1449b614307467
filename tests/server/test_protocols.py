"""What each protocol takes and gives."""

import json
import math

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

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
    seen_by_model,
    tool,
    user,
)

READ = tool("read", path={"type": "string"}, limit={"type": "integer"})
each_protocol = pytest.mark.parametrize("path", PROTOCOLS)


@each_protocol
def test_reasoning_text_and_calls(server, path):
    thought, text = 'Say "é\\" 🌳\n\tnow', "Here\x00 \u2028 it is."
    script = f"{thought}</think>\n\n{text}\n\n{call('read', path='a', limit=5)}\n{call('read')}"
    reply = play(server, path, body_for(path, tools=[READ]), script)
    assert (reply.reasoning, reply.text, reply.finish) == (thought, text, "tool_calls")
    assert reply.calls == [("read", {"path": "a", "limit": 5}), ("read", {})]
    assert reply.n_output == len(server.tokenize(script)) + 1
    assert reply.n_prompt == len(server.tokenize(server.last_prompt()))


@each_protocol
def test_calls_in_json_syntax(server, path):
    script = '</think><tool_call>\n{"name": "read", "arguments": {"path": " a\\n"}}\n</tool_call>'
    reply = play(server, path, body_for(path, tools=[READ]), script)
    assert reply.calls == [("read", {"path": " a\n"})]


def test_one_conversation_is_one_prompt_in_every_protocol(server):
    arguments = {"path": "a.c", "limit": 2}
    function = {"name": "read", "arguments": json.dumps(arguments)}
    chat = [
        {"role": "system", "content": "Be kind."},
        user("Read."),
        {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm.", "tool_calls": [
            {"id": "1", "function": function}, {"id": "2", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "first"},
        {"role": "tool", "tool_call_id": "2", "content": "second"},
        user("Go on."),
    ]  # fmt: skip
    items = [
        user("Read."),
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]},
        *({"type": "function_call", "call_id": i} | function for i in "12"),
        {"type": "function_call_output", "call_id": "2", "output": "second"},
        {"type": "function_call_output", "call_id": "1", "output": [{"text": "first"}]},
        user([{"type": "input_text", "text": "Go on."}]),
    ]
    messages = [
        user("Read."),
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "any"},
            {"type": "text", "text": "Yes."},
            *({"type": "tool_use", "id": i, "name": "read", "input": arguments} for i in "12")]},
        user([
            {"type": "tool_result", "tool_use_id": "2", "content": "second"},
            {"type": "tool_result", "tool_use_id": "1", "content": [{"text": "first"}]},
            {"type": "text", "text": "Go on."}]),
    ]  # fmt: skip
    bodies = {
        CHAT: body_for(CHAT, tools=[READ], messages=chat),
        RESPONSES: body_for(RESPONSES, tools=[READ], input=items, instructions="Be kind."),
        MESSAGES: body_for(MESSAGES, tools=[READ], messages=messages, system="Be kind."),
    }
    expected = server.ask("/apply-template", bodies[CHAT])["prompt"]
    assert expected.index("first") < expected.index("second") and "<think>Hm.</think>" in expected
    for path, body in bodies.items():
        assert seen_by_model(server, path, body) == expected
    count = {"input_tokens": len(server.tokenize(expected))}
    assert server.ask(f"{MESSAGES}/count_tokens", bodies[MESSAGES] | {"stream": True}) == count
    assert server.ask(f"{RESPONSES}/input_tokens", bodies[RESPONSES]) == count


def effort_shown(prompt):
    if prompt.endswith("</think>"):
        return "off"
    return "low" if "Be brief" in prompt else "xhigh" if "Be thorough" in prompt else "medium"


def kwargs(**variables):
    return {"chat_template_kwargs": variables}


EFFORTS = {
    (): [
        ({}, "medium"),
        ({"reasoning_effort": "none"}, "off"),
        ({"reasoning_effort": "MINIMAL"}, "low"),
        ({"reasoning_effort": "whatever"}, "medium"),
        ({"reasoning": {"effort": "max"}}, "xhigh"),
        ({"output_config": {"effort": "low"}}, "low"),
        ({"output_config": {"effort": "low"}, "thinking": {"type": "disabled"}}, "off"),
        ({"reasoning_effort": "low", "reasoning": {"effort": "none"}}, "off"),
        ({"reasoning_effort": "off", "output_config": {"effort": "max"}}, "off"),
        ({"enable_thinking": False}, "off"),
        ({"thinking_budget_tokens": 0}, "off"),
        ({"reasoning_effort": "xhigh"} | kwargs(reasoning_effort="low"), "low"),
        ({"reasoning_effort": "none"} | kwargs(enable_thinking=True), "medium"),
        (kwargs(reasoning_effort="low", enable_thinking=False), "off"),
    ],
    ("--reasoning-high", "xhigh", "--reasoning-effort", "low"): [
        ({}, "low"),
        ({"reasoning_effort": "whatever"}, "low"),
        ({"thinking": {"type": "adaptive"}}, "low"),
        ({"reasoning_effort": "high"}, "xhigh"),
        (kwargs(reasoning_effort="high"), "xhigh"),
    ],
    ("--no-thinking", "--reasoning", "on"): [({}, "medium")],
    ("--no-thinking",): [({}, "off"), ({"thinking": {"type": "enabled"}}, "medium")],
    ("--reasoning-budget", 0): [({}, "off"), ({"reasoning_effort": "low"}, "low")],
    ("--chat-template-kwargs", '{"enable_thinking": false}'): [
        ({}, "off"),
        ({"reasoning_effort": "xhigh"}, "xhigh"),
    ],
}


@pytest.mark.parametrize("options", EFFORTS)
def test_a_requests_effort_beats_the_flags(serve, options):
    server = serve(*options)
    for fields, tier in EFFORTS[options]:
        assert effort_shown(prompt_of(server, [user("Hi")], **fields)) == tier, fields


def test_template_variables_are_merged(serve, tmp_path):
    template = tmp_path / "variables.jinja"
    template.write_text("{{ a }} {{ b }} {{ preserve_thinking }}")
    server = serve(
        *("--chat-template", template, "--no-reasoning-preserve"),
        *("--chat-template-kwargs", '{"a": 1, "b": 2}'),
    )
    assert prompt_of(server, [user("Hi")], **kwargs(b=3)) == "1 3 False"


def test_reasoning_can_stay_in_the_content(serve):
    reply = play(serve("--reasoning-format", "none"), CHAT, body_for(CHAT), "Hm.</think>Yes.")
    assert (reply.reasoning, reply.text) == ("", "<think>\nHm.\n</think>\n\nYes.")


@each_protocol
def test_the_limit_is_clamped_to_the_context(serve, path):
    body = body_for(path, limit=32000, ignore_eos=True, enable_thinking=False)
    reply = converse(serve("-c", 128), path, body)
    assert (reply.n_prompt + reply.n_output, reply.finish) == (128, "length")
    assert path != MESSAGES or reply.raw["stop_reason"] == "model_context_window_exceeded"


@each_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_overflow_is_said_in_the_words_that_agents_know(server, path, stream):
    n = len(server.tokenize(prompt_of(server, [user("1" * 9000)])))
    response = server.send(path, body_for(path, "1" * 9000, stream=stream))
    error = response.json["error"]
    message = f"prompt is too long: {n} tokens > 8192 maximum"
    if path != MESSAGES:
        assert error["code"] == "context_length_exceeded"
        message += (
            ". The request exceeds the available context size; "
            "the maximum context length is 8192 tokens."
        )
    assert (response.status, error["type"]) == (400, "invalid_request_error")
    assert (error["message"], error["n_prompt_tokens"], error["n_ctx"]) == (message, n, 8192)


def test_anthropic_names_the_stop_sequence(server):
    body = body_for(MESSAGES, stop_sequences=["never", "END"])
    reply = play(server, MESSAGES, body, "</think>one END two")
    assert (reply.text, reply.raw["stop_reason"]) == ("one ", "stop_sequence")
    assert reply.raw["stop_sequence"] == "END"


def test_ids_never_repeat(serve):
    ids = []
    for server in (serve("-s", 1), serve("-s", 1)):
        server.say("</think>", call("read") * 2)
        whole = server.ask(CHAT, body_for(CHAT, tools=[READ]))
        ids += [whole["id"], *(c["id"] for c in whole["choices"][0]["message"]["tool_calls"])]
    assert len(set(ids)) == 6


def test_a_custom_tool_takes_one_string(server):
    patch = '*** Begin\n+ "a" < b\n'
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    body = body_for(RESPONSES) | {"tools": [{"type": "custom", "name": "patch", "format": grammar}]}
    (item,) = play(server, RESPONSES, body, "</think>", call("patch", input=patch)).raw["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "patch", patch)
    result = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "applied"}
    prompt = seen_by_model(server, RESPONSES, body | {"input": [user("Hi"), item, result]})
    assert f"<parameter=input>{json.dumps(patch)}" in prompt
    assert "start: PATCH" in prompt and "applied" in prompt


def test_previous_response_id(server):
    server.say("Hm.</think>One.")
    first = server.ask(RESPONSES, {"input": "A", "instructions": "Only once."})
    server.say("</think>Two.")
    second = converse(server, RESPONSES, {"input": "B", "previous_response_id": first["id"]}, True)
    body = {"input": "C", "previous_response_id": second.raw["id"], "store": False}
    server.say("</think>Three.")
    third = server.ask(RESPONSES, body)
    history = [user("A"), {"role": "assistant", "reasoning": "Hm.", "content": "One."}, user("B")]
    history += [{"role": "assistant", "content": "Two."}, user("C")]
    assert server.last_prompt() == prompt_of(server, history)

    assert server.ask(f"{RESPONSES}/{first['id']}") == first
    assert server.send(f"{RESPONSES}/{first['id']}", method="DELETE").json["deleted"]
    # Within a body's limit of nesting, and past it inside the stored response.
    deep = json.loads('{"a":' * 62 + "{}" + "}" * 62)
    unkept = server.ask(RESPONSES, {"input": "A", "max_output_tokens": 1, "metadata": deep})
    for gone in (first["id"], third["id"], unkept["id"]):
        assert server.send(f"{RESPONSES}/{gone}").status == 404
        response = server.send(RESPONSES, {"input": "D", "previous_response_id": gone})
        assert (response.status, response.json["error"]["code"]) == (
            400,
            "previous_response_not_found",
        )


def test_the_oldest_responses_are_forgotten(server):
    body = {"input": [user("A"), {"type": "note", "text": "x" * (22 << 20)}]}
    ids = [server.ask(RESPONSES, body | {"max_output_tokens": 1})["id"] for _ in range(3)]
    assert [server.send(f"{RESPONSES}/{i}", method="DELETE").status for i in ids] == [404, 200, 200]


def test_several_choices(server):
    body = body_for(CHAT, limit=8, seed=5, temperature=2, enable_thinking=False, ignore_eos=True)
    alone = [converse(server, CHAT, body | {"seed": 5 + i}) for i in range(3)]
    whole = server.ask(CHAT, body | {"n": 3})
    assert [c["message"]["content"] for c in whole["choices"]] == [r.text for r in alone]
    assert len({r.text for r in alone}) == 3
    assert whole["usage"]["total_tokens"] == alone[0].n_prompt + 24
    texts = ["", "", ""]
    for _, chunk in server.stream(CHAT, body | {"n": 3})[:-1]:
        (choice,) = chunk["choices"]
        texts[choice["index"]] += choice["delta"].get("content") or ""
    assert texts == [r.text for r in alone]


def test_seeds_are_fresh_unless_the_server_has_one(server, serve):
    body = {"prompt": "a", "n_predict": 16, "temperature": 2, "ignore_eos": True}
    for who, n_different in ((server, 2), (serve("-s", 7), 1)):
        assert len({who.ask("/completion", body)["content"] for _ in range(2)}) == n_different


def test_completions_agree_with_the_command_line(server, sankan, model):
    options = ("--raw", "-n", 12, "--temp", 1.5, "--top-k", 9, "--ignore-eos", "-s", 3, "-t", 1)
    expected = sankan("run", "-m", model, "-p", "the tree", "--device", "cpu", *options).stdout
    body = {"max_tokens": 12, "temperature": 1.5, "top_k": 9, "ignore_eos": True, "seed": 3}
    whole = server.ask("/completion", body | {"prompt": "the tree"})
    assert whole["content"].strip() == expected.decode().strip() and len(whole["tokens"]) == 12
    assert (whole["stop"], whole["stop_type"], whole["tokens_predicted"]) == (True, "limit", 12)

    chunks = [data for _, data in server.stream("/completion", body | {"prompt": "the tree"})]
    assert [c["stop"] for c in chunks] == [False] * (len(chunks) - 1) + [True]
    assert "".join(c["content"] for c in chunks) == whole["content"]
    assert [token for c in chunks for token in c["tokens"]] == whole["tokens"]

    prompts = ["other", server.tokenize("the tree")]
    choices = server.ask("/v1/completions", body | {"prompt": prompts})["choices"]
    assert choices[0]["text"] != choices[1]["text"] == whole["content"]
    *chunks, done = server.stream("/completions", body | {"prompt": prompts[1]})
    assert "".join(c["choices"][0]["text"] for _, c in chunks) == whole["content"]
    assert (chunks[-1][1]["choices"][0]["finish_reason"], done[1]) == ("length", "[DONE]")


def test_how_a_native_completion_stops(server):
    for stop, expected in ((["3"], ("1 2 ", "word", "3")), ([], ("1 2 3 4", "eos", ""))):
        server.say("1 2 3 4")
        whole = server.ask("/completion", {"prompt": "a", "stop": stop})
        assert (whole["content"], whole["stop_type"], whole["stopping_word"]) == expected


def test_logit_bias_in_both_spellings(server):
    (seven,), (eight,) = server.tokenize("7"), server.tokenize("8")
    for bias, text in (({seven: 100}, "777"), ([[seven, 100], [eight, 200]], "888")):
        body = {"prompt": "a", "n_predict": 3, "logit_bias": bias}
        assert server.ask("/completion", body)["content"] == text
    greedy = {"prompt": "a", "n_predict": 1, "temperature": 0}
    (first,) = server.ask("/completion", greedy)["tokens"]
    assert server.ask("/completion", greedy | {"logit_bias": [[first, False]]})["tokens"] != [first]


def test_logprobs_are_the_models_own(server, logits_of):
    common = {"enable_thinking": False, "temperature": 1.5, "seed": 1, "ignore_eos": True}
    body = body_for(CHAT, limit=6, logprobs=True, top_logprobs=3, **common)
    entries = server.ask(CHAT, body)["choices"][0]["logprobs"]["content"]
    prompt = server.tokenize(server.last_prompt())
    logits = logits_of(prompt + [e["id"] for e in entries]).astype("f8")
    for entry, row in zip(entries, logits[len(prompt) - 1 : -1], strict=True):
        expected = row - np.logaddexp.reduce(row)
        assert [top["id"] for top in entry["top_logprobs"]] == list(np.argsort(-row)[:3])
        for each in (entry, *entry["top_logprobs"]):
            assert each["logprob"] == pytest.approx(expected[each["id"]], abs=1e-4)
            assert bytes(each["bytes"]).decode(errors="replace") == each["token"]

    choices = [chunk["choices"][0] for _, chunk in server.stream(CHAT, body)[:-1]]
    assert [e for c in choices for e in c.get("logprobs", {}).get("content", [])] == entries
    body = {"prompt": prompt, "max_tokens": 6, "presence_penalty": 0} | common
    native = server.ask("/completion", body | {"n_probs": 3})["completion_probabilities"]
    assert native[0] == entries[0]
    columns = server.ask("/v1/completions", body | {"logprobs": 3})["choices"][0]["logprobs"]
    assert columns["token_logprobs"] == [e["logprob"] for e in native]
    assert columns["text_offset"][-1] == len("".join(columns["tokens"][:-1]))
    body = body_for(RESPONSES, limit=6, include=["message.output_text.logprobs"], **common)
    (part,) = converse(server, RESPONSES, body, True).raw["output"][0]["content"]
    assert part["logprobs"][0]["logprob"] == entries[0]["logprob"]


@pytest.mark.parametrize("reasoning_format", ["auto", "none"])
def test_forced_tokens_have_no_logprobs(server, reasoning_format):
    body = body_for(CHAT, logprobs=True, top_logprobs=1, reasoning_format=reasoning_format)
    server.say("12", "34")
    whole = server.ask(CHAT, body | {"thinking_budget_tokens": 2})
    assert whole["timings"]["reasoning_budget_exhausted"]
    entries = whole["choices"][0]["logprobs"]["content"]
    thought = "12" if reasoning_format == "none" else ""
    assert [e["token"] for e in entries] == [*thought, "3", "4", "<|im_end|>"]
    assert all(e["logprob"] < 0 and e["top_logprobs"] for e in entries)


def test_a_schema_is_never_dropped(server):
    schema = {"const": "pine"}
    body = body_for(CHAT, limit=40, enable_thinking=False, json_schema=schema)
    for form in ({"type": "json_object"}, {"type": "json_schema", "schema": schema}):
        assert json.loads(converse(server, CHAT, body | {"response_format": form}).text) == "pine"
    bare = {"type": "json_schema"}
    for path, fields, words in (
        (CHAT, {"response_format": bare}, "schema must be given"),
        (CHAT, {"response_format": bare | {"json_schema": {"name": "a"}}}, "schema must be given"),
        (RESPONSES, {"text": {"format": bare}}, "schema must be given"),
        (MESSAGES, {"output_config": {"format": bare}}, "schema must be given"),
        (CHAT, {"json_schema": schema, "response_format": bare | {"schema": {}}}, "two different"),
        (CHAT, {"json_schema": {"title": "t" * (1 << 20)}}, "schema must be at most 1 MiB"),
    ):
        response = server.send(path, body_for(path) | fields)
        assert response.status == 400 and words in response.text


def test_timings_and_progress(server):
    body = body_for(CHAT, "2" * 700, return_progress=True, timings_per_token=True)
    server.say("12</think>345")
    chunks = [data for _, data in server.stream(CHAT, body)[:-1]]
    progress = [c["prompt_progress"] for c in chunks if "prompt_progress" in c]
    done = [p["processed"] for p in progress]
    assert done == sorted(set(done)) and done[0] == progress[0]["cache"]
    assert [c["timings"]["predicted_n"] for c in chunks if "timings" in c] == [1, 2, 4, 5, 6, 7]
    timings = chunks[-1]["timings"]
    assert timings["cache_n"] + timings["prompt_n"] == done[-1] == progress[0]["total"]
    # The first token comes with the prompt.
    for kind, count in (("prompt", timings["prompt_n"]), ("predicted", 6)):
        rate = 1000 * count / timings[f"{kind}_ms"]
        assert math.isclose(timings[f"{kind}_per_second"], rate, rel_tol=1e-5)


def test_what_clients_read_about_the_model(server):
    (entry,) = server.ask("/v1/models")["data"]
    assert entry == server.ask("/models")["data"][0] == server.ask("/v1/models/bonsai")
    assert (entry["id"], entry["status"]) == ("bonsai", {"value": "loaded"})
    assert entry["meta"]["n_ctx"] == entry["max_model_len"] == 8192
    assert entry["architecture"]["input_modalities"] == ["text"]
    props = server.ask("/props?model=bonsai")
    assert props["chat_template_caps"]["reasoning_effort_levels"] == ["low", "medium", "xhigh"]
    assert props["eos_token"] == "<|im_end|>" and "<|im_start|>" in props["chat_template"]
    assert props["default_generation_settings"]["n_ctx"] == 8192
    assert [slot["id"] for slot in server.ask("/slots")] == list(range(props["total_slots"]))
    assert server.ask("/health") == server.ask("//v1/v1/health/") == {"status": "ok"}


def test_tokenize_and_back(server):
    text = "the é\x00<|im_end|>"
    tokens = server.ask("/tokenize", {"content": text, "with_pieces": True})["tokens"]
    assert [t["piece"] for t in tokens[-4:]] == [[0xC3], [0xA9], "\x00", "<|im_end|>"]
    assert server.ask("/detokenize", {"tokens": [t["id"] for t in tokens]}) == {"content": text}
    plain = server.ask("/tokenize", {"content": text, "parse_special": False})["tokens"]
    assert tokens[-1]["id"] not in plain


def test_metrics_count_what_was_done(serve):
    server = serve()
    reply = play(server, CHAT, body_for(CHAT, "3" * 200), "</think>abc")
    families = text_string_to_metric_families(server.send("/metrics").text)
    metrics = {s.name: s.value for family in families for s in family.samples}
    n_cached = metrics["sankan_cached_prompt_tokens_total"]
    assert n_cached > 0
    assert metrics["llamacpp:prompt_tokens_total"] + n_cached == 2 * reply.n_prompt
    assert metrics["llamacpp:tokens_predicted_total"] == 2 * reply.n_output
    assert metrics["llamacpp:predicted_tokens_seconds"] > 0
    assert metrics["llamacpp:requests_deferred"] == metrics["sankan_requests_failed_total"] == 0


@pytest.mark.parametrize("path", PROTOCOLS)
@pytest.mark.parametrize(
    "arguments", ['{"path": a.c}', '{"limit": 1,}', "{'limit': 1}", '{"limit": 1.}']
)
def test_malformed_arguments_leave_the_reply_and_the_next_request_valid(server, path, arguments):
    body = body_for(path, tools=[READ])
    written = f'<tool_call>\n{{"name": "read", "arguments": {arguments}}}\n</tool_call>'
    reply = play(server, path, body, "</think>", written, "\n", call("read", limit=2))
    assert reply.calls == [("read", {} if path == MESSAGES else None), ("read", {"limit": 2})]
    assert reply.finish == "tool_calls"
    if path == CHAT:
        message = reply.raw["choices"][0]["message"]
        assert message["tool_calls"][0]["function"]["arguments"] == arguments
        body["messages"] += [message, user("Again")]
    elif path == RESPONSES:
        body["input"] = [user("Hi"), *reply.raw["output"], user("Again")]
    else:
        body["messages"] += [{"role": "assistant", "content": reply.raw["content"]}, user("Again")]
    assert seen_by_model(server, path, body).count("<function=read>") == 2


def test_long_texts_are_escaped_wherever_they_need_it(server):
    for special in "", '"', "\\", "\x1f":
        text = "é" * 2500 + special + "."
        assert text in prompt_of(server, [user(text)])
