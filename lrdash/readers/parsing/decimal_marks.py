"""Inference of a column's decimal mark from its own cells."""

import numpy as np

from lrdash.readers.parsing.cell_types import CellType
from lrdash.readers.parsing.type_inference import ParsedColumn


def has_both_decimal_marks(column: ParsedColumn) -> bool:
    counts = column.type_counts
    return counts[CellType.DECIMAL_POINT] > 0 and counts[CellType.DECIMAL_COMMA] > 0


def infer_decimal_mark(column: ParsedColumn) -> str | None:
    """Return the mark of most of the column's unambiguous cells, or None if it has none."""
    point_count = column.type_counts[CellType.DECIMAL_POINT]
    comma_count = column.type_counts[CellType.DECIMAL_COMMA]
    if not point_count and not comma_count:
        return None
    return "." if point_count >= comma_count else ","


def is_count_column(column: ParsedColumn) -> bool:
    """Return whether the column has many three-digit integers, so that 1.234 likely means 1234.

    Few measurements with three decimals are integers, whereas every count below 1,000 is.
    """
    if column.type_counts[CellType.INTEGER] <= 0.1 * column.number_count:
        return False
    integers = column.values[column.cell_types == CellType.INTEGER]
    return bool(100 <= np.median(np.abs(integers)) < 1000)
