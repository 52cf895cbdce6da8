"""The format-independent view of a file: numbered rows of cells, in batches to bound memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.import_log import ImportLog
from lrdash.utils import memory
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_rows
from lrdash.utils.limits import CELLS, COLUMNS, FILE_MB, MB

NumberedRow = tuple[int, list[str]]  # the row number and the text of the cells

MAX_HEAD_ROWS = 1_000
BATCH_CELLS = 250_000
# With more columns or fewer rows than these, the overhead of one array per column dominates.
MAX_COLUMN_ARRAYS = 500
MIN_COLUMN_ARRAY_ROWS = 300
# Precedes the text of a cell that the file stores as a number, so that its point is always read as
# a decimal point. The character counts as whitespace, so trimming removes it.
TYPED_NUMBER_PREFIX = "\x1f"
MAX_PLAIN_INTEGER = 1e15  # a stored integer below this counts as one that is written in digits

_MAX_SCANNED_ROWS = 200 * MAX_HEAD_ROWS  # including empty rows, in search of the head
_ROWS_ABOVE_HEADER = 3  # kept in the head when `header_row` is given


class EmptyTableError(DataError):
    """Every cell of the file or sheet is empty."""

    def __init__(
        self,
        message: str = "There is no table: every cell is empty. Check that the data was saved.",
    ) -> None:
        super().__init__(message)


@dataclass(frozen=True)
class RowBatch:
    """The cells of several rows, in column-major order.

    row_numbers: (rows,) in increasing order.
    arrays: one array per column, or a single array of all the columns' cells. A workbook's is
        a union of numbers, strings, timestamps and durations.
    overflow_cells: by row number, the first non-blank cell beyond the last column.
    """

    row_numbers: np.ndarray
    arrays: list[pa.Array]
    overflow_cells: dict[int, str] = field(default_factory=dict)

    def to_text(self) -> pa.Array:
        """Return all the cells as one string array, in column-major order."""
        return pa.concat_arrays([convert_to_text(array) for array in self.arrays])

    def select_columns(self, start: int, stop: int) -> "RowBatch":
        row_count = len(self.row_numbers)
        if len(self.arrays[0]) == row_count:
            return RowBatch(self.row_numbers, self.arrays[start:stop])
        return RowBatch(self.row_numbers, [self.arrays[0][start * row_count : stop * row_count]])


class FoundTable(NamedTuple):
    """A rectangle of cells that may be the table that the user means.

    columns: its first and last column counted from 1, or () if it spans the sheet.
    score: about the number of its values, reduced if it is unlikely to be data.
    has_values: whether it has any number or date.
    preview: the text of its first few cells, by row.
    """

    sheet: str | None
    title: str
    header_row: int
    columns: tuple[int, ...]
    score: float
    has_values: bool
    preview: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Grid:
    """The cells of a text file, a sheet or a columnar file.

    head: the first non-empty rows, from which the layout is detected. Empty for a columnar file.
    max_row_count: an upper bound on the number of rows that `iter_batches` yields.
    iter_batches: yields every row from the first, truncated or padded to the given width.
    typed_columns: by name, those of a columnar file, which has no layout to detect.
    labels: the descriptions of some of `typed_columns`.
    column_offset: the number of the file's columns that precede the grid's first.
    other_tables: those that were found outside this grid, in other columns or on other sheets.
    """

    head: list[NumberedRow]
    max_row_count: int
    iter_batches: Callable[[int], Iterator[RowBatch]]
    typed_columns: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    column_offset: int = 0
    other_tables: Sequence[FoundTable] = ()

    @property
    def width(self) -> int:
        """The number of cells in the longest row of the head."""
        return max((len(cells) for _, cells in self.head), default=len(self.typed_columns) or 1)

    def select_columns(self, first_column: int | None, last_column: int | None) -> "Grid":
        """Return the part of the grid between two of the file's columns, counted from 1."""
        start = max((first_column or 1) - 1 - self.column_offset, 0)
        stop = min(last_column - self.column_offset, self.width) if last_column else self.width
        if start >= stop:
            raise EmptyTableError("Those columns are empty. Choose another first or last column.")
        head = [(number, cells[start:stop]) for number, cells in self.head]

        def iter_batches(width: int) -> Iterator[RowBatch]:
            for batch in self.iter_batches(self.width):
                yield batch.select_columns(start, min(start + width, stop))

        return replace(
            self,
            head=[(number, cells) for number, cells in head if any(map(str.strip, cells))],
            iter_batches=iter_batches,
            typed_columns=dict(list(self.typed_columns.items())[start:stop]),
            column_offset=self.column_offset + start,
        )


def split_union(cells: pa.UnionArray) -> tuple[list[pa.Array], np.ndarray]:
    """Return the cells of each type, and each cell's index into their concatenation."""
    cells = cells.take(np.arange(len(cells)))  # a slice would include the cells outside it
    children = [cells.field(index) for index in range(cells.type.num_fields)]
    starts = np.cumsum([0, *map(len, children)])
    return children, starts[cells.type_codes.to_numpy()] + cells.offsets.to_numpy()


