"""The start page's answer, its changes and its three actions."""

import pandas as pd
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.utils.formatting import format_number
from tests.ui.app import AppDriver


@pytest.fixture
def frame(shared):
    return pd.read_csv(shared / "cases/models/factorial.csv")


@pytest.fixture
def app(frame):
    app = AppDriver()
    app.upload_frame("factorial.csv", frame)
    return app


def test_answer_and_report_state_the_error_of_select_model(app, frame):
    rmse = format_number(lrdash.select_model(frame, "Rate").typical_miss, 3)
    report = app.download_file("Report").decode()

    for text in (app.get_text(), report):
        assert f"the cross-validated error (RMSE) is {rmse}." in text
        assert "Temp matters most, followed by" in text
    assert report.index("<h2>Summary") < report.index("<h2>Effects") < report.index("Rate = ")


def test_open_gives_the_method_page_the_same_error(app, frame):
    expected = lrdash.select_model(frame, "Rate")
    app.click_button("Open in Least squares")

    assert app.get_score("cross-validation") == format_number(expected.typical_miss)


def test_start_lists_the_changes_of_a_design_that_it_selected_earlier():
    app = AppDriver(sample="co2")
    text = app.get_text()
    study = app.tab_state.get_study("co2")
    spec = get_fitted_model(lrdash.select_model(samples.load("co2"), "co2")).spec
    study.history.push_settings(study.settings.with_model(spec))
    app.run()

    assert "splines and seasons from the Data page" in app.get_text()
    assert text[text.index("**Accuracy") :].splitlines()[0] in app.get_text()
    assert app.find_widget("toggle", "Add a season: the month of date").value


def test_removed_change_is_absent_from_the_model_that_predicts(app):
    app.set_widget("toggle", "Add the interaction Temp × Stir", False)
    app.click_button("Predict with it")

    settings = app.tab_state.list_file_studies()[0].settings
    assert settings.saved_models["Model 1"].spec.design.pairs == (("Temp", "Conc"),)
    assert settings.design.pairs == ()


def test_sales_is_preferred_to_price_and_price_is_offered(shared):
    app = AppDriver()
    app.upload_file("sales.xlsx", (shared / "cases/models/monthly_sales.xlsx").read_bytes())
    assert "of the variation in Sales" in app.get_text()

    app.click_button("Price")
    assert app.find_widget("selectbox", "Target").value == "Price"
    assert "Which do you want to predict?" not in app.get_text()


def test_sample_invites_an_upload():
    app = AppDriver()
    app.click_button("Use your own file")

    assert "Drop a file in the sidebar" in app.get_text()


def test_spline_and_log1p_controls_replace_powers_and_logs():
    app = AppDriver("data", sample="abalone", data_tab="Terms")
    app.set_widget("multiselect", "Add powers of", ["height"])
    app.set_widget("multiselect", "Take the log of", ["height"])
    app.set_widget("multiselect", "Fit a spline to", ["height"])
    app.set_widget("multiselect", "Take log(1 + x) of", ["height"])

    assert "spline(log(1 + height)) 3/3" in app.get_text()
    assert app.find_widget("multiselect", "Add powers of").value == []
    assert app.find_widget("multiselect", "Take the log of").value == []


def test_fit_tab_offers_a_large_improvement_once(app, frame):
    app.open_page("ols").click_button("Apply to every method")

    expected = lrdash.select_model(frame, "Rate")
    assert app.get_score("cross-validation") == format_number(expected.typical_miss)
    assert not any(button.label.startswith("Apply to") for button in app.app_test.button)


def test_compare_includes_and_recommends_the_selected_model():
    frame = samples.load("co2")
    app = AppDriver("compare", sample="co2")

    expected_rmse = lrdash.select_model(frame, "co2").typical_miss
    assert app.get_table().loc["Selected model", "rmse"] == pytest.approx(expected_rmse)
    assert "Use the selected model" in app.get_text()
    assert "Selected model" not in app.get_table(1)


def test_penalised_page_can_always_keep_a_predictor():
    app = AppDriver("lasso").set_widget("multiselect", "Always keep", ["age"])
    assert "Always kept, with no penalty: age" in app.get_text()


def test_compare_recommends_a_far_better_model_of_a_small_experiment(app):
    assert "Use the selected model" in app.open_page("compare").get_text()


def test_caution_names_a_likely_code_for_missing_values():
    frame = samples.load("diabetes")
    frame.loc[frame.index[:9], "bmi"] = -999
    assert "bmi contains −999" in AppDriver().upload_frame("a.csv", frame).get_text()
