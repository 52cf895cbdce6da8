"""Forward selection of logs, splines, seasons and interactions for a least-squares fit.

Each step screens every candidate by its partial F test, and refits the best few. One is accepted
if it also lowers the validation error by more than that reduction's standard error. The validation
is leave-one-out for independent rows, and otherwise by groups or forward in time. No result depends
on the design's seed.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lrdash.analysis.search.candidates import CandidatePool
from lrdash.analysis.search.changes import Change, append_change
from lrdash.analysis.search.validator import RANK_TOLERANCE, SearchValidator, compute_row_basis
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, Mask

MAX_STEPS = 25
MIN_RESIDUAL_DF = 4
# The chance that the first step changes a linear model. Step k multiplies it by k, as Benjamini and
# Hochberg's procedure does.
ALPHA = 0.05
# A suggestion's RMSE is not corrected for the search, and one chance pattern can give several.
SUGGESTION_ALPHA = 0.005
MIN_RELATIVE_GAIN = 0.005  # in mean squared error
REFIT_BATCH_SIZE = 3
MAX_REFITS_PER_STEP = 9
# In a small table, one missing term can inflate the residuals enough to mask the others.
MAX_JOINT_SEARCH_ROWS = 100
MAX_JOINT_CHANGES = 4
EXACT_FIT_RATIO = 1e-14  # of the RSS to the total sum of squares


class SearchStep(NamedTuple):
    """A change, and the validation RMSE on the response scale with it and all earlier ones."""

    change: Change
    rmse: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A least-squares fit with some changes. Residuals are multiplied by √weight.

    basis: (rank, rows), orthonormal.
    validation_residuals: those of the scored rows.
    """

    changes: tuple[Change, ...]
    basis: Array
    residuals: Array
    validation_residuals: Array
    residual_df: int

    @property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def losses(self) -> Array:
        return self.validation_residuals**2


class _Screening(NamedTuple):
    """A candidate's partial F test, and its reduction of the BIC."""

    change: Change
    p_value: float
    bic_gain: float


