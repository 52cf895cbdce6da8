"""The frame around every page: navigation, the sidebar, progress and error handling."""

import logging
import traceback
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial

import streamlit as st

from lrdash.analysis.validation.validated_path import UnderdeterminedError
from lrdash.data.design.matrix import Design
from lrdash.methods.base import Method
from lrdash.report import summaries
from lrdash.ui.components import downloads, jobs, navigation, predictor_selector, undo, widgets
from lrdash.ui.components.display import escape_markdown, render_bullets
from lrdash.ui.runtime import memory_budget, process_memory, streamlit_patches
from lrdash.ui.sources import datasets, file_import, links, saved_files, study_format, table_opening
from lrdash.ui.state import session_store
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.state.tab_state import TabState, current_tab
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views import home
from lrdash.ui.views.compare import saved_models
from lrdash.ui.views.data import doubts, import_report, structure
from lrdash.utils.errors import DataError, TooFewRowsError, UserFacingError
from lrdash.utils.formatting import format_count
from lrdash.utils.threads import single_threaded_blas

INTERNAL_ERROR_MESSAGE = "lrdash ran into a fault of its own."
# The status line is highlighted if a design uses less than this fraction of the rows.
MIN_USED_ROW_FRACTION = 0.75

_current_workspace: ContextVar[Workspace | None] = ContextVar("workspace", default=None)

# The spacing is tighter than Streamlit's, so that a page's controls and chart fit a laptop screen.
# Captions are darker, for contrast.
# Toasts move to the bottom, where they do not cover Undo and Redo. The container with the key "tab"
# holds the invisible components. Progress floats, so that it moves no button under the pointer.
_STYLE = """<style>
[data-testid="stSidebarHeader"] { height: 2.25rem; margin-bottom: 0 }
[data-testid="stSidebarUserContent"] [data-testid="stVerticalBlock"] { gap: 0.7rem }
[data-testid="stMainBlockContainer"] { padding-left: 2rem; padding-right: 2rem }
[data-testid="stMainBlockContainer"] [data-testid="stVerticalBlock"] { gap: 0.7rem }
[data-testid="stMainBlockContainer"] [data-testid="stHorizontalBlock"] { row-gap: 0.4rem }
[data-testid="stCaptionContainer"] { opacity: 0.9 }
[data-testid="stToastContainer"] { top: auto; bottom: 1rem }
.st-key-views [role="tabpanel"] { padding: 0 }
div:has(> .st-key-tab), div:has(> .st-key-progress) { display: none }
div:has(> .st-key-progress [data-testid="stProgress"]) {
  display: flex; position: fixed; z-index: 999; bottom: 1rem; width: min(28rem, 90vw);
  padding: 0.7rem 1rem; border-radius: 0.5rem; background: Canvas; box-shadow: 0 2px 12px #0005 }
[data-testid="stMultiSelect"] [data-tag] { max-width: 100%; height: auto; min-height: 1.75rem }
[data-testid="stMultiSelect"] [data-tag] > span {
  max-width: none; white-space: normal; overflow-wrap: anywhere }
@media (max-width: 640px) {
  [data-testid="stMainBlockContainer"] { padding-inline: 1rem }
  .modebar-container { display: none } }
</style>"""


@cache
def _initialize_process() -> None:
    streamlit_patches.apply_patches()
    memory_budget.register_evictor(session_store.evict_session)
    memory_budget.register_evictor(streamlit_patches.evict_download)
    process_memory.configure_allocator()
    process_memory.freeze_imported_objects()


def run() -> None:
    """Render the page that the URL selects, with the navigation and the sidebar."""
    try:
        _initialize_process()
    except streamlit_patches.IncompatibleStreamlitError as error:
        st.error(escape_markdown(error))
        return
    try:
        # With a copied context, this thread keeps no reference to the user's data after the run.
        copy_context().run(_render_app)
    except Exception as error:
        # The message could quote the user's data, so log only the type and the stack trace.
        stack_trace = "".join(traceback.format_tb(error.__traceback__))
        logging.getLogger("lrdash").error("%s\n%s", type(error).__name__, stack_trace)
        st.error(
            f"{INTERNAL_ERROR_MESSAGE} Your data and settings are kept: try another control or "
            "page."
        )


