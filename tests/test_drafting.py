"""Drafting in the engine: the same replies as without it, in fewer steps."""

import gzip
import json
import random
import re
import sys
from itertools import chain
from pathlib import Path

import pytest
from conftest import ROOT
from constraint_tools import record, tool
from draft_heads import as_safetensors, random_head, self_drafting_model
from engine_models import DENSE, noise, raw, words
from gpus import REAL, environment, needs, slow
from pictures import part, png
from seeing_models import seeing_folder
from tiny_folders import VOCAB

THREE = {"spec": "mtp", "draft_tokens": 3}
DRAFTING = [
    THREE,
    {"spec": "mtp", "draft_tokens": 12},
    {"spec": "lookup", "draft_tokens": 5},
    {"spec": "lookup", "draft_tokens": 31},
    {"spec": "auto"},
]


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return self_drafting_model(0).write(tmp_path_factory.mktemp("right") / "model.gguf")


@pytest.fixture(scope="module")
def erring(tmp_path_factory):
    return self_drafting_model(0.1).write(tmp_path_factory.mktemp("erring") / "model.gguf")


def acceptance(*results):
    return sum(r["n_accepted"] for r in results) / sum(r["n_drafted"] for r in results)


def outcome(result):
    """All that a client sees of a reply, with each log-probability to the last bit."""
    events = [event for event in result["events"] if event[0] != "progress"]
    return [result.get(key) for key in ("tokens", "reason", "stop", "budget_exhausted")], events


def only(tokens, n_vocab=512):
    return [{"token": token, "bias": -1e9} for token in range(n_vocab) if token not in tokens]


# ---- The same replies ----


def random_request(rng, history):
    request = {
        "seed": rng.randrange(1 << 40),
        "max_tokens": rng.choice([2, 9, 40, 70]),
        "temperature": rng.choice([0, 0.3, 1.0, 1.7]),
        "top_k": rng.choice([0, 5, 20]),
        "top_p": rng.choice([1.0, 0.9]),
        "min_p": rng.choice([0.0, 0.05]),
        "presence_penalty": rng.choice([0.0, 0.0, 1.5]),
        "frequency_penalty": rng.choice([0.0, 0.0, 0.3, -0.5]),
        "repeat_penalty": rng.choice([1.0, 1.2]),
        "penalty_window": rng.choice([3, 64, -1]),
        "ignore_eos": rng.random() < 0.6,
        "logprobs": rng.random() < 0.7,
        "stops": rng.choice([[], [], ["e", "t a"], ["ab", "ba"]]),
    }
    constraint = rng.choice(
        [
            {},
            {},
            {"logit_bias": only(range(64, 67))},  # three letters, which lookup often guesses
            {"grammar": 'root ::= ("abc" [0-2] | "tea, ")+'},
            {"json_schema": record(a={"enum": ["rain", "sea"]}, b={"type": "string"})},
            {"tools": [tool("note", record(text={"type": "string"}))], "tool_choice": 2},
        ]
    )
    if rng.random() < 0.3 and "tools" not in constraint:
        return (
            request | constraint | {"tokens": noise(len(history), 64) + noise(0, rng.randrange(9))}
        )
    return (
        request
        | constraint
        | {
            "messages": [*history, {"role": "user", "content": words(rng.randrange(3), 12)}],
            "reasoning_effort": rng.choice(["off", "medium"]),
            "reasoning_budget": rng.choice([0, 3, 11, -1]),
        }
    )


