"""Splitting of lines into cells in Python, which tolerates irregular quoting and spacing."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise

from lrdash.readers.parsing.cell_types import CellType
from lrdash.readers.parsing.cells import classify_text

QUOTED_LINE = re.compile(r'"((?:[^"]|"")*+)"\n?')

_SPACE_SEPARATED_CELL = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t\n])|([^ \t\n]++)')
_MAX_CONTINUATION_LINES = 10_000  # in one row with quoted line breaks
_UNUSED_SEPARATOR = "\x1f"  # for a single column, since the csv module requires a delimiter


@dataclass(frozen=True)
class LineSplitter:
    """The dialect of a text file.

    separator: " " for any run of whitespace, or None for a single column.
    column_offsets: the start of each column, in fixed-width text.
    expected_width: if a space-separated row has more cells, its multi-word labels are rejoined.
    has_quoted_lines: whether each whole line is enclosed in quotes.
    """

    separator: str | None
    column_offsets: tuple[int, ...] = ()
    expected_width: int = 0
    has_quoted_lines: bool = False

    def split_lines(
        self, lines: Iterable[str], later_lines: Iterable[str] = ()
    ) -> Iterator[list[str]]:
        """Yield the cells of each row that starts in `lines`.

        later_lines: consumed only to complete a row that has a quoted line break.
        """
        lines = map(strip_line_quotes, lines) if self.has_quoted_lines else iter(lines)
        later_lines = iter(later_lines)
        for line in lines:
            if self.separator == " ":
                cells = self._split_at_spaces(line)
                if 0 < self.expected_width < len(cells):
                    cells = _join_adjacent_words(cells, self.expected_width)
                yield cells
            elif '"' not in line:
                yield line.rstrip("\n").split(self.separator or "\n")
            else:
                yield from self._split_quoted(line, chain(lines, later_lines))

    def _split_quoted(self, line: str, later_lines: Iterator[str]) -> Iterator[list[str]]:
        """Yield one row, or one row per consumed line if the opening quote is only a symbol."""
        consumed_lines = [line]

        def iter_lines() -> Iterator[str]:
            yield line
            for later_line in islice(later_lines, _MAX_CONTINUATION_LINES):
                consumed_lines.append(later_line)
                yield later_line
            consumed_lines.append("")  # forces the strict check below if a quote is never closed

        separator = self.separator or _UNUSED_SEPARATOR
        try:
            cells = next(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True))
            if len(consumed_lines) > 1:
                strict_reader = csv.reader(
                    consumed_lines, delimiter=separator, skipinitialspace=True, strict=True
                )
                next(strict_reader)
        except csv.Error:
            cells = []
        if cells and not _has_complete_row_per_line(consumed_lines, len(cells), separator):
            yield cells
            return

        # An unclosed quote is an inch mark or a ditto mark, and must not absorb the rows below.
        for text in filter(None, consumed_lines):
            if text.count('"') % 2 or len(text) >= csv.field_size_limit():
                yield [cell.strip('"') or cell for cell in text.rstrip("\n").split(separator)]
            else:
                yield next(csv.reader([text], delimiter=separator, skipinitialspace=True))

    def _split_at_spaces(self, line: str) -> list[str]:
        offsets = self.column_offsets
        if offsets and all(not line[offset - 1 : offset].strip() for offset in offsets[1:]):
            return [line[start:stop].strip() for start, stop in pairwise([*offsets, len(line)])]
        if '"' not in line and line.isascii():
            return line.split()
        return [
            unquoted or quoted.replace('""', '"')
            for quoted, unquoted in _SPACE_SEPARATED_CELL.findall(line)
        ]


def strip_line_quotes(line: str) -> str:
    """Remove one level of quoting from a line that is entirely in quotes."""
    match = QUOTED_LINE.fullmatch(line)
    return match[1].replace('""', '"') if match else line


def _has_complete_row_per_line(lines: list[str], width: int, separator: str) -> bool:
    """Return whether `lines` that parsed as a single row are more likely one row each."""
    if len(lines) < 2 or width < 2:
        return False
    separator_counts = {line.count(separator) for line in lines if line.strip()}
    if separator_counts != {width - 1}:
        return False
    has_ditto_marks = all(
        '"' in line.rstrip("\n").split(separator) for line in (lines[0], lines[-1])
    )
    # Two lines of two cells could match by chance.
    return has_ditto_marks or len(lines) + width > 4


def _join_adjacent_words(cells: list[str], width: int) -> list[str]:
    """Join each run of text cells into one cell, if that leaves exactly `width` cells."""
    joined_cells: list[str] = []
    for is_text, run in groupby(cells, lambda cell: classify_text(cell) == CellType.TEXT):
        if is_text:
            joined_cells.append(" ".join(run))
        else:
            joined_cells.extend(run)
    return joined_cells if len(joined_cells) == width else cells
