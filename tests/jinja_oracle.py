"""Jinja2 as transformers sets it up, and a way to put many cases to a driver at once."""

import json
import warnings
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest

# Qwen's templates and their renderings are not ours, so they are read from beside the repository.
PUBLISHED = Path(__file__).resolve().parents[2] / "shared/data"
needs_published = pytest.mark.skipif(not PUBLISHED.exists(), reason="Qwen's templates are absent")


class _Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        line = next(parser.stream).lineno
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_body"), [], [], body).set_lineno(line)

    def _body(self, caller):
        return caller()


def _raise_exception(message):
    raise jinja2.TemplateError(message)


def _tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


_ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
)
_ENVIRONMENT.filters["tojson"] = _tojson
_ENVIRONMENT.globals["raise_exception"] = _raise_exception
_ENVIRONMENT.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)


def jinja2_render(source, variables):
    """The rendering, or None if it fails in any way."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _ENVIRONMENT.from_string(source).render(variables)
    except Exception:
        return None


def ask(program, requests, *arguments):
    """The answers of a driver built on json_lines.h."""
    done = program(*arguments, stdin="".join(json.dumps(request) + "\n" for request in requests))
    answers = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
    assert len(answers) == len(requests)
    return answers
