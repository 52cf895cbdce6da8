"""The forecast that the pages show: its series, its horizon and the user's scenario."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from lrdash.analysis.forecasting.forecaster import Forecaster, SeriesForecast
from lrdash.analysis.forecasting.series_table import MAX_HORIZON, SeriesTable
from lrdash.analysis.search.changes import remove_selected_terms
from lrdash.data.design.matrix import Design
from lrdash.data.detection import candidates
from lrdash.data.detection.series_layout import find_time_column
from lrdash.data.structure import INDEPENDENT, Time
from lrdash.ui.state.workspace import Workspace
from lrdash.utils.errors import DataError

DEFAULT_LEVEL = 0.95

Scenario = dict[str, dict[str, Any]]  # the edited values, by column and then by period label


def is_dated(design: Design) -> bool:
    """Return whether the rows of `design` follow a time column, so that they can be forecast."""
    column = find_time_column(design.columns, design.target.name, design.structure)
    if column is None or isinstance(design.structure, Time):
        return column is not None
    is_calendar = column.kind == "date" or candidates.is_calendar_year(column)
    is_only_input = list(design.input_encoders) == [column.name]
    return is_calendar and (design.structure != INDEPENDENT or is_only_input)


def _make_forecaster(design: Design) -> Forecaster | str:
    """Return the forecaster, or the reason that there is none, since an error is not cached."""
    # A search that did not allow for drift chose those terms, often to imitate it.
    spec = remove_selected_terms(design.resolved_spec)
    try:
        table = SeriesTable.from_columns(design.raw_columns, spec)
        table.extract_series(next(iter(table.rows_by_name)))
    except DataError as error:
        return str(error)
    return Forecaster(table)


@dataclass(frozen=True, eq=False)
class PageForecast:
    """A forecaster with the view's settings."""

    workspace: Workspace
    forecaster: Forecaster
    level: float

    @property
    def table(self) -> SeriesTable:
        return self.forecaster.table

    @property
    def series_name(self) -> str:
        name = self.workspace.view.get("series", str, "")
        return name if name in self.table.rows_by_name else next(iter(self.table.rows_by_name))

    @property
    def horizon(self) -> int | None:
        """The number of periods that the user chose, if any."""
        periods = self.workspace.view.get("periods", int, 0)
        return int(periods) if 1 <= periods <= MAX_HORIZON else None

    def get_scenario(self, name: str) -> Scenario:
        """Return the edits for the series `name`. Those of a stale or damaged view are ignored."""
        scenario = self.workspace.view.get("scenario", dict, {}).get(name)
        if not isinstance(scenario, dict):
            return {}
        return {
            column: {
                period: value
                for period, value in edits.items()
                if isinstance(value, str | int | float)
            }
            for column, edits in scenario.items()
            if column in self.table.input_names and isinstance(edits, dict) and edits
        }

    def set_scenario(self, scenario: Scenario) -> None:
        """Replace the edits of the series in view."""
        scenarios = self.workspace.view.get("scenario", dict, {}) | {self.series_name: scenario}
        edited = {name: edits for name, edits in scenarios.items() if edits}
        self.workspace.view.set("scenario", edited or None)

    def compute_baseline(self, name: str) -> SeriesForecast:
        return self.forecaster.forecast_series(name, self.horizon, self.level)

    def compute_scenario(self, baseline: SeriesForecast) -> SeriesForecast:
        """Return `baseline` with the user's edits, or itself if its periods have none."""
        labels = baseline.table.index.astype(str)
        edits = pd.DataFrame(self.get_scenario(baseline.name), labels, dtype=object)
        if not edits.notna().to_numpy().any():
            return baseline
        return self.forecaster.forecast_series(
            baseline.name, len(labels), self.level, edits=edits.reset_index(drop=True)
        )


def get_page_forecast(
    workspace: Workspace, design: Design, level: float = DEFAULT_LEVEL
) -> PageForecast | str:
    """Return the forecast for `design`, or else why it cannot be made, or "" if it is not dated."""
    if not workspace.cache.call_cached(is_dated, design):
        return ""
    forecaster = workspace.cache.call_cached(_make_forecaster, design)
    return forecaster if isinstance(forecaster, str) else PageForecast(workspace, forecaster, level)
