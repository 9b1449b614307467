"""Seeded conversations in the three chat protocols, with images, tools, schemas and grammars."""

import random

from engine_models import words
from pictures import png

from .protocols import (
    CHAT,
    MESSAGES,
    PROTOCOLS,
    RESPONSES,
    body_for,
    image_part,
    schema_fields,
    tool,
    user,
)

FEATURES = ("text", "images", "tools", "schema", "grammar")


def _properties(draw):
    kinds = [
        {"type": "string", "maxLength": draw.randrange(1, 9)},
        {"type": "integer", "minimum": 0, "maximum": draw.randrange(1, 999)},
        {"type": "array", "items": {"enum": ["tea", "rain"]}, "maxItems": 2},
    ]
    return {f"p{draw.randrange(99)}": draw.choice(kinds) for _ in range(2)}


def _settings(draw, path, feature):
    tools, more = [], {"seed": draw.randrange(1 << 30), "temperature": draw.choice([0, 0.7, 1])}
    if feature == "tools":
        tools = [tool(f"t{i}", **_properties(draw)) for i in range(draw.randrange(1, 4))]
        more["tool_choice"] = {"type": "any"} if path == MESSAGES else "required"
    elif feature == "schema":
        properties = _properties(draw)
        schema = {"properties": properties, "required": list(properties), "type": "object"}
        more |= schema_fields(path, schema)
    elif feature == "grammar":
        more["grammar"] = f"root ::= [a-z ]{{1,{draw.randrange(9, 300)}}}"
    if draw.random() < 0.6:
        more["enable_thinking"] = False
    return body_for(path, tools=tools, limit=draw.randrange(16, 80), **more)


class Talk:
    """Each turn's request holds the replies to the earlier ones. Talks share system prompts."""

    def __init__(self, seed):
        self.seed, self.draw = seed, random.Random(seed)
        self.feature = FEATURES[seed % len(FEATURES)]
        self.path = CHAT if self.feature == "grammar" else PROTOCOLS[seed % len(PROTOCOLS)]
        self.settings = _settings(self.draw, self.path, self.feature)
        self.system = words(self.draw.randrange(4), 30)
        self.turns = []  # (request, reply)

    def _question(self):
        text = words(self.draw.random(), self.draw.choice([3, 10, 60]))
        if self.feature != "images":
            return user(text)
        file = png(self.draw.randrange(32, 130), 64, self.draw.randrange(1 << 30))
        kind = "input_text" if self.path == RESPONSES else "text"
        return user([image_part(self.path, file), {"type": kind, "text": text}])

    def _body(self, messages):
        if self.path == MESSAGES:
            return self.settings | {"system": self.system, "messages": messages}
        key = "messages" if self.path == CHAT else "input"
        return self.settings | {key: [{"role": "system", "content": self.system}, *messages]}

    def record(self, answer):
        """Takes the replies from answer(path, body)."""
        messages = []
        for _ in range(self.draw.randrange(1, 4)):
            messages = [*messages, self._question()]
            body = self._body(messages)
            reply = answer(self.path, body)
            self.turns.append((body, reply))
            messages = [*messages, {"role": "assistant", "content": reply.text or "Done."}]
        return self
