"""The pages on grouped and time-ordered data."""

import re

import pandas as pd
import pytest

import lrdash
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.ui.views.model.tabs import TAB_LABELS
from lrdash.utils.formatting import format_number
from tests.ui.app import PAGES, AppDriver, mark_slow_unless

FIXED_EFFECTS_PARAMS = {"sample": "grunfeld", "predictors": ["firm", "value"]}
SEASONAL_PARAMS = {"sample": "co2", "seasons": {"date": ["month"]}, "holdout": 0.2}


def get_text_with_popover_labels(app):
    labels = [popover.proto.popover.label for popover in app.app_test.get("popover")]
    return "\n".join([app.get_text(), *labels])


@pytest.mark.parametrize(
    ("page", "sample", "validation_unit"),
    [
        mark_slow_unless(page in quick_pages, page, sample, validation_unit)
        for sample, validation_unit, quick_pages in [
            ("grunfeld", "a new firm", (None, "ols")),
            ("co2", "the next 26 months", ("data", "predict")),
        ]
        for page in [None, *PAGES]  # None is the home page
    ],
)
def test_page_states_validation_unit_and_toggles_independence(page, sample, validation_unit):
    app = AppDriver(page, sample=sample)
    assert f"the error in predicting {validation_unit}" in get_text_with_popover_labels(app)

    app.click_button("Treat rows as independent")
    assert "Validation: 10 folds" in get_text_with_popover_labels(app)
    assert app.get_query_params()["structure"] == "independent"

    app.click_button("Treat rows as")
    assert f"the error in predicting {validation_unit}" in get_text_with_popover_labels(app)


@pytest.mark.parametrize(
    ("method_name", "query_params"),
    [
        mark_slow_unless(
            method_name == quick_method, method_name, params, id=f"{method_name}-{name}"
        )
        for name, params, quick_method in [
            ("fixed effects", FIXED_EFFECTS_PARAMS, "ols"),
            ("seasons", SEASONAL_PARAMS, "ridge"),
        ]
        for method_name in METHODS
    ],
)
def test_every_tab_renders_with_dependent_rows(method_name, query_params):
    app = AppDriver(method_name, **query_params)
    for tab_id in TAB_LABELS:
        assert not app.open_tab("view", tab_id).get_errors()


def test_selected_structure_applies_to_fit_link_and_exported_script():
    app = AppDriver("ridge", sample="penguins")
    app.set_widget("button_group", "How are the rows", "groups")
    app.set_widget("selectbox", "Grouped by", "island")
    fit = lrdash.fit(
        samples.load("penguins"), "body_mass_g", lrdash.Ridge(), structure=lrdash.Groups("island")
    )
    expected_rmse = format_number(fit.scores.loc["cross-validation", "rmse"])
    assert app.get_score("cross-validation") == expected_rmse
    assert AppDriver("ridge", **app.get_query_params()).get_metrics() == app.get_metrics()

    app.open_tab("view", "downloads")
    script = next(code.value for code in app.app_test.code if "import lrdash" in code.value)
    namespace = {}
    exec(script, namespace)
    pd.testing.assert_frame_equal(namespace["fit"].scores, fit.scores)


def test_clustered_standard_errors_are_explained_and_shown_with_classical():
    app = AppDriver("ols", sample="grunfeld", view="Coefficients")
    assert "clustered (CR2), because the rows are grouped by firm" in app.get_text()
    classical_std_errors = list(app.get_table()["classical_std_error"])

    app.set_widget("selectbox", "Standard errors", "classical")
    assert list(app.get_table()["std_error"]) == classical_std_errors

    # CR1 needs groups, so the control is reset without them.
    app.set_widget("selectbox", "Standard errors", "cr1").click_button("Treat rows as independent")
    assert app.get_control_values()["Standard errors"] == "Automatic"
    assert not app.get_errors()


def test_group_label_among_predictors_is_absorbed():
    app = AppDriver("ols", **FIXED_EFFECTS_PARAMS)
    assert "· value + an effect for each firm" in app.get_text()
    assert "a new row of a known firm" in app.get_text()

    app.open_tab("view", "coefficients")
    assert list(app.get_table().index) == ["(intercept)", "value"]
    assert "Fixed effects: firm (11 groups)." in app.get_text()


@pytest.mark.parametrize(
    ("sample", "expected_title"), [("grunfeld", "Residuals by firm"), ("co2", "Residuals by time")]
)
def test_diagnostics_tab_shows_dependence_and_optimism_of_random_folds(sample, expected_title):
    app = AppDriver("lwlr", sample=sample, view="Diagnostics")
    assert app.get_charts()[0]["layout"]["title"]["text"] == expected_title

    match = re.search(r"RMSE at (\S+); .* it is (\S+)\.", app.get_text())
    random_fold_rmse = float(match[1])
    structured_fold_rmse = float(match[2])
    assert random_fold_rmse < 0.7 * structured_fold_rmse
