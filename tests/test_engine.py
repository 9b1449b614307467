"""Requests through sankan.h: sampling, limits, batching and cancelling."""

import json
import random
import struct

import numpy as np
import pytest
from engine_models import DENSE, HYBRID, QUESTION, noise, raw
from gguf import GGUFReader
from sampling_oracle import PLAIN, pick

BUDGET_MESSAGE = "I have to give the solution based on the thinking directly now."


@pytest.fixture(scope="module")
def scripted(in_turn, hybrid):
    return lambda reply, **request: in_turn(
        hybrid, [{"messages": QUESTION} | request], script=[reply]
    )[0]


def token_events(result):
    return [value for kind, value in result["events"] if kind == "token"]


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"top_k": 20, "top_p": 0.8, "temperature": 0.7, "presence_penalty": 1.5},
        {"top_p": 0.9, "repeat_penalty": 1.2, "logit_bias": [{"token": 70, "bias": 6}]},
    ],
)
def test_a_reply_is_the_plain_sampler_on_the_models_logits(logits_of, in_turn, hybrid, settings):
    settings, prompt = PLAIN | {"seed": 7} | settings, noise(0, 30)
    (result,) = in_turn(hybrid, [{"tokens": prompt, "max_tokens": 50} | settings])
    tokens = prompt + result["tokens"]
    logits = logits_of(tokens)
    assert len(result["tokens"]) > 10
    assert result["tokens"] == [
        pick(logits[n - 1], tokens[:n], settings) for n in range(len(prompt), len(tokens))
    ]


def test_log_probabilities_are_the_models_own(logits_of, in_turn, hybrid):
    bias = [{"token": 70, "bias": 6}]
    request = raw(noise(0, 9), temperature=0.5, repeat_penalty=2, logit_bias=bias)
    plain, result = in_turn(hybrid, [request, request | {"logprobs": True, "n_top_logprobs": 5}])
    assert (plain["tokens"], token_events(plain)) == (result["tokens"], [])
    rows = logits_of(request["tokens"] + result["tokens"])[8:-1].astype(float)
    for event, token, row in zip(token_events(result), result["tokens"], rows, strict=True):
        expected = [token, *np.argsort(-row, kind="stable")[:5]]
        assert event[1::2] == expected
        assert event[2::2] == pytest.approx(row[expected] - np.logaddexp.reduce(row), abs=1e-5)


def test_statistics_add_up(in_turn, hybrid):
    *_, stats = in_turn(hybrid, [raw(noise(0, 100)), raw(noise(0, 100)), {"stats": 1}])
    counts = [stats[f"n_{name}_tokens"] for name in ("prompt", "cached", "reply", "cache")]
    assert counts == [101, 99, 24, 128]
    assert (stats["n_running"], stats["n_waiting"], stats["n_steps"]) == (0, 0, 25)


def test_the_seed_alone_decides(cold, hybrid):
    first, again, other = cold(hybrid, [raw([1, 2, 3], seed=seed) for seed in (1, 1, 2)])
    assert first == again != other


def test_limits_on_length(in_turn, hybrid):
    requests = [
        raw([1] * 10, max_tokens=5),
        raw([1] * 10, max_tokens=0),
        raw([1] * 90, max_tokens=1000),
        raw([1] * 99, max_tokens=-1),
        raw([1] * 100),
    ]
    *results, too_long = in_turn(hybrid, requests, context=100)
    assert [(len(r["tokens"]), r["reason"]) for r in results] == [
        (5, "length"),
        (0, "length"),
        (10, "context"),
        (1, "context"),
    ]
    assert "too long: 100 tokens" in too_long["refused"]


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ({}, "one of messages, text and tokens"),
        ({"text": "a", "tokens": [1]}, "one of messages, text and tokens"),
        ({"text": ""}, "empty"),
        ({"tokens": [512]}, "no token 512"),
        ({"tokens": [-1]}, "no token -1"),
        ({"messages": "[{"}, "not valid JSON"),
        ({"messages": {}}, "must be a JSON array"),
        ({"text": "a", "top_p": 1.5}, "top_p"),
        ({"text": "a", "n_top_logprobs": 21}, "limit of 20"),
        ({"text": "a", "temperature": -1}, "temperature"),
        ({"text": "a", "logit_bias": [{"token": 9999, "bias": 1}]}, "no token 9999"),
        ({"text": "a", "logit_bias": [{"token": 1, "bias": "inf"}]}, "logit bias"),
    ],
)
def test_a_bad_request_is_refused_and_harms_no_other(in_turn, hybrid, request_, complaint):
    bad, good = in_turn(hybrid, [request_, raw([1])])
    assert complaint in bad["refused"]
    assert good["reason"] == "length"


