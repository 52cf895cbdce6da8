"""The columns of the design matrix: numbers, powers, splines, indicators and their products."""

import math
from collections.abc import Collection, Mapping
from itertools import combinations, takewhile
from typing import NamedTuple

import numpy as np

from lrdash.data.design.splines import SplineFunction, choose_knots, make_spline_functions
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.spec import DesignSpec
from lrdash.utils import limits
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.errors import DataError, ParameterError
from lrdash.utils.formatting import deduplicate_labels

INTERCEPT = "(intercept)"
CONSTANT_PREDICTORS_MESSAGE = "No predictor varies in the rows used. Choose another predictor."
# A polynomial that would lose this many digits to cancellation is shifted to a new origin.
MAX_DIGITS_LOST = 11
# The largest power must lie between 1e-100 and 1e100, so that it can be squared.
MAX_DECIMAL_EXPONENT = 100
# A size error names the largest category if it has more indicators than this.
LARGE_INDICATOR_COUNT = 100
MIN_BLOCK_TERMS = 200
MAX_BLOCK_ROWS = 200


class TermFactor(NamedTuple):
    """One factor of a term: `(column - origin) ** power`, `column == level` or `spline(column)`."""

    column: str
    power: int = 1
    level: int | None = None
    origin: float = 0
    spline: SplineFunction | None = None

    def evaluate_factor(self, values: Array) -> Array:
        """Return the factor for the column's encoded `values`. The result may be `values`."""
        if self.level is not None:
            return (values == self.level).astype(float)
        if self.spline:
            return self.spline.evaluate_spline(values)
        if self.origin:
            values = values - self.origin
        return values if self.power == 1 else values**self.power

    def to_spreadsheet_formula(self, cell: str) -> str:
        """Return the factor as a formula of the `cell` that holds the column's encoded value."""
        if self.level is not None:
            return f"IF({cell}={self.level},1,0)"
        if self.spline:
            return self.spline.to_spreadsheet_formula(cell)
        base = f"({cell}{-self.origin:+})" if self.origin else cell
        return f"{base}^{self.power}" if self.power > 1 else base


_PLAIN_FACTOR_OPTIONS = TermFactor("")[1:]


