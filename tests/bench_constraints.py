"""Times a whole mask for every token of some answers, on the real Qwen3.5 vocabulary.

Each answer starts with a new matcher, so nothing is known from an earlier one.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tokenizer_models
from chat_tokens import spelled
from constraint_tools import JSON_CALLS, TAG_CALLS, TURN, json_call, record, tags_call, tool
from pydantic_models import INSTANCES
from test_gbnf import JSON

ROOT = Path(__file__).resolve().parent.parent
DRIVER = Path(os.environ.get("SANKAN_BUILD", ROOT / "build")) / "tests/match_constraint"
PROSE = " ".join((ROOT / "LICENSE").read_text().split())
CODE = (ROOT / "tests/constraint_tools.py").read_text().replace("parameter", "p").replace("«", "")
STRING = {"type": "string"}
SENTENCES = r'root ::= ([A-Z] [a-z ]{5,60} [.!?] "\n"){10}'
ACCOUNT = {
    "name": STRING | {"pattern": "^[A-Za-zÀ-ÿ' -]{1,40}$"},
    "user": STRING | {"pattern": r"^\w{3,16}$"},
    "slug": STRING | {"pattern": "^[a-z0-9-]+$", "maxLength": 40},
}
WORDS = STRING | {"pattern": "^[a-z]+( [a-z]+)*$", "maxLength": 100}


def sentence(rng, size):
    start = rng.randrange(len(PROSE) - size)
    return PROSE[start : start + size]


def hundred_tools(rng):
    """Tools as agents offer them, and calls of twenty."""
    words = sorted({word for word in PROSE.split() if word.isalpha() and word.islower()})
    kinds = [
        (STRING, lambda: CODE[rng.randrange(999) :][:300]),
        (STRING | {"maxLength": 2000}, lambda: sentence(rng, 200)),
        ({"type": ["string", "null"]}, lambda: sentence(rng, 40)),
        ({"type": "integer", "exclusiveMinimum": 0, "maximum": 2**53 - 1}, lambda: 120),
        ({"type": "boolean"}, lambda: True),
        ({"enum": ["content", "files", "count"]}, lambda: "files"),
        (
            {"type": "array", "items": record(text=STRING)},
            lambda: [{"text": sentence(rng, 60)}] * 2,
        ),
    ]
    tools, calls = [], []
    for _ in range(100):
        name = "_".join(rng.sample(words, 3))
        chosen = {key: rng.choice(kinds) for key in rng.sample(words, 6)}
        tools.append(tool(name, record(**{key: kind[0] for key, kind in chosen.items()})))
        calls.append((name, {key: kind[1]() for key, kind in chosen.items()}))
    return tools, calls[:20]


def workloads():
    """Each is a list of requests with their answers."""
    rng = random.Random(0)
    rows = [{"id": i, "title": sentence(rng, 30), "text": sentence(rng, 300)} for i in range(20)]
    table = [json.dumps({"rows": rows}, indent=2)]
    row = record(
        id={"type": "integer"}, title=STRING | {"maxLength": 30}, text=STRING | {"maxLength": 300}
    )
    tools, calls = hundred_tools(rng)
    words = [word for word in PROSE.split() if word.isalpha()]
    letters = " ".join(words)

    def phrase(size, gap=" "):
        return gap.join(rng.choices(words, k=size)).lower()[:size].strip(gap)

    sentences = "".join(f"{phrase(rng.randint(30, 61)).capitalize()}.\n" for _ in range(10))
    accounts = [
        {"name": phrase(30).title(), "user": phrase(12, "_"), "slug": phrase(35, "-")}
        for _ in range(10)
    ]
    phrases = [phrase(rng.randint(60, 100)) for _ in range(10)]
    return {
        "JSON mode": [({"schema": '{"type": "object"}'}, table)],
        "strings with maxLength": [({"schema": json.dumps(record(rows={"items": row}))}, table)],
        "Pydantic: formats, patterns, unions": [
            ({"schema": json.dumps(item.model_json_schema())}, [item.model_dump_json(indent=2)])
            for item in INSTANCES
        ],
        "GBNF for JSON": [({"grammar": JSON}, [json.dumps([list(r.values()) for r in rows])])],
        "GBNF `[a-zA-Z ]{1,300}`": [({"grammar": "root ::= [a-zA-Z ]{1,300}"}, [letters[:300]])],
        'GBNF `([A-Z] [a-z ]{5,60} [.!?] "\\n"){10}`': [({"grammar": SENTENCES}, [sentences])],
        "short patterns with counts": [
            ({"schema": json.dumps({"items": record(**ACCOUNT)})}, [json.dumps(accounts)])
        ],
        "a pattern of words, with maxLength": [
            ({"schema": json.dumps({"items": WORDS})}, [json.dumps(phrases)])
        ],
        "100 strict tools, tags": [
            (
                {"tools": tools, "syntax": TAG_CALLS},
                [f"{sentence(rng, 60)}\n\n{tags_call(*c)}" for c in calls],
            )
        ],
        "100 strict tools, JSON": [
            ({"tools": tools, "syntax": JSON_CALLS}, [json_call(*call) for call in calls])
        ],
    }


def run(model, tokenizer, requests, **options):
    lines = ""
    for request, texts in requests:
        documents = [tokenizer.encode(spelled(text)).ids for text in texts]
        lines += json.dumps(request | options | {"documents": documents, "start": TURN}) + "\n"
    done = subprocess.run([DRIVER, model], input=lines.encode(), capture_output=True, check=True)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    for answer in answers:
        assert "error" not in answer, answer["error"]
        assert all(answer["accepted"])
    return answers


def report(model, tokenizer):
    print("| Constraint | Tokens | Mean, µs | 99th percentile, µs | Worst, µs | Compiling, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, requests in workloads().items():
        answers = run(model, tokenizer, requests, timed=True)
        times = 1e6 * np.concatenate([answer["mask_seconds"] for answer in answers])
        compiling = 1e3 * max(answer["compile_seconds"] for answer in answers)
        figures = f"{times.mean():.0f} | {np.percentile(times, 99):.0f} | {times.max():.0f}"
        print(f"| {name} | {len(times)} | {figures} | {compiling:.1f} |")
    print(f"Indexing the vocabulary: {1e3 * answers[0]['index_seconds']:.0f} ms", file=sys.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        real = tokenizer_models.real_qwen35()
        report(tokenizer_models.write_gguf(Path(folder) / "qwen35.gguf", real, "qwen35"), real)
