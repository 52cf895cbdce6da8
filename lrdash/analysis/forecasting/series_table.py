"""A table as one or more regular series, with the terms of their predictors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.data.columns import Columns
from lrdash.data.derivations import Shift
from lrdash.data.design.builder import build_design
from lrdash.data.design.matrix import Design
from lrdash.data.detection import candidates, defaults
from lrdash.data.detection.series_layout import detect_series_layout
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.periods import PeriodGrid
from lrdash.data.preprocessing.encoders import MISSING_LEVEL
from lrdash.data.preprocessing.transforms import prepare_columns
from lrdash.data.spec import DesignSpec
from lrdash.data.structure import INDEPENDENT
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_count

MAX_HISTORY_PERIODS = 2000  # older periods barely affect a model that drifts
MAX_HORIZON = 1000
MAX_TERMS = 30
MIN_ROWS = 3
MIN_ROWS_PER_TERM = 3
MAX_TREND_CORRELATION = 0.9999
KEY_SEPARATOR = " · "


class Series(NamedTuple):
    """The rows of one series.

    rows: the observed rows in time order.
    offsets: (rows,) each one's period, counted from the first of them.
    last_period: that of the last observation, on the table's grid.
    future_rows: the rows after it, which have no target.
    terms: the indices of the design's terms that this series can estimate.
    """

    rows: Indices
    offsets: Indices
    last_period: int
    future_rows: Indices
    terms: Indices

    def to_regular(self, values: Array) -> Array:
        """Return the (rows,) `values` by period: NaN if there is none, or the mean of several."""
        counts = np.bincount(self.offsets)
        return np.bincount(self.offsets, values) / np.where(counts > 0, counts, np.nan)


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """The series of a table.

    design: encodes the predictors. The time column is among them, only so that there is one.
    keys: the columns that identify a series. There are none if the table is one series.
    rows_by_name: the rows of each series, by its label.
    omitted_lags: the predictors that are left out because they are lags or differences.
    """

    design: Design
    grid: PeriodGrid
    keys: tuple[str, ...]
    rows_by_name: dict[str, Indices]
    omitted_lags: list[str]

    @staticmethod
    def from_columns(raw_columns: Columns, spec: DesignSpec) -> "SeriesTable":
        columns = prepare_columns(raw_columns, spec)
        columns.require_column("target", spec.target)
        grid, keys = detect_series_layout(columns, spec.target, spec.structure)
        design = build_design(raw_columns, _make_spec(columns, spec, grid, keys), columns)
        lags = [name for name, formula in columns.derived.items() if isinstance(formula, Shift)]
        omitted_lags = [name for name in lags if spec.predictors is None or name in spec.predictors]
        rows = np.flatnonzero(~np.isnan(grid.column.values))
        if not keys:
            return SeriesTable(design, grid, keys, {"": rows}, omitted_lags)
        labels = pd.Series(rows).groupby(make_series_labels(columns, keys)[rows], sort=False)
        rows_by_name = {name: rows[positions] for name, positions in labels.indices.items()}
        is_observed = ~np.isnan(design.y)
        long_series = {
            name: rows for name, rows in rows_by_name.items() if is_observed[rows].sum() >= MIN_ROWS
        }
        return SeriesTable(design, grid, keys, long_series or rows_by_name, omitted_lags)

    @property
    def time_name(self) -> str:
        return self.grid.column.name

    @property
    def input_names(self) -> list[str]:
        """The columns whose future values a forecast needs."""
        return [name for name in self.design.input_encoders if name != self.time_name]

    @property
    def predictor_terms(self) -> Indices:
        is_used = [self.time_name not in term.columns for term in self.design.terms]
        return np.flatnonzero(is_used)

    def extract_series(self, name: str) -> Series:
        """Return the series `name`, or raise `DataError` if it is too short."""
        all_rows = self.rows_by_name[name]
        periods = self.grid.to_periods(self.grid.column.values[all_rows])
        order = np.argsort(periods, kind="stable")
        all_rows, periods = all_rows[order], periods[order]
        is_observed = np.isin(all_rows, self.design.train_rows)
        last_period = periods[is_observed].max(initial=periods[0])
        is_used = is_observed & (periods > last_period - MAX_HISTORY_PERIODS)
        period_count = len(np.unique(periods[is_used]))
        if period_count < MIN_ROWS:
            raise DataError(
                f"A forecast needs at least {MIN_ROWS} periods, but {name or 'the table'} has "
                f"{format_count(period_count, 'period')} with a value of {self.design.target.name}."
            )
        rows = all_rows[is_used]
        offsets = periods[is_used] - periods[is_used][0]
        is_future = (periods > last_period) & (periods <= last_period + MAX_HORIZON)
        is_future &= np.isnan(self.design.y[all_rows])
        terms = self._select_terms(rows, offsets)
        return Series(rows, offsets, int(last_period), all_rows[is_future], terms)

    def _select_terms(self, rows: Indices, offsets: Indices) -> Indices:
        """Return the terms that vary other than as the trend does, or none if they are too many."""
        terms = self.predictor_terms
        if len(terms) > MAX_TERMS * MAX_TERMS:
            return terms[:0]
        x = self.design.encode_rows(rows)[:, terms]
        is_varying = np.ptp(x, axis=0) > 0
        correlations = np.corrcoef(offsets, x[:, is_varying].T) if is_varying.any() else np.eye(1)
        terms = terms[is_varying][np.abs(correlations[0, 1:]) < MAX_TREND_CORRELATION]
        return terms if len(terms) <= min(MAX_TERMS, len(rows) / MIN_ROWS_PER_TERM) else terms[:0]


def make_series_labels(columns: Columns, keys: tuple[str, ...]) -> np.ndarray:
    """Return the (rows,) name of each row's series, or "" if there are no `keys`."""
    labels = np.full(len(columns.row_labels), "", dtype=object)
    for position, key in enumerate(keys):
        column = columns[key].to_category()
        levels = np.array([*column.levels, MISSING_LEVEL], dtype=object)
        codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
        labels += (KEY_SEPARATOR if position else "") + levels[codes]
    return labels


def _make_spec(
    columns: Columns, spec: DesignSpec, grid: PeriodGrid, keys: tuple[str, ...]
) -> DesignSpec:
    """Return `spec` without what a forecast supplies itself, such as trends, seasons and a log."""
    time_name = grid.column.name
    spec = replace(spec, structure=INDEPENDENT, missing="fill", holdout=0, holdout_where=())
    excluded = {spec.target, time_name, *keys}
    predictors = []
    for name in defaults.select_predictors(columns, spec).included:
        column = columns.require_column("predictors", name)
        is_time = column.kind == "date" or candidates.is_calendar_year(column)
        if is_time or not excluded.isdisjoint(resolve_dependencies([name], columns.derived)):
            excluded.add(name)
        else:
            predictors.append(name)
    seasons = [f"{season} of {name}" for name in spec.seasons for season in spec.seasons[name]]
    return replace(
        spec.drop_columns(excluded | set(seasons)),
        target=spec.target,
        predictors=[time_name, *predictors],
        seasons={},
        weights=None,
        absorb=(),
        where=spec.where,
        derived=spec.derived,
        missing_codes=spec.missing_codes,
    )
