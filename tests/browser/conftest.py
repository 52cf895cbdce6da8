"""Fixtures for the browser tests, all of which are marked `slow` here."""

import os

import pytest

from tests.browser.driver import BrowserUser, find_chromium, launch_browser, run_server


def pytest_itemcollected(item):
    """Mark a test as slow. pytest calls this hook only for the tests in this directory."""
    item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        reason = "Chromium is not on the PATH"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture(scope="package")
def server_url(browser):
    """The URL of a shared server. It depends on `browser` so as not to start without Chromium."""
    with run_server() as (url, _):
        yield url


@pytest.fixture
def user(browser, server_url):
    """A new user of the shared server, with no page open yet."""
    with BrowserUser(browser, server_url) as browser_user:
        yield browser_user
