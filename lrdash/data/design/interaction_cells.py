"""The cells of an interaction between two discrete predictors. A cell is one pair of levels."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lrdash.data.design.terms import Term
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.utils.arrays import Array, Indices, Mask


class InteractionCells(NamedTuple):
    """Two interacting predictors.

    observed_mask: (levels of first, levels of second), true for the cells with a training row.
    """

    first: ColumnEncoder
    second: ColumnEncoder
    observed_mask: Mask

    def locate_cells(self, values: Mapping[str, Array], rows: Indices) -> Indices:
        """Return the flat index into `observed_mask` for each of `rows`.

        values: encoded values, by predictor name.
        """
        first_codes = values[self.first.name][rows].astype(np.intp)
        second_codes = values[self.second.name][rows].astype(np.intp)
        shape = self.observed_mask.shape
        return np.ravel_multi_index((first_codes, second_codes), shape, mode="clip")

    def describe_cell(self, cell: int) -> str:
        """Return text such as "sex = male with region = north" for the flat index `cell`."""
        levels = np.unravel_index(cell, self.observed_mask.shape)
        return " with ".join(
            f"{encoder.name} = {encoder.discrete_levels[level]}"
            for encoder, level in zip((self.first, self.second), levels, strict=True)
        )


def find_incomplete_interactions(
    terms: tuple[Term, ...],
    encoders: Mapping[str, ColumnEncoder],
    values: Mapping[str, Array],
    train_rows: Indices,
) -> Iterator[InteractionCells]:
    """Yield the interactions of two discrete predictors in which a cell has no training row."""
    pairs = dict.fromkeys(term.columns for term in terms if len(term.factors) == 2)
    for first_name, second_name in pairs:
        first = encoders[first_name]
        second = encoders[second_name]
        if not first.discrete_levels or not second.discrete_levels:
            continue
        shape = (len(first.discrete_levels), len(second.discrete_levels))
        interaction = InteractionCells(first, second, np.zeros(shape, dtype=bool))
        interaction.observed_mask.flat[interaction.locate_cells(values, train_rows)] = True
        if not interaction.observed_mask.all():
            yield interaction
