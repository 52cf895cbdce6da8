"""Formatting of numbers and labels for display."""

import pytest

from lrdash.utils.formatting import deduplicate_labels, format_number


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (1234567, 4, "1,235,000"),
        (140, 2, "140"),
        (-0.0, 4, "0"),
        (1234.5, 5, "1234.5"),
        (-1.5e-9, 4, "−1.5e−09"),
    ],
)
def test_format_number_rounds_to_significant_digits(value, digits, expected):
    assert format_number(value, digits) == expected


def test_deduplicate_labels_numbers_repeats_and_skips_suffixes_in_use():
    assert deduplicate_labels(["a", "a", "a (2)", "a"]) == ["a", "a (3)", "a (2)", "a (4)"]
