"""The questions that a file's reading leaves open, each with its alternatives."""

from functools import partial

import pandas as pd
import streamlit as st

from lrdash.readers.table import Doubt, Table
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.study import Study
from lrdash.utils.formatting import format_list

MAX_VISIBLE_DOUBTS = 3


def render_doubts(source: DataSource, table: Table) -> None:
    """Render a warning for each ambiguity in the file, until the user accepts or overrides it."""
    accepted_keys = source.study.settings.accepted_doubts
    alternatives_by_message: dict[str, list[Doubt]] = {}
    for doubt in table.doubts:
        if (doubt.column or doubt.message) not in accepted_keys:
            alternatives_by_message.setdefault(doubt.message, []).append(doubt)
    for alternatives in list(alternatives_by_message.values())[:MAX_VISIBLE_DOUBTS]:
        _render_question(source, alternatives)


def _render_question(source: DataSource, alternatives: list[Doubt]) -> None:
    first_doubt = alternatives[0]
    message = first_doubt.message
    column_names = first_doubt.columns
    if len(column_names) > 1:
        message += f" The same goes for {format_list(column_names[1:], 4)}."
    key_prefix = source.study.id + message
    offers = [doubt for doubt in alternatives if doubt.offer and source.rereadable_file]
    has_previews = any(doubt.preview for doubt in offers)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(escape_markdown(message), icon=":material/help:")
        with (
            st.popover("See the others")
            if has_previews
            else st.container(horizontal=True, width="content")
        ):
            for doubt in offers:
                apply_alternative = partial(_apply_alternative, source.study, doubt)
                widgets.render_button(escape_markdown(doubt.offer), apply_alternative, key_prefix)
                if doubt.preview:
                    _render_preview(doubt)
        accept_doubt = partial(source.study.accept_doubts, column_names or [first_doubt.message])
        widgets.render_button("Keep" if column_names else "That is fine", accept_doubt, key_prefix)


def _render_preview(doubt: Doubt) -> None:
    names, *rows = doubt.preview
    frame = pd.DataFrame(rows, dtype="str")
    config = {str(index): name or " " for index, name in enumerate(names)}
    st.dataframe(
        frame.rename(columns=str), column_config=config, hide_index=True, row_height=24, width=480
    )


def _apply_alternative(study: Study, doubt: Doubt) -> None:
    overrides = dict(doubt.overrides)
    if "types" in overrides:
        overrides["types"] = study.settings.reading.get("types", {}) | overrides["types"]
    study.update_reading(overrides)
