"""Categorical features of a date: its month, quarter, weekday or hour.

Dates are floats that count days since 1970-01-01, with NaN for a missing value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrdash.utils.arrays import Array

SECONDS_PER_DAY = 86_400
DAYS_PER_UNIT = {
    "year": 365.25,
    "month": 365.25 / 12,
    "week": 7,
    "day": 1,
    "hour": 1 / 24,
    "minute": 1 / 1440,
}


class Season(NamedTuple):
    """One calendar feature.

    to_level_codes: converts dates to indices into `levels`.
    spreadsheet_formula: the same conversion, with {} in place of the date.
    period_days: the length of one cycle.
    """

    levels: tuple[str, ...]
    to_level_codes: Callable[[Array], Array]
    spreadsheet_formula: str
    period_days: float


def _extract_month(days: Array) -> Array:
    dates = np.floor(np.nan_to_num(days)).astype("int64").astype("datetime64[D]")
    return np.where(np.isnan(days), np.nan, dates.astype("datetime64[M]").astype("int64") % 12)


def _extract_quarter(days: Array) -> Array:
    return _extract_month(days) // 3


def _extract_weekday(days: Array) -> Array:
    return (np.floor(days) + 3) % 7  # 1970-01-01 was a Thursday, which has index 3


def _extract_hour(days: Array) -> Array:
    return np.round(days * SECONDS_PER_DAY) // 3600 % 24


# In the formulas, 25569 is a spreadsheet's serial number for 1970-01-01.
SEASONS = {
    "month": Season(
        levels=("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
        to_level_codes=_extract_month,
        spreadsheet_formula="MONTH(INT({})+25569)-1",
        period_days=365,
    ),
    "quarter": Season(
        levels=("Q1", "Q2", "Q3", "Q4"),
        to_level_codes=_extract_quarter,
        spreadsheet_formula="INT((MONTH(INT({})+25569)-1)/3)",
        period_days=365,
    ),
    "weekday": Season(
        levels=("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
        to_level_codes=_extract_weekday,
        spreadsheet_formula="MOD(INT({})+3,7)",
        period_days=7,
    ),
    "hour": Season(
        levels=tuple(f"{hour:02}:00" for hour in range(24)),
        to_level_codes=_extract_hour,
        spreadsheet_formula="MOD(INT(ROUND({}*86400,0)/3600),24)",
        period_days=1,
    ),
}
