"""Dashes among numbers, which statistical offices write for zero and others for a missing value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.import_log import ImportLog
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import ParsedCells

_DASHES = pa.array(["-", "–", "—"], pa.large_string())
_MAX_CHECKED_ROWS = 1000


def convert_dashes(cells: ParsedCells, meaning: str | None, log: ImportLog) -> None:
    """Turn the dashes in numeric columns into zeros in place, if that is their meaning.

    meaning: "zero", "missing", or None to infer it and log any doubt.
    """
    is_dash_string = pc.is_in(cells.strings, _DASHES).to_numpy(zero_copy_only=False)
    if meaning == "missing" or not is_dash_string.any():
        return
    dash_rows = {}  # by column index
    has_zero = False
    for index, (tags, values) in enumerate(zip(cells.tags, cells.values, strict=True)):
        rows = np.flatnonzero(tags == CellType.MISSING)
        rows = rows[is_dash_string[values[rows].astype(np.intp)]]
        is_number = tags & TYPE_BITS >= CellType.INTEGER
        if len(rows) and is_number.sum() > (tags == CellType.TEXT).sum():
            dash_rows[index] = rows
            has_zero |= bool((values[is_number] == 0).any())
    # A file that writes 0 for zero does not also write a dash for it.
    if not dash_rows or (has_zero and not meaning):
        return
    if not (meaning or _has_row_totals(cells, dash_rows)):
        log.add_doubt(
            "Dashes among the numbers were read as missing. They could mean zero.",
            {"Read them as zero": {"dashes": "zero"}},
        )
        return
    log.add_note("Dashes among the numbers were read as zero.")
    for index, rows in dash_rows.items():
        cells.tags[index, rows] = CellType.INTEGER
        cells.values[index, rows] = 0


def _has_row_totals(cells: ParsedCells, dash_rows: dict[int, np.ndarray]) -> bool:
    """Return whether, in the rows with a dash, the last column is the sum of those before it."""
    rows = np.unique(np.concatenate(list(dash_rows.values())))[:_MAX_CHECKED_ROWS]
    is_number = cells.tags[:, rows] & TYPE_BITS >= CellType.INTEGER
    *parts, totals = np.where(is_number, cells.values[:, rows], 0)
    if len(rows) < 3 or not totals.any() or min(dash_rows) >= len(parts):
        return False
    sums = np.cumsum(parts[::-1], axis=0)[::-1][: min(dash_rows) + 1]  # from each start column
    return bool(np.isclose(sums, totals).all(axis=1).any())
