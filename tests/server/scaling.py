"""What ten times the input costs a server, in CPU time. Prints a Markdown table.

The model is tiny, so that the work around it shows. Most requests only count tokens or apply the
template, and so compute nothing.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from conftest import BUILD, ROOT
from engine_models import HYBRID, noise, words, write_model
from pictures import png
from synth.tower import write_tower
from tiny_towers import SHAPES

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
from .serving import Server

N_ROUNDS = 5
# Ten times the data fits the processor's caches less well, and sorting adds a logarithm.
MAX_RATIO = 20
STRING = {"type": "string"}
DIRECT = {"enable_thinking": False, "temperature": 0}
fresh = itertools.count()


@dataclass
class Work:
    name: str
    n: int  # the smaller size
    request: Callable  # from a size, to a path and a body
    prepare: Callable = lambda server, n: None


def counted(path, **fields):
    """Read in full, with nothing computed."""
    routes = {CHAT: "/apply-template", RESPONSES: f"{path}/input_tokens"}
    return routes.get(path, f"{path}/count_tokens"), body_for(path, **fields)


def history(path, messages):
    return counted(path, **{"input" if path == RESPONSES else "messages": messages})


def turns(path, n):
    pair = [{"role": "assistant", "content": "Yes."}, user(words(0, 8))]
    return history(path, [user("Hi"), *pair * (n // 2)])


def calls(path, n):
    """One turn with many calls, whose results come in the opposite order."""
    ids = [f"call_{i}" for i in range(n)]
    function = {"name": "f", "arguments": "{}"}
    if path == CHAT:
        made = [{"id": i, "type": "function", "function": function} for i in ids]
        rest = [{"role": "assistant", "content": "", "tool_calls": made}]
        rest += [{"role": "tool", "tool_call_id": i, "content": "ok"} for i in ids[::-1]]
    elif path == RESPONSES:
        rest = [{"type": "function_call", "call_id": i} | function for i in ids]
        rest += [{"type": "function_call_output", "call_id": i, "output": "ok"} for i in ids[::-1]]
    else:
        made = [{"type": "tool_use", "id": i, "name": "f", "input": {}} for i in ids]
        results = [{"type": "tool_result", "tool_use_id": i, "content": "ok"} for i in ids[::-1]]
        rest = [{"role": "assistant", "content": made}, user(results)]
    return history(path, [user("Hi"), *rest])


def parts(path, n):
    kind = "input_text" if path == RESPONSES else "text"
    return history(path, [user([{"type": kind, "text": words(0, 8)}] * n)])


def systems(path, n):
    return history(path, [*[{"role": "system", "content": words(0, 8)}] * n, user("Hi")])


def tools(n):
    return [tool(f"tool_{i}", **{f"path_{i}": STRING}) for i in range(n)]


def deferred_tools(n):
    path, body = counted(MESSAGES, tools=tools(n))
    found = [{"type": "tool_reference", "tool_name": t["name"]} for t in body["tools"]]
    body["tools"] = [t | {"defer_loading": True} for t in body["tools"]]
    body["messages"] = [user([{"type": "tool_result", "tool_use_id": "1", "content": found}])]
    body["messages"].insert(0, user("Hi"))
    return path, body


def forced_tools(n):
    """With a template that leaves the tools out, so that the model reads none."""
    unseen = {"chat_template_kwargs": {"hide_tools": True}}
    return CHAT, body_for(CHAT, tools=tools(n), limit=40, tool_choice="required", **DIRECT | unseen)


def constrained(schema):
    return CHAT, body_for(CHAT, limit=8, **DIRECT | schema_fields(CHAT, schema))


def properties(n, required):
    names = [f"p{i}" for i in range(n)]
    schema = {"type": "object", "properties": dict.fromkeys(names, STRING)}
    return constrained(schema | {"required": names if required else []})


def definitions(n):
    named = {f"d{i}": {"const": f"v{i}"} for i in range(n)}
    return constrained({"$defs": named, "anyOf": [{"$ref": f"#/$defs/{d}"} for d in named]})


def variants(n, keyword):
    tagged = ({"properties": {"kind": {"const": f"v{i}"}}, "required": ["kind"]} for i in range(n))
    return constrained({keyword: [variant | {"type": "object"} for variant in tagged]})


def rules(n):
    lines = ["root ::= " + " | ".join(f"r{i}" for i in range(n))]
    lines += [f'r{i} ::= "v{i}."' for i in range(n)]
    return CHAT, body_for(CHAT, limit=8, grammar="\n".join(lines), **DIRECT)


def stops(n, size):
    """The reply is all one letter, so each string nearly matches all the time."""
    near = ["a" * (size - 2) + f"{i:02}" for i in range(n)]
    return CHAT, body_for(CHAT, limit=300, stop=near, grammar='root ::= "a"{9999}', **DIRECT)


def images(n, side=32):
    files = [png(side, side, next(fresh)) for _ in range(n)]
    return MESSAGES, body_for(MESSAGES, [image_part(MESSAGES, f) for f in files], limit=1)


def counted_images(n):
    return f"{MESSAGES}/count_tokens", images(n)[1]


def completion(tokens):
    return "/completion", {"prompt": tokens, "n_predict": 1}


def keep_conversations(server, n):
    server.ask("/slots/0?action=erase", {})
    for _ in range(n):
        server.ask(*completion(noise(next(fresh), 70)))


def by_protocol(name, n, request, paths=PROTOCOLS):
    return [Work(f"{name}, `{p}`", n, lambda n, p=p: request(p, n)) for p in paths]


WORKS = [
    *by_protocol("messages", 2000, turns),
    *by_protocol("calls and results", 1000, calls),
    *by_protocol("parts of a message", 2000, parts),
    *by_protocol("system messages", 2000, systems, [CHAT, RESPONSES]),
    *by_protocol("tools", 1000, lambda path, n: counted(path, tools=tools(n))),
    Work("deferred tools, all found", 1000, deferred_tools),
    Work("tools, with a forced call", 200, forced_tools),
    Work("schema: required properties", 500, lambda n: properties(n, True)),
    Work("schema: optional properties", 500, lambda n: properties(n, False)),
    Work("schema: values of an enum", 2000, lambda n: constrained({"enum": [*map(str, range(n))]})),
    Work("schema: definitions", 500, definitions),
    Work("schema: `anyOf` objects", 200, lambda n: variants(n, "anyOf")),
    Work("schema: `oneOf` objects", 200, lambda n: variants(n, "oneOf")),
    Work("grammar: rules", 1000, rules),
    Work("stop strings", 6, lambda n: stops(n, 1000)),
    Work("bytes of 64 stop strings", 100, lambda n: stops(64, n)),
    Work("words of a prompt", 100_000, lambda n: counted(MESSAGES, text=words(0, n))),
    Work(
        "tokens of a cached prompt",
        3000,
        lambda n: completion(noise(0, n)),
        lambda server, n: server.ask(*completion(noise(0, n))),
    ),
    Work(
        "cached conversations", 25, lambda n: completion(noise(next(fresh), 70)), keep_conversations
    ),
    Work("images, counted", 400, counted_images),
    Work("images, read", 20, images),
    Work("pixels of an image", 400_000, lambda n: images(1, int(n**0.5))),
]


def cpu_seconds(server):
    """Linux's clock of another process, which includes its threads that have ended."""
    return time.clock_gettime(~server.process.pid << 3 | 2)


