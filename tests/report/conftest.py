import shutil

import pytest

# Chromium would otherwise call its maker's servers by itself.
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test if the page logs an error, opens a dialog or asks for anything."""
    context, faults = browser.new_context(offline=True), []

    context.set_default_timeout(20_000)

    def visit(path):
        page, own = context.new_page(), ("data:", "blob:", path.as_uri())
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert faults == []
