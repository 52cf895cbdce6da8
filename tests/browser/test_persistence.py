"""A user's data and settings persist through reloads, network outages and server restarts."""

import io
import re
import shutil

import pytest

import lrdash
from lrdash.utils.formatting import format_number
from tests.browser.driver import ROOT, BrowserUser, make_streamlit_command, run_server
from tests.browser.proxy import run_proxy
from tests.browser.scenarios import TARGET_LABEL, prepare_session
from tests.common import make_regression_frame

DATA_EXPIRED_MESSAGE = "no longer on the server"
# Closes a disconnected session after 0.5 seconds, and discards its state after 6 seconds.
SHORT_RETENTION_APP = """\
from lrdash.ui import shell
from lrdash.ui.runtime import streamlit_patches
from lrdash.ui.state import session_store

streamlit_patches.RECONNECT_GRACE_SECONDS = 0.5
session_store.RETENTION_MINUTES = 0.1
shell.run()
"""


@pytest.fixture
def csv_path(tmp_path):
    path = tmp_path / "private.csv"
    make_regression_frame().to_csv(path, index=False)
    return path


def test_state_survives_reload_and_outage_and_is_hidden_from_other_users(
    browser, server_url, tmp_path
):
    with run_proxy(server_url) as proxy, BrowserUser(browser, proxy.url) as user:
        expected_text = prepare_session(user, tmp_path)
        user.reload_page()
        user.reload_page()
        assert user.get_text() == expected_text

        with proxy.simulate_outage():
            user.page.wait_for_timeout(2000)
        user.wait_until_reconnected()
        assert user.get_text() == expected_text
        assert user.page.url == f"{proxy.url}/predict"

        with BrowserUser(browser, proxy.url) as other_user:
            other_user.load_url("predict")
            assert "private" not in other_user.get_body_text()

        user.click_button("Undo")
        assert user.get_control_values()[TARGET_LABEL] == "y"

        # A link to a sample switches the data source without discarding the upload.
        user.load_url("ols?sample=diabetes")
        assert "Diabetes" in user.get_text()
        user.click_button("Upload")
        assert "private.csv" in user.get_text()


def test_pasted_data_and_sample_undo_history_survive_reload(user):
    pasted_text = "x\ty\n1\t2\n2\t5\n3\t5\n4\t9"
    user.load_url("ols")
    user.select_option("Target", "bmi")
    user.paste_data(pasted_text)
    user.reload_page()
    assert "Uses all 4 rows" in user.get_text()
    assert user.sidebar.locator("textarea").input_value() == pasted_text

    user.click_button("Sample")
    user.reload_page()
    user.click_button("Undo")
    assert user.get_control_values()[TARGET_LABEL] == "progression"


@pytest.mark.parametrize("recovery", ["reconnect", "reload"])
def test_server_restart_prompts_for_file_and_restores_its_settings(browser, csv_path, recovery):
    """The proxy keeps the browser's URL constant while the server's port changes."""
    with run_proxy(server_url="") as proxy, BrowserUser(browser, proxy.url) as user:
        with run_server() as (url, _):
            proxy.server_url = url
            user.load_url("data")
            user.upload_file(csv_path)
            user.select_option("Target", "x2")
            user.open_tab("Rows")
            user.type_text("Rows left out", "3-9")
            user.open_page("Ridge")
            user.click_button("1 SE")
            text_before_restart = user.get_text()

        with run_server() as (url, _):
            proxy.server_url = url
            if recovery == "reload":
                user.reload_page()
            else:
                user.wait_until_reconnected()
            prompt_text = user.get_text()
            assert "Drop private.csv in the sidebar again" in prompt_text

            user.reload_page()
            assert user.get_text() == prompt_text
            assert not user.get_metrics()

            user.upload_file(csv_path)
            assert user.get_text() == text_before_restart


def test_duplicated_tab_has_independent_settings_but_shares_data_removal(user, tmp_path):
    expected_text = prepare_session(user, tmp_path)
    duplicate_tab = user.clone_browser_tab()
    assert duplicate_tab.get_text() == expected_text

    duplicate_tab.select_option("Target", "x3")
    user.reload_page()
    assert user.get_text() == expected_text

    with user.page.expect_download() as download:
        user.page.get_by_role("button", name="Predictions").first.click()
    download_url = download.value.url
    assert user.page.request.get(download_url).ok

    # Removing the data revokes its downloads, clears the tab's snapshot, and affects both tabs.
    user.click_button("Remove")
    assert user.page.request.get(download_url).ok
    user.click_button("Yes, remove")
    assert not user.page.request.get(download_url).ok
    user.page.wait_for_function("!JSON.stringify(sessionStorage).includes('private')")
    user.reload_page()
    assert "private" not in user.get_body_text()
    duplicate_tab.reload_page()
    assert DATA_EXPIRED_MESSAGE in duplicate_tab.get_text()


def test_saved_file_restores_model_in_another_browser_and_in_api(
    browser, server_url, user, csv_path, tmp_path
):
    user.load_url("lasso")
    user.upload_file(csv_path)
    user.select_option("Target", "x1")
    user.click_button("1 SE")
    user.click_button("Variance")
    expected_metrics = user.get_metrics()
    expected_control_values = user.get_control_values()
    saved_bytes = user.download_file("Save")

    scores = lrdash.load(io.BytesIO(saved_bytes)).fits["lasso"].scores
    assert format_number(scores.rmse["cross-validation"]) in expected_metrics.values()

    saved_path = tmp_path / "study.lrdash"
    saved_path.write_bytes(saved_bytes)
    with BrowserUser(browser, server_url) as other_user:
        other_user.load_url("lasso")
        other_user.upload_file(saved_path)
        assert other_user.get_metrics() == expected_metrics
        assert other_user.get_control_values() == expected_control_values

        # The report's chart toolbars must not offer to upload the data to Plotly's cloud.
        other_user.open_tab("Downloads")
        report_path = tmp_path / "report.html"
        report_path.write_bytes(other_user.download_file("Report"))
        other_user.page.goto(report_path.as_uri())
        buttons = other_user.page.locator(".modebar-btn")
        buttons.first.wait_for(state="attached")
        for html in buttons.evaluate_all("buttons => buttons.map(button => button.outerHTML)"):
            assert not re.search("share|cloud", html, re.IGNORECASE)


def disconnect_and_return(user, absence_ms):
    user.page.goto("about:blank")
    user.page.wait_for_timeout(absence_ms)
    user.load_url()


def test_disconnected_state_outlives_session_and_expires_after_retention(
    browser, csv_path, tmp_path
):
    app_path = tmp_path / "app.py"
    app_path.write_text(SHORT_RETENTION_APP, encoding="utf-8")
    shutil.copytree(ROOT / "pages", tmp_path / "pages")
    with (
        run_server(make_streamlit_command(app_path)) as (url, _),
        BrowserUser(browser, url) as user,
    ):
        user.load_url()
        user.upload_file(csv_path)
        user.select_option("Target", "x1")

        disconnect_and_return(user, absence_ms=1500)
        assert DATA_EXPIRED_MESSAGE not in user.get_text()
        assert "private.csv" in user.get_body_text()

        disconnect_and_return(user, absence_ms=8000)
        assert DATA_EXPIRED_MESSAGE in user.get_text()

        # The settings return from the snapshot that the browser tab holds.
        user.upload_file(csv_path)
        assert user.get_control_values()[TARGET_LABEL] == "x1"
