"""The control for the rows' dependence structure: independent, grouped or in time order.

The structure determines the validation folds, and so what every reported error estimates.
"""

from functools import partial

import streamlit as st

from lrdash.data.detection import candidates
from lrdash.data.structure import INDEPENDENT, Groups, Time
from lrdash.report import dependence_descriptions
from lrdash.ui.components import widgets
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.control_labels import CONTROL_LABELS
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace

_STRUCTURE_CLASSES = {"groups": Groups, "time": Time}
_KIND_LABELS = {"auto": "Automatic", INDEPENDENT: "Independent", "groups": "Groups", "time": "Time"}
_HELP_TEXT = (
    "Groups, such as one patient's visits, are never split between fitting and scoring. Rows in "
    "time order are scored only by a fit on earlier ones."
)


def render_structure_control(workspace: Workspace, location: str) -> None:
    """Render the selectors for the kind of structure and, if it has one, its column.

    location: distinguishes two instances of the control on one page.
    """
    requested = workspace.requested_structure
    current_kind = _get_kind(requested)
    group_columns, time_columns = workspace.call_on_columns(
        candidates.list_structure_columns, workspace.target
    )
    columns_by_kind = {"groups": group_columns, "time": time_columns}
    kind_labels = dict(_KIND_LABELS)
    for kind, columns in columns_by_kind.items():
        if not columns and kind != current_kind:
            del kind_labels[kind]

    def set_kind(kind: str) -> None:
        if kind in _STRUCTURE_CLASSES:
            default_column = columns_by_kind[kind][0]
            workspace.update_design(structure=_STRUCTURE_CLASSES[kind](default_column))
        else:
            workspace.update_design(structure=kind)

    widgets.render_segmented_control(
        Setting(f"{MODEL_PREFIX}structure in {location}", current_kind, set_kind),
        CONTROL_LABELS["structure"],
        kind_labels,
        width="content",
    )
    if not isinstance(requested, str):
        _render_column_selector(workspace, requested, columns_by_kind[current_kind], location)
    elif requested == "auto":
        description = dependence_descriptions.describe_structure(workspace.structure)
        text = f"Found from the data: the rows are {description}. {_HELP_TEXT}"
        st.markdown(escape_markdown(text))
    else:
        st.markdown(escape_markdown(_HELP_TEXT))


def _get_kind(structure: Groups | Time | str) -> str:
    """Return the key of `_KIND_LABELS` for `structure`."""
    if isinstance(structure, str):
        return structure
    return "groups" if isinstance(structure, Groups) else "time"


def _render_column_selector(
    workspace: Workspace, structure: Groups | Time, candidate_columns: list[str], location: str
) -> None:
    def set_column(name: str) -> None:
        workspace.update_design(structure=type(structure)(name))

    widgets.render_select(
        Setting(f"{MODEL_PREFIX}structure's column in {location}", structure.column, set_column),
        "Grouped by" if isinstance(structure, Groups) else "In time order by",
        list(dict.fromkeys([*candidate_columns, structure.column])),
        help=_HELP_TEXT,
    )


def render_structure_popover(workspace: Workspace) -> None:
    """Render the structure control in a popover whose label describes the validation."""
    folds = workspace.folds
    label = f"Validation: {escape_markdown(dependence_descriptions.describe_folds(folds))}"
    with st.popover(label, type="tertiary", icon=":material/target:", key="validation"):
        target = dependence_descriptions.describe_validation_target(folds)
        st.markdown(
            escape_markdown(f"Cross-validation estimates the error in predicting {target}.")
        )
        render_structure_control(workspace, "heading")
        _render_structure_switch(workspace)


def _render_structure_switch(workspace: Workspace) -> None:
    """If a structure was detected, render a button that switches it off, or on again."""
    detected = workspace.detected_structure
    if detected == INDEPENDENT:
        return
    uses_detected = workspace.structure == detected
    alternative = INDEPENDENT if uses_detected else detected
    widgets.render_button(
        escape_markdown(f"Treat rows as {dependence_descriptions.describe_structure(alternative)}"),
        partial(workspace.update_design, structure=INDEPENDENT if uses_detected else "auto"),
        icon=":material/swap_horiz:",
    )
