"""The Compare page: all methods on the same folds, and the saved models side by side."""

from lrdash.ui import shell
from lrdash.ui.components import widgets
from lrdash.ui.views.compare import methods, model_table_tab

TAB_LABELS = {"methods": "Methods", "kept": "Kept models"}

workspace = shell.open_page()
shell.render_heading(
    workspace, "Compare", "Every method on the same folds, or your kept models side by side."
)
tab_id, tab_container = widgets.render_tabs(workspace.view["compare_tab"], TAB_LABELS)
with tab_container:
    if tab_id == "kept":
        model_table_tab.render_model_table_tab(workspace)
    else:
        methods.render_method_comparison(workspace)
