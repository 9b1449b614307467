"""The three chat protocols behind one call. Every reply and event is checked against the types of
the vendors' SDKs, and every stream against the order that its clients rely on."""

import base64
import json
from dataclasses import dataclass, field

import anthropic.types
import openai.types.chat
import openai.types.responses
import pictures
from pydantic import TypeAdapter

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
PROTOCOLS = [CHAT, RESPONSES, MESSAGES]

_RESPONSE_EVENT = TypeAdapter(openai.types.responses.ResponseStreamEvent)
_MESSAGE_EVENT = TypeAdapter(anthropic.types.RawMessageStreamEvent)


@dataclass
class Reply:
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments or None if they do not parse)
    finish: str = ""  # stop, length or tool_calls
    n_prompt: int = 0
    n_output: int = 0
    n_cached: int = field(default=0, compare=False)
    raw: dict = field(default=None, compare=False, repr=False)


def user(text):
    return {"role": "user", "content": text}


def tool(name, **properties):
    return {
        "name": name,
        "description": "A tool.",
        "parameters": {"type": "object", "properties": properties},
    }


def call(name, **arguments):
    """As the model writes it."""
    values = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


def image_part(path, file):
    if path == CHAT:
        return pictures.part(file)
    if path == RESPONSES:
        return {"type": "input_image", "image_url": pictures.data_url(file)}
    data = base64.b64encode(file).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def schema_fields(path, schema):
    plain = {"type": "json_schema", "schema": schema}
    if path == CHAT:
        return {"response_format": {"type": "json_schema", "json_schema": plain}}
    if path == RESPONSES:
        return {"text": {"format": plain | {"name": "answer"}}}
    return {"output_config": {"format": plain}}


def body_for(path, text="Hi", tools=(), limit=400, **more):
    if path == CHAT:
        tools = [{"type": "function", "function": t} for t in tools]
        body = {"messages": [user(text)], "max_tokens": limit}
    elif path == RESPONSES:
        tools = [{"type": "function", "strict": False} | t for t in tools]
        body = {"input": text, "max_output_tokens": limit}
    else:
        tools = [{k.replace("parameters", "input_schema"): v for k, v in t.items()} for t in tools]
        body = {"messages": [user(text)], "max_tokens": limit}
    return {"model": "any"} | body | ({"tools": tools} if tools else {}) | more


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def _join_chat(events):
    assert events[-1] == (None, "[DONE]")
    *chunks, last = [data for _, data in events[:-1]]
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    assert last["choices"] == [] and "timings" in last
    assert [c for c in chunks if c["choices"][0]["finish_reason"]] == chunks[-1:]
    message = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": []}
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk)
        assert chunk["id"] == last["id"]
        delta = chunk["choices"][0]["delta"]
        for key in ("content", "reasoning_content"):
            message[key] += delta.get(key) or ""
        for piece in delta.get("tool_calls", []):
            if piece["index"] == len(message["tool_calls"]):
                message["tool_calls"].append(piece)
            else:
                assert piece["function"].keys() == {"arguments"} and "id" not in piece
                function = message["tool_calls"][piece["index"]]["function"]
                function["arguments"] += piece["function"]["arguments"]
    return last | {
        "object": "chat.completion",
        "choices": [chunks[-1]["choices"][0] | {"message": message}],
    }


