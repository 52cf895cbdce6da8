"""The shared memory budget, eviction, and how a `MemoryLimitError` reaches the page."""

import io
import tracemalloc
import weakref

import pandas as pd
import pytest

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.analysis.model_selection import suggestions
from lrdash.analysis.search.term_search import list_single_changes
from lrdash.data import samples
from lrdash.readers import file_reader
from lrdash.report.exports import csv_export
from lrdash.ui.runtime import memory_budget, process_memory, streamlit_patches
from lrdash.ui.state import session_store, user_file
from lrdash.utils import memory
from lrdash.utils.errors import DataError, MemoryLimitError
from tests.common import make_regression_frame
from tests.ui.app import AppDriver

OVER_BUDGET_MESSAGE = "This would need about 1,000,000,000 MB; the limit is"


def reserve_up_to(total_bytes):
    """Return a reservation, as another user would hold, that brings the total to `total_bytes`."""
    process_memory.release_memory()  # so that no earlier test's reservation expires later
    return memory_budget.reserve_memory(total_bytes - memory_budget.get_reserved_bytes())


def test_release_memory_frees_reservation_in_reference_cycle():
    reservation = memory_budget.MemoryReservation(0)
    reservation.cycle = reservation
    reference = weakref.ref(reservation)
    del reservation

    process_memory.release_memory()
    assert reference() is None


def test_resident_size_over_host_limit_rejects_only_large_reservations(monkeypatch):
    monkeypatch.setenv("LRDASH_MAX_HOST_MB", "50")
    with pytest.raises(MemoryLimitError, match="busy"):
        memory_budget.reserve_memory(10e6)
    # No other test has this seed, so the search for better terms is not cached.
    app = AppDriver("ridge", sample="abalone", seed=4177)
    assert app.get_metrics()
    assert not app.get_errors()


@pytest.mark.parametrize("sample", ["diabetes", "abalone"])
def test_search_reserves_between_one_and_three_times_its_peak_memory(sample):
    frame = samples.load(sample)
    fit = lrdash.fit(frame, frame.columns[-1], lrdash.OLS())
    design = get_fitted_model(fit).design
    list_single_changes(design)  # so that the peak includes no import
    requests = []
    tracemalloc.start()
    with memory.use_listener(requests.append):
        list_single_changes(design)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < max(requests) < 3 * peak_bytes


def test_upload_size_limit_follows_memory_budget(monkeypatch):
    monkeypatch.setenv("LRDASH_MAX_MEMORY_MB", "265")
    app = AppDriver("ols").set_widget("button_group", "Data", "upload")
    # Reading takes 150 MB plus three times the file's size, and (265 - 150) // 3 is 38.
    assert app.find_widget("file_uploader", "Your data").proto.max_upload_size_mb == 38


def test_upload_over_memory_budget_is_rejected_until_memory_is_freed(monkeypatch):
    frame = make_regression_frame(row_count=40_000)
    app = AppDriver("ols")
    monkeypatch.setenv("LRDASH_MAX_MEMORY_MB", "1000")

    reservation = reserve_up_to(999e6)
    assert "The server is busy" in app.upload_frame("a.csv", frame).get_text()

    del reservation
    assert "all 40,000 rows" in app.run().upload_frame("a.csv", frame).get_text()


def test_eviction_takes_tables_then_files_of_disconnected_sessions_only(monkeypatch):
    data = make_regression_frame(row_count=40_000).to_csv().encode()
    connected_tab = AppDriver("ols").upload_file("a.csv", data).tab_state
    disconnected_tab = AppDriver("ols").upload_file("a.csv", data).tab_state
    entries = {
        name: session_store._StoreEntry(tab, session_id=name, group_id=name)
        for name, tab in [("connected", connected_tab), ("disconnected", disconnected_tab)]
    }
    monkeypatch.setattr(session_store, "_entry_by_secret", entries)
    monkeypatch.setattr(
        streamlit_patches, "is_connected", lambda session_id: session_id == "connected"
    )
    monkeypatch.setattr(streamlit_patches, "delete_downloads", lambda _: None)
    monkeypatch.setenv("LRDASH_MAX_MEMORY_MB", "1000")
    reservation = reserve_up_to(990e6)
    assert reservation.size > 0

    memory_budget.reserve_memory(12e6)
    assert not disconnected_tab.cache_slots
    assert disconnected_tab.files

    with pytest.raises(MemoryLimitError, match="busy"):
        memory_budget.reserve_memory(100e6)
    assert not disconnected_tab.files
    assert connected_tab.cache_slots


def open_method_pages(frame):
    return AppDriver("ridge").upload_frame("a.csv", frame).open_page("data").open_page("lasso")


def open_change_toggles(frame):
    app = AppDriver().upload_frame("a.csv", frame.assign(y=frame["y"] + 10 * frame["x1"] ** 2))
    assert app.app_test.toggle
    return app


def open_prediction_form(frame):
    return AppDriver("predict").upload_frame("a.csv", frame)


def open_saved_models(frame):
    app = AppDriver("ols").upload_frame("a.csv", frame).click_button("Keep this model")
    return app.open_page("compare")


def open_scenario_editor(frame):
    dates = pd.date_range("2020", periods=len(frame), freq="MS")
    app = open_prediction_form(frame.assign(date=dates)[["date", "x1", "y"]])
    app.set_widget("button_group", "How are the rows", "time").open_tab("predict_tab", "ahead")
    assert app.find_widget("text_input", "x1 in every period")
    return app


