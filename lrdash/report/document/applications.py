"""The report's sections on uses of a model: a calibration, a forecast, a comparison of methods."""

from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.forecasting.forecaster import SeriesForecast
from lrdash.analysis.forecasting.series_table import SeriesTable
from lrdash.analysis.prediction import calibration
from lrdash.report import equations, forecast_summary
from lrdash.report.charts import forecast
from lrdash.report.document.blocks import Block, Bullets, Charts, Section
from lrdash.report.text_table import SectionedTable
from lrdash.utils.formatting import format_fixed, format_number

# A looser line, or one with more distinct x values, is unlikely to be a set of standards.
MIN_CALIBRATION_R2 = 0.95
MAX_STANDARDS = 40
MAX_LISTED_UNKNOWNS = 1000


def build_comparison_section(
    recommendation: str, figures: Sequence[go.Figure], result_tables: Sequence[pd.DataFrame]
) -> Section:
    """Return the section that compares methods."""
    return Section(
        "Methods compared",
        [recommendation, Charts(lambda: figures), *map(SectionedTable.from_frame, result_tables)],
    )


def build_forecast_section(
    table: SeriesTable, baseline: SeriesForecast, scenario: SeriesForecast
) -> Section:
    """Return the section with a series' forecast."""
    sentences = [forecast_summary.describe_total(table, scenario)]
    if scenario is not baseline:
        difference = forecast_summary.format_difference(baseline, scenario)
        sentences.append(f"The scenario's values change the total by {difference}.")
    sentences.append(forecast_summary.describe_backtest(scenario))
    sentences += forecast_summary.list_caveats(table, scenario)
    values = scenario.values.add_suffix(" (input)") if len(scenario.series.terms) else None
    periods = SectionedTable.from_frame(pd.concat([scenario.table, values], axis=1))
    chart = Charts(lambda: [forecast.plot_series_forecast(table, baseline, scenario)])
    return Section("Forecast", [Bullets(sentences), chart, periods])


def is_calibration_line(model: FittedModel) -> bool:
    """Return whether `model` is a tight least-squares line through a few standards."""
    design = model.design
    if (
        not model.inference
        or len(design.terms) > 1
        or len(design.encoders) > 1
        or design.clusters is not None
    ):
        return False
    ((name, encoder),) = design.encoders.items()
    standard_count = len(pd.unique(design.values[name][design.train_rows]))
    return (
        encoder.kind == "number"
        and 2 < standard_count <= MAX_STANDARDS
        and model.statistics["r2"] >= MIN_CALIBRATION_R2
    )


def describe_detection_limits(model: FittedModel) -> str:
    """Return the limits of detection and quantitation, or "" if the line has none."""
    limits = calibration.compute_detection_limits(model.calibration_inference)
    if not limits:
        return ""
    is_weighted = model.design.weights is not None
    sd_definition = "the noise at the lowest standard" if is_weighted else "the residual SD"
    return (
        f"The limit of detection is {format_number(limits[0])} (3.3 s / slope), and that of "
        f"quantitation {format_number(limits[1])} (10 s / slope), where s is {sd_definition}."
    )


def build_calibration_section(
    model: FittedModel, unknowns: pd.DataFrame | None = None, level: float = 0.95
) -> Section:
    """Return the line, its limits, the recovery of each standard, and any unknowns.

    unknowns: their estimates, with "lower" and "upper" bounds of confidence `level`.
    """
    assert isinstance(model, LinearModel)
    r2_text = format_fixed(model.statistics["r2"], 4)
    blocks: list[Block] = [
        f"The line is {equations.format_equation(model)}, with R² = {r2_text}. "
        f"{describe_detection_limits(model)}"
    ]
    if unknowns is not None:
        headings = {"lower": f"lower {level:.0%} limit", "upper": f"upper {level:.0%} limit"}
        note = (
            f"The first {MAX_LISTED_UNKNOWNS:,} are listed."
            if len(unknowns) > MAX_LISTED_UNKNOWNS
            else ""
        )
        blocks.append(
            SectionedTable.from_frame(
                unknowns[:MAX_LISTED_UNKNOWNS].rename(columns=headings), "Unknowns", note
            )
        )
    recoveries = calibration.compute_recoveries(model.calibration_inference)
    if len(recoveries) <= MAX_STANDARDS:
        recoveries = recoveries.rename(index=format_number, columns={"recovery": "recovery, %"})
        blocks.append(
            SectionedTable.from_frame(recoveries, "Each standard, read back off the line")
        )
    return Section("Calibration", blocks)
