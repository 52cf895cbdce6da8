"""Parsing of a whole grid in a single pass, with only a few batches in memory at a time."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.grid import BATCH_CELLS, Grid, RowBatch, check_size, make_overflow_error
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import ParsedCells, detect_format, parse_array, parse_column
from lrdash.utils.errors import DataError

_MAX_PENDING_BATCHES = 2
_FORMAT_CACHE_SIZE = 4096


def parse_grid(grid: Grid, width: int) -> ParsedCells:
    """Parse the first `width` columns. One thread parses a batch while another splits the next."""
    capacity = grid.max_row_count
    check_size(capacity - 2, width)  # the bound includes the header and the final line break
    tags = np.zeros((width, capacity), np.uint8)
    values = np.empty((width, capacity))
    row_numbers = np.empty(capacity, np.int64)
    overflow_cells: dict[int, str] = {}
    string_chunks = [pa.array([], pa.large_string())]
    time_chunks = [np.zeros(0)]
    string_count = 0
    # The cache must not outlive this call, since shapes contain the file's text.
    detect_cached = lru_cache(_FORMAT_CACHE_SIZE)(detect_format)

    def parse_batch(batch: RowBatch, row_slice: slice) -> None:
        nonlocal string_count
        columns_per_array = len(batch.arrays[0]) // len(batch.row_numbers)
        parse = parse_column if columns_per_array == 1 else parse_array
        for index, array in enumerate(batch.arrays):
            parsed = parse(array, detect_cached)
            if len(parsed.strings):
                parsed.shift_string_indices(string_count)
                time_chunks.append(parsed.stored_times)
                string_chunks.append(parsed.strings.cast(pa.large_string()))
                string_count += len(parsed.strings)
            column_slice = slice(index, index + columns_per_array)
            tags[column_slice, row_slice] = parsed.tags.reshape(columns_per_array, -1)
            values[column_slice, row_slice] = parsed.values.reshape(columns_per_array, -1)

    row_count = 0
    with ThreadPoolExecutor(1) as executor:
        pending: deque[Future] = deque()
        for batch in grid.iter_batches(width):
            row_slice = slice(row_count, row_count + len(batch.row_numbers))
            row_count = row_slice.stop
            if row_count > capacity:
                raise DataError("The file contains more rows than it declares. Save it again.")
            row_numbers[row_slice] = batch.row_numbers
            overflow_cells |= batch.overflow_cells
            if len(overflow_cells) > BATCH_CELLS:
                raise make_overflow_error(list(overflow_cells), width)
            pending.append(executor.submit(parse_batch, batch, row_slice))
            if len(pending) > _MAX_PENDING_BATCHES:
                pending.popleft().result()
        for future in pending:
            future.result()
    pa.default_memory_pool().release_unused()
    return ParsedCells(
        row_numbers[:row_count],
        tags[:, :row_count],
        values[:, :row_count],
        pa.concat_arrays(string_chunks),
        np.concatenate(time_chunks),
        overflow_cells,
    )


def restore_number_text(
    cells: ParsedCells, batches: Iterable[RowBatch], column_indices: list[int]
) -> None:
    """Turn the numbers in some columns back into text cells, in place, for use as labels.

    batches: a second pass over the grid from which `cells` was parsed.
    """
    string_chunks = [cells.strings]
    string_count = len(cells.strings)
    for batch in batches:
        batch_rows = batch.row_numbers
        start, stop = np.searchsorted(cells.row_numbers, [batch_rows[0], batch_rows[-1] + 1])
        tags = cells.tags[column_indices, start:stop]
        values = cells.values[column_indices, start:stop]
        is_number = tags & TYPE_BITS >= CellType.INTEGER

        column_offsets = np.array(column_indices)[:, None] * len(batch_rows)
        row_offsets = np.searchsorted(batch_rows, cells.row_numbers[start:stop])
        texts = batch.to_text().take((column_offsets + row_offsets)[is_number])
        encoded = pc.utf8_trim_whitespace(texts).dictionary_encode()

        tags[is_number] = CellType.TEXT
        values[is_number] = encoded.indices.to_numpy() + string_count
        cells.tags[column_indices, start:stop] = tags
        cells.values[column_indices, start:stop] = values
        string_chunks.append(encoded.dictionary.cast(pa.large_string()))
        string_count += len(encoded.dictionary)
    padding = np.full(string_count - len(cells.strings), np.nan)
    cells.stored_times = np.append(cells.stored_times, padding)
    cells.strings = pa.concat_arrays(string_chunks)
