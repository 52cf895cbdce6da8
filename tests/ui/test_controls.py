"""The effect of each control on the model."""

import pytest

import lrdash
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.utils.formatting import abbreviate_common_prefixes, format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver, mark_slow_unless

TUNED_METHODS = [name for name, method_class in METHODS.items() if method_class.tuning_parameter]


def get_predictors(app):
    return app.get_control_values()["Predictors"]


def test_settings_persist_across_pages_and_apply_to_compare():
    app = AppDriver("ridge").set_widget("selectbox", "Target", "bmi")
    app.set_widget("text_input", "Exact penalty", "1e7")
    expected_metrics = app.get_metrics()

    app.open_page("lars").open_page("compare")
    rmse = app.get_table()["rmse"]
    # This penalty shrinks every coefficient to nearly 0.
    assert rmse["Ridge"] == pytest.approx(rmse["Predict the mean"], rel=1e-3)
    assert app.open_page("ridge").get_metrics() == expected_metrics


def test_changing_target_resets_scale_dependent_penalty():
    app = AppDriver("lasso").set_widget("text_input", "Exact penalty", "30")
    app.set_widget("selectbox", "Target", "s5")
    assert app.get_metrics() == AppDriver("lasso", target="s5").get_metrics()


def test_textbook_button_sets_ridge_sample_and_grid():
    app = AppDriver("ridge", sample="abalone").click_button("Textbook")
    assert len(app.find_widget("select_slider", "Penalty").options) == 30
    assert app.find_widget("selectbox", "Sample").value == "abalone-book"


def test_textbook_button_sets_lwlr_bandwidths():
    app = AppDriver("lwlr", sample="wave").click_button("Textbook")
    titles = [chart["layout"]["title"]["text"] for chart in app.get_charts()[:3]]
    assert titles == ["k = 1", "k = 0.01", "k = 0.003"]


def test_textbook_grid_is_cleared_by_scaling_change_or_toggle():
    app = AppDriver("ridge")
    initial_snapshot = app.get_snapshot()

    app.click_button("Textbook")
    assert app.get_control_values()["Only the textbook's 30 penalties"]

    app.set_widget("button_group", "Scale", "sd")
    assert app.get_snapshot() == initial_snapshot

    app.click_button("Textbook").set_widget("toggle", "Only the textbook", False)
    assert len(app.find_widget("select_slider", "Penalty").options) == 100


@pytest.mark.parametrize("column", ["height", "rate", "k"])
def test_prediction_input_persists_when_column_name_matches_setting_name(column):
    frame = make_regression_frame().rename(columns={"x1": column})
    app = AppDriver("predict").upload_frame("a.csv", frame)
    app.set_widget("text_input", column, "0.123")

    app.set_widget("selectbox", "Target", "x2")
    assert app.get_control_values()[column] == "0.123"


def test_weight_controls_do_not_change_predictors():
    app = AppDriver("data", data_tab="Terms", interactions=["bmi", "bp"])
    all_predictors = get_predictors(app)

    app.set_widget("selectbox", "Weight rows by", "bmi")
    assert get_predictors(app) == all_predictors
    assert "bmi × bp" in app.get_text()
    assert "bmi is both the weights and a predictor" in app.get_text()

    app.click_button("Use it only as weights")
    remaining_predictors = get_predictors(app)
    assert set(all_predictors) - set(remaining_predictors) == {"bmi"}

    app.set_widget("button_group", "As", "1/x^2")
    assert get_predictors(app) == remaining_predictors

    linked_app = AppDriver("data", data_tab="Terms", weights="bmi")
    linked_app.set_widget("button_group", "As", "1/x^2")
    assert get_predictors(linked_app) == remaining_predictors


@pytest.mark.parametrize(
    ("text", "normalized_text"),
    [
        ("10-15", "10-15"),
        ("5, 6", "5, 6"),
        ("7;5 6 12 – 10, 20 to 21", "5-7, 10-12, 20, 21"),
        ("440-9999", "440-442"),
    ],
)
def test_excluded_rows_input_accepts_numbers_and_ranges(text, normalized_text):
    app = AppDriver("data", data_tab="Rows").set_widget("text_input", "Rows left out", text)
    assert app.get_control_values()["Rows left out"] == text
    assert not app.get_toasts()

    linked_app = AppDriver("data", **app.get_query_params())
    assert linked_app.get_control_values()["Rows left out"] == normalized_text


def test_excluded_rows_input_reports_and_drops_invalid_tokens():
    app = AppDriver("data", data_tab="Rows")
    app.set_widget("text_input", "Rows left out", "3, abc, 999, 1.5")
    assert app.get_control_values()["Rows left out"] == "3"
    assert '"abc", "999" and "1.5"' in app.get_toasts()

    linked_app = AppDriver("data", **app.get_query_params())
    assert linked_app.get_control_values()["Rows left out"] == "3"


@pytest.mark.parametrize(
    "method_name",
    [mark_slow_unless(name in ("elastic_net", "lars"), name) for name in TUNED_METHODS],
)
def test_exact_parameter_inputs_give_same_fit_as_api(method_name):
    # Gradient descent has an input for every parameter only with decay and mini-batches.
    query_params = {"gradient_descent.decay": True, "gradient_descent.batch_size": 8}
    app = AppDriver(method_name, **query_params)
    method_class = METHODS[method_name]
    values = {
        parameter.name: 7 if parameter.is_integer else 0.0251
        for parameter in method_class().parameters
    }
    labels = [widget.label for widget in app.app_test.text_input]
    for label, value in zip(labels, values.values(), strict=True):
        text_with_decimal_comma = str(value).replace(".", ",")
        app.set_widget("text_input", label, text_with_decimal_comma)

    if method_name == "gradient_descent":
        values["decay"] = True
    fit = lrdash.fit(samples.load("diabetes"), "progression", method_class(**values))
    assert app.get_score("training", "rss") == format_number(fit.scores.loc["training", "rss"])


def test_numeric_column_can_be_read_as_category():
    app = AppDriver("data", sample="penguins", data_tab="Columns")
    app.set_widget("selectbox", "Change a column", "year")
    app.set_widget("selectbox", "Read it as", "category")
    assert "[year = 2009]" in app.open_page("ols").get_text()


def test_wide_table_predictors_are_selected_by_exclusion_or_pattern():
    app = AppDriver("ridge", sample="wide").set_widget("multiselect", "Columns", ["x1", "x2"])
    assert "198 of 200 columns" in app.get_text()

    app.set_widget("button_group", "Predictors", "pattern")
    app.set_widget("text_input", "Pattern", "X1?, x200")
    assert "11 of 200 columns" in app.get_text()


def test_long_option_labels_with_common_prefix_are_abbreviated():
    labels = [
        "How satisfied were you with the food",
        "How satisfied were you with the room",
        "age",
    ]
    abbreviations = abbreviate_common_prefixes(labels, 28)
    assert list(abbreviations.values()) == ["How sati… food", "How sati… room"]
