"""Rescaling of a column of new rows to the unit of the column that a model was fitted to."""

import numpy as np

from lrdash.readers.import_log import ImportLog
from lrdash.readers.parsing.cell_types import PERCENT_FLAG, CellType
from lrdash.readers.parsing.type_inference import ParsedColumn
from lrdash.readers.table import PERCENT_UNIT, Table

_DURATION_FACTORS = (1, 60, 1 / 60, 1 / 3600)  # between hours, minutes and seconds, in trial order


def match_duration_unit(
    values: np.ndarray, colon_counts: np.ndarray, training: Table, name: str, log: ImportLog
) -> np.ndarray:
    """Rescale durations into the training column's range, since 1:45 may be hours or minutes."""
    # A duration with two colons is already in seconds.
    is_ambiguous = colon_counts == 1 if training.is_duration(name) else colon_counts >= 1
    is_ambiguous &= ~np.isnan(values)
    is_derived = name not in training.frame
    if is_derived or not is_ambiguous.any():
        return values
    low, high = training.frame[name].abs().quantile([0, 1])
    median = np.median(np.abs(values[is_ambiguous]))
    plausible_factors = (
        factor for factor in _DURATION_FACTORS if low / 3 <= factor * median <= 3 * high
    )
    factor = next(plausible_factors, 1)
    if factor != 1:
        log.add_column_note("Times were then put in the unit of the training data", name)
    return np.where(is_ambiguous, values * factor, values)


def match_percent_scale(
    column: ParsedColumn, values: np.ndarray, training: Table, training_name: str, log: ImportLog
) -> np.ndarray:
    """Rescale percentages to match the training column, in which 5% may be 5 or 0.05."""
    if not training.is_percent_scale(training_name):
        has_percent_sign = column.cells.tags[column.index] & PERCENT_FLAG > 0
        if has_percent_sign.any():
            summary = "Percentages were divided by 100, to match the training data"
            log.add_column_note(summary, column.name)
        return np.where(has_percent_sign, values / 100, values)

    has_typed_numbers = column.type_counts[CellType.TYPED_NUMBER] > 0
    if training.units.get(training_name) == PERCENT_UNIT and has_typed_numbers:
        # A workbook stores 5% as 0.05 and its display format is not read, so compare magnitudes.
        low, high = training.frame[training_name].abs().quantile([0.05, 1])
        magnitudes = np.abs(values)
        if np.nanmax(magnitudes) < low <= 100 * np.nanmedian(magnitudes) <= 2 * high:
            summary = "Fractions were multiplied by 100, to match the training data"
            log.add_column_note(summary, column.name)
            return 100 * values
    return values
