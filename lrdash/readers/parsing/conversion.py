"""Conversion of parsed columns to typed arrays. Other columns resolve a column's ambiguities."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lrdash.readers.import_log import MAX_EXAMPLES, ImportLog
from lrdash.readers.parsing import dates
from lrdash.readers.parsing.categories import LabelEncoding, encode_categories
from lrdash.readers.parsing.category_codes import is_category_code, log_category_doubt
from lrdash.readers.parsing.cell_types import (
    BRACKETS_FLAG,
    CURRENCY_FLAG,
    PERCENT_FLAG,
    THOUSANDS_FLAG,
    CellType,
)
from lrdash.readers.parsing.date_order import infer_date_order, is_evenly_spaced
from lrdash.readers.parsing.decimal_marks import (
    has_both_decimal_marks,
    infer_decimal_mark,
    is_count_column,
)
from lrdash.readers.parsing.type_inference import MAX_EXACT_INTEGER, ParsedColumn
from lrdash.readers.table import DATE_FORMATS, PERCENT_UNIT, ColumnType, Reading
from lrdash.utils.formatting import format_list, quote_text

_FORMAT_BY_MARK: dict[str, ColumnType] = {".": "decimal point", ",": "decimal comma"}
_MARK_BY_FORMAT: dict[ColumnType | None, str] = {"decimal point": ".", "decimal comma": ","}
_OPPOSITE_MARK = {".": ",", ",": "."}
_AMBIGUOUS_TYPE_BY_MARK = {".": CellType.POINT_OR_THOUSANDS, ",": CellType.COMMA_OR_THOUSANDS}
_FLAG_NOTES = {
    THOUSANDS_FLAG: "Thousands marks were removed",
    CURRENCY_FLAG: "Currency signs were removed",
    PERCENT_FLAG: "Percent signs were removed, so 58.1% is 58.1",
    BRACKETS_FLAG: "Numbers in brackets were read as negative",
}
_SHARED_ENCODING_LIMIT = 50  # only columns with fewer distinct strings share a cached encoding


class _DateCells(NamedTuple):
    """A column's distinct dates, and each date cell's index into them."""

    distinct: dates.ParsedDates
    codes: np.ndarray


class ColumnConverter:
    """Converts the columns of one table, each exactly once.

    formats: by name, the number or date format of each converted column that was unambiguous.
    """

    def __init__(self, columns: list[ParsedColumn], reading: Reading, log: ImportLog) -> None:
        self.formats: dict[str, ColumnType] = {}
        self._log = log
        self._separator = reading.separator
        self._requested_mark = reading.decimal
        self._mark_counts: Counter[str] = Counter()
        self._encoding_cache: dict[tuple, LabelEncoding] = {}
        self._date_cells: dict[str, _DateCells] = {}
        # The decimal marks and date orders that the cells of any column imply.
        self._file_marks: set[str] = set()
        self._file_date_orders: set[ColumnType] = set()
        for column in columns:
            if column.inferred_type == "number":
                if mark := infer_decimal_mark(column):
                    self._file_marks.add(mark)
            elif column.inferred_type == "date":
                date_cells = _parse_date_cells(column)
                self._date_cells[column.name] = date_cells
                if order := infer_date_order(date_cells.distinct):
                    self._file_date_orders.add(order)

    @property
    def dominant_decimal_mark(self) -> str:
        """The mark that most of the converted columns use. A tie gives the point."""
        return "," if self._mark_counts[","] > self._mark_counts["."] else "."

    def convert_column(self, column: ParsedColumn) -> Any:
        """Return the (rows,) array of a date or categorical column, or the dtype of a numeric one.

        Numbers are converted in place to avoid a copy: the array is `column.values.view(dtype)`.
        """
        if column.inferred_type == "date":
            return self._convert_dates(column)
        if column.inferred_type == "category":
            return self._convert_categories(column, self._log)
        return self._convert_numbers(column)

    def _convert_numbers(self, column: ParsedColumn) -> np.dtype:
        values = column.values
        if mark := self._choose_decimal_mark(column):
            self._apply_decimal_mark(column, mark)
        self._log_number_formats(column)
        if column.flags & PERCENT_FLAG:
            column.unit = PERCENT_UNIT
        if column.multipliers is not None:
            scaled_values = np.round(values * column.multipliers, 6)
            values[:] = np.where(column.multipliers == 1, values, scaled_values)
        if column.number_count < len(values):
            self._convert_non_numeric_cells(column)
        mask_infinite_values(column.name, values, self._log)
        if not column.requested_type and is_category_code(column.name, values):
            log_category_doubt(self._log, column.name)
        if has_only_exact_integers(values):
            values.view(np.int64)[:] = values.astype(np.int64)
            return np.dtype(np.int64)
        return values.dtype

    def _apply_decimal_mark(self, column: ParsedColumn, mark: str) -> None:
        """Rescale the ambiguous cells in which the opposite mark separates thousands."""
        self._mark_counts[mark] += 1
        thousands_type = _AMBIGUOUS_TYPE_BY_MARK[_OPPOSITE_MARK[mark]]
        if column.type_counts[thousands_type]:
            has_thousands = column.cell_types == thousands_type
            column.values[has_thousands] = np.rint(column.values[has_thousands] * 1000)
            column.flags |= THOUSANDS_FLAG
        if mark == ",":
            self._log.add_column_note("Commas were read as decimal marks", column.name)

    def _log_number_formats(self, column: ParsedColumn) -> None:
        name = column.name
        if has_both_decimal_marks(column):
            self._log.add_column_note("Both decimal points and decimal commas were found", name)
        if column.type_counts[CellType.EXPONENT]:
            self._log.add_column_note("Cells such as 1E5 were read as numbers, not codes", name)
        for flag, summary in _FLAG_NOTES.items():
            if column.flags & flag:
                self._log.add_column_note(summary, name)

    def _convert_non_numeric_cells(self, column: ParsedColumn) -> None:
        """Set such cells to NaN, or to 1 and 0 in a yes/no column that was requested as numbers."""
        is_non_numeric = column.cell_types < CellType.INTEGER
        if column.requested_type and is_non_numeric.all():
            labels = self._convert_categories(column, ImportLog())
            if isinstance(labels, pd.arrays.BooleanArray):
                column.values[:] = labels.to_numpy(float, na_value=np.nan)
                return
        self._log_unparsed_cells(column, is_non_numeric, "numbers")
        column.values[is_non_numeric] = np.nan

    def _choose_decimal_mark(self, column: ParsedColumn) -> str | None:
        """Return the column's decimal mark, or None if no cell depends on it."""
        mark = _MARK_BY_FORMAT.get(column.requested_type)
        if not mark and has_both_decimal_marks(column):
            mark = self._requested_mark
        mark = mark or infer_decimal_mark(column)
        if mark:
            self.formats[column.name] = _FORMAT_BY_MARK[mark]
            return mark

        point_count = column.type_counts[CellType.POINT_OR_THOUSANDS]
        comma_count = column.type_counts[CellType.COMMA_OR_THOUSANDS]
        if not point_count and not comma_count:
            return None
        if self._requested_mark:
            return self._requested_mark
        ambiguous_mark = "." if point_count >= comma_count else ","
        if len(self._file_marks) == 1:
            (file_mark,) = self._file_marks
            # A comma-separated file with quoted decimal commas may have decimal points elsewhere.
            may_mix_marks = ambiguous_mark == "." and self._separator == "," and file_mark == ","
            if not may_mix_marks:
                return file_mark
        if column.default_format:
            return _MARK_BY_FORMAT.get(column.default_format)
        return self._guess_decimal_mark(column, ambiguous_mark)

    def _guess_decimal_mark(self, column: ParsedColumn, ambiguous_mark: str) -> str:
        """Return the likelier decimal mark for cells such as 1,234, and log a doubt if needed."""
        is_count = is_count_column(column)
        if ambiguous_mark == ",":
            mark = "," if self._separator == ";" and not is_count else "."
        elif is_count or self._separator == ";" or "," in self._file_marks:
            mark = "," if is_count and self._separator != "," else "."
        else:
            return "."  # nothing suggests that the point in 1.234 separates thousands

        is_ambiguous = column.cell_types == _AMBIGUOUS_TYPE_BY_MARK[ambiguous_mark]
        value = column.values[np.argmax(is_ambiguous)]
        value_by_mark = {
            ambiguous_mark: f"{value:g}",
            _OPPOSITE_MARK[ambiguous_mark]: f"{value * 1000:.0f}",
        }
        other_mark = _OPPOSITE_MARK[mark]
        self._add_format_doubt(
            column,
            cell_text=f"{value:.3f}".replace(".", ambiguous_mark),
            chosen_value=value_by_mark[mark],
            other_value=value_by_mark[other_mark],
            other_format=_FORMAT_BY_MARK[other_mark],
        )
        return mark

    def _convert_dates(self, column: ParsedColumn) -> np.ndarray:
        date_cells = self._date_cells.pop(column.name)
        distinct = date_cells.distinct
        order = self._choose_date_order(column, date_cells)
        summary = f"Dates were read {order}" if order else "Read as dates"
        self._log.add_column_note(summary, column.name)
        if distinct.has_zone.any():
            self._log.add_column_note(
                "Times keep their local clock time, with no zone", column.name
            )

        timestamps = distinct.month_first if order == "month first" else distinct.day_first
        needs_century = distinct.has_two_digit_year & ~np.isnat(timestamps)
        if needs_century.any():
            timestamps[needs_century] = self._resolve_century(column, timestamps[needs_century])

        result = np.full(len(column.values), dates.NOT_A_TIME)
        result[column.cell_types == CellType.DATE] = timestamps[date_cells.codes]
        if column.number_count > column.type_counts[CellType.DATE]:
            is_number = column.cell_types >= CellType.INTEGER
            converted, description = dates.convert_numbers_to_dates(column.values[is_number])
            result[is_number] = converted
            self._log.add_column_note(f"Numbers were read as {description}", column.name)
        self._log_unparsed_cells(column, np.isnat(result), "dates")
        return result

    def _resolve_century(self, column: ParsedColumn, timestamps: np.ndarray) -> np.ndarray:
        timestamps, alternative_shift = dates.resolve_century(
            timestamps, column.century, column.reference_year
        )
        if alternative_shift:
            first_year = timestamps.min().item().year
            last_year = timestamps.max().item().year
            other_year = first_year + alternative_shift
            self._log.add_doubt(
                f"In {quote_text(column.name)}, short years were read as "
                f"{first_year} to {last_year}.",
                {f"Start at {other_year}": {"century": other_year // 100 * 100}},
            )
        return timestamps

    def _choose_date_order(self, column: ParsedColumn, date_cells: _DateCells) -> ColumnType | None:
        """Return "day first" or "month first", or None if no cell depends on the order."""
        order = column.requested_type
        if order not in DATE_FORMATS:
            order = infer_date_order(date_cells.distinct)
        if order:
            self.formats[column.name] = order
            return order
        if not date_cells.distinct.is_order_ambiguous.any():
            return None
        if len(self._file_date_orders) == 1:
            return next(iter(self._file_date_orders))
        return column.default_format or self._guess_date_order(column, date_cells)

    def _guess_date_order(self, column: ParsedColumn, date_cells: _DateCells) -> ColumnType:
        """Return the likelier order for cells such as 01/02/2024, and log a doubt if it matters."""
        distinct = date_cells.distinct
        depends_on_order = distinct.day_first != distinct.month_first
        depends_on_order &= ~np.isnat(distinct.day_first)
        if not depends_on_order.any():
            return "day first"
        example_code = np.argmax(depends_on_order)
        date_strings = column.get_strings(column.cell_types == CellType.DATE)
        example_text = date_strings[np.argmax(date_cells.codes == example_code)].as_py()

        prefix = example_text[:6]
        is_european = (
            "." in prefix or "-" in prefix or self._separator == ";" or "," in self._file_marks
        )
        conventional_order = "day first" if is_european else "month first"
        timestamps_by_order: dict[ColumnType, np.ndarray] = {
            "day first": distinct.day_first,
            "month first": distinct.month_first,
        }

        def rank_order(order: ColumnType) -> tuple[bool, bool]:
            # Dates in a table tend to be evenly spaced, which the wrong order destroys.
            return is_evenly_spaced(timestamps_by_order[order]), order == conventional_order

        def format_example(order: ColumnType) -> str:
            return f"{timestamps_by_order[order][example_code].item():%d %B %Y}".lstrip("0")

        other_order, chosen_order = sorted(timestamps_by_order, key=rank_order)
        self._add_format_doubt(
            column,
            cell_text=example_text,
            chosen_value=format_example(chosen_order),
            other_value=format_example(other_order),
            other_format=other_order,
        )
        return chosen_order

    def _convert_categories(self, column: ParsedColumn, log: ImportLog) -> Any:
        """Return a `Categorical`, or a `BooleanArray` for a yes/no column."""
        cell_types = column.cell_types
        is_filled = cell_types != CellType.EMPTY
        string_indices, string_codes = column.factorize_strings(is_filled)
        frequency_order = np.argsort(-np.bincount(string_codes), kind="stable")
        sorted_indices = string_indices[frequency_order]
        is_verbatim = column.requested_type == "category"

        # Encoding is the slow step for a wide file, whose columns often have the same few labels.
        is_shareable = len(string_indices) < _SHARED_ENCODING_LIMIT
        cache_key = (is_verbatim, sorted_indices.tobytes() if is_shareable else column.index)
        if cache_key not in self._encoding_cache:
            is_marker = np.zeros(len(string_indices), bool)
            is_marker[string_codes[cell_types[is_filled] == CellType.MISSING]] = True
            self._encoding_cache[cache_key] = encode_categories(
                column.cells.strings.take(sorted_indices),
                is_marker[frequency_order],
                ignore_case=not is_verbatim,
            )
        encoding = self._encoding_cache[cache_key]

        codes = np.full(len(cell_types), -1, np.int32)
        codes[is_filled] = encoding.codes[np.argsort(frequency_order)][string_codes]
        for summary, example in encoding.notes:
            detail = f"{summary} in {quote_text(column.name)}: {example}." if example else ""
            log.add_column_note(summary, column.name, detail)
        if encoding.boolean_values is not None and not is_verbatim:
            log.add_column_note("Read as yes or no", column.name)
            return pd.arrays.BooleanArray(encoding.boolean_values[codes], codes < 0)
        return pd.Categorical.from_codes(codes, dtype=encoding.dtype, validate=False)

    def _log_unparsed_cells(
        self, column: ParsedColumn, is_unparsed: np.ndarray, type_plural: str
    ) -> None:
        """Log the missing-value markers, and the other cells that became missing values."""
        cell_types = column.cell_types
        if column.type_counts[CellType.MISSING]:
            markers = column.get_strings(cell_types == CellType.MISSING).unique()
            for marker in markers[:MAX_EXAMPLES].to_pylist():
                self._log.add_column_note(f"{quote_text(marker)} was read as missing", column.name)

        invalid_indices = np.flatnonzero(is_unparsed & (cell_types > CellType.MISSING))
        if not len(invalid_indices):
            return
        cells = column.cells
        examples = [
            f"{quote_text(cells.get_text(column.index, index))} (row {cells.row_numbers[index]})"
            for index in invalid_indices[:MAX_EXAMPLES]
        ]
        if len(invalid_indices) > MAX_EXAMPLES:
            examples.append(f"{len(invalid_indices) - MAX_EXAMPLES:,} more")
        self._log.add_column_note(
            f"Cells that are not {type_plural} were also read as missing in",
            column.name,
            f"In {quote_text(column.name)}, cells that are not {type_plural} were read as missing: "
            f"{format_list(examples)}.",
        )

    def _add_format_doubt(
        self,
        column: ParsedColumn,
        *,
        cell_text: str,
        chosen_value: str,
        other_value: str,
        other_format: ColumnType,
    ) -> None:
        message = (
            f"In {quote_text(column.name)}, {cell_text} has two readings, and the file does not "
            f"settle which. It was read as {chosen_value}, but could be {other_value}."
        )
        offer = f"Read {cell_text} as {other_value}"
        summary = "These columns also have two readings"
        self._log.add_column_doubt(summary, column.name, message, other_format, offer)


def mask_infinite_values(name: str, values: np.ndarray, log: ImportLog) -> None:
    """Replace the infinite `values` of column `name` by NaN, in place."""
    is_infinite = np.isinf(values)
    if is_infinite.any():
        values[is_infinite] = np.nan
        log.add_column_note("Infinite values were read as missing", name)


def has_only_exact_integers(values: np.ndarray) -> bool:
    # Testing the first value rules out most float columns without a full scan.
    is_integer = values[0].is_integer() and (values == np.rint(values)).all()
    return bool(is_integer and np.abs(values).max() <= MAX_EXACT_INTEGER)


def _parse_date_cells(column: ParsedColumn) -> _DateCells:
    string_indices, codes = column.factorize_strings(column.cell_types == CellType.DATE)
    cells = column.cells
    return _DateCells(dates.parse_dates(cells.strings, cells.stored_times, string_indices), codes)
