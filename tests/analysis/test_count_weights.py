"""Count weights give the results of the table with each row repeated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lrdash


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "arm": rng.choice(list("abc"), 40)})
    return frame.assign(y=np.exp(frame["x"] + rng.normal(size=40)), n=rng.integers(0, 6, 40))


def expand_rows(frame):
    return frame.loc[frame.index.repeat(frame["n"])].drop(columns="n").reset_index(drop=True)


@pytest.mark.parametrize(("errors", "cov_type"), [("classical", "nonrobust"), ("hc3", "HC3")])
def test_errors_and_degrees_of_freedom_equal_statsmodels(frame, errors, cov_type):
    fit = lrdash.fit(frame, "y", lrdash.OLS(errors), weights="n", weighting="count")
    expected = smf.ols("y ~ x + arm", expand_rows(frame)).fit(cov_type=cov_type)
    assert fit.coefficients.loc["x", "std_error"] == pytest.approx(expected.bse["x"])
    assert list(fit.statistics[["df", "aic"]]) == pytest.approx([expected.df_resid, expected.aic])


@pytest.mark.parametrize("method", [lrdash.OLS(), lrdash.Lasso()])
def test_folds_effects_and_intervals_equal_those_of_repeated_rows(frame, method):
    keywords = {"log": ["y"], "centre": ["x"], "splines": {"x": 3}}
    counted = lrdash.fit(frame, "y", method, weights="n", weighting="count", **keywords)
    repeated = lrdash.fit(expand_rows(frame), "y", method, **keywords)
    for name in ("coefficients", "effects", "scores"):
        pd.testing.assert_frame_equal(getattr(counted, name), getattr(repeated, name))
    pd.testing.assert_frame_equal(counted.predict(frame), repeated.predict(frame))


@pytest.mark.parametrize(
    ("factor", "message"), [(0.5, "must be an integer"), (1e9, "ordinary weights")]
)
def test_invalid_counts_raise_data_error(frame, factor, message):
    with pytest.raises(lrdash.DataError, match=message):
        lrdash.fit(
            frame.assign(n=frame["n"] * factor), "y", lrdash.OLS(), weights="n", weighting="count"
        )


def test_target_cannot_be_the_count():
    frame = pd.DataFrame({"x": range(6), "n": [3, 1, 4, 1, 5, 9]})
    with pytest.raises(lrdash.DataError, match="is the target"):
        lrdash.fit(frame, "n", lrdash.OLS(), weights="n", weighting="count")


def test_copies_of_a_row_give_no_lack_of_fit_finding():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=30), "y": rng.normal(size=30), "n": 3})
    fit = lrdash.fit(frame, "y", lrdash.OLS(), weights="n", weighting="count")
    assert not [finding for finding in fit.findings if "Lack of fit" in finding]


def test_influential_row_finding_gives_the_slope_without_all_its_copies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "n": 1})
    frame["y"] = frame["x"] + 0.3 * rng.normal(size=40)
    frame.loc[0] = {"x": 4.0, "n": 2, "y": -8.0}
    fit = lrdash.fit(frame, "y", lrdash.OLS(), weights="n", weighting="count")
    slope, _ = np.polyfit(frame["x"][1:], frame["y"][1:], 1)
    assert f"{slope:.4g} without" in " ".join(fit.findings)
