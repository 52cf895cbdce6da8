"""Removal of the rows below the header that are not this table's data."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lrdash.readers.grid import make_overflow_error
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.blocks import find_blocks
from lrdash.readers.layout.frequencies import find_frequencies
from lrdash.readers.layout.row_profiles import (
    COMMENT_PATTERN,
    HORIZONTAL_RULE_PATTERN,
    MAX_CANDIDATE_ROWS,
    RowProfiles,
)
from lrdash.readers.layout.summary_rows import SUMMARY_LABEL_PATTERN, find_summary_rows
from lrdash.readers.layout.table_layout import Layout
from lrdash.readers.options import ALL_TABLES, ReadOptions
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.readers.parsing.cells import ParsedCells, is_number_or_date, parse_array
from lrdash.utils.formatting import format_count, format_list, format_rows, quote_text

_CITATION = re.compile(r"(?i)(source|note|quelle|fonte|fuente)s? ?:|(exported|generated)\b")
# A leading footnote symbol, a colon, or at least six words.
_PROSE = re.compile(r"^[*†‡©(\[]|:\s|:$|：|^(\S+\s+){5}\S")
_CONTINUATION_TITLE = re.compile(r"(?i)\b(page|seite|continued|cont'?d)\b")

_MAX_MATCHED_LENGTH = 200
# Bounds on the comparison that finds a repeated header.
_MAX_COMPARED_ROWS = 4
_MAX_COMPARED_COLUMNS = 30
_FOOTNOTE_CONTEXT_ROWS = 20
_MAX_APPENDIX_ROWS = 30


class TableBody(NamedTuple):
    """The data rows below a header.

    keep_mask: (rows,) whether a row is data.
    table_titles: by header row number, the title of every table in the sheet.
    section_titles: by first row number, the title of each section or stacked table that was read.
    is_stackable: whether another table has the same header.
    numeric_rows_below: the row numbers of the footnotes and shifted rows that have numbers.
    """

    keep_mask: np.ndarray
    table_titles: dict[int, str]
    section_titles: dict[int, str]
    is_stackable: bool
    numeric_rows_below: list[int]


def filter_body(
    cells: ParsedCells, layout: Layout, options: ReadOptions, log: ImportLog
) -> TableBody:
    """Identify the data rows in `cells`, which start at `layout.first_row`, and log the others."""
    body = _BodyFilter(cells, layout, options, log)
    body.drop_other_tables()
    body.drop_comments()
    body.drop_horizontal_rules()
    body.extract_section_titles()
    mask_before_footer = body.keep_mask.copy()
    if not options.last_row:
        body.drop_footer()
    body.drop_shifted_rows()
    indices = np.flatnonzero(mask_before_footer & ~body.keep_mask).tolist()
    numeric_rows = body.row_numbers[[index for index in indices if len(body.get_numbers(index))]]
    body.drop_other_frequencies()
    body.drop_summary_rows()
    body.log_empty_rows()
    return TableBody(
        body.keep_mask,
        body.table_titles,
        body.section_titles,
        body.is_stackable,
        numeric_rows.tolist(),
    )


def _is_prose(text: str) -> bool:
    return bool(_PROSE.search(text[:_MAX_MATCHED_LENGTH]))


class _BodyFilter(RowProfiles):
    """The steps of `filter_body`. Each sees only the rows that the earlier steps kept."""

    def __init__(
        self, cells: ParsedCells, layout: Layout, options: ReadOptions, log: ImportLog
    ) -> None:
        super().__init__(cells, slice(layout.reference_row_count))
        self.keep_mask = np.ones(len(cells.row_numbers), bool)
        self.table_titles = dict(layout.table_titles)
        self.section_titles: dict[int, str] = {}
        self.is_stackable = False
        self._layout = layout
        self._options = options
        self._log = log
        # A row that the user gave as the first or the last is never dropped.
        pinned_rows = [options.first_row or -1, options.last_row or -1]
        self._is_pinned = np.isin(cells.row_numbers, pinned_rows)

    def _drop_rows(self, row_indices: np.ndarray | list, reason: str) -> None:
        indices = np.unique(np.asarray(row_indices, int))
        indices = indices[self.keep_mask[indices] & ~self._is_pinned[indices]]
        if len(indices):
            self.keep_mask[indices] = False
            example = " ".join(self.get_texts(indices[0]))
            self._log.add_skipped_rows(reason, self.row_numbers[indices], example)

    def drop_other_tables(self) -> None:
        """Drop other tables. A repeated header continues the table unless it has a new title."""
        header_rows = list(self._layout.header_cells.values())[-_MAX_COMPARED_ROWS:]
        no_rows = np.zeros(0, int)
        repeat_indices = np.concatenate([no_rows, *map(self._find_repeated_header, header_rows)])
        header_ranges = [repeat_indices]
        other_table_ranges = [no_rows]
        main_title = self._layout.table_titles[self._layout.header_row]
        is_included = True  # refers to the current block, and carries over to its continuations
        for block in find_blocks(self)[1:]:
            has_same_header = block.header_index in repeat_indices
            if not has_same_header and block.start == 0:
                continue  # the layout has already decided that these first rows are data
            has_new_title = block.title not in ("", main_title)
            if not has_same_header or (
                has_new_title and not _CONTINUATION_TITLE.search(block.title)
            ):
                header_row = int(self.row_numbers[block.header_index])
                self.table_titles[header_row] = block.title
                self.is_stackable |= has_same_header
                is_stacked = has_same_header and self._options.table == ALL_TABLES
                if is_stacked:
                    self.section_titles[self._layout.header_row] = main_title
                    self.section_titles[header_row] = block.title
                is_included = is_stacked or bool(self._options.last_row)
            if is_included:
                header_ranges.append(np.arange(block.start, block.header_index + 1))
            else:
                other_table_ranges.append(np.arange(block.start, block.stop))
        self._drop_rows(np.concatenate(other_table_ranges), "another table")
        self._drop_rows(np.concatenate(header_ranges), "the header again")

    def _find_repeated_header(self, header_cells: list[str]) -> np.ndarray:
        """Return the indices of the rows that equal a header row, ignoring case."""
        column_count = min(len(self.is_value_column), _MAX_COMPARED_COLUMNS)
        header = parse_array(pa.array(header_cells[:column_count], pa.string()))
        cell_types = header.tags & TYPE_BITS
        if CellType.TEXT not in cell_types and np.count_nonzero(cell_types) < 3:
            return np.zeros(0, int)  # so few numbers could recur by chance

        indices = np.arange(len(self.row_numbers))
        # Compare the non-empty cells first, since they rule out the most rows.
        for column in np.argsort(cell_types == CellType.EMPTY, kind="stable").tolist():
            if cell_types[column] >= CellType.INTEGER:
                indices = indices[self.cells.values[column, indices] == header.values[column]]
            elif cell_types[column] == CellType.EMPTY:
                indices = indices[self.cells.tags[column, indices] == CellType.EMPTY]
            else:
                name = header.strings[int(header.values[column])].as_py()
                # RE2 takes the text between \Q and \E literally, so the name must not contain \E.
                literal = name[:_MAX_MATCHED_LENGTH].partition("\\E")[0]
                indices = self.find_matching_rows(indices, column, rf"(?i)^\Q{literal}\E$")
        return indices

    def drop_comments(self) -> None:
        starts_with_value_column = self.is_value_column[0]
        candidates = np.flatnonzero(self.is_short | starts_with_value_column)
        indices = self.find_matching_rows(candidates, 0, COMMENT_PATTERN)
        indices = indices[self.cells.tags[0, indices] == CellType.TEXT]
        if not starts_with_value_column:
            # "#1 fan" may be a label, so require a space after the # or a row without values.
            spaced_indices = self.find_matching_rows(indices, 0, "^# ")
            indices = np.append(indices[self.match_counts[indices] == 0], spaced_indices)
        self._drop_rows(indices, "comments")

    def drop_horizontal_rules(self) -> None:
        valueless_indices = np.flatnonzero(self.value_counts == 0)
        rule_indices: list[int] = []
        # In a Markdown table the first column is empty, so search the second as well.
        for column in range(min(len(self.is_value_column), 2)):
            candidates = self.find_matching_rows(valueless_indices, column, HORIZONTAL_RULE_PATTERN)
            rule_indices += filter(self.is_horizontal_rule, candidates[:MAX_CANDIDATE_ROWS])
        self._drop_rows(rule_indices, "ruled lines")

    def extract_section_titles(self) -> None:
        """Take single-label rows as section titles, if the body starts with one."""
        if self.section_titles or self.typical_filled_count <= 1:
            return
        indices = np.flatnonzero(self.keep_mask)
        is_single_label = (self.filled_counts[indices] == 1) & (self.value_counts[indices] == 0)
        if not is_single_label[:1].any():
            return
        is_data = (self.match_counts[indices] > 0) & self.is_full[indices]
        title_indices = indices[:-1][is_single_label[:-1] & is_data[1:]]
        if 1 < len(title_indices) <= min(len(indices) / 3, MAX_CANDIDATE_ROWS):
            self.section_titles = {
                int(self.row_numbers[index]): self.get_texts(index)[0] for index in title_indices
            }
            dropped_indices = indices[is_single_label & (indices <= title_indices[-1])]
            self._drop_rows(dropped_indices, "titles of sections, now a column")

    def drop_footer(self) -> None:
        """Drop any appendix, and the footnotes above it."""
        indices = np.flatnonzero(self.keep_mask)
        start = self._find_appendix_start(indices)
        footnote_indices = self._find_footnotes(indices[:start][-MAX_CANDIDATE_ROWS:])
        self._drop_rows([*footnote_indices, *indices[start:]], "text below the table")

    def _find_appendix_start(self, indices: np.ndarray) -> int:
        """Return the position in `indices` of the appendix, or `len(indices)` if there is none.

        An appendix is a few rows after an empty one, which cite a source or have another kind of
        key. Unlike footnotes, they may be full of numbers, as a row of percentage changes is.
        """
        tail_start = len(indices) - min(len(indices) // 2, _MAX_APPENDIX_ROWS)
        tail_indices = indices[tail_start:]
        key_types = self.get_cell_types(tail_indices)[0]
        may_start_appendix = (key_types == CellType.TEXT) & self.follows_blank_row[tail_indices]
        for position in np.flatnonzero(may_start_appendix).tolist():
            label = self.get_texts(tail_indices[position])[0]
            has_other_keys = (
                self.is_value_column[0] and key_types[position:].max() < CellType.QUANTITY
            )
            is_summary = re.match(SUMMARY_LABEL_PATTERN, label)  # left to `drop_summary_rows`
            if _CITATION.match(label) or (has_other_keys and not is_summary):
                return tail_start + position
        return len(indices)

    def _find_footnotes(self, tail_indices: np.ndarray) -> list[int]:
        """Return the text rows below the last full row, except data rows with missing values."""
        full_indices = self._find_last_full_rows(tail_indices)
        if not full_indices:
            return []
        last_full = full_indices[-1]
        # If the labels themselves resemble prose, as film titles do, then prose is no evidence.
        has_prose_labels = any(_is_prose(self.get_texts(index)[0]) for index in full_indices)

        footnote_indices: list[int] = []
        for offset, index in enumerate(tail_indices[tail_indices > last_full], 1):
            label = self.get_texts(index)[0]
            has_values = self.match_counts[index] > 0
            if has_values and re.match(SUMMARY_LABEL_PATTERN, label):
                continue  # left to `drop_summary_rows`
            is_detached = self.row_numbers[index] - self.row_numbers[last_full] > offset
            continues_footnote = bool(footnote_indices) and (is_detached or not has_values)
            if continues_footnote or self._is_footnote(
                index, label, is_detached=is_detached, has_prose_labels=has_prose_labels
            ):
                footnote_indices.append(index)
        return footnote_indices

    def _find_last_full_rows(self, indices: np.ndarray) -> list[int]:
        """Return the last few of `indices` that are clearly complete data rows."""
        min_margin = 1 if self.is_value_column.any() else 0
        is_mostly_values = self.match_counts[indices] >= self.mismatch_counts[indices] + min_margin
        full_indices = indices[self.is_full[indices] & is_mostly_values][-_FOOTNOTE_CONTEXT_ROWS:]
        if self.typical_filled_count > 3:
            return full_indices.tolist()
        # In a narrow table, the footer "Exported:, 2024-01-31" is as full as a data row.
        return [index for index in full_indices if not self.get_texts(index)[0].endswith(":")]

    def _is_footnote(
        self, index: int, label: str, *, is_detached: bool, has_prose_labels: bool
    ) -> bool:
        """Return whether a row below the last full row starts the footnotes.

        label: the row's first non-empty cell.
        is_detached: whether an empty or dropped row separates it from the last full row.
        """
        cell_types = self.get_cell_types(index)
        first_column = np.argmax(cell_types != CellType.EMPTY)
        if cell_types[first_column] != CellType.TEXT:
            return False
        is_short = self.is_short[index]
        is_citation = bool(_CITATION.match(label))
        is_prose = is_citation or (not has_prose_labels and _is_prose(label))
        if self.is_value_column[first_column]:
            is_all_text = 1 < self.mismatch_counts[index] == self.typical_filled_count
            return is_prose or is_detached or is_short or is_all_text
        if self.match_counts[index]:
            return (is_detached and is_prose) or (is_short and is_citation)
        return is_short and (is_prose or is_detached)

    def drop_shifted_rows(self) -> None:
        """Drop the rows with extra cells, unless the extra cell is only a trailing remark."""
        overflow_cells = self.cells.overflow_cells
        width = len(self.is_value_column)
        has_overflow = np.isin(self.row_numbers, list(overflow_cells))
        overflow_indices = np.flatnonzero(self.keep_mask & has_overflow)
        shifted_indices = [
            index
            for index in overflow_indices
            if self.mismatch_counts[index]
            or is_number_or_date(overflow_cells[self.row_numbers[index]])
        ]
        if len(shifted_indices) > max(2, self.keep_mask.sum() / 4):
            raise make_overflow_error(self.row_numbers[shifted_indices], width)
        reason = f"more than the table's {width} cells, so they may have shifted"
        self._drop_rows(shifted_indices, reason)
        remark_rows = self.row_numbers[np.setdiff1d(overflow_indices, shifted_indices)]
        if len(remark_rows):
            rows_text = format_rows(remark_rows)
            self._log.add_note(f"Text after the last column was left out in {rows_text}.")

    def drop_other_frequencies(self) -> None:
        """Keep only one of the years, quarters and months, if the first column has several."""
        indices_by_frequency = find_frequencies(self, np.flatnonzero(self.keep_mask))
        if len(indices_by_frequency) < 2:
            return
        selected = self._options.frequency
        if selected not in indices_by_frequency:
            *others, selected = indices_by_frequency
            self._log.add_doubt(
                f"The first column has rows by {format_list(indices_by_frequency)}. Only those by "
                f"{selected} were read.",
                {f"Read the {other}s": {"frequency": other} for other in others},
            )
        for frequency, indices in indices_by_frequency.items():
            if frequency != selected:
                self._drop_rows(indices, f"figures by {frequency}")

    def drop_summary_rows(self) -> None:
        """Drop totals and means. `odd_rows` decides the uncertain ones, or else each is a doubt."""
        data_indices = np.flatnonzero(self.keep_mask & (self.match_counts > 0)).astype(np.int32)
        if len(data_indices) < 2:
            return
        for finding in find_summary_rows(self, data_indices):
            indices = finding.row_indices
            should_skip = finding.should_skip
            if not finding.is_certain:
                if self._options.odd_rows:
                    should_skip = self._options.odd_rows == "skip"
                else:
                    self._add_row_doubt(indices, finding.reason, is_skipped=should_skip)
            if should_skip:
                self._drop_rows(indices, finding.reason)

    def _add_row_doubt(self, indices: np.ndarray, reason: str, *, is_skipped: bool) -> None:
        indices = indices[~self._is_pinned[indices]]
        if not len(indices):
            return
        example = quote_text(" ".join(self.get_texts(indices[0])))
        description = f"{format_rows(self.row_numbers[indices])}: {reason} ({example})."
        if is_skipped:
            self._log.add_doubt(f"Skipped {description}", {"Keep as data": {"odd_rows": "keep"}})
        else:
            self._log.add_doubt(f"Kept {description}", {"Skip": {"odd_rows": "skip"}})

    def log_empty_rows(self) -> None:
        last_index = np.flatnonzero(self.keep_mask).max(initial=0)
        empty_count = self.row_numbers[last_index] - self._layout.first_row - last_index
        if empty_count:
            self._log.add_note(
                f"Skipped {format_count(empty_count, 'empty row')} within the table."
            )
