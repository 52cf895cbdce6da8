"""Finding the reading options under which a new version of a file has an earlier table."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from lrdash.data.spec import EMPTY_MAPPING
from lrdash.readers.options import RANGE_OPTIONS
from lrdash.ui.sources import uploads
from lrdash.ui.state import fingerprints
from lrdash.ui.state.fingerprints import TableFingerprint, TableSimilarity
from lrdash.ui.state.reading_options import (
    TABLE_OPTIONS,
    ReadingOptions,
    freeze_options,
    omit_options,
)
from lrdash.ui.state.user_file import DATASET_SLOT, UserFile
from lrdash.utils.errors import DataError

MAX_HEADER_CANDIDATES = 8

# The options that say how values are written. The others locate the table in the file.
_FORMAT_OPTIONS = ("encoding", "decimal", "century", "odd_rows", "hidden_rows")
_LAYOUT_OPTIONS = (*TABLE_OPTIONS, *RANGE_OPTIONS, "separator", "transpose")
# The column types that do not specify a format, such as a decimal mark or a date order.
_GENERIC_TYPES = ("number", "category", "date")


class ReadingMatch(NamedTuple):
    reading: ReadingOptions
    similarity: TableSimilarity


def find_matching_reading(file: UserFile, fingerprint: TableFingerprint) -> ReadingMatch | None:
    """Return the options under which `file` best matches `fingerprint`, or None if none do."""
    # A corrected file may have more rows, which the old `last_row` would silently cut off.
    old_reading = omit_options(fingerprint.reading, "last_row")
    layouts = chain(
        [old_reading, freeze_options({**old_reading, "sheet": fingerprint.sheet})],
        _iter_moved_headers(file, old_reading),
        [omit_options(old_reading, *_LAYOUT_OPTIONS), EMPTY_MAPPING],
    )
    matches = []
    tried = set()
    for layout in layouts:
        format_free = _omit_formats(layout)
        for reading in (layout, format_free):
            if reading in tried:
                continue
            tried.add(reading)
            similarity = _measure_similarity(file, reading, fingerprint)
            # Equal column names do not show that "20,543" means what it did. Only equal rows do.
            if not (similarity.has_same_rows or (similarity.is_related and reading == format_free)):
                continue
            matches.append(ReadingMatch(reading, similarity))
            if similarity.shared_column_fraction == 1 and similarity.identical_row_fraction > 0.9:
                return matches[-1]  # close enough not to parse the file again
    return max(matches, key=lambda match: match.similarity, default=None)


def _measure_similarity(
    file: UserFile, reading: ReadingOptions, fingerprint: TableFingerprint
) -> TableSimilarity:
    with suppress(DataError):
        frame = uploads.read_cached(file, reading, DATASET_SLOT).table.frame
        return fingerprints.measure_similarity(fingerprint, frame)
    return TableSimilarity(0, 0, 0)


def _omit_formats(reading: ReadingOptions) -> ReadingOptions:
    types = {
        name: kind for name, kind in reading.get("types", {}).items() if kind in _GENERIC_TYPES
    }
    return omit_options(freeze_options({**reading, "types": types}), *_FORMAT_OPTIONS)


def _iter_moved_headers(file: UserFile, reading: ReadingOptions) -> Iterator[ReadingOptions]:
    """Yield `reading` with its row numbers moved to each table that `file` has, nearest first."""
    old_row = reading.get("header_row") or reading.get("first_row")
    if not old_row:
        return
    try:
        unranged = omit_options(reading, *RANGE_OPTIONS)
        detected = uploads.read_cached(file, unranged, DATASET_SLOT).table.reading
    except DataError:
        return
    # The user's header may start just above or below the one that the reader detects.
    offsets = {
        row + shift - old_row
        for row in detected.table_rows or (detected.header_row,)
        for shift in (-1, 0, 1)
    }
    for offset in sorted(offsets, key=abs)[:MAX_HEADER_CANDIDATES]:
        moved_rows = {
            name: reading[name] + offset
            for name in ("header_row", "first_row")
            if reading.get(name)
        }
        yield freeze_options(reading | moved_rows)


def rebase_reading(
    reading: ReadingOptions, old_base: ReadingOptions, new_base: ReadingOptions
) -> ReadingOptions:
    """Return `new_base` with the differences that `reading` has from `old_base`."""
    differences = {
        name: reading.get(name)
        for name in reading | old_base
        if reading.get(name) != old_base.get(name)
    }
    return freeze_options(new_base | differences)
