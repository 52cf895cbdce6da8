"""Heuristics for columns that may identify groups or time periods, from names and value patterns.

`structure_detection` then chooses among these candidates.
"""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from lrdash.data.clusters import count_distinct, has_period_labels
from lrdash.data.columns import Column, Columns
from lrdash.readers.parsing.category_codes import MAX_CODE_COUNT
from lrdash.utils.arrays import Array

MIN_GROUPS = 5
MIN_PERIODS = 12
# A designed experiment also crosses two columns, so a panel with less evidence needs more groups.
MIN_GROUPS_WITH_NUMERIC_IDENTIFIER = 10
MIN_GROUPS_WITHOUT_TIME_INDEX = 15
MIN_NUMERIC_TIME_VALUES = 8
MAX_TIME_CANDIDATES = 3
MAX_SEARCHED_COLUMNS = 200  # in a wider table, a group column is recognised only by its name
# A column counts as unique, rather than repeating, above about this fraction of distinct values.
UNIQUE_FRACTION = 0.9
# The fraction of a panel's rows that must have a distinct (group, time) pair.
MIN_UNIQUE_PAIR_FRACTION = 0.98

_NAME_CACHE_SIZE = 2**15  # enough for the names of the widest table allowed


def _make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names of a unit that is measured repeatedly. They never name a quantity.
_SUBJECT_WORDS = _make_word_set(
    "id subject subj participant patient respondent individual nr pid sid uid sujet sujeto "
    "proband paciente"
)
# Names of such a unit that could also name a count or a score.
_CLUSTER_WORDS = _make_word_set(
    "person student pupil child kid infant girl boy mother twin couple pair worker employee user "
    "customer client player rater judge speaker teacher doctor surgeon operator household family "
    "firm company store shop school classroom hospital clinic center centre cluster village "
    "site station plot block batch lot litter cage tank nest brood herd farm animal rat mouse dog "
    "pig cow sheep lamb bird chick fish mare rabbit mom tree plant unit wafer specimen run "
    "plate tray"
)
# Names of a categorical predictor, as opposed to a sampling unit.
_FACTOR_WORDS = _make_word_set(
    "species variety breed genotype strain treatment trt condition group type kind category sex "
    "gender race region neighborhood neighbourhood zone colour color brand method diet dose"
)
_IDENTIFIER_SUFFIXES = _make_word_set("id no nr num number code name")
_CALENDAR_WORDS = _make_word_set(
    "date year yr fecha datum jahr año ano année anno 年 年份 日期 год дата"
)
_TIME_WORDS = _CALENDAR_WORDS | _make_word_set("time t period day week month quarter hour trend")
# Names of a column that orders the measurements within one group.
_TIME_INDEX_WORDS = _TIME_WORDS | _make_word_set(
    "days weeks months years hours age visit wave occasion session trial"
)
_SUBPERIOD_WORDS = _TIME_WORDS | {"season"}
_QUANTITY_WORDS = _TIME_INDEX_WORDS | {"dose", "degree"}
_REPLICATE_WORDS = _make_word_set("rep replicate replication repeat obs")
# Names of a date that is an attribute of the unit, and not the time of the observation.
_ORIGIN_DATE_WORDS = _make_word_set("birth born dob built founded")
_ROW_IDENTIFIER_PATTERN = re.compile(
    r"(?i:(^|[\s_.\-])(id|key|uuid)$|^id[\s_.\-]|^(index|idx|row|rownames|obs|observation|case"
    r"|subject|no\.?|nr\.?|#|serial|unnamed: 0|序号|编号)$"
    r"|^(row|case|serial|s[rl]?)[\s_./]{0,2}n(o|r|um|umber)?\.?$)"
    r"|[a-z](Id|ID)$"
)
_CODE_NAME_PATTERN = re.compile(
    r"^(district|county|municipality|tract|precinct|ward|zip|postal)( (id|no|nr|number))?$"
    r"|(?<!lines of )(code|cod|fips)$"
)
_PREDICTOR_NAME_PATTERN = re.compile(r"[xX]_?\d*")
_VARIABLE_NAME_PATTERN = re.compile(r"[a-z]|[a-zA-Z]_?\d+")  # such as "x" or "X_1"


