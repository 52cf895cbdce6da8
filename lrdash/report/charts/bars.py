"""Horizontal bar charts and dot plots, with one row per term or per method."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection.importance import ImportanceRanking
from lrdash.analysis.model_selection.comparison import BASELINE_NAME, Comparison
from lrdash.analysis.validation.scores import CVScore
from lrdash.report import style
from lrdash.report.charts.paths import format_coefficient_title
from lrdash.report.style import AMBER, BLUE, GREEN, GREY, Axis, Trace, escape_plotly
from lrdash.utils.arrays import Array

MAX_BARS = 20
MAX_IMPORTANCE_BARS = 10
MAX_LINEAR_RMSE_RATIO = 3  # an RMSE above this multiple of the baseline's needs a log axis


def make_bar_trace(values: Array, colours: Sequence[str]) -> Trace:
    """Return horizontal bars at the y positions 0, 1, ..."""
    return {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": np.arange(len(values)),
        "marker": {"color": colours},
        "hoverinfo": "x",
        "showlegend": False,
    }


def _make_error_bars(half_widths: Any) -> dict[str, Any]:
    return {"array": half_widths, "color": GREY, "thickness": 1.5, "width": 3}


def _make_labelled_figure(
    traces: list[Trace],
    labels: Sequence[str],
    title: str,
    x_axis: str | Axis,
    subtitle: str = "",
    **layout: Any,
) -> go.Figure:
    """Return a figure with one row for each of the unescaped `labels`, from the top."""
    y_axis = style.make_label_axis(style.make_labels(labels, 30))
    layout.setdefault("height", max(260, 150 + 24 * len(labels)))
    return style.make_figure(traces, title, x_axis, y_axis, subtitle, **layout)


def plot_coefficients(model: LinearModel) -> go.Figure:
    """Plot the largest scaled coefficients, with 95% intervals if the model has them.

    The intercept is omitted.
    """
    design = model.design
    retained_terms = model.fitted_path.retained_terms
    table = model.coefficients.iloc[1:] if design.spec.intercept else model.coefficients
    coefficients = table["scaled"].to_numpy()

    candidates = np.arange(len(retained_terms))
    term_count = len(candidates)
    if term_count > MAX_BARS:
        candidates = candidates[coefficients[candidates] != 0]
    descending_order = np.argsort(-np.abs(coefficients[candidates]), kind="stable")
    plotted = np.sort(candidates[descending_order[:MAX_BARS]])

    term_colours = style.assign_term_colours(design)
    colours = [term_colours[term] for term in retained_terms[plotted]]
    markers = style.make_markers(
        coefficients[plotted], np.arange(len(plotted)), colours, size=10, hoverinfo="x"
    )
    title = "Coefficients"
    if model.inference and model.inference.residual_df:
        half_widths = (table["upper"] - table["estimate"]).to_numpy()
        scaled_half_widths = half_widths * model.fitted_path.scaling.divisor[retained_terms]
        markers["error_x"] = _make_error_bars(scaled_half_widths[plotted])
        title = "Coefficients with 95% intervals"
    return _make_labelled_figure(
        [markers],
        list(table.index[plotted]),
        title,
        format_coefficient_title(model),
        _describe_omitted_terms(len(plotted), len(candidates), term_count - len(candidates)),
        shapes=[style.make_vertical_line(0)],
    )


def plot_importance(ranking: ImportanceRanking) -> go.Figure:
    """Plot the percentage by which the error grows without each of the leading predictors."""
    names = [name for name in ranking.names if name in ranking.rmse_increase][:MAX_IMPORTANCE_BARS]
    percentages = 100 * np.array([ranking.rmse_increase[name] for name in names]).clip(0)
    is_truncated = len(names) < len(ranking.names)
    return _make_labelled_figure(
        [make_bar_trace(percentages, [BLUE] * len(names))],
        names,
        "",
        style.make_axis("rise in RMSE without it (%)", rangemode="tozero"),
        f"The top {len(names)} of {len(ranking.names):,} predictors" if is_truncated else "",
        height=300,
        margin=style.make_margin(34 if is_truncated else 8),
    )


def _describe_omitted_terms(plotted_count: int, candidate_count: int, zero_count: int) -> str:
    """Return the subtitle. `zero_count` terms were excluded from the candidates for being zero."""
    is_truncated = plotted_count < candidate_count
    if not is_truncated and not zero_count:
        return ""
    subtitle = f"The {plotted_count}"
    if is_truncated:
        subtitle += f" largest of {candidate_count:,}"
    if zero_count:
        subtitle += f" in the model; {zero_count:,} {'is' if zero_count == 1 else 'are'} at zero"
    return subtitle


def plot_comparison(comparison: Comparison) -> go.Figure:
    """Plot the cross-validated RMSE of each method and of the baseline, best first."""
    baseline = comparison.baseline
    scores = {**comparison.cv_scores, BASELINE_NAME: baseline}
    ranked_scores = dict(sorted(scores.items(), key=lambda item: item[1].mse))
    traces = _make_cv_markers(comparison, ranked_scores)
    if baseline.test_mse is not None:
        test_rmse = [(score.test_mse or 0) ** 0.5 for score in ranked_scores.values()]
        positions = np.arange(len(test_rmse))
        traces.append(
            style.make_markers(
                test_rmse,
                positions,
                AMBER,
                "held-out rows",
                size=9,
                symbol="diamond-open",
                hoverinfo="x+name",
            )
        )

    x_title = f"RMSE of {escape_plotly(comparison.design.target.name, 40)}"
    worst_rmse = max(score.rmse for score in comparison.cv_scores.values())
    if worst_rmse > MAX_LINEAR_RMSE_RATIO * baseline.rmse:
        rmse = np.array([score.rmse for score in ranked_scores.values()])
        x_axis = style.make_log_axis(x_title, rmse)
    else:
        x_axis = style.make_axis(x_title)
    labels = [comparison.titles[name] for name in ranked_scores]
    title = "Cross-validated RMSE, ± 1 standard error"
    return _make_labelled_figure(traces, labels, title, x_axis, height=style.DEFAULT_HEIGHT)


def _make_cv_markers(comparison: Comparison, ranked_scores: Mapping[str, CVScore]) -> list[Trace]:
    """Return one trace each for the recommended method, those tied with it, and the others."""
    recommendation = comparison.recommendation
    ranked_names = list(ranked_scores)
    if recommendation.recommended:
        recommended_names = [recommendation.recommended]
        tied_names = [name for name in recommendation.tied if name not in recommended_names]
        other_names = [name for name in ranked_names if name not in recommended_names + tied_names]
        groups = [
            ("recommended", GREEN, recommended_names),
            ("not significantly worse", BLUE, tied_names),
            ("worse", GREY, other_names),
        ]
    else:
        groups = [("no better than the mean", GREY, ranked_names)]

    traces = []
    for label, colour, names in groups:
        if names:
            rmse = [ranked_scores[name].rmse for name in names]
            ranks = [ranked_names.index(name) for name in names]
            error_bars = _make_error_bars([ranked_scores[name].std_error for name in names])
            traces.append(
                style.make_markers(rmse, ranks, colour, label, error_x=error_bars, hoverinfo="x")
            )
    return traces


def plot_selection_frequencies(model: FittedModel, frequencies: Array) -> go.Figure:
    """Plot the most frequently selected terms.

    frequencies: (terms,) the fraction of half-samples in which each term is selected.
    """
    design = model.design
    plotted = np.argsort(-frequencies, kind="stable")[:MAX_BARS]
    if len(frequencies) > MAX_BARS:
        plotted = plotted[frequencies[plotted] > 0]
    term_colours = style.assign_term_colours(design)
    bars = make_bar_trace(frequencies[plotted], [term_colours[term] for term in plotted])
    x_axis = style.make_axis(
        "share of half-samples that select the term",
        range=[0, 1],
        tickformat=".0%",
        hoverformat=".0%",
    )
    subtitle = ""
    if len(plotted) < len(frequencies):
        subtitle = f"The {len(plotted)} most selected of {len(frequencies):,}"
    labels = [design.term_names[term] for term in plotted]
    title = f"{model.method.title}: how often each term is selected"
    return _make_labelled_figure([bars], labels, title, x_axis, subtitle)
