"""The regular grid of periods that a time column lies on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrdash.data.columns import Column
from lrdash.data.seasons import DAYS_PER_UNIT, SECONDS_PER_DAY
from lrdash.utils.arrays import Array, Indices

_RECENT_PERIOD_COUNT = 200  # the step is inferred from this many of the latest periods
_MONTH_TOLERANCE_DAYS = 3
_SATURDAY = 5  # in pandas' `day_of_week`
_BUSINESS_CYCLES = (5, 261)  # the business days in a week and in a year


@dataclass(frozen=True)
class PeriodGrid:
    """Periods numbered from 0 at the time `origin`. Times are in the units of `Column.values`.

    step: the median difference between consecutive times.
    month_step: the step in calendar months, or 0 if it is not an integer number of months.
    """

    column: Column
    origin: float
    step: float
    month_step: int = 0
    is_month_end: bool = False
    skips_weekends: bool = False

    @staticmethod
    def from_column(column: Column) -> "PeriodGrid":
        """Return the grid of a date or number column, with period 0 at its latest value."""
        times = column.find_distinct_values()
        recent = times[-_RECENT_PERIOD_COUNT:]
        step = float(np.quantile(np.diff(recent), 0.5, method="lower")) if len(recent) > 1 else 1.0
        if column.kind != "date":
            # The mean is more precise, for rounded fractions such as 2020.083.
            steps = np.diff(recent)
            step = float(steps[np.abs(steps / step - 1) < 0.2].mean()) if len(steps) else step
            return PeriodGrid(column, times[-1], step)
        dates = _to_dates(recent)
        step = max(round(step * SECONDS_PER_DAY), 1) / SECONDS_PER_DAY
        # A short series can miss the weekends by chance.
        has_no_weekend = len(dates) > 10 and (_to_dates(times).day_of_week < _SATURDAY).all()
        return PeriodGrid(
            column,
            times[-1],
            step,
            _infer_month_step(dates, step),
            is_month_end=bool(dates.is_month_end.all()),
            skips_weekends=bool(step == 1 and has_no_weekend),
        )

    def to_periods(self, times: Array) -> Indices:
        """Return the period nearest to each of `times`, none of which is missing."""
        if self.skips_weekends:
            return np.busday_count(_to_days(np.array(self.origin)), _to_days(times))
        offsets = (times - self.origin) / self.step
        if self.month_step:
            months = _to_days(np.append(times, self.origin)).astype("M8[M]").astype(np.int64)
            offsets = (months[:-1] - months[-1]) / self.month_step
        return np.rint(offsets.clip(-1e15, 1e15)).astype(np.int64)

    def to_index(self, periods: Indices) -> pd.Index:
        """Return the dates or numbers of `periods`. A monthly date keeps its day of the month."""
        name = self.column.name
        if self.column.kind != "date":
            times = self.origin + self.step * periods
            return pd.Index(times if (times % 1).any() else times.astype(np.int64), name=name)
        origin = _to_dates(np.array([self.origin]))[0]
        days = np.datetime64(origin.date())
        if self.month_step:
            months = days.astype("M8[M]") + (self.month_step * periods).astype("m8[M]")
            month_ends = (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
            day_offset = np.timedelta64(31 if self.is_month_end else origin.day - 1, "D")
            dates = np.minimum(months.astype("M8[D]") + day_offset, month_ends)
        elif self.skips_weekends:
            dates = np.busday_offset(days, periods)
        else:
            return _to_dates(self.origin + self.step * periods).rename(name)
        return (pd.DatetimeIndex(dates) + (origin - origin.normalize())).rename(name)

    def list_cycle_lengths(self) -> list[float] | None:
        """Return the periods in a day, a week and a year, or None if the times have no calendar."""
        if self.skips_weekends:
            return list(_BUSINESS_CYCLES)
        if self.month_step:
            return [12 / self.month_step]
        if self.column.kind == "date":
            return [round(DAYS_PER_UNIT[unit] / self.step, 6) for unit in ("day", "week", "year")]
        return [round(1 / self.step)] if self.column.has_year_range else None


def _to_days(times: Array) -> np.ndarray:
    return np.floor(times).astype(np.int64).astype("M8[D]")


def _to_dates(times: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(times * SECONDS_PER_DAY).astype(np.int64).astype("M8[s]"))


def _infer_month_step(dates: pd.DatetimeIndex, step_days: float) -> int:
    month_count = round(step_days / DAYS_PER_UNIT["month"])
    is_close = abs(step_days - month_count * DAYS_PER_UNIT["month"]) < _MONTH_TOLERANCE_DAYS
    # A step of four weeks is close to a month, but always falls on the same weekday.
    is_weekly = dates.day_of_week.nunique() == 1 and step_days % 7 == 0
    return month_count if is_close and not is_weekly else 0
