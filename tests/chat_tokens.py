"""The tokens of drivers/chat_vocabulary.h. In the tests' texts «think» is the token <think>."""

import re

SPECIALS = "|endoftext| |im_start| |im_end| think /think tool_call /tool_call".split()
SPECIALS += ["tool_response", "/tool_response"]


def spelled(text):
    return text.replace("«", "<").replace("»", ">")


def decode(tokens):
    return b"".join(
        bytes([token]) if token < 256 else f"«{SPECIALS[token - 256]}»".encode() for token in tokens
    ).decode(errors="replace")


def encode(text, rng=None):
    """(tokens, pieces): a token for each byte, or with `rng` for runs of random length."""
    tokens, pieces = [], []
    for i, part in enumerate(re.split("«(.*?)»", text)):
        rest = part.encode(errors="surrogateescape")
        if i % 2:
            tokens.append(256 + SPECIALS.index(part))
        elif not rng:
            tokens += rest
        while rng and rest and not i % 2:
            size = rng.choice([1, 2, 3, 5, 8, 1000])
            tokens.append(256 + len(SPECIALS) + len(pieces))
            pieces.append(rest[:size].hex())
            rest = rest[size:]
    return tokens, pieces
