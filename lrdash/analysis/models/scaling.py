"""Centring and scaling of the terms, fitted on one training set so that no other rows leak in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrdash.analysis.folds.subsets import RowSubset
from lrdash.analysis.spec import SCALING_EXPONENTS
from lrdash.methods.path import LeastSquaresProblem, ScaledRows
from lrdash.utils.arrays import EPSILON, Array, Indices, Mask, compute_column_norms
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_list
from lrdash.utils.lazy import lazy_property


@dataclass(frozen=True, eq=False)
class Scaling:
    """The transform z = (x − centre) / divisor, applied to the varying terms.

    subset: the rows that it was fitted on.
    is_varying: (terms,), False for constant and excluded terms. With no intercept, a nonzero
        constant counts as varying.
    offset: (terms + 1,), the centre of the terms and the target, relative to `FoldQR.shift`.
    sd: (terms,), the weighted standard deviations.
    divisor: (terms,), `sd` to the power that the scaling type sets.
    """

    subset: RowSubset
    is_varying: Mask
    offset: Array
    sd: Array
    divisor: Array

    @property
    def centre(self) -> Array:
        """(terms + 1,), the weighted means of the terms and the target, or 0 with no intercept."""
        return self.offset + self.subset.qr.shift

    def centre_terms(self, x: Array) -> Array:
        """Return the (rows, terms) matrix `x` minus the centre."""
        # Subtracting the shift and the offset separately preserves precision if the mean is large.
        centred = x - self.subset.qr.shift[:-1]
        centred -= self.offset[:-1]
        return centred

    def transform(self, x: Array) -> Array:
        """Return the (rows, varying terms) matrix z for the (rows, terms) matrix `x`."""
        z = self.centre_terms(x)
        z /= self.divisor
        return z if self.is_varying.all() else z[:, self.is_varying]

    def scale_factor(self, subset: RowSubset) -> Array:
        """Return the factor of √w [1 z y] for any `subset` of the design, with y centred."""
        factor = subset.copy_factor()
        _subtract_offset(factor[:, 1:], factor[:, 0], self.offset)
        factor[:, 1:-1] /= self.divisor
        return factor if self.is_varying.all() else factor[:, np.r_[True, self.is_varying, True]]

    def take_rows(self, positions: Indices | slice) -> tuple[Array, Array, Array]:
        """Return the (n, varying terms) z, the (n,) centred target and the (n,) weights.

        positions: n positions among the rows of `subset`.
        """
        design = self.subset.design
        rows = self._rows[positions]
        y = design.within_y[rows]
        y -= self.subset.qr.shift[-1]
        y -= self.offset[-1]
        return self.transform(design.encode_rows(rows)), y, design.get_weights(rows)

    @lazy_property
    def _rows(self) -> Indices:
        return self.subset.rows


def fit_scaling(
    subset: RowSubset,
    scaling_type: str,
    force_centring: bool = False,
    excluded_terms: Sequence[int] = (),
) -> tuple[Scaling, LeastSquaresProblem]:
    """Return the scaling of `subset` and the scaled problem, both computed from its factor.

    scaling_type: a key of `SCALING_EXPONENTS`.
    force_centring: whether to centre even if the design has no intercept.
    excluded_terms: the indices of terms to drop as if they were constant.
    """
    has_intercept = force_centring or subset.design.spec.intercept
    total_weight = subset.total_weight
    factor = subset.copy_factor()
    ones = factor[:, 0]
    columns = factor[:, 1:]  # The terms, then the target.
    offset = ones @ columns / total_weight
    # `columns` is centred in place for the SDs. With no intercept the problem stays uncentred.
    problem_columns = columns if has_intercept else columns.copy()
    _subtract_offset(columns, ones, offset)
    column_sds = compute_column_norms(columns) / np.sqrt(total_weight)
    _check_finite_sds(subset, column_sds)

    term_sds = column_sds[:-1]
    absolute_means = np.abs(offset + subset.qr.shift)[:-1]
    rounding_error = EPSILON * np.maximum(1e3 * np.abs(offset[:-1]), 2 * absolute_means)
    has_variance = term_sds > rounding_error
    is_varying = has_variance if has_intercept else has_variance | (absolute_means != 0)
    if excluded_terms:
        is_varying = is_varying & ~np.isin(np.arange(len(is_varying)), excluded_terms)

    # A constant column that acts as the intercept is scaled by its value.
    constant_scales = np.where(is_varying, absolute_means, 1)
    sd = np.where(has_variance, term_sds, constant_scales)
    divisor = sd ** SCALING_EXPONENTS[scaling_type]
    if not has_intercept:
        offset = np.zeros_like(offset)
    scaling = Scaling(subset, is_varying, offset, sd, divisor)

    # The top row of a triangular factor holds only the means, so centring has zeroed it.
    if has_intercept and len(problem_columns) > 1 and not ones[1:].any():
        problem_columns = problem_columns[1:]
    z = problem_columns[:, :-1]
    if not is_varying.all():
        z = z[:, is_varying]
    z /= divisor[is_varying]
    y = problem_columns[:, -1].copy()
    uncentred_norms = (np.sqrt(total_weight) * np.hypot(sd, absolute_means) / divisor)[is_varying]
    y_sd = float(column_sds[-1])
    rows = ScaledRows(subset.row_count, total_weight, scaling.take_rows)
    return scaling, LeastSquaresProblem(z, y, uncentred_norms, y_sd, has_intercept, rows)


def _subtract_offset(columns: Array, ones: Array, offset: Array) -> None:
    """Update a factor's `columns` in place, as if `offset` were subtracted from each data row.

    ones: the factor's first column, which represents the column of ones.
    """
    if (ones == 1).all():
        columns -= offset
    else:
        # Skip the trailing zeros of `ones`. In a triangular factor only the top row remains.
        row_count = len(np.trim_zeros(ones, "b"))
        columns[:row_count] -= np.outer(ones[:row_count], offset)


def _check_finite_sds(subset: RowSubset, column_sds: Array) -> None:
    """Raise `DataError` if any of the (terms + 1,) SDs of the terms and the target overflowed."""
    is_finite = np.isfinite(column_sds)
    if not is_finite.all():
        names = [*subset.design.term_names, subset.design.target.label]
        overflowed_names = format_list(names[j] for j in np.flatnonzero(~is_finite))
        raise DataError(
            f"The values of {overflowed_names} are too large: the variance overflows. "
            "Rescale the columns to smaller values."
        )
