"""The whole server on the Vulkan back end."""

import pytest
from gpus import REAL, SMALL, environment, needs, spy

pytestmark = needs("vulkan")


@pytest.fixture
def start(launch, program, make_model):
    command = (program, "serve", "-m", make_model(*SMALL.split()), "--port", 0, "-t", 1, "-c", 2048)
    return lambda *options, env: launch(*command, "--device", "vulkan", *options, env=env)


def test_drafting_and_prefix_reuse(start):
    server = start("--spec", "lookup", "--draft-tokens", 3, env=environment("vulkan"))
    plain = start("--spec", "off", env=environment("vulkan"))
    # With a choice of two tokens, what came before is sometimes a good guess and sometimes not.
    request = {
        "prompt": [300 + i * i // 7 % 2 for i in range(150)],
        "logit_bias": [[300, 100], [301, 100]],
        "temperature": 1,
        "seed": 1,
        "n_predict": 40,
        "return_tokens": True,
    }
    first = server.ask("/completion", request)
    assert first["tokens"] == plain.ask("/completion", request)["tokens"]
    assert 0 < first["timings"]["draft_n_accepted"] < first["timings"]["draft_n"]

    longer = request | {"prompt": request["prompt"] + first["tokens"] + [301] * 5}
    second = server.ask("/completion", longer)
    assert second["timings"]["cache_n"] >= 150 + 39
    assert second["tokens"] == plain.ask("/completion", longer)["tokens"]


@pytest.mark.skipif(bool(REAL), reason="needs lavapipe")
def test_a_lost_device_fails_this_request_and_later_ones(start):
    server = start(env=spy(lost_at=20))
    for _ in range(2):
        response = server.send(
            "/completion", {"prompt": "the", "n_predict": 40, "ignore_eos": True}
        )
        assert response.status == 500
        assert "the GPU was lost" in response.json["error"]["message"]
