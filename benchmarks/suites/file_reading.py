"""The `files` suite: `lrdash.read_table` against pandas, which is given the format's options."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lrdash
from benchmarks.measurement import time_function
from benchmarks.synthetic_data import make_correlated_frame, to_csv_bytes
from benchmarks.table_output import format_duration, print_header, print_row


def _write_to_bytes(write_frame: Callable[..., Any], **options: Any) -> bytes:
    """Return the output of a DataFrame's writer method, such as `frame.to_parquet`."""
    buffer = io.BytesIO()
    write_frame(buffer, index=False, **options)
    return buffer.getvalue()


def _compare_readers(
    label: str, data: bytes, read_with_pandas: Callable[[io.BytesIO], pd.DataFrame]
) -> None:
    lrdash_seconds, table = time_function(lambda: lrdash.read_table(io.BytesIO(data)))
    pandas_seconds, expected = time_function(lambda: read_with_pandas(io.BytesIO(data)))
    np.testing.assert_allclose(table.frame["y"], expected["y"], rtol=1e-12)
    print_row(
        f"{label}, {len(data) / 1e6:.3g} MB",
        format_duration(lrdash_seconds),
        format_duration(pandas_seconds),
        f"{lrdash_seconds / pandas_seconds:.2f}×",
    )


def run_suite(is_smoke_test: bool) -> None:
    """Print one row per file format. If `is_smoke_test`, use tiny files."""
    print_header("File", "lrdash", "pandas", "Time relative to pandas")
    frame = make_correlated_frame(500 if is_smoke_test else 650_000, 20)

    comma_csv = to_csv_bytes(frame)
    _compare_readers("Clean CSV", comma_csv, pd.read_csv)
    semicolon_csv = comma_csv.translate(bytes.maketrans(b",.", b";,"))
    read_semicolon_csv = partial(pd.read_csv, sep=";", decimal=",")
    _compare_readers("Semicolons and decimal commas", semicolon_csv, read_semicolon_csv)
    _compare_readers("Spaces", comma_csv.replace(b",", b" "), partial(pd.read_csv, sep=r"\s+"))
    _compare_readers("Small CSV", to_csv_bytes(frame[:500]), pd.read_csv)
    wide_frame = make_correlated_frame(200, 50 if is_smoke_test else 5000)
    _compare_readers("Wide CSV", to_csv_bytes(wide_frame), pd.read_csv)

    _compare_readers("Parquet", _write_to_bytes(frame.to_parquet), pd.read_parquet)

    read_workbook = partial(pd.read_excel, engine="calamine")
    _compare_readers("xlsx", _write_to_bytes(frame[:100_000].to_excel), read_workbook)
    ods_frame = frame[:50] if is_smoke_test else frame[:2000]
    _compare_readers("ods", _write_to_bytes(ods_frame.to_excel, engine="odf"), read_workbook)
