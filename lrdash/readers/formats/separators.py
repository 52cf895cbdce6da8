"""Detection of a text file's dialect, by scoring each candidate on a sample of the lines."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from lrdash.readers.formats.line_splitter import QUOTED_LINE, LineSplitter, strip_line_quotes
from lrdash.readers.parsing.cells import is_number_or_date
from lrdash.utils.formatting import normalize_name

# A tie goes to the earlier separator, since it is rarer inside a cell.
_SEPARATORS = "\t;|,，"
_SEPARATOR_PATTERN = re.compile(f"[{_SEPARATORS}]")
_NUMBER_TOKEN = re.compile(r"(?<![^\s,;|])[-+]?[0-9.]+(?![^\s,;|])")
_DIGIT = re.compile("[0-9]")

_LEADING_LINES = 100  # of the sample, which contain the header
_TRAILING_LINES = 50  # of the sample, which are past any preamble
_PROBED_LINES = 8
_PROBED_CELLS = 20
_LEFTOVER_PENALTY = 0.4  # multiplies the score if another separator remains inside the cells
_MAX_FIXED_WIDTH_LENGTH = 2000


def choose_splitter(
    sample: list[str], separator: str | None, expected_names: frozenset[str]
) -> LineSplitter:
    """Return the splitter that best fits the lines in `sample`.

    separator: the separator that the user or the file specified, or None to detect it.
    expected_names: normalized column names. A splitter that gives a row with all of them wins.
    """
    lines = [line for line in sample if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    lines = lines[:_LEADING_LINES] + lines[_LEADING_LINES:][-_TRAILING_LINES:]
    if not separator and lines and expected_names == {normalize_name(lines[0].strip().strip('"'))}:
        return LineSplitter(None)  # the first line is the name of the only expected column

    if not separator and len(expected_names) == 1 and _is_number_list(lines):
        return LineSplitter(None)
    if not separator and _is_tab_separated(lines):
        return LineSplitter("\t")

    candidates = _list_candidates(lines, separator)
    if expected_names:
        matching_candidates = [
            splitter for splitter in candidates if _has_header(splitter, lines, expected_names)
        ]
        candidates = matching_candidates or candidates
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda splitter: _score_splitter(splitter, lines))


def _is_number_list(lines: list[str]) -> bool:
    """Return whether every line is one number, which may have a decimal comma, after any name."""
    has_name = bool(lines) and not _SEPARATOR_PATTERN.search(lines[0])
    return len(lines) > has_name and all(map(is_number_or_date, lines[has_name:]))


def _is_tab_separated(lines: list[str]) -> bool:
    """Return whether every line has the same tabs, and no cell between them is several numbers."""
    rows = [line.strip("\r\n").split("\t") for line in lines]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    cells = [cell for row in rows[-_PROBED_LINES:] for cell in row[:_PROBED_CELLS]]
    has_padding_tabs = not all(any(row[index].strip() for row in rows) for index in (0, -1))
    return not has_padding_tabs and not any(
        len(_NUMBER_TOKEN.findall(cell)) > 1 and not is_number_or_date(cell) for cell in cells
    )


def _list_candidates(lines: list[str], requested_separator: str | None) -> list[LineSplitter]:
    if requested_separator:
        separators = [requested_separator]
    else:
        text = "".join(lines).replace("\t", "\t ")  # " " also splits at tabs
        separators = [separator for separator in _SEPARATORS + " " if separator in text]
    # A spreadsheet that opened a file as a single column saves each line in quotes.
    is_all_quoted = all(
        QUOTED_LINE.fullmatch(line) and not is_number_or_date(strip_line_quotes(line))
        for line in lines
    )
    candidates = []
    for separator in separators:
        has_quoted_lines = (
            is_all_quoted and separator != " " and all(separator in line for line in lines)
        )
        candidates.append(LineSplitter(separator, has_quoted_lines=has_quoted_lines))

    if " " in separators and lines:
        if column_offsets := _find_column_offsets(lines):
            candidates.append(LineSplitter(" ", column_offsets))
        # If the header is the shortest line, the longer lines may have multi-word labels.
        word_counts = [len(line.split()) for line in lines]
        if word_counts[0] == min(word_counts) and 1 < word_counts[0] < max(word_counts) < 100:
            candidates.append(LineSplitter(" ", expected_width=word_counts[0]))
    if not requested_separator:
        candidates.append(LineSplitter(None))
    return candidates


def _has_header(splitter: LineSplitter, lines: list[str], expected_names: frozenset[str]) -> bool:
    rows = splitter.split_lines(lines[:_LEADING_LINES])
    return any(expected_names <= set(map(normalize_name, row)) for row in rows)


def _score_splitter(splitter: LineSplitter, lines: list[str]) -> float:
    """Return a score that rewards equal row lengths, digits that parse as values, and a header."""
    rows = list(splitter.split_lines(lines))
    width, consistency = _measure_consistency(rows, is_single_column=not splitter.separator)
    if not width:
        return 0

    # Sample the first and last cells of a few rows from the middle.
    full_rows = [row[:8] + row[8:][-4:] for row in rows if len(row) == width]
    cells = [cell for row in full_rows[len(full_rows) // 2 :][:8] for cell in row]
    is_value = {cell: is_number_or_date(cell) for cell in cells}
    parsed_fraction = _measure_parsed_digits(cells, is_value)
    first_row = full_rows[0]
    has_header = (
        len(full_rows) > 1 and parsed_fraction > 0 and not any(map(is_number_or_date, first_row))
    )
    if splitter.separator not in (" ", None):
        header_bonus = 1.5 if has_header else 0
        score = consistency * (1 + parsed_fraction + header_bonus)
        has_leftover_tabs = all(any("\t" in cell.strip() for cell in row) for row in full_rows[-8:])
        return score * _LEFTOVER_PENALTY if has_leftover_tabs else score

    # Any text can be split at spaces or left whole, so penalize separators that remain in cells.
    leftover_count = sum(
        1 for cell in cells if not is_value[cell] and _SEPARATOR_PATTERN.search(cell)
    )
    has_leftovers = leftover_count >= len(cells) / width / 2
    if splitter.separator:
        if parsed_fraction > 0.8 and any('"' in line for line in lines):
            has_leftovers = False  # they are probably inside quoted labels
    elif _SEPARATOR_PATTERN.search(first_row[0]) and not is_number_or_date(first_row[0]):
        has_leftovers = True
    if has_leftovers:
        consistency *= _LEFTOVER_PENALTY
    if splitter.separator and not parsed_fraction:
        consistency *= 0.9  # spaces in text with no numbers more likely separate words
    header_bonus = 0.5 if has_header else 0
    return consistency * (1 + parsed_fraction + header_bonus) - 0.01  # lose a tie to the others


def _measure_consistency(rows: list[list[str]], *, is_single_column: bool) -> tuple[int, float]:
    """Return the most common row length, or 0 if no row was split, and a score from 0 to 1."""
    # Rows with digits get more weight, so that a long preamble does not outweigh the data.
    weights = [3 if any(map(_DIGIT.search, row[:20])) else 1 for row in rows]
    weight_by_length: Counter[int] = Counter()
    for row, weight in zip(rows, weights, strict=True):
        if len(row) > 1 or is_single_column:
            weight_by_length[len(row)] += weight
    if not weight_by_length:
        return 0, 0
    width = max(weight_by_length, key=lambda length: (weight_by_length[length], length))
    # A row that was split into another number of cells gets half credit.
    return width, (weight_by_length[width] + weight_by_length.total()) / 2 / sum(weights)


def _measure_parsed_digits(cells: list[str], is_value: dict[str, bool]) -> float:
    """Return the fraction of the digits in `cells` that belong to a number or a date."""
    total_count = 0
    parsed_count = 0
    for cell in cells:
        digit_count = len(_DIGIT.findall(cell[:100]))
        total_count += digit_count
        if is_value[cell]:
            parsed_count += digit_count
    return parsed_count / (total_count or 1)


def _find_column_offsets(lines: list[str]) -> tuple[int, ...]:
    """Return the start of each column in fixed-width text, whose cells may be blank or have spaces.

    Returns () if the lines are not aligned, or if splitting at every space works as well.
    """
    lines = [line.rstrip() for line in lines]
    padded_indices = [index for index, line in enumerate(lines) if "  " in line]
    if len(padded_indices) < 3 or max(map(len, lines)) > _MAX_FIXED_WIDTH_LENGTH:
        return ()
    lines = lines[padded_indices[0] : padded_indices[-1] + 1]
    lines = [line for line in lines if re.search(r"\w", line)]
    word_counts = {len(line.split()) for line in lines}
    if len(word_counts) < 2 or re.search('["\t]', "".join(lines)):
        return ()

    length = max(map(len, lines))
    code_points = np.array([line.ljust(length) for line in lines]).view(np.uint32)
    is_character = code_points.reshape(-1, length) != ord(" ")
    is_occupied = is_character.any(axis=0)
    starts = np.flatnonzero(is_occupied & ~np.append(False, is_occupied[:-1])).tolist()
    offsets = []
    for start, stop in pairwise([*starts[1:], length]):
        # A single space may line up by chance, as in "New York" above "San Jose". It separates
        # columns only if nearly every line has text after it.
        follows_two_spaces = not is_occupied[start - 2]
        if follows_two_spaces or is_character[:, start:stop].any(axis=1).mean() > 0.9:
            offsets.append(start)
    return (0, *offsets) if offsets else ()
