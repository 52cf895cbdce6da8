"""Detection of numbers that probably stand for categories, such as 1, 2 and 3 under "race"."""

import re

import numpy as np

from lrdash.readers.import_log import ImportLog
from lrdash.utils.formatting import quote_text

MIN_CODE_COUNT = 3  # two codes give the same fit as a number and as a category
MAX_CODE_COUNT = 20
_CATEGORY_NAME_PATTERN = re.compile(
    r"(race|ethnic(ity)?|region|religion|marital( ?status)?|occupation|industry|sector|species"
    r"|colou?r|type|group|treatment|condition|country|state|province|district|brand|method|diet"
    r"|origin|category|zone|party|language|nationality|variety|department)( ?(code|id|no))?"
)


def is_category_code(name: str, values: np.ndarray) -> bool:
    """Return whether `name` is that of a category, and the (rows,) `values` are a few integers."""
    if len(values) and values.item(0) % 1 > 0:  # a quick test for most measurements
        return False
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    if not _CATEGORY_NAME_PATTERN.fullmatch(words):
        return False
    codes = np.unique(values[~np.isnan(values)])
    max_count = min(MAX_CODE_COUNT, len(values) / 2)
    return MIN_CODE_COUNT <= len(codes) <= max_count and not (codes % 1).any()


def log_category_doubt(log: ImportLog, name: str) -> None:
    """Record that column `name` was read as a number, and offer to read it as a category."""
    message = (
        f"{quote_text(name)} was read as a number, so its effect is a slope. If its values are "
        "codes, it should be a category."
    )
    summary = "These numbers could also be categories"
    log.add_column_doubt(summary, name, message, "category", "Read as a category")
