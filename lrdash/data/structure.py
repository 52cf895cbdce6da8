"""The dependence between rows: independent, grouped by a column, or in time order."""

from dataclasses import dataclass
from typing import Any, Literal

from lrdash.utils.checks import make_type_error
from lrdash.utils.records import set_frozen_fields


@dataclass(frozen=True)
class Groups:
    """Rows are clustered, such as the visits of one patient. Validation predicts unseen groups.

    column: the name of the column that identifies each row's group.
    """

    # Stored format: saved files and links hold {"groups": column}, and exported scripts hold the
    # repr. Do not rename the class or the field.
    column: str

    def __post_init__(self) -> None:
        set_frozen_fields(self, column=str(self.column))


@dataclass(frozen=True)
class Time:
    """Rows are in time order. Validation predicts rows that are later than all the training rows.

    column: the name of the column of dates, years or other increasing numbers.
    """

    # Stored format: saved files and links hold {"time": column}, and exported scripts hold the
    # repr. Do not rename the class or the field.
    column: str

    def __post_init__(self) -> None:
        set_frozen_fields(self, column=str(self.column))


Structure = Literal["independent"] | Groups | Time
INDEPENDENT: Literal["independent"] = "independent"
_CLASSES_BY_KEY: dict[str, type[Groups | Time]] = {"groups": Groups, "time": Time}


def serialize_structure(structure: Structure | str) -> Any:
    """Return the JSON form: "auto", "independent", or a dict such as {"groups": "subject"}."""
    if isinstance(structure, str):
        return structure
    key = "groups" if isinstance(structure, Groups) else "time"
    return {key: structure.column}


def check_structure(parameter: str, value: Any) -> Any:
    """Return a `Structure` or "auto", given either that value or its JSON form."""
    if isinstance(value, Groups | Time):
        return value
    if isinstance(value, str) and value in ("auto", INDEPENDENT):
        return value
    if isinstance(value, dict) and len(value) == 1:
        ((key, column),) = value.items()
        if key in _CLASSES_BY_KEY:
            return _CLASSES_BY_KEY[key](column)
    expected = "'auto', 'independent', lrdash.Groups(column) or lrdash.Time(column)"
    raise make_type_error(parameter, value, expected)
