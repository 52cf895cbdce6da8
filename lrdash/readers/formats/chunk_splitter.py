"""The fast path for delimited text: splitting many lines at once with Arrow."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrdash.readers.grid import BATCH_CELLS, MAX_COLUMN_ARRAYS, RowBatch, make_row_batch

_CACHE_BLOCK_BYTES = 1 << 18  # fits in the processor's cache
_IRREGULAR_SPACING = (b"  ", b"\t", b"\n ", b" \n", b" \r")


def count_bytes(data: bytes, pattern: bytes) -> int:
    """Return `data.count(pattern)` for a short pattern, several times faster. Overlaps count."""
    if pattern[:1] not in data:
        return 0
    array = np.frombuffer(data, np.uint8)
    count = 0
    for start in range(0, len(array), _CACHE_BLOCK_BYTES):
        block = array[start : start + _CACHE_BLOCK_BYTES + len(pattern) - 1]
        length = max(len(block) - len(pattern) + 1, 0)
        masks = (block[offset : offset + length] == byte for offset, byte in enumerate(pattern))
        count += int(np.count_nonzero(reduce(np.logical_and, masks)))
    return count


def split_chunk(chunk: bytes, separator: str | None, width: int, first_row: int) -> RowBatch | None:
    """Split whole lines of UTF-8 into rows of `width` cells, numbered from `first_row`.

    Returns None if the chunk needs the line-by-line splitter, as one with a quoted line break does.
    """
    has_quotes = b'"' in chunk
    if separator and _can_use_csv_reader(chunk, separator, width, has_quotes=has_quotes):
        table = _read_csv(chunk, separator, width)
        if table:
            if has_quotes and _has_quoted_line_break(table, chunk):
                return None
            row_numbers = np.arange(len(table)) + first_row
            return RowBatch(row_numbers, [column.chunk(0) for column in table])
    return None if has_quotes else _split_unquoted(chunk, separator, width, first_row)


def _can_use_csv_reader(chunk: bytes, separator: str, width: int, *, has_quotes: bool) -> bool:
    if not separator.isascii() or width > MAX_COLUMN_ARRAYS:
        return False
    if separator != " ":
        # Arrow does not recognize an opening quote after a space.
        return not (has_quotes and count_bytes(chunk, f'{separator} "'.encode()))
    # Arrow does not merge a run of spaces into one separator, so use it only for quoted cells.
    if not has_quotes or chunk.startswith(b" "):
        return False
    return not any(count_bytes(chunk, pattern) for pattern in _IRREGULAR_SPACING)


def _has_quoted_line_break(table: pa.Table, chunk: bytes) -> bool:
    """Return whether a quoted cell spans lines, or is still open at the end of the chunk."""
    return len(table) != count_bytes(chunk, b"\n") or "\n" in str(table[-1][-1])


def _read_csv(data: bytes, separator: str, width: int) -> pa.Table | None:
    names = [str(index) for index in range(width)]
    column_types = dict.fromkeys(names, pa.string())
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=not data.isascii(), column_types=column_types),
        ).combine_chunks()
    except pa.ArrowInvalid:  # some row has another length, or the bytes are not UTF-8
        return None


def _split_unquoted(
    chunk: bytes, separator: str | None, width: int, first_row: int
) -> RowBatch | None:
    """Split lines that contain no quotes, and may have different numbers of cells."""
    try:
        text = pa.array([chunk.removesuffix(b"\n")], pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return None
    lines = pc.ascii_rtrim(pc.split_pattern(text, "\n").flatten(), "\r")
    if len(lines) * width > 8 * BATCH_CELLS:  # padding the short rows would take too much memory
        return None
    if separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator or "\n")
    return make_row_batch(rows, np.arange(len(rows)) + first_row, width)