def random_session(rng, folder):
    """Rounds of requests that share their starts, with the cache saved, erased and restored."""
    history, rounds = [{"role": "system", "content": words(7, 30)}], []
    for turn in range(3):
        rounds.append([random_request(rng, history) for _ in range(rng.randint(1, 4))])
        history = [*history, {"role": "user", "content": words(turn, 12)}]
        history.append({"role": "assistant", "content": words(turn, 3)})
        if rng.random() < 0.4:
            path = str(folder / "saved")
            rounds += [[{"save": path}], [{"erase": 1}], [{"restore": path}]]
    options = {
        "n_streams": rng.choice([1, 2, 4]),
        "n_slots": rng.choice([1, 3, 6]),
        "n_rows": rng.choice([6, 70, 512]),
        "context": rng.choice([640, 2048]),
        "cache_memory": rng.choice([0, 1 << 24]),
    }
    return rounds, options | rng.choice([{}, {"cache_dir": str(folder / "cache")}])


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.full) for n in range(10, 150))]
)
def test_random_combinations(run_rounds, in_turn, erring, make_model, tmp_path, seed):
    rng, drafting = random.Random(seed), DRAFTING[seed % len(DRAFTING)]
    model = make_model(*DENSE) if drafting["spec"] == "lookup" and seed % 2 else erring
    rounds, options = random_session(rng, tmp_path)
    exact = {"kv_type": rng.choice(["int8", "int4", "f16"]), "context": options.pop("context")}
    results = [*chain(*run_rounds(model, rounds, **options, **exact, **drafting))]
    assert not any("refused" in result for result in results)

    requests = [r | {"no_cache": True} for r in chain(*rounds) if "seed" in r]
    plain = in_turn(model, requests, spec="off", **exact)
    drafted = [result for result in results if "tokens" in result]
    assert [*map(outcome, drafted)] == [*map(outcome, plain)]
    assert not any(result["n_drafted"] for result in plain)
    if seed < 10 and "draft_tokens" in drafting:
        assert 0 < acceptance(*drafted) < 1


def test_a_prompt_gets_the_same_reply_after_another(in_turn, cold, erring):
    a, b = (raw(noise(0, 64) + noise(n, 40), max_tokens=40, temperature=0) for n in (1, 2))
    results = in_turn(erring, [a, b, a], **THREE)
    assert [r["tokens"] for r in results] == cold(erring, [a, b, a], spec="off")
    assert results[2]["n_cached"] == 103
    assert results[2]["n_accepted"] == results[0]["n_accepted"] > 0


@pytest.mark.parametrize("n_slots", [8, 1], ids=["states kept in place", "states moved out"])
def test_drafts_do_not_depend_on_other_conversations(in_turn, right, n_slots):
    """The head's row for a prefix's last token is made from the token after it. Until then it has
    what the page's last owner left, and a prefix may end with a page that others share."""
    start, kept = noise(0, 64), []
    ours = [raw([*start, 1, n], max_tokens=100, temperature=1, seed=n) for n in range(3)]
    for other in range(2, 6):
        earlier = raw(noise(other, 200), max_tokens=1, no_cache=True)
        first, fork = (raw([*start, last], max_tokens=1) for last in (1, other))
        options = {"n_slots": n_slots, "cache_memory": 1 << 24}
        results = in_turn(right, [earlier, first, fork, *ours], **options, **THREE)
        assert [result["n_cached"] for result in results[2:]] == [64, 65, 65, 65]
        kept.append([(result["n_drafted"], result["n_accepted"]) for result in results[3:]])
    assert kept == kept[:1] * len(kept)


def test_rejected_rows_spare_the_int4_caches_tail(in_turn, erring):
    """Past 576 positions, the tail's ring comes round to rows that are still read."""
    requests = [raw(noise(3, 570), max_tokens=150, logprobs=True)]
    options = {"kv_type": "int4", "n_rows": 32}
    (drafted,) = in_turn(erring, requests, spec="mtp", draft_tokens=31, **options)
    assert outcome(drafted) == outcome(in_turn(erring, requests, spec="off", **options)[0])
    assert 0 < acceptance(drafted) < 0.5


def test_replies_that_fill_the_cache_between_them(run_rounds, cold, erring):
    requests = [raw(noise(n, 50 + n), max_tokens=-1, seed=n) for n in range(3)]
    options = {"context": 192, "n_streams": 3, "spec": "mtp", "draft_tokens": 10}
    (results,) = run_rounds(erring, [requests], **options)
    assert [r["tokens"] for r in results] == cold(erring, requests, context=192, spec="off")
    assert {r["reason"] for r in results} == {"context"}


def test_with_images(in_turn, tmp_path):
    folder = seeing_folder()
    folder.tensors |= as_safetensors(random_head())
    model, image = folder.write(tmp_path / "m", "F32"), part(png(130, 64))
    content = [image, {"type": "text", "text": "abc abc"}, image]
    request = {"messages": [{"role": "user", "content": content}], "max_tokens": 20}
    request |= {"logprobs": True, "logit_bias": only(range(64, 67), VOCAB)}
    (plain,) = in_turn(model, [request], spec="off")
    for drafting in THREE, {"spec": "lookup", "draft_tokens": 31}:
        (drafted,) = in_turn(model, [request], **drafting)
        assert outcome(drafted) == outcome(plain)
        assert drafted["n_accepted"] < drafted["n_drafted"]


