"""Real clients against the running server, and the recorded requests of four agents."""

import asyncio
import json
import os
import subprocess
import sys
from typing import Literal

import anthropic
import jsonschema
import openai
import pytest
from pydantic import BaseModel

from .protocols import PROTOCOLS, body_for, call, converse, tool, user

WEATHER = tool("weather", city={"type": "string"}, days={"type": "integer"})
ARGUMENTS = {"city": "Kyōto", "days": 2}
CALLING = "Hm.\n</think>\n\nLooking.\n\n" + call("weather", **ARGUMENTS)


class Tree(BaseModel):
    kind: Literal["pine", "elm"]
    old: bool


@pytest.fixture(autouse=True)
def only_this_server(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


def settings(url):
    return {"base_url": url, "api_key": "none", "max_retries": 0, "timeout": 60}


@pytest.fixture
def gpt(server):
    with openai.OpenAI(**settings(f"{server.url}/v1")) as client:
        yield client


@pytest.fixture
def claude(server):
    with anthropic.Anthropic(**settings(server.url)) as client:
        yield client


def test_openai_chat(server, gpt):
    body = body_for(PROTOCOLS[0], tools=[WEATHER])
    server.say(CALLING)
    with gpt.chat.completions.stream(**body) as stream:
        message = stream.get_final_completion().choices[0].message
    (made,) = message.tool_calls
    assert (message.content, json.loads(made.function.arguments)) == ("Looking.", ARGUMENTS)

    server.say("</think>\n\nRain.")
    body["messages"] += [message, {"role": "tool", "tool_call_id": made.id, "content": "wet"}]
    assert gpt.chat.completions.create(**body).choices[0].message.content == "Rain."
    assert "<think>Hm.</think>Looking." in server.last_prompt()
    assert [model.id for model in gpt.models.list()] == ["bonsai"]


def test_openai_responses(server, gpt):
    body = body_for(PROTOCOLS[1], tools=[WEATHER])
    server.say(CALLING)
    with gpt.responses.stream(**body) as stream:
        snapshots = [e.snapshot for e in stream if e.type == "response.output_text.delta"]
        response = stream.get_final_response()
    made = response.output[-1]
    assert snapshots[-1] == response.output_text == "Looking."
    assert json.loads(made.arguments) == ARGUMENTS

    server.say("</think>\n\nRain.")
    body["input"] = [{"type": "function_call_output", "call_id": made.call_id, "output": "wet"}]
    assert gpt.responses.create(**body, previous_response_id=response.id).output_text == "Rain."
    assert "<think>Hm.</think>Looking." in server.last_prompt()


def test_anthropic(server, claude):
    body = body_for(PROTOCOLS[2], tools=[WEATHER])
    server.say(CALLING)
    with claude.messages.stream(**body) as stream:
        assert "".join(stream.text_stream) == "Looking."
        message = stream.get_final_message()
    thinking, _, made = message.content
    assert (thinking.thinking, made.input, message.stop_reason) == ("Hm.", ARGUMENTS, "tool_use")
    assert message.model == body["model"] != "bonsai"
    count = claude.messages.count_tokens(**{k: v for k, v in body.items() if k != "max_tokens"})
    assert count.input_tokens == message.usage.input_tokens + message.usage.cache_read_input_tokens

    server.say("</think>\n\nRain.")
    result = {"type": "tool_result", "tool_use_id": made.id, "content": "dry", "is_error": True}
    body["messages"] += [{"role": "assistant", "content": message.content}, user([result])]
    assert claude.messages.create(**body).content[0].text == "Rain."
    assert "<think>Hm.</think>Looking." in server.last_prompt()
    assert "Error: dry" in server.last_prompt()


def test_the_sdks_parse_structured_output_from_random_weights(gpt, claude):
    common = {"model": "any", "extra_body": {"seed": 1, "thinking_budget_tokens": 5}}
    chat = {"messages": [user("Hi")], "max_tokens": 400} | common
    for tree in (
        gpt.chat.completions.parse(**chat, response_format=Tree).choices[0].message.parsed,
        gpt.responses.parse(input="Hi", text_format=Tree, **common).output_parsed,
        claude.messages.parse(**chat, output_format=Tree).parsed_output,
    ):
        assert isinstance(tree, Tree)


@pytest.mark.parametrize("path", PROTOCOLS)
def test_a_forced_strict_call_from_random_weights(server, path):
    schema = Tree.model_json_schema() | {"additionalProperties": False}
    tools = [WEATHER, {"name": "plant", "parameters": schema, "strict": True}]
    named = [
        {"type": "function", "function": {"name": "plant"}},
        {"type": "function", "name": "plant"},
        {"type": "tool", "name": "plant"},
    ]
    body = body_for(path, tools=tools, seed=2, thinking_budget_tokens=5)
    reply = converse(server, path, body | {"tool_choice": named[PROTOCOLS.index(path)]}, True)
    ((name, arguments),) = reply.calls
    assert (name, reply.finish) == ("plant", "tool_calls")
    jsonschema.validate(arguments, schema)


@pytest.mark.parametrize("path", PROTOCOLS)
def test_tool_choice_and_single_calls(server, path):
    anthropic_way = path == PROTOCOLS[2]
    single = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    body = body_for(path, tools=[WEATHER], seed=1)
    server.say(CALLING, "\n", call("weather"))
    reply = converse(
        server, path, body | (single if anthropic_way else {"parallel_tool_calls": False})
    )
    assert reply.calls == [("weather", ARGUMENTS)]
    required = {"tool_choice": {"type": "any"} if anthropic_way else "required"}
    reply = converse(server, path, body | required | {"enable_thinking": False})
    assert reply.calls[0][0] == "weather"


def test_grammars_and_json_mode(server):
    body = {"prompt": "a", "seed": 1, "n_predict": 30}
    assert server.ask("/completion", body | {"grammar": 'root ::= "yes"'})["content"] == "yes"
    assert server.ask("/completion", body | {"json_schema": {"const": 7}})["content"].strip() == "7"
    assert server.send("/completion", body | {"grammar": "root ::= ("}).status == 400
    body = body_for(PROTOCOLS[0], limit=5, enable_thinking=False)
    reply = converse(server, PROTOCOLS[0], body | {"response_format": {"type": "json_object"}})
    assert reply.text.lstrip().startswith("{")


def test_the_sdks_raise_their_own_errors(gpt, claude):
    body = body_for(PROTOCOLS[0], "1" * 9000)
    with pytest.raises(openai.BadRequestError) as caught:
        gpt.chat.completions.create(**body, stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(**body)


def test_llm(server, tmp_path):
    server.say("Let me think.</think>", call("double", n=21))
    server.say("</think>It is 42.")
    done = subprocess.run(
        [
            *(sys.executable, "-m", "llm", "openai", "endpoint", f"{server.url}/v1", "--responses"),
            *("-m", "bonsai", "--functions", "def double(n: int): return f'<{2 * n}>'", "Go"),
        ],
        env=os.environ | {"LLM_USER_PATH": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stdout.strip()) == (0, "It is 42."), done.stderr
    assert "<think>Let me think.</think>" in server.last_prompt() and "<42>" in server.last_prompt()


@pytest.mark.parametrize("api", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_an_agent_loop(server, api):
    import agents

    agents.set_tracing_disabled(True)

    @agents.function_tool
    def weather(city: str, days: int) -> str:
        return f"{days} wet days in {city}"

    async def run():
        async with openai.AsyncOpenAI(**settings(f"{server.url}/v1")) as client:
            agent = agents.Agent("a", model=getattr(agents, api)("bonsai", client), tools=[weather])
            result = agents.Runner.run_streamed(agent, "Weather?", max_turns=2)
            async for _ in result.stream_events():
                pass
            return result.final_output

    server.say(CALLING)
    server.say("</think>\n\nRain.")
    assert asyncio.run(run()) == "Rain."
    assert "2 wet days in Kyōto" in server.last_prompt()


# The call that each recording's next request answers.
RECORDED_CALLS = {
    "claude-code": ("Bash", {"command": "echo leaf", "description": "Print a word"}),
    "claude-code-tool-search": ("ToolSearch", {"query": "select:WebFetch"}),
    "codex": ("exec_command", {"cmd": "echo leaf"}),
    "opencode": ("bash", {"command": "echo leaf"}),
    "pi": ("bash", {"command": "echo leaf"}),
}


@pytest.mark.parametrize("agent", RECORDED_CALLS)
def test_a_recorded_agent_never_has_a_prompt_read_twice(serve, recorded, agent):
    server, (name, arguments) = serve(), RECORDED_CALLS[agent]
    n_before = 0
    for request in recorded[agent]:
        calls = "tools" in request["body"] and not n_before
        server.say("I should check.</think>", call(name, **arguments) if calls else "Done: leaf.")
        reply = converse(server, request["path"], request["body"], True, request["headers"])
        assert reply.reasoning == "I should check."
        assert reply.calls == [(name, arguments)] if calls else reply.text == "Done: leaf."
        assert reply.n_cached >= n_before
        prompt = server.last_prompt()
        if "tools" in request["body"]:
            n_before = len(server.tokenize(prompt[: prompt.rindex("\n<|im_start|>")]))
    assert "billing" not in prompt and "<think>I should check.</think>" in prompt


def test_a_deferred_tool_is_shown_where_it_was_found(server, recorded):
    request = recorded["claude-code-tool-search"][1]
    server.say("</think>", call("WebFetch", url="u", prompt=123))
    reply = converse(server, request["path"], request["body"])
    assert reply.calls == [("WebFetch", {"url": "u", "prompt": "123"})]
    tools, history = server.last_prompt().split("<|im_end|>", 1)
    assert "ToolSearch" in tools and "WebFetch" not in tools and "Placeholder" not in tools
    assert '"format":"uri"' in history.partition("<|im_start|>tool")[2]
