"""Recognition of number formats, and vectorized conversion of text to floats."""

import re

import numpy as np
import pyarrow as pa

from lrdash.readers.parsing.cell_types import (
    BRACKETS_FLAG,
    CURRENCY_FLAG,
    PERCENT_FLAG,
    THOUSANDS_FLAG,
    CellFormat,
    CellType,
)
from lrdash.readers.parsing.shapes import (
    ASCII_NINE,
    ASCII_ZERO,
    get_string_buffers,
    make_string_array,
)

# A footnote mark, or one of the letters with which statistical offices flag a figure.
FOOTNOTE_PATTERN = r" ?(?:[*#†‡]{1,3}|(?:\[[a-z0-9]{1,3}\]){1,3}|\([a-z]\))| [bdepru]{1,3}"
# A number followed by a unit or a footnote mark.
QUANTITY_PATTERN = (
    r"^(?P<number>[-−+]?[$€£]?[0-9][0-9.,]*)"
    rf"(?P<suffix> ?[a-zA-Z°µμΩ℃][a-zA-Z°µμΩ²³/]{{0,11}}|{FOOTNOTE_PATTERN})$"
)
# The groups are days, hours, minutes and seconds. With days, a minus applies only to them, as
# Python and pandas write it: -1 days +23:45:00 is −15 minutes.
DURATION_PATTERN = (
    r"^-?(?:([0-9]+) days?,? \+?)?(?:([0-9]{1,5}):)??([0-9]{1,5}):([0-9]{2}(?:\.[0-9]+)?)$"
)

_MINUS_SIGNS = "-−–—‐‑‒－"
_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|NT|MX|[ACRS])?\$|[¢£¤¥฿₠-₿￥＄￡元円]|zł|Kč|kr\.?|Rs\.?|Fr\.|Ft|руб\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
)
_NUMBER_SHAPE = re.compile(
    rf"""(?P<prefix>(?:[{_MINUS_SIGNS}+(\s]|{_CURRENCY})*+)
    (?P<mantissa>[.,]?[09](?:[09.,]|['’\s](?=[09]{{3}}))*+)
    (?P<exponent>(?:[eE][{_MINUS_SIGNS}+]?|D[-+])[09]++)?
    (?P<suffix>(?:[{_MINUS_SIGNS})%％\s]|{_CURRENCY})*+)""",
    re.VERBOSE,
)
_ACCOUNTING_ZERO = rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})"
# The valid results of `_normalize_affixes`.
_VALID_AFFIXES = re.compile(
    r"[-+]?\$?n|\$[-+]n|[-+]?n[%$]|\$?n-|n-\$|\(\$?n\)|\$\(n\)|\(n[%$]\)|\(n\)[%$]"
)
_NO_AFFIXES = "n"
# The valid mantissas for each decimal mark. With a point, the Indian grouping 12,34,567 is valid.
_MANTISSA_SHAPES = {
    ".": re.compile(r"(?:[09]*|9{1,3}(?:[,'’\s][09]{3})+|99?(?:,[09]{2})+,[09]{3})(?:[.][09]*)?"),
    ",": re.compile(r"(?:[09]*|9{1,3}(?:[.'’\s][09]{3})+)(?:[,][09]*)?"),
}
_DELETE = "\0"  # in a `CellFormat.template`
_MAX_EXACT_DIGITS = 15  # of an integer in a float64
_MAX_IRREGULAR_FRACTION = 0.9  # above which the fast path saves nothing


def match_number_format(shape: str) -> CellFormat | None:
    """Return the format of the numbers that have `shape`, or None if it is not a number's shape."""
    match = _NUMBER_SHAPE.fullmatch(shape)
    if not match:
        if re.fullmatch(_ACCOUNTING_ZERO, shape):
            return CellFormat(
                CellType.INTEGER | CURRENCY_FLAG, template=_make_replacement(shape, "0")
            )
        return None
    prefix, mantissa, exponent, suffix = match.groups("")
    affixes = _normalize_affixes(prefix, suffix)
    valid_marks = [
        mark for mark, pattern in _MANTISSA_SHAPES.items() if pattern.fullmatch(mantissa)
    ]
    if not valid_marks or not _VALID_AFFIXES.fullmatch(affixes):
        return None

    if mantissa.isdigit():
        cell_type = _classify_integer(mantissa, exponent, affixes)
    else:
        cell_type = _classify_punctuated_number(prefix, mantissa, exponent, valid_marks)
    has_comma = cell_type in (CellType.DECIMAL_COMMA, CellType.COMMA_OR_THOUSANDS)
    mantissa_template = _make_mantissa_template(mantissa, "," if has_comma else ".")

    tag = int(cell_type)
    if _DELETE in mantissa_template:
        tag |= THOUSANDS_FLAG
    for symbol, flag in ("$", CURRENCY_FLAG), ("%", PERCENT_FLAG), ("(", BRACKETS_FLAG):
        if symbol in affixes:
            tag |= flag

    # A plain leading minus stays in the float literal. Any other notation negates the result.
    has_plain_minus = prefix == "-"
    is_negated = not has_plain_minus and ("-" in affixes or "(" in affixes)
    prefix_template = "-" if has_plain_minus else make_deletion(prefix)
    exponent_template = _make_exponent_template(exponent)
    template = prefix_template + mantissa_template + exponent_template + make_deletion(suffix)
    return CellFormat(tag, is_negated, template)


def make_deletion(text: str) -> str:
    """Return the part of a `CellFormat.template` that deletes `text`."""
    return _DELETE * len(text.encode())


def _make_replacement(text: str, character: str) -> str:
    """Return the part of a template that replaces `text` by one ASCII character."""
    return character + make_deletion(text)[1:]