class Term(NamedTuple):
    """One column of the design matrix, which is the product of its factors."""

    name: str
    factors: tuple[TermFactor, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of the predictor in each factor."""
        return tuple(factor.column for factor in self.factors)

    @property
    def level(self) -> int | None:
        """The level index of the first factor, or None if that is not an indicator."""
        return self.factors[0].level

    @property
    def is_curved(self) -> bool:
        """Whether the term is a power or a spline function."""
        return self.factors[0].power > 1 or self.factors[0].spline is not None

    @property
    def is_linear_numeric(self) -> bool:
        """Whether the term is one numeric predictor, possibly centred."""
        return len(self.factors) == 1 and not self.is_curved and self.level is None

    def expand_factors(self, values: Mapping[str, Array], rows: Indices) -> list[Array]:
        """Return (rows,) arrays whose product is the term. A power p contributes p of them."""
        return [
            factor._replace(power=1).evaluate_factor(values[factor.column][rows])
            for factor in self.factors
            for _ in range(factor.power)
        ]

    def to_spreadsheet_formula(self, cells: Mapping[str, str]) -> str:
        """Return the term as a formula, given the cell with each predictor's encoded value."""
        return "*".join(
            factor.to_spreadsheet_formula(cells[factor.column]) for factor in self.factors
        )


def make_terms(
    encoders: Mapping[str, ColumnEncoder],
    values: Mapping[str, Array],
    spec: DesignSpec,
    train_rows: Indices,
    absorbed: Collection[str] = (),
) -> tuple[Term, ...]:
    """Return each predictor's main effect and its powers or spline, followed by the interactions.

    encoders, values: the encoder and the (rows,) encoded values of each predictor, by name. They
        must cover every name in `spec.powers`, `spec.splines` and the interactions.
    train_rows: the rows that determine the knots, and the size of the matrix.
    absorbed: the names that get no main effect.
    """
    polynomial_names = encoders if spec.degree > 1 else spec.powers
    degrees = {
        name: _resolve_degree(encoders[name], values[name], spec)
        for name in polynomial_names
        if name not in spec.splines
    }
    _check_matrix_size(encoders, degrees | dict(spec.splines), spec, len(train_rows), absorbed)

    has_constant = spec.intercept or any(
        encoder.low == encoder.high != 0 for encoder in encoders.values()
    )
    # With no constant to represent the reference level, the first category keeps all its levels.
    one_hot_name = None
    if not has_constant:
        categories = (name for name, encoder in encoders.items() if encoder.kind == "category")
        one_hot_name = next(categories, None)
    # Shifting a polynomial leaves the fit unchanged only if the terms span a constant.
    can_shift = has_constant or bool(one_hot_name)

    terms: list[Term] = []
    for name, encoder in encoders.items():
        if name in absorbed:
            continue
        terms += _make_main_effect_terms(encoder, drop_reference=name != one_hot_name)
        if name in degrees:
            terms += _make_power_terms(encoder, degrees[name], can_shift=can_shift)
        if name in spec.splines:
            terms += _make_spline_terms(encoder, values[name][train_rows], spec)
    terms += _make_interaction_terms(encoders, spec)
    if not terms:
        raise DataError(CONSTANT_PREDICTORS_MESSAGE)
    return _deduplicate_term_names(terms)


def _make_main_effect_terms(encoder: ColumnEncoder, *, drop_reference: bool = True) -> list[Term]:
    if encoder.kind != "category":
        return [Term(encoder.label, (TermFactor(encoder.name, origin=encoder.origin),))]
    indicators = [
        Term(f"{encoder.name} = {label}", (TermFactor(encoder.name, level=level),))
        for level, label in enumerate(encoder.levels)
    ]
    return indicators[1:] if drop_reference else indicators


def _make_power_terms(encoder: ColumnEncoder, degree: int, *, can_shift: bool) -> list[Term]:
    """Return the terms for the powers from 2 to `degree`."""
    shift = _choose_polynomial_origin(encoder, degree) if can_shift else 0
    origin = encoder.origin or shift
    base = encoder.label
    if origin != encoder.origin:
        sign = "−" if origin > 0 else "+"
        base = f"({base} {sign} {abs(origin):.15g})"
    return [
        Term(f"{base}^{power}", (TermFactor(encoder.name, power, origin=origin),))
        for power in range(2, degree + 1)
    ]


def _make_spline_terms(encoder: ColumnEncoder, values: Array, spec: DesignSpec) -> list[Term]:
    """Return the terms that a spline adds to the linear one. `values` are the training rows'."""
    if encoder.kind == "category":
        problem = "is a category, but a spline needs numbers or dates."
        raise ParameterError("splines", encoder.name, problem)
    if encoder.name in spec.powers:
        problem = "is in powers too. Remove it from one of them."
        raise ParameterError("splines", encoder.name, problem)
    functions = make_spline_functions(choose_knots(values, spec.splines[encoder.name]))
    # The count is in the name, because the functions of splines with other knots all differ.
    return [
        Term(
            f"spline({encoder.label}) {number}/{len(functions)}",
            (TermFactor(encoder.name, spline=function),),
        )
        for number, function in enumerate(functions, start=1)
    ]


def _make_interaction_terms(encoders: Mapping[str, ColumnEncoder], spec: DesignSpec) -> list[Term]:
    pairs = [*combinations(spec.interactions, 2), *spec.pairs]
    distinct_pairs = {frozenset(pair): pair for pair in pairs if pair[0] != pair[1]}
    terms = []
    for first, second in distinct_pairs.values():
        right_terms = _make_main_effect_terms(encoders[second])
        for left in _make_main_effect_terms(encoders[first]):
            for right in right_terms:
                terms.append(Term(f"{left.name} × {right.name}", left.factors + right.factors))
    return terms


def _resolve_degree(encoder: ColumnEncoder, values: Array, spec: DesignSpec) -> int:
    """Return the highest power to create for one predictor."""
    degree = max(spec.degree, spec.powers.get(encoder.name, 1))
    if degree == 1 or encoder.kind == "category":
        return 1
    # Powers of a column with only two distinct values are collinear with it.
    if not ((values > np.nanmin(values)) & (values < np.nanmax(values))).any():
        return 1
    magnitude = np.nanmax(np.abs(values))
    if abs(math.log10(magnitude)) * degree > MAX_DECIMAL_EXPONENT:
        problem = (
            f"is not allowed: {encoder.label} to the power {degree} is too extreme to compute "
            "with. Lower the degree, or change the column's units."
        )
        if degree == spec.degree:
            raise ParameterError("degree", degree, problem)
        raise ParameterError("powers", {encoder.name: degree}, problem)
    return degree


def _choose_polynomial_origin(encoder: ColumnEncoder, degree: int) -> float:
    """Return a rounded midpoint if the raw powers would be numerically collinear, or else 0.

    That happens when the range is narrow relative to its distance from zero, as for dates.
    """
    if degree == 1 or encoder.low == encoder.high:
        return 0
    low = encoder.transform_scalar(encoder.low)
    high = encoder.transform_scalar(encoder.high)
    midpoint = (low + high) / 2
    half_range = (high - low) / 2
    if abs(midpoint) <= 4 * half_range:
        return 0
    digits_lost = math.log10(4 * abs(midpoint) / half_range) * degree
    if digits_lost < MAX_DIGITS_LOST:
        return 0
    return round(midpoint, -math.floor(math.log10(half_range)))


def _check_matrix_size(
    encoders: Mapping[str, ColumnEncoder],
    degrees: dict[str, int],
    spec: DesignSpec,
    row_count: int,
    absorbed: Collection[str],
) -> None:
    """Count the terms before creating them, and raise `SizeLimitError` if there are too many."""
    widths = {
        name: len(encoder.levels) - 1 if encoder.levels else 1 for name, encoder in encoders.items()
    }
    power_count = sum(widths[name] * (degree - 1) for name, degree in degrees.items())
    # The sum of the products of all pairs of widths is (sum² − sum of squares) / 2.
    interaction_widths = [widths[name] for name in spec.interactions]
    sum_of_squares = sum(width**2 for width in interaction_widths)
    interaction_count = (sum(interaction_widths) ** 2 - sum_of_squares) // 2
    pair_count = sum(widths[first] * widths[second] for first, second in spec.pairs)
    widths |= dict.fromkeys(absorbed, 0)
    term_count = sum(widths.values()) + power_count + interaction_count + pair_count

    advice = "Pool rare categories, or use fewer predictors, powers or interactions."
    widest = max(widths, key=widths.__getitem__)
    if widths[widest] > LARGE_INDICATOR_COUNT:
        advice = (
            f"{widest} has {widths[widest] + 1:,} categories, which could be absorbed as fixed "
            f"effects. {advice}"
        )
    limits.TERMS.check_amount(term_count, "The model would have", advice)
    limits.CELLS.check_amount(term_count * row_count, "Once encoded, the data would have", advice)


def _deduplicate_term_names(terms: list[Term]) -> tuple[Term, ...]:
    """Add a suffix such as " (2)" to repeated names. A column may be named "x^2" already."""
    names = [INTERCEPT, *(term.name for term in terms)]
    if len(set(names)) == len(names):
        return tuple(terms)
    return tuple(map(Term, deduplicate_labels(names)[1:], (term.factors for term in terms)))


def _is_plain_column(term: Term) -> bool:
    """Return whether `term` is one predictor's encoded values, unchanged."""
    return len(term.factors) == 1 and term.factors[0][1:] == _PLAIN_FACTOR_OPTIONS


def evaluate_terms(
    terms: tuple[Term, ...], values: Mapping[str, Array], rows: np.ndarray | slice, out: Array
) -> Array:
    """Write the values of `terms` into `out`, and return it.

    values: encoded values, by predictor name.
    rows: the elements of `values` to use.
    out: a (terms, rows) array.
    """
    if len(terms) > MIN_BLOCK_TERMS and len(next(iter(values.values()))) <= MAX_BLOCK_ROWS:
        # In a short, wide table, one copy of all plain columns is faster than a call for each.
        plain_count = sum(1 for _ in takewhile(_is_plain_column, terms))
        if plain_count > MIN_BLOCK_TERMS:
            block = np.array([values[term.factors[0].column] for term in terms[:plain_count]])
            out[:plain_count] = block[:, rows]
            evaluate_terms(terms[plain_count:], values, rows, out[plain_count:])
            return out
    gathered: dict[str, Array] = {}  # each predictor's values at `rows`
    for term, term_values in zip(terms, out, strict=True):
        if _is_plain_column(term) and not isinstance(rows, slice):
            # Gather directly into `out`. With the default mode, `take` would use a buffer.
            name = term.factors[0].column
            gathered[name] = values[name].take(rows, 0, term_values, "clip")
            continue
        for index, factor in enumerate(term.factors):
            if factor.column not in gathered:
                gathered[factor.column] = values[factor.column][rows]
            if index == 0:
                term_values[:] = factor.evaluate_factor(gathered[factor.column])
            else:
                term_values *= factor.evaluate_factor(gathered[factor.column])
    return out
