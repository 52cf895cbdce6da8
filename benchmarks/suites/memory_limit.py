"""The `small_host` suite: the server stays within 690 MB under concurrent users and big uploads."""

import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measurement import track_peak_memory
from benchmarks.suites.concurrent_users import simulate_users
from benchmarks.synthetic_data import make_correlated_frame, to_csv_bytes
from benchmarks.table_output import format_duration, print_header, print_row
from tests.browser.driver import BrowserUser, find_chromium, launch_browser, run_server

HOST_MEMORY_MB = 690
# The first key that occurs in the page's text determines the outcome of an upload.
OUTCOME_BY_PAGE_TEXT = {
    "must be": "refused before it was sent",
    "This would need": "refused as too large",
    "server is busy": "refused as busy",
    "Run it": "asked first",
    "Uses ": "opened",
}


def _make_csv_files() -> dict[str, bytes]:
    notes = [f"{i} {'some words ' * 20}" for i in range(150_000)]
    text_frame = make_correlated_frame(150_000, 2).assign(note=notes)
    return {
        "700,000 × 20": to_csv_bytes(make_correlated_frame(700_000, 20)),
        "220,000 × 20": to_csv_bytes(make_correlated_frame(220_000, 20)),
        "150,000 long texts": to_csv_bytes(text_frame),
        "2,500 × 2,500": to_csv_bytes(make_correlated_frame(2500, 2500), decimals=1),
        "800 × 800": to_csv_bytes(make_correlated_frame(800, 800), decimals=2),
        "100,000 × 20": to_csv_bytes(make_correlated_frame(100_000, 20)),
    }


def _upload_and_get_outcome(user: BrowserUser, path: Path) -> str:
    user.load_url("ridge")
    user.click_button("Upload")
    # `user.upload_file` would time out on a file that the browser rejects for its size.
    user.sidebar.locator("input[type=file]").set_input_files(path)
    outcome_pattern = re.compile("|".join(OUTCOME_BY_PAGE_TEXT))
    user.page.get_by_text(outcome_pattern).first.wait_for(state="attached")
    user.wait_until_idle()
    page_text = user.page.locator("body").text_content() or ""
    return next(outcome for text, outcome in OUTCOME_BY_PAGE_TEXT.items() if text in page_text)


def _switch_pages_rapidly(user: BrowserUser) -> None:
    """Start several fits without waiting for any of them to finish."""
    for title in ("Gradient descent", "Ridge") * 3:
        user.page.get_by_role("link", name=title).first.click()
        user.page.wait_for_timeout(400)


def _click_all_downloads(user: BrowserUser) -> str:
    """Return how many of the Downloads tab's files and Save arrive, if all are clicked at once."""
    user.open_tab("Downloads")
    # A loaded server can appear idle before it has started to render the tab.
    user.download_buttons.filter(has_text="Script").wait_for()
    button_count = user.download_buttons.count()
    return f"{len(user.click_all_downloads())} of {button_count}"


def run_suite(is_smoke_test: bool) -> None:
    """Print each upload's outcome, the latency and the peak memory. Skip if `is_smoke_test`."""
    if is_smoke_test or not find_chromium():
        print("Skipped: this suite needs Chromium and large files.")
        return
    files = _make_csv_files()
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(LRDASH_MAX_HOST_MB=str(HOST_MEMORY_MB)) as (url, process),
        track_peak_memory(process.pid) as peak_memory,
        ThreadPoolExecutor(1) as executor,
        launch_browser() as browser,
    ):
        latencies_future = executor.submit(simulate_users, url, user_count=30, move_count=50)
        print_header("Upload", "MB", "Outcome", "Downloads made")
        path = Path(directory, "upload.csv")
        for label, data in files.items():
            path.write_bytes(data)
            with BrowserUser(browser, url) as user:
                outcome = _upload_and_get_outcome(user, path)
                download_text = _click_all_downloads(user) if outcome == "opened" else ""
                print_row(label, len(data) // 10**6, outcome, download_text)
                _switch_pages_rapidly(user)
            time.sleep(5)
        latencies = latencies_future.result()
    print()
    print_header("Median latency", "95th percentile", "Peak memory")
    print_row(
        format_duration(np.percentile(latencies, 50)),
        format_duration(np.percentile(latencies, 95)),
        f"{peak_memory.megabytes:.0f} MB",
    )
    assert peak_memory.megabytes < HOST_MEMORY_MB
