"""Reading options, and the settings that a new file inherits from an earlier one."""

import io

import numpy as np
import pandas as pd
import pytest

import lrdash
from lrdash.ui.sources import study_format
from lrdash.ui.state.tab_state import TabState
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver, mark_slow_unless

TARGET_LABEL = "Target: what to predict"

# Edits to the house prices, after which the file must still be recognised.
REVISIONS = {
    "cell changed": lambda frame: frame.assign(price=frame["price"].mask(frame.index == 40, 500)),
    "excluded row changed": lambda frame: frame.assign(
        price=frame["price"].mask(frame.index == 3, 500)
    ),
    "columns reversed": lambda frame: frame[frame.columns[::-1]],
    "rows sorted": lambda frame: frame.sort_values("area"),
    "rows dropped and column added": lambda frame: frame.drop(index=[0, 1]).assign(
        notes=1.5 * frame["age"] % 7
    ),
    "target rescaled": lambda frame: frame.assign(price=frame["price"] * 1000),
}


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, 80).round(1),
            "age": rng.integers(1, 90, 80),
            "postcode": rng.choice([1011, 2022, 3033, 4044], 80),
            "trust": rng.uniform(1, 3, 80).round(2),
        }
    )
    price = 3 * frame["area"] + 200 * (frame["postcode"] == 2022) + rng.normal(0, 20, 80)
    return frame.assign(price=price.round(1))


@pytest.fixture
def configured_app(houses):
    """The least-squares page on houses.csv, with the settings of `format_expected_rmse`."""
    app = AppDriver("data").upload_frame("houses.csv", houses)
    app.open_tab("data_tab", "columns")
    app.set_widget("selectbox", "Change a column's type", "postcode")
    app.set_widget("selectbox", "Read it as", "category")
    app.open_tab("data_tab", "terms")
    app.set_widget("selectbox", "Weight", "trust")
    app.set_widget("multiselect", "Take the log of", ["age"])
    app.set_widget("multiselect", "Predictors", ["area", "age", "postcode"])
    app.open_tab("data_tab", "rows")
    app.set_widget("text_input", "Rows left out", "5, 12")
    return app.open_page("ols")


def format_expected_rmse(frame, **overrides):
    """Return the API's training RMSE with the settings of `configured_app`."""
    keywords = {
        "predictors": ["area", "age", "postcode"],
        "weights": "trust",
        "log": ["age"],
        "leave_out": [3, 10],  # the index labels of rows 5 and 12 of houses.csv
    }
    frame = frame.astype({"postcode": "category"})
    fit = lrdash.fit(frame, "price", lrdash.OLS(), **(keywords | overrides))
    return format_number(fit.scores.loc["training", "rmse"])


@pytest.mark.parametrize(
    "revise_frame",
    [
        mark_slow_unless(name == "excluded row changed", revise_frame, id=name)
        for name, revise_frame in REVISIONS.items()
    ],
)
def test_revised_file_inherits_all_settings(configured_app, houses, revise_frame):
    assert configured_app.get_score("training") == format_expected_rmse(houses)

    revised_frame = revise_frame(houses)
    configured_app.upload_frame("houses_v2.csv", revised_frame)
    assert configured_app.get_score("training") == format_expected_rmse(revised_frame)
    assert "Dropped" not in configured_app.get_text()


def test_settings_that_cannot_be_inherited_are_listed_in_one_notice(configured_app, houses):
    frame = houses.drop(columns=["age", "trust"], index=3)
    app = configured_app.upload_frame("v2.csv", frame)
    expected_notice = (
        "v2.csv has the settings of houses.csv. Dropped: predictors (age); weights (trust); "
        "logs (age); row 5 left out. Kept: target (price); predictors (area and postcode); "
        "row 11 left out."
    )
    assert expected_notice in app.get_text()
    assert app.get_score("training") == format_expected_rmse(
        frame, predictors=["area", "postcode"], weights=None, log=(), leave_out=[10]
    )
    assert "Dropped" not in app.click_button("Dismiss").get_text()


