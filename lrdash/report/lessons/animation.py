"""Animated figures. The browser plays them, so a frame needs no Streamlit rerun."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go

from lrdash.report import style
from lrdash.report.style import GREY, Axis, Trace
from lrdash.utils.arrays import Array, Indices

ANIMATION_HEIGHT = 490
CONTROLS_OFFSET = 58  # pixels from the plot area down to the buttons and the slider


@dataclass(frozen=True)
class Frame:
    """One frame of an animation.

    slider_label: the text at this frame's position on the slider.
    headline, detail: the two lines of the caption, each short enough for a phone's screen.
    traces: the animated traces. Every frame must have the same number.
    layout: layout entries, such as axes, that replace the figure's in this frame.
    """

    slider_label: str
    headline: str
    detail: str
    traces: Sequence[Trace]
    layout: Mapping[str, Any] = field(default_factory=dict)


def make_animation(
    static_traces: Sequence[Trace],
    frames: Sequence[Frame],
    x_axis: str | Axis,
    y_axis: str | Axis,
    start_index: int = 0,
    frame_duration_ms: int = 150,
    **layout: Any,
) -> go.Figure:
    """Return a figure with play and pause buttons and a slider over `frames`.

    static_traces: the traces that every frame shows beneath its own. No trace may set `zorder`,
        since Plotly then hides the static ones during playback.
    x_axis, y_axis: an axis, or the title of a default axis.
    start_index: the index of the frame that is shown initially.
    layout: entries that replace those of the default layout.
    """
    start_frame = frames[start_index]
    static_count = len(static_traces)
    animated_indices = list(range(static_count, static_count + len(frames[0].traces)))
    plotly_frames = [
        {
            "name": str(index),
            "data": list(frame.traces),
            "traces": animated_indices,
            "layout": {"annotations": [_make_caption(frame)], **frame.layout},
        }
        for index, frame in enumerate(frames)
    ]
    defaults: dict[str, Any] = {
        "updatemenus": [_make_playback_buttons(frame_duration_ms)],
        "sliders": [_make_slider(frames, start_index)],
        "annotations": [_make_caption(start_frame)],
        "margin": style.make_margin(top=48),
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "height": ANIMATION_HEIGHT,
    }
    layout = defaults | layout | dict(start_frame.layout)
    traces = [*static_traces, *start_frame.traces]
    return style.make_figure(traces, "", x_axis, y_axis, frames=plotly_frames, **layout)


def _make_caption(frame: Frame) -> dict[str, Any]:
    return {
        "x": 0,
        "y": 1,
        "xref": "paper",
        "yref": "paper",
        "xanchor": "left",
        "yanchor": "bottom",
        "text": f"<b>{frame.headline}</b><br>{frame.detail}",
        "showarrow": False,
        "align": "left",
        "yshift": 4,
        "font": {"size": 13},
    }


def _make_animate_control(
    label: str, frame_names: Sequence[str | None] | None, duration_ms: int = 0, **options: Any
) -> dict[str, Any]:
    """Return a button or slider step that calls `Plotly.animate`.

    frame_names: the frames to play. None plays all of them, and [None] stops playback.
    """
    defaults = {
        "frame": {"duration": duration_ms, "redraw": True},
        "transition": {"duration": 0},
        "mode": "immediate",
    }
    return {"label": label, "method": "animate", "args": [frame_names, defaults | options]}


def _make_playback_buttons(frame_duration_ms: int) -> dict[str, Any]:
    return {
        "y": 0,
        "yanchor": "top",
        "type": "buttons",
        "direction": "left",
        "buttons": [
            _make_animate_control("▶ Play", None, frame_duration_ms, fromcurrent=True),
            _make_animate_control("Pause", [None]),
        ],
        "x": 0,
        "xanchor": "left",
        "pad": {"t": CONTROLS_OFFSET},
        "showactive": False,
        "bgcolor": "#E8EBEF",
        "font": {"color": "#1B1F24"},
    }


def _make_slider(frames: Sequence[Frame], start_index: int) -> dict[str, Any]:
    return {
        "y": 0,
        "yanchor": "top",
        "steps": [
            _make_animate_control(frame.slider_label, [str(index)])
            for index, frame in enumerate(frames)
        ],
        "active": start_index,
        "x": 0,
        "len": 1,
        "pad": {"t": CONTROLS_OFFSET, "l": 150},  # the buttons are on the left
        "currentvalue": {"visible": False},
        "tickcolor": GREY,
        "bgcolor": GREY,
        "font": {"size": 11},
    }


def include_index(indices: Indices, required_index: int) -> tuple[Indices, int]:
    """Return the sorted union of `indices` and `required_index`, and the latter's position."""
    union = np.union1d(indices, [required_index])
    return union, int(np.searchsorted(union, required_index))


def compute_axis_range(*values: Any, padding: float = 0.08) -> list[float]:
    """Return a fixed axis range, which keeps Plotly from rescaling during playback.

    values: scalars or arrays that the range must include.
    padding: the fraction of their span to add at each end.
    """
    all_values: Array = np.concatenate([np.ravel(array) for array in values])
    low, high = float(np.nanmin(all_values)), float(np.nanmax(all_values))
    extension = padding * (high - low)
    if extension == 0:
        extension = abs(high) or 1
    return [low - extension, high + extension]
