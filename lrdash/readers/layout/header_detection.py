"""Header detection: find the first data row, and then the header above it.

All rows are indices into the grid's head.
"""

import re

import numpy as np

from lrdash.readers.layout.column_names import PLACEHOLDER_NAME, clean_name
from lrdash.readers.layout.head_profiles import MAX_PROFILED_COLUMNS, HeadProfiles
from lrdash.readers.layout.numeric_header import Confidence, score_numeric_header
from lrdash.readers.parsing.cell_types import CellType

# The line that precedes the data in ARFF files and spectrometer exports.
_DATA_MARKER = re.compile(r"(?i)@data|xydata|>+begin .*data<+")
_MAX_RANKED_NAMES = 1000
_MIN_ATTRIBUTE_ROWS = 3


def detect_header(head: HeadProfiles) -> tuple[list[int], int]:
    """Return the indices of the header's rows, which may be none, and of the first data row."""
    data_indices = np.flatnonzero(head.is_data).tolist()
    if not data_indices:
        return _detect_header_in_text_table(head)
    if _DATA_MARKER.fullmatch(" ".join(head.raw_rows[data_indices[0] - 1]).strip()):
        return [], data_indices[0]

    candidates, data_start = _find_header_candidates(head, data_indices)
    candidates = _filter_comments(head, candidates, data_start)
    if candidates:
        # A data row with invalid text also resembles a header, but seldom has no values at all.
        last_index = max(candidates, key=lambda index: (_has_only_names(head, index), index))
        header_indices = append_unit_row(head, _expand_header(head, last_index, candidates))
        return header_indices, max(header_indices[-1] + 1, head.metadata_stop)
    if data_start and _has_blank_corner_and_text(head, data_start - 1):
        return [data_start - 1], data_start
    while data_start and _is_sparse_data_row(head, data_start - 1):
        data_start -= 1
    return [], data_start


def find_description_row(head: HeadProfiles, data_start: int) -> int | None:
    """Return the row of names at the top of a list of attributes, such as "Unit" and "Series ID".

    Statistical offices put such a list above time series, with its labels in the column of dates.
    """
    if data_start >= len(head.raw_rows) or head.get_cell_types(data_start)[0] < CellType.QUANTITY:
        return None
    index = data_start - 1
    while index > 0 and head.get_cell_types(index)[0] == CellType.TEXT and head.is_full[index]:
        index -= 1
    if data_start - 1 - index < _MIN_ATTRIBUTE_ROWS or not head.is_contiguous(index, data_start):
        return None
    return index if _has_blank_corner_and_text(head, index) else None


def _find_header_candidates(head: HeadProfiles, data_indices: list[int]) -> tuple[list[int], int]:
    """Return the possible header rows, and the first of `data_indices` that is not among them."""
    candidates: list[int] = []
    search_start = head.block.start
    for index in data_indices:
        candidates += filter(head.is_header_candidate, range(search_start, index))
        if index == data_indices[-1]:
            break
        has_header_above = index > data_indices[0] or any(
            head.is_contiguous(candidate, index)
            and head.filled_counts[candidate] >= head.filled_counts[index]
            for candidate in candidates
        )
        if score_numeric_header(head, index, has_header_above=has_header_above) < Confidence.LIKELY:
            break
        candidates.append(index)
        search_start = index + 1
    return candidates, index


def _filter_comments(head: HeadProfiles, candidates: list[int], data_start: int) -> list[int]:
    """Drop the comments. If all candidates are comments, keep one that directly precedes data."""
    non_comments = [index for index in candidates if not head.is_comment[index]]
    if non_comments or not candidates:
        return non_comments
    is_next_to_data = all(
        head.is_horizontal_rule(index) or head.get_texts(index) == ["#"]
        for index in range(candidates[-1] + 1, data_start)
    )
    return candidates[-1:] if is_next_to_data else []


def _has_only_names(head: HeadProfiles, index: int) -> bool:
    """Return whether a row has no values, or is full of them as a numeric header is."""
    return bool(not head.match_counts[index] or head.is_data[index])


def _has_blank_corner_and_text(head: HeadProfiles, index: int) -> bool:
    """Return whether a row could name text columns next to an unnamed column of row numbers."""
    cell_types = head.get_cell_types(index)
    return cell_types[0] == CellType.EMPTY and (cell_types[1:] == CellType.TEXT).all()


def _expand_header(head: HeadProfiles, last_index: int, candidates: list[int]) -> list[int]:
    """Return the run of header rows that ends at `last_index`, without trailing data rows."""
    has_metadata_below = head.metadata_stop > last_index + 1
    first_index = last_index
    while first_index > 0:
        above = first_index - 1
        if not head.is_contiguous(above, first_index) or head.is_comment[above]:
            break
        has_names = (_has_only_names(head, above) or head.is_year_row(above)) and (
            above in candidates or head.get_cell_types(above)[1:].any()
        )
        if not has_names and not (has_metadata_below and above >= head.block.start):
            break
        first_index = above
    while last_index > first_index and _is_data_below_header(head, last_index):
        last_index -= 1
    return list(range(first_index, last_index + 1))


