"""The changes that a search may try on a design, and the matrix columns that each one adds."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from lrdash.analysis.search.changes import Change
from lrdash.data.design.fixed_effects import Demeaner
from lrdash.data.design.matrix import Design
from lrdash.data.design.splines import choose_knots, make_spline_functions
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.data.seasons import SEASONS
from lrdash.data.structure import Time
from lrdash.utils.arrays import Array, Indices, compress_codes, compute_column_norms

MAX_SEARCHED_PREDICTORS = 40
MAX_INTERACTION_COLUMNS = 400  # summed over all candidate pairs
MAX_INTERACTION_WIDTH = 40
MIN_LEVEL_ROWS = 5  # for a level to get its own slope
MIN_CELL_ROWS = 2  # for each pair of levels, and each level of a season
MIN_SEASON_CYCLES = 1.5
MIN_LOG_RANGE_RATIO = 2  # over a narrower range, a log is nearly linear
MAX_SQUARED_VALUES = 5  # a factor of an experiment gets a square, and other numbers a spline
SPLINE_DFS = (2, 4, 8)  # each one's knots include those of the previous one
ROWS_PER_SPLINE_TERM = 8


def estimate_candidate_columns(design: Design) -> int:
    """Return an upper estimate of the columns in all the candidates' blocks."""
    spline_count = min(len(design.encoders), MAX_SEARCHED_PREDICTORS) * sum(SPLINE_DFS)
    interaction_count = min(math.comb(len(design.terms), 2), MAX_INTERACTION_COLUMNS)
    date_count = sum(encoder.kind == "date" for encoder in design.input_encoders.values())
    season_count = date_count * sum(len(season.levels) for season in SEASONS.values())
    return spline_count + interaction_count + season_count


def propose_log(encoder: ColumnEncoder) -> Change | None:
    """Return the log that the column's range allows, or None."""
    if encoder.kind != "number" or encoder.log:
        return None
    if 0 < MIN_LOG_RANGE_RATIO * encoder.low < encoder.high:
        return Change("log", (encoder.name,))
    if encoder.low == 0 and encoder.high > MIN_LOG_RANGE_RATIO:
        return Change("log1p", (encoder.name,))
    return None


def propose_target_log(design: Design) -> Change | None:
    return None if design.has_binary_target else propose_log(design.target)


def apply_log(encoder: ColumnEncoder, change: Change) -> ColumnEncoder:
    return encoder._replace(log=True, log_offset=int(change.field == "log1p"))


