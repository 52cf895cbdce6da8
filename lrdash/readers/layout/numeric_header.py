"""Detection of headers that consist of values: years, dates, 25%, wavelengths or 0, 1, 2."""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lrdash.readers.layout.head_profiles import HeadProfiles
from lrdash.readers.layout.row_profiles import MAX_MAGNITUDE, is_year_like
from lrdash.readers.parsing.cell_types import PERCENT_FLAG, CellType

_LABEL_COLUMN_NAME = re.compile(
    r"(?i)(country|region|state|city|item|category)( name)?|name|land|pays|país"
)


class Confidence(IntEnum):
    """How confident the reader is that a row is a header."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


class _RowComparison(NamedTuple):
    """A row's numbers, and the data below them.

    numbers: (k,) the row's numbers in the k columns that also have numbers below.
    numbers_below: (k, data rows) with NaN for a cell that is not a number.
    has_format_change: whether some cell's format occurs nowhere in the numeric column below it.
    has_name: whether some cell is clearly a name, since it is text or has such a format.
    """

    numbers: np.ndarray
    numbers_below: np.ndarray
    has_format_change: bool
    has_name: bool

    @property
    def is_out_of_range(self) -> bool:
        """Whether nearly all of the numbers are far outside the range of their column."""
        low = np.nanmin(self.numbers_below, axis=1)
        high = np.nanmax(self.numbers_below, axis=1)
        return bool(np.mean(np.abs(self.numbers - (low + high) / 2) > 2 * (high - low)) > 0.8)

    @property
    def is_above_years(self) -> bool:
        return bool(is_year_like(self.numbers_below).mean() > 0.5)


def score_numeric_header(
    head: HeadProfiles, index: int, *, has_header_above: bool = False
) -> Confidence:
    """Return the confidence that the row of values at `index` holds column names.

    has_header_above: whether a header was already found. Then only a row of years qualifies.
    """
    data_indices = np.flatnonzero(head.is_data[index + 1 :]) + index + 1
    is_number_below = head.get_cell_types(data_indices) >= CellType.INTEGER
    is_numeric_column = is_number_below.any(axis=1)
    format_change_count = _find_format_changes(head, index, data_indices).sum()
    if not has_header_above and 2 * format_change_count > is_numeric_column.sum():
        return Confidence.CERTAIN

    column_mask = (head.get_cell_types(index) >= CellType.INTEGER) & is_numeric_column
    numbers_below = np.where(is_number_below, head.cells.values[:, data_indices], np.nan)
    row = _RowComparison(
        numbers=head.cells.values[column_mask, index].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE),
        numbers_below=numbers_below[column_mask].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE),
        has_format_change=bool(format_change_count),
        has_name=bool(head.mismatch_counts[index] or format_change_count),
    )
    if not len(row.numbers):
        return Confidence.NONE
    if len(row.numbers) < 3 and not row.has_name and head.has_recurring_label(index):
        return Confidence.NONE
    if has_header_above:
        return _score_lower_header_row(head, index, row)
    if head.is_year_row(index):
        return _score_years(head, index, row)
    return _score_sequence(row)


def _find_format_changes(head: HeadProfiles, index: int, data_indices: np.ndarray) -> np.ndarray:
    """Return a mask of the numeric columns whose cell at `index` has a format not seen below."""
    # All plain numbers count as one format, and percentages as another.
    formats = np.minimum(head.get_cell_types(), CellType.INTEGER) | (head.cells.tags & PERCENT_FLAG)
    formats_below = formats[:, data_indices]
    is_different = (formats[:, [index]] != formats_below).all(axis=1)
    is_value = formats[:, index] >= CellType.QUANTITY
    return is_different & is_value & (formats_below == CellType.INTEGER).any(axis=1)


def _score_lower_header_row(head: HeadProfiles, index: int, row: _RowComparison) -> Confidence:
    """Score a row below a header, which is part of it only if it has years above other numbers."""
    if not head.is_year_row(index) or row.is_above_years:
        return Confidence.NONE
    has_first_cell = head.get_cell_types(index)[0] != CellType.EMPTY
    if len(row.numbers) == 1 and has_first_cell:
        return Confidence.NONE
    has_similar_numbers = is_year_like(row.numbers_below, tolerance=450).any()
    is_unlike_data = len(row.numbers) > 2 or row.is_out_of_range or not has_similar_numbers
    return Confidence.CERTAIN if is_unlike_data else Confidence.NONE


def _score_years(head: HeadProfiles, index: int, row: _RowComparison) -> Confidence:
    if len(row.numbers) > 1:
        return Confidence.CERTAIN if row.has_name or not row.is_above_years else Confidence.NONE
    if row.has_format_change or _LABEL_COLUMN_NAME.fullmatch(head.get_texts(index)[0]):
        return Confidence.CERTAIN

    # A single year could name a column only if it is next to a label or an empty first cell.
    has_label = head.filled_counts[index] > head.value_counts[index] + head.mismatch_counts[index]
    has_empty_corner = head.get_cell_types(index)[0] == CellType.EMPTY
    if row.is_above_years or not (has_label or has_empty_corner):
        return Confidence.NONE
    return Confidence.LIKELY if row.is_out_of_range else Confidence.POSSIBLE


def _score_sequence(row: _RowComparison) -> Confidence:
    """Score numbers that may count the columns, or be sorted coordinates such as wavelengths."""
    numbers = row.numbers
    steps = np.diff(numbers)
    data_row_count = row.numbers_below.shape[1]
    is_integer_above_fractions = (
        not (numbers % 1).any() and data_row_count > 3 and (row.numbers_below % 1 > 0).mean() > 0.5
    )
    is_consecutive = len(numbers) > 1 and (steps == 1).all()
    if is_consecutive and (row.has_name or (is_integer_above_fractions and numbers[0] in (0, 1))):
        return Confidence.CERTAIN

    is_monotonic = (steps > 0).all() or (steps < 0).all()
    if len(numbers) <= 3 or data_row_count <= 2 or not is_monotonic:
        return Confidence.NONE
    is_evenly_spaced = np.ptp(steps) == 0
    if row.is_out_of_range or (is_evenly_spaced and (is_integer_above_fractions or row.has_name)):
        return Confidence.CERTAIN if len(numbers) > 4 else Confidence.LIKELY
    return Confidence.NONE
