"""Models that the user saves with "Keep this model", on the Compare and Predict pages."""

import io

import pytest

import lrdash
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver


@pytest.fixture
def app():
    """Model 1 is saved with x1. The current model has x1 and x2, and excludes the first row."""
    app = AppDriver("ols").upload_frame("a.csv", make_regression_frame())
    app.set_widget("multiselect", "Predictors", ["x1"]).click_button("Keep this model")
    app.set_widget("multiselect", "Predictors", ["x1", "x2"])
    app.open_page("data").open_tab("data_tab", "rows")
    return app.set_widget("text_input", "Rows left out", "2")  # row 1 is the header


def open_model_table(app):
    """Open the table of saved models, and return its HTML."""
    return app.open_page("compare").open_tab("compare_tab", "kept").get_html_table()


def format_training_r2(frame, predictors):
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=predictors)
    return f"{fit.scores.loc['training', 'r2']:.3f}"


def test_models_can_be_saved_renamed_removed_and_reopened(app):
    app.open_page("ols").click_button("Keep this model")
    assert app.find_widget("button", "Kept as Model 2").disabled
    assert format_training_r2(make_regression_frame(), ["x1"]) in open_model_table(app)
    assert "use different rows" in app.get_text()

    app.set_widget("text_input", "Name", "Model 2")
    assert app.get_toasts() == (
        'In "Name", "Model 2" is not allowed: each kept model needs a unique, non-empty name.'
    )
    app.set_widget("text_input", "Name", "base")
    assert ">base<" in open_model_table(app)

    app.click_button("Remove it")
    assert ">base<" not in open_model_table(app)
    app.click_button("Undo")
    assert ">base<" in open_model_table(app)

    app.set_widget("selectbox", "Model", "base").click_button("Reopen").open_page("ols")
    assert app.find_widget("multiselect", "Predictors").value == ["x1"]
    assert app.find_widget("button", "Kept as base").disabled


def test_saved_model_predicts_from_its_saved_predictors(app):
    app.open_page("predict").set_widget("selectbox", "Method", "kept: Model 1")
    assert [widget.label for widget in app.app_test.main.text_input] == ["x1"]

    frame = make_regression_frame()
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"])
    expected = fit.predict(frame.assign(x1=2)).loc[0, "prediction"]
    app.set_widget("text_input", "x1", "2")
    assert app.get_metrics()["Predicted y"] == format_number(expected)


@pytest.mark.slow
def test_saved_models_are_refitted_on_replacement_file(app):
    frame = make_regression_frame()
    app.open_page("ols").click_button("Keep this model").click_button("Put back")

    # Model 2 must exclude the same observation, which is now the last row.
    app.upload_frame("b.csv", frame[::-1])
    assert format_training_r2(frame[1:], ["x1", "x2"]) in open_model_table(app)

    app.upload_frame("c.csv", frame.drop(columns="x2"))
    assert format_training_r2(frame, ["x1"]) in open_model_table(app)
    assert "Model 2 cannot be fitted to this data" in app.get_text()


def test_saved_model_keeps_its_column_types():
    frame = make_regression_frame().assign(x1=[1, 2, 3] * 20)
    app = AppDriver("ols").upload_frame("a.csv", frame).click_button("Keep this model")
    app.open_page("data").open_tab("data_tab", "columns")
    app.set_widget("selectbox", "Read it as", "category")
    table_html = open_model_table(app.open_page("ols").click_button("Keep this model"))
    assert "x1 as category" in table_html

    fits = lrdash.load(io.BytesIO(app.download_file("Save"))).fits
    for name, data in (("Model 1", frame), ("Model 2", frame.astype({"x1": "category"}))):
        expected_r2 = format_training_r2(data, None)
        assert f">{expected_r2}<" in table_html
        assert f"{fits[name].scores.loc['training', 'r2']:.3f}" == expected_r2

    app.set_widget("selectbox", "Model", "Model 1").click_button("Reopen").open_page("ols")
    assert app.find_widget("button", "Kept as Model 1").disabled


def test_renaming_a_saved_model_and_undoing_it_do_not_reset_predict(app):
    app.open_page("predict").set_widget("selectbox", "Method", "kept: Model 1")
    open_model_table(app)
    app.set_widget("text_input", "Name", "base").open_page("predict")
    assert app.get_control_values()["Method"] == "base (kept)"
    assert app.click_button("Undo").get_control_values()["Method"] == "Model 1 (kept)"


def test_model_table_shows_the_rate_and_batch_size_of_a_descent():
    method = lrdash.GradientDescent(0.01, 20, batch_size=8)
    table = lrdash.model_table({"a": lrdash.fit(make_regression_frame(), "y", method)})
    assert table.loc["Settings", "a"] == "rate: 0.01; batch size: 8"


def test_saved_model_predicts_while_current_design_is_invalid(app):
    app.set_widget("multiselect", "Predictors", []).open_page("predict")
    assert app.get_errors()
    assert not app.find_widget("button", "Undo").disabled

    app.set_widget("selectbox", "Method", "kept: Model 1")
    assert "Predicted y" in app.get_metrics()
