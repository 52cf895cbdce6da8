"""The formulas of derived columns other than arithmetic: scale scores, lags and bands.

Stored format: saved files and links hold each class's `kind` and field names, and exported scripts
hold its repr. Do not rename them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

from lrdash.data.container_checks import check_column_name, check_column_names, check_list
from lrdash.utils import checks
from lrdash.utils.errors import ParameterError
from lrdash.utils.formatting import format_count, format_list
from lrdash.utils.records import get_field_values, get_non_default_fields, set_frozen_fields

MAX_EDGES = 100
MAX_LAG = 100_000
MAX_MAGNITUDE = 1e100


@dataclass(frozen=True, repr=False)
class Derivation(ABC):
    """A rule that computes a column from others."""

    kind: ClassVar[str]
    column_fields: ClassVar[tuple[str, ...]]  # each holds a name, several names or None

    def __repr__(self) -> str:
        fields = get_non_default_fields(self).items()
        return f"lrdash.{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in fields)})"

    @abstractmethod
    def format_definition(self) -> str:
        """Return the rule in words."""

    @abstractmethod
    def make_name(self) -> str:
        """Return a short name for the column."""

    def list_columns(self) -> list[str]:
        """Return the names of the columns that the rule reads."""
        names: list[str] = []
        for field in self.column_fields:
            value = getattr(self, field)
            names += [value] if isinstance(value, str) else value or ()
        return list(dict.fromkeys(names))

    def rename_columns(self, new_names: Mapping[str, str]) -> Self:
        """Return a copy that refers to each key of `new_names` by the corresponding value."""
        changes: dict[str, Any] = {}
        for field in self.column_fields:
            value = getattr(self, field)
            is_list = isinstance(value, tuple)
            changes[field] = (
                [new_names.get(name, name) for name in value]
                if is_list
                else new_names.get(value, value)
            )
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {"kind": self.kind} | get_field_values(self)


@dataclass(frozen=True, repr=False)
class RowMean(Derivation):
    """A scale score: the mean of the items that a row has answered.

    items: the names of two or more numeric columns.
    reverse: the items to reverse, as lowest + highest − answer.
    min_answered: a row with fewer answers has no score. The default is half of the items.
    scale: the lowest and highest possible answers. The default is their range over all items.
    """

    items: Sequence[str]
    reverse: Sequence[str] = ()
    min_answered: int | None = None
    scale: Sequence[float] | None = None

    kind = "mean"
    column_fields = ("items", "reverse")

    def __post_init__(self) -> None:
        items = check_column_names("items", self.items)
        if len(items) < 2:
            raise checks.make_type_error("items", self.items, "two or more column names")
        set_frozen_fields(self, items=items, reverse=check_column_names("reverse", self.reverse))
        for name in self.reverse:
            if name not in items:
                raise ParameterError("reverse", name, "is not one of the items. Add it to them.")
        if self.min_answered is not None:
            count = checks.check_integer("min_answered", self.min_answered, 1, len(items))
            set_frozen_fields(self, min_answered=count)
        if self.scale is not None:
            expected = "the lowest and highest answers, such as (1, 5)"
            set_frozen_fields(self, scale=_check_numbers("scale", self.scale, expected))
            if len(self.scale) != 2:
                raise checks.make_type_error("scale", self.scale, expected)

    @property
    def required_count(self) -> int:
        """`min_answered`, or its default."""
        return self.min_answered or math.ceil(len(self.items) / 2)

    @property
    def reversal_sum(self) -> float:
        """What a reversed answer is subtracted from, once `scale` has been resolved."""
        return sum(self.scale or ())

    def format_definition(self) -> str:
        items = [f"{name} (reversed)" if name in self.reverse else name for name in self.items]
        return (
            f"mean of {format_list(items, len(items))}, if {self.required_count} or more are "
            "answered"
        )

    def make_name(self) -> str:
        return f"mean of {self.items[0]} to {self.items[-1]}"


@dataclass(frozen=True, repr=False)
class Shift(Derivation):
    """A rule that needs the row of an earlier period."""

    column: str
    periods: int = 1
    time: str | None = None
    group: str | None = None

    column_fields = ("column", "time", "group")

    def __post_init__(self) -> None:
        set_frozen_fields(
            self,
            column=check_column_name("column", self.column),
            periods=checks.check_integer("periods", self.periods, 1, MAX_LAG),
            time=None if self.time is None else check_column_name("time", self.time),
            group=None if self.group is None else check_column_name("group", self.group),
        )

    def _describe_earlier_value(self) -> str:
        text = f"{self.column} {format_count(self.periods, 'period')} earlier"
        if self.time:
            text += f" by {self.time}"
        return f"{text} within {self.group}" if self.group else text


class Lag(Shift):
    """The value of a column some periods earlier, which is missing if that period has no row.

    column: the name of a numeric column.
    periods: how many periods earlier.
    time: the column of the periods. The default comes from the structure of the rows.
    group: the column that names each series of a panel, with the same default.
    """

    kind = "lag"

    def format_definition(self) -> str:
        return self._describe_earlier_value()

    def make_name(self) -> str:
        return f"{self.column} (lag {self.periods})"


class Difference(Shift):
    """A column less its `Lag`.

    column: the name of a numeric column.
    periods: how many periods the change spans.
    time: the column of the periods. The default comes from the structure of the rows.
    group: the column that names each series of a panel, with the same default.
    """

    kind = "difference"

    def format_definition(self) -> str:
        return f"{self.column} − {self._describe_earlier_value()}"

    def make_name(self) -> str:
        return f"change in {self.column}" + (f" over {self.periods}" if self.periods > 1 else "")


@dataclass(frozen=True, repr=False)
class Bins(Derivation):
    """A category of the bands that a number lies in.

    column: the name of a numeric column.
    edges: the values at which a new band starts.
    """

    column: str
    edges: Sequence[float]

    kind = "bins"
    column_fields = ("column",)

    def __post_init__(self) -> None:
        expected = f"a list of 1 to {MAX_EDGES} numbers, such as [30, 50]"
        edges = _check_numbers("edges", self.edges, expected)
        if not 0 < len(edges) <= MAX_EDGES:
            raise checks.make_type_error("edges", self.edges, expected)
        set_frozen_fields(self, column=check_column_name("column", self.column), edges=edges)

    @property
    def labels(self) -> tuple[str, ...]:
        """The label of each band, in increasing order."""
        edges = [f"{edge:.15g}" for edge in self.edges]
        inner_labels = [f"{low} to under {high}" for low, high in pairwise(edges)]
        return (f"under {edges[0]}", *inner_labels, f"{edges[-1]} or more")

    def format_definition(self) -> str:
        return f"{self.column} cut at {format_list(f'{edge:.15g}' for edge in self.edges)}"

    def make_name(self) -> str:
        return f"{self.column} band"


DERIVATIONS_BY_KIND: dict[str, Any] = {
    derivation.kind: derivation for derivation in (RowMean, Lag, Difference, Bins)
}


def _check_numbers(parameter: str, value: Any, expected: str) -> tuple[float, ...]:
    """Return the distinct numbers in the list `value`, in increasing order."""
    items = check_list(parameter, value, expected)
    numbers = {
        checks.check_number(parameter, item, -MAX_MAGNITUDE, MAX_MAGNITUDE) for item in items
    }
    return tuple(sorted(numbers))
