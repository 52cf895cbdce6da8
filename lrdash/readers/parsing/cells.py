"""Parsing of cell text into a type tag and a value."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.grid import (
    MAX_PLAIN_INTEGER,
    MIN_COLUMN_ARRAY_ROWS,
    TYPED_NUMBER_PREFIX,
    convert_to_text,
    split_union,
)
from lrdash.readers.parsing import numbers
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellFormat, CellType
from lrdash.readers.parsing.dates import match_date_format
from lrdash.readers.parsing.shapes import (
    MAX_VALUE_LENGTH,
    compute_shape,
    factorize_shapes,
    get_string_buffers,
)
from lrdash.utils.errors import DataError

FormatDetector = Callable[[str], CellFormat]

# These are missing values in a column of numbers or dates, but labels in a categorical column.
AMBIGUOUS_MISSING_MARKERS = frozenset(
    ["none", "nil", "unknown", "inf", "-inf", "+inf", "infinity", "-infinity", "nd"]
)
_MISSING_MARKER = re.compile(
    r"[-–—−.*?_…]+|/|:(?: [a-z]{1,2})?|n[./]?a\.?|n[./]d\.?|k\.a\.|-?nan|nat|\(?null\)?|<na>"
    r"|\\n|missing|\(blank\)|#(?:n/a|na|nv|div/0!|value!|wert!|ref!|name\?|num!|null!|#+)"
)
_QUANTITY = re.compile(f"{numbers.QUANTITY_PATTERN}|{numbers.DURATION_PATTERN}")
_NO_STRINGS = pa.array([], pa.string())
_TEXT_FORMAT = CellFormat(CellType.TEXT)
# Control characters, the byte order mark and the zero-width space.
_INVISIBLE_CHARACTERS = "".join(map(chr, range(32))) + "\ufeff\u200b"
# The decimal mark for each tag that `numbers.convert_bare_numbers` can handle.
_BARE_NUMBER_MARKS: dict[int, str] = {
    CellType.INTEGER: "",
    CellType.DECIMAL_POINT: ".",
    CellType.DECIMAL_COMMA: ",",
}
_PROBED_CELLS = 8  # at the start of a column, to decide whether to try the fast path
_MAX_CLASSIFIED_LENGTH = 1000


class ParsedArray(NamedTuple):
    """The (cells,) tags and values of an array of cells, and their strings. See `ParsedCells`."""

    tags: np.ndarray
    values: np.ndarray
    strings: pa.Array
    stored_times: np.ndarray

    def shift_string_indices(self, offset: int) -> None:
        """Add `offset` to each index into `strings`, in place, for appending them to others."""
        if len(self.strings):
            self.values[self.tags & TYPE_BITS < CellType.INTEGER] += offset


@dataclass
class ParsedCells:
    """The parsed cells of a grid. The text of a number is not retained.

    row_numbers: (rows,) in increasing order.
    tags: (columns, rows) uint8, as `cell_types` defines them.
    values: (columns, rows) float64: a number's value, any other cell's index into `strings`, or NaN
        for an empty cell.
    strings: the trimmed text of the non-numeric cells. It may contain duplicates.
    stored_times: (strings,) the microseconds of a date or a duration that a workbook stores as one,
        or NaN for any other string. The text of such a cell is only its label, and is not parsed.
    overflow_cells: by row number, the first non-blank cell beyond the last column.
    """

    row_numbers: np.ndarray
    tags: np.ndarray
    values: np.ndarray
    strings: pa.Array
    stored_times: np.ndarray
    overflow_cells: dict[int, str] = field(default_factory=dict)

    def get_text(self, column_index: int, row_index: int) -> str:
        """Return a cell's text. A number is formatted from its value."""
        cell_type = self.tags[column_index, row_index] & TYPE_BITS
        value = self.values[column_index, row_index]
        if cell_type >= CellType.INTEGER:
            return f"{value:.15g}"
        return "" if cell_type == CellType.EMPTY else self.strings[int(value)].as_py()

    def encode_labels(self, column_index: int, row_indices: np.ndarray) -> np.ndarray:
        """Return a code per row that is equal for equal text, and 0 for a cell that is not text."""
        dictionary_indices = self.strings.dictionary_encode().indices.to_numpy()
        string_codes = np.concatenate([[0], dictionary_indices + 1], dtype=np.int64)
        is_text = self.tags[column_index, row_indices] == CellType.TEXT
        positions = np.where(is_text, self.values[column_index, row_indices] + 1, 0)
        return string_codes[positions.astype(np.intp)]

    def filter_rows(
        self, keep_mask: np.ndarray, first_row: int, last_row: int | None = None
    ) -> None:
        """Keep the rows in `keep_mask` whose numbers are from `first_row` to `last_row`.

        The arrays are compacted in place, since a copy of `values` would double the peak memory.
        """
        is_in_range = (self.row_numbers >= first_row) & (self.row_numbers <= (last_row or np.inf))
        indices = np.flatnonzero(keep_mask & is_in_range)
        if not len(indices):
            raise DataError(
                f"There are no rows of data from row {first_row} on, below the header. Check that "
                "the data was saved, or choose another header row."
            )
        is_contiguous = indices[-1] - indices[0] < len(indices)
        if is_contiguous:
            row_slice = slice(indices[0], indices[-1] + 1)
        else:
            row_slice = slice(len(indices))
            for column in chain(self.tags, self.values):
                column[row_slice] = column[indices]
        self.row_numbers = self.row_numbers[indices]
        self.tags = self.tags[:, row_slice]
        self.values = self.values[:, row_slice]


