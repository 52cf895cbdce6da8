"""Names that saved files, links and exported scripts contain, as literals.

These names are derived from class and field names, so a rename changes the writer and the reader
together and a round trip still passes. Do not update an expected value to match a rename.
"""

import io
import json
import zipfile
import zlib
from unittest import mock

import numpy as np
import pytest

import lrdash
from lrdash.data import samples
from lrdash.data.detection import panels
from lrdash.data.generator import Recipe
from tests.common import make_regression_frame, predict_values, save_to_bytes
from tests.simulate import simulate_groups
from tests.ui.app import AppDriver

DEFAULT_DESIGN = {
    "target": "",
    "predictors": None,
    "intercept": True,
    "degree": 1,
    "weights": None,
    "weighting": "x",
    "log": [],
    "powers": {},
    "interactions": [],
    "pairs": [],
    "references": {},
    "seasons": {},
    "pool_below": 0,
    "missing": "drop",
    "missing_codes": {},
    "leave_out": [],
    "holdout": 0.0,
    "structure": "auto",
    "folds": 10,
    "seed": 0,
    "derived": {},
    "centre": [],
    "keep": [],
    "where": [],
    "holdout_where": [],
    "log1p": [],
    "splines": {},
    "selected": [],
    "absorb": [],
}
DEFAULT_MODEL = {"design": DEFAULT_DESIGN, "scaling": "sd", "rule": "min", "grid": None}
METHOD_CASES = [
    (lrdash.OLS("hc3"), {"name": "ols", "errors": "hc3", "lags": None}),
    (
        lrdash.GradientDescent(0.1, 20, True, 0.01, 8, 3),
        {
            "name": "gradient_descent",
            "rate": 0.1,
            "steps": 20,
            "decay": True,
            "floor": 0.01,
            "batch_size": 8,
            "seed": 3,
        },
    ),
    (lrdash.LWLR(2), {"name": "lwlr", "k": 2.0}),
    (lrdash.Ridge(3), {"name": "ridge", "penalty": 3.0}),
    (lrdash.Lasso(0.2), {"name": "lasso", "penalty": 0.2}),
    (lrdash.ElasticNet(0.2, 0.7), {"name": "elastic_net", "penalty": 0.2, "l1_ratio": 0.7}),
    (lrdash.LARS(2, True), {"name": "lars", "steps": 2, "lasso": True}),
    (lrdash.Stagewise(0.01, 30), {"name": "stagewise", "step_size": 0.01, "steps": 30}),
]
AMBIGUOUS_DATE_CSV = b"""day;mass;kind;sold;count
01/02/2020;1,5 kg;a;yes;1
03/04/2020;2,5 kg;b;no;2
05/06/2020;4,5 kg;a;yes;4
"""
GENERATOR_PARAMETERS = {
    "generator.shape": "step",
    "generator.rows": "20",
    "generator.noise": "0.5",
    "generator.predictors": "2",
    "generator.correlation": "0.2",
    "generator.outliers": "0.1",
    "generator.seed": "7",
}


def read_members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_study_json(data):
    return json.loads(read_members(data)["study.json"])


