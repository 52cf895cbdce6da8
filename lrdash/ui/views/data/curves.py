"""The Terms tab's controls for logs, powers and splines.

A column can have one kind of log, and either powers or a spline. Selecting one removes the other.
"""

from collections.abc import Collection, Mapping

from lrdash.data.spec import MAX_SPLINE_DF, MIN_SPLINE_DF
from lrdash.ui.components import widgets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import POWER_LABELS, Workspace

DEFAULT_SPLINE_DF = 4


def render_log_selectors(workspace: Workspace) -> None:
    """Render the selector for logs and, if a column starts at zero, the one for log(1 + x)."""
    requested = workspace.settings.design
    names = [workspace.target, *workspace.list_predictors("number")]

    def set_logs(selected: list[str]) -> None:
        remaining = [name for name in requested.log1p if name not in selected]
        workspace.update_design(log=selected, log1p=remaining)

    def set_offset_logs(selected: list[str]) -> None:
        remaining = [name for name in requested.log if name not in selected]
        workspace.update_design(log1p=selected, log=remaining)

    widgets.render_multiselect(
        workspace["log"]._replace(set=set_logs),
        CONTROL_LABELS["log"],
        names,
        placeholder="No logs",
        help="The natural log. It suits amounts that vary by factors. Rows at zero or below are "
        "dropped and named.",
    )
    if workspace.design_spec.log1p or any(workspace.columns[name].low == 0 for name in names):
        widgets.render_multiselect(
            workspace["log1p"]._replace(set=set_offset_logs),
            CONTROL_LABELS["log1p"],
            names,
            placeholder="For counts with zeros",
            help="It keeps the rows at zero. The result depends on the column's units.",
        )


def render_power_controls(workspace: Workspace) -> None:
    """Render a selector for the predictors with powers, and one degree that applies to them all."""
    degree_by_name = workspace.design_spec.powers
    names = list(degree_by_name)
    degree = max(degree_by_name.values(), default=2)

    def set_names(new_names: list[str]) -> None:
        splines = _omit_names(workspace.settings.design.splines, new_names)
        workspace.update_design(powers=dict.fromkeys(new_names, degree), splines=splines)

    def set_degree(new_degree: int) -> None:
        workspace.update_design(powers=dict.fromkeys(names, new_degree))

    widgets.render_multiselect(
        Setting(f"{MODEL_PREFIX}powers", names, set_names),
        CONTROL_LABELS["powers"],
        workspace.list_predictors("number", "date"),
        placeholder="No powers",
        help="Powers let the fit bend.",
    )
    if names:
        degree_setting = Setting(f"{MODEL_PREFIX}highest", degree, set_degree)
        widgets.render_segmented_control(degree_setting, "Up to the", POWER_LABELS, width="content")


def render_spline_controls(workspace: Workspace) -> None:
    """Render a selector for the predictors with a spline, and one input for their flexibility."""
    df_by_name = workspace.design_spec.splines
    max_df = max(df_by_name.values(), default=DEFAULT_SPLINE_DF)

    def set_names(new_names: list[str]) -> None:
        splines = {name: df_by_name.get(name, max_df) for name in new_names}
        powers = _omit_names(workspace.settings.design.powers, new_names)
        workspace.update_design(splines=splines, powers=powers)

    def set_df(new_df: int) -> None:
        workspace.update_design(splines=dict.fromkeys(df_by_name, new_df))

    widgets.render_multiselect(
        Setting(f"{MODEL_PREFIX}splines", list(df_by_name), set_names),
        CONTROL_LABELS["splines"],
        workspace.list_predictors("number", "date"),
        placeholder="No splines",
        help="A natural cubic spline is a smooth curve that continues as a straight line beyond "
        "the data, so it extrapolates more safely than powers.",
    )
    if df_by_name:
        widgets.render_integer_input(
            Setting(f"{MODEL_PREFIX}spline df", max_df, set_df),
            "Degrees of freedom of each spline",
            low=MIN_SPLINE_DF,
            high=MAX_SPLINE_DF,
            help="The number of terms. More allow more bends.",
        )


def _omit_names(values: Mapping[str, int], names: Collection[str]) -> dict[str, int]:
    return {name: value for name, value in values.items() if name not in names}
