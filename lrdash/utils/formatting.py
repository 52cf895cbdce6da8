"""Formatting of numbers, names and lists for use in sentences."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, pairwise, takewhile
from numbers import Integral
from typing import Any

import numpy as np

DEFAULT_DIGITS = 4
MAX_DIGITS = 12
MAX_FIXED_POINT = 1e12
MAX_EXTRA_DECIMALS = 3
MAX_LISTED_RUNS = 5  # of consecutive row numbers
MIN_ABBREVIATED_PREFIX = 16  # characters


def format_number(value: float, digits: int = DEFAULT_DIGITS) -> str:
    """Format `value` to `digits` significant digits, with an exponent only at extreme sizes."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value + 0.0:.{digits}g}"  # adding 0.0 turns −0.0 into 0.0
    is_integer_text = "e" in text or "." not in text
    if is_integer_text and 10 ** min(digits, 3) <= abs(float(text)) < 1e9:
        text = f"{float(text):,.0f}"
    return text.replace("-", "−")


def _compute_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def choose_digit_count(value: float, half_width: float) -> int:
    """Return the significant digits, 4 to 12, at which `value` resolves two of `half_width`."""
    if not (0 < half_width < math.inf and 0 < abs(value) < math.inf):
        return DEFAULT_DIGITS
    digits = _compute_exponent(value) - _compute_exponent(half_width) + 2
    return min(max(digits, DEFAULT_DIGITS), MAX_DIGITS)


def choose_decimal_count(values: Iterable[float], digits: int) -> int | None:
    """Return the decimals for a column of numbers, or None if their sizes differ too much.

    The largest number gets `digits` significant digits, and the smallest at least two.
    """
    magnitudes = [abs(value) for value in values if 0 < abs(value) < math.inf]
    if all(value % 1 == 0 and value < MAX_FIXED_POINT for value in magnitudes):
        return 0
    high, low = _compute_exponent(max(magnitudes)), _compute_exponent(min(magnitudes))
    decimals = max(digits - 1 - high, 1 - low, 0)
    is_short = decimals <= digits + MAX_EXTRA_DECIMALS - max(high, 0) or decimals == 0
    return decimals if is_short and max(magnitudes) < MAX_FIXED_POINT else None


def format_fixed(value: float, decimals: int) -> str:
    """Format `value` with `decimals` decimals, including trailing zeros."""
    if not math.isfinite(value):
        return format_number(value)
    return f"{value:z,.{decimals}f}".replace("-", "−")


def format_margin(value: float, half_width: float) -> str:
    """Format the `half_width` of "value ± half_width" to the same decimal position as `value`."""
    exponent_difference = _compute_exponent(value or 1) - _compute_exponent(half_width or 1)
    digits = choose_digit_count(value, half_width) - exponent_difference
    return format_number(half_width, min(max(digits, 2), DEFAULT_DIGITS))


def format_p_value(p: float) -> str:
    """Format `p` to three decimals or as "<0.001". NaN gives an empty string."""
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[object], max_items: int = 6, conjunction: str = "and") -> str:
    """Return text such as "a, b and c". Past `max_items`, the last item becomes "7 more"."""
    items = items if isinstance(items, Collection) else list(items)
    names = [str(item) for item in islice(items, max_items)]
    if len(items) > max_items:
        names[-1] = f"{len(items) - max_items + 1:,} more"
    parts = [", ".join(names[:-1]), *names[-1:]]
    return f" {conjunction} ".join(filter(None, parts))


def normalize_name(name: object) -> str:
    """Return a key under which names match whatever their case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


def deduplicate_labels(labels: Sequence[str]) -> list[str]:
    """Return `labels`, with a suffix such as " (2)" on each repeat. The others are unchanged."""
    reserved_labels = set(labels)
    last_suffixes: dict[str, int] = {}  # by label, where 1 stands for no suffix
    unique_labels = []
    for label in labels:
        unique_label = label
        while label in last_suffixes and unique_label in reserved_labels:
            last_suffixes[label] += 1
            unique_label = f"{label} ({last_suffixes[label]})"
        last_suffixes.setdefault(label, 1)
        reserved_labels.add(unique_label)
        unique_labels.append(unique_label)
    return unique_labels


def _measure_shared_words(first: str, second: str) -> int:
    """Return the length of the longest common prefix that ends in a space."""
    matches = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return first[: len(list(matches))].rfind(" ") + 1


def abbreviate_common_prefixes(names: Iterable[object], max_length: int) -> dict[Any, str]:
    """Return unique abbreviations, by name, of long names that share a prefix, as survey items do.

    max_length: names of up to this length are not abbreviated.
    """
    long_names = sorted(
        {name for name in names if isinstance(name, str) and len(name) > max_length}
    )
    # In sorted order, a name shares its longest prefix with one of its two neighbours.
    shared_lengths = [0, *(_measure_shared_words(*pair) for pair in pairwise(long_names)), 0]
    abbreviations = {}
    for name, neighbour_lengths in zip(long_names, pairwise(shared_lengths), strict=False):
        prefix_length = max(neighbour_lengths)
        if prefix_length >= MIN_ABBREVIATED_PREFIX:
            abbreviations[name] = f"{name[:8].rstrip()}… {name[prefix_length:]}"
    counts = Counter(abbreviations.values())
    return {name: text for name, text in abbreviations.items() if counts[text] == 1}


def quote_text(text: str) -> str:
    """Return `text` on one line in double quotes, truncated to 60 characters."""
    text = " ".join(text[:200].split())
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def format_rows(labels: Collection[Any]) -> str:
    """Return text such as "rows 1 to 3 and 9", of bounded length for any number of row labels."""
    noun = "row" if len(labels) == 1 else "rows"
    if hasattr(labels, "dtype"):
        numbers = np.asarray(labels)
    else:
        numbers = np.array([label if isinstance(label, Integral) else None for label in labels])
    if numbers.dtype.kind not in "iu":
        return f"{noun} {format_list(labels)}"
    run_starts = np.flatnonzero(np.diff(numbers) != 1)[:MAX_LISTED_RUNS] + 1
    runs = np.split(numbers, run_starts)[:MAX_LISTED_RUNS]
    parts: list[str] = []
    for run in runs:
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)
    unlisted_count = len(numbers) - sum(map(len, runs))
    if unlisted_count:
        parts.append(f"{unlisted_count:,} more")
    return f"{noun} {format_list(parts, len(parts))}"


def format_duration(seconds: float) -> str:
    """Format `seconds` as h:mm:ss. Durations under an hour keep any hundredths."""
    decimals = 2 if abs(seconds) < 3600 else 0
    minutes, remainder = divmod(round(abs(seconds), decimals), 60)
    text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{remainder:05.2f}".removesuffix(".00")
    return f"-{text}" if seconds < 0 else text
