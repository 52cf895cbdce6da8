"""Selection of the covariance type for least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lrdash.analysis.inference import cluster_covariance, covariance
from lrdash.analysis.inference.autoregression import (
    AutoregressiveCovariance,
    estimate_ar1,
    estimate_arma,
)
from lrdash.analysis.inference.covariance import SandwichInput
from lrdash.analysis.inference.residual_tests import compute_koenker_test
from lrdash.analysis.inference.sampling_distribution import (
    CovarianceEstimate,
    SamplingDistribution,
    compute_critical_value,
)
from lrdash.analysis.spec import ModelSpec
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Groups, Structure
from lrdash.methods.ols import COVARIANCE_TYPES, OLS
from lrdash.utils.arrays import Array
from lrdash.utils.errors import ParameterError

# The keys are the values of `OLS.errors`, other than "auto".
ESTIMATORS: dict[str, Callable[[SandwichInput], CovarianceEstimate]] = {
    "classical": covariance.estimate_classical,
    "hc1": covariance.estimate_hc1,
    "hc3": covariance.estimate_hc3,
    "cr1": cluster_covariance.estimate_cr1,
    "cr2": cluster_covariance.estimate_cr2,
    "cr3": cluster_covariance.estimate_cr3,
    "ar1": estimate_ar1,
    "arma": estimate_arma,
    "hac": covariance.estimate_hac,
}
CLUSTER_ROBUST_TYPES = ("cr1", "cr2", "cr3")
TIME_SERIES_TYPES = ("ar1", "arma", "hac")
VARIABLE_DF_TYPES = ("cr2", "ar1", "arma")  # each of their tests has its own degrees of freedom

# errors="auto" considers AR(1) up to these sizes. It holds all periods in memory.
MAX_AR1_CELLS = 1_000_000
MAX_AR1_COEFFICIENTS = 200
# It considers ARMA up to these sizes, and selects it if AR(1) has less posterior probability.
MAX_ARMA_PERIODS = 2000
MAX_ARMA_COEFFICIENTS = 40
MIN_AR1_PROBABILITY = 0.25

# errors="auto" selects HC3 if heteroskedasticity is significant at this level, and HC3 changes
# some standard error by at least this fraction.
HETEROSKEDASTICITY_SIGNIFICANCE = 0.001
MIN_STD_ERROR_CHANGE = 0.25

# Heteroskedasticity that matters is detectable on a few thousand rows, so the test uses a sample.
TEST_SAMPLE_CELLS = 200_000
MIN_TEST_SAMPLE_ROWS = 2000
MAX_TESTED_COLUMNS = 50


def list_covariance_types(structure: Structure, has_group_column: bool) -> list[str]:
    """Return the values of `OLS.errors` that are valid for `structure`.

    Independent rows allow `TIME_SERIES_TYPES`, which take the table's row order as the time order.

    has_group_column: whether there are groups to cluster by, as in a panel in time order.
    """
    invalid_types: tuple[str, ...] = () if has_group_column else CLUSTER_ROBUST_TYPES
    if isinstance(structure, Groups):
        invalid_types = TIME_SERIES_TYPES
    return [name for name in COVARIANCE_TYPES if name not in invalid_types]


def check_covariance_type(covariance_type: str, design: Design) -> None:
    """Raise `ParameterError` for `errors` if `covariance_type` is invalid for `design`."""
    valid_types = list_covariance_types(design.structure, design.group_column is not None)
    if covariance_type in valid_types:
        return
    if covariance_type in TIME_SERIES_TYPES:
        requirement = "rows in time order. Set a time column (structure=lrdash.Time(column))"
    else:
        requirement = "rows in groups. Set a group column (structure=lrdash.Groups(column))"
    options = ", ".join(map(repr, valid_types))
    problem = f"is not allowed: it requires {requirement}, or choose one of {options}."
    raise ParameterError("errors", covariance_type, problem)


def reset_invalid_covariance(spec: ModelSpec, has_group_column: bool = False) -> ModelSpec:
    """Return `spec`, with `errors` reset to "auto" unless `list_covariance_types` allows it."""
    method = spec.method
    structure = spec.design.structure
    if not isinstance(method, OLS) or structure == "auto":
        return spec
    if method.errors in list_covariance_types(structure, has_group_column):
        return spec
    return replace(spec, method=replace(method, errors="auto"))


def select_cluster_covariance(
    data: SandwichInput, get_distribution: Callable[[str], SamplingDistribution]
) -> str:
    """Return "cr2", or the faster "cr1" if every group has so little leverage that they agree.

    get_distribution: returns the distribution under a covariance type.
    """
    if cluster_covariance.compute_mean_leverage(data) > cluster_covariance.MAX_CR1_LEVERAGE:
        return "cr2"
    return "cr1" if get_distribution("cr1").covariance.is_reliable else "cr2"


def select_time_series_covariance(
    data: SandwichInput, get_distribution: Callable[[str], SamplingDistribution], term_offset: int
) -> str:
    """Return "ar1" or "arma", or "hac" if that model fits badly and has narrower intervals.

    Newey–West assumes less, but its intervals are too narrow for a short or persistent series.

    get_distribution: returns the distribution under a covariance type.
    term_offset: the index of the first coefficient that is not the intercept.
    """
    cell_count = data.period_count * data.coefficient_count
    if cell_count > MAX_AR1_CELLS or data.coefficient_count > MAX_AR1_COEFFICIENTS:
        return "hac"
    model_type = "ar1"
    if data.period_count <= MAX_ARMA_PERIODS and data.coefficient_count <= MAX_ARMA_COEFFICIENTS:
        arma = get_distribution("arma").covariance
        if (
            isinstance(arma, AutoregressiveCovariance)
            and arma.ar1_probability < MIN_AR1_PROBABILITY
        ):
            model_type = "arma"
    if get_distribution(model_type).covariance.is_reliable:
        return model_type
    model_widths, hac_widths = (
        distribution.std_errors * compute_critical_value(distribution.coefficient_dfs, 0.95)
        for distribution in map(get_distribution, (model_type, "hac"))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (model_widths / hac_widths)[term_offset:]
        # The terms may disagree, so select the type whose worst shortfall is smaller.
        return model_type if ratios.min() * ratios.max() >= 1 else "hac"


def is_heteroskedastic(data: SandwichInput, orthonormal_coefficients: Array) -> bool:
    """Return whether the residual variance depends on the fitted value, the leverage or the terms.

    orthonormal_coefficients: (p,), the coefficients in the basis Q.
    """
    sample_size = max(TEST_SAMPLE_CELLS // data.coefficient_count, MIN_TEST_SAMPLE_ROWS)
    stride = max(data.row_count // sample_size, 1)
    q, residual, leverage = data.take_rows(slice(None, None, stride))
    squared_residuals = (residual / data.sigma) ** 2

    fitted = q @ orthonormal_coefficients
    fitted = (fitted - fitted.mean()) / (fitted.std() or 1)
    regressor_sets = (
        np.column_stack([fitted, fitted**2, leverage / leverage.mean()]),
        q[:, :MAX_TESTED_COLUMNS] * np.sqrt(data.row_count),
    )
    bonferroni_level = HETEROSKEDASTICITY_SIGNIFICANCE / len(regressor_sets)
    for regressors in regressor_sets:
        _, p_value = compute_koenker_test(squared_residuals, [regressors])
        if p_value < bonferroni_level:
            return True
    return False