def detect_format(shape: str) -> CellFormat:
    """Return the format of the cells that have `shape`."""
    trimmed = shape.strip().strip(_INVISIBLE_CHARACTERS)
    if not trimmed:
        return CellFormat(CellType.EMPTY)
    if len(trimmed) > MAX_VALUE_LENGTH:
        return _TEXT_FORMAT
    if "9" in trimmed or "0" in trimmed or "-" in trimmed:
        if number_format := numbers.match_number_format(trimmed):
            leading, _, trailing = shape.partition(trimmed)
            tag = CellType.TYPED_NUMBER if leading == TYPED_NUMBER_PREFIX else number_format.tag
            template = numbers.make_deletion(leading) + number_format.template
            template += numbers.make_deletion(trailing)
            return CellFormat(tag, number_format.is_negated, template)
        if match_date_format(trimmed):
            return CellFormat(CellType.DATE)
        if _QUANTITY.match(trimmed):
            return CellFormat(CellType.QUANTITY)
    lowercase = trimmed.lower()
    if lowercase in AMBIGUOUS_MISSING_MARKERS or _MISSING_MARKER.fullmatch(lowercase):
        return CellFormat(CellType.MISSING)
    return _TEXT_FORMAT


def classify_text(text: str) -> int:
    """Return the `CellType` of a single cell."""
    return detect_format(compute_shape(text[:_MAX_CLASSIFIED_LENGTH])).tag & TYPE_BITS


def is_number_or_date(text: str) -> bool:
    return classify_text(text) >= CellType.DATE


def parse_array(cells: pa.Array, detect: FormatDetector = detect_format) -> ParsedArray:
    """Parse an array of strings, or convert one of typed cells.

    detect: `detect_format`, or a cached version of it.
    """
    if pa.types.is_union(cells.type):
        return _parse_union(cells, detect)
    if cells.type == pa.float64():
        return _convert_numbers(cells.to_numpy(zero_copy_only=False))
    if pa.types.is_temporal(cells.type):
        return _convert_times(cells)
    is_all_empty = len(get_string_buffers(cells)[1]) == 0
    if is_all_empty:
        return _make_parsed_array(np.zeros(len(cells), np.uint8), np.full(len(cells), np.nan))

    normalized = _replace_full_width_digits(cells)
    shape_indices, shapes = factorize_shapes(normalized)
    formats = [detect(shape) for shape in shapes]
    tags = np.array([cell_format.tag for cell_format in formats], np.uint8)[shape_indices]
    is_number = tags & TYPE_BITS >= CellType.INTEGER
    if is_number.all():
        values = numbers.convert_numbers(normalized, shape_indices, formats)
        return _make_parsed_array(tags, values)

    values = np.full(len(cells), np.nan)
    if is_number.any():
        values[is_number] = numbers.convert_numbers(
            normalized.filter(is_number), shape_indices[is_number], formats
        )
    is_string = ~is_number & (tags != CellType.EMPTY)
    encoded = cells.filter(is_string).dictionary_encode()
    values[is_string] = encoded.indices.to_numpy()
    strings = pc.utf8_trim(pc.utf8_trim_whitespace(encoded.dictionary), _INVISIBLE_CHARACTERS)
    return _make_parsed_array(tags, values, strings)


