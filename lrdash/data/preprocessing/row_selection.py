"""The partition of a table's rows into training, held-out and dropped rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from lrdash.data.clusters import count_distinct
from lrdash.data.columns import NUMERIC_KINDS, Column, Columns
from lrdash.data.expressions import format_conditions
from lrdash.data.preprocessing.transforms import evaluate_conditions
from lrdash.data.spec import MIN_ROWS, DesignSpec
from lrdash.data.structure import Groups, Structure, Time
from lrdash.utils import limits
from lrdash.utils.arrays import Indices, Mask
from lrdash.utils.errors import ParameterError, TooFewRowsError, TooFewRowsParameterError
from lrdash.utils.formatting import format_count

MIN_VALIDATION_GROUPS = 3
MIN_VALIDATION_PERIODS = 6
# The range allowed for the largest value in the weights column.
MIN_WEIGHT_SCALE = 1e-40
MAX_WEIGHT_SCALE = 1e40
# A log drops the rows with non-positive values, unless they exceed this fraction.
MAX_NON_POSITIVE_FRACTION = 0.5
MAX_REPORTED_REASONS = 3


class DropReason(StrEnum):
    """Why a row is dropped. Each value is displayed after a column's name."""

    MISSING = "is missing"
    ZERO_WEIGHT = "is zero and so gives no weight"
    NON_POSITIVE_LOG = "is zero or less and so has no log"
    NON_POSITIVE_LOG1P = "is −1 or less and so has no log(1 + x)"
    SINGLETON = "has only one row in its group, which its fixed effect would fit exactly"
    UNSEEN_LEVEL = "has a level found only in held-out rows"


@dataclass(frozen=True)
class DroppedRows:
    """The indices of the rows dropped for one column and one reason. A row can be in several."""

    column: str
    reason: DropReason
    rows: Indices


def find_dropped_rows(
    columns: Columns, spec: DesignSpec, predictors: list[str], structure: Structure
) -> list[DroppedRows]:
    """Return the rows with a zero weight, a missing required value or an undefined log."""
    required_names = [spec.target, *spec.absorb]
    if spec.missing == "drop":
        required_names += [*predictors, *spec.seasons]
    if not isinstance(structure, str):
        required_names.append(structure.column)

    masks: list[tuple[str, DropReason, Mask]] = []
    if spec.weights is not None:
        weights = columns[spec.weights]
        _check_weights(weights)
        required_names.append(weights.name)
        masks.append((weights.name, DropReason.ZERO_WEIGHT, weights.values == 0))
    for name in dict.fromkeys(required_names):
        if columns[name].missing_count:
            masks.append((name, DropReason.MISSING, np.isnan(columns[name].values)))
    for name in spec.log:
        if name in spec.log1p:
            raise ParameterError("log1p", name, "is in log too. Remove it from one of them.")
    for name, offset in spec.log_offsets.items():
        parameter = "log1p" if offset else "log"
        if name != spec.target and name not in predictors:
            problem = "is neither the target nor a predictor. Add it to the predictors."
            raise ParameterError(parameter, name, problem)
        reason = DropReason.NON_POSITIVE_LOG1P if offset else DropReason.NON_POSITIVE_LOG
        masks.append((name, reason, _mask_undefined_logs(parameter, columns[name], offset)))
    return [
        DroppedRows(name, reason, np.flatnonzero(mask))
        for name, reason, mask in masks
        if mask.any()
    ]


def _check_weights(column: Column) -> None:
    if column.kind not in NUMERIC_KINDS:
        problem = f"is a {column.kind} column, but weights must be non-negative numbers."
    elif column.low < 0:
        problem = f"has a minimum of {column.low:g}, but weights must be non-negative numbers."
    elif column.high > MAX_WEIGHT_SCALE or 0 < column.high < MIN_WEIGHT_SCALE:
        problem = (
            f"has a maximum of {column.high:g}, which is too extreme for weights. Change its units "
            f"so that the maximum is between {MIN_WEIGHT_SCALE:g} and {MAX_WEIGHT_SCALE:g}."
        )
    else:
        return
    raise ParameterError("weights", column.name, problem)


