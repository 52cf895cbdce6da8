"""Encoding of new rows with a design's encoders, with a note on each row that has a problem."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrdash.data.columns import Column, Columns, extract_columns
from lrdash.data.design.builder import compute_weights
from lrdash.data.design.coercion import coerce_column, coerce_to_match
from lrdash.data.design.lagged_inputs import add_lagged_inputs
from lrdash.data.design.matrix import Design
from lrdash.data.expressions import (
    format_conditions,
    format_formula,
    get_operand_columns,
    resolve_dependencies,
)
from lrdash.data.preprocessing.derived_columns import evaluate_formula
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.preprocessing.transforms import evaluate_condition
from lrdash.readers.name_matching import match_column_names
from lrdash.readers.table import ColumnKind
from lrdash.utils import checks
from lrdash.utils.arrays import Array, Indices, Mask

MAX_NOTES_PER_ROW = 3  # a row can have a problem in hundreds of columns


class RowNotes:
    """The notes on each row, accumulated from vectorised checks.

    texts: (rows,) strings, each with that row's notes joined by semicolons.
    """

    def __init__(self, row_count: int) -> None:
        self.texts = np.full(row_count, "", dtype=object)
        self._counts = np.zeros(row_count, dtype=np.int32)

    def add_note(self, selection: Mask | Indices, text: str) -> None:
        """Append `text` to the rows in `selection`, which is a (rows,) mask or row indices."""
        rows = np.flatnonzero(selection) if selection.dtype == bool else selection
        previous_counts = self._counts[rows]
        self._counts[rows] += 1
        is_appended = (previous_counts > 0) & (previous_counts < MAX_NOTES_PER_ROW)
        self.texts[rows[previous_counts == 0]] = text
        self.texts[rows[is_appended]] += f"; {text}"
        self.texts[rows[previous_counts == MAX_NOTES_PER_ROW]] += "; and more"


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """New rows on the model's scale.

    values: (rows,) encoded values by predictor name, as `Design.encode_values` takes them.
    usable_mask: the (rows,) mask of the rows that can be predicted.
    weights: (rows,) weights with NaN where unknown, or None if the rows have no weights column.
    """

    values: dict[str, Array]
    usable_mask: Mask
    weights: Array | None
    notes: RowNotes

    def reject_rows(self, selection: Mask | Indices) -> None:
        """Mark as not predictable the rows in `selection`, a (rows,) mask or row indices."""
        self.usable_mask[selection] = False


def encode_new_rows(
    design: Design, frame: pd.DataFrame, unused: Collection[str] = ()
) -> EncodedRows:
    """Encode the rows of `frame` as `design` encoded its training rows.

    unused: the predictors that do not affect the predictions, and so need no extrapolation note.
    """
    frame = _select_input_columns(design, frame)
    raw_columns = extract_columns(frame).mask_missing_codes(design.spec.missing_codes)
    parsed = _parse_inputs(design, raw_columns, frame)
    encoders = _select_direct_encoders(design, parsed)
    encoded = EncodedRows(
        values={},
        usable_mask=np.ones(len(frame), dtype=bool),
        weights=None,
        notes=RowNotes(len(frame)),
    )

    # These steps reject rows.
    for name, encoder in design.input_encoders.items():
        if name not in encoders:
            _reject_unparsed_operand(encoded, encoder, parsed[name], raw_columns[name])
    for name, encoder in encoders.items():
        raw_column = raw_columns.by_name.get(name, parsed[name])  # a derived column has none
        _encode_column(encoded, design, encoder, parsed[name], raw_column)
    _encode_seasons(encoded, design, parsed)
    _reject_unobserved_cells(encoded, design)

    # These steps only annotate the rows that remain.
    for name, encoder in encoders.items():
        _annotate_imputed_values(encoded, parsed[name])
        if name not in unused:
            _annotate_extrapolation(encoded, design, encoder, parsed[name])
    columns = _add_optional_columns(design, raw_columns, frame, parsed)
    _annotate_filtered_rows(encoded, design, columns)

    if design.spec.weights in columns.by_name:
        return replace(encoded, weights=compute_weights(columns, design.spec))
    return encoded


def list_optional_inputs(design: Design) -> dict[str, ColumnKind]:
    """Return the kind of each column that only the weights or the filter need, by name."""
    spec = design.spec
    filter_names = [name for name, _, _ in spec.where]
    names = resolve_dependencies([spec.weights or "", *filter_names], design.columns.row_formulas)
    return {
        name: design.raw_columns[name].kind
        for name in names
        if name in design.raw_columns.by_name and name not in design.input_encoders
    }


def _select_input_columns(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the required and optional columns of `frame`, renamed to the design's names."""
    if not isinstance(frame, pd.DataFrame):
        raise checks.make_type_error("frame", frame, "a DataFrame of new rows")
    frame = add_lagged_inputs(design, frame)
    optional_inputs = list_optional_inputs(design)
    indices = match_column_names(design.input_encoders, optional_inputs, frame.columns.tolist())
    return frame.iloc[:, list(indices.values())].set_axis(list(indices), axis=1)


def _parse_inputs(design: Design, raw_columns: Columns, frame: pd.DataFrame) -> dict[str, Column]:
    """Return the inputs converted to their training kinds, and the predictors' derived columns."""
    parsed = {
        name: coerce_column(encoder, raw_columns[name], frame)
        for name, encoder in design.input_encoders.items()
    }
    formulas = design.columns.row_formulas
    for name in resolve_dependencies([*design.predictors, *design.absorbed], formulas):
        if name in formulas:
            parsed[name] = evaluate_formula(name, formulas[name], parsed)
    return parsed


