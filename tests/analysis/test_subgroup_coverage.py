"""Prediction intervals cover each large subgroup of new rows, and not only all rows together."""

import numpy as np
import pandas as pd
import pytest

import lrdash


@pytest.mark.parametrize("log", [[], ["charges"], ["charges", "age", "bmi"]])
def test_insurance_coverage_is_90_to_99_percent_in_each_subgroup(shared, log):
    frame = lrdash.read_table(next((shared / "reference").glob("*/insurance*"))).frame
    results = []
    for fold in range(5):
        test_frame = frame[fold::5]
        fit = lrdash.fit(frame.drop(test_frame.index), "charges", lrdash.OLS(), log=log)
        results.append(fit.predict(test_frame))
    result = pd.concat(results).sort_index()
    is_covered = frame.charges.between(result.lower, result.upper)
    for subgroups in (frame.smoker, frame.sex, frame.bmi > 30, pd.qcut(frame.age, 3)):
        coverages = is_covered.groupby(subgroups).mean()
        assert coverages.between(0.9, 0.99).all(), coverages


@pytest.mark.parametrize("structure", ["independent", lrdash.Groups("subject"), lrdash.Time("t")])
def test_subgroups_with_equal_mean_error_but_different_tails_are_covered(structure):
    rng = np.random.default_rng(0)
    row_count = 12_000
    is_heavy = rng.random(row_count) < 0.5
    scales = np.where(is_heavy, rng.exponential(size=row_count), rng.uniform(0.5, 1.5, row_count))
    x = rng.normal(size=row_count)
    y = x + scales * rng.choice([-1, 1], row_count)
    frame = pd.DataFrame({"x": x, "heavy": is_heavy, "y": y, "t": range(row_count)})
    frame["subject"] = frame.t // 20
    fit = lrdash.fit(
        frame[:6000], "y", lrdash.OLS(), predictors=["x", "heavy"], structure=structure
    )
    result = fit.predict(frame[6000:][["x", "heavy"]])
    is_covered = frame.y[6000:].between(result.lower, result.upper)
    assert is_covered.groupby(is_heavy[6000:]).mean().between(0.92, 0.98).all()
