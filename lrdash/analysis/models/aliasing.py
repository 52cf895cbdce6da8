"""Estimability of least-squares predictions after aliased terms have been dropped.

An aliased term is a linear combination of earlier terms. Dropping a different term of the same
dependency would fit the training rows equally well. The two fits agree on a new row only if that
row satisfies the dependency too.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from lrdash.analysis.models.scaling import Scaling
from lrdash.methods.path import LeastSquaresProblem
from lrdash.utils.arrays import Array, Indices, Mask
from lrdash.utils.formatting import format_list

# A fraction of an aliased term's SD, large enough to accept values that were rounded on entry.
ALIASED_TERM_TOLERANCE = 1e-3
# A fraction of a constant term's value.
CONSTANT_TERM_TOLERANCE = 1e-9


class LinearDependency(NamedTuple):
    """A constraint weights · (terms − centre) = 0 that every training row satisfies.

    weights: (terms,).
    tolerance: the largest absolute value of the left side that counts as zero.
    violation_note: the note for a new row that violates the constraint.
    """

    weights: Array
    tolerance: float
    violation_note: str


def find_dependencies(
    scaling: Scaling, problem: LeastSquaresProblem, is_aliased: Mask
) -> list[LinearDependency]:
    """Return the dependencies that a new row must satisfy for its prediction to be estimable.

    is_aliased: (varying terms,), True for the terms that least squares dropped.

    A constant interaction adds a dependency. A dropped power or a constant single column adds none,
    because no other term could reasonably have been dropped instead.
    """
    terms = scaling.subset.design.terms
    varying_terms = np.flatnonzero(scaling.is_varying)
    dependencies = []

    for term in np.flatnonzero(~scaling.is_varying).tolist():
        if len(terms[term].columns) > 1:
            tolerance = CONSTANT_TERM_TOLERANCE * abs(scaling.centre[term])
            no_terms = varying_terms[:0]
            dependencies.append(_make_dependency(scaling, term, no_terms, np.zeros(0), tolerance))

    if is_aliased.any():
        # Regress the aliased terms on the retained ones. The result is (retained, aliased).
        z = problem.z
        scaled_slopes = lstsq(z[:, ~is_aliased], z[:, is_aliased], cond=0, lapack_driver="gelsy")[0]
        retained_terms = varying_terms[~is_aliased]
        slope_rows = scaled_slopes.T / scaling.divisor[retained_terms]
        for term, slope_row in zip(varying_terms[is_aliased], slope_rows, strict=True):
            if not terms[term].is_curved:
                slopes = slope_row * scaling.divisor[term]
                tolerance = ALIASED_TERM_TOLERANCE * scaling.sd[term]
                dependencies.append(
                    _make_dependency(scaling, term, retained_terms, slopes, tolerance)
                )
    return dependencies


def _make_dependency(
    scaling: Scaling, term: int, other_terms: Indices, slopes: Array, tolerance: float
) -> LinearDependency:
    """Return the constraint that the centred `term` equals `slopes` · the centred `other_terms`."""
    terms = scaling.subset.design.terms
    weights = np.zeros(len(terms))
    weights[term] = 1
    weights[other_terms] = -slopes
    is_involved = np.abs(slopes) * scaling.sd[other_terms] > tolerance
    involved_terms = (term, *other_terms[is_involved])
    names = dict.fromkeys(name for j in involved_terms for name in terms[j].columns)
    note = f"no training row combines {format_list(names)} in this way, so the model cannot say"
    return LinearDependency(weights, tolerance, note)
