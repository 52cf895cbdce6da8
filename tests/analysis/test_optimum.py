"""`Fit.find_optimum`, against published and closed-form optima."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import lrdash


@pytest.fixture
def surface(shared):
    return pd.read_csv(shared / "cases/models/response_surface.csv")


def fit_quadratic(frame, target="Yield"):
    names = [name for name in frame if name != target]
    return lrdash.fit(
        frame,
        target,
        lrdash.OLS("classical"),
        degree=2,
        interactions=names,
        structure="independent",
    )


def test_peak_and_interval_match_montgomery_and_statsmodels(surface):
    optimum = fit_quadratic(surface).find_optimum("max")
    assert list(optimum[["Time", "Temp", "prediction"]]) == pytest.approx(
        [86.9, 176.5, 80.2], abs=0.06
    )
    reference = smf.ols("Yield ~ Time * Temp + I(Time**2) + I(Temp**2)", surface).fit()
    (interval,) = reference.get_prediction(optimum[["Time", "Temp"]].to_dict()).conf_int(obs=True)
    assert list(optimum[["lower", "upper"]]) == pytest.approx(interval)
    assert optimum["note"] == ""


def test_boundary_and_unreachable_target_are_noted(surface):
    fit = fit_quadratic(surface)
    assert "on the boundary of the data's range in Time and Temp" in fit.find_optimum("min")["note"]
    assert list(fit.find_optimum(79)[["prediction", "note"]]) == [pytest.approx(79, abs=1e-4), ""]
    assert "out of reach" in fit.find_optimum(95)["note"]
    with pytest.raises(lrdash.DataError, match="goal"):
        fit.find_optimum("best")


def test_input_named_like_a_result_gets_a_suffix(surface):
    optimum = fit_quadratic(surface.rename(columns={"Time": "lower"})).find_optimum()
    assert list(optimum.index) == ["lower (2)", "Temp", "prediction", "lower", "upper", "note"]
    assert optimum["lower (2)"] == pytest.approx(86.9, abs=0.06)


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_minimum_of_rotated_quadratic_and_best_level_are_found(seed):
    rng = np.random.default_rng(seed)
    centre = rng.uniform(-0.7, 0.7, 4)
    root = np.eye(4) + 0.2 * rng.normal(size=(4, 4))
    frame = pd.DataFrame(rng.uniform(-1, 1, (200, 4)), columns=list("abcd"))
    y = np.sum(((frame.to_numpy() - centre) @ root) ** 2, axis=1)
    frame["machine"] = rng.choice(["old", "new", "spare"], 200)
    optimum = fit_quadratic(frame.assign(y=y - (frame["machine"] == "old")), "y").find_optimum(
        "min"
    )
    assert list(optimum[list("abcd")]) == pytest.approx(centre, abs=1e-4)
    assert optimum["machine"] == "old"


@pytest.mark.parametrize("seed", range(3))
def test_lwlr_optimum_is_not_extrapolated_from_a_few_rows(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    frame["y"] = frame["a"] + rng.normal(size=300)
    optimum = lrdash.fit(frame, "y", lrdash.LWLR(0.5)).find_optimum("max")
    assert optimum["prediction"] == pytest.approx(optimum["a"], abs=3)  # three noise SDs


def test_lwlr_peak_is_found_on_a_large_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (30_000, 3)), columns=list("abc"))
    centre = [0.3, -0.4, 0.1]
    frame["y"] = 5 - ((frame - centre) ** 2).sum(axis=1) + 0.1 * rng.normal(size=len(frame))
    optimum = lrdash.fit(frame, "y", lrdash.LWLR(0.3), grid=[0.3]).find_optimum("max")
    assert list(optimum[list("abc")]) == pytest.approx(centre, abs=0.02)