def _is_data_below_header(head: HeadProfiles, index: int) -> bool:
    """Return whether an apparent last row of a header is a data row with invalid text."""
    above = index - 1
    if not head.is_full[above] or head.typical_filled_count <= 1:
        return False
    if head.is_data[above] or head.is_data[index] or head.has_units(index):
        return False
    if head.match_counts[index]:
        return True
    is_below_setting = head.raw_rows[above][0].endswith(":")
    is_below_names = head.filled_counts[above] >= head.filled_counts[index] and not is_below_setting
    if is_below_names and len(set(head.get_mismatched_texts(index))) == 1:
        return True  # the same placeholder is in every value column
    is_blank_above = head.get_cell_types(above)[1:] == CellType.EMPTY
    fills_blank_names = head.get_cell_types(index)[1:][is_blank_above].any()
    return not fills_blank_names and head.has_recurring_label(index)


def append_unit_row(head: HeadProfiles, header_indices: list[int]) -> list[int]:
    """Return `header_indices` and the next row, if that holds units or the name of the index."""
    below = header_indices[-1] + 1
    if below + 1 >= len(head.raw_rows):
        return header_indices
    # Below a header of several rows, pandas writes the name of the index in a row of its own.
    is_index_name = (
        len(header_indices) > 1
        and not head.get_cell_types(header_indices)[0].any()
        and head.get_cell_types(below)[0] == CellType.TEXT
        and head.filled_counts[below] == 1
        and head.typical_filled_count > 2
    )
    is_header = is_index_name or head.has_units(below) or _is_answer_type_row(head, below)
    return [*header_indices, below] if is_header else header_indices


def _is_answer_type_row(head: HeadProfiles, index: int) -> bool:
    """Return whether a row has no values, and repeats a word that no row below has: "Response"."""
    if head.value_counts[index] or not head.is_value_column.any():
        return False
    texts = head.get_texts(index, head.get_cell_types(index) == CellType.TEXT)
    repeated = {text for text in texts if texts.count(text) > 1}
    rows_below = head.raw_rows[index + 1 :]
    is_first_empty = not head.get_cell_types(index)[0]
    return is_first_empty and any(all(text not in row for row in rows_below) for text in repeated)


def _is_sparse_data_row(head: HeadProfiles, index: int) -> bool:
    """Return whether a row above the first full row of a headerless table is also data."""
    if head.is_comment[index] or head.is_horizontal_rule(index):
        return False
    has_same_length = len(head.raw_rows[index]) == len(head.raw_rows[index + 1])
    matches_columns = head.match_counts[index] > 0 and head.mismatch_counts[index] == 0
    text_count = np.count_nonzero(head.get_cell_types(index) == CellType.TEXT)
    has_non_text = head.filled_counts[index] > text_count
    is_similar = (has_same_length or matches_columns) and has_non_text
    return is_similar and head.is_contiguous(index, index + 1)


def _detect_header_in_text_table(head: HeadProfiles) -> tuple[list[int], int]:
    """With no value column, take the first full row as the header unless its cells recur below."""
    full_indices = np.flatnonzero(head.is_full & ~head.is_comment).tolist()
    first_index = next((index for index in full_indices if not head.is_horizontal_rule(index)), 0)
    first_row = head.raw_rows[first_index][:MAX_PROFILED_COLUMNS]
    # An exact copy of a row of several cells is a repeated header, so it is ignored.
    rows_below = [
        row for row in head.raw_rows[first_index + 1 :] if row != first_row or len(first_row) == 1
    ]
    recurring_count = 0
    for column, cell in enumerate(first_row):
        if cell and any(column < len(row) and row[column] == cell for row in rows_below):
            recurring_count += 1
    if recurring_count > len(first_row) / 2:
        return [], first_index
    return [first_index], first_index + 1


def choose_main_row(head: HeadProfiles, header_indices: list[int], data_start: int) -> int:
    """Return the header row that holds the names, rather than groups or units. -1 if none."""
    # A header may have one cell more than the data, such as a comment marker.
    max_name_count = len(head.raw_rows[min(data_start, len(head.raw_rows) - 1)]) + 1

    def is_unit_row_below_names(index: int) -> bool:
        if index == header_indices[0]:
            return False
        # The row above may have fewer cells and still be the names, if it fills the first column.
        tolerance = 1.5 if head.get_cell_types(index - 1)[0] != CellType.EMPTY else 1
        is_below_names = head.filled_counts[index - 1] * tolerance >= head.filled_counts[index]
        return is_below_names and head.has_units(index)

    def rank_row(index: int) -> tuple:
        cells = head.raw_rows[index]
        names = [name for name in map(clean_name, cells[:_MAX_RANKED_NAMES]) if name]
        has_labels = not head.is_data[index] or (
            head.get_cell_types(index)[0] == CellType.TEXT and not head.is_full[header_indices[0]]
        )
        is_consistent = (
            head.is_data[index] or head.match_counts[index] <= head.mismatch_counts[index]
        )
        # The cap makes nearly complete rows tie. Then the upper row has the names and the lower
        # one descriptions, unless the upper row is a title.
        distinct_count = min(_count_distinct_names(names), max_name_count - max_name_count // 8)
        is_short_above_data = len(names) < 3 and data_start == header_indices[-1] + 1
        may_be_title = is_short_above_data or cells[0].endswith(":")
        return (
            not is_unit_row_below_names(index),
            len(names) <= max_name_count,
            has_labels,
            is_consistent,
            distinct_count,
            index if may_be_title else -index,
        )

    return max(header_indices, key=rank_row, default=-1)


def _count_distinct_names(names: list[str]) -> int:
    """Count the distinct names. Placeholders count only if most of the names are meaningful."""
    meaningful_names = {name for name in names if not PLACEHOLDER_NAME.fullmatch(name)}
    return len(set(names)) if 2 * len(meaningful_names) > len(names) else len(meaningful_names)
