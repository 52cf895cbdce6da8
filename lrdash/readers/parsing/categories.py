"""Encoding of text as categories, and detection of yes/no columns."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.booleans import FALSE_LABELS, TRUE_LABELS
from lrdash.readers.import_log import MAX_EXAMPLES
from lrdash.readers.parsing.cells import AMBIGUOUS_MISSING_MARKERS
from lrdash.utils.formatting import quote_text

_MAX_CONTEXT_LABELS = 300  # that are examined to decide whether a marker such as NA is a label
_MAX_BOOLEAN_LABELS = 9  # that are examined to decide whether a column is yes/no


class LabelNote(NamedTuple):
    """A note for the import log, which does not yet name a column."""

    summary: str
    example: str = ""


class LabelEncoding(NamedTuple):
    """The categories of a column's distinct strings.

    codes: (strings,) the index of each string's category, or -1 for a missing value.
    boolean_values: (categories,) if every category means yes or no, and otherwise None.
    """

    dtype: pd.CategoricalDtype
    codes: np.ndarray
    notes: list[LabelNote]
    boolean_values: np.ndarray | None


def encode_categories(
    strings: pa.Array, is_marker: np.ndarray, *, ignore_case: bool
) -> LabelEncoding:
    """Assign each string to a category. The categories are sorted.

    strings: a column's strings, in decreasing order of frequency.
    is_marker: (strings,) whether a string looks like a missing-value marker.
    ignore_case: merge labels that differ only in case or a final point into the most frequent one.
    """
    is_ascii = pc.string_is_ascii(strings).false_count == 0
    labels = _normalize_whitespace(strings if is_ascii else pc.utf8_normalize(strings, "NFC"))

    context_labels = labels.filter(~is_marker)[:_MAX_CONTEXT_LABELS].to_pylist()
    markers = labels.filter(is_marker).to_pylist()
    is_label_by_marker = {marker: _is_label(marker, context_labels) for marker in markers}
    is_present = ~is_marker
    is_present[is_marker] = [is_label_by_marker[marker] for marker in markers]
    labels = labels.filter(is_present)

    keys = labels
    if ignore_case:
        keys = pc.utf8_lower(labels if is_ascii else pc.utf8_normalize(labels, "NFKC"))
        keys = pc.utf8_rtrim(keys, ".")
    group_indices = keys.dictionary_encode().indices.to_numpy()
    first_indices = np.unique(group_indices, return_index=True)[1]
    group_labels = labels.take(first_indices)
    sort_order = pc.sort_indices(group_labels).to_numpy()
    categories = group_labels.take(sort_order)
    codes = np.full(len(strings), -1, np.int32)
    codes[is_present] = np.argsort(sort_order)[group_indices]

    notes = _describe_markers(is_label_by_marker)
    notes += _describe_merged_labels(labels, group_labels.take(group_indices))
    dtype = pd.CategoricalDtype(pd.Index(categories, dtype="str"))
    boolean_values = parse_booleans(categories[:_MAX_BOOLEAN_LABELS].to_pylist())
    return LabelEncoding(dtype, codes, notes, boolean_values)


def _normalize_whitespace(strings: pa.Array) -> pa.Array:
    """Replace each run of whitespace, including no-break spaces, by one space."""
    if pc.match_substring_regex(strings, r"  |[\t\n\r\x{a0}\x{202f}]").true_count:
        return pc.replace_substring_regex(strings, r"[\s\x{a0}\x{202f}]+", " ")
    return strings


def _describe_markers(is_label_by_marker: dict[str, bool]) -> list[LabelNote]:
    notes = []
    for marker, is_label in list(is_label_by_marker.items())[:MAX_EXAMPLES]:
        outcome = "kept as a label, not read as missing" if is_label else "read as missing"
        notes.append(LabelNote(f"{quote_text(marker)} was {outcome}"))
    return notes


def _describe_merged_labels(labels: pa.Array, merged_labels: pa.Array) -> list[LabelNote]:
    index = pc.index(pc.not_equal(labels, merged_labels), True).as_py()
    if index < 0:
        return []
    original = quote_text(labels[index].as_py())
    merged = quote_text(merged_labels[index].as_py())
    summary = "Labels that differ only in case or a final point were merged"
    return [LabelNote(summary, f"{original} became {merged}")]


def _is_label(marker: str, other_labels: list[str]) -> bool:
    """Return whether a missing-value marker is a real label in a column with `other_labels`."""
    if marker == "NA":  # among uppercase codes it means Namibia or North America
        code_count = sum(1 for label in other_labels if re.fullmatch("[A-Z]{2,5}", label))
        is_code_column = code_count > 0 and code_count >= 0.9 * len(other_labels)
        return is_code_column and parse_booleans(other_labels) is None
    if marker == "-":
        return "+" in other_labels
    return marker.lower() in AMBIGUOUS_MISSING_MARKERS or marker in ("Na", "Nan", "Nat")


def parse_booleans(labels: list[str]) -> np.ndarray | None:
    """Return the boolean value of each label, or None unless the labels are clearly yes and no."""
    lowercase_labels = [label.lower() for label in labels]
    distinct_labels = set(lowercase_labels)
    if not distinct_labels or not distinct_labels <= TRUE_LABELS | FALSE_LABELS:
        return None
    values = np.array([label in TRUE_LABELS for label in lowercase_labels])
    # Without its opposite, F more likely means female, N north and NO Norway.
    is_constant = values.all() or not values.any()
    is_abbreviation = min(map(len, distinct_labels)) == 1 or labels == ["NO"]
    mismatched_pairs = ({"t", "n"}, {"y", "f"})
    is_mismatched_pair = {"f", "n"} <= distinct_labels or distinct_labels in mismatched_pairs
    if (is_constant and is_abbreviation) or is_mismatched_pair:
        return None
    return values
