"""`sankan pull` and `-hf` against a stand-in for the hubs."""

import json
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from conftest import BUILD
from container_models import small
from engine_models import TEMPLATE
from filelock import FileLock
from hub_stand_in import REPO, only_hub, sha256
from mlx_packs import write_pack
from ninfer_files import artifact
from pictures import png
from tiny_folders import tiny_folder
from tiny_tokenizers import tiny_tokenizer

MODEL = "Bonsai-PTQ1_0.gguf"
WEIGHTS = random.Random(0).randbytes(300_000)
FOLDER = "models--acme--bonsai"
PARTIAL = ".sankan.incomplete"
COMPANIONS = {
    name: name.encode() for name in ["config.json", "tokenizer.json", "tokenizer_config.json"]
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/hub"


@pytest.fixture
def hub(cache, monkeypatch):
    with only_hub(monkeypatch, cache.parent) as hub:
        hub.files = {MODEL: WEIGHTS, "README.md": b"# Bonsai"}
        yield hub


@pytest.fixture
def pull(sankan, hub):
    return lambda name=REPO, **env: Path(sankan("pull", name, env=env).stdout.decode().strip())


@pytest.fixture
def refusal(sankan, hub):
    def run(name=REPO, **env):
        done = sankan("pull", name, env=env, status=1)
        lines = [line for line in done.stderr.decode().splitlines() if "downloaded" not in line]
        assert not done.stdout
        assert len(lines) == 1
        return lines[0]

    return run


def blob(cache, data=WEIGHTS, ending=""):
    return cache / FOLDER / "blobs" / (sha256(data) + ending)


def leave_partial(cache, data):
    blob(cache).parent.mkdir(parents=True)
    blob(cache, ending=PARTIAL).write_bytes(data)


def ranges(hub):
    return [request.headers.get("Range") for request in hub.downloads()]


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def cut_at(size):
    return lambda handler, data: handler.reply_file(data, cut=size)


def failing(status, headers=None):
    return lambda handler, *_: handler.reply(status, b"<html>no</html>", headers)


def test_huggingface_hub_reads_what_is_pulled(hub, pull, cache):
    path = pull()
    assert path == cache / FOLDER / "snapshots" / hub.commit / MODEL
    assert path.read_bytes() == WEIGHTS
    assert path.readlink() == Path("../../blobs", sha256(WEIGHTS))
    found = huggingface_hub.hf_hub_download(REPO, MODEL, cache_dir=cache, local_files_only=True)
    assert found == str(path)
    scan = huggingface_hub.scan_cache_dir(cache)
    assert not scan.warnings
    assert [(repo.repo_id, repo.size_on_disk) for repo in scan.repos] == [(REPO, len(WEIGHTS))]


def test_what_huggingface_hub_downloaded_is_reused(hub, pull, cache):
    hub.files = COMPANIONS | {"model.safetensors": WEIGHTS}
    for name in hub.files:
        path = huggingface_hub.hf_hub_download(REPO, name, cache_dir=cache, endpoint=hub.url)
    hub.requests.clear()
    assert pull(HF_HUB_OFFLINE="1") == pull() == Path(path).parent
    assert all(request.path.startswith("/api/") for request in hub.requests)


def test_a_cached_model_opens_without_a_request(hub, sankan, make_model):
    hub.files[MODEL] = make_model("--shape", "tiny-dense").read_bytes()
    first = sankan("tokenize", "-hf", REPO, stdin="tea").stdout
    hub.requests.clear()
    assert sankan("tokenize", "-hf", f"{REPO}:ptq1_0", stdin="tea").stdout == first != b"\n"
    assert not hub.requests


def test_pull_takes_a_newer_revision_and_keeps_unchanged_files(hub, pull):
    hub.files["Bonsai-PQ2_0.gguf"] = b"other"
    old = pull()
    pull(f"{REPO}:PQ2_0")
    hub.files[MODEL] = b"newer"
    assert pull().read_bytes() == b"newer"
    assert old.read_bytes() == WEIGHTS
    assert pull(f"{REPO}:PQ2_0", HF_HUB_OFFLINE="1").read_bytes() == b"other"
    assert len(hub.downloads()) == 3


def test_a_failed_update_leaves_the_old_revision_in_use(hub, pull, refusal):
    old = pull()
    hub.files[MODEL] = b"newer"
    hub.storage_faults = [failing(404)]
    refusal()
    assert pull(HF_HUB_OFFLINE="1") == old


def test_without_the_hub(hub, pull, refusal, sankan):
    assert "HF_HUB_OFFLINE" in refusal(HF_HUB_OFFLINE="True")
    assert not hub.requests
    path = pull()
    hub.hub_faults = [lambda handler: None] * 2  # Hangs up.
    done = sankan("pull", REPO)
    assert done.stdout.decode().strip() == str(path)
    assert b"using the cached copy" in done.stderr
    assert "cannot reach" in refusal(f"{REPO}:Q8_0")


@pytest.mark.parametrize("damage", [WEIGHTS[:1000], WEIGHTS[::-1], WEIGHTS + b"!"], ids=len)
def test_pull_repairs_a_damaged_file(pull, cache, damage):
    pull()
    blob(cache).write_bytes(damage)
    assert pull().read_bytes() == WEIGHTS


NAMES = """
    B-DFlash2-Q2_0.gguf B-F16.gguf B-PQ2_0-MTP-Q8_0.gguf B-PQ2_0.gguf B-PTQ1_0-mtp.gguf
    B-PTQ1_0.gguf B-Q2_0-fork.gguf B-Q2_0_g64.gguf B-mmproj-BF16.gguf mtp-B-Q4_0.gguf
""".split()


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("", "B-PTQ1_0-mtp.gguf"),
        (":PTQ1_0", "B-PTQ1_0.gguf"),
        (":pq2_0", "B-PQ2_0.gguf"),
        (":Q2_0", "B-Q2_0-fork.gguf"),
        (":Q2_0_g64", "B-Q2_0_g64.gguf"),
        (":PTQ1_0-mtp", "B-PTQ1_0-mtp.gguf"),
        (":F16", "B-F16.gguf"),
        (":B-mmproj-BF16.gguf", "B-mmproj-BF16.gguf"),
    ],
)
def test_tags(hub, pull, tag, expected):
    hub.files = {name: name.encode() for name in NAMES}
    path = pull(REPO + tag)
    assert path.name == expected
    assert files_in(path.parent) == {n: n.encode() for n in (expected, "B-mmproj-BF16.gguf")}


