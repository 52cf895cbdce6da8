"""The regression table of a paper: several models side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.analysis.inference.sampling_distribution import FTest
from lrdash.data.design.terms import INTERCEPT
from lrdash.data.expressions import format_conditions
from lrdash.report.model_column import ModelColumn
from lrdash.report.text_table import (
    ALPHA,
    SIGNIFICANCE_NOTE,
    Row,
    SectionedTable,
    format_decimal,
    format_stars,
)
from lrdash.utils import checks
from lrdash.utils.formatting import (
    DEFAULT_DIGITS,
    choose_decimal_count,
    format_fixed,
    format_list,
    format_p_value,
)
from lrdash.utils.records import set_frozen_fields

STATISTIC_HEADINGS = {"b": "B", "se": "SE", "beta": "β", "interval": "95% CI", "p": "p"}
DEFAULT_STATISTICS = ("b", "se")
MAX_DECIMALS = 8
JOURNAL_DECIMALS = 3
MAX_STATISTIC_COLUMNS = 9  # a wider table puts each statistic in a row of its own

_ROW_SUFFIXES = {
    "b": "",
    "se": ", standard error",
    "beta": ", β",
    "interval": ", 95% CI",
    "p": ", p",
}
_FILTER_LABEL = "Rows where"
_BOUNDED_DETAILS = ("R²", "Adjusted R²", "Within R²", "ΔR²", "p of the change")
_Term = Mapping[str, float]  # a row of a coefficient table


class NestedComparison(NamedTuple):
    """The test of a model against an earlier one that is nested in it.

    r2_change: NaN if only one of the two has a centred R².
    """

    reduced_name: str
    test: FTest
    r2_change: float


def choose_decimals(columns: Mapping[str, ModelColumn]) -> int | None:
    """Return the usual count of decimals, or None if that would hide a term's standard error."""
    for column in columns.values():
        table = column.coefficients
        sizes = table.get("std_error", table["estimate"]).abs()
        if sizes.between(0, 10.0**-JOURNAL_DECIMALS, inclusive="neither").any():
            return None
    return JOURNAL_DECIMALS


def _format_denominator_df(test: FTest) -> str:
    return f"{test.denominator_df:.1f}".removesuffix(".0")


def _format_f_distribution(test: FTest) -> str:
    return f"F({test.df}, {_format_denominator_df(test)})"


def format_f_test(test: FTest) -> str:
    """Return text such as "F(2, 97) = 4.21, p = 0.018"."""
    statistic = format_fixed(test.statistic, 2)
    return f"{_format_f_distribution(test)} = {statistic}, {format_p_clause(test.p_value)}"


def format_p_clause(p_value: float) -> str:
    """Return text such as "p = 0.021" or "p < 0.001"."""
    return f"p = {format_p_value(p_value)}".replace("= <", "< ")


def describe_slope_test(name: str, test: FTest | None) -> str:
    """Return the result of `compare_slopes` for column `name` as a sentence."""
    if not test:
        return f"These rows cannot test whether the slopes differ by {name}."
    verdict = "differ" if test.p_value < ALPHA else "do not differ significantly"
    return f"The slopes {verdict} by {name}: {format_f_test(test)}."


