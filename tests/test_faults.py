"""Failed allocations, writes and reads; being killed; files that change while in use."""

import json
import os
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from container_models import SMALL, synthetic
from engine_models import QUESTION, TEMPLATE, words
from fault_jobs import Command, Pull, Serve
from fault_sweep import ALLOCATION, CAUSES, INJECTOR, READ, WRITE, complaint
from hub_stand_in import REPO, Hub
from mlx_packs import write_pack
from ninfer_files import artifact
from pictures import drawing, part, png, saved
from synth.tower import TowerShape
from tiny_ggufs import Gguf

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not INJECTOR.exists(), reason="needs glibc, and no sanitizer"),
]

NARROW = "--shape tiny --embd 256 --ffn 256 --heads 2 --kv-heads 1 --k-heads 1 --v-heads 2"
TOWER = TowerShape(1, 128, 128, 16, 256, 6)
SCHEMA = {
    "type": "object",
    "properties": {
        "unit": {"enum": ["c", 1.5]},
        "city": {"type": "string", "pattern": "^[a-z]{2,3}$"},
        "days": {"type": "integer", "minimum": 1, "maximum": 30},
    },
    "required": ["unit", "city", "days"],
}
ENGINE = ("--device", "cpu", "-t", 1, "-c", 2048, "--greedy", "--chat-template-file", TEMPLATE)
ENGINE += ("--image-min-tokens", 1, "--no-thinking", "-n", 24)
WRITERS = ["cache", "attach", "to-gguf", "to-mlx", "to-ninfer", "pull"]


def write_inputs(folder):
    whole = synthetic(f"{NARROW} --hadamard-block 128").rounded().with_head().with_tower(TOWER)
    whole.write_gguf(folder / "whole.gguf")
    next(folder.glob("whole-mmproj*")).rename(folder / "tower.gguf")
    replace(whole, head={}, tower={}).write_gguf(folder / "model.gguf")
    gguf = whole.gguf()
    head = {name: tensor for name, tensor in gguf.tensors.items() if name.startswith("blk.4.")}
    Gguf(gguf.keys, head).write(folder / "head.gguf")
    wide = synthetic(SMALL).rounded()  # .ninfer has rotations of only one size
    seeing = wide.with_tower(replace(TOWER, output_width=1024))
    artifact(seeing, "pq2").write(folder / "model.ninfer")
    write_pack(wide, folder / "pack")
    for kind in "PNG", "JPEG", "WEBP":
        (folder / f"image.{kind}").write_bytes(saved(drawing(40, 30), kind))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    return folder


def chat_requests():
    function = {"name": "weather", "parameters": SCHEMA}
    call = {"id": "1", "function": {"name": "weather", "arguments": '{"unit":1.5,"days":'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "café?"}, part(png(32, 32))]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": words(1, 12)},
    ]
    chat = {"messages": messages, "tools": [{"type": "function", "function": function}]}
    anthropic = {"messages": QUESTION, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    return [
        ("/v1/chat/completions", chat | {"tool_choice": "required", "max_tokens": 50}),
        ("/v1/chat/completions", {"messages": QUESTION, "stream": True, "max_tokens": 6}),
        ("/v1/messages", anthropic | {"max_tokens": 4}),
        ("/v1/responses", {"input": "why", "max_output_tokens": 16}),
    ]


def cache_requests():
    completion = "/v1/completions", {"prompt": words(0, 30), "max_tokens": 4}
    save, erase, restore = (
        (f"/slots/0?action={action}", {"filename": "slot"})
        for action in ("save", "erase", "restore")
    )
    return [completion, completion, save, erase, restore, completion]


def make_jobs(inputs, scratch, hub):
    model, head = inputs / "model.gguf", ("-md", inputs / "head.gguf")
    tower = "--mmproj", inputs / "tower.gguf"
    question = [word for path in sorted(inputs.glob("image.*")) for word in ("--image", path)]
    question += ["-p", words(2, 20), "-j", json.dumps(SCHEMA)]
    folders = "--cache-dir", "kept", "--slot-save-path", "."
    hub.files = {"Bonsai-PTQ1_0.gguf": bytes(range(256)) * 200, "mmproj-F16.gguf": b"tower"}
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": "hub", "HF_HOME": "home", "no_proxy": "*"}
    return {
        "run": Command(scratch, "run", model, *ENGINE, *tower, *head, *question),
        "chat": Serve(scratch, chat_requests(), model, *ENGINE, *tower, *head),
        "cache": Serve(scratch, cache_requests(), model, *ENGINE, "--no-mmproj", *folders),
        "attach": Command(scratch, "convert", model, "out.gguf", *tower, *head, "-t", 1),
        "to-gguf": Command(scratch, "convert", inputs / "model.ninfer", "out.gguf", "-t", 1),
        "to-mlx": Command(scratch, "convert", model, "out", *tower, "-t", 1),
        "to-ninfer": Command(scratch, "convert", inputs / "pack", "out.ninfer", "-t", 2),
        "pull": Pull(scratch, "pull", REPO, env=env),
    }


@pytest.fixture(scope="module")
def hub():
    hub = Hub()
    yield hub
    hub.stop()


@pytest.fixture
def jobs(inputs, tmp_path, hub):
    return make_jobs(inputs, tmp_path, hub)


@pytest.fixture(params=["sample", pytest.param("all", marks=pytest.mark.full)])
def choose(request):
    """choose(calls, n) gives all of them, or n from the end back, evenly spaced."""
    if request.param == "all":
        return lambda calls, _: calls
    return lambda calls, n: calls[-2 :: -max(len(calls) // n, 1)][:n]


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, ALLOCATION) for name in ["run", "chat", *WRITERS]]
    + [(name, WRITE) for name in ["run", *WRITERS]]
    + [(name, READ) for name in ["run", "cache", "to-gguf", "to-ninfer"]],
)
def test_a_call_fails(jobs, choose, name, kind):
    job = jobs[name]
    clean, calls = job.survey(kind)
    assert not complaint(job, clean, clean, CAUSES[kind])
    calls, complaints, n_hits = choose(calls, 5 if kind == ALLOCATION else 2), [], 0
    for call in calls:
        job.reset()
        run = job.run(f"fail {call}")
        n_hits += "hit" in run.log
        if found := complaint(job, run, clean, CAUSES[kind]):
            complaints.append(f"{call}: {found}")
    assert not complaints, "\n".join(complaints)
    assert n_hits > len(calls) / 2 or len(calls) < 5  # Threads and timing move a few calls.


