"""Least squares: minimise ‖y − Zw‖², by QR decomposition (Golub, 1965).

A column that is a linear combination of earlier columns is aliased, and is dropped.
"""

from dataclasses import dataclass

import numpy as np

from lrdash.methods.base import LinearMethod, Parameter
from lrdash.methods.linalg.qr import solve_least_squares
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils import checks
from lrdash.utils.arrays import Array

COVARIANCE_TYPES = ("auto", "classical", "hc1", "hc3", "cr1", "cr2", "cr3", "ar1", "arma", "hac")
LAGS = Parameter(name="lags", label="Lags", symbol="lag", is_integer=True, is_scale_dependent=False)


@dataclass(frozen=True)
class OLS(LinearMethod):
    """Ordinary least squares: minimise RSS, with standard errors, tests and exact intervals.

    errors: the type of standard error. "hc1" and "hc3" are robust to heteroskedasticity, and
        "cr1", "cr2" and "cr3" to clustering. "ar1", "arma" and "hac" (Newey–West) allow for
        autocorrelation. "auto" is "classical" unless the rows are grouped or ordered in time, or
        the residuals are clearly heteroskedastic.
    lags: the maximum lag for "hac", in periods. None is 1.3 √periods.
    """

    errors: str = "auto"
    lags: int | None = None

    name = "ols"
    title = "Least squares"
    summary = "The line that leaves the least squared error, with standard errors and tests."
    use_case = "Start here: more rows than columns, and you want effects with p-values."
    other_parameters = (LAGS,)
    is_cross_validated = False
    requires_overdetermined = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_choice("errors", self.errors, COVARIANCE_TYPES)

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        coefficients, is_retained = solve_least_squares(problem)
        return CoefficientPath(
            np.zeros(1), coefficients[None], intercepts=0, aliased_mask=~is_retained
        )

    def compute_shrinkage(self, eigenvalues: Array, tuning_values: Array) -> Array:
        return np.zeros((len(tuning_values), len(eigenvalues)))
