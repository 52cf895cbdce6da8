"""The `api` suite: the first use of every result of every method, on a small and a large table."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import lrdash
from benchmarks.synthetic_data import make_sales_frame
from benchmarks.table_output import format_duration, print_header, print_row
from lrdash.analysis.fit import Fit
from lrdash.methods.base import Method
from lrdash.methods.registry import METHODS

ROW_COUNTS = (300, 120_000)
PREDICTED_ROW_COUNT = 100

View = Callable[[Fit], object]


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _make_views(frame: pd.DataFrame, directory: Path) -> dict[str, View]:
    return {
        "`effects`": lambda fit: fit.effects,
        "`findings`": lambda fit: fit.findings,
        "`suggestions`": lambda fit: fit.suggestions,
        f"`predict`, {PREDICTED_ROW_COUNT} rows": lambda fit: fit.predict(
            frame[:PREDICTED_ROW_COUNT]
        ),
        "`find_optimum`": lambda fit: fit.find_optimum(),
        "`model_table`": lambda fit: lrdash.model_table({"model": fit}),
        "`write_report`": lambda fit: lrdash.write_report(directory / "a.docx", {"model": fit}),
        "`save`": lambda fit: lrdash.save(directory / "a.lrdash", frame, {"model": fit}),
    }


def _time_views(frame: pd.DataFrame, method: Method, views: dict[str, View]) -> dict[str, float]:
    """Return the seconds of a scored fit, then those of each view that `method` supports."""
    start_time = time.perf_counter()
    fit = lrdash.fit(frame, "y", method)
    _ = fit.scores, fit.coefficients
    seconds = {"`fit`, with scores": time.perf_counter() - start_time}
    for label, view in views.items():
        try:
            seconds[label] = _measure_seconds(partial(view, fit))
        except lrdash.DataError as error:
            print(f"Skipped {label} for {method.title}: {error}\n")
    return seconds


def _print_table(frame: pd.DataFrame, directory: Path) -> None:
    views = _make_views(frame, directory)
    table = pd.DataFrame(
        {method.title: _time_views(frame, method(), views) for method in METHODS.values()}
    )
    shape = f"{len(frame):,} × {frame.shape[1] - 1}"
    print_header(f"View, {shape}", *table.columns)
    for label, seconds in table.iterrows():
        print_row(label, *("" if pd.isna(value) else format_duration(value) for value in seconds))
    print()
    print_header(f"Function, {shape}", "Time")
    for function in (lrdash.select_model, lrdash.compare):
        elapsed = _measure_seconds(partial(function, frame, "y"))
        print_row(f"`{function.__name__}`", format_duration(elapsed))
    print()


def run_suite(is_smoke_test: bool) -> None:
    """Print the times for each row count. If `is_smoke_test`, use the smallest only."""
    with tempfile.TemporaryDirectory() as directory:
        warm_up_frame = make_sales_frame(100)  # so that no timing includes an import
        _time_views(warm_up_frame, lrdash.OLS(), _make_views(warm_up_frame, Path(directory)))
        for row_count in ROW_COUNTS[: 1 if is_smoke_test else None]:
            _print_table(make_sales_frame(row_count), Path(directory))