@pytest.mark.parametrize("name", WRITERS)
def test_the_next_start_works_after_a_kill(jobs, choose, name):
    job = jobs[name]
    clean, calls = job.survey(WRITE)
    for call in choose(calls, 2):
        job.reset()
        job.run(f"stop {call}", lambda process: process.kill())
        if (job.folder / "out/config.json").exists():
            continue  # It was done, and a pack is never overwritten.
        for path in job.folder.rglob("*.draft-*"):
            os.utime(path, (0, 0))  # An empty draft is left alone for a minute.
        run = job.run(f"list {WRITE}")
        assert run.status == 0, run.errors
        assert not complaint(job, run, clean, CAUSES[WRITE])
        assert not [name for name in run.files if "draft" in name or "incomplete" in name]


@pytest.mark.parametrize("name", ["attach", "to-mlx"])
def test_a_draft_in_use_and_lookalikes_are_not_swept(jobs, choose, sankan, inputs, name):
    job = jobs[name]
    clean, calls = job.survey(WRITE)
    others = [job.folder / name for name in ("other.gguf", "out.draft-20270101", "a.draft-sankan-")]

    def convert_beside(_):
        others[1].mkdir()
        others[2].write_text("mine")
        os.utime(others[1], (0, 0))
        sankan("convert", inputs / "model.gguf", others[0])

    for call in choose(calls, 1):
        job.reset()
        run = job.run(f"stop {call}", convert_beside)
        assert run.status == 0, run.errors
        assert run.files.keys() == clean.files.keys() | {path.name for path in others}


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(bytes(path.stat().st_size - file.tell()))


def move_over(path):
    new = shutil.copy(path, path.with_suffix(".new"))
    overwrite(new)
    new.rename(path)


@pytest.mark.parametrize("change", [cut, overwrite, move_over])
@pytest.mark.parametrize("name", ["model.gguf", "tower.gguf", "head.gguf"])
def test_a_file_changes_in_use(inputs, tmp_path, hub, choose, name, change):
    """A file that is moved over is still open, so the run goes on with the old one."""
    linked = tmp_path / "inputs"
    shutil.copytree(inputs, linked, copy_function=os.link)
    path = linked / name
    job = make_jobs(linked, tmp_path, hub)["run"]
    clean, calls = job.survey(READ)
    refusals = []
    for call in choose(calls, 2):
        path.unlink()
        shutil.copy(inputs / name, path)
        os.utime(path, (0, 0))
        was_open = []

        def act(process, was_open=was_open):
            was_open += [f for f in Path(f"/proc/{process.pid}/fd").iterdir() if f.samefile(path)]
            if was_open:
                change(path)

        run = job.run(f"stop {call}", act)
        assert not complaint(job, run, clean, f"{name} (changed while in use|is cut short)")
        assert not run.status or change is not move_over
        refusals.append(run.status)
    # A wrong head would not show in the reply, so some change must be seen to be noticed.
    assert any(refusals) or change is move_over or len(refusals) < len(calls)


@pytest.mark.parametrize("name", ["cache", "pull"])
def test_a_limit_on_file_size_is_an_error_and_no_signal(jobs, name):
    def limit(process):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))

    job = jobs[name]
    clean, calls = job.survey(WRITE)
    job.reset()
    run = job.run(f"stop {calls[0]}", limit)
    assert "File too large" in f"{run.errors}{run.result}"
    if name == "cache":
        assert run.status == 0 and run.files.items() < clean.files.items()
        assert [tries[0][0] for tries in run.result] == [200, 200, 500, 200, 400, 200]
    else:
        assert run.status == 1 and job.run(f"list {WRITE}").status == 0
