"""The search for better terms of a design: which rows it uses, and the scale of the target."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lrdash.analysis.search.candidates import (
    CandidatePool,
    apply_log,
    estimate_candidate_columns,
    propose_target_log,
)
from lrdash.analysis.search.changes import Change
from lrdash.analysis.search.forward_selection import (
    MIN_RELATIVE_GAIN,
    MIN_RESIDUAL_DF,
    ForwardSearch,
    SearchStep,
    Trial,
)
from lrdash.analysis.search.validator import SearchValidator
from lrdash.data.design.matrix import Design
from lrdash.utils import memory, progress
from lrdash.utils.arrays import Indices, subsample_rows
from lrdash.utils.lazy import cache_per_instance
from lrdash.utils.threads import single_threaded_blas

MAX_SEARCH_ROWS = 5000
MIN_SAMPLED_GROUPS = 50
MAX_SEARCH_TERMS = 300
MANY_TERMS = 10  # a designed experiment has fewer, and can be searched with few rows
MIN_ROWS_PER_TERM = 4
MIN_LOG_TARGET_GAIN = 4  # in n · log(ratio of mean squared errors)


class SearchResult(NamedTuple):
    """The changes in the order chosen, and the last one's RMSE over that with no change."""

    steps: Sequence[SearchStep] = ()
    rmse_ratio: float = 1.0


def has_few_rows_per_term(design: Design) -> bool:
    """Return whether `design` needs a penalty rather than more terms."""
    term_count = len(design.terms)
    return term_count >= MANY_TERMS and len(design.train_rows) < MIN_ROWS_PER_TERM * term_count


def is_searchable(design: Design) -> bool:
    """Return whether `design` has few enough terms, for its rows, to search from."""
    term_count = len(design.terms)
    residual_df = min(len(design.train_rows), MAX_SEARCH_ROWS) - term_count - 1
    is_small = term_count <= MAX_SEARCH_TERMS and not has_few_rows_per_term(design)
    return is_small and residual_df > MIN_RESIDUAL_DF


@cache_per_instance
@single_threaded_blas
def get_search_result(design: Design) -> SearchResult:
    """Return the changes that improve `design`. They are searched for once per design."""
    if not is_searchable(design):
        return SearchResult()
    searches = _make_searches(design, offers_squares=False)
    plain, *log_searches = searches
    trials = [search.run_search() for search in progress.track_items(searches)]
    if log_searches and _is_log_target_better(searches, trials):
        steps = log_searches[0].list_steps(trials[1].changes)
    else:
        steps = plain.list_steps(trials[0].changes)
    return SearchResult(steps, steps[-1].rmse / plain.compute_rmse(()) if steps else 1.0)


def list_single_changes(design: Design) -> list[Change]:
    """Return the changes that the search would accept as its first step, the best few per field.

    Unlike the search, this also tries a square wherever it tries a spline.
    """
    searches = _make_searches(design, offers_squares=True)
    trials = [search.fit_changes(()) for search in searches]
    changes = searches[0].list_first_changes(trials[0])
    if searches[1:] and _is_log_target_better(searches, trials):
        return [*searches[1].target_changes, *changes]
    return changes


def _sample_rows(design: Design) -> Indices:
    """Return the rows to search. With fixed effects, they form entire groups where possible."""
    rows = design.train_rows
    if design.fixed_effects:
        name = design.absorbed[design.fixed_effects.demeaner.largest_factor]
        max_stride = max(len(design.encoders[name].levels) // MIN_SAMPLED_GROUPS, 1)
        stride = min(math.ceil(len(rows) / MAX_SEARCH_ROWS), max_stride)
        rows = rows[design.values[name][rows] % stride == 0]
    return subsample_rows(rows, MAX_SEARCH_ROWS)


def _make_searches(design: Design, *, offers_squares: bool) -> list[ForwardSearch]:
    """Return the search on the target's own scale and, if it has a log, on that scale too."""
    rows = _sample_rows(design)
    column_count = 2 * estimate_candidate_columns(design) + 8 * len(design.terms)
    memory.reserve_bytes(len(rows) * column_count * design.y.itemsize)
    pool = CandidatePool(design, rows, offers_squares)
    validator = SearchValidator(design, rows, pool)
    searches = [ForwardSearch(pool, validator, design.target, design.y[rows])]
    if target_log := propose_target_log(design):
        encoder = apply_log(design.target, target_log)
        log_y = encoder.transform_values(design.y[rows])
        searches.append(ForwardSearch(pool, validator, encoder, log_y, (target_log,)))
    return searches


def _is_log_target_better(searches: list[ForwardSearch], trials: list[Trial]) -> bool:
    """Compare a trial on the target's own scale with one on the log scale, in that order."""
    validator = searches[0].validator
    plain_losses, log_losses = (
        (search.compute_response_errors(trial) * validator.scored_sqrt_weights) ** 2
        for search, trial in zip(searches, trials, strict=True)
    )
    min_gain = max(MIN_LOG_TARGET_GAIN / len(plain_losses), MIN_RELATIVE_GAIN)
    is_exact = searches[0].is_exact_fit(trials[0])
    return not is_exact and validator.is_improvement(plain_losses, log_losses, min_gain)
