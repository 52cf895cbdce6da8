"""Marginal effects, type II tests and importance, against statsmodels, SciPy and direct refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats import tukey_hsd
from statsmodels.stats.anova import anova_lm

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection import importance, marginal_effects
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.report.charts.effects import plot_effect
from lrdash.report.effect_descriptions import describe_effect
from tests.common import make_regression_frame, predict_values

CLASSICAL_OLS = lrdash.OLS("classical")


def make_interaction_frame(row_count=150):
    """Return data in which the slope of b depends on the category g, and "noise" has no effect."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 5, row_count),
            "b": rng.normal(size=row_count),
            "noise": rng.normal(size=row_count),
            "g": rng.choice(list("pqr"), row_count, p=[0.5, 0.3, 0.2]),
        }
    )
    slope_of_b = np.where(frame.g == "q", 2, 1)
    level_offset = np.where(frame.g == "r", 1, 0)
    mean = 20 + 2 * frame.a + frame.b * slope_of_b + level_offset
    return frame.assign(y=mean + 0.5 * rng.normal(size=row_count))


def compute_mean_prediction(fit, frame):
    """Return the average of the predicted means, which differ from medians under a log target."""
    result = fit.predict(frame, level=None)
    return result.get("mean", result.prediction).to_numpy().mean()


def make_fit_margins(fit):
    return make_margins(get_fitted_model(fit))


def rank_fit_predictors(fit):
    return importance.rank_predictors(get_fitted_model(fit))


def test_insurance_smoker_effect_with_interaction_and_with_log_target(shared):
    frame = lrdash.read_table(shared / "reference/studies/insurance.csv").frame
    fit = lrdash.fit(frame, "charges", lrdash.OLS(), pairs=[("bmi", "smoker")])
    assert fit.effects.estimate["smoker"] == pytest.approx(23_834.63, abs=0.005)
    slopes = marginal_effects.compute_simple_slopes(make_fit_margins(fit), "bmi")
    assert_allclose(slopes.estimate, [23.53, 1466.63], atol=0.005)
    assert rank_fit_predictors(fit).names[0] == "smoker"

    log_fit = lrdash.fit(frame, "charges", lrdash.OLS(), log=["charges"])
    assert "goes with +373% (" in describe_effect(make_fit_margins(log_fit), "smoker")


def test_hsb2_beta_and_type_ii_tests_match_published_values(shared):
    frame = lrdash.read_table(shared / "reference/studies/hsb2.csv").frame
    additive_fit = lrdash.fit(frame, "write", CLASSICAL_OLS, predictors=["read", "math"])
    assert additive_fit.coefficients.beta["math"] == pytest.approx(0.395835, abs=5e-7)

    interaction_fit = lrdash.fit(
        frame, "write", CLASSICAL_OLS, predictors=["prog", "read"], pairs=[("prog", "read")]
    )
    assert_allclose(interaction_fit.anova.f, [5.808127, 68.633252, 0.012269], atol=5e-7)
    assert list(interaction_fit.anova.index) == ["prog", "read", "prog × read"]


@pytest.mark.parametrize(("errors", "statsmodels_robust"), [("classical", None), ("hc3", "hc3")])
def test_type_ii_tests_match_statsmodels(errors, statsmodels_robust):
    frame = make_interaction_frame()
    actual = lrdash.fit(frame, "y", lrdash.OLS(errors), pairs=[("b", "g"), ("a", "b")]).anova
    reference = smf.ols("y ~ a + b + noise + g + b:g + a:b", frame).fit()
    term_names = [name.replace(" × ", ":") for name in actual.index]

    expected = anova_lm(reference, typ=2, robust=statsmodels_robust).loc[term_names]
    assert_allclose(actual[["df", "f", "p_value"]], expected[["df", "F", "PR(>F)"]], rtol=1e-8)
    sums_of_squares = anova_lm(reference, typ=2).sum_sq[term_names]
    assert_allclose(actual.partial_eta2, sums_of_squares / (sums_of_squares + reference.ssr))


def test_effect_interval_with_log_target_matches_delta_method():
    frame = make_interaction_frame()
    fit = lrdash.fit(frame, "y", CLASSICAL_OLS, log=["y"], predictors=["a", "b"])
    reference = smf.ols("np.log(y) ~ a + b", frame).fit()
    x = reference.model.exog
    predictions = np.exp(x @ reference.params.to_numpy()) * np.exp(reference.resid).mean()
    slope = reference.params["a"]

    effect = slope * predictions.mean()
    gradient = slope * predictions @ x / len(x) + [0, predictions.mean(), 0]
    std_error = np.sqrt(gradient @ reference.cov_params() @ gradient)
    half_width = std_error * stats.t.ppf(0.975, reference.df_resid)
    assert_allclose(fit.effects.loc["a"], [effect, effect - half_width, effect + half_width])


