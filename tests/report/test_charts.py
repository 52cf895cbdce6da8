"""Charts and lesson animations agree with the model that they show."""

import re

import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.diagnostics import diagnose_residuals
from lrdash.data import samples
from lrdash.report.charts import bars, diagnostics, paths
from lrdash.report.lessons import penalty, steps
from tests.common import get_scaled_coefficients, make_regression_frame
from tests.ui.app import AppDriver

DIABETES = samples.load("diabetes")
WIDE_FRAME = make_regression_frame(row_count=40, term_count=300, correlation=0.1)


def find_trace(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


@pytest.mark.parametrize(
    ("method", "l1_ratio"),
    [(lrdash.Ridge(), 0), (lrdash.Lasso(), 1), (lrdash.ElasticNet(), 0.5)],
    ids=["ridge", "lasso", "elastic_net"],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"intercept": False}, marks=pytest.mark.slow),
        pytest.param({"scaling": "none"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_penalty_geometry_marks_model_at_minimum_penalty_on_loss_contour(method, l1_ratio, options):
    term_indices = [8, 2]
    fit = lrdash.fit(DIABETES, "progression", method, **options)
    figure = penalty.plot_penalty_geometry(get_fitted_model(fit), *term_indices, l1_ratio)
    marker = find_trace(figure, "the model")
    contour = find_trace(figure, "equal loss")
    assert_allclose([marker.x[0], marker.y[0]], get_scaled_coefficients(fit)[term_indices])

    target_sd = DIABETES.progression.std(ddof=0)

    def compute_penalty(x, y):
        l1_term = abs(x) + abs(y)
        l2_term = (x * x + y * y) / (2 * target_sd)
        return l1_ratio * l1_term + (1 - l1_ratio) * l2_term

    model_penalty = compute_penalty(marker.x[0], marker.y[0])
    assert compute_penalty(contour.x, contour.y).min() >= model_penalty * (1 - 1e-9)


@pytest.mark.parametrize(
    ("query_params", "intercept"),
    [({}, True), ({"ols.intercept": False}, False)],
    ids=["intercept", "no_intercept"],
)
def test_ols_lesson_shows_slope_and_rss_of_model(query_params, intercept):
    app = AppDriver("ols", sample="diabetes", view="How it works", **query_params)
    chart = app.get_charts()[1]
    term = app.get_control_values()["One term"]

    fit = lrdash.fit(DIABETES, "progression", lrdash.OLS(), intercept=intercept)
    slope = fit.coefficients.estimate[term]
    rounded_rss = float(f"{fit.scores.rss['training']:.4g}")
    assert f"{abs(slope):.4g} · {term}" in chart["data"][-1]["name"]
    assert f"{rounded_rss:,.0f}" in chart["layout"]["title"]["text"]


@pytest.mark.parametrize(
    ("page", "query_params", "expected_caption"),
    [
        ("lars", {"lars.steps": 7}, "Step 7:"),
        ("stagewise", {"stagewise.steps": 123}, "Step 123"),
        ("gradient_descent", {"gradient_descent.steps": 17}, "Step 17:"),
        ("lwlr", {"lwlr.k": 1.5}, "k = 1.5,"),
        ("lasso", {"lasso.penalty": 2.5}, "λ = 2.5:"),
    ],
)
def test_lesson_animation_starts_at_tuning_value_of_model(page, query_params, expected_caption):
    app = AppDriver(page, sample="diabetes", view="How it works", **query_params)
    chart = app.get_charts()[0]
    assert expected_caption in chart["layout"]["annotations"][0]["text"]


def test_lars_animation_rescales_axis_shows_entering_terms_and_reports_truncation():
    model = get_fitted_model(lrdash.fit(WIDE_FRAME, "y", lrdash.LARS(25)))
    figure = steps.plot_lars_correlations(model)
    assert len(figure.frames) > 1
    for animation_frame in figure.frames[:-1]:
        layout = animation_frame.layout
        max_correlation = max(animation_frame.data[0].x)
        assert max_correlation > 0.25 * layout.xaxis.range[1]
        entering_term = re.search(r": (\w+) enters", layout.annotations[0].text)[1]
        assert entering_term in layout.yaxis.ticktext

    caption = steps.describe_animation_range(model, 14, steps.select_lars_steps(model))
    assert "14 of the 300 terms and steps 9 to 39 of 39" in caption


def test_validation_curve_keeps_later_steps_when_off_grid_step_is_selected():
    fit = lrdash.fit(WIDE_FRAME, "y", lrdash.Stagewise(step_size=0.0005), folds=3)
    grid = fit.cv.index
    off_grid_step = next(step for step in range(300, 999) if step not in grid)
    assert off_grid_step < fit.knob
    figure = paths.plot_validation_curve(get_fitted_model(fit.at(off_grid_step)))
    assert find_trace(figure, "minimum error").x[0] == fit.knob


def test_coefficient_charts_of_wide_data_label_only_nonzero_terms():
    fit = lrdash.fit(WIDE_FRAME, "y", lrdash.Lasso(), rule="1se").at(1.0)
    estimates = fit.coefficients.estimate.drop("(intercept)")
    nonzero_terms = set(estimates.index[estimates != 0])
    assert 0 < len(nonzero_terms) < 8

    model = get_fitted_model(fit)
    bar_labels = bars.plot_coefficients(model).layout.yaxis.ticktext
    assert set(bar_labels) == nonzero_terms
    traces = paths.plot_coefficient_trace(model).data
    assert {trace.name for trace in traces if trace.name} == nonzero_terms


def test_text_row_labels_are_escaped_in_tooltips_and_flags():
    frame = make_regression_frame()
    frame.loc[3, "y"] += 100
    frame = frame.rename(index="<b>{}".format)
    model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    for figure in diagnostics.plot_residual_diagnostics(model.design, diagnose_residuals(model)):
        rows, *_, flags = figure.data
        assert "&lt;b&gt;3" in flags.text
        assert rows.hovertemplate.startswith("row %{hovertext}")
        assert rows.hovertext[3] == "&lt;b&gt;3"
        assert rows.customdata[3] == "<b>3"  # a click handler needs the label itself
