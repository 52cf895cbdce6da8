"""`DesignSpec`: the settings that turn a table into a regression problem, and their validation."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from lrdash.data.container_checks import (
    check_column_name,
    check_column_names,
    check_list,
    check_mapping,
    check_tuples,
    is_list_like,
)
from lrdash.data.expressions import (
    Condition,
    Formula,
    check_conditions,
    check_formulas,
    rename_operands,
)
from lrdash.data.seasons import SEASONS
from lrdash.data.structure import Structure, check_structure
from lrdash.utils import checks, limits
from lrdash.utils.errors import DataError
from lrdash.utils.records import FrozenDict, set_frozen_fields

WEIGHTING_EXPONENTS = {"x": 1, "1/x": -1, "1/x^2": -2}  # applied to the weights column
COUNT_WEIGHTING = "count"  # a row stands for that many observations
MIN_ROWS = 3
DEFAULT_FOLDS = 10
MIN_SPLINE_DF = 2
MAX_SPLINE_DF = 20
MAX_HOLDOUT_FRACTION = 0.9
EMPTY_MAPPING: FrozenDict[Any, Any] = FrozenDict()
# The fields that hold a column name, a list of names or of pairs, or a dict keyed by name.
COLUMN_FIELDS = (
    "target",
    "predictors",
    "weights",
    "log",
    "log1p",
    "powers",
    "splines",
    "interactions",
    "pairs",
    "references",
    "seasons",
    "missing_codes",
    "centre",
    "keep",
    "selected",
    "absorb",
)
CONDITION_FIELDS = ("where", "holdout_where")
# Changing one of these changes the units, and so resets penalties, rates and step sizes.
UNIT_FIELDS = frozenset({"target", "log", "log1p"})


@dataclass(frozen=True)
class DesignSpec:
    """The terms, the rows and the folds of a model. `lrdash.fit` documents each field.

    Construction validates each field and converts it to a hashable value that JSON can hold.
    Checks that need the data are left to `build_design`.
    """

    # Stored format: the field names are keys in saved files and links. Do not rename them.
    target: str
    predictors: Sequence[str] | None = None
    intercept: bool = True
    degree: int = 1
    weights: str | None = None
    weighting: str = "x"
    log: Sequence[str] = ()
    powers: Mapping[str, int] = EMPTY_MAPPING
    interactions: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()
    references: Mapping[str, str] = EMPTY_MAPPING
    seasons: Mapping[str, Sequence[str]] = EMPTY_MAPPING
    pool_below: int = 0
    missing: str = "drop"
    missing_codes: Mapping[str, Sequence[float]] = EMPTY_MAPPING
    leave_out: Sequence[Hashable] = ()
    holdout: float = 0.0
    structure: Structure | Literal["auto"] = "auto"
    folds: int = DEFAULT_FOLDS
    seed: int = 0
    derived: Mapping[str, Formula] = EMPTY_MAPPING
    centre: Sequence[str] = ()
    keep: Sequence[str] = ()
    where: Sequence[Condition] = ()
    holdout_where: Sequence[Condition] = ()
    log1p: Sequence[str] = ()
    splines: Mapping[str, int] = EMPTY_MAPPING
    selected: Sequence[str] = ()
    absorb: Sequence[str] = ()

    def __post_init__(self) -> None:
        checked = {
            field.name: _check_field(field.name, getattr(self, field.name))
            for field in fields(self)
        }
        set_frozen_fields(self, **checked)

    @property
    def log_offsets(self) -> dict[str, int]:
        """The number that is added before the log, for each column that has one."""
        return dict.fromkeys(self.log, 0) | dict.fromkeys(self.log1p, 1)

    @property
    def has_counts(self) -> bool:
        """Whether each row stands for the number of observations in the weights column."""
        return self.weights is not None and self.weighting == COUNT_WEIGHTING

    def has_same_units(self, other: "DesignSpec") -> bool:
        """Return whether a penalty, rate or step size means the same under `other`."""
        return all(getattr(self, field) == getattr(other, field) for field in UNIT_FIELDS)

    def drop_columns(self, names: Set[str]) -> "DesignSpec":
        """Return a copy that does not refer to any of `names`. A target among them becomes ""."""
        changes: dict[str, Any] = {}
        for field in (*COLUMN_FIELDS, "derived"):
            value = getattr(self, field)
            if isinstance(value, Mapping):
                changes[field] = {name: item for name, item in value.items() if name not in names}
            elif field == "pairs":
                changes[field] = [pair for pair in value if names.isdisjoint(pair)]
            elif isinstance(value, tuple):
                changes[field] = [name for name in value if name not in names]
            elif value in names:
                changes[field] = "" if field == "target" else None
        if self.predictors and not changes["predictors"]:
            changes["predictors"] = None
        for field in CONDITION_FIELDS:
            changes[field] = [item for item in getattr(self, field) if item[0] not in names]
        if not isinstance(self.structure, str) and self.structure.column in names:
            changes["structure"] = "auto"
        return replace(self, **changes)

    def rename_columns(self, new_names: Mapping[str, str]) -> "DesignSpec":
        """Return a copy that refers to each key of `new_names` by the corresponding value."""

        def replace_names(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {replace_names(name): entry for name, entry in value.items()}
            if isinstance(value, tuple):
                return [replace_names(element) for element in value]
            return new_names.get(value, value)

        changes = {field: replace_names(getattr(self, field)) for field in COLUMN_FIELDS}
        for field in CONDITION_FIELDS:
            changes[field] = [
                (replace_names(column), comparison, value)
                for column, comparison, value in getattr(self, field)
            ]
        changes["derived"] = {
            name: rename_operands(formula, new_names) for name, formula in self.derived.items()
        }
        if not isinstance(self.structure, str):
            column = replace_names(self.structure.column)
            changes["structure"] = replace(self.structure, column=column)
        return replace(self, **changes)


def serialize_row_label(label: Any) -> Hashable:
    """Return an index label as JSON can hold it: a finite number, a tuple of labels or a string."""
    if isinstance(label, tuple | list):
        return tuple(map(serialize_row_label, label))
    if isinstance(label, np.generic):
        # Unlike item(), this converts a datetime64 to a Timestamp, as iterating an index does.
        label = pd.Series([label]).tolist()[0]
    is_finite = isinstance(label, int) or (isinstance(label, float) and math.isfinite(label))
    return label if is_finite else str(label)


def _check_field(parameter: str, value: Any) -> Any:
    if value is None and parameter in _OPTIONAL_FIELDS:
        return None
    try:
        return _FIELD_CHECKS[parameter](parameter, value)
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        # Some values cannot be iterated, hashed or compared although their type says so, such
        # as a 0-d array, or lists nested thousands deep in a damaged file.
        expected = "a value of the type that the documentation gives for this keyword"
        raise checks.make_type_error(parameter, value, expected) from error


def _check_degree(parameter: str, value: Any) -> int:
    degree = checks.check_integer(parameter, value, 1)
    limits.DEGREE.check_parameter(parameter, degree, "For a more flexible curve, use LWLR.")
    return degree


def _check_pairs(parameter: str, value: Any) -> tuple[tuple[str, str], ...]:
    expected = "a list of pairs of column names, such as [('age', 'sex')]"
    return tuple(
        (check_column_name(parameter, first), check_column_name(parameter, second))
        for first, second in check_tuples(parameter, value, 2, expected)
    )


def _check_reference_level(parameter: str, value: Any) -> str:
    if not isinstance(value, Hashable):
        raise checks.make_type_error(parameter, value, "one level for each column")
    return str(value)


def _check_season_names(parameter: str, value: Any) -> tuple[str, ...]:
    names = value if is_list_like(value) else [value]
    return tuple(dict.fromkeys(checks.check_choice(parameter, name, SEASONS) for name in names))


def _check_missing_codes(parameter: str, value: Any) -> tuple[float, ...]:
    codes = value if is_list_like(value) else [value]
    try:
        numbers = [float(code) for code in codes]
    except (TypeError, ValueError, OverflowError):
        expected = "a list of numbers for each column, such as [-999]"
        raise checks.make_type_error(parameter, value, expected) from None
    # NaN and infinity always count as missing, and JSON cannot hold them.
    return tuple(filter(math.isfinite, numbers))


def _check_row_labels(parameter: str, value: Any) -> tuple[Hashable, ...]:
    if isinstance(value, str):
        return (value,)
    expected = "a list of labels from the frame's index, such as [5, 12]"
    return tuple(dict.fromkeys(map(serialize_row_label, check_list(parameter, value, expected))))


_OPTIONAL_FIELDS = ("predictors", "weights")
# Each check takes the keyword and its value, and returns the normalised value.
_FIELD_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "target": check_column_name,
    "predictors": check_column_names,
    "intercept": partial(checks.check_choice, options=(True, False)),
    "degree": _check_degree,
    "weights": check_column_name,
    "weighting": partial(checks.check_choice, options=[*WEIGHTING_EXPONENTS, COUNT_WEIGHTING]),
    "log": check_column_names,
    "powers": partial(
        check_mapping,
        check_entry=_check_degree,
        expected="a dict of the highest power by column name, such as {'age': 3}",
    ),
    "log1p": check_column_names,
    "splines": partial(
        check_mapping,
        check_entry=partial(checks.check_integer, low=MIN_SPLINE_DF, high=MAX_SPLINE_DF),
        expected="a dict of the degrees of freedom by column name, such as {'age': 4}",
    ),
    "interactions": check_column_names,
    "pairs": _check_pairs,
    "references": partial(
        check_mapping,
        check_entry=_check_reference_level,
        expected="a dict of the reference level by column name, such as {'region': 'north'}",
    ),
    "seasons": partial(
        check_mapping,
        check_entry=_check_season_names,
        expected="a dict of seasons by date column, such as {'date': ['month']}",
    ),
    "pool_below": partial(checks.check_integer, low=0),
    "missing": partial(checks.check_choice, options=("drop", "fill")),
    "missing_codes": partial(
        check_mapping,
        check_entry=_check_missing_codes,
        expected="a dict of numbers by column name, such as {'income': [-999]}",
    ),
    "leave_out": _check_row_labels,
    "holdout": partial(checks.check_number, low=0, high=MAX_HOLDOUT_FRACTION),
    "structure": check_structure,
    "folds": partial(checks.check_integer, low=2),
    "seed": partial(checks.check_integer, low=0),
    "derived": check_formulas,
    "centre": check_column_names,
    "keep": check_column_names,
    "selected": check_column_names,
    "absorb": check_column_names,
    "where": check_conditions,
    "holdout_where": check_conditions,
}
