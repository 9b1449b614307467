"""The binding's results, against those of the program and of the C driver."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pydantic
import pytest
import sankan
from conftest import ROOT
from constraint_tools import record, tool, validator
from engine_models import QUESTION, noise
from hub_stand_in import REPO, only_hub
from openai.types.chat import ChatCompletionMessage

SHORT = {"type": "string", "maxLength": 5}
SCHEMA = record(name=SHORT, age={"type": "integer", "minimum": 18, "maximum": 65})
TOOLS = [tool("person", SCHEMA), tool("note", record(text=SHORT))]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temperature": 0}, "--temp 0"),
        ({"seed": 5, "temperature": 1.5, "top_k": 7}, "-s 5 --temp 1.5 --top-k 7"),
        ({"seed": 6, "top_p": 0.5, "min_p": 0.2}, "-s 6 --top-p 0.5 --min-p 0.2"),
        (
            {"seed": 7, "repeat_penalty": 3, "penalty_window": 4, "frequency_penalty": -1},
            "-s 7 --repeat-penalty 3 --repeat-last-n 4 --frequency-penalty -1",
        ),
        ({"seed": 8, "logit_bias": {40: 9, "41": 8.5}}, "-s 8 -l 40+9 -l 41+8.5"),
        ({"seed": 9, "grammar": "root::=[0-9é]+"}, "-s 9 --grammar root::=[0-9é]+"),
    ],
)
def test_completions_are_the_program_s(model, hybrid, command, options, words):
    reply = model.complete("Thé tea", max_tokens=20, ignore_eos=True, **options)
    arguments = ["--raw", "-p", "Thé tea", "-n", 20, "--ignore-eos", "--device", "cpu"]
    done = command("run", "-m", hybrid, *arguments, *words.split())
    assert reply.text.removesuffix("\n") == done.stdout.decode().removesuffix("\n")
    assert (len(reply.tokens), reply.finish_reason) == (20, "length")


def test_a_chat_is_the_c_driver_s_whether_streamed_or_not(model, hybrid, in_turn):
    options = {"seed": 3, "max_tokens": 40, "reasoning_budget": 9, "reasoning_effort": "low"}
    (expected,) = in_turn(hybrid, [{"messages": QUESTION} | options], device="cpu")
    reply = model.chat(QUESTION, **options)
    assert [reply.tokens, reply.reasoning, reply.text] == [
        expected[part] for part in ("tokens", "reasoning", "text")
    ]
    assert reply.budget_exhausted and reply.reasoning and reply.text

    events = list(model.chat(QUESTION, stream=True, **options))
    assert re.fullmatch("p+r+t+f", "".join(event.kind[0] for event in events))
    assert "".join(event.text for event in events if event.kind == "text") == reply.text
    assert events[0].n_prompt == reply.n_prompt == len(model.tokenize_chat(QUESTION, **options))
    assert events[-1].reply.tokens == reply.tokens


def test_stop_strings(model):
    options = {"seed": 1, "max_tokens": 30, "grammar": "root ::= [a-z]{40}"}
    whole = model.complete("a", **options).text
    for stop in (whole[10:14], ["12", whole[10:14]]):
        reply = model.complete("a", stop=stop, **options)
        assert (reply.text, reply.finish_reason, reply.stop) == (whole[:10], "stop", whole[10:14])


@pytest.mark.parametrize("schema", [SCHEMA, json.dumps(SCHEMA)])
def test_json_schemas(model, schema):
    reply = model.chat(QUESTION, json_schema=schema, reasoning_effort="off", seed=1)
    validator(SCHEMA).validate(json.loads(reply.text))


def test_a_tool_call_goes_back_into_the_conversation(model):
    options = {"tools": TOOLS, "reasoning_effort": "off", "seed": 2}
    choice = {"type": "function", "function": {"name": "person"}}
    stream = model.chat(QUESTION, stream=True, tool_choice=choice, **options)
    events = [event for event in stream if event.kind.startswith("call")]
    reply = stream.reply()
    (call,) = reply.tool_calls
    assert (reply.finish_reason, call.name, call.malformed) == ("tool_calls", "person", False)
    assert "".join(event.text for event in events) == call.name + call.arguments
    validator(SCHEMA).validate(json.loads(call.arguments))

    result = {"role": "tool", "tool_call_id": call.id, "content": "found"}
    prompt = model.detokenize(model.tokenize_chat([*QUESTION, reply.message, result], **options))
    assert f"<parameter=age>{json.loads(call.arguments)['age']}</parameter>" in prompt

    one = model.chat(QUESTION, tool_choice="required", parallel_tool_calls=False, **options)
    assert len(one.tool_calls) == 1
    cut = model.chat(QUESTION, tool_choice=choice, max_tokens=len(reply.tokens) // 2, **options)
    assert (cut.finish_reason, cut.tool_calls) == ("length", [])


def test_a_pydantic_class_is_a_schema(model):
    class Person(pydantic.BaseModel, extra="forbid"):
        name: str = pydantic.Field(max_length=5)

    reply = model.chat(QUESTION, json_schema=Person, reasoning_effort="off", seed=1)
    Person.model_validate_json(reply.text)


def test_messages_of_the_openai_package(model):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    plain = {"role": "assistant", "tool_calls": [call]}
    message = ChatCompletionMessage(**plain)
    expected = model.tokenize_chat([*QUESTION, plain, *QUESTION])
    for same in (message, message.model_dump(), dict(message), MappingProxyType(plain)):
        assert model.tokenize_chat([*QUESTION, same, *QUESTION]) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="file names are UTF-8 in any locale")
def test_text_is_utf_8_in_any_locale(script):
    code = r"""
        reply = load().complete("a", grammar='root ::= "\xe9\u6728a"', stop="\u6728")
        print(sys.getfilesystemencoding(), ascii(reply.text))
    """
    assert script(code, LC_ALL="C", PYTHONUTF8="0").split() == ["ascii", r"'\xe9'"]


def test_ending_the_reasoning(model):
    bias = {model.tokenize(t, parse_specials=True)[0]: -np.inf for t in ("</think>", "<tool_call>")}
    options = {"logit_bias": bias, "ignore_eos": True, "reasoning_budget": -1}
    with model.chat(QUESTION, stream=True, grammar='root ::= "now"+', **options) as stream:
        next(event for event in stream if event.kind == "reasoning")
        stream.end_reasoning()
        assert next(event for event in stream if event.kind == "text").text.startswith("n")


def test_tokens(hybrid, command):
    text = "tea\0 <|im_end|> naïve 🌳"
    with sankan.ModelFile(hybrid) as file:
        for specials in (False, True):
            words = [] if specials else ["--no-parse-special"]
            printed = command("tokenize", "-m", hybrid, *words, stdin=text).stdout
            tokens = file.tokenize(text, parse_specials=specials)
            assert tokens == list(map(int, re.findall(rb"\d+", printed)))
            assert file.detokenize(tokens) == file.detokenize(np.array(tokens)) == text
        assert file.tokenize("") == []
        assert set(file.detokenize(file.tokenize("\ud83c"))) == {"\ufffd"}
        assert file.token_bytes(file.tokenize("🌳")[:1]) == b"\xf0"


def test_a_template_of_the_user_s(hybrid):
    template = "{{ greeting }} {{ messages[0].content }}"
    with sankan.ModelFile(hybrid, chat_template=template) as file:
        tokens = file.tokenize_chat(QUESTION, template_variables={"greeting": "Hé"})
        assert (file.detokenize(tokens), file.info.chat_template) == ("Hé why", template)


def test_logits_are_the_program_s(model, logits_of):
    tokens = noise(1, 150)
    expected = logits_of(tokens)
    for start in (0, 71, -1, 150, 900):
        logits = model.logits(np.array(tokens), start=start)
        assert logits.dtype == np.float32 and logits.flags.owndata
        np.testing.assert_array_equal(logits, expected[start:])
    assert model.logits("").shape == (0, model.info.n_vocab)


def test_logprobs_are_the_softmax_of_the_logits(model):
    prompt = noise(2, 5)
    reply = model.complete(prompt, max_tokens=6, seed=1, ignore_eos=True, top_logprobs=3)
    rows = model.logits(prompt + reply.tokens[:-1], start=4).astype(np.float64)
    rows -= np.log(np.exp(rows).sum(axis=1, keepdims=True))
    assert [token.id for token in reply.logprobs] == reply.tokens
    for token, row in zip(reply.logprobs, rows, strict=True):
        assert token.logprob == pytest.approx(row[token.id], abs=1e-4)
        assert list(token.top) == list(np.argsort(-row)[:3])


def test_info_and_plan_are_what_inspect_prints(hybrid, command):
    words = ["--device", "cpu", "-c", 640, "--kv-dtype", "f16", "--json"]
    printed = json.loads(command("inspect", "-m", hybrid, *words).stdout)
    with sankan.Model(hybrid, device="cpu", context=640, kv_type="f16", n_streams=2) as model:
        assert (model.plan.context, model.plan.kv_type, model.plan.n_streams) == (640, "f16", 2)
        assert model.plan.token_size == printed["plan"]["token_bytes"]
    assert model.info.architecture == printed["architecture"]
    assert model.info.file_size == hybrid.stat().st_size
    assert sankan.__version__ == command("--version").stdout.decode().split()[1]


def test_a_listed_device_can_be_chosen(hybrid):
    devices = sankan.devices()
    (cpu,) = (device for device in devices if device.kind == "cpu")
    assert cpu.name and cpu.memory > 1 << 28 and cpu.problem is None
    with sankan.Model(hybrid, device=cpu.id, context=64) as model:
        assert model.plan.n_gpu_layers == 0


def test_drafting_is_counted_and_changes_no_token(hybrid):
    replies = {}
    for spec in ("off", "lookup"):
        with sankan.Model(hybrid, device="cpu", context=256, spec=spec) as model:
            options = {"logit_bias": {7: 100}, "max_tokens": 40, "seed": 1}
            reply = replies[spec] = model.complete([7] * 30, **options)
            assert (model.plan.spec, model.stats().n_drafted) == (spec, reply.n_drafted)
    assert replies["lookup"].tokens == replies["off"].tokens
    assert replies["lookup"].n_accepted > replies["off"].n_drafted == 0


def test_converting_writes_the_program_s_file(hybrid, command, tmp_path):
    command("convert", hybrid, tmp_path / "expected.gguf", "--type", "PQ2_0")
    assert sankan.convert(hybrid, tmp_path / "ours.gguf", type="PQ2_0") == []
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "expected.gguf").read_bytes()
    assert sankan.ModelFile(tmp_path / "ours.gguf").info.packing == "PQ2_0"
    with pytest.raises(ZeroDivisionError):
        sankan.convert(hybrid, tmp_path / "stopped.gguf", progress=lambda *_: 1 / 0)
    assert {path.name for path in tmp_path.iterdir()} == {"expected.gguf", "ours.gguf"}


def test_threads_share_steps_and_get_their_own_replies(model):
    def complete(seed):
        return model.complete(noise(seed, 9), seed=seed, max_tokens=400, ignore_eos=True).tokens

    alone = [complete(seed) for seed in range(4)]
    before = model.stats().n_steps
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(complete, range(4))) == alone
    assert model.stats().n_steps - before < 3 * 400


def test_saving_and_restoring_the_cache(model, tmp_path):
    prompt, options = noise(3, 200), {"max_tokens": 2, "temperature": 0}
    longer = prompt + model.complete(prompt, **options).tokens + [7]
    n_saved = model.save_cache(tmp_path / "state")
    assert model.erase_cache() >= n_saved >= 200
    assert model.restore_cache(tmp_path / "state") == n_saved
    assert model.complete(longer, **options).n_cached == n_saved


@pytest.mark.parametrize(
    ("use", "kind", "message"),
    [
        (lambda m: sankan.Model("models/absent.gguf"), sankan.FileError, "cannot open models/"),
        (lambda m: sankan.Model(Path("acme/absent")), OSError, "cannot open acme/absent"),
        (lambda m: sankan.Model(__file__), sankan.Error, "test_binding.py"),
        (lambda m: sankan.Model(f"{m.path}\0x"), ValueError, "null character"),
        (lambda m: sankan.Model(m.path, kv_type="int3"), ValueError, "unknown cache type 'int3'"),
        (lambda m: sankan.Model(m.path, context=-1), ValueError, "context cannot be -1"),
        (lambda m: sankan.Model(m.path, n_ctx=9), TypeError, "'n_ctx'"),
        (lambda m: m.complete([1] * 70000), sankan.ContextFullError, "70000"),
        (lambda m: m.complete([10**6]), sankan.ArgumentError, "no token 1000000"),
        (lambda m: m.complete([1 << 40]), sankan.ArgumentError, "out of range"),
        (lambda m: m.complete(b"tea"), TypeError, "bytes are not tokens"),
        (lambda m: m.complete("a", temperature="hot"), TypeError, "temperature"),
        (lambda m: m.complete("a", temperature=-1), sankan.ArgumentError, "temperature"),
        (lambda m: m.complete("a", n_stops=99), TypeError, "'n_stops'"),
        (lambda m: m.complete("a", tools=TOOLS), TypeError, "'tools'"),
        (lambda m: m.complete("a", grammar="root ::= ("), sankan.Error, "grammar"),
        (lambda m: sankan.Model(m.path, chat_template=Path("a.jinja")), TypeError, "chat_template"),
        (lambda m: m.complete("a", stop="\ud800"), sankan.ArgumentError, "UTF-8"),
        (lambda m: m.chat(["why"], images=[b""]), TypeError, "a list"),
        (lambda m: m.chat("why"), TypeError, "a list"),
        (lambda m: m.chat([{"role": "cat", "content": "x"}]), sankan.Error, "role"),
        (lambda m: m.chat(QUESTION, tool_choice="any"), ValueError, "tool_choice"),
        (lambda m: m.detokenize([-1]), sankan.ArgumentError, "no token -1"),
        (lambda m: m.restore_cache(__file__), sankan.FormatError, "test_binding.py"),
    ],
)
def test_faults_raise_and_leave_the_model_usable(model, use, kind, message):
    with pytest.raises(kind, match=message):
        use(model)
    assert model.complete("a", max_tokens=1).tokens


@pytest.fixture
def hub(hybrid, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with only_hub(monkeypatch, tmp_path / "home") as hub:
        hub.files = {"Bonsai-PTQ1_0.gguf": hybrid.read_bytes()}
        yield hub


def test_a_name_is_downloaded_unless_it_is_a_path(hub, hybrid, tmp_path):
    heard = []
    with sankan.Model(REPO, device="cpu", progress=lambda *news: heard.append(news)) as model:
        assert model.path == sankan.pull(REPO)
        assert model.path.is_relative_to(tmp_path / "home")
    size, loaded = hybrid.stat().st_size, model.plan.weights_size
    assert ("Bonsai-PTQ1_0.gguf", size, size) in heard
    assert heard[-1] == (None, loaded, loaded)
    with pytest.raises(sankan.NetworkError, match="acme/other"):
        sankan.Model("acme/other")

    Path(REPO).parent.mkdir()
    shutil.copy(hybrid, REPO)
    assert sankan.ModelFile(REPO).path == Path(REPO)


def test_the_program_tells_names_from_paths_in_the_same_way(hub, command):
    for path in ("acme/absent.GGUF", "acme/absent.ninfer", "./acme/absent", "acme/a/b", "absent"):
        assert f"cannot open {path}".encode() in command("tokenize", path, status=1).stderr
    assert not hub.requests
    assert command("tokenize", f"{REPO}:Bonsai-PTQ1_0.gguf", stdin="tea").stdout.strip()


def test_what_progress_raises_stops_the_job(hub, hybrid):
    for name in (REPO, hybrid):
        with pytest.raises(ZeroDivisionError):
            sankan.Model(name, device="cpu", progress=lambda *_: 1 / 0)


def test_the_examples_in_the_docs(hub, capsys):
    page = (ROOT / "docs/python.md").read_text()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example.replace("prism-ml/Ternary-Bonsai-2-27B-gguf", REPO), names)
    assert capsys.readouterr().out
