"""Drives drivers/match_constraint.c over a small vocabulary that is awkward on purpose."""

import json

import chat_tokens
import jsonschema

RAW, TURN, IN_REASONING, MID_REASONING, MID_TEXT = range(5)
JSON_CALLS, TAG_CALLS = 1, 2
TEXT, CALL_START, CALL_ARGUMENTS = 1, 2, 3

# Tokens that span the parts of JSON and of calls, and that start or end inside a character.
CLOSERS = ['"', "}", "]", ",", '",', '"}', '":', "@", ".", "\n</parameter>\n", "</function>", ">"]
_WORDS = ["ab", "abc", " the", "12", "007", "1.5", "e9", "null", "true", '{"', '":"', "],", "[]"]
_WORDS += ["{}", "\\n", "\\u00", "\\ud83d", "\n\n", "\n  ", "é", "日本語", "😀", "a" * 24, "b" * 25]
_WORDS += ["</parameter>", "<parameter=", "<function=", "\n<", "ab", 'x"', " " * 40, "a😀b"]
_BROKEN = [b"a\xe6", b"\xe6\x97", b"\x97\xa5a", b"\xe0\x80", b"\xed\xa0", b"\xf0\x9f\x98", b"a\xfa"]
PIECES = [word.encode() for word in CLOSERS + _WORDS] + _BROKEN
_FIRST_PIECE = 256 + len(chat_tokens.SPECIALS)
_ENDS = [256 + chat_tokens.SPECIALS.index(name) for name in ("|im_end|", "tool_call")]


def match(driver, documents=(), **request):
    if "schema" in request and not isinstance(request["schema"], str):
        request["schema"] = json.dumps(request["schema"])
    request = {
        "pieces": [piece.hex() for piece in PIECES],
        "favourites": [*range(_FIRST_PIECE, _FIRST_PIECE + len(CLOSERS)), *_ENDS],
        "documents": [chat_tokens.encode(text)[0] for text in documents],
        "start": TURN,
        "audit": True,
    } | request
    return json.loads(driver("match_constraint")(stdin=json.dumps(request) + "\n").stdout)


def accepted(driver, documents, **request):
    answer = match(driver, documents, **request)
    assert "error" not in answer, answer["error"]
    return [text for text, verdict in zip(documents, answer["accepted"], strict=True) if verdict]


def replies(driver, walks=30, **request):
    """Random replies, as (text, calls). Most must come to an end."""
    answer = match(driver, walks=walks, **request)
    assert "error" not in answer, answer["error"]
    assert len(answer["replies"]) > walks / 2
    found = []
    for events in answer["replies"]:
        calls = []
        for kind, text in events:
            if kind == CALL_START:
                calls.append([text, ""])
            elif kind == CALL_ARGUMENTS:
                calls[-1][1] += text
        found.append(("".join(text for kind, text in events if kind == TEXT), calls))
    return found


def validator(schema):
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return kind(schema, format_checker=kind.FORMAT_CHECKER)


def tool(name, parameters, strict=True):
    function = {"name": name, "parameters": parameters, "strict": strict}
    return {"type": "function", "function": function}


def tags_call(name, arguments):
    """As Qwen3.8's template writes it, in chat_tokens' notation."""
    blocks = ""
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        blocks += f"<parameter={key}>\n{text}\n</parameter>\n"
    return f"«tool_call»\n<function={name}>\n{blocks}</function>\n«/tool_call»"


def json_call(name, arguments):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"«tool_call»\n{call}\n«/tool_call»"


def record(**properties):
    """The schema of an object that has just these."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
