"""JSON Schema, both ways: what can be generated is valid, and what is valid is accepted."""

import json
import random
import re
from decimal import Decimal

import pytest
from constraint_tools import accepted, match, record, replies, validator
from pydantic_models import INSTANCES, Offer

STRING, INTEGER, NUMBER = ({"type": name} for name in ("string", "integer", "number"))
DRAFT4, DRAFT7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+"
    r"[A-Za-z]{2,}$"
)
CHAIN = {"anyOf": [{"type": "null"}, record(next={"$ref": "#"})]}
OPTIONAL = {"properties": {"a": INTEGER, "b": STRING, "c": INTEGER}, "type": "object"}

# A schema, and values of which jsonschema must find some valid and some not.
CASES = {
    "json mode": ({"type": "object"}, [{}, {"a": [1, {"": None}], "b": -2.5e-9}, [], "a"]),
    "types": ({"type": ["boolean", "null", "integer"]}, [True, None, -7, 1.5, "1"]),
    "length": (STRING | {"minLength": 2, "maxLength": 3}, ["a", "é😀", '\\"\0', "abcd"]),
    "long": (STRING | {"maxLength": 2000}, ["x" * 2000, "x" * 2001]),
    "enum": (
        {"enum": ["a", "ab", 1, 12, None, [1, {"k": "v"}], {}]},
        ["ab", 12, [1, {"k": "v"}], 2],
    ),
    "narrowed enum": (
        {
            "enum": ["a", "abc", 1, 5, None],
            "type": ["string", "integer"],
            "minLength": 2,
            "minimum": 2,
        },
        ["a", "abc", 1, 5, None],
    ),
    "two enums": ({"allOf": [{"enum": [1, 2, 3]}, {"enum": [3, 2.0, 7]}]}, [1, 2, 3, 7]),
    "const": (record(a={"const": None}, b={"const": "\n"}), [{"a": None, "b": "\n"}, {"a": 0}]),
    "optional": (OPTIONAL, [{}, {"b": ""}, {"a": 1, "c": 2}, {"c": 1}, {"a": ""}]),
    "required in the middle": (
        OPTIONAL | {"required": ["b"]},
        [{"b": ""}, {"a": 1}, {"a": 1, "b": ""}],
    ),
    "required unnamed": ({"type": "object", "required": ["k"]}, [{"k": [], "l": 1}, {"l": 1}]),
    "additional": (
        OPTIONAL | {"additionalProperties": {"type": "boolean"}},
        [{"a": 1, "ab": True}, {"a": True}, {"z": False}, {"z": 1}],
    ),
    "pattern properties": (
        {"type": "object", "properties": {"ab": NUMBER}, "additionalProperties": False}
        | {"patternProperties": {"^a": INTEGER, "^c.$": STRING}},
        [{"ab": 1, "ax": 2, "cd": ""}, {"ab": 1.5}, {"cd": 1}, {"z": 1}],
    ),
    "property names": (
        {
            "type": "object",
            "propertyNames": {"maxLength": 2},
            "minProperties": 1,
            "maxProperties": 2,
        },
        [{}, {"ab": 1}, {"abc": 1}, {"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}],
    ),
    "items": (
        {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3},
        [[1], [1, 2], [1] * 4],
    ),
    "no items": ({"type": "array", "maxItems": 0}, [[], [1]]),
    "tuple": (
        {"type": "array", "prefixItems": [INTEGER, STRING], "items": False},
        [[], [1], [1, ""], [1, "", 2], [""]],
    ),
    "old tuple": (
        {"$schema": DRAFT7, "items": [INTEGER], "additionalItems": STRING, "minItems": 3},
        [[1, "", ""], [1, ""], [1, "", 1]],
    ),
    "old bounds": (
        NUMBER | {"$schema": DRAFT4, "minimum": 0, "exclusiveMinimum": True},
        [0, 0.001],
    ),
    "zod integer": (
        INTEGER | {"exclusiveMinimum": 0, "maximum": 2**53 - 1},
        [0, 1, 2**53 - 1, 2**53],
    ),
    "64 bits": (
        INTEGER | {"minimum": -(2**63), "maximum": 2**64 - 1},
        [-(2**63), 2**64 - 1, 2**64],
    ),
    "beyond 64 bits": (
        INTEGER | {"minimum": -(2**63) - 2, "exclusiveMaximum": 2**64 + 2},
        [-(2**63) - 3, -(2**63) - 2, 2**64 + 1, 2**64 + 2],
    ),
    "long constants": (
        {"enum": [10**30 + 1, 10**30 + 2, [-(2**70), f'"{2**70}']]}
        | {"allOf": [{"enum": [10**30 + 1, [-(2**70), f'"{2**70}']]}]},
        [10**30 + 1, 10**30 + 2, 2**64 - 1, [-(2**70), f'"{2**70}']],
    ),
    "huge bounds": (NUMBER | {"minimum": -1.7e308, "exclusiveMaximum": 1e-300}, [-5.5, 0, 0.001]),
    "multiples": (INTEGER | {"multipleOf": 7, "minimum": 10, "maximum": 99}, [7, 14, 15, 98, 105]),
    "round multiples": (INTEGER | {"multipleOf": 25000}, [0, -75000, 2500, 30000]),
    "quarters": (NUMBER | {"multipleOf": 0.25, "maximum": 9, "minimum": 0}, [0.75, 3, 0.35]),
    "zod email": (STRING | {"format": "email", "pattern": ZOD_EMAIL}, ["a.b@c.de", "a..b@c.de"]),
    "zod optional": ({"anyOf": [{"not": {}}, STRING]}, ["a", 1]),
    "pattern and length": (
        STRING | {"pattern": "^(ab)+c$", "minLength": 4, "maxLength": 6},
        ["abc", "ababc", "abababc"],
    ),
    "date": (STRING | {"format": "date"}, ["2000-02-29", "1900-02-29", "2023-04-31", "0000-01-01"]),
    "ipv6": (STRING | {"format": "ipv6"}, ["::", "1::", "1:2::7:8", "1::2::3", "1:2:3:4:5:6:7"]),
    "recursion": (CHAIN, [None, {"next": {"next": None}}, {"next": {}}]),
    "reference with siblings": (
        {"$defs": {"a/b c": INTEGER | {"minimum": 3}}, "$ref": "#/$defs/a~1b%20c", "maximum": 5},
        [2, 3, 5, 6],
    ),
    "all of": (
        {
            "allOf": [
                OPTIONAL,
                {"properties": {"a": {"minimum": 5}, "d": STRING}, "required": ["a"]},
            ]
        },
        [{"a": 5, "d": ""}, {"a": 4}, {"d": ""}],
    ),
    "union beside properties": (
        OPTIONAL | {"anyOf": [{"required": ["a"]}, {"required": ["c"]}]},
        [{"a": 1}, {"b": "", "c": 1}, {"b": ""}],
    ),
    "one of": (
        {"oneOf": [record(a=INTEGER), record(b=INTEGER), {"const": "x"}, {"const": "y"}, INTEGER]},
        [{"a": 1}, {"b": 1}, "y", 3, {"a": 1, "b": 1}],
    ),
    "impossible branches": (
        {
            "anyOf": [
                record(a=STRING | {"minLength": 3, "maxLength": 2}),
                record(b={"$ref": "#/anyOf/1"}),
                {"type": "array", "items": INTEGER | {"minimum": 2, "maximum": 1}},
            ]
        },
        [[], [1], {"a": "ab"}],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_jsonschema(driver, name):
    schema, values = CASES[name]
    judge = validator(schema)
    layouts = [{}, {"indent": 2}, {"separators": (",", ":")}, {"ensure_ascii": False}]
    texts = list({json.dumps(value, **layout) for value in values for layout in layouts})
    valid = [text for text in texts if judge.is_valid(json.loads(text))]
    assert 0 < len(valid) < len(texts)
    assert accepted(driver, texts, schema=schema) == valid
    for text, _ in replies(driver, schema=schema):
        judge.validate(json.loads(text))


@pytest.mark.parametrize("instance", INSTANCES, ids=lambda instance: type(instance).__name__)
def test_pydantic(driver, instance):
    model = type(instance)
    schema = model.model_json_schema()
    texts = [instance.model_dump_json(), instance.model_dump_json(indent=4)]
    assert accepted(driver, texts, schema=schema) == texts
    for text, _ in replies(driver, schema=schema):
        validator(schema).validate(json.loads(text))
        if model is not Offer:
            model.model_validate_json(text)


def test_number_bounds(driver):
    rng = random.Random(1)
    points = [0, 1, 9, 10, 11, 99, 100, 0.5, 0.05, 0.55, 1.25, 9.99, 10.01, 100.5]
    points += [-point for point in points[1:]]
    texts = [*map(str, points), "1.0", "1.250", "0.0", "-10.00", "0.050"]
    for _ in range(40):
        low, high = sorted(rng.sample(points, 2))
        schema = rng.choice([NUMBER, NUMBER, INTEGER]) | {
            rng.choice(["minimum", "exclusiveMinimum"]): low,
            rng.choice(["maximum", "exclusiveMaximum"]): high,
        }
        judge = validator(schema)
        valid = [t for t in texts if judge.is_valid(json.loads(t))]
        valid = [t for t in valid if schema["type"] == "number" or "." not in t]
        if valid:
            assert accepted(driver, texts, schema=schema) == valid, schema


def test_exclusive_bound_survives_rounding(driver):
    texts = ["0.9999999999999999", "0.99999999999999999"]
    assert accepted(driver, texts, schema=NUMBER | {"exclusiveMaximum": 1}) == texts[:1]


def test_decimal_multiples(driver):
    for step in ("0.01", "0.3"):
        for text, _ in replies(driver, schema=NUMBER | {"multipleOf": float(step)}):
            assert Decimal(text) % Decimal(step) == 0


def random_pattern(rng, depth=0):
    atoms = ["a", "b", "é", ".", "[ab]", "[^a]", r"\d", r"\W", r"\n", '"', r"\\", r"[\s\d-]", "😀"]
    items = []
    for _ in range(rng.randint(1, 3)):
        group = depth < 2 and rng.random() < 0.3
        atom = f"({rng.choice(['', '?:'])}{random_pattern(rng, depth + 1)})" if group else None
        repeat = rng.choice(["", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
        items.append((atom or rng.choice(atoms)) + repeat)
    if not depth:
        if rng.random() < 0.4:
            ahead = f"(?{rng.choice('=!')}{random_pattern(rng, 2)}{rng.choice(['', '$'])})"
            items.insert(rng.randint(0, len(items)), ahead)
        items = [rng.choice(["", "^", "^"]), *items, rng.choice(["", "$", "$"])]
    return "".join(items) + ("|" + random_pattern(rng, depth) if rng.random() < 0.2 else "")


def test_patterns_agree_with_python(driver):
    rng = random.Random(2)
    values = sorted({"".join(rng.choices('aab1é\n"\\😀', k=rng.randint(0, 5))) for _ in range(60)})
    texts = [json.dumps(value, ensure_ascii=False) for value in values]
    for _ in range(80):
        pattern = random_pattern(rng)
        expected = re.compile(pattern.replace("$", r"\Z"), re.ASCII)
        valid = [text for text, value in zip(texts, values, strict=True) if expected.search(value)]
        if valid:
            schema = STRING | {"pattern": pattern}
            assert accepted(driver, texts, schema=schema, audit=False) == valid, pattern


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("hostname", "a-1.example.org", ["-a.org", "a..b", "a" * 64, "a." * 127 + "a"]),
        ("uri", "urn:isbn:1", ["a b:", "/path", "http://a/%zz"]),
        ("uri-reference", "../a?b#c", ["a b", "%"]),
        ("time", "00:00:00+01:00", ["24:00:00Z", "10:00:00"]),
        ("duration", "P1Y2DT3M", ["P", "PT", "P1H"]),
        ("json-pointer", "/a~0/1", ["a", "/~2"]),
        ("password", "anything", []),
    ],
)
def test_formats(driver, name, good, bad):
    texts = [json.dumps(text) for text in (good, *bad)]
    assert accepted(driver, texts, schema=STRING | {"format": name}) == texts[:1]


def test_nullable(driver):
    assert accepted(driver, ["null", "1"], schema=STRING | {"nullable": True}) == ["null"]


def test_output_is_bounded_and_well_formed(driver):
    bad = ["[  ]", "[\n\n]", "[\n" + " " * 65 + "]", " []", "[] ", "1" * 21, "01", "1.", "1e999"]
    bad += ['"\udcc0\udc80"', '"\udced\udca0\udc80"', '"\\ud83d"', '"\\ude00"', '"\t"', '"«think»"']
    assert accepted(driver, [*bad, '"\\/\\uD83D\\ude00"'], schema={}) == ['"\\/\\uD83D\\ude00"']


def test_a_named_key_cannot_pass_as_another(driver):
    schema = OPTIONAL | {"additionalProperties": True}
    assert not accepted(driver, ['{"\\u0061": ""}', '{"a": 1, "a": ""}'], schema=schema)


def test_deep_and_long_answers(driver):
    """The second makes the matcher forget what it has derived, several times."""
    assert accepted(driver, ["[" * 3000 + "]" * 3000], schema={}, audit=False)
    schema = {"type": "array", "items": STRING | {"maxLength": 6000, "pattern": "x$"}}
    texts = [json.dumps(["a" * n + "x"] * 2) for n in (5999, 6000)]
    assert accepted(driver, texts, schema=schema, audit=False) == texts[:1]


def doubling(n):
    """Each level has two ways to reach the next, and they cannot be merged."""
    return {"allOf": [{"anyOf": [{"minLength": i}, {"maxLength": 99 + i}]} for i in range(n)]}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (record(a={"type": "array", "uniqueItems": True}), '"uniqueItems"'),
        ({"not": {"const": 1}}, '"not"'),
        ({"if": STRING, "then": INTEGER}, '"if"'),
        ({"contains": STRING}, '"contains"'),
        ({"oneOf": [INTEGER, NUMBER]}, '"oneOf"'),
        ({"oneOf": [record(a=INTEGER), {"type": "object"}]}, '"oneOf"'),
        ({"minProperties": 2}, '"minProperties"'),
        ({"multipleOf": 1234567}, '"multipleOf"'),
        ({"format": "regex"}, '"format"'),
        ({"minLength": "3"}, '"minLength"'),
        ({"type": "text"}, '"type"'),
        ({"$ref": "other.json"}, '"$ref"'),
        ({"$ref": "#/$defs/absent"}, '"$ref"'),
        ({"anyOf": [{"$ref": "#"}, STRING]}, '"$ref"'),
        *(
            ({"pattern": p}, '"pattern"')
            for p in (r"(a)\1", "(?<=a)b", r"\bx", "(a", "[a", "(?i)a")
        ),
        ({"$ref": "#"}, "deeply nested"),
        (False, "no answer"),
        (record(a={"$ref": "#"}), "no answer"),
        (STRING | {"pattern": "^a{3}$", "maxLength": 2}, "no answer"),
        (doubling(30), "too large"),
        (STRING | {"allOf": [{"pattern": "a.{30}$"}, {"pattern": "b.{30}$"}]}, "too large"),
        pytest.param({"description": "x" * 2**20}, "1 MiB", id="size"),
        ('{"type": ', "not valid JSON"),
    ],
)
def test_refusals(driver, schema, message):
    assert message in match(driver, schema=schema)["error"]


def test_large_schemas(driver):
    chain = {f"d{i}": record(next={"$ref": f"#/$defs/d{i + 1}"}) for i in range(3000)}
    chain = {"$defs": chain | {"d3000": INTEGER}, "$ref": "#/$defs/d0"}
    wide = {"properties": {f"p{i}": STRING | {"maxLength": i} for i in range(3000)}}
    words = {"enum": [f"word {i}" for i in range(20000)]}
    for schema, text in (
        (chain, '{"next":' * 3000 + "1" + "}" * 3000),
        (wide, '{"p7": "a", "p2999": "b"}'),
        (words, '"word 12345"'),
        (STRING | {"minLength": 3000, "pattern": "^[a-z]+$"}, json.dumps("a" * 3000)),
    ):
        assert accepted(driver, [text], schema=schema, audit=False)


def tagged(*tags):
    return [record(size=INTEGER, kind={"const": tag}) for tag in tags]


def test_large_tagged_unions(driver):
    """Pair by pair, these would pass the limit on steps."""
    constants = [{"const": i, "title": "A number"} for i in range(4000)]
    assert accepted(driver, ["7", "4000"], schema={"oneOf": constants}, audit=False) == ["7"]
    texts = ['{"size": 1, "kind": "7"}', '{"size": 1, "kind": "x"}']
    schema = {"oneOf": tagged(*map(str, range(2000)))}
    assert accepted(driver, texts, schema=schema, audit=False) == texts[:1]


@pytest.mark.parametrize(
    "branches",
    [
        tagged("a", "b", "a"),
        tagged(1, 1.0),
        [{"enum": ["a", "b"]}, {"enum": ["c", "b"]}],
        [*tagged("a"), {"type": "object", "properties": {"kind": {"enum": ["b", "a"]}}}],
        [branch | {"required": ["size"]} for branch in tagged("a", "b")],
        [branch | {"type": ["object", "null"]} for branch in tagged("a", "b")],
    ],
)
def test_tags_that_do_not_tell_branches_apart(driver, branches):
    assert '"oneOf"' in match(driver, schema={"oneOf": branches})["error"]