def _check_counts(column: Column) -> None:
    fractional = column.values[column.values % 1 > 0]
    if len(fractional):
        problem = (
            f"has the value {fractional[0]:g}, but a count must be an integer. Round the column, "
            "or use it as ordinary weights."
        )
        raise ParameterError("weights", column.name, problem)
    # The narrowest model has a column for the intercept, a term and the target.
    limits.CELLS.check_amount(
        3 * int(np.nansum(column.values)),
        f"With each row counted {column.name} times, the data would have",
        "Use the column as ordinary weights, which give the same estimates.",
    )


def repeat_rows(rows: Indices, columns: Columns, spec: DesignSpec) -> Indices:
    """Return `rows` with each listed once per observation that it stands for."""
    if not spec.has_counts:
        return rows
    if spec.weights == spec.target:
        problem = "is the target, so it cannot also count the rows. Choose another target."
        raise ParameterError("weights", spec.weights, problem)
    counts = columns[str(spec.weights)]
    _check_weights(counts)
    _check_counts(counts)
    return np.repeat(rows, np.nan_to_num(counts.values[rows]).astype(np.intp))


def drop_singletons(
    train_rows: Indices, columns: Columns, names: Sequence[str]
) -> tuple[Indices, list[DroppedRows]]:
    """Drop the rows that are alone in their level of one of `names`, until none is."""
    singletons: dict[str, list[Indices]] = {}
    previous_count = None
    while len(train_rows) != previous_count:
        previous_count = len(train_rows)
        for name in names:
            codes = columns[name].ranks[train_rows]
            is_singleton_level = np.bincount(codes) == 1
            if is_singleton_level.any():
                is_singleton = is_singleton_level[codes]
                singletons.setdefault(name, []).append(train_rows[is_singleton])
                train_rows = train_rows[~is_singleton]
    if len(train_rows) < MIN_ROWS:
        problem = "has a different value in nearly every row. Absorb a column that names groups."
        raise TooFewRowsParameterError("absorb", next(iter(singletons)), problem)
    return train_rows, [
        DroppedRows(name, DropReason.SINGLETON, np.sort(np.concatenate(parts)))
        for name, parts in singletons.items()
    ]


def _mask_undefined_logs(parameter: str, column: Column, offset: int) -> Mask:
    """Return the (rows,) mask where log(offset + x) is undefined, or raise if most rows are."""
    bound = "−1" if offset else "zero"
    if column.kind != "number":
        problem = f"is a {column.kind} column, but a log needs numbers above {bound}."
        raise ParameterError(parameter, column.name, problem)
    mask = column.values <= -offset
    if np.mean(mask) > MAX_NON_POSITIVE_FRACTION:
        problem = (
            f"is {bound} or {'less' if offset else 'negative'} in {mask.sum():,} of "
            f"{len(column.values):,} rows, but a log needs numbers above {bound}."
        )
        raise ParameterError(parameter, column.name, problem)
    return mask


def check_cluster_count(structure: Groups | Time, clusters: Indices) -> None:
    """Raise `TooFewRowsError` if there are too few groups or periods to cross-validate.

    clusters: the group or period code of each training row.
    """
    if isinstance(structure, Time):
        min_count = MIN_VALIDATION_PERIODS
        noun = "period"
    else:
        min_count = MIN_VALIDATION_GROUPS
        noun = "group"
    cluster_count = count_distinct(clusters)
    if cluster_count < min_count:
        problem = (
            f"has {format_count(cluster_count, noun)} in the rows used, but validation by {noun} "
            f"needs at least {min_count}. Treat the rows as independent, or choose another column."
        )
        raise TooFewRowsParameterError("structure", structure.column, problem)


