"""Automatic selection of terms and of a method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from lrdash.analysis.fitted_model import FittedModel, fit_model_on_folds
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.search.changes import Change
from lrdash.analysis.search.forward_selection import SearchStep
from lrdash.analysis.search.optimism import build_changed_design
from lrdash.analysis.search.term_search import (
    MANY_TERMS,
    MAX_SEARCH_ROWS,
    get_search_result,
    has_few_rows_per_term,
)
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.scores import is_significantly_better, score_tuning_value
from lrdash.methods.base import Method
from lrdash.methods.lasso import Lasso
from lrdash.methods.ols import OLS
from lrdash.methods.ridge import Ridge
from lrdash.utils.threads import single_threaded_blas

MAX_ROWS_PER_TERM_FOR_PENALTY = 10  # with more rows than this, a penalty gains little
# Over √rows, this is about the standard error of a relative RMSE. A smaller gain is often lost on
# new rows, and is not worth the p-values that a search forfeits.
GAIN_NOISE_SCALE = 0.8
CLEAR_GAIN_MULTIPLE = 8  # of that noise: too large a gain to be due to the search


@dataclass(frozen=True, eq=False)
class Selection:
    """The changes of terms that a search found, in order, and the fit by the selected method."""

    steps: Sequence[SearchStep]
    model: FittedModel


def describe_method_change(method: Method) -> str:
    """Return the selection's last step, or "" if it kept least squares."""
    if not method.is_regularized:
        return ""
    return f"Use {method.title.lower()}, since there are few rows for each term"


@single_threaded_blas
def select_terms_and_method(folds: Folds, spec: ModelSpec) -> Selection:
    """Search from the design of `folds`, using only its training rows.

    spec: supplies the scaling and the selection rule.
    """
    steps = get_search_result(folds.design).steps
    plain_model = fit_best_method(folds, spec, [])
    if not steps:
        return Selection([], plain_model)
    model = fit_best_method(folds, spec, [step.change for step in steps])
    # `cv_rmse` repeats the search in every fold, which is worth its cost only for a small gain.
    noise = GAIN_NOISE_SCALE / math.sqrt(min(len(folds.design.train_rows), MAX_SEARCH_ROWS))
    clear_rmse = math.exp(-CLEAR_GAIN_MULTIPLE * noise) * plain_model.cv_rmse
    if model.fixed_terms_cv_rmse < clear_rmse or model.cv_rmse < (1 - noise) * plain_model.cv_rmse:
        return Selection(steps, model)
    return Selection([], plain_model)


def fit_best_method(folds: Folds, base_spec: ModelSpec, changes: Sequence[Change]) -> FittedModel:
    """Fit with `changes` by least squares or, with few rows per term, with a penalty."""
    needs_penalty = has_few_rows_per_term(folds.design)
    if changes:
        folds = Folds.from_design(build_changed_design(folds.design, changes))
    design = folds.design

    def fit_method(method: Method) -> FittedModel:
        spec = replace(base_spec, design=design.spec, method=method)
        return fit_model_on_folds(folds, spec)

    get_rmse = attrgetter("fixed_terms_cv_rmse")
    term_count = len(design.terms)
    row_count = len(design.train_rows)
    is_determined = term_count < row_count
    has_many_rows = row_count > MAX_ROWS_PER_TERM_FOR_PENALTY * term_count
    if is_determined and (has_many_rows or term_count < MANY_TERMS):
        return fit_method(OLS())
    penalised = min(map(fit_method, (Ridge(), Lasso())), key=get_rmse)
    if not is_determined:
        return penalised
    least_squares = fit_method(OLS())
    if needs_penalty:
        return min(least_squares, penalised, key=get_rmse)
    # A penalty gives up the tests and intervals of least squares, so it must be clearly better.
    penalised_score, least_squares_score = (
        score_tuning_value(model.validated_path, model.tuning_value)
        for model in (penalised, least_squares)
    )
    return (
        penalised
        if is_significantly_better(penalised_score, least_squares_score)
        else least_squares
    )
