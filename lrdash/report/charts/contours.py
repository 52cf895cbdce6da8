"""The contour plot of a model's predictions around its best settings."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.colors import get_colorscale

from lrdash.analysis.inspection.optimum import Optimum
from lrdash.report import style


def plot_contours(optimum: Optimum, indices: Sequence[int]) -> go.Figure:
    """Plot the predictions over the two continuous inputs at `indices`, and mark the optimum."""
    space = optimum.space
    coordinates, predicted = optimum.predict_grid(indices)
    axes = []
    for index in indices:
        values = space.decode_input(index, np.append(coordinates, optimum.point[index]))
        is_date = space.design.input_encoders[space.names[index]].kind == "date"
        axes.append(style.format_dates(values) if is_date else values.tolist())
    x, y = axes
    contours = {
        "type": "contour",
        "x": x[:-1],
        "y": y[:-1],
        "z": predicted,
        "colorscale": get_colorscale("Viridis"),
        "contours": {"showlabels": True, "labelfont": {"color": "white"}},
        "showscale": False,
        "hovertemplate": "%{x}, %{y}: %{z:.4g}<extra></extra>",
    }
    marker = {
        "type": "scatter",
        "mode": "markers",
        "x": x[-1:],
        "y": y[-1:],
        "marker": {
            "symbol": "star",
            "size": 16,
            "color": style.RED,
            "line": {"color": "white", "width": 1},
        },
        "cliponaxis": False,
        "hovertemplate": "Best settings<extra></extra>",
    }
    x_axis, y_axis = (
        style.make_axis(style.escape_plotly(space.names[index]), range=[values[0], values[-2]])
        for index, values in zip(indices, axes, strict=True)
    )
    title = f"Predicted {style.escape_plotly(space.design.target.name)}"
    subtitle = "The other inputs are at their best settings" if len(space.names) > 2 else ""
    return style.make_figure([contours, marker], title, x_axis, y_axis, subtitle, showlegend=False)
