"""Seeded random templates. Expressions are mostly well typed, so that most of them render."""

import random
import re

VARIABLES = {
    "s": "  Héllo, wörld\u3000\n",
    "t": "a<b>&'c' \"d\"\\ 😀\u200b\x07,x,,y",
    "empty": "",
    "n": 7,
    "x": 2.5,
    "nothing": None,
    "numbers": [3, -1, 4, 1, 5],
    "words": ["pear", "Apple", "fig", "apple", "ß"],
    "d": {"b": 1, "a": [1.0, None, True], "C": {"k": "v"}, "items": "own"},
    "rows": [
        {"role": "user", "size": 2, "content": " hi "},
        {"role": "assistant", "size": 1, "content": "there\nnow"},
        {"role": "user", "size": 2, "content": "", "extra": True},
    ],
}

# Each <kind> is replaced by one of that kind's forms. Those without any end the recursion.
GRAMMAR = {
    "str": """
        s; t; empty; ''; 'a'; ','; " "; 'l'; 'ö'; 'x y-z'; '\\n'; "it's"; '\\u00e9\\t'; words[1]
        (<str> + <str>); (<any> ~ <any>); <str>[<int>:]; <str>[:<int>]; <str>[<int>:<int>]
        <str>[<int>:<int>:<step>]; <str>[::<step>]; <str>.strip(); <str>.lstrip(<str>)
        <str>.rstrip(<str>); (<any>|trim); <str>.upper(); (<str>|lower); <str>.title()
        (<str>|title); (<str>|capitalize); <str>.replace(<str>, <str>); (<str> * <step>)
        (<str>|replace(<str>, <str>, <int>)); (<any>|string); (<any>|tojson); (<list>|join(<str>))
        (<any>|tojson(indent=2, sort_keys=true)); (<any>|tojson(true, separators=(',', ':')))
        <str>.join(<strs>); (<str>|reverse); (<str>|indent(<step>, <bool>, <bool>))
        (<str> if <any> else <str>); ('%s|%r %d%%' % (<any>, <any>, <num>))
        '{}{{{k}}}'.format(<any>, k=<any>); <str>.removeprefix(<str>); <str>.removesuffix(<str>)
        (<any>|default(<str>, <bool>)|string); <str>.rpartition(',')[<bit>]; (<str>|e|string ~ '')
    """,
    "step": "1; 2; 3; (-1); (-2)",
    "bit": "0; 1",
    "int": """
        n; 0; 1; 2; 3; 10; (-1); (-3); numbers[1]; 0x1f; 1_0
        (<int> + <int>); (<int> - <int>); (<int> * <step>); (<int> // <step>); (<int> % <step>)
        (<step> ** 2); (<str>|length); (<list>|length); (<ints>|sum); <str>.find(<str>)
        <str>.rfind(<str>); <str>.count(<str>); (<num>|int); (<str>|int(<int>)); (<int>|abs)
        (<int>|string|int); (-<int>); <list>.count(<any>)
    """,
    "num": """
        x; 0.1; 1e-5; 1.5e16; 100.0; 1e22; 0.0; 3
        <int>; (<num> + <num>); (<num> * 0.3); (<num> / <step>); (<num> - <int>); (<num> % 0.7)
        (<num>|float); (<num>|round(<bit>)); (<num>|string|float); (<int> // 0.3); (-<num>)
    """,
    "bool": """
        true; False
        (<any> == <any>); (<any> != <any>); (<num> < <num> <= <num>); (<str> >= <str>)
        (<ints> > <ints>); (not <any>); (<str> in <str>); (<any> not in <list>); (<str> in <dict>)
        (<any> is <test>); (<any> is not <test>); <str>.startswith(<str>); (<int> is odd)
        <str>.endswith((<str>, <str>)); (<int> is divisibleby 3); <str>.isspace(); (<str> is lower)
    """,
    "test": """
        defined; none; string; number; integer; float; boolean; mapping; iterable; sequence; true
        false
    """,
    "strs": """
        words; []
        [<str>, <str>]; <str>.split(); <str>.split(','); <str>.split(none, <int>); (<str>|list)
        <str>.rsplit('l', <int>); <str>.rsplit(none, <bit>); <str>.splitlines(<bool>)
        (<strs>|sort(<bool>, <bool>)); (<strs>|unique|list); (<strs>|map('upper')|list)
        (<rows>|map(attribute='role')|list); (<dict>|list); (<strs>|reject('in', <str>)|list)
    """,
    "ints": """
        numbers
        [<int>, <int>,]; (range(<step>, <int> % 9, <step>)|list); (<ints>|sort); (<ints> * <bit>)
        (<ints>|select('gt', <int>)|list); (<ints> + <ints>); (<strs>|map('length')|list)
    """,
    "rows": """
        rows
        (<rows>|selectattr('role', 'eq', 'user')|list); (<rows>|rejectattr('extra')|list)
        (<rows>|sort(attribute='size', reverse=<bool>)); <rows>[<int>:]
    """,
    "list": """
        d.a
        <strs>; <ints>; <rows>; [<any>, <any>]; (<list> + <list>); <list>[<int>:<int>:<step>]
        <list>[:<int>]; (<list>|reverse|list); (<list>|select|list); (<dict>|items|list)
        (<dict>|dictsort); (<dict>.values()|list)
    """,
    "dict": "d; {}; rows[0]; d.C; {<str>: <any>, 'k': <any>}; dict(<dict>, z=<any>)",
    "any": """
        nothing; none; missing; v; w; ns.v; d.missing; d['items']
        <str>; <str>; <int>; <num>; <bool>; <list>; <dict>; (<any>, <any>); (<any>,); <list>[<int>]
        <str>[<int>]; <dict>[<str>]; <dict>.get(<str>); (<any> and <any>); (<any> or <any>)
        (<any> if <any>); (<list>|first); (<list>|last); (<strs>|max); (<ints>|min); <any>.role
        (<any> + <any>); (<any> < <any>); (<any>|length); (<any>|list); f(<any>); f(b=<any>)
        (<int> + <int> * <int> - <int> // 2); (not <any> or <any> and <any> == <any>)
    """,
    "loop": """
        loop.index; loop.index0; loop.revindex; loop.first; loop.last; loop.length; loop.previtem
        loop.nextitem; loop.cycle('a', 'b'); loop.changed(v)
    """,
    "space": "{_}; {_} ; {_}\\n; {_}\\n  ; {_} \\n\\n\\t; {_}x; {_}y \\n ",
    "sign": "{_}; {_}; -; +",
    "minus": "{_}; {_}; -",
    "body": """
        text
        <space>; <body><space><body>; <body><body>; {{<minus> <any> <minus>}}; {{ <str> }}
        {#<sign> note <sign>#}; [[set v = <any>]]; [[set w, v = <any>, <any>]]; [[set ns.v = <any>]]
        [[if <any>]]<body>[[endif]]; [[if <bool>]]<body>[[elif <any>]]<body>[[else]]<body>[[endif]]
        [[for v in <list>]]<turn><turn>[[else]]<body>[[endfor]]
        [[for w in <list> if w != ns.v]]<turn><turn>[[endfor]]
        [[for v, w in <dict>.items()]]<turn>[[endfor]]; [[with w = <any>]]<body>[[endwith]]
        [[set w | trim]]<body>[[endset]]{{ w }}; [[filter upper]]<body>[[endfilter]]
        [[generation]]<body>[[endgeneration]]; {%<sign> raw <minus>%}<space>{{ x }}[[endraw]]
    """,
    "turn": """
        {{ v }}
        <body>; <body>; {{ <loop> }}; [[if <bool>]][[break]][[endif]]
        [[if <bool>]][[continue]][[endif]]
    """,
}

