"""Conversion of a column to the type that its Parquet, SPSS, Stata or SAS file declares."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrdash.readers.formats.declared_dates import convert_declared_times
from lrdash.readers.import_log import ImportLog
from lrdash.readers.options import ReadOptions
from lrdash.readers.parsing.type_inference import MAX_EXACT_INTEGER
from lrdash.utils.formatting import format_list, quote_text

MAX_NOMINAL_CODES = 100  # SPSS also calls a column of identifiers nominal
MAX_LABEL_DOUBTS = 10

_NONRESPONSE_LABEL = re.compile(
    r"(?i)refus|do(es)?(n.?t| not) know|^(user.|system.)?missing\b|^(dk|n/?a|iap)\b|^no answer"
    r"|^no response|(not |in)applic|not (asked|ascertained|stated)|keine angabe|wei(ß|ss) nicht"
    r"|verweigert|ne sait pas|no sabe|no contesta"
)


@dataclass(frozen=True)
class Declaration:
    """A file's metadata for one column.

    measure: SPSS's "nominal", "ordinal" or "scale", or "categorical" for pandas's type.
    value_labels: the label of each code.
    """

    label: str = ""
    display_format: str = ""
    measure: str = ""
    value_labels: dict[Any, str] = field(default_factory=dict)
    is_single_precision: bool = False
    is_weight: bool = False


class DeclaredTypeConverter:
    """Converts the columns of one file. Call `log_label_doubts` after the last."""

    def __init__(self, file_format: str, options: ReadOptions, log: ImportLog) -> None:
        self._file_format = file_format
        self._options = options
        self._log = log
        self._names_by_suspect_label: dict[str, list[str]] = {}

    def convert_column(
        self, name: str, column: pa.ChunkedArray, declared: Declaration
    ) -> pa.ChunkedArray:
        """Return floats, strings, booleans, timestamps, durations or a dictionary of strings."""
        array = _normalize_type(column, declared)
        if array.type not in (pa.float64(), pa.string()):
            return array
        if array.type == pa.float64() and declared.display_format:
            times = convert_declared_times(
                array.to_numpy(), self._file_format, declared.display_format
            )
            if times is not None:
                return pa.chunked_array([times])
        if not declared.value_labels and declared.measure not in ("nominal", "categorical"):
            return array
        return pa.chunked_array([self._apply_labels(name, array.to_pandas(), declared)])

    def _apply_labels(self, name: str, codes: pd.Series, declared: Declaration) -> pa.Array:
        """Return the column as a category in the order of its codes, or else as those codes."""
        labels = declared.value_labels
        missing_codes = [code for code in labels if labels[code] in self._options.missing_labels]
        codes = codes.mask(codes.isin([*missing_codes, ""]))
        indices, distinct_codes = pd.factorize(codes, sort=True)
        is_numeric = codes.dtype.kind == "f"
        for code in distinct_codes.intersection(list(labels)):
            is_sentinel = is_numeric and code < 0 <= distinct_codes.difference(list(labels)).min()
            if is_sentinel or _NONRESPONSE_LABEL.search(labels[code]):
                self._names_by_suspect_label.setdefault(labels[code], []).append(name)
        is_category = self._is_category(name, distinct_codes, declared) if is_numeric else labels
        if not is_category:
            return pa.array(codes, pa.float64() if is_numeric else pa.string(), from_pandas=True)
        self._log.add_column_note("Read as categories, as the file declares", name)
        texts = [labels.get(code) or _format_code(code) for code in distinct_codes]
        label_indices, levels = pd.factorize(pd.Index(texts, dtype="str"))
        return pa.DictionaryArray.from_arrays(
            pa.array(np.append(label_indices, -1)[indices], mask=indices < 0),
            pa.array(levels, pa.string()),
        )

    def _is_category(self, name: str, codes: pd.Index, declared: Declaration) -> bool:
        """Return whether a numeric column with these distinct `codes` is categorical."""
        if requested_type := self._options.types.get(name):
            return requested_type == "category"
        is_labelled = codes.isin(list(declared.value_labels))
        has_many_codes = len(codes) > 2  # two give the same fit as a number
        if declared.measure == "scale":
            if is_labelled.all() and has_many_codes:
                message = (
                    f"{quote_text(name)} has a label for every value, but the file declares it a "
                    "scale, so it was read as a number."
                )
                summary = "These scales have a label for every value"
                self._log.add_column_doubt(summary, name, message, "category", "Use the labels")
            return False
        if declared.measure == "categorical" or (len(codes) and is_labelled.all()):
            return True
        if declared.measure != "nominal" or len(codes) > MAX_NOMINAL_CODES or any(codes % 1):
            return False
        if has_many_codes and 2 * is_labelled.sum() < len(codes):
            # SPSS makes a column of few integers nominal by default, even if it is a count.
            message = f"The file declares {quote_text(name)} nominal, so it is a category."
            summary = "These numbers are declared nominal"
            self._log.add_column_doubt(summary, name, message, "number", "Read as a number")
        return has_many_codes

    def log_label_doubts(self) -> None:
        """Offer to read as missing each code whose label suggests that there was no answer."""
        for label, names in list(self._names_by_suspect_label.items())[:MAX_LABEL_DOUBTS]:
            overrides = {"missing_labels": [*self._options.missing_labels, label]}
            self._log.add_doubt(
                f"Values labelled {quote_text(label)} in {format_list(names, 4)} were kept, since "
                "the file does not declare them missing.",
                {"Read them as missing": overrides},
            )


def _format_code(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def _normalize_type(array: pa.ChunkedArray, declared: Declaration) -> pa.ChunkedArray:
    """Return `array` in the one Arrow type that stands for its kind."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        encoded = array.unify_dictionaries().combine_chunks()
        labels = encoded.dictionary.cast(pa.string())
        return pa.chunked_array([pa.DictionaryArray.from_arrays(encoded.indices, labels)])
    if declared.is_single_precision or data_type in (pa.float16(), pa.float32()):
        # The shortest decimal that rounds to the stored value is the one that was entered.
        return array.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(data_type):
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(data_type):
        extremes = pc.min_max(array).as_py().values()
        if all(abs(extreme or 0) <= MAX_EXACT_INTEGER for extreme in extremes):
            return array.cast(pa.float64())
        return array.cast(pa.string()).dictionary_encode()  # a float would lose digits
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        if getattr(data_type, "tz", None):
            array = pc.local_timestamp(array)
        return array.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_time(data_type):
        array = array.cast(pa.time64("us"), safe=False).cast(pa.int64())
    if pa.types.is_time(data_type) or pa.types.is_duration(data_type):
        return array.cast(pa.duration("us"), safe=False)
    return array if data_type in (pa.float64(), pa.bool_()) else array.cast(pa.string())
