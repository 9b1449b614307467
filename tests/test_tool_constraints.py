"""Strict tools and forced calls, as the reply parser then reads them."""

import itertools
import json

import bench_constraints
import pytest
import tokenizer_models
from constraint_tools import (
    JSON_CALLS,
    MID_TEXT,
    TAG_CALLS,
    accepted,
    json_call,
    match,
    record,
    replies,
    tags_call,
    tool,
    validator,
)
from pydantic_models import INSTANCES

STRING, COUNT = {"type": "string"}, {"type": "integer", "minimum": 5, "maximum": 2**53 - 1}
READ = record(path=STRING | {"minLength": 1}, offset=COUNT, limit=COUNT) | {"required": ["path"]}
MIXED = record(
    either={"anyOf": [STRING | {"maxLength": 4}, COUNT]},
    maybe={"type": ["string", "null"], "minLength": 2},
    word={"enum": ["7", "true", "a b"]},
    lines={"type": "array", "items": STRING, "maxItems": 2},
    untyped={"maxLength": 3, "minimum": 100},
)
SCHEMAS = {"read": READ, "mixed": MIXED, "open": READ | {"additionalProperties": COUNT}, "none": {}}
SCHEMAS |= {type(instance).__name__: type(instance).model_json_schema() for instance in INSTANCES}
TOOLS = [tool("read", READ), tool("loose", READ, strict=False)]


@pytest.fixture(params=[(TAG_CALLS, tags_call), (JSON_CALLS, json_call)], ids=["tags", "json"])
def style(request):
    return request.param


@pytest.mark.parametrize("name", SCHEMAS)
def test_strict_arguments_are_valid(driver, style, name):
    tools = [tool(name, SCHEMAS[name])]
    for text, calls in replies(driver, 20, tools=tools, required=True, syntax=style[0]):
        assert not text
        assert calls
        for called, arguments in calls:
            assert called == name
            validator(SCHEMAS[name]).validate(json.loads(arguments))


def test_valid_calls_are_accepted(driver, style):
    syntax, write = style
    for instance in INSTANCES:
        call = write("f", instance.model_dump(mode="json"))
        tools = [tool("f", type(instance).model_json_schema())]
        assert accepted(driver, [call], tools=tools, syntax=syntax), call


def test_parameters_come_in_any_order_and_once(driver, style):
    syntax, write = style
    arguments = {"path": "\n a < b && c\n", "offset": 5, "limit": 70}
    good = [write("read", dict(order)) for order in itertools.permutations(arguments.items())]
    good += [write("read", {"path": "a"})]
    bad = [write("read", {"limit": 5}), write("read", {"path": "a", "limit": 4})]
    bad += [write("read", {"path": "a", "other": 5}), good[0].replace("offset", "limit")]
    assert accepted(driver, good + bad, tools=TOOLS, syntax=syntax) == good


def test_choices(driver, style):
    syntax, write = style
    read, loose = write("read", {"path": "a"}), write("loose", {"any": "thing", "limit": [1]})
    both, unknown, spoken = f"{read}\n{loose}", write("other", {}), f"So:\n\n{read}"
    untagged = "<function=read>\n</function>"
    texts = [read, loose, both, spoken, "Hello", "", unknown, untagged]

    def allowed(**choice):
        return accepted(driver, texts, tools=TOOLS, syntax=syntax, **choice)

    assert allowed() == texts[:6]
    assert allowed(required=True) == texts[:3]
    assert allowed(name="loose") == [loose]
    assert accepted(driver, ["7", read, spoken], tools=TOOLS, syntax=syntax, schema=COUNT) == [
        "7",
        read,
    ]


def test_calls_beside_prose_are_valid(driver, style):
    found = replies(driver, 60, tools=TOOLS, syntax=style[0])
    calls = [call for _, calls in found for call in calls]
    assert {name for name, _ in calls} == {"read", "loose"}
    for name, arguments in calls:
        validator(READ if name == "read" else {"type": "object"}).validate(json.loads(arguments))


def test_closing_tags_in_values(driver):
    data = {"path": "a</parameter>b«/tool_call»"}
    smuggled = {"lines": ["</parameter><parameter=limit>"]}
    texts = [tags_call("loose", data), tags_call("read", data), tags_call("list", smuggled)]
    tools = [*TOOLS, tool("list", record(lines={"items": STRING}))]
    tools[0] = tool("read", record(path=STRING | {"maxLength": 10**9}))
    assert accepted(driver, texts, tools=tools, syntax=TAG_CALLS) == texts[:1]


def test_strict_tools_skip_what_cannot_be_enforced(driver, style):
    syntax, write = style
    odd = record(
        a=STRING | {"pattern": r"(a)\1", "format": "regex", "maxLength": 2, "not": {"const": "x"}},
        b={"type": "array", "uniqueItems": True, "contains": STRING},
        c={"oneOf": [COUNT, {"type": "number"}]},
        d={"$ref": "elsewhere.json"},
    )
    texts = [write("f", {"a": a, "b": [1, 1], "c": 6, "d": 1}) for a in ("x", "xyz")]
    assert accepted(driver, texts, tools=[tool("f", odd)], syntax=syntax) == texts[:1]


def test_typing_parameters_counts_towards_the_limit(driver):
    """Each parameter's type is sought in every part of the schema."""
    schema = {"properties": {f"p{i}": {} for i in range(3000)}, "allOf": [{}] * 4000}
    assert "too large" in match(driver, tools=[tool("f", schema)], syntax=TAG_CALLS)["error"]


def test_the_model_may_open_its_reasoning(driver):
    texts = ["«think»\n\n7", "7", "«think»7", "«think»\n\n«think»\n\n7"]
    assert accepted(driver, texts, schema=COUNT, may_reason=True) == texts[:2]
    assert accepted(driver, texts, schema=COUNT) == ["7"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"required": True}, "needs tools"),
        ({"tools": TOOLS, "name": "absent", "syntax": TAG_CALLS}, "names absent"),
        ({"tools": TOOLS, "required": True}, "no known way"),
        ({"tools": TOOLS, "grammar": 'root ::= "a"'}, "no way to call"),
        ({"schema": {}, "grammar": 'root ::= "a"'}, "not both"),
        ({"schema": {}, "start": MID_TEXT}, "final assistant message"),
    ],
)
def test_conflicts(driver, request_, message):
    assert message in match(driver, **request_)["error"]


@pytest.mark.full
def test_masks_on_the_real_vocabulary(tmp_path):
    real = tokenizer_models.real_qwen35()
    model = tokenizer_models.write_gguf(tmp_path / "qwen35.gguf", real, "qwen35")
    for requests in bench_constraints.workloads().values():
        first_answers = [(request, texts[:1]) for request, texts in requests]
        bench_constraints.run(model, real, first_answers, audit=True)
