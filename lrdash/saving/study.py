"""`lrdash.save` and `lrdash.load`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
import pandas as pd

from lrdash.analysis.fit import Fit, get_fitted_model
from lrdash.analysis.fitted_model import FittedModel, fit_model
from lrdash.analysis.model_selection.related_models import get_resolved_spec
from lrdash.analysis.spec import ModelSpec
from lrdash.data.columns import Columns, check_unique_names, extract_columns
from lrdash.data.design.matrix import Design
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.spec import serialize_row_label
from lrdash.readers.source import load_bytes
from lrdash.readers.table import Table
from lrdash.saving.archive import ArchiveReader, ArchiveWriter
from lrdash.utils.checks import make_type_error
from lrdash.utils.errors import DataError, ParameterError, SizeLimitError, reraise_as_data_error
from lrdash.utils.lazy import compute_once


class _LazyFits(Mapping[str, Fit]):
    """Fits by name. Each is computed from its stored spec on first access."""

    def __init__(self, reader: ArchiveReader, first_table: Table) -> None:
        self._reader = reader
        self._specs = reader.models
        self._first_table = first_table
        self._columns_by_index: dict[int, Columns] = {}
        self._fits: dict[str, Fit] = {}

    def _read_columns(self, index: int) -> Columns:
        table = self._reader.read_table(index) if index else self._first_table
        return extract_columns(table.frame)

    def __getitem__(self, name: str) -> Fit:
        index = self._reader.table_indices[name]
        columns = compute_once(self._columns_by_index, index, lambda: self._read_columns(index))
        return compute_once(self._fits, name, lambda: Fit(fit_model(columns, self._specs[name])))

    def __contains__(self, name: object) -> bool:
        return name in self._specs  # the inherited method would fit the model

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def __repr__(self) -> str:
        return f"<Fits: {', '.join(self)}>"


@dataclass(frozen=True, eq=False)
class Study:
    """The contents of a saved file: its `table`, and its `fits` by name."""

    table: Table
    fits: Mapping[str, Fit]


def load(path: str | os.PathLike | BinaryIO) -> Study:
    """Open a file written by `lrdash.save` or by the dashboard's Save button.

    path: a local path, or a file open for reading in binary mode.

    The result has the `table`, and the `fits` by name. Each model is refitted on first access.
    """
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "read"):
        expected = "a path or a file open in binary mode. Wrap bytes in io.BytesIO"
        raise make_type_error("path", path, expected)
    with _report_as_parameter_error("path", _get_display_path(path), "cannot be loaded."):
        reader = ArchiveReader(_read_file(path))
        table = reader.read_table()
    return Study(table, _LazyFits(reader, table))


def save(
    path: str | os.PathLike | BinaryIO,
    table: Table | pd.DataFrame,
    fits: Mapping[str, Fit] | None = None,
) -> None:
    """Write a table and its models to one file, which `lrdash.load` and the dashboard can open.

    path: a local path, or a file open for writing in binary mode.
    table: the result of `lrdash.read_table`, or a DataFrame.
    fits: results of `lrdash.fit`, by name. Each must have been fitted to the data in `table`.
    """
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "write"):
        raise make_type_error("path", path, "a path, or a file open for writing in binary mode")
    if not isinstance(table, Table | pd.DataFrame):
        raise make_type_error("table", table, "a DataFrame or the result of lrdash.read_table")
    models = _check_fits(fits)
    # The detected predictors and structure are stored, since a later release may detect others.
    specs = {name: get_resolved_spec(model) for name, model in models.items()}
    with _report_as_parameter_error("table", type(table), "cannot be saved."):
        data = _serialize_study(table, specs)
        stored_columns = extract_columns(ArchiveReader(data).read_table().frame)
    for name, model in models.items():
        if not _has_training_data(stored_columns, model.design):
            problem = "was fitted to other data than table. Save the table that it was fitted to."
            raise ParameterError("fits", name, problem)
    write_file(path, data)


@contextmanager
def _report_as_parameter_error(parameter: str, value: object, summary: str) -> Iterator[None]:
    """Prefix any `DataError` with the keyword that caused it. A size error keeps its type."""
    try:
        yield
    except SizeLimitError:
        raise
    except DataError as error:
        raise ParameterError(parameter, value, f"{summary} {error}") from error


def _get_display_path(path: str | os.PathLike | BinaryIO) -> object:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _read_file(path: str | os.PathLike | BinaryIO) -> bytes:
    with reraise_as_data_error("The file is not open for reading in binary mode."):
        return load_bytes(path)


def _check_fits(fits: Any) -> dict[str, FittedModel]:
    """Return the model behind each fit, by name."""
    if fits is None or (isinstance(fits, list | tuple) and not fits):
        return {}
    expected = "a dict of results of lrdash.fit by name, such as {'base': fit}"
    if not hasattr(fits, "items"):
        raise make_type_error("fits", fits, expected)
    models = {}
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise make_type_error("fits", {name: fit}, expected)
        models[str(name)] = get_fitted_model(fit)
    return models


def _serialize_study(table: Table | pd.DataFrame, specs: Mapping[str, ModelSpec]) -> bytes:
    if isinstance(table, pd.DataFrame):
        table = Table(table)
    message = "It has a value that the format cannot hold, such as an integer of over 64 bits."
    with reraise_as_data_error(message):
        check_unique_names(table.frame)
        if not len(table.frame):
            raise DataError("It has no rows.")
        writer = ArchiveWriter()
        writer.add_table(table, specs, options={})
        return writer.finish_archive()


def _has_training_data(stored: Columns, design: Design) -> bool:
    """Return whether `stored` has the rows and the used columns of `design.raw_columns`."""
    original = design.raw_columns
    return _has_same_row_labels(stored, original) and all(
        name in stored.by_name
        and stored[name].levels == original[name].levels
        and np.array_equal(stored[name].values, original[name].values, equal_nan=True)
        for name in _list_used_columns(design)
    )


def _has_same_row_labels(first: Columns, second: Columns) -> bool:
    if first.row_labels.equals(second.row_labels):
        return True
    # Labels such as timestamps are stored as text.
    first_labels = [serialize_row_label(label) for label in first.row_labels]
    second_labels = [serialize_row_label(label) for label in second.row_labels]
    return first_labels == second_labels


def _list_used_columns(design: Design) -> list[str]:
    """Return the columns of `design.raw_columns` that the model depends on."""
    spec = design.spec
    names = [spec.target, *design.input_encoders]
    names += [name for name, _, _ in (*spec.where, *spec.holdout_where)]
    if not isinstance(design.structure, str):
        names.append(design.structure.column)
    if spec.weights:
        names.append(spec.weights)
    dependencies = resolve_dependencies(names, design.columns.derived)
    return [name for name in dependencies if name in design.raw_columns.by_name]


def write_file(path: str | os.PathLike | BinaryIO, data: bytes) -> None:
    """Write `data` to `path`, or raise `ParameterError` for the keyword "path"."""
    if isinstance(path, str | os.PathLike):
        try:
            _write_atomically(path, data)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "the name is not valid"
            raise ParameterError("path", os.fspath(path), f"cannot be written: {reason}.") from None
        return
    try:
        path.write(data)
    except (TypeError, ValueError) as error:  # it is in text mode, read-only or closed
        raise make_type_error("path", path, "a file open for writing in binary mode") from error


def _write_atomically(path: str | os.PathLike, data: bytes) -> None:
    """Write a temporary file and rename it, so that a failure leaves any existing file intact."""
    temporary_path = Path(path).parent / uuid4().hex
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
