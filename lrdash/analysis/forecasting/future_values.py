"""The predictors' values in the periods to forecast: those given, and those that are assumed."""

import numpy as np
import pandas as pd

from lrdash.analysis.forecasting import extension
from lrdash.analysis.forecasting.series_table import (
    MAX_HORIZON,
    Series,
    SeriesTable,
    make_series_labels,
)
from lrdash.analysis.prediction.predictor import MAX_TERM_MAGNITUDE
from lrdash.data.columns import extract_columns
from lrdash.data.design.coercion import coerce_column
from lrdash.data.design.new_rows import encode_new_rows
from lrdash.data.expressions import resolve_dependencies
from lrdash.readers.name_matching import match_column_names
from lrdash.utils import checks
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.errors import DataError, ParameterError

RULE_HORIZON = 12  # of the past errors that choose how to extend a predictor
MAX_DISCRETE_VALUES = 3  # a number with so few values is never averaged
MEAN_DIGITS = 4


def assume_values(
    table: SeriesTable, series: Series, horizon: int, cycle_length: int
) -> pd.DataFrame:
    """Return a (horizon, inputs) frame, in which each input is extended by its best simple rule."""
    inputs = {}
    for name in table.input_names:
        column = table.design.columns[name]
        values = np.full(series.offsets[-1] + 1, np.nan)
        values[series.offsets] = column.values[series.rows]
        values = extension.fill_missing_values(values, 1)
        is_discrete = column.kind != "number" or len(np.unique(values)) <= MAX_DISCRETE_VALUES
        rule = extension.choose_rule(values, RULE_HORIZON, cycle_length, is_discrete)
        future = extension.extend_series(values, horizon, rule, cycle_length, is_discrete)
        if rule == extension.Rule.MEAN and not is_discrete:
            future = np.full(horizon, float(f"{future[0]:.{MEAN_DIGITS}g}"))
        elif rule == extension.Rule.DRIFT and column.low > 0:
            future = future.clip(min(column.low, future[0]) / 2)  # so that it still has a log
        inputs[name] = column.decode_values(future)
    return pd.DataFrame(inputs, index=range(horizon))


def read_listed_values(table: SeriesTable, series: Series) -> pd.DataFrame:
    """Return the inputs of the rows that follow the last observation, indexed by step from 0."""
    columns = table.design.columns
    rows = series.future_rows
    steps = table.grid.to_periods(table.grid.column.values[rows]) - series.last_period - 1
    inputs = {
        name: columns[name].decode_values(columns[name].values[rows]) for name in table.input_names
    }
    return pd.DataFrame(inputs, index=steps)


def locate_rows(table: SeriesTable, frame: pd.DataFrame) -> tuple[pd.DataFrame, Array, np.ndarray]:
    """Return the inputs that `frame` has, and the (rows,) period and series name of each row.

    A period is NaN if the row has no usable time. A name is None if `frame` lacks the keys.
    """
    design = table.design
    known_names = [table.time_name, *table.keys, *table.input_names]
    indices = match_column_names((), known_names, frame.columns.tolist())
    frame = frame.iloc[:, list(indices.values())].set_axis(list(indices), axis=1)
    columns = extract_columns(frame)
    periods = np.full(len(frame), np.nan)
    if table.time_name in indices:
        encoder = design.encoders[table.time_name]
        times = coerce_column(encoder, columns[table.time_name], frame).values
        periods[~np.isnan(times)] = table.grid.to_periods(times[~np.isnan(times)])
    names = np.full(len(frame), None)
    if set(table.keys) <= set(indices):
        names = make_series_labels(columns, table.keys)
    return frame, periods, names


def read_given_values(
    table: SeriesTable, name: str, series: Series, future: object
) -> pd.DataFrame:
    """Return the rows of the keyword `future` for the series `name`, indexed by step from 0.

    Rows are matched by their time if they have one, and otherwise taken in order.
    """
    if not isinstance(future, pd.DataFrame):
        raise checks.make_type_error("future", future, "a DataFrame with a row for each period")
    frame, periods, names = locate_rows(table, future)
    if frame.columns.empty:
        expected = ", ".join([table.time_name, *table.input_names])
        problem = f"has none of the model's columns, which are {expected}."
        raise ParameterError("future", future.columns.tolist(), problem)
    is_own = pd.isna(names) | (names == name)
    steps = periods[is_own] - series.last_period - 1
    if table.time_name not in frame:
        steps = np.arange(len(steps))
    is_valid = (steps >= 0) & (steps < MAX_HORIZON)
    if not is_valid.all():
        problem = (
            f"has a row that is not in the {MAX_HORIZON:,} periods after the last observation."
        )
        raise ParameterError("future", future.index[is_own][~is_valid].tolist()[0], problem)
    return frame[is_own].set_axis(steps.astype(int))


def overlay_values(
    values: pd.DataFrame, sources: list[pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `values` with the non-missing cells of each source in turn, and the mask of those."""
    is_given = pd.DataFrame(False, values.index, values.columns)
    for source in sources:
        if not (values.empty or source.empty):
            given = (
                source[~source.index.duplicated(keep="last")].astype(object).reindex_like(values)
            )
            values = values.astype(object).mask(given.notna(), given).infer_objects()
            is_given |= given.notna()
    return values, is_given


def encode_values(table: SeriesTable, values: pd.DataFrame, terms: Indices) -> Array:
    """Return the (horizon, terms) matrix of the future `values`, or raise `DataError`."""
    if not len(terms):
        return np.zeros((len(values), 0))
    times = table.grid.to_index(np.zeros(len(values), np.int64))
    design = table.design
    encoded = encode_new_rows(design, values.assign(**{table.time_name: times}), design.encoders)
    if not encoded.usable_mask.all():
        step = int(encoded.usable_mask.argmin())
        raise DataError(f"In period {step + 1} of the forecast, {encoded.notes.texts[step]}.")
    with np.errstate(over="ignore", invalid="ignore"):
        x = design.encode_values(encoded.values)[:, terms]
    is_computable = np.abs(x).max(axis=1) < MAX_TERM_MAGNITUDE
    if not is_computable.all():
        step = int(is_computable.argmin())
        raise DataError(
            f"In period {step + 1} of the forecast, a value is too large to compute with."
        )
    return x


def mask_given_terms(table: SeriesTable, is_given: pd.DataFrame, terms: Indices) -> Mask:
    """Return the (horizon, terms) mask of the terms whose inputs are all given."""
    design = table.design
    mask = np.zeros((len(is_given), len(terms)), bool)
    for position, term in enumerate(terms):
        names = resolve_dependencies(design.terms[term].columns, design.columns.row_formulas)
        mask[:, position] = is_given[is_given.columns.intersection(names)].all(axis=1)
    return mask
