"""The template interpreter against Jinja2, and its errors, limits and record of origins."""

import json
import random
import struct

import pytest
from jinja_generator import VARIABLES, random_template
from jinja_oracle import PUBLISHED, ask, jinja2_render, needs_published

RENDERED = r"""
plain { text } %} #}
a⏎  {% if true %}⏎  b⏎  {% endif %}⏎c⏎
a⏎⏎
a  {% if true %} b {% endif %}  ⏎
  {%+ if true +%}⏎ b {%- endif -%} ⏎ c
a ⏎ {{- 1 -}} ⏎ b⏎  {{ 2 }}⏎  {# note #}⏎c {#- x -#} d{#-#} e
{% raw %}⏎{{ a }} {% if %}⏎  {% endraw %}⏎b {%- raw -%} c {%- endraw -%} d
{{ {'a': {'b': 1}} }}{{ '}}' }}{{ "%}" 'x' "y" }}{{ n % 4 }}
{{ '\a\b\f\v\0\101\x41\u00e9\U0001F600\q\'\"\\' }}{{ 'a\⏎b' }}{{ 'c⏎d' }}
{{ 1_000 }} {{ 0b101 }} {{ 0o17 }} {{ 0xFF }} {{ 1e3 }} {{ 1_0.5E-1 }} {{ [[1, [2, 3]]].0.1.1 }}
{{ 7 // -2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** -1 }} {{ 2 ** 3 ** 2 }} {{ 7.5 // 2 }} {{ true + 1 }}
{{ 1 + 2 ~ 3 if false else 2 * 3 ~ 4 }} {{ -n|abs }} {{ not n is odd }} {{ 1 < 2 < 2 }} {{ 1, 2 }}
{{ 1 == 1.0 == true }} {{ (1,) == [1] }} {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ () }}
{{ missing }}|{{ missing|length }}|{{ missing == other }}|{{ 1 in missing }}|{{ [missing] }}
{{ nothing.a }}|{{ s.a }}|{{ numbers[9] }}|{{ numbers['a'] }}|{{ d[1] }}|{{ {1: 'x'}[1.0] }}
{{ d.items is string }} {{ d['items'] }} {{ d.C['items'] is defined }} {{ d.copy_of is defined }}
{{ [t, s, "'", '"', '\x7f\xa0\xad\u2028\U000e0001'] }}
{{ [t, s, '\x7f\x1f\b\f\u2028']|tojson }} {{ t|tojson(ensure_ascii=true) }}
{{ {1: 2, none: [], 1.5: {}, false: ()}|tojson(indent='..') }} {{ d|tojson(indent=0) }}
{{ ['inf'|float, '-inf'|float, 'nan'|float] }} {{ ['-inf'|float, 'nan'|float]|tojson }}
{{ '\x1c\x85\xa0\u2003\u3000\u200b x \ufeff\u2029'|trim|list }}
{{ 'ǆß ﬁn ΟΔΟΣ ΣΑ İi'|lower }} {{ 'ǆß ﬁn ς'|upper }} {{ "ǆa ßb it's a-b".title() }}
{{ '😀é' |length }} {{ '😀éa'[1] }} {{ '😀éa'[-3] }} {{ '😀éa'[-4] }} {{ '😀éa'.find('a') }}
{{ 'a\r\nb\rc\x0bd\u2028\n'.splitlines() }} {{ 'abab'.index('b', 2) }} {{ 'aXb'.partition('X') }}
{{ 'a1'.isalnum() }} {{ 'é'.isalpha() }} {{ '٣1'.isdigit() }} {{ ''.isdigit() }}
{{ 'A1'.isupper() }}
{{ ' 12 '|int }} {{ '1.9'|int }} {{ 'x'|int(5) }} {{ 'ff'|int(base=16) }} {{ none|int }}
{{ '.5'|float }}
{{ 2.5|round }} {{ 2.675|round(2) }} {{ 2.1|round(0, 'ceil') }} {{ -2.15|round(1, 'floor') }}
{{ '%s and %s'|format(1, 'b') }} {{ '%(a)s'|format(a=1) }} {{ '{1}{0}'.format('a', 'b') }}
{{ '<' + t|safe }} {{ t|safe + '<' }} {{ '<' ~ t|safe }} {{ t|e|e }} {{ t|safe|trim + '&' }}
{{ rows|join('/', attribute='role') }} {{ rows|sum('size', 1) }} {{ rows|max(attribute='size') }}
{{ [d, d]|map(attribute='C.k')|list }} {{ [d]|map(attribute='a.0')|list }} {{ none|select|list }}
{{ rows|map(attribute='extra', default='no')|list }} {{ words|map('replace', 'p', 'b')|join }}
{{ {'a': 2, 'b': 1}|dictsort(by='value') }} {{ words.index('fig') }} {{ 'a' is in words }}
{% set g = numbers|select('odd') %}{{ g|first }} {{ g|list }} {{ g|list }} {{ 'on' if g }}
{{ nothing is sameas none }} {{ 0 is sameas false }} {{ d is sameas d }} {{ range is callable }}
{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}{{ i }}
{% for i in [1, 2] %}{% for j in 'ab' %}{{ loop.index }}{% endfor %}{{ loop.last }}{% endfor %}
{% set m = namespace() %}{% for i in numbers if not m.x %}{{ i }}{% set m.x = i < 0 %}{% endfor %}
{% for a, (b, c) in [(1, 'xy')] %}{{ a }}{{ c }}{{ loop.revindex0 }}{{ loop.depth }}{% endfor %}
{% set ns = namespace({'a': 1}, b=2) %}{% set ns.c %}x{% endset %}{{ ns.a }}{{ ns['b'] }}{{ ns.c }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(20)|length }}
{% macro f(a, b=a * 2) %}{{ a, b, z }}{% endmacro %}{% set z = '!' %}{{ f(1), f(b=3, a=4) }}
{% macro f(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(1, 2, z=3) }}{{ f(a=1) }}
{% macro f(a) %}<{{ caller(a + 1) }}>{% endmacro %}{% call(b) f(1) %}{{ b }}{{ n }}{% endcall %}
{% macro f() %}{{ i }}{% endmacro %}{% for i in [1] %}[{{ f() }}]{% endfor %}
{% set a = 'x' ~ s %}{% set b = a ~ 'b' %}{% set c = a ~ 'c' %}{{ 'p' ~ a, 'q' ~ a, b, c }}
{% set a = [1] + [2] + [3] %}{% set b = a + [4] %}{{ a + [5] }}{{ b }}{{ b[:2] + [6] }}{{ b }}
{% if false %}{{ 1|unknown }}{% endif %}{{ 1|unknown if false }}
{{ strftime_now('%Y')|length }} {{ strftime_now('%%') }}
""".strip().split("\n")

