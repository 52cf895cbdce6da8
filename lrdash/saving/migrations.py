"""Migration of a saved file's manifest from each earlier version of the format."""

from collections.abc import Iterator
from typing import Any

from lrdash.data.expressions import IS_NOT_MISSING, NEGATIONS
from lrdash.data.spec import CONDITION_FIELDS
from lrdash.utils.errors import DataError

FORMAT_VERSION = 2


def migrate_manifest(manifest: Any, checksum: int) -> None:
    """Update `manifest`, which is untrusted JSON, in place to `FORMAT_VERSION`.

    checksum: that of the archive's original file.
    """
    if manifest["version"] > FORMAT_VERSION:
        raise DataError("The file was saved by a newer lrdash. Update lrdash to open it.")
    if manifest["version"] < 2:
        for design in _iter_designs(manifest):
            _exclude_missing_from_negations(design)
    if "other_tables" not in manifest:
        manifest.update(options={}, other_tables=[])
        if manifest["dashboard"] is not None:
            _nest_dashboard_table(manifest, checksum)


def _nest_dashboard_table(manifest: Any, checksum: int) -> None:
    """Make the one table of version 1 the only element of the dashboard's "tables"."""
    dashboard = manifest["dashboard"]
    options = dashboard.pop("options")
    table = {name: dashboard.pop(name) for name in ("design", "pages", "overlays")}
    table["settled"] = options.pop("settled", [])
    table["options"] = manifest["options"] = options
    table["kept"] = {
        name: {"model": model, "options": options}
        for name, model in dict(dashboard.pop("kept", ())).items()
    }
    reading = manifest["reading"]
    table["fingerprint"] = {
        "checksum": checksum,
        "options": options,
        "sheet": reading["sheet"] if len(reading["sheets"]) > 1 else None,
        "table": options.get("table"),
        "columns": [column["name"] for column in manifest["table"]["columns"]],
        "design": manifest["models"]["ols"]["design"],  # with its defaults filled in
    }
    dashboard.update(tables=[table], inputs=[])


def _iter_designs(manifest: Any) -> Iterator[Any]:
    """Yield each design that can have conditions."""
    models = list(manifest["models"].values())
    dashboard = manifest["dashboard"]
    if dashboard is not None:
        yield dashboard["design"]
        models += dict(dashboard.get("kept", ())).values()
    for model in models:
        yield model["design"]


def _exclude_missing_from_negations(design: Any) -> None:
    """Keep the rows of version 1, where a missing value failed "!=" and "not in"."""
    for field in CONDITION_FIELDS:
        conditions = design.get(field, ())
        names = [name for name, comparison, _ in conditions if comparison in NEGATIONS]
        design[field] = [*conditions, *([name, IS_NOT_MISSING, None] for name in names)]
