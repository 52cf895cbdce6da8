"""LWLR predictions on several predictors and many rows, against weighted least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.utils.threads import single_threaded_blas
from tests.common import make_frame, predict_values
from tests.methods.lwlr_helpers import (
    MULTIVARIATE_DISTRIBUTIONS,
    fit_lwlr_model,
    make_nonlinear_frame,
    mark_slow_except,
)

ROW_COUNT = 50_000  # enough for the moments to be merged from several blocks and threads
QUERY_COUNT = 50
VALUE_TOLERANCE = 1e-9  # in SDs of the target
VARIANCE_TOLERANCE = 1e-8  # relative


def fit_path(frame, **options):
    return fit_lwlr_model(frame, k=1, structure="independent", **options).fitted_path


def get_predictors(frame):
    return frame.filter(like="x").to_numpy()


@single_threaded_blas  # for speed on a busy machine
def solve_weighted_least_squares(x, y, weights, queries, k):
    """Return the (queries,) local fits and their relative variances, from one SVD per query."""
    sd = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal())
    values = []
    variances = []
    for query in queries:
        z = (x - query) / sd
        squared_distances = (z**2).sum(axis=1)
        kernel = np.exp((squared_distances.min() - squared_distances) / (2 * k**2))
        sqrt_weights = np.sqrt(weights * kernel)
        design = np.column_stack([np.ones(len(z)), z])
        smoother_row = np.linalg.pinv(design * sqrt_weights[:, None])[0] * sqrt_weights
        values.append(smoother_row @ y)
        variances.append(smoother_row @ (smoother_row / weights))
    return np.array(values), np.array(variances)


def assert_fits_match_least_squares(frame, queries, k, min_compared_count):
    """Compare the fits with weights "w" at all queries where the local fit is well determined."""
    path = fit_path(frame, weights="w")
    fits = path.fit_queries(queries, np.array([k]), with_variance=True)[0]
    is_compared = fits.is_supported & (fits.leverage < 100)
    assert is_compared.sum() >= min_compared_count

    y = frame.y.to_numpy()
    expected_values, expected_variances = solve_weighted_least_squares(
        get_predictors(frame), y, frame.w.to_numpy(), queries[is_compared], k
    )
    fits = fits[is_compared]
    assert_allclose(fits.fitted_values, expected_values, rtol=0, atol=VALUE_TOLERANCE * y.std())
    assert_allclose(fits.variance, expected_variances, rtol=VARIANCE_TOLERANCE)


@pytest.mark.parametrize(
    "distribution", mark_slow_except(MULTIVARIATE_DISTRIBUTIONS, ["student_t"])
)
@pytest.mark.parametrize(
    ("term_count", "noise_sd", "log_weight_sd"),
    [
        (3, 1, 1.5),
        pytest.param(8, 0.02, 1.5, marks=pytest.mark.slow),
        pytest.param(3, 0.02, 0, marks=pytest.mark.slow),
    ],
)
def test_fitted_values_and_variances_match_weighted_least_squares(
    distribution, term_count, noise_sd, log_weight_sd
):
    frame = make_nonlinear_frame(ROW_COUNT, term_count, 0, distribution, noise_sd)
    frame["w"] = np.random.default_rng(1).lognormal(0, log_weight_sd, ROW_COUNT)
    x = get_predictors(frame)
    queries = x[:QUERY_COUNT].copy()
    queries[:3] += 2 * (queries[:3] - x.mean(axis=0))  # three times as far from the centre
    assert_fits_match_least_squares(frame, queries, k=4, min_compared_count=QUERY_COUNT)
    # At smaller bandwidths, a few queries have too few neighbours to determine a fit.
    assert_fits_match_least_squares(frame, queries, k=1, min_compared_count=QUERY_COUNT - 3)
    assert_fits_match_least_squares(frame, queries, k=0.3, min_compared_count=QUERY_COUNT - 5)


@pytest.mark.parametrize(
    "anomaly",
    mark_slow_except(
        ["sorted_rows", "rare_category", "target_outlier", "dominant_weight"], ["sorted_rows"]
    ),
)
def test_fits_match_weighted_least_squares_on_irregular_data(anomaly):
    frame = make_nonlinear_frame(ROW_COUNT, 4).assign(w=1.0)
    if anomaly == "sorted_rows":  # each block of rows then has a different nearest distance
        frame = frame.sort_values("x1", ignore_index=True)
    elif anomaly == "rare_category":
        frame["x3"] = (frame.index % 1500 == 0).astype(float)
    elif anomaly == "target_outlier":
        frame.loc[0, "y"] = 2000
    else:
        frame.loc[0, "w"] = 1e5
    queries = get_predictors(frame)[:: ROW_COUNT // QUERY_COUNT]
    assert_fits_match_least_squares(frame, queries, k=1, min_compared_count=QUERY_COUNT)


def test_public_predictions_match_least_squares_to_eleven_digits():
    frame = make_nonlinear_frame(ROW_COUNT, 3)
    x = get_predictors(frame)
    expected, _ = solve_weighted_least_squares(x, frame.y.to_numpy(), np.ones(len(x)), x[:3], k=1)
    fit = lrdash.fit(frame, "y", lrdash.LWLR(1), structure="independent")
    assert_allclose(predict_values(fit, frame[:3]), expected, rtol=1e-11)


def test_almost_linear_target_is_fitted_to_eleven_decimals():
    x = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    y = x @ [1, 2, 3] + 1e-6 * np.sin(x[:, 0])
    queries = x[:QUERY_COUNT]
    expected, _ = solve_weighted_least_squares(x, y, np.ones(len(x)), queries, k=0.5)
    fits = fit_path(make_frame(x, y)).fit_queries(queries, np.array([0.5]))[0]
    assert_allclose(fits.fitted_values, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("k", [0.5, 1, 4])
def test_fitted_values_for_charts_match_predictions_on_abalone(k):
    frame = samples.load("abalone")
    fit = lrdash.fit(frame, "rings", lrdash.LWLR(k))
    rows, fitted_values = get_fitted_model(fit).compute_fitted_values()
    expected = predict_values(fit, frame.iloc[rows[::20]])
    assert_allclose(fitted_values[::20], expected, rtol=0, atol=VALUE_TOLERANCE * frame.rings.std())


@pytest.mark.parametrize("scale", [1e-35, 1e35])
def test_fitted_values_are_scale_equivariant(scale):
    frame = make_nonlinear_frame(ROW_COUNT, 3).assign(w=1.0)
    queries = get_predictors(frame)[:QUERY_COUNT]
    original_path = fit_path(frame, weights="w", scaling="none")
    rescaled_path = fit_path(frame * scale, weights="w", scaling="none")
    expected = original_path.fit_queries(queries, np.ones(1)).fitted_values
    actual = rescaled_path.fit_queries(queries * scale, np.array([scale])).fitted_values
    assert_allclose(actual / scale, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("row_count", "query_count"), [(500, 9), (ROW_COUNT, QUERY_COUNT)])
def test_distant_queries_do_not_change_other_fits_in_batch(row_count, query_count):
    frame = make_nonlinear_frame(row_count, 3)
    path = fit_path(frame)
    queries = get_predictors(frame)[:query_count]
    distant_queries = [[30, 0, 0], [1e9, 1e9, 1e9], [1e100, 0, 0]]
    bandwidths = np.array([1, 0.5])
    expected = path.fit_queries(queries, bandwidths).fitted_values
    actual = path.fit_queries(np.vstack([queries, distant_queries]), bandwidths).fitted_values
    assert_allclose(actual[:, :query_count], expected, rtol=1e-10)