class ForwardSearch:
    """The forward selection for one scale of the target.

    y: the (rows,) target, as `target` encodes it.
    target_changes: the log that `target` has and the design lacks, if any.
    """

    def __init__(
        self,
        pool: CandidatePool,
        validator: SearchValidator,
        target: ColumnEncoder,
        y: Array,
        target_changes: tuple[Change, ...] = (),
    ) -> None:
        self.target_changes = target_changes
        self._pool = pool
        self.validator = validator
        self._target = target
        self._y = y
        self._weighted_y = pool.demean_column(y) * pool.sqrt_weights
        self._total_squares = float(np.sum(((y - y.mean()) * pool.sqrt_weights) ** 2))

    def run_search(self) -> Trial:
        """Return the fit at which no candidate is accepted."""
        trial = self.fit_changes(())
        for step in progress.track_items(range(1, MAX_STEPS + 1)):
            if self.is_exact_fit(trial):
                break
            screenings = self._screen_candidates(trial)
            improved = self._try_single_changes(trial, screenings, step * ALPHA)
            if not improved and len(self._y) <= MAX_JOINT_SEARCH_ROWS:
                improved = self._try_joint_changes(trial, screenings)
            if not improved:
                break
            trial = improved
        return trial

    def is_exact_fit(self, trial: Trial) -> bool:
        return trial.rss <= EXACT_FIT_RATIO * self._total_squares

    def compute_response_errors(self, trial: Trial) -> Array:
        """Return the unweighted validation residuals on the response scale."""
        y = self._y[self.validator.scored_positions]
        predicted = y - trial.validation_residuals / self.validator.scored_sqrt_weights
        return self._target.decode(y) - self._target.decode(predicted)

    def compute_rmse(self, changes: Sequence[Change]) -> float:
        errors = self.compute_response_errors(self.fit_changes(tuple(changes)))
        return float(np.sqrt(np.mean(errors**2)))

    def list_steps(self, changes: Sequence[Change]) -> list[SearchStep]:
        """Return a step for any change of the target, and then for each of `changes`."""
        steps = [SearchStep(change, self.compute_rmse(())) for change in self.target_changes]
        for count, change in enumerate(changes, start=1):
            steps.append(SearchStep(change, self.compute_rmse(changes[:count])))
        return steps

    def list_first_changes(self, trial: Trial) -> list[Change]:
        """Return the best few changes of each field that would each be accepted after `trial`."""
        if self.is_exact_fit(trial):
            return []
        screenings = self._screen_candidates(trial)
        changes_by_key: dict[str, Change] = {}
        for change, p_value, _ in screenings:
            field_count = sum(other.field == change.field for other in changes_by_key.values())
            if p_value < SUGGESTION_ALPHA / len(screenings) and field_count < REFIT_BATCH_SIZE:
                changes_by_key.setdefault(change.key, change)
        refits = [self.fit_changes((change,)) for change in changes_by_key.values()]
        return [refit.changes[0] for refit in refits if self._is_accepted(trial, refit)]

    def fit_changes(self, changes: tuple[Change, ...]) -> Trial:
        basis = compute_row_basis(self._pool.build_matrix(changes))
        residuals = self._weighted_y
        for _ in range(2):  # the second pass removes the rounding error of a large mean
            residuals = residuals - (basis @ residuals) @ basis
        validation_residuals = self.validator.compute_residuals(basis, residuals)
        residual_df = len(residuals) - len(basis) - self._pool.absorbed_df
        return Trial(changes, basis, residuals, validation_residuals, residual_df)

    def _screen_candidates(self, trial: Trial) -> list[_Screening]:
        """Return the test of each candidate that can be added to `trial`, the best first."""
        blocks_by_width: dict[int, dict[Change, Array]] = defaultdict(dict)
        for change in self._pool.list_candidates(trial.changes):
            block = self._pool.get_block(change, trial.changes)
            blocks_by_width[len(block)][change] = block
        blocks_by_width.pop(0, None)

        row_count = len(self._y)
        screenings = []
        for width, blocks in blocks_by_width.items():
            ranks, reductions = _compute_rss_reductions(np.stack(list(blocks.values())), trial)
            is_curve: Mask = np.array([change.is_curve for change in blocks])
            # An aliased indicator or product would make some new rows impossible to predict.
            is_usable = np.where(is_curve, ranks > 0, ranks == width)
            is_usable &= trial.residual_df - ranks >= MIN_RESIDUAL_DF
            rss_ratios = np.maximum(1 - reductions / trial.rss, EXACT_FIT_RATIO)
            p_values = _compute_p_values(rss_ratios, ranks, trial.residual_df - ranks)
            bic_gains = -row_count * np.log(rss_ratios) - ranks * math.log(row_count)
            results = map(_Screening, blocks, p_values.tolist(), bic_gains.tolist())
            screenings += [
                result for result, usable in zip(results, is_usable, strict=True) if usable
            ]
        return sorted(screenings, key=lambda screening: -screening.bic_gain)

    def _try_single_changes(
        self, trial: Trial, screenings: list[_Screening], alpha: float
    ) -> Trial | None:
        significant = [item.change for item in screenings if item.p_value < alpha / len(screenings)]
        for start in range(0, min(len(significant), MAX_REFITS_PER_STEP), REFIT_BATCH_SIZE):
            refits = [
                self.fit_changes(append_change(trial.changes, change))
                for change in significant[start : start + REFIT_BATCH_SIZE]
            ]
            if accepted := [refit for refit in refits if self._is_accepted(trial, refit)]:
                return min(accepted, key=_compute_penalised_loss)
        return None

    def _try_joint_changes(self, trial: Trial, screenings: list[_Screening]) -> Trial | None:
        """Add the best candidates in turn, until they are significant together."""
        candidate_count = len(screenings)
        extended = trial
        for count in range(1, min(MAX_JOINT_CHANGES, candidate_count) + 1):
            additions = [item for item in screenings if not item.change.is_log]
            if not additions or self.is_exact_fit(extended):
                break
            best_change = min(additions, key=lambda item: item.p_value).change
            extended = self.fit_changes(append_change(extended.changes, best_change))
            added_df = trial.residual_df - extended.residual_df
            p_value = _compute_p_values(extended.rss / trial.rss, added_df, extended.residual_df)
            subset_count = math.comb(candidate_count, count) * MAX_JOINT_CHANGES
            if count > 1 and p_value < ALPHA / subset_count and self._is_accepted(trial, extended):
                return extended
            screenings = self._screen_candidates(extended)
        return None

    def _is_accepted(self, trial: Trial, refit: Trial) -> bool:
        return self.validator.is_improvement(trial.losses, refit.losses, MIN_RELATIVE_GAIN)


def _compute_penalised_loss(trial: Trial) -> float:
    """Return the validation loss with AIC's penalty, so that the simpler of two near ties wins."""
    return float(trial.losses.mean() * math.exp(2 * len(trial.basis) / len(trial.losses)))


def _compute_rss_reductions(blocks: Array, trial: Trial) -> tuple[Indices, Array]:
    """Return the rank that each of the (candidates, width, rows) `blocks` adds, and its effect."""
    candidate_count, width, row_count = blocks.shape
    projections = (blocks.reshape(-1, row_count) @ trial.basis.T).reshape(
        candidate_count, width, -1
    )
    eigenvalues, eigenvectors = np.linalg.eigh(blocks @ blocks.mT - projections @ projections.mT)
    is_retained = eigenvalues > 100 * RANK_TOLERANCE  # the subtraction loses some accuracy
    coordinates = np.einsum("cwk,cw->ck", eigenvectors, blocks @ trial.residuals)
    reductions = coordinates**2 / np.where(is_retained, eigenvalues, np.inf)
    return is_retained.sum(axis=1), reductions.sum(axis=1)


def _compute_p_values(
    rss_ratios: Array | float, added_dfs: Indices | int, residual_dfs: Indices | int
) -> Array:
    """Return the p-values of partial F tests, from the ratios of the new RSS to the old."""
    return special.betainc(residual_dfs / 2, added_dfs / 2, rss_ratios)
