"""The position of the table's header and data, and its column names, as detected or as given."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lrdash.readers.grid import EmptyTableError, Grid, check_size
from lrdash.readers.import_log import ImportLog
from lrdash.readers.layout.column_names import group_words_into_names, merge_header_rows
from lrdash.readers.layout.head_profiles import HeadProfiles
from lrdash.readers.layout.header_detection import (
    append_unit_row,
    choose_main_row,
    detect_header,
    find_description_row,
)
from lrdash.readers.layout.numeric_header import Confidence, score_numeric_header
from lrdash.readers.layout.row_profiles import MAX_MAGNITUDE
from lrdash.readers.options import ReadOptions
from lrdash.readers.parsing.cell_types import CellType
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_rows, quote_text

_MAX_QUOTED_CELLS = 9
_ALTERNATIVE_SEPARATORS = ("[,;|\t]", "  +")


@dataclass(frozen=True)
class Layout:
    """Where a table is in its grid. Rows are given by row number.

    column_names: one per column of the grid, or "" where the file gives none.
    first_row: the first row of data.
    table_titles: by header row, the title of this table and of the tables above it.
    reference_row_count: the number of rows from `first_row` on that are known to be in this table.
    header_row: the row of names, or 0 if there is no header.
    header_cells: the cells of each row of the header.
    has_row_names: whether the first column holds R's row names, which have no header cell.
    numeric_rows_above: the skipped rows above the table that have numbers.
    top_row: the first row that gave names or data.
    """

    column_names: list[str]
    first_row: int
    table_titles: dict[int, str] = field(default_factory=dict)
    reference_row_count: int = 0
    header_row: int = 0
    header_cells: dict[int, list[str]] = field(default_factory=dict)
    has_row_names: bool = False
    numeric_rows_above: tuple[int, ...] = ()
    top_row: int = 1


class _HeaderPosition(NamedTuple):
    """Indices into the head: the header's rows, its row of names, and the first data row."""

    indices: list[int]
    main_index: int
    data_start: int


class _Header(NamedTuple):
    """A header that has been aligned with the data's columns.

    cells: the cells of each header row, by index into the head. Empty if there is no header.
    main_index: the row of names.
    width: the number of columns in the table.
    """

    cells: dict[int, list[str]]
    main_index: int
    width: int
    has_row_names: bool = False


def detect_layout(
    grid: Grid, options: ReadOptions, log: ImportLog, *, is_space_separated: bool
) -> Layout:
    """Return the layout of `grid`, following the row numbers in `options` where they are given."""
    if grid.typed_columns:
        return Layout(list(grid.typed_columns), options.first_row or 1)
    if options.header_row and all(number != options.header_row for number, _ in grid.head):
        problem = "is an empty row or is past the end of the data. Choose another header row."
        raise ParameterError("header_row", options.header_row, problem)
    if not grid.head:
        raise EmptyTableError

    head = HeadProfiles(grid.head, options.anchor_row or options.first_row)
    position = _locate_header(head, options, log)
    data_start = position.data_start
    header = _align_header(head, position, options, log, is_space_separated=is_space_separated)
    check_size(0, header.width)
    if header.cells:
        names, merged_indices = merge_header_rows(
            header.cells, header.main_index, header.width, merge_all=bool(options.header_rows)
        )
        if options.anchor_row is None and not options.header_rows:
            _log_skipped_header_doubt(head, header, merged_indices, log)
        header_row = int(head.row_numbers[header.main_index])
        _log_header_rows(head, header, merged_indices, data_start, log)
    else:
        names = [""] * header.width
        header_row = 0
        merged_indices = set()
        _log_preamble(head, list(range(data_start)), log)
        log.add_note("There is no header, so the columns are numbered.")

    # If the header ends the head, `data_start` is one past its last row.
    row_numbers = np.append(head.row_numbers, head.row_numbers[-1] + 1)
    return Layout(
        column_names=names,
        first_row=options.first_row or int(row_numbers[data_start]),
        table_titles=head.earlier_titles | {header_row: head.block.title},
        reference_row_count=max(head.block.stop - data_start, 1),
        header_row=header_row,
        header_cells={int(row_numbers[index]): cells for index, cells in header.cells.items()},
        has_row_names=header.has_row_names,
        numeric_rows_above=_find_numeric_preamble(head, min(header.cells, default=data_start)),
        top_row=int(row_numbers[min(merged_indices, default=data_start)]),
    )


