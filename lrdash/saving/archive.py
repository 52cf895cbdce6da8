"""Reading and writing of the zip archive that docs/saving.md specifies.

This is a stored format: changing a member name or a JSON key needs a new version and a migration.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from lrdash.analysis.spec import ModelSpec
from lrdash.readers.grid import check_size
from lrdash.readers.options import ReadOptions
from lrdash.readers.table import Doubt, Reading, Table
from lrdash.saving import table_codec
from lrdash.saving.migrations import FORMAT_VERSION, migrate_manifest
from lrdash.utils import limits, memory, progress
from lrdash.utils.arrays import make_slices
from lrdash.utils.errors import DataError, ParameterError, reraise_as_data_error

MANIFEST_MEMBER = "study.json"
ORIGINAL_MEMBER = "original"
CORRUPT_FILE_MESSAGE = (
    "The saved file is damaged or truncated. Use another copy, or start from the data file."
)

# The name and the content of the first member, which identifies even a truncated file.
_MARKER = b"lrdash"
_ZIP_SIGNATURE = b"PK\x03\x04"
_FIRST_NAME_OFFSET = 30  # the length of the fixed part of a zip member's header
_DIRECTORY_SEARCH_BYTES = 1000  # a zip file ends with the directory of its members
_MANIFEST_MEMORY_PER_BYTE = 30  # parsed JSON is much larger than its text
# A float at full precision can take this many times the bytes that it had in the data file.
_TABLE_SIZE_FACTOR = 5
_BYTES_PER_CELL = 8
_WRITE_BLOCK_BYTES = 4_000_000
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    OSError,
    pa.ArrowException,
)


def is_archive(data: bytes) -> bool:
    """Return whether `data` is a saved file, including one that was extracted and zipped again."""
    if not data.startswith(_ZIP_SIGNATURE):
        return False
    has_marker = data.startswith(_MARKER, _FIRST_NAME_OFFSET)
    return has_marker or MANIFEST_MEMBER.encode() in data[-_DIRECTORY_SEARCH_BYTES:]


def _get_table_member(index: int) -> str:
    return f"table-{index}.csv" if index else "table.csv"


def _get_input_member(index: int) -> str:
    return f"input-{index}"


class ArchiveWriter:
    """Builds a saved file in memory, one table at a time."""

    def __init__(self) -> None:
        self._buffer = memory.ReservingBuffer()
        self._archive = zipfile.ZipFile(self._buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._archive.writestr(_MARKER.decode(), _MARKER)
        self._tables: list[dict[str, Any]] = []

    @property
    def size(self) -> int:
        return self._buffer.tell()

    def add_table(
        self, table: Table, models: Mapping[str, ModelSpec], options: Mapping[str, Any]
    ) -> None:
        """Store `table`, with the `models` that are fitted to it by name.

        options: the keywords of `read_table` that produced it.
        """
        member_name = _get_table_member(len(self._tables))
        with self._archive.open(member_name, "w", force_zip64=True) as member:
            schema = table_codec.encode_table(table.frame, member)
        self._tables.append(
            {
                "table": schema,
                "options": options,
                "reading": asdict(table.reading),
                "notes": table.notes,
                "doubts": [asdict(doubt) for doubt in table.doubts],
                "spellings": table.spellings,
                "units": table.units,
                "labels": table.labels,
                "models": {name: spec.to_dict() for name, spec in models.items()},
            }
        )

    def finish_archive(
        self,
        original: bytes | None = None,
        dashboard: Mapping[str, Any] | None = None,
        inputs: Sequence[bytes] = (),
    ) -> bytes:
        """Return the bytes of the saved file.

        original: the file that the tables were read from.
        dashboard: the settings of the pages, as values that JSON can hold.
        inputs: the files of rows to predict that `dashboard` lists.
        """
        members = {} if original is None else {ORIGINAL_MEMBER: original}
        members |= {_get_input_member(index): data for index, data in enumerate(inputs)}
        first_table, *other_tables = self._tables
        manifest = {
            "version": FORMAT_VERSION,
            **first_table,
            "other_tables": other_tables,
            "dashboard": dashboard,
        }
        members[MANIFEST_MEMBER] = json.dumps(manifest, allow_nan=False).encode()
        with self._archive:
            for name, data in members.items():
                with self._archive.open(name, "w") as member:
                    for block in progress.track_items(make_slices(len(data), _WRITE_BLOCK_BYTES)):
                        member.write(data[block])
        return self._buffer.getvalue()


class ArchiveReader:
    """A saved file. Construction validates the manifest, and the table is decompressed on demand.

    has_original: whether the archive includes the file that the table was read from.
    checksum: the CRC-32 of that file, or 0.
    models: the stored specs, by name.
    table_indices: by name, the index of the table that each model is fitted to.
    table_options: the keywords of `read_table` that produced each table.
    dashboard: the settings of the pages, not yet validated. None if saved from Python.
    """

    def __init__(self, data: bytes) -> None:
        if not is_archive(data):
            raise DataError("The file was not saved by lrdash. Open a data file with read_table.")
        self._data = data
        with _convert_decoding_errors():
            checksums = {info.filename: info.CRC for info in self._open_archive().infolist()}
            self.has_original = ORIGINAL_MEMBER in checksums
            self.checksum = checksums.get(ORIGINAL_MEMBER, 0)
            manifest = self._read_manifest()
            migrate_manifest(manifest, self.checksum)
            self._stored_tables = [manifest, *manifest["other_tables"]]
            self.table_options = [stored["options"] for stored in self._stored_tables]
            self.models = {}
            self.table_indices = {}
            for index, stored in enumerate(self._stored_tables):
                for name, values in stored["models"].items():
                    self.models[name] = _deserialize_model(name, values)
                    self.table_indices[name] = index
            self.dashboard = manifest["dashboard"]

    def read_original(self) -> bytes:
        """Return the bytes of the file that the table was read from."""
        return self._read_member(ORIGINAL_MEMBER)

    def read_input(self, index: int) -> bytes:
        """Return the bytes of one file of rows to predict."""
        return self._read_member(_get_input_member(index))

    def read_table(self, index: int = 0) -> Table:
        """Decompress and decode one stored table. The first is the one that was open."""
        with _convert_decoding_errors():
            manifest = self._stored_tables[index]
            schema = manifest["table"]
            row_count = schema["rows"]
            column_count = len(schema["columns"])
            parsing_bytes = check_size(row_count, column_count)
            csv_bytes = self._read_member(_get_table_member(index), size_factor=_TABLE_SIZE_FACTOR)
            frame_bytes = _BYTES_PER_CELL * row_count * column_count
            memory.reserve_bytes(len(csv_bytes) + parsing_bytes + frame_bytes)
            reading = _deserialize_reading(manifest["reading"])
            return Table(
                frame=table_codec.decode_table(schema, csv_bytes),
                notes=tuple(map(str, manifest["notes"])),
                reading=reading,
                doubts=tuple(map(_deserialize_doubt, manifest["doubts"])),
                # Calling items() rejects a list of pairs, which dict() alone would accept.
                spellings=dict(manifest["spellings"].items()),
                units=dict(manifest["units"].items()),
                labels={name: str(label) for name, label in manifest.get("labels", {}).items()},
            )

    def _open_archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self._data))

    def _read_manifest(self) -> Any:
        text = self._read_member(MANIFEST_MEMBER, memory_per_byte=_MANIFEST_MEMORY_PER_BYTE)
        return json.loads(text)

    def _read_member(self, name: str, size_factor: int = 1, memory_per_byte: int = 1) -> bytes:
        """Decompress one member, after checking its declared size.

        size_factor: the multiple of the file size limit that the member may expand to.
        memory_per_byte: the bytes of memory to reserve for each decompressed byte.
        """
        with _convert_decoding_errors(), self._open_archive() as archive:
            info = archive.getinfo(name)
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError(CORRUPT_FILE_MESSAGE)
            limits.FILE_MB.check_amount(
                info.file_size / limits.MB / size_factor,
                "Decompressed, its data has",
                "Save fewer rows.",
            )
            memory.reserve_bytes(info.file_size * memory_per_byte)
            with archive.open(info) as member:
                # A bounded read stops at the declared size, even if the stream is longer.
                return member.read(info.file_size + 1)


def _convert_decoding_errors() -> AbstractContextManager[None]:
    return reraise_as_data_error(CORRUPT_FILE_MESSAGE, *_DECODING_ERRORS)


def _deserialize_model(name: str, values: Any) -> ModelSpec:
    try:
        return ModelSpec.from_dict(values)
    except ParameterError as error:
        # The value came from the file, so a page must not attribute it to one of its controls.
        raise DataError(f"The saved model {name!r} is damaged or unsupported: {error}") from None


def _deserialize_reading(values: Any) -> Reading:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }
    fields["table_columns"] = tuple(map(tuple, fields.get("table_columns", ())))
    reading = Reading(**fields)
    hash(reading)  # raises TypeError if a value is a dict or a nested list
    return reading


def _deserialize_doubt(values: Any) -> Doubt:
    doubt = Doubt(**values)
    # Constructing the options validates the alternative reading that the doubt offers.
    ReadOptions(**doubt.overrides)
    ReadOptions(types={"": doubt.other})
    return replace(
        doubt,
        column=str(doubt.column),
        message=str(doubt.message),
        offer=str(doubt.offer),
        preview=tuple(tuple(map(str, row)) for row in doubt.preview),
    )
