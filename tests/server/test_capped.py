"""Input far past each limit of docs/limits.md, given to a process with little memory and time.

The time is CPU time, and many times what is needed: it catches only work that runs away.
"""

import platform
import re
import resource
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import part, png, raw_png
from test_jinja import RUNAWAY
from test_schema import doubling
from tiny_folders import tiny_folder
from tiny_ggufs import tiny_gguf
from tiny_tokenizers import tiny_tokenizer

from .conftest import SMALL
from .protocols import CHAT, RESPONSES, body_for, tool, user
from .serving import wait_for
from .soak import holdings

# Sanitizers need much more memory, and they skip what is `long`.
pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="no such cap")]

MIB = 1 << 20
CPU_SECONDS = 20


def cap(pid, memory):
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture
def capped(launch, program, model, mmproj):
    """capped(mib) gives a server that may take so much more memory than it has at the start."""

    def start(mib, *options):
        server = launch(program, "serve", "-m", model, "--mmproj", mmproj, *SMALL, *options)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        cap(server.process.pid, (int(re.search(r"VmData:\s+(\d+)", status)[1]) << 10) + mib * MIB)
        return server

    return start


def chat(*arguments, **fields):
    return CHAT, body_for(CHAT, *arguments, **fields)


def references(n):
    chain = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(n)}
    return {"$defs": chain | {f"d{n}": {}}, "$ref": "#/$defs/d0"}


def chained_rules(n):
    return "root ::= r0 " + " ".join(f"r{i} ::= r{i + 1}" for i in range(n)) + f' r{n} ::= "a"'


def oversized_requests():
    """Each with the status and some words of its refusal."""
    yield ("/tokenize", b" " * (40 * MIB)), 413, "32 MiB"
    yield (CHAT, iter([b" " * MIB] * 129)), 413, "128 MiB"
    yield (CHAT, b'{"messages": [' + b"{}," * 5_000_000 + b"{}]}"), 413, "commas"
    yield (CHAT, b'{"a":' * 100_000), 400, "deep"
    yield ("/tokenize", {"content": "x" * (20 * MIB)}), 400, "4 MiB"
    yield ("/markdown", {"texts": ["*" * (20 * MIB)]}), 400, "texts"
    yield ("/markdown", {"texts": ["*"] * 100_000}), 400, "texts"
    yield ("/v1/completions", {"prompt": ["a"] * 100_000}), 400, "prompt"
    yield chat("x" * (8 * MIB)), 400, "context"
    yield chat(n=10**9), 400, "16"
    yield chat(logprobs=True, top_logprobs=10**9), 400, "20"
    yield chat(stop=["s"] * 100_000), 400, "64"
    yield chat(stop=["s" * (20 * MIB)]), 400, "stop"
    yield chat(tools=[tool("f" * (8 * MIB))]), 400, "4 MiB"
    group = {"type": "namespace", "name": "n" * MIB, "tools": [tool("f")] * 10_000}
    yield (RESPONSES, {"input": "Hi", "tools": [group]}), 400, "256"

    yield chat(json_schema={"description": "d" * (8 * MIB)}), 400, "1 MiB"
    yield chat(json_schema=references(10_000)), 400, "nested"
    yield chat(json_schema={"allOf": [{"minimum": i} for i in range(10_000)]}), 400, "allOf"
    yield chat(json_schema=doubling(30)), 400, "too large"
    yield chat(grammar="root ::= " + '"a" ' * MIB), 400, "1 MiB"
    yield chat(grammar="root ::= " + "(" * 500_000), 400, "nested"
    yield chat(grammar=chained_rules(30_000)), 400, "nested"

    yield chat([part(png(1, 1))] * 20_000), 400, "4096"
    yield chat([part(raw_png((60_000, 60_000), 8, 2, []))]), 400, "pixels"
    yield chat([part(raw_png((100_000, 400), 8, 2, []))]), 400, "200"


def test_requests(capped):
    server = capped(384)
    for request, status, cause in oversized_requests():
        response = server.send(*request)
        assert (response.status, cause in response.text) == (status, True), (cause, response.text)
    assert server.ask(*chat(limit=1))["choices"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have other ways")
def test_the_memory_of_a_large_body_is_given_back(capped):
    server = capped(512)
    before = holdings(server)[0]
    server.ask("/tokenize", {"content": "a", "padding": [{}] * 200_000})
    wait_for(lambda: holdings(server)[0] < before + 16 * MIB)


def test_templates(capped, tmp_path):
    """The question chooses which part of the template runs away."""
    at_run_time = [case for case in RUNAWAY if len(case[0]) < 400]
    branches = (
        f"{{% if messages[-1].content == 'run {i}' %}}{source}{{% endif %}}"
        for i, (source, _) in enumerate(at_run_time)
    )
    (tmp_path / "chat.jinja").write_text("".join(branches) + "{{ messages[-1].content }}")
    server = capped(768, "--chat-template-file", tmp_path / "chat.jinja")
    for i, (_, limit) in enumerate(at_run_time):
        response = server.send("/apply-template", {"messages": [user(f"run {i}")]})
        assert response.status == 400 and limit in response.text, response.text


@pytest.fixture
def refusal(program):
    def run(mib, *arguments):
        done = subprocess.run(
            [program, "run", "-t", "1", "-c", "64", "--device", "cpu", *arguments],
            preexec_fn=lambda: cap(0, mib * MIB),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 1, done.stderr
        return done.stderr.splitlines()[-1]

    return run


def hollow(path, start=b""):
    """A file of 4 GiB that takes no room."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(4 << 30)
    return path


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("config.json", b"{", "limit"),
        ("tokenizer.json", b"{", "limit"),
        ("chat_template.jinja", b"{", "limit"),
        ("model.safetensors", struct.pack("<Q", 1 << 30), "not a safetensors file"),
    ],
)
def test_files_of_a_folder(refusal, tmp_path, name, start, cause):
    model = tiny_folder("qwen3")
    model.files["tokenizer.json"] = tiny_tokenizer("qwen2").to_str()
    folder = model.write(tmp_path / "model")
    hollow(folder / name, start)
    assert cause in refusal(128, "-m", folder, "-p", "a")


@pytest.mark.parametrize(
    "start",
    [
        b"GGUF" + struct.pack("<IQQQcIQ", 3, 0, 1, 1, b"k", 8, 1 << 30),
        b"NINFER\0\2" + struct.pack("<Q", 1 << 30),
    ],
    ids=["gguf", "ninfer"],
)
def test_headers(refusal, tmp_path, start):
    assert "impossible" in refusal(128, "-m", hollow(tmp_path / "model", start), "-p", "a")


@pytest.mark.parametrize("key", ["block_count", "attention.head_count", "feed_forward_length"])
def test_shapes(refusal, tmp_path, key):
    model = tiny_gguf("qwen3")
    model.keys[f"qwen3.{key}"] = 1 << 30
    assert str(1 << 30) in refusal(128, "-m", model.write(tmp_path / "model.gguf"), "-p", "a")


def test_text_files(refusal, model, tmp_path):
    assert "256 MiB" in refusal(384, "-m", model, "-f", hollow(tmp_path / "prompt"))
    (tmp_path / "long").write_text("x" * (65 * MIB))
    assert "limit" in refusal(384, "-m", model, "--raw", "-f", tmp_path / "long")