@pytest.mark.parametrize(
    "open_view",
    [
        open_method_pages,
        open_change_toggles,
        open_prediction_form,
        open_saved_models,
        open_scenario_editor,
    ],
)
def test_replaced_table_is_freed_before_next_file_is_parsed(monkeypatch, open_view):
    app = open_view(make_regression_frame())
    old_table_reference = weakref.ref(app.tab_state.cache_slots["dataset"].value.table)
    old_table_at_each_read = []

    def record_and_read_table(source, **options):
        old_table_at_each_read.append(old_table_reference())
        return lrdash.read_table(source, **options)

    monkeypatch.setattr(user_file, "read_table", record_and_read_table)
    app.upload_file("b.csv", make_regression_frame(seed=1).to_csv().encode())
    assert old_table_at_each_read == [None]


# Three loops skip a candidate that raises `DataError`: over methods, suggestions and sheets. Each
# test below makes one candidate fail with that error, and then for lack of memory.


def raise_data_error():
    raise DataError("This candidate is unusable.")


def reserve_over_budget():
    memory.reserve_bytes(1e15)


def assert_only_error_is_memory_limit(app):
    (message,) = app.get_errors()
    assert OVER_BUDGET_MESSAGE in message


def open_compare_page(monkeypatch, fail_candidate):
    """Compare the methods on an upload, with `fail_candidate` in place of ridge's solver."""
    app = AppDriver("ols").upload_frame("a.csv", make_regression_frame())
    monkeypatch.setattr(lrdash.Ridge, "solve_path", lambda *_: fail_candidate())
    return app.open_page("compare")


@pytest.mark.slow
def test_data_error_in_comparison_skips_only_that_method(monkeypatch):
    app = open_compare_page(monkeypatch, raise_data_error)
    assert not app.get_errors()
    assert "Ridge is left out. This candidate is unusable." in app.get_text()
    assert "Lasso" in app.get_table().index


def test_memory_limit_error_in_comparison_reaches_page(monkeypatch):
    app = open_compare_page(monkeypatch, reserve_over_budget)
    assert_only_error_is_memory_limit(app)
    assert "is left out" not in app.get_text()
    assert not app.app_test.dataframe


def open_suggestions(monkeypatch, fail_candidate):
    """Open the Diagnostics tab, calling `fail_candidate` for each suggestion that adds a season."""
    fit_model = suggestions.fit_model

    def fit_model_or_fail(columns, spec):
        if spec.design.seasons:
            fail_candidate()
        return fit_model(columns, spec)

    monkeypatch.setattr(suggestions, "fit_model", fit_model_or_fail)
    # The data is uploaded because a sample's results are cached across tests.
    app = AppDriver("ols").upload_frame("a.csv", samples.load("co2"))
    return app.open_tab("view", "diagnostics")


def test_data_error_in_suggestions_skips_only_that_suggestion(monkeypatch):
    app = open_suggestions(monkeypatch, raise_data_error)
    assert not app.get_errors()
    assert "lowers it" in app.get_text()
    assert not any(button.label.startswith("Add a season") for button in app.app_test.button)


def test_memory_limit_error_in_suggestions_reaches_page(monkeypatch):
    app = open_suggestions(monkeypatch, reserve_over_budget)
    assert_only_error_is_memory_limit(app)
    assert "lowers it" not in app.get_text()


def upload_workbook(monkeypatch, fail_candidate):
    """Upload a workbook of two sheets, calling `fail_candidate` while the first is being read."""
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        make_regression_frame(row_count=60).to_excel(writer, sheet_name="First", index=False)
        make_regression_frame(row_count=30).to_excel(writer, sheet_name="Second", index=False)
    build_table = file_reader.build_table

    def build_table_or_fail(options, grid, reading, log):
        if reading.sheet == "First":
            fail_candidate()
        return build_table(options, grid, reading, log)

    monkeypatch.setattr(file_reader, "build_table", build_table_or_fail)
    return AppDriver("ols").upload_file("a.xlsx", buffer.getvalue())


def test_data_error_in_workbook_skips_only_that_sheet(monkeypatch):
    app = upload_workbook(monkeypatch, raise_data_error)
    assert not app.get_errors()
    assert "Uses all 30 rows" in app.get_text()


def test_memory_limit_error_in_workbook_reaches_page(monkeypatch):
    app = upload_workbook(monkeypatch, reserve_over_budget)
    assert_only_error_is_memory_limit(app)
    assert f"a.xlsx was not opened. {OVER_BUDGET_MESSAGE}" in app.get_text()
    assert not app.get_metrics()


def test_download_over_budget_is_refused_with_a_reason(monkeypatch):
    app = AppDriver("ols").upload_frame("a.csv", make_regression_frame())
    monkeypatch.setenv("LRDASH_MAX_MEMORY_MB", "2e1")
    app.open_tab("view", "downloads").click_button("Report")
    (error,) = app.get_errors()
    assert error.startswith(
        "report.html was not made. This would need about 30 MB; the limit is 20"
    )
    assert app.download_file("Coefficients")


def test_failed_download_is_not_retried_and_logs_no_data(monkeypatch, caplog):
    app = AppDriver("ols", view="Downloads")
    secret = "-".join(["private", "value"])
    monkeypatch.setattr(csv_export, "to_csv", lambda *_: float(secret))
    app.find_widget("button", "Coefficients").click().run()
    assert "ValueError" in caplog.text
    assert secret not in caplog.text
    assert not app.run().get_errors()
