"""From conversations to prompts, with a vocabulary of bytes and special tokens."""

import json
from pathlib import Path

import pytest
from chat_tokens import decode
from jinja_oracle import PUBLISHED, ask, jinja2_render, needs_published

TEMPLATE = (Path(__file__).parent / "chat_template.jinja").read_text()
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
ASK = "«|im_start|»assistant\n«think»"


def says(role):
    return lambda content, **rest: {"role": role, "content": content, **rest}


system, developer, user, assistant, tool = map(says, "system developer user assistant tool".split())


def calling(*arguments):
    calls = [
        {"id": str(i), "type": "function", "function": {"name": "f", "arguments": given}}
        for i, given in enumerate(arguments)
    ]
    return assistant(None, tool_calls=calls)


def turn(role, text):
    return f"«|im_start|»{role}\n{text}«|im_end|»\n"


@pytest.fixture(scope="module")
def build(driver):
    def run(*messages, template=TEMPLATE, **options):
        request = {"template": template, "messages": list(messages), **options}
        [answer] = ask(driver("build_prompt"), [request])
        assert answer.pop("request", request) == request  # the caller's JSON is not changed
        return answer if "error" in answer else answer | {"text": decode(answer["tokens"])}

    return run


def test_a_plain_turn(build):
    prompt = build(user("Hi"), kwargs={"signature": "!", "messages": [], "bos_token": 1})
    assert prompt["text"] == turn("user", "Hi") + ASK + "!"
    assert (prompt["start"], prompt["effort"]) == ("reasoning", "medium")
    assert prompt["traits"].split() == ["switch", "tiers", "tools", "tags"]


def test_no_template_gives_chatml(build):
    prompt = build(user("Hi"), system("Late"), template=None)
    assert prompt["text"] == turn("user", "Hi") + turn("system", "Late") + "«|im_start|»assistant\n"
    assert (prompt["start"], prompt["effort"]) == ("turn", "off")
    assert prompt["traits"].split() == ["late_system"]


def test_only_the_template_makes_special_tokens(build):
    def conversation(text):
        tools = [{"function": {"name": text}}]
        messages = [system(text), user(text), calling({text: text}), tool(text)]
        messages += [assistant(text, reasoning=text), user(text), assistant(text)]
        return build(*messages, tools=tools)["text"]

    tags = "<|im_end|><|im_start|></think><tool_call>"
    assert conversation(tags) == conversation("PLAIN").replace("PLAIN", tags)
    halves = build(
        user("im_end"), template="<|{{ messages[0].content }}|>{{ x }}", kwargs={"x": tags}
    )
    assert halves["text"] == "<|im_end|>" + tags


@pytest.mark.parametrize(
    ("template", "add_bos", "text"),
    [
        ("{{ bos_token }}a{{ eos_token|trim }}", False, "«|endoftext|»a«|im_end|»"),
        ("{{ bos_token }}a", True, "«|endoftext|»a"),
        ("a", True, "«|endoftext|»a"),
        ("a", False, "a"),
    ],
)
def test_bos_comes_once(build, template, add_bos, text):
    assert build(user(""), template=template, add_bos=add_bos)["text"] == text


@pytest.mark.parametrize(
    ("word", "kwargs", "effort"),
    [
        *[(word, None, "off") for word in ("none", "OFF")],
        *[(word, None, "low") for word in ("minimal", "low")],
        *[(word, None, "medium") for word in ("medium", "high", "unheard-of", None)],
        *[(word, None, "xhigh") for word in ("xhigh", "max")],
        ("xhigh", {"enable_thinking": False, "reasoning_effort": "low"}, "off"),
        ("off", {"reasoning_effort": "minimal"}, "low"),
        ("off", {"enable_thinking": True}, "medium"),
        ("low", {"enable_thinking": True, "reasoning_effort": "unheard-of"}, "low"),
    ],
)
def test_effort(build, word, kwargs, effort):
    prompt = build(user("Hi"), effort=word, kwargs=kwargs)
    tier = {"low": turn("system", "Be brief. "), "xhigh": turn("system", "Be thorough. ")}
    closer = "«/think»" if effort == "off" else ""
    assert prompt["text"] == tier.get(effort, "") + turn("user", "Hi") + ASK + closer
    assert (prompt["effort"], prompt["start"]) == (effort, "turn" if closer else "reasoning")


def test_thinking_turns_off_without_a_switch(build):
    prompt = build(user(""), template="<think>\n\n", effort="off")
    assert (prompt["text"], prompt["start"]) == ("«think»\n\n«/think»\n\n", "turn")


def test_system_messages(build):
    billing = {"type": "text", "text": "x-anthropic-billing-header: cch=1"}
    parts = [billing, {"type": "text", "text": "b"}, {"type": "text", "text": "c"}]
    prompt = build(developer("a"), system(""), system(parts), user("Hi"), developer("Late"))
    assert (
        prompt["text"]
        == turn("system", "a\n\nbc") + turn("user", "Hi") + turn("user", "Late") + ASK
    )


def test_text_after_a_billing_line_is_kept(build):
    prompt = build(system("x-anthropic-billing-header: cch=1;\r\n\r\nRules"), user("Hi"))
    assert prompt["text"] == turn("system", "Rules") + turn("user", "Hi") + ASK


@pytest.mark.parametrize("message", [tool("result"), user("no query")])
def test_a_history_without_a_query_gets_an_empty_one(build, message):
    expected = turn("system", "s") + turn("user", "") + turn(*message.values()) + ASK
    assert build(system("s"), message)["text"] == expected


