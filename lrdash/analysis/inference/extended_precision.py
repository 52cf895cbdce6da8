"""Minimise ‖√w (y − Xβ)‖² in extended precision, for problems where float64 loses digits.

1. The columns of √w [1 X y], with their powers and products, are formed in double-double
   arithmetic (Dekker, 1971).
2. Each column is split into 20-bit integer slices, whose cross-products an ordinary float64 matrix
   product computes exactly (Ozaki et al., 2012).
3. The resulting Gram matrix is factorized and solved in 80-digit decimal arithmetic.

In array shapes, p is the number of coefficients and m = p + 1 is the number of columns.
"""

from dataclasses import dataclass
from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np

from lrdash.data.design.matrix import Design
from lrdash.data.design.terms import Term
from lrdash.utils import progress
from lrdash.utils.arrays import Array, Indices, make_slices

SLICE_BITS = 20
SLICE_COUNT = 6
BLOCK_ROWS = 1024  # A sum of this many 40-bit products fits in the 53 bits of a float64.
MAX_INT64_ROWS = 512 * BLOCK_ROWS  # The sums over this many rows fit in an int64.
DECIMAL_DIGITS = 80
VELTKAMP_MULTIPLIER = 2**27 + 1


@dataclass(frozen=True, eq=False)
class LeastSquaresSolution:
    """A least-squares solution in the units of the data. Any intercept comes first.

    estimates: (p,), the coefficients.
    inverse_root: (p, p), a matrix S such that S Sᵀ = (XᵀWX)⁻¹.
    rss: the weighted residual sum of squares.
    """

    estimates: Array
    inverse_root: Array
    rss: float


class _DoubleDouble(NamedTuple):
    """Numbers stored as the unevaluated sum `high + low`."""

    high: Array
    low: Array


def solve_in_extended_precision(
    design: Design, terms: list[Term], column_norms: Array
) -> LeastSquaresSolution:
    """Return the least-squares solution on the training rows of `design`.

    terms: the terms to fit, which must be linearly independent.
    column_norms: (m,), an upper bound on the absolute values in each column of √w [1 X y].
    """
    # Dividing column j by 2 ** exponents[j] brings its absolute values below 1/2.
    exponents = np.frexp(column_norms)[1] + 1
    integer_gram = _compute_integer_gram(design, terms, exponents)
    with localcontext(prec=DECIMAL_DIGITS):
        total_bits = SLICE_BITS * SLICE_COUNT
        scales = np.array([Decimal(2) ** int(exponent - total_bits) for exponent in exponents])
        factor = _compute_cholesky(integer_gram * scales[:, None] * scales)
        inverse_root = _invert_triangle(factor[:-1, :-1])
        estimates = inverse_root @ factor[:-1, -1]
        rss = factor[-1, -1] ** 2
        return LeastSquaresSolution(estimates.astype(float), inverse_root.astype(float), float(rss))


def _compute_integer_gram(design: Design, terms: list[Term], exponents: np.ndarray) -> np.ndarray:
    """Return the exact (m, m) Gram matrix of the fixed-point columns, as Python integers."""
    column_count = len(exponents)
    row_count = len(design.train_rows)
    gram = np.zeros((column_count, column_count), dtype=object)
    # partial_grams[k] accumulates the products of slice i and slice j for all i + j = k.
    partial_grams = np.zeros((2 * SLICE_COUNT - 1, column_count, column_count), dtype=np.int64)

    for block in progress.track_items(make_slices(row_count, BLOCK_ROWS)):
        columns = _build_columns(design, terms, design.train_rows[block])
        slices = _split_into_slices(columns, exponents).reshape(SLICE_COUNT * column_count, -1)
        products = (slices @ slices.T).astype(np.int64)
        products = products.reshape(SLICE_COUNT, column_count, SLICE_COUNT, column_count)
        for i in range(SLICE_COUNT):
            partial_grams[i : i + SLICE_COUNT] += products[i].transpose(1, 0, 2)

        if block.stop % MAX_INT64_ROWS == 0 or block.stop == row_count:
            for significance, partial_gram in enumerate(partial_grams[::-1]):
                gram += partial_gram.astype(object) << (SLICE_BITS * significance)
            partial_grams[:] = 0
    return gram


