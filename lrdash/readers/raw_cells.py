"""A preview of a file's unparsed cells, which shows the user where the table was detected."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lrdash.readers.grid import TYPED_NUMBER_PREFIX, Grid
from lrdash.readers.grid_selection import GridReader
from lrdash.readers.options import ReadOptions, format_column_letters
from lrdash.readers.table import Table

# The values of the "role" column.
HEADER = "header"
DATA = "data"
SKIPPED = "skipped"

_LEADING_DATA_ROWS = 40
_TRAILING_DATA_ROWS = 3
_MAX_ROWS = 400
_MAX_COLUMNS = 52
_MAX_CELL_LENGTH = 200


def read_raw_cells(data: bytes, table: Table | None, /, **overrides: Any) -> pd.DataFrame:
    """Return the text of a file's cells, indexed by row number, in columns "role", "A", "B", ...

    Empty rows and the middle of a long run of data rows are omitted.

    table: the table that was read from `data`, or None if reading failed. It determines whether
        each row's role is HEADER, DATA or SKIPPED.
    overrides: keywords of `read_table`.
    """
    options = replace(ReadOptions.from_keywords(overrides), header_row=None)
    if table is None:
        header_rows: tuple[int, ...] = ()
        data_rows = np.zeros(0, int)
    else:
        header_rows = table.reading.header_rows
        data_rows = table.frame.index.to_numpy()
        # Split the cells exactly as they were split for `table`.
        options = replace(options, sheet=table.reading.sheet, separator=table.reading.separator)

    def build_preview(_: ReadOptions, grid: Grid, *__: object) -> Table:
        cells = _collect_preview_rows(grid, data_rows)
        first_column = grid.column_offset + 1
        return Table(
            cells.rename(columns=lambda index: format_column_letters(first_column + index))
        )

    preview = GridReader(options, build_preview).read_file(data).frame
    is_header = preview.index.isin(header_rows)
    is_data = preview.index.isin(data_rows)
    preview.insert(0, "role", np.select([is_header, is_data], [HEADER, DATA], SKIPPED))
    return preview.rename_axis("row")


def _select_boundary_rows(data_rows: np.ndarray) -> np.ndarray:
    """Return the first and last of `data_rows`, and those on either side of each skipped range."""
    run_ends = np.flatnonzero(np.diff(data_rows) > 1)
    return np.concatenate(
        [
            data_rows[:_LEADING_DATA_ROWS],
            data_rows[run_ends],
            data_rows[run_ends + 1],
            data_rows[-_TRAILING_DATA_ROWS:],
        ]
    )


def _collect_preview_rows(grid: Grid, data_rows: np.ndarray) -> pd.DataFrame:
    boundary_rows = _select_boundary_rows(data_rows)
    width = grid.width
    cells_by_row: dict[int, list[str]] = {}
    for batch in grid.iter_batches(width):
        row_numbers = batch.row_numbers
        is_shown = ~np.isin(row_numbers, data_rows) | np.isin(row_numbers, boundary_rows)
        if not is_shown.any():
            continue
        texts = batch.to_text()
        column_offsets = np.arange(min(width, _MAX_COLUMNS)) * len(row_numbers)
        for index in np.flatnonzero(is_shown)[:_MAX_ROWS]:
            row_texts = texts.take(column_offsets + index).to_pylist()
            cells = [text.lstrip(TYPED_NUMBER_PREFIX)[:_MAX_CELL_LENGTH] for text in row_texts]
            if any(cells):
                cells_by_row[int(row_numbers[index])] = cells
        if len(cells_by_row) >= _MAX_ROWS:
            break
    return pd.DataFrame.from_dict(cells_by_row, orient="index", dtype="str")[:_MAX_ROWS]
