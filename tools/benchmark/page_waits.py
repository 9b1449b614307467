"""How long a user of the chat page waits. Times are the page's own, and end after a frame."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from .interfaces import CHAT, Inputs, medians
from .page import browsing, manual
from .programs import Setup
from .report import Figure
from .serving import Body, Server, serving

if TYPE_CHECKING:
    from playwright.sync_api import Page

ANSWER_SIZE = 1500

# drawn(selector) gives the time after the first frame that has such an element.
WATCHER = """
window.drawn = async selector => {
    do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
    await new Promise(setTimeout);
    return performance.now();
};
window.opened = drawn(
    location.hash ? '.answer:last-child > .markdown > *' : '#model:not(:empty), body > pre');
"""

SEND = """async () => {
    const n = document.querySelectorAll('article').length, start = performance.now();
    document.getElementById('composer').requestSubmit();
    const end = await drawn(`.answer:nth-child(${n + 2}) > .markdown > *`);
    await drawn('.answer:last-child[aria-busy=false]');
    return end - start;
}"""

ATTACH = """async ([base64, name]) => {
    const file = new File([Uint8Array.fromBase64(base64)], name, {type: 'image/jpeg'});
    const picker = document.getElementById('file-picker'), files = new DataTransfer();
    files.items.add(file);
    const before = performance.now();
    (await createImageBitmap(file)).close();
    const start = performance.now();
    picker.files = files.files;
    picker.dispatchEvent(new Event('change'));
    const end = await drawn('#attached img');
    document.querySelector('#attached li > :last-child').click();
    return [end - start, start - before];
}"""


def archive_of(n_turns: int) -> Body:
    """An export of one chat, whose id is `n_turns`. The answers are pieces of the manual."""
    text, messages = manual(), []
    for i in range(2 * n_turns):
        answer = text[i * ANSWER_SIZE % (len(text) - ANSWER_SIZE) :][:ANSWER_SIZE]
        message: Body = {
            "id": str(i),
            "parent": str(i - 1) if i else None,
            "updated": 1,
            "files": [],
        }
        message |= {"reasoning": "", "state": "done", "error": "", "model": ""}
        role, words = ("assistant", answer) if i % 2 else ("user", f"And part {i}?")
        messages.append(message | {"role": role, "text": words})
    leaf = messages[-1]["id"]
    chat = {"id": str(n_turns), "title": "Long", "updated": 1, "leaf": leaf, "messages": messages}
    return {"format": "sankan-chats", "version": 1, "chats": [chat], "files": {}}


def import_chat(page: "Page", n_turns: int) -> None:
    data = json.dumps(archive_of(n_turns)).encode()
    page.set_input_files("#import-picker", {"name": "a", "mimeType": "text/plain", "buffer": data})
    page.get_by_text("Imported 1 chat").wait_for()


def waited(work: str, against: str, measure: Callable[[], tuple[float, float]]) -> Figure:
    """`measure` gives milliseconds."""
    ours, theirs = medians(lambda: [ms / 1e3 for ms in measure()])
    return Figure(f"page, {work}", against, 1e3 * ours, 1e3 * theirs, "ms")


def waits_of(page: "Page", server: Server, inputs: Inputs) -> Iterator[Figure]:
    def load(path: str) -> tuple[float, float]:
        times = []
        for address in "/health", path:
            page.goto(server.url + address)
            times.append(page.evaluate("opened"))
        return times[1], times[0]

    def send() -> tuple[float, float]:
        page.fill("#draft", "And then?")
        with page.expect_request(f"**{CHAT}") as sent:
            taken = page.evaluate(SEND)
        return taken, 1e3 * server.post(CHAT, json.loads(sent.value.post_data or ""))[-1][0]

    page.add_init_script(WATCHER)
    yield waited("loading", "an empty page", lambda: load("/"))
    yield waited("sending to first token", "its request", send)
    for name, label in ("small.jpg", "640×480"), ("photo.jpg", "4032×3024"):
        url = inputs.requests[CHAT][name]["messages"][0]["content"][0]["image_url"]["url"]
        attach = partial(page.evaluate, ATTACH, [url.partition(",")[2], name])
        yield waited(f"attaching a {label} JPEG", "decoding it", attach)
    for n_turns in 50, 500:
        import_chat(page, n_turns)
        yield waited(f"reopening {n_turns} turns", "an empty page", partial(load, f"/#{n_turns}"))
        if n_turns == 50:
            yield waited("sending to first token after them", "its request", send)


def waits(setup: Setup) -> Iterator[Figure]:
    inputs = Inputs(setup)
    # The bias makes the one token a word, so that there is something to draw.
    options = *inputs.options, "-n", 1, "--no-thinking", "-l", "9419+25"
    with serving(setup, inputs.model, *options) as server, browsing() as page:
        yield from waits_of(page, server, inputs)
