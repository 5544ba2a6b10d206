"""Tests in a real browser, which CLINED_BROWSER names. `.ci/checks/dashboard` runs them."""

import json
import os
import shutil

import pytest

from tests.support.model import KEY, MODEL
from tests.support.world import PATIENCE

collect_ignore_glob = [] if "CLINED_BROWSER" in os.environ else ["test_*.py"]

QUIET = ("background-networking", "component-update", "sync", "quic", "gpu")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 500)
    program = shutil.which(os.environ["CLINED_BROWSER"])
    assert program, "CLINED_BROWSER names no program"
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser, world):
    """A blank tab. No script may fail in it, break the policy, or reach beyond the hub."""
    stored = {"provider": "anthropic", "model": MODEL, "apiKey": KEY, "baseUrl": world.model.url}
    providers = {"providers": {"anthropic": {"settings": stored}}}
    world.write_settings("providers.json", json.dumps(providers))
    faults, addresses = [], []
    with browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-US") as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        tab.on("request", lambda request: addresses.append(request.url))
        yield tab
    assert not faults
    own = f"http://127.0.0.1:{world.record()['port']}/dashboard/"
    assert all(address.startswith(own) for address in addresses), addresses


@pytest.fixture
def visit(page, world):
    """Signs in, and goes to a view."""

    def go(view=""):
        page.goto(world.json("dashboard")["url"])
        page.get_by_role("navigation", name="Main").wait_for()
        page.evaluate("view => { location.hash = `#/${view}` }", view)

    return go
