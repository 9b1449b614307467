"""Fixtures for the tests of containers and of converting."""

import json

import pytest
from compare_logits import compare
from conformance_cases import CASES, CONFORMANCE
from container_models import small


@pytest.fixture(scope="session")
def contents(driver):
    """contents(path, *scopes) gives a hash of each thing that the readers find in a model."""

    def read(path, *scopes):
        done = driver("hash_checkpoint")(path)
        hashes = json.loads(done.stdout)
        assert all(hashes.values()) and not done.stderr
        return {key: value for key, value in hashes.items() if key.startswith(scopes or "")}

    return read


@pytest.fixture(scope="session")
def small_gguf(tmp_path_factory):
    return small().write_gguf(tmp_path_factory.mktemp("small") / "small.gguf")


@pytest.fixture(scope="session")
def small_contents(contents, small_gguf):
    found = contents(small_gguf)
    assert {key.split("/")[0] for key in found} == {"trunk", "text", "head", "tower"}
    return found


@pytest.fixture
def conforms(sankan, tmp_path):
    """Asserts that a model gives the logits that llama.cpp gave for the start of a case."""

    def check(path, name, length=48):
        case = CASES[name]
        tokens = (CONFORMANCE / case.tokens).read_text().split()[:length]
        given, expected, actual = (tmp_path / file for file in ("tokens", "expected", "actual"))
        given.write_text(" ".join(tokens))
        expected.write_bytes((CONFORMANCE / case.logits).read_bytes()[: 4 * length * case.vocab])
        sankan("logits", "-m", path, "--tokens", given, "-o", actual, "--device", "cpu", "-t", 1)
        result = compare(expected, actual, case.vocab)
        assert result.within(case.mean_kl, case.max_kl), result

    return check


def without(hashes, scope):
    return {key: value for key, value in hashes.items() if not key.startswith(scope)}


def one_line(done):
    message = done.stderr.decode()
    assert message.count("\n") == 1, message
    return message
