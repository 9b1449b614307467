"""Small chat models for the tests of the engine and the commands."""

from pathlib import Path

TEMPLATE = Path(__file__).with_name("chat_template.jinja")
_CHAT = ("--ascii", "--chat-template", TEMPLATE, "--embd", 256, "--ffn", 256, "--heads", 2)

# Arguments for the make_model fixture.
HYBRID = (*_CHAT, "--kv-heads", 1, "--k-heads", 1, "--v-heads", 2, "--hadamard-block", 128)
DENSE = (*_CHAT, "--kv-heads", 1, "--shape", "tiny-dense", "--layers", 2)