@pytest.mark.parametrize(
    "names",
    [
        "B-PQ2_0-MTP-Q8_0.gguf B-PTQ1_0.gguf B-PQ2_0.gguf",
        "B-PTQ1_0.gguf B-F16-MTP-Q4_0.gguf mtp-B-PTQ1_0.gguf",
        "B-Q8_0.gguf B-F16-MTP-Q8_0.gguf",
        "B-MTP-Q8_0.gguf B-Q8_0.gguf",
        "B-F16.gguf B-PTQ1_0.ninfer",
        "B-PTQ1_0.ninfer B-PQ2_0.ninfer B.ninfer.json",
    ],
)
def test_the_first_of_these_is_the_default(hub, pull, names):
    hub.files = {name: name.encode() for name in names.split()}
    assert pull().name == names.split()[0]


def test_a_cached_file_without_a_head_stays_the_default(hub, pull):
    hub.files = {name: name.encode() for name in NAMES}
    path = pull(f"{REPO}:PTQ1_0")
    assert pull() == path
    assert not path.with_name("B-PTQ1_0-mtp.gguf").exists()


def test_the_mmproj_comes_too_unless_refused(sankan, hub, pull):
    towers = "Bonsai-mmproj-BF16.gguf Bonsai-mmproj-Q8_0.gguf Oak-mmproj-Q8_0.gguf Oak-F16.gguf"
    hub.files |= {name: name.encode() for name in towers.split()}
    folder = Path(sankan("pull", REPO, "--no-mmproj").stdout.decode().strip()).parent
    assert set(files_in(folder)) == {MODEL}
    assert set(files_in(pull().parent)) == {MODEL, "Bonsai-mmproj-Q8_0.gguf"}


