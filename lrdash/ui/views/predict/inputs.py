"""The rows to predict: one that is entered in a form, or many that are read from a file."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection import slices
from lrdash.data.design.lagged_inputs import list_lag_sources
from lrdash.data.design.matrix import Design
from lrdash.data.design.new_rows import list_optional_inputs
from lrdash.data.expressions import resolve_dependencies
from lrdash.data.preprocessing.encoders import ColumnEncoder
from lrdash.readers.prediction_input import ExpectedColumns, read_new_rows
from lrdash.readers.table import ColumnKind
from lrdash.ui.components import widgets
from lrdash.ui.components.column_input import render_column_input
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.sources import uploads
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.dataset import DataSource
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.user_file import UserFile
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.data import doubts, import_report
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import choose_digit_count, format_duration

FIELD_WIDTH = 170

# A date is stored as days since the epoch. The bounds are inside the range of `datetime.date`.
_EPOCH = datetime.date(1970, 1, 1)
_MIN_EPOCH_DAYS = -700_000
_MAX_EPOCH_DAYS = 2_900_000


def render_row_form(workspace: Workspace, model: FittedModel) -> pd.DataFrame:
    """Render a field for each input of the model, and return their values as a one-row frame.

    The fields default to a typical row. An input that cannot affect the prediction has no field,
    and keeps its default. The columns that give the weight get optional fields.
    """
    design = model.design
    view = workspace.view.with_prefix("new")
    typical_row = workspace.cache.call_cached(slices.find_typical_row, model)
    used_names = _list_used_inputs(design)
    row = {}
    for name, encoder in design.input_encoders.items():
        default = _get_default_value(design, name, typical_row)
        if name in used_names:
            row[name] = _render_field(workspace, view[name], encoder, default)
        else:
            row[name] = _decode_value(encoder, default)
    for name in resolve_dependencies([design.spec.weights or ""], design.columns.row_formulas):
        if name in list_optional_inputs(design) and name != design.spec.target:
            row[name] = render_column_input(
                workspace, view[name], name, f"{name} (weight)", width=FIELD_WIDTH
            )
    return pd.DataFrame([row])


def _list_used_inputs(design: Design) -> list[str]:
    """Return the columns that the terms or the fixed effects depend on.

    A predictor that the fixed effects determine has no term, so it is not among them.
    """
    names = [
        encoder.source_column
        for name, encoder in design.encoders.items()
        if design.term_indices[name] or name in design.absorbed
    ]
    return resolve_dependencies(names, design.columns.row_formulas)


def _get_default_value(design: Design, name: str, typical_row: dict[str, float]) -> float:
    """Return the encoded default value of input `name`."""
    if name in typical_row:
        return typical_row[name]
    # The input is not a predictor itself: it is only an operand of a formula, or gives a season.
    encoder = design.input_encoders[name]
    if encoder.kind == "date":
        return encoder.high
    return float(np.nanmedian(design.columns[name].values[design.train_rows]))


def _decode_value(encoder: ColumnEncoder, encoded: float) -> Any:
    """Return the level, timestamp or number that `encoded` represents."""
    if levels := encoder.discrete_levels:
        return levels[int(encoded)]
    if encoder.kind == "date":
        return pd.Timestamp(encoded, unit="D")
    return float(encoder.decode(np.array(encoded)))


def _render_field(
    workspace: Workspace, setting: Setting, encoder: ColumnEncoder, encoded_default: float
) -> object:
    """Render the widget for the kind of `encoder`'s column, and return its value.

    encoded_default: on the model's scale, such as the index of a level or the log of a number.
    """
    label = escape_markdown(encoder.name)
    if encoder.kind == "date":
        return _render_date_field(setting, label, encoded_default)
    default = _decode_value(encoder, encoded_default)
    if encoder.discrete_levels:
        options = list(encoder.codes or encoder.discrete_levels)  # `codes` has pooled levels too
        return widgets.render_select(setting, label, options, default, width=FIELD_WIDTH)
    return _render_number_field(workspace, setting, encoder, default)


def _render_date_field(setting: Setting, label: str, default_days: float) -> pd.Timestamp:
    is_valid = widgets.is_number(setting.value, _MIN_EPOCH_DAYS, _MAX_EPOCH_DAYS)
    days = int(setting.value if is_valid else default_days)
    date = _EPOCH + datetime.timedelta(days)
    widget = widgets.bind_widget(
        setting, days, serialize=lambda _: date, deserialize=_to_epoch_days
    )
    st.date_input(label, date, datetime.date.min, datetime.date.max, widget.key, width=FIELD_WIDTH)
    return pd.Timestamp(date)


def _to_epoch_days(date: datetime.date | None) -> int | None:
    return (date - _EPOCH).days if date else None


def _render_number_field(
    workspace: Workspace, setting: Setting, encoder: ColumnEncoder, default: float
) -> float | None:
    name = encoder.name
    is_duration = workspace.dataset.table.is_duration(name)
    format_value = format_duration if is_duration else workspace.design.columns[name].format_value
    # Round the default, but keep enough digits to resolve a ten-thousandth of the data's range.
    digit_count = choose_digit_count(default, (encoder.high - encoder.low) / 1e4)
    return render_column_input(
        workspace,
        setting,
        name,
        label=name,
        default=float(f"{default:.{digit_count}g}"),
        width=FIELD_WIDTH,
        help=f"The data runs from {format_value(encoder.low)} to {format_value(encoder.high)}.",
    )


def load_input_file(
    workspace: Workspace, file: UserFile, column_kinds: dict[str, ColumnKind] | None = None
) -> ResultCache:
    """Read a file of new rows, render its import report, and return the cache of its table.

    column_kinds: the kind of each required column, by name. The default is the design's inputs.

    The cache's `table` is a `PredictionTable`. If the file cannot be read, this renders the reading
    options and raises `DataError`.
    """
    source = DataSource(workspace.tab.get_study(file.study_id), file)
    read_options = source.study.settings.reading
    expected = _make_expected_columns(workspace, column_kinds)
    try:
        cache = uploads.read_cached(
            file,
            read_options,
            file.slot,
            lambda: read_new_rows(file.data, expected, **read_options),
            (workspace.cache.identity, expected.kinds, expected.optional),
        )
    except DataError:
        import_report.render_import_report(source, None)
        raise
    doubts.render_doubts(source, cache.table)
    with st.expander("How the file was read"):
        import_report.render_import_report(source, cache.table, show_preview=False)
    return cache


def _make_expected_columns(
    workspace: Workspace, column_kinds: dict[str, ColumnKind] | None
) -> ExpectedColumns:
    training_table = workspace.dataset.table
    if column_kinds:
        return ExpectedColumns(training_table, column_kinds, ())
    design = workspace.design
    required_kinds = {name: variable.kind for name, variable in design.input_encoders.items()}
    optional_kinds = list_optional_inputs(design)
    # The rows may give a lag itself, or the columns to compute it from.
    source_names = [name for name in list_lag_sources(design) if name not in required_kinds]
    for name in [*design.lag_names, *source_names]:
        optional_kinds[name] = design.raw_columns.by_name.get(name, design.columns[name]).kind
    return ExpectedColumns(training_table, required_kinds | optional_kinds, tuple(optional_kinds))
