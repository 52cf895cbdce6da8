"""Results match reference values from the textbook, NIST and the literature.

The textbook is Harrington's Machine Learning in Action, whose data sets are ex0 and abalone.
$LRDASH_SHARED/reference/README.md lists the sources.
"""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.diagnostics import diagnose_residuals
from lrdash.data import samples
from tests.common import get_scaled_coefficients, predict_values

# The textbook's files have no header, so their columns are numbered.
EX0_TARGET = "column 3"
ABALONE_TARGET = "column 9"

# The polynomial degree of each linear problem in NIST's Statistical Reference Datasets.
NIST_DEGREES = {
    "Norris": 1,
    "Pontius": 2,
    "NoInt1": 1,
    "NoInt2": 1,
    "Filip": 10,
    "Longley": 1,
    "Wampler1": 5,
    "Wampler2": 5,
    "Wampler3": 5,
    "Wampler4": 5,
    "Wampler5": 5,
}
NIST_HEADER_LINE_COUNT = 60
NIST_TARGET = 0  # the label of the first column


@pytest.fixture(scope="module")
def ex0(shared):
    return lrdash.read_table(shared / "reference/book/ex0.txt").frame


@pytest.fixture(scope="module")
def abalone(shared):
    return lrdash.read_table(shared / "reference/book/abalone.txt").frame


def read_nist_problem(shared, name):
    """Return the data, the certified coefficients and their certified standard errors."""
    lines = (shared / f"reference/nist/{name}.dat").read_text(encoding="utf-8").splitlines()
    header = "\n".join(lines[:NIST_HEADER_LINE_COUNT])
    certified_rows = re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)\s*$", header, re.MULTILINE)
    estimates, std_errors = np.array(certified_rows, dtype=float).T
    frame = pd.DataFrame(np.loadtxt(lines[NIST_HEADER_LINE_COUNT:]))
    return frame, estimates, std_errors


def compute_rss(fit, frame, target):
    return ((frame[target] - predict_values(fit, frame)) ** 2).sum()


# The first column of ex0 is all ones, so the model is the same with and without an intercept.
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", [lrdash.OLS(), lrdash.GradientDescent()], ids=repr)
def test_ex0_regression_line_matches_textbook(ex0, method, intercept):
    fit = lrdash.fit(ex0, EX0_TARGET, method, intercept=intercept)
    assert_allclose(fit.coefficients["estimate"], [3.00774324, 1.69532264], atol=5e-9)
    expected_correlation = 0.98647356
    correlation = np.corrcoef(predict_values(fit, ex0), ex0[EX0_TARGET])[0, 1]
    assert correlation == pytest.approx(expected_correlation)
    assert fit.scores.loc["training", "r2"] == pytest.approx(expected_correlation**2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("k", "expected"), [(1, 3.12204471), (0.001, 3.20175729)])
def test_ex0_lwlr_prediction_for_first_row_matches_textbook(ex0, k, expected, intercept):
    fit = lrdash.fit(ex0, EX0_TARGET, lrdash.LWLR(k), scaling="none", intercept=intercept)
    assert predict_values(fit, ex0[:1])[0] == pytest.approx(expected, abs=5e-9)


@pytest.mark.parametrize(
    ("k", "training_rmse", "cv_rmse"),
    [(1, 0.0823, 0.0832), (0.01, 0.0273, 0.0342), (0.003, 0.0185, 0.0563)],
)
def test_ex0_lwlr_leave_one_out_rmse_matches_reference(ex0, k, training_rmse, cv_rmse):
    fit = lrdash.fit(ex0, EX0_TARGET, lrdash.LWLR(k), scaling="none", folds=200, grid=[k])
    assert_allclose(fit.scores["rmse"], [training_rmse, cv_rmse], atol=5e-5)


@pytest.mark.parametrize(
    ("method", "training_rss", "test_rss"),
    [
        (lrdash.LWLR(1), 429.890562, 573.526144),
        (lrdash.LWLR(10), 549.118171, 517.571191),
        (lrdash.OLS(), None, 518.636315),
    ],
    ids=["lwlr_k_1", "lwlr_k_10", "ols"],
)
def test_abalone_rss_without_intercept_matches_textbook(abalone, method, training_rss, test_rss):
    training_rows = abalone[:99]
    test_rows = abalone[100:199]
    fit = lrdash.fit(training_rows, ABALONE_TARGET, method, scaling="none", intercept=False)
    if training_rss is not None:
        actual_training_rss = compute_rss(fit, training_rows, ABALONE_TARGET)
        assert actual_training_rss == pytest.approx(training_rss, abs=1e-6)
    assert compute_rss(fit, test_rows, ABALONE_TARGET) == pytest.approx(test_rss, abs=1e-6)


def test_abalone_stagewise_coefficients_match_textbook(abalone):
    method = lrdash.Stagewise(step_size=0.001, steps=5000)
    fit = lrdash.fit(abalone, ABALONE_TARGET, method, scaling="variance")
    expected = [0.043, -0.011, 0.12, 0.022, 2.023, -0.963, -0.105, 0.187]
    assert_allclose(get_scaled_coefficients(fit), expected, atol=1e-12)
    # The first coefficient is one step size larger at the previous step.
    assert fit.path.loc[4999].iloc[0] == pytest.approx(0.044)


