"""Prefix reuse in memory: what is kept, where it goes under pressure, and that no token changes."""

import random
from itertools import pairwise

import pytest
from engine_models import DENSE, QUESTION, noise, raw, words
from workloads import Workload

# A little over the bytes of one state of the hybrid test model, and of one page.
STATE = 430_000
PAGE = 34_000


@pytest.mark.parametrize("kv_type", ["int8", "int4"])
@pytest.mark.parametrize("n_slots", [1, 3])
def test_a_longer_prompt_computes_only_what_is_new(in_turn, cold, either, n_slots, kv_type):
    first = raw(noise(1, 100))
    (reply,) = cold(either, [first], kv_type=kv_type)
    second = raw(first["tokens"] + reply + noise(2, 40))
    results = in_turn(either, [first, second], n_slots=n_slots, kv_type=kv_type)
    assert [r["tokens"] for r in results] == [reply, *cold(either, [second], kv_type=kv_type)]
    assert [r["n_cached"] for r in results] == [0, 100 + len(reply) - 1]


def test_a_repeated_prompt_computes_one_token(in_turn, either):
    first, again = in_turn(either, [raw(noise(3, 100))] * 2)
    assert (again["n_cached"], again["tokens"]) == (99, first["tokens"])


def test_a_chat_resumes_whatever_became_of_the_reasoning(in_turn, hybrid):
    opening = [{"role": "user", "content": words(0, 40)}]
    answer = {"role": "assistant", "content": "CD"}
    kept = [*opening, answer | {"reasoning_content": "AB"}, *QUESTION]
    dropped = [*opening, answer, *QUESTION]
    requests = [{"messages": messages} for messages in (opening, kept, dropped)]
    first, second, third = in_turn(hybrid, requests, script=["AB</think>CD"], n_slots=5)
    assert second["n_cached"] == first["n_prompt"] + len(first["tokens"]) - 1
    assert first["n_prompt"] - 12 <= third["n_cached"] < first["n_prompt"]


def test_conversations_share_a_system_prompt(in_turn, cold, hybrid):
    system = {"role": "system", "content": words(1, 60)}
    requests = [
        {"messages": [system, {"role": "user", "content": text}], "max_tokens": 12}
        for text in ("one", "two")
    ]
    results = in_turn(hybrid, requests, n_slots=4)
    assert [r["tokens"] for r in results] == cold(hybrid, requests)
    assert results[1]["n_cached"] > 100


def test_the_least_recently_used_prefix_goes_first(in_turn, hybrid):
    a, b, c, d = (noise(seed, 20) for seed in range(4))
    prompts = [a, b, c, [*a, 1], d, [*a, 2], [*b, 1]]
    results = in_turn(hybrid, [raw(p, max_tokens=1) for p in prompts], n_slots=4)
    assert [r["n_cached"] for r in results] == [0, 0, 0, 20, 0, 20, 0]


def test_no_cache_neither_reuses_nor_keeps(in_turn, either):
    a, b = raw(noise(1, 80)), raw(noise(2, 80))
    results = in_turn(either, [a, a | {"no_cache": True}, b | {"no_cache": True}, b])
    assert [r["n_cached"] for r in results] == [0, 0, 0, 0]


def chat(messages, **request):
    return {"messages": list(messages), "max_tokens": 8, "ignore_eos": True} | request


def user(seed, n):
    return {"role": "user", "content": words(seed, n)}


DONE = {"role": "assistant", "content": "Done."}
OPENING = 12  # tokens, at most, from the end of the last turn to the start of the reply


@pytest.mark.parametrize("options", [{}, {"n_slots": 1, "cache_memory": 5 * STATE}])
def test_an_agent_keeps_its_place_through_side_requests(in_turn, hybrid, options):
    messages, requests = [{"role": "system", "content": words(0, 60)}], []
    for step in range(6):
        messages += [DONE, user(step, 30)] if step else [user(step, 30)]
        requests += [chat(messages), *(chat([user(f"{step} {i}", 8)]) for i in range(3))]
    steps = in_turn(hybrid, requests, **options)[::4]
    for before, after in pairwise(steps):
        assert after["n_cached"] >= before["n_prompt"] - OPENING


def test_an_edit_resumes_from_the_turn_before_it(in_turn, cold, hybrid):
    turns = [message for step in range(5) for message in (user(step, 30), DONE)]
    edited = chat([*turns[:6], user("other", 30), *turns[7:9]])
    *steps, last = in_turn(hybrid, [*(chat(turns[:n]) for n in range(1, 10, 2)), edited])
    assert steps[2]["n_prompt"] - OPENING <= last["n_cached"] < steps[3]["n_prompt"]
    assert [last["tokens"]] == cold(hybrid, [edited])


