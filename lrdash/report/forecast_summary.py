"""Sentences about a forecast, and `Forecast`, the public result that holds them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from lrdash.analysis.forecasting.forecaster import SeriesForecast
from lrdash.analysis.forecasting.series_model import NAIVE, REGRESSION, SEASONAL_NAIVE
from lrdash.analysis.forecasting.series_table import SeriesTable
from lrdash.utils.formatting import format_count, format_list, format_number

_METHOD_DESCRIPTIONS = {
    NAIVE: "repeating the last value (the naive forecast)",
    SEASONAL_NAIVE: "repeating the last cycle (the seasonal naive forecast)",
}


def describe_backtest(forecast: SeriesForecast) -> str:
    """Return how the regression compares with the better naive forecast, and which is used."""
    model = forecast.model
    errors = model.scores["mae"]
    if errors.empty:
        return "The series is too short for a backtest, so the forecast is untested."
    naive_method = errors.drop(REGRESSION).idxmin()
    text = (
        f"In a backtest from {format_count(model.origin_count, 'past period')}, up to "
        f"{model.backtest_horizon} ahead, the regression's mean absolute error (MAE) was "
        f"{format_number(errors[REGRESSION], 3)}, against "
        f"{format_number(errors[naive_method], 3)} for {_METHOD_DESCRIPTIONS[naive_method]}"
    )
    if model.method == REGRESSION:
        return f"{text}."
    adjustment = ", adjusted for any predictors that you change" if model.x.shape[1] else ""
    return f"{text}, so that is used instead{adjustment}."


def describe_total(table: SeriesTable, forecast: SeriesForecast) -> str:
    """Return the forecast for the last period, and the total over all of them."""

    def format_interval(values: pd.Series) -> str:
        prediction, lower, upper = map(format_number, values)
        return f"{prediction} ({lower} to {upper})"

    name = table.design.target.name + (f" of {forecast.name}" if forecast.name else "")
    return (
        f"{name} is forecast to be {format_interval(forecast.table.iloc[-1])} in "
        f"{forecast.table.index.astype(str)[-1]}, and to total {format_interval(forecast.total)} "
        f"over the next {format_count(len(forecast.table), 'period')}. Brackets are "
        f"{forecast.level:.0%} prediction intervals."
    )


def format_difference(baseline: SeriesForecast, scenario: SeriesForecast) -> str:
    """Return the scenario's total less the baseline's, such as "+120 (+1.5%)"."""
    base = baseline.total["prediction"]
    difference = scenario.total["prediction"] - base
    percentage = f" ({difference / base:+.1%})".replace("-", "−") if base > 0 else ""
    return f"{'+' if difference > 0 else ''}{format_number(difference)}{percentage}"


def list_caveats(table: SeriesTable, forecast: SeriesForecast) -> list[str]:
    """Return what the forecast assumed, and what it could not use."""
    series = forecast.series
    notes = []
    if forecast.assumed_names:
        notes.append(
            f"Future values of {format_list(forecast.assumed_names)} that were not given continue "
            "their recent pattern, and the interval allows for that."
        )
    if table.input_names and not len(series.terms):
        notes.append(
            "No predictor is used: they are too many for the periods, or are constant, or follow "
            "the trend exactly."
        )
    if table.omitted_lags:
        notes.append(
            f"Left out: {format_list(table.omitted_lags)}. A forecast takes no lag or difference, "
            "since its level already follows the recent periods."
        )
    if missing_count := int(np.isnan(forecast.model.y).sum()):
        notes.append(f"{format_count(missing_count, 'period')} with no value did not count.")
    if repeated_count := len(series.rows) - len(np.unique(series.offsets)):
        verb = "was" if repeated_count == 1 else "were"
        notes.append(f"{format_count(repeated_count, 'row')} shared a period, and {verb} averaged.")
    return notes


class Forecast:
    """The result of `lrdash.forecast`. With several series, each index starts with the series.

    table: the "prediction", "lower" and "upper" of each period.
    parts: the "level", "trend", "season" and each predictor's part, which add up to the prediction.
    future: the predictors' values in each period, as given or assumed.
    total: the "prediction", "lower" and "upper" of the sum over the periods, in a row per series.
    scores: the backtest's "mae" and "rmse", for the regression and each naive forecast.
    notes: the backtest's outcome, and any assumptions, as sentences.
    """

    def __init__(self, table: SeriesTable, forecasts: Sequence[SeriesForecast]) -> None:
        names = [forecast.name for forecast in forecasts]
        key_name = format_list(table.keys)

        def stack_frames(get_frame: Callable[[SeriesForecast], pd.DataFrame]) -> pd.DataFrame:
            frames = list(map(get_frame, forecasts))
            return pd.concat(frames, keys=names, names=[key_name]) if table.keys else frames[0]

        self.table = stack_frames(lambda forecast: forecast.table)
        self.parts = stack_frames(lambda forecast: forecast.parts).fillna(0)
        self.future = stack_frames(lambda forecast: forecast.values)
        self.scores = stack_frames(lambda forecast: forecast.model.scores)
        labels = [name or table.design.target.name for name in names]
        self.total = pd.DataFrame([forecast.total for forecast in forecasts], labels)
        self.notes = tuple(
            f"{forecast.name}: {note}" if forecast.name else note
            for forecast in forecasts
            for note in (describe_backtest(forecast), *list_caveats(table, forecast))
        )

    def __repr__(self) -> str:
        return f"<Forecast of {format_count(len(self.table), 'row')}>"
