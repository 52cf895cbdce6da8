"""The steps of `build_design` that choose the absorbed columns and fit their fixed effects."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrdash.data.columns import Columns
from lrdash.data.design.fixed_effects import Demeaner, FixedEffects, fit_fixed_effects
from lrdash.data.design.terms import Term, evaluate_terms
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.spec import DesignSpec
from lrdash.data.structure import Groups, Structure, Time
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.errors import ParameterError


def list_absorbed_columns(
    spec: DesignSpec, predictors: list[str], structure: Structure
) -> tuple[str, ...]:
    """Return `spec.absorb`, after the group column if that is one of several predictors."""
    names = list(spec.absorb)
    if isinstance(structure, Groups) and structure.column in predictors and len(predictors) > 1:
        names.insert(0, structure.column)
    return tuple(dict.fromkeys(names))


def convert_to_categories(columns: Columns, names: tuple[str, ...]) -> Columns:
    """Return `columns` with `names` as level codes, which a yes/no column has already."""
    converted = {
        name: columns[name].to_category() for name in names if columns[name].kind != "yes/no"
    }
    return replace(columns, by_name=columns.by_name | converted) if converted else columns


def restore_time_column(converted: Columns, columns: Columns, structure: Structure) -> Columns:
    """Return `converted` with its time column as in `columns`, since a category has no order."""
    if converted is columns or not isinstance(structure, Time):
        return converted
    return replace(
        converted, by_name=converted.by_name | {structure.column: columns[structure.column]}
    )


def fit_effects(
    absorbed: tuple[str, ...],
    encoders: Mapping[str, ColumnEncoder],
    values: Mapping[str, Array],
    terms: tuple[Term, ...],
    y: Array,
    weights: Array | None,
    rows: Indices,
) -> tuple[FixedEffects, Mask]:
    """Return the fixed effects in the training `rows`, and the mask of the other terms."""

    def evaluate_term(index: int) -> Array:
        return evaluate_terms((terms[index],), values, rows, np.empty((1, len(rows))))[0]

    for name in absorbed:
        if encoders[name].low == encoders[name].high:
            raise ParameterError("absorb", name, "is constant in the rows used. Remove it.")
    codes = [values[name][rows].astype(np.intp) for name in absorbed]
    demeaner = Demeaner(codes, None if weights is None else weights[rows])
    return fit_fixed_effects(absorbed, demeaner, y[rows], evaluate_term, len(terms))