def _normalize_affixes(prefix: str, suffix: str) -> str:
    """Return a number's context, with n for the number, $ for a currency and - for a minus."""
    if not prefix and not suffix:
        return _NO_AFFIXES
    affixes = "".join(f"{prefix}n{suffix}".split())
    affixes = re.sub(_CURRENCY, "$", affixes).replace("％", "%")
    return re.sub(f"[{_MINUS_SIGNS}]", "-", affixes)


def _classify_integer(mantissa: str, exponent: str, affixes: str) -> CellType:
    if exponent:  # only one with no sign could be part of an identifier
        return CellType.EXPONENT if exponent[1:].isdigit() else CellType.INTEGER
    if affixes == _NO_AFFIXES and len(mantissa) > 2 and mantissa[0] == "0":
        return CellType.ZERO_PADDED
    return CellType.LONG_INTEGER if len(mantissa) > _MAX_EXACT_DIGITS else CellType.INTEGER


def _classify_punctuated_number(
    prefix: str, mantissa: str, exponent: str, valid_marks: list[str]
) -> CellType:
    """Return the type of a number that contains a decimal mark or a thousands separator."""
    if len(valid_marks) == 1:
        return CellType.DECIMAL_POINT if valid_marks == ["."] else CellType.DECIMAL_COMMA
    if "." in mantissa:
        return CellType.DECIMAL_POINT if exponent else CellType.POINT_OR_THOUSANDS
    if "," not in mantissa:  # grouped by spaces or apostrophes
        return CellType.INTEGER
    if exponent:
        return CellType.DECIMAL_COMMA
    if prefix.strip(" -(") in ("$", "£"):  # after these symbols, a comma separates thousands
        return CellType.DECIMAL_POINT
    return CellType.COMMA_OR_THOUSANDS


def _make_mantissa_template(mantissa: str, decimal_mark: str) -> str:
    template = ""
    for character in mantissa:
        if character in "09":
            template += "9"
        elif character == decimal_mark:
            template += "."
        else:
            template += make_deletion(character)
    return template


def _make_exponent_template(exponent: str) -> str:
    template = re.sub(f"[{_MINUS_SIGNS}]", lambda sign: _make_replacement(sign[0], "-"), exponent)
    return template.replace("D", "e").replace("0", "9")  # D is Fortran's exponent letter


def convert_numbers(
    strings: pa.Array, format_indices: np.ndarray, formats: list[CellFormat]
) -> np.ndarray:
    """Return the (strings,) values, where `strings[i]` has `formats[format_indices[i]]`.

    Both 1,234 and 1.234 give 1.234. They are rescaled once the column's decimal mark is known.
    """
    offsets, data = get_string_buffers(strings)
    templates = pa.array([cell_format.template for cell_format in formats], pa.string())
    template_bytes = get_string_buffers(templates.take(format_indices))[1]
    # Keep the cell's byte where the template has a 9. This is a branch-free np.where.
    data = template_bytes + (data - template_bytes) * (template_bytes == ASCII_NINE)
    if not template_bytes.all():
        lengths = np.array([len(template.replace(_DELETE, "")) for *_, template in formats])
        offsets = np.append(0, lengths[format_indices].cumsum()).astype(np.int32)
        data = data[template_bytes != 0]
    values = make_string_array(offsets, data).cast(pa.float64()).to_numpy()
    is_negated = np.array([cell_format.is_negated for cell_format in formats])
    return np.where(is_negated[format_indices], -values, values) if is_negated.any() else values


def convert_bare_numbers(
    strings: pa.Array, decimal_mark: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Convert a column of unformatted numbers directly, without computing shapes.

    decimal_mark: "." or ",", or "" for a column of integers.

    Returns the (strings,) values and the indices of the irregular cells, which the caller must
    parse. Returns None if too many cells are irregular or Arrow rejects one of the others.
    """
    offsets, data = get_string_buffers(strings)
    lengths = np.diff(offsets)
    # Missing-value markers such as - and ... do not end in a digit.
    is_irregular = (lengths == 0) | (data.take(offsets[1:] - 1, mode="clip") - ASCII_ZERO > 9)
    if not decimal_mark:
        is_zero_padded = (data.take(offsets[:-1], mode="clip") == ASCII_ZERO) & (lengths > 2)
        is_irregular |= (lengths > _MAX_EXACT_DIGITS) | is_zero_padded

    # The bytes from "-" to "9" are the minus, the point, the digits and the slash, which Arrow
    # rejects. If every byte is in that range, the bytes need no further check.
    min_byte = ord("-") if decimal_mark else ASCII_ZERO
    if decimal_mark == "," or data.max() > ASCII_NINE or data.min() < min_byte:
        is_valid_byte = (data - ASCII_ZERO < 10) | (data == ord("-"))
        if decimal_mark:
            is_mark = data == ord(decimal_mark)
            is_valid_byte |= is_mark
            if not is_valid_byte.all():
                is_valid_byte |= (data | 32 == ord("e")) | (data == ord("+"))  # bit 32 is the case
            data = data + is_mark * np.uint8(ord(".") - ord(decimal_mark))  # the mark becomes "."
        is_irregular[np.searchsorted(offsets, np.flatnonzero(~is_valid_byte), "right") - 1] = True

    irregular_indices = np.flatnonzero(is_irregular)
    if len(irregular_indices) > _MAX_IRREGULAR_FRACTION * len(strings):
        return None
    validity_bitmap = None
    if len(irregular_indices):
        validity_bitmap = pa.py_buffer(np.packbits(~is_irregular, bitorder="little"))
    try:
        values = make_string_array(offsets, data, validity_bitmap).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return values.to_numpy(zero_copy_only=False), irregular_indices
