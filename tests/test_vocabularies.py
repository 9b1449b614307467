"""What the containers say about text: tokenizers, end tokens, templates and sampling."""

import json

import pytest
from tiny_folders import tiny_folder
from tiny_ggufs import tiny_gguf
from tiny_tokenizers import PRE_TOKENIZERS, SPECIALS, TEXT, gguf_keys, tiny_tokenizer

SAMPLE = f"{TEXT}<think>{SPECIALS[2]}a"


@pytest.fixture
def tokenize(sankan):
    def run(model, text, *options):
        return [*map(int, sankan("tokenize", "-m", model, *options, stdin=text).stdout.split())]

    return run


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_both_containers_tokenize_as_hugging_face(name, tokenize, tmp_path):
    tokenizer, folder, file = tiny_tokenizer(name), tiny_folder("llama"), tiny_gguf("llama")
    folder.files["tokenizer.json"] = tokenizer.to_str()
    file.keys |= gguf_keys(tokenizer, name)
    expected = tokenizer.encode(SAMPLE).ids
    assert tokenize(folder.write(tmp_path / "model"), SAMPLE) == expected
    assert tokenize(file.write(tmp_path / "model.gguf"), SAMPLE) == expected


def test_older_files_with_a_bom_and_crlf(tokenize, describe, tmp_path):
    tokenizer, folder = tiny_tokenizer("qwen2"), tiny_folder("qwen3")
    description = json.loads(tokenizer.to_str())
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    late = description["added_tokens"].pop()
    config = {
        "added_tokens_decoder": {late["id"]: late},
        "eos_token": {"content": "<think>"},
        "chat_template": [{"name": "tools", "template": "a"}, {"name": "default", "template": "b"}],
    }
    files = {
        "config.json": folder.config,
        "tokenizer.json": description,
        "tokenizer_config.json": config,
    }
    for name, value in files.items():
        folder.files[name] = "\ufeff" + json.dumps(value, indent=1).replace("\n", "\r\n") + "\r\n"
    path = folder.write(tmp_path / "model")
    assert tokenize(path, SAMPLE) == tokenizer.encode(SAMPLE).ids
    assert (describe(path)["eos"], describe(path)["chat_template"]) == (late["id"], "b")


def respelled(old, new, folder):
    """A model whose tokenizer.json has `new` for the first `old`."""
    text = json.dumps(json.loads(tiny_tokenizer("qwen2").to_str())).encode()
    assert old in text
    path = tiny_folder("qwen3").write(folder / "model")
    (path / "tokenizer.json").write_bytes(text.replace(old, new, 1))
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"merges"', b'"m\\u0065rges"'),
        (b'"vocab"', b'"vo\\u0063ab"'),
        (b'"merges"', b'"merges": [["no", "such"]], "merges"'),
        (b'"vocab"', b'"vocab": {"gone": 1000000}, "vocab"'),
        (b'"model"', b'"model": {"merges": ["no such"]}, "model"'),
        (b'"model"', b'"notes": {"merges": [1], "vocab": {"a": "b"}}, "model"'),
    ],
)
def test_tokenizer_json_is_read_as_json(old, new, tokenize, tmp_path):
    expected = tiny_tokenizer("qwen2").encode(SAMPLE).ids
    assert tokenize(respelled(old, new, tmp_path), SAMPLE) == expected


@pytest.mark.parametrize("entry", [b'"\xff": 0', b'"\n": 0', b'"!": +0', b'"!": 00', b'"!":\f0'])
def test_tokens_that_are_not_json(entry, sankan, tmp_path):
    path = respelled(b'"vocab": {', b'"vocab": {' + entry + b", ", tmp_path)
    assert b"is damaged" in sankan("tokenize", "-m", path, stdin="a", status=1).stderr


def test_a_folders_generation_settings_and_template(describe, tmp_path):
    tokenizer, folder = tiny_tokenizer("qwen2"), tiny_folder("qwen3")
    folder.config["eos_token_id"] = 5
    folder.files = {
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": {"chat_template": "older", "bos_token": None},
        "chat_template.jinja": "\ufeffnewer",
        "generation_config.json": {"eos_token_id": [6, 7], "temperature": 0.5, "top_k": 20},
    }
    found = describe(folder.write(tmp_path / "model"))
    assert set(found["end_tokens"]) == {5, 6, 7, *map(tokenizer.token_to_id, SPECIALS[1:])}
    assert (found["chat_template"], found["temperature"], found["top_k"]) == ("newer", 0.5, 20)
    assert (found["bos"], found["add_bos"]) == (-1, False)


def test_sampling_settings_in_gguf(describe, tmp_path):
    model = tiny_gguf("qwen3")
    assert describe(model.write(tmp_path / "plain.gguf"))["top_k"] == -1
    model.keys |= {"general.sampling.top_k": 20, "general.sampling.temp": 0.75}
    found = describe(model.write(tmp_path / "model.gguf"))
    assert (found["top_k"], found["temperature"]) == (20, 0.75)


def test_the_faults_of_bitnets_file_are_corrected(tokenize, describe, tmp_path):
    tokenizer, model = tiny_tokenizer("llama-bpe"), tiny_gguf("bitnet")
    model.keys |= gguf_keys(tokenizer, "llama-bpe")
    del model.keys["tokenizer.ggml.pre"]
    model.keys["tokenizer.chat_template"] = "Human: {{ messages[0].content }}\n\nBITNETAssistant: "
    path = model.write(tmp_path / "model.gguf")
    assert tokenize(path, SAMPLE) == tokenizer.encode(SAMPLE).ids
    assert describe(path)["end_tokens"] == [*map(tokenizer.token_to_id, SPECIALS[1:])]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    trained = "System: Be brief.<|eot_id|>User: Hi<|eot_id|>Assistant: "
    assert tokenize(path, json.dumps(chat), "--chat") == tokenizer.encode(trained).ids
