"""Asking, stopping, trying again, and what goes wrong on the way."""

import re

import pytest
from playwright.sync_api import expect

from ..serving import FAIL, HOLD, wait_for
from .tab import ANSWER, Tab, file

pytestmark = pytest.mark.long


def test_a_reply_streams_and_the_next_turn_reuses_it(tab, server):
    server.say("Let me see.", ANSWER, "It **is**", HOLD, " so.")
    tab.send("Why is it?")
    expect(tab.reply.locator("strong")).to_have_text("is")
    expect(tab.answers).to_contain_text(re.compile(r"\d+ tokens · "))
    expect(tab.button("Send")).to_be_hidden()
    server.release()
    tab.wait()
    expect(tab.reply).to_have_text("It is so.")
    expect(tab.page.get_by_text("Let me see.")).to_have_count(0)
    tab.page.get_by_text("Reasoned for").click()
    expect(tab.page.get_by_text("Let me see.")).to_be_visible()

    tab.ask("And?", "No more.")
    prompt = server.last_prompt()
    assert "<think>Let me see.</think>It **is** so." in prompt
    n_prompt = len(server.tokenize(prompt))
    n_reply = len(server.tokenize(ANSWER + "No more.")) + 1
    stats = rf"tokens/s · {n_reply} tokens · [1-9]\d+ of {n_prompt} cached"
    expect(tab.answers.last).to_contain_text(re.compile(stats))
    expect(tab.page.locator("#context")).to_have_text(f"{n_prompt + n_reply} / 8,192")


def test_effort_and_answer_now(tab, server):
    tab.page.get_by_role("combobox", name="Reasoning").select_option("high")
    server.say("Long thought", HOLD, ".", "Done")
    tab.send("Think")
    expect(tab.answers).to_contain_text("Long thought")
    assert "Be thorough." in server.last_prompt()
    with tab.page.expect_response("**/control"):
        tab.button("Answer now").click()
    server.release()
    tab.wait()
    expect(tab.reply).to_have_text("Done")

    tab.page.get_by_role("combobox", name="Reasoning").select_option("off")
    server.say("At once")
    tab.send("Quick")
    expect(tab.reply).to_have_text("At once")
    expect(tab.answers.last.get_by_text("Reason")).to_be_hidden()


def test_progress_moves_and_tells_the_time_left(profile, serve):
    tab = Tab(profile(), serve("-b", 16, "-c", 65536, "--cpu-tier", "c"))
    tab.send("tea, rain. " * 5000)  # far more than the test waits for
    words = r"Reading \d\d,\d{3} tokens · \d+% · about (\d+ min )?\d+ s left"
    expect(tab.answers).to_contain_text(re.compile(words))
    bar = tab.page.get_by_role("progressbar", name="Reading the prompt")
    first = bar.evaluate("bar => bar.value")
    wait_for(lambda: 1 > bar.evaluate("bar => bar.value") > first)
    tab.button("Stop").click()
    expect(bar).to_be_hidden()
    expect(tab.button("Try again")).to_be_visible()


def test_stop_ends_the_request_and_continue_takes_it_up(tab, server):
    server.say(ANSWER, "One two", HOLD, " never" * 500)
    tab.send("Count")
    expect(tab.reply).to_have_text("One two")
    n_left = server.log.count("the client left")
    tab.button("Stop").click()
    wait_for(lambda: server.log.count("the client left") > n_left)
    server.release()
    server.say(" three")
    tab.button("Continue").click()
    expect(tab.reply).to_have_text("One two three")
    tab.wait()
    assert server.last_prompt().endswith("One two")
    expect(tab.button("Next version")).to_be_hidden()


def test_regenerating_and_editing_keep_the_old_versions(tab, server):
    tab.ask("First", "A")
    tab.ask("Second", "B")
    server.say(ANSWER, "C")
    tab.button("Regenerate").last.click()
    expect(tab.reply).to_have_text("C")
    assert ">B<" not in server.last_prompt()

    server.say(ANSWER, "D")
    tab.button("Edit message").first.click()
    tab.page.get_by_role("textbox", name="Edited message").fill("Changed")
    tab.button("Resend").click()
    expect(tab.reply).to_have_text("D")
    assert "Changed" in server.last_prompt() and "Second" not in server.last_prompt()
    expect(tab.questions).to_have_count(1)

    tab.button("Previous version").click()
    expect(tab.reply).to_have_text("C")
    expect(tab.button("Previous version").first).to_be_focused()
    tab.button("Previous version").last.click()
    expect(tab.reply).to_have_text("B")