def _make_parsed_array(
    tags: np.ndarray, values: np.ndarray, strings: pa.Array = _NO_STRINGS
) -> ParsedArray:
    return ParsedArray(tags, values, strings, np.full(len(strings), np.nan))


def _convert_numbers(values: np.ndarray) -> ParsedArray:
    tags = np.full(len(values), CellType.TYPED_NUMBER, np.uint8)
    tags[(values == np.floor(values)) & (np.abs(values) < MAX_PLAIN_INTEGER)] = CellType.INTEGER
    tags[np.isnan(values)] = CellType.EMPTY
    return _make_parsed_array(tags, values)


def _convert_times(cells: pa.Array) -> ParsedArray:
    """Convert timestamps or durations in microseconds, none of which is null."""
    encoded = cells.dictionary_encode()
    tag = CellType.QUANTITY if pa.types.is_duration(cells.type) else CellType.DATE
    return ParsedArray(
        np.full(len(cells), tag, np.uint8),
        encoded.indices.to_numpy().astype(float),
        convert_to_text(encoded.dictionary),
        encoded.dictionary.cast(pa.int64()).to_numpy().astype(float),
    )


def _parse_union(cells: pa.UnionArray, detect: FormatDetector) -> ParsedArray:
    children, indices = split_union(cells)
    parts = [parse_array(child, detect) for child in children]
    string_count = 0
    for part in parts:
        part.shift_string_indices(string_count)
        string_count += len(part.strings)
    tags, values, strings, stored_times = zip(*parts, strict=True)
    return ParsedArray(
        np.concatenate(tags)[indices],
        np.concatenate(values)[indices],
        pa.concat_arrays(strings),
        np.concatenate(stored_times),
    )


def _replace_full_width_digits(cells: pa.Array) -> pa.Array:
    """Replace the full-width digits of East Asian keyboards by ASCII digits."""
    # Their UTF-8 encodings start with 0xEF, which is faster to search for than the pattern.
    has_lead_byte = (get_string_buffers(cells)[1] == 0xEF).any()
    if has_lead_byte and pc.match_substring_regex(cells, "[０-９]").true_count:
        for full_width, replacement in zip(
            "０１２３４５６７８９．，＋", "0123456789.,+", strict=True
        ):
            cells = pc.replace_substring(cells, full_width, replacement)
    return cells


def parse_column(cells: pa.Array, detect: FormatDetector) -> ParsedArray:
    """Parse one column like `parse_array`, with a fast path if it starts with bare numbers."""
    if cells.type != pa.string() or len(cells) < MIN_COLUMN_ARRAY_ROWS:
        return parse_array(cells, detect)
    tag = _detect_bare_number_tag(cells, detect)
    if tag is None:
        return parse_array(cells, detect)
    converted = numbers.convert_bare_numbers(cells, _BARE_NUMBER_MARKS[tag])
    if converted is None:
        return parse_array(cells, detect)

    values, irregular_indices = converted
    tags = np.full(len(cells), tag, np.uint8)
    if not len(irregular_indices):
        return _make_parsed_array(tags, values)
    irregular = parse_array(cells.take(irregular_indices), detect)
    tags[irregular_indices] = irregular.tags
    values[irregular_indices] = irregular.values
    return irregular._replace(tags=tags, values=values)


def _detect_bare_number_tag(cells: pa.Array, detect: FormatDetector) -> int | None:
    """Return the tag of the bare numbers in the first cells, if they determine the decimal mark."""
    first_texts = cells[:_PROBED_CELLS].to_pylist()
    tags = {detect(compute_shape(text[:MAX_VALUE_LENGTH])).tag for text in first_texts}
    bare_tag = max(tags & _BARE_NUMBER_MARKS.keys(), default=None)
    if bare_tag == CellType.INTEGER and max(tags) > CellType.INTEGER:
        return None  # integers are mixed with other numbers, such as the ambiguous 1,234
    return bare_tag
