"""An invalid argument raises a `DataError` that names the parameter and shows the value."""

import inspect
import re
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.data.spec import DesignSpec
from lrdash.methods.registry import METHODS
from tests.common import make_regression_frame


class InvalidValue(NamedTuple):
    """One invalid value of a parameter.

    value_text: how the message shows the value or its invalid element. The default is its repr.
    advice_parameters: the other parameters that the message may mention in its explanation.
    """

    value: Any
    value_text: str | None = None
    advice_parameters: tuple[str, ...] = ()


def list_fit_parameters():
    """Return the named parameters of `lrdash.fit`, and those that it forwards to `DesignSpec`."""
    named_parameters = {
        parameter.name
        for parameter in inspect.signature(lrdash.fit).parameters.values()
        if parameter.kind is not inspect.Parameter.VAR_KEYWORD
    }
    return sorted(named_parameters | {field.name for field in fields(DesignSpec)})


FIT_PARAMETERS = list_fit_parameters()
METHOD_FIELDS = [
    (method_class, field.name)
    for method_class in METHODS.values()
    for field in fields(method_class)
]
ALL_PARAMETERS = {*FIT_PARAMETERS, *(name for _, name in METHOD_FIELDS)}

INVALID_BOOLEANS = [InvalidValue("yes"), InvalidValue(None), InvalidValue([True]), InvalidValue(2)]
INVALID_NUMBERS = [
    InvalidValue("1"),
    InvalidValue(True),
    InvalidValue([1, 2]),
    InvalidValue(-1),
    InvalidValue(float("nan")),
    InvalidValue(float("inf")),
]
INVALID_INTEGERS = [*INVALID_NUMBERS, InvalidValue(2.5)]
INVALID_COLUMN_LISTS = [
    InvalidValue(3),
    InvalidValue([["x1", "x2"]]),
    InvalidValue(["x1", "unknown"], "'unknown'"),
]
INVALID_CONDITIONS = [
    InvalidValue(3),
    InvalidValue("x1 > 0"),
    InvalidValue(("x1", ">", 0)),
    InvalidValue([("x1", ">")]),
    InvalidValue([("x1", "=>", 0)], advice_parameters=("missing",)),  # as in "is missing"
    InvalidValue([("x1", ">", [0, 1])]),
    InvalidValue([("x1", ">", "text")]),
    InvalidValue([("unknown", ">", 0)], "'unknown'"),
    InvalidValue([("x1", ">", 1000)], "'x1 > 1000'"),
]