@lru_cache(_NAME_CACHE_SIZE)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split a column name into lower-case words, at punctuation and camelCase boundaries."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(_NAME_CACHE_SIZE)
def extract_entity_name(name: str) -> str:
    """Return `name` without identifier suffixes: "subject" for "SubjectID", and "" for "id"."""
    return " ".join(word for word in tokenize_name(name) if word not in _IDENTIFIER_SUFFIXES)


@lru_cache(_NAME_CACHE_SIZE)
def _is_subject_name(name: str) -> bool:
    words = tokenize_name(name)
    if not _FACTOR_WORDS.isdisjoint(words):
        return False
    has_id_affix = "id" in (*words[:1], *words[-1:])
    return extract_entity_name(name) in _SUBJECT_WORDS or words == ("nr",) or has_id_affix


@lru_cache(_NAME_CACHE_SIZE)
def _is_row_identifier_name(name: str) -> bool:
    return bool(_ROW_IDENTIFIER_PATTERN.search(name))


def _has_any_word(column: Column, words: frozenset[str]) -> bool:
    return not words.isdisjoint(tokenize_name(column.name))


def _is_integer_valued(values: Array) -> bool:
    starts_with_fraction = len(values) and values.item(0) % 1 > 0  # as most measurements do
    return not starts_with_fraction and not np.nansum(values % 1)


