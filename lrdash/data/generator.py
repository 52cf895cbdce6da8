"""Synthetic regression data with a known response function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from lrdash.utils.arrays import Array

# The response as a function of the first predictor.
SHAPES: dict[str, Callable[[Array], Array]] = {
    "line": lambda x: 3 + 1.7 * x,
    "curve": lambda x: 3 + 6 * (x - 0.35) ** 2,
    "wave": lambda x: 3 + 1.7 * x + 0.1 * np.sin(30 * x),
    "step": lambda x: 3 + 1.7 * (x > 0.5),
}
# The slopes of the second to fourth predictors. Later predictors have no effect.
_SLOPES = (-1.2, 0.8, 0.4)
_OUTLIER_SHIFT_RANGE = (2, 4)


@dataclass(frozen=True)
class Recipe:
    """The parameters of a synthetic dataset, whose predictors are uniform on [0, 1].

    shape: the key in `SHAPES` of the first predictor's effect. The others have linear effects.
    rows, predictors: how many of each to generate.
    noise: the standard deviation of the Gaussian noise.
    correlation: the correlation between any two predictors.
    outliers: the fraction of rows whose response is shifted up or down.
    """

    # Stored format: links hold the field names and a checksum of the repr, and exported scripts
    # hold the repr. Do not rename the class, and do not rename, reorder or add fields.
    shape: str = "curve"
    rows: int = 100
    noise: float = 0.2
    predictors: int = 1
    correlation: float = 0.0
    outliers: float = 0.0
    seed: int = 0

    @property
    def predictor_names(self) -> list[str]:
        if self.predictors == 1:
            return ["x"]
        return [f"x{index + 1}" for index in range(self.predictors)]

    def compute_true_response(self, x: Array) -> Array:
        """Return the (rows,) noise-free response for the (rows, predictors) matrix `x`."""
        linear_predictors = x[:, 1 : 1 + len(_SLOPES)] - 0.5
        slopes = _SLOPES[: linear_predictors.shape[1]]
        return SHAPES[self.shape](x[:, 0]) + linear_predictors @ slopes

    def draw(self) -> pd.DataFrame:
        """Generate the dataset, with the response in column "y"."""
        rng = np.random.default_rng(self.seed)
        # A Gaussian copula: normal variables with this correlation map to uniform variables with
        # the requested one.
        normal_correlation = 2 * np.sin(np.pi * self.correlation / 6)
        common_factor = np.sqrt(normal_correlation) * rng.normal(size=(self.rows, 1))
        shape = (self.rows, self.predictors)
        x = ndtr(common_factor + np.sqrt(1 - normal_correlation) * rng.normal(size=shape))
        y = self.compute_true_response(x) + self.noise * rng.normal(size=self.rows)
        outlier_rows = rng.permutation(self.rows)[: round(self.outliers * self.rows)]
        signs = rng.choice([-1, 1], len(outlier_rows))
        y[outlier_rows] += signs * rng.uniform(*_OUTLIER_SHIFT_RANGE, len(outlier_rows))
        return self.make_frame(x).assign(y=y)

    def make_frame(self, x: Array) -> pd.DataFrame:
        """Return the (rows, predictors) matrix `x` as a DataFrame with rows numbered from 1."""
        index = pd.RangeIndex(1, len(x) + 1, name="row")
        return pd.DataFrame(x, columns=self.predictor_names, index=index)
