"""The one-byte tag of a parsed cell: a `CellType` in the low four bits, and flags in the others."""

from enum import IntEnum
from typing import NamedTuple


class CellType(IntEnum):
    """The type of a cell, judged without regard to its column.

    The order matters. The types from INTEGER on are numbers, and those from TYPED_NUMBER on may
    have a fractional part.
    """

    EMPTY = 0
    MISSING = 1  # a missing-value marker such as NA
    TEXT = 2
    QUANTITY = 3  # a number with a unit or a footnote mark, or a duration: 12 kg, 48.4*, 1:05
    DATE = 4
    INTEGER = 5
    ZERO_PADDED = 6  # 007
    LONG_INTEGER = 7  # 16 digits or more
    EXPONENT = 8  # 1E5, which may be an identifier
    TYPED_NUMBER = 9  # stored by the file as a number, not as text
    DECIMAL_POINT = 10  # 1.5 or 1,234,567, which imply a decimal point
    DECIMAL_COMMA = 11  # 1,5 or 1.234.567
    POINT_OR_THOUSANDS = 12  # 1.234
    COMMA_OR_THOUSANDS = 13  # 1,234


TYPE_BITS = 0b1111

# What was removed from the text of a number.
THOUSANDS_FLAG = 1 << 4
CURRENCY_FLAG = 1 << 5
PERCENT_FLAG = 1 << 6
BRACKETS_FLAG = 1 << 7


class CellFormat(NamedTuple):
    """How to parse every cell of one shape (see `shapes`).

    tag: the `CellType` and the flags.
    is_negated: whether to negate the parsed number, as for "(5)" or "5-".
    template: for a number, one character per byte of the cell. "9" keeps the byte, a null
        character deletes it, and any other character replaces it. The result is a float literal.
    """

    tag: int
    is_negated: bool = False
    template: str = ""
