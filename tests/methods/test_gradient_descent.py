"""Gradient descent: its iterates, its default learning rates, and its notes on convergence."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from tests.common import get_scaled_coefficients, make_regression_frame, standardize_frame


def fit_descent(frame, scaling="sd", **parameters):
    return lrdash.fit(frame, "y", lrdash.GradientDescent(**parameters), scaling=scaling)


def compute_ols_coefficients(frame):
    return get_scaled_coefficients(lrdash.fit(frame, "y", lrdash.OLS()))


@pytest.mark.parametrize("batch_size", [None, 1, 7, 50])
@pytest.mark.parametrize("decay", [False, True])
def test_path_matches_reference_loop(batch_size, decay):
    step_count = 300
    frame = make_regression_frame()
    z, y = standardize_frame(frame)
    rng = np.random.default_rng(5)
    shuffled_rows = np.concatenate([rng.permutation(len(y)) for _ in range(step_count)])

    expected_path = [np.zeros(4)]
    for step in range(step_count):
        if batch_size is None:
            rows = np.arange(len(y))
        else:
            rows = shuffled_rows[step * batch_size : (step + 1) * batch_size]
        rate = 0.05 / (step + 1) + 0.01 if decay else 0.05
        coefficients = expected_path[-1]
        residuals = y[rows] - z[rows] @ coefficients
        expected_path.append(coefficients + rate * z[rows].T @ residuals / len(rows))

    fit = fit_descent(
        frame, rate=0.05, steps=step_count, decay=decay, floor=0.01, batch_size=batch_size, seed=5
    )
    assert_allclose(fit.path, expected_path, atol=1e-10)


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("decay", [False, True])
def test_mini_batch_descent_at_default_rate_is_within_2_percent_of_ols_mse(batch_size, decay):
    frame = make_regression_frame(row_count=300)
    model = get_fitted_model(fit_descent(frame, decay=decay, batch_size=batch_size))
    ols_model = get_fitted_model(lrdash.fit(frame, "y", lrdash.OLS()))
    final_mse = model.validated_path.training_mse[-1]
    ols_mse = ols_model.validated_path.training_mse[0]
    assert final_mse < 1.02 * ols_mse


def test_descent_converges_below_max_stable_rate_and_diverges_above_it():
    frame = make_regression_frame()
    z, _ = standardize_frame(frame)
    max_eigenvalue = np.linalg.eigvalsh(z.T @ z / len(z))[-1]
    max_stable_rate = 2 / max_eigenvalue

    stable_fit = fit_descent(frame, rate=0.99 * max_stable_rate)
    assert not stable_fit.notes
    assert_allclose(get_scaled_coefficients(stable_fit), compute_ols_coefficients(frame))

    for rate in (1.01 * max_stable_rate, 1e3, 1e200):
        divergent_fit = fit_descent(frame, rate=rate, steps=5000)
        note = divergent_fit.notes[0]
        assert "diverged" in note
        assert f"largest stable rate for this data is {max_stable_rate:.4g}" in note
        assert np.isfinite(divergent_fit.path).all(axis=None)
        assert np.isfinite(divergent_fit.cv).all(axis=None)


def test_too_few_steps_give_non_convergence_note():
    fit = fit_descent(make_regression_frame(), steps=2)
    assert "not converged" in fit.notes[0]


def test_divergence_note_identifies_rate_at_stability_limit_or_excessive_floor():
    # With one standardized term, the stability limit is exactly 2.
    fit_at_limit = fit_descent(make_regression_frame(term_count=1), rate=2)
    assert "rate 2 is too high. It must be below 2: try 1." in fit_at_limit.notes[0]

    high_floor_fit = fit_descent(make_regression_frame(), decay=True, floor=5)
    assert "the lowest rate a = 5 is too high" in high_floor_fit.notes[0]


@pytest.mark.parametrize("rate", [10, 50, 200])
def test_decaying_rate_that_starts_unstable_converges_with_no_note(rate):
    frame = make_regression_frame(term_count=1)
    fit = fit_descent(frame, rate=rate, decay=True)
    assert fit.notes == ()
    assert_allclose(get_scaled_coefficients(fit), compute_ols_coefficients(frame), rtol=1e-8)


@given(
    seed=st.integers(0, 99),
    correlation=st.sampled_from([0, 0.9, 1 - 1e-9]),
    scaling=st.sampled_from(["sd", "none"]),
    parameters=st.fixed_dictionaries(
        {
            "rate": st.sampled_from([None, 1e-9, 0.01, 3, 1e4]),
            "steps": st.sampled_from([None, 5, 300]),
            "decay": st.booleans(),
            "floor": st.sampled_from([None, 0, 9]),
            "batch_size": st.sampled_from([None, None, 16]),
        }
    ),
)
def test_applying_recommended_settings_leads_to_convergence(seed, correlation, scaling, parameters):
    frame = make_regression_frame(seed, correlation=correlation)
    if seed % 2:
        frame["x1"] *= 1e5

    # Apply each recommended rate. No type of note may occur twice.
    seen_templates = set()
    while True:
        notes = fit_descent(frame, scaling, **parameters).notes
        if not notes:
            return
        note = notes[0]
        template = re.sub(r"[\d.,e+−%-]+", "", note)
        assert template not in seen_templates, note
        seen_templates.add(template)
        rate_match = re.search(r"[Tt]ry (\S+)\.$", note)
        if not rate_match:
            break
        parameter_name = "floor" if "lowest rate" in note else "rate"
        parameters[parameter_name] = float(rate_match[1])

    # Any other recommendation must converge with no further change.
    steps_match = re.search(
        r"(?:rate of (?P<rate>\S+) )?gets there in (?P<steps>[\d,]+) steps", note
    )
    if steps_match:
        if steps_match["rate"]:  # full-batch descent at a constant rate
            parameters = {"rate": float(steps_match["rate"])}
        parameters["steps"] = int(steps_match["steps"].replace(",", ""))
        assert not fit_descent(frame, scaling, **parameters).notes
    elif "Scale" in note:
        assert not fit_descent(frame).notes
    else:  # the note recommends another method, so the default settings must fail too
        assert fit_descent(frame).notes
