"""Conversations on disk: in a cache folder, and saved by request."""

import fcntl
import filecmp
import gzip
import json
import random
import shutil
import stat
import struct
import subprocess
import time

import pytest
from conftest import BUILD, ROOT
from engine_models import DENSE, HYBRID, noise, raw
from gpus import environment, needs
from workloads import Workload

FIRST = raw(noise(0, 200))
# Comes back with another reply than it was given.
NEXT = raw([*FIRST["tokens"], 401, *noise(1, 70)])
ENDLESS = raw([1, 2, 3], max_tokens=-1)


def files(folder, pattern="*"):
    return sorted(folder.glob(pattern))


def total_size(folder):
    return sum(path.stat().st_size for path in files(folder))


@pytest.fixture(scope="module")
def written(in_turn, hybrid, tmp_path_factory):
    """A folder that the first request has been through, and the next one's cold reply."""
    folder = tmp_path_factory.mktemp("written") / "made" / "cache"
    in_turn(hybrid, [FIRST], cache_dir=f"{folder}/")
    return folder, in_turn(hybrid, [NEXT])[0]["tokens"]


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written[0], tmp_path / "cache")


@pytest.mark.parametrize("kv_type", ["int8", "int4"])
def test_a_conversation_survives_a_restart(in_turn, cold, either, tmp_path, kv_type):
    options = {"cache_dir": str(tmp_path), "kv_type": kv_type}
    (first,) = in_turn(either, [FIRST], **options)
    continued = raw([*FIRST["tokens"], *first["tokens"], 7])
    results = [in_turn(either, [request], **options)[0] for request in (continued, NEXT)]
    assert [r["n_cached"] for r in results] == [211, 199]
    assert [r["tokens"] for r in results] == cold(either, [continued, NEXT], kv_type=kv_type)


def test_a_conversation_survives_being_killed(in_turn, hybrid, written, tmp_path):
    options = {"cache_dir": str(tmp_path), "context": 100000}
    given = {"model": str(hybrid), "options": options, "rounds": [[FIRST], [ENDLESS]]}
    with subprocess.Popen([BUILD / "tests/run_requests"], stdin=subprocess.PIPE) as engine:
        engine.stdin.write(json.dumps(given).encode())
        engine.stdin.close()
        deadline = time.monotonic() + 120
        while not files(tmp_path, "*.state") and time.monotonic() < deadline:
            time.sleep(0.01)
        engine.kill()
    name = files(tmp_path)[0].name
    unfinished, anothers = (tmp_path / f"{name}.draft-sankan-Ab3xy{x}" for x in "12")
    unfinished.write_text("cut")
    anothers.write_text("being written")
    with anothers.open() as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        (result,) = in_turn(hybrid, [NEXT], cache_dir=str(tmp_path))
    assert (result["n_cached"], result["tokens"]) == (199, written[1])
    assert not unfinished.exists()
    assert anothers.exists()


def test_files_are_private_and_as_documented(written):
    folder = written[0]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in files(folder)} == {0o600}
    records = []
    for path in files(folder):
        data = path.read_bytes()
        while data:
            magic, version, kind, _, end, size, _ = struct.unpack_from("<8sIIQQQQ", data)
            assert (magic, version, end) == (b"SANKANKV", 1, int(path.name[:8], 16))
            records.append((kind, end))
            data = data[48 + size :]
    states = [(kind, end) for end in (199, 211) for kind in (1, 2, 3)]
    assert records == [(2, 64), (2, 128), (2, 192), *states]


def test_pages_on_disk_are_not_written_again(in_turn, hybrid, folder):
    before = {path: path.stat().st_ino for path in files(folder)}
    in_turn(hybrid, [NEXT], cache_dir=str(folder))
    assert {path: path.stat().st_ino for path in before} == before
    assert len(files(folder, "*.page")) == 4


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda pages, states: flip(pages[1], -1),
        lambda pages, states: flip(pages[2], 8),
        lambda pages, states: pages[0].unlink(),
        lambda pages, states: shutil.copy(pages[0], pages[1]),
        lambda pages, states: flip(states[0], 100),
        lambda pages, states: flip(states[0], -1000),
        lambda pages, states: states[0].write_bytes(states[0].read_bytes()[:-1]),
        lambda pages, states: states[0].write_bytes(b""),
    ],
)
def test_damage_is_skipped_and_then_mended(in_turn, hybrid, written, folder, damage):
    damage(files(folder, "*.page"), files(folder, "*.state"))
    for n_cached in (0, len(NEXT["tokens"]) - 1):
        (result,) = in_turn(hybrid, [NEXT], cache_dir=str(folder))
        assert (result["n_cached"], result["tokens"]) == (n_cached, written[1])


