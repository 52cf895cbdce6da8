"""Saved files, which hold a table, its import record and its models. See docs/saving.md."""

from lrdash.saving.archive import ArchiveReader, ArchiveWriter, is_archive
from lrdash.saving.study import Study, load, save

__all__ = ["ArchiveReader", "ArchiveWriter", "Study", "is_archive", "load", "save"]
