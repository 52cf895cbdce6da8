"""The points and labels of path charts and lessons, and the syntax of the LaTeX export."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lrdash
from lrdash.analysis.fit import get_fitted_model
from lrdash.data import samples
from lrdash.report import style
from lrdash.report.charts.paths import plot_validation_curve
from lrdash.report.exports.table_formats import to_latex
from lrdash.report.lessons.steps import plot_lars_correlations
from lrdash.report.text_table import SectionedTable
from tests.common import make_regression_frame, predict_values
from tests.ui.app import AppDriver


def test_penalty_above_the_path_keeps_the_point_where_the_path_starts():
    frame = make_regression_frame()
    start = lrdash.fit(frame, "y", lrdash.Lasso()).path.index[0]
    path = lrdash.fit(frame, "y", lrdash.Lasso(50 * start)).path
    assert_allclose(path.index[:2], [50 * start, start])
    assert not path.iloc[:2].to_numpy().any()


def test_least_error_marker_is_a_click_target_with_no_close_neighbour():
    fit = lrdash.fit(samples.load("diabetes"), "progression", lrdash.Lasso())
    figure = plot_validation_curve(get_fitted_model(fit))
    (targets,) = (trace for trace in figure.data if trace.meta == style.TUNING_VALUES_ROLE)
    nearest, second = np.sort(np.abs(np.log(np.array(targets.x) / fit.knob)))[:2]
    assert nearest == 0
    assert second > 0.03 * np.ptp(np.log(targets.x))


@pytest.mark.parametrize("keep", [[], ["x1"]])
def test_lars_lesson_plots_correlations_with_each_step_residual(keep):
    frame = make_regression_frame()
    fit = lrdash.fit(frame, "y", lrdash.LARS(), keep=keep)
    frames = plot_lars_correlations(get_fitted_model(fit)).frames
    assert len(frames) > 3
    for step, animation_frame in enumerate(frames):
        residuals = frame.y - predict_values(fit.at(step), frame)
        expected = frame.drop(columns="y").corrwith(residuals).abs().sort_values()
        assert_allclose(np.sort(animation_frame.data[0].x), expected, atol=1e-9)
    assert ("kept terms" in frames[0].layout.annotations[0].text) == bool(keep)


def test_lasso_lesson_does_not_open_on_a_collinear_pair():
    frame = make_regression_frame(term_count=2)
    frame = frame.assign(copy1=2 * frame.x1, copy2=-frame.x2)
    app = AppDriver("lasso").upload_frame("a.csv", frame).open_tab("view", "lesson")
    assert not app.get_errors()
    assert len(app.find_widget("selectbox", "and").options) == 2


def test_latex_table_compiles_with_any_characters(compile_latex):
    ascii_and_latin = "".join(map(chr, range(32, 0x180)))
    greek = "".join(map(chr, range(0x391, 0x3CA)))
    rows = [
        [text, "1"] for text in (ascii_and_latin, greek, "≥ ≤ − ² ₂ € … ‰ ’", "年龄 Возраст 🙂")
    ]
    latex = to_latex(SectionedTable([rows], "p ≤ α"))
    process = compile_latex(latex)
    assert process.returncode == 0, process.stdout[-600:]
    assert r"p $\leq$ $\alpha$" in latex
