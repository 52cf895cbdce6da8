"""Conversion of a column of new rows to the kind and the labels that it had in training."""

import numpy as np
import pandas as pd

from lrdash.data.columns import (
    Column,
    extract_columns,
    make_category_column,
    make_column,
    parse_local_times,
)
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.readers.booleans import FALSE_LABELS, TRUE_LABELS
from lrdash.utils.formatting import normalize_name

# The labels that are parsed as 1 and 0 in a yes/no column, and in a column of numbers.
_YES_NO_DIGITS = dict.fromkeys(TRUE_LABELS, "1") | dict.fromkeys(FALSE_LABELS, "0")
_TRUE_FALSE_DIGITS = {"true": "1", "false": "0"}


def coerce_column(encoder: ColumnEncoder, column: Column, frame: pd.DataFrame) -> Column:
    """Convert `column` to the encoder's kind, with NaN for the values that cannot be converted.

    Type inference on a few new rows can give another kind than it did on the training table.
    """
    if encoder.kind == "category":
        return _coerce_to_category(encoder, column, frame)
    if column.kind == "category":
        return _parse_levels(encoder, column)
    if (column.kind == "date") != (encoder.kind == "date"):
        return make_column(encoder.name, encoder.kind, np.full(len(frame), np.nan))
    return column


def coerce_to_match(table_column: Column, column: Column, frame: pd.DataFrame) -> Column:
    """Return `coerce_column` for a column of the training table that has no encoder."""
    codes = dict.fromkeys(table_column.levels, 0)  # coercion reads only the keys
    return coerce_column(ColumnEncoder(column.name, table_column.kind, codes=codes), column, frame)


def _coerce_to_category(encoder: ColumnEncoder, column: Column, frame: pd.DataFrame) -> Column:
    name = encoder.name
    if column.kind != "category":  # for example, numeric group identifiers
        converted = column.to_category()
        if set(converted.levels) & set(encoder.codes):
            column = converted
        else:
            # Use pandas' text for the values instead. The frame still has the missing codes.
            column = make_category_column(name, frame[name].mask(np.isnan(column.values)))
    if set(column.levels) <= set(encoder.codes):
        return column
    labels_by_key = {_normalize_label(label): label for label in encoder.codes}
    levels = tuple(_match_label(label, encoder, labels_by_key) for label in column.levels)
    return make_column(name, "category", column.values, levels)


def _normalize_label(label: str) -> str:
    return normalize_name(label).rstrip(".")


def _match_label(label: str, encoder: ColumnEncoder, labels_by_key: dict[str, str]) -> str:
    """Return the training label that matches `label`, or `label` itself if none does."""
    if label in encoder.codes:
        return label
    if match := labels_by_key.get(_normalize_label(label)):
        return match
    # pandas stores integers as floats if any is missing, which turns the label 4 into 4.0.
    return labels_by_key.get(label.removesuffix(".0"), label)


def _parse_levels(encoder: ColumnEncoder, column: Column) -> Column:
    """Parse the labels of a categorical column as dates, numbers or yes/no values."""
    name = encoder.name
    labels = pd.Series(column.levels, dtype="str")
    if encoder.kind == "date":
        parsed = parse_local_times(labels)
    else:
        digits = _YES_NO_DIGITS if encoder.kind == "yes/no" else _TRUE_FALSE_DIGITS
        parsed = pd.to_numeric(labels.map(normalize_name).replace(digits), errors="coerce")
    # A missing value gets index −1, which selects the appended NaN.
    lookup = np.append(extract_columns(parsed.to_frame(name))[name].values, np.nan)
    level_indices = np.nan_to_num(column.values, nan=-1).astype(np.intp)
    return make_column(name, encoder.kind, lookup[level_indices])
