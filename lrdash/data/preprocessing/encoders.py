"""The numeric encoding of one column, fitted on the training rows and applied to any rows."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from lrdash.data.columns import Column, make_column
from lrdash.data.spec import EMPTY_MAPPING, DesignSpec
from lrdash.readers.table import ColumnKind
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.errors import DataError, ParameterError
from lrdash.utils.formatting import format_list, format_number

POOLED_LEVEL = "(rare)"
MISSING_LEVEL = "(missing)"
# Sums of squares of values within these magnitudes neither underflow nor overflow.
MIN_MAGNITUDE = 1e-100
MAX_MAGNITUDE = 1e100
# exp(300)² is finite, so even a diverged prediction of a log target has a finite squared error.
MAX_LOG_VALUE = 300


class ColumnEncoder(NamedTuple):
    """The fitted parameters that convert one column to the model's scale.

    low, high: the range in the training rows, before any log.
    log: whether to take the natural log.
    log_offset: the number that is added before the log, 0 or 1.
    fill_value: the imputed value before any log, or a level index. None means no imputation.
    levels: the levels of a category, with the reference level first.
    codes: the index into `levels` of each label. Pooled labels share one index.
    origin: the mean after any log if the column is centred, and otherwise 0.
    season: for a feature of a date, the date column's name and the key in `SEASONS`.
    """

    name: str
    kind: ColumnKind
    low: float = np.nan
    high: float = np.nan
    log: bool = False
    log_offset: int = 0
    fill_value: float | None = None
    levels: tuple[str, ...] = ()
    codes: Mapping[str, int] = EMPTY_MAPPING
    origin: float = 0
    season: tuple[str, str] | None = None

    @property
    def source_column(self) -> str:
        """The name of the table's column that supplies the values."""
        return self.season[0] if self.season else self.name

    @property
    def label(self) -> str:
        """The name as it appears in a term, such as "log(income)"."""
        return f"log({self.log_argument})" if self.log else self.name

    @property
    def log_argument(self) -> str:
        """What a percentage change refers to under a log, such as "income" or "1 + visits"."""
        return f"1 + {self.name}" if self.log_offset else self.name

    @property
    def min_log_input(self) -> float:
        """The smallest value of the column whose log is safe to compute with."""
        return math.nextafter(-1, 0) if self.log_offset else MIN_MAGNITUDE

    @property
    def discrete_levels(self) -> tuple[str, ...]:
        """The label of each code of a category or a yes/no column. Other kinds have none."""
        return ("no", "yes") if self.kind == "yes/no" else self.levels

    def encode(self, column: Column) -> Array:
        """Return the (rows,) numbers or level indices of `column`, without centring.

        The result is NaN for a missing value that is not imputed, for an unseen level, and for the
        log of a non-positive number.
        """
        values = column.values
        if self.kind == "category":
            if column.levels == self.levels and not column.missing_count:
                return values
            level_codes = [self.codes.get(level, np.nan) for level in column.levels]
            missing_code = np.nan if self.fill_value is None else self.fill_value
            lookup = np.array([*level_codes, missing_code], dtype=float)
            return lookup[np.nan_to_num(values, nan=-1).astype(np.intp)]
        if self.fill_value is not None and column.missing_count:
            values = np.where(np.isnan(values), self.fill_value, values)
        if not self.log:
            return values
        return self.transform_values(np.where(values > -self.log_offset, values, np.nan))

    def transform_values(self, values: Array) -> Array:
        """Convert `values` from the column's scale to the model's."""
        if not self.log:
            return values
        return np.log1p(values) if self.log_offset else np.log(values)

    def transform_scalar(self, value: float) -> float:
        """Convert one number from the column's scale to the model's."""
        return float(self.transform_values(np.asarray(value)))

    def decode(self, values: Array) -> Array:
        """Convert `values` from the model's scale to the column's."""
        if not self.log:
            return values
        values = np.minimum(values, MAX_LOG_VALUE)
        return np.expm1(values) if self.log_offset else np.exp(values)

    def to_spreadsheet_formula(self, number: str) -> str:
        """Return `transform_scalar` as a formula of the expression `number`."""
        if not self.log:
            return number
        return f"LN(1+{number})" if self.log_offset else f"LN({number})"

    def to_inverse_spreadsheet_formula(self, value: str) -> str:
        """Return `decode` as a formula of the expression `value`. Overflow gives #N/A."""
        if not self.log:
            return value
        subtraction = "-1" if self.log_offset else ""
        return f"IF({value}<{MAX_LOG_VALUE},EXP({value}){subtraction},NA())"

    def convert_median_to_mean(self, medians: Array, smearing_factor: float) -> Array:
        """Return the means that correspond to the decoded predictions of a log target."""
        return smearing_factor * (medians + self.log_offset) - self.log_offset


