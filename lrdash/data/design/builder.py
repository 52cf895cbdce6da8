"""Construction of a `Design` from a table and a `DesignSpec`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from lrdash.data.clusters import count_distinct, encode_periods
from lrdash.data.columns import NUMERIC_KINDS, Column, Columns
from lrdash.data.design.absorption import (
    convert_to_categories,
    fit_effects,
    list_absorbed_columns,
    restore_time_column,
)
from lrdash.data.design.interaction_cells import find_incomplete_interactions
from lrdash.data.design.matrix import Design
from lrdash.data.design.notes import (
    describe_absorbed_terms,
    describe_design,
    describe_empty_cells,
    describe_exclusions,
    describe_filtered_references,
    describe_splines,
)
from lrdash.data.design.terms import make_terms
from lrdash.data.detection import defaults, panels
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.preprocessing.encoders import ColumnEncoder, fit_encoder
from lrdash.data.preprocessing.row_selection import (
    MIN_VALIDATION_GROUPS,
    DroppedRows,
    DropReason,
    check_cluster_count,
    drop_singletons,
    find_dropped_rows,
    split_train_test,
)
from lrdash.data.preprocessing.transforms import prepare_columns
from lrdash.data.spec import WEIGHTING_EXPONENTS, DesignSpec
from lrdash.data.structure import Groups, Structure
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.errors import DataError, ParameterError


class _RowSplit(NamedTuple):
    train_rows: Indices
    test_rows: Indices
    dropped: list[DroppedRows]


class _Features(NamedTuple):
    """The encoder and the (rows,) encoded values of each predictor and season, by name."""

    encoders: dict[str, ColumnEncoder]
    values: dict[str, Array]


def build_design(table: Columns, spec: DesignSpec, prepared: Columns | None = None) -> Design:
    """Select the predictors and the rows, fit the encoders, and create the terms.

    prepared: the result of `prepare_columns(table, spec)`, if the caller already has it.
    """
    columns = prepare_columns(table, spec) if prepared is None else prepared
    _check_column_references(columns, spec)
    target = _get_target_column(columns, spec)
    selection = _select_predictors(columns, spec)
    predictors = list(selection.included)
    structure = selection.structure
    clusters = _encode_clusters(columns, spec, structure)
    absorbed = list_absorbed_columns(spec, predictors, structure)
    if absorbed:
        spec = replace(spec, intercept=True)  # fixed effects span a constant

    # With fixed effects every group needs training rows, so the holdout samples single rows.
    holdout_clusters = None if absorbed and isinstance(structure, Groups) else clusters
    split = _split_rows(table, columns, spec, predictors, structure, holdout_clusters)
    group_column = _find_group_column(columns, spec, structure, split.train_rows)
    train_rows = split.train_rows
    if clusters is not None and not isinstance(structure, str):
        check_cluster_count(structure, clusters[train_rows])

    target_encoder = _fit_target_encoder(target, train_rows, spec)
    feature_names = list(dict.fromkeys([*predictors, *absorbed]))
    source_names = [*feature_names, *spec.seasons]
    categorical_columns = convert_to_categories(columns, absorbed)
    filtered_references = _find_filtered_references(table, columns, spec)
    encoding_spec = spec
    if filtered_references:
        remaining = spec.references.items() - filtered_references.items()
        encoding_spec = replace(spec, references=dict(remaining))
    encoders = {
        name: fit_encoder(categorical_columns[name], train_rows, encoding_spec)
        for name in resolve_dependencies(source_names, columns.row_formulas)
    }
    features = _encode_features(categorical_columns, spec, feature_names, encoders, train_rows)
    _check_feature_references(columns, spec, features)
    split = _drop_unseen_levels(split, features)

    notes = describe_exclusions(selection.excluded)
    notes += describe_filtered_references(filtered_references, encoders)
    terms = make_terms(features.encoders, features.values, spec, train_rows, absorbed)
    y = target_encoder.encode(target)
    weights = compute_weights(columns, spec)
    fixed_effects = None
    if absorbed:
        fixed_effects, is_retained = fit_effects(
            absorbed, features.encoders, features.values, terms, y, weights, train_rows
        )
        notes += describe_absorbed_terms(absorbed, list(compress(terms, ~is_retained)))
        terms = tuple(compress(terms, is_retained))
    source_encoders = {name: encoders[name] for name in source_names}
    notes += describe_design(columns, spec, source_encoders, split.dropped)
    notes += describe_splines(columns, features.encoders, terms)
    incomplete_interactions = tuple(
        find_incomplete_interactions(terms, features.encoders, features.values, train_rows)
    )
    notes += describe_empty_cells(incomplete_interactions)
    # Fixed effects are fitted once, so all folds must then share the imputed values.
    missing_masks = {} if absorbed else _mask_imputed_values(columns, features.encoders, train_rows)

    return Design(
        raw_columns=table,
        columns=restore_time_column(categorical_columns, columns, structure),
        spec=spec,
        predictors=tuple(predictors),
        target=target_encoder,
        input_encoders={
            name: encoder for name, encoder in encoders.items() if name not in columns.row_formulas
        },
        encoders=features.encoders,
        values=features.values,
        terms=terms,
        y=y,
        weights=weights,
        train_rows=train_rows,
        test_rows=split.test_rows,
        dropped=tuple(split.dropped),
        notes=tuple(notes),
        structure=structure,
        clusters=clusters,
        group_column=group_column,
        fixed_effects=fixed_effects,
        incomplete_interactions=incomplete_interactions,
        missing_masks=missing_masks,
    )


def compute_weights(columns: Columns, spec: DesignSpec) -> Array | None:
    """Return the (rows,) weights, or None if unweighted. A non-positive value gives NaN."""
    if spec.weights is None or spec.has_counts:
        return None
    values = columns[spec.weights].values
    return np.where(values > 0, values, np.nan) ** WEIGHTING_EXPONENTS[spec.weighting]


def _check_column_references(columns: Columns, spec: DesignSpec) -> None:
    """Check the keywords that can only name columns of the table."""
    names_by_parameter = {
        "target": [spec.target],
        "predictors": spec.predictors or [],
        "structure": [] if isinstance(spec.structure, str) else [spec.structure.column],
        "weights": [] if spec.weights is None else [spec.weights],
        "log": spec.log,
        "log1p": spec.log1p,
        "selected": spec.selected,
        "absorb": spec.absorb,
        "seasons": list(spec.seasons),
    }
    for parameter, names in names_by_parameter.items():
        for name in names:
            columns.require_column(parameter, name)


def _check_feature_references(columns: Columns, spec: DesignSpec, features: _Features) -> None:
    """Check the keywords that name predictors, or seasons such as "month of date"."""
    # A reference level is ignored for a column that exists but is not a predictor.
    for name in spec.references:
        if name not in features.encoders:
            columns.require_column("references", name)
    names_by_parameter = {
        "powers": list(spec.powers),
        "splines": list(spec.splines),
        "interactions": spec.interactions,
        "pairs": [name for pair in spec.pairs for name in pair],
        "centre": spec.centre,
        "keep": spec.keep,
    }
    for parameter, names in names_by_parameter.items():
        for name in names:
            if name not in features.encoders:
                columns.require_column(parameter, name)
                problem = "is not a predictor. Add it to the predictors."
                raise ParameterError(parameter, name, problem)


def _find_filtered_references(table: Columns, columns: Columns, spec: DesignSpec) -> dict[str, str]:
    """Return those of `spec.references` that `table` has, and that the filter has removed."""
    return {
        name: level
        for name, level in spec.references.items()
        if name in table.by_name
        and level in table[name].levels
        and level not in columns[name].levels
    }


def _get_target_column(columns: Columns, spec: DesignSpec) -> Column:
    target = columns[spec.target]
    if target.kind not in NUMERIC_KINDS:
        problem = f"is a {target.kind} column, but the target must hold numbers or yes/no values."
        raise ParameterError("target", target.name, problem)
    return target


def _select_predictors(columns: Columns, spec: DesignSpec) -> defaults.PredictorSelection:
    if spec.target in (spec.predictors or ()):
        problem = "is the target, so it cannot also be a predictor."
        raise ParameterError("predictors", spec.target, problem)
    if spec.target in spec.absorb:
        raise ParameterError("absorb", spec.target, "is the target, so it cannot be absorbed.")
    selection = defaults.select_predictors(columns, spec)
    if not selection.included and not spec.seasons:
        message = "There is no predictor to use. Add at least one column to the predictors."
        raise DataError(" ".join([message, *describe_exclusions(selection.excluded)]))
    return selection


def _encode_clusters(columns: Columns, spec: DesignSpec, structure: Structure) -> Indices | None:
    """Return the (rows,) group or period codes, or None if the rows are independent."""
    if isinstance(structure, str):
        return None
    if structure.column == spec.target:
        problem = "is the target, so it cannot also define the groups or the time order."
        raise ParameterError("structure", structure.column, problem)
    column = columns[structure.column]
    return column.ranks if isinstance(structure, Groups) else encode_periods(column)


def _find_group_column(
    columns: Columns, spec: DesignSpec, structure: Structure, train_rows: Indices
) -> str | None:
    """Return the column to cluster standard errors by. Time order does not remove a panel's."""
    if isinstance(structure, str):
        return None
    if isinstance(structure, Groups):
        return structure.column
    for column in panels.list_panel_groups(columns, columns[structure.column]):
        group_count = count_distinct(column.ranks[train_rows] + 1)
        if column.name != spec.target and group_count >= MIN_VALIDATION_GROUPS:
            return column.name
    return None


