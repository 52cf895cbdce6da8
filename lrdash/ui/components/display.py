"""Rendering of text, tables and charts, any of which can contain text from the user's data."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from lrdash.report.tables import HEADINGS, choose_number_formats, format_p_values
from lrdash.utils.formatting import abbreviate_common_prefixes

MAX_ROW_LABEL_LENGTH = 36  # longer labels that share a prefix are abbreviated
MAX_VISIBLE_ROWS = 10  # of a table of automatic height
MAX_AUTOMATIC_NUMBER_LENGTH = 7  # characters
CHARACTER_PIXELS = 8
CELL_PADDING_PIXELS = 24  # includes a minus sign

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>$~|#&{}]|^[-+]|(?<=\d)[.)](?= )")
# Streamlit converts these sequences to emoji, icons, arrows and links after it has processed
# backslash escapes, so they are broken up with an invisible character instead.
_AUTO_CONVERTED_SYNTAX = re.compile(r"(:(?=\S)|@|(?i:www)(?=\.)|[-<>~](?=[->=]))")
_WORD_JOINER = "\u2060"


def escape_markdown(text: object) -> str:
    """Return `text` as one line that displays literally in a label, alert, caption or heading."""
    line = " ".join(str(text).split())
    line = _AUTO_CONVERTED_SYNTAX.sub(rf"\1{_WORD_JOINER}", line)
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)


def render_bullets(items: Sequence[str]) -> None:
    """Render plain-text `items` as a bulleted list."""
    st.markdown("\n".join(f"- {escape_markdown(item)}" for item in items))


def render_table(
    frame: pd.DataFrame,
    headings: Mapping[str, str] = HEADINGS,
    column_config: Mapping[str, Any] | None = None,
    **dataframe_options: Any,
) -> None:
    """Render a table of results, to four significant digits or as many as its intervals need.

    headings: the heading of each float column, by name. A table that contains the user's columns
        passes its own, so that a column that happens to be named "p_value" is not reformatted.
    column_config: overrides of the generated column configuration.
    dataframe_options: passed on to `st.dataframe`.
    """
    has_p_values = headings is HEADINGS and "p_value" in frame
    if has_p_values:
        frame = format_p_values(frame)
    abbreviations = abbreviate_common_prefixes(frame.index, MAX_ROW_LABEL_LENGTH)
    if abbreviations:
        frame = frame.rename(index=abbreviations)
    formats = choose_number_formats(frame)
    config = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "f":
            decimals, digits = formats[name]
            heading = headings.get(name)
            number_format = f".{digits}g" if decimals is None else f".{decimals}f"
            width = _choose_column_width(frame[name], number_format, heading or str(name))
            config[name] = st.column_config.NumberColumn(
                heading, width=width, format=f"%,{number_format}"
            )
    if has_p_values:
        config["p_value"] = st.column_config.TextColumn(headings["p_value"], alignment="right")
    if frame.index.dtype == "str" and len(frame):
        # The automatic width comes from a sample of the labels, and can cut off a longer one.
        label_length = max(frame.index.str.len().max(), len(str(frame.index.name or "")))
        width = CELL_PADDING_PIXELS + CHARACTER_PIXELS * min(label_length, MAX_ROW_LABEL_LENGTH)
        config["_index"] = st.column_config.Column(width=int(width))
    config.update(column_config or {})
    st.dataframe(frame, column_config=config, placeholder="", **dataframe_options)
    if dataframe_options.get("height", "auto") == "auto" and len(frame) > MAX_VISIBLE_ROWS:
        st.caption(f"Scroll the table to see all {len(frame):,} rows.")


def _choose_column_width(values: pd.Series, number_format: str, heading: str) -> int | None:
    """Return a width in pixels for a column of long numbers, or None for the automatic one.

    The browser keeps an automatic width when the numbers change, and would cut off longer ones.
    """
    magnitudes = values.abs()
    smallest = magnitudes[magnitudes > 0].min()
    lengths = [len(f"{value:,{number_format}}") for value in (smallest, magnitudes.max())]
    if max(lengths) <= MAX_AUTOMATIC_NUMBER_LENGTH:
        return None
    character_count = min(max(*lengths, len(heading)), MAX_ROW_LABEL_LENGTH)
    return CELL_PADDING_PIXELS + CHARACTER_PIXELS * character_count


def render_chart(figure: go.Figure, **chart_options: Any) -> Any:
    """Render `figure`, and return the result of `st.plotly_chart`, which holds any selection."""
    return st.plotly_chart(figure, config={"displaylogo": False}, **chart_options)


def render_chart_grid(
    figures: list[go.Figure],
    column_count: int = 2,
    render_figure: Callable[[go.Figure], object] = render_chart,
) -> None:
    """Render `figures` in rows of `column_count`.

    If there are too few figures for one row, they share its full width.
    """
    for start in range(0, len(figures), column_count):
        row_figures = figures[start : start + column_count]
        columns = st.columns(min(column_count, len(figures)))
        for column, figure in zip(columns, row_figures, strict=False):
            with column:
                render_figure(figure)
