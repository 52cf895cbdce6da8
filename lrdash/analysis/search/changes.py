"""The changes of terms that a search can make to a `DesignSpec`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from lrdash.data.spec import DesignSpec


class Change(NamedTuple):
    """One addition to a field of a `DesignSpec`.

    columns: two names for a pair, and otherwise one.
    value: a degree, a spline's degrees of freedom or a key of `SEASONS`.
    """

    field: Literal["log", "log1p", "powers", "splines", "seasons", "pairs"]
    columns: tuple[str, ...]
    value: Any = None

    @property
    def is_log(self) -> bool:
        return self.field in ("log", "log1p")

    @property
    def is_curve(self) -> bool:
        return self.field in ("powers", "splines")

    @property
    def key(self) -> str:
        """An identifier that ignores a curve's flexibility, and that a link can hold."""
        season = [self.value] if self.field == "seasons" else []
        return "|".join([self.field, *self.columns, *season])

    @property
    def text(self) -> str:
        name = " × ".join(self.columns)
        return {
            "log": f"Take the log of {name}",
            "log1p": f"Take the log of 1 + {name}",
            "powers": f"Add the square of {name}",
            "splines": f"Fit a spline to {name}, with {self.value} degrees of freedom",
            "seasons": f"Add a season: the {self.value} of {name}",
            "pairs": f"Add the interaction {name}",
        }[self.field]


def append_change(changes: Sequence[Change], change: Change) -> tuple[Change, ...]:
    """Return `changes` and then `change`. A curve replaces an earlier curve of its column."""
    if change.is_curve:
        changes = [old for old in changes if not (old.is_curve and old.columns == change.columns)]
    return (*changes, change)


def make_changed_fields(spec: DesignSpec, change: Change) -> dict[str, Any]:
    """Return the new value of the field of `spec` that `change` adds to, by its name."""
    name = change.columns[0]
    old_value = getattr(spec, change.field)
    new_value: Any
    if change.is_log:
        new_value = (*old_value, name)
    elif change.is_curve:
        new_value = {**old_value, name: change.value}
    elif change.field == "seasons":
        new_value = {**old_value, name: (*old_value.get(name, ()), change.value)}
    else:
        new_value = (*old_value, change.columns)
    return {change.field: new_value}


def apply_changes(spec: DesignSpec, changes: Iterable[Change]) -> DesignSpec:
    """Return `spec` with `changes`, and with the columns that they affect in `selected`."""
    for change in changes:
        selected = [*spec.selected, *change.columns]
        spec = replace(spec, selected=selected, **make_changed_fields(spec, change))
    return spec


def make_selected_fields(spec: DesignSpec, changes: Sequence[Change]) -> dict[str, Any]:
    """Return the fields in which `apply_changes(spec, changes)` differs from `spec`, by name."""
    changed = apply_changes(spec, changes)
    names = ["selected", *(change.field for change in changes)]
    return {name: getattr(changed, name) for name in names}


def remove_selected_terms(spec: DesignSpec) -> DesignSpec:
    """Return `spec` without the logs, curves, seasons and pairs of the columns in `selected`."""
    names = set(spec.selected)
    stripped = spec.drop_columns(names)
    fields = ("log", "log1p", "powers", "splines", "seasons")
    return replace(
        spec,
        selected=(),
        pairs=[pair for pair in spec.pairs if not names.issuperset(pair)],
        **{field: getattr(stripped, field) for field in fields},
    )
