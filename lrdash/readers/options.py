"""The keywords of `read_table`, and their validation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, get_args

from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

from lrdash.readers.table import ColumnType
from lrdash.readers.text_encodings import resolve_codec
from lrdash.utils import checks
from lrdash.utils.errors import ParameterError

ALL_TABLES = "all"  # the value of `table` that stacks the tables with the same column names
RANGE_OPTIONS = (
    "header_row",
    "header_rows",
    "first_row",
    "last_row",
    "first_column",
    "last_column",
)

_MAX_ROW_NUMBER = 1e9
_INTEGER_RANGES = {
    "header_row": (0, _MAX_ROW_NUMBER),
    "header_rows": (1, _MAX_ROW_NUMBER),
    "first_row": (1, _MAX_ROW_NUMBER),
    "last_row": (1, _MAX_ROW_NUMBER),
    "century": (1, 9000),
}
_CHOICES: dict[str, tuple[object, ...]] = {
    "decimal": (".", ","),
    "transpose": (True, False),
    "odd_rows": ("keep", "skip"),
    "hidden_rows": ("keep", "skip"),
    "frequency": ("year", "quarter", "month"),
    "dashes": ("zero", "missing"),
    "long_form": (True, False),
    "combine_date": (True, False),
}
_ORDER_ADVICE = "The header row, the first row and the last row must be in that order."


@dataclass(frozen=True)
class ReadOptions:
    """The settings that `read_table` documents. None means that the setting is detected.

    The constructor raises `ParameterError` for an invalid value.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    transpose: bool = False
    types: Mapping[str, ColumnType | None] = field(default_factory=dict)
    header_rows: int | None = None
    first_row: int | None = None
    last_row: int | None = None
    table: str | int | None = None
    odd_rows: str | None = None
    hidden_rows: str | None = None
    century: int | None = None
    first_column: int | None = None
    last_column: int | None = None
    frequency: str | None = None
    dashes: str | None = None
    missing_labels: Sequence[str] = ()
    long_form: bool = False
    combine_date: bool = False
    table_row: int | None = None  # a row of the table that `table` names. It is not a keyword.

    @property
    def anchor_row(self) -> int | None:
        """A row at the top of the table, if one is known."""
        return self.header_row or self.table_row

    @property
    def has_column_range(self) -> bool:
        return bool(self.first_column or self.last_column)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ReadOptions":
        """Return the options for a caller's keywords. Raises `DataError` for an unknown keyword."""
        names = [option.name for option in fields(cls) if option.name != "table_row"]
        checks.check_keywords(keywords, names)
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def __post_init__(self) -> None:
        if self.encoding is not None:
            resolve_codec(self.encoding)
        if self.separator is not None:
            _check_separator(self.separator)
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None:
                checks.check_choice(name, value, choices)
        for name, (low, high) in _INTEGER_RANGES.items():
            value = getattr(self, name)
            if value is not None:
                # Store a plain int, since a value such as 3.0 cannot be used as an index.
                object.__setattr__(self, name, checks.check_integer(name, value, low, high))
        _check_name_or_index("sheet", self.sheet)
        _check_name_or_index("table", self.table)
        _check_types(self.types)
        self._check_row_order()
        self._check_columns()
        labels = self.missing_labels
        if not isinstance(labels, list | tuple) or not all(isinstance(x, str) for x in labels):
            expected = "a list of value labels, such as ['Refused']"
            raise checks.make_type_error("missing_labels", labels, expected)

    def _check_columns(self) -> None:
        for name in ("first_column", "last_column"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, parse_column_number(name, getattr(self, name)))
        if self.first_column and self.last_column and self.last_column < self.first_column:
            problem = f"is before the first column, {format_column_letters(self.first_column)}."
            raise ParameterError("last_column", format_column_letters(self.last_column), problem)

    def _check_row_order(self) -> None:
        if self.first_row is None:
            return
        if self.header_row is not None and self.first_row <= self.header_row:
            problem = f"is not after the header row, {self.header_row}. {_ORDER_ADVICE}"
            raise ParameterError("first_row", self.first_row, problem)
        if self.last_row is not None and self.last_row < self.first_row:
            problem = f"is before the first row, {self.first_row}. {_ORDER_ADVICE}"
            raise ParameterError("last_row", self.last_row, problem)


def parse_column_number(parameter: str, value: Any) -> int:
    """Return the position, counted from 1, of a column given as letters or as that number."""
    if not isinstance(value, str):
        return checks.check_integer(parameter, value, 1, _MAX_ROW_NUMBER)
    if not re.fullmatch("[A-Za-z]{1,3}", value):
        raise checks.make_type_error(parameter, value, "a column's letters, such as 'C', or number")
    return xl_cell_to_rowcol(f"{value.upper()}1")[1] + 1


def format_column_letters(number: int) -> str:
    """Return a spreadsheet's letters for the column at position `number`, counted from 1."""
    return xl_col_to_name(number - 1)


def _check_separator(separator: object) -> None:
    is_valid = (
        isinstance(separator, str)
        and len(separator) == 1
        and (separator.isprintable() or separator.isascii())
        and separator not in '"\r\n\0'
    )
    if not is_valid:
        expected = "one character, such as ';', that is not a double quote or a line break"
        raise checks.make_type_error("separator", separator, expected)


def _check_name_or_index(parameter: str, value: Any) -> None:
    if value is None or isinstance(value, str):
        return
    is_index = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0
    if not is_index:
        raise checks.make_type_error(parameter, value, "a name, or an integer index of at least 0")


def _check_types(types: object) -> None:
    if not isinstance(types, Mapping) or not all(isinstance(name, str) for name in types):
        expected = "a dict from column names to types, such as {'code': 'category'}"
        raise checks.make_type_error("types", types, expected)
    allowed_types = get_args(ColumnType)
    for name, column_type in types.items():
        is_allowed = isinstance(column_type, str) and column_type in allowed_types
        if column_type is not None and not is_allowed:
            choices = ", ".join(map(repr, allowed_types))
            problem = f"is not allowed as the type of {name!r}: expected one of {choices}."
            raise ParameterError("types", column_type, problem)
