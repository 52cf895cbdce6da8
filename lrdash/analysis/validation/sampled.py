"""Cross-validation of LWLR on a sample of each fold, doubled until the best bandwidth is clear.

One copy of the rows serves every split, so missing cells keep the medians of all training rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.models.base import FoldLoss
from lrdash.analysis.models.local import LocalPath
from lrdash.data.design.matrix import Design
from lrdash.methods.lwlr.local_fits import LocalFits
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices

# Sampling stops once, within two standard errors, no bandwidth can have an MSE that is lower than
# the current minimum by this fraction.
RELATIVE_MSE_TOLERANCE = 0.0075
# In that test, one row's excess loss is clipped at this multiple of the minimum MSE.
MAX_RELATIVE_EXCESS_LOSS = 10


@dataclass(frozen=True, eq=False)
class SampledValidation:
    """The out-of-fold local fits at a sample of each validation fold.

    path: the path on all training rows.
    sample_fraction: the fraction of each fold's rows that is sampled.
    rows: the sampled rows of each validation fold.
    fits: for each validation fold, the (tuning values, sampled rows) fits from its training set.
    """

    folds: Folds
    path: LocalPath
    sample_fraction: float
    rows: list[Indices]
    fits: list[LocalFits]

    @staticmethod
    def from_folds(folds: Folds, path: LocalPath) -> "SampledValidation":
        """Cross-validate `path` on a sample whose size is chosen adaptively.

        Only the default bandwidths determine that size, so any grid is scored on the same rows.
        """
        bandwidths, indices = np.unique(
            np.append(path.tuning_values, path.default_bandwidths), return_inverse=True
        )
        path_indices, default_indices = np.split(indices, [len(path.tuning_values)])

        splits = list(folds.iter_unimputed_splits())
        validation_folds = [split.validation for split in splits]
        row_count = sum(fold.row_count for fold in validation_folds)
        sample_size, max_sample_size = path.sample_size_bounds
        # Each sample is a prefix of a fold's candidates, so a larger one reuses the earlier fits.
        candidates = [
            _draw_candidates(fold, max_sample_size / row_count) for fold in validation_folds
        ]
        predictor = path.make_sampled_predictor()
        fits = [LocalFits.make_empty(len(bandwidths), 0) for _ in splits]

        while True:
            fraction = min(sample_size, max_sample_size) / row_count
            rows = [
                _take_sample(fold_candidates, fold, fraction)
                for fold_candidates, fold in zip(candidates, validation_folds, strict=True)
            ]
            for index, split in enumerate(progress.track_items(splits)):
                fitted_count = fits[index].fitted_values.shape[1]
                new_rows = rows[index][fitted_count:]
                if len(new_rows):
                    new_fits = predictor.fit_rows(new_rows, bandwidths, split.training)
                    fits[index] = LocalFits.concatenate_fits([fits[index], new_fits])

            predictions = LocalFits.concatenate_fits(fits).fitted_values[default_indices]
            losses = _compute_row_losses(folds.design, np.concatenate(rows), predictions)
            if sample_size >= min(max_sample_size, row_count) or _has_converged(losses):
                path_fits = [fold_fits[path_indices] for fold_fits in fits]
                return SampledValidation(folds, path, fraction, rows, path_fits)
            sample_size *= 2

    def compute_fold_losses(self, response_scale: bool = False) -> list[FoldLoss]:
        """Return the estimated loss on each validation fold.

        response_scale: whether to invert a log transform of the target first.
        """
        samples = zip(self.folds.validation_folds, self.rows, self.fits, strict=True)
        return [
            self.path.compute_loss_from_fits(fold, rows, fits, response_scale)
            for fold, rows, fits in samples
        ]

    def compute_training_loss(self) -> FoldLoss:
        """Return the estimated training loss.

        It is measured on the first part of the validation sample, and scaled by the validation loss
        of the whole sample over that of the part. Sampling error then affects both losses equally.
        """
        folds = self.folds.validation_folds
        row_count = sum(fold.row_count for fold in folds)
        fraction = min(self.sample_fraction, self.path.sample_size_bounds.minimum / row_count)
        parts = [
            _take_sample(rows, fold, fraction) for rows, fold in zip(self.rows, folds, strict=True)
        ]
        training_only_folds = self.folds.subsets[: -len(self.rows)]
        extra_rows = [
            _take_sample(_draw_candidates(fold, fraction), fold, fraction)
            for fold in training_only_folds
        ]
        rows = np.concatenate(extra_rows + parts)
        all_rows = self.folds.all_rows
        fits = self.path.make_sampled_predictor().fit_rows(rows, self.path.tuning_values, all_rows)
        loss = self.path.compute_loss_from_fits(all_rows, rows, fits)
        whole_rss, part_rss = map(self._estimate_validation_rss, (self.rows, parts))
        return loss._replace(
            rss=loss.rss
            * np.divide(whole_rss, part_rss, out=np.ones(len(part_rss)), where=part_rss > 0)
        )

    def _estimate_validation_rss(self, prefixes: list[Indices]) -> Array:
        """Return the (tuning values,) RSS, estimated from a prefix of each fold's sample."""
        fits = LocalFits.concatenate_fits(
            [fits[:, : len(rows)] for fits, rows in zip(self.fits, prefixes, strict=True)]
        )
        return self.path.compute_loss_from_fits(
            self.folds.all_rows, np.concatenate(prefixes), fits
        ).rss


def _draw_candidates(fold: RowSubset, fraction: float) -> Indices:
    """Return `fraction` of the fold's rows, rounded up, in a seeded random order."""
    rng = np.random.default_rng([fold.design.spec.seed, fold.folds[0]])
    candidate_count = min(math.ceil(fraction * fold.row_count), fold.row_count)
    return rng.choice(fold.rows, candidate_count, replace=False)


def _take_sample(candidates: Indices, fold: RowSubset, fraction: float) -> Indices:
    """Return the prefix of `candidates` that covers `fraction` of the fold, and at least 1 row."""
    return candidates[: max(round(fraction * fold.row_count), 1)]


def _compute_row_losses(design: Design, rows: Indices, predictions: Array) -> Array:
    """Return the weighted squared errors of the (bandwidths, rows) `predictions`."""
    return (predictions - design.within_y[rows]) ** 2 * design.get_weights(rows)


def _has_converged(losses: Array) -> bool:
    """Return whether the (bandwidths, rows) `losses` rule out any materially better bandwidth."""
    best_losses = losses[losses.mean(axis=1).argmin()]
    min_mse = best_losses.mean()
    # One extreme loss inflates the standard error, but is no evidence in favour of its bandwidth.
    excess_losses = np.minimum(losses - best_losses, MAX_RELATIVE_EXCESS_LOSS * min_mse)
    relative_excess = excess_losses / (min_mse or 1)
    margins = 2 * relative_excess.std(axis=1) / len(best_losses) ** 0.5
    lower_bounds = relative_excess.mean(axis=1) - margins
    return bool((lower_bounds > -RELATIVE_MSE_TOLERANCE).all())
