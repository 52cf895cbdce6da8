"""The forecast on the Predict page, on Start, and in the downloads."""

import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.data import samples
from lrdash.utils.formatting import format_number
from tests.ui.app import AppDriver

COLUMNS = ["prediction", "lower", "upper"]


@pytest.fixture
def frame(shared):
    return lrdash.read_table(shared / "cases/models/monthly_sales.xlsx").frame


@pytest.fixture
def app(frame):
    return AppDriver("predict").upload_frame("sales.csv", frame).open_tab("predict_tab", "ahead")


def read_download(app, label):
    return pd.read_csv(io.BytesIO(app.download_file(label)))


def test_page_and_download_match_the_api(app, frame):
    expected = lrdash.forecast(frame, "Sales", periods=6)
    app.set_widget("number_input", "Periods ahead", 6)

    assert_allclose(app.get_table(-1)[COLUMNS], expected.table)
    assert_allclose(read_download(app, "Forecast (CSV)")[COLUMNS], expected.table)
    assert expected.notes[0] in app.get_text()


def test_scenario_changes_the_total_the_download_and_the_report(app, frame):
    baseline = lrdash.forecast(frame, "Sales").total["prediction"].item()
    expected = lrdash.forecast(frame, "Sales", future=pd.DataFrame({"Price": [12] * 12}))
    app.set_widget("text_input", "Price in every period", "12")

    difference = format_number(expected.total["prediction"].item() - baseline)
    assert app.get_metrics()["Difference"].startswith(difference)
    assert (read_download(app, "Forecast (CSV)")["Price"] == 12).all()
    assert f"change the total by {difference}" in app.download_file("Report").decode()
    assert "Difference" not in app.click_button("Reset").get_metrics()


def test_rows_after_the_last_observation_get_the_forecast_by_default():
    app = AppDriver("predict", sample="co2", predict_tab="paste")
    app.set_widget("text_area", "New rows", "date\n1990-01-01\n2002-03-01\n2002-03-01")
    co2 = samples.load("co2")
    dates = pd.DataFrame({"date": ["1990-01-01", "2002-03-01", "2002-03-01"]})
    equation = lrdash.fit(co2, "co2", lrdash.OLS()).predict(dates)["prediction"]
    forecast = lrdash.forecast(co2, "co2").table["prediction"].iloc[2]

    assert_allclose(app.get_table(-1)["prediction"], [equation[0], forecast, forecast])
    assert not app.get_table(-1)["note"].str.contains("extrapolation").any()
    app.set_widget("button_group", "After the last observation", "equation")
    assert_allclose(app.get_table(-1)["prediction"], equation)


def test_one_series_is_chosen_and_all_are_downloaded():
    expected = lrdash.forecast(samples.load("grunfeld"), "invest").table
    app = AppDriver("predict", sample="grunfeld", predict_tab="ahead")
    app.set_widget("selectbox", "firm", "IBM")

    assert_allclose(app.get_table(-1)[COLUMNS], expected.loc["IBM"])
    assert_allclose(read_download(app, "All 11")[COLUMNS], expected)


def test_start_plots_the_forecast_of_dated_data_only():
    assert AppDriver(sample="co2").get_charts()[0]["layout"]["title"]["text"].startswith("Forecast")
    assert "Forecast" not in str(AppDriver(sample="penguins").get_charts())


@pytest.mark.parametrize("scenario", [[1], {"": 3}, {"IBM": {"value": {"1955": "high", "x": [1]}}}])
def test_invalid_scenario_in_a_link_leaves_the_forecast_in_view(scenario):
    app = AppDriver(
        "predict", sample="grunfeld", predict_tab="ahead", series="IBM", scenario=scenario
    )
    assert "Total over 12 periods" in app.get_metrics()


@pytest.mark.parametrize("periods", [99_999, "text"])
def test_invalid_period_count_in_a_link_shows_the_default(periods):
    app = AppDriver("predict", sample="co2", predict_tab="ahead", periods=periods)
    assert app.get_control_values()["Periods ahead"] == "12"
    assert "Total over 12 periods" in app.get_metrics()
