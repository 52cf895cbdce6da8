"""The options that produce a table from a source, as an immutable value.

For a file they are keywords of `read_table`. For a sample they are its column types and, for the
generator, its recipe.
"""

from collections.abc import Mapping
from typing import Any

from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.utils.records import FrozenDict

ReadingOptions = FrozenDict[str, Any]

TABLE_OPTIONS = ("sheet", "table")  # they choose one of a file's tables


def freeze_options(values: Mapping[str, Any]) -> ReadingOptions:
    """Return `values` in a canonical, hashable form. None and empty types mean automatic."""
    types = {name: kind for name, kind in (values.get("types") or {}).items() if kind}
    missing_labels = tuple(values.get("missing_labels") or ())
    values = {
        **values,
        "types": FrozenDict(types) or None,
        "missing_labels": missing_labels or None,
    }
    return FrozenDict({name: values[name] for name in sorted(values) if values[name] is not None})


def omit_options(options: ReadingOptions, *names: str) -> ReadingOptions:
    return freeze_options({**options, **dict.fromkeys(names)})


def describe_options(options: ReadingOptions) -> list[str]:
    """Return a phrase for each option within a table, such as "children as category"."""
    phrases = [f"{name} as {kind}" for name, kind in options.get("types", {}).items()]
    for name, value in omit_options(options, "types", *TABLE_OPTIONS).items():
        label = CONTROL_LABELS.get(name, name.removeprefix("generator.").replace("_", " "))
        phrases.append(label.lower() if value is True else f"{label.lower()} {value!r}")
    return phrases
