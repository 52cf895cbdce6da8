"""The tabs of the Predict page that use either the selected model or the forecast."""

import streamlit as st

from lrdash.analysis.fitted_model import FittedModel
from lrdash.report import summaries
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.sources import uploads
from lrdash.ui.state.forecasts import PageForecast, get_page_forecast
from lrdash.ui.state.workspace import Workspace
from lrdash.ui.views.predict import equation_forecast, forecast_tab, results


def render_prediction_tab(
    tab_id: str, workspace: Workspace, model: FittedModel, level: float, is_saved_model: bool
) -> None:
    """Render the tab "type", "ahead", "upload" or "paste", with intervals of coverage `level`."""
    page = get_page_forecast(workspace, model.design, level)
    if isinstance(page, str) and page and tab_id == "ahead":
        st.info(escape_markdown(page))
    control_row = st.container(horizontal=True, vertical_alignment="bottom")
    forecaster = None
    if isinstance(page, PageForecast):
        with control_row:
            uses_forecast = forecast_tab.render_source_control(workspace, model)
        if uses_forecast and tab_id == "ahead":
            forecast_tab.render_forecast_tab(page, model, control_row)
            return
        forecaster = page.forecaster if uses_forecast else None

    if tab_id == "type":
        results.render_single_prediction(workspace, model, level, forecaster)
    elif tab_id == "ahead":
        equation_forecast.render_equation_forecast(
            workspace, model, level, is_saved_model, control_row
        )
    else:
        render_input = uploads.render_uploader if tab_id == "upload" else uploads.render_paste_area
        results.render_batch_prediction(workspace, model, level, forecaster, render_input)
    model_text = f"{model.method.title}. {summaries.describe_result(model)}"
    if forecaster:
        model_text = f"Later periods get the forecast. For the other rows: {model_text}"
    st.caption(escape_markdown(model_text))
    if model.design.target.log:
        st.caption(
            "Under a log target, the prediction is a median: half of such rows lie above it."
        )