def test_pairwise_level_comparisons_match_tukey_hsd():
    frame = make_interaction_frame()
    fit = lrdash.fit(frame, "y", CLASSICAL_OLS, predictors=["g"])
    reference = tukey_hsd(*(y for _, y in frame.groupby("g").y))
    matrices = [reference.statistic, *reference.confidence_interval(), reference.pvalue]
    pair_indices = np.tril_indices(3, k=-1)
    expected = np.column_stack([matrix[pair_indices] for matrix in matrices])
    assert_allclose(marginal_effects.compare_levels(make_fit_margins(fit), "g"), expected)


@given(
    method_name=st.sampled_from([name for name in METHODS if name != "lwlr"]),
    log=st.sets(st.sampled_from(["y", "a"])),
    degree=st.integers(1, 3),
    pairs=st.sets(st.sampled_from([("a", "g"), ("a", "b")])),
    intercept=st.booleans(),
)
def test_effects_match_finite_differences_of_predictions(
    method_name, log, degree, pairs, intercept
):
    frame = make_interaction_frame(row_count=60)
    keywords = {"log": sorted(log), "pairs": sorted(pairs), "intercept": intercept}
    fit = lrdash.fit(frame, "y", METHODS[method_name](), degree=degree, folds=3, **keywords)

    def predict_mean(**overrides):
        return compute_mean_prediction(fit, frame.assign(**overrides))

    step = 1e-5
    slope = (predict_mean(a=frame.a + step) - predict_mean(a=frame.a - step)) / (2 * step)
    contrast = predict_mean(g="r") - predict_mean(g="p")
    assert_allclose(fit.effects.estimate[["a", "g = r"]], [slope, contrast], rtol=1e-5, atol=1e-7)


def test_lwlr_effect_is_mean_of_local_slopes():
    x = np.linspace(0, 2, 400)
    fit = lrdash.fit(pd.DataFrame({"x": x, "y": x**2}), "y", lrdash.LWLR(0.05))
    assert fit.effects.estimate["x"] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(
    "method", [CLASSICAL_OLS, lrdash.Ridge(3), lrdash.Lasso(0.001), lrdash.LWLR(3)], ids=repr
)
def test_importance_equals_rmse_increase_of_refit_without_predictor(method):
    frame = make_interaction_frame()
    fit = lrdash.fit(frame, "y", method, pairs=[("b", "g")])
    reduced_fit = lrdash.fit(frame.drop(columns="g"), "y", method)
    expected_increase = reduced_fit.typical_miss / fit.typical_miss - 1

    ranking = rank_fit_predictors(fit)
    assert ranking.names == ["a", "b", "g", "noise"]
    assert ranking.rmse_increase["g"] == pytest.approx(expected_increase)


def test_effects_of_collinear_predictors_are_nan():
    frame = make_interaction_frame()
    frame["total"] = frame.a + frame.b
    fit = lrdash.fit(frame, "y", CLASSICAL_OLS)
    assert list(fit.effects.dropna().index) == ["noise", "g = q", "g = r"]
    assert "cannot give a an effect" in describe_effect(make_fit_margins(fit), "a")


@pytest.mark.parametrize("method", [CLASSICAL_OLS, lrdash.Ridge(1)], ids=repr)
def test_effects_that_depend_on_empty_interaction_cell_are_nan(method):
    frame = make_interaction_frame()
    frame["h"] = np.where((frame.b > 0) & (frame.g != "r"), "u", "v")  # never u where g is r
    estimates = lrdash.fit(frame, "y", method, pairs=[("g", "h")]).effects.estimate
    assert estimates[["g = r", "h = v"]].isna().all()
    assert estimates[["a", "g = q"]].notna().all()


def test_effect_chart_has_one_line_per_moderator_level():
    frame = make_interaction_frame()
    fit = lrdash.fit(frame, "y", CLASSICAL_OLS, pairs=[("b", "g")])
    figure = plot_effect(make_fit_margins(fit), "b")
    traces_by_name = {trace.name: trace for trace in figure.data if trace.name}
    assert list(traces_by_name) == ["g = p", "g = q", "g = r"]

    trace = traces_by_name["g = q"]
    expected = predict_values(fit, frame.assign(b=trace.x[-1], g="q")).mean()
    assert trace.y[-1] == pytest.approx(expected)


