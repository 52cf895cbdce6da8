"""Inference of each column's type from all of its cells."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.import_log import ImportLog
from lrdash.readers.parsing import dates, numbers
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import AMBIGUOUS_MISSING_MARKERS, ParsedCells, parse_array
from lrdash.readers.table import DATE_FORMATS, DURATION_UNIT, ColumnType
from lrdash.utils.formatting import quote_text

InferredType = Literal["number", "date", "category"]

MAX_EXACT_INTEGER = 2**53  # in a float64

_MAGNITUDE_SUFFIXES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}
# Ordinal endings and single letters that more often belong to a label than denote a unit.
_LABEL_SUFFIX = "st|nd|rd|th|[A-Zabdekx]"
_MULTIPLE_CHOICE_ANSWER = r"^\d\d?([,;] ?\d\d?)+$"
DATE_COLUMN_NAME = re.compile(
    r"(?i)(^|[ _.])(date|datum|fecha)$|^(day|month|y+m+d*)$|^date[ _.]|日期"
)
# The open intervals in which numbers may be dates.
_YEAR_MONTH_DAY_RANGE = (1.9e7, 2.1e7)  # 20240131
_YEAR_MONTH_RANGE = (1.9e5, 2.1e5)  # 202401
_SERIAL_DAY_RANGE = (32_000, 50_000)  # a spreadsheet's day numbers for 1987 to 2036
_DATE_SAMPLE_SIZE = 500


@dataclass
class ParsedColumn:
    """A view of one column of `cells`, with the settings that determine its conversion.

    requested_type: the type that the user gave, or that the training table has.
    default_format: the number or date format to use if the file is ambiguous.
    unit: the unit removed from the numbers. If it is set in advance, no other unit is removed.
    multipliers: (rows,) factors for magnitude suffixes, such as 1,000 for 5K.
    century: the century of the earliest two-digit year, if the user gave it.
    reference_year: a year that two-digit years are near, used if `century` is None.
    flags: the union of the flags in the cells' tags.
    type_counts: the number of cells of each `CellType`.
    """

    index: int
    name: str
    requested_type: ColumnType | None
    cells: ParsedCells
    inferred_type: InferredType = "number"
    default_format: ColumnType | None = None
    unit: str | None = None
    multipliers: np.ndarray | None = None
    century: int | None = None
    reference_year: int | None = None
    flags: int = field(init=False)
    type_counts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self._count_tags()

    def _count_tags(self) -> None:
        tag_counts = np.bincount(self.cells.tags[self.index])
        self.type_counts = [0] * (TYPE_BITS + 1)
        self.flags = 0
        for tag in tag_counts.nonzero()[0].tolist():
            self.type_counts[tag & TYPE_BITS] += int(tag_counts[tag])
            self.flags |= tag & ~TYPE_BITS

    @property
    def cell_types(self) -> np.ndarray:
        return self.cells.tags[self.index] & TYPE_BITS

    @property
    def values(self) -> np.ndarray:
        """A writable (rows,) view of `cells.values`."""
        return self.cells.values[self.index]

    @property
    def number_count(self) -> int:
        return sum(self.type_counts[CellType.INTEGER :])

    def replace_cells(self, mask: np.ndarray, tags: np.ndarray | int, values: np.ndarray) -> None:
        self.cells.tags[self.index, mask] = tags
        self.values[mask] = values
        self._count_tags()

    def get_strings(self, mask: np.ndarray) -> pa.Array:
        """Return the text of the cells in `mask`, which must be non-empty and non-numeric."""
        return self.cells.strings.take(self.values[mask].astype(np.int64))

    def factorize_strings(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct indices into `cells.strings` in `mask`, and each cell's code."""
        return np.unique(self.values[mask].astype(np.int64), return_inverse=True)


def infer_type(column: ParsedColumn, log: ImportLog) -> InferredType:
    """Return the column's type, after converting its durations and quantities to numbers."""
    if column.requested_type == "category":
        return "category"
    if column.type_counts[CellType.QUANTITY]:
        _convert_durations(column, log)
    if column.type_counts[CellType.QUANTITY]:
        _strip_suffixes(column, log)
    if column.requested_type:
        return "date" if column.requested_type in ("date", *DATE_FORMATS) else "number"

    counts = column.type_counts
    text_count = counts[CellType.TEXT] + counts[CellType.QUANTITY]
    if counts[CellType.DATE] > column.number_count + text_count:
        sample = column.values[column.cell_types == CellType.DATE][:_DATE_SAMPLE_SIZE].astype(int)
        is_date = dates.is_date_sample(column.cells.strings, column.cells.stored_times, sample)
        return "date" if is_date else "category"
    text_count += counts[CellType.DATE]
    if column.number_count:
        return _infer_type_with_numbers(column, text_count, log)
    if text_count or not counts[CellType.MISSING]:
        return "category"

    # The column contains only missing-value markers, some of which could be labels.
    markers = column.get_strings(column.cell_types == CellType.MISSING).unique().to_pylist()
    has_label = any(marker.lower() in AMBIGUOUS_MISSING_MARKERS for marker in markers)
    return "category" if has_label else "number"


