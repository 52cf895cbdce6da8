"""The method pages render the same numbers and charts in a browser as the API computes."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.methods.registry import METHODS
from lrdash.utils.formatting import format_number
from tests.browser.driver import BrowserUser, run_server

VALIDATION_CHART_INDEX = 1
VALIDATION_TRACE_INDEX = 2


def get_validation_curve(user):
    """Return the plotted cross-validated RMSE of each tuning value."""
    return user.get_traces(VALIDATION_CHART_INDEX)[VALIDATION_TRACE_INDEX]["y"]


def assert_metrics_match_fit(user, fit):
    r2 = fit.scores.r2
    values = [fit.typical_miss, r2["cross-validation"], r2["training"]]
    expected = [format_number(value) for value in values]
    assert list(user.get_metrics().values()) == expected


def assert_line_matches(user, intercept, slope):
    line = user.get_traces()[-1]
    assert_allclose(line["y"], intercept + slope * np.array(line["x"]))


def assert_path_chart_matches_fit(user, fit, chart_index):
    trace_by_term = {trace["name"]: trace for trace in user.get_traces(chart_index)}
    for term, coefficients in fit.path.items():
        trace = trace_by_term[term]
        assert_allclose(trace["y"], coefficients[trace["x"]], atol=1e-9)


def test_deep_link_on_new_server_renders_page_and_navigation(browser):
    with run_server() as (url, _), BrowserUser(browser, url) as user:
        user.load_url("lasso?sample=penguins")
        assert "predicts body_mass_g" in user.get_text()
        user.open_page("Start")
        assert "Which method?" in user.get_text()


@pytest.mark.parametrize("file_name", ["ex0.txt", "abalone.txt"])
def test_metrics_and_charts_match_api_on_every_method_page(user, shared, file_name):
    path = shared / "reference/book" / file_name
    frame = lrdash.read_table(path).frame
    user.load_url()
    user.upload_file(path)
    for method_name, method_class in METHODS.items():
        fit = lrdash.fit(frame, frame.columns[-1], method_class())
        user.open_page(method_class.title)
        assert_metrics_match_fit(user, fit)
        if method_name == "ols" and file_name == "ex0.txt":
            # These are the textbook's coefficients.
            assert "column 3 = 3.008 + 1.695 · column 2" in user.get_text()
            assert_line_matches(user, intercept=3.00774324, slope=1.69532264)
        elif method_name == "ols":
            # With several predictors, the chart is an added-variable plot.
            slope = fit.coefficients.loc["column 8", "estimate"]
            assert_line_matches(user, intercept=0, slope=slope)
        elif method_name == "lwlr":
            curves = [trace for trace in user.get_traces() if trace["name"].startswith("k = ")]
            assert len(curves) == 3
            assert_allclose(get_validation_curve(user), np.sqrt(fit.cv.mse))
        else:
            chart_index = 1 if method_name == "gradient_descent" else 0
            assert_path_chart_matches_fit(user, fit, chart_index)


def test_textbook_settings_give_published_coefficients_and_reproducible_link(user, browser):
    user.load_url("stagewise?sample=abalone")
    user.click_button("Textbook settings")
    actual = [trace["y"][-1] for trace in user.get_traces()]
    expected = [0.043, -0.011, 0.12, 0.022, 2.023, -0.963, -0.105, 0.187]
    assert_allclose(actual, expected, atol=1e-12)

    user.move_slider("Steps", "ArrowLeft")
    with BrowserUser(browser, user.base_url) as other_user:
        other_user.load_url(user.page.url.removeprefix(f"{user.base_url}/"))
        assert other_user.get_text() == user.get_text()
        assert other_user.get_control_values() == user.get_control_values()
        assert other_user.get_traces() == user.get_traces()


def test_penalty_slider_changes_model_and_persists_across_pages(user):
    user.load_url("ridge")
    initial_text = user.get_text()
    user.move_slider("Penalty")
    changed_text = user.get_text()
    assert changed_text != initial_text

    user.open_page("LARS")
    user.open_page("Ridge")
    assert user.get_text() == changed_text

    user.click_button("Minimum")
    assert user.get_text() == initial_text
    user.open_page("Compare")
    assert user.page.get_by_role("combobox", name="folds").input_value() == "10"


def test_animation_plays_without_sending_websocket_messages(user):
    sent_frames = []

    def record_frame(frame):
        sent_frames.append(frame)

    user.page.on("websocket", lambda websocket: websocket.on("framesent", record_frame))
    user.load_url("lars?lars.steps=0&view=How it works")
    assert "bmi enters first" in user.get_text()
    assert sent_frames, "the listener did not record the initial run"

    sent_frames.clear()
    play_button = user.page.locator(".updatemenu-button").first
    play_button.click()
    user.page.get_by_text("Step 2: bp enters next").wait_for()
    assert not sent_frames


def test_every_shared_file_uploads_and_fits_with_default_settings(user, shared):
    directory = shared / "files"
    expected_by_file = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    user.load_url("ridge")
    for file_name, expected in expected_by_file.items():
        user.upload_file(directory / file_name)
        assert f"{expected['rows']:,} rows" in user.get_text(), file_name
        assert len(get_validation_curve(user)) == 100, file_name
