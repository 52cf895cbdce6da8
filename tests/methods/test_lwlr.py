"""LWLR against its definition, and its binned approximations for one predictor."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.methods.lwlr.bin_edges import fit_bin_edges
from lrdash.methods.lwlr.binned_scoring import FoldBins
from lrdash.methods.lwlr.bins import bin_rows
from lrdash.utils.threads import single_threaded_blas
from tests.common import make_frame, make_regression_frame, predict_values, standardize_frame
from tests.methods.lwlr_helpers import fit_lwlr_model, mark_slow_except

# Functions that draw one predictor, by name.
BASIC_DISTRIBUTIONS = {
    "uniform": lambda rng, size: rng.uniform(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1.5, size),
    "disjoint_intervals": lambda rng, size: rng.uniform(size=size) + 2 * rng.integers(0, 3, size),
    "outliers": lambda rng, size: np.append(rng.normal(size=size - 3), [1e3, 1e6, -1e5]),
    "clusters": lambda rng, size: rng.integers(0, 12, size) + 0.01 * rng.normal(size=size),
}
DISTRIBUTIONS = BASIC_DISTRIBUTIONS | {
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "pareto": lambda rng, size: rng.pareto(0.7, size),
    "ties": lambda rng, size: rng.lognormal(0, 2, size).round(1),
}


@single_threaded_blas  # for speed on a busy machine
def compute_smoother_row(z, query, k, weights=1.0):
    """Return the (rows,) vector whose product with y is the local linear fit at `query`."""
    squared_distances = ((z - query) ** 2).sum(axis=1)
    kernel = np.exp(-(squared_distances - squared_distances.min()) / (2 * k * k))
    sqrt_weights = np.sqrt(weights * kernel)
    is_near = sqrt_weights > 1e-12
    design = np.column_stack([np.ones(is_near.sum()), (z[is_near] - query) / k])
    pseudoinverse = np.linalg.pinv(design * sqrt_weights[is_near, None])
    smoother_row = np.zeros(len(z))
    smoother_row[is_near] = pseudoinverse[0] * sqrt_weights[is_near]
    return smoother_row


def disable_binned_scoring():
    return mock.patch("lrdash.analysis.models.local_scoring.MIN_BINNED_ROWS", np.inf)


@pytest.mark.parametrize(("row_count", "term_count"), [(80, 1), (80, 3), (5000, 3)])
def test_fitted_value_variance_and_leverage_match_smoother_matrix(row_count, term_count):
    k = 0.8
    frame = make_regression_frame(row_count=row_count, term_count=term_count)
    z, _ = standardize_frame(frame)
    smoother_matrix = np.array([compute_smoother_row(z, query, k) for query in z[:30]])

    path = fit_lwlr_model(frame, k).fitted_path
    queries = frame.drop(columns="y").to_numpy()[:30]
    fits = path.fit_queries(queries, np.array([k]), with_variance=True)[0]
    assert_allclose(fits.fitted_values, smoother_matrix @ frame.y, atol=1e-9)
    assert_allclose(fits.variance, (smoother_matrix**2).sum(axis=1), rtol=1e-8)
    assert_allclose(fits.leverage, smoother_matrix.diagonal(), rtol=1e-8)


@pytest.mark.parametrize(
    "distribution", mark_slow_except(BASIC_DISTRIBUTIONS, ["lognormal", "outliers"])
)
@pytest.mark.parametrize("k", [0.01, 0.1, 2.0])
def test_binned_predictions_are_within_1e_4_sd_of_weighted_least_squares(distribution, k):
    rng = np.random.default_rng(1)
    x = DISTRIBUTIONS[distribution](rng, 30_000)
    y = np.sin(9 * x) + 0.3 * rng.normal(size=len(x))
    weights = rng.uniform(0.5, 2, len(x))
    frame = make_frame(x, y).assign(w=weights)
    fit = lrdash.fit(frame, "y", lrdash.LWLR(k), scaling="none", weights="w")

    grid = np.linspace(*np.quantile(x, [0.001, 0.999]), 40)
    queries = np.concatenate([grid, x[-20:], np.sort(x)[-10:]])
    expected = np.array([compute_smoother_row(x[:, None], q, k, weights) @ y for q in queries])
    # The local line is not determined at a query with at most one row nearby.
    has_neighbours = np.array([(np.abs(x - query) < 6 * k).sum() > 1 for query in queries])

    # The number of queries determines whether they are interpolated or fitted individually.
    for batch in (queries, np.append(queries, x)):
        actual = predict_values(fit, pd.DataFrame({"x1": batch}))[: len(queries)]
        assert np.abs(actual - expected)[has_neighbours].max() < 1e-4 * frame.y.std()


@pytest.mark.parametrize("distribution", mark_slow_except(DISTRIBUTIONS, ["disjoint_intervals"]))
@settings(max_examples=4)
@given(
    seed=st.integers(0, 2**32),
    log_weight_sd=st.sampled_from([0, 1, 4, 10]),
    noise_sd=st.sampled_from([0, 0.2]),
)
def test_binned_fits_match_exact_fits_at_every_row_and_bandwidth(
    distribution, seed, log_weight_sd, noise_sd
):
    rng = np.random.default_rng(seed)
    x = DISTRIBUTIONS[distribution](rng, 1200)
    y = np.arcsinh(x) + noise_sd * rng.normal(size=len(x))
    frame = make_frame(x, y).assign(w=rng.lognormal(0, log_weight_sd, len(x)))
    # The held-out rows provide queries that lie between the training rows.
    path = fit_lwlr_model(frame, weights="w", holdout=0.1, structure="independent").fitted_path

    binned = path.fit_queries(x[:, None], path.tuning_values)
    with mock.patch("lrdash.methods.lwlr.univariate.MAX_EXACT_ROWS", np.inf):
        exact = path.fit_queries(x[:, None], path.tuning_values)
    assert np.abs(binned.fitted_values - exact.fitted_values).max() < 1e-4 * y.std()
    assert (binned.is_supported == exact.is_supported).all()


@pytest.mark.parametrize(
    "distribution", ["lognormal", pytest.param("cauchy", marks=pytest.mark.slow)]
)
def test_default_fit_is_accurate_on_heavy_tailed_predictor(distribution):
    row_count = 20_000
    rng = np.random.default_rng(3)
    if distribution == "lognormal":
        x = np.exp(1.5 * rng.standard_normal(row_count))
        true_response = np.log(x)
    else:
        x = rng.standard_cauchy(row_count)
        true_response = np.arctan(x)
    frame = make_frame(x, true_response + 0.2 * rng.standard_normal(row_count))
    fit = lrdash.fit(frame, "y", lrdash.LWLR())
    assert fit.scores.r2["training"] > 0.95
    assert np.abs(predict_values(fit, frame) - true_response).max() < 3


def test_prediction_far_from_training_rows_has_extrapolation_note():
    frame = make_frame([0, 0.01, 0.02, 10, 10.5, 11], [0, 0.3, 0.5, 2, 2, 2])
    fit = lrdash.fit(frame, "y", lrdash.LWLR(0.5), scaling="none")
    near_note, far_note = fit.predict(pd.DataFrame({"x1": [0.01, 2]})).note
    assert "may be unreliable" not in near_note
    assert "may be unreliable" in far_note


def test_too_small_bandwidth_gives_nan_prediction_and_note():
    x = np.arange(20.0)
    fit = lrdash.fit(make_frame(x, np.sin(x)), "y", lrdash.LWLR(0.01), scaling="none")
    result = fit.predict(pd.DataFrame({"x1": [3.0, 3.3]}))
    assert result.prediction[0] == pytest.approx(np.sin(3))
    assert np.isnan(result.prediction[1])
    assert "too small" in result.note[1]
    assert "too small" in fit.notes[0]


@pytest.mark.parametrize("distribution", mark_slow_except(DISTRIBUTIONS, ["uniform"]))
@settings(max_examples=2)
@given(
    seed=st.integers(0, 2**32),
    log_weight_sd=st.sampled_from([0, 0.7]),
    noise_sd=st.sampled_from([0, 0.2]),
    is_time_series=st.booleans(),
)
def test_binned_validation_curve_matches_row_by_row_scoring(
    distribution, seed, log_weight_sd, noise_sd, is_time_series
):
    rng = np.random.default_rng(seed)
    x = DISTRIBUTIONS[distribution](rng, 10_000)
    y = np.sin(5 * np.arcsinh(x)) + noise_sd * rng.normal(size=len(x))
    frame = make_frame(x, y).assign(w=rng.lognormal(0, log_weight_sd, len(x)))
    structure = lrdash.Time("x1") if is_time_series and distribution == "uniform" else "independent"
    options = {"weights": "w", "folds": 3, "structure": structure}

    binned = fit_lwlr_model(frame, **options).validated_path.curve
    with disable_binned_scoring():
        exact = fit_lwlr_model(frame, **options).validated_path.curve
    assert_allclose(np.sqrt(binned.mse), np.sqrt(exact.mse), rtol=1e-3, atol=1e-4 * y.std())
    # An isolated row supports queries within 10⁻⁵ SD. The bins use the SD of all folds, and exact
    # scoring uses that of the training folds, so a few queries can be classified differently.
    assert_allclose(binned.unsupported_fraction, exact.unsupported_fraction, atol=1e-3)


def test_high_frequency_target_is_scored_from_bins_with_no_row_by_row_fallback():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=30_000)
    frame = make_frame(x, np.sin(170 * x) + 0.1 * rng.normal(size=len(x)))
    options = {"grid": [1 / 32], "folds": 3}
    score_by_bins = FoldBins._score_by_bins
    unscored_bin_counts = []

    def record_unscored_bins(*arguments):
        explained_squares, is_unscored = score_by_bins(*arguments)
        unscored_bin_counts.append(is_unscored.sum())
        return explained_squares, is_unscored

    with mock.patch.object(FoldBins, "_score_by_bins", record_unscored_bins):
        binned_mse = lrdash.fit(frame, "y", lrdash.LWLR(), **options).cv.mse
    with disable_binned_scoring():
        exact_mse = lrdash.fit(frame, "y", lrdash.LWLR(), **options).cv.mse
    assert set(unscored_bin_counts) == {0}
    assert_allclose(np.sqrt(binned_mse), np.sqrt(exact_mse), rtol=1e-3)


def test_bandwidth_selected_from_bins_is_within_1_percent_of_optimal_mse():
    noise_sd = 0.5
    rng = np.random.default_rng(5)
    x = rng.normal(size=200_000)
    test_x = rng.normal(size=5000)
    model = fit_lwlr_model(make_frame(x, np.sin(4 * x) + rng.normal(0, noise_sd, len(x))))
    path = model.fitted_path
    predictions = path.fit_queries(test_x[:, None], path.tuning_values).fitted_values
    true_mse = np.mean((predictions - np.sin(4 * test_x)) ** 2, axis=1) + noise_sd**2
    assert true_mse[model.index] < 1.01 * true_mse.min()


@pytest.mark.parametrize("bandwidths", [[0.13, 0.2], [0.5, 4], [300]])
@given(seed=st.integers(0, 2**32))
def test_convolution_at_bin_edges_matches_pointwise_fits(bandwidths, seed):
    bin_width = 1 / 32
    cutoff = 8.5
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=3000), rng.normal(40, 0.3, 300))
    y = np.sin(x) + rng.normal(size=len(x))
    weights = rng.random(len(x))
    bins = bin_rows(x, y, weights, bin_width)
    edge_keys = np.unique(rng.choice(bins.keys, 40) + rng.integers(-2, 4, 40))

    fits_by_bandwidth = fit_bin_edges(bins, edge_keys, np.array(bandwidths), cutoff)
    for k, actual in zip(bandwidths, fits_by_bandwidth, strict=True):
        refinement = int(np.clip(2 * k, 1, 16))
        expected = bins.fit_points(edge_keys * bin_width, k, cutoff, refinement=refinement)
        is_supported = actual.is_supported
        assert (is_supported == expected.is_supported).all()
        assert is_supported.any()
        assert_allclose(
            actual.fitted_values[is_supported], expected.fitted_values[is_supported], atol=1e-7
        )
