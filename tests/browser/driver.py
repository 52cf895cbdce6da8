"""Start the app on a loopback server and drive it in Chromium. The benchmarks use this too."""

import copy
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import sync_playwright

from lrdash.ui.shell import INTERNAL_ERROR_MESSAGE

ROOT = Path(__file__).parents[2]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SERVER_START_TIMEOUT_SECONDS = 120
IDLE_TIMEOUT_MS = 180_000
IDLE_POLL_INTERVAL_MS = 100
MIN_IDLE_POLLS = 3

# True once the script run has finished, no element is stale or loading, and every chart is drawn.
_IS_IDLE_SCRIPT = """() => Boolean(
    document.querySelector('[data-testid=stApp]')?.dataset.testScriptState === 'notRunning'
    && document.querySelector('[data-testid=stSidebar] [data-testid=stElementContainer]')
    && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')]
        .every(chart => chart.querySelector('.main-svg'))
)"""

_GET_CONTROL_VALUES_SCRIPT = """() => {
    const getValue = control => {
        if (control.role === 'radiogroup')
            return control.querySelector('[aria-checked=true]')?.textContent;
        const multiselect = control.closest('[data-testid=stMultiSelect]');
        if (multiselect)
            return [...multiselect.querySelectorAll('[data-tag]')].map(tag => tag.ariaLabel).sort();
        if (control.type === 'checkbox')
            return control.checked;
        return control.ariaValueText ?? control.value;
    };
    const controls = [...document.querySelectorAll('input[aria-label], [role=radiogroup]')];
    return controls.map(control => [control.ariaLabel, getValue(control)]);
}"""

_GET_TRACES_SCRIPT = """chartIndex => {
    const chart = document.querySelectorAll('.js-plotly-plot')[chartIndex];
    return chart._fullData.map(trace => ({
        name: trace.name,
        x: Array.from(trace.x ?? []),
        y: Array.from(trace.y ?? []),
    }));
}"""

_GET_POINT_POSITION_SCRIPT = """([chartIndex, traceIndex, pointIndex]) => {
    const chart = document.querySelectorAll('.js-plotly-plot')[chartIndex];
    const {xaxis, yaxis} = chart._fullLayout;
    const {x, y} = chart._fullData.at(traceIndex);
    const {left, top} = chart.getBoundingClientRect();
    const toPixels = (axis, value) => axis._offset + axis.d2p(value);
    return [left + toPixels(xaxis, x[pointIndex]), top + toPixels(yaxis, y[pointIndex])];
}"""


def find_chromium():
    """Return the path of a Chromium executable on the PATH, or None."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        path = shutil.which(name)
        if path:
            return path
    return None


@contextmanager
def launch_browser():
    """Yield a headless Chromium, as a Playwright `Browser`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)


def make_streamlit_command(script_path):
    """Return the command that serves `script_path` on the loopback interface."""
    return [sys.executable, "-m", "streamlit", "run", script_path, "--server.address=127.0.0.1"]


@contextmanager
def run_server(command=None, cwd=ROOT, log_file=subprocess.DEVNULL, **environment):
    """Start a server on a free port, yield its URL and its process, and kill it on exit.

    command: a command that accepts Streamlit's options. The default runs app.py.
    cwd: the server's working directory.
    log_file: receives the server's stdout and stderr.
    environment: additional environment variables.
    """
    port = _find_free_port()
    command = command or make_streamlit_command("app.py")
    process = subprocess.Popen(
        [*command, f"--server.port={port}", "--server.headless=true"],
        cwd=cwd,
        env=os.environ | environment,
        stdout=log_file,
        stderr=log_file,
    )
    url = f"http://127.0.0.1:{port}"
    try:
        _wait_until_healthy(url, process)
        yield url, process
    finally:
        process.kill()
        process.wait()


def _find_free_port():
    with socket.socket() as temporary_socket:
        temporary_socket.bind(("127.0.0.1", 0))
        return temporary_socket.getsockname()[1]