def split_train_test(
    columns: Columns,
    spec: DesignSpec,
    dropped: list[DroppedRows],
    leave_out_mask: Mask | None,
    structure: Structure,
    clusters: Indices | None,
) -> tuple[Indices, Indices]:
    """Return the indices of the training rows and of the held-out rows.

    With count weights, an index is repeated for each observation.

    leave_out_mask: the (rows,) mask of `spec.leave_out`, or None if that is empty.
    clusters: the (rows,) group or period codes, which `spec.holdout` does not split. With None, it
        samples individual rows.
    """
    row_count = len(columns.row_labels)
    usable_mask = np.ones(row_count, dtype=bool)
    for entry in dropped:
        usable_mask[entry.rows] = False
    # The holdout is sampled before `leave_out` applies, so leaving out a row reassigns no other.
    test_mask = np.zeros(row_count, dtype=bool)
    if spec.holdout_where:
        test_mask = _evaluate_holdout_conditions(columns, spec, usable_mask)
    elif spec.holdout and usable_mask.any():
        test_mask[_sample_holdout(np.flatnonzero(usable_mask), spec, structure, clusters)] = True
    if leave_out_mask is not None:
        usable_mask &= ~leave_out_mask
    train_mask = usable_mask & ~test_mask
    train_rows = columns.row_indices if train_mask.all() else np.flatnonzero(train_mask)
    train_rows = repeat_rows(train_rows, columns, spec)
    if len(train_rows) < MIN_ROWS:
        raise _make_too_few_rows_error(len(train_rows), row_count, dropped)
    return train_rows, repeat_rows(np.flatnonzero(usable_mask & test_mask), columns, spec)


def _sample_holdout(
    rows: Indices, spec: DesignSpec, structure: Structure, clusters: Indices | None
) -> Indices:
    """Return about `spec.holdout` of `rows`: the latest periods, or random groups or rows."""
    rng = np.random.default_rng([spec.seed, 1])
    requested_count = max(round(spec.holdout * len(rows)), 1)
    if clusters is None:
        return rng.permutation(rows)[:requested_count]
    cluster_sizes = np.bincount(clusters[rows])
    order = np.flatnonzero(cluster_sizes)
    order = order[::-1] if isinstance(structure, Time) else rng.permutation(order)
    cluster_count = int(np.abs(cluster_sizes[order].cumsum() - requested_count).argmin()) + 1
    return rows[np.isin(clusters[rows], order[:cluster_count])]


def _evaluate_holdout_conditions(columns: Columns, spec: DesignSpec, usable_mask: Mask) -> Mask:
    if spec.holdout:
        problem = "cannot be combined with holdout_where. Give only one of them."
        raise ParameterError("holdout", spec.holdout, problem)
    test_mask = evaluate_conditions(columns, spec.holdout_where, "holdout_where") & usable_mask
    usable_count = usable_mask.sum()
    test_count = test_mask.sum()
    # If too few rows are usable in the first place, the caller reports that instead.
    if usable_count >= MIN_ROWS and not 0 < test_count <= usable_count - MIN_ROWS:
        problem = (
            f"matches {test_count:,} of the {usable_count:,} rows in use. It must match at least "
            f"one, and leave at least {MIN_ROWS} for training."
        )
        conditions_text = format_conditions(spec.holdout_where)
        raise TooFewRowsParameterError("holdout_where", conditions_text, problem)
    return test_mask


def _make_too_few_rows_error(
    train_count: int, row_count: int, dropped: list[DroppedRows]
) -> TooFewRowsError:
    sentences = [
        f"A fit needs at least {MIN_ROWS} rows, and {train_count} of {row_count:,} can be used."
    ]
    largest_first = sorted(dropped, key=lambda entry: -len(entry.rows))
    for entry in largest_first[:MAX_REPORTED_REASONS]:
        sentences.append(
            f"{entry.column} {entry.reason} in {format_count(len(entry.rows), 'row')}."
        )
    sentences.append("Remove such columns, or fill in missing values." if dropped else "Add rows.")
    return TooFewRowsError(" ".join(sentences))
