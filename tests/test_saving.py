"""Saving and loading .lrdash archives, through the Python API and in the dashboard."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.data import samples
from lrdash.methods.registry import METHODS
from lrdash.ui.state.user_file import DATASET_SLOT, FileKey
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame, save_to_bytes
from tests.ui.app import AppDriver

VERSION_1_PATH = Path(__file__).parent / "stored/version-1.lrdash"
MANIFEST_MEMBER = "study.json"
# Every column type, with missing values, quoting, an integer above 2⁵³ and 17-digit floats.
MIXED_TYPE_CSV = """when;kind;n;id;sold;y
2020-01-31;=1+1;1;9007199254740993;yes;0,1
2020-02-29;NA NA;;2;no;1e-300
;"a;""b"" é";3;3;;-2,5
2020-04-30;;4;4;yes;0,30000000000000004
"""
REPLACEMENT_JSON_VALUES = [None, -1, 1e99, "x", [[]], {"a": {}}, True]


def load_from_bytes(data):
    return lrdash.load(io.BytesIO(data))


def is_loadable(data):
    try:
        load_from_bytes(data)
    except lrdash.DataError:
        return False
    return True


def read_manifest(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return json.loads(archive.read(MANIFEST_MEMBER))


def replace_manifest(data, manifest):
    """Return a copy of the archive `data` whose study.json holds `manifest`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as copy:
        for name in source.namelist():
            content = json.dumps(manifest) if name == MANIFEST_MEMBER else source.read(name)
            copy.writestr(name, content)
    return buffer.getvalue()


def mutate_bytes(data, rng):
    """Return `data` with one byte changed, after truncating it with probability 0.2."""
    corrupted = bytearray(data)
    if rng.random() >= 0.8:
        corrupted = corrupted[: rng.integers(1, len(data))]
    index = rng.integers(len(corrupted))
    corrupted[index] ^= int(rng.integers(1, 256))
    return bytes(corrupted)


def mutate_json(value, rng):
    """Replace one random node of `value`, in place unless it is the root, and return the root."""
    has_children = isinstance(value, dict | list) and len(value) > 0
    if has_children and rng.random() < 0.85:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key = keys[rng.integers(len(keys))]
        value[key] = mutate_json(value[key], rng)
        return value
    return REPLACEMENT_JSON_VALUES[rng.integers(len(REPLACEMENT_JSON_VALUES))]


def get_open_upload_id(app):
    """Return the unique identifier of the upload that is in use, or None if there is none."""
    file = app.tab_state.files.get(FileKey(DATASET_SLOT, "upload"))
    return file.upload_id if file else None


