"""Forward stagewise regression, against a brute-force implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lrdash
from tests.common import make_regression_frame, standardize_frame


@pytest.mark.parametrize("scaling", ["sd", "none"])
def test_path_matches_brute_force_greedy_search(scaling):
    step_size = 0.05
    step_count = 400
    frame = make_regression_frame(row_count=40)
    z, y = standardize_frame(frame)
    if scaling == "none":
        z = z * frame.drop(columns="y").std(ddof=0).to_numpy()

    def compute_rss(coefficients):
        return ((y - z @ coefficients) ** 2).sum()

    updates = [sign * step_size * unit_vector for unit_vector in np.eye(4) for sign in (-1, 1)]
    expected_path = [np.zeros(4)]
    for _ in range(step_count):
        candidates = [expected_path[-1] + update for update in updates]
        expected_path.append(min(candidates, key=compute_rss))

    fit = lrdash.fit(frame, "y", lrdash.Stagewise(step_size, step_count), scaling=scaling)
    assert_allclose(fit.path, expected_path, atol=1e-10)