def test_effect_description_claims_moderation_only_if_interaction_is_significant():
    frame = make_regression_frame(row_count=200)
    frame["y"] += 3 * frame.x1 * frame.x2 / frame.x1.std() / frame.x2.std()
    margins = make_fit_margins(
        lrdash.fit(frame, "y", lrdash.OLS(), interactions=["x1", "x2", "x3"])
    )
    assert describe_effect(margins, "x1").endswith("but that depends on x2.")
    assert describe_effect(margins, "x3").endswith("no clear sign that it depends on x1 or x2.")


def test_adjusted_means_and_simple_slopes_match_statsmodels():
    frame = make_regression_frame(row_count=90, term_count=1).assign(g=list("abc") * 30)
    margins = make_fit_margins(lrdash.fit(frame, "y", CLASSICAL_OLS, pairs=[("x1", "g")]))
    reference = smf.ols("y ~ x1 * g", frame).fit()

    expected_means = [reference.predict(frame.assign(g=level)).mean() for level in "abc"]
    assert_allclose(marginal_effects.compute_adjusted_means(margins, "g").estimate, expected_means)

    # The slope at the reference level is the coefficient of x1.
    slope = marginal_effects.compute_simple_slopes(margins, "x1").iloc[0]
    assert_allclose(slope.std_error, reference.bse.x1, rtol=1e-6)
    assert_allclose(slope.p_value, reference.pvalues.x1, rtol=1e-6)


def test_effect_of_predictor_absorbed_by_fixed_effects_is_nan():
    frame = make_regression_frame(row_count=80, term_count=1)
    frame["person"] = np.arange(80) // 4
    frame["born"] = np.arange(80) // 8  # constant within each person
    keywords = {"predictors": ["x1", "born", "person"], "structure": lrdash.Groups("person")}
    fit = lrdash.fit(frame, "y", lrdash.OLS(), **keywords)
    assert fit.effects.estimate.isna().to_dict() == {"x1": False, "born": True}
    assert "cannot give born an effect" in describe_effect(make_fit_margins(fit), "born")


@pytest.mark.parametrize("method", [lrdash.Stagewise(steps=3), lrdash.LARS(1)], ids=repr)
def test_predictors_with_zero_coefficients_are_not_ranked(method):
    ranking = rank_fit_predictors(lrdash.fit(samples.load("diabetes"), "progression", method))
    assert ranking.names == ["bmi"]
    assert len(ranking.unused) == 9


def test_chart_of_negligible_effect_spans_one_target_sd():
    frame = samples.load("diabetes")
    fit = lrdash.fit(frame, "progression", lrdash.Ridge())
    figure = plot_effect(make_fit_margins(fit), "age")
    axis_low, axis_high = figure.layout.yaxis.autorangeoptions.include
    assert axis_high - axis_low == pytest.approx(frame.progression.std(ddof=0))
    assert axis_low < min(figure.data[0].y) < max(figure.data[0].y) < axis_high


@pytest.mark.parametrize("log", [[], ["y"]], ids=["untransformed target", "log target"])
def test_lwlr_effect_chart_equals_partial_dependence(log):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (2500, 3)), columns=["a", "b", "c"])
    frame["y"] = 9 + np.sin(2 * frame.a) + frame.a * frame.b + rng.normal(0, 0.3, len(frame))
    fit = lrdash.fit(frame, "y", lrdash.LWLR(0.5), log=log)
    margins = make_fit_margins(fit)
    trace = plot_effect(margins, "a").data[0]
    sampled_rows = frame.iloc[margins.rows]

    for index in (0, 7, 19):
        expected = compute_mean_prediction(fit, sampled_rows.assign(a=trace.x[index]))
        assert abs(trace.y[index] - expected) < 1e-4 * frame.y.std()


def test_linear_importance_refits_only_strongest_predictors_above_limit(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 8)), columns=list("abcdefgh"))
    frame["y"] = frame.to_numpy() @ np.arange(1, 9) + rng.normal(size=len(frame))
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert len(rank_fit_predictors(fit).rmse_increase) == 8

    monkeypatch.setattr(importance, "MAX_DROPPED_PREDICTORS", 6)
    ranking = rank_fit_predictors(fit)
    assert ranking.names == list("hgfedcba")
    assert sorted(ranking.rmse_increase) == list("cdefgh")


def test_column_named_like_a_level_has_its_own_effect():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["g = q", "y"]).assign(g=["p", "q"] * 20)
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["g", "g = q"])
    assert list(fit.effects.index) == ["g = q", "g = q (2)"]
    assert_allclose(fit.effects.estimate, fit.coefficients.estimate[1:])
