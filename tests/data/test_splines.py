"""Splines and log(1 + x), against patsy, statsmodels and fits of hand-transformed columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.data.design.splines import choose_knots, make_spline_functions
from lrdash.methods.registry import METHODS
from lrdash.report.effect_descriptions import describe_effect
from tests.common import predict_values


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 80, 200)
    visits = rng.poisson(2, 200).astype(float)
    site = rng.choice(["a", "b"], 200)
    log_cost = 1 + np.sin(age / 12) + 0.5 * np.log1p(visits) + 0.3 * (site == "b")
    cost = np.expm1(log_cost + rng.normal(0, 0.3, 200)).clip(0)
    return pd.DataFrame({"age": age, "visits": visits, "site": site, "cost": cost})


def fit_ols(frame, **keywords):
    return lrdash.fit(frame, "cost", lrdash.OLS("classical"), **keywords)


@pytest.mark.parametrize("df", [2, 4, 9])
def test_spline_matches_patsy_within_and_beyond_its_knots(frame, df):
    fit = fit_ols(frame, splines={"age": df})
    knots = np.quantile(frame.age, np.arange(1, df) / df).tolist()
    expected = smf.ols(
        f"cost ~ cr(age, knots={knots}, constraints='center') + visits + site", frame
    ).fit()
    new_rows = frame[:40].assign(age=np.linspace(-20, 130, 40))

    intervals = expected.get_prediction(new_rows).summary_frame()
    assert_allclose(predict_values(fit, new_rows), intervals["mean"], rtol=1e-8)
    assert_allclose(fit.predict(new_rows)["upper"], intervals["obs_ci_upper"], rtol=1e-8)
    linear = smf.ols("cost ~ visits + site", frame).fit()
    assert fit.anova.loc["age", "df"] == df
    assert fit.anova.loc["age", "f"] == pytest.approx(expected.compare_f_test(linear)[0])


@given(
    st.lists(st.integers(-50, 50) | st.sampled_from([0, 10**6]), min_size=3, max_size=60),
    st.integers(2, 20),
)
def test_basis_is_cardinal_and_linear_outside_for_any_ties(values, df):
    values = np.array(values, dtype=float)
    knots = choose_knots(values, df)

    assert len(knots) == min(df + 1, len(set(values)))
    assert (knots[0], knots[-1]) == (values.min(), values.max())
    assert (np.diff(knots) > 0).all()
    for index, function in enumerate(make_spline_functions(knots), start=1):
        assert_allclose(function.evaluate_spline(knots), np.eye(len(knots))[index], atol=1e-6)
        distances = np.ptp(knots) * np.array([1, 2, 4])
        for outside in (knots[0] - distances, knots[-1] + distances):
            slopes = function.evaluate_spline(outside) / distances
            assert_allclose(slopes, slopes[0], rtol=1e-9, atol=1e-12)


def test_knots_ignore_held_out_rows(frame):
    fit = fit_ols(frame, splines={"age": 3}, holdout_where=[("age", ">", 60)])
    expected = fit_ols(frame[frame.age <= 60], splines={"age": 3})

    assert_allclose(predict_values(fit, frame), predict_values(expected, frame))


def test_spline_replaces_the_polynomial_of_its_column_only(frame):
    fit = fit_ols(frame, splines={"age": 3}, degree=2)

    assert list(fit.coefficients.index[1:6]) == [
        "age", "spline(age) 1/2", "spline(age) 2/2", "visits", "visits^2"
    ]  # fmt: skip


@pytest.mark.parametrize("method_class", METHODS.values())
def test_every_method_fits_the_curve_and_reloads_it(frame, method_class, tmp_path):
    keywords = {"splines": {"age": 5}, "log1p": ["cost", "visits"]}
    fit = lrdash.fit(frame, "cost", method_class(), **keywords)
    path = tmp_path / "study.lrdash"
    lrdash.save(path, frame, {"curve": fit})

    assert fit.scores["rmse"].iloc[1] < 0.45  # the noise is 0.3, and a straight line gives 0.6
    reloaded = lrdash.load(path).fits["curve"]
    assert_allclose(predict_values(reloaded, frame), predict_values(fit, frame))


def test_log1p_equals_the_log_of_shifted_columns(frame):
    fit = fit_ols(frame, log1p=["cost", "visits"])
    shifted_frame = frame.assign(cost=frame.cost + 1, visits=frame.visits + 1)
    expected = fit_ols(shifted_frame, log=["cost", "visits"])
    columns = ["prediction", "lower", "upper", "mean"]

    assert (frame.cost == 0).any()
    assert_allclose(fit.coefficients, expected.coefficients, rtol=1e-9)
    assert_allclose(fit.predict(frame)[columns] + 1, expected.predict(shifted_frame)[columns])
    assert_allclose(fit.effects, expected.effects, rtol=1e-7)
    assert fit.typical_miss == pytest.approx(expected.typical_miss)


def test_log1p_percentages_say_what_they_refer_to(frame):
    fit = fit_ols(frame, log1p=["cost", "visits"])
    margins = make_margins(get_fitted_model(fit))
    percentage = 100 * np.expm1(fit.coefficients.loc["site = b", "estimate"])

    assert f"+{percentage:.3g}%" in describe_effect(margins, "site")
    assert describe_effect(margins, "visits").startswith("10% more in 1 + visits goes with")
    assert "in 1 + cost" in describe_effect(margins, "visits")


def test_log1p_drops_and_rejects_values_of_minus_one_or_less(frame):
    frame.loc[3, "visits"] = -1
    fit = fit_ols(frame, log1p=["visits"])

    assert any("Dropped 1 row where visits is −1 or less" in note for note in fit.notes)
    assert fit.predict(frame)["note"][3] == "visits is −1 or less, so it has no log"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"splines": {"site": 3}}, "is a category"),
        ({"splines": {"age": 1}}, "splines"),
        ({"splines": {"age": 21}}, "splines"),
        ({"splines": ["age"]}, "degrees of freedom by column name"),
        ({"splines": {"cost": 3}}, "is not a predictor"),
        ({"splines": {"age": 3}, "powers": {"age": 2}}, "is in powers too"),
        ({"log": ["age"], "log1p": ["age"]}, "is in log too"),
        ({"log1p": ["site"]}, "is a category column"),
    ],
)
def test_invalid_keywords_name_the_cause(frame, keywords, message):
    with pytest.raises(lrdash.DataError, match=message):
        fit_ols(frame, **keywords)
