"""Tables of predictions, for export beside the user's unmodified input cells."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.forecasting.forecaster import Forecaster, SeriesForecast
from lrdash.analysis.forecasting.series_table import SeriesTable
from lrdash.analysis.prediction import calibration
from lrdash.data.columns import extract_columns
from lrdash.data.design.matrix import Design
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.preprocessing.derived_columns import add_derived_columns, select_valid_formulas
from lrdash.data.preprocessing.transforms import prepare_columns
from lrdash.readers.name_matching import match_column_names
from lrdash.readers.prediction_input import PredictionTable
from lrdash.report.model_descriptions import describe_model
from lrdash.utils import progress
from lrdash.utils.arrays import Indices
from lrdash.utils.formatting import format_list

DEFAULT_LEVEL = 0.95
FORECAST_NOTE = "from the forecast, since it follows the last observation"
OVERFLOW_NOTE = "the row has more cells than the header, so they may have shifted"
MAX_MEASUREMENT = 1e100  # a larger magnitude could overflow in the interval's sums of squares


def predict_new_rows(model: FittedModel, table: PredictionTable, level: float) -> pd.DataFrame:
    """Return the table of `model.predict`, with no prediction for a row that has extra cells.

    level: the coverage of the prediction interval.
    """
    results = model.predict(table.frame, level)
    overflow_mask = np.broadcast_to(table.overflow_mask, len(results))
    results.loc[overflow_mask, results.columns.drop("note")] = np.nan
    results.loc[overflow_mask, "note"] = OVERFLOW_NOTE
    return results


class TrainingRowPredictor:
    """Predicts the rows of a model's unfiltered table, a batch at a time."""

    def __init__(self, model: FittedModel) -> None:
        design = model.design
        self._model = model
        self._frame = _add_lag_columns(design)
        # The design's row indices count only the rows that pass its filter.
        indices = np.flatnonzero(design.raw_columns.row_labels.isin(design.columns.row_labels))
        self._usage = np.full(len(self._frame), "not used", dtype=object)
        self._usage[indices[design.train_rows]] = "training"
        self._usage[indices[design.test_rows]] = "held out"

    def predict_batch(self, inputs: pd.DataFrame, positions: Indices | slice) -> pd.DataFrame:
        """Return `inputs` with each row's prediction, and whether it was trained on or held out.

        inputs: the cells to export for the table's rows at `positions`.
        """
        results = self._model.predict(self._frame.iloc[positions], DEFAULT_LEVEL)
        results["used for"] = self._usage[positions]
        results = add_provenance(results, self._model, DEFAULT_LEVEL)
        return join_results(inputs, results).rename_axis(_make_unique_name("row", inputs))


def add_provenance(results: pd.DataFrame, model: FittedModel, level: float) -> pd.DataFrame:
    """Return `results` with columns that record their interval level and their model."""
    codes = np.zeros(len(results), np.int8)
    description = pd.Categorical.from_codes(codes, pd.Index([describe_model(model)]))
    return results.assign(**{"interval level": level, "model": description})


def tabulate_forecasts(table: SeriesTable, forecasts: Sequence[SeriesForecast]) -> pd.DataFrame:
    """Return a row for each period of each forecast, with its inputs, its parts and its method."""
    frames = []
    for forecast in forecasts:
        inputs = forecast.values.reset_index()
        if table.keys:
            inputs.insert(0, _make_unique_name(format_list(table.keys), inputs), forecast.name)
        results = pd.concat([forecast.table, forecast.parts.add_suffix(" part")], axis=1)
        method = f"forecast ({forecast.model.method})"
        results = results.assign(**{"interval level": forecast.level, "model": method})
        frames.append(join_results(inputs, results.reset_index(drop=True)))
    return pd.concat(frames)


