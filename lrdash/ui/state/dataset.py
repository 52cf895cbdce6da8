"""The table in use, with its source and its cached results."""

from dataclasses import dataclass
from zlib import crc32

from lrdash.data import samples
from lrdash.data.generator import Recipe
from lrdash.readers.table import Table
from lrdash.report.exports.script import LoadingCode
from lrdash.ui.state.model_settings import FIXED_ROWS_IDENTITY
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.study import Study
from lrdash.ui.state.user_file import UserFile

SAMPLE_TITLES = {name: sample.title for name, sample in samples.SAMPLES.items()}


@dataclass(frozen=True)
class DataSource:
    """Where a table comes from. Exactly one of `file` and `sample` is set.

    sample: the name of a built-in sample, or "generator".
    """

    study: Study
    file: UserFile | None = None
    sample: str | None = None

    @property
    def rereadable_file(self) -> UserFile | None:
        """The file, if its original bytes are available to parse with other options."""
        return self.file if self.file and self.file.has_original else None

    @property
    def title(self) -> str:
        if self.file:
            return self.file.name
        return SAMPLE_TITLES.get(str(self.sample), "Generated data")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A loaded table.

    loading_code: the lines of an exported script that load the same table.
    reading: the options that produced it.
    recipe: set only for the generator.
    """

    source: DataSource
    cache: ResultCache
    loading_code: LoadingCode
    reading: ReadingOptions
    recipe: Recipe | None = None

    @property
    def table(self) -> Table:
        return self.cache.table

    @property
    def checksum(self) -> int:
        """Identifies the file or the recipe."""
        if self.source.file:
            return self.source.file.checksum
        return crc32(describe_recipe(self.recipe).encode()) if self.recipe else 0

    @property
    def rows_identity(self) -> str:
        """The name under which a link lists excluded rows. Each recipe has its own rows."""
        return f"{FIXED_ROWS_IDENTITY}_{self.checksum:x}" if self.recipe else FIXED_ROWS_IDENTITY

    @property
    def sheet_name(self) -> str | None:
        """None unless the file has several sheets."""
        reading = self.table.reading
        return reading.sheet if len(reading.sheets) > 1 else None

    @property
    def table_name(self) -> str | None:
        """None unless the sheet has several tables."""
        return self.reading.get("table", self.table.reading.table)


def describe_recipe(recipe: Recipe) -> str:
    """Return a generated table's description. Links hold its checksum, so it must not change."""
    return f"Synthetic: {recipe}."