def _read_chat(whole):
    openai.types.chat.ChatCompletion.model_validate(whole)
    (choice,), usage = whole["choices"], whole["usage"]
    message = choice["message"]
    functions = [c["function"] for c in message.get("tool_calls", [])]
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    return Reply(
        message["reasoning_content"] or "",
        message["content"] or "",
        [(f["name"], _parsed(f["arguments"])) for f in functions],
        choice["finish_reason"],
        usage["prompt_tokens"],
        usage["completion_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
    )


def _text_of(item):
    if "content" in item:
        return "".join(part["text"] for part in item["content"])
    return item.get("arguments", item.get("input"))


def _join_responses(events):
    assert [data["sequence_number"] for _, data in events] == list(range(len(events)))
    assert [name for name, _ in events[:2]] == ["response.created", "response.in_progress"]
    added, texts, done = [], [], []
    for name, data in events:
        _RESPONSE_EVENT.validate_python(data)
        assert name == data["type"]
        if name == "response.output_item.added":
            assert data["output_index"] == len(added) == len(done) and not _text_of(data["item"])
            added.append(data["item"]["id"])
            texts.append("")
        elif name == "response.output_item.done":
            assert _text_of(data["item"]) == texts[data["output_index"]]
            done.append(data["item"])
        elif "item_id" in data:
            assert data["item_id"] == added[data["output_index"]]
            texts[data["output_index"]] += data.get("delta", "")
    name, data = events[-1]
    assert name == f"response.{data['response']['status']}" and data["response"]["output"] == done
    return data["response"]


def _read_responses(whole):
    openai.types.responses.Response.model_validate(whole)
    output, usage = whole["output"], whole["usage"]
    calls = [(i["name"], _parsed(_text_of(i))) for i in output if "call_id" in i]
    cut = whole["status"] == "incomplete"
    assert whole["incomplete_details"] == ({"reason": "max_output_tokens"} if cut else None)
    return Reply(
        "".join(_text_of(i) for i in output if i["type"] == "reasoning"),
        "".join(_text_of(i) for i in output if i["type"] == "message"),
        calls,
        "length" if cut else "tool_calls" if calls else "stop",
        usage["input_tokens"],
        usage["output_tokens"],
        usage["input_tokens_details"]["cached_tokens"],
    )


def _join_messages(events):
    events = [(name, data) for name, data in events if name != "ping"]
    names = [name for name, _ in events]
    assert names[0] == "message_start" and names[-2:] == ["message_delta", "message_stop"]
    whole, current = events[0][1]["message"], None
    for name, data in events:
        _MESSAGE_EVENT.validate_python(data)
        assert name == data["type"]
        if name == "content_block_start":
            assert current is None and data["index"] == len(whole["content"])
            current = dict(data["content_block"])
        elif name == "content_block_delta":
            ((key, piece),) = [(k, v) for k, v in data["delta"].items() if k != "type"]
            current[key] = current.get(key, "") + piece
        elif name == "content_block_stop":
            if "partial_json" in current:
                current["input"] = _parsed(current.pop("partial_json")) or {}
            whole["content"].append(current)
            current = None
    assert current is None
    return whole | events[-2][1]["delta"] | {"usage": events[-2][1]["usage"]}


def _read_messages(whole):
    anthropic.types.Message.model_validate(whole)
    blocks, usage = whole["content"], whole["usage"]
    assert all(b["signature"] for b in blocks if b["type"] == "thinking")
    finishes = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}
    return Reply(
        "".join(b.get("thinking", "") for b in blocks),
        "".join(b.get("text", "") for b in blocks),
        [(b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"],
        finishes.get(whole["stop_reason"], "length"),
        usage["input_tokens"] + usage["cache_read_input_tokens"],
        usage["output_tokens"],
        usage["cache_read_input_tokens"],
    )


_WAYS = {
    CHAT: (_join_chat, _read_chat),
    RESPONSES: (_join_responses, _read_responses),
    MESSAGES: (_join_messages, _read_messages),
}


def read(path, whole=None, events=None):
    join, read_whole = _WAYS[path.partition("?")[0]]
    whole = whole or join([event for event in events if event[0] != ":"])
    reply = read_whole(whole)
    reply.raw = whole
    return reply


def converse(client, path, body, stream=False, headers=None):
    if not stream:
        return read(path, client.ask(path, body | {"stream": False}, headers))
    if path == CHAT:
        body = body | {"stream_options": {"include_usage": True}}
    return read(path, events=client.stream(path, body, headers))


def play(server, path, body, *script):
    """The reply to a script, which must be the same streamed and whole."""
    replies = []
    for stream in (False, True):
        server.say(*script)
        replies.append(converse(server, path, body, stream))
    assert replies[0] == replies[1]
    return replies[0]


def prompt_of(server, messages, **more):
    return server.ask("/apply-template", {"messages": messages} | more)["prompt"]


def seen_by_model(server, path, body):
    """The prompt that a request really became."""
    server.say("</think>ok")
    converse(server, path, body)
    return server.last_prompt()
