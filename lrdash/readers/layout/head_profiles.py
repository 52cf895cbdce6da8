"""Profiles of a grid's first rows: which block is the table, and which rows are clearly data."""

import re

import numpy as np
import pyarrow as pa

from lrdash.readers.grid import NumberedRow, check_size
from lrdash.readers.layout.blocks import (
    NO_HEADER,
    OUTPUT_HEADING,
    SETTING_SUFFIXES,
    Block,
    find_blocks,
)
from lrdash.readers.layout.column_names import is_unit_row
from lrdash.readers.layout.row_profiles import COMMENT_PATTERN, RowProfiles
from lrdash.readers.parsing.cell_types import CellType
from lrdash.readers.parsing.cells import ParsedCells, parse_array

MAX_PROFILED_COLUMNS = 60  # enough to distinguish a header from data

# The first block wins unless another has this many times as many values.
DOMINANCE_RATIO = 3
# Just under DOMINANCE_RATIO, so that a block with no header still wins against one of equal size.
_HEADERLESS_PENALTY = 2.9
_OUTPUT_PENALTY = 100
_MAX_METADATA_DATA_ROWS = 10


class HeadProfiles(RowProfiles):
    """`RowProfiles` of a grid's head, relative to the block that holds the table.

    raw_rows: the text of every cell, including the columns that are not profiled.
    is_comment: (rows,) whether a row starts with a comment marker.
    block: the block that holds the table.
    earlier_titles: by header row number, the titles of the sizeable tables above `block`.
    output_blocks: those that are a pivot table, or the output of a statistical tool.
    block_sizes: the number of values in each block, reduced if it is unlikely to be data.
    is_data: (rows,) whether a row of `block` is clearly data.
    metadata_stop: the index after any lines of metadata, such as "Release date", above the data.
    """

    def __init__(self, head: list[NumberedRow], anchor_row: int | None) -> None:
        """Profile `head`. `anchor_row` is a row number in the table, if the user gave one."""
        self.raw_rows = [cells for _, cells in head]
        check_size(0, min(map(len, self.raw_rows[-3:])))
        cells = _parse_head(head)
        self.is_comment = _find_comments(self.raw_rows, cells)
        self._is_setting = np.array(
            [row[0].rstrip().endswith(SETTING_SUFFIXES) for row in self.raw_rows]
        )
        if self.is_comment.all():
            reference_rows = np.arange(len(head))
        else:
            reference_rows = np.flatnonzero(~self.is_comment)
        super().__init__(cells, reference_rows)

        blocks = find_blocks(self)
        self.output_blocks = set(filter(self._is_output, blocks))
        self.block_sizes = self._measure_blocks(blocks)
        self.earlier_titles: dict[int, str] = {}
        if anchor_row:
            self.block = self._find_block_at_row(blocks, anchor_row)
        else:
            self.block, self.earlier_titles = self._choose_main_block(blocks)
        is_in_block = np.zeros(len(head), bool)
        is_in_block[self.block.start : self.block.stop] = True
        block_reference_rows = reference_rows[is_in_block[reference_rows]]
        if 0 < len(block_reference_rows) < len(reference_rows):
            self._compute_profiles(block_reference_rows)

        is_mostly_values = self.match_counts > self.mismatch_counts
        self.is_data = is_mostly_values & self.is_full & is_in_block & ~self.is_comment
        if self._is_setting[self.is_data].sum() < self.is_data.sum() / 4:
            self.is_data &= ~self._is_setting
        self.metadata_stop = self._find_metadata_stop()
        self.is_data[: self.metadata_stop] = False

    def _find_block_at_row(self, blocks: list[Block], row_number: int) -> Block:
        for block in blocks:
            if block.stop and self.row_numbers[block.stop - 1] > row_number:
                return block
        return blocks[-1]

    def _is_output(self, block: Block) -> bool:
        top_rows = range(block.start, min(max(block.header_index, 2) + 1, block.stop))
        first_texts = (text for index in top_rows for text in self.get_texts(index)[:1])
        return any(map(OUTPUT_HEADING.fullmatch, first_texts))

    def _measure_blocks(self, blocks: list[Block]) -> dict[Block, float]:
        value_counts = np.where(self.is_comment | self._is_setting, 0, self.value_counts)
        sizes = {}
        for block in blocks:
            size = float(value_counts[block.header_index + 1 : block.stop].sum())
            if block.header_index == NO_HEADER:
                size /= _HEADERLESS_PENALTY
            if block in self.output_blocks:
                size /= _OUTPUT_PENALTY
            sizes[block] = size
        return sizes

    def _choose_main_block(self, blocks: list[Block]) -> tuple[Block, dict[int, str]]:
        """Return the first block that no other dominates in size, and `earlier_titles`."""
        sizes = [self.block_sizes[block] for block in blocks]
        headers = [
            None if block.header_index == NO_HEADER else self.get_texts(block.header_index)
            for block in blocks
        ]
        max_size = max(sizes)
        large_indices = (
            index for index, size in enumerate(sizes) if DOMINANCE_RATIO * size > max_size
        )
        # Of several blocks with the same header, take the first.
        main_index = headers.index(headers[next(large_indices, -1)])
        min_offered_size = max(sizes[main_index] / 10, 4)
        earlier_titles = {
            int(self.row_numbers[blocks[index].header_index]): blocks[index].title
            for index in range(1, main_index)
            if sizes[index] >= min_offered_size
        }
        return blocks[main_index], earlier_titles

    def _find_metadata_stop(self) -> int:
        """Return the index after the last line of metadata, or 0 if there is none.

        If the data rows start with a value, the rows above them that start with text are metadata,
        down to the last one that is short or has no value.
        """
        first_cell_types = self.get_cell_types()[0]
        starts_with_value = self.is_data & (first_cell_types >= CellType.QUANTITY)
        starts_with_value &= self.is_value_column[0]
        has_missing_marker = (self.cells.tags == CellType.MISSING).any(axis=0)
        resembles_data = (self.is_full & (self.match_counts > 0)) | has_missing_marker
        is_metadata = (first_cell_types == CellType.TEXT) & ~resembles_data & ~self.is_comment
        metadata_indices = np.flatnonzero(is_metadata[: np.argmax(starts_with_value)])
        stop = int(metadata_indices.max(initial=-1)) + 1
        # Do not discard many rows that look like data.
        discard_limit = min(starts_with_value.sum(), _MAX_METADATA_DATA_ROWS)
        return stop if self.is_data[:stop].sum() < discard_limit else 0

    def is_contiguous(self, upper_index: int, lower_index: int) -> bool:
        """Return whether the file has no empty row between two rows."""
        distance = self.row_numbers[lower_index] - self.row_numbers[upper_index]
        return bool(distance == lower_index - upper_index)

    def get_mismatched_texts(self, index: int) -> list[str]:
        """Return a row's first few text cells that are in value columns."""
        is_text = self.get_cell_types(index) == CellType.TEXT
        return self.get_texts(index, self.is_value_column & is_text)

    def has_units(self, index: int) -> bool:
        """Return whether a row holds units or field formats, rather than names or data."""
        # USGS files give field widths such as 5s and 10n. Above quantities, these are data instead.
        if all(re.fullmatch(r"\d+[sdn]", cell) for cell in self.raw_rows[index]):
            return not (self.get_cell_types(slice(index + 1, index + 2)) == CellType.QUANTITY).any()
        if set(self.get_texts(index)) == {"-"} and self.filled_counts[index] > 1:
            return True  # a dash means that a column has no unit
        return not self.match_counts[index] and is_unit_row(self.get_mismatched_texts(index))

    def is_header_candidate(self, index: int) -> bool:
        """Return whether a row has enough text in the value columns to be a header."""
        cell_types = self.get_cell_types(index)
        # Text must outnumber the values if any of them may be fractional, as no name is.
        min_text_count = self.match_counts[index]
        if (cell_types[self.is_value_column] >= CellType.TYPED_NUMBER).any():
            min_text_count = min_text_count + 1
        if self.mismatch_counts[index] < max(min_text_count, 1) or self.is_horizontal_rule(index):
            return False
        names_every_value_column = self.mismatch_counts[index] == self.is_value_column.sum()
        if cell_types[0] == CellType.EMPTY and names_every_value_column:
            return True
        if self._is_partial_header(index):
            return True
        typical_count = self.typical_filled_count
        return self.filled_counts[index] >= min(max(2, typical_count / 2), typical_count)

    def _is_partial_header(self, index: int) -> bool:
        """Return whether a padded row directly above the data names only the first few columns."""
        name_count = self.filled_counts[index]
        is_above_data = self.is_data[index + 1 : index + 2].any() and (
            len(self.raw_rows[index]) == len(self.raw_rows[index + 1])
            and self.is_contiguous(index, index + 1)
        )
        has_leading_names = (self.get_cell_types(index)[:name_count] == CellType.TEXT).all()
        is_setting = self._is_setting[index]
        return bool(name_count > 1 and is_above_data and has_leading_names and not is_setting)


