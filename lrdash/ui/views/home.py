"""The start page: the answer for the data in view, and a guide to choosing a method."""

from functools import partial

import streamlit as st

from lrdash.data.detection.defaults import list_named_targets
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.components.navigation import list_methods_with_pages
from lrdash.ui.state import session_store
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views import answer

MAX_OFFERED_TARGETS = 4
PRIVACY_NOTICE = (
    "Your file goes to the computer that runs this app. It is held in memory only, and shown to "
    f"nobody else. This tab can come back to it for {session_store.RETENTION_MINUTES} minutes "
    "after you leave. Remove takes it away at once, and Save keeps it with your models in one file."
)


def render_upload_prompt(expired_message: str | None) -> None:
    """Render the instructions that replace every page until a file is provided.

    expired_message: explains why the tab's previous file is no longer available, if it had one.
    """
    if expired_message:
        st.warning(escape_markdown(expired_message), title="Your data is no longer on the server")
    st.title("Bring your own data", anchor=False)
    st.markdown(
        "Drop a file in the sidebar, or paste cells there: one row per case, one column per "
        "variable. CSV and other text, Excel, OpenDocument, Parquet, SPSS, Stata and SAS all work "
        "as they are, with or without a header. So does a file saved from lrdash."
    )
    st.caption(PRIVACY_NOTICE)


def render_home(workspace: Workspace) -> None:
    """Render what follows the heading of the start page."""
    _render_other_targets(workspace)
    answer.render_answer(workspace)
    _render_method_guide()


def render_upload_invitation(workspace: Workspace) -> None:
    """Say that the data is a sample, and offer to switch the source to an upload."""
    with st.container(horizontal=True, vertical_alignment="center"):
        description = escape_markdown(workspace.dataset.table.notes[0])
        st.markdown(f"**This is a sample.** {description}", width="stretch")
        widgets.render_button(
            "Use your own file",
            partial(workspace.tab.app_state.set, "source", "upload"),
            type="primary",
            icon=":material/upload:",
        )


def _render_other_targets(workspace: Workspace) -> None:
    """Ask about the default target if other columns are named like a target too."""
    if workspace.settings.design.target:
        return
    names = workspace.call_on_columns(list_named_targets)[:MAX_OFFERED_TARGETS]
    if len(names) < 2 or workspace.target not in names:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("Which do you want to predict?")
        for name in names:
            set_target = partial(workspace.update_design, target=name)
            widgets.render_button(escape_markdown(name), set_target, key_prefix="target")


def _render_method_guide() -> None:
    st.subheader("Which method?", anchor=False)
    for method_class in list_methods_with_pages():
        _render_page_link(
            f"pages/{method_class.name}.py", method_class.title, method_class.use_case
        )
    _render_page_link("pages/compare.py", "Compare", "Not sure? Try all eight on the same rows.")


def _render_page_link(script_path: str, title: str, description: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.page_link(script_path, label=f"**:primary[{title}]**", width=135)
        st.markdown(description)
