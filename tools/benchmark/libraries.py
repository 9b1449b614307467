"""The libraries that Python servers use for the same work. They are slow to import."""

import io
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llguidance
from jinja2.sandbox import ImmutableSandboxedEnvironment
from PIL import Image, ImageOps
from tokenizers import Tokenizer

from .programs import BenchError


def open_tokenizer(folder: Path) -> Tokenizer:
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def index_vocabulary(folder: Path) -> llguidance.LLTokenizer:
    return llguidance.LLTokenizer((folder / "tokenizer.json").read_text())


kept_tokenizer = cache(open_tokenizer)


def compile_template(path: Path) -> Callable[..., str]:
    """As transformers does."""
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(path.read_text()).render


def first_mask(index: llguidance.LLTokenizer, rules: str | dict[str, Any]) -> None:
    """`rules` are GBNF, or a JSON Schema."""
    if isinstance(rules, str):
        grammar = llguidance.grammar_from("gbnf", rules)
    else:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(rules)
    matcher = llguidance.LLMatcher(index, grammar)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise BenchError(f"llguidance: {matcher.get_error()}")


def read_image(file: bytes, size: tuple[int, int]) -> None:
    image = Image.open(io.BytesIO(file)).resize(size, Image.Resampling.BICUBIC)
    ImageOps.exif_transpose(image, in_place=True)