def remove_added_defaults(value):
    """Return JSON without the design fields that version 2 added, where they are empty."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [remove_added_defaults(item) for item in value]
    return {
        key: remove_added_defaults(item)
        for key, item in value.items()
        if item or key not in ("log1p", "splines", "selected", "absorb")
    }


def test_saved_table_members_and_keys():
    table = lrdash.read_table(io.BytesIO(AMBIGUOUS_DATE_CSV))
    members = read_members(save_to_bytes(table))
    assert list(members) == ["lrdash", "table.csv", "study.json"]
    assert members["lrdash"] == b"lrdash"
    assert members["table.csv"].splitlines()[0] == b"2,1580515200000000,1.5,0,1,1"
    assert json.loads(members["study.json"]) == {
        "version": 2,
        "table": {
            "rows": 3,
            "index": "row",
            "labels": None,
            "columns": [
                {"name": "day", "kind": "date", "unit": "us"},
                {"name": "mass", "kind": "number"},
                {"name": "kind", "kind": "category", "levels": ["a", "b"]},
                {"name": "sold", "kind": "yes/no"},
                {"name": "count", "kind": "whole"},
            ],
        },
        "options": {},
        "reading": {
            "format": "text",
            "encoding": "utf-8",
            "separator": ";",
            "decimal": ",",
            "header_row": 1,
            "sheet": None,
            "sheets": [],
            "header_rows": [1],
            "tables": [],
            "table_rows": [],
            "table_columns": [],
            "cell_range": "A1:E4",
            "first_column": None,
            "last_column": None,
            "case_weights": None,
        },
        "notes": list(table.notes),
        "doubts": [
            {
                "column": "day",
                "message": table.doubts[0].message,
                "other": "month first",
                "offer": "Read 01/02/2020 as 2 January 2020",
                "overrides": {"types": {"day": "month first"}},
                "preview": [],
            }
        ],
        "spellings": {"mass": "decimal comma"},
        "units": {"mass": "kg"},
        "labels": {},
        "models": {},
        "other_tables": [],
        "dashboard": None,
    }


@pytest.mark.parametrize(
    ("method", "expected"), METHOD_CASES, ids=[case[1]["name"] for case in METHOD_CASES]
)
def test_saved_model_keys(method, expected):
    frame = make_regression_frame(term_count=2)
    data = save_to_bytes(frame, {"base": lrdash.fit(frame, "y", method)})
    design = DEFAULT_DESIGN | {"target": "y", "predictors": ["x1", "x2"]}
    assert read_study_json(data)["models"] == {
        "base": DEFAULT_MODEL
        | {"design": design | {"structure": "independent"}, "method": expected}
    }


@pytest.mark.parametrize(
    ("structure", "expected"),
    [(lrdash.Groups("firm"), {"groups": "firm"}), (lrdash.Time("year"), {"time": "year"})],
)
def test_saved_structure_keys(structure, expected):
    frame = samples.load("grunfeld")
    fit = lrdash.fit(frame, "invest", lrdash.OLS(), predictors=["value"], structure=structure)
    data = save_to_bytes(frame, {"base": fit})
    assert read_study_json(data)["models"]["base"]["design"]["structure"] == expected
    assert lrdash.load(io.BytesIO(data)).fits["base"].structure == structure


def test_saved_dashboard_keys():
    original = make_regression_frame(term_count=2).to_csv(index=False).encode()
    app = AppDriver("ridge").upload_file("a.csv", original)
    app.set_widget("text_input", "Exact penalty", "2")
    app.click_button("Keep this model").open_tab("view", "coefficients")
    app.open_page("data").set_widget("text_input", "Header row", "1").open_tab("data_tab", "terms")
    data = app.download_file("Save")
    assert list(read_members(data)) == [
        "lrdash",
        "table.csv",
        "table-1.csv",
        "original",
        "study.json",
    ]
    assert read_members(data)["original"] == original
    study = read_study_json(data)
    ridge = DEFAULT_MODEL | {"method": {"name": "ridge", "penalty": 2.0}}
    resolved = {"target": "y", "predictors": ["x1", "x2"], "structure": "independent"}
    assert study["dashboard"] == {
        "file": "a.csv",
        "tables": [
            {
                "options": {"header_row": 1},
                "settled": [],
                "design": DEFAULT_DESIGN,
                "pages": {"ridge": ridge},
                "overlays": {},
                "kept": {
                    "Model 1": {
                        "model": ridge | {"design": DEFAULT_DESIGN | resolved},
                        "options": {},
                    }
                },
                "fingerprint": {
                    "checksum": zlib.crc32(original),
                    "options": {"header_row": 1},
                    "sheet": None,
                    "table": None,
                    "columns": ["x1", "x2", "y"],
                    "design": DEFAULT_DESIGN | resolved,
                },
            }
        ],
        "inputs": [],
        "view": {"compare_tab": "kept", "data_tab": "terms"},
        "tab": "coefficients",
    }
    assert list(study["models"]) == [case[1]["name"] for case in METHOD_CASES]
    assert list(study["other_tables"][0]["models"]) == ["Model 1"]


def test_version_1_files_load_with_expected_predictions(shared):
    expected_by_file = json.loads((shared / "stored/expected.json").read_text(encoding="utf-8"))
    paths = list((shared / "stored").glob("*.lrdash"))
    assert paths
    assert {path.name for path in paths} == set(expected_by_file)
    for path in paths:
        study = lrdash.load(path)
        expected = expected_by_file[path.name]
        assert list(study.table.frame.shape) == expected["shape"], path.name
        assert list(study.fits) == list(expected["predictions"]), path.name
        for name, values in expected["predictions"].items():
            actual = predict_values(study.fits[name], study.table.frame.iloc[20:23])
            np.testing.assert_allclose(actual, values, rtol=1e-7, err_msg=f"{path.name}: {name}")


@pytest.mark.parametrize("name", ["dashboard-kept-models.lrdash", "dashboard-spss.lrdash"])
def test_version_1_dashboard_files_are_saved_again_unchanged(shared, name):
    data = (shared / "stored" / name).read_bytes()
    app = AppDriver("data").upload_file(name, data)
    old = read_study_json(data)
    new = remove_added_defaults(read_study_json(app.download_file("Save")))
    old_dashboard = old.pop("dashboard")
    old_reading = old.pop("reading")
    assert {key: new["reading"][key] for key in old_reading} == old_reading
    assert {key: new[key] for key in old} == old | {"version": 2}
    (table,) = new["dashboard"]["tables"]
    kept = {model_name: item["model"] for model_name, item in table["kept"].items()}
    flattened = new["dashboard"] | table | {"kept": kept}
    assert {key: flattened[key] for key in old_dashboard} == old_dashboard


def test_dashboard_file_keeps_its_terms_after_default_detection_changes():
    frame = simulate_groups(0, 12, share=0).rename(columns={"subject": "school"})
    with mock.patch.object(panels, "is_evident_group", return_value=False):
        app = AppDriver("ols").upload_frame("a.csv", frame)
        data = app.download_file("Save")
    reopened = AppDriver("ols")
    reopened.upload_file("study.lrdash", data)
    fit = lrdash.load(io.BytesIO(reopened.download_file("Save"))).fits["ols"]
    assert fit.structure == "independent"
    assert list(fit.coefficients.index) == ["(intercept)", "school", "x"]


def test_recipe_repr():
    """The name of a link's `leave_out_<checksum>` parameter contains a CRC-32 of this text."""
    assert repr(Recipe()) == (
        "Recipe(shape='curve', rows=100, noise=0.2, predictors=1, correlation=0.0, outliers=0.0, "
        "seed=0)"
    )


