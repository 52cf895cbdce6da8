"""Complete analyses, from the data to a prediction or a report, as a user performs them."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.data import samples
from tests.common import make_regression_frame


def test_fish_analysis_from_upload_to_report_and_predictions(user, shared, tmp_path):
    data_path = shared / "files/Fish.csv"
    log_columns = ["Weight", "Length1", "Height"]
    user.load_url("data")
    user.upload_file(data_path)
    user.select_option("Target", "Weight")
    user.click_button("Leave out row 42")  # Its weight is 0.
    user.open_tab("Terms")
    for column in log_columns:
        user.select_option("Take the log of", column)

    user.open_page("Compare")
    text = user.get_text()
    assert "158 of 159 rows" in text
    assert "You left out row 42" in text
    report = user.download_file("Report").decode()
    assert "Methods compared" in report
    assert "Left out by choice: row 42" in report

    # The new rows have reversed columns, an unseen category, semicolons and decimal commas.
    frame = lrdash.read_table(data_path).frame
    new_rows = frame[:3].drop(columns="Weight").astype({"Species": str}).iloc[:, ::-1]
    new_rows.loc[3, "Species"] = "Shark"
    new_rows_path = tmp_path / "new.csv"
    new_rows.to_csv(new_rows_path, sep=";", decimal=",", index=False)
    user.open_page("Predict")
    user.open_tab("Upload rows")
    user.upload_file(new_rows_path, user.main_area)
    user.open_page("Data")
    user.open_page("Predict")
    assert "2 of 3 rows predicted" in user.get_text()

    actual = pd.read_csv(io.BytesIO(user.download_file("Predictions")), sep=";", decimal=",")
    expected = lrdash.fit(frame, "Weight", lrdash.OLS(), log=log_columns).predict(new_rows)
    assert_allclose(actual[["prediction", "lower"]], expected[["prediction", "lower"]])
    assert actual.note[1] == "Species is an unseen category"


@pytest.mark.parametrize("is_target_shuffled", [False, True])
def test_compare_on_wide_data_reports_no_signal_only_for_shuffled_target(
    user, shared, tmp_path, is_target_shuffled
):
    """The gasoline data has 60 rows and 401 wavelengths, so least squares is underdetermined."""
    frame = pd.read_csv(shared / "reference/gasoline.csv")
    if is_target_shuffled:
        frame["octane"] = np.random.default_rng(0).permutation(frame.octane)
    path = tmp_path / "gasoline.csv"
    frame.to_csv(path, index=False)
    user.load_url("ols")
    user.upload_file(path)
    assert "no unique solution: 60 rows cannot determine 402 coefficients" in user.get_text()

    user.open_page("Compare")
    text = user.get_text()
    reports_no_signal = "Nothing beats the mean" in text
    assert reports_no_signal == is_target_shuffled
    assert "how often each term is selected" in text


def test_forecast_uses_suggested_terms_and_undo_restores_time_structure(user, tmp_path):
    frame = samples.load("co2")
    path = tmp_path / "co2.csv"
    frame.to_csv(path, index=False)
    user.load_url("lwlr")
    user.upload_file(path)
    user.open_tab("Diagnostics")
    assert "Why not random folds?" in user.get_text()

    user.open_page("Least squares")
    user.click_button("Add the square of date")
    user.click_button("Add a season")
    user.open_page("Predict")
    fit = lrdash.fit(frame, "co2", lrdash.OLS(), powers={"date": 2}, seasons={"date": ["month"]})
    expected_text = f"for the next 26 months with an RMSE of {fit.typical_miss:.3g}"
    assert expected_text in user.get_text()

    user.click_button("Validation:")
    user.click_button("Independent")
    assert "for a new row" in user.get_text()
    user.page.keyboard.press("Escape")
    user.click_button("Undo")
    assert expected_text in user.get_text()


def test_pasted_calibration_data_gives_inverse_prediction_with_interval(user):
    user.load_url("predict")
    user.paste_data("conc\tsignal\n0\t4\n10\t21,2\n20\t44,6\n30\t61,8\n40\t78\n50\t105,2")
    user.open_tab("x from y")
    user.type_text("Measured", "15")
    text = user.get_text()
    assert "6.094 ± 4.907" in text
    assert "1.187 to 11" in text


def test_clicked_points_can_be_excluded_and_restored(user):
    user.load_url("ols?sample=wave&view=Diagnostics")
    user.click_point(chart_index=1, trace_index=0, point_index=0)
    assert "Leave out row " in user.get_text()

    user.page.keyboard.down("Shift")
    user.click_point(chart_index=1, trace_index=0, point_index=50)
    user.page.keyboard.up("Shift")
    user.click_button("Leave out rows")
    user.open_page("Lasso")
    assert "198 of 200 rows" in user.get_text()

    user.click_button("Put back")
    assert "all 200 rows" in user.get_text()


def test_click_on_validation_curve_selects_that_penalty(user):
    user.load_url("lasso")
    penalties = user.get_traces(chart_index=1)[-1]["x"]
    for point_index in (20, 30, 20):
        user.click_point(chart_index=1, trace_index=-1, point_index=point_index)
        assert float(user.get_query_params()["lasso.penalty"]) == penalties[point_index]
    user.click_button("Undo")
    assert float(user.get_query_params()["lasso.penalty"]) == penalties[30]


def test_html_report_includes_warning_from_diagnostics_tab(user, tmp_path):
    # x1 is far above zero, except at index 40, which is row 42 of the file.
    frame = make_regression_frame(row_count=200)
    frame["x1"] = frame.x1.rank() + 500
    frame.loc[40, "x1"] = 0
    path = tmp_path / "implausible_zero.csv"
    frame.to_csv(path, index=False)
    warning = "x1 is zero or less in row 42"

    user.load_url("ridge")
    user.upload_file(path)
    user.open_tab("Diagnostics")
    assert warning in user.get_text()
    user.open_tab("Downloads")
    assert warning in user.download_file("Report").decode()
