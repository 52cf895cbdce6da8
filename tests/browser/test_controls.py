"""The controls, the URL and the model stay consistent under network latency and rapid input."""

import os
import random
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from lrdash.methods.registry import METHODS
from lrdash.ui.components.widgets import parse_number
from tests.browser.driver import BrowserUser
from tests.browser.proxy import run_proxy
from tests.ui.app import AppDriver

ROUND_TRIP_SECONDS = 0.3
RANDOM_WALK_COUNT = int(os.environ.get("LRDASH_WALKS", "2"))


@pytest.fixture
def high_latency_user(browser, server_url):
    with (
        run_proxy(server_url, ROUND_TRIP_SECONDS) as proxy,
        BrowserUser(
            browser, proxy.url, viewport_height=1600, round_trip_seconds=ROUND_TRIP_SECONDS
        ) as user,
    ):
        yield user


def assert_url_reproduces_page(user):
    """Assert that a new session at `user`'s URL has the same controls, metrics and query string."""
    page_name = urlsplit(user.page.url).path.strip("/")
    new_session = AppDriver(page_name, **user.get_query_params())
    actual = user.get_control_values()
    expected = new_session.get_control_values()
    assert actual
    for label in actual:
        # These text inputs keep the user's spelling, such as "0,25", so compare them as numbers.
        if label.startswith("Exact"):
            actual[label] = parse_number(actual[label])
            expected[label] = parse_number(expected[label])
    assert actual == {label: expected[label] for label in actual}
    assert user.get_metrics() == new_session.get_metrics()
    assert user.get_query_params() == new_session.get_query_params()


def test_bandwidth_is_unchanged_by_slice_predictor_and_chart_layout(user):
    user.load_url("lwlr?sample=diabetes")
    user.select_option("Slice along", "bp")
    user.page.get_by_text("Side by side").click()
    user.wait_until_idle()
    assert "k = 3.162" in user.get_text()
    assert_url_reproduces_page(user)


def test_closed_popover_keeps_its_control_values(user):
    user.load_url("lwlr?sample=generator&generator.rows=200&generator.noise=0.1")
    user.click_button("Draw again")
    user.click_button("Recipe")
    control_values = user.get_control_values()
    assert control_values["Rows"] == "200"
    assert control_values["Noise (SD)"] == "0.1"

    user.page.keyboard.press("Escape")
    user.open_tab("Diagnostics")
    assert "all 200 rows" in user.get_text()
    assert user.get_query_params()["generator.noise"] == "0.1"


def test_rapid_increments_and_undos_are_all_applied(high_latency_user):
    user = high_latency_user
    user.load_url("ridge?sample=generator")
    user.click_button("Recipe")
    popover = user.page.get_by_test_id("stPopoverBody")
    increment_button = popover.get_by_role("button", name="Increment")
    for pause_ms in (150, 300, 500):
        increment_button.click()
        user.page.wait_for_timeout(pause_ms)
    user.wait_until_idle()
    assert user.get_control_values()["Seed"] == "3"
    assert user.get_query_params()["generator.seed"] == "3"

    # A busy server may merge rapid clicks into one undo step, so wait after each of these.
    for _ in range(2):
        increment_button.click()
        user.wait_until_idle()
    user.page.keyboard.press("Escape")
    user.page.get_by_role("button", name="Undo").dblclick(delay=60)
    user.wait_until_idle()
    user.click_button("Recipe")
    assert user.get_control_values()["Seed"] == "3"
    assert_url_reproduces_page(user)


@pytest.mark.parametrize(
    ("page_name", "slider_labels"),
    [("gradient_descent", ["Rate η", "Steps"]), ("stagewise", ["Step size ε", "Steps"])],
)
def test_slider_keeps_keyboard_focus_and_returns_to_initial_value(user, page_name, slider_labels):
    user.load_url(f"{page_name}?sample=abalone-book")
    if page_name == "stagewise":
        user.click_button("Textbook settings")
        assert user.get_control_values()["Steps"] == "5,000"
    for label in slider_labels:
        values = [user.get_control_values()[label]]
        user.move_slider(label, "ArrowLeft")
        values.append(user.get_control_values()[label])
        # These keys go to the focused element, which must still be the slider.
        for key in ("ArrowLeft", "ArrowRight", "ArrowRight"):
            user.page.keyboard.press(key)
            user.wait_until_idle()
            values.append(user.get_control_values()[label])
        assert len(set(values)) == 3
        assert values == values[::-1]


