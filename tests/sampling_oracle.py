"""Sampling written the plain way, over whole rows, to check the engine's against."""

import numpy as np

PLAIN = {
    "penalty_window": 64,
    "repeat_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "temperature": 1.0,
    "seed": 0,
    "logit_bias": [],
}


def adjusted(logits, history, settings):
    logits = logits.astype(np.float32)
    for entry in settings["logit_bias"]:
        logits[entry["token"]] += np.float32(float(entry["bias"]))
    window = settings["penalty_window"]
    recent = history if window < 0 else history[max(len(history) - window, 0) :]
    repeat, frequency, presence = (
        np.float32(settings[f"{name}_penalty"]) for name in ("repeat", "frequency", "presence")
    )
    for token, count in zip(*np.unique(recent, return_counts=True), strict=True):
        scaled = logits[token] / repeat if logits[token] > 0 else logits[token] * repeat
        logits[token] = scaled - (np.float32(count) * frequency + presence)
    return logits.astype(np.float64)


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def distribution(logits, history, settings):
    """The tokens that may be picked, and their probabilities."""
    logits = adjusted(logits, history, settings)
    tokens = np.argsort(-logits, kind="stable")
    if settings["temperature"] == 0:
        return tokens[:1], np.ones(1)
    if settings["top_k"]:
        tokens = tokens[: settings["top_k"]]
    if settings["top_p"] < 1:
        reached = np.searchsorted(softmax(logits[tokens]).cumsum(), np.float32(settings["top_p"]))
        tokens = tokens[: reached + 1]
    odds = softmax(logits[tokens])
    tokens = tokens[odds >= np.float32(settings["min_p"]) * odds[0]]
    return tokens, softmax(logits[tokens] / np.float32(settings["temperature"]))


def _mix(x):
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def pick(logits, history, settings):
    """An exponential race: each token's clock runs at its probability, and the first wins."""
    tokens, odds = distribution(logits, history, settings)
    key = _mix(np.array([settings["seed"]], np.uint64))
    for value in (np.array([len(history)]), tokens):
        key = _mix(key + (value.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))
    uniform = ((key >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52
    return int(tokens[np.argmax(odds / -np.log(uniform))])
