"""A driver for the app under Streamlit's AppTest."""

import json
from pathlib import Path
from unittest import mock

import pytest
from streamlit.testing.v1 import AppTest

from lrdash.methods.registry import METHODS
from lrdash.ui.runtime import streamlit_patches
from lrdash.ui.shell import INTERNAL_ERROR_MESSAGE
from lrdash.utils.formatting import format_number

ROOT = Path(__file__).parents[2]
PAGES = ["data", *METHODS, "compare", "predict"]
TEXT_ELEMENTS = ("markdown", "caption", "error", "warning", "info", "success", "code", "text")


class AppDriver:
    """Opens `page` with `query_params`. Every action reruns the app and returns the driver.

    The sample is "diabetes" unless one is given, and `sample=None` leaves it to the app.
    """

    def __init__(self, page=None, sample="diabetes", **query_params):
        self.app_test = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120)
        if sample is not None:
            query_params = {"sample": sample} | query_params
        for name, value in query_params.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self.app_test.query_params[name] = text
        if page:
            self.open_page(page)
        else:
            self.run()

    @property
    def tab_state(self):
        return self.app_test.session_state["tab_state"]

    def run(self):
        self.app_test.run()
        assert not self.app_test.exception
        assert INTERNAL_ERROR_MESSAGE not in self.get_text(), "see the log"
        return self

    def open_page(self, page):
        self.app_test.switch_page(f"pages/{page}.py")
        return self.run()

    def find_widget(self, widget_type, label_prefix):
        widgets = self.app_test.get(widget_type)
        return next(widget for widget in widgets if widget.label.startswith(label_prefix))

    def set_widget(self, widget_type, label_prefix, value):
        self.find_widget(widget_type, label_prefix).set_value(value)
        return self.run()

    def click_button(self, label_prefix):
        self.find_widget("button", label_prefix).click()
        return self.run()

    def upload_file(self, name, data):
        if not self.app_test.sidebar.get("file_uploader"):
            self.set_widget("button_group", "Data", "upload")
        return self.set_widget("file_uploader", "Your data", (name, data, "text/csv"))

    def upload_frame(self, name, frame):
        """Upload `frame` as a CSV file, without its index."""
        return self.upload_file(name, frame.to_csv(index=False).encode())

    def open_tab(self, key, tab_id):
        """Set the open tab in the state directly, since AppTest cannot click a tab."""
        if key == "view":
            states = [self.tab_state.app_state]
        else:
            states = [study.view for study in self.tab_state.studies.values()]
        for state in states:
            state.set(key, tab_id)
        return self.run()

    def download_file(self, label_prefix):
        """Click a download button, and return the file's bytes."""
        publish = streamlit_patches.publish_download
        with mock.patch.object(streamlit_patches, "publish_download", wraps=publish) as spy:
            self.click_button(label_prefix)
        assert spy.call_count == 1, self.get_errors()
        return spy.call_args.args[0]

    def get_query_params(self):
        return self.tab_state.query_params

    def get_toasts(self):
        return _unescape_markdown(" ".join(toast.value for toast in self.app_test.toast))

    def get_text(self):
        elements = (element for name in TEXT_ELEMENTS for element in self.app_test.get(name))
        return _unescape_markdown("\n".join(str(element.value) for element in elements))

    def get_errors(self):
        """Return the text of each error alert."""
        return [_unescape_markdown(error.value) for error in self.app_test.error]

    def get_table(self, index=0):
        """Return one of the page's tables, not counting the summary of a new upload."""
        has_summary = any(button.label == "Looks right" for button in self.app_test.button)
        return list(self.app_test.dataframe)[has_summary:][index].value

    def get_html_table(self):
        """Return the markup of the page's last HTML element, such as the table of saved models."""
        return self.app_test.main.get("html")[-1].proto.body

    def get_snapshot(self):
        """Return the controls, metrics and query parameters, for comparison with a later state."""
        return {
            "controls": self.get_control_values(),
            "metrics": self.get_metrics(),
            "query_params": self.get_query_params(),
        }

    def get_metrics(self):
        return {metric.label: metric.value for metric in self.app_test.metric}

    def get_score(self, row, column="rmse"):
        """Return one formatted cell of the scores table on the Fit tab."""
        frames = (element.value for element in self.app_test.dataframe)
        scores = next(frame for frame in frames if "cross-validation" in frame.index)
        return format_number(scores.loc[row, column])

    def get_control_values(self):
        """Return what each control displays, by label, in the form that `BrowserUser` returns."""
        values = {}
        for widget_type in ("selectbox", "button_group", "select_slider"):
            for widget in self.app_test.get(widget_type):
                values[widget.label] = widget.format_func(widget.value)
        for widget in self.app_test.get("multiselect"):
            values[widget.label] = sorted(map(widget.format_func, widget.value))
        for widget_type in ("text_input", "number_input"):
            for widget in self.app_test.get(widget_type):
                values[widget.label] = str(widget.value)
        for widget in self.app_test.get("toggle"):
            values[widget.label] = widget.value
        return values

    def get_charts(self):
        return [json.loads(chart.proto.spec) for chart in self.app_test.get("plotly_chart")]


def _unescape_markdown(text):
    return text.replace("\\", "").replace("\u2060", "")


def mark_slow_unless(is_quick, *values, **options):
    """Return a `pytest.param` of `values`, which is in the quick suite only if `is_quick`."""
    marks = () if is_quick else pytest.mark.slow
    return pytest.param(*values, marks=marks, **options)