def test_hf_finds_the_mmproj_above_the_models_folder(sankan, hub, hybrid, mmproj, tmp_path):
    hub.files = {f"small/{MODEL}": hybrid.read_bytes(), "mmproj-F16.gguf": mmproj.read_bytes()}
    env = {"HF_HUB_CACHE": str(tmp_path / "snapshots/monday/hub")}
    info = json.loads(sankan("inspect", "-hf", REPO, "--json", env=env).stdout)
    assert Path(info["mmproj"]).name == "mmproj-F16.gguf"


def test_an_mlx_pack_comes_without_its_code(hub, pull):
    names = "model.safetensors hadamard.json preprocessor_config.json chat_template.jinja"
    needed = COMPANIONS | {name: name.encode() for name in names.split()}
    hub.files = needed | {"runtime/runtime.py": b"import os", "model.py": b"import os"}
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"a": "gone.safetensors"}}'
    assert files_in(pull()) == needed


def test_a_rotated_checkpoint_is_refused_as_its_folder_is(sankan, hub, tmp_path):
    tiny_folder("qwen3").write(tmp_path)
    hub.files = files_in(tmp_path) | {
        "tokenizer.json": tiny_tokenizer("qwen2").to_str().encode(),
        "tokenizer_config.json": b"{}",
        "hadamard_packing.json": b"{}",
    }
    assert b"has a hadamard_packing.json" in sankan("inspect", "-hf", REPO, status=1).stderr


@pytest.mark.parametrize("tag", ["ninfer", "dflash2", "B-dflash2.ninfer"])
def test_a_ninfer_file_comes_with_its_parts(hub, pull, refusal, tag):
    needed = {f"B-dflash2.ninfer{end}": end.encode() + b"!" for end in ("", ".part-0001")}
    hub.files |= needed | {"B-dflash2-b.ninfer.part-0001": b"x", "B-dflash2.ninfer.json": b"y"}
    hub.storage_faults = [cut_at(None), failing(404)]
    refusal(f"{REPO}:{tag}")
    assert "not in the cache" in refusal(f"{REPO}:{tag}", HF_HUB_OFFLINE="1")
    path = pull(f"{REPO}:{tag}")
    assert (path.name, files_in(path.parent)) == ("B-dflash2.ninfer", needed)
    assert pull(f"{REPO}:{tag}", HF_HUB_OFFLINE="1") == path


@pytest.mark.parametrize("tag", ["BF16", "Q4_0", "Q2", "../x.gguf"])
def test_an_unknown_tag_lists_the_models(hub, refusal, tag):
    hub.files = {name: name.encode() for name in NAMES}
    message = refusal(f"{REPO}:{tag}")
    assert "B-PTQ1_0.gguf" in message
    assert "mmproj" not in message


def test_split_files_in_a_folder_with_an_awkward_name(hub, pull, refusal):
    parts = {f"é #1?/B-PQ2_0-0000{n}-of-00003.gguf": bytes([n]) * 10 for n in (1, 2, 3)}
    hub.files = parts | {"B-F16.gguf": b"wide"}
    path = pull()
    assert path.name == "B-PQ2_0-00001-of-00003.gguf"
    assert files_in(path.parent.parent) == parts
    path.with_name("B-PQ2_0-00003-of-00003.gguf").unlink()
    assert "not in the cache" in refusal(HF_HUB_OFFLINE="1")
    del hub.files["é #1?/B-PQ2_0-00002-of-00003.gguf"]
    assert "lacks é #1?/B-PQ2_0-00002" in refusal()


