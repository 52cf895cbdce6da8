"""Properties of a study that hold after any sequence of the user's actions."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.ui.app import AppDriver

TABLE_NAMES = ["Pilot", "Main"]
NUMERIC_COLUMNS = ["dose", "batch", "size"]


def make_table(seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(1, 9, (16, 3)).round(2)
    frame = pd.DataFrame(values, columns=["dose", "size", "y"])
    frame.insert(1, "batch", rng.permutation(16) % 3 + 1)
    return frame


def make_workbook(pilot, main, other):
    """Return a workbook with two titled tables on one sheet, and one table on another."""
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as writer:
        for title, frame, row in zip(TABLE_NAMES, (pilot, main), (1, len(pilot) + 5), strict=True):
            frame.to_excel(writer, sheet_name="Trials", index=False, startrow=row)
            writer.sheets["Trials"].write(row - 1, 0, title)
        other.to_excel(writer, sheet_name="Other", index=False)
    return buffer.getvalue()


PILOT, MAIN, OTHER = make_table(0), make_table(1), make_table(2).drop(columns="size")
FILES = {
    "first.xlsx": make_workbook(PILOT, MAIN, OTHER),
    "corrected.xlsx": make_workbook(PILOT[2:], MAIN[::-1], OTHER.assign(extra=PILOT.dose)),
    "pilot.csv": PILOT.drop(columns="dose").to_csv(index=False).encode(),
    "unrelated.csv": make_table(3).add_prefix("other_").to_csv(index=False).encode(),
}


class StudyMachine(RuleBasedStateMachine):
    """`predictions` has what each kept model first gave, since the file last changed."""

    def __init__(self):
        super().__init__()
        self.app = AppDriver("data").upload_file("first.xlsx", FILES["first.xlsx"])
        self.predictions = {}

    @property
    def study(self):
        return self.app.tab_state.list_file_studies()[0]

    def open_data_tab(self, tab_id):
        return self.app.open_page("data").open_tab("data_tab", tab_id)

    def apply_and_check_message(self, action):
        """Run an action on the data, and require a message if it changes the model."""
        self.app.tab_state.notice = None
        design = self.study.settings.fingerprint.design
        had_settings = bool(self.study.history.undo_stack)
        action()
        assert not self.app.get_errors()
        if had_settings and self.study.settings.fingerprint.design != design:
            assert self.app.get_toasts() or self.app.tab_state.notice
        self.check_kept_models()

    def check_kept_models(self):
        table = self.study.settings
        for name in table.saved_models:
            self.app.open_page("predict").set_widget("selectbox", "Method", f"kept: {name}")
            shown = (self.app.get_metrics(), self.app.get_errors())
            assert self.predictions.setdefault((table.title, name), shown) == shown

    @rule(name=st.sampled_from(list(FILES)))
    def upload_file(self, name):
        old_study = self.study
        if name != old_study.file_name:
            self.predictions.clear()
        self.open_data_tab("table")
        self.apply_and_check_message(lambda: self.app.upload_file(name, FILES[name]))
        is_continued = self.study.id == old_study.id and name != old_study.file_name
        if is_continued and self.study.settings.saved_models:
            assert "Fitted again to the new data: Model 1" in self.app.tab_state.notice.text

    @rule(label=st.sampled_from(["Sheet", "Table"]), index=st.integers(0, 1))
    def choose_table(self, label, index):
        if label in self.open_data_tab("table").get_control_values():
            option = self.app.find_widget("selectbox", label).options[index]
            self.apply_and_check_message(lambda: self.app.set_widget("selectbox", label, option))

    @rule(name=st.sampled_from(NUMERIC_COLUMNS[:2]), kind=st.sampled_from(["", "category"]))
    def change_type(self, name, kind):
        if name in self.study.settings.fingerprint.columns:
            self.open_data_tab("columns").set_widget("selectbox", "Change a column", name)
            self.apply_and_check_message(lambda: self.app.set_widget("selectbox", "Read it", kind))

    @rule(name=st.sampled_from(NUMERIC_COLUMNS))
    def take_log(self, name):
        if name in self.open_data_tab("terms").find_widget("multiselect", "Take the log").options:
            self.app.set_widget("multiselect", "Take the log", [name])

    @rule(index=st.integers(0, 7))
    def leave_out_row(self, index):
        label = self.study.settings.fingerprint.rows.spaced.index[index]
        self.open_data_tab("rows").set_widget("text_input", "Rows left out", str(label))

    @rule()
    def keep_model(self):
        labels = [button.label for button in self.app.open_page("ridge").app_test.button]
        if "Keep this model" in labels:
            self.app.click_button("Keep this model")
            table = self.study.settings
            self.predictions.pop((table.title, list(table.saved_models)[-1]), None)
            self.check_kept_models()

    @precondition(lambda self: self.study.history.undo_stack)
    @rule()
    def undo_change(self):
        self.open_data_tab("table").click_button("Undo")
        self.check_kept_models()

    @rule()
    def save_and_reopen(self):
        expected_tables = self.study.history.tables
        expected_metrics = self.app.open_page("ridge").get_metrics()
        self.app = AppDriver("ridge").upload_file("a.lrdash", self.app.download_file("Save"))
        assert self.study.history.tables == expected_tables
        assert self.app.get_metrics() == expected_metrics
        self.check_kept_models()


@pytest.mark.parametrize("example_count", [2, pytest.param(12, marks=pytest.mark.slow)])
def test_study_properties_hold_after_random_actions(example_count):
    options = settings(
        max_examples=example_count,
        stateful_step_count=25,
        derandomize=True,
        phases=[Phase.generate],
    )
    run_state_machine_as_test(StudyMachine, settings=options)
