"""Standard errors, t tests and confidence intervals for least squares.

They do not apply to the other methods, whose shrinkage or term selection would invalidate them.

In array shapes, n is the number of training rows, r the number of retained terms, and p the number
of coefficients: r + 1 with an intercept, which comes first, and otherwise r. Q is the (n, p) basis
in which the weighted columns of the model are orthonormal.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from lrdash.analysis.inference import covariance_selection
from lrdash.analysis.inference.covariance import Absorption, ResidualBlock, SandwichInput
from lrdash.analysis.inference.extended_precision import (
    LeastSquaresSolution,
    solve_in_extended_precision,
)
from lrdash.analysis.inference.sampling_distribution import (
    SamplingDistribution,
    compute_critical_value,
)
from lrdash.analysis.models.linear import LinearPath
from lrdash.data.design.matrix import Design
from lrdash.data.design.terms import INTERCEPT
from lrdash.methods.linalg import qr
from lrdash.methods.ols import OLS
from lrdash.utils.arrays import (
    EPSILON,
    Array,
    Indices,
    compress_codes,
    compute_column_norms,
    iter_blocks,
    select_evenly_spaced,
)
from lrdash.utils.lazy import compute_once, lazy_property
from lrdash.utils.threads import single_threaded_blas

# The extended-precision solver is cubic in the number of terms, and runs on Python objects.
MAX_EXTENDED_PRECISION_TERMS = 100
# Up to this size it takes only 1 to 2 ms, so a stricter tolerance on rounding error applies.
MAX_SMALL_PROBLEM_CELLS = 5_000
SMALL_PROBLEM_TOLERANCE = 1e-13
LARGE_PROBLEM_TOLERANCE = 1e-10

MAX_EXACT_DF_ROWS = 500  # CR2 and AR(1) take up to a few milliseconds for each row's df
EXACT_FIT_TOLERANCE = 1e-12  # The residual SD, relative to the SD of the target.
IMPLICIT_INTERCEPT_TOLERANCE = 1e-9  # The relative error in reproducing a column of ones.


@dataclass(frozen=True, eq=False)
class OLSInference:
    """The inference for one least-squares fit. Each result is computed on first use.

    path: a least-squares path, which has one model.
    method: the requested covariance type and lags.
    """

    path: LinearPath
    method: OLS
    _distributions: dict[str, SamplingDistribution] = field(default_factory=dict)  # By type.

    @property
    def design(self) -> Design:
        return self.path.design

    @lazy_property
    def retained_terms(self) -> Indices:
        """(r,), the indices of the terms that are neither constant nor aliased."""
        return self.path.retained_terms

    @property
    def has_intercept(self) -> bool:
        return self.design.spec.intercept

    @property
    def term_offset(self) -> int:
        """The index of the first term among the coefficients."""
        return 1 if self.has_intercept else 0

    @property
    def coefficient_count(self) -> int:
        return self.term_offset + len(self.retained_terms)

    @property
    def coefficient_names(self) -> list[str]:
        names = [self.design.term_names[j] for j in self.retained_terms]
        return [INTERCEPT, *names] if self.has_intercept else names

    @property
    def residual_df(self) -> int:
        """The residual degrees of freedom: n − p, less those of any fixed effects."""
        return max(self.path.subset.row_count - self.parameter_count, 0)

    @property
    def parameter_count(self) -> int:
        """p, plus the number of estimable fixed effects besides the intercept."""
        fixed_effects = self.design.fixed_effects
        return self.coefficient_count + (fixed_effects.demeaner.rank if fixed_effects else 0)

    @property
    def sigma(self) -> float:
        """The residual standard deviation of a row of weight 1."""
        return float(np.sqrt(self.solution.rss / self.residual_df)) if self.residual_df else np.nan

    @property
    def is_exact_fit(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.sigma < EXACT_FIT_TOLERANCE * self.path.problem.y_sd

    @lazy_property
    @single_threaded_blas
    def solution(self) -> LeastSquaresSolution:
        """The solution, recomputed in extended precision if float64 may have lost digits."""
        solution = self._build_float64_solution()
        column_norms = _compute_unscaled_norms(self.path, self.retained_terms)
        term_count = len(self.retained_terms)
        can_refine = term_count <= MAX_EXTENDED_PRECISION_TERMS and not self.design.fixed_effects
        if can_refine and _is_inaccurate(
            solution, column_norms, self.path.subset.row_count, term_count
        ):
            terms = [self.design.terms[j] for j in self.retained_terms]
            solution = solve_in_extended_precision(self.design, terms, column_norms)
        noise_floor = (
            EXACT_FIT_TOLERANCE * self.path.problem.y_sd * self.path.subset.total_weight**0.5
        )
        return _remove_rounding_errors(solution, noise_floor)

    @lazy_property
    def constant_coefficients(self) -> Array | None:
        """(p,), the coefficients that reproduce a column of ones, or None if none do.

        They exist if there is an intercept, or an implicit one such as a full set of indicators.
        """
        if self.has_intercept:
            return np.eye(1, self.coefficient_count)[0]
        factor = self.path.subset.factor
        ones = factor[:, 0]
        columns = factor[:, 1:-1][:, self.retained_terms]
        coefficients = self._inverse_r @ (ones @ (columns @ self._inverse_r))
        residual_norm = np.linalg.norm(columns @ coefficients - ones)
        is_in_span = residual_norm < IMPLICIT_INTERCEPT_TOLERANCE * np.linalg.norm(ones)
        return coefficients if is_in_span else None

    @lazy_property
    def vif(self) -> Array:
        """(r,), the variance inflation factors."""
        divisors = self.path.scaling.divisor[self.retained_terms]
        term_norms = compute_column_norms(self._scaled_r) * divisors
        return (term_norms * compute_column_norms(self._inverse_r.T)) ** 2

    @lazy_property
    def sandwich_input(self) -> SandwichInput:
        design = self.design

        def select_training_codes(codes: Indices | None) -> Indices | None:
            return None if codes is None else compress_codes(codes[design.train_rows])

        groups = select_training_codes(design.groups)
        absorption = None
        if design.fixed_effects:
            absorption = Absorption.from_effects(design.fixed_effects, groups)
        return SandwichInput(
            take_rows=self._compute_residual_block,
            row_count=len(design.train_rows),
            coefficient_count=self.coefficient_count,
            sigma=self.sigma,
            groups=groups,
            period_codes=select_training_codes(design.periods),
            residual_df=self.residual_df,
            absorption=absorption,
            requested_lags=self.method.lags,
        )

    @lazy_property
    @single_threaded_blas
    def covariance_type(self) -> str:
        """The type of standard error in use, with "auto" resolved."""
        if self.method.errors != "auto":
            return self.method.errors
        data = self.sandwich_input
        if data.groups is not None:
            return covariance_selection.select_cluster_covariance(data, self.get_distribution)
        if data.period_codes is not None:
            return covariance_selection.select_time_series_covariance(
                data, self.get_distribution, self.term_offset
            )
        return "hc3" if self._needs_robust_errors() else "classical"

    @property
    def distribution(self) -> SamplingDistribution:
        """The sampling distribution of the coefficients, under the covariance type in use."""
        return self.get_distribution(self.covariance_type)

    @single_threaded_blas
    def get_distribution(self, covariance_type: str) -> SamplingDistribution:
        """Return the cached sampling distribution under any `covariance_type` but "auto"."""
        # With no residual degrees of freedom, the classical estimator gives NaN without failing.
        estimator_name = covariance_type if self.residual_df else "classical"

        def estimate_distribution() -> SamplingDistribution:
            covariance = covariance_selection.ESTIMATORS[estimator_name](self.sandwich_input)
            solution = self.solution
            return SamplingDistribution(solution.estimates, solution.inverse_root, covariance)

        return compute_once(self._distributions, estimator_name, estimate_distribution)

    def to_orthonormal_basis(self, x: Array) -> Array:
        """Return the (rows, p) coordinates in the basis Q of the (rows, terms) matrix `x`."""
        columns = np.empty((self.coefficient_count, len(x)))
        if self.has_intercept:
            columns[0] = self.path.subset.total_weight**-0.5
        centred = self._centre_retained_terms(x)
        np.matmul(self._inverse_r.T, centred.T, out=columns[self.term_offset :])
        return columns.T

    @single_threaded_blas
    def compute_residuals_and_leverage(self) -> tuple[Array, Array]:
        """Return the (n,) residuals times √w, and the (n,) leverages."""
        blocks = [(block.residual, block.leverage) for block in self.sandwich_input.iter_blocks()]
        residuals, leverage = np.hstack(blocks)
        return residuals, leverage

    def compute_mean_std_error(self, x: Array) -> Array:
        """Return the (rows,) standard errors of the fitted mean at the (rows, terms) matrix `x`."""
        root = self.to_orthonormal_basis(x) @ self.distribution.covariance.root
        return compute_column_norms(root.T)

    def compute_mean_dfs(self, x: Array) -> Array:
        """Return the (rows,) degrees of freedom of the fitted mean at `x`, or NaN if untestable."""
        return self.distribution.covariance.compute_dfs(self.to_orthonormal_basis(x))

    def compute_mean_half_width(self, x: Array, level: float) -> Array:
        """Return the (rows,) half-widths of the confidence intervals of the fitted mean at `x`.

        Many rows all get the fewest degrees of freedom of a sample of them.
        """
        sample = select_evenly_spaced(len(x), MAX_EXACT_DF_ROWS)
        dfs = self.compute_mean_dfs(x[sample])
        if len(sample) < len(x):
            dfs = np.fmin.reduce(dfs)
        return compute_critical_value(dfs, level) * self.compute_mean_std_error(x)

    def compute_noise_critical_value(self, level: float) -> float:
        """Return the t quantile at `level` for an interval that includes a new row's noise."""
        return float(compute_critical_value(self.distribution.covariance.df, level))

    def compute_t_tests(self, level: float = 0.95) -> dict[str, Array]:
        """Return the (p,) inference columns of the coefficient table, at confidence `level`."""
        estimates = self.solution.estimates
        std_errors = self.distribution.std_errors
        dfs = self.distribution.coefficient_dfs
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((estimates == 0) & (std_errors == 0), 0, estimates / std_errors)
        half_width = compute_critical_value(dfs, level) * std_errors
        return {
            "std_error": std_errors,
            "t": t,
            "p_value": 2 * special.stdtr(dfs, -np.abs(t)),
            "lower": estimates - half_width,
            "upper": estimates + half_width,
        }

    def compute_added_variable(self, term_name: str) -> tuple[Array, Array, float]:
        """Return the (n,) x, the (n,) y and the slope of a term's added-variable plot.

        x and y are the residuals of that term and of the target, regressed on the other terms.
        """
        design = self.design
        rows = design.train_rows
        index = self.coefficient_names.index(term_name)
        slope = float(self.solution.estimates[index])

        # With C = (XᵀWX)⁻¹, the residual of column j on the other columns is X C[:, j] / C[j, j].
        root_row = self.solution.inverse_root[index]
        root_norm = np.linalg.norm(root_row)
        projection = self._inverse_r @ root_row[self.term_offset :] / root_norm / root_norm
        x = np.empty(len(rows))
        for block in iter_blocks(len(rows), len(design.terms)):
            x[block] = self._centre_retained_terms(design.encode_rows(rows[block])) @ projection

        residuals = design.y[rows] - self.path.predict_rows(rows, 0)
        return x, residuals + slope * x, slope

    @lazy_property
    @single_threaded_blas
    def _scaled_r(self) -> Array:
        """(r, r), the R of the QR decomposition of the scaled terms, with a positive diagonal."""
        factor = qr.factorize_problem(self.path.problem)[0]
        rank = len(self.retained_terms)
        return factor[:rank, :rank] * np.sign(factor.diagonal()[:rank])[:, None]

    @lazy_property
    @single_threaded_blas
    def _inverse_r(self) -> Array:
        """(r, r), the R⁻¹ of the centred, unscaled terms, which maps them to the basis Q."""
        scaled_inverse = solve_triangular(self._scaled_r, np.eye(len(self.retained_terms)))
        return scaled_inverse / self.path.scaling.divisor[self.retained_terms, None]

    def _centre_retained_terms(self, x: Array) -> Array:
        centred = self.path.scaling.centre_terms(x)
        has_all_terms = len(self.retained_terms) == x.shape[1]
        return centred if has_all_terms else centred[:, self.retained_terms]

    def _build_float64_solution(self) -> LeastSquaresSolution:
        path = self.path
        terms = self.retained_terms
        inverse_root = np.zeros((len(terms) + 1, len(terms) + 1))
        inverse_root[0, 0] = path.subset.total_weight**-0.5
        inverse_root[0, 1:] = -path.scaling.centre[terms] @ self._inverse_r
        inverse_root[1:, 1:] = self._inverse_r
        estimates = np.append(path.get_intercept(0), path.get_slopes(0)[terms])
        if not self.has_intercept:
            inverse_root = inverse_root[1:, 1:]
            estimates = estimates[1:]
        rss = float(path.compute_loss(path.subset).rss[0])
        return LeastSquaresSolution(estimates, inverse_root, rss)

    def _compute_residual_block(self, positions: Indices | slice) -> ResidualBlock:
        design = self.design
        rows = design.train_rows[positions]
        x = design.encode_rows(rows)
        sqrt_weights = np.sqrt(design.get_weights(rows))
        q = self.to_orthonormal_basis(x)
        q *= sqrt_weights[:, None]
        residuals = (design.within_y[rows] - self.path.predict(x, 0)) * sqrt_weights
        leverage = compute_column_norms(q.T) ** 2
        if design.fixed_effects:
            leverage += design.fixed_effects.demeaner.compute_leverage(positions)
        return ResidualBlock(q, residuals, np.minimum(leverage, 1))

    def _needs_robust_errors(self) -> bool:
        """Return whether heteroskedasticity is significant and changes some standard error."""
        if not self.residual_df or self.is_exact_fit:
            return False
        # The intercept's coordinate is left at zero, since the test centres the fitted values.
        scaled_slopes = self.path.coefficients[0, self.retained_terms]
        coordinates = np.append(np.zeros(self.term_offset), self._scaled_r @ scaled_slopes)
        if not covariance_selection.is_heteroskedastic(self.sandwich_input, coordinates):
            return False
        robust, classical = map(self.get_distribution, ("hc3", "classical"))
        ratios = robust.std_errors / classical.std_errors
        return bool(np.abs(ratios - 1).max() >= covariance_selection.MIN_STD_ERROR_CHANGE)