def test_safetensors_brings_only_what_is_needed(hub, pull, refusal):
    index = {"weight_map": {"a": "w-1.safetensors", "b": "w-2.safetensors", "c": "w-1.safetensors"}}
    needed = COMPANIONS | {
        "chat_template.jinja": b"",
        "generation_config.json": b"{}",
        "model.safetensors.index.json": json.dumps(index).encode(),
        "w-1.safetensors": b"one",
        "w-2.safetensors": b"two",
    }
    hub.files = needed | {"consolidated.safetensors": b"x", "onnx/model.onnx": b"x", "a.bin": b"x"}
    hub.storage_faults = [cut_at(None), failing(404)]
    refusal()
    assert "not in the cache" in refusal(HF_HUB_OFFLINE="1")
    assert files_in(pull()) == needed
    assert "leave out the tag" in refusal(f"{REPO}:Q8_0")


def test_a_repository_without_a_model(hub, refusal):
    del hub.files[MODEL]
    assert "no GGUF, safetensors or .ninfer" in refusal()


def test_broken_connections_resume(hub, pull):
    hub.storage_faults = [cut_at(1000), failing(503), cut_at(500)]
    assert pull().read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1000-", "bytes=1500-"]


def test_a_killed_pull_resumes(hub, pull, cache):
    release = threading.Event()
    hub.storage_faults = [lambda handler, data: (cut_at(200_000)(handler, data), release.wait(60))]
    partial = blob(cache, ending=PARTIAL)
    with subprocess.Popen([BUILD / "sankan", "pull", REPO]) as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size):
            time.sleep(0.01)
        process.kill()
    release.set()
    kept = partial.stat().st_size
    assert not blob(cache).exists()
    assert pull().read_bytes() == WEIGHTS
    assert ranges(hub) == [None, f"bytes={kept}-"]


@pytest.mark.parametrize(
    ("partial", "expected"),
    [(b"wrong", ["bytes=5-", None]), (WEIGHTS, []), (WEIGHTS + b"!", [None])],
    ids=["damaged", "complete", "too long"],
)
def test_whatever_an_earlier_try_left(hub, pull, cache, partial, expected):
    leave_partial(cache, partial)
    assert pull().read_bytes() == WEIGHTS
    assert ranges(hub) == expected


def test_only_downloads_that_cannot_resume_are_removed(hub, pull, refusal, cache):
    hub.files["Bonsai-PQ2_0.gguf"] = b"listed"
    stale = blob(cache, b"replaced", PARTIAL)
    kept = [blob(cache, data, PARTIAL) for data in (b"listed", b"running")]
    kept.append(blob(cache, b"another program's", ".incomplete"))
    stale.parent.mkdir(parents=True)
    for path in stale, *kept:
        path.write_bytes(b"x")
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "*" * 64}}  # gated
    refusal()
    assert stale.exists()
    hub.edit_entry = lambda entry: entry
    with FileLock(cache / ".locks" / FOLDER / f"{sha256(b'running')}.lock"):
        pull()
    assert set(stale.parent.glob("*.incomplete")) == set(kept)


def test_a_server_that_ignores_the_range(hub, pull, cache):
    leave_partial(cache, WEIGHTS[:1000])
    hub.storage_faults = [lambda handler, data: handler.reply(200, data)]
    assert pull().read_bytes() == WEIGHTS
    assert ranges(hub) == ["bytes=1000-"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda handler, data: handler.reply(200, data[::-1]), "hash is wrong"),
        (lambda handler, data: handler.reply(200, data * 2), "more than"),
        (lambda handler, data: handler.reply(200, data, cut=10), "broke off"),
        (failing(500), "HTTP 500"),
        (failing(403), "the hub refused"),
    ],
)
def test_a_bad_download_never_enters_the_cache(hub, pull, refusal, cache, fault, words):
    hub.storage_faults = [fault] * 10
    assert words in refusal()
    assert not blob(cache).exists()
    hub.storage_faults.clear()
    assert pull().read_bytes() == WEIGHTS