def fit_encoder(column: Column, train_rows: Indices, spec: DesignSpec) -> ColumnEncoder:
    """Fit the encoding that `spec` requests for `column`, using only `train_rows`."""
    should_impute = spec.missing == "fill" and column.name != spec.target
    if len(train_rows) < len(column.values) or spec.has_counts:
        column = make_column(column.name, column.kind, column.values[train_rows], column.levels)
    if column.kind == "category":
        return _fit_categorical_encoder(column, spec, should_impute=should_impute)
    return _fit_numeric_encoder(column, spec, should_impute=should_impute)


def _fit_numeric_encoder(column: Column, spec: DesignSpec, *, should_impute: bool) -> ColumnEncoder:
    if column.missing_count == len(column.values):
        raise _make_all_missing_error(column)
    magnitude = max(-column.low, column.high)
    if magnitude > MAX_MAGNITUDE or 0 < magnitude < MIN_MAGNITUDE:
        raise DataError(
            f"The largest magnitude in {column.name} is {format_number(magnitude)}, which is too "
            "extreme to square. Change its units so that its values lie between 1e-100 and 1e100."
        )
    encoder = ColumnEncoder(
        name=column.name,
        kind=column.kind,
        low=column.low,
        high=column.high,
        log=column.name in spec.log or column.name in spec.log1p,
        log_offset=int(column.name in spec.log1p),
        fill_value=_compute_median(column) if should_impute else None,
    )
    if column.name in spec.centre:
        return encoder._replace(origin=float(np.nanmean(encoder.encode(column))))
    return encoder


def _compute_median(column: Column) -> float:
    if column.kind == "yes/no":  # the result must be 0 or 1, so do not interpolate
        return float(np.nanquantile(column.values, 0.5, method="lower"))
    return float(np.nanquantile(column.values, 0.5, method="linear"))


def _fit_categorical_encoder(
    column: Column, spec: DesignSpec, *, should_impute: bool
) -> ColumnEncoder:
    if column.name in spec.centre:
        problem = "is a category, so it has no mean. Centre only numbers and dates."
        raise ParameterError("centre", column.name, problem)
    observed = column.values[~np.isnan(column.values)] if column.missing_count else column.values
    counts = np.bincount(observed.astype(np.intp))
    is_rare = (counts > 0) & (counts < spec.pool_below)
    rare_levels = set(compress(column.levels, is_rare.tolist()))
    levels = list(compress(column.levels, ((counts > 0) & ~is_rare).tolist()))
    if rare_levels and POOLED_LEVEL not in levels:
        levels.append(POOLED_LEVEL)
    if should_impute and column.missing_count and MISSING_LEVEL not in levels:
        levels.append(MISSING_LEVEL)
    if not levels:
        raise _make_all_missing_error(column)

    reference = spec.references.get(column.name)
    if reference is not None:
        if reference not in column.levels:
            problem = f"is not a level of {column.name}. Its levels are {format_list(levels)}."
            raise ParameterError("references", reference, problem)
        if reference in rare_levels:
            reference = POOLED_LEVEL
        levels.sort(key=lambda level: level != reference)  # stable, so only the reference moves

    codes = dict(zip(levels, range(len(levels)), strict=True))
    codes |= dict.fromkeys(sorted(rare_levels), codes.get(POOLED_LEVEL, 0))
    return ColumnEncoder(
        name=column.name,
        kind="category",
        fill_value=codes.get(MISSING_LEVEL) if should_impute else None,
        levels=tuple(levels),
        codes=codes,
    )


def _make_all_missing_error(column: Column) -> DataError:
    return DataError(f"{column.name} has no values in the rows used. Remove it from the model.")