def _can_identify_groups(column: Column) -> bool:
    """Return whether `column` has enough levels, or holds integers with enough range."""
    if column.kind == "category":
        return len(column.levels) >= MIN_GROUPS
    if column.kind != "number":
        return False
    sample = column.values[:: len(column.values) // 64 + 1]  # at most 64 values
    return _is_integer_valued(sample) and column.high - column.low > 3


def _count_groups(column: Column) -> int:
    """Return the number of groups, or 0 if there are too few or their values rarely repeat."""
    if not _can_identify_groups(column):
        return 0
    group_count = len(column.levels) or int(column.ranks.max()) + 1
    observed_count = len(column.values) - column.missing_count
    return group_count if MIN_GROUPS <= group_count <= UNIQUE_FRACTION * observed_count else 0


def is_group_identifier(column: Column) -> bool:
    """Return whether `column` is named like a subject identifier and its values repeat."""
    return _is_subject_name(column.name) and _count_groups(column) > 0


def is_row_identifier(columns: Columns, column: Column) -> bool:
    """Return whether `column` only numbers the rows.

    Either it is named like an identifier and holds nearly unique integers, or it is the first of
    `columns`, counts up by 1 from 0 or 1, and is not named like a quantity.
    """
    if column.kind != "number":
        return False
    if _is_row_identifier_name(column.name):
        values = column.values[~np.isnan(column.values)]
        if not (values % 1 == 0).all():
            return False
        return len(np.unique(values)) > UNIQUE_FRACTION * len(values)
    if column.low not in (0, 1) or column.name != next(iter(columns.by_name)):
        return False
    if _VARIABLE_NAME_PATTERN.fullmatch(column.name) or _has_any_word(column, _QUANTITY_WORDS):
        return False
    return len(column.values) > 4 and bool((np.diff(column.values) == 1).all())


def is_numeric_code(column: Column) -> bool:
    """Return whether `column` holds many integers under a name such as "district" or "zip code"."""
    name = " ".join(tokenize_name(column.name))
    if column.kind != "number" or not _CODE_NAME_PATTERN.search(name):
        return False
    return _is_integer_valued(column.values) and column.ranks.max() >= MAX_CODE_COUNT


def is_time_index(column: Column) -> bool:
    """Return whether `column` could order one group's rows, as a date or a visit number does."""
    return column.kind == "date" or extract_entity_name(column.name) in _TIME_INDEX_WORDS


def is_subperiod(column: Column) -> bool:
    return extract_entity_name(column.name) in _SUBPERIOD_WORDS


def is_panel_index(group_column: Column, time_column: Column) -> bool:
    """Return whether the columns index a panel: each group has many of the times, once each."""
    # Repeated pairs in the first rows rule out most columns cheaply. A complex number is one pair.
    leading_pairs = group_column.values[:500] + 1j * time_column.values[:500]
    leading_pair_count = len(np.unique(leading_pairs, equal_nan=False))
    if leading_pair_count < MIN_UNIQUE_PAIR_FRACTION * len(leading_pairs):
        return False
    group_codes = group_column.ranks + 1  # 0 stands for a missing value
    time_codes = time_column.ranks + 1
    row_count = len(group_codes)
    group_count = count_distinct(group_codes)
    time_count = count_distinct(time_codes)
    # Require 2 rows per group, 3 rows per time, and a quarter of all possible pairs.
    is_dense = (
        2 * group_count <= row_count
        and 3 * time_count <= row_count
        and group_count * time_count <= 4 * row_count
    )
    if not is_dense:
        return False
    pair_count = len(pd.unique(group_codes * (time_count + 1) + time_codes))
    return pair_count >= MIN_UNIQUE_PAIR_FRACTION * row_count


def find_group_candidates(columns: Columns) -> list[Column]:
    """Return the columns that may identify groups, by their names or because they index a panel."""
    all_columns = list(columns.by_name.values())
    named = [column for column in all_columns if is_named_group_column(column)]
    if len(all_columns) > MAX_SEARCHED_COLUMNS:
        return named
    time_indices = [column for column in all_columns if is_time_index(column)]
    others = [
        column
        for column in all_columns
        if column not in named + time_indices and not _has_any_word(column, _FACTOR_WORDS)
    ]
    numeric_columns = [column for column in others if column.kind == "number"]
    counters = [
        column
        for column in numeric_columns
        if extract_entity_name(column.name) not in _REPLICATE_WORDS
    ]

    def is_panel_category(column: Column) -> bool:
        if column.kind != "category" or not _can_identify_groups(column):
            return False
        if _is_panel_group(column, time_indices, MIN_GROUPS):
            return True
        return has_contiguous_values(column) and _is_panel_group(
            column, counters, MIN_GROUPS_WITHOUT_TIME_INDEX
        )

    panel_categories = [column for column in others if is_panel_category(column)]
    if named or panel_categories:
        return named + panel_categories
    panel_numbers = [
        column
        for column in numeric_columns
        if _can_identify_groups(column)
        and _is_panel_group(column, time_indices, MIN_GROUPS_WITH_NUMERIC_IDENTIFIER)
    ]
    return panel_numbers or _find_panel_groups_by_layout(all_columns, others)


def is_named_group_column(column: Column) -> bool:
    """Return whether `column` is named like a unit that is measured repeatedly, and repeats."""
    if is_group_identifier(column):
        return True
    entity_name = extract_entity_name(column.name).removesuffix("id")
    return entity_name in _CLUSTER_WORDS and _count_groups(column) > 0


def _is_panel_group(column: Column, time_columns: list[Column], min_groups: int) -> bool:
    has_panel = any(is_panel_index(column, time_column) for time_column in time_columns)
    return has_panel and _count_groups(column) >= min_groups


def has_contiguous_values(column: Column) -> bool:
    """Return whether the rows of each distinct value are adjacent."""
    return int(np.count_nonzero(np.diff(column.values))) <= column.ranks.max()


def is_label_sequence(column: Column) -> bool:
    """Return whether `column` holds consecutive integers, and is not named like a quantity."""
    if _has_any_word(column, _QUANTITY_WORDS) or _PREDICTOR_NAME_PATTERN.fullmatch(column.name):
        return False
    return _is_integer_sequence(column)


def _is_integer_sequence(column: Column) -> bool:
    """Return whether `column` holds at least two consecutive integers, each on several rows."""
    if column.kind != "number" or not 0 < 2 * (column.high - column.low) < len(column.values):
        return False
    if not _is_integer_valued(column.values[:64]):
        return False
    return bool(column.ranks.max() == column.high - column.low)


def _find_panel_groups_by_layout(all_columns: list[Column], others: list[Column]) -> list[Column]:
    """Return those of `others` that label blocks of rows, in each of which a counter recurs.

    A designed experiment has that layout too, but no column besides two factors and a response.
    """
    if len(all_columns) < 4:
        return []
    labels = [
        column
        for column in others
        if _can_identify_groups(column)
        and (column.kind == "category" or is_label_sequence(column))
        and not column.has_year_range
    ]
    if not labels:
        return []
    counters = [
        column
        for column in all_columns
        if extract_entity_name(column.name) not in _REPLICATE_WORDS and _is_integer_sequence(column)
    ]
    sorted_columns = [column for column in labels + counters if has_contiguous_values(column)]

    def is_panel(label: Column, counter: Column) -> bool:
        # Rows sorted by the counter could as well be grouped by it, unless it is clearly a time.
        is_sorted_by_time = counter in sorted_columns and (
            is_time_index(counter) or counter.has_year_range
        )
        if counter is label or not (label in sorted_columns or is_sorted_by_time):
            return False
        return _is_panel_group(label, [counter], MIN_GROUPS)

    return [label for label in labels if any(is_panel(label, counter) for counter in counters)]


def find_time_candidates(columns: Columns) -> list[Column]:
    """Return a few columns that may give the time of each observation, with dates first."""
    all_columns = list(columns.by_name.values())
    time_columns = [column for column in all_columns if _is_observation_time(column, all_columns)]
    time_columns.sort(key=lambda column: column.kind != "date")
    return time_columns[:MAX_TIME_CANDIDATES]


def _is_observation_time(column: Column, all_columns: list[Column]) -> bool:
    if column.kind != "date" and not _has_any_word(column, _TIME_WORDS):
        return False
    if _has_any_word(column, _ORIGIN_DATE_WORDS):
        return False
    if column.kind == "date":
        return True
    if column.kind == "category":
        return has_period_labels(column) and len(column.levels) >= MIN_PERIODS
    distinct_values = column.find_distinct_values()
    if len(distinct_values) < MIN_NUMERIC_TIME_VALUES:
        return False
    observed_count = len(column.values) - column.missing_count
    if len(distinct_values) >= UNIQUE_FRACTION * observed_count:
        return _is_time_sequence(column, distinct_values)
    # Repeated years are a time series only if a shorter period, such as a month, subdivides them.
    return column.has_year_range and any(
        is_panel_index(column, other)
        for other in all_columns
        if other is not column and is_subperiod(other)
    )


def _is_time_sequence(column: Column, distinct_values: Array) -> bool:
    """Return whether nearly unique numbers are years or a counter, and not measured durations."""
    if column.has_year_range:
        return True
    steps = np.diff(distinct_values)
    is_evenly_spaced = bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.05)) > 0.8)
    if _has_any_word(column, _CALENDAR_WORDS):
        differences = np.diff(column.values)
        is_monotonic = bool((differences > 0).all() or (differences < 0).all())
        return is_evenly_spaced or is_monotonic
    # A longer name, such as "reaction time", suggests a duration.
    return is_evenly_spaced and len(set(tokenize_name(column.name))) == 1


