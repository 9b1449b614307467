"""What the server does for the chat page. The page itself is tested in page/."""

import random
import re
from html import escape

import pytest
from conftest import ROOT
from markdown_it import MarkdownIt

from .protocols import CHAT, body_for
from .serving import HOLD

CONTROL = "/v1/chat/completions/control"


def trees(server, *texts):
    return server.ask("/markdown", {"texts": list(texts)})["trees"]


def test_every_file_is_served_as_it_is_written(server):
    for path in (ROOT / "web").glob("[a-z]*"):
        assert server.send(f"/page/{path.name}").text == path.read_text()
    response = server.send("/?from=bookmark")
    assert response.text == (ROOT / "web/index.html").read_text()
    assert response.headers["Content-Type"] == "text/html; charset=utf-8"
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and not re.search(r"unsafe|\*|http", policy)
    assert "/v1/chat/completions" in server.send("/", {}).json["error"]["message"]


def test_only_the_listed_library_files_are_served(server):
    fonts = "katex/fonts/"
    for name in (
        "katex/katex.mjs",
        f"{fonts}KaTeX_Main-Regular.ttf",
        f"{fonts}../katex.mjs",
        f"{fonts}%2e%2e/fonts/KaTeX_Main-Regular.woff2",
        f"{fonts}{'a' * 300}.woff2",
        ".clang-format",
    ):
        assert server.send(f"/page/{name}").status == 404


def test_the_guards_cover_the_page(serve):
    server = serve("--api-key", "k")
    key = {"x-api-key": "k"}
    routes = {"/": None, "/page/main.js": None, "/markdown": {"texts": []}}
    routes[CONTROL] = {"id": "x", "action": "reasoning_end"}
    for path, body in routes.items():
        assert server.send(path, body).status == (401 if body else 200)
        assert server.send(path, body, key).status == 200
        for foreign in ({"Host": "box.example"}, {"Origin": "https://page.example"}):
            assert server.send(path, body, key | foreign).status == 403
    assert server.send("/markdown", {"texts": ["x" * (32 << 20)]}, key).status == 413


def test_the_page_can_be_turned_off(serve):
    server = serve("--no-webui")
    assert [server.send(path).status for path in ("/", "/page/main.js")] == [404, 404]


def as_html(node):
    if isinstance(node, str):
        return escape(node, quote=False).replace('"', "&quot;")
    kind, details, *nodes = node
    inner = "".join(map(as_html, nodes))
    if kind == "pre":
        language = f' class="language-{details["language"]}"' if details else ""
        return f"<pre><code{language}>{inner}</code></pre>"
    if kind == "link":
        return f'<a href="{as_html(details["url"])}">{inner}</a>'
    tag = {"heading": f"h{details.get('level')}", "del": "s"}.get(kind, kind)
    start = f' start="{details["start"]}"' if details.get("start", 1) != 1 else ""
    return {"document": inner, "hr": "<hr>"}.get(kind, f"<{tag}{start}>{inner}</{tag}>")


def test_trees_agree_with_another_parser(server):
    blocks = [
        "# One *two*",
        "Setext\n---",
        '**bold `<b>` _both_** ~~gone~~ \\* "盆栽🌳" \\\\',
        "&amp; &lt;i&gt; &quot; &copy; &#x1F333; &#0; &nosuch; a\0b",
        "[link](https://a.example/?x=1&amp;y=2) <script>alert(1)</script>",
        "- a\n  - b\n- c",
        "7. seven\n\n   more\n8. eight",
        "> quote\n> > deeper\nlazy",
        "```c\nint a = b & c;\n\n&amp;\n```",
        "***",
        "| a | b |\n|---|---|\n| `1` | *2* |",
    ]
    other = MarkdownIt("js-default")
    texts = ["\n\n".join(random.Random(seed).sample(blocks, 5)) for seed in range(40)]
    for text, tree in zip(texts, trees(server, *texts), strict=True):
        assert as_html(tree).replace("\n", "") == other.render(text).replace("\n", "")


def test_a_tangled_text_has_no_tree(server):
    deep = ">" * 100_000 + "x"
    wide = "|a" * 100 + "\n" + "|---" * 100 + "\n" + "|b|\n" * 10_000
    repeated = f"[a]: https://a.example/{'x' * 10_000}\n\n" + "[a] " * 10_000
    assert trees(server, deep, wide, repeated, "") == [None, None, None, ["document", {}]]


@pytest.mark.parametrize("texts", [None, "x", [1], [None], [""] * 1025, ["x" * (1 << 20), "x"]])
def test_markdown_has_limits(server, texts):
    response = server.send("/markdown", {"texts": texts})
    assert (response.status, response.json["error"]["param"]) == (400, "texts")


@pytest.mark.parametrize(("before", "answer"), [("Hm", "Yes"), ("Hm</think>So", "So.Yes")])
def test_answer_now_closes_only_the_reasoning(server, before, answer):
    def joined(key):
        return "".join(chunk["choices"][0]["delta"].get(key) or "" for chunk in seen)

    server.say(before, HOLD, ".", "Yes")
    with server.streaming(CHAT, body_for(CHAT)) as events:
        chunks = (data for name, data in events if name != ":" and data != "[DONE]")
        seen = []
        while joined("reasoning_content") + joined("content") != before.replace("</think>", ""):
            seen.append(next(chunks))
        control = {"id": seen[0]["id"], "action": "reasoning_end"}
        assert server.ask(CONTROL, control | {"id": "other"})["success"] is False
        assert server.ask(CONTROL, control) == {"success": True}
        server.release()
        seen += chunks
    assert joined("content") == answer
    assert not seen[-1]["timings"]["reasoning_budget_exhausted"]
    assert server.ask(CONTROL, control)["success"] is False
    assert server.send(CONTROL, control | {"action": "pause"}).status == 400
