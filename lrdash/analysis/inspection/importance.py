"""Drop-column importance: the rise in cross-validated error when a predictor is removed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.inspection import marginal_effects
from lrdash.analysis.validation.validated_path import fit_path
from lrdash.data.spec import DEFAULT_FOLDS
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, subsample_rows
from lrdash.utils.threads import single_threaded_blas

MAX_DROPPED_PREDICTORS = 24
MAX_DROPPED_PREDICTORS_IF_COSTLY = 6
COSTLY_REFIT_MULTIPLICATIONS = 5e7
MAX_LOCAL_MULTIPLICATIONS = 1e10  # over all of LWLR's refits
MIN_SCORED_ROWS = 300
RMSE_RESOLUTION = 0.005  # increases are compared in steps of this fraction, and ties go by size


@dataclass(frozen=True, eq=False)
class ImportanceRanking:
    """A model's predictors in order of importance.

    names: the predictors in use, the most important first.
    rmse_increase: the relative increase in RMSE without each predictor. It covers only those that
        were dropped and refitted, and is empty if the fit is exact.
    unused: the predictors whose coefficients a regularized method sets to zero.
    """

    names: list[str]
    rmse_increase: dict[str, float]
    unused: list[str]


@single_threaded_blas
def rank_predictors(model: FittedModel) -> ImportanceRanking:
    """Return the predictors of `model`, ranked by drop-column importance.

    For a linear model, only the predictors with the largest standardised slopes are dropped and
    refitted. The others follow them, in the order of those slopes.
    """
    slope_sums = {
        name: _sum_standardised_slopes(model, name)
        for name in marginal_effects.list_effect_predictors(model.design)
    }
    unused = []
    if model.method.is_regularized:
        unused = [name for name, total in slope_sums.items() if not total]
    names = sorted(slope_sums.keys() - set(unused), key=lambda name: (-slope_sums[name], name))

    factor_row_count, factor_column_count = model.folds.all_rows.factor.shape
    is_costly = factor_row_count**2 * factor_column_count > COSTLY_REFIT_MULTIPLICATIONS
    dropped_count = MAX_DROPPED_PREDICTORS_IF_COSTLY if is_costly else MAX_DROPPED_PREDICTORS
    if model.fitted_path.is_memory_based:  # a slope says nothing of a purely curved effect
        dropped_count = len(names)
    dropped_names = names[:dropped_count]
    rss = _cross_validate_without_predictors(model, dropped_names)
    full_rss = rss[0]
    reduced_rss = rss[1:]

    rmse_increase = {}
    sort_keys = reduced_rss
    is_exact_fit = full_rss <= 1e-20 * rss.max()  # an increase relative to zero is undefined
    if not is_exact_fit:
        increases = np.sqrt(reduced_rss / full_rss) - 1
        rmse_increase = dict(zip(dropped_names, increases.tolist(), strict=True))
        sort_keys = np.floor(np.log1p(increases.clip(0)) / RMSE_RESOLUTION)
    ranked_names = [dropped_names[index] for index in np.argsort(-sort_keys, kind="stable")]
    return ImportanceRanking(ranked_names + names[dropped_count:], rmse_increase, unused)


def _sum_standardised_slopes(model: FittedModel, name: str) -> float:
    """Return Σ |slope| · SD over the terms of predictor `name`: a cheap proxy for importance."""
    path = model.fitted_path
    term_indices = model.design.term_indices[name]
    slopes = path.get_global_slopes(model.index)
    return float(np.abs(slopes[term_indices]) @ path.scaling.sd[term_indices])


def _cross_validate_without_predictors(model: FittedModel, names: list[str]) -> Array:
    """Return the (1 + len(names),) out-of-fold RSS with all predictors, then without each one.

    Each refit keeps the model's tuning value. Dropping a predictor also drops its interactions.
    """
    folds = model.folds
    if len(folds.validation_folds) > 2 * DEFAULT_FOLDS:
        folds = folds.make_inner_folds(folds.all_rows)  # merges them into the default count
    excluded_term_lists = [[], *(model.design.term_indices[name] for name in names)]
    tuning_values = np.array([model.tuning_value])
    rss = np.zeros(len(excluded_term_lists))
    for training, validation, rows in _iter_scored_splits(model, folds, len(excluded_term_lists)):
        for index, excluded_terms in enumerate(progress.track_items(excluded_term_lists)):
            path = fit_path(training, model.spec, tuning_values, excluded_terms)
            rss[index] += (
                path.compute_loss(validation).rss[0]
                if rows is None
                else path.compute_ranking_rss(rows)
            )
    return rss


def _iter_scored_splits(
    model: FittedModel, folds: Folds, refit_count: int
) -> Iterator[tuple[RowSubset, RowSubset, Indices | None]]:
    """Yield the splits to score, each with a sample of its validation rows, or None for all.

    Every refit of LWLR takes a pass over the training rows for each scored row, so a large table
    gets a sample, from as few of the last splits as hold it.
    """
    design = model.design
    row_count = len(design.train_rows)
    row_cost = refit_count * row_count * (len(design.terms) + 2) ** 2 / 2
    sample_size = max(int(MAX_LOCAL_MULTIPLICATIONS / row_cost), MIN_SCORED_ROWS)
    if not model.fitted_path.is_memory_based or len(design.terms) == 1 or sample_size >= row_count:
        yield from ((*split, None) for split in folds.iter_splits())
        return
    fold_count = len(folds.validation_folds)
    split_count = math.ceil(sample_size / folds.validation_folds[-1].row_count)
    for training, validation in islice(folds.iter_splits(), max(fold_count - split_count, 0), None):
        yield training, validation, subsample_rows(validation.rows, sample_size // split_count + 1)
