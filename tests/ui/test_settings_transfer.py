"""Settings move between sheets, tables and files by name, and every change is reported."""

import io

import pandas as pd
import pytest

import lrdash
from tests.common import make_regression_frame
from tests.ui.app import AppDriver

MAIN_TRIAL = "Table 2. Main trial"


def get_design(app):
    """Return the design in effect, with its defaults filled in."""
    return app.tab_state.list_file_studies()[0].settings.fingerprint.design


def take_log(app, name):
    app.open_page("data").open_tab("data_tab", "terms")
    return app.set_widget("multiselect", "Take the log of", [name]).open_tab("data_tab", "table")


def set_filter(app, name, minimum):
    app.open_page("data").open_tab("data_tab", "rows")
    app.set_widget("selectbox", "Use only some rows", name)
    return app.set_widget("text_input", "From", str(minimum)).open_tab("data_tab", "table")


@pytest.fixture
def upload_trials(shared):
    def upload_workbook(app, name="two_trials.xlsx"):
        return app.upload_file(name, (shared / "cases/import" / name).read_bytes())

    return upload_workbook


@pytest.fixture
def trials_app(upload_trials):
    return upload_trials(AppDriver("data"))


@pytest.mark.parametrize(
    "control", [("selectbox", "Table", MAIN_TRIAL), ("text_input", "Header row", "25")]
)
def test_settings_do_not_move_to_another_table_by_position(trials_app, control):
    water = get_design(trials_app).predictors[0]
    app = set_filter(take_log(trials_app, water), water, 1)
    pilot_design = get_design(app)

    design = get_design(app.set_widget(*control))
    assert (design.target, design.log, design.where) == ("Mass", (), ())
    assert f"logs ({water}); filter ({water} ≥ 1)" in app.get_text()
    assert get_design(app.click_button("Undo")) == pilot_design


def test_each_sheet_has_one_set_of_settings_and_is_saved(trials_app):
    app = take_log(trials_app, get_design(trials_app).predictors[0])
    results_design = get_design(app)
    app.open_page("ols").click_button("Keep this model").open_page("data")
    assert app.find_widget("selectbox", "Sheet").options == ["Results", "Year2"]
    take_log(app.set_widget("selectbox", "Sheet", "Year2"), "temp")

    data = app.download_file("Save")
    fits = lrdash.load(io.BytesIO(data)).fits
    assert "log(temp)" in fits["ols"].coefficients.index
    kept_fit = fits["Results, Table 1. Pilot: Model 1"]
    assert f"log({results_design.log[0]})" in kept_fit.coefficients.index

    for driver in (app, AppDriver("data").upload_file("a.lrdash", data)):
        assert get_design(driver.set_widget("selectbox", "Sheet", "Results")) == results_design
        assert driver.open_page("ols").find_widget("button", "Kept as Model 1")


@pytest.mark.parametrize(
    "controls",
    [
        [("selectbox", "Table", MAIN_TRIAL)],
        [("text_input", "Header row", "25")],
        [("text_input", "Header row", "24"), ("text_input", "Rows in the header", "2")],
    ],
)
def test_corrected_workbook_keeps_the_chosen_table(trials_app, upload_trials, controls):
    for control in controls:
        trials_app.set_widget(*control)
    nitrogen = next(name for name in get_design(trials_app).predictors if "Nitrogen" in name)
    expected = get_design(take_log(trials_app, nitrogen))
    app = upload_trials(trials_app, "two_trials_corrected.xlsx")
    assert get_design(app) == expected
    assert app.get_table().index[0] == 28


def test_joining_header_rows_keeps_a_log(trials_app):
    app = take_log(trials_app.set_widget("text_input", "Header row", "25"), "Nitrogen")
    app.find_widget("text_input", "Header row").set_value("24")
    app.set_widget("text_input", "Rows in the header", "2")
    assert get_design(app).log == ("Soil Nitrogen",)
    assert "Nitrogen to Soil Nitrogen" in app.get_text()


@pytest.fixture
def frame():
    return make_regression_frame() + 20


def test_file_seen_earlier_gets_the_current_settings(frame):
    app = take_log(AppDriver("data").upload_frame("v1.csv", frame), "x1")
    take_log(app.upload_frame("v2.csv", frame[1:]), "x2")
    assert get_design(app.upload_frame("v1.csv", frame)).log == ("x2",)


def test_new_predictor_is_reported(frame):
    app = AppDriver("data").upload_frame("v1.csv", frame.drop(columns="x2"))
    assert "Added: predictors (x2)." in app.upload_frame("v2.csv", frame).get_text()


def test_filter_on_row_numbers_is_kept_only_if_rows_have_not_moved(frame):
    app = set_filter(AppDriver("data").upload_frame("v1.csv", frame[:50]), "row", 10)
    assert get_design(app.upload_frame("longer.csv", frame)).where == (("row", ">=", 10),)
    assert get_design(app.upload_frame("sorted.csv", frame.sort_values("y"))).where == ()
    assert "Dropped: filter (row ≥ 10)." in app.get_text()


def test_undo_after_replacing_the_file_reverts_one_change(frame):
    app = set_filter(take_log(AppDriver("data").upload_frame("v1.csv", frame), "x1"), "x2", 19)
    design = get_design(app.upload_frame("v2.csv", frame[1:]).click_button("Undo"))
    assert (design.log, design.where) == (("x1",), ())
    assert "59 rows" in app.get_text()


def test_removing_a_derived_column_reports_its_filter_and_target(frame):
    app = AppDriver("data").upload_frame("a.csv", frame).open_tab("data_tab", "terms")
    app.set_widget("text_input", "Name", "ratio")
    add_button = app.find_widget("button", "Add it")
    app.click_button("Add it")
    app.tab_state.bindings.clicked_keys.append(add_button.key)  # the rest of a double click
    assert list(get_design(app.run()).derived) == ["ratio"]

    set_filter(app.set_widget("selectbox", "Target", "ratio"), "ratio", 1)
    app.open_tab("data_tab", "terms").click_button("ratio =")
    assert "Dropped: target (ratio);" in app.get_text()
    assert "filter (ratio ≥ 1). Added: target (y)" in app.get_text()


@pytest.mark.parametrize(
    "data", [b"Dear Sam,\nHere is the data, as promised.\nBest wishes\n", b"%PDF-1.4\n1 0 obj\n"]
)
def test_file_with_no_table_does_not_discard_the_open_file(frame, data):
    app = AppDriver("ols").upload_frame("a.csv", frame).set_widget("selectbox", "Target", "x1")
    expected = app.get_metrics()
    assert app.upload_file("letter", data).get_metrics() == expected
    assert not app.click_button("Choose how to read it").get_metrics()
    assert app.click_button("Back to a.csv").get_metrics() == expected


def test_saved_file_has_its_own_settings_and_rows_to_predict(frame):
    app = take_log(AppDriver("data").upload_frame("a.csv", frame), "x1")
    app.open_page("predict").open_tab("predict_tab", "paste")
    app.set_widget("text_area", "New rows", frame[:3].to_csv(index=False))
    expected = app.download_file("Predictions")
    results = pd.read_csv(io.BytesIO(expected))
    assert set(results["interval level"]) == {0.95}
    assert results.model[0].startswith("Least squares; y on log(x1), x2")

    other_app = take_log(AppDriver("data").upload_frame("a.csv", frame), "x2")
    other_app.tab_state.expired_message = "As after a restart."
    other_app.upload_file("a.lrdash", app.download_file("Save")).open_page("predict")
    assert other_app.download_file("Predictions") == expected
