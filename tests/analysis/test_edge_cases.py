"""Common tables on which a naive implementation gives a wrong or an arbitrary result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data.columns import extract_columns
from lrdash.data.detection.defaults import select_default_target
from tests.common import METHODS, make_frame, make_regression_frame, predict_values


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        pytest.param(np.arange(1990.0, 2021), 5, id="years, degree 5"),
        pytest.param(np.arange(1990.0, 2021), 9, id="years, degree 9"),
        pytest.param(1.7e9 + 60 * np.arange(40.0), 3, id="Unix time"),
        pytest.param(pd.date_range("2023-06-01", periods=30, freq="2h"), 4, id="timestamps"),
    ],
)
def test_polynomial_of_column_with_large_offset_retains_every_power(x, degree):
    scaled_x = np.linspace(-1, 1, len(x))
    y = np.sin(4 * scaled_x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    frame = pd.DataFrame({"x": x, "y": y})
    reference = Polynomial.fit(scaled_x, y, degree)

    fit = lrdash.fit(frame, "y", lrdash.OLS(), degree=degree)
    assert len(fit.coefficients) == degree + 1
    assert_allclose(predict_values(fit, frame), reference(scaled_x), atol=1e-7)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
@pytest.mark.parametrize("reference_level", ["a", "b", "c"])
def test_prediction_for_empty_interaction_cell_is_nan_with_note(method, reference_level):
    frame = make_regression_frame(term_count=1).assign(
        site=list("abc") * 20, wet=[True, False] * 30
    )
    frame = frame[(frame.site != "b") | frame.wet]
    fit = lrdash.fit(
        frame, "y", method, pairs=[("site", "wet")], references={"site": reference_level}
    )

    result = fit.predict(frame[:1].assign(site="b", wet=False)).iloc[0]
    assert np.isnan(result.prediction)
    assert result.note == "no training row has site = b with wet = no"


@pytest.mark.parametrize("predictors", [["x1", "x2", "sum"], ["sum", "x2", "x1"]])
def test_rank_deficient_ols_predicts_only_estimable_rows(predictors):
    frame = make_regression_frame(term_count=2)
    frame["sum"] = frame.x1 + frame.x2
    # The second row violates sum = x1 + x2, so its prediction depends on which term is dropped.
    new_rows = pd.DataFrame({"x1": [1.0, 1], "x2": [2.0, 2], "sum": [3.0, 5]})
    reference = LinearRegression().fit(frame[["x1", "x2"]], frame.y)
    expected = reference.predict(new_rows[["x1", "x2"]])[0]

    result = lrdash.fit(frame, "y", lrdash.OLS(), predictors=predictors).predict(new_rows)
    assert_allclose(result.prediction, [expected, np.nan])
    for name in predictors:
        assert name in result.note[1]


@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    has_transforms=st.booleans(),
    intercept=st.booleans(),
    fold_count=st.sampled_from([4, 40]),
)
def test_imputation_uses_training_medians_of_each_split(
    seed, has_transforms, intercept, fold_count
):
    rng = np.random.default_rng(seed)
    frame = make_frame(rng.lognormal(size=(40, 3)), rng.normal(size=40))
    frame[["x1", "x2"]] = frame[["x1", "x2"]].mask(rng.random((40, 2)) < 0.3)
    keywords = {"predictors": ["x1", "x2", "x3"], "missing": "fill", "intercept": intercept}
    if has_transforms:
        keywords |= {"log": ["x2"], "powers": {"x1": 2}, "pairs": [("x1", "x2"), ("x2", "x3")]}
    fit = lrdash.fit(frame, "y", lrdash.Ridge(2), folds=fold_count, **keywords)
    model = get_fitted_model(fit)

    errors = []
    for fold in range(fold_count):
        is_training = model.folds.all_rows.qr.fold_indices != fold
        imputed = frame.fillna(frame[is_training].median())
        x1, x2, x3 = imputed[["x1", "x2", "x3"]].to_numpy().T
        terms = [x1, x2, x3]
        if has_transforms:
            terms = [x1, x1 * x1, np.log(x2), x3, x1 * np.log(x2), np.log(x2) * x3]
        x = np.column_stack(terms)
        x /= x[is_training].std(axis=0)
        reference = Ridge(2, fit_intercept=intercept).fit(x[is_training], frame.y[is_training])
        errors.extend(frame.y[~is_training] - reference.predict(x[~is_training]))
    expected_rmse = np.sqrt(np.mean(np.square(errors)))

    assert fit.scores.rmse["cross-validation"] == pytest.approx(expected_rmse, rel=1e-9)
    assert model.out_of_fold.rmse == pytest.approx(expected_rmse, rel=1e-9)


@pytest.mark.parametrize(
    ("keywords", "weight_exponent"),
    [
        ({"weights": "x1", "weighting": "1/x^2"}, -2),
        ({"weights": "x1", "weighting": "1/x"}, -1),
        ({"weights": "w"}, -2),
    ],
)
@pytest.mark.parametrize("x", [3, 35, 90])
def test_weighted_calibration_interval_uses_weight_at_estimated_x(keywords, weight_exponent, x):
    concentrations = np.repeat([1.0, 2, 5, 10, 20, 50], 2)
    y = 3 * concentrations * (1 + np.random.default_rng(0).normal(0, 0.02, 12))
    frame = make_frame(concentrations, y).assign(w=concentrations**-2)
    reference = sm.WLS(y, sm.add_constant(concentrations), concentrations**weight_exponent).fit()
    intercept, slope = reference.params
    prediction = reference.get_prediction([[1, x]], weights=x**weight_exponent)
    y_interval = prediction.conf_int(obs=True)[0]

    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"], **keywords)
    x_interval = fit.calibrate(y_interval.mean())[["lower", "upper"]]
    assert_allclose(x_interval, (y_interval - intercept) / slope)


@pytest.mark.parametrize(
    ("column_names", "expected_target", "expected_terms"),
    [
        (["S/N", "hours", "score"], "score", ["hours"]),
        (["entry", "hours", "score"], "score", ["hours"]),
        (["x", "hours", "score"], "score", ["x", "hours"]),
        (["day", "hours", "score"], "score", ["day", "hours"]),
        (["entry", "score"], "score", ["entry"]),
        (["entry", "price", "hours"], "price", ["hours"]),
        (["entry", "y", "hours"], "y", ["hours"]),
    ],
    ids=str,
)
def test_default_target_and_predictors_when_first_column_is_sequence(
    column_names, expected_target, expected_terms
):
    """A row number is excluded, unless it is named like a variable or is the only predictor."""
    values = np.random.default_rng(0).normal(size=(9, len(column_names)))
    frame = pd.DataFrame(values, columns=column_names)
    frame[column_names[0]] = range(1, 10)

    assert select_default_target(extract_columns(frame)) == expected_target
    model = get_fitted_model(lrdash.fit(frame, expected_target, lrdash.OLS()))
    assert model.design.term_names == expected_terms


@pytest.mark.parametrize(
    ("file_name", "keywords", "expected_target", "expected_terms", "expected_scores"),
    [
        ("date_cubic.csv", {"degree": 3}, "temp", None, {("training", "r2"): 0.9974}),
        (
            "fill_median.csv",
            {"missing": "fill", "folds": 8},
            "y",
            None,
            {("cross-validation", "rmse"): 0.831},
        ),
        ("target_copy.csv", {}, "temp", ["humidity", "wind"], {}),
        ("row_counter.csv", {}, "score", ["hours"], {("training", "r2"): 0.318}),
        ("standard_labels.csv", {}, "area", ["conc"], {}),
        ("y_first.dat", {}, "y", ["x1", "x2"], {}),
    ],
)
def test_shared_case_files_give_expected_target_terms_and_scores(
    shared, file_name, keywords, expected_target, expected_terms, expected_scores
):
    frame = lrdash.read_table(shared / "cases" / file_name).frame
    assert select_default_target(extract_columns(frame)) == expected_target

    fit = lrdash.fit(frame, expected_target, lrdash.OLS(), **keywords)
    if expected_terms is not None:
        assert get_fitted_model(fit).design.term_names == expected_terms
    for (row_set, metric), expected_score in expected_scores.items():
        assert fit.scores.loc[row_set, metric] == pytest.approx(expected_score, abs=5e-4)


def test_default_categorical_predictors_leave_positive_residual_df():
    frame = make_regression_frame(row_count=12, term_count=2).assign(
        a=list("pqrstu") * 2, b=list("ppqqrrssttuu"), c=list("xyz") * 4
    )
    fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert fit.statistics.df > 0
    assert fit.notes[0] == "Left out (more categories than the rows can fit): a."


@pytest.mark.parametrize("row_count", [20, 200, 5000])
def test_exact_fit_has_no_significant_rounding_error(row_count):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 4))).add_prefix("x")
    table = lrdash.fit(frame.assign(y=0.3 * frame["x0"]), "y", lrdash.OLS()).coefficients
    assert table.index[table["p_value"] < 0.5].tolist() == ["x0"]
    assert table.index[table["estimate"] != 0].tolist() == ["x0"]
