"""A text input that parses and formats a number as one column of the table does."""

from functools import partial
from typing import Any

import numpy as np

from lrdash.data.design.matrix import Design
from lrdash.readers.prediction_input import parse_typed_value
from lrdash.ui.components import widgets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.tab_state import MODEL_PREFIX
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.formatting import format_duration

SECONDS_PER_HOUR = 3600


def render_column_input(
    workspace: Workspace,
    setting: Setting,
    column_name: str,
    label: str,
    default: float | None = None,
    **widget_options: Any,
) -> float | None:
    """Render a number input in the format of `column_name`, and return the number or `default`.

    label: plain text, not Markdown.
    """
    table = workspace.dataset.table
    decimal_mark = "," if table.get_spelling(column_name) == "decimal comma" else "."
    parse_text = partial(parse_typed_value, training=table, name=column_name)

    def format_value(value: float) -> str:
        if table.is_duration(column_name) and _is_exact_as_duration(value):
            return format_duration(value)
        return f"{value:.15g}".replace(".", decimal_mark)

    # `parse_text` refers to the table, even if `setting` is part of the view.
    setting = setting._replace(name=MODEL_PREFIX + setting.name.removeprefix(MODEL_PREFIX))
    return widgets.render_number_input(
        setting, label, default, parse_text, format_value, **widget_options
    )


def render_target_input(
    workspace: Workspace, setting: Setting, design: Design, label: str
) -> float:
    """Render an input for a value of the target, which defaults to the training rows' median."""
    median = np.median(design.target.decode(design.y[design.train_rows]))
    default = float(f"{median:.6g}")
    value = render_column_input(workspace, setting, design.target.name, label, default, width=220)
    return default if value is None else value


def _is_exact_as_duration(seconds: float) -> bool:
    """Return whether `format_duration`, which has hundredths only below an hour, is lossless."""
    decimal_count = 2 if abs(seconds) < SECONDS_PER_HOUR else 0
    return seconds == round(seconds, decimal_count)
