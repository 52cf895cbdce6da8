"""Comparison of methods by nested cross-validation on shared folds.

Each tuning value is selected again inside every training set, so that no method is scored on rows
that it was tuned on.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.subsets import RowSubset, join_subsets
from lrdash.analysis.inference.sampling_distribution import compute_critical_value
from lrdash.analysis.models.base import FittedPath
from lrdash.analysis.search.optimism import get_optimism_factor
from lrdash.analysis.validation.sampled import SampledValidation
from lrdash.analysis.validation.scores import (
    MIN_RELATIVE_DIFFERENCE,
    CVScore,
    compute_corrected_t,
    is_significantly_better,
)
from lrdash.analysis.validation.validated_path import ValidatedPath, aggregate_fold_losses, fit_path
from lrdash.data.design.matrix import Design
from lrdash.data.spec import DesignSpec
from lrdash.utils import progress
from lrdash.utils.arrays import Array
from lrdash.utils.errors import DataError, ParameterError
from lrdash.utils.formatting import format_count
from lrdash.utils.threads import single_threaded_blas

BASELINE_NAME = "mean"  # the key of the mean predictor, beside the candidates' names
SELECTED_NAME = "selected"  # the key of the automatically selected model, which has its own terms
SELECTED_TITLE = "Selected model"
SUBSAMPLE_COUNT = 50  # for selection frequencies

MIN_OUTER_FOLDS = 3
MAX_OUTER_FOLDS = 100
FALLBACK_OUTER_FOLDS = 20
INNER_VALIDATION_ROWS = 1_500  # enough to tune a memory-based method, which is costly to score

DECISIVE_RMSE_RATIO = 0.4  # relative to the mean predictor
MAX_RECOMMENDED_RMSE_RATIO = 1.1  # relative to the best method


def limit_nested_folds(spec: DesignSpec, row_count: int) -> DesignSpec:
    """Cap nested cross-validation: use 20 folds if `min(spec.folds, row_count)` exceeds 100.

    Each outer fold is tuned on ten inner folds, so leave-one-out is feasible only for few rows.
    """
    if min(spec.folds, row_count) > MAX_OUTER_FOLDS:
        return replace(spec, folds=FALLBACK_OUTER_FOLDS)
    return spec


@single_threaded_blas
def score_nested(model: FittedModel) -> CVScore:
    """Return the cross-validated error of `model` on the response scale, and its test error.

    If cross-validation selected the tuning value, it is selected again in each training set. The
    error also allows for any search of the terms.
    """
    folds = model.folds
    spec = model.spec
    if spec.is_tuned:
        _check_outer_fold_count(folds)

    def score_fold(path: FittedPath, fold: RowSubset) -> tuple[float, float]:
        index = 0
        if spec.is_tuned:
            max_splits = None
            if path.is_memory_based:
                max_splits = max(INNER_VALIDATION_ROWS // fold.row_count, 2)
            inner_folds = folds.make_inner_folds(path.subset, max_splits)
            index = ValidatedPath(inner_folds, spec, path).curve.select_index(spec.rule)
        return path.compute_response_rss(fold, index), fold.total_weight

    sampled = model.validated_path.sampled_validation
    if sampled:
        fold_losses = _iter_sampled_fold_losses(model, sampled)
    else:
        tuning_values = None if spec.is_tuned else np.array([model.tuning_value])
        fold_losses = model.validated_path.cross_validate(score_fold, tuning_values)

    test_rows = model.design.test_rows
    test_mse = None
    if len(test_rows):
        test_rss = model.fitted_path.compute_rss(test_rows, model.index, response_scale=True)
        test_mse = test_rss / model.design.get_weights(test_rows).sum()
    score = CVScore.from_fold_losses(fold_losses, test_mse, model.nonzero_term_count)
    return replace(score, fold_mse=get_optimism_factor(folds) ** 2 * score.fold_mse)


def _check_outer_fold_count(folds: Folds) -> None:
    fold_count = len(folds.validation_folds)
    if fold_count >= MIN_OUTER_FOLDS:
        return
    requested_count = folds.design.spec.folds
    requirement = f"nested cross-validation needs at least {MIN_OUTER_FOLDS} folds"
    if requested_count < MIN_OUTER_FOLDS:
        problem = f"is not allowed: {requirement}."
    else:
        problem = (
            f"gives only {format_count(fold_count, 'validation fold')}, because the data has too "
            f"few rows, groups or periods, but {requirement}."
        )
    raise ParameterError("folds", requested_count, problem)


def _iter_sampled_fold_losses(
    model: FittedModel, sampled: SampledValidation
) -> Iterator[tuple[float, float]]:
    """Yield each fold's RSS and weight, at the tuning value that the other folds' losses select.

    This approximates nested cross-validation without refitting.
    """
    folds = model.folds.validation_folds
    scored_folds = list(zip(folds, sampled.compute_fold_losses(), strict=True))
    for fold_index, loss in enumerate(sampled.compute_fold_losses(response_scale=True)):
        index = model.index
        if model.spec.is_tuned:
            other_folds = scored_folds[:fold_index] + scored_folds[fold_index + 1 :]
            index = aggregate_fold_losses(other_folds).select_index(model.spec.rule)
        yield loss.rss[index], folds[fold_index].total_weight


@dataclass(frozen=True)
class Recommendation:
    """The outcome of a comparison, in terms of the candidates' names.

    best: the candidate with the lowest error.
    tied: the candidates that are not significantly worse than `best`, including `best`.
    recommended: the candidate to use, or None if none is significantly better than the mean.
    """

    best: str
    tied: tuple[str, ...]
    recommended: str | None


def recommend_method(scores: Mapping[str, CVScore], baseline: CVScore) -> Recommendation:
    """Recommend the candidate with the fewest terms among those that are close to the best.

    A candidate is close if it is within one standard error and 10% of the best RMSE. Among those
    with equally few terms, the first in `scores` is chosen.

    scores: each candidate's score on the same folds, by name.
    baseline: the score of the mean predictor on those folds.
    """
    best = min(scores, key=lambda name: scores[name].mse)
    best_score = scores[best]
    rounding_tolerance = 1e-9 * baseline.rmse  # exact fits differ only by rounding error
    equivalent_rmse = best_score.rmse * (1 + MIN_RELATIVE_DIFFERENCE) + rounding_tolerance
    t_statistics = {
        name: 0 if score.rmse < equivalent_rmse else compute_corrected_t(best_score, score)
        for name, score in scores.items()
    }

    # Any candidate that does worse than a significantly worse one is also counted as worse.
    critical_value = compute_critical_value(len(baseline.fold_mse) - 1, 0.95)
    worse_mses = [scores[name].mse for name in scores if t_statistics[name] >= critical_value]
    cutoff_mse = min(worse_mses, default=np.inf)
    tied = tuple(name for name in scores if scores[name].mse < cutoff_mse)
    if not _is_better_than_baseline(best_score, baseline):
        return Recommendation(best, tied, None)

    def get_complexity(name: str) -> float:
        term_count = scores[name].term_count
        return np.inf if term_count is None else term_count

    max_rmse = MAX_RECOMMENDED_RMSE_RATIO * best_score.rmse + rounding_tolerance
    eligible = [name for name in tied if t_statistics[name] < 1 and scores[name].rmse <= max_rmse]
    return Recommendation(best, tied, min(eligible, key=get_complexity))


def _is_better_than_baseline(score: CVScore, baseline: CVScore) -> bool:
    # With a row or two in each fold, even a very large reduction can fail the test.
    is_mostly_better = np.mean(score.fold_mse < baseline.fold_mse) > 0.5
    is_large = is_mostly_better and score.rmse < DECISIVE_RMSE_RATIO * baseline.rmse
    return bool(is_large) or is_significantly_better(score, baseline)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Methods scored on the same folds, with the mean predictor as a baseline.

    `lrdash.compare` returns this. Its documented members are `scores`, `recommended` and `notes`.
    The others are internal:

    models, cv_scores: the model and the score of each candidate that could be fitted, by name.
    titles: the display title of each candidate and of the baseline, by name.
    baseline: the score of the mean predictor.
    failures: a message for each candidate that could not be fitted.
    """

    models: dict[str, FittedModel]
    cv_scores: dict[str, CVScore]
    titles: dict[str, str]
    baseline: CVScore
    recommendation: Recommendation
    failures: tuple[str, ...]

    @staticmethod
    def from_candidates(
        titles: Mapping[str, str],
        score_candidate: Callable[[str], tuple[FittedModel, CVScore]],
        baseline: CVScore,
        baseline_title: str = "Mean",
    ) -> "Comparison":
        """Fit and score every candidate. Raise `DataError` if none can be fitted.

        titles: the display title of each candidate, by name.
        score_candidate: returns the model and score for a name. If it raises `DataError`, that
            candidate is skipped and listed in `failures`.
        baseline: the score of the mean predictor on the same folds.
        """
        models = {}
        cv_scores = {}
        failures = []
        for name in progress.track_items(titles):
            try:
                models[name], cv_scores[name] = score_candidate(name)
            except DataError as error:
                failures.append(f"{titles[name]} is left out. {error}")
        if not models:
            message = " ".join(failures) or "There is no method to compare. Choose at least one."
            raise DataError(message)
        return Comparison(
            models=models,
            cv_scores=cv_scores,
            titles={**titles, BASELINE_NAME: baseline_title},
            baseline=baseline,
            recommendation=recommend_method(cv_scores, baseline),
            failures=tuple(failures),
        )

    def __repr__(self) -> str:
        outcome = self.recommended or "none beats the mean"
        return f"<Comparison of {len(self.models)} methods: {outcome}>"

    @property
    def design(self) -> Design:
        """The design that all of `method_models` share."""
        return next(iter(self.models.values())).design

    @property
    def method_models(self) -> dict[str, FittedModel]:
        """The models other than the automatically selected one."""
        return {name: model for name, model in self.models.items() if name != SELECTED_NAME}

    @property
    def recommended(self) -> str | None:
        """The title of the method to use, or None if none is significantly better than the mean."""
        name = self.recommendation.recommended
        return None if name is None else self.titles[name]

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each method and one for the "Mean", by increasing error.

        rmse: the cross-validated RMSE, in the target's units.
        std_error: the standard error of "rmse".
        held_out_rmse: the RMSE of the held-out rows, if there are any.
        r2: the cross-validated R².
        terms: the number of nonzero coefficients, which is missing for LWLR.
        """
        null_mse = self._compute_null_mse()
        rows = {}
        for name, score in {**self.cv_scores, BASELINE_NAME: self.baseline}.items():
            row: dict[str, float | None] = {"rmse": score.rmse, "std_error": score.std_error}
            if score.test_mse is not None:
                row["held_out_rmse"] = score.test_mse**0.5
            row["r2"] = 1 - score.mse / null_mse if null_mse else np.nan
            row["terms"] = score.term_count
            rows[self.titles[name]] = row
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table.rename_axis("method").sort_values("rmse")

    @property
    def notes(self) -> tuple[str, ...]:
        """The reason that each skipped method was skipped, then the caveats about each model."""
        notes = list(self.failures)
        for name, model in self.method_models.items():
            notes += [f"{self.titles[name]}: {note}" for note in model.model_notes]
        return tuple(notes)

    def _compute_null_mse(self) -> float:
        """Return the denominator of R²: the target's variance in the rows that are scored."""
        design = self.design
        rows = next(iter(self.models.values())).folds.validation_rows
        y = design.target.decode(design.y[rows])
        return float(np.cov(y, aweights=design.get_weights(rows), ddof=0).item())


def compute_selection_frequencies(model: FittedModel) -> Array:
    """Return the (terms,) fraction of random half-samples in which each term is selected.

    This is stability selection (Meinshausen and Bühlmann, 2010) at the model's tuning value. Each
    half-sample is a seeded choice of folds, whose factors are merged without a pass over the rows.
    """
    design = model.design
    fold_count = 100 if len(design.train_rows) <= 1000 else 20
    subsets = Folds.from_design(design, fold_count).subsets
    half_count = math.ceil(len(subsets) / 2)
    rng = np.random.default_rng(design.spec.seed)
    selection_counts = np.zeros(len(design.terms))
    for _ in progress.track_items(range(SUBSAMPLE_COUNT)):
        fold_indices = rng.permutation(len(subsets))[:half_count]
        half_sample = join_subsets([subsets[index] for index in fold_indices])
        path = fit_path(half_sample, model.spec, np.array([model.tuning_value]))
        selection_counts += path.mask_selected_terms(0)
    return selection_counts / SUBSAMPLE_COUNT
