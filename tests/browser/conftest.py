import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.live import Kernel, expect_first_screen

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        is_marked = any(map(item.get_closest_marker, ["jupyter", "slow", "xla_gpu"]))
        if item.path.is_relative_to(os.path.dirname(__file__)) and not is_marked:
            item.add_marker("browser")


@pytest.fixture(scope="package")
def browser():
    """Not for the session, since Playwright's event loop would stand in the way of other tests' loops."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        reason = f"browser tests need one of {', '.join(BROWSERS)} on the PATH"
        (pytest.fail if os.environ.get("HLO_EXPLORER_REQUIRE_BROWSER") else pytest.skip)(reason)
    expect.set_options(timeout=45_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all of a module's tests, since a new tab is a new process."""
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1000, "height": 800})
    tab.emulate_media(color_scheme="light")
    return tab


@pytest.fixture(scope="module")
def trouble(tab):
    found = []
    tab.context.set_offline(True)
    tab.on("request", lambda request: request.url.startswith(("file:", "blob:")) or found.append(request.url))
    tab.on("pageerror", lambda error: found.append(error))
    tab.on("console", lambda message: message.type == "error" and found.append(message.text))
    return found


@pytest.fixture
def visit(page, trouble):
    """Opens a report, and afterwards checks that it asked for nothing and raised nothing."""
    trouble.clear()

    def open_report(path):
        page.goto(path.as_uri())
        expect_first_screen(page)

    yield open_report
    assert not trouble


@pytest.fixture(scope="module")
def kernel(tab, tmp_path_factory):
    return Kernel(tab, tmp_path_factory.mktemp("live") / "blank.html")


@pytest.fixture
def live(page, kernel, trouble):
    """Shows a trace as a notebook would, 930 px wide, with Python behind it."""
    trouble.clear()
    yield kernel.show
    assert not trouble
