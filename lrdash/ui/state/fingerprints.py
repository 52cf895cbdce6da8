"""Recognising a new version of an earlier table, by its column names and its rows' contents."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.data.spec import DesignSpec
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.utils import progress
from lrdash.utils.arrays import select_evenly_spaced

MAX_SAMPLED_ROWS = 40
MAX_SAMPLED_COLUMNS = 20
MAX_COMPLETE_ROWS = 8
_GENERATED_COLUMN_NAME = re.compile(r"column \d+")


class RowSamples(NamedTuple):
    """Copies of a few rows, which hold no reference to the table's memory.

    spaced: evenly spaced rows, in some of the columns.
    named: the rows that the settings name by number, in the same columns.
    complete: fewer rows, in all columns.
    """

    spaced: pd.DataFrame
    named: pd.DataFrame
    complete: pd.DataFrame

    @staticmethod
    def from_frame(frame: pd.DataFrame, named_labels: Sequence) -> "RowSamples":
        column_step = frame.shape[1] // MAX_SAMPLED_COLUMNS + 1
        narrow = frame.iloc[:, ::column_step]
        complete = frame.iloc[select_evenly_spaced(len(frame), MAX_COMPLETE_ROWS)]
        return RowSamples(
            narrow.iloc[select_evenly_spaced(len(frame), MAX_SAMPLED_ROWS)].astype(object),
            narrow.loc[[label for label in named_labels if label in frame.index]].astype(object),
            pd.DataFrame(complete.to_numpy(object), complete.index, complete.columns, object),
        )


@dataclass(frozen=True, eq=False)
class TableFingerprint:
    """The table that some settings were last used with, in enough detail to move them to another.

    checksum: identifies the file or the recipe.
    reading: the options that the table was read with.
    sheet, table: their names, or None if there was only one.
    design: the design as it applied to the table, with its defaults filled in.
    rows: None if the fingerprint was restored from JSON, which holds none of the user's rows.
    """

    checksum: int
    reading: ReadingOptions
    sheet: str | None
    table: str | None
    columns: tuple[str, ...]
    design: DesignSpec
    rows: RowSamples | None = None


class TableSimilarity(NamedTuple):
    """How closely a table matches a fingerprint. Instances are ranked by the fields in order.

    shared_column_fraction: the fraction of the narrower table's column names that both have.
    identical_row_fraction: the fraction of the sampled rows that the table has unchanged.
    similar_row_fraction: the fraction that it has with more than half of their cells unchanged.
    """

    shared_column_fraction: float
    identical_row_fraction: float
    similar_row_fraction: float

    @property
    def has_same_rows(self) -> bool:
        """Whether at least half of the sampled rows are unchanged."""
        return self.identical_row_fraction >= 0.5

    @property
    def is_related(self) -> bool:
        return self.shared_column_fraction > 0.5 or self.has_same_rows


def find_renamed_columns(old_rows: pd.DataFrame, frame: pd.DataFrame) -> dict[str, str]:
    """Return the new name of each column whose cells `frame` has under another name.

    old_rows: rows from another reading of the same sheet, so that equal labels are the same row.
    """
    labels = old_rows.index.intersection(frame.index)
    old_names = [name for name in old_rows if name not in frame]
    if len(labels) < 2 or not old_names:
        return {}
    new_names = [name for name in frame if name not in old_rows]
    old_groups = _group_by_cells(old_rows.loc[labels, old_names])
    new_groups = _group_by_cells(frame.loc[labels, new_names])
    return {
        old_name: new_name
        for cells, names in old_groups.items()
        if len(names) == len(new_groups[cells])
        for old_name, new_name in zip(names, new_groups[cells], strict=True)
    }


def _group_by_cells(rows: pd.DataFrame) -> dict[tuple[str, ...], list[str]]:
    """Return the column names by their cells. A number equals the category with its digits."""
    names_by_cells = defaultdict(list)
    for name, cells in zip(rows, rows.to_numpy(object).T, strict=True):
        names_by_cells[tuple(str(cell).removesuffix(".0") for cell in cells)].append(str(name))
    return names_by_cells


def measure_name_overlap(fingerprint: TableFingerprint, frame: pd.DataFrame) -> float:
    """Return `TableSimilarity.shared_column_fraction`. Generated names never count as shared."""
    shared_names = [
        name
        for name in fingerprint.columns
        if name in frame and not _GENERATED_COLUMN_NAME.fullmatch(name)
    ]
    return len(shared_names) / min(len(fingerprint.columns), frame.shape[1])


def measure_similarity(fingerprint: TableFingerprint, frame: pd.DataFrame) -> TableSimilarity:
    name_overlap = measure_name_overlap(fingerprint, frame)
    if fingerprint.rows is None:
        return TableSimilarity(name_overlap, identical_row_fraction=0, similar_row_fraction=0)
    similarity = _find_best_matches(fingerprint.rows.spaced, frame)["similarity"]
    return TableSimilarity(
        name_overlap,
        identical_row_fraction=(similarity == 1).mean(),
        similar_row_fraction=(similarity > 0.5).mean(),
    )


def match_rows(old_rows: pd.DataFrame, frame: pd.DataFrame) -> dict[int, int]:
    """Map the labels of `old_rows` to their labels in `frame`, which may have moved or edited them.

    A row with no confident match is omitted.
    """
    matches = _find_best_matches(old_rows, frame)
    similarity = matches["similarity"]
    is_unique = matches["is_unique"]
    is_unmoved = matches["label"] == matches.index
    is_confident = similarity == 1
    is_confident |= is_unique & (similarity > 0.75)
    is_confident |= is_unique & is_unmoved & (similarity >= 0.5)
    new_labels = matches["label"][is_confident]
    return {int(old_label): int(new_label) for old_label, new_label in new_labels.items()}


def _find_best_matches(old_rows: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Find the most similar row of `frame` for each of `old_rows`.

    The result has the index of `old_rows` and these columns:

    label: the label of the best match. A tie goes to the label nearest to the old one.
    similarity: the fraction of equal cells in the shared columns, or 0 if nothing can match.
    is_unique: whether no other row is as similar.
    """
    shared_names = [name for name in old_rows if name in frame]
    column_count = len(shared_names)
    no_matches = pd.DataFrame(
        {"label": old_rows.index, "similarity": 0.0, "is_unique": False}, old_rows.index
    )
    if column_count < 2:
        return no_matches
    old_codes, new_codes = _encode_cells(old_rows, frame, shared_names)
    # A row can match only if at least half of its values occur in the old rows.
    candidate_indices = np.flatnonzero(2 * (new_codes >= 0).sum(axis=1) >= column_count)
    if not len(candidate_indices):
        return no_matches
    new_codes = new_codes[candidate_indices]
    candidate_labels = frame.index[candidate_indices].to_numpy()
    matches = []
    for index in progress.track_items(range(len(old_rows))):
        equal_counts = (new_codes == old_codes[index]).sum(axis=1)
        max_equal_count = equal_counts.max()
        best_labels = candidate_labels[equal_counts == max_equal_count]
        nearest_label = best_labels[np.abs(best_labels - old_rows.index[index]).argmin()]
        matches.append((nearest_label, max_equal_count / column_count, len(best_labels) == 1))
    return pd.DataFrame(matches, old_rows.index, no_matches.columns)


def _encode_cells(
    old_rows: pd.DataFrame, frame: pd.DataFrame, names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return integer codes for the columns `names` of both tables, each of shape (rows, columns).

    Equal values in a column have equal codes. A value that `old_rows` lacks has the code -1.
    """
    old_codes = np.empty((len(old_rows), len(names)), np.int16)
    new_codes = np.empty((len(frame), len(names)), np.int16)
    for index, name in enumerate(names):
        old_codes[:, index], old_values = pd.factorize(old_rows[name], use_na_sentinel=False)
        value_indices, new_values = pd.factorize(frame[name], use_na_sentinel=False)
        value_codes = pd.Index(old_values.tolist()).get_indexer(pd.Index(np.asarray(new_values)))
        new_codes[:, index] = value_codes[value_indices]
    return old_codes, new_codes