def list_structure_columns(columns: Columns, target: str) -> tuple[list[str], list[str]]:
    """Return the names to offer as the group column and as the time column, most likely first."""
    searched = list(columns.by_name.values())[:MAX_SEARCHED_COLUMNS]
    stride = len(columns.row_labels) // 5000 + 1  # sample at most 5,000 rows
    group_columns = []
    time_columns = []
    for column in searched:
        sample = column.values[::stride]
        distinct_count = len(pd.unique(sample))
        has_repeats = 2 < distinct_count < UNIQUE_FRACTION * len(sample)
        if has_repeats and (column.kind != "number" or _is_integer_valued(sample)):
            group_columns.append(column)
        if distinct_count > 5 and (column.kind != "category" or has_period_labels(column)):
            time_columns.append(column)
    group_columns.sort(key=lambda column: column.kind != "category")
    time_columns.sort(key=lambda column: not is_time_index(column))
    return (
        _list_distinct_names(find_group_candidates(columns) + group_columns, target),
        _list_distinct_names(find_time_candidates(columns) + time_columns, target),
    )


def _list_distinct_names(columns: list[Column], target: str) -> list[str]:
    return list(dict.fromkeys(column.name for column in columns if column.name != target))


def is_calendar_year(column: Column) -> bool:
    """Return whether both the values and the name of `column` suggest years."""
    return column.has_year_range and _has_any_word(column, _CALENDAR_WORDS)
