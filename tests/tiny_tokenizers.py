"""Small tokenizers trained by Hugging Face's library, with the pipelines of real models."""

import json

from tiny_folders import VOCAB
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

SPECIALS = ["<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>"]
TEXT = "It's 1234567 cafe\u0301s, IT'S नमस्ते!\r\n\n  \tthe  end\x00\x7f\xa0\xad 🌳 zzz"
_FRAME = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?%s|%s| ?%s+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = {
    "qwen35": _FRAME % (r"[\p{L}\p{M}]+", r"\p{N}", r"[^\s\p{L}\p{M}\p{N}]"),
    "qwen2": _FRAME % (r"\p{L}+", r"\p{N}", r"[^\s\p{L}\p{N}]"),
    "llama-bpe": _FRAME % (r"\p{L}+", r"\p{N}{1,3}", r"[^\s\p{L}\p{N}]"),
}
PRE_TOKENIZERS = [*PATTERNS, "smollm", "gpt-2"]


def _pre_tokenizer(name):
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name not in PATTERNS)
    if name in PATTERNS:
        split = pre_tokenizers.Split(Regex(PATTERNS[name]), "isolated")
        return pre_tokenizers.Sequence([split, last])
    digits = pre_tokenizers.Digits(individual_digits=True)
    return pre_tokenizers.Sequence([digits, last]) if name == "smollm" else last


def tiny_tokenizer(name):
    """Trained on TEXT unsplit, so that a wrong split gives other tokens."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB - 8, initial_alphabet=alphabet, show_progress=False
    )
    trained.train_from_iterator([TEXT.removesuffix(" zzz"), "1234567", "नमस्ते"], trainer)
    description = json.loads(trained.to_str())
    vocab = description["model"]["vocab"]
    vocab["Ġzzz"] = len(vocab)  # no merge leads to it
    description["model"]["ignore_merges"] = name == "llama-bpe"

    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.pre_tokenizer = _pre_tokenizer(name)
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.add_tokens(["<think>"])
    if name.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if name == "llama-bpe":
        bos = SPECIALS[0], tokenizer.token_to_id(SPECIALS[0])
        template = processors.TemplateProcessing(single=f"{bos[0]} $A", special_tokens=[bos])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def gguf_keys(tokenizer, name):
    tokens = [tokenizer.id_to_token(index) for index in range(VOCAB)]
    types = dict.fromkeys(SPECIALS, 3) | {"<think>": 4, None: 5}
    keys = {
        "pre": name,
        "tokens": [token or "[PAD]" for token in tokens],
        "token_type": [types.get(token, 1) for token in tokens],
        "merges": [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]],
        "bos_token_id": tokens.index(SPECIALS[0]),
        "eos_token_id": tokens.index(SPECIALS[1]),
        "add_bos_token": name == "llama-bpe",
    }
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