def _split_rows(
    table: Columns,
    columns: Columns,
    spec: DesignSpec,
    predictors: list[str],
    structure: Structure,
    holdout_clusters: Indices | None,
) -> _RowSplit:
    dropped = find_dropped_rows(columns, spec, predictors, structure)
    leave_out_mask = _mask_leave_out_rows(table, columns, spec)
    train_rows, test_rows = split_train_test(
        columns, spec, dropped, leave_out_mask, structure, holdout_clusters
    )
    if spec.absorb:
        train_rows, singletons = drop_singletons(train_rows, columns, spec.absorb)
        dropped += singletons
    if leave_out_mask is not None:  # a row in `leave_out` is not also reported as dropped
        dropped = [
            replace(entry, rows=entry.rows[~leave_out_mask[entry.rows]]) for entry in dropped
        ]
    return _RowSplit(train_rows, test_rows, [entry for entry in dropped if len(entry.rows)])


def _mask_leave_out_rows(table: Columns, columns: Columns, spec: DesignSpec) -> Mask | None:
    if not spec.leave_out:
        return None
    # The labels are checked against the unfiltered table, since `where` may have removed some.
    mask = table.mask_rows(spec.leave_out)
    return columns.row_labels.isin(table.row_labels[mask]) if spec.where else mask


