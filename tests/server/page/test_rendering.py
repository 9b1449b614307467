"""What a model's words become."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from ..serving import HOLD
from .tab import ANSWER, Tab, file

pytestmark = pytest.mark.long

SAMPLE = r"""Costs $5 or **$10**, with \(a_1 * b_2 * c\) and $|x|$ but `$a$`.
$$
x
= y
$$
**Cases**
| n | note |
|-:|-|
| 1 | none |
| - | - |
| $|n|$ | a<br>b |

- [x] done

```c
/* $one$
   two */
if (a < b) return "&amp;";
```
"""
CODE = '/* $one$\n   two */\nif (a < b) return "&amp;";'
FORMULAS = [r"\(a_1 * b_2 * c\)", "$|x|$", "$$\nx\n= y\n$$", "$|n|$"]


def test_the_markdown_that_models_write(profile, server):
    context = profile(permissions=["clipboard-read", "clipboard-write"])
    context.route("**/*.min.js", lambda route: route.fulfill(status=404))
    tab = Tab(context, server)
    tab.ask("Show", SAMPLE)
    expect(tab.reply.locator("strong")).to_have_text(["$10", "Cases"])
    expect(tab.reply.locator(".math")).to_have_text(FORMULAS)
    expect(tab.reply.locator("code")).to_have_text(["$a$", CODE])
    expect(tab.reply.get_by_role("cell")).to_contain_text(["1", "none", "-", "-", "$|n|$"])
    assert tab.reply.get_by_role("cell").last.inner_text() == "a\nb"
    expect(tab.reply.get_by_role("columnheader").first).to_have_css("text-align", "right")
    expect(tab.reply.get_by_role("checkbox")).to_be_checked()
    tab.button("Copy code").click()
    assert tab.clipboard() == CODE

    # As over plain HTTP from another machine.
    tab.page.evaluate("""() => {
        window.board = navigator.clipboard;
        Object.defineProperty(navigator, 'clipboard', {value: undefined});
    }""")
    tab.button("Copy reply").click()
    assert tab.page.evaluate("board.readText()").strip() == SAMPLE.strip()


@pytest.mark.skipif(not Path("/usr/share/javascript/katex").exists(), reason="needs Debian's KaTeX")
@pytest.mark.full
def test_the_system_libraries_colour_and_typeset(tab):
    tab.ask("Show", SAMPLE + r"$\def\a{\a}\a$ $\broken{$ $\href{https://a.example}{x}$")
    expect(tab.reply.locator(".hljs-comment")).to_have_text(["/* $one$", "two */"])
    assert tab.reply.locator("pre").text_content() == CODE + "\n"
    expect(tab.reply.locator("math")).to_have_count(len(FORMULAS) + 1)
    expect(tab.reply.locator(".source")).to_have_text([r"$\def\a{\a}\a$", r"$\broken{$"])
    expect(tab.reply.locator("[href]")).to_have_count(0)
    assert tab.page.evaluate("document.fonts.load('1em KaTeX_Main').then(fonts => fonts.length)")


def test_words_and_names_never_become_markup(tab, server):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script>"
    requests = []
    tab.page.on("request", lambda request: requests.append(request.url))
    tab.pick("Attach files", file(f"{markup}.txt", markup.encode()))
    unsafe = ["javascript:alert(1)", "JaVa&#9;Script:alert(1)", "data:text/html,x", "/slots"]
    unsafe += ["//a.example", "file:///x", "vbscript:x"]
    links = " ".join(f"[x]({url})" for url in unsafe)
    safe = "[a](https://a.example/?b&amp;c) ![pic](https://a.example/p.png) <me@a.example>"
    tab.ask(markup, f"{markup}\n\n{links} <javascript:alert(1)> {safe}\n\n```{markup}\nx\n```")
    expect(tab.reply).to_contain_text(markup)
    expect(tab.questions).to_contain_text(f"{markup}.txt{markup}")
    expect(tab.chats).to_have_text(markup)
    expect(tab.page.locator("#thread :is(img, script), #chat-list img")).to_have_count(0)
    addresses = tab.reply.get_by_role("link").evaluate_all("links => links.map(a => a.href)")
    assert addresses == ["https://a.example/?b&c", "https://a.example/p.png", "mailto:me@a.example"]
    assert all(url.startswith(server.url) for url in requests)


@pytest.mark.full
def test_a_tangled_reply_is_shown_as_it_is(tab):
    tab.ask("Nest", ">" * 100 + " deep")
    expect(tab.reply).to_have_text(">" * 100 + " deep")


TRAPS = """Title
=====

1. one

   more

2. two

```
a

```

b

````
```

c
```
````
Here:
```
d
```
- e

  ```
  f

  ```

> g

> h
i

| j | k |
|-|-|
| l | m |

end
"""


def test_every_prefix_is_drawn_as_if_parsed_whole(tab):
    differing, n_settled = tab.page.evaluate(
        """async text => {
            const {MarkdownView} = await import('./page/markdown.js');
            const growing = new MarkdownView(), differing = [];
            for (let n = 1; n <= text.length; n++) {
                const prefix = text.slice(0, n), whole = new MarkdownView();
                await Promise.all([growing.drawTail(prefix), whole.drawWhole(prefix)]);
                if (growing.node.innerHTML !== whole.node.innerHTML) differing.push(prefix);
            }
            return [differing, growing.nSettled];
        }""",
        TRAPS,
    )
    assert differing == [] and n_settled > 8


@pytest.mark.parametrize(
    ("start", "piece"), [("", "Some **bold** words.\n\n- one\n- two\n\n"), ("```\n", "a = 1;\n\n")]
)
@pytest.mark.full
def test_the_work_for_a_long_reply_grows_with_its_length(tab, start, piece):
    """80,000 characters are some 20,000 tokens."""
    text = start + piece * (80_000 // len(piece))
    parsed = []
    tab.page.on("request", lambda request: parsed.append(len(request.post_data or "")))
    n_removed = tab.page.evaluate(
        """async text => {
            const {MarkdownView} = await import('./page/markdown.js');
            const view = new MarkdownView();
            let nRemoved = 0;
            new MutationObserver(changes => {
                for (const change of changes) nRemoved += change.removedNodes.length;
            }).observe(view.node, {subtree: true, childList: true});
            for (let n = 801; n < text.length; n += 801) await view.drawTail(text.slice(0, n));
            await view.drawWhole(text);
            return nRemoved;
        }""",
        text,
    )
    assert len(text) < sum(parsed) < 5 * len(text)
    assert n_removed < 200


@pytest.mark.full
def test_the_view_follows_a_reply_until_the_reader_scrolls_away(tab, server):
    server.say(ANSWER, "x\n\n" * 60, "middle", HOLD, "\n\ny" * 60, "\n\nlast")
    tab.send("Go")
    expect(tab.reply.get_by_text("middle")).to_be_in_viewport()
    tab.page.mouse.move(700, 300)
    tab.page.mouse.wheel(0, -5000)
    expect(tab.questions).to_be_in_viewport()
    server.release()
    tab.wait()
    expect(tab.questions).to_be_in_viewport()
    tab.button("Scroll to the end").click()
    expect(tab.reply.get_by_text("last")).to_be_in_viewport()