@dataclass(frozen=True, eq=False)
class ModelTable:
    """The models' columns by name, in display order, and how to format them.

    statistics: keys of `STATISTIC_HEADINGS`.
    decimals: None gives each number four significant digits.
    slope_test: if the columns are one model's levels, the sentence that compares their slopes.
    """

    columns: Mapping[str, ModelColumn]
    statistics: Sequence[str] = DEFAULT_STATISTICS
    decimals: int | None = None
    slope_test: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.statistics, list | tuple) or not self.statistics:
            raise checks.make_type_error(
                "statistics", self.statistics, "a list such as ['b', 'se']"
            )
        for statistic in self.statistics:
            checks.check_choice("statistics", statistic, STATISTIC_HEADINGS)
        if self.decimals is not None:
            decimals = checks.check_integer("decimals", self.decimals, 0, MAX_DECIMALS)
            set_frozen_fields(self, decimals=decimals)

    @property
    def has_common_rows(self) -> bool:
        return len({column.summary.rows_digest for column in self.columns.values()}) == 1

    def to_frame(self) -> pd.DataFrame:
        """Return the table that `lrdash.model_table` documents."""
        rows = [
            [term + _ROW_SUFFIXES[statistic], *cells]
            for term, statistic, cells in self._list_coefficient_rows()
        ]
        rows += self._list_detail_rows(is_compact=False)
        frame = pd.DataFrame(
            [row[1:] for row in rows], [row[0] for row in rows], list(self.columns)
        )
        frame.attrs["note"] = self._write_note(is_stacked=True)
        return frame

    def to_sections(self, title: str = "") -> SectionedTable:
        """Return the table for a page or a document, with a column per statistic if they fit."""
        width = len(self.statistics)
        is_stacked = (
            len(self.columns) * width > MAX_STATISTIC_COLUMNS
            or width == 1
            or tuple(self.statistics) == DEFAULT_STATISTICS
        )
        note = self._write_note(is_stacked)
        details = self._list_detail_rows(is_compact=True)
        model_header = ["", *self.columns]
        if is_stacked:
            sections = [[model_header], self._list_stacked_rows(), details]
            bounded_rows = [
                STATISTIC_HEADINGS[name] for name in ("beta", "p") if name in self.statistics
            ]
            return SectionedTable(sections, note, title, [*bounded_rows, *_BOUNDED_DETAILS])

        def pad_cells(row: Row) -> Row:
            return [row[0], *(text for cell in row[1:] for text in [cell] + [""] * (width - 1))]

        header = [["", *[STATISTIC_HEADINGS[name] for name in self.statistics] * len(self.columns)]]
        if len(self.columns) > 1 or not title:  # a title already names a single model
            header.insert(0, pad_cells(model_header))
        rows = []
        for term, models in self._collect_terms().items():
            cells = [
                self._format_cell(values, name) for values in models for name in self.statistics
            ]
            rows.append([term, *(cell.strip("()") for cell in cells)])
        sections = [header, rows, list(map(pad_cells, details))]
        return SectionedTable(sections, note, title, _BOUNDED_DETAILS)

    def _list_stacked_rows(self) -> list[Row]:
        """Return a row for each term and statistic. Only a term's first row has its name."""
        rows = []
        previous_term = None
        for term, statistic, cells in self._list_coefficient_rows():
            label = "" if statistic in ("se", "interval") else STATISTIC_HEADINGS[statistic]
            rows.append([label if term == previous_term else term, *cells])
            previous_term = term
        return rows

    def _collect_terms(self) -> dict[str, list[_Term]]:
        """Return each term's row in every model, which is empty if the model lacks the term."""
        tables = [column.coefficients.to_dict("index") for column in self.columns.values()]
        terms = dict.fromkeys(term for table in tables for term in table)
        return {
            term: [table.get(term, {}) for table in tables]
            for term in sorted(terms, key=lambda term: term != INTERCEPT)
        }

    def _list_coefficient_rows(self) -> list[tuple[str, str, Row]]:
        """Return the term, the statistic and the models' cells, for each row that is not blank."""
        rows = [
            (term, statistic, [self._format_cell(values, statistic) for values in models])
            for term, models in self._collect_terms().items()
            for statistic in self.statistics
        ]
        return [row for row in rows if any(row[2])]

    def format_value(self, value: float) -> str:
        """Format one number with its trailing zeros, or return "" for NaN."""
        if np.isnan(value):
            return ""
        decimals = self.decimals
        if decimals is None:
            decimals = choose_decimal_count([value], DEFAULT_DIGITS)
        return format_decimal(value, decimals)

    def _format_cell(self, values: _Term, statistic: str) -> str:
        def format_field(field: str) -> str:
            return self.format_value(values.get(field, np.nan))

        p_value = values.get("p_value", np.nan)
        if statistic == "p":
            return format_p_value(p_value)
        if statistic == "interval":
            return format_field("lower") and f"[{format_field('lower')}, {format_field('upper')}]"
        if statistic == "se":
            return format_field("std_error") and f"({format_field('std_error')})"
        text = format_field("estimate" if statistic == "b" else "beta")
        has_stars = text and (statistic == "b" or "b" not in self.statistics)
        return text + format_stars(p_value) if has_stars else text

    def find_nested_test(self, name: str) -> NestedComparison | None:
        """Return the comparison with the nearest earlier model that is nested in model `name`."""
        names = list(self.columns)
        full = self.columns[name].summary
        for earlier_name in reversed(names[: names.index(name)]):
            reduced = self.columns[earlier_name].summary
            if test := full.compare_with_nested(reduced):
                # A centred and an uncentred R² have different denominators.
                is_comparable = full.is_centred == reduced.is_centred
                r2_change = full.r2 - reduced.r2 if is_comparable else np.nan
                return NestedComparison(earlier_name, test, r2_change)
        return None

    def _split_settings(self) -> tuple[dict[str, str], list[dict[str, str]]]:
        """Return the settings that every model has, and the others of each model."""
        columns = list(self.columns.values())
        shared = {
            label: text
            for label, text in columns[0].settings.items()
            if all(column.settings[label] == text for column in columns)
        }
        conditions = [
            item for item in columns[0].where if all(item in column.where for column in columns)
        ]
        own_settings = []
        for column in columns:
            own = {label: text for label, text in column.settings.items() if label not in shared}
            if not self.slope_test:  # a level's heading states its condition
                own[_FILTER_LABEL] = format_conditions(
                    item for item in column.where if item not in conditions
                )
            own_settings.append(own)
        return shared | {_FILTER_LABEL: format_conditions(conditions)}, own_settings

    def _list_detail_rows(self, is_compact: bool) -> list[Row]:
        """Return the settings, the fixed effects, and the statistics of each fit.

        is_compact: whether to leave shared settings and degrees of freedom to the note.
        """
        if is_compact:
            _, settings = self._split_settings()
        else:
            settings = [
                column.settings | {_FILTER_LABEL: format_conditions(column.where)}
                for column in self.columns.values()
            ]
        factors = dict.fromkeys(
            name for column in self.columns.values() for name in column.absorbed
        )
        records = []
        for record, (name, column) in zip(settings, self.columns.items(), strict=True):
            for factor in factors:
                record[f"{factor} fixed effects"] = "Yes" if factor in column.absorbed else "No"
            record |= {
                label: f"{count:,}" if count else "" for label, count in column.counts.items()
            }
            record |= {
                label: self.format_value(value) for label, value in column.statistics.items()
            }
            if nested := self.find_nested_test(name):
                test = nested.test
                record["ΔR²"] = self.format_value(nested.r2_change)
                record["F change"] = self.format_value(test.statistic) or "not testable by group"
                if not is_compact and not np.isnan(test.statistic):
                    record["F change"] += f" on {test.df} and {_format_denominator_df(test)} df"
                record["p of the change"] = format_p_value(test.p_value)
            records.append(record)
        labels = dict.fromkeys(label for record in records for label in record)
        rows = [[label, *(record.get(label, "") for record in records)] for label in labels]
        return [row for row in rows if any(row[1:])]

    def _write_note(self, is_stacked: bool) -> str:
        sentences = [
            f"{label}: {text}." for label, text in self._split_settings()[0].items() if text
        ]
        has_tests = any("p_value" in column.coefficients for column in self.columns.values())
        if has_tests and is_stacked and "se" in self.statistics:
            sentences.append("Standard errors are in parentheses.")
        if has_tests and is_stacked and "interval" in self.statistics:
            sentences.append("95% confidence intervals are in square brackets.")
        comparisons = []
        for name in self.columns:
            if nested := self.find_nested_test(name):
                text = f"{name} with {nested.reduced_name}"
                if not np.isnan(nested.test.statistic):
                    text += f", {_format_f_distribution(nested.test)}"
                comparisons.append(text)
        if comparisons:
            sentences.append(f"The change compares {'; '.join(comparisons)}.")
        if not self.has_common_rows and not self.slope_test:
            sentences.append("The models use different rows.")
        targets = dict.fromkeys(column.validation_target for column in self.columns.values())
        sentences.append(f"The RMSE is for {format_list(targets, conjunction='or')}.")
        sentences.append(self.slope_test)
        if has_tests and {"b", "beta"} & set(self.statistics):
            sentences.append(SIGNIFICANCE_NOTE)
        return " ".join(filter(None, sentences))