def _infer_type_with_numbers(column: ParsedColumn, text_count: int, log: ImportLog) -> InferredType:
    """Return the type of a column of numbers and `text_count` other non-missing cells."""
    is_integer = not any(column.type_counts[CellType.TYPED_NUMBER :])
    if text_count and not _is_text_invalid_data(column, text_count, is_integer=is_integer):
        if column.number_count > text_count:
            log.add_column_note("Read as categories, since words mix with the numbers", column.name)
        return "category"
    if is_integer and column.type_counts[CellType.ZERO_PADDED] > 0.02 * column.number_count:
        log.add_column_note("Read as categories, since the digits have leading zeros", column.name)
        return "category"
    if is_integer and _has_inexact_integers(column):
        log.add_column_note("Read as categories, since a number would lose digits", column.name)
        return "category"
    return "date" if _is_numeric_date_column(column) else "number"


def _has_inexact_integers(column: ParsedColumn) -> bool:
    """Return whether most numbers are long integers, and a float64 cannot represent one of them."""
    if column.type_counts[CellType.LONG_INTEGER] <= column.number_count / 2:
        return False
    long_integers = column.values[column.cell_types == CellType.LONG_INTEGER]
    return bool(np.abs(long_integers).max() >= MAX_EXACT_INTEGER)


def _is_text_invalid_data(column: ParsedColumn, text_count: int, *, is_integer: bool) -> bool:
    """Return whether the text cells are invalid entries in a numeric column, rather than labels."""
    number_count = column.number_count
    if text_count > number_count or (is_integer and column.type_counts[CellType.EXPONENT]):
        return False
    cell_types = column.cell_types
    is_number = cell_types >= CellType.INTEGER
    texts = column.get_strings((cell_types >= CellType.TEXT) & (cell_types <= CellType.DATE))
    answer_count = pc.match_substring_regex(texts, _MULTIPLE_CHOICE_ANSWER).true_count
    if answer_count > 0.01 * number_count and column.values[is_number].max() < 30:
        return False  # in a column that contains 1,2,4 the cell 1,2 is two choices
    if text_count <= 0.02 * number_count:
        return True
    distinct_text_count = len(texts.unique())
    level_count = len(pd.unique(column.values[is_number]))
    has_few_levels = level_count <= 10 and level_count < number_count / 3
    if has_few_levels and text_count > 2 * distinct_text_count:
        return False  # an ordinal scale such as 0, 1, 2, 3+
    if text_count <= 0.25 * number_count:
        return True
    return distinct_text_count <= 3 and text_count < number_count


def _is_numeric_date_column(column: ParsedColumn) -> bool:
    """Return whether the numbers are dates such as 20240131, 2024.01 or the serial day 45322."""
    # One number rules out most columns before the full scan.
    is_all_numeric = column.number_count == len(column.values)
    probe = column.values[0 if is_all_numeric else column.cell_types.argmax()]
    if 1800 < probe < 2101 and probe % 1:
        return dates.is_year_point_month(column.values[column.cell_types >= CellType.INTEGER])
    ranges = (_YEAR_MONTH_DAY_RANGE, _YEAR_MONTH_RANGE, _SERIAL_DAY_RANGE)
    date_range = next(((low, high) for low, high in ranges if low < probe < high), None)
    if date_range is None:
        return False
    has_date_name = DATE_COLUMN_NAME.search(column.name)
    if date_range == _SERIAL_DAY_RANGE and not has_date_name:
        return False

    low, high = date_range
    values = column.values[np.isin(column.cell_types, [CellType.INTEGER, CellType.TYPED_NUMBER])]
    if len(values) < column.number_count or not low < values.min() <= values.max() < high:
        return False
    if not has_date_name:
        # Require enough variety that the numbers are not valid dates by chance. A range above 50
        # means that YYYYMM values span more than one calendar year.
        min_spread = 0 if date_range == _YEAR_MONTH_DAY_RANGE else 50
        is_varied = len(set(values[:1000])) > 3 and np.ptp(values) > min_spread
        if not is_varied or (values % 1).any():
            return False
    timestamps, _ = dates.convert_numbers_to_dates(values)
    return not np.isnat(timestamps).any()