def test_table_round_trip_is_exact_and_leaves_no_temporary_file(tmp_path):
    table = lrdash.read_table(io.BytesIO(MIXED_TYPE_CSV.encode()))
    path = tmp_path / "a.lrdash"
    lrdash.save(path, table)
    loaded_table = lrdash.load(path).table
    pd.testing.assert_frame_equal(loaded_table.frame, table.frame, check_exact=True)
    expected_metadata = vars(table) | {"frame": None}
    actual_metadata = vars(loaded_table) | {"frame": None}
    assert actual_metadata == expected_metadata
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("sample", ["penguins", "grunfeld", "co2"])
@pytest.mark.parametrize("make_label", [int, "row {}".format], ids=["int_index", "str_index"])
def test_round_trip_preserves_predictions_of_every_method(sample, make_label):
    frame = samples.load(sample).rename(index=make_label)
    target = frame.columns[-1]
    keywords = {"leave_out": [make_label(7)], "holdout": 0.2, "log": [target]}
    fits = {
        name: lrdash.fit(frame, target, method_class(), **keywords)
        for name, method_class in METHODS.items()
    }
    study = load_from_bytes(save_to_bytes(frame, fits))
    assert list(study.fits) == list(fits)
    new_rows = frame[:9]
    for name, fit in fits.items():
        pd.testing.assert_frame_equal(study.fits[name].predict(new_rows), fit.predict(new_rows))


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(pd.date_range("2020-01-01", periods=60).date, id="date_objects"),
        pytest.param(pd.date_range("2020-01-01", periods=60, tz="Asia/Tokyo"), id="time_zone"),
        pytest.param(pd.to_timedelta(np.arange(60) ** 2, "h"), id="timedelta"),
        pytest.param(pd.Series(np.sqrt(np.arange(60)), dtype=object), id="float_objects"),
        pytest.param(pd.Series([1, None, 7] * 20, dtype=object), id="int_objects"),
        pytest.param(pd.Series([True, False, None] * 20, dtype=object), id="bool_objects"),
        pytest.param(pd.Categorical([True, False] * 30), id="bool_categorical"),
        pytest.param(pd.Series([10, "a", 9] * 20), id="mixed_objects"),
    ],
)
def test_round_trip_preserves_coefficients_for_any_dtype(column):
    frame = make_regression_frame().assign(q=column)
    fit = lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1", "q"], structure="independent")
    loaded_fit = load_from_bytes(save_to_bytes(frame, {"base": fit})).fits["base"]
    pd.testing.assert_frame_equal(loaded_fit.coefficients, fit.coefficients)


@pytest.mark.parametrize(
    "modify_frame",
    [lambda frame: frame[1:], lambda frame: frame.assign(x1=frame["x1"] + 1)],
    ids=["different_rows", "different_values"],
)
def test_save_rejects_fit_to_different_data(modify_frame):
    frame = make_regression_frame()
    fit = lrdash.fit(modify_frame(frame), "y", lrdash.OLS())
    with pytest.raises(lrdash.DataError, match="fits='base' was fitted to other data"):
        save_to_bytes(frame, {"base": fit})


