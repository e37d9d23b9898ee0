"""Headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from turnflow import report

OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("TURNFLOW_NEEDS_BROWSER") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a session's page. No test may see an error, a breach of the policy, or a second request."""
    pages, noise = [], []

    def open_page(session, *, width=1366, address="", budget=None, **options):
        file = tmp_path / f"{len(pages)}.html"
        report(session, file, budget=budget)
        page = browser.new_page(viewport={"width": width, "height": 768}, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == file.as_uri() or noise.append(request.url))
        page.on("console", noise.append)
        page.on("pageerror", noise.append)
        page.goto(file.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert noise == []
