"""LWLR's effects on a large table, from rows binned along one term, against exact fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.methods.lwlr.binned_term import BinnedTermSmoother
from tests.methods.lwlr_helpers import (
    MULTIVARIATE_DISTRIBUTIONS,
    fit_lwlr_model,
    make_nonlinear_frame,
)

QUERY_COUNT = 40


@pytest.mark.parametrize("distribution", MULTIVARIATE_DISTRIBUTIONS)
@pytest.mark.parametrize(("term_count", "bandwidth"), [(2, 0.2), (2, 2), (8, 0.7), (8, 3)])
def test_rms_error_is_under_a_fifth_of_the_standard_error(distribution, term_count, bandwidth):
    frame = make_nonlinear_frame(30_000, term_count, 0, distribution, noise_sd=1)
    path = fit_lwlr_model(frame, bandwidth, grid=[bandwidth], structure="independent").fitted_path
    queries, _, _ = path.scaling.take_rows(slice(QUERY_COUNT))
    shifts = np.roll(queries[:, 0], 1) - queries[:, 0]
    binned = BinnedTermSmoother.from_smoother(path.smoother, queries, 0, bandwidth)

    shifted_queries = np.column_stack([queries[:, 0] + shifts, queries[:, 1:]])
    exact = path.smoother.fit_queries(shifted_queries, np.array([bandwidth]), True)[0]
    errors = (binned.predict_shifted(shifts) - exact.fitted_values)[exact.is_supported]
    assert np.mean(errors**2 / exact.variance[exact.is_supported]) ** 0.5 < 0.2


@pytest.mark.parametrize(
    "options",
    [{}, {"scaling": "none"}, {"weights": "w"}, {"intercept": False}, {"log": ["x2"]}],
    ids=str,
)
def test_effect_curve_matches_the_mean_of_exact_predictions(options):
    frame = make_nonlinear_frame(30_000, 4, distribution="uniform")
    frame["x2"] = 3 * frame["x2"] + 10
    frame["w"] = np.random.default_rng(1).lognormal(0, 1, len(frame))
    frame.insert(0, "constant", 0.0)
    predictors = ["constant", "x1", "x2", "x3", "x4"]
    model = fit_lwlr_model(frame, 0.6, grid=[0.6], predictors=predictors, **options)
    margins = make_margins(model)
    grid, curve = margins.compute_curve("x2")
    assert model.fitted_path.is_sampled

    sample = frame.iloc[margins.rows]
    expected = [
        model.predict(sample.assign(x2=x2), level=None)["prediction"].mean()
        for x2 in model.design.encoders["x2"].decode(grid[::6])
    ]
    assert_allclose([margin.value for margin in curve[::6]], expected, rtol=0, atol=0.005)


def test_bandwidth_too_narrow_for_bins_gets_exact_fits():
    frame = make_nonlinear_frame(30_000, 3)
    model = fit_lwlr_model(frame, 0.02, grid=[0.02])
    margins = make_margins(model)
    x = frame.iloc[margins.rows].assign(x1=0.5)[["x1", "x2", "x3"]].to_numpy()
    expected = model.fitted_path.predict(x, 0).mean()
    assert margins.compute_margin({"x1": 0.5}).value == pytest.approx(expected, rel=1e-6)