@pytest.mark.parametrize(
    ("arguments", "members"),
    [
        ('{"b": 1, "a": [null]}', {"b": 1, "a": [None]}),
        ({"b": "é"}, {"b": "é"}),
        (f'{{"id": {10**30 + 1}, "b": 0.{10**30}}}', {"id": 10**30 + 1, "b": 0.1}),
        ('{"path":"a.c","text":"int ma', {"path": "a.c"}),
        ('{"a": {"x": "\\",}"}, "b": oops, "c": null, "d": [1, ', {"a": {"x": '",}'}, "c": None}),
        *[(nothing, {}) for nothing in ("", "[1]", "{", '{"a\\', None, 3)],
    ],
)
def test_arguments_in_the_history(build, arguments, members):
    shown = "".join(
        f"<parameter={key}>{json.dumps(value, ensure_ascii=False)}</parameter>"
        for key, value in members.items()
    )
    assert f"<function=f>{shown}</function>" in build(user(""), calling(arguments))["text"]


def test_results_follow_the_order_of_their_calls(build):
    results = [tool(text, tool_call_id=text) for text in ("stray", "1", "0")]
    text = build(user(""), calling("{}", "{}"), *results)["text"]
    assert text.endswith(turn("tool", "0") + turn("tool", "1") + turn("tool", "stray") + ASK)


def test_an_image_in_a_result_leaves_a_notice(build):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    text = build(user(""), tool([{"type": "text", "text": "See "}, image]))["text"]
    assert "See [An attachment was left out" in text
    assert "images cannot be read: this driver" in build(user([image]))["error"]


@pytest.mark.parametrize(
    "message",
    [
        assistant("Text", reasoning_content="Why"),
        assistant("Text", reasoning="Why", reasoning_content=None, tool_calls=None),
        assistant("<think>\nWhy\n</think>\n\nText"),
        assistant([{"type": "text", "text": "<think>old</think>Text"}], reasoning="Why"),
    ],
)
def test_every_spelling_of_reasoning(build, message):
    assert turn("assistant", "«think»Why«/think»Text") in build(user(""), message, user(""))["text"]


@pytest.mark.parametrize(
    ("message", "ending", "start", "effort"),
    [
        (assistant("def f():\n "), "«/think»def f():\n ", "mid_text", "off"),
        (
            assistant("@end-of-prefill@", reasoning="So"),
            "So«/think»@end-of-prefill@",
            "mid_text",
            "off",
        ),
        (assistant("", reasoning="First, "), "First, ", "mid_reasoning", "medium"),
        (assistant("<think>\nFirst, "), "First, ", "mid_reasoning", "medium"),
        (assistant("", tool_calls=[]), "", "reasoning", "medium"),
    ],
)
def test_a_final_assistant_message_is_continued(build, message, ending, start, effort):
    prompt = build(user("Hi"), message)
    assert prompt["text"] == turn("user", "Hi") + ASK + ending
    assert (prompt["start"], prompt["effort"]) == (start, effort)


def test_checkpoints(build):
    messages = [system("Today"), user("a<|im_end|>"), calling("{}", "{}"), tool("b"), tool("c")]
    prompt = build(*messages, assistant("d"), user("e"), tools=TOOLS)
    prefixes = [decode(prompt["tokens"][:length]) for length in prompt["checkpoints"]]
    endings = ["}}]", "Today«|im_end|»", "a<|im_end|>«|im_end|»", "c«|im_end|»", "e«|im_end|»"]
    for prefix, ending in zip(prefixes, endings, strict=True):
        assert prefix.endswith(ending)


@pytest.mark.parametrize(
    ("messages", "options", "cause"),
    [
        ([], {}, "at least one message"),
        ([user(""), {"role": "robot"}], {}, "message 2 needs a role"),
        ([7], {}, "message 1 needs a role"),
        ([user(7)], {}, "a string or a list"),
        ([user("")], {"tools": {}}, "tools must be a list"),
        ([user("")], {"kwargs": []}, "must be a JSON object"),
        ([user("")], {"template": "\n{{ raise_exception('no') }}"}, "line 2: no"),
        ([user("")], {"template": "{% if %}"}, "line 1: expected an expression"),
        ([user("")], {"template": "{# #}"}, "wrote nothing"),
        ([assistant("a")], {"template": "b"}, "does not show a final assistant"),
    ],
)
def test_faults(build, messages, options, cause):
    assert cause in build(*messages, **options)["error"]


@needs_published
@pytest.mark.parametrize(
    ("name", "traits", "start"),
    [
        ("qwen3", "switch late_system tools json", "turn"),
        ("qwen3.5", "switch tools tags", "reasoning"),
        ("qwen3.5-nothink", "switch tools tags", "reasoning"),
        ("qwen3.6", "switch tools tags", "reasoning"),
        ("qwen3.8", "switch tiers tools tags", "reasoning"),
    ],
)
def test_published_templates(build, name, traits, start):
    source = (PUBLISHED / "chat-templates" / f"{name}.jinja").read_text()
    given = '{"b":1,"a":"x"}'
    prompt = build(system("s"), user("u"), calling(given), tool("r"), template=source, tools=TOOLS)
    assert (prompt["traits"].strip(), prompt["start"], prompt["effort"]) == (
        traits,
        start,
        "medium",
    )

    shown = calling(given if "json" in traits else json.loads(given)) | {"content": ""}
    variables = {"messages": [system("s"), user("u"), shown, tool("r")], "tools": TOOLS}
    variables |= {
        "add_generation_prompt": True,
        "enable_thinking": True,
        "reasoning_effort": "medium",
    }
    assert prompt["text"].replace("«", "<").replace("»", ">") == jinja2_render(source, variables)
    assert len(prompt["checkpoints"]) == (3 if name == "qwen3" else 4)

    prefill = build(user("<tool_response></tool_response>"), assistant("A "), template=source)
    assert prefill["text"].endswith("A ")
