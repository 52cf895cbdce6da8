"""Long or memory-intensive jobs: time estimates, confirmation and the per-tab lock."""

import itertools
import threading

from lrdash.analysis.validation import validated_path
from lrdash.ui.components import jobs
from lrdash.ui.runtime import memory_budget
from lrdash.ui.state.tab_state import TabState
from lrdash.utils import memory, progress
from tests.common import make_regression_frame
from tests.ui.app import AppDriver


def test_slow_job_shows_estimate_and_needs_one_confirmation_per_page(monkeypatch):
    # Make 11 fits (ten folds and all rows) on a 6 × 6 triangular factor take 300 seconds.
    monkeypatch.setattr(validated_path, "SECONDS_PER_MULTIPLICATION", 300 / 11 / 6**3)
    app = AppDriver("ridge").upload_frame("a.csv", make_regression_frame(term_count=4))
    assert "This will take about 5 minutes" in app.get_text()
    assert not app.get_metrics()

    assert app.click_button("Run it").get_metrics()
    assert app.set_widget("button_group", "Scale", "none").get_metrics()
    assert not app.open_page("lasso").get_metrics()


def test_remaining_time_is_extrapolated_from_completed_items(monkeypatch):
    timestamps = itertools.count(step=2)  # each item takes 2 seconds
    monkeypatch.setattr(progress.time, "thread_time", lambda: next(timestamps))
    estimates = []
    with progress.use_listener(on_progress=lambda _: None, on_estimate=estimates.append):
        list(progress.track_with_estimate(range(4), 4))
    assert estimates == [6, 4, 2]


def test_compare_page_caps_leave_one_out_at_20_folds():
    leave_one_out_app = AppDriver("compare", folds=0, skip=["LWLR"])  # 0 means leave-one-out
    assert "Compare uses 20 folds" in leave_one_out_app.get_text()

    expected_charts = AppDriver("compare", folds=20, skip=["LWLR"]).get_charts()
    assert leave_one_out_app.get_charts() == expected_charts


def test_heavy_jobs_of_one_tab_reserve_memory_one_at_a_time():
    tab = TabState()
    initial_bytes = memory_budget.get_reserved_bytes()
    observed_bytes = []

    def record_reserved_bytes():
        observed_bytes.append(memory_budget.get_reserved_bytes() - initial_bytes)

    def run_second_job():
        with jobs.run_job(tab):
            memory.reserve_bytes(60e6)
            record_reserved_bytes()

    thread = threading.Thread(target=run_second_job)
    with jobs.run_job(tab):
        memory.reserve_bytes(100e6)
        thread.start()
        thread.join(timeout=0.3)  # times out, since the second job waits for the lock
        record_reserved_bytes()
    thread.join()

    assert observed_bytes == [100e6, 60e6]
    assert memory_budget.get_reserved_bytes() == initial_bytes