def _compute_unscaled_norms(path: LinearPath, terms: Indices) -> Array:
    """Return the (p + 1,) column norms of √w [1 X y] for `terms`, neither centred nor scaled."""
    subset = path.subset
    columns = subset.factor[:, 1:] + np.outer(subset.factor[:, 0], subset.qr.shift)
    norms = compute_column_norms(columns)[[*terms, -1]]
    if path.design.spec.intercept:
        return np.append(np.sqrt(subset.total_weight), norms)
    return norms


def _is_inaccurate(
    solution: LeastSquaresSolution, column_norms: Array, row_count: int, term_count: int
) -> bool:
    """Return whether a first-order bound on any coefficient's rounding error exceeds its tolerance.

    column_norms: (p + 1,), the column norms of √w [1 X y].
    """
    magnitudes = np.abs(solution.estimates)
    unit_std_errors = compute_column_norms(solution.inverse_root.T)  # For σ = 1.
    sensitivities = magnitudes + unit_std_errors * np.sqrt(solution.rss)
    perturbation = column_norms[-1] + column_norms[:-1] @ sensitivities
    error_bounds = EPSILON * unit_std_errors * perturbation

    if row_count * term_count <= MAX_SMALL_PROBLEM_CELLS:
        tolerances = SMALL_PROBLEM_TOLERANCE * magnitudes
    else:
        std_errors = unit_std_errors * np.sqrt(solution.rss / row_count)
        tolerances = LARGE_PROBLEM_TOLERANCE * np.maximum(magnitudes, std_errors)
    return bool((error_bounds > tolerances).any())


def _remove_rounding_errors(
    solution: LeastSquaresSolution, noise_floor: float
) -> LeastSquaresSolution:
    """Zero each estimate of an exact fit that explains a norm of less than `noise_floor`.

    Its standard error is also rounding error, so it could otherwise appear significant.
    """
    if solution.rss > noise_floor**2:
        return solution
    explained_norms = np.abs(solution.estimates) / compute_column_norms(solution.inverse_root.T)
    return replace(
        solution, estimates=np.where(explained_norms < noise_floor, 0, solution.estimates)
    )