def _convert_durations(column: ParsedColumn, log: ImportLog) -> None:
    """Convert the quantities to numbers, if all are durations such as 1:05:00 or 2:30."""
    is_quantity = column.cell_types == CellType.QUANTITY
    string_indices, codes = column.factorize_strings(is_quantity)
    seconds = column.cells.stored_times[string_indices] / 1e6
    is_text = np.isnan(seconds)
    strings = column.cells.strings.take(string_indices[is_text])
    if pc.match_substring_regex(strings, numbers.DURATION_PATTERN).false_count:
        return
    fields = strings.to_pandas().str.extract(numbers.DURATION_PATTERN)
    fields = fields.replace("", None).astype(float)
    signs = np.where(pc.starts_with(strings, "-"), -1, 1)
    has_days = fields[0].notna().to_numpy()
    days, *time_fields = fields.fillna(0).to_numpy().T
    time_seconds = np.where(has_days, 1, signs) * np.dot([3600, 60, 1], time_fields)
    seconds[is_text] = np.round(signs * days * 86_400 + time_seconds, 6)
    is_elapsed = has_days.any() or not is_text.all()  # and so not a time of day
    has_hours = is_elapsed or fields[1].notna().any()
    divisor = _choose_duration_divisor(column, seconds, has_hours=has_hours)

    # A few times of day that repeat many times are labels.
    max_hours = seconds.max() * divisor / 3600
    is_time_of_day = 6 < max_hours <= 24 and len(string_indices) <= max(len(codes) / 3, 4)
    if is_time_of_day and not (column.requested_type or is_elapsed):
        return
    column.replace_cells(is_quantity, CellType.TYPED_NUMBER, seconds[codes] / divisor)
    column.unit = DURATION_UNIT if divisor == 1 else None
    description = column.unit or "hours or minutes, so that 2:30 is 2.5"
    log.add_column_note(f"Times were read as {description}", column.name)


def _choose_duration_divisor(column: ParsedColumn, seconds: np.ndarray, *, has_hours: bool) -> int:
    """Return the number of seconds in the unit of the result: 1, 60 or 3600.

    Durations take the unit of the column's bare numbers, so 1:05 next to 59.8 is 65. Without such
    numbers, a duration of two integer fields is expressed in the unit of the first field.
    """
    if not column.requested_type:
        bare_numbers = np.abs(column.values[column.cell_types >= CellType.INTEGER])
        if len(bare_numbers):
            ratio = np.median(np.abs(seconds)) / (np.median(bare_numbers) or np.inf)
            if ratio:  # the thresholds are about midway between the divisors on a log scale
                return (1, 60, 3600)[np.searchsorted([8, 480], ratio)]
    is_seconds = column.unit == DURATION_UNIT or has_hours or (seconds % 1).any()
    return 1 if is_seconds else 60


def _strip_suffixes(column: ParsedColumn, log: ImportLog) -> None:
    """Convert quantities to numbers if they have footnote marks, magnitude suffixes or one unit."""
    is_quantity = column.cell_types == CellType.QUANTITY
    quantity_count = is_quantity.sum()
    is_type_requested = bool(column.requested_type)
    strings = column.get_strings(is_quantity).cast(pa.string())
    matches = pc.extract_regex(strings, numbers.QUANTITY_PATTERN)
    has_much_text = column.type_counts[CellType.TEXT] > (quantity_count + column.number_count) / 4
    if matches.null_count or (has_much_text and not is_type_requested):
        return

    number_texts = matches.field("number")
    suffixes = matches.field("suffix").to_pandas()
    units = suffixes.str.strip()
    is_footnote = suffixes.str.fullmatch(numbers.FOOTNOTE_PATTERN)
    has_single_unit = units.nunique() == 1 and not re.fullmatch(_LABEL_SUFFIX, suffixes[0])
    is_unit_likely = has_single_unit and (is_type_requested or quantity_count > column.number_count)
    if is_footnote.all():
        summary = f"Marks such as {quote_text(suffixes[0])} were removed from the numbers"
    elif not column.unit and _has_magnitude_suffixes(column, number_texts, units, suffixes[0]):
        summary = "K, M and B were read as thousands, millions and billions"
        column.multipliers = np.ones(len(is_quantity))
        column.multipliers[is_quantity] = units.map(_MAGNITUDE_SUFFIXES)
    elif column.unit or is_unit_likely:
        column.unit = column.unit or units[0]
        is_removable = (is_footnote | (units == column.unit)).to_numpy()
        is_quantity[is_quantity] = is_removable
        number_texts = number_texts.filter(is_removable)
        summary = f"The unit {quote_text(column.unit)} was removed from the numbers"
    else:
        return

    parsed = parse_array(number_texts)
    is_all_numeric = len(parsed.strings) == 0
    if is_all_numeric:
        column.replace_cells(is_quantity, parsed.tags, parsed.values)
        log.add_column_note(summary, column.name)


def _has_magnitude_suffixes(
    column: ParsedColumn, number_texts: pa.Array, units: pd.Series, first_suffix: str
) -> bool:
    """Return whether the suffixes are multipliers, as in 2.5B and 50K but not in the label 2B."""
    if not units.isin(_MAGNITUDE_SUFFIXES).all():
        return False
    if units.nunique() > 1 or first_suffix in ("k", "K"):
        return True
    if first_suffix.startswith(" "):  # after a space, K means kelvin
        return False
    return bool(column.requested_type) or not pc.utf8_is_digit(number_texts).true_count
