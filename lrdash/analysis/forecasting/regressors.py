"""A forecast's regressors, the priors of its seasons, and the scales of its target."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from lrdash.utils.arrays import Array, Indices

INTERCEPT, TREND, FIRST_SEASON = range(3)
FLAT_PRECISION = 1e-8  # of a coefficient with no prior, so that collinear columns are harmless
ZERO_PRECISION = 1e8
# Harmonic k has the prior variance `scale / k**decay`, relative to the noise. None is no season.
SEASON_PRIORS = (None, (1, 2), (0.3, 0.5), (10, 2), (10, 0.5), (1000, 1), (1e7, 1))
ZERO_OFFSET_FRACTION = 0.1  # of the mean, added before the log of a series with zeros


class Cycle(NamedTuple):
    """A season, such as the week of a daily series.

    length: in periods.
    """

    length: float
    harmonic_count: int

    def make_columns(self, periods: Indices) -> tuple[Array, Array]:
        """Return the (periods, columns) cosines and sines, and each column's harmonic."""
        harmonics = np.arange(1, self.harmonic_count + 1)
        sine_harmonics = harmonics[2 * harmonics != self.length]  # that sine is always zero
        angles = 2 * np.pi / self.length * periods[:, None]
        columns = np.hstack([np.cos(angles * harmonics), np.sin(angles * sine_harmonics)])
        return columns, np.append(harmonics, sine_harmonics)


class Scale(NamedTuple):
    """A transform of the target that preserves its size, so that likelihoods are comparable.

    log_offset: the number added before the log, or None for no log.
    """

    centre: float
    log_offset: float | None = None

    def encode(self, y: Array) -> Array:
        if self.log_offset is None:
            return y - self.centre
        return self.centre * np.log((y + self.log_offset) / self.centre)

    def decode(self, values: Array) -> Array:
        if self.log_offset is None:
            return values + self.centre
        return self.centre * np.exp(np.minimum(values / self.centre, 100)) - self.log_offset


def list_scales(y: Array) -> list[Scale]:
    """Return the additive scale of the observed `y` and, unless one is negative, the log scale."""
    scales = [Scale(float(y.mean()))]
    if y.min() >= 0 and y.max() > 0:
        offset = 0.0 if y.min() > 0 else ZERO_OFFSET_FRACTION * float(y.mean())
        scales.append(Scale(float(np.exp(np.log(y + offset).mean())), offset))
    return scales


class Regressors(NamedTuple):
    """The intercept, the trend, the seasons and then the predictors of a regression.

    predictor_centres, predictor_sds: (predictors,) these standardise the predictors.
    """

    cycles: Sequence[Cycle]
    period_count: int
    predictor_centres: Array
    predictor_sds: Array

    def make_columns(self, periods: Indices, predictors: Array) -> Array:
        """Return the (periods, columns) matrix, given the (periods, predictors) values."""
        seasons = [cycle.make_columns(periods)[0] for cycle in self.cycles]
        standardised = (predictors - self.predictor_centres) / self.predictor_sds
        trend = periods / self.period_count
        return np.column_stack([np.ones(len(periods)), trend, *seasons, standardised])

    def make_precisions(self) -> Array:
        """Return the (priors, columns) prior precisions, for each combination of season priors."""
        blocks = [[np.full(FIRST_SEASON, FLAT_PRECISION)]]
        priors = SEASON_PRIORS[:: len(self.cycles) or 1]  # fewer, since all pairs are tried
        for cycle in self.cycles:
            _, harmonics = cycle.make_columns(np.arange(0))
            blocks.append(
                [
                    harmonics ** prior[1] / prior[0] if prior else harmonics * ZERO_PRECISION
                    for prior in priors
                ]
            )
        blocks.append([np.full(len(self.predictor_centres), FLAT_PRECISION)])
        return np.array([np.concatenate(parts) for parts in product(*blocks)])
