"""Text, constraints and images through each interface, on a model too small to hide their cost."""

import hashlib
import json
import time
from collections.abc import Iterator
from functools import partial

from .interfaces import CHAT, PROTOCOLS, Interfaces, Way, interfaces, race, schema_of, timed
from .programs import Setup, run
from .report import Spread
from .serving import Body

N_STREAMED = 300


def replies(setup: Setup) -> Iterator[Spread]:
    with interfaces(setup) as each:

        def steps(n: int) -> float:
            options = "-p", 0, "-n", n, "-r", 1, "-o", "json"
            (row,) = json.loads(run(*setup.command_line("bench", each.inputs.model, *options)))
            return n / row["avg_ts"]

        ways = {"CLI": each.run("-p", "Hi", "-n", 1)} | each.chats("short")
        ways |= each.completions("short")
        yield race("a reply of one token", ways, "one step", lambda: steps(16) / 16)

        more: Body = {"max_tokens": N_STREAMED, "ignore_eos": True, "stream": True}
        more["max_output_tokens"] = N_STREAMED
        ways = {"CLI": each.run("-p", "Hi", "-n", N_STREAMED, "--ignore-eos")}
        ways |= each.chats("short", **more) | each.completions("short", **more)
        yield race(f"{N_STREAMED} tokens, streamed", ways, "the steps", partial(steps, N_STREAMED))


def tokens(setup: Setup) -> Iterator[Spread]:
    from .libraries import kept_tokenizer

    with interfaces(setup) as each:
        theirs, whole = kept_tokenizer(each.inputs.folder), each.inputs.text
        for label, text in ("1 kB", whole[:1000]), ("1 MB", whole):
            ways = {
                "CLI": each.cli("tokenize", "-m", each.inputs.model, stdin=text),
                "Native": each.http("/tokenize", {"content": text}),
                "Python": timed(each.python.tokenize, text),
            }
            yield race(f"tokenizing {label}", ways, "tokenizers", timed(theirs.encode, text))
        ids = each.python.tokenize(whole)
        ways = {
            "Native": each.http("/detokenize", {"tokens": ids}),
            "Python": timed(each.python.detokenize, ids),
        }
        yield race("detokenizing 1 MB", ways, "tokenizers", timed(theirs.decode, ids))


def variables_of(body: Body) -> Body:
    """Templates take a call's arguments as an object."""
    messages = json.loads(json.dumps(body["messages"]))
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return {"messages": messages, "add_generation_prompt": True, "enable_thinking": False}


def prompt_ways(each: Interfaces, name: str) -> Iterator[Spread]:
    from .libraries import compile_template, kept_tokenizer

    template, body = each.setup.template, each.inputs.requests[CHAT][name]
    render, variables = compile_template(template), variables_of(body)
    encode, messages = kept_tokenizer(each.inputs.folder).encode, body["messages"]
    size = f"{len(messages):,} message{'s' * (len(messages) > 1)}"
    ways = {
        "CLI": each.cli("template", template, stdin=json.dumps(variables)),
        "Native": each.http("/apply-template", body),
    }
    yield race(f"template, {size}", ways, "Jinja2", timed(render, variables))

    options = "-m", each.inputs.model, "--chat", "--chat-template-file", template
    ways = {"CLI": each.cli("tokenize", *options, stdin=json.dumps(messages))}
    for column, ending in ("Responses", "input_tokens"), ("Messages", "count_tokens"):
        route = PROTOCOLS[column]
        ways[column] = each.http(f"{route}/{ending}", each.inputs.requests[route][name])
    ways["Python"] = timed(each.python.tokenize_chat, messages)
    both = timed(lambda: encode(render(variables)))
    yield race(f"template and tokens, {size}", ways, "Jinja2, tokenizers", both)


def prompts(setup: Setup) -> Iterator[Spread]:
    with interfaces(setup) as each:
        yield from prompt_ways(each, "short")
        yield from prompt_ways(each, "longest")
        messages = each.inputs.requests[CHAT]["long"]["messages"]
        ids = each.python.tokenize_chat(messages, reasoning_effort="off")
        ways = each.chats("long") | each.completions("long")
        bare = timed(each.python.complete, ids, max_tokens=1)
        yield race(f"a token after {round(len(ids), -3):,} cached", ways, "given as ids", bare)


def constraints(setup: Setup) -> Iterator[Spread]:
    from .libraries import first_mask, index_vocabulary

    with interfaces(setup) as each:
        bodies, start = each.inputs.requests[CHAT], time.perf_counter()
        index = index_vocabulary(each.inputs.folder)
        indexing, first = time.perf_counter() - start, {}
        for column in "Chat", "Python":
            each.chats("short")[column]()
            first[column] = each.chats("grammar")[column]()
        yield Spread("a model's first constraint", first, "llguidance", indexing)

        for name, label in [
            ("grammar", "GBNF for JSON"),
            ("small schema", "a Pydantic schema"),
            ("large schema", "a schema of 700 properties"),
        ]:
            schema = schema_of(bodies[name])
            given = ("-j", json.dumps(schema)) if schema else ("--grammar", bodies[name]["grammar"])
            ways = {"CLI": each.run("-p", "Hi", "-n", 1, *given)}
            ways |= each.chats(name) | each.completions(name)
            theirs = timed(first_mask, index, schema or given[1])
            yield race(f"a token under {label}", ways, "llguidance", theirs)

        any_call = {"anyOf": [tool["function"]["parameters"] for tool in bodies["tools"]["tools"]]}
        theirs = timed(first_mask, index, any_call)
        yield race("a token of a call, of 100 tools", each.chats("tools"), "llguidance", theirs)


def images(setup: Setup) -> Iterator[Spread]:
    from PIL import Image

    from .libraries import read_image

    with interfaces(setup) as each:

        def in_python(image: object, no_cache: bool) -> dict[str, Way]:
            message = {"role": "user", "content": [{"type": "image", "image": image}]}
            chat = partial(each.python.chat, [message], max_tokens=1, reasoning_effort="off")
            return {"Python": timed(chat, no_cache=no_cache)}

        for name, size in each.inputs.image_sizes.items():
            path = each.inputs.folder / name
            file, image = path.read_bytes(), Image.open(path)
            label = f"{image.width}×{image.height} {image.format}, {len(file) / 1e6:.1f} MB"
            ways = {"CLI": each.run("--image", path, "-p", "Hi", "-n", 1)}
            ways |= each.chats(name, cache_prompt=False) | in_python(path, no_cache=True)
            yield race(f"a token after a {label}", ways, "Pillow", timed(read_image, file, size))
            if name == "photo.jpg":
                ways = each.chats(name) | in_python(path, no_cache=False)
                yield race("the same, cached", ways, "its SHA-256", timed(hashlib.sha256, file))
