"""A download has the edit that was typed just before its click, even on a slow network."""

import io
from pathlib import Path

import pandas as pd
import pytest

import lrdash
from tests.browser.driver import BrowserUser
from tests.browser.proxy import run_proxy
from tests.common import make_regression_frame

ROUND_TRIP_SECONDS = 0.3


@pytest.fixture
def user(browser, server_url):
    with (
        run_proxy(server_url, ROUND_TRIP_SECONDS) as proxy,
        BrowserUser(browser, proxy.url, 1600, ROUND_TRIP_SECONDS) as slow_user,
    ):
        yield slow_user


def type_and_download(user, field_label, text, button_label):
    """Type `text` with no Enter, so that only the click on the button commits it."""
    field = user.page.get_by_label(field_label, exact=True).first
    if not field.is_visible():
        user.sidebar.get_by_text("More settings").click()
    field.fill(text)
    data = user.download_file(button_label)
    user.wait_until_idle()
    return data


def read_csv(data):
    return pd.read_csv(io.BytesIO(data))


def test_forecast_has_the_typed_number_of_periods(user):
    user.load_url("predict?sample=co2&predict_tab=ahead")
    assert len(read_csv(type_and_download(user, "Periods ahead", "24", "Forecast (CSV)"))) == 24


def test_results_are_those_of_the_pasted_rows(user):
    user.load_url('predict?sample=diabetes&predictors=["bmi"]&predict_tab=paste')
    user.type_cells("New rows", "bmi\n20\n")
    results = read_csv(type_and_download(user, "New rows", "bmi\n30\n31\n", "Predictions"))
    assert results.bmi.tolist() == [30, 31]

    user.open_tab("x from y")
    user.page.get_by_text("Many unknowns").click()
    user.type_cells("Unknowns", "progression\n100\n")
    results = read_csv(type_and_download(user, "Unknowns", "progression\n150\n200\n", "Results"))
    assert results.progression.tolist() == [150, 200]


def test_save_and_model_files_have_the_typed_setting(user, tmp_path):
    path = tmp_path / "a.csv"
    make_regression_frame().to_csv(path, index=False)
    user.load_url("data")
    user.upload_file(path)
    study = lrdash.load(io.BytesIO(type_and_download(user, "Last row of data", "51", "Save")))
    assert len(study.table.frame) == 50
    user.open_tab("Rows")
    study = lrdash.load(io.BytesIO(type_and_download(user, "Rows left out", "3-9", "Save")))
    assert len(study.fits["ols"].training_data()[0]) == 43

    user.open_page("Ridge")
    user.open_tab("Downloads")
    for penalty, label in enumerate(["Report", "Predictions", "Script"], start=71):
        text = type_and_download(user, "Exact penalty λ", str(penalty), label).decode()
        assert f"λ = {penalty}" in text or f"penalty={penalty}" in text, label
    for penalty, label in enumerate(["Workbook", "Coefficients", "Path"], start=81):
        data = type_and_download(user, "Exact penalty λ", str(penalty), label)
        expected = user.download_file(label)
        if label == "Workbook":
            assert read_coefficient_sheet(data).equals(read_coefficient_sheet(expected))
        else:
            assert data == expected, label

    user.click_button("Keep this model")
    user.open_page("Compare")
    assert "first" in type_and_download(user, "Name", "first", "LaTeX").decode()
    workbook = type_and_download(user, "Name", "second", "Excel")
    assert "second" in pd.read_excel(io.BytesIO(workbook), engine="calamine")


def read_coefficient_sheet(workbook):
    return pd.read_excel(io.BytesIO(workbook), sheet_name="Coefficients", engine="calamine")


def test_clicking_every_download_at_once_gives_each_file_once(user):
    user.load_url("ridge?sample=diabetes&view=Downloads")
    downloads = user.click_all_downloads()
    assert sorted(download.suggested_filename for download in downloads) == [
        "coefficients.csv",
        "fit.py",
        "model.xlsx",
        "path.csv",
        "predictions.csv",
        "report.docx",
        "report.html",
    ]
    assert all(Path(download.path()).stat().st_size for download in downloads)


def test_edit_in_the_scenario_grid_reaches_the_download(user, shared):
    user.load_url()
    user.upload_file(shared / "cases/models/monthly_sales.xlsx")
    user.click_button("Forecast")
    grid = user.page.get_by_test_id("stDataFrame").first.bounding_box()
    for row, price in enumerate(["12.5", "13"]):
        user.page.mouse.dblclick(grid["x"] + 150, grid["y"] + 50 + 33 * row, delay=50)
        user.page.locator(".gdg-input").fill(price)
        user.page.keyboard.press("Enter")
        user.wait_until_idle()

    assert user.get_metrics()["Difference"].startswith("−")
    assert read_csv(user.download_file("Forecast (CSV)"))["Price"][:2].tolist() == [12.5, 13]
