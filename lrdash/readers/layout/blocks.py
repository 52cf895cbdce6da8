"""Division of a sheet into tables. Each starts at a header row that is set apart, above values."""

import re
from typing import NamedTuple

import numpy as np

from lrdash.readers.layout.row_profiles import (
    COMMENT_PATTERN,
    MAX_CANDIDATE_ROWS,
    RowProfiles,
    is_year_like,
)
from lrdash.readers.parsing.cell_types import CellType

NO_HEADER = -1
SETTING_SUFFIXES = (":", "=")  # end the key in a line such as "Exported:, 2024-01-31"
# The headings of a pivot table, and of the output of a spreadsheet's statistical tools.
OUTPUT_HEADING = re.compile(
    r"(SUMMARY|RESIDUAL|PROBABILITY) OUTPUT|Regression Statistics|ANOVA|(Row|Column) Labels"
    r"|AUSGABE: .*|Regressions-Statistik|Zeilenbeschriftungen|Estadísticas de la regresión"
    r"|Análisis de los residuales|Etiquetas de fila|Statistiques de la régression"
    r"|ANALYSE DES RÉSIDUS|Étiquettes de lignes|回归统计|行标签"
)


class Block(NamedTuple):
    """The row indices of one table.

    start: the first row, including any title.
    header_index: the last row of the header, or NO_HEADER.
    stop: one past the last row.
    """

    start: int
    header_index: int
    stop: int
    title: str


def find_blocks(profiles: RowProfiles) -> list[Block]:
    """Return the blocks in order. The first has the rows before any header, and may be empty."""
    row_count = len(profiles.row_numbers)
    blocks = [Block(0, NO_HEADER, row_count, "")]
    for index in _find_header_candidates(profiles):
        previous = blocks[-1]
        start = index
        while start - 1 > previous.header_index and _can_precede_header(profiles, start - 1):
            start -= 1
        if not _is_block_header(profiles, index, start):
            continue
        if previous.header_index != NO_HEADER and start == previous.header_index + 1:
            blocks[-1] = previous._replace(header_index=index)  # another row of the same header
        else:
            blocks[-1] = previous._replace(stop=start)
            blocks.append(Block(start, index, row_count, _find_title(profiles, start, index)))
    return blocks


def _find_header_candidates(profiles: RowProfiles) -> list[int]:
    """Return the rows with text in value columns, and rows of values after a title or a blank."""
    is_single_cell = profiles.filled_counts == 1
    has_names = (profiles.value_counts == 0) & ~is_single_cell & (profiles.mismatch_counts > 0)
    is_set_apart = profiles.follows_blank_row | np.append(False, is_single_cell[:-1])
    may_have_years = is_set_apart & (profiles.value_counts > 1)
    candidates = []
    for mask in has_names, may_have_years:
        candidates += np.flatnonzero(mask[:-1])[:MAX_CANDIDATE_ROWS].tolist()
    return sorted(candidates)


def _can_precede_header(profiles: RowProfiles, index: int) -> bool:
    """Return whether a row could be a title or an upper row of a header."""
    if profiles.value_counts[index] == 0:
        return True
    return profiles.is_short[index] and profiles.is_year_row(index)


def _find_title(profiles: RowProfiles, start: int, header_index: int) -> str:
    """Return the text of the last single-cell row above the header, or ""."""
    # A single cell to the right of the table's first column names a group of columns instead.
    first_column = (
        profiles.get_cell_types(slice(header_index, header_index + 2)).any(axis=1).argmax()
    )
    for index in reversed(range(start, header_index)):
        is_title = (
            profiles.filled_counts[index] == 1
            and profiles.get_cell_types(index)[: first_column + 1].any()
            and not profiles.is_horizontal_rule(index)
        )
        if is_title:
            return profiles.get_texts(index)[0].strip("# ")
    return ""


def _is_block_header(profiles: RowProfiles, index: int, start: int) -> bool:
    """Return whether the row at `index` is the header of a block that begins at `start`."""
    below = index + 2 if profiles.is_horizontal_rule(index + 1) else index + 1
    below = min(below, len(profiles.row_numbers) - 1)
    if profiles.value_counts[index]:
        numbers_below = profiles.get_numbers(below)
        is_above_years = 2 * is_year_like(numbers_below).sum() >= len(numbers_below)
        return profiles.is_year_row(index) and not is_above_years

    # A data row may have text in place of a number, but seldom several different texts.
    is_text = profiles.get_cell_types(index) == CellType.TEXT
    is_value_below = profiles.get_cell_types(below) >= CellType.QUANTITY
    name_count = len(set(profiles.get_texts(index, is_text & is_value_below)))
    filled_counts = profiles.filled_counts
    if name_count < np.clip(profiles.value_counts[below], 1, 2):
        return False
    if 2 * filled_counts[index] < filled_counts[below]:
        return False
    is_obvious_header = (
        name_count >= np.clip(filled_counts[below], 2, 3)
        and profiles.value_counts[below + 1 : below + 2].any()
    )
    if not (is_obvious_header or _is_set_apart(profiles, index, start)):
        return False
    is_comment = re.match(COMMENT_PATTERN, profiles.get_texts(index)[0])
    return not is_comment and not profiles.has_recurring_label(index)


def _is_set_apart(profiles: RowProfiles, index: int, start: int) -> bool:
    """Return whether the file's start, a blank row, a short row or a setting precedes a header."""
    if start == 0 or profiles.follows_blank_row[start : index + 1].any():
        return True
    filled_counts = profiles.filled_counts
    if (filled_counts[start - 1 : index] <= filled_counts[index] * 2 / 3).any():
        return True
    return profiles.get_texts(start - 1)[0].endswith(SETTING_SUFFIXES)
