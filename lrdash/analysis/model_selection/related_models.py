"""Variants of models for one table: on their common rows, or for each level of a category."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrdash.analysis.fitted_model import FittedModel, fit_model
from lrdash.analysis.inference.sampling_distribution import FTest
from lrdash.analysis.spec import ModelSpec
from lrdash.data.columns import Columns
from lrdash.data.design.matrix import Design
from lrdash.data.expressions import IS_NOT_MISSING, Condition
from lrdash.data.preprocessing.row_selection import DropReason
from lrdash.data.spec import DesignSpec
from lrdash.methods.ols import OLS
from lrdash.utils.errors import DataError, ParameterError

MAX_SPLIT_LEVELS = 12
# The condition that the rows which are not dropped satisfy, for each reason.
_RETAINING_COMPARISONS = {
    DropReason.MISSING: (IS_NOT_MISSING, None),
    DropReason.ZERO_WEIGHT: (">", 0),
    DropReason.NON_POSITIVE_LOG: (">", 0),
    DropReason.NON_POSITIVE_LOG1P: (">", -1),
}


def get_resolved_spec(model: FittedModel) -> ModelSpec:
    """Return the spec of `model`, with predictors and a structure that other rows cannot change."""
    return replace(model.spec, design=model.design.resolved_spec)


def list_row_conditions(design: Design) -> tuple[Condition, ...]:
    """Return the conditions that select the rows which `design` can use."""
    dropped = [entry for entry in design.dropped if entry.reason in _RETAINING_COMPARISONS]
    return (
        *design.spec.where,
        *((entry.column, *_RETAINING_COMPARISONS[entry.reason]) for entry in dropped),
    )


def restrict_to_common_rows(
    specs: Sequence[ModelSpec], conditions: Sequence[Condition]
) -> list[ModelSpec]:
    """Return `specs` on the rows that none leaves out, and that meet all their `conditions`."""
    leave_out = [label for spec in specs for label in spec.design.leave_out]
    # A condition can be on a column that only one of the models derives.
    derived = {name: formula for spec in specs for name, formula in spec.design.derived.items()}
    return [
        replace(
            spec,
            design=replace(
                spec.design,
                where=conditions,
                leave_out=leave_out,
                derived=derived | dict(spec.design.derived),
            ),
        )
        for spec in specs
    ]


def list_split_columns(columns: Columns) -> list[str]:
    """Return the columns that a model can be split by: small categories, and two-valued numbers."""
    return [
        name
        for name, column in columns.by_name.items()
        if 1 < len(column.levels) <= MAX_SPLIT_LEVELS
        or (
            column.kind in ("number", "yes/no")
            and column.low < column.high
            and not ((column.values > column.low) & (column.values < column.high)).any()
        )
    ]


def make_level_specs(model: FittedModel, name: str) -> dict[str, ModelSpec]:
    """Return the spec of `model` on each level of column `name`, by a label for the level."""
    design = model.design
    column = design.columns.require_column("by", name)
    if name == design.target.name or name not in list_split_columns(design.columns):
        problem = (
            f"must be a category with 2 to {MAX_SPLIT_LEVELS} levels, other than the target. Cut "
            "a number into bands first."
        )
        raise ParameterError("by", name, problem)
    if design.predictors == (name,):
        raise ParameterError("by", name, "is the only predictor, so no model would be left.")
    base = _drop_predictor(design.resolved_spec, name)
    values = np.unique(column.values[design.train_rows])
    specs = {}
    for value in values[~np.isnan(values)].tolist():
        labels = ("no", "yes") if column.kind == "yes/no" else column.levels
        label = labels[int(value)] if labels else f"{value:.15g}"
        where = [*base.where, (name, "==", label if labels else value)]
        specs[f"{name} = {label}"] = replace(model.spec, design=replace(base, where=where))
    return specs


def _drop_predictor(spec: DesignSpec, name: str) -> DesignSpec:
    """Return `spec` without the terms of column `name`, which can still select rows."""
    return replace(
        spec.drop_columns({name}),
        derived=spec.derived,
        where=spec.where,
        holdout_where=spec.holdout_where,
        missing_codes=spec.missing_codes,
    )


def compare_slopes(model: FittedModel, name: str) -> FTest | None:
    """Test that each predictor's linear slope is the same at every level of column `name`.

    This is the F test of its interactions with `name`, in one least-squares fit to all levels. The
    result is None if that cannot be fitted.
    """
    design = model.design
    base = _drop_predictor(design.resolved_spec, name)
    others = [other for other in base.predictors or () if other not in design.absorbed]
    pooled = replace(
        base,
        predictors=[*(base.predictors or ()), name],
        pairs=[*base.pairs, *((other, name) for other in others)],
        where=[*base.where, (name, IS_NOT_MISSING, None)],
        structure=design.structure,
    )
    method = model.method if isinstance(model.method, OLS) else OLS()
    try:
        inference = fit_model(design.raw_columns, ModelSpec(pooled, method)).require_inference()
    except DataError:
        return None
    terms = [inference.design.terms[index] for index in inference.retained_terms]
    is_tested = [len(term.columns) > 1 and name in term.columns for term in terms]
    contrasts = np.eye(inference.coefficient_count)[inference.term_offset :][is_tested]
    test = inference.distribution.test_contrasts(contrasts)
    return None if np.isnan(test.p_value) else test