def test_server_sends_no_references_to_cached_messages(user):
    """A "ref_hash" message refers to an entry that the browser's cache may have evicted."""
    message_types = set()

    def record_frame(frame):
        message_types.add(ForwardMsg.FromString(frame).WhichOneof("type"))

    user.page.on("websocket", lambda websocket: websocket.on("framereceived", record_frame))
    user.load_url("ridge")
    user.click_button("1 SE")
    user.click_button("Undo")
    assert "delta" in message_types
    assert "ref_hash" not in message_types


def test_back_button_restores_previous_settings(user):
    user.load_url("ridge?sample=diabetes")
    initial_metrics = user.get_metrics()
    user.click_button("1 SE")
    one_se_metrics = user.get_metrics()
    user.select_option("Target", "bmi")
    for expected in (one_se_metrics, initial_metrics):
        user.page.go_back()
        user.wait_until_idle()
        assert user.get_metrics() == expected
    assert_url_reproduces_page(user)


def locate_visible_controls(user):
    """Return a locator per control type, using the open popover if any, or else the sidebar."""
    popover = user.page.get_by_test_id("stPopoverBody").filter(visible=True)
    container = popover if popover.count() else user.sidebar
    locators = {
        "slider": container.get_by_role("slider"),
        "segment": container.locator(
            "[role=radiogroup]:not([aria-label=Data]) [aria-checked=false]"
        ),
        "increment": container.get_by_role("button", name="Increment"),
        "toggle": container.get_by_test_id("stCheckbox").locator("label"),
        "textbox": container.get_by_role("textbox"),
        "multiselect_tag": container.locator("[data-tag] button"),
        "undo_or_redo": user.main_area.locator("button:enabled", has_text="do"),
        "tab": user.main_area.locator(
            "[role=tab]:has-text('Fit'), [role=tab]:has-text('Downloads')"
        ),
        "preset": container.locator("button:has-text('Textbook'), button:has-text('Reset')"),
    }
    return {name: locator.filter(visible=True) for name, locator in locators.items()}


def update_random_control(user, rng):
    """Change one visible control, without waiting for the server's response."""
    locators = locate_visible_controls(user)
    available_types = [name for name, locator in locators.items() if locator.count()]
    control_type = rng.choice([*available_types, "slider"])  # Sliders get double weight.
    candidates = locators[control_type]
    control = candidates.nth(rng.randrange(max(candidates.count(), 1)))
    print(control_type, end=" ")  # pytest shows the sequence of actions on failure.
    # The response to the previous change may have removed the control.
    with suppress(PlaywrightTimeoutError):
        if control_type == "slider":
            control.press(rng.choice(["ArrowLeft", "ArrowRight"]), timeout=500)
        elif control_type == "textbox":
            control.fill(rng.choice(["", "0,25", "3", "-1", "abc"]), timeout=500)
            user.page.keyboard.press("Enter")
        else:
            control.click(timeout=500)


def commit_typed_text(user):
    """Send any text from a `fill` that took effect but timed out, and so got no Enter key."""
    if user.page.locator("[data-testid=stTextInput] input:focus").count():
        user.page.keyboard.press("Enter")
        user.wait_until_idle()


def expand_sidebar_sections(user):
    summaries = user.sidebar.locator("details:not([open]) summary")
    summaries.evaluate_all("summaries => summaries.forEach(summary => summary.click())")


@pytest.mark.parametrize("seed", range(RANDOM_WALK_COUNT))
def test_random_rapid_changes_keep_url_and_controls_consistent(high_latency_user, seed):
    user = high_latency_user
    page = user.page
    popover = page.get_by_test_id("stPopoverBody")
    rng = random.Random(seed)
    user.load_url("ridge?sample=generator&generator.rows=50&generator.predictors=3")
    for step in range(15):
        page.keyboard.press("Escape")
        if step % 5 == 0:
            method_class = rng.choice(list(METHODS.values()))
            user.open_page(method_class.title)
            expand_sidebar_sections(user)

        uses_popover = rng.random() < 0.25
        change_count = rng.choice([1, 2, 2, 3])
        for _ in range(change_count):
            if uses_popover and not popover.count():
                user.sidebar.get_by_text("Recipe").click()
            update_random_control(user, rng)
            page.wait_for_timeout(rng.choice([0, 150, 300, 450]))
        if uses_popover and popover.count():
            page.keyboard.press("Escape")  # Close it before the server's response arrives.
        user.wait_until_idle()
        commit_typed_text(user)

        if rng.random() < 0.4:
            user.click_button("Recipe")  # Include the popover's controls in the comparison.
        print(page.url)
        assert_url_reproduces_page(user)
