"""The tables of descriptive statistics and correlations, as a journal sets them."""

from collections.abc import Sequence

import numpy as np

from lrdash.analysis.inspection import descriptives
from lrdash.data.columns import Columns
from lrdash.report.text_table import SIGNIFICANCE_NOTE, SectionedTable, format_decimal, format_stars
from lrdash.utils.arrays import Indices
from lrdash.utils.formatting import choose_decimal_count, format_fixed, format_p_value

MAX_DESCRIBED_COLUMNS = 40
MIN_DECIMALS = 2


def build_descriptives_table(
    columns: Columns, names: Sequence[str], rows: Indices
) -> SectionedTable:
    """Return the n, mean, SD and range at `rows` of the columns in `names`."""
    table = descriptives.describe_columns(columns, names[:MAX_DESCRIBED_COLUMNS], rows)
    body = []
    for name, count, mean, sd, low, high in table.itertuples():
        decimals = choose_decimal_count([sd], MIN_DECIMALS)
        if decimals is not None:
            decimals = max(decimals, MIN_DECIMALS)
        cells = [format_decimal(value, decimals) for value in (mean, sd, low, high)]
        body.append([name, f"{count:,}", *cells])
    header = ["Variable", "n", "M", "SD", "Min", "Max"]
    return SectionedTable(
        [[header], body], _describe_omission(names, len(body)), "Descriptive Statistics"
    )


def build_correlation_table(
    columns: Columns, names: Sequence[str], rows: Indices, has_p_values: bool
) -> SectionedTable:
    """Return the lower triangle of Pearson's correlations between two or more `names`.

    has_p_values: whether each variable gets a row of p-values, besides the asterisks.
    """
    listed = names[: descriptives.MAX_CORRELATED_COLUMNS]
    r, counts, p = (
        table.to_numpy() for table in descriptives.compute_correlations(columns, listed, rows)
    )
    has_one_count = np.ptp(counts) == 0
    body = []
    for index, name in enumerate(listed):
        padding = [""] * (len(listed) - index - 1)
        cells = [
            format_fixed(r[index, other], 2) + format_stars(p[index, other])
            for other in range(index)
        ]
        body.append([f"{index + 1}. {name}", *cells, "—", *padding])
        if index and has_p_values:
            body.append(["p", *map(format_p_value, p[index, :index]), "", *padding])
        if index and not has_one_count:
            body.append(["n", *(f"{count:,}" for count in counts[index, :index]), "", *padding])
    header = ["Variable", *map(str, range(1, len(listed) + 1))]
    count_text = (
        f"n = {counts[0, 0]:,}." if has_one_count else "Each uses the rows that have both values."
    )
    notes = ["Pearson's r.", count_text, _describe_omission(names, len(listed)), SIGNIFICANCE_NOTE]
    footnote = " ".join(filter(None, notes))
    return SectionedTable([[header], body], footnote, "Correlations", [row[0] for row in body])


def _describe_omission(names: Sequence[str], listed_count: int) -> str:
    return (
        f"The first {listed_count} of {len(names):,} variables."
        if listed_count < len(names)
        else ""
    )
