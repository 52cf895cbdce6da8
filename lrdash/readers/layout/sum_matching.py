"""Detection of rows that equal the sum of other rows.

Each match gets a heuristic p-value: roughly the probability that it would occur by chance. It falls
as more digits and more columns agree, and is inflated for the number of sums that were tried.
"""

import numpy as np

# The p-values below which a row is likely, or possibly, a total.
LIKELY_P_VALUE = 1e-3
POSSIBLE_P_VALUE = 0.03
SUM_TOLERANCE = 0.005  # the largest relative error of a total

_MAX_SEARCH_ROWS = 20_000  # for the sums of runs, and of the rest of a category
_MAX_SUBSET_ROWS = 15  # for the exhaustive search over subsets
_SAMPLE_ROWS = 300
_TINY = 1e-300  # prevents division by zero


def estimate_sum_p_values(x: np.ndarray, label_codes: list[np.ndarray]) -> np.ndarray:
    """Return a (rows,) p-value that is small where a row is the sum of other rows.

    x: (columns, rows) the table's numbers.
    label_codes: for each label column, the (rows,) category codes.
    """
    row_count = x.shape[1]
    sample = x[:, :: row_count // _SAMPLE_ROWS + 1]
    is_informative = _find_informative_columns(sample)
    if not is_informative.any():
        return np.ones(row_count)
    if not is_informative.all():
        x = x[is_informative]
    matcher = _SumMatcher(x, sample[is_informative], has_labels=bool(label_codes))

    p_values = matcher.match_grand_total()
    if label_codes and row_count <= _MAX_SUBSET_ROWS and x.min() >= 0 and x.max() > 1:
        np.minimum.at(p_values, *matcher.match_subsets())
    for codes in label_codes:
        if 2 < np.count_nonzero(np.bincount(codes)) <= row_count / 2:
            p_values = np.minimum(p_values, matcher.match_categories(codes))
    if row_count <= _MAX_SEARCH_ROWS:
        for column in matcher.choose_guide_columns():
            p_values = np.minimum(p_values, matcher.match_runs_above(x, column))
            p_values = np.minimum(p_values, matcher.match_runs_above(x[:, ::-1], column)[::-1])
    return p_values


def _find_informative_columns(sample: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that have many distinct values and do not rescale another."""
    fractions = sample / np.abs(sample).sum(axis=1, keepdims=True).clip(_TINY)
    is_proportional = np.abs(fractions[:, None] - fractions).sum(axis=2) < 0.01
    is_redundant = np.tril(is_proportional, -1).any(axis=1)
    distinct_threshold = max(min(sample.shape[1] / 3, 20), 2)
    is_varied = np.array([len(set(column)) > distinct_threshold for column in sample], bool)
    return is_varied & ~is_redundant


def _estimate_resolutions(sample: np.ndarray) -> np.ndarray:
    """Return the (columns, 1) step to which each column is usually rounded, such as 0.1 or 5."""
    # Scale each column to integers of 11 digits, and take the median GCD of adjacent triples.
    max_magnitudes = np.abs(sample).max(axis=1, keepdims=True).clip(1e-30)
    scales = 10.0 ** (11 - np.ceil(np.log10(max_magnitudes)))
    integers = np.rint(sample * scales).astype(np.int64)
    divisors = np.gcd(np.gcd(integers, np.roll(integers, 1, axis=1)), np.roll(integers, 2, axis=1))
    return np.nanmedian(np.where(divisors, divisors, np.nan), axis=1, keepdims=True) / scales


class _SumMatcher:
    """Compares the rows of `x`, which has the shape (columns, rows), with sums of other rows."""

    def __init__(self, x: np.ndarray, sample: np.ndarray, *, has_labels: bool) -> None:
        self.x = x
        self.row_count = x.shape[1]
        self.sample = sample
        self.has_labels = has_labels
        self.resolutions = _estimate_resolutions(sample)
        self.column_sums = x.sum(axis=1)[:, None]

    def _compute_p_values(
        self, totals: np.ndarray, sums: np.ndarray, addend_counts: np.ndarray | int
    ) -> np.ndarray:
        """Return a (k,) p-value for the agreement of k candidate `totals` with their `sums`.

        totals, sums: (columns, k).
        addend_counts: the number of rounded values in each sum. It broadcasts to (columns, k).
        """
        errors = np.abs(totals - sums)
        magnitudes = np.abs(totals).clip(_TINY)
        rounding_errors = self.resolutions * np.sqrt(np.abs(addend_counts))
        tolerances = np.minimum(rounding_errors, SUM_TOLERANCE * magnitudes) + 1e-11 * magnitudes
        is_match = (errors <= tolerances) & (totals != 0) & (addend_counts > 1)
        match_widths = np.minimum(2 * errors + self.resolutions, magnitudes)
        p_values = np.where(is_match, match_widths / magnitudes, 1).prod(axis=0)

        # Columns of rates do not add up, so four matching columns always suffice, and two suffice
        # if they agree to many digits.
        min_fraction = 0.5 if self.has_labels else 0.6
        min_match_counts = np.minimum(
            min_fraction * np.count_nonzero(totals, axis=0), np.where(p_values < 1e-7, 2, 4)
        )
        return np.where(is_match.sum(axis=0) >= min_match_counts, p_values, 1)

    def match_grand_total(self) -> np.ndarray:
        """Test the first row, the last row and each column's extreme against all the other rows."""
        x = self.x
        candidates = [
            column.argmax() if column.max() >= -column.min() else column.argmin() for column in x
        ]
        candidates += [0, -1]
        totals = x[:, candidates]
        addend_counts = np.count_nonzero(x[:, :_MAX_SEARCH_ROWS], axis=1)[:, None] - 1
        p_values = np.ones(self.row_count, np.float32)
        p_values[candidates] = self._compute_p_values(
            totals, self.column_sums - totals, addend_counts
        )
        return p_values

    def match_subsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Test each row against every subset of the others. Return row indices and p-values."""
        x = self.x
        subset_count = 2**self.row_count
        # (rows, subsets): the bits of a subset's index say which rows it contains.
        membership = (np.arange(subset_count) >> np.arange(self.row_count)[:, None]) & 1
        # Screen the pairs by the first column.
        is_close = np.abs(x[0] @ membership - x[[0]].T) <= 2 * self.resolutions[0]
        row_indices, subset_indices = np.nonzero(is_close & (membership == 0))
        subsets = membership[:, subset_indices]
        p_values = self._compute_p_values(x[:, row_indices], x @ subsets, (x > 0) @ subsets)
        return row_indices, p_values * subset_count

    def match_categories(self, codes: np.ndarray) -> np.ndarray:
        """Test each category against the others, and each row against the rest of its category."""
        x = self.x
        row_count = self.row_count
        category_sums = np.array([np.bincount(codes, column) for column in x])
        other_sums = self.column_sums - category_sums
        category_p_values = 100 * self._compute_p_values(category_sums, other_sums, row_count)
        is_small_category = 2.5 * np.bincount(codes) < row_count
        is_total_category = is_small_category & (category_p_values < LIKELY_P_VALUE)
        p_values = np.where(is_total_category, category_p_values, 1)[codes]
        if row_count > _MAX_SEARCH_ROWS:
            return p_values

        sums = category_sums[:, codes]
        # An addend within the tolerance of its category's sum does not count.
        is_significant = 200 * x > sums
        significant_counts = np.array([np.bincount(codes, mask) for mask in is_significant])
        row_p_values = self._compute_p_values(x, sums - x, significant_counts[:, codes] - 1)
        return np.minimum(p_values, np.sqrt(row_p_values * row_count**2))

    def choose_guide_columns(self) -> np.ndarray:
        """Return the two most skewed non-negative columns, which are amounts rather than rates."""
        magnitudes = np.abs(self.sample)
        order = np.argsort(magnitudes.mean(axis=1) / magnitudes.max(axis=1))
        is_non_negative = self.x.min(axis=1) >= 0
        return order[is_non_negative[order]][:2]

    def match_runs_above(self, x: np.ndarray, guide_column: int) -> np.ndarray:
        """Test each row against the run of rows directly above it.

        x: `self.x`, or its reverse to test the runs below.
        guide_column: a non-negative column. Its cumulative sum determines where each run starts.
        """
        row_count = self.row_count
        stops = np.arange(row_count)
        cumulative_sums = np.cumulative_sum(x, axis=1, include_initial=True)
        cumulative_counts = np.cumulative_sum(x != 0, axis=1, include_initial=True)
        guide = x[guide_column]
        starts = np.minimum(_find_run_starts(guide, cumulative_sums[guide_column]), stops)
        p_values = self._compute_p_values(
            x,
            cumulative_sums[:, stops] - cumulative_sums[:, starts],
            cumulative_counts[:, stops] - cumulative_counts[:, starts],
        )
        section_lengths = stops - starts + 1  # the run and its total

        # Subtotals whose sections adjoin and cover most of the table corroborate each other.
        is_match = p_values < 1
        follows_match = np.append(True, is_match)[starts]
        is_subtotal = is_match & follows_match
        if section_lengths[is_subtotal].sum() < 0.6 * row_count:
            is_subtotal[:] = False
        joint_p_value = np.minimum(4 * p_values[is_subtotal], 1).prod()

        # An isolated total must be unusually large, and is penalized for all the runs tried.
        is_large = guide >= np.quantile(guide, max(0.8, 1 - 20 / row_count))
        is_eligible = is_large & (section_lengths > 3) & self.has_labels
        isolated_p_values = np.where(is_eligible, p_values * section_lengths * 4 * row_count, 1)
        return np.where(is_subtotal, joint_p_value, np.sqrt(isolated_p_values))


def _find_run_starts(values: np.ndarray, cumulative_sums: np.ndarray) -> np.ndarray:
    """Return, for each value, the start of the run above it whose sum is nearest to that value.

    cumulative_sums: (rows + 1,) starting with 0.
    """
    targets = cumulative_sums[:-1] - values
    upper = np.searchsorted(cumulative_sums, targets).clip(1, len(values))
    is_lower_nearer = 2 * targets < cumulative_sums[upper - 1] + cumulative_sums[upper]
    return np.where(is_lower_nearer, upper - 1, upper)