def _wait_until_healthy(url, process):
    # The empty handler ignores any HTTP proxy that the environment configures.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + SERVER_START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        assert process.poll() is None, f"the server exited with status {process.returncode}"
        with suppress(OSError), opener.open(f"{url}/_stcore/health", timeout=1):
            return
        time.sleep(0.05)
    raise TimeoutError(f"{url} did not start within {SERVER_START_TIMEOUT_SECONDS} seconds")


class BrowserUser:
    """One tab in its own browser context. Every action waits until the app is idle again.

    browser: a Playwright `Browser`.
    base_url: the URL of the server, or of a proxy in front of it.
    viewport_height: in pixels. The width is 1366.
    round_trip_seconds: the network's latency, which lengthens the wait after each action.
    """

    def __init__(self, browser, base_url, viewport_height=768, round_trip_seconds=0):
        viewport = {"width": 1366, "height": viewport_height}
        context = browser.new_context(viewport=viewport, color_scheme="light")
        self.page = context.new_page()
        self.page.set_default_timeout(60_000)
        self.base_url = base_url
        latency_polls = round(1000 * round_trip_seconds / IDLE_POLL_INTERVAL_MS)
        self._required_idle_polls = MIN_IDLE_POLLS + latency_polls

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        self.close()

    def close(self):
        self.page.context.close()

    @property
    def sidebar(self):
        return self.page.get_by_test_id("stSidebarUserContent")

    @property
    def main_area(self):
        return self.page.get_by_test_id("stMain")

    @property
    def download_buttons(self):
        return self.page.locator("[class*=st-key-download-] button").filter(visible=True)

    def wait_until_idle(self):
        """Wait until the app is idle in several consecutive polls. Fail if it shows an error."""
        idle_polls = 0
        while idle_polls < self._required_idle_polls:
            self.page.wait_for_timeout(IDLE_POLL_INTERVAL_MS)
            if self.page.evaluate(_IS_IDLE_SCRIPT):
                idle_polls += 1
            else:
                idle_polls = 0
                self.page.wait_for_function(_IS_IDLE_SCRIPT, timeout=IDLE_TIMEOUT_MS)
        exceptions = self.page.get_by_test_id("stException")
        assert not exceptions.count(), exceptions.first.inner_text()
        assert INTERNAL_ERROR_MESSAGE not in self.get_body_text(), "see the server's log"

    def wait_until_reconnected(self):
        """Wait until the WebSocket has reconnected and the page has been rendered again."""
        app = self.page.locator("[data-testid=stApp][data-test-connection-state=CONNECTED]")
        app.wait_for(timeout=120_000)
        self.page.wait_for_timeout(500)
        self.wait_until_idle()

    def load_url(self, relative_url=""):
        """Load a path and query string, such as "ridge?sample=abalone", in a new session."""
        self.page.goto(f"{self.base_url}/{relative_url}")
        self.wait_until_idle()

    def reload_page(self):
        self.page.reload()
        self.wait_until_idle()

    def clone_browser_tab(self):
        """Return a driver for a new tab with this one's URL and a copy of its sessionStorage."""
        with self.page.expect_popup() as popup:
            self.page.evaluate("window.open(location.href)")
        duplicate = copy.copy(self)
        duplicate.page = popup.value
        duplicate.wait_until_idle()
        return duplicate

    def open_page(self, title):
        """Click a link in the navigation bar, which keeps the session."""
        links = self.page.get_by_test_id("stTopNavLink").filter(has_text=title)
        links.filter(visible=True).first.click()
        self.wait_until_idle()

    def open_tab(self, label):
        """Click a tab on the page, ignoring any count after its label, as in "Diagnostics (2)"."""
        self.page.get_by_role("tab", name=re.compile(rf"^{label}( \(\d+\))?$")).click()
        self.wait_until_idle()

    def click_button(self, label):
        self.page.locator("button", has_text=label).filter(visible=True).first.click()
        self.wait_until_idle()

    def select_option(self, label, option):
        """Select `option` in a selectbox, or add it to a multiselect."""
        combobox = self.page.get_by_role("combobox", name=label).first
        combobox.click()
        combobox.fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.keyboard.press("Escape")
        self.wait_until_idle()

    def type_text(self, label, text):
        textbox = self.page.get_by_role("textbox", name=label).first
        textbox.fill(text)
        textbox.press("Enter")
        self.wait_until_idle()

    def type_cells(self, label, text):
        """Fill a text area, which has no Enter key to commit it."""
        textarea = self.page.get_by_label(label, exact=True)
        textarea.fill(text)
        textarea.blur()
        self.wait_until_idle()

    def move_slider(self, label, key="ArrowRight"):
        """Move a slider by one step, by pressing `key`."""
        self.page.get_by_role("slider", name=label).first.press(key)
        self.page.wait_for_timeout(250)  # Streamlit debounces key presses.
        self.wait_until_idle()

    def click_point(self, chart_index, trace_index, point_index):
        """Click one point of a Plotly chart with the mouse."""
        self.page.locator(".js-plotly-plot").nth(chart_index).scroll_into_view_if_needed()
        indices = [chart_index, trace_index, point_index]
        x, y = self.page.evaluate(_GET_POINT_POSITION_SCRIPT, indices)
        self.page.mouse.move(x, y, steps=2)
        self.page.wait_for_timeout(300)  # Plotly applies a click to the last hovered point.
        self.page.mouse.click(x, y)
        self.page.wait_for_timeout(500)
        self.wait_until_idle()

    def paste_data(self, text):
        """Switch the data source to pasted text, and enter `text`."""
        self.click_button("Paste")
        self.type_cells("Your data", text)

    def show_sidebar_uploader(self):
        """Switch the data source to an upload, unless the sidebar already has an uploader."""
        if not self.sidebar.locator("input[type=file]").count():
            self.click_button("Upload")

    def upload_file(self, path, container=None):
        """Upload `path` through the uploader in `container`, which defaults to the sidebar."""
        if container is None:
            self.show_sidebar_uploader()
            container = self.sidebar
        file_input = container.locator("input[type=file]")
        file_input.evaluate("input => { input.value = '' }")  # A real click also clears it.
        element = file_input.element_handle()
        file_input.set_input_files(path)
        # The app replaces the uploader once it has received the file.
        self.page.wait_for_function("input => !input.isConnected", arg=element)
        self.wait_until_idle()

    def download_file(self, label):
        """Click a download button, and return the file's bytes."""
        with self.page.expect_download() as download:
            self.download_buttons.filter(has_text=label).first.click()
        return Path(download.value.path()).read_bytes()

    def click_all_downloads(self):
        """Click every download button without waiting, and return the Playwright `Download`s."""
        downloads = []
        self.page.on("download", lambda download: downloads.append(download))
        buttons = self.download_buttons.all()
        for button in buttons:
            button.dispatch_event("click")
        deadline = time.monotonic() + IDLE_TIMEOUT_MS / 1000
        while len(downloads) + self.get_text().count("was not made") < len(buttons):
            assert time.monotonic() < deadline, "a click gave neither a file nor a reason"
            self.page.wait_for_timeout(IDLE_POLL_INTERVAL_MS)
        self.wait_until_idle()
        return downloads

    def get_text(self):
        """Return the text of the main area, without the sidebar and the navigation bar."""
        return self.main_area.inner_text()

    def get_body_text(self):
        """Return the text of the whole document."""
        return self.page.inner_text("body")

    def get_control_values(self):
        """Return the value that each rendered control displays, by label."""
        return dict(self.page.evaluate(_GET_CONTROL_VALUES_SCRIPT))

    def get_metrics(self):
        """Return the text that each `st.metric` displays, by label."""
        metrics = {}
        for text in self.page.get_by_test_id("stMetric").all_inner_texts():
            lines = text.split("\n")
            metrics[lines[0]] = lines[-1]
        return metrics

    def get_query_params(self):
        return dict(parse_qsl(urlsplit(self.page.url).query))

    def get_traces(self, chart_index=0):
        """Return the "name", "x" and "y" of each trace that a Plotly chart has drawn."""
        return self.page.evaluate(_GET_TRACES_SCRIPT, chart_index)
