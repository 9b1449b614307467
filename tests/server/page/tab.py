"""The page as its user finds things on it: by role and name."""

import json
from pathlib import Path

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
# The test model's prompt ends inside the reasoning.
ANSWER = "</think>"


def file(name, data, kind="text/plain"):
    return {"name": name, "mimeType": kind, "buffer": data}


class Tab:
    def __init__(self, context, server, url=None):
        self.server = server
        self.page = page = context.new_page()
        self.draft = page.get_by_role("textbox", name="Message", exact=True)
        self.questions = page.get_by_role("article", name="You")
        self.answers = page.get_by_role("article", name="Assistant")
        self.reply = self.answers.last.locator("> .markdown")
        self.notices = page.get_by_role("alert")
        self.chats = page.get_by_role("navigation").get_by_role("link")
        page.goto(url or server.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        n = self.answers.count()
        self.draft.fill(text)
        self.draft.press("Control+Enter")
        expect(self.answers).to_have_count(n + 1)

    def wait(self):
        """Until the last reply has ended and is drawn, which is when it is announced."""
        expect(self.answers.last).to_have_attribute("aria-busy", "false")
        expect(self.page.get_by_role("status")).not_to_have_text("Replying")

    def ask(self, question, answer):
        self.server.say(ANSWER + answer)
        self.send(question)
        self.wait()

    def configure(self, settings):
        self.button("Settings").click()
        for label, value in settings.items():
            self.page.get_by_label(label, exact=True).fill(value)
        self.button("Save").click()

    def pick(self, button, *files):
        with self.page.expect_file_chooser() as choosing:
            self.button(button).click()
        choosing.value.set_files(list(files))

    def export(self, button="Export all"):
        with self.page.expect_download() as downloading:
            self.button(button).click()
        return json.loads(Path(downloading.value.path()).read_text())

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
