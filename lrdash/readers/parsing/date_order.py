"""Evidence on whether a column's dates have the day or the month first."""

import numpy as np

from lrdash.readers.parsing import dates
from lrdash.readers.table import ColumnType

MAX_REGULAR_STEP_RATIO = 1.15  # allows for months of 28 to 31 days


def infer_date_order(parsed: dates.ParsedDates) -> ColumnType | None:
    """Return the order that gives fewer invalid dates, or None for a tie."""
    day_first_errors = np.isnat(parsed.day_first).sum()
    month_first_errors = np.isnat(parsed.month_first).sum()
    if day_first_errors == month_first_errors:
        return None
    return "day first" if day_first_errors < month_first_errors else "month first"


def is_evenly_spaced(timestamps: np.ndarray) -> bool:
    """Return whether the distinct dates are a constant number of days or months apart."""
    days = np.unique(timestamps[~np.isnat(timestamps)].astype("datetime64[D]"))
    steps = np.diff(days).astype(int)
    return bool(len(steps) >= 2 and steps.max() <= MAX_REGULAR_STEP_RATIO * steps.min())
