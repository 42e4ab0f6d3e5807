import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from blockident.editor.launch import new_session, serving
from blockident.editor.server import STATIC

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENCE = 60_000  # milliseconds, as a first run compiles while other tests fill the cores


@pytest.fixture(autouse=True)
def own_drafts(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_dir", lambda name: tmp_path / "state")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def arx(folder):
    """A copy of the README's diagram."""
    return Path(shutil.copy(EXAMPLES / "identify_arx.json", folder))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the editor's page is tested in chromium, which is not installed")
    if not (STATIC / "index.html").is_file():
        pytest.skip("the editor's page is not built; make test builds it")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser, folder):
    """Give a function that starts an editor and opens its page, on which no script may fail."""
    failures = []
    with ExitStack() as stack:

        def opened(diagram=None):
            address = stack.enter_context(serving(new_session(diagram, folder)))
            page = stack.enter_context(browser.new_page(viewport={"width": 1366, "height": 768}))
            page.set_default_timeout(PATIENCE)
            page.on("pageerror", lambda error: failures.append(str(error)))
            page.goto(address)
            return page

        yield opened
    assert not failures
