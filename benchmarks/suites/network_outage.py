"""The `outage` suite: a user's state survives an outage that outlasts Streamlit's own session."""

import tempfile
from pathlib import Path

from tests.browser.driver import BrowserUser, find_chromium, launch_browser, run_server
from tests.browser.proxy import run_proxy
from tests.browser.scenarios import TARGET_LABEL, prepare_session

OUTAGE_MS = 180_000


def run_suite(is_smoke_test: bool) -> None:
    """Assert that the state is restored after `OUTAGE_MS`. Skip if `is_smoke_test`.

    tests/browser/test_persistence.py covers a two-second outage.
    """
    if is_smoke_test or not find_chromium():
        print("Skipped: this suite needs Chromium and takes three minutes.")
        return
    with (
        tempfile.TemporaryDirectory() as directory,
        launch_browser() as browser,
        run_server() as (url, _),
        run_proxy(url) as proxy,
        BrowserUser(browser, proxy.url) as user,
    ):
        expected_text = prepare_session(user, Path(directory))
        with proxy.simulate_outage():
            user.page.wait_for_timeout(OUTAGE_MS)
        user.wait_until_reconnected()
        assert user.get_text() == expected_text
        user.click_button("Undo")
        assert user.get_control_values()[TARGET_LABEL] == "y"
    print("After a three-minute outage, the files, page, model and undo history were restored.")
