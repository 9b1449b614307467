import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ..serving import PATIENCE
from .tab import Tab

expect.set_options(timeout=PATIENCE * 1000)


# Playwright runs an event loop on this thread, which other tests must not inherit.
@pytest.fixture(scope="package")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def profile(browser):
    """profile(**options) gives a browser profile of the test's own. A script that throws, or breaks
    the page's policy, fails the test."""
    contexts, faults = [], []

    def hear(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    def make(**options):
        context = browser.new_context(locale="en-US", **options)
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("console", hear)
        contexts.append(context)
        return context

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def tab(profile, server):
    return Tab(profile(permissions=["clipboard-read", "clipboard-write"]), server)