class CandidatePool:
    """The candidates for some rows of a design. Each block of columns is computed once.

    A block is a (columns, rows) array. Its rows are multiplied by the square roots of the weights,
    and each column has unit length.

    offers_squares: whether a number with many values gets a square, as well as splines.
    """

    def __init__(self, design: Design, rows: Indices, offers_squares: bool) -> None:
        self._offers_squares = offers_squares
        self._design = design
        self._rows = rows
        self.sqrt_weights = np.sqrt(design.get_weights(rows))
        self._demeaner = None
        if design.absorbed:
            codes = [
                compress_codes(design.values[name][rows].astype(np.intp))
                for name in design.absorbed
            ]
            self._demeaner = Demeaner(codes, design.get_weights(rows))
        self.absorbed_df = self._demeaner.rank if self._demeaner else 0
        self._blocks: dict[tuple[Change, tuple[Change, ...]], Array] = {}
        self._base_block = self._make_block(design.encode_rows(rows).T)
        names = self._rank_predictors()[:MAX_SEARCHED_PREDICTORS]
        self._candidates = [
            *self._iter_single_changes(names),
            *self._iter_seasons(),
            *self._iter_pairs(names),
        ]

    def list_candidates(self, changes: Sequence[Change]) -> list[Change]:
        """Return the candidates that can follow `changes`."""
        changed_names = {name for change in changes for name in change.columns}
        curve_dfs = {change.columns: change.value for change in changes if change.is_curve}

        def can_follow(candidate: Change) -> bool:
            if candidate.is_log:  # a log would alter the terms that were chosen without it
                return candidate.columns[0] not in changed_names
            if candidate.is_curve:
                return candidate.value > curve_dfs.get(candidate.columns, 0)
            return candidate not in changes

        return list(filter(can_follow, self._candidates))

    def get_block(self, change: Change, changes: Sequence[Change]) -> Array:
        """Return the columns of `change`, after the logs among `changes`."""
        logs = tuple(log for log in changes if log.is_log and log.columns[0] in change.columns)
        if change.is_log:
            logs = (change,)
        if (change, logs) not in self._blocks:
            self._blocks[change, logs] = self._make_block(self._compute_columns(change, logs))
        return self._blocks[change, logs]

    def build_matrix(self, changes: Sequence[Change]) -> Array:
        """Return the (columns, rows) matrix of the design with `changes`, with any intercept."""
        design = self._design
        replaced_terms = [design.term_indices[log.columns[0]][0] for log in changes if log.is_log]
        blocks = [np.delete(self._base_block, replaced_terms, axis=0)]
        blocks += [self.get_block(change, changes) for change in changes]
        if design.spec.intercept:
            blocks.append(self.sqrt_weights[None] / np.linalg.norm(self.sqrt_weights))
        return np.concatenate(blocks)

    def _centre_columns(self, columns: Array) -> Array:
        """Subtract the means, which avoids collinearity, if an intercept can absorb them."""
        if not self._design.spec.intercept:
            return columns
        return columns - columns.mean(axis=1, keepdims=True)

    def demean_column(self, column: Array) -> Array:
        """Return the (rows,) `column` less any fixed effects."""
        return self._demeaner.demean_column(column) if self._demeaner else column

    def _make_block(self, columns: Array) -> Array:
        if self._demeaner:
            columns = np.reshape([self.demean_column(column) for column in columns], columns.shape)
        weighted = self._centre_columns(columns) * self.sqrt_weights
        norms = compute_column_norms(weighted.T)
        return weighted / np.where(norms > 0, norms, 1)[:, None]

    def _get_values(self, name: str, logs: Sequence[Change] = ()) -> Array:
        values = self._design.values[name][self._rows]
        log = next((log for log in logs if log.columns == (name,)), None)
        return (
            apply_log(self._design.encoders[name], log).transform_values(values) if log else values
        )

    def _compute_columns(self, change: Change, logs: Sequence[Change]) -> Array:
        name = change.columns[0]
        if change.field == "seasons":
            return _make_indicators(self._get_season_codes(name, change.value))
        if change.field == "pairs":
            first, second = (self._encode_main_effect(name, logs) for name in change.columns)
            return (first[:, None] * second).reshape(-1, len(self._rows))
        if change.field == "powers":
            return self._encode_main_effect(name, logs) ** 2
        values = self._get_values(name, logs)
        if change.is_log:
            return values[None]
        functions = make_spline_functions(choose_knots(values, change.value))
        columns = [function.evaluate_spline(values) for function in functions]
        return np.reshape(columns, (len(functions), len(values)))

    def _encode_main_effect(self, name: str, logs: Sequence[Change]) -> Array:
        values = self._get_values(name, logs)
        if self._design.encoders[name].levels:
            return _make_indicators(values)
        return self._centre_columns(values[None])

    def _get_season_codes(self, name: str, season_name: str) -> Array:
        return SEASONS[season_name].to_level_codes(self._design.columns[name].values[self._rows])

    def _rank_predictors(self) -> list[str]:
        """Return the predictors that vary, by their terms' largest correlation with the target."""
        design = self._design
        correlations = np.abs(self._base_block @ self._make_block(design.y[self._rows][None])[0])
        names = [
            name
            for name in design.predictors
            if name not in design.absorbed
            and design.term_indices[name]
            and np.ptp(self._get_values(name))
        ]
        return sorted(names, key=lambda name: -correlations[design.term_indices[name]].max())

    def _iter_single_changes(self, names: list[str]) -> Iterator[Change]:
        design = self._design
        for name in names:
            encoder = design.encoders[name]
            value_count = len(np.unique(self._get_values(name)))
            if encoder.levels or value_count < 3 or design.has_curved_terms(name):
                continue
            if value_count <= MAX_SQUARED_VALUES or self._offers_squares:
                yield Change("powers", (name,), 2)
            if value_count <= MAX_SQUARED_VALUES:
                continue
            if len(design.term_indices[name]) == 1 and (log := propose_log(encoder)):
                yield log
            for df in SPLINE_DFS:
                if df < value_count and df * ROWS_PER_SPLINE_TERM <= len(self._rows):
                    yield Change("splines", (name,), df)

    def _iter_seasons(self) -> Iterator[Change]:
        """Yield the unused seasons of each complete date that is a predictor or the time column."""
        design = self._design
        for name, column in design.columns.by_name.items():
            if column.kind != "date" or column.missing_count:
                continue
            if name not in design.predictors and design.structure != Time(name):
                continue
            for season_name, season in SEASONS.items():
                # The month's indicators span the quarter's, so the quarter is never proposed.
                if season_name in ("quarter", *design.spec.seasons.get(name, ())):
                    continue
                counts = _count_values(self._get_season_codes(name, season_name))
                cycle_count = np.ptp(column.values[self._rows]) / season.period_days
                is_repeated = cycle_count > MIN_SEASON_CYCLES and counts.min() >= MIN_CELL_ROWS
                if len(counts) > 1 and is_repeated:
                    yield Change("seasons", (name,), season_name)

    def _iter_pairs(self, names: list[str]) -> Iterator[Change]:
        """Yield the estimable new interactions, those of the first `names` first."""
        design = self._design
        existing_pairs = {frozenset(term.columns) for term in design.terms}
        level_counts = {
            name: _count_values(self._get_values(name))
            for name in names
            if design.encoders[name].levels
        }
        widths = {name: len(level_counts.get(name, (0, 0))) - 1 for name in names}
        column_count = 0
        for pair in sorted(combinations(names, 2), key=lambda pair: names.index(pair[1])):
            width = widths[pair[0]] * widths[pair[1]]
            if frozenset(pair) in existing_pairs or width > MAX_INTERACTION_WIDTH:
                continue
            counts = [level_counts[name] for name in pair if name in level_counts]
            if len(counts) == 1 and counts[0].min() < MIN_LEVEL_ROWS:
                continue
            if len(counts) == 2 and not self._has_complete_cells(pair, counts):
                continue
            column_count += width
            if column_count > MAX_INTERACTION_COLUMNS:
                return
            yield Change("pairs", tuple(sorted(pair, key=design.predictors.index)))

    def _has_complete_cells(self, pair: tuple[str, str], level_counts: list[Indices]) -> bool:
        first, second = map(self._get_values, pair)
        cell_counts = _count_values(first * (second.max() + 1) + second)
        is_complete = len(cell_counts) == len(level_counts[0]) * len(level_counts[1])
        return is_complete and cell_counts.min() >= MIN_CELL_ROWS


def _count_values(values: Array) -> Indices:
    return np.unique(values, return_counts=True)[1]


def _make_indicators(codes: Array) -> Array:
    """Return the (levels − 1, rows) indicators of the codes that occur, except the first."""
    return (codes == np.unique(codes)[1:, None]).astype(float)
