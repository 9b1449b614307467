"""What each fuzzing job starts from, made of the other tests' data.

A job fills its folder with what its program expects there, and returns its seeds."""

import json
from pathlib import Path

import pictures
import test_gbnf
import test_image_files
import test_jinja
import test_reply
import test_schema
from chat_tokens import encode
from constraint_tools import json_call, tags_call, tool
from container_models import small
from engine_models import DENSE, HYBRID, QUESTION, TEMPLATE, write_model
from jinja_generator import VARIABLES, random_template
from mlx_packs import write_pack
from ninfer_files import artifact
from pydantic_models import Owner
from synth.tower import write_tower
from tiny_folders import tiny_folder
from tiny_ggufs import rotated_gguf, tiny_gguf
from tiny_tokenizers import PRE_TOKENIZERS, TEXT, tiny_tokenizer
from tiny_towers import SHAPES

TESTS = Path(__file__).resolve().parent
JOBS = {}  # name: (program, function)


def job(program):
    return lambda function: JOBS.setdefault(function.__name__, (program, function))[1]


def damage(folder, file, head_size=None):
    """Has the `model` program replace this file, or only its start. Returns that as a seed."""
    data = file.read_bytes()
    (folder / "damaged").symlink_to(file.relative_to(folder))
    (folder / "sound").write_bytes(data if head_size else b"")
    return data[: head_size(data)] if head_size else data


def gguf_head(data):
    return data.rindex(b".weight", 0, 1 << 16) + 64


def safetensors_head(data):
    return 8 + int.from_bytes(data[:8], "little")


@job("model")
def gguf(folder):
    tiny_gguf("llama").write(folder / "other")
    other = (folder / "other").read_bytes()
    return [
        damage(folder, rotated_gguf().write(folder / "model"), gguf_head),
        other[: gguf_head(other)],
    ]


@job("model")
def mmproj(folder):
    write_model(folder / "model.gguf", HYBRID)
    (folder / "model").symlink_to("model.gguf")
    write_tower(folder / "model-mmproj.gguf", SHAPES["tiny"], "Q8_0")
    return [damage(folder, folder / "model-mmproj.gguf", gguf_head)]


@job("model")
def safetensors(folder):
    model = tiny_folder("bitnet").write(folder / "model")
    return [damage(folder, model / "model.safetensors", safetensors_head)]


@job("model")
def config(folder):
    model = tiny_folder("qwen3_5").write(folder / "model")
    others = [json.dumps(tiny_folder(name).config) for name in ("llama", "qwen3", "bitnet")]
    return [damage(folder, model / "config.json"), *others]


@job("model")
def mlx(folder):
    return [
        damage(
            folder, write_pack(small(), folder / "model") / "model.safetensors", safetensors_head
        )
    ]


@job("model")
def hadamard(folder):
    return [damage(folder, write_pack(small(), folder / "model") / "hadamard.json")]


def ninfer_seed(folder, dialect):
    def head(data):
        return 32 + int.from_bytes(data[8:16], "little")

    return damage(folder, artifact(small(), dialect).write(folder / "model"), head)


@job("model")
def ninfer2(folder):
    return [ninfer_seed(folder, "pq2")]


@job("model")
def ninfer3(folder):
    return [ninfer_seed(folder, "t5")]


def write_with_tokenizer(folder):
    model = tiny_folder("llama")
    model.files["tokenizer.json"] = tiny_tokenizer("qwen35").to_str()
    return model.write(folder / "model")


@job("model")
def tokenizer(folder):
    damage(folder, write_with_tokenizer(folder) / "tokenizer.json")
    return [tiny_tokenizer(name).to_str() for name in PRE_TOKENIZERS]


@job("text")
def text(folder):
    write_with_tokenizer(folder)
    return [TEXT, "a<think>\u0301<|eot_id|>\u1100\u1161\u11a8", b"\xf0\x9f\x8c \xed\xa0\x80"]


