"""Counts of each row's cell types, and how well they agree with the types of the columns."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import ParsedCells
from lrdash.readers.parsing.shapes import MAX_VALUE_LENGTH, compute_shape

# At most this many possible headers, footnotes or totals are examined one at a time in Python.
MAX_CANDIDATE_ROWS = 200
MAX_MAGNITUDE = 1e99  # values are clipped to this, so that sums and differences stay finite
COMMENT_PATTERN = r"^\s*(#|//|```)"
HORIZONTAL_RULE_PATTERN = r"---|===|___|^\*\*\*$"

_FULL_ROW_FRACTION = 2 / 3
_MAX_TEXTS = 12
_BATCH_CELLS = 1_000_000
_LABEL_SEARCH_ROWS = 100


def is_year_like(values: np.ndarray, tolerance: int = 250) -> np.ndarray:
    """Return a mask of the `values` that are less than `tolerance` from the year 1950."""
    return np.abs(values - 1950) < tolerance


class RowProfiles:
    """Statistics of every row, relative to a set of reference rows. Rows are addressed by index.

    is_value_column: (columns,) whether values outnumber text in the reference rows.
    typical_filled_count: the usual number of non-empty cells in a reference row.
    filled_counts: (rows,) the number of non-empty cells.
    value_counts: (rows,) the number of values.
    match_counts: (rows,) the number of values in value columns.
    mismatch_counts: (rows,) the number of text cells in value columns.
    is_full: (rows,) whether a row has more than two thirds of the typical number of cells.
    is_short: (rows,) whether a row has fewer than the typical number of cells.
    follows_blank_row: (rows,) whether more empty rows than usual precede a row.
    """

    def __init__(self, cells: ParsedCells, reference_rows: slice | np.ndarray) -> None:
        self.cells = cells
        self.row_numbers = cells.row_numbers
        # Compare with the median step, since in a double-spaced file one empty row means nothing.
        steps = np.diff(self.row_numbers, prepend=self.row_numbers[0] - 1)
        self.follows_blank_row = steps > np.median(steps[:MAX_CANDIDATE_ROWS])
        self._compute_profiles(reference_rows)

    def _compute_profiles(self, reference_rows: slice | np.ndarray) -> None:
        self._classify_columns(reference_rows)
        self._count_cells()
        self.is_full = self.filled_counts > _FULL_ROW_FRACTION * self.typical_filled_count
        self.is_short = self.filled_counts < self.typical_filled_count

    def _classify_columns(self, reference_rows: slice | np.ndarray) -> None:
        cell_types = self.get_cell_types(reference_rows)
        is_value = cell_types >= CellType.QUANTITY
        filled_counts = np.count_nonzero(cell_types, axis=0)
        # Rows with values get more weight, so that many lines of notes do not set the median.
        row_weights = 1 + filled_counts + 20 * is_value.sum(axis=0)
        self.typical_filled_count = np.quantile(
            filled_counts, 0.5, method="inverted_cdf", weights=row_weights
        )

        is_full = filled_counts > _FULL_ROW_FRACTION * self.typical_filled_count
        is_value = is_value[:, is_full]
        is_text = (cell_types == CellType.TEXT)[:, is_full]
        # Text above or below all of a column's values may be a name or a note, so it counts less.
        has_value_above = is_value.cumsum(axis=1) > 0
        has_value_below = is_value[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        text_weights = np.where(has_value_above & has_value_below, 1, 0.25)
        self.is_value_column = is_value.sum(axis=1) > (is_text * text_weights).sum(axis=1)

    def _count_cells(self) -> None:
        column_count, row_count = self.cells.tags.shape
        dtype = np.int16 if column_count < 10_000 else np.int32  # doubling must not overflow
        counts = np.zeros((4, row_count), dtype)
        batch_size = _BATCH_CELLS // column_count + 1
        for start in range(0, row_count, batch_size):
            batch = slice(start, start + batch_size)
            cell_types = self.get_cell_types(batch)
            is_value = cell_types >= CellType.QUANTITY
            is_text = cell_types == CellType.TEXT
            masks = (
                cell_types > 0,
                is_value,
                is_value[self.is_value_column],
                is_text[self.is_value_column],
            )
            counts[:, batch] = [mask.sum(axis=0, dtype=dtype) for mask in masks]
        self.filled_counts, self.value_counts, self.match_counts, self.mismatch_counts = counts

    def get_cell_types(self, rows: Any = slice(None)) -> np.ndarray:
        """Return the (columns,) types of one row, or the (columns, rows) types of several."""
        return self.cells.tags[:, rows] & TYPE_BITS

    def get_texts(self, index: int, column_mask: np.ndarray | bool = True) -> list[str]:
        """Return the text of a row's first few non-empty cells in the columns of `column_mask`."""
        column_indices = np.flatnonzero((self.cells.tags[:, index] > 0) & column_mask)[:_MAX_TEXTS]
        return [self.cells.get_text(column, index) for column in column_indices.tolist()]

    def get_numbers(self, index: int) -> np.ndarray:
        """Return the values of a row's numeric cells."""
        return self.cells.values[self.get_cell_types(index) >= CellType.INTEGER, index]

    def is_horizontal_rule(self, index: int) -> bool:
        """Return whether a row is a line of dashes or similar characters."""
        if self.value_counts[index]:
            return False
        line = "".join(self.get_texts(index))
        has_rule = re.search(HORIZONTAL_RULE_PATTERN, line)
        return bool(has_rule and re.fullmatch(r"[-=_*+:|\s]*", line))

    def is_year_row(self, index: int) -> bool:
        """Return whether a row's numbers are years that are sorted or repeat, as in a header."""
        years = self.get_numbers(index)
        if not len(years) or not ((years >= 1800) & (years <= 2100)).all() or (years % 1).any():
            return False
        steps = np.diff(years)
        is_monotonic = (steps >= 0).all() or (steps <= 0).all()
        is_repeating = len(set(years)) <= len(years) / 2
        is_convincing = len(years) > 2 or np.ptp(years) <= 10  # two years must be close together
        return bool((is_monotonic or is_repeating) and is_convincing)

    def has_recurring_label(self, index: int) -> bool:
        """Return whether a data row below has this row's label, or one of its series (A1, A2).

        Such a row is data, since a column name does not recur in its own column.
        """
        label_mask = ~self.is_value_column & (self.get_cell_types(index) == CellType.TEXT)

        def get_label_shapes(row_index: int) -> set[str]:
            # Single capital letters form one series.
            return {
                "A" if re.fullmatch("[A-Z]", label) else compute_shape(label[:MAX_VALUE_LENGTH])
                for label in self.get_texts(row_index, label_mask)
            }

        shapes = get_label_shapes(index)
        if not shapes:
            return False
        below = slice(index + 1, index + _LABEL_SEARCH_ROWS)
        is_data = self.match_counts[below] > self.mismatch_counts[below]
        return any(
            shapes & get_label_shapes(other) and self.get_texts(other) != self.get_texts(index)
            for other in (np.flatnonzero(is_data) + below.start).tolist()
        )

    def find_matching_rows(
        self, row_indices: np.ndarray, column_index: int, pattern: str
    ) -> np.ndarray:
        """Return the `row_indices` whose cell is not a number and contains a match of `pattern`."""
        cell_types = self.cells.tags[column_index, row_indices] & TYPE_BITS
        row_indices = row_indices[(cell_types > CellType.EMPTY) & (cell_types < CellType.INTEGER)]
        strings = self.cells.strings
        string_indices = self.cells.values[column_index, row_indices].astype(np.int64)
        if len(row_indices) < len(strings):  # search whichever array is shorter
            strings = strings.take(string_indices)
            string_indices = np.arange(len(string_indices))
        is_match = pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)
        return row_indices[is_match[string_indices]]
