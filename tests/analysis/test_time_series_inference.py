"""AR(1) standard errors, the choice between them and Newey–West, and spurious regression."""

import io
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from scipy.signal import lfilter

import lrdash
from lrdash import OLS, Time
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.inference import unit_roots
from lrdash.analysis.inference.error_models import ErrorFilter, ErrorModel
from lrdash.readers.table import Table
from lrdash.report.exports.predictions import TrainingRowPredictor
from lrdash.report.exports.workbook import build_workbook
from tests.common import fill_workbook, predict_values, read_numeric_column
from tests.simulate import compute_rejection_rate, simulate_time_series
from tests.ui.app import AppDriver


def simulate_persistent_pair(seed, rows, correlation, slope=0.0):
    """Return a series whose x and noise are independent, and have the same autocorrelation."""
    frame = simulate_time_series(seed, rows, correlation)
    x = simulate_time_series(seed + 10_000, rows, correlation).y
    return frame.assign(x=x, y=frame.y + slope * x)


def integrate_half_width(frame):
    """Return the 95% half-width for x, averaging over ρ with dense matrices."""
    x = sm.add_constant(frame.x).to_numpy()
    row_count = len(x)
    df = row_count - 2
    slope_weights = np.linalg.pinv(x)[1]
    log_densities = []
    std_errors = []
    for rho in np.tanh(np.linspace(-4, 7, 400)):
        covariance = linalg.toeplitz(rho ** np.arange(row_count))
        gls = sm.GLS(frame.y, x, sigma=covariance).fit()
        information = x.T @ np.linalg.solve(covariance, x)
        log_determinant = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        log_prior = np.log(1 - rho**2) / 2  # the Jeffreys prior, as a density of atanh(ρ)
        log_densities.append(log_prior - (log_determinant + df * np.log(gls.ssr)) / 2)
        std_errors.append(np.sqrt(gls.scale * slope_weights @ covariance @ slope_weights))
    weights = np.exp(log_densities - np.max(log_densities))

    def compute_excess_p_value(half_width):
        return (
            np.average(2 * stats.t.sf(half_width / np.array(std_errors), df), weights=weights)
            - 0.05
        )

    return optimize.brentq(compute_excess_p_value, 0, 100)


@pytest.mark.parametrize("correlation", [0.5, 0.95])
def test_ar1_interval_matches_numerical_integration(correlation):
    frame = simulate_persistent_pair(1, 40, correlation)
    shuffled = frame.sample(frac=1, random_state=0)
    fit = lrdash.fit(shuffled, "y", OLS("ar1"), predictors=["x"], structure=Time("date"))
    row = fit.coefficients.loc["x"]
    assert row.estimate == pytest.approx(np.polyfit(frame.x, frame.y, 1)[0])
    assert row.upper - row.estimate == pytest.approx(integrate_half_width(frame), rel=0.01)


def test_ar1_errors_are_unchanged_by_duplicating_the_rows_of_each_period():
    frame = simulate_time_series(0, 40)
    fits = [
        lrdash.fit(rows, "y", OLS("ar1"), predictors=["x"], structure=Time("date"))
        for rows in (frame, pd.concat([frame] * 3, ignore_index=True))
    ]
    assert_allclose(fits[0].coefficients.std_error, fits[1].coefficients.std_error)


def test_default_is_newey_west_if_variance_depends_on_predictor():
    frame = simulate_time_series(0, 300, correlation=0.3)
    assert lrdash.fit(frame, "y", OLS()).errors == "ar1"
    assert lrdash.fit(frame.assign(y=frame.y * frame.x.abs()), "y", OLS()).errors == "hac"


@pytest.mark.parametrize("error_filter", [ErrorFilter(theta=-0.5), ErrorFilter(phi=0.7, lag=4)])
def test_error_model_matches_dense_covariance(error_filter):
    theta, phi, lag = error_filter
    whitening = np.eye(12) - phi * np.eye(12, k=-lag)
    whitening[:lag] *= np.sqrt(1 - phi**2)
    filter_matrix = np.linalg.solve(whitening, np.eye(12) + theta * np.eye(12, k=-1))
    covariance = filter_matrix @ linalg.toeplitz(0.6 ** np.arange(12)) @ filter_matrix.T
    q = np.random.default_rng(0).normal(size=(12, 2))
    meat = ErrorModel(error_filter, rho=0.6, variance=1 - 0.6**2).compute_meat(q)
    assert_allclose(meat, q.T @ covariance @ q)
    assert_allclose(error_filter.whiten_columns(filter_matrix @ q), q)


def simulate_arma_pair(seed, rows, ar_polynomial, ma_polynomial):
    """Return a series whose x is autoregressive, and whose y is independent ARMA noise."""
    innovations = np.random.default_rng(seed).normal(size=(2, rows + 300))
    return simulate_time_series(seed, rows).assign(
        x=lfilter([1], ar_polynomial, innovations[0])[300:],
        y=lfilter(ma_polynomial, ar_polynomial, innovations[1])[300:],
    )


ARMA_DESIGNS = [
    (200, [1, -0.9], [1, -0.6]),
    (120, [1, 0, 0, 0, -0.7], [1]),
    (100, [1, -0.3, -0.5], [1]),
]


@pytest.mark.parametrize("design", ARMA_DESIGNS)
def test_default_is_arma_if_errors_are_far_from_ar1(design):
    fit = lrdash.fit(simulate_arma_pair(0, *design), "y", OLS(), predictors=["x"])
    assert fit.errors == "arma"


