"""The notes that tell the user how a table was preprocessed into a design."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from lrdash.data.columns import Columns
from lrdash.data.derivations import RowMean
from lrdash.data.design.interaction_cells import InteractionCells
from lrdash.data.design.terms import Term
from lrdash.data.detection.defaults import ExclusionReason
from lrdash.data.expressions import format_conditions, format_definitions
from lrdash.data.preprocessing.derived_columns import take_item_scores
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.preprocessing.row_selection import DroppedRows
from lrdash.data.spec import DesignSpec
from lrdash.readers.parsing.category_codes import is_category_code
from lrdash.utils.formatting import format_count, format_fixed, format_list, format_rows


def describe_exclusions(excluded: dict[str, ExclusionReason]) -> list[str]:
    """Return one note for each reason in `excluded`, which is keyed by column name."""
    names_by_reason = defaultdict(list)
    for name, reason in excluded.items():
        names_by_reason[reason].append(name)
    return [
        f"Left out ({reason}): {format_list(names)}." for reason, names in names_by_reason.items()
    ]


def describe_centring(encoders: Mapping[str, ColumnEncoder]) -> str:
    """Return the subtracted means, as in "41.5 from age and 3.2 from log(income)"."""
    phrases = [
        f"{encoder.origin:.10g} from {encoder.label}"
        for encoder in encoders.values()
        if encoder.origin
    ]
    return format_list(phrases, max_items=14)


def describe_absorbed_terms(factors: Sequence[str], terms: Sequence[Term]) -> list[str]:
    """Return a note on the `terms` that the fixed effects of `factors` determine, if any."""
    if not terms:
        return []
    reason = "being constant within each" if len(factors) == 1 else "which determine it"
    names = format_list(term.name for term in terms)
    return [f"Not estimable beside an effect for each {format_list(factors)}, {reason}: {names}."]


def describe_filtered_references(
    references: Mapping[str, str], encoders: Mapping[str, ColumnEncoder]
) -> list[str]:
    """Return a note for each requested reference level that the filter has removed."""
    return [
        f"The filter removes {name} = {level}, so the reference is {encoders[name].levels[0]}."
        for name, level in references.items()
        if name in encoders
    ]


def describe_empty_cells(interactions: Sequence[InteractionCells]) -> list[str]:
    """Return a note on the pairs of levels that have no training row, if there are any."""
    descriptions = [
        interaction.describe_cell(cell)
        for interaction in interactions
        for cell in np.flatnonzero(~interaction.observed_mask).tolist()
    ]
    if not descriptions:
        return []
    cells_text = format_list(descriptions, max_items=3, conjunction="or")
    return [f"No row has {cells_text}, so such rows cannot be predicted."]


def describe_splines(
    columns: Columns, encoders: Mapping[str, ColumnEncoder], terms: Sequence[Term]
) -> list[str]:
    """Return a note with the knots of each spline, in its column's units."""
    knots_by_name = {
        factor.column: factor.spline.knots
        for term in terms
        for factor in term.factors
        if factor.spline
    }
    notes = []
    for name, knots in knots_by_name.items():
        labels = [columns[name].format_value(knot) for knot in encoders[name].decode(knots)]
        notes.append(
            f"The natural cubic spline of {encoders[name].label} has knots where {name} is "
            f"{format_list(labels, max_items=len(labels))}."
        )
    return notes


def describe_scale_reliability(columns: Columns) -> dict[str, str]:
    """Return a note with Cronbach's α for each scale score, by name."""
    notes = {}
    for name, formula in columns.derived.items():
        if not isinstance(formula, RowMean):
            continue
        scores = take_item_scores(formula, columns.by_name)
        scores = scores[:, ~np.isnan(scores).any(axis=0)]
        if scores.shape[1] < 2 or not np.ptp(scores.sum(axis=0)):
            continue
        covariance = np.cov(scores)
        alpha = (1 - covariance.trace() / covariance.sum()) * len(scores) / (len(scores) - 1)
        notes[name] = (
            f"Cronbach's α of {name} is {format_fixed(alpha, 2)}, in the "
            f"{format_count(scores.shape[1], 'row')} with every item."
        )
        opposed = list(compress(formula.items, covariance.sum(axis=1) < covariance.diagonal()))
        if opposed:
            notes[name] += (
                f" Check the reversal of {format_list(opposed)}: the correlation with the other "
                "items is negative."
            )
    return notes


def describe_design(
    columns: Columns,
    spec: DesignSpec,
    encoders: dict[str, ColumnEncoder],
    dropped: list[DroppedRows],
) -> list[str]:
    """Return one note for each preprocessing step that had an effect.

    encoders: those of the predictors and of the date columns in `spec.seasons`, by name.
    """
    notes = []
    if spec.derived:
        definitions = format_definitions(columns.derived).values()
        notes.append(f"Derived: {format_list(definitions, max_items=20)}.")
        notes += describe_scale_reliability(columns).values()
    single_level_names = [name for name, encoder in encoders.items() if len(encoder.levels) == 1]
    if single_level_names:
        notes.append(f"Only one level in the rows used: {format_list(single_level_names)}.")
    code_names = [
        name
        for name, encoder in encoders.items()
        if encoder.kind == "number" and is_category_code(name, columns[name].values)
    ]
    if code_names:
        notes.append(f"Used as a number, but named like a category: {format_list(code_names)}.")
    if spec.has_counts:
        notes.append(f"Each row stands for the number of observations in {spec.weights}.")
    if spec.where:
        notes.append(f"Only the rows where {format_conditions(spec.where)}.")
    if spec.holdout_where:
        notes.append(f"Held out the rows where {format_conditions(spec.holdout_where)}.")
    notes += _describe_dropped_rows(columns, dropped)
    if spec.leave_out:
        notes.append(f"Left out by choice: {format_rows(spec.leave_out)}.")
    imputed_names = [
        name
        for name, encoder in encoders.items()
        if encoder.fill_value is not None and columns[name].missing_count
    ]
    if imputed_names:
        notes.append(
            f"Imputed the missing values in {format_list(imputed_names)}: numbers with their "
            "median, categories with a level of their own."
        )
    if spec.centre:
        notes.append(f"Centred, by subtracting the mean: {describe_centring(encoders)}.")
    date_names = [name for name, encoder in encoders.items() if encoder.kind == "date"]
    if date_names:
        notes.append(f"Counted in days since 1970-01-01: {format_list(date_names)}.")
    return notes


def _describe_dropped_rows(columns: Columns, dropped: list[DroppedRows]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(entry.reason for entry in dropped):
        entries = [entry for entry in dropped if entry.reason == reason]
        rows = np.unique(np.concatenate([entry.rows for entry in entries]))
        names = format_list([entry.column for entry in entries], conjunction="or")
        notes.append(
            f"Dropped {format_count(len(rows), 'row')} where {names} {reason}: "
            f"{format_rows(columns.row_labels[rows])}."
        )
    return notes
