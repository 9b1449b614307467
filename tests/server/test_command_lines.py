"""Command lines that were published for other servers."""

import shlex

import pytest


def describe(server):
    props = server.ask("/props")
    return props["model_alias"], props["default_generation_settings"]["n_ctx"], props["total_slots"]


@pytest.fixture
def link(tmp_path, program):
    def make(name):
        (tmp_path / name).symlink_to(program)
        return tmp_path / name

    return make


def test_llama_server(launch, link, model):
    line = (
        "--port 0 -ngl 99 -fa on -c 32768 -np 2 --alias tree -t -1 -tb 4 -b 2048 -ub 512 -ctk q8_0 "
        "-ctv q4_0 --jinja --metrics --no-mmap --mlock --fit off --cont-batching --no-warmup "
        "--cache-reuse 256 --cache-ram -1 --ctx-checkpoints 8 --cache-idle-slots --temp 0.6 "
        "--top-k 20 --reasoning-budget -1 --reasoning-format deepseek --reasoning-preserve "
        "--spec-type draft-mtp --spec-draft-n-max 3 -ngld 99 --no-mmproj-offload -n -1 -fa"
    )
    server = launch(link("llama-server"), "-m", model, *shlex.split(line))
    assert describe(server) == ("tree", 32768, 2)
    assert server.ask("/props")["default_generation_settings"]["params"]["temperature"] == 0.6
    assert [slot["speculative"] for slot in server.ask("/slots")] == [True, True]
    for notice in (
        "--jinja is not needed",
        "has no MTP head, so it drafts by lookup alone",
    ):
        assert notice in server.log


def test_ninfer_serve(launch, link, model):
    line = (
        "--max-context 131072 --kv-capacity 131072 --kv-dtype int8 --port 0 --max-concurrency 3 "
        "--model-id tree --device 0 --prefill-chunk 256 --default-max-tokens 3 --spec mtp "
        "--draft-tokens 3 --lm-head-draft --preserve-thinking --default-thinking-budget 99 "
        "--greedy --vision --cors --host-kv-mib 64 "
        "--max-pending-requests 8 --pending-timeout-ms 60000"
    )
    server = launch(link("ninfer-serve"), model, *shlex.split(line))
    assert describe(server) == ("tree", 131072, 3)
    for fields, n_tokens in (({}, 3), ({"max_tokens": 5}, 5)):
        body = {"prompt": "a", "ignore_eos": True} | fields
        assert server.ask("/completion", body)["tokens_predicted"] == n_tokens


def test_a_model_from_the_hub_cache(launch, program, model, tmp_path):
    commit, repository = "1" * 40, tmp_path / "hub/models--garden--tree"
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "snapshots" / commit / "tree-PTQ1_0.gguf").symlink_to(model)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    env = {"LLAMA_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    server = launch(program, "serve", "-hf", "garden/tree:PTQ1_0", "--port", 0, "-c", 256, env=env)
    assert describe(server) == ("garden/tree:PTQ1_0", 256, 4)


def test_flags_beat_the_environment(launch, program, model):
    env = {"LLAMA_ARG_MODEL": str(model), "LLAMA_ARG_PORT": "0", "LLAMA_ARG_CTX_SIZE": "256"}
    env |= {"LLAMA_ARG_N_PARALLEL": "2", "LLAMA_API_KEY": "old"}
    server = launch(program, "serve", env=env)
    assert server.send("/props").status == 401
    server.headers = {"x-api-key": "old"}
    assert describe(server) == (model.name, 256, 2)

    env["LLAMA_ARG_MODEL"] = "absent.gguf"
    server = launch(program, "serve", model, "-c", 128, "-c", 512, "--api-key", "new", env=env)
    assert server.send("/props", headers={"x-api-key": "old"}).status == 401
    server.headers = {"x-api-key": "new"}
    assert describe(server) == (model.name, 512, 2)


def test_mistakes_get_one_line(sankan, model, server, tmp_path):
    for options, env, status, words in (
        (["--paralel", 2], {}, 2, "did you mean --parallel?"),
        ([], {"LLAMA_ARG_CTX_SIZE": "big"}, 2, "LLAMA_ARG_CTX_SIZE cannot be 'big'"),
        (["--device", "cpu"], {"LLAMA_ARG_N_GPU_LAYERS": "x"}, 2, "GPU_LAYERS cannot be 'x'"),
        (["--cors", "page.example"], {}, 2, "give an origin"),
        (["--chat-template-kwargs", "[]"], {}, 2, "JSON object"),
        (["--slot-save-path", tmp_path / "absent"], {}, 1, "not a folder"),
        (["--port", server.port], {}, 1, "use another --port"),
    ):
        done = sankan(
            "serve", "-m", model, "--port", 0, *options, env=env, status=status, timeout=60
        )
        assert words in done.stderr.decode() and done.stderr.count(b"\n") == 1