@pytest.mark.slow
@pytest.mark.parametrize("design", ARMA_DESIGNS)
def test_type_i_error_rate_with_arma_errors_does_not_exceed_8_percent(design):
    frames = (simulate_arma_pair(seed, *design) for seed in range(200))
    assert compute_rejection_rate(frames, predictors=["x"]) <= 0.08


def test_note_on_random_walks_gives_the_fit_in_differences():
    frame = simulate_persistent_pair(0, 100, correlation=1)
    steps = frame[["x", "y"]].diff()[1:]
    reference = sm.OLS(steps.y, sm.add_constant(steps.x)).fit()
    numbers = (reference.params.x, *reference.conf_int().loc["x"])
    expected = "{:.4g} ({:.4g} to {:.4g}) for x".format(*numbers).replace("-", "−")
    (note,) = [note for note in lrdash.fit(frame, "y", OLS()).notes if "random walks" in note]
    assert expected in note


def test_notes_and_findings_share_one_fit_in_differences():
    fit = lrdash.fit(simulate_persistent_pair(0, 100, correlation=1), "y", OLS())
    with mock.patch.object(
        unit_roots, "_fit_differences", wraps=unit_roots._fit_differences
    ) as spy:
        assert any("random walks" in note for note in fit.notes)
        assert any("random walks" in finding for finding in fit.findings)
    assert spy.call_count == 1


def test_page_refits_random_walks_in_differences_and_can_use_the_result():
    frame = simulate_persistent_pair(0, 100, correlation=1)
    app = AppDriver("ols").upload_frame("a.csv", frame[::-1]).open_tab("view", "diagnostics")
    assert "random walks" in app.get_text()
    app.click_button("Fit the differences")
    assert "random walks" not in app.get_text()
    app.open_tab("view", "coefficients")
    slope = np.polyfit(np.diff(frame.x), np.diff(frame.y), 1)[0]
    assert app.get_table().estimate["change in x"] == pytest.approx(slope)
    for tab in ("fit", "effects", "downloads"):
        assert not app.open_tab("view", tab).get_errors()
    assert not app.open_page("data").get_errors()
    assert "Predicted change in y" in app.open_page("predict").get_metrics()


def test_difference_is_saved_and_exported(recalculate):
    frame = simulate_time_series(0, 30)
    derived = {"dy": lrdash.Difference("y"), "dx": lrdash.Difference("x")}
    fit = lrdash.fit(frame, "dy", OLS(), predictors=["dx"], derived=derived)
    new_rows = pd.DataFrame({"dx": frame.x.diff()})
    expected = np.polyval(np.polyfit(np.diff(frame.x), np.diff(frame.y), 1), new_rows.dx)

    lrdash.save(file := io.BytesIO(), frame, {"base": fit})
    assert_allclose(predict_values(lrdash.load(file).fits["base"], new_rows), expected)
    model = get_fitted_model(fit)
    assert_allclose(
        TrainingRowPredictor(model).predict_batch(frame, slice(None)).prediction, expected
    )
    filled, prediction_column = fill_workbook(build_workbook(model, Table(frame)), new_rows)
    (sheet,) = recalculate(filled)
    assert_allclose(read_numeric_column(sheet, prediction_column), expected)


def test_cointegrated_and_stationary_series_get_no_note_on_random_walks():
    walks = simulate_persistent_pair(0, 100, correlation=1)
    cointegrated = walks.assign(y=walks.x + simulate_time_series(1, 100, 0.3).y)
    for frame in (cointegrated, simulate_time_series(0)):
        assert not any("random walks" in note for note in lrdash.fit(frame, "y", OLS()).notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "correlation", "max_rate"),
    [(30, 0, 0.08), (30, 0.7, 0.08), (200, 0.7, 0.08), (100, 0.95, 0.08), (100, 1, 0.15)],
)
def test_type_i_error_rate_on_autocorrelated_series(rows, correlation, max_rate):
    frames = (simulate_persistent_pair(seed, rows, correlation) for seed in range(300))
    assert compute_rejection_rate(frames, predictors=["x"]) <= max_rate


@pytest.mark.slow
def test_type_i_error_rate_with_several_rows_per_period_does_not_exceed_8_percent():
    def simulate_replicates(seed):
        frame = pd.concat([simulate_persistent_pair(seed, 30, 0.7)] * 5, ignore_index=True)
        return frame.assign(y=frame.y + np.random.default_rng([seed, 1]).normal(size=len(frame)))

    assert compute_rejection_rate(map(simulate_replicates, range(300)), predictors=["x"]) <= 0.08


@pytest.mark.slow
def test_type_i_error_rate_for_a_trend_does_not_exceed_8_percent():
    frames = (simulate_time_series(seed, 50).assign(x=range(50)) for seed in range(300))
    assert compute_rejection_rate(frames, predictors=["x"]) <= 0.08


@pytest.mark.slow
def test_power_on_mildly_correlated_series_is_close_to_that_of_classical_test():
    frames = [simulate_persistent_pair(seed, 100, 0.3, slope=0.35) for seed in range(200)]
    classical_power = compute_rejection_rate(frames, predictors=["x"], structure="independent")
    assert classical_power > 0.8
    assert compute_rejection_rate(frames, predictors=["x"]) >= classical_power - 0.1
