"""Links to other pages, and the title row of a page."""

import streamlit as st

from lrdash.methods.base import Method
from lrdash.methods.registry import METHODS
from lrdash.ui.components import undo
from lrdash.ui.state.workspace import Workspace


def list_methods_with_pages() -> list[type[Method]]:
    return [method_class for method_class in METHODS.values() if method_class.has_page]


def render_method_link(method_name: str) -> None:
    label = f"Go to {METHODS[method_name].title}"
    st.page_link(f"pages/{method_name}.py", label=label, icon=":material/arrow_forward:")


def open_predict_page(workspace: Workspace, model_id: str) -> None:
    """Switch to the Predict page. `model_id` is the stored value of its model selector."""
    workspace.view.set("predict_with", model_id)
    st.switch_page("pages/predict.py")


def render_title_row(workspace: Workspace, title: str, subtitle: str) -> None:
    """Render the page's title and Markdown subtitle, with the Undo and Redo buttons."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title(title, anchor=False, width="content")
        st.markdown(subtitle, width="stretch")
        undo.render_undo_buttons(workspace.study)
