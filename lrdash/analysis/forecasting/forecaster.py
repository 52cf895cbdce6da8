"""Forecasts for the series of a table, with any future values of the predictors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lrdash.analysis.forecasting import future_values
from lrdash.analysis.forecasting.extension import fill_missing_values
from lrdash.analysis.forecasting.series_model import (
    BASE_PARTS,
    SeriesModel,
    choose_cycles,
    fit_series,
    get_cycle_length,
)
from lrdash.analysis.forecasting.series_table import MAX_HORIZON, Series, SeriesTable
from lrdash.utils import checks, progress
from lrdash.utils.formatting import deduplicate_labels
from lrdash.utils.lazy import compute_once

DEFAULT_HORIZON = 12
MAX_CACHED_SERIES = 50
INTERVAL_COLUMNS = ["prediction", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class SeriesForecast:
    """The forecast of one series. Each frame has a row for each future period.

    table: the `INTERVAL_COLUMNS`.
    parts: the level, trend, season and each predictor's part, which add up to the prediction.
    values: the inputs that were used.
    assumed_names: the inputs of which some values were assumed.
    total: the `INTERVAL_COLUMNS` of the sum over all the periods.
    """

    name: str
    series: Series
    model: SeriesModel
    level: float
    table: pd.DataFrame
    parts: pd.DataFrame
    values: pd.DataFrame
    assumed_names: list[str]
    total: pd.Series


class Forecaster:
    """Fits each series of `table` when it is first needed."""

    def __init__(self, table: SeriesTable) -> None:
        self.table = table
        self._models: dict[Any, SeriesModel] = {}

    def forecast_series(
        self,
        name: str,
        horizon: int | None,
        level: float,
        future: pd.DataFrame | None = None,
        edits: pd.DataFrame | None = None,
    ) -> SeriesForecast:
        """Return the forecast of the series `name`.

        horizon: the number of periods. None means those that the table or `future` lists, or 12.
        future: the keyword of `lrdash.forecast`.
        edits: a scenario's inputs, indexed by step from 0. They do not affect the backtest.
        """
        table = self.table
        level = checks.check_level(level)
        series = table.extract_series(name)
        sources = [future_values.read_listed_values(table, series)]
        if future is not None:
            sources.append(future_values.read_given_values(table, name, series, future))
        if horizon is None:
            horizon = max(max(source.index, default=-1) for source in sources) + 1
            horizon = horizon or DEFAULT_HORIZON
        horizon = checks.check_integer("periods", horizon, 1, MAX_HORIZON)

        y = series.to_regular(table.design.y[series.rows])
        cycles = choose_cycles(y, table.grid.list_cycle_lengths())
        assumed = future_values.assume_values(table, series, horizon, get_cycle_length(cycles))
        values, is_given = future_values.overlay_values(assumed, sources)
        is_known = future_values.mask_given_terms(table, is_given, series.terms)[0]

        def fit_model() -> SeriesModel:
            terms = table.design.encode_rows(series.rows)[:, series.terms]
            filled = [fill_missing_values(series.to_regular(term), 1) for term in terms.T]
            x = np.reshape(filled, (-1, len(y))).T
            return fit_series(y, x, is_known, cycles)

        cache = self._models if len(self._models) < MAX_CACHED_SERIES else dict(self._models)
        model = compute_once(cache, (name, is_known.tobytes()), fit_model)
        if edits is not None:
            values, is_given = future_values.overlay_values(assumed, [*sources, edits])
        projection = model.compute_projection(
            future_values.encode_values(table, values, series.terms),
            future_values.encode_values(table, assumed, series.terms),
            ~future_values.mask_given_terms(table, is_given, series.terms),
            level,
        )
        index = table.grid.to_index(series.last_period + 1 + np.arange(horizon))
        prediction = projection.prediction
        intervals = np.column_stack([prediction, projection.lower, projection.upper])
        assumed_names = [column for column in values if not is_given[column].all()]
        return SeriesForecast(
            name=name,
            series=series,
            model=model,
            level=level,
            table=pd.DataFrame(intervals, index, INTERVAL_COLUMNS),
            parts=self._label_parts(projection.parts, series).set_axis(index),
            values=values.set_axis(index),
            assumed_names=assumed_names if len(series.terms) else [],
            total=pd.Series([prediction.sum(), *projection.total_bounds], INTERVAL_COLUMNS),
        )

    def _label_parts(self, parts: np.ndarray, series: Series) -> pd.DataFrame:
        """Return `parts` with one column for all the terms of a predictor or an interaction."""
        base_parts, term_parts = np.split(parts, [len(BASE_PARTS)])
        sums: dict[tuple[str, ...], np.ndarray] = {}
        for term, part in zip(series.terms, term_parts, strict=True):
            columns = self.table.design.terms[term].columns
            sums[columns] = sums.get(columns, 0) + part
        names = (" × ".join(columns) for columns in sums)
        labels = [f"{name} (predictor)" if name in BASE_PARTS else name for name in names]
        values = np.column_stack([*base_parts, *sums.values()])
        return pd.DataFrame(values, columns=deduplicate_labels([*BASE_PARTS, *labels]))

    def predict_later_rows(self, frame: pd.DataFrame, level: float) -> pd.DataFrame:
        """Return the forecast for those rows of `frame` that follow their series' last observation.

        The result has the `INTERVAL_COLUMNS`, and is indexed by position in `frame`.
        """
        inputs, periods, names = future_values.locate_rows(self.table, frame)
        results = [pd.DataFrame(columns=INTERVAL_COLUMNS, dtype=float)]
        known_names = [name for name in pd.unique(names) if name in self.table.rows_by_name]
        for name in progress.track_items(known_names):
            steps = pd.Series(periods - self.table.extract_series(name).last_period - 1)
            steps = steps[(names == name) & steps.between(0, MAX_HORIZON - 1)].astype(int)
            # Rows for the same period are alternatives, so each is in another forecast.
            for _, batch in progress.track_items(steps.groupby(steps.groupby(steps).cumcount())):
                edits = inputs.iloc[batch.index].set_axis(batch.to_numpy())
                forecast = self.forecast_series(name, batch.max() + 1, level, edits=edits)
                results.append(forecast.table.iloc[batch].set_axis(batch.index))
        return pd.concat(results)
