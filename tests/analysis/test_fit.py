"""The public interface of the object that `lrdash.fit` returns."""

import re
from pathlib import Path

import pytest

import lrdash
from tests.common import METHODS, make_regression_frame

API_DOCS_PATH = Path(__file__).parents[2] / "docs" / "api.md"


def read_documented_members():
    """Return the names in the first column of the table under the heading "The fit"."""
    text = API_DOCS_PATH.read_text(encoding="utf-8")
    sections = re.split(r"^## ", text, flags=re.MULTILINE)
    (section,) = [section for section in sections if section.startswith("The fit")]
    return set(re.findall(r"^\| `(\w+)", section, flags=re.MULTILINE))


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.title)
def test_public_members_are_exactly_those_in_api_docs(method):
    fit = lrdash.fit(make_regression_frame(), "y", method)
    public_members = {name for name in dir(fit) if not name.startswith("_")}
    assert public_members == read_documented_members()