@pytest.mark.slow
def test_settings_are_restored_after_unrelated_file(configured_app, houses):
    app = configured_app.upload_file("other.csv", b"a,b\n1,2\n2,5\n3,5\n4,9\n")
    assert "Uses all 4 rows" in app.get_text()

    app.upload_frame("again.csv", houses[::-1])
    assert app.get_score("training") == format_expected_rmse(houses)


def test_unreadable_upload_leaves_current_file_open(configured_app, houses):
    expected_rmse = format_expected_rmse(houses)
    app = configured_app.upload_file("bad.xlsx", b"PK\x03\x04 cut short")
    assert "bad.xlsx was not opened. The workbook is damaged" in app.get_text()
    assert app.get_score("training") == expected_rmse

    app.click_button("Choose how to read it")
    assert "Header row" in app.get_control_values()
    assert app.upload_frame("houses.csv", houses).get_score("training") == expected_rmse


def test_remove_button_deletes_data_and_settings(configured_app, houses):
    assert "postcode" in repr(configured_app.tab_state)

    app = configured_app.click_button("Yes, remove")
    assert "Drop a file in the sidebar" in app.get_text()
    assert "postcode" not in repr(app.tab_state)
    assert "Uses all 80 rows" in app.upload_frame("houses.csv", houses).get_text()


def test_settings_survive_unreadable_file_and_wrong_separator():
    frame = make_regression_frame()
    app = AppDriver("ols").upload_frame("a.csv", frame).set_widget("selectbox", "Target", "x1")
    expected_metrics = app.get_metrics()

    assert app.upload_file("b.csv", b"\x00\x01\x02" * 50).get_errors()
    assert app.upload_frame("a.csv", frame).get_metrics() == expected_metrics

    assert app.open_page("data").set_widget("selectbox", "Separator", "|").get_errors()
    app.set_widget("selectbox", "Separator", "")  # "" is automatic detection
    assert app.open_page("ols").get_metrics() == expected_metrics


@pytest.mark.parametrize("header", ["x\ty", "size\tcost"], ids=["same names", "other names"])
def test_decimal_mark_is_inherited_only_by_same_data(header):
    app = AppDriver("data").set_widget("button_group", "Data", "paste")
    original_text = "x\ty\n1\t1,250\n2\t2,500\n3\t3,125\n4\t4,750\n"
    app.set_widget("text_area", "Your data", original_text)
    app.set_widget("selectbox", "Decimal mark", ",")

    app.set_widget("text_area", "Your data", original_text + "5\t5,500\n")
    assert app.get_table()["y"].tolist() == [1.25, 2.5, 3.125, 4.75, 5.5]

    unrelated_text = f"{header}\n1\t20,543\n2\t31,200\n3\t45,100\n4\t50,001\n"
    app.set_widget("text_area", "Your data", unrelated_text)
    assert app.get_table().iloc[0, 1] == 20543


def test_header_row_option_is_scoped_to_sheet_and_file(houses):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        houses.to_excel(writer, sheet_name="A", index=False, startrow=2)
        houses.to_excel(writer, sheet_name="B", index=False)
    app = AppDriver("data").upload_file("a.xlsx", buffer.getvalue())
    app.set_widget("selectbox", "Sheet", "A")
    app.set_widget("text_input", "Header row", "3")
    app.set_widget("selectbox", "Target", "area")

    control_values = app.set_widget("selectbox", "Sheet", "B").get_control_values()
    assert control_values["Header row"] == ""
    assert control_values[TARGET_LABEL] == "area"

    control_values = app.set_widget("selectbox", "Sheet", "A").get_control_values()
    assert control_values["Header row"] == "3"
    assert "80 rows and 5 columns" in app.upload_frame("b.csv", houses).get_text()


