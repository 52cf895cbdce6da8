"""The log of what the reader guessed, skipped and converted. It stays short for any file size."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from lrdash.readers.table import ColumnType, Doubt
from lrdash.utils.formatting import format_list, format_rows, quote_text

MAX_EXAMPLES = 5


class _ColumnEntry(NamedTuple):
    name: str
    detail: str


class ImportLog:
    """Collects the notes and doubts of one `Table`."""

    def __init__(self) -> None:
        self.doubts: list[Doubt] = []
        self._doubt_index_by_topic: dict[tuple[str, str], int] = {}
        self._notes: list[str] = []
        self._column_notes: dict[str, list[_ColumnEntry]] = {}

    def add_note(self, note: str) -> None:
        self._notes.append(note)

    def add_doubt(
        self,
        message: str,
        alternatives: Mapping[str, Mapping[str, Any]] | None = None,
        previews: Mapping[str, Sequence[Sequence[str]]] | None = None,
    ) -> None:
        """Record an ambiguity of the whole file, as a note and as one `Doubt` per alternative.

        alternatives: by label, the `read_table` keywords that select each other interpretation.
        previews: by label, the first cells of each alternative that is another table.
        """
        self.add_note(message)
        for label, overrides in (alternatives or {"": {}}).items():
            preview = (previews or {}).get(label, ())
            self.doubts.append(Doubt("", message, None, label, overrides, preview))

    def add_column_doubt(
        self, summary: str, name: str, message: str, other_type: ColumnType, offer: str
    ) -> None:
        """Record that column `name` could have `other_type`.

        Columns with the same `summary` and `other_type` share one doubt, with the first's message.
        """
        self.add_column_note(summary, name, message)
        index = self._doubt_index_by_topic.setdefault((summary, other_type), len(self.doubts))
        if index == len(self.doubts):
            self.doubts.append(Doubt(name, message, other_type, offer, {"types": {}}))
        self.doubts[index].overrides["types"][name] = other_type

    def add_skipped_rows(
        self, reason: str, row_numbers: Collection[int], example: str = ""
    ) -> None:
        """Record that `row_numbers` were skipped, if there are any."""
        if len(row_numbers):
            suffix = f" ({quote_text(example)})" if example else ""
            self.add_note(f"Skipped {format_rows(row_numbers)}: {reason}{suffix}.")

    def add_column_note(self, summary: str, name: str, detail: str = "") -> None:
        """Record a note about the column `name`. Columns with the same `summary` share one line.

        detail: a complete sentence that replaces the summary for the first MAX_EXAMPLES columns.
        """
        self._column_notes.setdefault(summary, []).append(_ColumnEntry(name, detail))

    def to_notes(self) -> tuple[str, ...]:
        """Return the distinct notes about the file, followed by the notes about columns."""
        notes = list(dict.fromkeys(self._notes))
        for summary, entries in self._column_notes.items():
            details = [entry.detail for entry in entries[:MAX_EXAMPLES] if entry.detail]
            notes += details
            remaining_names = [quote_text(entry.name) for entry in entries[len(details) :]]
            if remaining_names:
                notes.append(f"{summary}: {format_list(remaining_names)}.")
        return tuple(notes)