def _find_numeric_preamble(head: HeadProfiles, stop_index: int) -> tuple[int, ...]:
    indices = [index for index in range(stop_index) if len(head.get_numbers(index))]
    return tuple(int(head.row_numbers[index]) for index in indices if not head.is_comment[index])


def _locate_header(head: HeadProfiles, options: ReadOptions, log: ImportLog) -> _HeaderPosition:
    """Detect the header, and then apply the row numbers that the user gave."""
    indices, data_start = detect_header(head)
    if (description_index := find_description_row(head, data_start)) is not None:
        indices = [description_index]
    named_indices = [index for index in indices if head.row_numbers[index] == options.table_row]
    main_index = choose_main_row(head, named_indices or indices, data_start)
    if options.header_row == 0:
        data_start = min([*indices, data_start])
        indices = []
    elif options.header_row:
        if not indices or head.row_numbers[main_index] != options.header_row:
            main_index = head.row_numbers.tolist().index(options.header_row)
            indices = append_unit_row(head, [main_index])
            data_start = indices[-1] + 1
    elif not options.first_row:
        top_index = main_index if indices else data_start
        _log_numeric_header_doubt(head, top_index, log, is_header=bool(indices))

    if options.header_rows and indices:
        if not options.header_row:
            main_index = indices[0]
        stop_row = head.row_numbers[main_index] + options.header_rows
        data_start = int(np.searchsorted(head.row_numbers, stop_row))
        indices = list(range(main_index, data_start))
    if options.first_row:
        data_start = int(np.searchsorted(head.row_numbers, options.first_row))
        indices = [index for index in indices if index < data_start]
    if main_index not in indices:
        main_index = choose_main_row(head, indices, data_start)
    return _HeaderPosition(indices, main_index, data_start)


def _log_numeric_header_doubt(
    head: HeadProfiles, index: int, log: ImportLog, *, is_header: bool
) -> None:
    """Log a doubt if the table's top row consists of values that could be either names or data."""
    if index >= len(head.is_data) or not head.is_data[index]:
        return
    confidence = score_numeric_header(head, index)
    row_number = int(head.row_numbers[index])
    subject = f"In row {row_number} ({quote_text(', '.join(head.get_texts(index)))}), numbers"
    if is_header and confidence < Confidence.CERTAIN:
        log.add_doubt(
            f"{subject} were taken for names. They could be data.",
            {"Read it as data": {"header_row": 0}},
        )
    elif not is_header and confidence > Confidence.NONE:
        log.add_doubt(
            f"{subject} were taken for data. They could be names.",
            {"Read it as the header": {"header_row": row_number}},
        )


