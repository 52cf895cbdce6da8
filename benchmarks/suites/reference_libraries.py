"""The `peers` suite: the Python API against other libraries, one computation at a time."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import lrdash
from benchmarks import comparison_cases as cases
from benchmarks.comparison import Comparison, has_r_package
from benchmarks.synthetic_data import make_correlated_frame, make_spectra_frame
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.data import samples

L1_METHODS = (lrdash.Lasso(), lrdash.ElasticNet())
COLUMN_LABELS = ("Job", "Reference", "lrdash", "Reference time", "Speed-up", "Relative difference")


def _make_wide_frames() -> list[pd.DataFrame]:
    """Return frames with more predictors than rows, including the gasoline data if available."""
    frames = []
    gasoline_path = Path(os.environ.get("LRDASH_SHARED", ""), "reference/gasoline.csv")
    if gasoline_path.exists():
        gasoline = pd.read_csv(gasoline_path)
        target = gasoline.pop("octane").rename("y")
        gasoline = pd.concat([gasoline, target], axis=1)
        gasoline.attrs["dataset_name"] = "gasoline"
        frames.append(gasoline)
    frames.append(make_spectra_frame(400, 1700))
    frames.append(make_correlated_frame(200, 5000))
    return frames


def _print_skipped_row(r_package: str) -> None:
    empty_cells = [""] * (len(COLUMN_LABELS) - 1)
    print_row(f"Skipped: the R package {r_package} is not installed", *empty_cells)


def _run_comparisons(is_smoke_test: bool) -> Iterator[Comparison]:
    tall_shape = (2000, 5) if is_smoke_test else (1_000_000, 20)
    tall_frame = make_correlated_frame(*tall_shape)
    yield cases.compare_least_squares(tall_frame)
    yield cases.compare_ridge(tall_frame)
    for method in L1_METHODS:
        yield cases.compare_l1_with_sklearn(tall_frame, method)
    yield cases.compare_lars(tall_frame)
    yield cases.compare_gradient_descent(tall_frame, step_count=1000)
    yield cases.compare_clustered_errors(len(tall_frame), group_count=len(tall_frame) // 20)
    yield cases.compare_fixed_effects(len(tall_frame) // 10, 20, len(tall_frame))

    small_shape = (300, 5) if is_smoke_test else (4000, 100)
    small_frame = make_correlated_frame(*small_shape)
    yield cases.compare_ridge(small_frame, fold_count=len(small_frame))

    if not is_smoke_test:
        many_predictors_frame = make_correlated_frame(20_000, 600)
        yield cases.compare_least_squares(many_predictors_frame, cross_validate=True)
        yield cases.compare_l1_with_sklearn(many_predictors_frame, lrdash.Lasso())
        yield cases.compare_ridge(make_correlated_frame(200, 5000))
        yield cases.compare_ridge(make_correlated_frame(70, 9000))
        yield cases.compare_least_squares(make_correlated_frame(50, 10))
        yield cases.compare_ridge(make_correlated_frame(1500, 1500))

    if has_r_package("glmnet"):
        yield cases.compare_l1_with_glmnet(tall_frame, lrdash.Lasso())
        wide_frames = [make_correlated_frame(20, 30)] if is_smoke_test else _make_wide_frames()
        for frame in wide_frames:
            for method in L1_METHODS:
                yield cases.compare_l1_with_glmnet(frame, method)
    else:
        _print_skipped_row("glmnet")

    if has_r_package("KernSmooth"):
        point_count = 10_000 if is_smoke_test else 1_000_000
        yield cases.compare_lwlr_curves(point_count)
        yield cases.compare_lwlr_bandwidth_selection(point_count)
    else:
        _print_skipped_row("KernSmooth")

    abalone = samples.load("abalone-book")
    if is_smoke_test:
        abalone = abalone[:200]
    yield cases.compare_stagewise(abalone, step_count=50 if is_smoke_test else 5000)
    # Exclude two outliers in height, which are too far from all other rows for KernelReg to fit.
    abalone = abalone[abalone.height < 0.3]
    yield cases.compare_lwlr_predictions(abalone, query_count=len(abalone))


def run_suite(is_smoke_test: bool) -> None:
    """Print one row per comparison. If `is_smoke_test`, use tiny inputs."""
    warnings.simplefilter("ignore")  # The reference libraries warn about convergence.
    print_header(*COLUMN_LABELS)
    for comparison in _run_comparisons(is_smoke_test):
        timing = comparison.timing
        print_row(
            comparison.label,
            timing.reference_name,
            format_duration(timing.lrdash_seconds),
            format_duration(timing.reference_seconds),
            f"{timing.speedup:.3g}×",
            f"{comparison.relative_error:.0e}",
        )
