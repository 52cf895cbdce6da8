"""Accuracy and memory use of cross-validation on tables with many terms."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.utils import threads
from tests.common import make_regression_frame


@pytest.mark.parametrize(
    ("row_count", "term_count"),
    [(40, 400), pytest.param(150, 600, marks=pytest.mark.slow), (150, 120)],
)
@pytest.mark.parametrize("correlation", [0, 0.999])
def test_ridge_validation_curve_matches_scikit_learn(row_count, term_count, correlation):
    frame = make_regression_frame(0, row_count, term_count, correlation)
    fit = lrdash.fit(frame, "y", lrdash.Ridge())
    mse_by_penalty = fit.cv.mse.iloc[::33]
    x = frame.drop(columns="y").to_numpy()
    split = PredefinedSplit(get_fitted_model(fit).folds.all_rows.qr.fold_indices)

    expected = []
    for penalty in mse_by_penalty.index:
        pipeline = make_pipeline(StandardScaler(), Ridge(penalty, solver="svd"))
        with threads.single_threaded_blas:  # Multithreaded SVDs are slow on a loaded machine.
            errors = cross_val_predict(pipeline, x, frame.y, cv=split) - frame.y
        expected.append(np.mean(errors**2))
    assert_allclose(mse_by_penalty, expected, rtol=1e-8)


def measure_cv_peak_bytes(frame, fold_count):
    # With a fixed penalty, cross-validation does not run until `cv` is read.
    fit = lrdash.fit(frame, "y", lrdash.Ridge(1), folds=fold_count)
    tracemalloc.start()
    try:
        _ = fit.cv
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak_bytes


def test_peak_memory_does_not_grow_with_fold_count(monkeypatch):
    monkeypatch.setattr(threads, "WORKER_COUNT", 1)
    frame = make_regression_frame(row_count=120, term_count=1000)
    five_fold_peak = measure_cv_peak_bytes(frame, fold_count=5)
    twenty_fold_peak = measure_cv_peak_bytes(frame, fold_count=20)
    assert twenty_fold_peak < 1.5 * five_fold_peak