REFUSED = [
    ("{{ 1 + }}", "expected an expression"),
    ("{{ 1 ", "never closed"),
    ("{{ 'a }}", "never closed"),
    ("{# a", "never closed"),
    ("{% raw %}a", "never closed"),
    ("{% if 1 %}\n\n", "never closed"),
    ("{% if 1 %}{% endfor %}", "expected 'endif'"),
    ("{% endif %}", "unexpected 'endif'"),
    ("{% break %}", "outside a loop"),
    ("{{ a § b }}", "unexpected '§'"),
    ("{% include 'a' %}", "'include' is not supported"),
    ("{% for a in b recursive %}{% endfor %}", "not supported"),
    ("{{ f(*a) }}", "not supported"),
    ("{{ '\\N{DASH}' }}", "not supported"),
    ("{{ '%5.2f' % 1 }}", "not supported"),
    ("{{ '{:>3}'.format(1) }}", "not supported"),
    ("{% for a in [] %}{{ a|wordwrap }}{% endfor %}", "'wordwrap' is not supported"),
    ("{% if 1 %}{{ 1 is prime }}{% endif %}", "'prime' is not supported"),
    ("{{ missing.a }}", "'missing', which is undefined"),
    ("{{ [].append(1) }}", "'append', which is undefined"),
    ("{{ 'a' + 1 }}", "cannot combine a string with an integer"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ 2 ** 64 }}", "64 bits"),
    ("{% set a, b = [1] %}", "too few values"),
    ("{% macro f() %}{% endmacro %}{{ f(1) }}", "does not take"),
    ("{{ raise_exception('No ' ~ 'way') }}", ": No way"),
    ("a\0", "not UTF-8"),
]

LOOP = "{% set r = range(100000) %}{% set ns = namespace(a='x', b=[]) %}{% for i in r %}"
RUNAWAY = [
    (LOOP + "{% for j in r %}{% endfor %}{% endfor %}", "steps"),
    (LOOP + "{% set ns.a = ns.a ~ ns.a %}{% endfor %}", "MiB of text"),
    (LOOP + "{% set ns.b = ns.b + ns.b + [1] %}{% endfor %}", "MiB of memory"),
    (LOOP + "{% set ns.b = [ns.b] %}{% endfor %}{{ ns.b }}", "deeper"),
    (LOOP + "{% set ns.b = [ns.b] %}{% endfor %}{{ ns.b|tojson }}", "deeper"),
    (LOOP + "{% set ns.b = [ns.b] %}{% endfor %}{{ ns.b == ns.b }}", "deeper"),
    ("{% set a = 'x' * 1000 %}" + LOOP + "{{ a }}{% endfor %}", "MiB of text"),
    ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deeper"),
    ("{{ " + "(" * 5000 + " }}", "deeper"),
    ("{{ " + "-" * 5000 + "1 }}", "deeper"),
    ("{{ 1" + "|abs" * 5000 + " }}", "deeper"),
    ("{% if 1 %}" * 5000, "deeper"),
    ("{{ range(100001) }}", "100000 items"),
    ("x" * (2**20 + 1), "1 MiB"),
]


