"""Detection of totals, means and other rows that summarize the data.

A label alone is not enough evidence: Total is also a company, and Max a first name.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lrdash.readers.layout.row_profiles import (
    MAX_CANDIDATE_ROWS,
    MAX_MAGNITUDE,
    RowProfiles,
    is_year_like,
)
from lrdash.readers.layout.sum_matching import (
    LIKELY_P_VALUE,
    POSSIBLE_P_VALUE,
    SUM_TOLERANCE,
    estimate_sum_p_values,
)
from lrdash.readers.parsing.cell_types import TYPE_BITS, CellType
from lrdash.utils.arrays import select_evenly_spaced

_TOTAL = (
    r"(grand |sub-? ?|overall )?totals?|totale|totaal|totaux|sum|summe|suma|soma|somme|gesamt"
    r"|insgesamt|zusammen|razem|итого|всего|合计|总计|合計|總計|小计|합계|총계"
)
_MEAN = r"mean|average|avg\.?|mittelwert|durchschnitt|moyenne|promedio|média|平均值?"
_STATISTIC = r"median|min(imum)?|max(imum)?|count|sd|std\.? ?(dev\.?)?|stdev|standard deviation"
SUMMARY_LABEL_PATTERN = (
    rf"(?i)^({_TOTAL}|{_MEAN}|median|all|overall)([ :(,]|$)|^({_STATISTIC}):?$| (sub)?total$"
)
# Groups of countries, as the World Bank and similar sources name them.
_WORLD = r"^(World|Welt|Monde|Mundo|Euro area|European Union|OECD)\b ?(\(.*|members|total)?$"
_REGION = (
    r"[- ]income|IDA|IBRD|dividend|mall states|World|countries|and the B|^(Africa|Asia|Europe"
    r"|Oceania|Latin Am|(North|South) America|(East|South) Asia|Sub-Sahar|Middle East)"
)

_MAX_LABEL_COLUMNS = 4
_LABEL_SEARCH_COLUMNS = 50
_MAX_NESTING_DEPTH = 3  # such as a country, its regions and their towns
# A summary label that occurs this often may be an ordinary category, so it needs more evidence.
_FREQUENT_LABEL_COUNT = 7


class RowFinding(NamedTuple):
    """Rows that may not be data.

    should_skip: the default action.
    reason: completes "Skipped row 9: ..." in the import log.
    is_certain: if False, the user may overrule the default action.
    """

    row_indices: np.ndarray
    should_skip: bool
    reason: str
    is_certain: bool = False


def find_summary_rows(profiles: RowProfiles, row_indices: np.ndarray) -> Iterator[RowFinding]:
    """Yield one finding, which may be empty, for each kind of summary row among `row_indices`."""
    detector = _SummaryDetector(profiles, row_indices)
    is_year_row = detector.find_year_rows()
    yield RowFinding(row_indices[is_year_row], True, "the same year in every column")

    has_summary_label = detector.match_labels(SUMMARY_LABEL_PATTERN)
    is_confirmed = detector.confirm_labelled_summaries(has_summary_label)
    p_values = detector.estimate_p_values(~is_confirmed & ~is_year_row)
    is_label_frequent = has_summary_label.sum() >= _FREQUENT_LABEL_COUNT
    max_p_value = LIKELY_P_VALUE if is_label_frequent else POSSIBLE_P_VALUE
    is_confirmed |= has_summary_label & (p_values <= max_p_value)
    yield RowFinding(row_indices[is_confirmed], True, "a summary of other rows", is_certain=True)

    is_likely_sum = ~is_confirmed & (p_values <= LIKELY_P_VALUE)
    yield RowFinding(row_indices[is_likely_sum], True, "the sum of other rows")
    is_undecided = ~is_confirmed & (p_values > LIKELY_P_VALUE)
    is_possible_sum = is_undecided & (p_values < 1)
    yield RowFinding(row_indices[is_possible_sum], False, "perhaps the sum of other rows")

    is_ordinary = is_undecided & ~is_year_row & ~has_summary_label
    if detector.label_columns and is_ordinary.sum() > 7:
        is_aggregate = detector.find_aggregate_rows(is_ordinary)
        # A table that has totals probably has other aggregates too, but not after its last row.
        should_skip = (is_confirmed | is_likely_sum).any() and not is_aggregate[-1]
        reason = "perhaps the figures of a wider group"
        yield RowFinding(row_indices[is_aggregate], should_skip, reason)

    is_unconfirmed = has_summary_label & ~is_confirmed
    if is_unconfirmed.any():
        skip_mask, keep_mask = detector.classify_unconfirmed_summaries(is_unconfirmed)
        reason = "called a total or a mean, but the other rows do not give it"
        yield RowFinding(row_indices[skip_mask], True, reason)
        yield RowFinding(row_indices[keep_mask], False, reason)


class _SummaryDetector:
    """Tests on a table's data rows. Every mask has one element for each of `row_indices`.

    label_columns: the indices of the first few columns that contain text.
    x: (columns, rows) the numbers in a sample of the value columns, with 0 for other cells.
    """

    def __init__(self, profiles: RowProfiles, row_indices: np.ndarray) -> None:
        self.profiles = profiles
        self.row_indices = row_indices
        self.row_count = len(row_indices)
        sample = np.append(row_indices[:MAX_CANDIDATE_ROWS], row_indices[-MAX_CANDIDATE_ROWS:])
        cell_types = profiles.get_cell_types(sample)
        has_text = (cell_types[:_LABEL_SEARCH_COLUMNS] == CellType.TEXT).any(axis=1)
        self.label_columns = np.flatnonzero(has_text)[:_MAX_LABEL_COLUMNS].tolist()
        has_numbers = profiles.is_value_column & (cell_types >= CellType.INTEGER).any(axis=1)
        self.x = self._extract_numbers(np.flatnonzero(has_numbers))

    def _extract_numbers(self, column_indices: np.ndarray) -> np.ndarray:
        max_column_count = 10 if self.row_count < 100_000 else 2
        column_indices = column_indices[select_evenly_spaced(len(column_indices), max_column_count)]
        selection = np.ix_(column_indices, self.row_indices)
        cell_types = self.profiles.cells.tags[selection] & TYPE_BITS
        x = self.profiles.cells.values[selection]
        x.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=x)
        x[cell_types < CellType.INTEGER] = 0
        # Take 1,234 as thousands unless its column has decimal commas, and 1.234 likewise.
        for ambiguous_type, decimal_type in (
            (CellType.POINT_OR_THOUSANDS, CellType.DECIMAL_POINT),
            (CellType.COMMA_OR_THOUSANDS, CellType.DECIMAL_COMMA),
        ):
            lacks_decimal_mark = (cell_types != decimal_type).all(axis=1, keepdims=True)
            x[(cell_types == ambiguous_type) & lacks_decimal_mark] *= 1000
        return x

    def match_labels(self, pattern: str) -> np.ndarray:
        """Return a mask of the rows in which some label contains a match of `pattern`."""
        matching_indices = [self.row_indices[:0]]
        for column in self.label_columns:
            matches = self.profiles.find_matching_rows(self.row_indices, column, pattern)
            matching_indices.append(matches)
        return np.isin(self.row_indices, np.concatenate(matching_indices))

    def find_year_rows(self) -> np.ndarray:
        """Return a mask of the rows that repeat one year, unless most columns contain years."""
        x = self.x
        is_year_row = np.zeros(self.row_count, bool)
        if len(x) < 2 or is_year_like(np.median(x[:, :MAX_CANDIDATE_ROWS], axis=1)).mean() > 0.5:
            return is_year_row
        repeats_year = (x[-1] == x[-2]) & (x[-1] >= 1800) & (x[-1] <= 2100)
        for position in np.flatnonzero(repeats_year)[:MAX_CANDIDATE_ROWS]:
            is_year_row[position] = self.profiles.is_year_row(self.row_indices[position])
        return is_year_row

    def confirm_labelled_summaries(self, has_summary_label: np.ndarray) -> np.ndarray:
        """Return a mask of the labelled rows that their numbers or their position confirm."""
        is_confirmed = np.zeros(self.row_count, bool)
        label_count = has_summary_label.sum()
        if not 0 < label_count < min(MAX_CANDIDATE_ROWS, self.row_count):
            return is_confirmed

        profiles = self.profiles
        labelled_positions = np.flatnonzero(has_summary_label)
        other_positions = np.flatnonzero(~has_summary_label)
        runs = np.split(other_positions, np.searchsorted(other_positions, labelled_positions))
        for position, run_above, run_below in zip(labelled_positions, runs, runs[1:], strict=False):
            index = self.row_indices[position]
            label = self._get_summary_label(index)
            is_exact_label = bool(re.fullmatch(f"{_TOTAL}|{_MEAN}|{_STATISTIC}", label))
            # Below the table, it is enough that the label is in a value column, or that the row
            # follows a blank row or another summary.
            is_set_apart = (
                profiles.mismatch_counts[index]
                or profiles.follows_blank_row[index]
                or is_confirmed[position - 1]
            )
            if is_exact_label and is_set_apart and position > other_positions[-1]:
                is_confirmed[position] = True
            elif not re.fullmatch(_STATISTIC, label):
                groups = [run_above, run_below, other_positions]
                min_fraction = 0.3 if is_exact_label else 0.6
                row_values = self.x[:, position]
                min_match_count = max(np.count_nonzero(row_values) * min_fraction, 1)
                match_count = self._count_matching_columns(row_values, label, groups)
                is_confirmed[position] = match_count >= min_match_count

        if label_count >= _FREQUENT_LABEL_COUNT and 2 * is_confirmed.sum() < label_count:
            is_confirmed[:] = False  # the label is an ordinary category
        return is_confirmed

    def _get_summary_label(self, index: int) -> str:
        for text in self.profiles.get_texts(index):
            if re.search(SUMMARY_LABEL_PATTERN, text):
                return text.lower().rstrip(":")
        return ""

    def _count_matching_columns(
        self, row_values: np.ndarray, label: str, groups: list[np.ndarray]
    ) -> int:
        """Return the largest number of columns in which a row is the sum or mean of one group."""
        aggregations: list[Callable[..., np.ndarray]] = [np.sum]
        if re.match(f"{_MEAN}|all|overall", label):
            aggregations.append(np.mean)
        max_count = 0
        for group in groups:
            if len(group) < 2:
                continue
            group_values = self.x[:, group]
            for aggregate in aggregations:
                errors = np.abs(aggregate(group_values, axis=1) - row_values)
                max_count = max(max_count, int(np.sum(errors < SUM_TOLERANCE * np.abs(row_values))))
        return max_count

    def estimate_p_values(self, is_candidate: np.ndarray) -> np.ndarray:
        """Return `estimate_sum_p_values` for the candidates, and 1 where there is no evidence.

        The likely sums are removed and the search is repeated, to find nested subtotals.
        """
        profiles = self.profiles
        p_values = np.ones(self.row_count, np.float32)
        is_short = profiles.is_short[self.row_indices]
        for _ in range(_MAX_NESTING_DEPTH):
            is_remaining = is_candidate & (p_values > LIKELY_P_VALUE)
            if is_remaining.sum() <= 2:
                break
            label_codes = [
                profiles.cells.encode_labels(column, self.row_indices[is_remaining])
                for column in self.label_columns
            ]
            x = self.x if is_remaining.all() else self.x[:, is_remaining]
            p_values[is_remaining] = estimate_sum_p_values(x, label_codes)
            p_values[p_values >= POSSIBLE_P_VALUE] = 1
            # A short row, such as one with no label, is more likely to be a total.
            p_values[is_remaining & is_short & (p_values < 1)] *= 0.1
            if not (is_remaining & (p_values <= LIKELY_P_VALUE)).any():
                break
        return p_values

    def find_aggregate_rows(self, is_candidate: np.ndarray) -> np.ndarray:
        """Return a mask of the groups of countries, and of an anomalous first or last row."""
        is_world = self.match_labels(_WORLD)
        # Regions count as aggregates only in a table that also has a row such as "World".
        is_group = is_world | self.match_labels(_REGION) if is_world.any() else is_world
        is_aggregate = is_candidate & is_group
        if 2 * is_aggregate.sum() >= is_candidate.sum():
            is_aggregate[:] = False  # the table is about the groups themselves
        is_anomalous = self._find_dominant_ends(is_candidate) | self._find_unsorted_ends()
        is_aggregate[[0, -1]] |= is_candidate[[0, -1]] & is_anomalous
        return is_aggregate

    def _find_dominant_ends(self, is_candidate: np.ndarray) -> np.ndarray:
        """Return whether the first and the last row each exceed the sum of the other candidates."""
        x = self.x
        is_dominant = 2 * x[:, [0, -1]] > x[:, is_candidate].sum(axis=1, keepdims=True)
        is_dominant &= x.min(axis=1, keepdims=True) >= 0
        return is_dominant.sum(axis=0) >= np.clip(len(x), 2, 3)

    def _find_unsorted_ends(self) -> np.ndarray:
        """Return whether the first and the last row each break an alphabetical order."""
        if not 15 < self.row_count < MAX_CANDIDATE_ROWS:
            return np.zeros(2, bool)
        cells = self.profiles.cells
        labels = np.array(
            [
                [cells.get_text(column, index).lower() for index in self.row_indices]
                for column in self.label_columns
            ]
        )
        is_sorted_column = (labels[:, 1:] > labels[:, :-1]).mean(axis=1) > 0.8
        is_descending = labels[:, 1:] < labels[:, :-1]
        return is_descending[is_sorted_column].any(axis=0)[[0, -1]]

    def classify_unconfirmed_summaries(
        self, is_unconfirmed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the rows to skip and to keep, among labelled rows that do not add up.

        A row in neither mask is ordinary data, and raises no doubt.
        """
        x = self.x
        is_rare = is_unconfirmed.sum() < 3
        has_total_label = is_unconfirmed & self.match_labels(f"(?i)^({_TOTAL}):?$")
        if is_unconfirmed[-1] and is_rare:  # the last row may have a less specific label
            has_total_label[-1] |= self.match_labels(f"(?i)^({_MEAN}|median)| total$")[-1]
        column_maxima = x[:, ~is_unconfirmed].max(axis=1, initial=0)
        exceeded_counts = (column_maxima < x.T).sum(axis=1)
        is_largest = is_unconfirmed & (2 * exceeded_counts >= max(len(x), 1))

        skip_mask = has_total_label & is_largest
        if self.row_count > 3 and has_total_label.sum() < 3:
            skip_mask[[0, -1]] |= has_total_label[[0, -1]]
        is_suspect = has_total_label | is_largest if is_rare else has_total_label
        return skip_mask, is_suspect & ~skip_mask