INVALID_FIT_ARGUMENTS = {
    "frame": [InvalidValue(None), InvalidValue("data.csv"), InvalidValue([[1, 2], [3, 4]])],
    "target": [InvalidValue(["y"]), InvalidValue("unknown"), InvalidValue("region")],
    "method": [InvalidValue("ols"), InvalidValue(lrdash.OLS), InvalidValue([lrdash.OLS()])],
    "scaling": [InvalidValue(1), InvalidValue(["sd"]), InvalidValue("minmax")],
    "rule": [InvalidValue(1), InvalidValue(["min"]), InvalidValue("2se")],
    "grid": [
        InvalidValue(3, advice_parameters=("penalty",)),
        InvalidValue("0.1", advice_parameters=("penalty",)),
        InvalidValue([], advice_parameters=("penalty",)),
        InvalidValue(range(1001), advice_parameters=("penalty",)),
        InvalidValue([[1, 2]], "[1, 2]"),
        InvalidValue([1, -1], "-1"),
    ],
    "predictors": [*INVALID_COLUMN_LISTS, InvalidValue(["x1", "y"], "'y'", ("target",))],
    "intercept": INVALID_BOOLEANS,
    "degree": [*INVALID_INTEGERS, InvalidValue(0), InvalidValue(21)],
    "weights": [
        InvalidValue([1, 2]),
        InvalidValue("unknown"),
        InvalidValue("region"),
        InvalidValue("negative"),
    ],
    "weighting": [InvalidValue(2), InvalidValue(["x"]), InvalidValue("x^2")],
    "log": [*INVALID_COLUMN_LISTS, InvalidValue(["negative"], "'negative'")],
    "log1p": INVALID_COLUMN_LISTS,
    "selected": INVALID_COLUMN_LISTS,
    "absorb": INVALID_COLUMN_LISTS,
    "splines": [InvalidValue({"y": 3}, "'y'", ("predictors",))],
    "powers": [
        InvalidValue(2),
        InvalidValue(["x1"]),
        InvalidValue({"x1": "2"}),
        InvalidValue({"x1": 0}),
        InvalidValue({"x1": 21}),
        InvalidValue({"unknown": 2}, "'unknown'"),
    ],
    "interactions": INVALID_COLUMN_LISTS,
    "pairs": [
        InvalidValue(3),
        InvalidValue(("x1", "x2")),
        InvalidValue([("x1", "x2", "x3")]),
        InvalidValue([("x1", "unknown")], "'unknown'"),
    ],
    "references": [
        InvalidValue("north"),
        InvalidValue({"region": ["north"]}),
        InvalidValue({"region": "west"}, "'west'"),
        InvalidValue({"unknown": "north"}, "'unknown'"),
    ],
    "seasons": [
        InvalidValue("month"),
        InvalidValue({"date": 12}),
        InvalidValue({"date": ["decade"]}),
        InvalidValue({"x1": ["month"]}, "'x1'"),
        InvalidValue({"unknown": ["month"]}, "'unknown'"),
    ],
    "pool_below": INVALID_INTEGERS,
    "missing": [InvalidValue(0), InvalidValue(["drop"]), InvalidValue("mean")],
    "missing_codes": [
        InvalidValue(-999),
        InvalidValue([-999]),
        InvalidValue({"x1": ["n/a"]}),
        InvalidValue({"unknown": [-999]}, "'unknown'"),
    ],
    "leave_out": [
        InvalidValue(3, advice_parameters=("frame",)),
        InvalidValue([[1, 2]], "[(1, 2)]"),
        InvalidValue([1000]),
    ],
    "holdout": [*INVALID_NUMBERS, InvalidValue(0.95)],
    "structure": [
        InvalidValue(3),
        InvalidValue("region"),
        InvalidValue([lrdash.Groups("region")]),
        InvalidValue(lrdash.Groups("unknown"), "'unknown'"),
        InvalidValue(lrdash.Time("y"), "'y'", ("target",)),
    ],
    "folds": [*INVALID_INTEGERS, InvalidValue(1)],
    "seed": INVALID_INTEGERS,
    "derived": [
        InvalidValue("x1 / x2"),
        InvalidValue({"ratio": ("x1", "/")}),
        InvalidValue({"ratio": ("x1", "**", 2)}),
        InvalidValue({"ratio": ("x1", "/", "unknown")}, "'unknown'"),
        InvalidValue({"x1": ("x2", "/", 2)}, "'x1'"),
    ],
    "centre": [*INVALID_COLUMN_LISTS, InvalidValue(["region"], "'region'")],
    "keep": [*INVALID_COLUMN_LISTS, InvalidValue(["y"], "'y'", ("predictors",))],
    "where": INVALID_CONDITIONS,
    "holdout_where": INVALID_CONDITIONS,
}

# By field name. The values apply to every method that has the field.
INVALID_METHOD_ARGUMENTS = {
    "errors": [
        InvalidValue(3),
        InvalidValue(["hc3"]),
        InvalidValue("hc2"),
        InvalidValue("cr1", advice_parameters=("structure",)),  # The rows are independent.
    ],
    "lags": INVALID_INTEGERS,
    "rate": [*INVALID_NUMBERS, InvalidValue(0)],
    "steps": [*INVALID_INTEGERS, InvalidValue(10**9)],
    "decay": INVALID_BOOLEANS,
    "floor": INVALID_NUMBERS,
    "batch_size": [*INVALID_INTEGERS, InvalidValue(0), InvalidValue(10**9)],
    "seed": INVALID_INTEGERS,
    "k": [*INVALID_NUMBERS, InvalidValue(0)],
    "penalty": INVALID_NUMBERS,
    "l1_ratio": [*INVALID_NUMBERS, InvalidValue(None), InvalidValue(1.5)],
    "lasso": INVALID_BOOLEANS,
    "step_size": [*INVALID_NUMBERS, InvalidValue(0)],
}

# These pass an `isinstance` check for `Iterable` or `Hashable`, and then raise `TypeError` when
# they are iterated, hashed or compared. No parameter accepts them.
TYPE_ERROR_VALUES = [
    pytest.param(np.array(1.5), id="0-d array"),
    pytest.param(([1.5],), id="unhashable tuple"),
    pytest.param(pd.NA, id="pd.NA"),
]


