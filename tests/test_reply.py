"""The reply parser. Every reply is fed byte by byte and in random pieces, and all must agree."""

import json
import random
import re

import pytest
from chat_tokens import encode, spelled
from jinja_oracle import ask

RAW, TURN, REASONING, MID_REASONING, MID_TEXT = range(5)

PROPERTIES = {
    "s": {"type": "string"},
    "t": {"type": "string"},
    "n": {"type": "integer"},
    "flag": {"type": "boolean"},
    "maybe": {"type": ["string", "null"]},
    "either": {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/point"}, {"type": "integer"}]},
    "word": {"enum": ["1", "true"]},
    "narrowed": {"allOf": [{"type": ["string", "number"]}, {"const": "7"}]},
    "cycle": {"$ref": "#/$defs/cycle"},
    "escaped": {"$ref": "#/$defs/Name%5Bstr%5D"},
    "any": {},
}
DEFINITIONS = {"point": {"type": "object"}, "cycle": {"oneOf": [{"$ref": "#/$defs/cycle"}] * 9}}
DEFINITIONS["Name[str]"] = {"type": "string"}
TOOLS = [
    {"function": {"name": "f", "parameters": {"properties": PROPERTIES, "$defs": DEFINITIONS}}},
    {
        "name": "union",
        "parameters": {"oneOf": [{"properties": {"s": {"type": "string"}}}, {"properties": {}}]},
    },
]


def call(name="f", **values):
    body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"«tool_call»\n<function={name}>\n{body}</function>\n«/tool_call»"


def summarise(answer):
    """What a client would assemble; a call is [name, arguments, whether it ended]."""
    reply = {"reasoning": "", "text": "", "calls": [], "stop": answer["stop"]}
    for _, kind, index, text in answer["events"]:
        if kind in ("reasoning", "text"):
            assert text
            reply[kind] += text
        elif kind == "start":
            assert index == len(reply["calls"])
            reply["calls"].append([text, "", False])
        else:
            assert index == len(reply["calls"]) - 1
            assert not reply["calls"][index][2]
            reply["calls"][index][1] += text
            reply["calls"][index][2] = kind == "end"
    assert answer["calls"] == sum(ended for _, _, ended in reply["calls"])
    return reply


def request(text, rng=None, start=TURN, tools=TOOLS, **options):
    tokens, pieces = encode(text, rng)
    return {"tokens": tokens, "pieces": pieces, "start": start, "tools": tools, **options}


@pytest.fixture(scope="module")
def parse_all(driver):
    def run(texts, n_splits=2, **options):
        splits = [None, *map(random.Random, range(n_splits))]
        requests = [request(text, rng, **options) for text in texts for rng in splits]
        replies = [summarise(answer) for answer in ask(driver("parse_reply"), requests)]
        whole = replies[:: len(splits)]
        assert replies == [reply for reply in whole for _ in splits]
        return whole

    return run


@pytest.fixture(scope="module")
def parse(parse_all):
    return lambda text, **options: parse_all([text], n_splits=8, **options)[0]


@pytest.fixture(scope="module")
def stream(driver):
    """The driver's own answer, for one token a byte."""
    return lambda text, **options: ask(driver("parse_reply"), [request(text, **options)])[0]


@pytest.mark.parametrize(
    ("start", "output", "reasoning", "text"),
    [
        (REASONING, "a\n\nb\n«/think»\n\nc d\n", "a\n\nb", "c d\n"),
        (REASONING, "«think»\na«think»b «/think»\n\n    code", "a<think>b", "    code"),
        (REASONING, "a </think> b\n", "a </think> b", ""),
        (TURN, "\n«think»\na\n«/think»\n\nb", "a", "b"),
        (TURN, "«think»\n\n«/think»\n\nb«|im_start|»c«|im_end|»", "", "bc"),
        (TURN, "say «think» or «/think»", "", "say <think> or </think>"),
        (TURN, "«/think»\n\nb", "", "b"),
        (MID_REASONING, "\n a«/think»\nb", "\n a", "b"),
        (MID_TEXT, "\n\n a«think»", "", "\n\n a<think>"),
        (RAW, "\n«think» a«/think»\n" + call(), "", spelled("\n«think» a«/think»\n" + call())),
    ],
)
def test_reasoning_and_text(parse, start, output, reasoning, text):
    expected = {"reasoning": reasoning, "text": text, "calls": [], "stop": None}
    assert parse(output, start=start) == expected


def test_invalid_bytes_are_replaced_as_python_replaces_them(parse_all):
    rng = random.Random(2)
    alphabet = b"a\x00\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5\xf8\xfa\xff"
    samples = [bytes(rng.choices(alphabet, k=12)) for _ in range(300)] + ["é😀".encode()[:-1]]
    replies = parse_all([sample.decode(errors="surrogateescape") for sample in samples], cut=True)
    assert [reply["text"] for reply in replies] == [s.decode(errors="replace") for s in samples]


def test_stop_strings_equal_a_plain_search(parse_all):
    rng = random.Random(3)
    stops = ["aab a", "abab", "bab", "é\n\n", ""]
    texts = ["x" + "".join(rng.choices("aaabb é\n", k=25)) for _ in range(300)]
    for start in (RAW, TURN):
        for text, reply in zip(texts, parse_all(texts, start=start, stops=stops), strict=True):
            found = [(text.find(s) + len(s), text.find(s), s) for s in stops if s and s in text]
            _, at, stop = min(found, default=(0, len(text), None))
            assert (reply["text"], reply["stop"]) == (text[:at], stop)


def test_stop_strings_match_only_the_answer(parse):
    reply = parse("a\n\nb\n«/think»\n\nc\nd\n\ne", start=REASONING, stops=["\n\n"])
    assert reply == {"reasoning": "a\n\nb", "text": "c\nd", "calls": [], "stop": "\n\n"}
    reply = parse("EN\n\n" + call(s="END") + "D", stops=["END", "EN\n\nx"])
    assert (reply["calls"], reply["stop"]) == ([["f", '{"s": "END"}', True]], None)
    assert reply["text"] == "END"


@pytest.mark.parametrize("stops", [["a"] * 65, ["a" * 1025]])
def test_too_much_to_stop_at(stream, stops):
    assert "at most 64 stop strings" in stream("", stops=stops)["error"]


@pytest.mark.parametrize(
    ("key", "written", "sent"),
    [
        ("s", "007", '"007"'),
        ("s", '{"a":1}', r'"{\"a\":1}"'),
        ("s", "    x = 1\n", r'"    x = 1\n"'),
        ("s", "", '""'),
        ("s", "\n\x01\\é a < b && c", r'"\n\u0001\\é a < b && c"'),
        ("s", "a\n</parameter>\nb</function>c", r'"a\n</parameter>\nb</function>c"'),
        ("s", "<parameter=t>\n</parameter>", r'"<parameter=t>\n</parameter>"'),
        ("s", "«/think»«tool_call»«/tool_call»", '"</think><tool_call></tool_call>"'),
        ("n", " 123456789012345678901234567890 ", "123456789012345678901234567890"),
        ("n", "1.50e+3", "1.50e+3"),
        *[("n", bad, json.dumps(bad)) for bad in ["007", "1.", "NaN", "1 2", "TRUE", "['a']", ""]],
        ("flag", "True", "true"),
        ("flag", "None", "null"),
        ("maybe", "null", "null"),
        ("maybe", "12", '"12"'),
        ("maybe", '"q"', r'"\"q\""'),
        ("either", '{"x": [1]}', '{"x": [1]}'),
        ("either", "2", "2"),
        ("either", "2.5", '"2.5"'),
        ("either", '{"x": "\n"}', r'"{\"x\": \"\n\"}"'),
        ("word", "true", '"true"'),
        ("narrowed", "7", '"7"'),
        ("escaped", "7", '"7"'),
        ("cycle", "7", "7"),
        ("any", "[1, true]", "[1, true]"),
        ("undeclared", '"q"', '"q"'),
        ("undeclared", "some words", '"some words"'),
    ],
)
def test_values_are_typed_by_their_schema(parse, key, written, sent):
    assert parse(call(**{key: written}))["calls"] == [["f", f'{{"{key}": {sent}}}', True]]


def test_string_values_survive_whatever_they_hold(parse_all):
    rng = random.Random(4)
    parts = "\n|\n| |x|<|</|</parameter>|</function>|<parameter=|</param|«/tool_call»".split("|")
    values = ["".join(rng.choices(parts, k=rng.randrange(7))) for _ in range(600)]
    ending = r"</parameter>\s*(<parameter=|</function>)|</function>\s*«/tool_call»"
    values = [value for value in values if not re.search(ending, value)]
    for value, reply in zip(values, parse_all([call(s=v, t=v) for v in values]), strict=True):
        assert json.loads(reply["calls"][0][1]) == {"s": spelled(value), "t": spelled(value)}


OPEN = "«tool_call»\n<function=f>\n<parameter=s>\n1\n"
ONE = [("f", {"s": "1"})]


@pytest.mark.parametrize(
    ("output", "text", "calls"),
    [
        ("Look.\n\n" + call(s=1) + "\n" + call("g") + "\n", "Look.", [*ONE, ("g", {})]),
        ("a" + call(s=1) + "\nb", "a\nb", ONE),
        (call(n=2, s=1), "", [("f", {"n": 2, "s": "1"})]),
        (call("union", s=1), "", [("union", {"s": "1"})]),
        (OPEN + "</function>\n«/tool_call»\n" + call(s=1), "", ONE * 2),
        (OPEN + "</parameter>\n</function>", "", ONE),
        (OPEN + "</parameter>\n«/tool_call»", "", ONE),
        (OPEN + "</function>", "", ONE),
        (OPEN + "<", "", [("f", {"s": "1\n<"})]),
        ("«tool_call»<function=f><parameter=s>1</parameter></function>«/tool_call»", "", ONE),
        ("«tool_call»\n<function=g>\n" + call(s=1), "", [("g", {}), *ONE]),
        ("a\n" + call(s=1).removeprefix("«tool_call»"), "a", ONE),
        ("«tool_call»\n" + call(s=1), "<tool_call>", ONE),
        ('a\n«tool_call»\n{"name": "f", "arguments": {"s": "1"}}\n«/tool_call»', "a", ONE),
        ('«tool_call»{"arguments": {"s": "1"}, "id": [{"name": 2}], "name": "f"}', "", ONE),
        (r'«tool_call»{"name": "f", "arguments": "{\"s\": \"1\"}"}«/tool_call»', "", ONE),
        ('«tool_call»{"name": "f", "arguments": {"s": "1"«/tool_call»', "", ONE),
        ('«tool_call»{"name": "g"}«/tool_call»', "", [("g", {})]),
        (
            '«tool_call»{"name": "f", "arguments": {"s": ["\n\\"}«/tool_call»',
            "",
            [("f", {"s": ['\n"}</tool_call>']})],
        ),
    ],
)
def test_calls_and_the_slips_that_are_repaired(parse, output, text, calls):
    reply = parse(output)
    assert reply["text"] == text
    assert [(name, json.loads(value)) for name, value, ended in reply["calls"] if ended] == calls


@pytest.mark.parametrize(
    "output",
    [
        "Write «tool_call» and then «/tool_call».",
        "«tool_call»\n<func",
        "«tool_call»\n<function=a\nb>",
        "<function=undeclared>\n</function>",
        "Use <function=f> for that.\n<b>",
        '«tool_call»{"a": 1}«/tool_call»',
        "«tool_call»{ like this",
    ],
)
def test_what_is_no_call_is_text(parse, output):
    assert parse(output) == {"reasoning": "", "text": spelled(output), "calls": [], "stop": None}


def test_with_no_tools_a_call_is_text(parse):
    assert parse(call(s=1), tools=None)["text"] == spelled(call(s=1))


def test_a_cut_call_is_left_open(parse):
    assert parse(OPEN + "half", cut=True)["calls"] == [["f", r'{"s": "1\nhalf', False]]
    cut = parse('«tool_call»{"name": "f", "arguments": {"s": "half', cut=True)
    assert cut["calls"] == [["f", '{"s": "half', False]]


def test_calls_that_end_the_reasoning_count(parse):
    reply = parse("So.\n" + call(s=1) + "\n" + call(s=1) + "\n", start=REASONING)
    assert (reply["reasoning"], reply["text"]) == ("So.", "")
    assert reply["calls"] == [["f", '{"s": "1"}', True]] * 2


@pytest.mark.parametrize(
    ("thought", "after", "cut"),
    [
        ("So.\n" + call(s=1) + "\nNo.", "", False),
        ("Like " + call(s=1).replace("\n", ""), "", False),
        ("«tool_call»\n<function=f>\nis how it starts", "", False),
        (call(s=1), "\n«/think»", False),
        (OPEN + "2", "\n«/think»", False),
        (call(s=1), "", True),
    ],
)
def test_other_calls_in_the_reasoning_do_not(parse, thought, after, cut):
    reply = parse(thought + after, start=REASONING, cut=cut)
    assert (reply["reasoning"], reply["calls"]) == (spelled(thought), [])


@pytest.mark.parametrize(
    ("output", "sent"),
    [
        ("a <b", "a <b"),
        ("a \n", "a"),
        ("a ST", "a "),
        ("a\n<func", "a"),
        ("a\udcc3", "a"),
        ("«tool_call»\n<function=f>", "f"),
        (OPEN + "2 <b\n</para", r'f{"s": "1\n2 <b'),
        ("«tool_call»\n<function=f>\n<parameter=n>\n12", 'f{"n": '),
    ],
)
def test_only_what_is_in_doubt_is_held_back(stream, output, sent):
    answer = stream(output, stops=["STOP"], cut=True)
    n_tokens = len(answer["states"])
    assert "".join(text for at, _, _, text in answer["events"] if at <= n_tokens) == sent


@pytest.mark.parametrize(
    ("output", "state"),
    [
        ("a", 1),
        ("a\udcc3", 3),
        ("é", 1),
        (OPEN, 5),
        (call(), 5),
        (call() + "a", 1),
        ("«/think»", 0),
        ("«/think»" + OPEN, 4),
        ("«/think»" + call(), 0),
        ("«tool_call»", 1),
    ],
)
def test_the_state_that_a_budget_needs(stream, output, state):
    assert stream(output, start=REASONING)["states"][-1] == state


@pytest.mark.parametrize("opening", ["a", OPEN + "</parameter>", "«tool_call»"])
def test_a_long_run_of_blanks_is_held_and_then_sent(stream, opening):
    reply = summarise(stream(opening + " " * 200_000 + "b", stops=[" " * 1000 + "x"]))
    assert " " * 200_000 + "b" in (reply["text"] or reply["calls"][0][1])


def test_any_jumble_parses_the_same_in_any_pieces(parse_all):
    rng = random.Random(5)
    parts = [*re.split("(?<=[>»\n])", call(s="é", n=1)), "«think»", "«/think»", "\udcf0", " ", "x"]
    parts += ["{", "}", '"', "\\", '«tool_call»{"name": "f", ', '"arguments": {', OPEN, "ST", "OP"]
    texts = ["".join(rng.choices(parts, k=30)) for _ in range(300)]
    for start in (TURN, REASONING):
        replies = parse_all(texts, start=start, stops=["STOP"])
        assert sum(bool(reply["calls"]) for reply in replies) > 50
        assert all(ended for reply in replies for _, _, ended in reply["calls"])