def convert_to_text(array: pa.Array) -> pa.Array:
    if pa.types.is_union(array.type):
        children, indices = split_union(array)
        return pa.concat_arrays(list(map(convert_to_text, children))).take(indices)
    if pa.types.is_duration(array.type):
        texts = [None if pd.isna(cell) else str(cell) for cell in array.to_pandas()]
        return pa.array(texts, pa.string()).fill_null("")
    text = array.cast(pa.string())
    if array.type == pa.float64():
        # An integer may be an identifier, so it is never written with an exponent.
        is_integer = pc.and_(
            pc.equal(pc.floor(array), array), pc.less(pc.abs(array), MAX_PLAIN_INTEGER)
        )
        digits = pc.if_else(is_integer, array, 0).cast(pa.int64()).cast(pa.string())
        fractions = pc.binary_join_element_wise(TYPED_NUMBER_PREFIX, text, "")
        text = pc.if_else(is_integer, digits, fractions)
    elif pa.types.is_timestamp(array.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    return text.fill_null("") if text.null_count else text


def check_size(row_count: int, column_count: int, text_bytes: int = 0) -> int:
    """Check a table against the size limits, and return the approximate bytes needed to read it.

    text_bytes: the total size of the non-numeric cells.
    """
    cell_count = row_count * column_count
    COLUMNS.check_amount(column_count, "The table has", "Save only the columns that you need.")
    CELLS.check_amount(cell_count, "The table has", "Save fewer rows or columns.")
    FILE_MB.check_amount(
        text_bytes / MB, "The file's uncompressed text takes", "Remove the columns of long text."
    )
    working_bytes = min(400 * cell_count, 100 * MB)  # for the batches being parsed
    return working_bytes + 10 * cell_count + 60 * row_count + 10_000 * column_count + 5 * text_bytes


def take_head(rows: Iterable[NumberedRow], header_row: int | None) -> list[NumberedRow]:
    """Return enough non-empty rows to detect the layout, from just above `header_row` if given."""
    header_row = header_row or 0
    head: list[NumberedRow] = []
    cell_count = 0
    for row_number, cells in islice(rows, min(header_row, CELLS.value) + _MAX_SCANNED_ROWS):
        if row_number < header_row - _ROWS_ABOVE_HEADER or not any(map(str.strip, cells)):
            continue
        head.append((row_number, cells))
        cell_count += len(cells)
        # A very wide file gets a larger budget until the head has enough rows to compare.
        max_cell_count = BATCH_CELLS if len(head) > 20 else 4 * BATCH_CELLS
        if len(head) == MAX_HEAD_ROWS or cell_count > max_cell_count:
            break
    return head


def iter_row_batches(rows: Iterable[NumberedRow], width: int) -> Iterator[RowBatch]:
    """Yield the non-empty `rows` in batches of `width` columns."""
    non_empty_rows = (row for row in rows if any(row[1]))
    batch_size = BATCH_CELLS // width + 1
    while batch_rows := list(islice(non_empty_rows, batch_size)):
        row_numbers, cells = zip(*batch_rows, strict=True)
        yield make_row_batch(pa.array(cells, pa.list_(pa.string())), np.array(row_numbers), width)


def make_row_batch(rows: pa.ListArray, row_numbers: np.ndarray, width: int) -> RowBatch:
    """Return a batch of `width` columns from `rows`, which are lists of strings of any length."""
    row_offsets = rows.offsets.to_numpy()[:-1]
    row_lengths = rows.value_lengths().to_numpy()
    column_indices = np.arange(width, dtype=np.int32)[:, None]
    cell_indices = pa.array(
        (row_offsets + column_indices).ravel(), mask=(column_indices >= row_lengths).ravel()
    )
    cells = rows.values.take(cell_indices).fill_null("")

    long_indices = np.flatnonzero(row_lengths > width)
    extra_cells = pc.list_slice(rows.take(long_indices), width).to_pylist()
    overflow_cells = {}
    for row_number, texts in zip(row_numbers[long_indices].tolist(), extra_cells, strict=True):
        if first_text := next(filter(str.strip, texts), ""):
            overflow_cells[row_number] = first_text

    is_single_array = width > MAX_COLUMN_ARRAYS or len(rows) < MIN_COLUMN_ARRAY_ROWS
    array_length = len(cells) if is_single_array else len(rows)
    arrays = [cells.slice(start, array_length) for start in range(0, len(cells), array_length)]
    return RowBatch(row_numbers, arrays, overflow_cells)


def make_overflow_error(row_numbers: Sequence[int] | np.ndarray, width: int) -> DataError:
    """Return the error for rows that have more than `width` cells."""
    return DataError(
        f"There are more than the table's {width} cells in {format_rows(row_numbers)}. Put quotes "
        "around cells that contain the separator, or choose another separator."
    )


def transpose_grid(grid: Grid, header_row: int | None, log: ImportLog) -> Grid:
    """Swap rows and columns, after dropping single-cell rows such as titles and footnotes.

    header_row: the row number of the header in the transposed grid, if the user gave one.
    """
    width = grid.width
    memory.reserve_bytes(check_size(grid.max_row_count * width, 1) * 2)
    columns = [[name] for name in grid.typed_columns] or [[] for _ in range(width)]
    skipped_rows = []
    for batch in grid.iter_batches(width):
        cells = batch.to_text().to_numpy(zero_copy_only=False).reshape(width, -1)
        filled_counts = (cells != "").sum(axis=0)
        has_overflow = np.isin(batch.row_numbers, list(batch.overflow_cells))
        keep_mask = (filled_counts >= min(width, 2)) & ~has_overflow
        skipped_rows += batch.row_numbers[~keep_mask & (filled_counts > 0)].tolist()
        for column, batch_cells in zip(columns, cells[:, keep_mask].tolist(), strict=True):
            column.extend(batch_cells)
        COLUMNS.check_amount(
            len(columns[0]), "The transposed table has at least", "Turn off the transpose option."
        )
    log.add_skipped_rows("not in line with the table, before transposing", skipped_rows)
    log.add_note("Rows and columns were swapped, so a row's number is its column in the file.")
    rows = list(enumerate(columns, 1))
    return Grid(take_head(rows, header_row), width, partial(iter_row_batches, rows))
