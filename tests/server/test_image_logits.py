"""From an image's file to the reply's log-probabilities, against transformers."""

import numpy as np
import pytest
import seeing_models as seeing
from compare_logits import log_softmax
from conftest import BUILD
from engine_models import TEMPLATE
from pictures import part
from tiny_ggufs import rotated_gguf

from .conftest import SMALL
from .protocols import CHAT

LIMITS = ("--image-min-tokens", seeing.MIN_TOKENS, "--image-max-tokens", seeing.MAX_TOKENS)
EXACT = ("--cpu-tier", "c", "--kv-dtype", "f32", "-c", 256)


def errors(server, name, n_tokens=seeing.N_REPLY_TOKENS):
    """Of the 20 likeliest tokens at each place in the reply."""
    body = {"messages": seeing.messages_of(seeing.CONVERSATIONS[name], part), "temperature": 0}
    body |= {"max_tokens": n_tokens, "logprobs": True, "top_logprobs": 20, "presence_penalty": 0}
    reply = server.ask(CHAT, body | {"reasoning_effort": "none"})
    with np.load(seeing.RECORDING) as recording:
        expected = list(map(log_softmax, recording[name][:n_tokens]))
    return np.array(
        [
            [top["logprob"] - row[top["id"]] for top in token["top_logprobs"]]
            for token, row in zip(reply["choices"][0]["logprobs"]["content"], expected, strict=True)
        ]
    )


@pytest.mark.parametrize("container", ["folder", "rotated GGUF with an mmproj"])
def test_replies_match_transformers(launch, mmproj, tmp_path, container):
    if container == "folder":
        model = [seeing.seeing_folder().write(tmp_path / "model")]
    else:
        model = [rotated_gguf().write(tmp_path / "model.gguf"), "--mmproj", mmproj, "-b", 7]
        model += ["--chat-template-file", TEMPLATE]
    server = launch(BUILD / "sankan", "serve", *SMALL, *LIMITS, *EXACT, "-m", *model)
    for name in seeing.CONVERSATIONS:
        assert np.abs(errors(server, name)).max() < 2e-4, name


def test_the_default_settings_stay_near_transformers(launch, tmp_path):
    model = seeing.seeing_folder().write(tmp_path / "model")
    server = launch(BUILD / "sankan", "serve", *SMALL, *LIMITS, "-c", 256, "-m", model)
    assert np.std([errors(server, name, 1) for name in seeing.CONVERSATIONS]) < 0.1


@pytest.mark.full
def test_the_recording_is_transformers():
    with np.load(seeing.RECORDING) as recording:
        for name, logits in seeing.transformers_replies().items():
            np.testing.assert_allclose(logits, recording[name], atol=1e-4)