@pytest.fixture(scope="module")
def valid_arguments():
    """Arguments of `lrdash.fit` in which each test replaces one value."""
    frame = make_regression_frame().assign(
        region=["north", "south", "east"] * 20,
        date=pd.date_range("2024-01-01", periods=60),
        negative=-np.sqrt(np.arange(1, 61)),
    )
    return {"frame": frame, "target": "y", "method": lrdash.Ridge(1), "structure": "independent"}


def assert_message_identifies_argument(message, parameter, invalid):
    """Assert that `message` starts with `parameter=value`, and blames no other parameter."""
    value_text = invalid.value_text or repr(invalid.value)
    prefix = f"{parameter}={value_text} "
    assert message.startswith(prefix)

    words = set(re.findall(r"\w+", message.removeprefix(prefix)))
    other_parameters = (words & ALL_PARAMETERS) - {parameter}
    assert other_parameters <= set(invalid.advice_parameters), message


def test_valid_arguments_are_accepted(valid_arguments):
    assert "region = north" in lrdash.fit(**valid_arguments).coefficients.index


def test_every_fit_parameter_has_invalid_cases():
    covered = {name for name, cases in INVALID_FIT_ARGUMENTS.items() if cases}
    assert covered == set(FIT_PARAMETERS)


def test_every_method_field_has_invalid_cases():
    covered = {name for name, cases in INVALID_METHOD_ARGUMENTS.items() if cases}
    assert covered == {name for _, name in METHOD_FIELDS}


@pytest.mark.parametrize(
    ("parameter", "invalid"),
    [
        pytest.param(parameter, invalid, id=f"{parameter}={invalid.value!r}")
        for parameter, cases in INVALID_FIT_ARGUMENTS.items()
        for invalid in cases
    ],
)
def test_invalid_fit_argument_error_names_parameter_and_value(valid_arguments, parameter, invalid):
    arguments = valid_arguments | {parameter: invalid.value}
    with pytest.raises(lrdash.DataError) as error:
        lrdash.fit(**arguments)
    assert_message_identifies_argument(str(error.value), parameter, invalid)


@pytest.mark.parametrize(
    ("method_class", "field_name", "invalid"),
    [
        pytest.param(
            method_class, name, invalid, id=f"{method_class.__name__}({name}={invalid.value!r})"
        )
        for method_class, name in METHOD_FIELDS
        for invalid in INVALID_METHOD_ARGUMENTS.get(name, [])
    ],
)
def test_invalid_method_argument_error_names_field_and_value(
    valid_arguments, method_class, field_name, invalid
):
    frame = valid_arguments["frame"]
    keywords = {field_name: invalid.value}
    with pytest.raises(lrdash.DataError) as error:
        lrdash.fit(frame, "y", method_class(**keywords), structure="independent")
    assert_message_identifies_argument(str(error.value), field_name, invalid)


@pytest.mark.parametrize("value", TYPE_ERROR_VALUES)
def test_fit_argument_that_causes_type_error_raises_data_error(valid_arguments, value):
    for parameter in FIT_PARAMETERS:
        arguments = valid_arguments | {parameter: value}
        with pytest.raises(lrdash.DataError, match=f"^{parameter}="):
            lrdash.fit(**arguments)


@pytest.mark.parametrize("value", TYPE_ERROR_VALUES)
def test_method_argument_that_causes_type_error_raises_data_error(value):
    for method_class, field_name in METHOD_FIELDS:
        with pytest.raises(lrdash.DataError, match=f"^{field_name}="):
            method_class(**{field_name: value})


def test_unknown_keyword_error_names_keyword_and_closest_match(valid_arguments):
    with pytest.raises(lrdash.DataError) as error:
        lrdash.fit(**valid_arguments, predictor=["x1"])
    assert str(error.value).startswith("'predictor' is not a keyword. Did you mean 'predictors'?")


def test_steps_above_limit_error_names_limit_and_environment_variable(monkeypatch):
    monkeypatch.delenv("LRDASH_MAX_STEPS", raising=False)
    with pytest.raises(lrdash.DataError) as error:
        lrdash.Stagewise(steps=10_000_000)
    expected = "steps=10000000 exceeds the limit of 200,000 (LRDASH_MAX_STEPS)."
    assert str(error.value).startswith(expected)

    monkeypatch.setenv("LRDASH_MAX_STEPS", "10000000")
    assert lrdash.Stagewise(steps=10_000_000).steps == 10_000_000
