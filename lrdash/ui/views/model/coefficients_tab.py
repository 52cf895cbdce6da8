"""The Coefficients tab: the table and chart of estimates, with F tests for least squares."""

import streamlit as st

from lrdash.analysis.fitted_model import LinearModel
from lrdash.report import dependence_descriptions, summaries, tables
from lrdash.report.charts import bars
from lrdash.ui.components.display import escape_markdown, render_chart, render_table

MAX_UNSCROLLED_ROWS = 30


def render_coefficients_tab(model: LinearModel) -> None:
    _render_coefficient_table(model)
    if not model.inference:
        with st.container():
            render_chart(bars.plot_coefficients(model))
        return
    chart_column, tests_column = st.columns([2, 3])
    with chart_column:
        render_chart(bars.plot_coefficients(model))
    with tests_column:
        render_table(tables.build_f_test_table(model))
        render_table(tables.build_statistics_table(model), hide_index=True)


def _render_coefficient_table(model: LinearModel) -> None:
    coefficients = tables.build_coefficient_table(model)
    if model.spec.scaling != "variance":  # the textbook's scaling; otherwise β says the same
        coefficients = coefficients.drop(columns="scaled")
    explanation = escape_markdown(summaries.explain_estimates(model.design))
    if model.inference:
        st.markdown(escape_markdown(dependence_descriptions.describe_standard_errors(model)))
        st.caption(
            f"{explanation} A variance inflation factor (VIF) above 10 means that a term is "
            "collinear with others."
        )
    else:
        st.caption(
            f"{explanation} Only least squares has p-values: shrinking or selecting terms voids "
            "them."
        )
    coefficients, zero_notes = tables.drop_zero_coefficients(coefficients)
    is_scrolled = len(coefficients) > MAX_UNSCROLLED_ROWS
    render_table(coefficients, height="auto" if is_scrolled else "content")
    notes = zero_notes + summaries.describe_encoding(model.design)
    if notes:
        st.caption(escape_markdown(" ".join(notes)))
