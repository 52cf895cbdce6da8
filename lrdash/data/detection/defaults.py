"""The default target and predictors of a table, and detection of suspicious values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import Literal

import numpy as np

from lrdash.data.clusters import has_same_groups
from lrdash.data.columns import NUMERIC_KINDS, Column, Columns
from lrdash.data.detection import candidates, panels, target_leakage
from lrdash.data.detection.structure_detection import detect_structure
from lrdash.data.spec import COUNT_WEIGHTING, MIN_ROWS, DesignSpec
from lrdash.data.structure import Groups, Structure
from lrdash.readers.parsing.category_codes import is_category_code
from lrdash.readers.table import CASE_WEIGHTS_ATTRIBUTE
from lrdash.utils.arrays import compute_group_means, subsample_rows
from lrdash.utils.errors import DataError

MAX_LEVELS = 100
MIN_ABSORBED_GROUPS = 10  # with fewer, an absorbed column is a control, such as a region
# A category is redundant if a numeric column explains this much of its level means' variance.
MIN_REDUNDANT_R_SQUARED = 0.9
MAX_REDUNDANCY_TEST_ROWS = 500
# Non-positive values are reported only if they are at most 3 in number and 1 in 50 rows.
MAX_IMPLAUSIBLE_COUNT = 3
MIN_ROWS_PER_IMPLAUSIBLE_VALUE = 50
STEP_SAMPLE_SIZE = 20  # the smallest distinct values, from which a column's step is estimated

# Typical names of a target, with the more likely pattern first.
_TARGET_NAME_PATTERNS = (
    "y|target|outcome|response|dependent|dv",
    "(sale|selling|house|median) price|label|output|result|yield|salary|wage|charges",
    "(total |net |monthly |weekly |daily )?(sales|revenue|turnover|demand)|units sold",
    "price",
)
_MISSING_CODE_PATTERN = re.compile(r"-9+(\.9+)?|9{3,}(\.9+)?|99\.99|-200|-8{3,}|-7{3,}|-32768")


class ExclusionReason(StrEnum):
    """Why a column is not a default predictor. Each value is displayed to the user."""

    EMPTY = "empty"
    ALL_ONES = "all ones, which is the intercept"
    CONSTANT = "constant"
    MOSTLY_EMPTY = "mostly empty"
    FREE_TEXT = "free text"
    IDENTIFIER = "an identifier"
    CODE = "a code, not a quantity"
    TOO_MANY_LEVELS = f"more than {MAX_LEVELS} categories"
    GROUP_IDENTIFIER = "it labels groups of rows"
    REDUNDANT_CATEGORY = "it only names the values of a number"
    TARGET_COPY = "a copy of the target"
    TARGET_DEPENDENCY = "it goes into the target, or is made from it"
    TOO_FEW_ROWS = "more categories than the rows can fit"
    MISSING_VALUES = "its missing values would drop most rows"
    WEIGHTS = "the weights"
    ABSORBED = "absorbed as fixed effects"


@dataclass(frozen=True)
class PredictorSelection:
    """The predictors in use, the columns excluded by default, and the resulting structure."""

    included: tuple[str, ...]
    excluded: dict[str, ExclusionReason]
    structure: Structure


def find_exclusion_reason(columns: Columns, column: Column) -> ExclusionReason | None:
    """Return why `column` is unsuitable as a predictor of any target, or None if it is suitable."""
    observed_count = len(column.values) - column.missing_count
    if not observed_count:
        return ExclusionReason.EMPTY
    if column.name == columns.frame.attrs.get(CASE_WEIGHTS_ATTRIBUTE):
        return ExclusionReason.WEIGHTS
    if column.low == column.high:
        is_all_ones = column.kind == "number" and column.low == 1
        return ExclusionReason.ALL_ONES if is_all_ones else ExclusionReason.CONSTANT
    if column.missing_count >= observed_count:
        return ExclusionReason.MOSTLY_EMPTY
    if column.low % 1:  # every remaining reason needs integers or labels
        return None
    if candidates.is_group_identifier(column):
        return ExclusionReason.GROUP_IDENTIFIER
    if column.kind == "category":
        level_count = len(column.levels)
        is_mostly_unique = level_count > observed_count / 2 and level_count > 5
        if level_count == observed_count or is_mostly_unique:
            if _is_free_text(column):
                return ExclusionReason.FREE_TEXT
            return ExclusionReason.IDENTIFIER
        return ExclusionReason.TOO_MANY_LEVELS if level_count > MAX_LEVELS else None
    if candidates.is_numeric_code(column):
        return ExclusionReason.CODE
    return ExclusionReason.IDENTIFIER if candidates.is_row_identifier(columns, column) else None


def _is_free_text(column: Column) -> bool:
    """Return whether the first 100 levels average at least three words."""
    return np.mean([level.count(" ") for level in column.levels[:100]]).item() >= 2


def list_target_columns(columns: Columns) -> list[str]:
    """Return the names of the columns whose kind allows them to be the target."""
    return [name for name, column in columns.by_name.items() if column.kind in NUMERIC_KINDS]


def select_default_target(columns: Columns) -> str:
    """Return the numeric column that is named like a target, or else the last measurement."""
    numeric_columns = [columns[name] for name in list_target_columns(columns)]
    varying = [column for column in reversed(numeric_columns) if column.low < column.high]
    if not varying:
        raise DataError(
            "No column holds numbers that vary, so there is nothing to predict. "
            "Check the sheet, the separator, the header row and the column types."
        )
    usable = [
        column
        for column in varying
        if column.kind == "number" and not find_exclusion_reason(columns, column)
    ]
    measurements = _exclude_index_columns(columns, usable)
    if named_target := next(_iter_named_targets(columns, measurements), None):
        return named_target
    return (measurements or usable or varying)[0].name


def _exclude_index_columns(columns: Columns, usable: list[Column]) -> list[Column]:
    """Return the `usable` columns that identify neither a group, a category nor a time."""
    group_columns = candidates.find_group_candidates(columns)
    index_columns = [*group_columns, *candidates.find_time_candidates(columns)]

    def is_index_column(column: Column) -> bool:
        if column in index_columns or candidates.is_calendar_year(column):
            return True
        if is_category_code(column.name, column.values):
            return True
        return candidates.is_time_index(column) and any(
            candidates.is_panel_index(group_column, column) for group_column in group_columns
        )

    return [column for column in usable if not is_index_column(column)]


def list_named_targets(columns: Columns) -> list[str]:
    """Return the varying numeric columns that are named like a target, the most likely first."""
    varying = [column for column in columns.by_name.values() if column.low < column.high]
    return list(
        _iter_named_targets(columns, [column for column in varying if column.kind == "number"])
    )


def _iter_named_targets(columns: Columns, measurements: list[Column]) -> Iterator[str]:
    # A "y" that directly follows "x", and is not the last column, is a coordinate.
    leading_names = [name.lower() for name in columns.by_name][:-1]
    is_y_coordinate = ("x", "y") in pairwise(leading_names)
    for pattern in _TARGET_NAME_PATTERNS:
        for column in measurements:
            if is_y_coordinate and column.name.lower() == "y":
                continue
            if re.fullmatch(pattern, " ".join(candidates.tokenize_name(column.name))):
                yield column.name


def select_predictors(columns: Columns, spec: DesignSpec) -> PredictorSelection:
    """Resolve `spec.predictors=None` and `spec.structure="auto"` from the prepared `columns`.

    The API and the pages both get their defaults here.
    """
    if spec.predictors is not None:
        structure = spec.structure
        if structure == "auto":
            structure = _find_absorbed_structure(columns, spec) or detect_structure(
                columns, spec.target, spec.predictors
            )
        return PredictorSelection(tuple(spec.predictors), {}, structure)
    structure = spec.structure
    if structure == "auto":
        structure = _find_absorbed_structure(columns, spec) or structure
    default = select_default_predictors(
        columns, spec.target, drop_missing=spec.missing == "drop", structure=structure
    )
    excluded = default.excluded | dict.fromkeys(spec.absorb, ExclusionReason.ABSORBED)
    if not spec.intercept:
        excluded = {
            name: reason for name, reason in excluded.items() if reason != ExclusionReason.ALL_ONES
        }
    if spec.weights is not None and spec.weighting in ("x", COUNT_WEIGHTING):
        excluded[spec.weights] = ExclusionReason.WEIGHTS
    included = [name for name in columns.by_name if name != spec.target and name not in excluded]
    return PredictorSelection(tuple(included), excluded, default.structure)


def _find_absorbed_structure(columns: Columns, spec: DesignSpec) -> Groups | None:
    """Return the grouping by the first absorbed column that has many levels and is not a time."""
    for name in spec.absorb:
        column = columns[name]
        is_time = panels.is_period_column(column) or candidates.is_subperiod(column)
        if not is_time and column.ranks.max() + 1 >= MIN_ABSORBED_GROUPS:
            return Groups(name)
    return None


def select_default_predictors(
    columns: Columns,
    target: str,
    drop_missing: bool = True,
    structure: Structure | Literal["auto"] = "auto",
) -> PredictorSelection:
    """Select every column that is suitable as a predictor of `target`.

    drop_missing: whether rows with a missing predictor are dropped. If so, columns that would
        drop too many rows are excluded.
    structure: "auto" detects it from the selected predictors.
    """
    others = [column for name, column in columns.by_name.items() if name != target]
    excluded = _find_unsuitable_columns(columns, target, others)

    def list_remaining_columns() -> list[Column]:
        return [column for column in others if column.name not in excluded]

    def exclude_columns(names: list[str], reason: ExclusionReason) -> None:
        excluded.update(dict.fromkeys(names, reason))

    remaining = list_remaining_columns()
    copies = target_leakage.find_target_copies(columns[target], remaining)
    if len(copies) < len(remaining):  # keep them if nothing else remains
        exclude_columns(copies, ExclusionReason.TARGET_COPY)

    redundant = list(_find_redundant_categories(columns[target], list_remaining_columns()))
    exclude_columns(redundant, ExclusionReason.REDUNDANT_CATEGORY)

    if not list_remaining_columns():  # a poor predictor is better than none
        for column in others:
            if column.kind != "category" and column.low < column.high:
                del excluded[column.name]

    row_count = len(columns[target].values) - columns[target].missing_count
    if drop_missing:
        incomplete, row_count = _find_costly_incomplete_columns(
            columns[target], list_remaining_columns()
        )
        exclude_columns(incomplete, ExclusionReason.MISSING_VALUES)

    oversized = _find_oversized_categories(list_remaining_columns(), row_count)
    exclude_columns(oversized, ExclusionReason.TOO_FEW_ROWS)

    remaining = list_remaining_columns()
    if structure == "auto":
        structure = detect_structure(columns, target, [column.name for column in remaining])
    identifiers = _find_group_identifiers(columns, structure, remaining)
    if len(identifiers) < len(remaining):  # keep them if nothing else remains
        exclude_columns(identifiers, ExclusionReason.GROUP_IDENTIFIER)

    included = tuple(column.name for column in list_remaining_columns())
    return PredictorSelection(included, excluded, structure)


def _find_unsuitable_columns(
    columns: Columns, target: str, others: list[Column]
) -> dict[str, ExclusionReason]:
    """Return the columns that are unsuitable by themselves, or share a formula with `target`."""
    reasons = {}
    for column in others:
        if reason := find_exclusion_reason(columns, column):
            reasons[column.name] = reason
    for name in target_leakage.find_formula_dependencies(columns, target):
        reasons[name] = ExclusionReason.TARGET_DEPENDENCY
    return reasons


def _find_redundant_categories(target: Column, predictors: list[Column]) -> Iterator[str]:
    """Yield the categories that only label the values of a numeric predictor.

    An example is a calibration standard's name beside its concentration. The levels correspond one
    to one with the numbers, and the target's level means are nearly linear in them.
    """
    complete = [column for column in predictors if not column.missing_count]
    numeric_columns = [column for column in complete if column.kind == "number"]
    categories = [column for column in complete if len(column.levels) > 2]
    if not numeric_columns or not categories:
        return
    rows = subsample_rows(np.flatnonzero(~np.isnan(target.values)), MAX_REDUNDANCY_TEST_ROWS)
    x = np.array([column.values[rows] for column in numeric_columns])
    y = target.values[rows]
    for category in categories:
        _, first_rows, codes = np.unique(
            category.values[rows], return_index=True, return_inverse=True
        )
        level_means = compute_group_means(codes, y)[codes]
        is_constant_within_levels = (x == x[:, first_rows[codes]]).all(axis=1)
        for values in x[is_constant_within_levels]:
            is_one_to_one = len(np.unique(values)) == len(first_rows)
            if not is_one_to_one or len(first_rows) <= 2 or not np.ptp(level_means):
                continue
            if np.corrcoef(values, level_means)[0, 1] ** 2 > MIN_REDUNDANT_R_SQUARED:
                yield category.name


def _find_costly_incomplete_columns(
    target: Column, predictors: list[Column]
) -> tuple[list[str], int]:
    """Return the predictors that would drop too many rows, and the row count without them.

    Predictors are accepted greedily, from the most complete, while over half of the rows remain.
    """
    incomplete = [column for column in predictors if column.missing_count]
    complete_mask = ~np.isnan(target.values)
    half_row_count = complete_mask.sum() / 2
    # If every predictor is incomplete, accept the first that leaves enough rows for a fit.
    needs_predictor = len(incomplete) == len(predictors)
    rejected = []
    for column in sorted(incomplete, key=lambda column: column.missing_count):
        narrowed_mask = complete_mask & ~np.isnan(column.values)
        row_count = narrowed_mask.sum()
        if row_count > half_row_count or (needs_predictor and row_count >= MIN_ROWS):
            complete_mask = narrowed_mask
            needs_predictor = False
        else:
            rejected.append(column.name)
    return rejected, int(complete_mask.sum())


def _find_oversized_categories(predictors: list[Column], row_count: int) -> list[str]:
    """Return the largest categories, whose removal leaves one residual degree of freedom.

    The list is empty if no removal is needed, or if none achieves that.
    """
    widths = {
        column.name: len(column.levels) - 1 for column in predictors if len(column.levels) > 2
    }
    widest_first = sorted(widths, key=lambda name: -widths[name])
    total_term_count = sum(widths.values()) + len(predictors) - len(widths)
    # Element k is the number of terms after removing the k largest categories.
    term_counts = total_term_count - np.cumsum([0, *(widths[name] for name in widest_first)])
    feasible_counts = np.flatnonzero((term_counts > 0) & (term_counts + 1 < row_count))
    return widest_first[: feasible_counts[0]] if len(feasible_counts) else []


def _find_group_identifiers(
    columns: Columns, structure: Structure, predictors: list[Column]
) -> list[str]:
    """Return the predictors that identify the groups of `structure`."""
    if not isinstance(structure, Groups) or structure.column not in columns.by_name:
        return []
    group_column = columns[structure.column]
    return [column.name for column in predictors if has_same_groups(group_column, column)]


def detect_missing_codes(columns: Columns) -> dict[str, float]:
    """Return each column's likely sentinel for a missing value, such as −999, by column name.

    A sentinel is a conventional code that is a column's minimum or maximum, and is separated from
    the other values.
    """
    suspects = [
        (column, code)
        for column in columns.by_name.values()
        if column.kind == "number" and column.low < column.high
        for code in (column.high, column.low)
        if _MISSING_CODE_PATTERN.fullmatch(f"{code:.10g}")
    ]
    confirmed = {column.name: code for column, code in suspects if _is_isolated(column, code)}
    # A file that uses a code in one column probably uses it in the others.
    confirmed_codes = set(confirmed.values())
    return {column.name: code for column, code in suspects if code in confirmed_codes}


def _is_isolated(column: Column, code: float) -> bool:
    """Return whether `code` is far from the other values, or is the only negative one."""
    other_values = column.values[(column.values != code) & ~np.isnan(column.values)]
    distance = np.abs(other_values - code).min()
    return bool(distance > np.ptp(other_values) / 2 > 0 or code < 0 <= other_values.min())


def find_implausible_zeros(columns: Columns, name: str) -> list[int]:
    """Return the row indices of rare non-positive measurements, such as a body weight of 0."""
    column = columns[name]
    if column.kind != "number" or not column.low <= 0 < column.high:
        return []
    non_positive_rows = np.flatnonzero(column.values <= 0)
    max_count = min(MAX_IMPLAUSIBLE_COUNT, len(column.values) / MIN_ROWS_PER_IMPLAUSIBLE_VALUE)
    if len(non_positive_rows) > max_count:
        return []
    positive_values = np.unique(column.values[column.values > 0])
    if len(positive_values) < STEP_SAMPLE_SIZE:
        return []
    # Counts, scores and times are within a few steps of zero, whereas a measurement is not.
    step = np.median(np.diff(positive_values[:STEP_SAMPLE_SIZE]))
    if positive_values[0] < 3 * step:
        return []
    return non_positive_rows.tolist()
