"""The `grid` suite: each method's speed-up over its reference, on a grid of table shapes."""

import statistics
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pandas as pd

import lrdash
from benchmarks import comparison_cases as cases
from benchmarks.comparison import Comparison
from benchmarks.synthetic_data import make_correlated_frame
from benchmarks.table_output import print_header, print_row

SHAPES = [  # (row_count, predictor_count)
    (50, 1),
    (50, 10),
    (50, 10_000),
    (150, 1000),
    (1000, 100),
    (5000, 10),
    (50_000, 100),
    (1_000_000, 1),
    (1_000_000, 10),
]
SMOKE_TEST_SHAPES = [(50, 10)]
CORRELATIONS = (0, 0.8)
MIN_LARGE_ROW_COUNT = 50_000
CASE_BY_METHOD: dict[str, Callable[[pd.DataFrame], Comparison]] = {
    "Least squares": cases.compare_least_squares,
    "Gradient descent": partial(cases.compare_gradient_descent, step_count=200),
    "LWLR": partial(cases.compare_lwlr_predictions, query_count=20),
    "Ridge": cases.compare_ridge,
    "Lasso": partial(cases.compare_l1_with_sklearn, method=lrdash.Lasso()),
    "Elastic net": partial(cases.compare_l1_with_sklearn, method=lrdash.ElasticNet()),
    "LARS": cases.compare_lars,
    "Stagewise": partial(cases.compare_stagewise, step_count=200),
}
# These methods need more rows than predictors.
TALL_ONLY_METHODS = ("Least squares", "LWLR")


class _GridResult(NamedTuple):
    speedup: float
    row_count: int
    predictor_count: int
    correlation: float


def _format_result(result: _GridResult) -> str:
    shape = f"{result.row_count:,} × {result.predictor_count:,}"
    return f"{result.speedup:.3g}× ({shape}, r = {result.correlation})"


def _measure_speedups(method_title: str, shapes: list[tuple[int, int]]) -> list[_GridResult]:
    """Return one result per applicable shape and correlation, in increasing order of speed-up."""
    results = []
    for row_count, predictor_count in shapes:
        if predictor_count >= row_count and method_title in TALL_ONLY_METHODS:
            continue
        correlations = CORRELATIONS if predictor_count > 1 else (0,)
        for correlation in correlations:
            seed = row_count + predictor_count
            frame = make_correlated_frame(row_count, predictor_count, seed, correlation)
            speedup = CASE_BY_METHOD[method_title](frame).timing.speedup
            results.append(_GridResult(speedup, row_count, predictor_count, correlation))
    return sorted(results)


def run_suite(is_smoke_test: bool) -> None:
    """Print one row per method. If `is_smoke_test`, use one tiny shape."""
    warnings.simplefilter("ignore")  # The reference libraries warn about convergence.
    shapes = SMOKE_TEST_SHAPES if is_smoke_test else SHAPES
    print_header("Method", "Worst", "Median", "Best", f"Worst from {MIN_LARGE_ROW_COUNT:,} rows")
    for method_title in CASE_BY_METHOD:
        results = _measure_speedups(method_title, shapes)
        median_speedup = statistics.median(result.speedup for result in results)
        large_results = [result for result in results if result.row_count >= MIN_LARGE_ROW_COUNT]
        print_row(
            method_title,
            _format_result(results[0]),
            f"{median_speedup:.3g}×",
            _format_result(results[-1]),
            _format_result(large_results[0]) if large_results else "",
        )
