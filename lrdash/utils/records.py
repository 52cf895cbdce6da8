"""Helpers for frozen dataclasses that are compared, hashed and serialized by value."""

from dataclasses import fields
from typing import Any, NoReturn, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class FrozenDict(dict[K, V]):
    """An immutable, hashable dict."""

    def _reject_mutation(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A FrozenDict is immutable.")

    __setitem__ = __delitem__ = __ior__ = _reject_mutation
    clear = pop = popitem = setdefault = update = _reject_mutation

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[K, V]]]:
        return FrozenDict, (dict(self),)


def set_frozen_fields(record: Any, **values: Any) -> None:
    """Assign fields of a frozen dataclass, so that `__post_init__` can store validated values."""
    for name, value in values.items():
        object.__setattr__(record, name, value)


def get_field_values(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass by name. Unlike `asdict`, it does not recurse or copy."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def get_non_default_fields(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that differ from their defaults or have no default."""
    values = get_field_values(record)
    return {
        field.name: values[field.name]
        for field in fields(record)
        if values[field.name] != field.default
    }