def test_a_damaged_state_falls_back_on_the_one_before(in_turn, hybrid, folder):
    in_turn(hybrid, [NEXT], cache_dir=str(folder))
    flip(files(folder, "*.state")[2], -1)
    assert in_turn(hybrid, [NEXT], cache_dir=str(folder))[0]["n_cached"] == 199


def test_files_are_tied_to_the_weights_and_the_arithmetic(in_turn, hybrid, folder, tmp_path):
    renamed, changed = (shutil.copy(hybrid, tmp_path / name) for name in ("a.gguf", "b.gguf"))
    flip(changed, changed.stat().st_size // 2)
    options = {"cache_dir": str(folder)}
    assert in_turn(changed, [NEXT], **options)[0]["n_cached"] == 0
    assert in_turn(hybrid, [NEXT], kv_type="f16", **options)[0]["n_cached"] == 0
    assert in_turn(hybrid, [NEXT], cpu_tier="c", **options)[0]["n_cached"] == 0
    options |= {"context": 512, "n_rows": 32, "n_threads": 2}
    assert in_turn(renamed, [NEXT], **options)[0]["n_cached"] == 199


@pytest.mark.full
@pytest.mark.parametrize("kind", [pytest.param(k, marks=needs(k)) for k in ("cuda", "vulkan")])
def test_a_gpus_prefixes_come_back_from_the_host_and_from_disk(
    in_turn, make_model, tmp_path, monkeypatch, kind
):
    for name, value in environment(kind).items():
        monkeypatch.setenv(name, value)
    model, a, b = make_model(*HYBRID), raw(noise(0, 70), max_tokens=4), raw([1], max_tokens=1)
    options = {"context": 128, "n_slots": 1, "cache_memory": 1 << 24, "n_gpu_layers": 2}
    options["device"] = kind
    first, _, spilled = in_turn(model, [a, b, a], cache_dir=str(tmp_path), **options)
    (stored,) = in_turn(model, [a], cache_dir=str(tmp_path), **options)
    assert [(r["n_cached"], r["tokens"]) for r in (spilled, stored)] == [(69, first["tokens"])] * 2
    assert in_turn(model, [a], cache_dir=str(tmp_path), device=kind)[0]["n_cached"] == 0


def test_a_file_holds_nothing_of_a_conversation_with_the_same_start(in_turn, make_model, tmp_path):
    other = raw(noise(0, 120), max_tokens=1)
    own = raw([*other["tokens"][:100], 401, 402], max_tokens=1)
    contents = []
    for name, requests in (("alone", [own]), ("after", [other, own])):
        results = in_turn(make_model(*DENSE), requests, cache_dir=str(tmp_path / name))
        contents.append({path.read_bytes() for path in files(tmp_path / name)})
    assert results[1]["n_cached"] == 100
    assert contents[0] < contents[1]


def test_the_least_recently_used_conversation_leaves_a_full_folder(in_turn, hybrid, folder):
    limit = total_size(folder) * 2
    others = [folder / "notes.txt", folder / f"{files(folder)[0].name}.bak"]
    for path in others:
        path.touch()
    b, c = raw(noise(2, 200)), raw(noise(3, 200))
    cached = []
    for request in (b, FIRST, c, FIRST, b):
        (result,) = in_turn(hybrid, [request], cache_dir=str(folder), cache_dir_size=limit)
        cached.append(result["n_cached"])
        assert total_size(folder) <= limit
    assert cached == [0, 199, 0, 199, 0]
    assert all(path.exists() for path in others)


def test_what_is_too_large_or_not_to_be_cached_is_not_written(in_turn, hybrid, tmp_path):
    in_turn(hybrid, [FIRST], cache_dir=str(tmp_path), cache_dir_size=200_000)
    in_turn(hybrid, [FIRST | {"no_cache": True}], cache_dir=str(tmp_path))
    assert not files(tmp_path)


def test_a_folder_that_cannot_be_written_is_refused(driver, hybrid, tmp_path):
    (tmp_path / "file").touch()
    given = {"model": str(hybrid), "options": {"cache_dir": str(tmp_path / "file")}}
    done = driver("run_requests")(stdin=json.dumps(given), status=1)
    assert f"cannot write {tmp_path}/file: Not a directory" in done.stderr.decode()


def test_random_conversations_with_restarts(run_rounds, either, tmp_path):
    work = Workload(random.Random(9), run_rounds, either)
    folder = tmp_path / "cache"
    options = {"n_streams": 3, "context": 448, "cache_dir": str(folder), "cache_dir_size": 1 << 22}
    calls = [{"save": str(tmp_path / "saved")}, {"restore": str(tmp_path / "saved")}]
    results = []
    for start in range(0, len(work.rounds), 2):
        rounds = [[*requests, *calls] for requests in work.rounds[start : start + 2]]
        results += run_rounds(either, rounds, **options)
        assert total_size(folder) <= options["cache_dir_size"]
    work.check(results)


# ---- By request ----


def test_a_saved_conversation_resumes_with_or_without_its_reply(in_turn, cold, either, tmp_path):
    path = tmp_path / "chat"
    _, first, saved = in_turn(either, [raw(noise(5, 300)), FIRST, {"save": str(path)}])
    assert (saved["n_tokens"], saved["size"]) == (211, path.stat().st_size)
    assert (files(tmp_path), stat.S_IMODE(path.stat().st_mode)) == ([path], 0o600)
    continued = raw([*FIRST["tokens"], *first["tokens"], 7])
    restored, *results = in_turn(either, [{"restore": str(path)}, continued, NEXT])
    assert restored["n_tokens"] == 211
    assert results[0]["n_cached"] == 211
    assert results[1]["n_cached"] >= 199
    assert [r["tokens"] for r in results] == cold(either, [continued, NEXT])


@pytest.mark.parametrize("kv_type", ["int8", "int4"])
def test_a_saved_file_has_nothing_of_an_unrelated_request(in_turn, either, tmp_path, kv_type):
    alone, after = tmp_path / "alone", tmp_path / "after"
    request, other = FIRST | {"seed": 1}, raw(noise(5, 500), no_cache=True)
    in_turn(either, [request, {"save": str(alone)}], kv_type=kv_type)
    in_turn(either, [other, request, {"save": str(after)}], kv_type=kv_type)
    assert filecmp.cmp(alone, after, shallow=False)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("pages", "--shape tiny-dense --layers 2"),
        ("state", "--layers 1 --k-heads 1 --v-heads 2 --hadamard-block 256"),
    ],
)
def test_files_of_version_1_still_open(in_turn, cold, make_model, tmp_path, name, shape):
    """Each was saved after a prompt of the tokens 1 to 6. Never write them anew."""
    model, request = make_model(*shape.split()), raw([1, 2, 3, 4, 5, 6, 7], temperature=0)
    path = tmp_path / name
    path.write_bytes(gzip.decompress((ROOT / f"tests/saved/version-1-{name}.gz").read_bytes()))
    _, result = in_turn(model, [{"restore": str(path)}, request], cpu_tier="c")
    assert (result["n_cached"], [result["tokens"]]) == (6, cold(model, [request], cpu_tier="c"))


