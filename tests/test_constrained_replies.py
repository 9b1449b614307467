"""Constraints in the real engine, on random weights and with scripted replies."""

import json
import re

import numpy as np
import pytest
from chat_tokens import spelled
from constraint_tools import json_call, record, tags_call, tool, validator
from engine_models import HYBRID, TEMPLATE
from pydantic_models import Owner
from sampling_oracle import PLAIN, pick

NONE, REQUIRED = 1, 2
QUESTION = {"messages": [{"role": "user", "content": "why"}]}
SHORT = {"type": "string", "maxLength": 5}
SCHEMA = record(
    name=SHORT,
    age={"type": "integer", "minimum": 18, "maximum": 65},
    tags={"type": "array", "items": {"enum": ["a", "é"]}, "minItems": 1, "maxItems": 2},
)
TOOLS = [tool("person", SCHEMA), tool("note", record(text=SHORT))]
QUOTE = ord('"') - ord("!")  # the token


@pytest.fixture(scope="module")
def model(hybrid):
    return hybrid


@pytest.fixture(scope="module", params=["tags", "json"])
def calling_model(make_model, tmp_path_factory, request):
    """Also gives the function that writes its calls."""
    if request.param == "tags":
        return make_model(*HYBRID), tags_call
    call = "<tool_call>{{ call.function|tojson }}</tool_call>"
    path = tmp_path_factory.mktemp("template") / "json_calls.jinja"
    path.write_text(
        re.sub("<tool_call>.*</tool_call>", call, TEMPLATE.read_text(), flags=re.DOTALL)
    )
    return make_model(*(path if part == TEMPLATE else part for part in HYBRID)), json_call


def seeded(n, **request):
    return [[QUESTION | {"seed": seed, "max_tokens": 900} | request for seed in range(n)]]


def calls_of(result):
    return [value for kind, value in result["events"] if kind == "call"]


@pytest.mark.parametrize("reasoning", [{"reasoning_effort": "off"}, {"reasoning_budget": 8}])
def test_answers_meet_the_schema(run_rounds, model, reasoning):
    (results,) = run_rounds(model, seeded(6, json_schema=SCHEMA, **reasoning), n_streams=3)
    for result in results:
        assert result["reason"] == "end"
        assert bool(result["reasoning"]) == ("reasoning_budget" in reasoning)
        validator(SCHEMA).validate(json.loads(result["text"]))
    assert len({result["text"] for result in results}) > 1


def test_pydantic_reads_the_answers(run_rounds, model):
    closing = [{"token": QUOTE, "bias": 5}]
    rounds = seeded(
        4, json_schema=Owner.model_json_schema(), logit_bias=closing, reasoning_budget=0
    )
    for result in run_rounds(model, rounds, n_streams=4, context=4096)[0]:
        Owner.model_validate_json(result["text"])


@pytest.mark.parametrize(
    "settings", [{"temperature": 0}, {"top_k": 20, "top_p": 0.8}, {"top_p": 0.9}]
)
def test_a_reply_is_the_plain_sampler_on_masked_logits(logits_of, run_rounds, model, settings):
    """Digits are single tokens, so the mask is known."""
    settings, prompt = PLAIN | {"seed": 7} | settings, [5, 6, 7]
    request = {"tokens": prompt, "grammar": "root ::= [0-9]{40}"} | settings
    ((result,),) = run_rounds(model, [[request]])
    tokens = prompt + result["tokens"][:-1]
    logits = logits_of(tokens).copy()
    logits[:, : ord("0") - ord("!")] = logits[:, ord(":") - ord("!") :] = -np.inf
    assert tokens[3:] == [pick(logits[n - 1], tokens[:n], settings) for n in range(3, 43)]


def test_a_named_tool_is_called_once(run_rounds, calling_model):
    rounds = seeded(3, tools=TOOLS, tool_name="person", reasoning_budget=4)
    for result in run_rounds(calling_model[0], rounds, n_streams=3, context=4096)[0]:
        assert (result["reason"], calls_of(result), result["text"]) == (
            "tool_calls",
            ["person"],
            "",
        )
        validator(SCHEMA).validate(json.loads(result["arguments"]))


def test_scripted_choices(run_rounds, calling_model):
    model, write = calling_model
    first, second = (spelled(write("note", {"text": text})) for text in ("one", "two"))

    def run(script, **request):
        request = QUESTION | {"tools": [tool("note", {}, strict=False)]} | request
        return run_rounds(model, [[request]], script=[script])[0][0]

    both = f"Hm.\n</think>\n\n{first}\n{second}"
    assert calls_of(run(both, tool_choice=REQUIRED)) == ["note", "note"]
    for script in (both, f"Hm.\n{first}\n{second}"):
        result = run(script, single_call=True)
        assert (result["reason"], json.loads(result["arguments"])) == (
            "tool_calls",
            {"text": "one"},
        )
    assert calls_of(run(both, tool_choice=NONE)) == []
    assert "breaks the constraint" in run("Hm.\n</think>\n\nNo.", tool_choice=REQUIRED)["error"]

    # A call in the reasoning has met no schema, so the model is made to answer instead.
    result = run(f"{spelled(write('note', {'text': 7}))}<|im_end|>{second}", tools=TOOLS)
    assert json.loads(result["arguments"]) == {"text": "two"}


def test_none_bans_the_call_token(sankan, run_rounds, model):
    (opener,) = map(
        int, re.findall(rb"\d+", sankan("tokenize", "-m", model, stdin="<tool_call>").stdout)
    )
    request = QUESTION | {"tools": [tool("note", {}, strict=False)], "max_tokens": 4}
    request |= {"logit_bias": [{"token": opener, "bias": 100}], "reasoning_effort": "off"}
    free, banned = run_rounds(model, [[request, request | {"tool_choice": NONE}]])[0]
    assert (opener in free["tokens"], opener in banned["tokens"]) == (True, False)


def test_failures_harm_no_other_request(run_rounds, model):
    def raw(grammar, **request):
        return {"tokens": [1], "grammar": grammar} | request

    no_quotes = [{"token": QUOTE, "bias": "-inf"}]
    requests = [raw('root ::= "\\""', logit_bias=no_quotes), raw("root ::= root")]
    requests += [raw('root ::= " a\\n"', ignore_eos=True)]
    stuck, refused, fine = run_rounds(model, [requests], n_streams=3)[0]
    assert "logit bias bans" in stuck["error"]
    assert "left-recursive" in refused["refused"]
    assert (fine["reason"], fine["text"]) == ("end", " a\n")


def test_the_command_line(sankan, model, tmp_path):
    def run(*options, **expected):
        return sankan(
            "run", "-m", model, "-p", "why", "--reasoning-budget", 3, "-s", 1, *options, **expected
        )

    answer = run("--json-schema", json.dumps(SCHEMA)).stdout
    validator(SCHEMA).validate(json.loads(answer))
    (tmp_path / "schema").write_text(json.dumps(SCHEMA, indent=1), "utf-8-sig", newline="\r\n")
    assert run("--json-schema-file", tmp_path / "schema").stdout == answer

    grammar = 'root ::= word " " word\nword ::= "yes" | "no"\n'
    answer = run("--grammar", grammar).stdout
    assert re.fullmatch(b"(yes|no) (yes|no)\n", answer)
    (tmp_path / "grammar").write_text(grammar, "utf-16", newline="\r\n")
    assert run("--grammar-file", tmp_path / "grammar").stdout == answer

    assert b'"not"' in run("-j", '{"not": {"const": 1}}', status=1).stderr
    assert b"just one" in run("-j", "{}", "--grammar", grammar, status=2).stderr
