"""The `damage` suite: a binary file with corrupted bytes must give a table or a `DataError`."""

import io
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import xlwt

import lrdash
from benchmarks.synthetic_data import make_correlated_frame
from benchmarks.table_output import format_duration, print_header, print_row

ZIP_SIGNATURE = b"PK"
BOUNDARY_BYTE_VALUES = [0, 1, ord("0"), ord("9"), 127, 255]
SLOW_FORMATS = ("sav", "dta")  # Their reader starts slowly, so they get fewer trials.


def _write_xls(frame: pd.DataFrame, buffer: io.BytesIO) -> None:
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Data")
    for row_index, row in enumerate([frame.columns, *frame.to_numpy()]):
        for column_index, value in enumerate(row):
            sheet.write(row_index, column_index, value)
    workbook.save(buffer)


def _make_valid_files() -> dict[str, bytes]:
    """Return one small table in each binary format, by file extension."""
    frame = make_correlated_frame(12, 2).round(2).assign(kind=["a", "b", "c"] * 4)
    buffers = {extension: io.BytesIO() for extension in ("xlsx", "xls", "ods", "parquet", "lrdash")}
    frame.to_excel(buffers["xlsx"], index=False)
    _write_xls(frame, buffers["xls"])
    frame.to_excel(buffers["ods"], index=False, engine="odf")
    frame.to_parquet(buffers["parquet"])
    lrdash.save(buffers["lrdash"], frame, {"base": lrdash.fit(frame, "y", lrdash.OLS())})
    files = {extension: buffer.getvalue() for extension, buffer in buffers.items()}

    path_writers: dict[str, Callable[[pd.DataFrame, Path], None]] = {
        "sav": pyreadstat.write_sav,
        "dta": pyreadstat.write_dta,
    }
    with tempfile.TemporaryDirectory() as directory:
        for extension, write_file in path_writers.items():
            path = Path(directory, extension)
            write_file(frame, path)
            files[extension] = path.read_bytes()
    return files


def _mutate_bytes(data: bytes, rng: np.random.Generator) -> bytes:
    """Return `data` with up to four nonzero bytes overwritten."""
    # A ZIP checksum detects most changes to the archive, so usually change a member instead.
    if data.startswith(ZIP_SIGNATURE) and rng.random() < 0.8:
        return _mutate_zip_member(data, rng)
    byte_values = np.frombuffer(data, np.uint8).copy()
    mutation_count = rng.integers(1, 5)
    indices = rng.choice(np.flatnonzero(byte_values), mutation_count)
    replacements = [*BOUNDARY_BYTE_VALUES, int(rng.integers(256))]
    byte_values[indices] = rng.choice(replacements, mutation_count)
    return byte_values.tobytes()


def _mutate_zip_member(data: bytes, rng: np.random.Generator) -> bytes:
    """Return the archive `data` with one member mutated, and with valid checksums."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as original, zipfile.ZipFile(buffer, "w") as mutated:
        members = [member for member in original.infolist() if member.file_size]
        selected_member = members[rng.integers(len(members))]
        for member in members:
            content = original.read(member)
            if member is selected_member:
                content = _mutate_bytes(content, rng)
            mutated.writestr(member.filename, content)
    return buffer.getvalue()


def _read_mutated_file(extension: str, data: bytes, seed: int) -> tuple[bool, float]:
    """Return whether the file was accepted, and the seconds taken. Other exceptions propagate."""
    file = io.BytesIO(_mutate_bytes(data, np.random.default_rng(seed)))
    read_file = lrdash.load if extension == "lrdash" else lrdash.read_table
    start_time = time.perf_counter()
    try:
        read_file(file)
    except lrdash.DataError:
        return False, time.perf_counter() - start_time
    return True, time.perf_counter() - start_time


def run_suite(is_smoke_test: bool) -> None:
    """Print one row of outcomes per format. If `is_smoke_test`, run two trials of each."""
    print_header("Format", "Read", "Refused", "Slowest")
    for extension, data in _make_valid_files().items():
        if is_smoke_test:
            trial_count = 2
        elif extension in SLOW_FORMATS:
            trial_count = 200
        else:
            trial_count = 2000
        with ThreadPoolExecutor(3) as executor:
            run_trial = partial(_read_mutated_file, extension, data)
            outcomes = list(executor.map(run_trial, range(trial_count)))
        accepted_count = sum(is_accepted for is_accepted, _ in outcomes)
        max_seconds = max(seconds for _, seconds in outcomes)
        print_row(
            extension,
            f"{accepted_count:,}",
            f"{trial_count - accepted_count:,}",
            format_duration(max_seconds),
        )
