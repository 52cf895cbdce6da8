"""Sampled validation of LWLR, for several predictors and many rows, against exact fits."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inspection.diagnostics import diagnose_residuals
from lrdash.analysis.model_selection import comparison
from lrdash.report.charts.diagnostics import plot_residual_diagnostics
from lrdash.report.charts.scatter import plot_predicted_against_actual
from tests.common import make_regression_frame
from tests.methods.lwlr_helpers import (
    MULTIVARIATE_DISTRIBUTIONS,
    compute_true_response,
    fit_lwlr_model,
    make_nonlinear_frame,
    mark_slow_except,
)


def plot_residuals_against_fitted(model):
    return plot_residual_diagnostics(model.design, diagnose_residuals(model))[0]


@pytest.mark.parametrize("distribution", mark_slow_except(MULTIVARIATE_DISTRIBUTIONS, ["normal"]))
@settings(max_examples=3)
@given(
    seed=st.integers(0, 2**32),
    term_count=st.sampled_from([2, 5, 12]),
    log_weight_sd=st.sampled_from([0, 1.5]),
    intercept=st.booleans(),
)
def test_sampling_training_rows_adds_under_2_percent_to_mse(
    distribution, seed, term_count, log_weight_sd, intercept
):
    frame = make_nonlinear_frame(40_000, term_count, seed, distribution)
    frame["w"] = np.random.default_rng(seed).lognormal(0, log_weight_sd, len(frame))
    if distribution == "large_offset":
        intercept = True
    path = fit_lwlr_model(
        frame, k=1, weights="w", holdout=0.005, intercept=intercept, structure="independent"
    ).fitted_path
    design = path.design
    test_rows = design.test_rows

    exact = path.fit_queries(design.encode_rows(test_rows), path.tuning_values)
    sampled = path.make_sampled_predictor().fit_rows(test_rows, path.tuning_values, path.subset)

    # Each array has one value per bandwidth.
    exact_mse = ((exact.fitted_values - design.y[test_rows]) ** 2).mean(axis=1)
    added_mse = ((sampled.fitted_values - exact.fitted_values) ** 2).mean(axis=1)
    exact_supported_fraction = exact.is_supported.mean(axis=1)
    sampled_supported_fraction = sampled.is_supported.mean(axis=1)
    is_usable = exact_supported_fraction > 0.99
    assert is_usable.any()
    assert (added_mse[is_usable] < 0.02 * exact_mse[is_usable]).all()
    assert np.abs(sampled_supported_fraction - exact_supported_fraction).max() < 0.011


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-80, 1e80])
def test_validation_curve_is_scale_equivariant(scale):
    frame = make_nonlinear_frame(20_000, 4)
    original_mse = lrdash.fit(frame, "y", lrdash.LWLR(), scaling="none").cv.mse
    rescaled_mse = lrdash.fit(frame * scale, "y", lrdash.LWLR(), scaling="none").cv.mse
    assert_allclose(rescaled_mse[:6] / scale**2, original_mse[:6], rtol=1e-3)


@pytest.mark.parametrize(
    "structure",
    mark_slow_except(["independent", lrdash.Groups("group"), lrdash.Time("x1")], ["independent"]),
    ids=str,
)
def test_sampled_validation_of_all_rows_matches_exact_cross_validation(structure):
    frame = make_nonlinear_frame(4000, 2)
    # A row's nearest neighbours are in its group, so leakage between folds would change the score.
    frame["group"] = (frame.x2 * 8).round().astype(str)
    options = {"structure": structure, "predictors": ["x1", "x2"], "folds": 5}
    exact_fit = lrdash.fit(frame, "y", lrdash.LWLR(), **options)
    # Scores are lazy, so compute them before the limits are patched.
    expected_rmse = exact_fit.scores.rmse
    expected_mse = exact_fit.cv.mse.iloc[:6]

    with mock.patch.multiple(
        "lrdash.analysis.models.local", MAX_EXACT_MULTIPLICATIONS=1, MIN_SCORED_ROWS=len(frame)
    ):
        fit = lrdash.fit(frame, "y", lrdash.LWLR(exact_fit.knob), **options)
        assert get_fitted_model(fit).validated_path.sampled_validation
        assert_allclose(fit.cv.mse[expected_mse.index], expected_mse, rtol=0.02)
        assert_allclose(fit.scores.rmse, expected_rmse, rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term_count", "distribution"), [(2, "normal"), (5, "normal"), (5, "uniform"), (9, "uniform")]
)
def test_bandwidth_selected_from_sample_is_within_1_percent_of_optimal_mse(
    term_count, distribution
):
    noise_sd = 1
    frame = make_nonlinear_frame(50_000, term_count, 1, distribution, noise_sd)
    model = fit_lwlr_model(frame)
    path = model.fitted_path
    test_x = MULTIVARIATE_DISTRIBUTIONS[distribution](np.random.default_rng(2), (1500, term_count))
    predictions = path.fit_queries(test_x, path.tuning_values).fitted_values
    true_mse = np.mean((predictions - compute_true_response(test_x)) ** 2, axis=1) + noise_sd**2
    assert true_mse[model.index] < 1.01 * true_mse.min()
    assert model.cv_table.mse.iloc[model.index] == pytest.approx(true_mse[model.index], rel=0.15)


def test_sampled_mse_at_large_bandwidth_matches_ols_and_has_sampling_note():
    frame = make_regression_frame(row_count=30_000, term_count=6)
    fit = lrdash.fit(frame, "y", lrdash.LWLR(50), grid=[50])
    ols_fit = lrdash.fit(frame, "y", lrdash.OLS())
    assert "seeded sample" in fit.notes[0]
    assert fit.cv.mse[50] == pytest.approx(ols_fit.cv.mse[0], rel=1e-3)


def test_all_scores_are_consistent_with_one_reported_sample():
    frame = make_nonlinear_frame(30_000, 4)
    fit = lrdash.fit(frame, "y", lrdash.LWLR(), holdout=0.2)
    model = get_fitted_model(fit)
    sample_size = len(model.out_of_fold.rows)
    assert sample_size >= 1000
    assert f"sample of {sample_size:,} of the 24,000 rows" in " ".join(fit.notes)

    single_bandwidth_fit = lrdash.fit(frame, "y", lrdash.LWLR(), holdout=0.2, grid=[fit.knob])
    assert_allclose(single_bandwidth_fit.scores, fit.scores)

    cv_rmse = fit.scores.rmse["cross-validation"]
    assert fit.scores.rmse["training"] < cv_rmse
    assert comparison.score_nested(model).rmse == pytest.approx(cv_rmse, rel=0.01)

    test_rows = model.design.test_rows
    test_errors = model.fitted_path.predict_rows(test_rows, model.index) - model.design.y[test_rows]
    assert model.test_rmse == pytest.approx(np.sqrt(np.mean(test_errors**2)), rel=0.05)


@pytest.mark.slow
def test_scores_are_not_nan_with_missing_values_and_extreme_held_out_row():
    frame = make_nonlinear_frame(20_000, 4)
    frame.loc[::7, "x2"] = np.nan
    frame.loc[19_999, "x1"] = 1e60
    frame["is_held_out"] = (frame.index >= 19_000).astype(int)
    fit = lrdash.fit(
        frame,
        "y",
        lrdash.LWLR(),
        predictors=["x1", "x2", "x3", "x4"],
        missing="fill",
        holdout_where=[("is_held_out", "==", 1)],
    )
    assert pd.notna(fit.scores).all(axis=None)


@pytest.mark.slow
def test_chart_caption_mentions_extremes_only_if_every_row_was_fitted():
    frame = make_nonlinear_frame(40_000, 3)
    ols_model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    assert "with the extremes" in plot_residuals_against_fitted(ols_model).to_json()

    lwlr_model = fit_lwlr_model(frame, k=1)
    for plot in (plot_residuals_against_fitted, plot_predicted_against_actual):
        figure_json = plot(lwlr_model).to_json()
        assert "of 40,000 rows: a sample" in figure_json
        assert "extremes" not in figure_json
