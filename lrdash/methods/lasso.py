"""The lasso: minimise ‖y − Zw‖² / 2n + λ‖w‖₁ (Tibshirani, 1996).

It is solved as the elastic net with `l1_ratio=1`.
"""

from dataclasses import dataclass
from typing import Any

from lrdash.methods.base import PENALTY, LinearMethod
from lrdash.methods.elastic_net import SKLEARN_TOLERANCES, ElasticNet
from lrdash.methods.path import CoefficientPath, LeastSquaresProblem
from lrdash.utils.arrays import Array


@dataclass(frozen=True)
class Lasso(LinearMethod):
    """The lasso: minimise RSS / 2n + λ‖w‖₁ on the scaled terms, which gives sparse coefficients.

    penalty: λ, the same as scikit-learn's `alpha`. None lets cross-validation choose it.
    """

    penalty: float | None = None

    name = "lasso"
    title = "Lasso"
    summary = "Shrinks coefficients all the way to zero, leaving a shortlist of predictors."
    use_case = "You want a shortlist, even from more columns than rows."
    is_regularized = True
    tuning_parameter = PENALTY
    selects_terms = True

    def solve_path(
        self, problem: LeastSquaresProblem, tuning_values: Array | None = None
    ) -> CoefficientPath:
        return ElasticNet(self.penalty, l1_ratio=1).solve_path(problem, tuning_values)

    def to_sklearn_call(
        self, tuning_value: float, problem: LeastSquaresProblem
    ) -> tuple[str, dict[str, Any]]:
        return "Lasso", {"alpha": tuning_value, **SKLEARN_TOLERANCES}
