"""`ModelSpec` and `DesignSpec`: JSON round trips, hashing and immutability."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.fitted_model import fit_model
from lrdash.analysis.spec import ModelSpec
from lrdash.data.columns import extract_columns
from lrdash.data.spec import DesignSpec
from lrdash.methods.ols import COVARIANCE_TYPES
from lrdash.methods.registry import METHODS
from tests.common import make_regression_frame, serialize_and_parse

# Hypothesis strategies. They include NumPy scalars, dates and NaN, which JSON cannot hold.
column_names = st.text(max_size=6) | st.integers(0, 9)
column_lists = st.lists(column_names, max_size=3)
scalar_labels = st.integers() | st.floats() | st.text(max_size=3) | st.dates() | st.booleans()
row_labels = (
    scalar_labels | st.integers(0, 9).map(np.int64) | st.tuples(scalar_labels, scalar_labels)
)
missing_codes = st.floats() | st.lists(st.floats(), max_size=2)
structures = (
    st.sampled_from(["auto", "independent"])
    | column_names.map(lrdash.Groups)
    | column_names.map(lrdash.Time)
)
design_specs = st.builds(
    DesignSpec,
    column_names,
    predictors=st.none() | column_lists,
    intercept=st.booleans(),
    degree=st.integers(1, 20) | st.just(2.0),
    weights=st.none() | column_names,
    weighting=st.sampled_from(["x", "1/x", "1/x^2"]),
    log=column_lists,
    powers=st.dictionaries(column_names, st.integers(1, 20).map(np.int32), max_size=3),
    interactions=column_lists,
    pairs=st.lists(st.tuples(column_names, column_names), max_size=2),
    references=st.dictionaries(column_names, column_names, max_size=2),
    pool_below=st.integers(0, 10**9),
    missing=st.sampled_from(["drop", "fill"]),
    missing_codes=st.dictionaries(column_names, missing_codes, max_size=2),
    leave_out=st.lists(row_labels, max_size=4),
    holdout=st.floats(0, 0.9),
    seasons=st.dictionaries(column_names, st.lists(st.sampled_from(["month", "hour"])), max_size=2),
    structure=structures,
    folds=st.integers(2, 10**6),
    seed=st.integers(0, 2**80),
)


def make_value_strategy(parameter):
    """Return a strategy for the valid values of a method's numeric `parameter`."""
    if parameter.is_integer:
        return st.integers(int(parameter.low), 5000) | st.just(np.int64(7))
    return st.floats(parameter.low, parameter.high) | st.just(np.float32(0.1))


@st.composite
def model_specs(draw):
    method_class = draw(st.sampled_from(list(METHODS.values())))
    method = method_class()
    field_values = {}
    for parameter in method.parameters:
        if draw(st.booleans()):
            field_values[parameter.name] = draw(make_value_strategy(parameter))
    for name, default in vars(method).items():
        if isinstance(default, bool):
            field_values[name] = draw(st.booleans())
    if isinstance(method, lrdash.OLS):
        field_values["errors"] = draw(st.sampled_from(COVARIANCE_TYPES))

    grid = None
    if method.tuning_parameter and not method.tuning_parameter.is_integer:
        tuning_values = make_value_strategy(method.tuning_parameter)
        grid = draw(st.none() | st.lists(tuning_values, min_size=1, max_size=4))
    scaling = draw(st.sampled_from(["sd", "none", "variance"]))
    rule = draw(st.sampled_from(["min", "1se"]))
    return ModelSpec(draw(design_specs), replace(method, **field_values), scaling, rule, grid)


@settings(max_examples=300)
@given(model_specs())
def test_json_round_trip_preserves_equality_hash_and_serialization(spec):
    restored = serialize_and_parse(spec)
    assert restored == spec
    assert hash(restored) == hash(spec)
    assert json.dumps(restored.to_dict()) == json.dumps(spec.to_dict())


def test_deserialized_spec_reproduces_scores_exactly():
    frame = make_regression_frame().set_axis(pd.date_range("2024-01-01", periods=60))
    keywords = {"powers": {"x1": 2}, "leave_out": frame.index[:5], "holdout": 0.2, "rule": "1se"}
    fit = lrdash.fit(frame, "y", lrdash.ElasticNet(l1_ratio=0.25), **keywords)

    restored_spec = serialize_and_parse(get_fitted_model(fit).spec)
    refit = fit_model(extract_columns(frame), restored_spec)
    pd.testing.assert_frame_equal(refit.scores, fit.scores, check_exact=True)


def test_specs_of_different_methods_with_equal_fields_are_distinct_keys():
    ridge_spec = ModelSpec(DesignSpec("y"), lrdash.Ridge(1))
    lasso_spec = ModelSpec(DesignSpec("y"), lrdash.Lasso(1))
    assert len({ridge_spec, lasso_spec}) == 2


def test_design_spec_copies_and_freezes_dict_argument():
    powers = {"x": 2}
    spec = DesignSpec("y", powers=powers)
    powers["x"] = 3
    with pytest.raises(TypeError):
        spec.powers["x"] = 4
    assert spec.powers == {"x": 2}


@pytest.mark.parametrize(
    "json_text",
    [
        pytest.param("null", id="null"),
        pytest.param("[]", id="list"),
        pytest.param('{"design": {"target": "y"}}', id="missing method"),
        pytest.param(
            '{"design": {"target": "y"}, "method": {"name": "os.system"}}', id="unknown method"
        ),
        pytest.param(
            '{"design": {"target": "y"}, "method": {"name": "ridge", "penalty": -1}}',
            id="negative penalty",
        ),
        pytest.param(
            '{"design": {"target": "y", "colour": 1}, "method": {"name": "ridge"}}',
            id="unknown field",
        ),
    ],
)
def test_malformed_serialized_spec_raises_data_error(json_text):
    with pytest.raises(lrdash.DataError):
        ModelSpec.from_dict(json.loads(json_text))