@pytest.mark.parametrize("n_gpu_layers", [2, slow(4)])
@pytest.mark.parametrize("kind", [pytest.param(k, marks=needs(k)) for k in ("cuda", "vulkan")])
@pytest.mark.long
def test_on_a_gpu(run_rounds, erring, monkeypatch, kind, n_gpu_layers):
    for name, value in environment(kind).items():
        monkeypatch.setenv(name, value)
    rounds = [[raw(noise(n, 12), logprobs=True, no_cache=True, max_tokens=10) for n in (1, 2)]]
    options = {"device": kind, "n_gpu_layers": n_gpu_layers, "n_streams": 2, "context": 128}
    (drafted,) = run_rounds(erring, rounds, **options, **THREE)
    (plain,) = run_rounds(erring, rounds, **options, spec="off")
    assert [*map(outcome, drafted)] == [*map(outcome, plain)]
    assert 0 < acceptance(*drafted) < 1


# ---- Saved conversations ----


@pytest.mark.parametrize(("writer", "reader"), [("off", "mtp"), ("mtp", "off"), ("mtp", "mtp")])
def test_files_move_between_settings(in_turn, cold, right, tmp_path, writer, reader):
    path, first = str(tmp_path / "chat"), raw(noise(4, 100), max_tokens=30)
    reply, _ = in_turn(right, [first, {"save": path}], spec=writer, draft_tokens=3)
    second = raw(first["tokens"] + reply["tokens"] + noise(5, 300), max_tokens=60)
    _, result = in_turn(right, [{"restore": path}, second], spec=reader, draft_tokens=3)
    assert (result["n_cached"], [result["tokens"]]) == (129, cold(right, [second], spec="off"))
    assert reader == "off" or acceptance(result) > 0.2


def test_a_file_of_version_1_opens_with_a_head(in_turn, cold, make_model, tmp_path):
    shape = "--layers 1 --k-heads 1 --v-heads 2 --hadamard-block 256".split()
    model, head = make_model(*shape), str(make_model(*shape, "--draft-head", "Q4_0"))
    path, request = tmp_path / "state", raw([1, 2, 3, 4, 5, 6, 7], max_tokens=4)
    path.write_bytes(gzip.decompress((ROOT / "tests/saved/version-1-state.gz").read_bytes()))
    _, result = in_turn(
        model, [{"restore": str(path)}, request], cpu_tier="c", draft_model=head, **THREE
    )
    assert (result["n_cached"], [result["tokens"]]) == (6, cold(model, [request], cpu_tier="c"))
    assert result["n_drafted"]


# ---- Fewer steps ----


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 0},
        {"temperature": 1.2, "presence_penalty": 1.5},
        {"temperature": 1, "top_k": 5, "logit_bias": only(range(256))},  # the smaller output matrix
    ],
)
def test_a_head_that_is_right_is_accepted(in_turn, right, sampling):
    prompt = [token % 256 for token in noise(0, 300)]
    result, stats = in_turn(right, [raw(prompt, max_tokens=200, **sampling), {"stats": 1}], **THREE)
    assert acceptance(result) > 0.9
    assert stats["n_steps"] == 200 - result["n_accepted"] + 1  # the prompt pauses for a checkpoint
    assert (stats["n_drafted"], stats["n_accepted"]) == (result["n_drafted"], result["n_accepted"])


def test_the_head_stays_right_through_reuse_and_company(run_rounds, right):
    shared = noise(0, 330)
    others = [raw(shared + noise(n, 5 * n), max_tokens=80, seed=n) for n in (1, 2, 3)]
    options = {"n_streams": 3, "n_slots": 8, "n_rows": 100, "kv_type": "int4"}
    _, results = run_rounds(right, [[raw([*shared, 1], max_tokens=1)], others], **options, **THREE)
    assert [result["n_cached"] for result in results] == [330] * 3
    assert acceptance(*results) > 0.9


@pytest.mark.full
def test_past_the_heads_window(in_turn, cold, right):
    request = raw(noise(0, 17000), max_tokens=100)
    (result,) = in_turn(right, [request], context=17408, **THREE)
    assert [result["tokens"]] == cold(right, [request], context=17408, spec="off")
    assert acceptance(result) > 0.7  # the model itself still attends to the start


