"""An error on a page names the control, where the same error in the API names the keyword."""

import pytest

import lrdash
from tests.common import make_regression_frame
from tests.ui.app import AppDriver


def test_invalid_exact_penalty_names_control_and_keeps_previous_value():
    app = AppDriver("lasso").set_widget("text_input", "Exact penalty", "2")
    initial_snapshot = app.get_snapshot()
    message_by_text = {
        "-1": 'In "Exact penalty λ", -1.0 is not allowed: expected a number of at least 0.',
        "lots": 'In "Exact penalty λ", "lots" is not a number, so it was not used.',
    }
    for text, expected_message in message_by_text.items():
        app.set_widget("text_input", "Exact penalty", text)
        assert app.get_toasts() == expected_message
        assert app.get_snapshot() == initial_snapshot


def test_step_count_over_limit_names_control_and_keeps_previous_value():
    app = AppDriver("stagewise")
    initial_snapshot = app.get_snapshot()

    app.set_widget("text_input", "Exact steps", "10000000")
    assert app.get_toasts() == (
        'In "Exact steps", 10000000 exceeds the limit of 200,000 (LRDASH_MAX_STEPS). '
        "Take fewer, larger steps."
    )
    assert app.get_snapshot() == initial_snapshot


def test_negative_header_row_names_control_and_keeps_previous_value():
    app = AppDriver("data").upload_frame("a.csv", make_regression_frame())
    initial_snapshot = app.get_snapshot()

    app.set_widget("text_input", "Header row", "-1")
    message = app.get_toasts()
    assert message.startswith('In "Header row", -1.0 is not allowed: expected an integer from 0')
    assert "header_row" not in message
    assert app.get_snapshot() == initial_snapshot


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("abc", 'In "Also draw k =", "abc" is not a number'),
        ("-1", 'In "Also draw k =", -1.0 is not allowed: expected a number from'),
    ],
    ids=["text", "negative"],
)
def test_invalid_overlay_bandwidth_names_control_and_keeps_previous_value(text, expected_message):
    app = AppDriver("lwlr", sample="wave")
    initial_snapshot = app.get_snapshot()

    app.find_widget("multiselect", "Also draw").select(text)
    assert app.run().get_toasts().startswith(expected_message)
    assert app.get_snapshot() == initial_snapshot


def test_method_failure_on_compare_page_names_control(monkeypatch):
    monkeypatch.setenv("LRDASH_MAX_LOCAL_TERMS", "1")
    frame = make_regression_frame(term_count=2)
    problem = "['x1', 'x2'] gives 2 terms, which exceeds LWLR's limit of 1"
    comparison = lrdash.compare(frame, "y", [lrdash.OLS(), lrdash.LWLR()])
    assert comparison.notes[0].startswith(f"LWLR is left out. predictors={problem}")

    app = AppDriver("ols").upload_frame("a.csv", frame).open_page("compare")
    assert f'LWLR is left out. In "Predictors", {problem}' in app.get_text()
    assert "predictors=" not in app.get_text()
    assert "Least squares" in app.get_table().index


def test_divergent_learning_rate_reports_largest_stable_rate():
    text = AppDriver("gradient_descent", **{"gradient_descent.rate": 5}).get_text()
    assert "diverged" in text
    assert "largest stable rate for this data is 0.497" in text


def test_too_small_bandwidth_reports_affected_range():
    app = AppDriver("lwlr", sample="wave", **{"lwlr.k": 0.002, "lwlr.also": []})
    assert "k = 0.002 is too small where x is" in app.get_text()


@pytest.mark.slow
def test_category_with_too_many_levels_is_rejected_with_advice():
    row_count = 100_000
    frame = make_regression_frame(row_count=row_count, term_count=1)
    frame["code"] = [f"c{index}" for index in range(row_count)]
    app = AppDriver("lasso").upload_frame("a.csv", frame)

    app.set_widget("multiselect", "Predictors", ["x1", "code"])
    assert (
        "code has 100,000 categories, which could be absorbed as fixed effects." in app.get_text()
    )
