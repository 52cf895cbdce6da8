"""Lags and differences for new rows, which look back into the model's own table."""

import numpy as np
import pandas as pd

from lrdash.data.columns import Column, Columns, extract_columns, make_column
from lrdash.data.derivations import Difference, Shift
from lrdash.data.design.coercion import coerce_to_match
from lrdash.data.design.matrix import Design
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.preprocessing.derived_columns import evaluate_formula, evaluate_shift
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.readers.name_matching import match_column_names


def list_lag_sources(design: Design) -> list[str]:
    """Return the table's columns that the model's lags and differences are computed from."""
    formulas = design.columns.derived
    return [
        name for name in resolve_dependencies(design.lag_names, formulas) if name not in formulas
    ]


def add_lagged_inputs(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with each lag or difference that it lacks, and has the columns to compute."""
    formulas = design.columns.derived
    lag_names = design.lag_names
    if not lag_names:
        return frame
    source_names = list_lag_sources(design)
    indices = match_column_names((), [*lag_names, *source_names], frame.columns.tolist())

    def can_compute(name: str) -> bool:
        formula = formulas[name]
        assert isinstance(formula, Shift)
        # A lag's own column is optional, since the earlier rows may all be in the table.
        is_difference = isinstance(formula, Difference)
        names = [formula.time, formula.group, formula.column if is_difference else None]
        required = resolve_dependencies(filter(None, names), formulas)
        return name not in indices and all(item in indices or item in formulas for item in required)

    computed_names = list(filter(can_compute, lag_names))
    if not computed_names:
        return frame
    sources = frame.iloc[:, list(indices.values())].set_axis(list(indices), axis=1)
    by_name = _append_to_table(design, sources.reindex(columns=source_names))
    for name in resolve_dependencies(computed_names, formulas):
        formula = formulas.get(name)
        if isinstance(formula, Shift):
            grid_column = design.raw_columns.by_name.get(
                str(formula.time), by_name[str(formula.time)]
            )
            by_name[name] = evaluate_shift(name, formula, by_name, grid_column)
        elif formula:
            by_name[name] = evaluate_formula(name, formula, by_name)
    first_row = len(design.raw_columns.row_labels)
    return frame.assign(**{name: by_name[name].values[first_row:] for name in computed_names})


def _append_to_table(design: Design, frame: pd.DataFrame) -> dict[str, Column]:
    """Return each column of `frame`, after the same column of the design's unfiltered table."""
    new_columns = extract_columns(frame)
    by_name = {}
    for name, raw_column in new_columns.by_name.items():
        column = design.raw_columns[name]
        new_column = coerce_to_match(column, raw_column, frame)
        levels = tuple(dict.fromkeys(column.levels + new_column.levels))
        values = new_column.values
        if column.kind == "category":
            codes = {level: code for code, level in enumerate(levels)}
            values = ColumnEncoder(name, "category", codes=codes).encode(new_column)
        by_name[name] = make_column(name, column.kind, np.append(column.values, values), levels)
    return Columns(by_name, frame).mask_missing_codes(design.spec.missing_codes).by_name
