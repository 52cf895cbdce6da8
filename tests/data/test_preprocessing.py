"""Row filters, holdout conditions, derived columns and centring, against pandas equivalents."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash import OLS, DataError
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from tests.common import METHODS, predict_values, serialize_and_parse

PENGUINS = samples.load("penguins")
BODY_MASS = "body_mass_g"
FLIPPER_LENGTH = "flipper_length_mm"
BILL_LENGTH = "bill_length_mm"
BILL_DEPTH = "bill_depth_mm"

MIXED_TYPE_FRAME = pd.DataFrame(
    {
        "when": pd.date_range("2024-01-01", periods=12, freq="12h"),
        "on": [True, False] * 6,
        "year": pd.Categorical([2020, 2021, 2022] * 4),
        "x": [1, 5, 2, np.nan, 3, 9, 4, 8, 6, 7, 2, 1],
        "t": np.arange(12.0) ** 1.5,
        "y": np.sin(np.arange(12.0)),
    }
)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    method=st.sampled_from(METHODS),
    min_length=st.integers(175, 200),
    species=st.lists(st.sampled_from(["Adelie", "Gentoo", "Chinstrap"]), min_size=2, unique=True),
)
def test_where_equals_fitting_prefiltered_frame(method, min_length, species):
    row_mask = (PENGUINS[FLIPPER_LENGTH] >= min_length) & PENGUINS.species.isin(species)
    expected_scores = lrdash.fit(PENGUINS[row_mask], BODY_MASS, method).scores

    where = [(FLIPPER_LENGTH, ">=", min_length), ("species", "in", species)]
    fit = lrdash.fit(PENGUINS, BODY_MASS, method, where=where)
    pd.testing.assert_frame_equal(fit.scores, expected_scores)
    spec = get_fitted_model(fit).spec
    assert serialize_and_parse(spec) == spec


@pytest.mark.parametrize(
    ("condition", "expected_rows"),
    [
        (("when", "<=", "2024-01-02"), [0, 1, 2, 3]),
        (("when", "<=", pd.Timestamp("2024-01-02 06:00")), [0, 1, 2]),
        (("on", "==", True), [0, 2, 4, 6, 8, 10]),
        (("on", "in", ["no"]), [1, 3, 5, 7, 9, 11]),
        (("year", ">", 2021), [2, 5, 8, 11]),
        (("year", "not in", [2020, 2022]), [1, 4, 7, 10]),
        (("x", "!=", 2), [0, 1, 3, 4, 5, 6, 7, 8, 9, 11]),
        (("row", ">", 8), [9, 10, 11]),
    ],
)
def test_where_condition_selects_expected_rows(condition, expected_rows):
    fit = lrdash.fit(MIXED_TYPE_FRAME, "y", OLS(), predictors=["t"], where=[condition])
    x, _, _ = fit.training_data()
    assert x.index.tolist() == expected_rows


@pytest.mark.parametrize(
    ("keywords", "message_pattern"),
    [
        ({"where": ("x", ">", 2)}, r"^where=.* a list of \(column, comparison, value\) conditions"),
        ({"where": [("x", "=>", 2)]}, r"^where=.* expected a comparison that is one of"),
        ({"where": [("x", ">", "2; import os")]}, r"^where=.* holds numbers"),
        ({"where": [("x", ">", 8)]}, r"^where='x > 8' leaves 1 row"),
        ({"where": [("year", "==", "2030")]}, r'^where=.* no level "2030"'),
        ({"where": [("when", ">", 2024)]}, r"^where=.* holds dates"),
        ({"holdout_where": [("x", ">", 0)]}, r"^holdout_where=.* leave at least 3 for training"),
        (
            {"holdout_where": [("x", ">", 7)], "holdout": 0.2},
            r"^holdout=0\.2 cannot be combined with holdout_where",
        ),
        ({"derived": {"x": ("t", "+", 1)}}, r"^derived='x' .* another name"),
        ({"derived": {"z": ("t", "**", 2)}}, r"^derived=.* expected an operator that is one of"),
        ({"derived": {"z": ("z", "+", 2)}}, r"^derived='z' is not a column"),
        ({"derived": {"z": ("year", "+", 2)}}, r"^derived=.* columns of numbers"),
        ({"centre": ["year"]}, r"^centre='year' .* no mean"),
        ({"keep": ["y"]}, r"^keep='y' is not a predictor\. Add it to the predictors"),
    ],
)
def test_invalid_preprocessing_keyword_raises_data_error(keywords, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        lrdash.fit(MIXED_TYPE_FRAME, "y", OLS(), predictors=["x", "year"], **keywords)


def test_predict_notes_rows_that_fail_where_condition():
    where = [("species", "==", "Gentoo")]
    fit = lrdash.fit(PENGUINS, BODY_MASS, OLS(), predictors=[FLIPPER_LENGTH], where=where)
    new_rows = pd.DataFrame({FLIPPER_LENGTH: [215, 215], "species": ["gentoo", "Adelie"]})
    assert fit.predict(new_rows).note.tolist() == ["", "outside the filter: species is Gentoo"]
    assert fit.predict(new_rows.drop(columns="species")).note.tolist() == ["", ""]


@pytest.mark.parametrize(
    ("method", "expected_rss"), [(OLS(), 518.636315), (lrdash.LWLR(10), 517.571191)], ids=repr
)
def test_abalone_holdout_rss_matches_textbook(method, expected_rss):
    """The textbook trains on rows 1 to 99, and tests on rows 101 to 199."""
    fit = lrdash.fit(
        samples.load("abalone-book"),
        "rings",
        method,
        intercept=False,
        scaling="none",
        where=[("row", "<=", 199), ("row", "!=", 100)],
        holdout_where=[("row", ">", 100)],
    )
    assert fit.scores.rss["held out"] == pytest.approx(expected_rss, abs=1e-6)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
def test_derived_columns_are_recomputed_for_new_rows(method):
    keywords = {"predictors": ["complement", "sex"], "log": ["complement"], "missing": "fill"}
    precomputed = PENGUINS.assign(complement=100 - PENGUINS[BILL_LENGTH] / PENGUINS[BILL_DEPTH])
    expected = predict_values(lrdash.fit(precomputed, BODY_MASS, method, **keywords), precomputed)

    derived = {"ratio": (BILL_LENGTH, "/", BILL_DEPTH), "complement": (100, "-", "ratio")}
    fit = lrdash.fit(PENGUINS, BODY_MASS, method, derived=derived, **keywords)
    new_rows = PENGUINS[[BILL_LENGTH, BILL_DEPTH, "sex"]]
    assert_allclose(predict_values(fit, new_rows), expected, rtol=1e-12)


def test_derived_division_by_zero_is_missing_value_with_note():
    """In row 0, t is zero. In row 3, x is missing."""
    derived = {"z": ("x", "/", "t")}
    fit = lrdash.fit(MIXED_TYPE_FRAME, "y", OLS(), predictors=["z"], derived=derived)
    assert fit.predict(MIXED_TYPE_FRAME[:1]).note.tolist() == ["x ÷ t has no value"]
    assert "rows 0 and 3" in " ".join(fit.notes)


def test_target_leakage_through_formula_is_excluded_by_default_and_reported_if_explicit():
    derived = {"ratio": (BODY_MASS, "/", FLIPPER_LENGTH)}
    mass_model = get_fitted_model(lrdash.fit(PENGUINS, BODY_MASS, OLS(), derived=derived))
    assert "ratio" not in mass_model.design.predictors

    ratio_model = get_fitted_model(lrdash.fit(PENGUINS, "ratio", OLS(), derived=derived))
    assert BODY_MASS not in ratio_model.design.predictors
    assert FLIPPER_LENGTH not in ratio_model.design.predictors

    explicit_fit = lrdash.fit(PENGUINS, BODY_MASS, OLS(), derived=derived, predictors=["ratio"])
    assert f"{BODY_MASS} goes into ratio" in " ".join(explicit_fit.findings)


def test_centring_matches_statsmodels_and_preserves_effects_and_predictions():
    frame = PENGUINS.dropna().rename(columns={BILL_LENGTH: "a", BILL_DEPTH: "b", BODY_MASS: "y"})
    centred_frame = frame.assign(a=frame.a - frame.a.mean(), b=frame.b - frame.b.mean())
    reference = smf.ols("y ~ a + I(a**2) + b + a:b", centred_frame).fit()

    keywords = {"predictors": ["a", "b"], "powers": {"a": 2}, "pairs": [("a", "b")]}
    uncentred_fit = lrdash.fit(frame, "y", OLS("classical"), centre=[], **keywords)
    centred_fit = lrdash.fit(frame, "y", OLS("classical"), centre=["a", "b"], **keywords)
    assert_allclose(centred_fit.coefficients.estimate, reference.params)
    assert_allclose(centred_fit.coefficients.std_error, reference.bse)
    assert_allclose(predict_values(centred_fit, frame), reference.fittedvalues)
    pd.testing.assert_frame_equal(centred_fit.effects, uncentred_fit.effects)


def test_centring_does_not_change_calibration():
    predictors = [FLIPPER_LENGTH]
    uncentred_fit = lrdash.fit(PENGUINS, BODY_MASS, OLS(), predictors=predictors, centre=[])
    centred_fit = lrdash.fit(
        PENGUINS, BODY_MASS, OLS(), predictors=predictors, centre=FLIPPER_LENGTH
    )
    assert_allclose(centred_fit.calibrate(4000), uncentred_fit.calibrate(4000))