def test_bundled_abalone_sample_matches_textbook_file(abalone):
    assert_allclose(samples.load("abalone-book"), abalone, atol=1e-12)


def test_abalone_diagnostics_identify_influential_row(abalone):
    fit = lrdash.fit(abalone, ABALONE_TARGET, lrdash.OLS())
    diagnosis = diagnose_residuals(get_fitted_model(fit))
    assert diagnosis.influence.cooks_distance.max() == pytest.approx(5.67, abs=0.005)
    finding = diagnosis.findings[0]
    assert finding.row_labels == (2052,)
    assert "halves the column 4 coefficient (11.86 with it, 22.9 without)" in finding.text

    refit = lrdash.fit(abalone, ABALONE_TARGET, lrdash.OLS(), leave_out=[2052])
    assert refit.coefficients.loc["column 4", "estimate"] == pytest.approx(22.90, abs=0.005)


def test_diabetes_lars_and_lasso_paths_match_published_order():
    """The paper, Efron et al. (2004), numbers the variables from 1."""
    frame = samples.load("diabetes")
    lars_path = lrdash.fit(frame, "progression", lrdash.LARS()).path.to_numpy()
    entry_steps = (lars_path != 0).argmax(axis=0)
    assert list(np.argsort(entry_steps) + 1) == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1]

    # With the lasso modification, variable 7 leaves the active set and enters it again.
    lasso_path = lrdash.fit(frame, "progression", lrdash.LARS(lasso=True)).path.to_numpy()
    assert len(lasso_path) == 13
    assert list(lasso_path[9:, 6] != 0) == [True, False, False, True]


def test_prostate_coefficients_and_test_mse_match_published_values(shared):
    frame = pd.read_csv(shared / "reference/prostate.csv", encoding="utf-8")
    predictors = list(frame.columns[1:9])
    frame[predictors] = (frame[predictors] - frame[predictors].mean()) / frame[predictors].std()
    fit = lrdash.fit(frame[frame["train"] == "T"], "lpsa", lrdash.OLS())
    expected = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    assert_allclose(fit.coefficients["estimate"], expected, atol=5e-4)

    test_rows = frame[frame["train"] == "F"]
    test_mse = ((test_rows["lpsa"] - predict_values(fit, test_rows)) ** 2).mean()
    assert test_mse == pytest.approx(0.521, abs=5e-4)


def test_auto_mpg_coefficients_match_published_values(shared):
    """Regress mpg on horsepower, which is missing in 6 of the 398 rows."""
    frame = lrdash.read_table(shared / "reference/auto-mpg.data").frame
    fit = lrdash.fit(frame, "column 1", lrdash.OLS(), predictors=["column 4"])
    terms, _, _ = fit.training_data()
    assert len(terms) == 392
    assert_allclose(fit.coefficients["estimate"], [39.935861, -0.157845], atol=5e-7)


def test_penguins_coefficients_match_published_values():
    frame = samples.load("penguins")
    fit = lrdash.fit(frame, "body_mass_g", lrdash.OLS(), predictors=["flipper_length_mm"])
    terms, _, _ = fit.training_data()
    assert len(terms) == 342
    assert_allclose(fit.coefficients["estimate"], [-5780.831, 49.686], atol=5e-4)


@pytest.mark.parametrize(
    ("measured_y", "repeats", "expected_x", "half_width"),
    [(15, 1, 6.09381, 4.906751), (90, 5, 43.93983, 3.168489)],
)
def test_calibration_interval_matches_published_values(measured_y, repeats, expected_x, half_width):
    standards = pd.DataFrame({"x": np.arange(0, 60, 10), "y": [4, 21.2, 44.6, 61.8, 78, 105.2]})
    actual = lrdash.fit(standards, "y", lrdash.OLS()).calibrate(measured_y, repeats)
    expected = [expected_x, expected_x - half_width, expected_x + half_width]
    assert_allclose(actual, expected, atol=5e-6)


@pytest.mark.parametrize("name", list(NIST_DEGREES))
def test_ols_matches_nist_certified_values_to_13_digits(shared, name):
    frame, estimates, std_errors = read_nist_problem(shared, name)
    intercept = not name.startswith("NoInt")
    degree = NIST_DEGREES[name]
    fit = lrdash.fit(frame, NIST_TARGET, lrdash.OLS(), degree=degree, intercept=intercept)
    assert_allclose(fit.coefficients["estimate"], estimates, rtol=1e-13)
    # An exact fit has standard errors of zero, which only an absolute tolerance can match.
    atol = 0 if std_errors.any() else 1e-13
    assert_allclose(fit.coefficients["std_error"], std_errors, rtol=1e-13, atol=atol)


def test_nist_filip_matches_to_13_digits_when_replicated_and_weighted(shared):
    frame, estimates, _ = read_nist_problem(shared, "Filip")
    replicates = [frame.assign(weight=weight) for weight in (1.0, 3.0) for _ in range(200)]
    fit = lrdash.fit(pd.concat(replicates), NIST_TARGET, lrdash.OLS(), degree=10, weights="weight")
    assert_allclose(fit.coefficients["estimate"], estimates, rtol=1e-13)