def apply_forecast(
    results: pd.DataFrame, forecaster: Forecaster, frame: pd.DataFrame, level: float
) -> pd.DataFrame:
    """Return a model's `results` for `frame`, with the forecast for each row that it can date.

    Such a row's note is `FORECAST_NOTE`. A row that the model could not predict is left as it is.
    """
    positions = np.flatnonzero(results["prediction"].notna())
    later = forecaster.predict_later_rows(frame.iloc[positions], level)
    positions = positions[later.index.to_numpy(int)]
    results = results.copy()
    for name in results:
        value = FORECAST_NOTE if name == "note" else np.nan
        values = later[name].to_numpy() if name in later else value
        results.iloc[positions, results.columns.get_loc(name)] = values
    return results


def _add_lag_columns(design: Design) -> pd.DataFrame:
    """Return the unfiltered table, with the derived columns that are inputs of the model."""
    frame = design.raw_columns.frame
    if not design.lag_names:
        return frame
    columns = prepare_columns(design.raw_columns, replace(design.spec, where=()))
    return frame.assign(**{name: columns[name].values for name in design.lag_names})


def list_measured_columns(model: FittedModel) -> list[str]:
    """Return the columns that calibration needs: the target, or those it is derived from."""
    formulas = model.design.columns.row_formulas
    dependencies = resolve_dependencies([model.design.target.name], formulas)
    return [name for name in dependencies if name not in formulas]


def calibrate_unknowns(
    model: FittedModel, table: PredictionTable, repeats: int, level: float
) -> pd.DataFrame:
    """Estimate the model's one predictor from each row's measured target, by inverse regression.

    table: one row per unknown sample, with the columns of `list_measured_columns`.
    repeats: the number of readings that were averaged into each measurement.
    level: the coverage of the interval.

    The result has the columns "estimated <predictor>", "lower", "upper" and "note".
    """
    (predictor_name,) = model.design.encoders
    measurements = _read_measurements(model, table)
    unique_values = measurements.dropna().unique()
    intervals = []
    for value in progress.track_items(unique_values):
        interval = calibration.invert_calibration_line(
            model.calibration_inference, value, repeats, level
        )
        intervals.append(interval.to_numpy())
    columns = [f"estimated {predictor_name}", "lower", "upper"]
    results_by_value = pd.DataFrame(intervals, index=unique_values, columns=columns, dtype=float)
    results = results_by_value.reindex(measurements).set_axis(measurements.index)
    return results.assign(note=_choose_calibration_notes(model, table, results.iloc[:, 0]))


def _read_measurements(model: FittedModel, table: PredictionTable) -> pd.Series:
    """Return each row's value of the target, with NaN where it is missing or unusable."""
    target = model.design.target
    column_indices = match_column_names(list_measured_columns(model), (), list(table.frame))
    numbers = {
        name: pd.to_numeric(table.frame.iloc[:, index], errors="coerce")
        for name, index in column_indices.items()
    }
    columns = extract_columns(pd.DataFrame(numbers).astype(float))
    formulas = select_valid_formulas(columns, model.design.columns.row_formulas)
    columns = add_derived_columns(columns, formulas)
    measurements = pd.Series(columns[target.name].values, columns.row_labels)
    is_usable = (measurements.abs() < MAX_MEASUREMENT) & ~np.array(table.overflow_mask)
    if target.log:
        is_usable &= measurements > target.min_log_input
    return measurements.where(is_usable)


def _choose_calibration_notes(
    model: FittedModel, table: PredictionTable, estimates: pd.Series
) -> np.ndarray:
    """Return the first note that applies to each row, or "" if none does."""
    notes = calibration.flag_estimates(model.calibration_inference, estimates.to_numpy())
    notes = np.where(estimates.isna(), f"no usable {model.design.target.name}", notes)
    return np.where(table.overflow_mask, OVERFLOW_NOTE, notes)


def join_results(inputs: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Return `inputs` beside `results`, renaming any result column whose name is already used."""
    renamed = results.rename(columns=lambda name: _make_unique_name(name, inputs))
    return pd.concat([inputs, renamed], axis=1)


def _make_unique_name(name: str, inputs: pd.DataFrame) -> str:
    while name in inputs.columns:
        name += " (lrdash)"
    return name
