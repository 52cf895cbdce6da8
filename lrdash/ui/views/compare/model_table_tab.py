"""The "Kept models" tab: the saved models side by side, or one of them for each level."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.model_selection import related_models
from lrdash.report import model_table
from lrdash.report.document.contents import ReportInput
from lrdash.report.exports import table_formats
from lrdash.report.model_column import ModelColumn
from lrdash.report.model_table import ModelTable
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.components.downloads import render_download_button
from lrdash.ui.sources import datasets
from lrdash.ui.state.control_labels import describe_error
from lrdash.ui.state.model_settings import SavedModel
from lrdash.ui.state.reading_options import describe_options
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.compare import saved_models
from lrdash.ui.views.model import downloads_tab
from lrdash.utils import progress
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_list

_MAX_CACHED_COLUMNS = 2 * (saved_models.MAX_SAVED_MODELS + related_models.MAX_SPLIT_LEVELS)
_AUTOMATIC_DECIMALS = -1


def render_model_table_tab(workspace: Workspace) -> None:
    """Render the actions on one saved model, and the regression table."""
    models = workspace.settings.saved_models
    if not models:
        st.info(
            "Press **Keep this model** on any method's page. Then change its predictors, terms or "
            "rows, and keep that too. They appear here side by side, as a paper would set them."
        )
        return
    selected_name = saved_models.render_model_actions(workspace)
    control_row = st.container(horizontal=True, vertical_alignment="bottom")
    with control_row:
        split_name = _render_split_selector(workspace, selected_name)
    slope_test = ""
    if split_name:
        model = _load_model(workspace, models[selected_name])
        specs = related_models.make_level_specs(model, split_name)
        test = workspace.cache.call_cached(related_models.compare_slopes, model, split_name)
        slope_test = model_table.describe_slope_test(split_name, test)
        st.markdown(escape_markdown(slope_test))
        columns = _collect_columns(
            workspace,
            {name: models[selected_name]._replace(spec=spec) for name, spec in specs.items()},
        )
    else:
        columns = _collect_columns(workspace, models)
    if not columns:
        return
    with control_row:
        table = replace(_render_format_controls(workspace, columns), slope_test=slope_test)
        _render_downloads(workspace, table, selected_name if split_name else list(columns)[-1])
    if not split_name and not table.has_common_rows:
        _render_common_rows_offer(workspace, columns)
    st.html(table_formats.to_html(table.to_sections()))


def _render_split_selector(workspace: Workspace, model_name: str) -> str:
    """Render the choice of a category to fit the model for each level of. "" means none."""
    design_spec = workspace.settings.saved_models[model_name].spec.design
    names = workspace.call_on_columns(related_models.list_split_columns)
    labels = {"": "(all rows together)"} | {
        name: name
        for name in names
        if name != design_spec.target and design_spec.predictors != (name,)
    }
    if len(labels) == 1:
        return ""
    return widgets.render_select(
        workspace.view["table.by"], "Fit it for each level of", labels, width=200
    )


def _render_format_controls(workspace: Workspace, columns: Mapping[str, ModelColumn]) -> ModelTable:
    view = workspace.view.with_prefix("table")
    with st.popover("Format", icon=":material/tune:", key="table format"):
        setting = view["statistics"]
        statistics = widgets.render_multiselect(
            setting._replace(value=setting.value or model_table.DEFAULT_STATISTICS),
            "Statistics",
            model_table.STATISTIC_HEADINGS,
        )
        labels = {_AUTOMATIC_DECIMALS: "Automatic"} | {
            count: str(count) for count in range(model_table.MAX_DECIMALS + 1)
        }
        decimals = widgets.render_select(view["decimals"], "Decimals", labels)
    return ModelTable(
        columns,
        statistics or model_table.DEFAULT_STATISTICS,
        model_table.choose_decimals(columns) if decimals == _AUTOMATIC_DECIMALS else decimals,
    )


def _render_downloads(workspace: Workspace, table: ModelTable, described_name: str) -> None:
    """Render the buttons. The report's text is about the saved model `described_name`."""

    def build_report() -> bytes:
        opened = saved_models.open_saved_model(workspace, described_name)
        model = _load_model(workspace, workspace.settings.saved_models[described_name])
        return downloads_tab.build_report_file(
            opened, model, ReportInput(model_table=table), "docx"
        )

    sections = table.to_sections()
    render_download_button("Word", "report.docx", build_report)
    render_download_button("LaTeX", "models.tex", partial(table_formats.to_latex, sections))
    render_download_button("Excel", "models.xlsx", partial(table_formats.to_xlsx, sections))


def _render_common_rows_offer(workspace: Workspace, columns: Mapping[str, ModelColumn]) -> None:
    def refit_models() -> None:
        models = dict(workspace.history.current.saved_models)
        names = [name for name in columns if name in models]
        conditions = [condition for name in names for condition in columns[name].row_conditions]
        specs = related_models.restrict_to_common_rows(
            [models[name].spec for name in names], conditions
        )
        for name, spec in zip(names, specs, strict=True):
            models[name] = models[name]._replace(spec=spec)
        saved_models.set_saved_models(workspace, models)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning("These models use different rows, so their R² and errors do not compare.")
        widgets.render_button("Refit on the common rows", refit_models, type="primary")


def _load_model(workspace: Workspace, model: SavedModel) -> FittedModel:
    dataset = datasets.load_other_reading(workspace.dataset.source, model.reading)
    return dataset.cache.get_model(model.spec)


def _collect_columns(
    workspace: Workspace, models: Mapping[str, SavedModel]
) -> dict[str, ModelColumn]:
    """Return the column of each model that can be fitted. It stays cached after the model."""

    def build_column(model: SavedModel) -> ModelColumn:
        return ModelColumn.from_model(
            _load_model(workspace, model), format_list(describe_options(model.reading))
        )

    columns = {}
    for name, model in progress.track_items(models.items()):
        try:
            columns[name] = workspace.cache.get_or_compute(
                ModelColumn, model, partial(build_column, model), _MAX_CACHED_COLUMNS
            )
        except DataError as error:
            st.warning(
                escape_markdown(f"{name} cannot be fitted to this data. {describe_error(error)}")
            )
    return columns
