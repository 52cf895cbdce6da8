"""Tables of formatted text, which each output format lays out in its own way."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lrdash.report import tables
from lrdash.utils.formatting import (
    DEFAULT_DIGITS,
    format_fixed,
    format_number,
)

Row = list[str]
ALPHA = 0.05  # a sentence calls a smaller p-value significant
SIGNIFICANCE_LEVELS = (ALPHA, 0.01, 0.001)
SIGNIFICANCE_NOTE = "* p < 0.05, ** p < 0.01, *** p < 0.001."
_SUFFIX_CHARACTERS = "*)]"


@dataclass(frozen=True)
class SectionedTable:
    """A table of text.

    sections: groups of rows that horizontal rules separate. The first is the header.
    footnote: the text below the table, or "" for none.
    bounded_rows: the labels of the rows of p-values, correlations and the like, from which APA
        style omits the leading zero.
    """

    sections: list[list[Row]]
    footnote: str = ""
    title: str = ""
    bounded_rows: Collection[str] = ()

    @staticmethod
    def from_frame(frame: pd.DataFrame, title: str = "", footnote: str = "") -> "SectionedTable":
        """Format a table of results, with one count of decimals in each column."""
        frame = tables.format_p_values(frame)
        formats = tables.choose_number_formats(frame)
        header = [
            str(frame.index.name or ""),
            *(tables.HEADINGS.get(name, str(name)) for name in frame.columns),
        ]
        columns = [_format_column(values, formats.get(name)) for name, values in frame.items()]
        rows = [list(row) for row in zip(frame.index.astype("str"), *columns, strict=True)]
        return SectionedTable([[header], rows], footnote, title)

    @property
    def column_count(self) -> int:
        return len(self.sections[0][0])

    def iter_rows(self) -> Iterator[tuple[Row, bool]]:
        """Yield each row with its whitespace collapsed, and whether it starts a section."""
        for section in self.sections:
            for index, row in enumerate(section):
                yield [" ".join(cell.split()) for cell in row], index == 0


def format_decimal(value: float, decimals: int | None, digits: int = DEFAULT_DIGITS) -> str:
    """Format `value` with `decimals` decimals or, if that is None, `digits` significant digits."""
    return format_number(value, digits) if decimals is None else format_fixed(value, decimals)


def _format_column(values: pd.Series, number_format: tables.NumberFormat | None) -> list[str]:
    def format_cell(value: Any) -> str:
        return format_decimal(value, *number_format) if number_format else str(value)

    return ["" if pd.isna(value) else format_cell(value) for value in values]


def format_stars(p_value: float) -> str:
    """Return an asterisk for each of `SIGNIFICANCE_LEVELS` that `p_value` is below."""
    return "".join("*" for level in SIGNIFICANCE_LEVELS if p_value < level)


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` is a number or an interval, with any asterisks or brackets."""
    text = cell.rstrip(_SUFFIX_CHARACTERS)
    return text[-1:].isdigit() and not any(map(str.isalpha, text.replace("e", "")))


def split_suffix(cell: str) -> tuple[str, str]:
    """Split any asterisks or bracket off the end of a number, so that its digits can align."""
    text = cell.rstrip(_SUFFIX_CHARACTERS) if is_numeric_cell(cell) else cell
    return text, cell[len(text) :]
