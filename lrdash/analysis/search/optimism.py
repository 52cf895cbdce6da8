"""How much cross-validation understates the error of terms that were chosen on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.search.changes import Change, apply_changes, remove_selected_terms
from lrdash.analysis.search.term_search import MAX_SEARCH_ROWS, get_search_result
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.validated_path import fit_path
from lrdash.data.design.builder import build_design
from lrdash.data.design.matrix import Design
from lrdash.data.spec import DEFAULT_FOLDS
from lrdash.methods.ols import OLS
from lrdash.utils import progress
from lrdash.utils.arrays import Indices
from lrdash.utils.lazy import cache_per_instance
from lrdash.utils.threads import single_threaded_blas

# From this size, most of the scored rows are ones that the search did not sample.
MIN_ROWS_FOR_NO_OPTIMISM = 2 * MAX_SEARCH_ROWS
MAX_ROWS_FOR_DEFAULT_FOLDS = 2000
LARGE_TABLE_FOLDS = 4  # each takes a whole search


def build_changed_design(design: Design, changes: Sequence[Change]) -> Design:
    """Return `design` with `changes`, and with the same training rows."""
    if not changes:
        return design
    spec = apply_changes(design.resolved_spec, changes)
    changed = build_design(design.raw_columns, spec, design.columns)
    return replace(changed, train_rows=design.train_rows, source_design=design)


def get_optimism_factor(folds: Folds) -> float:
    """Return the factor, at least 1, by which to multiply a cross-validated RMSE on `folds`.

    For a search, it compares two cross-validations of least squares: one that repeats the search in
    each training set, and one that reuses the terms found on all rows. It also allows for any fixed
    effects having been fitted on all rows. All methods share the result.
    """
    design = folds.design
    factor = design.fixed_effects.error_inflation if design.fixed_effects else 1.0
    if not design.has_selected_terms or len(design.train_rows) >= MIN_ROWS_FOR_NO_OPTIMISM:
        return factor
    return factor * _measure_optimism(design)


def _get_base_design(selected_design: Design) -> Design:
    """Return `selected_design` without its selected terms.

    The design that it was built from is reused if it matches, since that caches its search result.
    """
    spec = remove_selected_terms(selected_design.resolved_spec)
    source = selected_design.source_design
    if source and source.resolved_spec == spec:
        return source
    return build_design(selected_design.raw_columns, spec, selected_design.columns)


@cache_per_instance
@single_threaded_blas
def _measure_optimism(selected_design: Design) -> float:
    design = _get_base_design(selected_design)
    fixed_design = build_changed_design(design, _list_changes(design))
    is_small = len(design.train_rows) <= MAX_ROWS_FOR_DEFAULT_FOLDS
    fold_count = min(design.spec.folds, DEFAULT_FOLDS if is_small else LARGE_TABLE_FOLDS)
    splits = list(Folds.from_design(fixed_design, fold_count).iter_splits())
    nested_rss = fixed_rss = 0.0
    for training, validation in progress.track_items(splits):
        fold_design = replace(design, train_rows=np.sort(training.rows))
        refitted_design = build_changed_design(fold_design, _list_changes(fold_design))
        nested_rss += _compute_rss(Folds.from_design(refitted_design, 2).all_rows, validation.rows)
        fixed_rss += _compute_rss(training, validation.rows)
    return max(nested_rss / fixed_rss, 1.0) ** 0.5 if fixed_rss else 1.0


def _list_changes(design: Design) -> list[Change]:
    return [step.change for step in get_search_result(design).steps]


def _compute_rss(training: RowSubset, rows: Indices) -> float:
    """Return the unweighted RSS on the response scale at `rows`, of least squares on `training`."""
    design = training.design
    predicted = fit_path(training, ModelSpec(design.spec, OLS())).predict_rows(rows, 0)
    errors = design.target.decode(design.y[rows]) - design.target.decode(predicted)
    return float(errors @ errors)