def test_logits_that_overflow_are_an_error(in_turn, make_model, tmp_path):
    sound = make_model(*HYBRID, "--type", "F16")
    norm = next(t for t in GGUFReader(sound).tensors if t.name == "output_norm.weight")
    data = bytearray(sound.read_bytes())
    data[norm.data_offset : norm.data_offset + norm.n_bytes] = struct.pack("<f", 3e38) * 256
    (tmp_path / "huge.gguf").write_bytes(data)
    for result in in_turn(tmp_path / "huge.gguf", [raw([1]), raw([1], top_k=0)]):
        assert (result["reason"], result["tokens"]) == ("error", [])
        assert "not finite" in result["error"]


# ---- Reasoning, stop strings and tool calls, by script ----


def test_reasoning_then_an_answer(scripted):
    result = scripted("ABC</think>DE")
    assert (result["reasoning"], result["text"], result["reason"]) == ("ABC", "DE", "end")
    assert (len(result["tokens"]), result["n_reasoning"], result["budget_exhausted"]) == (7, 4, 0)


def test_each_token_is_announced_before_its_text(scripted):
    result = scripted("ABCD", reasoning_budget=2, reasoning_budget_message="!", logprobs=True)
    events = token_events(result)
    assert [token for _, token, _ in events] == result["tokens"]
    assert sum(in_reasoning for in_reasoning, _, _ in events) == result["n_reasoning"]
    sampled = [logprob < 0 for _, _, logprob in events]
    assert sampled == [True] * 2 + [False] * (len(events) - 5) + [True] * 3
    kinds = [kind for kind, _ in result["events"] if kind != "progress"]
    assert (kinds[:2], kinds[-3:]) == (["token", "reasoning"], ["token", "text", "token"])


def test_a_spent_budget_closes_the_reasoning(scripted):
    result = scripted("ABCDEFGH", reasoning_budget=5)
    assert result["reasoning"].startswith("ABCDE\n\nConsidering")
    assert result["reasoning"].endswith(BUDGET_MESSAGE)
    assert (result["text"], result["budget_exhausted"]) == ("FGH", 1)


def test_the_budget_waits_for_the_end_of_a_character(scripted):
    result = scripted("A🌊BC", reasoning_budget=2, reasoning_budget_message="!")
    assert (result["reasoning"], result["text"]) == ("A🌊!", "BC")


def test_a_budget_message_is_text_up_to_its_own_closing_tag(scripted):
    message = "<|im_end|>so\n</think>\n\n"
    result = scripted("ABC", reasoning_budget=1, reasoning_budget_message=message)
    assert (result["reasoning"], result["text"]) == ("A<|im_end|>so", "BC")


def test_an_answer_fits_a_small_limit(scripted):
    result = scripted("X" * 100, max_tokens=40)
    assert (result["reasoning"], result["text"]) == ("X" * 30, "X" * 6)
    assert (len(result["tokens"]), result["reason"]) == (40, "length")


def test_an_unlimited_budget_is_never_closed(scripted):
    result = scripted("X" * 100, max_tokens=40, reasoning_budget=-1)
    assert (result["reasoning"], result["text"]) == ("X" * 40, "")


@pytest.mark.parametrize("off", [{"reasoning_budget": 0}, {"reasoning_effort": "off"}])
def test_reasoning_can_be_off(scripted, off):
    result = scripted("ABC", **off)
    assert (result["reasoning"], result["text"], result["n_reasoning"]) == ("", "ABC", 0)


def test_a_turn_that_ends_while_reasoning_is_asked_for_an_answer(scripted):
    result = scripted("AB<|im_end|>CD")
    assert (result["reasoning"], result["text"], result["reason"]) == ("AB", "CD", "end")


def test_stop_strings_apply_to_the_answer_only(scripted):
    result = scripted("A STOP B</think>C STOP D", stops=["never", "STOP"])
    assert (result["reasoning"], result["text"].strip()) == ("A STOP B", "C")
    assert (result["reason"], result["stop"]) == ("stop", "STOP")


def test_tool_calls_whole_and_cut(scripted):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "count", "parameters": schema}}]
    call = (
        "<tool_call>\n<function=count>\n<parameter=n>\n7\n</parameter>\n</function>\n</tool_call>"
    )
    whole = scripted("A</think>" + call, tools=tools)
    assert ["call", "count"] in whole["events"]
    assert (json.loads(whole["arguments"]), whole["reason"]) == ({"n": 7}, "tool_calls")

    cut = scripted("A</think>" + call, tools=tools, max_tokens=len(whole["tokens"]) - 22)
    assert ["call", "count"] in cut["events"]
    assert ["call_end", ""] not in cut["events"]
    assert cut["reason"] == "length"