@pytest.mark.full
def test_a_reply_goes_on_behind_another_chat(tab, server):
    server.say(ANSWER, "Begun", HOLD, " and ended")
    tab.send("Slow")
    tab.draft.fill("half a thought")
    tab.button("New chat").click()
    expect(tab.draft).to_have_value("")
    server.release()
    expect(tab.chats).not_to_have_class("replying")
    expect(tab.answers).to_have_count(0)
    tab.chats.click()
    expect(tab.reply).to_have_text("Begun and ended")
    expect(tab.draft).to_have_value("half a thought")


@pytest.mark.full
def test_what_was_begun_in_one_chat_is_not_done_in_another(tab, server):
    tab.ask("Keep", "A")
    tab.draft.fill("not for sending")
    tab.button("New chat").click()
    tab.page.evaluate("""() => {
        const read = FileReader.prototype.readAsText;
        FileReader.prototype.readAsText = function(file) {
            window.finishReading = () => read.call(this, file);
        };
    }""")
    tab.pick("Attach files", file("slow.txt", b"x"))
    tab.draft.press("Enter")
    tab.chats.click()
    expect(tab.draft).to_have_value("not for sending")
    tab.page.evaluate("finishReading()")
    expect(tab.page.get_by_role("status")).to_have_text("Attached slow.txt")
    expect(tab.questions).to_have_count(1)

    tab.button("Delete chat").click()
    tab.page.go_back()
    expect(tab.page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.full
def test_two_clicks_start_one_reply(tab, server):
    tab.ask("Hi", "A")
    server.say(ANSWER, "B")
    tab.button("Regenerate").evaluate("button => { button.click(); button.click(); }")
    expect(tab.reply).to_have_text("B")
    expect(tab.answers).to_contain_text("2 / 2")


@pytest.mark.full
def test_settings_reach_the_request_and_outlast_a_reload(tab, server):
    numbers = {"Temperature": "0", "Top-k": "7", "Min-p": "0.25", "Reply limit": "40", "Seed": "5"}
    tab.configure({"System prompt": "Be a <tree>."} | numbers)
    tab.page.reload()
    with tab.page.expect_request("**/chat/completions") as asking:
        tab.ask("Hi", "x, " * 100)
    body = asking.value.post_data_json
    sent = [
        body.get(key) for key in ("temperature", "top_k", "min_p", "max_tokens", "seed", "top_p")
    ]
    assert sent == [0, 7, 0.25, 40, 5, None]
    assert "system\nBe a <tree>." in server.last_prompt()
    expect(tab.answers).to_contain_text("reached its limit")


@pytest.mark.full
def test_the_key_is_asked_for_and_never_exported(profile, serve):
    server = serve("--api-key", "open-sesame")
    server.headers = {"x-api-key": "open-sesame"}
    tab = Tab(profile(), server)
    tab.send("Let me in")
    expect(tab.answers).to_contain_text("needs its API key")
    tab.button("Enter key").click()
    tab.page.keyboard.type("open-sesame \n")
    expect(tab.notices).to_be_empty()
    server.say(ANSWER, "*Welcome*")
    tab.button("Try again").click()
    expect(tab.reply.locator("em")).to_have_text("Welcome")
    assert "sesame" not in str(tab.export())


def test_errors_keep_what_was_typed_and_received(tab, server):
    server.say(ANSWER, "So far", FAIL)
    tab.send("Go")
    expect(tab.answers).to_contain_text("The device broke down")
    expect(tab.reply).to_have_text("So far")
    tab.send("🌳" * 3000)
    expect(tab.answers.last).to_contain_text("the context holds 8,192")
    expect(tab.questions.last).to_contain_text("🌳" * 3000)


@pytest.mark.full
def test_a_lost_server_loses_nothing(profile, serve):
    server = serve()
    tab = Tab(profile(), server)
    server.say(ANSWER, "**Half** of it", HOLD)
    tab.send("Go")
    expect(tab.reply).to_have_text("Half of it")
    tab.draft.fill("and then")
    server.kill()
    expect(tab.answers).to_contain_text("connection to the server was lost")
    expect(tab.notices).to_contain_text("cannot be reached")
    expect(tab.reply.locator("strong")).to_have_text("Half")

    again = serve("--port", server.port)
    tab.page.reload()
    expect(tab.draft).to_have_value("and then")
    again.say(", and the rest")
    tab.button("Continue").click()
    expect(tab.reply).to_have_text("Half of it, and the rest")
