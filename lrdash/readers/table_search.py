"""Ranking of the tables on all sheets and in all bands of columns, to find the one that is data."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lrdash.readers.grid import TYPED_NUMBER_PREFIX, FoundTable, Grid
from lrdash.readers.layout.blocks import NO_HEADER, Block
from lrdash.readers.layout.column_bands import find_column_bands
from lrdash.readers.layout.head_profiles import DOMINANCE_RATIO, HeadProfiles

# The first sheet wins unless another's table has this many times as many values.
SHEET_DOMINANCE_RATIO = 8
MAX_COMPARED_SHEET_SCORE = 1000  # so that no sheet dominates a table of a few hundred values
# A table with this score is data, so the search need not unpack any later sheet.
DECISIVE_SCORE = 5000
PREVIEW_ROWS = 4
PREVIEW_COLUMNS = 6

_THIN_TABLE_PENALTY = 10  # for one column, or too few rows to fit
# For a hidden sheet, a table of contents, a pivot table or a statistical tool's output.
_AUXILIARY_PENALTY = 30
_MAX_AUXILIARY_SCORE = 10
_TEXT_CELL_SCORE = 0.001  # only decides between tables with no values
_MAX_PREVIEW_LENGTH = 40
_AUXILIARY_SHEET_NAME = re.compile(
    r"(?i)(table of )?contents?|index|toc|cover( ?sheet| ?page)?|notes?|read ?me|about|info\w*"
    r"|instructions?|(meta|data ?)(data|dictionary)\b.*|codebook|legend|pivot.*|inhalt\w*"
)


class Region(NamedTuple):
    """A band of columns on one sheet.

    tables: its tables. The first is the one that is read by default.
    """

    sheet: str | None
    columns: tuple[int, ...]
    tables: list[FoundTable]

    @property
    def score(self) -> float:
        return self.tables[0].score if self.tables else 0


def find_regions(
    grid: Grid, sheet: str | None, anchor_row: int | None, *, can_split: bool, is_hidden: bool
) -> list[Region]:
    """Return the regions of one sheet, from left to right.

    anchor_row: a row at the top of the table, if the user gave one.
    can_split: whether to split the sheet at its empty columns.
    """
    is_auxiliary = is_hidden or bool(_AUXILIARY_SHEET_NAME.fullmatch((sheet or "").strip()))
    bands = find_column_bands(grid.head, anchor_row) if can_split and grid.head else []
    if not bands:
        return [Region(sheet, (), _find_tables(grid, sheet, (), anchor_row, is_auxiliary))]
    regions = []
    for start, stop in bands:
        columns = (grid.column_offset + start + 1, grid.column_offset + stop)
        tables = _find_tables(
            grid.select_columns(*columns), sheet, columns, anchor_row, is_auxiliary
        )
        regions.append(Region(sheet, columns, tables))
    return regions


def _find_tables(
    grid: Grid,
    sheet: str | None,
    columns: tuple[int, ...],
    anchor_row: int | None,
    is_auxiliary: bool,
) -> list[FoundTable]:
    if not grid.head:
        return []
    head = HeadProfiles(grid.head, anchor_row)

    def make_found_table(block: Block) -> FoundTable:
        rows = slice(block.start, block.stop)
        score = head.block_sizes[block] + _TEXT_CELL_SCORE * head.filled_counts[rows].sum()
        if block.stop == len(grid.head):  # it may continue below the head
            score *= max(grid.max_row_count / head.row_numbers[-1], 1)
        value_row_count = np.count_nonzero(head.value_counts[rows])
        if head.filled_counts[rows].max(initial=0) < 2 or value_row_count < 3:
            score /= _THIN_TABLE_PENALTY
        if is_auxiliary or block in head.output_blocks:
            score = min(score / _AUXILIARY_PENALTY, _MAX_AUXILIARY_SCORE)
        top_index = block.start if block.header_index == NO_HEADER else block.header_index
        header_row = int(head.row_numbers[top_index])
        preview = make_preview(grid, header_row)
        has_values = bool(head.value_counts[rows].any())
        return FoundTable(
            sheet, block.title, header_row, columns, float(score), has_values, preview
        )

    other_blocks = [
        block
        for block, size in head.block_sizes.items()
        if size and block != head.block and block.header_index != NO_HEADER
    ]
    return [make_found_table(block) for block in (head.block, *other_blocks)]


def make_preview(grid: Grid, header_row: int) -> tuple[tuple[str, ...], ...]:
    """Return the first non-empty columns of the head's rows from `header_row` on."""
    rows = [cells for number, cells in grid.head if number >= header_row][:PREVIEW_ROWS]
    columns = sorted(
        {column for cells in rows for column, cell in enumerate(cells) if cell.strip()}
    )
    return tuple(
        tuple(
            "".join(cells[column : column + 1]).strip(TYPED_NUMBER_PREFIX)[:_MAX_PREVIEW_LENGTH]
            for column in columns[:PREVIEW_COLUMNS]
        )
        for cells in rows
    )


def rank_regions(regions: Sequence[Region]) -> list[Region]:
    """Return `regions` with the likeliest first: the earliest that no other dominates in size."""
    regions_by_sheet: dict[str | None, list[Region]] = {}
    for region in regions:
        regions_by_sheet.setdefault(region.sheet, []).append(region)
    sheet_winners = [_choose_region(group, DOMINANCE_RATIO) for group in regions_by_sheet.values()]
    best = _choose_region(sheet_winners, SHEET_DOMINANCE_RATIO, MAX_COMPARED_SHEET_SCORE)
    others = [region for region in regions if region is not best]
    return [best, *sorted(others, key=lambda region: -region.score)]


def _choose_region(
    regions: Sequence[Region], dominance_ratio: float, score_cap: float = np.inf
) -> Region:
    max_score = min(max(region.score for region in regions), score_cap)
    return next(region for region in regions if dominance_ratio * region.score >= max_score)


def list_other_tables(regions: Sequence[Region], chosen: Region) -> list[FoundTable]:
    """Return the tables in the other bands of the chosen sheet, and the best of each other one."""
    tables = [
        table
        for region in regions
        if region.sheet == chosen.sheet and region is not chosen
        for table in region.tables
    ]
    for sheet in dict.fromkeys(region.sheet for region in regions if region.sheet != chosen.sheet):
        best_region = rank_regions([region for region in regions if region.sheet == sheet])[0]
        tables += best_region.tables[:1]
    return [table for table in tables if table.has_values]
