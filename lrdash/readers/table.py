"""The result of reading a file: its data, and a record of how it was read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

# The values of `read_table(types=...)`. The last four also fix the number or date format.
ColumnType = Literal[
    "number", "category", "date", "decimal point", "decimal comma", "day first", "month first"
]
# The type of a column's values once it has been read.
ColumnKind = Literal["number", "date", "yes/no", "category"]

DATE_FORMATS: tuple[ColumnType, ...] = ("day first", "month first")
# The values of `Table.units` that affect how new rows are read.
DURATION_UNIT = "seconds"
PERCENT_UNIT = "%"
CASE_WEIGHTS_ATTRIBUTE = "case_weights"  # a key of `DataFrame.attrs`

_OPPOSITE_FORMATS: dict[ColumnType, ColumnType] = {
    "decimal point": "decimal comma",
    "decimal comma": "decimal point",
    "day first": "month first",
    "month first": "day first",
}
_PERCENT_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Reading:
    """The settings used to read a file, detected or given. None where one does not apply.

    separator: " " stands for any run of spaces.
    header_row: the row number of the column names, or 0 if there is no header.
    header_rows: the row numbers of the whole header, including rows of groups or units.
    tables: the names that the `table` keyword accepts, if the sheet has several tables.
    table_rows: the header row number of each of `tables`.
    table_columns: the first and last column of each of `tables`, or () for all the columns.
    cell_range: the cells that were read, such as "A3:D40".
    first_column, last_column: the columns that the table was confined to, counted from 1.
    case_weights: the column that the file declares as its weights.
    """

    format: str = "text"
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int = 0
    sheet: str | None = None
    sheets: tuple[str, ...] = ()
    header_rows: tuple[int, ...] = ()
    tables: tuple[str, ...] = ()
    table_rows: tuple[int, ...] = ()
    table_columns: tuple[tuple[int, ...], ...] = ()
    cell_range: str | None = None
    first_column: int | None = None
    last_column: int | None = None
    case_weights: str | None = None

    @property
    def table(self) -> str | None:
        """The one of `tables` that was read, if any."""
        indices = [index for index, row in enumerate(self.table_rows) if row == self.header_row]
        # Adjacent tables have the same header row, and differ in their columns.
        for index, columns in enumerate(self.table_columns):
            if index in indices and columns == (self.first_column, self.last_column):
                return self.tables[index]
        return self.tables[indices[0]] if indices else None


@dataclass(frozen=True)
class Doubt:
    """An ambiguity that the reader resolved by a guess. There is one `Doubt` per alternative.

    column: the first ambiguous column's name, or "" if the ambiguity concerns the whole file.
    message: describes the ambiguity and the interpretation that was chosen.
    other: for a column, `types={column: other}` selects the alternative.
    offer: a short label for the alternative, such as "Read 1,234 as 1.234", or "" if there is none.
    overrides: the keywords of `read_table` that select the alternative, for every such column.
    preview: if the alternative is another table, the text of its first cells, by row.
    """

    column: str
    message: str
    other: ColumnType | None
    offer: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    preview: Sequence[Sequence[str]] = ()

    @property
    def columns(self) -> list[str]:
        """All the columns that it concerns."""
        return list(self.overrides.get("types") or filter(None, [self.column]))


@dataclass(frozen=True, eq=False)
class Table:
    """A data frame and the record of how it was read.

    frame: indexed by row number, as a spreadsheet shows it. Its columns have unique string names
        and are float64 or int64 (numbers), datetime64 (dates), boolean (yes/no) or categorical
        with string labels (everything else).
    notes: every guess, skipped row and converted cell.
    spellings: by column, the number or date format that its cells or `types=` determined. An
        ambiguous column in a file of new rows is read with the same format.
    units: by column, the unit that was removed from its numbers, such as "kg" or "%".
    labels: by column, the description that an SPSS, Stata or SAS file gives it.
    """

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    reading: Reading = Reading()
    doubts: tuple[Doubt, ...] = ()
    spellings: dict[str, ColumnType] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.reading.case_weights:  # `fit` receives only the frame
            self.frame.attrs[CASE_WEIGHTS_ATTRIBUTE] = self.reading.case_weights

    def get_spelling(self, name: str) -> ColumnType | None:
        """Return a column's number or date format, or else the one that all similar columns use."""
        if name not in self.frame:  # a derived column
            return "decimal comma" if self.reading.decimal == "," else None
        guessed_formats = {
            column: _OPPOSITE_FORMATS[doubt.other]
            for doubt in self.doubts
            if doubt.other in _OPPOSITE_FORMATS
            for column in doubt.columns
        }
        formats = guessed_formats | self.spellings
        if formats.get(name):
            return formats[name]
        is_date = self.frame[name].dtype.kind == "M"
        if self.reading.decimal == "," and not is_date:
            return "decimal comma"
        other_formats = {value for value in formats.values() if (value in DATE_FORMATS) == is_date}
        return other_formats.pop() if len(other_formats) == 1 else None

    def is_duration(self, name: str) -> bool:
        """Return whether a column holds durations, such as 1:05:00, converted to seconds."""
        return self.units.get(name) == DURATION_UNIT

    def is_percentage(self, name: str) -> bool:
        """Return whether a column's unit or name says that it holds percentages, 5% as 5."""
        if self.units.get(name) == PERCENT_UNIT:
            return True
        if name not in self.frame or not re.search("%|pct|percent", name, re.IGNORECASE):
            return False
        return bool(self._sample_magnitudes(name).max() > 1)

    def is_percent_scale(self, name: str) -> bool:
        """Return whether a numeric column would represent 5% as 5 rather than as 0.05."""
        if name not in self.frame:
            return False
        is_too_large_for_fractions = self._sample_magnitudes(name).median() > 1.5
        return self.is_percentage(name) or bool(is_too_large_for_fractions)

    def _sample_magnitudes(self, name: str) -> pd.Series:
        step = len(self.frame) // _PERCENT_SAMPLE_ROWS + 1
        return self.frame[name].iloc[::step].astype(float).abs()
