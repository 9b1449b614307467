"""Writes a folder of what `tools/bench.py interfaces` sends, from the tests' own makers.

The model has the real Qwen3.5 vocabulary and next to no layers. The images are synthetic.
"""

import json
import random
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools"))

import numpy as np
from bench_constraints import hundred_tools
from conftest import ROOT
from pictures import drawing, exif, fitted, saved
from PIL import Image
from pydantic_models import Owner
from server.protocols import (
    CHAT,
    MESSAGES,
    PROTOCOLS,
    RESPONSES,
    body_for,
    image_part,
    schema_fields,
    user,
)
from synth import model, vocabulary
from synth.packings import PACKINGS
from synth.shapes import SHAPES
from synth.tower import TOWER_SHAPES, write_tower
from tokenizer_models import real_qwen35
from tokenizers.decoders import ByteLevel

IMAGE_TOKENS = 64
GRAMMAR = r"""
root   ::= "{" ws (string ":" ws value ("," ws string ":" ws value)*)? "}" ws
value  ::= root | "[" ws (value ("," ws value)*)? "]" ws | string | "-"? [0-9]{1,15} ws | "null" ws
string ::= "\"" ([^"\\\x00-\x1F] | "\\" ["\\bfnrt])* "\"" ws
ws     ::= [ \n]{0,20}
"""
SOURCES = "".join(path.read_text() for path in sorted((ROOT / "src").rglob("*.[ch]")))


def write_model(folder):
    shape = replace(SHAPES["tiny"], vocab=SHAPES["27b"].vocab, embd=256, ffn=256, hadamard_block=0)
    shape = replace(shape, heads=1, kv_heads=1, k_heads=1, v_heads=2)
    real = real_qwen35()
    real.decoder = ByteLevel()
    real.save(str(folder / "tokenizer.json"), pretty=False)
    ids, merges = real.get_vocab(), json.loads(real.to_str())["model"]["merges"]
    padding = vocabulary.metadata(shape)["tokenizer.ggml.tokens"][len(ids) :]
    words = {
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get) + padding,
        "tokenizer.ggml.merges": [" ".join(merge) for merge in merges],
    }
    model.write(folder / "model.gguf", shape, PACKINGS["PTQ1_0"], 128, 0, False, words)
    tower = replace(TOWER_SHAPES["tiny"], blocks=1, output_width=shape.embd)
    write_tower(folder / "tower.gguf", tower, "Q8_0")


def photo(width, height):
    """Smooth shapes and a sensor's grain, which compress about as a photograph does."""
    shapes = Image.fromarray(drawing(width // 12, height // 12)).resize((width, height))
    grain = np.random.default_rng(0).integers(0, 12, (height, width, 1), np.uint8)
    return np.minimum(np.asarray(shapes), 243) + grain


def images():
    screen = Image.fromarray(drawing(640, 360) & 0xC0)
    return {
        "small.jpg": saved(photo(640, 480), "JPEG", quality=90),
        "photo.jpg": saved(photo(4032, 3024), "JPEG", quality=90, exif=exif(6)),
        "screen.png": saved(screen.resize((2560, 1440), Image.Resampling.NEAREST)),
        "photo.webp": saved(photo(1600, 1200), "WEBP", method=1),
    }


def step(path, key, text):
    """An agent's call, and its result."""
    function = {"name": "read", "arguments": json.dumps({"path": key})}
    if path == CHAT:
        call = {"id": key, "type": "function", "function": function}
        result = {"role": "tool", "tool_call_id": key, "content": text}
        return [{"role": "assistant", "content": "", "tool_calls": [call]}, result]
    if path == RESPONSES:
        result = {"type": "function_call_output", "call_id": key, "output": text}
        return [{"type": "function_call", "call_id": key} | function, result]
    use = {"type": "tool_use", "id": key, "name": "read", "input": {"path": key}}
    result = {"type": "tool_result", "tool_use_id": key, "content": text}
    return [{"role": "assistant", "content": [use]}, user([result])]


def history(path, messages):
    return {"input" if path == RESPONSES else "messages": messages}


def agent(path, n_steps):
    messages = [user("Read the sources.")]
    for i in range(n_steps):
        messages += step(path, f"part_{i}", SOURCES[600 * i :][:600])
    return history(path, messages)


def requests(path, files):
    """Each asks for one token, with no reasoning."""
    tools = [tool["function"] for tool in hundred_tools(random.Random(0))[0]]
    forms = {"type": "object", "properties": {tool["name"]: tool["parameters"] for tool in tools}}
    forced = {"type": "any"} if path == MESSAGES else "required"
    members = {
        "short": {},
        "long": agent(path, 150),
        "longest": agent(path, 1000),
        "small schema": schema_fields(path, Owner.model_json_schema()),
        "large schema": schema_fields(path, forms),
        "tools": {"tools": tools, "tool_choice": forced},
    }
    members |= {"grammar": {"grammar": GRAMMAR}} if path == CHAT else {}
    members |= {name: history(path, [user([image_part(path, f)])]) for name, f in files.items()}
    usual = {"limit": 1, "enable_thinking": False, "seed": 1}
    return {
        name: body_for(path, tools=given.pop("tools", ()), **usual) | given
        for name, given in members.items()
    }


def main(folder):
    folder.mkdir(exist_ok=True)
    write_model(folder)
    files, sizes = images(), {}
    for name, file in files.items():
        (folder / name).write_bytes(file)
        sizes[name] = fitted(*Image.open(folder / name).size, IMAGE_TOKENS, IMAGE_TOKENS)
    inputs = {
        "text": SOURCES[:1_000_000],
        "image_tokens": IMAGE_TOKENS,
        "image_sizes": sizes,
        "requests": {path: requests(path, files) for path in PROTOCOLS},
    }
    (folder / "inputs.json").write_text(json.dumps(inputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
