"""Keyboards, input methods, screen readers, phones and themes."""

import re

import pytest
from playwright.sync_api import expect

from ..serving import HOLD
from .tab import ANSWER, PHONE, Tab, file

pytestmark = pytest.mark.long

WIDE = f'{"w" * 200}\n\n```c\n/* {"c" * 200} */ if (1) return "s";\n```\n\n'
WIDE += f"| {'h' * 200} |\n|-|\n\n$${'x+' * 60}1$$ [link](https://a.example)"


def tab_to(tab, name, key="Tab"):
    for _ in range(30):
        tab.page.keyboard.press(key)
        if tab.button(name).and_(tab.page.locator(":focus")).count():
            return
    pytest.fail(f"the keyboard never reached {name}")


def test_a_whole_chat_by_keyboard(tab, server):
    keys = tab.page.keyboard
    expect(tab.draft).to_be_focused()
    server.say(ANSWER, "Begun", HOLD, "x" * 900)
    keys.type("one")
    keys.press("Shift+Enter")
    keys.type("two\n")
    expect(tab.reply).to_have_text("Begun")
    assert "one\ntwo" in server.last_prompt()
    keys.type("early\n")
    expect(tab.draft).to_have_value("early")
    keys.press("Escape")
    expect(tab.page.get_by_role("status")).to_have_text("Stopped")
    server.release()

    server.say(ANSWER, "**Again**")
    tab_to(tab, "Regenerate", "Shift+Tab")
    keys.press("Enter")
    expect(tab.page.get_by_role("status")).to_have_text("Again")
    expect(tab.draft).to_be_focused()

    tab.draft.clear()
    keys.press("ArrowUp")
    expect(tab.page.get_by_role("textbox", name="Edited message")).to_be_focused()
    keys.press("Escape")
    expect(tab.button("Edit message")).to_be_focused()
    tab_to(tab, "Settings", "Shift+Tab")
    keys.press("Space")
    expect(tab.page.get_by_label("System prompt")).to_be_focused()
    keys.press("Escape")
    expect(tab.button("Settings")).to_be_focused()

    keys.press("Control+Shift+O")
    expect(tab.questions).to_have_count(0)
    keys.press("Control+k")
    keys.type("again")
    keys.press("Tab")
    keys.press("Enter")
    expect(tab.reply).to_have_text("Again")


def test_enter_that_ends_a_composition_sends_nothing(tab, server):
    devtools = tab.page.context.new_cdp_session(tab.page)
    enter = {"type": "rawKeyDown", "key": "Enter"}
    expect(tab.draft).to_be_focused()
    devtools.send(
        "Input.imeSetComposition", {"text": "ぼん", "selectionStart": 2, "selectionEnd": 2}
    )
    devtools.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 13})
    devtools.send("Input.insertText", {"text": "盆栽"})
    devtools.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 229})  # as Safari
    expect(tab.draft).to_have_value("盆栽")
    expect(tab.questions).to_have_count(0)
    server.say(ANSWER, "はい")
    tab.page.keyboard.press("Enter")
    expect(tab.reply).to_have_text("はい")


def accessibility_tree(tab):
    devtools = tab.page.context.new_cdp_session(tab.page)
    nodes = devtools.send("Accessibility.getFullAXTree")["nodes"]
    return [(n["role"]["value"], n["name"]["value"]) for n in nodes if not n["ignored"]]


def test_everything_has_a_role_and_a_name(tab, server):
    tab.pick("Attach files", file("a.txt", b"x"))
    server.say("Hm", ANSWER, "# Head\n\n```\nx\n```")
    tab.send("Hi")
    tab.wait()
    tree = accessibility_tree(tab)
    assert {("navigation", "Chats"), ("main", ""), ("region", "Conversation")} <= set(tree)
    assert ("button", "a.txt") in tree
    (fold,) = {name for role, name in tree if role == "DisclosureTriangle"}
    assert re.fullmatch(r"Reasoned for [1-9]\d* s", fold)
    headings = {name for role, name in tree if role == "heading"}
    assert headings == {"Today", "Hi", "You", "Assistant", "Head"}
    tab.button("Settings").click()
    dialog = accessibility_tree(tab)
    assert ("dialog", "Settings") in dialog and ("main", "") not in dialog
    controls = {
        "button",
        "textbox",
        "searchbox",
        "spinbutton",
        "combobox",
        "link",
        "meter",
        "image",
    }
    assert not [role for role, name in tree + dialog if role in controls and not name]


def test_a_phone(profile, server):
    tab = Tab(profile(**PHONE), server)
    tab.pick("Attach files", file("n" * 200 + ".txt", b"x"))
    tab.draft.press_sequentially("a\n")
    expect(tab.draft).to_have_value("a\n")
    tab.ask("q" * 200, WIDE)
    overflowing = """() => [...document.querySelectorAll('html, main, #scroller, #dock')]
        .filter(node => node.scrollWidth > 360).map(node => node.id || node.tagName)"""
    assert tab.page.evaluate(overflowing) == []
    expect(tab.button("Send")).to_be_in_viewport(ratio=1)

    expect(tab.chats).to_be_hidden()
    tab.button("Show chats").tap()
    assert ("main", "") not in accessibility_tree(tab)
    tab.chats.tap()
    expect(tab.chats).to_be_hidden()
    tab.button("Settings").tap()
    expect(tab.button("Save")).to_be_in_viewport(ratio=1)


def luminance(colour):
    scale = 1 if colour.startswith("color(") else 255
    channels = [float(n) / scale for n in re.findall(r"[\d.]+", colour)]
    r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * r + 0.7152 * g + 0.0722 * b


@pytest.mark.full
def test_both_themes_have_the_contrast_that_wcag_asks_for(profile, server):
    tab = Tab(profile(color_scheme="dark"), server)
    tab.ask("Hi", WIDE)
    pairs = """() => [...document.querySelectorAll('body *')]
        .filter(node => node.checkVisibility() && [...node.childNodes].some(c => c.data?.trim()))
        .map(node => {
            let behind = node;
            while (getComputedStyle(behind).backgroundColor === 'rgba(0, 0, 0, 0)')
                behind = behind.parentElement;
            return [getComputedStyle(node).color, getComputedStyle(behind).backgroundColor];
        })"""
    for theme, is_dark in (("System", True), ("Light", False)):
        tab.button("Settings").click()
        tab.page.get_by_role("combobox", name="Theme").select_option(theme)
        tab.button("Save").click()
        colours = [tuple(map(luminance, pair)) for pair in tab.page.evaluate(pairs)]
        assert len(set(colours)) > 5
        for ink, ground in colours:
            assert (ink > ground) == is_dark
            assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) >= 4.5
