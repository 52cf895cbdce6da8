"""Requirements of a shared server: data isolation, a memory budget and escaping of user text."""

import csv
import io
import sys
import time

import openpyxl
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import lrdash
from benchmarks.synthetic_data import to_csv_bytes
from lrdash.analysis.fit import get_fitted_model
from lrdash.methods.registry import METHODS
from lrdash.report.equations import format_equation
from lrdash.ui.runtime.streamlit_patches import RECONNECT_GRACE_SECONDS
from lrdash.ui.views.model.tabs import TAB_LABELS
from tests.browser.driver import BrowserUser, run_server
from tests.common import make_regression_frame

# Text that would be interpreted as LaTeX, HTML, a Plotly template, Markdown, a spreadsheet formula,
# Python or an autolink if it were not escaped. The test defines `pwned()` to record any call.
PREDICTOR_NAMES = [
    "cost ($) vs tax ($)",
    "<img src=x onerror=pwned()>",
    "<a href='/x'>l</a> %{x}",
    "![i](/x) **b** `c` :smile:",
    '=HYPERLINK("/x")',
    "'''); pwned() #\\",
    "www.example.test -> a@b.test",
]
TARGET_NAME = "</script><script>pwned()</script> $y$ [l](/x)"
CATEGORY_LEVELS = ['a"&pwned()&"', "=1+1", "<b>bold</b>"]
INJECTED_ELEMENT_SELECTOR = (
    "img[src$='x'], a[href$='/x'], a[href*='example'], a[href^=mailto], .js-plotly-plot a"
)
WORD_JOINER = "\u2060"  # `escape_markdown` inserts this invisible character to prevent autolinks.


def format_ols_equation(frame):
    return format_equation(get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS())))


def test_same_named_uploads_are_isolated_and_never_written_to_disk_or_log(browser, tmp_path):
    # The files differ in one cell, which a cache that hashes a sample of the rows would miss.
    original_frame = make_regression_frame(row_count=60_000, term_count=1)
    modified_frame = original_frame.copy()
    modified_frame.loc[31_337, "y"] = 1e6
    original_equation = format_ols_equation(original_frame)
    modified_equation = format_ols_equation(modified_frame)
    assert original_equation != modified_equation

    path = tmp_path / "private.csv"
    log_path = tmp_path / "server.log"
    with (
        log_path.open("wb") as log_file,
        run_server(log_file=log_file, PYTHONDONTWRITEBYTECODE="1") as (url, process),
    ):
        with BrowserUser(browser, url) as first_user, BrowserUser(browser, url) as second_user:
            first_user.load_url("ols")
            second_user.load_url("ols")

            original_frame.to_csv(path, index=False)
            first_user.upload_file(path)
            assert original_equation in first_user.get_text()
            second_user.open_page("Data")
            second_user.open_page("Least squares")
            assert "private" not in second_user.get_text()

            modified_frame.to_csv(path, index=False)
            second_user.upload_file(path)
            assert modified_equation in second_user.get_text()
            first_user.open_page("Ridge")
            first_user.open_page("Least squares")
            assert original_equation in first_user.get_text()

            first_user.upload_file(path)
            assert modified_equation in first_user.get_text()
            assert first_user.page.url == f"{url}/ols"

        if sys.platform == "linux":
            # This counter includes writes to temporary files that have since been deleted.
            written_bytes = psutil.Process(process.pid).io_counters().write_chars
            assert written_bytes < path.stat().st_size / 2
    assert "private" not in log_path.read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep freed memory resident")
def test_upload_over_memory_budget_is_rejected_until_other_user_disconnects(browser, tmp_path):
    frame = make_regression_frame(row_count=400_000, term_count=20)
    path = tmp_path / "large.csv"
    path.write_bytes(to_csv_bytes(frame, decimals=2))
    with (
        run_server(LRDASH_MAX_MEMORY_MB="330") as (url, process),
        BrowserUser(browser, url) as first_user,
        BrowserUser(browser, url) as second_user,
    ):
        first_user.load_url("ridge")
        second_user.load_url("ridge")
        first_user.upload_file(path)
        assert "all 400,000 rows" in first_user.get_text()
        second_user.upload_file(path)
        assert "The server is busy" in second_user.get_text()
        first_user.open_page("Lasso")
        assert "all 400,000 rows" in first_user.get_text()

        server_process = psutil.Process(process.pid)
        max_rss = server_process.memory_info().rss - 50e6  # At least 50 MB must be released.
        first_user.close()
        deadline = time.monotonic() + RECONNECT_GRACE_SECONDS + 20
        while server_process.memory_info().rss > max_rss and time.monotonic() < deadline:
            time.sleep(0.2)
        assert server_process.memory_info().rss < max_rss

        second_user.upload_file(path)
        assert "all 400,000 rows" in second_user.get_text()


