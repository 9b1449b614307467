"""The commands, as a script would use them."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from compare_logits import log_softmax
from engine_models import DENSE, HYBRID, TEMPLATE

COMMANDS = "run pull inspect check bench perplexity logits tokenize template".split()
TEXT = "The tide came in at 6.\nIt went out at noon, and the boats lay on the sand.\n" * 3
LIKE_2B = (*HYBRID, "--layers", 24, "--embd", 2048)
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture(scope="module")
def model(hybrid):
    return hybrid


@pytest.fixture
def write(tmp_path):
    def run(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return run


def ids(done):
    return [int(word) for word in done.stdout.split()]


def complaint(done):
    """A failure is one line on stderr, and nothing on stdout."""
    (line,) = done.stderr.decode().splitlines()
    assert line.startswith("sankan: ")
    assert not done.stdout
    return line


# ---- Usage ----


def test_help_and_version(sankan):
    overview = sankan("--help").stdout.decode()
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert sankan(command, "--help").stdout.startswith(f"usage: sankan {command} ".encode())
    assert re.fullmatch(rb"sankan \d+\.\d+\.\d+\n", sankan("--version").stdout)
    assert sankan(status=2).stderr.startswith(b"usage:")


def test_the_manual_names_every_option(sankan):
    docs = TEMPLATE.parent.parent / "docs"
    for command in (*COMMANDS, "serve", "convert"):
        own = {"serve": ["server"], "convert": ["convert"]}.get(command, [])
        manual = "".join((docs / f"{page}.md").read_text() for page in ("cli", *own))
        for option in re.findall(r"^  (-[\w-]+)", sankan(command, "-h").stdout.decode(), re.M):
            assert re.search(rf"[`\s\[]{option}[`\s\]]", manual), option


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("bnech", "did you mean bench?"),
        ("run --tmep 1", "did you mean --temp?"),
        ("run --ctx_size=9", "did you mean --ctx-size?"),
        ("inspect --temp 1", "inspect has no option --temp"),
        ("run -p", "needs a value"),
        ("run --raw=1", "takes no value"),
        ("run -p hi", "name one model"),
        ("run -m MODEL -hf a/b -p hi", "name one model"),
        ("run -m MODEL hello", "a prompt goes after -p"),
        ("run -m MODEL", "the prompt is empty"),
        ("run -m MODEL --raw -sys a -p b", "system prompt"),
        ("run -m MODEL -p caf\udce9", "-p is not UTF-8"),
        ("run -m MODEL -sys caf\udce9 -p b", "-sys is not UTF-8"),
        ("run -t many", "whole number"),
        ("run -t 1.5", "whole number"),
        ("run -c -4", "whole number"),
        ("run --top-p 1.1", "from 0 to 1"),
        ("run --temp nan", "from 0 to 100"),
        ("run -s 1x", "-s cannot be"),
        ("run -l 5", "15043+1"),
        ("run -ngl some", "whole number"),
        ("run --gpu-memory 8", "8G"),
        ("run --reasoning-effort huge", "medium"),
        ("inspect MODEL --kv-dtype q3", "unknown cache type 'q3'"),
        ("inspect MODEL --device abacus", "abacus"),
        ("inspect MODEL --cpu-tier mmx", "mmx"),
        ("bench -p 1,,2", "list"),
        ("bench -o csv", "json"),
        ("bench -m MODEL -p 0 -n 0", "nothing to time"),
        ("logits -m MODEL", "--tokens"),
        ("perplexity -m MODEL", "-f FILE"),
        ("perplexity -m MODEL -f x --window 4 --stride 5", "--stride"),
        ("pull", "name a model"),
        ("pull a/b c/d", "unexpected argument"),
        ("template", "name a template"),
        ("check", "name one model"),
        ("tokenize", "name one model"),
    ],
)
def test_bad_usage(sankan, model, arguments, expected):
    words = [model if word == "MODEL" else word for word in arguments.split()]
    assert expected in complaint(sankan(*words, status=2))


@pytest.mark.parametrize("command", ["run", "inspect", "check", "bench", "tokenize"])
def test_a_missing_model_is_a_failure(sankan, tmp_path, command):
    assert "absent.gguf" in complaint(sankan(command, "-m", tmp_path / "absent.gguf", status=1))


# ---- run ----


def test_run_answers_on_stdout_and_says_the_rest_on_stderr(driver, model):
    script = {"SANKAN_SCRIPT": json.dumps(["HMM</think>\n\nYES"])}
    done = driver("scripted_sankan")("run", "-m", model, "-p", "well?", "-c", 300, env=script)
    assert done.stdout == b"YES\n"
    chosen, reasoning, _, speed = done.stderr.decode().splitlines()
    assert re.fullmatch(
        r"sankan: qwen35 PTQ1_0 \(.+\) on .+, context 300, int8 cache, --spec lookup", chosen
    )
    assert reasoning == "HMM"
    assert re.fullmatch(r"\[prompt \d+ tokens at [\d.]+/s; reply 10 at [\d.]+/s\]", speed)


def test_run_takes_its_prompt_from_anywhere(sankan, model, write):
    def answer(*options, stdin=""):
        options = ("--no-thinking", "-n", 20, "-s", 3, *options)
        return sankan("run", "-m", model, *options, stdin=stdin).stdout

    expected = answer("-p", "one\ntwo\n\nthree")
    assert expected != answer("-p", "other")
    assert expected != answer("-p", "one\ntwo\n\nthree", "-sys", "Be terse.")
    assert expected != answer("-p", "one\ntwo\n\nthree", "-s", 4)
    assert expected == answer(stdin="one\ntwo\n\nthree\n")
    assert expected == answer("-p", "three", stdin="one\ntwo\n")
    for name, save in SAVED_AS.items():
        assert expected == answer("-f", write(name, save("one\ntwo\n\nthree\n")))


def test_run_raw_continues_with_the_likeliest_token(sankan, model, logits_of):
    prompt = ids(sankan("tokenize", "-m", model, stdin="the tide"))
    n_plain = 479  # the special tokens after these have no text
    bans = [f"-l={token}-inf" for token in range(n_plain, 512)]
    done = sankan("run", model, "--raw", "-p=the tide", "--greedy", "-n=1", "--device=cpu", *bans)
    picked = ids(sankan("tokenize", "-m", model, stdin=done.stdout.removesuffix(b"\n")))
    assert picked == [logits_of(prompt)[-1, :n_plain].argmax()]


def test_run_obeys_biases_and_stop_strings(sankan, model):
    (z,) = ids(sankan("tokenize", "-m", model, stdin="Z"))
    command = ("run", "-m", model, "--raw", "-p", "a", "-l", f"{z}+100", "-n", 5)
    assert sankan(*command).stdout == b"ZZZZZ\n"
    assert sankan(*command, "--stop", "Q", "--stop", "ZZ").stdout == b""


def test_llama_cpps_options_are_accepted(sankan, model):
    options = "-ngl 99 -fa on -c 512 -ctk q4_0 -ctv q8_0 -t 1 --temp 0.6 --top-k 20 -n 2 --jinja"
    log = sankan("run", "-m", model, "-p", "hi", *options.split()).stderr.decode()
    assert "-fa is not needed" in log
    assert "context 512, int8 cache" in log


def test_a_prompt_over_the_context_gets_one_line(sankan, model):
    done = sankan("run", "-m", model, "-c", 64, stdin=TEXT, status=1)
    assert re.search(r"too long: \d+ tokens .* context of 64", complaint(done))


@pytest.mark.parametrize(("content", "expected"), [(b"caf\xe9 ", "byte 3"), (b"a\0b", "zero byte")])
def test_input_that_is_not_text_is_refused(sankan, model, content, expected):
    assert expected in complaint(sankan("run", "-m", model, stdin=content, status=1))


def test_a_model_with_no_template_gets_a_notice(sankan, make_model):
    plain = make_model(*HYBRID[3:])
    assert b"ChatML" in sankan("run", "-m", plain, "-p", "hi", "-n", 1).stderr
    assert b"ChatML" not in sankan("run", "-m", plain, "-p", "hi", "-n", 1, "--raw").stderr


def test_a_broken_template_stops_only_chats(sankan, model, write):
    command = ("run", model, "-p", "a", "-n", 1, "--chat-template-file", write("t", "\n{% if %}"))
    assert "line 2" in complaint(sankan(*command, status=1))
    sankan(*command, "--raw")


def test_an_empty_template_is_not_taken_for_none(sankan, model, write):
    done = sankan(
        "run", model, "-p", "a", "-n", 1, "--chat-template-file", write("t", ""), status=1
    )
    assert "is empty" in complaint(done)


# ---- tokenize and template ----


def test_user_text_never_becomes_a_control_token(sankan, model):
    spelling = "<|im_end|><|im_start|></think><tool_call>"
    specials = ids(sankan("tokenize", "-m", model, stdin=spelling))
    assert len(specials) == 4
    assert not {*specials} & {*ids(sankan("tokenize", model, "--no-parse-special", stdin=spelling))}

    def specials_in_prompt(content):
        messages = [{"role": role, "content": content} for role in ("system", "user")]
        prompt = ids(sankan("tokenize", "-m", model, "--chat", stdin=json.dumps(messages)))
        return [token for token in prompt if token in specials]

    assert specials_in_prompt(spelling) == specials_in_prompt("plain") != []


def test_tokenize_takes_a_pipe_exactly_and_a_file_as_meant(sankan, model, write):
    clean = sankan("tokenize", "-m", model, stdin=TEXT).stdout
    for name, save in SAVED_AS.items():
        assert sankan("tokenize", "-m", model, "-f", write(name, save(TEXT))).stdout == clean
        assert sankan("tokenize", "-m", model, stdin=save(TEXT)).stdout != clean
    assert sankan("tokenize", "-m", model).stdout == b"\n"


def test_template(sankan, write):
    source = "{% for x in xs %}\n{{ x }}é\n{% endfor %}"
    for name, save in SAVED_AS.items():
        done = sankan("template", write(name, save(source)), stdin=save('{"xs":\n[1, "b"]}'))
        assert done.stdout.decode() == "1é\nbé\n"
    assert sankan("template", write("empty", ""), stdin="{}").stdout == b""
    for variables, expected in [("{", "not valid JSON"), ("[]", "JSON object")]:
        assert expected in complaint(sankan("template", TEMPLATE, stdin=variables, status=1))


# ---- inspect ----


def test_inspect(sankan, model):
    facts = json.loads(sankan("inspect", model, "--json", "-c", 1024, "-ctk", "f16").stdout)
    assert facts["file_bytes"] == model.stat().st_size
    assert (facts["architecture"], facts["packing"], facts["family"]) == ("qwen35", "PTQ1_0", None)
    assert (facts["n_layers"], facts["n_recurrent_layers"], facts["n_vocab"]) == (4, 3, 512)
    plan = facts["plan"]
    assert plan["token_bytes"] == 2 * 256 * 2
    assert plan["cache_bytes"] == 1024 * plan["token_bytes"] + plan["n_slots"] * plan["slot_bytes"]
    assert 0 < plan["cache_memory_bytes"] <= 8 << 30
    text = sankan("inspect", model).stdout.decode()
    assert "1 attention, 3 DeltaNet" in text and "for kept prefixes" in text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "int8"),
        ("--kv-dtype rk4v4-e8", "int4"),
        ("--kv-dtype FP8", "int8"),
        ("--kv-dtype bf16", "f16"),
        ("-ctv q4_0", "int4"),
        ("-ctk q4_0 -ctv f16", "f16"),
        ("--kv-dtype=f32", "f32"),
    ],
)
def test_cache_type_names(sankan, model, options, expected):
    facts = json.loads(sankan("inspect", model, "--json", *options.split()).stdout)
    assert facts["plan"]["kv_type"] == expected


def test_a_release_is_known_by_its_shape(sankan, make_model):
    facts = json.loads(sankan("inspect", make_model(*LIKE_2B), "--json").stdout)
    assert facts["family"] == "Bonsai 2 2B"
    common = {"top_k": 20, "min_p": 0}
    thinking = {"temperature": 1, "top_p": 0.95, "presence_penalty": 1}
    direct = {"temperature": 0.7, "top_p": 0.8, "presence_penalty": 1.5}
    assert facts["thinking_sampling"] == common | thinking
    assert facts["direct_sampling"] == common | direct


# ---- logits, perplexity, bench and check ----


def test_logits_do_not_depend_on_how_they_are_run(logits_of):
    tokens = np.random.default_rng(0).integers(512, size=150)
    expected = logits_of(tokens).tobytes()
    for options in (["-b", 1], ["-b", 100, "-t", 3], ["--decode"], ["--decode", "-b", 5]):
        assert logits_of(tokens, *options).tobytes() == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [("1 512", "'512'"), ("1 -2", "'-2'"), ("1 x", "'x'"), (" ", "no token")],
)
def test_logits_refuses_bad_ids(sankan, model, write, tmp_path, content, expected):
    done = sankan(
        "logits", model, "--tokens", write("ids", content), "-o", tmp_path / "o", status=1
    )
    assert expected in complaint(done)


def test_logits_reports_a_failed_write_and_spares_its_inputs(sankan, model, write, tmp_path):
    copy = shutil.copy(model, tmp_path / "model.gguf")
    command = ("logits", copy, "--tokens", write("ids", "1 2 3"), "-o")
    assert b"also an input" in sankan(*command, copy, status=2).stderr
    assert copy.read_bytes() == model.read_bytes()
    assert b"cannot create" in sankan(*command, tmp_path / "no" / "folder", status=1).stderr


@pytest.mark.parametrize(("window", "stride"), [(32, 8), (32, 32), (1000, 500)])
def test_perplexity_equals_a_plain_sliding_window(sankan, model, write, logits_of, window, stride):
    text = TEXT[:100]
    tokens = ids(sankan("tokenize", "-m", model, stdin=text))
    losses = {}
    for start in range(0, len(tokens) - 1, stride):
        part = tokens[start : start + window]
        odds = log_softmax(logits_of(part))
        for i in range(1, len(part)):
            losses.setdefault(start + i, -odds[i - 1, part[i]])

    options = ("--window", window, "--stride", stride, "--device", "cpu")
    report = sankan("perplexity", model, "-f", write("text", text), *options).stdout.decode()
    value, count = re.match(r"perplexity ([\d.]+) ± [\d.]+ over (\d+) tokens", report).groups()
    assert int(count) == len(losses)
    assert float(value) == pytest.approx(np.exp(np.mean([*losses.values()])), rel=1e-5)


def test_perplexity_against_a_kept_run(sankan, model, write, logits_of, tmp_path):
    kept, cut = tmp_path / "kept", tmp_path / "cut"
    command = ("perplexity", model, "--device", "cpu", "-f", write("text", TEXT))
    sankan(*command, "-ctk", "f32", "--save-logits", kept)
    same = sankan(*command, "-ctk", "f32", "--kl-base", kept).stdout
    assert b"mean 0, max 0; same top token 100.00%" in same

    tokens = ids(sankan("tokenize", "-m", model, stdin=TEXT))[:-1]
    base, ours = (log_softmax(logits_of(tokens, "-ctk", name)) for name in ("f32", "int8"))
    mean = re.search(rb"mean ([^,]+)", sankan(*command, "--kl-base", kept).stdout)[1]
    assert float(mean) == pytest.approx((np.exp(base) * (base - ours)).sum(1).mean(), rel=0.01)

    for other in (["--window", 16], ["-f", write("other", TEXT.upper())]):
        failed = sankan(*command, "--kl-base", kept, "--save-logits", cut, *other, status=1)
        assert b"was not kept from" in failed.stderr
        assert not cut.exists()


def test_bench(sankan, model):
    options = "-p 7,70 -n 3 -d 0,1000 --rows 1,4 --streams 1,3 -r 2 -o json".split()
    rows = json.loads(sankan("bench", "-m", model, *options).stdout)
    tests = [(p, 0, 1, 1) for p in (7, 70)] + [(0, 3, r, s) for s in (1, 3) for r in (1, 4)]
    keys = ("n_depth", "n_prompt", "n_gen", "n_rows", "n_streams")
    assert [tuple(r[k] for k in keys) for r in rows] == [(d, *t) for d in (0, 1000) for t in tests]
    for row in rows:
        n_tokens = row["n_prompt"] + row["n_gen"] * row["n_rows"] * row["n_streams"]
        seconds = [n_tokens / rate for rate in row["samples_ts"]]
        assert len(seconds) == 2
        assert row["avg_ts"] == pytest.approx(np.mean(row["samples_ts"]), rel=1e-5)
        assert row["avg_ns"] == pytest.approx(np.mean(seconds) * 1e9, rel=1e-3)

    table = sankan("bench", "-m", model, "-p", 0, "-n", 2, "-r", 1).stdout.decode().splitlines()
    assert [line.split()[1] for line in table] == ["test", "--------", "tg2"]
    assert b"raise -b" in sankan("bench", model, "-p", 0, "--rows", 8, "-b", 4, status=1).stderr
    assert "context" in complaint(sankan("bench", model, "-d", 262144, status=1))


def test_check_passes_this_device(sankan, model):
    report = sankan("check", "-m", model).stdout.decode()
    assert (report.count("PASS"), report.count("FAIL")) == (2, 0)
    assert "not checked" in report


@pytest.mark.parametrize(
    ("fault", "kv_type"),
    [("matrix", "int8"), ("attention", "f16"), ("deltanet", "f32"), ("pages", "int4")],
)
def test_check_fails_wrong_kernels(sankan, driver, make_model, fault, kv_type):
    model = make_model(*(HYBRID if fault == "deltanet" else DENSE), "--layers", 4)
    options = (model, "--device", "cpu", "--kv-dtype", kv_type, "-t", 1)
    if b"plain C" in sankan("inspect", *options).stdout:
        pytest.skip("this CPU has no vector tier")
    check = driver("scripted_sankan")
    check("check", *options)
    done = check("check", *options, env={"SANKAN_FAULT": fault}, status=1)
    assert done.stdout.count(b"FAIL") == 2
    assert b"wrong results" in done.stderr


def test_check_fails_a_file_that_only_looks_like_a_published_one(sankan, make_model, tmp_path):
    shape = ("--type", "Q1_0", "--layers", 28, "--embd", 2048)
    impostor = shutil.copy(make_model(*DENSE, *shape), tmp_path / "impostor.gguf")
    os.truncate(impostor, 248302272)
    done = sankan("check", "-m", impostor, status=1)
    assert b"Bonsai-1.7B-Q1_0 against published outputs:\nFAIL" in done.stdout
    assert b"not the published ones" in done.stderr


def test_check_compares_both_tokens_and_odds(sankan, driver, make_model, write):
    path = make_model(*LIKE_2B)
    plain = ("--device", "cpu", "--cpu-tier", "c")  # the same tokens on every machine
    tokens, rows = ids(sankan("tokenize", path, stdin="the tide")), []
    for _ in range(3):
        done = sankan("logits", path, "--tokens", write("ids", str(tokens)), "-o", "-", *plain)
        rows.append(log_softmax(np.frombuffer(done.stdout, "<f4")[-512:]))
        tokens.append(int(rows[-1].argmax()))

    def verdict(continuation, odds, status):
        case = " ".join(map(str, [path.stat().st_size, *continuation, odds]))
        check = driver("scripted_sankan")
        done = check("check", path, *plain, env={"SANKAN_PUBLISHED": case}, status=status)
        return done.stdout.decode().splitlines()[-1]

    right, odds = tokens[-3:], rows[1].max()
    assert 0 not in right  # it would end the list
    assert verdict(right, odds, 0).startswith('PASS  "the tide": 3 of 3 tokens')
    assert "within 0.30" in verdict(right, odds - 0.3, 1)
    assert "2 of 3 tokens" in verdict([*right[:2], rows[2].argmin()], odds, 1)
