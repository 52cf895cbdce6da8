"""Undo and Redo."""

import pytest

from tests.common import make_regression_frame
from tests.ui.app import AppDriver


@pytest.mark.slow
def test_undo_and_redo_restore_state_after_each_widget_type():
    app = AppDriver("lwlr", sample="generator", **{"generator.predictors": 2})
    assert app.find_widget("button", "Undo").disabled
    edits = [
        ("text_input", "Exact bandwidth", "0.7"),
        ("select_slider", "Rows", 50),
        ("multiselect", "Also draw", []),
        ("selectbox", "Target", "x2"),
        ("multiselect", "Predictors", ["x1"]),
        ("button_group", "Scale", "none"),
        ("selectbox", "Cross-validation folds", 5),
        ("toggle", "Intercept", False),
    ]
    snapshots = [app.get_snapshot()]
    for widget_type, label, value in edits:
        snapshots.append(app.set_widget(widget_type, label, value).get_snapshot())
    snapshots.append(app.click_button("Reset this page").get_snapshot())

    # Navigation must not add to the history.
    app.open_tab("view", "diagnostics").open_page("compare")
    app.open_page("lwlr").open_tab("view", None)

    for expected in reversed(snapshots[:-1]):
        assert app.click_button("Undo").get_snapshot() == expected
    assert app.find_widget("button", "Undo").disabled

    for expected in snapshots[1:]:
        assert app.click_button("Redo").get_snapshot() == expected

    app.click_button("Undo").set_widget("button_group", "Choose k", "1se")
    assert app.find_widget("button", "Redo").disabled


def test_undo_reverts_and_names_changes_made_on_another_page():
    app = AppDriver("ols", sample="abalone", view="Diagnostics")
    initial_text = app.get_text()
    app.click_button("Leave out row 2052")
    app.set_widget("selectbox", "Standard errors", "hc1")

    app.open_page("lasso").click_button("Undo")
    assert "Undid the change to standard errors (Least squares)" in app.get_toasts()
    assert "rows left out" in app.click_button("Undo").get_toasts()
    assert app.open_page("ols").get_text() == initial_text


def test_undo_recovers_from_unfittable_model():
    app = AppDriver("ridge").upload_frame("a.csv", make_regression_frame())
    initial_metrics = app.get_metrics()
    assert app.set_widget("multiselect", "Predictors", []).get_errors()
    assert app.click_button("Undo").get_metrics() == initial_metrics


def test_undo_and_redo_apply_to_column_type_of_upload():
    frame = make_regression_frame().assign(x1=[1, 2, 3] * 20)
    app = AppDriver("data").upload_frame("a.csv", frame).open_tab("data_tab", "columns")
    app.set_widget("selectbox", "Read it as", "category")

    assert "[x1 = 2]" in app.open_page("ols").get_text()
    assert "[x1 = 2]" not in app.click_button("Undo").get_text()
    assert "[x1 = 2]" in app.click_button("Redo").get_text()


def test_undo_of_predictor_pattern_keeps_selector_consistent_with_model():
    app = AppDriver("ridge", sample="wide").set_widget("button_group", "Predictors", "pattern")
    app.set_widget("text_input", "Pattern", "x1?")
    app.set_widget("text_input", "Pattern", "x200")

    app.click_button("Undo")
    assert app.get_control_values()["Columns"] == [f"x{number}" for number in range(10, 20)]
    assert "10 of 200 columns" in app.get_text()