def _align_header(
    head: HeadProfiles,
    position: _HeaderPosition,
    options: ReadOptions,
    log: ImportLog,
    *,
    is_space_separated: bool,
) -> _Header:
    """Choose the table's width, and match the header's cells to the columns of the data."""
    indices, main_index, data_start = position
    data_rows = [
        head.raw_rows[index] for index in np.flatnonzero(head.is_data) if index >= data_start
    ]
    row_lengths = sorted(map(len, data_rows or head.raw_rows[data_start:] or head.raw_rows))
    # Take the 80th percentile, since a label that contains the separator makes its row too long.
    # Without a header to widen the table later, prefer to round up.
    rounding = 0.3 if indices else 0.9
    width = row_lengths[int(0.8 * (len(row_lengths) - 1) + rounding)]

    cells = {
        index: _strip_comment_marker(head, index, width, is_space_separated=is_space_separated)
        for index in indices
    }
    if not cells and options.header_row is None and data_start > 0:
        main_index = data_start - 1
        if names := _split_by_other_separator(head, main_index, width):
            cells = {main_index: names}
    if not cells:
        return _Header({}, -1, width)

    # With one word per column, multi-word names would be above the wrong columns.
    word_count = len(cells[main_index])
    is_misaligned = word_count > row_lengths[-1] or (
        head.is_comment[main_index] and word_count < width
    )
    if is_space_separated and data_rows and is_misaligned:
        if grouped_names := group_words_into_names(cells[main_index], width):
            cells[main_index] = grouped_names
        else:
            log.add_doubt(
                f"The {word_count} words of row {head.row_numbers[main_index]} cannot be matched "
                f"to the {width} columns. To use them as names, put quotes around each name."
            )
            if not options.header_row:
                return _Header({}, -1, width)

    name_count = len(cells[main_index])
    is_one_name_short = name_count == row_lengths[len(row_lengths) // 2] - 1
    if is_one_name_short and _has_row_names(
        head, data_start, name_count, is_space_separated=is_space_separated
    ):
        cells = {index: ["", *row] for index, row in cells.items()}
        return _Header(cells, main_index, max(width, name_count + 1), has_row_names=True)
    if any(any(row[name_count:width]) for row in data_rows):
        log.add_doubt(
            "Rows have more cells than the header has names. Check that they line up.",
            {"Read it with no header": {"header_row": 0}},
        )
    return _Header(cells, main_index, max(width, name_count))


def _strip_comment_marker(
    head: HeadProfiles, index: int, width: int, *, is_space_separated: bool
) -> list[str]:
    """Return a header row without the prefix, such as "#" or "Data:", that some programs write."""
    row = head.raw_rows[index]
    is_in_comment_block = index > 0 and head.is_comment[index - 1] and head.is_comment[index]
    may_have_extra_cell = is_space_separated and (len(row) > width or is_in_comment_block)
    if may_have_extra_cell and re.fullmatch(r"#+|//|%|\w+:", row[0]):
        return row[1:]
    # The lookahead preserves the names "#" and "# of items".
    return [re.sub(r"^\s*(#+|//)\s*(?!\s|of |$)", "", row[0]), *row[1:]]


def _split_by_other_separator(head: HeadProfiles, index: int, width: int) -> list[str] | None:
    """Return the `width` names in a single-cell row that uses another separator than the data."""
    if head.filled_counts[index] != 1 or width <= 2:
        return None
    for separator in _ALTERNATIVE_SEPARATORS:
        names = re.split(separator, head.raw_rows[index][0].strip())
        if len(names) == width:
            return names
    return None


def _has_row_names(
    head: HeadProfiles, data_start: int, name_count: int, *, is_space_separated: bool
) -> bool:
    """Return whether rows with one extra cell start with a name, rather than end in a separator."""
    indices = [
        index
        for index in range(data_start, head.block.stop)
        if len(head.raw_rows[index]) == name_count + 1
    ]
    rows = [head.raw_rows[index] for index in indices]
    is_unique = len({row[0] for row in rows}) == len(rows)
    has_no_fractions = (head.get_cell_types(indices)[0] < CellType.TYPED_NUMBER).all()
    has_last_cell = any(row[-1].strip() for row in rows)
    if not (is_unique and has_no_fractions and has_last_cell):
        return False
    if len(rows) > 4 or not head.is_value_column[0] or is_space_separated:
        return True
    # A few numbers may be unique by chance, so they must also be consecutive.
    first_values = head.cells.values[0, indices].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    return bool((np.diff(first_values) == 1).all())


def _log_skipped_header_doubt(
    head: HeadProfiles, header: _Header, merged_indices: set[int], log: ImportLog
) -> None:
    """Log a doubt if a row of the header is not in the names, unless it has units or one title."""
    skipped_indices = [
        index
        for index in header.cells
        if index not in merged_indices
        and head.filled_counts[index] > 1
        and not head.has_units(index)
    ]
    if not skipped_indices:
        return
    first_row, last_row = head.row_numbers[[min(header.cells), max(header.cells)]].tolist()
    joined = {"header_row": first_row, "header_rows": last_row - first_row + 1}
    example = quote_text(", ".join(head.get_texts(skipped_indices[0])))
    log.add_doubt(
        f"The names leave out {format_rows(head.row_numbers[skipped_indices])} ({example}).",
        {f"Join rows {first_row} to {last_row} as names": joined},
    )


def _log_preamble(head: HeadProfiles, indices: list[int], log: ImportLog) -> None:
    example = " ".join(head.raw_rows[0][:_MAX_QUOTED_CELLS])
    log.add_skipped_rows("text above the table", head.row_numbers[indices], example)


def _log_header_rows(
    head: HeadProfiles, header: _Header, merged_indices: set[int], data_start: int, log: ImportLog
) -> None:
    """Log what became of each row above the data."""
    main_index = header.main_index
    _log_preamble(head, [index for index in range(main_index) if index not in merged_indices], log)
    log.add_note(f"The header is row {head.row_numbers[main_index]}.")
    for index in range(min(header.cells), data_start):
        row_number = head.row_numbers[index]
        if index in merged_indices and index != main_index:
            log.add_note(f"Row {row_number} completes the names.")
        elif index > main_index:
            reason = "units" if head.has_units(index) else "notes below the header"
            example = ", ".join(filter(None, head.raw_rows[index][:_MAX_QUOTED_CELLS]))
            log.add_skipped_rows(reason, [row_number], example)
