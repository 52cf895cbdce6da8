"""Construction of unique column names from one or more header rows."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from lrdash.readers.import_log import ImportLog

# A name that software generated: Minitab's C1, "Column 1", pandas's "Unnamed: 0" or a JSON object.
PLACEHOLDER_NAME = re.compile(r'(?i)C\d+(-[TD])?|column ?\d+|unnamed: \d+.*|\{".*\}')

_UNIT = re.compile(
    r"[(\[<].*[)\]>]|.*[%°µμ²³$€£¥℃].*|\w{1,4}(?:/\w{1,4}){1,2}|[-–]|units?|text|date|count"
    r"|[ymd/.-]{6,10}|hh:mm(?::ss)?|[kmcnu]?(?:m|g|s|l|v|a|w|j|n|pa|hz|mol|wh)[23]?|[cfkht]"
    r"|deg ?[cf]?|degrees|min|sec|hrs?|hours|days|years?|yrs?|lbs?|oz|in|ft|mi|mph|psi|bar|hpa"
    r"|ppm|ppb|rpm|db|ha|usd|eur|gbp|pct|pcs|kcal|in \S+|.*= ?100",
    re.IGNORECASE,
)
_UNIT_LENGTH_LIMIT = 40
# Possible boundaries between multi-word names, in order of preference.
_NAME_BOUNDARIES = (
    "[,;] ",
    r"(?<!/) (?![(\[/])",  # any space, except before a bracket or next to a slash
    " (?=[A-ZÀ-Þ])",
)
_OUTSIDE_BRACKETS = r"(?![^(\[]*[)\]])"
_MAX_HEADER_LENGTH = 10_000  # since the lookahead in _OUTSIDE_BRACKETS takes quadratic time


def clean_name(text: str) -> str:
    """Return `text` in Unicode NFC form, with single spaces and no invisible padding."""
    return " ".join(unicodedata.normalize("NFC", text).strip("\0\ufeff\u200b").split())


def is_unit_row(cells: list[str]) -> bool:
    """Return whether most of the non-blank `cells` look like units of measurement."""
    texts = [text for text in map(clean_name, cells[:100]) if text]
    unit_count = sum(
        1 for text in texts if len(text) < _UNIT_LENGTH_LIMIT and _UNIT.fullmatch(text)
    )
    return 2 * unit_count > len(texts)


def group_words_into_names(words: list[str], width: int) -> list[str] | None:
    """Regroup a header that was split at every space, by its commas, brackets or capitals.

    Returns `width` names, or None if no rule gives that many.
    """
    line = " ".join(words)
    if len(line) > _MAX_HEADER_LENGTH:
        return None
    for boundary in _NAME_BOUNDARIES:
        names = re.split(boundary + _OUTSIDE_BRACKETS, line)
        if len(names) == width:
            return names
    return None


def merge_header_rows(
    header_cells: dict[int, list[str]], main_index: int, width: int, *, merge_all: bool
) -> tuple[list[str], set[int]]:
    """Return `width` column names, and the indices of the header rows that contributed to them.

    header_cells: the cells of each header row, by row index.
    main_index: the row of names. Other rows are added only to its blank or duplicate names.
    merge_all: add the other rows to every name.
    """
    rows = {
        index: [clean_name(cell) for cell in (cells + [""] * width)[:width]]
        for index, cells in header_cells.items()
    }
    if _is_wrapped_header(list(rows.values())):
        names = [" ".join(filter(None, words)) for words in zip(*rows.values(), strict=True)]
        return names, set(rows)
    for upper_row, lower_row in reversed(list(pairwise(rows.values()))):
        for column in range(1, width):  # a merged cell spans the names to its right
            if not upper_row[column] and lower_row[column] and lower_row[column - 1]:
                upper_row[column] = upper_row[column - 1]

    names = rows.pop(main_index)
    used_indices = {main_index}
    # Add the rows above the main one first, and on each side the nearest first.
    for index in sorted(rows, key=lambda index: (index > main_index, abs(index - main_index))):
        qualifiers = ["" if PLACEHOLDER_NAME.fullmatch(cell) else cell for cell in rows[index]]
        qualifier_counts = Counter(name for name, _ in set(zip(names, qualifiers, strict=True)))
        for column, (name, qualifier) in enumerate(zip(names, qualifiers, strict=True)):
            needs_qualifier = merge_all or not name or qualifier_counts[name] > 1
            if needs_qualifier and qualifier not in ("", name):
                merged = f"{qualifier} {name}" if index < main_index else f"{name} {qualifier}"
                names[column] = merged.strip()
                used_indices.add(index)
    return names, used_indices


def _is_wrapped_header(rows: list[list[str]]) -> bool:
    """Return whether each name is written down its own column, and ends in the last row.

    Group labels are also written above names, but they leave most of their row blank.
    """
    if len(rows) < 3 or not all(rows[-1]):
        return False
    filled_counts = [sum(map(bool, row)) for row in rows]
    ends_at_bottom = all(
        lower or not upper
        for upper_row, lower_row in pairwise(rows)
        for upper, lower in zip(upper_row, lower_row, strict=True)
    )
    is_ragged = 1 < filled_counts[0] < filled_counts[-2] and len(set(filled_counts)) > 2
    return ends_at_bottom and is_ragged and filled_counts[-2] > 2 / 3 * filled_counts[-1]


def deduplicate_names(names: list[str], log: ImportLog) -> list[str]:
    """Return unique names. A blank becomes "column 3", and a duplicate becomes "mass (2)"."""
    reserved_names = set(names)
    last_suffixes: dict[str, int] = {}  # by base name, where 1 stands for no suffix
    unique_names = []
    for position, original_name in enumerate(names, 1):
        base_name = original_name or f"column {position}"
        is_duplicate = base_name in last_suffixes or (
            not original_name and base_name in reserved_names
        )
        last_suffixes.setdefault(base_name, 1)
        name = base_name
        if is_duplicate:
            while name in reserved_names:
                last_suffixes[base_name] += 1
                name = f"{base_name} ({last_suffixes[base_name]})"
            log.add_column_note("Repeated names were numbered", name)
        reserved_names.add(name)
        unique_names.append(name)
    return unique_names