@single_threaded_blas
def _render_app() -> None:
    page = _render_navigation()
    st.set_page_config(page_title=f"{page.title} · lrdash", page_icon="📈", layout="wide")
    st.html(_STYLE)
    storage_container = st.container(key="tab")
    with storage_container:
        tab = session_store.resume_tab(study_format.restore_snapshot)
    if tab is None:
        return
    current_tab.set(tab)
    _apply_user_input(tab, page.url_path)
    previous_method_page = tab.last_method_page
    tab.last_method_page = ""

    with st.sidebar:
        source = datasets.render_source_selector()
        if source is None or source.file:
            links.write_link(tab, None)
        button_row = st.container(horizontal=True, vertical_alignment="center", gap="small")
    with jobs.run_job(tab) as job:
        file_import.import_pending_files(tab)
        notice_container = st.container()
        workspace = _open_workspace(tab, source) if source else None
        # Loading other data unbinds all buttons, so these are rendered only after it.
        with notice_container:
            file_import.render_notice(tab)
            if workspace and workspace.dataset.source.file and tab.summary_page == tab.page:
                import_report.render_import_summary(workspace)
        with button_row:
            saved_files.render_study_buttons(tab, source, workspace)
            file_import.render_previous_file_button(tab)
        _show_toasts(tab)
        with storage_container:
            session_store.store_snapshot(study_format.make_snapshot(tab))
        if source is None:
            home.render_upload_prompt(tab.expired_message)
        elif workspace:
            if previous_method_page and tab.page == "predict":
                workspace.view.set("predict_with", previous_method_page)
            _render_page(page, workspace, job)
        with storage_container:
            downloads.send_downloads(tab, job)
    _finish_run(tab, workspace)


def _render_navigation() -> st.Page:
    """Render the menu, and return the selected page."""
    pages = [
        st.Page(_render_home_page, title="Start", url_path="start", default=True),
        st.Page("pages/data.py", title="Data"),
    ]
    for method in navigation.list_methods_with_pages():
        pages.append(st.Page(f"pages/{method.name}.py", title=method.title))
    pages.append(st.Page("pages/compare.py", title="Compare"))
    pages.append(st.Page("pages/predict.py", title="Predict"))
    return st.navigation(pages, position="top")


def _render_home_page() -> None:
    workspace = open_page()
    if not workspace.dataset.source.file:
        home.render_upload_invitation(workspace)
    render_heading(workspace, f"What predicts {escape_markdown(workspace.target)}?", "")
    home.render_home(workspace)


def _apply_user_input(tab: TabState, page_name: str) -> None:
    """Update `tab` from the widgets, the URL and the selected page."""
    tab.bindings.apply_changes(tab.toast_messages.append)
    downloads.collect_clicks(tab)
    links.read_link(tab)
    if page_name != tab.page:
        tab.summary_page = None
    tab.page = page_name
    datasets.update_default_sample(tab)


def _show_toasts(tab: TabState) -> None:
    while tab.toast_messages:
        st.toast(escape_markdown(tab.toast_messages[0]), duration="long")
        # `st.toast` can stop the run, so a message is removed only once it has been shown. Deleting
        # a slice is safe even if a concurrent run has emptied the list.
        del tab.toast_messages[:1]


def _open_workspace(tab: TabState, source: DataSource) -> Workspace | None:
    """Load `source` and render its variable selectors, or render the error and return None."""
    try:
        if tab.pending_link and source.sample:
            links.apply_link(tab, source, tab.pending_link)
        workspace = table_opening.open_workspace(tab, source)
        if source.sample and not links.is_url_current(tab):
            # Write it at once, or a reload would treat the stale URL as a link to follow.
            links.write_link(tab, workspace)
        with st.sidebar:
            predictor_selector.render_variable_selectors(workspace)
        return workspace
    except UserFacingError as error:
        _render_source_error(error, source)
        return None


def _render_source_error(error: UserFacingError, source: DataSource) -> None:
    """Render why `source` is unusable, with the controls that may fix it."""
    with st.container(horizontal_alignment="right"):
        undo.render_undo_buttons(source.study)
    st.error(
        escape_markdown(describe_error(error)),
        title=f"Cannot use {escape_markdown(source.title)} yet",
    )
    if isinstance(error, DataError):
        table = None
        with suppress(DataError):
            dataset = datasets.load_dataset(source, source.study.settings.reading)
            import_report.render_type_control(dataset)
            table = dataset.table
        import_report.render_import_report(source, table)


