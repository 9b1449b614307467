"""GBNF, against a recogniser that works another way."""

import itertools
import json
import random
import re

import pytest
from constraint_tools import IN_REASONING, RAW, accepted, match, replies

JSON = r"""
# Comments, groups over several lines, and recursion.
root   ::= "[" ws ( value ("," ws value)* )? "]" ws
value  ::= root | string |
    ("-"? ([0-9] | [1-9] [0-9]{0,15})) ws
    | ("true" | "null") ws
string ::= "\"" (
    [^"\\\x7F\x00-\x1F] |  # a remark
    "\\" (["\\bfnrt] | "u00" [0-9a-fA-F]{2})
  )* "\"" ws
ws ::= | " " | "\n" [ \t]{0,20}
"""


@pytest.mark.parametrize("saved", [JSON, "\ufeff" + JSON.replace("\n", "\r\n")], ids=["LF", "BOM"])
def test_json_grammar(driver, saved):
    good = ["[]", '[1, -20,["é\\n"], true]\n']
    assert accepted(driver, [*good, "[01]", "[1,]", '["\n"]', "["], grammar=saved) == good
    for text, _ in replies(driver, grammar=saved):
        assert isinstance(json.loads(text), list)


def test_characters(driver):
    grammar = r'root ::= [\u3041-\u309f\U0001F600a-]{2,3} [^\x00-\u07ff] . "\]\t"'
    expected = re.compile("[\u3041-\u309f😀a-]{2,3}[^\0-\u07ff].\\]\t", re.DOTALL)
    for text, _ in replies(driver, grammar=grammar):
        assert expected.fullmatch(text)
    texts = ["ぁ-\u0800\n]\t", "ぁ-\u07ff\n]\t", "\u3040-\u0800\n]\t"]
    assert accepted(driver, texts, grammar=grammar) == texts[:1]


def test_white_space_is_kept(driver):
    for text, _ in replies(driver, 2, grammar=r'root ::= "\n a \n"'):
        assert text == "\n a \n"
    texts = ["\n\n\na", "\na"]
    assert accepted(driver, texts, grammar=r'root ::= "\na"', start=IN_REASONING) == texts[:1]
    assert accepted(driver, texts, grammar=r'root ::= "\na"', start=RAW) == texts[1:]


def short_texts(rules, limit):
    """Every text of the first rule up to that length, as a least fixed point."""
    known = {name: set() for name in rules} | {'"a"': {"a"}, '"b"': {"b"}}
    while True:
        before = sum(map(len, known.values()))
        for name, branches in rules.items():
            for branch in branches:
                texts = {""}
                for item in branch:
                    texts = {a + b for a in texts for b in known[item] if len(a + b) <= limit}
                known[name] |= texts
        if sum(map(len, known.values())) == before:
            return known["root"]


def test_random_grammars(driver):
    rng = random.Random(3)
    texts = ["".join(t) for n in range(6) for t in itertools.product("ab", repeat=n)]
    names, n_checked = ["root", "x", "y"], 0
    for _ in range(150):
        items = [*names, '"a"', '"a"', '"b"', '"b"']
        rules = {
            name: [rng.choices(items, k=rng.randint(0, 3)) for _ in range(rng.randint(1, 3))]
            for name in names
        }
        grammar = "\n".join(f"{n} ::= {' | '.join(map(' '.join, b))}" for n, b in rules.items())
        answer, valid = match(driver, texts, grammar=grammar), short_texts(rules, 5)
        if "error" in answer:
            assert "left-recursive" in answer["error"] or not valid, grammar
            continue
        assert answer["accepted"] == [text in valid for text in texts], grammar
        n_checked += 1
    assert n_checked > 40


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= ("a"* | "a"+ "a"?)*',
        'root ::= "a" root? | "a" root? "b"',
        'root ::= "a" root root | ""',
        'root ::= (("a"{0,1000000}){0,1000000}){1,1000000}',
    ],
)
def test_ambiguity(driver, grammar):
    assert accepted(driver, ["a" * 40], grammar=grammar)


def test_runaway_ambiguity_is_stopped(driver):
    answer = match(driver, ["a" * 5000], grammar='root ::= "a" root root | ""', audit=False)
    assert "simplify it" in answer["error"]


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('root ::= root "a" | "a"', "root is left-recursive"),
        ('root ::= x\nx ::= "a"? y "b"\ny ::= x | "c"', "left-recursive"),
        ("root ::= other", "rule other"),
        ('start ::= "a"', "named root"),
        ("", "named root"),
        ('root ::= "a" root', "no answer"),
        ('root ::= "a"\n\nx ::= "b', "line 3"),
        ("root ::= [a-", "unclosed"),
        ('root ::= ("a"', "unclosed"),
        ('root ::= "a")', "line 1"),
        ('root ::= "\\q"', "escape"),
        ('root ::= "a"{3,2}', "repetition"),
        ("root ::= <think>", "token reference"),
        pytest.param("root ::= " + "(" * 100000, "nested too deeply", id="groups"),
        pytest.param('root ::= "a"' + "*" * 100000, "deeply nested", id="stars"),
        pytest.param(
            "root ::= r0 "
            + " ".join(f"r{i} ::= r{i + 1}" for i in range(30000))
            + ' r30000 ::= "a"',
            "deeply nested",
            id="rules",
        ),
    ],
)
def test_refusals(driver, grammar, message):
    assert message in match(driver, grammar=grammar)["error"]


@pytest.mark.parametrize(
    "run",
    [
        "[a-zé]{1,60}",
        "[a-zA-Z ]{1,30}",
        "[a-zé]{40} [0-9]{30}",
        "[^c]{30,50}",
        "[ab]{28} [a-c]{28} [^é]{28}",
        '([a-z]{1,40} "1"){3}',
        '([a-z ]{3,20} "1" [ab]{0,12} "1"){2}',
        '(" "? [ab]{1,14} "1"){4}',
        r"[^\u0800-\u0fff]{20} [^\U00010000-\U0001f600]{20} [^\ud000-\ud7ff]{20}",
        r"[^\u1000-\u17ff]{20} [^\ue800-\uefff]{20}",  # two lead bytes give one state
        r"[^\u65e5]{20} [^\U00040000-\U0007ffff]{20} [\x20-\U0010fffe]{20}",
    ],
)
def test_counts_share_a_mask_only_while_no_token_tells_them_apart(driver, run):
    """So many tokens of each shape that walks are worth sharing. The driver audits each mask."""
    draw = random.Random(0)
    rare = "a\u0800\u1000\u65e5\u65e6\ud7ff\ue800😀😁\U00040000\U0010ffff"
    pieces = set()
    for start, letters in itertools.product(["", " ", "1"], ["ab", "abc", "abé", "ab 1", rare]):
        for _ in range(200):
            piece = (start + "".join(draw.choices(letters, k=draw.randint(2, 24)))).encode()
            pieces.add(piece[: draw.choice([-1, None])].hex())
    favourites = [ord(c) for c in "ab1" * 3]
    assert replies(
        driver, 3, grammar=f"root ::= {run}", pieces=sorted(pieces), favourites=favourites
    )