@pytest.fixture(scope="module")
def render(driver):
    def run(sources, variables=VARIABLES):
        requests = [{"template": source, "variables": variables} for source in sources]
        return ask(driver("render_template"), requests)

    return run


@pytest.mark.parametrize("line", RENDERED, ids=range(len(RENDERED)))
def test_equals_jinja2_however_the_file_was_saved(render, line):
    source = line.replace("⏎", "\n")
    expected = jinja2_render(source, VARIABLES)
    assert expected is not None
    for answer in render([source, "\ufeff" + source.replace("\n", "\r\n")]):
        assert answer.get("text", answer) == expected


def test_random_templates_equal_jinja2(render):
    sources = [random_template(seed) for seed in range(2000)]
    expected = [jinja2_render(source, VARIABLES) for source in sources]
    assert expected.count(None) < len(sources) / 5
    for source, text, answer in zip(sources, expected, render(sources), strict=True):
        if "64 bits" not in answer.get("error", ""):  # a stated limit
            assert answer.get("text") == text, (source, answer)


def test_numbers_are_spelled_as_python_spells_them(render):
    rng = random.Random(1)
    numbers = [
        struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0] for _ in range(2000)
    ]
    numbers += [2.0**power for power in range(-1074, 1024)]
    numbers += [-(10.0**power) for power in range(-8, 24)] + [2**64 - 1, -(2**63), -0.0]
    numbers += [2**64, -(2**63) - 1, 10**30 + 1, -(10**400)]
    [answer] = render(["{{ numbers|tojson }}"], {"numbers": numbers})
    assert answer["text"].split() == json.dumps(numbers).split()


@needs_published
def test_published_templates(render):
    for line in (PUBLISHED / "chat-cases.jsonl").read_text().split("\n")[:-1]:
        case = json.loads(line)
        source = (PUBLISHED / "chat-templates" / f"{case['template']}.jinja").read_text()
        variables = {"messages": case["messages"], "tools": case["tools"], **case["options"]}
        assert render([source], variables)[0].get("text") == case.get("prompt")


@pytest.mark.parametrize(("source", "cause"), REFUSED)
def test_faults_name_the_line(render, source, cause):
    [answer] = render(["{# a\nb #}{{ 'c'\n}}" + source])
    assert "line 3:" in answer["error"]
    assert cause in answer["error"]


@pytest.mark.parametrize(("source", "limit"), RUNAWAY, ids=range(len(RUNAWAY)))
def test_limits(render, source, limit):
    assert limit in render([source])[0]["error"]


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("''", "ns.a + part + '.'"),
        ("''", "part ~ '.' ~ ns.a"),
        ("''", "'.' ~ ns.a ~ part"),
        ("[]", "ns.a + part|list + [big[loop.index0|string]]"),
    ],
)
def test_accumulating_is_linear(render, start, step):
    """Copying the whole at each step, or searching `big` key by key, would pass a limit."""
    source = (
        f"{{% set ns = namespace(a={start}) %}}{{% for part in parts %}}"
        f"{{% set ns.a = {step} %}}{{% endfor %}}{{{{ ns.a|length }}}}"
    )
    variables = {"parts": ["abcd"] * 50000, "big": dict.fromkeys(map(str, range(50000)))}
    assert render([source], variables)[0].get("text") == "250000"


@pytest.mark.parametrize(
    "expression",
    [
        "'<' + u + '>' ~ u",
        "(' <' ~ u ~ '> ')|trim",
        "('<' ~ u ~ '>')[1:] ~ ('<' ~ u)[::-1] ~ ('<' ~ u)[2]",
        "('<' ~ u ~ '>')|upper ~ ('<' ~ u)|title",
        "('<' ~ u ~ '>').split('b')|join('|')",
        "u|replace('b', '<|>') ~ '<|>'.replace('|', u)",
        "'<%s>' % u ~ '<{}>'.format(u)",
        "['<', u]|tojson ~ {'<': u} ~ {u: 1}|first",
        "f(u) ~ [u, '<']|sort|join",
        "'<'[:0] ~ 'abc'|replace('abc', u) ~ '>' if u == 'abc'",
    ],
)
def test_every_byte_keeps_its_origin(render, expression):
    """The template prints only the bytes <, | and >, and the data has none of them."""
    source = "{% macro f(a) %}<{{ a }}>{% endmacro %}{{ " + expression + " }}"
    [answer] = render([source], {"u": "abc"})
    assert set(answer["origins"]) == {"t", "d"}
    assert answer["origins"] == "".join("t" if c in "<|>" else "d" for c in answer["text"])