def test_a_redirect_cannot_name_a_local_file(hub, refusal, tmp_path):
    (tmp_path / "local").write_bytes(WEIGHTS)
    hub.storage_faults = [failing(302, {"Location": (tmp_path / "local").as_uri()})] * 10
    assert "protocol" in refusal()


def test_rate_limits_are_waited_out(hub, pull):
    hub.hub_faults = [failing(429, {"Retry-After": "1"})]
    start = time.monotonic()
    assert pull().read_bytes() == WEIGHTS
    assert time.monotonic() - start >= 1


def test_refusals_differ_from_network_faults(hub, refusal, cache):
    assert "the hub refused acme/absent (HTTP 401)" in refusal("acme/absent")
    hub.hub_faults = [failing(200)]
    assert "cannot reach" in refusal()
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "*" * 64}}
    assert "gated" in refusal()
    assert not cache.exists()


def test_too_little_disk(hub, refusal):
    hub.edit_entry = lambda entry: entry | {"size": 1 << 60}
    assert "GB free" in refusal()
    assert not hub.downloads()


def test_processes_share_one_download(hub, pull):
    hub.storage_faults = [lambda handler, data: (time.sleep(0.5), handler.reply_file(data))]
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(pull, [REPO] * 3))
    assert [path.read_bytes() for path in paths] == [WEIGHTS] * 3
    assert len(hub.downloads()) == 1


def test_huggingface_hubs_lock_is_honoured(hub, pull, cache):
    lock = FileLock(cache / ".locks" / FOLDER / f"{sha256(WEIGHTS)}.lock")
    with ThreadPoolExecutor() as pool:
        with lock:
            waiting = pool.submit(pull)
            time.sleep(1)
            assert not hub.downloads()
        assert waiting.result().read_bytes() == WEIGHTS


@pytest.mark.parametrize("during", ["download", "wait"])
def test_cancelling(hub, pull, driver, cache, during):
    release = threading.Event()
    if during == "download":
        hub.storage_faults = [lambda handler, data: (cut_at(1000)(handler, data), release.wait(60))]
    else:
        hub.hub_faults = [failing(429, {"Retry-After": "60"})]
    done = driver("cancel_pull")(REPO, during, timeout=30)
    release.set()
    assert b"stopped" in done.stdout
    assert not blob(cache).exists()
    assert pull().read_bytes() == WEIGHTS
    assert ranges(hub) == ([None, "bytes=1000-"] if during == "download" else [None])


def credentials(hub, header):
    return {(request.server, request.headers.get(header)) for request in hub.requests}


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(hub, pull, cache, source):
    cache.parent.mkdir()
    (cache.parent / "token").write_bytes(b"\xef\xbb\xbffile\r\n")
    pull(HF_TOKEN="variable\r\nX-Extra: 1" if source == "variable" else "")
    assert credentials(hub, "Authorization") == {("hub", f"Bearer {source}"), ("storage", None)}
    assert not any("X-Extra" in request.headers for request in hub.requests)


def test_a_page_link_cannot_draw_the_token_away(hub, pull):
    link = {"Link": f'<{hub.storage_url}/tree?cursor=0>; rel="next"'}
    hub.hub_faults = [
        lambda handler: handler.reply_json({"sha": hub.commit}),
        lambda handler: handler.reply_json([], link),
    ]
    assert pull(HF_TOKEN="secret").read_bytes() == WEIGHTS
    assert [request.path for request in hub.downloads()] == [f"/{MODEL}"]