def test_changing_header_row_renames_selected_columns(houses):
    header, *rows = houses.to_csv(index=False).splitlines()
    text = "\n".join([header, "m2,years,code,w,euro", *rows, ""])
    app = AppDriver("data").upload_file("a.csv", text.encode())
    app.set_widget("text_input", "Header row", "1")
    app.set_widget("selectbox", "Target", "area")
    app.set_widget("multiselect", "Predictors", ["price"])

    control_values = app.set_widget("text_input", "Header row", "2").get_control_values()
    assert control_values[TARGET_LABEL] == "m2"
    assert control_values["Predictors"] == ["euro"]
    assert app.click_button("Undo").get_control_values()["Predictors"] == ["price"]


def test_last_row_option_is_not_inherited_by_longer_file():
    frame = pd.DataFrame({"x": np.arange(30) % 7, "y": np.arange(30) ** 2})
    app = AppDriver("data").upload_frame("a.csv", frame[:20])
    assert "Uses all 14 rows" in app.set_widget("text_input", "Last row", "15").get_text()

    app.upload_frame("b.csv", frame)
    assert "Uses all 30 rows" in app.get_text()
    assert "the last row that you set" in app.get_text()


def test_import_notes_list_rows_after_last_row(houses):
    file = io.BytesIO(houses.to_csv(index=False).encode())
    table = lrdash.read_table(file, last_row=79)
    assert "Skipped rows 80 and 81: past the last row." in table.notes


def test_undo_reverts_only_last_reading_option(houses):
    app = AppDriver("data").upload_frame("a.csv", houses)
    app.set_widget("selectbox", "Decimal mark", ".").set_widget("selectbox", "Separator", ";")
    assert "No column holds numbers" in app.get_text()

    assert "No column holds numbers" not in app.click_button("Undo").get_text()
    assert app.find_widget("selectbox", "Decimal mark").value == "."
    assert "No column holds numbers" in app.click_button("Redo").get_text()


def test_ambiguous_decimal_mark_offers_alternative_on_method_page():
    data = b'x,y\n1,"1,200"\n2,"2,400"\n3,"3,600"\n4,"4,800"\n'
    app = AppDriver("ols").upload_file("a.csv", data)
    assert "1,200 · x" in app.get_text()
    assert "1.2 · x" in app.click_button("Read").get_text()


def test_reader_doubt_is_shown_on_each_page_until_resolved_or_dismissed():
    data = b"North\nx,y\n1,4.5\n2,0.5\n3,7.5\n4,9\nTotal,30\n\nSouth\nx,y\n1,2.5\n2,3.5\n5,1\n"
    app = AppDriver("ols").upload_file("rain.csv", data)
    for page in ("ridge", "predict", "ols"):
        assert "There are 2 tables" in app.open_page(page).get_text()

    assert "Uses all 3 rows" in app.click_button("Read").get_text()
    assert "There are 2 tables" in app.click_button("Undo").get_text()
    assert "There are 2 tables" not in app.click_button("That is fine").get_text()


def test_upload_named_like_pasted_cells_is_treated_as_an_upload(houses):
    app = AppDriver("ols", view="Downloads").upload_frame("pasted.txt", houses)
    assert "Run it beside your original file" in app.get_text()

    app.upload_file("pasted.txt", b"\x00\x01\x02" * 50)
    assert "pasted.txt is still in use" in app.get_text()


@pytest.mark.parametrize(
    ("source_type", "expected_instruction"),
    [("upload", "Drop pasted.txt in the sidebar again"), ("paste", "Paste your cells again")],
)
def test_restored_snapshot_asks_for_the_same_source_type(houses, source_type, expected_instruction):
    app = AppDriver("ols").set_widget("button_group", "Data", source_type)
    if source_type == "upload":
        app.upload_frame("pasted.txt", houses)
    else:
        app.set_widget("text_area", "Your data", houses.to_csv(index=False))

    tab = TabState()
    study_format.restore_snapshot(tab, study_format.make_snapshot(app.tab_state))
    assert expected_instruction in tab.expired_message