def _fit_target_encoder(target: Column, train_rows: Indices, spec: DesignSpec) -> ColumnEncoder:
    encoder = fit_encoder(target, train_rows, spec)
    if encoder.low == encoder.high:
        problem = "is constant in the rows used. Choose another target."
        raise ParameterError("target", target.name, problem)
    return encoder


def _encode_features(
    columns: Columns,
    spec: DesignSpec,
    predictors: list[str],
    column_encoders: Mapping[str, ColumnEncoder],
    train_rows: Indices,
) -> _Features:
    """Encode the predictors, then extract, fit and encode the seasons."""
    encoders = {name: column_encoders[name] for name in predictors}
    values = {name: encoder.encode(columns[name]) for name, encoder in encoders.items()}
    for date_name, season_names in spec.seasons.items():
        for season_name in season_names:
            column = columns[date_name].extract_season(season_name)
            if column.name in columns.by_name:
                problem = f'would add a column "{column.name}", which already exists. Rename it.'
                raise ParameterError("seasons", date_name, problem)
            encoder = fit_encoder(column, train_rows, spec)
            encoders[column.name] = encoder._replace(season=(date_name, season_name))
            values[column.name] = encoder.encode(column)
    return _Features(encoders, values)


def _drop_unseen_levels(split: _RowSplit, features: _Features) -> _RowSplit:
    """Drop the held-out rows with a level that no training row has."""
    test_rows = split.test_rows
    if not len(test_rows):
        return split
    dropped = list(split.dropped)
    for name, encoder in features.encoders.items():
        if encoder.kind != "category":
            continue
        unseen_mask = np.isnan(features.values[name][test_rows])
        if unseen_mask.any():
            dropped.append(DroppedRows(name, DropReason.UNSEEN_LEVEL, test_rows[unseen_mask]))
            test_rows = test_rows[~unseen_mask]
    return _RowSplit(split.train_rows, test_rows, dropped)


def _mask_imputed_values(
    columns: Columns, encoders: Mapping[str, ColumnEncoder], train_rows: Indices
) -> dict[str, Mask]:
    """Return the (rows,) missing mask of each numeric predictor imputed in a training row."""
    masks = {}
    for name, encoder in encoders.items():
        is_median_imputed = encoder.fill_value is not None and encoder.kind != "category"
        if is_median_imputed and columns[name].missing_count:
            missing_mask = np.isnan(columns[name].values)
            if missing_mask[train_rows].any():
                masks[name] = missing_mask
    return masks