def test_a_long_message_has_checkpoints_inside(in_turn, hybrid):
    tokens = noise(0, 4500)
    results = in_turn(hybrid, [raw(tokens), raw([*tokens[:4200], 401])], context=8192)
    assert results[1]["n_cached"] == 4096


def test_prompts_that_part_at_one_place_get_a_checkpoint_there(in_turn, hybrid):
    results = in_turn(hybrid, [raw(noise(0, 330) + [401 + i] * 20) for i in range(3)])
    assert [r["n_cached"] for r in results] == [0, 0, 320]


def test_a_dense_model_resumes_at_any_token(in_turn, cold, make_model):
    model, tokens = make_model(*DENSE), noise(0, 200)
    requests = [raw(tokens), *(raw([*tokens[:n], 401]) for n in (171, 128, 1))]
    results = in_turn(model, requests)
    assert [r["n_cached"] for r in results] == [0, 171, 128, 1]
    assert [r["tokens"] for r in results] == cold(model, requests)


def test_a_dense_prefix_gives_up_only_the_pages_that_are_needed(in_turn, make_model):
    first, other = raw(noise(0, 400)), raw(noise(1, 150))
    results = in_turn(make_model(*DENSE), [first, other, first], context=512, cache_memory=1)
    assert results[2]["n_cached"] == 512 - 192


@pytest.mark.parametrize(("cache_memory", "least", "most"), [(1 << 24, 399, 399), (1, 0, 64)])
def test_conversations_too_long_to_share_the_context_swap(
    in_turn, either, cache_memory, least, most
):
    requests = [raw(noise(0, 400)), raw(noise(1, 400))] * 2
    results = in_turn(either, requests, context=512, cache_memory=cache_memory)
    assert all(least <= r["n_cached"] <= most for r in results[2:])
    assert [r["tokens"] for r in results[2:]] == [r["tokens"] for r in results[:2]]


@pytest.mark.parametrize("n_spilled", [0, 1, 4])
def test_no_more_states_are_kept_than_the_budget_holds(in_turn, hybrid, n_spilled):
    prompts = [noise(seed, 20) for seed in range(8)]
    again = [raw([*p, 1], max_tokens=1) for p in reversed(prompts)]
    hits = 0
    for probe in again[: n_spilled + 2]:
        requests = [*(raw(p, max_tokens=1) for p in prompts), probe]
        results = in_turn(hybrid, requests, n_slots=1, cache_memory=n_spilled * STATE + 1)
        hits += results[-1]["n_cached"] == 20
    assert hits == n_spilled + 1


def test_requests_that_arrive_together_read_their_shared_start_once(run_rounds, cold, either):
    system = {"role": "system", "content": words(0, 200)}
    requests = [chat([system, user(i, 5)]) for i in range(4)]
    results, (stats,) = run_rounds(
        either, [requests, [{"stats": True}]], n_streams=4, n_rows=128, context=8192
    )
    assert stats["n_prompt_tokens"] < 1.5 * results[0]["n_prompt"]
    assert [r["tokens"] for r in results] == cold(either, requests, context=8192)


def test_erasing_forgets_everything(in_turn, either):
    a, b = raw(noise(0, 200)), raw(noise(1, 200))
    *_, erased, stats, again = in_turn(either, [a, b, {"erase": 1}, {"stats": 1}, a], context=256)
    assert erased["n_tokens"] >= 2 * 256
    assert (stats["n_cache_tokens"], again["n_cached"]) == (0, 0)


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"n_streams": 3, "context": 512},
                {"n_streams": 3, "context": 384, "cache_memory": 2 * STATE + 3 * PAGE},
                {"n_streams": 4, "context": 448, "cache_memory": 5 * PAGE, "kv_type": "int4"},
                {"n_streams": 1, "context": 384, "n_slots": 1, "cache_memory": STATE, "n_rows": 50},
            ]
        )
    ),
)
def test_random_conversations_get_the_tokens_of_a_cold_engine(run_rounds, either, seed, options):
    work = Workload(random.Random(seed), run_rounds, either, options.get("kv_type"))
    rounds = [*work.rounds, [{"erase": 1}], [{"stats": 1}]]
    *results, _, (stats,) = run_rounds(either, rounds, **options)
    work.check(results)
    assert stats["n_cache_tokens"] == 0