def _parse_head(head: list[NumberedRow]) -> ParsedCells:
    """Parse the first MAX_PROFILED_COLUMNS columns that are non-empty in a sample of the rows."""
    rows = [cells for _, cells in head]
    fullest_row = max(rows[len(rows) // 2 :], key=lambda row: len(row) - row.count(""))
    filled_columns = {
        column for row in [*rows[:30], fullest_row] for column, cell in enumerate(row) if cell
    }
    texts: list[str] = []
    for column in sorted(filled_columns)[:MAX_PROFILED_COLUMNS]:
        texts += [row[column] if column < len(row) else "" for row in rows]
    tags, values, strings, stored_times = parse_array(pa.array(texts, pa.string()))
    row_numbers = np.array([row_number for row_number, _ in head])
    return ParsedCells(
        row_numbers,
        tags.reshape(-1, len(rows)),
        values.reshape(-1, len(rows)),
        strings,
        stored_times,
    )


def _find_comments(rows: list[list[str]], cells: ParsedCells) -> np.ndarray:
    is_comment = np.array([bool(re.match(COMMENT_PATTERN, row[0])) for row in rows])
    is_comment &= cells.tags[0] != CellType.MISSING  # such as #N/A
    # If nearly every row but the first starts with #, those are labels such as #1 or #FF0000.
    if not is_comment[0] and is_comment.mean() > 0.9:
        is_comment[:] = False
    return is_comment
