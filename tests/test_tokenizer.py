"""`sankan tokenize` against Hugging Face's tokenizers library."""

import random
import unicodedata
from functools import cache
from pathlib import Path

import pytest
import tokenizer_models
from tokenizers import Tokenizer, decoders

SAMPLES = [
    "I'm sure they'LL say it's O'Neill's, but we'd've known. 'ſ 'S",
    "Ærøskøbing, Zürich und Łódź: naïve façade; Việt Nam đẹp; İstanbul'da ığdır",
    "盆栽は小さな鉢で育てる木です。今天天气很好，我们去公园吧！분재는 작은 나무입니다.",
    "Съешь же ещё этих мягких булок. Ξεσκεπάζω την ψυχοφθόρα βδελυγμία.",
    "اَلسَّلَامُ عَلَيْكُمْ ٱلْعَرَبِيَّة שָׁלוֹם עוֹלָם नमस्ते दुनिया क़ि ज़िंदगी สวัสดีครับ น้ำ தமிழ் བོད་སྐད",
    "👩‍👩‍👧‍👦 🏳️‍🌈 👍🏽👍🏽 🇯🇵🇧🇷 1️⃣ ❤️ 🫠🫨 ∑∫√ ①②③ ½ ٣٤٥ Ⅻ 𝟘𝟙 𠮷",
    "1 22 333 4444 55555 3.14159 1,000,000 0x1F 2026-11-30 v2.5.1-rc3",
    "def f(x):\r\n\tif x:  \r\n\t\treturn {'a': [1, 2]}  # ok\r\n\r\n\r\n",
    "a  b   c\n\n \n  d \t\v\f\x85\xa0\u1680\u180e\u180e\u2003\u2028\u200b\u3000\ufeff e  \u180e ",
    "nul\0nul \x01\x1c\x1d\x1e\x1f \x7f\x1b[0m",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \u2126 \u0344 \u0f73 \ufb2c \u0958 \uf900",
    "\u1112\u1161\u11ab \uac00\u11a8 \uac00\u11a7\u0301 \u1100\u1161\u11a7",
    "<\u0338 \u1fb7\u0323 \u0b47\u0b3e",
    "<|im_start|>\n<think></think> <|im_end|<|im_end|>> <tts_text_bos_single><tts_text_bos>\u0338",
]
SOURCES = sorted((Path(__file__).parent.parent / "src/formats").glob("*.[ch]"))[:12]
PROSE = SAMPLES + [path.read_text() for path in SOURCES]
SEPARATOR = "<|endoftext|>"  # Each text between two is encoded as if it stood alone.


def shuffled_texts(count):
    """Scraps of the samples, joined so that every kind of character meets every other."""
    generator = random.Random(1)
    for _ in range(count):
        scraps = []
        for sample in generator.choices(SAMPLES, k=8):
            start = generator.randrange(len(sample))
            scraps.append(sample[start : start + generator.choice([1, 1, 2, 3, 14])])
        yield "".join(scraps)


CORPUS = SEPARATOR.join(
    [*PROSE, *(unicodedata.normalize("NFD", text) for text in SAMPLES), *shuffled_texts(4000)]
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """models(style) gives the reference, and the path of each container that holds it."""

    @cache
    def make(style):
        if style == "qwen35":
            reference = tokenizer_models.real_qwen35()
        else:
            reference = tokenizer_models.trained(style, SAMPLES[:9] * 20 + PROSE[len(SAMPLES) :])
        paths = {
            "gguf": tokenizer_models.write_gguf(
                tmp_path_factory.mktemp(style) / "model.gguf", reference, style
            ),
            "folder": tokenizer_models.write_folder(tmp_path_factory.mktemp(style), reference),
        }
        return reference, paths

    return make


@pytest.fixture(scope="module")
def encode(sankan):
    def run(path, text, *options):
        done = sankan("tokenize", "-m", path, "--no-bos", *options, stdin=text)
        return [int(word) for word in done.stdout.split()]

    return run


@pytest.fixture(scope="module")
def check_qwen35(models, encode):
    reference, paths = models("qwen35")

    def check(text):
        assert_same(reference, encode(paths["gguf"], text), text)

    return check


def assert_same(reference, ids, text):
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    expected = reference.encode(text, add_special_tokens=False).ids
    pairs = enumerate(zip(ids, expected, strict=False))
    start = max(next((i for i, (a, b) in pairs if a != b), len(ids)) - 3, 0)
    ours, theirs = (
        [reference.id_to_token(i) for i in x[start : start + 9]] for x in (ids, expected)
    )
    assert ours == theirs
    assert len(ids) == len(expected)


@pytest.mark.parametrize("container", ["gguf", "folder"])
@pytest.mark.parametrize("style", ["qwen35", "qwen2", "llama-bpe", "smollm"])
def test_languages_code_and_emoji(models, encode, style, container):
    reference, paths = models(style)
    assert_same(reference, encode(paths[container], CORPUS), CORPUS)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("The capital of France is", [760, 6511, 314, 9338, 369]),
        ("def add_two_numbers(", [727, 884, 22517, 31871, 7]),
        ("<|im_start|><think></think><|im_end|>", [248045, 248068, 248069, 248046]),
        ("", []),
    ],
)
def test_published_ids(models, encode, text, ids):
    assert encode(models("qwen35")[1]["gguf"], text) == ids


def test_tokens_from_the_whole_vocabulary(models, check_qwen35):
    """Twice, since the second sight of a token takes a shorter path."""
    reference, _ = models("qwen35")
    tokens = [reference.id_to_token(i) for i in range(0, reference.get_vocab_size(), 5)]
    text = "\n".join(decoders.ByteLevel().decode([token]) for token in tokens)
    check_qwen35(text + "\n" + text)


def test_special_tokens_as_plain_text(models, encode):
    reference, paths = models("qwen35")
    plain = Tokenizer(reference.model)
    plain.normalizer, plain.pre_tokenizer = reference.normalizer, reference.pre_tokenizer
    text = " ".join(tokenizer_models.QWEN35_SPECIALS)
    assert_same(plain, encode(paths["gguf"], text, "--no-parse-special"), text)


def test_ill_formed_utf8_reads_as_python_reads_it(check_qwen35):
    alphabet = b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf1\xf4\xf5\xff"
    check_qwen35(bytes(random.Random(2).choices(alphabet, k=30000)) + b"\xf0\x9f\x98")


@pytest.mark.parametrize(
    "unit",
    ["a", " ", "\u0301\u0323", "".join(random.Random(3).choices("etaoinshrdlu", k=5000))],
    ids=["letter", "spaces", "marks", "word"],
)
def test_a_megabyte_in_one_piece(check_qwen35, unit):
    check_qwen35("x" + unit * (2**20 // len(unit.encode())) + "x")


@pytest.mark.full
def test_smollm2(sankan, encode):
    folder = Path(sankan("pull", "HuggingFaceTB/SmolLM2-135M-Instruct").stdout.decode().strip())
    assert_same(Tokenizer.from_file(str(folder / "tokenizer.json")), encode(folder, CORPUS), CORPUS)
