"""The Predict page: typed and uploaded inputs, calibration and forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.data import samples
from lrdash.data.columns import extract_columns
from lrdash.data.periods import PeriodGrid
from lrdash.methods.registry import METHODS
from lrdash.utils.formatting import format_number
from tests.ui.app import AppDriver


def test_typed_input_gives_same_prediction_as_api():
    app = AppDriver("predict", sample="wave").set_widget("text_input", "x", "2,5")
    fit = lrdash.fit(samples.load("wave"), "y", lrdash.OLS())
    expected = fit.predict(pd.DataFrame({"x": [2.5]}))["prediction"].item()
    assert app.get_metrics()["Predicted y"] == format_number(expected)
    assert "extrapolation" in app.get_text()

    app.set_widget("toggle", "Show every method", True)
    expected_titles = [method_class.title for method_class in METHODS.values()]
    assert list(app.get_table().index) == expected_titles


def test_durations_are_entered_and_predicted_as_durations():
    data = b"half,marathon\n1:20:00,2:50:00\n1:30:00,3:10:00\n1:40:00,3:30:00\n2:00:00,4:10:00\n"
    app = AppDriver("predict").upload_file("a.csv", data)
    app.set_widget("text_input", "half", "1:45")
    assert app.get_metrics()["Predicted marathon"] == "3:40:00"

    app.open_page("data").open_page("predict")
    assert app.get_control_values()["half"] == "1:45:00"


def test_training_file_is_accepted_as_prediction_input():
    # A column named "self" would break any code that passes column names as keyword arguments.
    data = b'self,y\n1,"1,200"\n2,"2,400"\n3,"3,600"\n4,"4,900"\n'
    app = AppDriver("predict").upload_file("a.csv", data).set_widget("text_input", "self", "2")
    assert app.get_metrics()["Predicted y"] == "2,410"

    app.open_tab("predict_tab", "upload")
    app.set_widget("file_uploader", "New rows", ("a.csv", data, "text/csv"))
    assert "4 of 4 rows predicted" in app.get_text()
    assert "rows predicted" not in app.click_button("Clear").get_text()


def test_calibration_accepts_values_without_header():
    app = AppDriver("predict", sample="wave", predict_tab="calibrate", **{"calibrate.many": True})
    app.set_widget("text_area", "Unknowns", "3.5\n4\n4.2")
    assert "3 of 3 rows read off" in app.get_text()


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "QE", "YS", "W", "4W", "B", "D", "6h"])
def test_future_periods_continue_calendar_frequency(frequency):
    dates = pd.date_range("2019-01-01", periods=45, freq=frequency)
    observed_dates = dates[:40].delete(7).repeat(2)  # with a missing period, and duplicates
    column = extract_columns(pd.DataFrame({"date": observed_dates}))["date"]
    assert PeriodGrid.from_column(column).to_index(np.arange(1, 6)).tolist() == dates[40:].tolist()


def predict_co2(month_count, **keywords):
    """Return the API's predictions for the months that follow the sample "co2"."""
    fit = lrdash.fit(samples.load("co2"), "co2", lrdash.OLS(), **keywords)
    dates = pd.date_range("2002", periods=month_count, freq="MS")
    return fit.predict(pd.DataFrame({"date": dates}))


def test_forecast_matches_api_prediction_for_future_months():
    seasons = {"date": ["month"]}
    app = AppDriver(
        "predict", sample="co2", predict_tab="ahead", forecast_with="equation", seasons=seasons
    )
    app.set_widget("number_input", "Periods ahead", 30)

    columns = ["prediction", "lower", "upper"]
    assert_allclose(app.get_table(-1)[columns], predict_co2(30, seasons=seasons)[columns])


def test_forecast_notes_omit_extrapolation_flag_for_time_column():
    assert predict_co2(60)["note"].str.contains("extrapolation: date").all()

    app = AppDriver("predict", sample="co2", predict_tab="ahead", forecast_with="equation")
    assert "note" not in app.get_table(-1)

    # Other notes remain, such as this one for the periods beyond the validated horizon.
    app.set_widget("number_input", "Periods ahead", 60)
    horizon_note = "further ahead than was validated, so the interval is widened"
    assert set(app.get_table(-1)["note"]) == {"", horizon_note}


def test_forecast_with_other_predictors_offers_time_only_model():
    frame = samples.load("co2")
    frame["rain"] = np.random.default_rng(0).normal(size=len(frame))
    app = AppDriver("predict").upload_frame("a.csv", frame[["date", "rain", "co2"]])
    app.open_tab("predict_tab", "ahead")
    app.set_widget("button_group", "After the last observation", "equation")
    assert "also needs rain" in app.get_text()

    app.click_button("Predict from date alone")
    assert len(app.get_table(-1)) == 12


def test_forecast_warns_about_held_out_rows():
    app = AppDriver("ridge", sample="co2", holdout=0.1, forecast_with="equation")
    app.open_page("predict").open_tab("predict_tab", "ahead")
    assert app.get_control_values()["Method"] == "Ridge"
    assert "has not seen the 52 rows held out" in app.get_text()
    assert "held out" not in app.click_button("Forecast from all").get_text()


def test_form_omits_inputs_that_fixed_effects_absorb():
    frame = samples.load("grunfeld")
    firm_codes = pd.factorize(frame["firm"])[0]
    frame = frame.assign(
        size=1.5 * firm_codes,
        sector=np.where(firm_codes % 2, "steel", "oil"),
        founded=pd.to_datetime(1000 * firm_codes, unit="D"),
    )
    predictors = ["value", "size", "sector", "founded"]
    app = AppDriver("data").upload_frame("a.csv", frame).open_tab("data_tab", "terms")
    app.set_widget("selectbox", "Target", "invest")
    app.set_widget("multiselect", "Predictors", predictors)
    app.set_widget("multiselect", "Fixed effects of", ["firm"]).open_page("predict")
    assert not {"size", "sector"} & app.get_control_values().keys()
    assert not app.app_test.date_input

    app.set_widget("selectbox", "firm", "IBM").set_widget("text_input", "value", "500")
    fit = lrdash.fit(frame, "invest", lrdash.OLS(), predictors=["value"], absorb=["firm"])
    expected = fit.predict(pd.DataFrame({"firm": ["IBM"], "value": [500]}))["prediction"].item()
    assert app.get_metrics()["Predicted invest"] == format_number(expected)
    assert not app.app_test.warning
