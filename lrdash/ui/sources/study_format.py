"""A study as JSON, for a saved file and for the snapshot that the browser tab keeps.

This is a stored format, so the JSON keys in this module, and the keys of a view, must not change.
It holds none of the user's rows.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrdash.analysis.spec import ModelSpec
from lrdash.data.spec import DesignSpec
from lrdash.methods.ols import OLS
from lrdash.saving.archive import CORRUPT_FILE_MESSAGE
from lrdash.ui.state import session_store
from lrdash.ui.state.fingerprints import TableFingerprint
from lrdash.ui.state.model_settings import (
    DEFAULT_DESIGN,
    ModelSettings,
    SavedModel,
    strip_shared_design,
)
from lrdash.ui.state.reading_options import ReadingOptions, freeze_options
from lrdash.ui.state.study import History, Study
from lrdash.ui.state.tab_state import TabState
from lrdash.ui.state.user_file import DATASET_SLOT, PASTED_FILE_NAME, FileKey
from lrdash.utils.errors import DataError, reraise_as_data_error
from lrdash.utils.records import FrozenDict

MAX_STORED_COLUMNS = 500

_READING_OPTION_TYPES = {
    "sheet": str,
    "table": str,
    "encoding": str,
    "separator": str,
    "decimal": str,
    "header_row": int,
    "header_rows": int,
    "first_row": int,
    "last_row": int,
    "century": int,
    "transpose": bool,
    "odd_rows": str,
    "hidden_rows": str,
    "types": dict,
    "first_column": int,
    "last_column": int,
    "frequency": str,
    "dashes": str,
    "missing_labels": list,
    "long_form": bool,
    "combine_date": bool,
}


def serialize_study(tab: TabState, study: Study) -> dict[str, Any]:
    """Return `study` in JSON types, with no reference to its mutable state."""
    stored = {
        "file": study.file_name,
        "tables": [_serialize_settings(settings) for settings in study.history.tables],
        "view": study.view_values,
        "tab": tab.app_state["view"].value,
    }
    return json.loads(json.dumps(stored))


def _serialize_settings(settings: ModelSettings) -> dict[str, Any]:
    fingerprint = settings.fingerprint
    return {
        "options": settings.reading,
        "settled": settings.accepted_doubts,
        "design": _serialize_design(settings.design),
        "pages": {page: spec.to_dict() for page, spec in settings.page_specs.items()},
        "overlays": settings.overlays,
        "kept": {
            name: {"model": spec.to_dict(), "options": reading}
            for name, (spec, reading) in settings.saved_models.items()
        },
        "fingerprint": _serialize_fingerprint(fingerprint) if fingerprint else None,
    }


def _serialize_fingerprint(fingerprint: TableFingerprint) -> dict[str, Any]:
    return {
        "checksum": fingerprint.checksum,
        "options": fingerprint.reading,
        "sheet": fingerprint.sheet,
        "table": fingerprint.table,
        "columns": fingerprint.columns[:MAX_STORED_COLUMNS],
        "design": _serialize_design(fingerprint.design),
    }


def _serialize_design(design: DesignSpec) -> Any:
    # A design is serialized only as part of a model spec, whose method is arbitrary here.
    return ModelSpec(design, OLS()).to_dict()["design"]


def parse_study(stored: Any) -> Study:
    """Return the study in the untrusted JSON `stored`, or raise `DataError` if it is malformed."""
    with reraise_as_data_error(CORRUPT_FILE_MESSAGE):
        first, *others = map(_parse_settings, stored["tables"])
        return Study(
            file_name=str(stored["file"]) or PASTED_FILE_NAME,
            history=History((first, *others)),
            view_values=dict(stored["view"].items()),
        )


def parse_reading_options(stored: Any) -> ReadingOptions:
    """Drop the options whose value has the wrong type. An unknown option raises `KeyError`."""
    options: dict[str, Any] = {
        name: value for name, value in stored.items() if type(value) is _READING_OPTION_TYPES[name]
    }
    types = {column: str(kind) for column, kind in options.get("types", {}).items()}
    missing_labels = list(map(str, options.get("missing_labels", ())))
    return freeze_options(options | {"types": types, "missing_labels": missing_labels})


def _parse_settings(stored: Any) -> ModelSettings:
    page_specs = {}
    for stored_spec in stored["pages"].values():
        spec = strip_shared_design(ModelSpec.from_dict(stored_spec))
        page_specs[spec.method.name] = spec
    settings = ModelSettings(_parse_design(stored["design"]), FrozenDict(page_specs))
    for page, tuning_values in stored["overlays"].items():
        settings = settings.with_page(page, also=tuning_values)
    saved_models = {
        name: SavedModel(ModelSpec.from_dict(item["model"]), parse_reading_options(item["options"]))
        for name, item in stored["kept"].items()
    }
    return replace(
        settings,
        reading=parse_reading_options(stored["options"]),
        accepted_doubts=tuple(map(str, stored["settled"])),
        saved_models=FrozenDict(saved_models),
        fingerprint=_parse_fingerprint(stored["fingerprint"]) if stored["fingerprint"] else None,
    )


def _parse_fingerprint(stored: Any) -> TableFingerprint:
    sheet, table = (None if stored[key] is None else str(stored[key]) for key in ("sheet", "table"))
    first_column, *other_columns = map(str, stored["columns"])
    return TableFingerprint(
        checksum=int(stored["checksum"]),
        reading=parse_reading_options(stored["options"]),
        sheet=sheet,
        table=table,
        columns=(first_column, *other_columns),
        design=_parse_design(stored["design"]),
    )


def _parse_design(stored: Any) -> DesignSpec:
    default_model = ModelSpec(DEFAULT_DESIGN, OLS()).to_dict()
    return ModelSpec.from_dict(default_model | {"design": stored}).design


def make_snapshot(tab: TabState) -> dict[str, Any] | None:
    """Return the study of the open file, or else the latest, for the browser to store."""
    source_type = tab.app_state.get("source", str, "sample")
    file = tab.files.get(FileKey(DATASET_SLOT, source_type))
    studies = [tab.get_study(file.study_id)] if file else []
    upload = tab.files.get(FileKey(DATASET_SLOT, "upload"))
    for study in [*studies, *tab.list_file_studies()]:
        if study.settings.fingerprint:
            is_upload = upload is not None and not upload.archive and upload.study_id == study.id
            return serialize_study(tab, study) | {"source": source_type, "is_upload": is_upload}
    return None


def restore_snapshot(tab: TabState, snapshot: Any) -> None:
    """Restore the result of `make_snapshot` as a study that waits for its file to be sent again.

    snapshot: untrusted JSON from the browser. If it is None or malformed, no error is raised.
    """
    with suppress(DataError), reraise_as_data_error(CORRUPT_FILE_MESSAGE):
        study = parse_study(snapshot)
        tab.app_state.set("source", snapshot["source"])
        tab.app_state.set("view", snapshot["tab"])
        tab.studies[study.id] = study
        is_pasted = study.file_name == PASTED_FILE_NAME and not snapshot.get("is_upload")
        tab.expired_message = _describe_expiry(study.file_name, is_pasted)


def _describe_expiry(file_name: str, is_pasted: bool) -> str:
    instruction = "Paste your cells" if is_pasted else f"Drop {file_name} in the sidebar"
    return (
        "The server restarted or needed the room, or you were away for over "
        f"{session_store.RETENTION_MINUTES} minutes. "
        f"{instruction} again, and all your settings will return."
    )