def _render_page(page: st.Page, workspace: Workspace, job: jobs.Job) -> None:
    _current_workspace.set(workspace)
    try:
        job_key = (
            page.url_path,
            workspace.study.id,
            workspace.settings.reading,
            workspace.design_spec,
        )
        with job.confirm_if_slow(job_key):
            page.run()
    except UserFacingError as error:
        _render_page_error(error, workspace, page.url_path)


def _render_page_error(error: UserFacingError, workspace: Workspace, page_name: str) -> None:
    """Render the error that stopped a page, with the buttons and links that may fix it."""
    message = escape_markdown(describe_error(error))
    if isinstance(error, UnderdeterminedError):
        st.info(message)
        with st.container(horizontal=True):
            navigation.render_method_link("ridge")
            navigation.render_method_link("lasso")
    else:
        st.error(message)
        spec = workspace.design_spec
        if spec.leave_out:
            restore_rows = partial(workspace.update_design, leave_out=())
            widgets.render_button("Put the rows back", restore_rows)
        if isinstance(error, TooFewRowsError) and (spec.where or spec.holdout_where):
            clear_conditions = partial(workspace.update_design, where=(), holdout_where=())
            widgets.render_button("Clear the filter and range", clear_conditions)
        if page_name != "data":
            st.page_link(
                "pages/data.py", label="Check the data and its terms", icon=":material/table:"
            )
    if page_name in workspace.settings.page_specs:
        reset_page = MethodPage(workspace, page_name).reset_settings
        widgets.render_button("Reset this page's controls", reset_page)


def _finish_run(tab: TabState, workspace: Workspace | None) -> None:
    """Do the housekeeping, which comes after the page so that it delays no chart."""
    if workspace:
        if file := workspace.dataset.source.file:
            file.compress_contents(workspace.dataset.table)
        else:
            links.write_link(tab, workspace)
    tab.bindings.finish_run()


def open_page() -> Workspace:
    """Return the current workspace. Every page must call this, or `open_method_page`, first.

    On a server that has just started, a link to a page runs that page's file without app.py. This
    function then runs the shell, which runs the page again, and stops the outer script.
    """
    workspace = _current_workspace.get()
    if workspace is None:
        run()
        st.stop()
    return workspace


def open_method_page(method_class: type[Method]) -> MethodPage:
    """Open the page of `method_class` as `open_page` does, and render its heading."""
    workspace = open_page()
    render_heading(workspace, method_class.title, method_class.summary, method_class.name)
    return MethodPage(workspace, method_class.name)


def render_heading(workspace: Workspace, title: str, subtitle: str, method_name: str = "") -> None:
    """Render the title with Undo and Redo, the doubts about the data, and the status row.

    method_name: the page's method, if it has one. It adds a button that saves the model.
    """
    navigation.render_title_row(workspace, title, subtitle)
    doubts.render_doubts(workspace.dataset.source, workspace.dataset.table)
    design = workspace.design
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(_format_status(workspace, design), width="content")
        structure.render_structure_popover(workspace)
        if workspace.design_spec.leave_out:
            restore_rows = partial(workspace.update_design, leave_out=())
            widgets.render_button(
                "Put back", restore_rows, type="tertiary", icon=":material/replay:"
            )
        notes = [*workspace.exclusion_notes, *design.notes]
        if notes:
            label = f"{format_count(len(notes), 'note')} on the data"
            with st.popover(label, type="tertiary", icon=":material/info:"):
                render_bullets(notes)
        if method_name:
            saved_models.render_keep_button(workspace, method_name)
        import_report.render_missing_code_hint(workspace)
        import_report.render_case_weights_hint(workspace)


def _format_status(workspace: Workspace, design: Design) -> str:
    """Return the Markdown that names the data set and says which of its rows are in use."""
    title = workspace.dataset.source.title
    status = escape_markdown(f"{title} · {summaries.describe_design_status(design)}")
    used_row_count = len(design.train_rows) + len(design.test_rows)
    if used_row_count < MIN_USED_ROW_FRACTION * len(workspace.columns.row_labels):
        return f":orange[:material/flag:] **{status}**"
    return status
