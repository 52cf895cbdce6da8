"""The `waits` suite: the time and memory of operations that have no reference library."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lrdash
from benchmarks.measurement import time_function
from benchmarks.synthetic_data import make_correlated_frame
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection.coefficient_plane import make_coefficient_plane
from lrdash.analysis.inspection.diagnostics import diagnose_residuals
from lrdash.analysis.model_selection.comparison import compute_selection_frequencies, score_nested
from lrdash.analysis.models.local import LocalPath
from lrdash.methods.base import Method
from lrdash.report.charts.diagnostics import plot_residual_diagnostics
from lrdash.report.document.contents import ReportInput, build_report
from lrdash.report.exports.csv_export import to_csv
from lrdash.report.exports.html_report import to_html
from lrdash.report.lessons import kernel, line_fitting, penalty, steps
from lrdash.report.tables import build_path_table

Operation = Callable[[pd.DataFrame], object]

LINEAR_METHODS = (
    lrdash.OLS(),
    lrdash.GradientDescent(),
    lrdash.Ridge(),
    lrdash.Lasso(),
    lrdash.ElasticNet(),
    lrdash.LARS(),
    lrdash.Stagewise(),
)
LWLR_QUERY_COUNT = 300


def _fit_model(frame: pd.DataFrame, method: Method, **keywords: Any) -> FittedModel:
    return get_fitted_model(lrdash.fit(frame, "y", method, **keywords))


def _fit_linear_model(frame: pd.DataFrame, method: Method) -> LinearModel:
    model = _fit_model(frame, method)
    assert isinstance(model, LinearModel)
    return model


def _cross_validate(frame: pd.DataFrame, method: Method, **keywords: Any) -> pd.DataFrame:
    return lrdash.fit(frame, "y", method, **keywords).scores


def _cross_validate_with_category(frame: pd.DataFrame) -> object:
    codes = np.arange(len(frame)) % 25
    category = pd.Categorical.from_codes(codes, [f"g{i}" for i in range(25)])
    return _cross_validate(frame.assign(level=category), lrdash.Lasso())


def _compute_hc3_errors(frame: pd.DataFrame) -> object:
    return lrdash.fit(frame, "y", lrdash.OLS("hc3")).coefficients


def _plot_diagnostics(frame: pd.DataFrame) -> object:
    model = _fit_model(frame, lrdash.OLS())
    return plot_residual_diagnostics(model.design, diagnose_residuals(model))


def _score_methods(frame: pd.DataFrame, methods: tuple[Method, ...]) -> object:
    return [score_nested(_fit_model(frame, method)) for method in methods]


def _run_stability_selection(frame: pd.DataFrame) -> object:
    return compute_selection_frequencies(_fit_model(frame, lrdash.Lasso()))


def _predict_all_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return lrdash.fit(frame, "y", lrdash.Ridge()).predict(frame)


def _export_predictions(frame: pd.DataFrame) -> object:
    return to_csv(_predict_all_rows(frame))


def _plot_lessons(frame: pd.DataFrame) -> object:
    stagewise = _fit_linear_model(frame, lrdash.Stagewise())
    slopes = stagewise.fitted_path.get_slopes(stagewise.index)
    plane = make_coefficient_plane(
        stagewise.fitted_path.scaling, slopes, first_term=None, second_term=0
    )
    lwlr = _fit_model(frame, lrdash.LWLR(0.3), predictors=["x1"])
    assert isinstance(lwlr.fitted_path, LocalPath)
    descent = _fit_linear_model(frame, lrdash.GradientDescent())
    lasso = _fit_linear_model(frame, lrdash.Lasso())
    return [
        line_fitting.plot_descent_trajectories(
            descent, plane, rate_fraction=0.1, scaling_label="per SD"
        ),
        penalty.plot_penalty_geometry(lasso, first_term=0, second_term=1, l1_ratio=1),
        steps.plot_stagewise_with_lasso(stagewise),
        kernel.plot_moving_query(lwlr.folds, lwlr.fitted_path, lwlr.index, "x1"),
    ]


def _export_report_and_path(frame: pd.DataFrame) -> object:
    model = _fit_linear_model(frame, lrdash.Lasso())
    report = to_html(build_report(model, ReportInput()))
    return report, to_csv(build_path_table(model))


OPERATIONS: dict[str, Operation] = {
    "Stochastic descent, cross-validated": partial(
        _cross_validate, method=lrdash.GradientDescent(batch_size=1)
    ),
    "LWLR on one predictor, cross-validated": partial(
        _cross_validate, method=lrdash.LWLR(), predictors=["x1"]
    ),
    "LWLR on 20 predictors, cross-validated": partial(_cross_validate, method=lrdash.LWLR()),
    "Lasso with a category of 25 levels": _cross_validate_with_category,
    "Least squares with HC3 errors": _compute_hc3_errors,
    "Diagnostics with their charts": _plot_diagnostics,
    "Compare, the seven linear methods": partial(_score_methods, methods=LINEAR_METHODS),
    "Compare, LWLR": partial(_score_methods, methods=(lrdash.LWLR(),)),
    "Selection over subsamples": _run_stability_selection,
    "Predict every row, with intervals": _predict_all_rows,
    "The same as a CSV download": _export_predictions,
    "Four teaching views": _plot_lessons,
    "Report and path downloads": _export_report_and_path,
}


def _measure_time_and_memory(operation: Operation, frame: pd.DataFrame) -> tuple[float, float]:
    """Return the seconds and the peak allocation in MB. Tracing is slow, so it has its own call."""
    seconds, _ = time_function(lambda: operation(frame), budget_seconds=1)
    tracemalloc.start()
    operation(frame)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak_bytes / 1e6


def _print_scaling_table(large_frame: pd.DataFrame) -> None:
    small_frame = large_frame[: len(large_frame) // 10].copy()
    size_labels = [f"{len(frame):,} rows" for frame in (small_frame, large_frame)]
    print_header("Job", *size_labels, "Time ratio", "Extra memory")
    for label, operation in OPERATIONS.items():
        small_seconds, small_megabytes = _measure_time_and_memory(operation, small_frame)
        large_seconds, large_megabytes = _measure_time_and_memory(operation, large_frame)
        print_row(
            label,
            format_duration(small_seconds),
            format_duration(large_seconds),
            f"{large_seconds / small_seconds:.1f}×",
            f"{small_megabytes:.0f} to {large_megabytes:.0f} MB",
        )


def _print_lwlr_table(frames: list[pd.DataFrame]) -> None:
    print_header("LWLR", "Choosing k", "The k chosen", "Predicting, a row")
    for frame in frames:
        tuning_seconds, fit = time_function(partial(lrdash.fit, frame, "y", lrdash.LWLR()))
        prediction_seconds, _ = time_function(partial(fit.predict, frame[:LWLR_QUERY_COUNT]))
        print_row(
            f"{len(frame):,} × {frame.shape[1] - 1}",
            format_duration(tuning_seconds),
            f"{fit.knob:.2g}",
            format_duration(prediction_seconds / LWLR_QUERY_COUNT),
        )


def _print_cross_validation_table(frame: pd.DataFrame) -> None:
    print_header(f"Cross-validated fit, {len(frame):,} × {frame.shape[1] - 1:,}", "Time")
    for method in LINEAR_METHODS:
        start_time = time.perf_counter()
        _cross_validate(frame, method)
        print_row(method.title, format_duration(time.perf_counter() - start_time))


def _print_import_table() -> None:
    print_header("Import", "Time")
    for module_name in ("lrdash", "sklearn.linear_model", "statsmodels.api"):
        command = [sys.executable, "-c", f"import {module_name}"]
        seconds, _ = time_function(partial(subprocess.run, command, check=True))
        print_row(f"`{module_name}`", format_duration(seconds))


def run_suite(is_smoke_test: bool) -> None:
    """Print four tables of timings. If `is_smoke_test`, use tiny inputs."""
    tall_shape = (300, 2) if is_smoke_test else (1_000_000, 20)
    tall_frame = make_correlated_frame(*tall_shape)
    _print_scaling_table(tall_frame)
    print()
    if is_smoke_test:
        _print_lwlr_table([tall_frame])
    else:
        _print_lwlr_table([make_correlated_frame(200_000, 5), tall_frame])
    print()
    many_predictors_shape = (200, 30) if is_smoke_test else (20_000, 1000)
    _print_cross_validation_table(make_correlated_frame(*many_predictors_shape))
    print()
    _print_import_table()
