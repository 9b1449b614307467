"""Random conversations, with the replies that a cold engine gives them."""

from engine_models import raw

LONGEST_PROMPT = 300


class Workload:
    """Rounds of requests that continue, edit and repeat earlier ones, and are sometimes cut off."""

    def __init__(self, rng, run_rounds, model, kv_type=None, n_rounds=6):
        self.rounds, self.replies = [], []
        histories = [rng.choices(range(400), k=100)]
        for _ in range(n_rounds):
            requests = [_request(rng, histories) for _ in range(rng.randint(2, 6))]
            alone = [[r | {"no_cache": True, "cancel_after": -1}] for r in requests]
            replies = [batch[0]["tokens"] for batch in run_rounds(model, alone, kv_type=kv_type)]
            histories += [r["tokens"] + reply for r, reply in zip(requests, replies, strict=True)]
            self.rounds.append(requests)
            self.replies.append(replies)

    def check(self, results):
        for batch, replies in zip(results, self.replies, strict=True):
            for result, reply in zip(batch, replies, strict=False):
                n = len(result["tokens"]) if result["reason"] == "cancelled" else None
                assert result["tokens"] == reply[:n]
        assert any(result.get("n_cached") for batch in results for result in batch)


def _request(rng, histories):
    history = rng.choice(histories[-8:])
    size = len(history)
    kept = rng.choice([size, size, size, max(size - 9, 0), rng.randrange(size), size // 64 * 64, 0])
    added = rng.choices(range(400), k=rng.choice([1, 20, 64, 90]))
    return raw(
        (history[:kept] + added)[:LONGEST_PROMPT],
        seed=rng.getrandbits(32),
        max_tokens=rng.choice([1, 8, 8, 70]),
        cancel_after=rng.choice([-1, -1, -1, 1, 3]),
        no_cache=rng.random() < 0.1,
    )
