"""Descriptive statistics and correlations of numeric columns, in their own units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lrdash.data.columns import NUMERIC_KINDS, Columns
from lrdash.data.design.matrix import Design
from lrdash.utils.arrays import Indices, iter_blocks

MAX_CORRELATED_COLUMNS = 12


class Correlations(NamedTuple):
    """Pearson's r, the number of rows that have both values, and the two-sided p-value."""

    r: pd.DataFrame
    n: pd.DataFrame
    p: pd.DataFrame


def list_numeric_variables(design: Design) -> list[str]:
    """Return the target and the predictors that are numbers or yes/no values."""
    names = [design.target.name, *design.predictors]
    return [name for name in names if design.columns[name].kind in NUMERIC_KINDS]


def describe_columns(columns: Columns, names: Sequence[str], rows: Indices) -> pd.DataFrame:
    """Return the "n", "mean", "sd", "min" and "max" at `rows` of each column in `names`."""
    records = []
    for name in names:
        values = pd.Series(columns[name].values[rows])
        with np.errstate(over="ignore", invalid="ignore"):
            records.append(
                (values.count(), values.mean(), values.std(), values.min(), values.max())
            )
    return pd.DataFrame(records, list(names), ["n", "mean", "sd", "min", "max"])


def compute_correlations(columns: Columns, names: Sequence[str], rows: Indices) -> Correlations:
    """Correlate each pair of `names`, over those of `rows` that have both values."""
    lows, highs = np.array([(columns[name].low, columns[name].high) for name in names]).T[..., None]
    counts, sums, squares, products = np.zeros((4, len(names), len(names)))
    for block in iter_blocks(len(rows), len(names)):
        values = np.array([columns[name].values[rows[block]] for name in names])
        is_present = (~np.isnan(values)).astype(float)
        values = np.nan_to_num((values - lows) / np.where(highs > lows, highs - lows, 1))
        counts += is_present @ is_present.T
        sums += values @ is_present.T
        squares += values**2 @ is_present.T
        products += values @ values.T
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = counts * squares - sums**2
        r = np.clip((counts * products - sums * sums.T) / np.sqrt(variances * variances.T), -1, 1)
        p = special.betainc(np.where(counts > 2, counts - 2, np.nan) / 2, 0.5, 1 - r**2)
    return Correlations(
        *(pd.DataFrame(table, list(names), list(names)) for table in (r, counts.astype(int), p))
    )