def assert_no_markup_is_rendered(page, allow_math=False):
    assert not page.locator(INJECTED_ELEMENT_SELECTOR).count(), page.url
    if not allow_math:
        assert not page.locator(".katex").count(), page.url
    assert "😄" not in page.inner_text("body")


def assert_pages_escape_names(user):
    user.open_page("Data")
    for tab_label in ("Table", "Columns", "Charts", "Terms", "Rows"):
        user.open_tab(tab_label)
        assert_no_markup_is_rendered(user.page)

    for method_name, method_class in METHODS.items():
        user.open_page(method_class.title)
        user.open_tab("Fit")
        assert TARGET_NAME in user.get_text().replace(WORD_JOINER, "")
        for tab_label in TAB_LABELS.values():
            if method_name == "lwlr" and tab_label == "Coefficients":
                continue
            user.open_tab(tab_label)
            assert_no_markup_is_rendered(user.page, allow_math=tab_label == "How it works")

    user.open_page("Predict")
    text = user.get_text().replace(WORD_JOINER, "")
    for name in PREDICTOR_NAMES:
        assert name in text
    assert_no_markup_is_rendered(user.page)


def assert_csv_has_no_formulas(csv_bytes):
    for row in csv.reader(io.StringIO(csv_bytes.decode("utf-8-sig"))):
        for cell in row:
            assert not cell.startswith("=")


def assert_workbook_stores_names_as_strings(workbook_bytes):
    data_types = set()
    for sheet in openpyxl.load_workbook(io.BytesIO(workbook_bytes)):
        for row in sheet:
            data_types.update(cell.data_type for cell in row if "pwned" in str(cell.value))
    assert data_types == {"s"}  # A formula has the type "f".


def assert_report_escapes_names(page, report_path):
    """Open the HTML report at `report_path`, which must also request no other resource."""
    requested_urls = set()

    def record_request(request):
        requested_urls.add(request.url)

    page.on("request", record_request)
    page.goto(report_path.as_uri())
    assert TARGET_NAME in page.inner_text("h1")
    assert page.locator(".js-plotly-plot").count() >= 4
    assert_no_markup_is_rendered(page)
    assert requested_urls == {page.url}


def test_markup_in_names_is_escaped_on_every_page_and_in_every_download(
    user, tmp_path, monkeypatch
):
    frame = make_regression_frame(term_count=6)
    frame.insert(6, "category", CATEGORY_LEVELS * 20)
    frame.columns = [*PREDICTOR_NAMES, TARGET_NAME]
    path = tmp_path / "$a$ *b* <i>'.csv"
    frame.to_csv(path, index=False)
    injected_call_urls = []
    user.page.expose_function("pwned", lambda: injected_call_urls.append(user.page.url))

    user.load_url()
    user.upload_file(path)
    assert path.name in user.get_text()
    assert_no_markup_is_rendered(user.page)
    assert_pages_escape_names(user)

    user.open_page("Compare")
    assert_csv_has_no_formulas(user.download_file("Coefficients"))
    assert_no_markup_is_rendered(user.page)
    comparison_report = user.download_file("Report")

    user.open_page("Ridge")
    user.open_tab("Downloads")
    ridge_report = user.download_file("Report")
    coefficients_csv = user.download_file("Coefficients")
    assert_csv_has_no_formulas(coefficients_csv)
    assert_csv_has_no_formulas(user.download_file("Path"))
    assert_csv_has_no_formulas(user.download_file("Predictions"))
    assert_workbook_stores_names_as_strings(user.download_file("Workbook"))

    # The exported script reads the data file from the working directory.
    monkeypatch.chdir(tmp_path)
    script_globals = {}
    exec(user.download_file("Script").decode(), script_globals)
    expected = pd.read_csv(io.BytesIO(coefficients_csv))["estimate"]
    assert_allclose(script_globals["fit"].coefficients["estimate"], expected, rtol=1e-12)

    report_path = tmp_path / "report.html"
    for report in (comparison_report, ridge_report):
        report_path.write_bytes(report)
        assert_report_escapes_names(user.page, report_path)
    assert not injected_call_urls