def cost(server, work, n):
    work.prepare(server, n)
    times = []
    for _ in range(N_ROUNDS):
        path, body = work.request(n)
        data = json.dumps(body).encode()
        start = cpu_seconds(server)
        server.ask(path, data)
        times.append(cpu_seconds(server) - start)
    return statistics.median(times)


def start_server(folder):
    model, tower, template = folder / "model.gguf", folder / "tower.gguf", folder / "chat.jinja"
    write_model(model, HYBRID)
    write_tower(tower, SHAPES["tiny"], "F32")
    usual = (ROOT / "tests/chat_template.jinja").read_text()
    template.write_text("{% set tools = [] if hide_tools else tools %}\n" + usual)
    options = ["--mmproj", tower, "--image-min-tokens", 1, "--image-max-tokens", 16, "-c", 32768]
    options += ["--chat-template-file", template, "--port", 0, "-t", 1, "--device", "cpu"]
    return Server([BUILD / "sankan", "serve", "-m", model, *options], folder / "server")


def report(server, works):
    """Gives the names of what grows too fast."""
    print("| Input | Sizes | CPU time, ms | Ratio |\n|---|--:|--:|--:|")
    for work in works:
        small, large = (cost(server, work, n) for n in (work.n, 10 * work.n))
        sizes, times = f"{work.n:,}, {10 * work.n:,}", f"{small * 1e3:.1f}, {large * 1e3:.1f}"
        print(f"| {work.name} | {sizes} | {times} | {large / small:.1f} |", flush=True)
        if large > MAX_RATIO * small:
            yield work.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only the rows that have it")
    word = parser.parse_args().word
    with tempfile.TemporaryDirectory() as folder:
        server = start_server(Path(folder))
        try:
            steep = list(report(server, [work for work in WORKS if word in work.name]))
        finally:
            server.stop()
    if steep:
        sys.exit(f"Over {MAX_RATIO} times the cost: {'; '.join(steep)}")


if __name__ == "__main__":
    main()