@job("template")
def jinja(folder):
    sources = [*test_jinja.RENDERED, *map(random_template, range(40))]
    chat = {"messages": QUESTION, "tools": test_reply.TOOLS, "add_generation_prompt": True}
    seeds = [f"{source}\0{json.dumps(VARIABLES)}".replace("⏎", "\n") for source in sources]
    return [*seeds, f"{TEMPLATE.read_text()}\0{json.dumps(chat)}"]


@job("constraint")
def schema(folder):
    write_model(folder / "model", DENSE)
    schemas = [Owner.model_json_schema(), *(case[0] for case in test_schema.CASES.values())]
    tools = [json.dumps([tool("f", each)]) for each in schemas[:4]]
    return [f"s{json.dumps(each)}" for each in schemas] + [k + t for k in "tj" for t in tools]


@job("constraint")
def grammar(folder):
    write_model(folder / "model", DENSE)
    return [
        f"g{test_gbnf.JSON}",
        r'groot ::= (a | "é" .){2,5} [^\u0041-\U0001F333]?' + "\na ::= root",
    ]


@job("reply")
def reply(folder):
    (folder / "tools.json").write_text(json.dumps(test_reply.TOOLS))
    arguments = {"s": "é\n", "n": 1, "flag": True, "either": {"a": [None]}, "any": "\\u00e9"}
    calls = [write("f", arguments) for write in (tags_call, json_call)]
    texts = [f"«think»hm«/think»\n\nSo.\n{call}\n{call}«|im_end|»" for call in calls]
    texts += ["a STOP", "«tool_call»\n{: 1}"]
    return [
        bytes([start, *(token % 256 for token in encode(each)[0])])
        for each in texts
        for start in range(5)
    ]


@job("saved")
def saved(folder):
    write_model(folder / "model", HYBRID)
    return []


@job("image")
def image(folder):
    files = [
        pictures.saved(
            pictures.drawing(9, 14, channels=channels), kind, exif=pictures.exif(6), **more
        )
        for kind, channels, more in [
            ("PNG", 4, {}),
            ("JPEG", 3, {}),
            ("JPEG", 3, {"progressive": True}),
            ("WEBP", 4, {}),
            ("WEBP", 3, {"lossless": True}),
        ]
    ]
    # Checksums keep the fuzzer from finding PNG's colour types by itself.
    return [*files, pictures.data_url(files[0]), *test_image_files.VARIANTS.values()]


@job("request")
def request(folder):
    write_model(folder / "model", DENSE)
    lines = [
        line
        for path in sorted(TESTS.glob("server/client-requests/*.jsonl"))
        for line in path.read_text().splitlines()
    ]
    posts = [(each["path"], each["body"]) for each in map(json.loads, lines)]
    # Those are too long to be answered here.
    chat = {"messages": QUESTION, "stream": True, "stop": ["a"], "logprobs": True, "max_tokens": 3}
    posts += [
        ("/chat/completions", chat | {"response_format": {"type": "json_object"}}),
        ("/chat/completions/control", {"id": "a", "action": "reasoning_end"}),
        ("/messages", chat),
        ("/responses", {"input": "why", "store": True, "previous_response_id": None}),
        ("/completions", {"prompt": [1, 2], "logit_bias": {"5": 1}, "logprobs": 2}),
        ("/completion", {"prompt": "a", "n_predict": 2, "grammar": 'root ::= "a"'}),
        ("/apply-template", chat),
        ("/tokenize", {"content": TEXT, "with_pieces": True}),
        ("/detokenize", {"tokens": [1, 200]}),
        (
            "/markdown",
            {"texts": ["# a\n\n| b |\n|---|\n| [c](http://d) $e$ \\(f\\) &amp; |\n\n```c\ng"]},
        ),
    ]
    gets = ["props", "slots", "metrics", "models/bonsai", "responses/a", "page/a.js"]
    return [f"{path[1:]}\n{json.dumps(body)}" for path, body in posts] + gets
