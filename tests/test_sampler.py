"""The sampler alone, on made-up logits."""

import json

import numpy as np
import pytest
from sampling_oracle import PLAIN, distribution, pick

NO_TOKEN = -1


@pytest.fixture
def sample(driver, tmp_path):
    """Gives each case's pick from the whole row, and from its candidates."""

    def run(logits, cases):
        logits.astype("<f4").tofile(tmp_path / "logits")
        rankings = np.argsort(-logits, axis=1, kind="stable")[:, :128].tolist()
        cases = [case | {"ranking": rankings[case["row"]]} for case in cases]
        done = driver("sample")(tmp_path / "logits", logits.shape[1], stdin=json.dumps(cases))
        return np.array(done.stdout.split(), int).reshape(-1, 2).T

    return run


def random_case(random, logits):
    def one_of(*values):
        return values[random.integers(len(values))]

    row = int(random.integers(len(logits)))
    # Mostly the likeliest tokens, so that penalties and biases change the pick.
    likely = np.argsort(-logits[row])[: one_of(10, 200)]
    return {
        "row": row,
        "history": random.choice(likely, one_of(0, 5, 64, 600)).tolist(),
        "penalty_window": one_of(0, 8, 64, -1),
        "repeat_penalty": one_of(1, 1, 1, 1.3, 3, 0.8),
        "frequency_penalty": one_of(0, 0, 0, 0.4, 5, -0.1),
        "presence_penalty": one_of(0, 0, 1.5, 20, -1),
        "top_k": one_of(0, 0, 1, 20, 20, 100, 128, 500, 10**6),
        "top_p": one_of(1, 1, 0.95, 0.5, 0),
        "min_p": one_of(0, 0, 0.05, 0.5, 1),
        "temperature": one_of(0, 0.01, 0.7, 1, 1, 5),
        "seed": int(random.integers(2**64, dtype=np.uint64)),
        "logit_bias": [
            {"token": int(token), "bias": one_of(-1, -3, "-inf", -100, 0.5, 100)}
            for token in random.choice(likely, one_of(0, 0, 2, 8), replace=False)
        ],
    }


@pytest.mark.parametrize(("n_vocab", "n_cases"), [(3000, 3000), (248320, 30)])
def test_picks_equal_the_plain_implementation(sample, n_vocab, n_cases):
    random = np.random.default_rng(n_vocab)
    logits = (random.normal(size=(8, n_vocab)) * 2.5).astype(np.float32)
    logits[0] *= 20
    logits[1] = logits[1].round()  # many ties
    logits[2] -= 30  # all negative, where the repeat penalty multiplies
    cases = [random_case(random, logits) for _ in range(n_cases)]

    whole, from_candidates = sample(logits, cases)

    assert whole.tolist() == [pick(logits[c["row"]], c["history"], c) for c in cases]
    settled = from_candidates != NO_TOKEN
    assert (from_candidates[settled] == whole[settled]).all()
    assert 0.1 < settled.mean() < 0.9


def masked(case, allowed):
    return case | {"mask": np.packbits(allowed, bitorder="little").view("<u8").tolist()}


def test_a_constraint_is_the_same_as_banning_first(sample):
    random = np.random.default_rng(5)
    logits = (random.normal(size=(8, 1024)) * np.arange(1, 9)[:, None]).astype(np.float32)
    logits[1] = logits[1].round()
    cases = [random_case(random, logits) for _ in range(3000)]
    masks = [random.random(1024) < random.choice([0.03, 0.1, 0.9]) for _ in cases]

    whole, from_candidates = sample(logits, list(map(masked, cases, masks)))

    for case, allowed, token in zip(cases, masks, whole, strict=True):
        row = np.where(allowed, logits[case["row"]], np.float32("-inf"))
        assert token == pick(row, case["history"], case)
    settled = from_candidates != NO_TOKEN
    assert (from_candidates[settled] == whole[settled]).all()
    assert 0.1 < settled.mean() < 0.9


@pytest.mark.parametrize(("lead", "settled"), [(10, True), (3, False)])
def test_a_few_allowed_candidates_settle_it_if_they_hold_the_mass(sample, lead, settled):
    logits = np.zeros((1, 1024), np.float32)
    logits[0, 0] = lead
    case = PLAIN | {"row": 0, "history": [], "top_k": 20, "top_p": 0.95}
    allowed = (np.arange(1024) - 1) % 1024 > 500
    assert (sample(logits, [masked(case, allowed)])[1, 0] != NO_TOKEN) == settled


def test_the_publishers_settings_never_need_the_whole_row(sample):
    logits = np.random.default_rng(1).normal(size=(1, 1000)).astype(np.float32)
    worst_history = np.argsort(-logits[0])[:64].tolist()
    case = PLAIN | {"row": 0, "history": worst_history, "top_k": 20, "top_p": 0.8}
    whole, from_candidates = sample(logits, [case | {"presence_penalty": p} for p in (0, 1, 1.5)])
    assert (from_candidates == whole).all()


def test_candidates_that_prove_nothing_are_not_trusted(sample):
    logits = -np.arange(1000, dtype=np.float32)[None] / 1000
    case = PLAIN | {"row": 0, "history": list(range(300)), "penalty_window": -1, "temperature": 0}
    whole, from_candidates = sample(logits, [case | {"presence_penalty": 5}])
    assert (whole[0], from_candidates[0]) == (300, NO_TOKEN)


@pytest.mark.parametrize("varied", ["seed", "position"])
def test_draws_follow_the_distribution(sample, varied):
    logits = np.array([[2.0, 1.5, 1.0, 0.5, 0.0, -0.5, -1.0, -9.0]], np.float32)
    base = PLAIN | {"row": 0, "history": [], "temperature": 1.4, "top_p": 0.97}
    cases = (
        [base | {"seed": seed} for seed in range(6000)]
        if varied == "seed"
        else [base | {"history": [7] * n} for n in range(800)]
    )
    tokens, odds = distribution(logits[0], [], base)
    counts = np.bincount(sample(logits, cases)[0], minlength=8)
    assert counts[tokens].sum() == len(cases)
    expected = odds * len(cases)
    # Chi-squared with 5 degrees of freedom passes 20.5 once in a thousand.
    assert len(tokens) == 6
    assert ((counts[tokens] - expected) ** 2 / expected).sum() < 20.5


def test_banning_every_token_picks_none(sample):
    bans = [{"token": token, "bias": "-inf"} for token in range(4)]
    case = PLAIN | {"row": 0, "history": [], "logit_bias": bans}
    picks = sample(np.zeros((1, 4)), [case, case | {"top_k": 2}, case | {"top_p": 0.5}])
    assert (picks == NO_TOKEN).all()