LINES = [f"    {words(n, 4)}" if n % 7 else "" for n in range(1, 30)]


def copying(run_rounds, model, prompt, reply):
    """The steps that the reply takes, as a share of its tokens."""
    messages = [{"role": "user", "content": prompt}]
    rounds = [[{"messages": messages, "reasoning_effort": "off", "no_cache": True}]]
    ((result,),) = run_rounds(model, rounds, script=[reply], spec="lookup", draft_tokens=31)
    assert result["text"].strip() == reply.strip()
    return 1 - result["n_accepted"] / len(result["tokens"])


@pytest.mark.parametrize("form", ["{:6}\t{}", "{:6}→{}", "L{}: {}", "{:05}| {}", "{}:{}"])
def test_lookup_reads_past_line_numbers(run_rounds, hybrid, form):
    text = "\n".join(LINES)
    listing = "\n".join(form.format(95 + n, line).rstrip(" ") for n, line in enumerate(LINES))
    shuffled = "\n".join(form.format(n * 7 % 31, line) for n, line in enumerate(LINES))
    assert copying(run_rounds, hybrid, f"Here:\n{listing}\nAgain.", text) < 0.06
    assert copying(run_rounds, hybrid, f"Here:\n{shuffled}\nAgain.", text) > 0.12


def test_lookup_reads_the_reply(run_rounds, hybrid):
    once = "".join(random.Random(0).choices("BCDFGHJKLMNPQRSTVWXZ", k=50))
    assert copying(run_rounds, hybrid, "Go.", once * 10) < 0.15


# ---- Options ----


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("", "mtp"),
        ("--spec OFF", "off"),
        ("--spec-type none", "off"),
        ("--spec-type ngram-mod --spec-draft-n-max 64", "lookup"),
        ("--spec-type ngram-mod,draft-mtp", "mtp"),
        ("--spec dflash2 -md absent.gguf", "mtp"),
    ],
)
def test_spellings(sankan, right, options, chosen):
    def plan(*options):
        return json.loads(sankan("inspect", right, "--json", "-c", 512, *options).stdout)["plan"]

    found, plain = plan(*options.split()), plan("--spec", "off")
    assert found["spec"] == chosen
    for size in "weights_bytes", "cache_bytes":
        assert (found[size] > plain[size]) == (chosen == "mtp")


@pytest.mark.full
def test_a_head_that_was_not_asked_for_gives_way_to_the_context(sankan, right):
    """This model's head doubles the cache, of 2 kB a token."""
    free = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    context = int(0.7 * free / 2)
    if context > 1 << 24:
        pytest.skip("no context fills so much memory")
    command = ("inspect", right, "--json", "--device", "cpu", "--kv-dtype", "f32", "-c", context)
    for spec, chosen in ("auto", "lookup"), ("mtp", "mtp"):
        assert json.loads(sankan(*command, "--spec", spec).stdout)["plan"]["spec"] == chosen


@pytest.mark.skipif(bool(REAL) or sys.platform != "linux", reason="needs the stand-in's sizes")
@pytest.mark.parametrize("device", [slow("cuda"), "auto"])
def test_a_head_that_was_not_asked_for_leaves_a_model_on_its_gpu(sankan, right, device):
    """The CPU is slower and rounds otherwise, and saved files are tied to each layer's device."""
    options = ("--device", device, "--gpu-memory", "620M", "-c", 262144)
    done = sankan("inspect", right, "--json", *options, env=environment("cuda", 860))
    plan = json.loads(done.stdout)["plan"]
    assert (plan["n_gpu_layers"], plan["spec"]) == (4, "lookup")
    assert b"no memory to spare for the draft head" in done.stderr


def test_an_unknown_way_to_draft_is_bad_usage(sankan, right):
    done = sankan("inspect", right, "--spec", "mtp,guess", status=2)
    assert b"use auto, off, lookup or mtp" in done.stderr


def test_run_reports_its_drafts(sankan, right):
    command = (
        "run",
        right,
        "--raw",
        "-p",
        words(0, 60),
        "-n",
        41,
        "-s",
        1,
        "--ignore-eos",
        "-t",
        1,
    )
    drafted = sankan(*command, "--spec", "mtp", "--draft-tokens", 3)
    assert drafted.stdout == sankan(*command, "--spec", "off").stdout
    assert b" drafts kept" in drafted.stderr
