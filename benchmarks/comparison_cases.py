"""Each computation through lrdash's API and through its reference implementations.

Every public function returns a `Comparison`, and raises `AssertionError` if the outputs disagree.
A `frame` argument holds numeric predictors, with the target in its last column.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from sklearn import linear_model
from statsmodels.nonparametric.kernel_regression import KernelReg

import lrdash
from benchmarks.comparison import (
    Comparison,
    Implementation,
    RCall,
    check_agreement,
    compute_relative_error,
    time_against_references,
)
from benchmarks.synthetic_data import make_correlated_frame, make_wave_frame
from lrdash.analysis.fit import Fit
from lrdash.methods.base import Method
from lrdash.utils.arrays import Array

R_UNIVARIATE_SETUP = "x <- m[, 1]; y <- m[, 2]"
LOCPOLY_GRID_SIZE = 401  # The default of KernSmooth's locpoly.


def _standardize_predictors(frame: pd.DataFrame) -> tuple[Array, Array]:
    """Return the standardized predictors and the target.

    The references receive these untimed, whereas lrdash's time includes its own scaling.
    """
    x = frame.iloc[:, :-1].to_numpy()
    y = frame.iloc[:, -1].to_numpy()
    return (x - x.mean(axis=0)) / x.std(axis=0), y


def _scale_target(frame: pd.DataFrame) -> pd.DataFrame:
    """Scale the target to unit SD, at which lrdash's elastic net equals scikit-learn's."""
    return frame.assign(y=frame.y / frame.y.std(ddof=0))


def _describe_shape(frame: pd.DataFrame) -> str:
    shape = f"{len(frame):,} × {frame.shape[1] - 1:,}"
    dataset_name = frame.attrs.get("dataset_name")
    return f"{shape} ({dataset_name})" if dataset_name else shape


def _fit_eagerly(
    frame: pd.DataFrame, method: Method, cross_validate: bool = False, **keywords: Any
) -> Any:
    """Return a `Fit` with its lazy coefficients computed. Tuning always cross-validates."""
    fit = lrdash.fit(frame, frame.columns[-1], method, **keywords)
    _ = fit.coefficients
    if cross_validate:
        _ = fit.cv
    return fit


def _get_scaled_slopes(fit: Any) -> pd.Series:
    return fit.coefficients["scaled"][1:]


def compare_least_squares(frame: pd.DataFrame, cross_validate: bool = False) -> Comparison:
    """Compare OLS on `frame`. The estimates and standard errors must match statsmodels'.

    cross_validate: whether lrdash's time includes 10-fold cross-validation.
    """
    x = frame.drop(columns="y")
    y = frame["y"]

    def run_statsmodels() -> Array:
        model = sm.OLS(y, sm.add_constant(x)).fit()
        return np.column_stack([model.params, model.bse])

    references: dict[str, Implementation] = {
        "LinearRegression": lambda: linear_model.LinearRegression().fit(x, y),
        "statsmodels": run_statsmodels,
    }
    timing = time_against_references(
        lambda: _fit_eagerly(frame, lrdash.OLS(), cross_validate), references
    )
    actual = timing.lrdash_output.coefficients[["estimate", "std_error"]].to_numpy()
    error = compute_relative_error(actual, run_statsmodels())
    task = "Least squares with standard errors"
    if cross_validate:
        task += " and 10 folds"
    return check_agreement(f"{task}, {_describe_shape(frame)}", timing, error, tolerance=1e-10)


def compare_clustered_errors(row_count: int, group_count: int) -> Comparison:
    """Compare CR1 standard errors, on `row_count` × 20 predictors in `group_count` groups."""
    frame = make_correlated_frame(row_count, 20)
    predictors = list(frame.columns[:-1])
    rng = np.random.default_rng(1)
    groups = rng.integers(0, group_count, row_count)
    group_effects = rng.normal(size=group_count)
    frame = frame.assign(y=frame.y + group_effects[groups])
    frame.insert(0, "group", groups)

    def run_lrdash() -> Fit:
        structure = lrdash.Groups("group")
        return _fit_eagerly(frame, lrdash.OLS("cr1"), predictors=predictors, structure=structure)

    def run_statsmodels() -> Array:
        model = sm.OLS(frame.y, sm.add_constant(frame[predictors]))
        return model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse

    formula = f"y ~ {' + '.join(predictors)}"
    references: dict[str, Implementation] = {
        "statsmodels": run_statsmodels,
        "pyfixest": lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "group"}).se(),
    }
    timing = time_against_references(run_lrdash, references)
    actual = timing.lrdash_output.coefficients["std_error"]
    error = compute_relative_error(actual, timing.reference_output)
    label = f"Clustered errors, {row_count:,} × 20, {group_count:,} groups"
    return check_agreement(label, timing, error, tolerance=1e-9)


def compare_fixed_effects(unit_count: int, year_count: int, row_count: int) -> Comparison:
    """Compare two-way fixed effects with clustered errors, on a random part of a full panel."""
    frame = make_correlated_frame(row_count, 10)
    predictors = list(frame.columns[:-1])
    rng = np.random.default_rng(1)
    cells = np.sort(rng.choice(unit_count * year_count, row_count, replace=False))
    units, years = np.divmod(cells, year_count)
    frame = frame.assign(unit=units, year=2000 + years, y=frame.y + np.sin(units) + np.cos(years))
    frame = frame.loc[frame.duplicated("unit", keep=False), ["unit", "year", *predictors, "y"]]
    formula = f"y ~ {' + '.join(predictors)} | unit + year"
    timing = time_against_references(
        lambda: _fit_eagerly(
            frame, lrdash.OLS("cr1"), predictors=predictors, absorb=["unit", "year"]
        ),
        {"pyfixest": lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "unit"}).se()},
    )
    actual = timing.lrdash_output.coefficients["std_error"][predictors]
    error = compute_relative_error(actual, timing.reference_output)
    label = f"Fixed effects of {unit_count:,} units and {year_count} years, {row_count:,} × 10"
    return check_agreement(label, timing, error, tolerance=1e-6)


def compare_ridge(frame: pd.DataFrame, fold_count: int = 10) -> Comparison:
    """Compare tuned ridge on `frame`. The coefficients must match at RidgeCV's selected penalty.

    fold_count: lrdash's number of folds. RidgeCV always uses leave-one-out.
    """
    z, y = _standardize_predictors(frame)
    penalties = _fit_eagerly(frame, lrdash.Ridge(1)).path.index.to_numpy()
    timing = time_against_references(
        lambda: _fit_eagerly(frame, lrdash.Ridge(), folds=fold_count),
        {"RidgeCV": lambda: linear_model.RidgeCV(penalties).fit(z, y)},
    )
    reference_model = timing.reference_output
    slopes = _get_scaled_slopes(timing.lrdash_output.at(reference_model.alpha_))
    error = compute_relative_error(slopes, reference_model.coef_)
    validation = "leave-one-out" if fold_count == len(frame) else f"{fold_count} folds"
    label = f"Ridge, {validation}, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=1e-8)


def compare_l1_with_sklearn(frame: pd.DataFrame, method: Method) -> Comparison:
    """Compare `method`, a `Lasso` or an `ElasticNet`, with scikit-learn on `frame`.

    The libraries use different folds, so the fitted values are compared at scikit-learn's penalty.
    """
    frame = _scale_target(frame)
    z, y = _standardize_predictors(frame)
    penalties = _fit_eagerly(frame, method).path.index.to_numpy()
    references: dict[str, Implementation]
    if isinstance(method, lrdash.Lasso):
        references = {
            "LassoCV": lambda: linear_model.LassoCV(alphas=penalties, cv=10).fit(z, y),
            "LassoLarsCV": lambda: linear_model.LassoLarsCV(cv=10).fit(z, y),
        }
    else:
        references = {
            "ElasticNetCV": lambda: linear_model.ElasticNetCV(alphas=penalties, cv=10).fit(z, y)
        }
    timing = time_against_references(lambda: _fit_eagerly(frame, method), references)
    reference_model = timing.reference_output
    slopes = _get_scaled_slopes(timing.lrdash_output.at(reference_model.alpha_))
    error = compute_relative_error(y.mean() + z @ slopes, reference_model.predict(z))
    label = f"{method.title}, 10 folds, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=0.03)


def compare_l1_with_glmnet(frame: pd.DataFrame, method: Method) -> Comparison:
    """Compare `method`, a `Lasso` or an `ElasticNet`, with R's cv.glmnet on `frame`.

    glmnet uses lrdash's penalties and its own default tolerance. On nearly collinear columns it
    stops far from the optimal coefficients, so the fitted values are compared instead.
    """
    frame = _scale_target(frame)
    z, y = _standardize_predictors(frame)
    fit = _fit_eagerly(frame, method)
    selected_index = fit.path.index.get_loc(fit.knob)
    first_log_penalty, last_log_penalty = np.log(fit.path.index[[0, -1]])
    penalties_code = f"exp(seq({first_log_penalty}, {last_log_penalty}, length.out = 100))"
    l1_ratio = getattr(method, "l1_ratio", 1)
    reference = RCall(
        package="glmnet",
        matrix=np.column_stack([y, z]),
        setup_code="x <- m[, -1]; y <- m[, 1]",
        timed_code=f"cv.glmnet(x, y, alpha = {l1_ratio}, lambda = {penalties_code})",
        output_code=f"fit$glmnet.fit$beta[, {selected_index + 1}]",
    )
    timing = time_against_references(lambda: _fit_eagerly(frame, method), {"cv.glmnet": reference})
    error = compute_relative_error(z @ fit.path.iloc[selected_index], z @ timing.reference_output)
    label = f"{method.title}, 10 folds, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=0.03)


def compare_lars(frame: pd.DataFrame) -> Comparison:
    """Time LARS on `frame` against LarsCV, and check lrdash's path against the definition.

    After every step, each active term must have the maximum absolute correlation with the
    residuals. scikit-learn's path violates this once a coefficient changes sign.
    """
    z, y = _standardize_predictors(frame)
    timing = time_against_references(
        lambda: _fit_eagerly(frame, lrdash.LARS()),
        {"LarsCV": lambda: linear_model.LarsCV(cv=10).fit(z, y)},
    )
    path = timing.lrdash_output.path.to_numpy()
    correlations = np.abs([(y - y.mean() - z @ slopes) @ z for slopes in path])
    deviations = correlations.max(axis=1, keepdims=True) - correlations
    is_active = path != 0
    error = deviations[is_active].max() / correlations.max()
    label = f"LARS, 10 folds, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=1e-8)


def _predict_on_grid(fit: Fit, frame: pd.DataFrame) -> Array:
    grid = pd.DataFrame({"x": np.linspace(frame.x.min(), frame.x.max(), LOCPOLY_GRID_SIZE)})
    return fit.predict(grid, level=None)["prediction"].to_numpy()


def compare_lwlr_curves(row_count: int) -> Comparison:
    """Compare LWLR curves at three fixed bandwidths with R's locpoly, on `row_count` points."""
    frame = make_wave_frame(row_count)
    bandwidths = (0.01, 0.03, 0.1)

    def run_lrdash() -> Array:
        fit = lrdash.fit(frame, "y", lrdash.LWLR(bandwidths[0]), scaling="none")
        return np.concatenate([_predict_on_grid(fit.at(k), frame) for k in bandwidths])

    r_code = f"sapply(c{bandwidths}, function(k) locpoly(x, y, degree = 1, bandwidth = k)$y)"
    reference = RCall("KernSmooth", frame.to_numpy(), R_UNIVARIATE_SETUP, r_code)
    timing = time_against_references(run_lrdash, {"locpoly": reference})
    error = compute_relative_error(timing.lrdash_output, timing.reference_output)
    label = f"LWLR, three curves, {row_count:,} points"
    return check_agreement(label, timing, error, tolerance=0.003)