def test_calls_work_between_the_steps_of_a_request(run_rounds, cold, hybrid, tmp_path):
    path, long = str(tmp_path / "chat"), raw(noise(6, 30), max_tokens=400)
    run_rounds(hybrid, [[FIRST], [{"save": path}]])
    calls = [{"restore": path}, {"erase": 1}, {"restore": path}]
    calls = [call | {"after_reply_tokens": 20 * (i + 1)} for i, call in enumerate(calls)]
    ((result, *answers),) = run_rounds(hybrid, [[long, *calls]], context=448, n_slots=1)
    assert not any("refused" in answer for answer in answers)
    assert [result["tokens"]] == cold(hybrid, [long])


def test_what_cannot_be_saved_or_restored_says_why(in_turn, make_model, tmp_path):
    hybrid, paths = make_model(*HYBRID), [tmp_path / name for name in "abcde"]
    sound, flipped, cut, newer, text = paths
    nothing, *_ = in_turn(hybrid, [{"save": str(sound)}, FIRST, {"save": str(sound)}])
    assert "no conversation" in nothing["refused"]
    flip(shutil.copy(sound, flipped), -1)
    flip(shutil.copy(sound, newer), 9)
    cut.write_bytes(sound.read_bytes()[:100_000])
    text.write_text("Hello")
    calls = [{"restore": str(path)} for path in (flipped, cut, text, newer, tmp_path / "absent")]
    refusals = [
        *in_turn(hybrid, [*calls, {"save": str(sound / "inside")}]),
        *in_turn(hybrid, [{"restore": str(sound)}], context=128),
        *in_turn(make_model(*DENSE), [{"restore": str(sound)}]),
    ]
    causes = ["damaged"] * 3 + ["version 257", "cannot open", "cannot write", "-c", "another model"]
    for refusal, cause in zip(refusals, causes, strict=True):
        assert cause in refusal["refused"]