def _select_direct_encoders(
    design: Design, parsed: Mapping[str, Column]
) -> dict[str, ColumnEncoder]:
    """Return the encoders of the columns that are more than operands of a formula."""
    encoders = design.encoders | design.input_encoders
    return {
        name: encoders[name]
        for name in parsed
        if name in design.encoders or name in design.spec.seasons
    }


def _reject_unparsed_operand(
    encoded: EncodedRows, encoder: ColumnEncoder, column: Column, raw_column: Column
) -> None:
    """Reject values of the wrong kind. A missing operand is handled in the formula's result."""
    unparsed_mask = np.isnan(column.values) & ~np.isnan(raw_column.values)
    encoded.notes.add_note(unparsed_mask, f"{encoder.name} is not a {encoder.kind}")
    encoded.reject_rows(unparsed_mask)


def _encode_column(
    encoded: EncodedRows, design: Design, encoder: ColumnEncoder, column: Column, raw_column: Column
) -> None:
    """Add one column to `encoded.values`, and reject the rows that it cannot encode."""
    name = encoder.name
    encoded.values[name] = encoder.encode(column)
    nan_mask = np.isnan(column.values)
    missing_mask = np.isnan(raw_column.values)
    unparsed_mask = nan_mask & ~missing_mask
    # A missing value may be imputed, but a value of the wrong kind never is.
    rejected_mask = np.isnan(encoded.values[name]) | unparsed_mask
    if not rejected_mask.any():
        return
    encoded.reject_rows(rejected_mask)
    formula = design.columns.row_formulas.get(name)
    missing_note = f"{format_formula(formula)} has no value" if formula else f"{name} is missing"
    encoded.notes.add_note(rejected_mask & missing_mask, missing_note)
    encoded.notes.add_note(unparsed_mask, f"{name} is not a {encoder.kind}")
    bound = "−1" if encoder.log_offset else "zero"
    reason = f"is {bound} or less, so it has no log" if encoder.log else "is an unseen category"
    encoded.notes.add_note(rejected_mask & ~nan_mask, f"{name} {reason}")


def _encode_seasons(encoded: EncodedRows, design: Design, parsed: Mapping[str, Column]) -> None:
    for name, encoder in design.encoders.items():
        if not encoder.season:
            continue
        date_name, season_name = encoder.season
        encoded.values[name] = encoder.encode(parsed[date_name].extract_season(season_name))
        unseen_mask = np.isnan(encoded.values[name])
        encoded.notes.add_note(
            encoded.usable_mask & unseen_mask, f"no training row has this {name}"
        )
        encoded.reject_rows(unseen_mask)


def _reject_unobserved_cells(encoded: EncodedRows, design: Design) -> None:
    """Reject the rows with a pair of interacting levels that no training row has."""
    for interaction in design.incomplete_interactions:
        rows = np.flatnonzero(encoded.usable_mask)
        cells = interaction.locate_cells(encoded.values, rows)
        for cell in np.unique(cells[~interaction.observed_mask.flat[cells]]).tolist():
            cell_rows = rows[cells == cell]
            note = f"no training row has {interaction.describe_cell(cell)}"
            encoded.notes.add_note(cell_rows, note)
            encoded.reject_rows(cell_rows)


def _annotate_imputed_values(encoded: EncodedRows, column: Column) -> None:
    if column.missing_count:
        note = f"{column.name} was missing and is imputed"
        encoded.notes.add_note(encoded.usable_mask & np.isnan(column.values), note)


def _annotate_extrapolation(
    encoded: EncodedRows, design: Design, encoder: ColumnEncoder, column: Column
) -> None:
    if column.low < encoder.low or column.high > encoder.high:
        outside_mask = (column.values < encoder.low) | (column.values > encoder.high)
        training_column = design.columns[encoder.name]
        low = training_column.format_value(encoder.low)
        high = training_column.format_value(encoder.high)
        note = f"extrapolation: {encoder.name} is outside {low} to {high}"
        encoded.notes.add_note(encoded.usable_mask & outside_mask, note)


def _add_optional_columns(
    design: Design, raw_columns: Columns, frame: pd.DataFrame, parsed: Mapping[str, Column]
) -> Columns:
    """Return `parsed` with the optional inputs that are present, and every derivable column."""
    by_name = dict(parsed)
    for name in list_optional_inputs(design):
        if name in raw_columns.by_name:
            by_name[name] = coerce_to_match(design.raw_columns[name], raw_columns[name], frame)
    for name, formula in design.columns.row_formulas.items():
        if name not in by_name and by_name.keys() >= set(get_operand_columns(formula)):
            by_name[name] = evaluate_formula(name, formula, by_name)
    return replace(raw_columns, by_name=by_name)


def _annotate_filtered_rows(encoded: EncodedRows, design: Design, columns: Columns) -> None:
    """Annotate the rows that `spec.where` would have excluded from training."""
    for condition in design.spec.where:
        name, comparison, value = condition
        if name not in columns.by_name:
            continue
        column = columns[name]
        # The condition can name a training level that the new rows lack.
        levels = column.levels + design.raw_columns.by_name.get(name, column).levels
        satisfied_mask = evaluate_condition(replace(column, levels=levels), comparison, value)
        outside_mask = encoded.usable_mask & ~satisfied_mask & ~np.isnan(column.values)
        note = f"outside the filter: {format_conditions([condition])}"
        encoded.notes.add_note(outside_mask, note)
