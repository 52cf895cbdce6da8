"""The editable grid of the predictors' future values."""

from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from lrdash.analysis.forecasting.forecaster import SeriesForecast
from lrdash.ui.components import widgets
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.forecasts import PageForecast, Scenario
from lrdash.ui.state.tab_state import MODEL_PREFIX

GRID_HEIGHT = 315
MAX_FILLED_INPUTS = 12
_NO_EDITS: dict[str, Any] = {"edited_rows": {}, "added_rows": [], "deleted_rows": []}


def render_scenario_editor(page: PageForecast, forecast: SeriesForecast) -> None:
    """Render the values that `forecast` uses, with controls to change them."""
    values = forecast.values.set_axis(forecast.values.index.astype(str))
    scenario = page.get_scenario(forecast.name)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Future values.** Edit any cell.")
        _render_fill_popover(page, values, scenario)
        if scenario:
            widgets.render_button("Reset", partial(page.set_scenario, {}), type="tertiary")
    _render_grid(page, values, scenario)


def _render_fill_popover(page: PageForecast, values: pd.DataFrame, scenario: Scenario) -> None:
    def fill_column(name: str, number: float | None) -> None:
        edits = {} if number is None else dict.fromkeys(values.index, number)
        page.set_scenario(page.get_scenario(page.series_name) | {name: edits})

    names = [name for name in values if page.table.design.columns[name].kind == "number"]
    if not names:
        return
    with st.popover("Set a column", type="tertiary", key="fill_column"):
        for name in names[:MAX_FILLED_INPUTS]:
            numbers = {scenario.get(name, {}).get(label) for label in values.index}
            number = numbers.pop() if len(numbers) == 1 else None
            setting = Setting(f"{MODEL_PREFIX}fill {name}", number, partial(fill_column, name))
            widgets.render_number_input(setting, f"{name} in every period")


def _render_grid(page: PageForecast, values: pd.DataFrame, scenario: Scenario) -> None:
    def merge_edits(state: dict[str, Any]) -> Scenario:
        """Return the scenario with the grid's edits. A cleared cell returns to its default."""
        merged = page.get_scenario(page.series_name)
        for position, cells in state["edited_rows"].items():
            for name, value in cells.items():
                merged.setdefault(name, {})[values.index[int(position)]] = value
        return merged

    config = {}
    for name in values:
        encoder = page.table.design.input_encoders[name]
        if encoder.kind == "category":
            config[name] = st.column_config.SelectboxColumn(options=list(encoder.codes))
    setting = Setting(f"{MODEL_PREFIX}scenario", scenario, page.set_scenario)
    signature = (page.series_name, list(values), list(values.index))
    widget = widgets.bind_widget(
        setting, scenario, signature, serialize=lambda _: _NO_EDITS, deserialize=merge_edits
    )
    # The grid would round an edit in a column of integers.
    values = values.astype(dict.fromkeys(values.select_dtypes(int), float))
    st.data_editor(
        values, height=GRID_HEIGHT, column_config=config, key=widget.key, disabled=["_index"]
    )
