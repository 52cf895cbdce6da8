"""Detection of yearly, quarterly and monthly figures that share one table."""

import numpy as np

from lrdash.readers.layout.row_profiles import RowProfiles, is_year_like
from lrdash.readers.parsing.cell_types import CellType

MIN_PERIOD_COUNT = 2
MIN_DATED_FRACTION = 0.9

_PERIOD_PATTERNS = {
    "quarter": r"(?i)^(\d{4}\W?[qt][1-4]|q[1-4]\W\d{4})$",
    "month": r"(?i)^(\d{4}\W\pL{3,}|\pL{3,}\.?\W\d{4}|\d{4}[-/m]\d\d?|\d\d?[-/]\d{4})$",
}


def find_frequencies(profiles: RowProfiles, indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return the `indices` whose first cell is a "year", a "quarter" or a "month", in that order.

    The result is empty unless nearly every row is one of them.
    """
    tags = profiles.cells.tags[0, indices]
    date_indices = indices[tags == CellType.DATE]
    if not len(date_indices):
        return {}
    number_indices = indices[np.isin(tags, [CellType.INTEGER, CellType.TYPED_NUMBER])]
    matches = {"year": number_indices[is_year_like(profiles.cells.values[0, number_indices])]}
    for frequency, pattern in _PERIOD_PATTERNS.items():
        matches[frequency] = profiles.find_matching_rows(date_indices, 0, pattern)
    matches = {name: rows for name, rows in matches.items() if len(rows) >= MIN_PERIOD_COUNT}
    match_count = sum(map(len, matches.values()))
    return matches if match_count >= MIN_DATED_FRACTION * len(indices) else {}