def test_generator_link_with_every_recipe_field_leaves_out_rows():
    parameters = {"sample": "generator", **GENERATOR_PARAMETERS, "leave_out_b0de551b": "[2,5]"}
    app = AppDriver("ols", **parameters)
    assert app.get_query_params() == parameters
    scope = {}
    exec(app.open_tab("view", "downloads").app_test.code[0].value, scope)
    assert scope["frame"].equals(Recipe("step", 20, 0.5, 2, 0.2, 0.1, 7).draw())
    assert set(scope["frame"].index) - set(scope["fit"].training_data()[0].index) == {2, 5}


@pytest.mark.parametrize(
    ("sample", "expected_header", "expected_shape"),
    [
        (
            "generator",
            "import lrdash\nfrom lrdash.data.generator import Recipe\n\n"
            "frame = Recipe(shape='curve', rows=100, noise=0.2, predictors=1, correlation=0, "
            "outliers=0, seed=0).draw()\n",
            (100, 2),
        ),
        (
            "grunfeld",
            "import lrdash\nfrom lrdash.data import samples\n\nframe = samples.load('grunfeld')\n",
            (220, 5),
        ),
    ],
    ids=["generator", "grunfeld"],
)
def test_exported_script_imports(sample, expected_header, expected_shape):
    code = AppDriver("ols", sample=sample, view="Downloads").app_test.code[0].value
    assert code.startswith(expected_header)
    scope = {}
    exec(code, scope)
    assert scope["frame"].shape == expected_shape