def compare_lwlr_bandwidth_selection(row_count: int) -> Comparison:
    """Compare the tuned LWLR curve with R's plug-in selector dpill, on `row_count` points."""
    frame = make_wave_frame(row_count)
    r_code = "locpoly(x, y, degree = 1, bandwidth = dpill(x, y))$y"
    timing = time_against_references(
        lambda: _predict_on_grid(lrdash.fit(frame, "y", lrdash.LWLR()), frame),
        {"dpill + locpoly": RCall("KernSmooth", frame.to_numpy(), R_UNIVARIATE_SETUP, r_code)},
    )
    error = compute_relative_error(timing.lrdash_output, timing.reference_output)
    label = f"LWLR, choosing k, {row_count:,} points"
    return check_agreement(label, timing, error, tolerance=0.01)


def compare_lwlr_predictions(frame: pd.DataFrame, query_count: int) -> Comparison:
    """Compare LWLR with statsmodels' KernelReg, at the first `query_count` rows of `frame`."""
    z, y = _standardize_predictors(frame)
    predictor_count = z.shape[1]
    bandwidth = max(3, predictor_count**0.5)

    def run_lrdash() -> pd.Series:
        fit = lrdash.fit(frame, frame.columns[-1], lrdash.LWLR(bandwidth))
        return fit.predict(frame[:query_count], level=None)["prediction"]

    def run_statsmodels() -> Array:
        variable_types = "c" * predictor_count  # All are continuous.
        model = KernelReg(y, z, variable_types, bw=[bandwidth] * predictor_count, rng=0)
        predictions, _ = model.fit(z[:query_count])
        return predictions

    timing = time_against_references(run_lrdash, {"KernelReg": run_statsmodels})
    error = compute_relative_error(timing.lrdash_output, timing.reference_output)
    # With one predictor and many rows, lrdash bins the rows, which is approximate.
    tolerance = 1e-8 if predictor_count > 1 else 1e-4
    label = f"LWLR at {query_count:,} rows, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance)


