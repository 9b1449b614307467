"""Small chat models, and requests to them, for the tests of the engine and the commands."""

import random
import subprocess
import sys
from pathlib import Path

from cases import MAKE_MODEL

TEMPLATE = Path(__file__).with_name("chat_template.jinja")
_CHAT = ("--ascii", "--chat-template", TEMPLATE, "--embd", 256, "--ffn", 256, "--heads", 2)

# Arguments for the make_model fixture.
HYBRID = (*_CHAT, "--kv-heads", 1, "--k-heads", 1, "--v-heads", 2, "--hadamard-block", 128)
DENSE = (*_CHAT, "--kv-heads", 1, "--shape", "tiny-dense", "--layers", 2)

QUESTION = [{"role": "user", "content": "why"}]


def write_model(path, options):
    subprocess.run([sys.executable, MAKE_MODEL, path, *map(str, options)], check=True)


def noise(seed, n):
    return random.Random(seed).choices(range(400), k=n)


def raw(tokens, **request):
    return {"tokens": tokens, "max_tokens": 12, "ignore_eos": True} | request


def words(seed, n):
    return " ".join(random.Random(seed).choices(["tea", "rain", "Quiz", "42", "sea,"], k=n))