_PRELUDE = (
    "{% set ns = namespace(v=0) %}{% set v, w = 1, 'w' %}"
    "{% macro f(a, b=n) %}[{{ a }}|{{ b }}|{{ v }}]{% endmacro %}"
)
_KIND = re.compile("<(" + "|".join(GRAMMAR) + ")>")


def _forms(text):
    forms = [form.lstrip() for form in re.split("[;\n]", text) if form.strip()]
    forms = [
        form.replace("\\n", "\n").replace("\\t", "\t") if "{_}" in form else form for form in forms
    ]
    tags = {"{_}": "", "[[": "<space>{%<sign> ", "]]": " <sign>%}<space>"}
    return [re.sub(r"\{_\}|\[\[|\]\]", lambda tag: tags[tag[0]], form) for form in forms]


_FORMS = {kind: _forms(text) for kind, text in GRAMMAR.items()}
_LEAVES = {kind: [f for f in forms if not _KIND.search(f)] for kind, forms in _FORMS.items()}


def _expand(rng, kind, depth):
    form = rng.choice(_FORMS[kind] if depth > 0 else _LEAVES[kind])
    return _KIND.sub(lambda part: _expand(rng, part[1], depth - 1), form)


def random_template(seed):
    rng = random.Random(seed)
    if seed % 2:
        return _PRELUDE + _expand(rng, "body", 4) + "{{ v }}{{ w }}{{ ns.v }}"
    kind = rng.choice(["str", "str", "int", "num", "bool", "list", "any"])
    return _PRELUDE + "{{ " + _expand(rng, kind, 4) + " }}"