def compare_stagewise(frame: pd.DataFrame, step_count: int) -> Comparison:
    """Compare `step_count` steps of forward stagewise on `frame` with a plain NumPy loop."""
    z, y = _standardize_predictors(frame)
    step_size = 0.001

    def run_numpy_loop() -> Array:
        slopes = np.zeros(z.shape[1])
        residuals = y - y.mean()
        for _ in range(step_count):
            correlations = residuals @ z
            j = np.abs(correlations).argmax()
            increment = step_size * np.sign(correlations[j])
            slopes[j] += increment
            residuals -= increment * z[:, j]
        return slopes

    timing = time_against_references(
        lambda: _fit_eagerly(frame, lrdash.Stagewise(step_size, step_count)),
        {"NumPy loop": run_numpy_loop},
    )
    slopes = _get_scaled_slopes(timing.lrdash_output)
    error = compute_relative_error(slopes, timing.reference_output)
    label = f"Stagewise, {step_count:,} steps, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=1e-9)


def compare_gradient_descent(frame: pd.DataFrame, step_count: int) -> Comparison:
    """Compare `step_count` steps of batch gradient descent on `frame` with a plain NumPy loop."""
    z, y = _standardize_predictors(frame)
    learning_rate = min(0.01, 1 / z.shape[1])

    def run_numpy_loop() -> Array:
        slopes = np.zeros(z.shape[1])
        centred_y = y - y.mean()
        for _ in range(step_count):
            slopes += learning_rate / len(z) * ((centred_y - z @ slopes) @ z)
        return slopes

    timing = time_against_references(
        lambda: _fit_eagerly(frame, lrdash.GradientDescent(learning_rate, step_count)),
        {"NumPy loop": run_numpy_loop},
    )
    slopes = _get_scaled_slopes(timing.lrdash_output)
    error = compute_relative_error(slopes, timing.reference_output)
    label = f"Batch descent, {step_count:,} steps, {_describe_shape(frame)}"
    return check_agreement(label, timing, error, tolerance=1e-9)
