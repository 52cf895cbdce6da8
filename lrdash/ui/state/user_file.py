"""A file that the user uploaded or pasted, held in memory only.

A slot is the role that a file has: the data set, the rows to predict, or the readings to calibrate.
"""

import io
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from zlib import crc32

from lrdash.readers import read_table
from lrdash.readers.table import Table
from lrdash.saving import ArchiveReader
from lrdash.ui.runtime import memory_budget
from lrdash.ui.runtime.compressed_buffer import CompressibleBuffer
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.study import generate_id
from lrdash.utils.lazy import lazy_property

PASTED_FILE_NAME = "pasted.txt"
DATASET_SLOT = "dataset"  # the slot of the file that models are fitted to
SECONDARY_SLOT = "secondary"  # caches that file under other options, such as a saved model's
INPUT_SLOTS = ("prediction_input", "calibration_input")


class FileKey(NamedTuple):
    """Identifies one of a tab's files. A slot can hold an upload and pasted cells at once."""

    slot: str
    source_type: str  # "upload", "paste", or "previous" for a data file that is on standby


@dataclass(frozen=True, eq=False)
class UserFile:
    """The bytes of a file, with the ids that its settings and results are stored under.

    reservation: the memory reserved for `contents`.
    is_pasted: whether it came from a paste area. An upload can have `PASTED_FILE_NAME` too.
    study_id: the id of the `Study` that holds its settings.
    upload_id: a cache key that no other upload has, so that no result is served for other bytes.
    archive: set if the file is a saved .lrdash archive.
    """

    slot: str
    name: str
    contents: CompressibleBuffer
    reservation: memory_budget.MemoryReservation
    is_pasted: bool
    study_id: str = field(default_factory=generate_id)
    upload_id: str = field(default_factory=generate_id)
    archive: ArchiveReader | None = None

    @property
    def data(self) -> bytes:
        return self.contents.get_bytes()

    @property
    def raw_cells_slot(self) -> str:
        """The cache slot of the file's unparsed cells."""
        return f"{self.slot} cells"

    @lazy_property
    def checksum(self) -> int:
        """The CRC-32 of the bytes or, for an archive, of the original file."""
        if self.archive:
            return self.archive.checksum
        return crc32(self.data)

    @property
    def has_original(self) -> bool:
        """False for an archive that was saved from Python, which holds only the parsed table."""
        return not self.archive or self.archive.has_original

    def read_original(self) -> bytes | None:
        """Return the bytes of the original data file, or None if `has_original` is False."""
        if not self.archive:
            return self.data
        if self.archive.has_original:
            return self.archive.read_original()
        return None

    def compress_contents(self, table: Table) -> None:
        """Compress the bytes in memory if `table`, which was read from them, shows they are text.

        Other formats are compressed already, and pasted cells are needed on every run.
        """
        if table.reading.format == "text" and not self.archive and not self.is_pasted:
            self.contents.compress_bytes()

    def read_table(self, options: ReadingOptions) -> Table:
        """Parse the file, unless it is an archive that has the table for these `options`."""
        archive = self.archive
        if archive and options in archive.table_options:
            return archive.read_table(archive.table_options.index(options))
        if archive and not archive.has_original:
            # With no original to parse again, a column can only be converted to a category.
            base_index = archive.table_options.index({}) if {} in archive.table_options else 0
            table = archive.read_table(base_index)
            dtypes = {name: "category" for name in options.get("types", ()) if name in table.frame}
            return replace(table, frame=table.frame.astype(dtypes))
        return read_table(io.BytesIO(self.read_original() or b""), **options)
