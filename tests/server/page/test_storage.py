"""Chats are the user's data: kept, found, moved, and never lost from the screen."""

import copy
import json
from pathlib import Path

import pytest
from benchmark.page_waits import archive_of
from playwright.sync_api import expect

from ..serving import HOLD
from .tab import ANSWER, Tab, file

pytestmark = pytest.mark.long

# Never rewrite this file: it stands for what version 1 left in browsers and on disks.
VERSION_1 = Path(__file__).with_name("chats-v1.json").read_text()
ARCHIVE = json.loads(VERSION_1)


def import_archive(tab, data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    tab.pick("Import", file("chats.json", data, "application/json"))


def check_version_1(tab):
    expect(tab.chats).to_have_text(["Repotting 盆栽", "Unfinished"])
    tab.chats.first.click()
    expect(tab.reply.locator("strong")).to_have_text("spring")
    expect(tab.questions.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    assert tab.export() == ARCHIVE


def test_a_version_1_database_opens(profile, server):
    context = profile()
    page = context.new_page()
    page.goto(f"{server.url}/health")
    page.evaluate(
        """({chats, files}) => new Promise(resolve => {
            const opening = indexedDB.open('sankan', 1);
            opening.onupgradeneeded = () => {
                const chatStore = opening.result.createObjectStore('chats', {keyPath: 'id'});
                const fileStore = opening.result.createObjectStore('files');
                for (const chat of chats) chatStore.put(chat);
                for (const id in files) fileStore.put(files[id], [chats[0].id, id]);
            };
            opening.onsuccess = () => resolve();
        })""",
        ARCHIVE,
    )
    check_version_1(Tab(context, server))


def test_a_version_1_export_is_imported_once(tab):
    for encoding in ("utf-8-sig", "utf-16"):
        import_archive(tab, VERSION_1.replace("\n", "\r\n").encode(encoding))
        expect(tab.notices).to_have_text("Imported 2 chats.")
        tab.page.reload()
    check_version_1(tab)


@pytest.mark.full
def test_a_long_chat_opens_at_its_end_and_stays_there(tab):
    """Early messages have no true height until they are seen."""
    tab.pick("Import", file("chats.json", json.dumps(archive_of(30)).encode()))
    tab.chats.first.click()
    expect(tab.answers.last.locator(".tools")).to_be_in_viewport()
    tab.ask("More?", "Yes.")
    expect(tab.reply).to_be_in_viewport()
    tab.page.get_by_text("And part 0?").scroll_into_view_if_needed()
    expect(tab.answers.first.locator("> .markdown > *").first).to_be_in_viewport()
    tab.button("Scroll to the end").click()
    expect(tab.reply).to_be_in_viewport()


@pytest.mark.full
def test_a_bad_import_names_its_fault_and_adds_nothing(tab):
    def changed(*path, to):
        holder = archive = copy.deepcopy(ARCHIVE)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = to
        return archive

    for data, fault in [
        (VERSION_1.encode()[:500], "not JSON"),
        ([], "not an export"),
        (changed("version", to=2), "newer sankan"),
        (changed("chats", 1, "messages", 0, "parent", to="q3"), '"parent"'),
        (changed("chats", 1, "messages", 1, "text", to=None), '"text"'),
        (changed("chats", 1, "leaf", to="nowhere"), '"leaf"'),
        (changed("chats", 1, "id", to="\ud800"), '"id"'),
        (VERSION_1.replace('"updated": 1', '"updated": 1e9', 1).encode(), '"updated"'),
        (changed("files", "f1", to="https://a.example/p.png"), "dot.png"),
    ]:
        import_archive(tab, data)
        expect(tab.notices).to_contain_text(fault)
    expect(tab.chats).to_have_count(0)


@pytest.mark.full
def test_imports_from_other_programs_stay_apart_and_can_be_continued(tab, server):
    for name in "ab":
        attached = [{"id": "1", "kind": "text", "name": "notes.txt"}]
        question = {"id": "1", "parent": None, "role": "user", "text": "Hi", "files": attached}
        chat = {"id": name, "title": "", "updated": 1, "leaf": "1"}
        chat["messages"] = [question | {"updated": 1}]
        import_archive(tab, ARCHIVE | {"chats": [chat], "files": {"1": f"of {name}"}})
        expect(tab.notices).to_contain_text("Imported 1 chat")  # The list shows it sooner.
        tab.page.reload()
        expect(tab.page.locator(f"a[href='#{name}']")).to_have_count(1)
    for name in "ab":
        tab.page.goto(f"{server.url}/#{name}")
        tab.page.reload()
        expect(tab.questions).to_have_count(1)
        tab.ask("Read it", "Done")
        assert f"\nof {name}\n" in server.last_prompt()


@pytest.mark.full
def test_search_rename_and_delete(tab):
    import_archive(tab, ARCHIVE)
    search = tab.page.get_by_role("searchbox")
    for words, n in [("SPRING notes.txt", 1), ("spring (", 0), ("盆", 1), ("", 2)]:
        search.fill(words)
        expect(tab.chats).to_have_count(n)
    tab.chats.first.click()
    tab.button("Rename chat").click()
    tab.page.keyboard.type("Soil\n")
    assert [chat["title"] for chat in tab.export("Export chat")["chats"]] == ["Soil"]
    tab.page.reload()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Soil")

    other = Tab(tab.page.context, tab.server, tab.page.url)
    expect(other.chats).to_have_count(2)
    tab.button("Delete chat").click()
    tab.button("Delete").click()
    expect(other.chats).to_have_text(["Unfinished"])
    expect(other.reply).to_contain_text("spring")
    n_files = """() => new Promise(resolve => indexedDB.open('sankan').onsuccess = ({target}) => {
        const counting = target.result.transaction('files').objectStore('files').count();
        counting.onsuccess = () => resolve(counting.result);
    })"""
    assert tab.page.evaluate(n_files) == 0

    # Going on with it in the other tab brings it back whole.
    other.button("Regenerate").click()
    expect(tab.chats).to_have_count(2)
    assert tab.export()["files"] == ARCHIVE["files"]


def test_two_tabs_follow_each_other_and_overwrite_nothing(tab, server):
    tab.ask("Start", "A")
    other = Tab(tab.page.context, server, tab.page.url)
    expect(other.reply).to_have_text("A")
    other.pick("Attach files", file("a.txt", b"attached"))
    other.ask("Seen in both", "B")
    expect(tab.reply).to_have_text("B")
    expect(tab.button("a.txt")).to_be_enabled()

    # As when a tab is frozen, and hears nothing.
    for deaf in (tab, other):
        deaf.page.evaluate("BroadcastChannel.prototype.postMessage = () => {}; 0")
    tab.ask("Left", "C")
    other.ask("Right", "D")
    expect(other.questions.last).to_contain_text("Right")
    other.button("Next version").click()
    expect(other.reply).to_have_text("C")
    (chat,) = Tab(tab.page.context, server).export()["chats"]
    texts = {message["text"] for message in chat["messages"]}
    assert texts == {"Start", "A", "Seen in both", "B", "Left", "C", "Right", "D"}


@pytest.mark.full
def test_a_closed_tab_keeps_most_of_its_reply(tab, server):
    server.say(ANSWER, "Received", HOLD)
    tab.send("Go")
    other = Tab(tab.page.context, server, tab.page.url)
    expect(other.reply).to_have_text("Received")
    tab.page.close()
    other.page.reload()
    expect(other.reply).to_have_text("Received")
    expect(other.answers).to_contain_text("unfinished")


def test_full_storage_is_told_and_caught_up_with(tab, server):
    devtools = tab.page.context.new_cdp_session(tab.page)
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": server.url, "quotaSize": 1})
    tab.ask("Precious", "Words")
    expect(tab.notices).to_contain_text("no room")
    expect(tab.reply).to_have_text("Words")
    assert "Precious" in str(tab.export("Export"))

    devtools.send("Storage.overrideQuotaForOrigin", {"origin": server.url})
    tab.button("New chat").click()
    tab.ask("Later", "Fine")
    expect(tab.notices).to_be_empty()
    tab.page.reload()
    expect(tab.chats).to_have_text(["Later", "Precious"])


@pytest.mark.full
def test_the_page_works_without_storage(profile, server):
    context = profile()
    context.add_init_script("""
        for (const name of ['indexedDB', 'localStorage', 'sessionStorage'])
            Object.defineProperty(window, name, {
                get() { throw new DOMException('denied', 'SecurityError'); }});""")
    tab = Tab(context, server)
    tab.configure({"System prompt": "Still heard"})
    tab.pick("Attach files", file("a.txt", b"attached"))
    tab.ask("One", "A")
    assert "Still heard" in server.last_prompt()
    tab.button("New chat").click()
    tab.chats.click()
    expect(tab.reply).to_have_text("A")
    expect(tab.notices).to_contain_text("does not let the page store")
    assert list(tab.export()["files"].values()) == ["attached"]
