"""Trained weights: SmolLM2-135M-Instruct against transformers."""

import math
from pathlib import Path

import numpy as np
import pytest
from compare_logits import compare, log_softmax
from conftest import ROOT

pytestmark = pytest.mark.full

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (ROOT / "LICENSE").read_text()[:2500] + "\ndef f(x):\n\treturn x ** 2024  # 盆栽 🌳 naïve\n"


@pytest.fixture(scope="module")
def folder(sankan):
    path = Path(sankan("pull", REPOSITORY).stdout.decode().strip())
    return path if path.is_dir() else path.parent


@pytest.fixture(scope="module")
def tokens(folder):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids


@pytest.fixture(scope="module")
def expected(folder, tokens):
    from record_transformers import transformers_logits

    return transformers_logits(folder, [tokens])


def test_tokens(sankan, folder, tokens):
    assert [*map(int, sankan("tokenize", "-m", folder, stdin=TEXT).stdout.split())] == tokens


# The limits are the conformance kit's: --exact, and its tightest for reduced precision.
@pytest.mark.parametrize(
    ("options", "limits"), [("--cpu-tier c --kv-dtype f32", (1e-6, 1e-6)), ("", (0.005, 0.06))]
)
def test_logits(options, limits, sankan, folder, tokens, expected, tmp_path):
    (tmp_path / "tokens").write_text(" ".join(map(str, tokens)))
    expected.tofile(tmp_path / "expected")
    files = "--tokens", tmp_path / "tokens", "-o", tmp_path / "actual"
    sankan("logits", "-m", folder, *files, "--device", "cpu", *options.split())
    result = compare(tmp_path / "expected", tmp_path / "actual", expected.shape[1])
    print(len(tokens), "tokens:", result)
    assert result.within(*limits)


def test_perplexity(sankan, folder, tokens, expected, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    losses = [-log_softmax(row)[token] for row, token in zip(expected, tokens[1:], strict=False)]
    report = sankan("perplexity", "-m", folder, "-f", tmp_path / "text", "--window", 2048).stdout
    print(report.decode(), "transformers:", math.exp(np.mean(losses)))
    assert float(report.split()[1]) == pytest.approx(math.exp(np.mean(losses)), rel=0.01)
