"""The chat page in Chromium, drawing a reply far faster than any model writes one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from .programs import BenchError
from .serving import ROOT, Server

if TYPE_CHECKING:
    from playwright.sync_api import Page

N_TOKENS, TOKEN_SIZE, TOKENS_PER_SECOND = 20_000, 4, 2000

# Only the completion is played back. The page and its Markdown come from the server.
PLAY = """([text, size, rate]) => {
    const fetchReally = fetch;
    const frame = (delta, finish_reason, n) => `data: ${JSON.stringify({
        id: 'played', model: '', choices: [{delta, finish_reason}],
        timings: {cache_n: 0, prompt_n: 1, predicted_n: n, predicted_ms: 1e3 * n / rate,
                  predicted_per_second: rate}})}\\n\\n`;
    const play = stream => {
        const start = performance.now();
        let n = 0;
        const timer = setInterval(() => {
            let frames = '';
            for (; n < rate * (performance.now() - start) / 1e3 && n * size < text.length; n++)
                frames += frame({content: text.slice(n * size, (n + 1) * size)}, null, n);
            const ended = n * size >= text.length;
            if (ended) frames += frame({}, 'stop', n) + 'data: [DONE]\\n\\n';
            if (ended) clearInterval(timer);
            stream.enqueue(new TextEncoder().encode(frames));
        }, 5);
    };
    window.fetch = async (path, request) => path.endsWith('/completions') ?
        new Response(new ReadableStream({start: play})) : fetchReally(path, request);
}"""

# The times of the frames until the whole reply has been drawn, and a few more.
WATCH = """async () => {
    const frame = () => new Promise(requestAnimationFrame), times = [];
    document.getElementById('composer').requestSubmit();
    const status = document.getElementById('announcer');
    do times.push(await frame()); while (['', 'Replying'].includes(status.textContent));
    for (let i = 0; i < 10; i++) times.push(await frame());
    return times;
}"""


@dataclass(frozen=True)
class Smoothness:
    frames_per_second: float
    longest_frame_ms: float
    busy_percent: float  # the main thread's CPU time, which other work on the machine leaves alone


def manual() -> str:
    return "\n".join(path.read_text() for path in sorted((ROOT / "docs").glob("*.md")))


def replies() -> dict[str, str]:
    """The manual is ordinary Markdown. The others are one block each, which never settles."""
    code = "".join(path.read_text() for path in sorted((ROOT / "src/engine").glob("*.c")))
    items = "".join(f"{n + 1}. **Item {n}** with `code` and a few words\n" for n in range(N_TOKENS))
    texts = {"mixed Markdown": manual(), "one code block": f"```c\n{code}", "one list": items}
    return {name: text[: N_TOKENS * TOKEN_SIZE] for name, text in texts.items()}


@contextmanager
def browsing() -> Iterator["Page"]:
    from playwright.sync_api import sync_playwright  # no other suite needs it

    if not (chromium := shutil.which("chromium")):
        raise BenchError("the page suite needs chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def watch_reply(server: Server, text: str) -> Smoothness:
    with browsing() as page:
        page.goto(server.url)
        page.evaluate(PLAY, [text, TOKEN_SIZE, TOKENS_PER_SECOND])
        page.fill("#draft", "Write")
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        times = page.evaluate(WATCH)
        metrics = {
            m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]
        }
        if len(shown := page.inner_text(".answer")) < len(text) / 2:
            raise BenchError(f"the page did not show the reply: {shown[-200:]}")
    longest = max(later - earlier for earlier, later in pairwise(times))
    seconds = (times[-1] - times[0]) / 1e3
    return Smoothness((len(times) - 1) / seconds, longest, 100 * metrics["ThreadTime"] / seconds)