def _build_columns(design: Design, terms: list[Term], rows: Indices) -> _DoubleDouble:
    """Return the (m, rows) transpose of √w [1 X y] at `rows`."""
    zeros = np.zeros(len(rows))
    columns = []
    if design.spec.intercept:
        columns.append(_DoubleDouble(np.ones(len(rows)), zeros))
    for term in terms:
        first_factor, *other_factors = term.expand_factors(design.values, rows)
        product = _DoubleDouble(first_factor, zeros)
        for factor in other_factors:
            product = _multiply_double_double(product, factor)
        columns.append(product)
    columns.append(_DoubleDouble(design.y[rows], zeros))

    matrix = _DoubleDouble(*np.transpose(columns, (1, 0, 2)))
    if design.weights is None:
        return matrix
    return _multiply_double_double(matrix, np.sqrt(design.get_weights(rows)))


def _split_into_slices(columns: _DoubleDouble, exponents: np.ndarray) -> Array:
    """Return the (slices, m, rows) signed digits of the scaled columns, most significant first."""
    high = np.ldexp(columns.high, -exponents[:, None])
    low = np.ldexp(columns.low, -exponents[:, None])
    slices = np.empty((SLICE_COUNT, *high.shape))
    for digits in slices:
        high = high * 2**SLICE_BITS
        low = low * 2**SLICE_BITS
        np.rint(high, out=digits)
        high, low = _add_exactly(high - digits, low)
    return slices


def _add_exactly(a: Array, b: Array) -> _DoubleDouble:
    """Return a + b and its rounding error, by Knuth's TwoSum."""
    total = a + b
    rounded_b = total - a
    rounded_a = total - rounded_b
    return _DoubleDouble(total, (a - rounded_a) + (b - rounded_b))


def _multiply_double_double(a: _DoubleDouble, b: Array) -> _DoubleDouble:
    """Return the product of a double-double and a float64 (Dekker, 1971)."""
    a_upper, a_lower = _split_significand(a.high)
    b_upper, b_lower = _split_significand(b)
    product = a.high * b
    error = (a_upper * b_upper - product) + a_upper * b_lower + a_lower * b_upper
    return _add_exactly(product, error + a_lower * b_lower + a.low * b)


def _split_significand(a: Array) -> tuple[Array, Array]:
    """Return two 26-bit numbers whose sum is `a`, by Veltkamp's splitting."""
    scaled = a * VELTKAMP_MULTIPLIER
    upper = scaled - (scaled - a)
    return upper, a - upper


def _compute_cholesky(gram: np.ndarray) -> np.ndarray:
    """Return the upper Cholesky factor of a square matrix of `Decimal`s."""
    factor = np.full(gram.shape, Decimal(0))
    for row in range(len(factor)):
        remainder = gram[row, row:] - factor[:row, row] @ factor[:row, row:]
        # Only the last pivot, which is the RSS, can round to below zero, for a perfect fit.
        factor[row, row] = max(remainder[0], Decimal(0)).sqrt()
        factor[row, row + 1 :] = remainder[1:] / factor[row, row]
    return factor


def _invert_triangle(triangle: np.ndarray) -> np.ndarray:
    """Return the inverse of an upper triangular matrix of `Decimal`s, by back substitution."""
    inverse = np.full(triangle.shape, Decimal(0))
    for row in reversed(range(len(triangle))):
        inverse[row, row] = Decimal(1)
        inverse[row, row:] -= triangle[row, row + 1 :] @ inverse[row + 1 :, row:]
        inverse[row, row:] /= triangle[row, row]
    return inverse