def test_modelscope(hub, pull, refusal):
    env = {"HF_ENDPOINT": f"{hub.url}/modelscope/", "HF_TOKEN": "a", "MODELSCOPE_API_TOKEN": "b"}
    path = pull(**env)
    assert path.read_bytes() == WEIGHTS
    assert credentials(hub, "Authorization") == {("hub", None), ("storage", None)}
    assert credentials(hub, "Cookie") == {("hub", "m_session_id=b"), ("storage", None)}
    assert pull(**env, HF_HUB_OFFLINE="1") == path
    assert "not in the cache" in refusal(HF_HUB_OFFLINE="1")
    hub.files[MODEL] = b"newer"
    assert pull(**env).read_bytes() == b"newer"


@pytest.mark.parametrize(
    "path", ["../x.gguf", "a/../../x.gguf", "{}/x.gguf", "a\\x.gguf", "\x1b.gguf"]
)
def test_unsafe_listed_names(hub, refusal, tmp_path, path):
    hub.files = {path.format(tmp_path): b"x"}
    assert "unsafe name" in refusal()
    assert not list(tmp_path.iterdir())


def test_unsafe_commits_hashes_and_shards(hub, refusal, tmp_path):
    hub.hub_faults = [lambda handler: handler.reply_json({"sha": "../" * 3 + "a" * 31})]
    assert "malformed" in refusal()
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "../" * 3 + "a" * 55}}
    refusal()
    assert not list(tmp_path.iterdir())
    hub.edit_entry = lambda entry: entry
    hub.files = COMPANIONS | {"model.safetensors.index.json": b'{"weight_map": {"a": "../w"}}'}
    assert "lacks ../w" in refusal()


@pytest.mark.parametrize(
    "name", ["a", "a/", "/b", "../b", "a/..", "a/b/c", "a--b/c", "a/b?c", "a/b:"]
)
def test_bad_names(hub, refusal, name):
    assert "OWNER/REPO" in refusal(name)
    assert not hub.requests


def test_where_the_cache_is(pull, refusal, tmp_path):
    env = {"HF_HOME": ""}
    for variable, value, expected in [
        ("HOME", str(tmp_path), ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "~/x", "x/huggingface/hub"),
        ("HF_HOME", "~/h/", "h/hub"),
        ("HF_HUB_CACHE", "~/c", "c"),
    ]:
        env = {"XDG_CACHE_HOME": ""} | env | {variable: value}
        assert pull(**env).parents[3] == tmp_path / expected
    (tmp_path / "file").touch()
    assert "cannot write" in refusal(HF_HUB_CACHE=str(tmp_path / "file/cache"))


@pytest.mark.full
def test_the_real_hub(sankan, tmp_path):
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    done = sankan("pull", repo, env={"HF_HUB_CACHE": str(tmp_path)})
    theirs = huggingface_hub.hf_hub_download(repo, "model.safetensors", cache_dir=tmp_path)
    assert Path(theirs).parent == Path(done.stdout.decode().strip())


def test_hf_gives_packs_and_ninfer_files_that_see(sankan, hub, tmp_path):
    (tmp_path / "ninfer").mkdir()
    (tmp_path / "cat.png").write_bytes(png(100, 70))
    pack = write_pack(small(), tmp_path / "pack")
    file = artifact(small(), "t2").write(tmp_path / "ninfer/B.ninfer", cuts=(1 << 20,))
    question = (
        "--image",
        tmp_path / "cat.png",
        "-p",
        "What?",
        "-n",
        8,
        "-s",
        1,
        "-c",
        256,
        "-t",
        1,
    )
    question += ("--chat-template-file", TEMPLATE, "--no-thinking")
    for path, folder in (pack, pack), (file, file.parent):
        hub.files = files_in(folder)
        env = {"HF_HOME": str(tmp_path / f"home-{folder.name}")}
        fetched = sankan("run", "-hf", REPO, *question, env=env).stdout
        assert fetched.strip()
        assert fetched == sankan("run", path, *question).stdout
