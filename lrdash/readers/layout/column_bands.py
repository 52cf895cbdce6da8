"""Division of a sheet at its empty columns, into bands that each hold their own tables."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lrdash.readers.grid import NumberedRow
from lrdash.readers.layout.blocks import OUTPUT_HEADING
from lrdash.readers.parsing.cell_types import CellType
from lrdash.readers.parsing.cells import classify_text

MIN_SHARED_ROW_FRACTION = 0.9
MAX_BANDS = 50  # a sheet with more is one table with spacer columns
_MAX_PROBED_COLUMNS = 4  # of a band's filled cells in one row
_DIGIT = re.compile("[0-9]")


@dataclass(frozen=True)
class _Band:
    """Adjacent columns. The sets hold row numbers.

    names: the text of the first row that fills most of the band.
    """

    start: int
    stop: int
    filled_rows: frozenset[int]
    value_rows: frozenset[int]
    names: tuple[str, ...]
    is_output: bool

    @staticmethod
    def from_rows(rows: list[NumberedRow], start: int, stop: int) -> "_Band":
        texts_by_row = {
            number: texts
            for number, cells in rows
            if (texts := [cell for cell in map(str.strip, cells[start:stop]) if cell])
        }
        value_rows = [
            number
            for number, texts in texts_by_row.items()
            if any(map(_is_value, texts[-_MAX_PROBED_COLUMNS:] + texts[:1]))
        ]
        names = next(
            (texts for texts in texts_by_row.values() if 2 * len(texts) > stop - start), []
        )
        is_output = any(OUTPUT_HEADING.fullmatch(texts[0]) for texts in texts_by_row.values())
        return _Band(
            start, stop, frozenset(texts_by_row), frozenset(value_rows), tuple(names), is_output
        )


def _is_value(text: str) -> bool:
    return bool(_DIGIT.search(text)) and classify_text(text) >= CellType.QUANTITY


def find_column_bands(head: list[NumberedRow], anchor_row: int | None) -> list[tuple[int, int]]:
    """Return the (start, stop) column indices of each band, or [] if there is only one.

    The empty columns are those of the main run of rows, since a title or a table elsewhere may
    cross them. Parts whose rows line up are one table with spacer columns.

    anchor_row: a row number in the main run, if it is known.
    """
    rows = _select_main_run(head, anchor_row)
    runs = _find_filled_runs(rows)
    if not 1 < len(runs) <= MAX_BANDS:
        return []
    bands = [_Band.from_rows(rows, *runs[0])]
    for start, stop in runs[1:]:
        band = _Band.from_rows(rows, start, stop)
        if _is_same_table(bands[-1], band):
            left = bands.pop()
            band = _Band(
                left.start,
                stop,
                left.filled_rows | band.filled_rows,
                left.value_rows | band.value_rows,
                left.names,
                left.is_output,
            )
        bands.append(band)
    starts = [0, *(band.start for band in bands[1:])]
    stops = [*starts[1:], max(len(cells) for _, cells in head)]
    return list(zip(starts, stops, strict=True)) if len(bands) > 1 else []


def _select_main_run(head: list[NumberedRow], anchor_row: int | None) -> list[NumberedRow]:
    """Return the consecutive rows that include `anchor_row`, or else the longest such run."""
    steps = np.diff([number for number, _ in head])
    # Compare with the median step, since in a double-spaced file one empty row means nothing.
    breaks = (np.flatnonzero(steps > np.median(steps)) + 1).tolist() if len(steps) else []
    runs = [head[start:stop] for start, stop in zip([0, *breaks], [*breaks, None], strict=True)]
    long_runs = [run for run in runs if run[-1][0] > (anchor_row or 0)] or runs
    return long_runs[0] if anchor_row else max(long_runs, key=len)


def _find_filled_runs(rows: list[NumberedRow]) -> list[tuple[int, int]]:
    """Return each run of adjacent non-empty columns. A spreadsheet's output also starts one."""
    is_filled = [False] * max(len(cells) for _, cells in rows)
    output_columns: set[int] = set()
    for _, cells in rows:
        if all(cells) and len(cells) == len(is_filled):
            is_filled = [True] * len(cells)
            continue
        columns = [column for column, cell in enumerate(cells) if cell and not cell.isspace()]
        if len(columns) > 1 or _is_value(cells[columns[0]]):  # a title can be in any column
            for column in columns:
                is_filled[column] = True
        output_columns.update(
            column for column in columns if OUTPUT_HEADING.fullmatch(cells[column])
        )
    first_output = min(output_columns, default=len(is_filled))
    runs = []
    keys = [(filled, column >= first_output) for column, filled in enumerate(is_filled)]
    for (filled, _), group in groupby(range(len(keys)), keys.__getitem__):
        columns = list(group)
        if filled:
            runs.append((columns[0], columns[-1] + 1))
    return runs


def _is_same_table(left: _Band, right: _Band) -> bool:
    """Return whether the empty columns between two bands are only a spacer."""
    if left.is_output or right.is_output:
        return left.is_output and right.is_output
    if not left.value_rows or not right.value_rows:  # labels belong to the rows that they cover
        value_rows = left.value_rows or right.value_rows or left.filled_rows
        return _is_covered(value_rows, left.filled_rows & right.filled_rows)
    are_both_tables = min(left.stop - left.start, right.stop - right.start) > 1
    has_own_key = left.names[:1] == right.names[:1]
    if are_both_tables and (right.start - left.stop > 1 or has_own_key):
        return False
    # A series may start later than its neighbours, but a side table also ends sooner.
    ends_together = max(left.value_rows) == max(right.value_rows)
    return _is_covered(right.value_rows, left.filled_rows) and (
        ends_together or _is_covered(left.value_rows, right.filled_rows)
    )


def _is_covered(rows: frozenset[int], other_rows: frozenset[int]) -> bool:
    return len(rows & other_rows) >= MIN_SHARED_ROW_FRACTION * len(rows)