# ---- Several at once ----


def branching_requests(seed, n):
    """Prompts that begin as others do, and part from them anywhere in a page."""
    rng = random.Random(seed)
    prompts = [noise(seed, 70)]
    while len(prompts) < n:
        stem = rng.choice(prompts)
        kept = rng.choice([len(stem), len(stem) - 1, rng.randrange(len(stem))])
        prompts.append((stem[:kept] + noise(rng.random(), rng.randrange(1, 50)))[:180])
    return [
        raw(p, seed=i, max_tokens=rng.choice([1, 1, 9, 70]), top_k=rng.choice([0, 5, 40]))
        for i, p in enumerate(prompts)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"n_streams": 4, "n_slots": 12, "n_threads": 2},
        {"n_streams": 6, "n_slots": 6, "n_rows": 7},
        # Room for one long request, so others must give up their pages and run again.
        {"n_streams": 4, "n_slots": 8, "context": 256},
    ],
)
def test_tokens_do_not_depend_on_company_or_cache(run_rounds, cold, either, options):
    requests = branching_requests(len(options) + options["n_slots"], 24)
    rounds = run_rounds(either, [requests[i : i + 6] for i in range(0, 24, 6)], **options)
    results = [result for batch in rounds for result in batch]
    assert [r["tokens"] for r in results] == cold(either, requests)
    assert any(r["n_cached"] for r in results)


def test_forced_tokens_do_not_depend_on_company(run_rounds, cold, hybrid):
    requests = [
        {"messages": QUESTION, "seed": i, "reasoning_budget": 3 + i, "max_tokens": 200}
        for i in range(4)
    ]
    (results,) = run_rounds(hybrid, [requests], n_streams=4, n_rows=16)
    assert [r["tokens"] for r in results] == cold(hybrid, requests)
    assert any(r["budget_exhausted"] for r in results)


def test_prompt_chunks_end_at_multiples_of_64_beside_other_replies(run_rounds, make_model):
    requests = [raw(noise(i, n), max_tokens=40) for i, n in enumerate([5, 300, 333, 70])]
    (results,) = run_rounds(make_model(*DENSE), [requests], n_streams=4, n_rows=150)
    for result in results:
        *chunks, last = [done for kind, done in result["events"] if kind == "progress"]
        assert last == result["n_prompt"]
        assert all(done % 64 == 0 for done in chunks)


def test_a_long_prompt_is_read_in_chunks_while_another_replies(run_rounds, make_model):
    replying = raw([1], max_tokens=-1, outlive=True)
    long = raw(noise(0, 600), max_tokens=1, after_reply_tokens=3)
    options = {"n_streams": 2, "n_rows": 1024, "context": 30000}
    ((_, result),) = run_rounds(make_model(*DENSE), [[replying, long]], **options)
    assert [done for kind, done in result["events"] if kind == "progress"][:2] == [0, 64]


# ---- Cancelling ----

ENDLESS = raw([1, 2, 3], max_tokens=-1)


def test_a_cancelled_reply_is_the_start_of_the_whole_one(in_turn, cold, hybrid):
    (result,) = in_turn(hybrid, [ENDLESS | {"cancel_after": 5}], context=100000)
    assert result["reason"] == "cancelled"
    assert [result["tokens"]] == cold(hybrid, [ENDLESS | {"max_tokens": len(result["tokens"])}])


def test_a_cancelled_prompt_keeps_what_was_read(in_turn, cold, hybrid):
    request = raw(noise(5, 1500))
    stopped, resumed = in_turn(hybrid, [request | {"cancel_after": 2}, request], n_rows=16)
    assert stopped["reason"] == "cancelled"
    assert resumed["n_cached"] == stopped["events"][-1][1] > 0
    assert [resumed["tokens"]] == cold(hybrid, [request])


def test_closing_a_stream_frees_the_engine_for_the_next(in_turn, hybrid):
    _, after = in_turn(hybrid, [ENDLESS | {"abandon": True}, raw([4])], context=100000)
    assert after["reason"] == "length"


def test_streams_outlive_their_engine(run_rounds, hybrid):
    (results,) = run_rounds(hybrid, [[ENDLESS | {"outlive": True}] * 3], context=100000)
    assert [r["reason"] for r in results] == ["cancelled"] * 3


def test_the_example_in_the_docs(driver, hybrid):
    done = driver("api_example")(hybrid)
    assert done.stdout.strip()
    assert b"tokens" in done.stderr
    assert b"cannot open" in driver("api_example")("absent.gguf", status=1).stderr