@pytest.mark.parametrize(
    "keywords", [{"weights": "w"}, {"structure": lrdash.Groups("w")}], ids=["weights", "groups"]
)
def test_save_rejects_changed_or_missing_weight_or_group_column(keywords):
    frame = make_regression_frame().assign(w=np.arange(60) % 10 + 1)
    fits = {"base": lrdash.fit(frame, "y", lrdash.OLS(), predictors=["x1"], **keywords)}
    assert is_loadable(save_to_bytes(frame, fits))
    for modified_frame in (frame.assign(w=np.arange(60) // 6 + 1), frame.drop(columns="w")):
        with pytest.raises(lrdash.DataError, match="fitted to other data"):
            save_to_bytes(modified_frame, fits)


def test_save_accepts_long_file_name(tmp_path):
    path = tmp_path / ("a" * 240)
    lrdash.save(path, make_regression_frame())
    assert list(tmp_path.iterdir()) == [path]


def test_save_rejects_path_whose_parent_is_not_directory(tmp_path):
    parent = tmp_path / "file"
    parent.touch()
    with pytest.raises(lrdash.DataError, match=r"^path=.* cannot be written: "):
        lrdash.save(parent / "a.lrdash", make_regression_frame())


def test_load_rejects_newer_format_version():
    data = replace_manifest(save_to_bytes(make_regression_frame()), {"version": 3})
    with pytest.raises(lrdash.DataError, match="newer lrdash"):
        load_from_bytes(data)


def test_load_rejects_data_file_and_suggests_read_table():
    with pytest.raises(lrdash.DataError, match="Open a data file with read_table"):
        load_from_bytes(b"x,y\n1,2\n")


def test_read_table_rejects_archive_and_suggests_load():
    with pytest.raises(lrdash.DataError, match=r"lrdash\.load"):
        lrdash.read_table(VERSION_1_PATH)


def test_archive_with_corrupt_bytes_is_rejected_or_loads_unchanged():
    data = VERSION_1_PATH.read_bytes()
    expected_frame = load_from_bytes(data).table.frame
    rng = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(300):
        try:
            study = load_from_bytes(mutate_bytes(data, rng))
        except lrdash.DataError:
            rejected_count += 1
        else:
            assert study.table.frame.equals(expected_frame)
    assert rejected_count > 100


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_each_upload_with_corrupt_manifest_is_either_opened_or_rejected_with_error(seed):
    """The uploads share a session, so each outcome is identified by file name and upload id."""
    rng = np.random.default_rng(seed)
    valid_data = VERSION_1_PATH.read_bytes()
    app = AppDriver("data")
    for index, section in enumerate(["table", "reading", "dashboard", "dashboard", "dashboard"]):
        manifest = read_manifest(valid_data)
        manifest[section] = mutate_json(manifest[section], rng)
        data = replace_manifest(valid_data, manifest)
        file_name = f"corrupt{index}.lrdash"
        context = f"{file_name} has {section}={manifest[section]}"

        previous_upload_id = get_open_upload_id(app)
        app.upload_file(file_name, data)
        is_opened = get_open_upload_id(app) != previous_upload_id
        text = app.get_text()
        if is_opened:
            assert "was not opened" not in text, context
            # An archive is displayed under the name of its original file, if it stores one.
            dashboard = manifest["dashboard"]
            display_name = file_name if dashboard is None else dashboard["file"]
            assert f"Using {display_name}" in text, context
            assert app.app_test.main.tabs, context
        else:
            assert f"{file_name} was not opened. " in text, context
        # `lrdash.load` validates every section except "dashboard".
        if section != "dashboard":
            assert is_opened == is_loadable(data), context


def test_version_1_archive_loads_table_and_models():
    study = lrdash.load(VERSION_1_PATH)
    # The stored models leave out two rows, take the log of age, and are weighted by trust.
    frame = study.table.frame.drop(index=[5, 12])
    x = np.column_stack([frame["area"], np.log(frame["age"]), pd.get_dummies(frame["postcode"])])
    sqrt_weights = np.sqrt(frame["trust"].to_numpy())
    expected = np.linalg.lstsq(x * sqrt_weights[:, None], frame["price"] * sqrt_weights)[0]
    np.testing.assert_allclose(study.fits["ols"].coefficients["estimate"][1:3], expected[:2])
    assert study.fits["ridge"].knob == 2.5
    assert study.table.reading.separator == ";"


def test_version_1_archive_restores_dashboard_settings_and_original_file():
    expected_rmse = lrdash.load(VERSION_1_PATH).fits["ridge"].scores.loc["cross-validation", "rmse"]
    app = AppDriver("ridge").upload_file("any name", VERSION_1_PATH.read_bytes())
    assert app.get_score("cross-validation") == format_number(expected_rmse)

    app.open_page("data").open_tab("data_tab", "table")
    assert app.get_control_values()["Decimal mark"] == "comma"
    # With no header row, the original file is parsed again and has one more than its 80 rows.
    app.set_widget("text_input", "Header row", "0")
    assert "81 rows" in app.get_text()


def test_archive_saved_from_python_opens_in_dashboard():
    frame = samples.load("diabetes")
    fits = {
        "sparse": lrdash.fit(frame, "bmi", lrdash.Lasso(0.3), log=["bp"], leave_out=[3], degree=2),
        "other": lrdash.fit(frame, "bp", lrdash.OLS()),
    }
    app = AppDriver("lasso").upload_file("a.lrdash", save_to_bytes(frame, fits))
    expected_rmse = fits["sparse"].scores.loc["cross-validation", "rmse"]
    assert app.get_score("cross-validation") == format_number(expected_rmse)

    app.open_page("compare").open_tab("compare_tab", "kept")
    table_html = app.app_test.main.get("html")[-1].proto.body
    for fit in fits.values():
        training_r2 = f"{fit.scores.loc['training', 'r2']:#.4g}"
        assert f">{training_r2}<" in table_html
