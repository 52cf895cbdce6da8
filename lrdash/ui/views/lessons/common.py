"""Layout and term selection that the lessons share."""

import streamlit as st

from lrdash.analysis.fitted_model import LinearModel
from lrdash.report.charts.paths import select_leading_terms
from lrdash.ui.components import widgets
from lrdash.ui.state.method_page import MethodPage
from lrdash.utils.formatting import format_count


def render_explanation(objective: str, solution: str, text: str) -> None:
    """Render a method's two formulas beside its explanation.

    objective, solution: LaTeX, in which Z is the scaled predictors, y the target and n the number
        of rows.
    text: Markdown.
    """
    formula_column, text_column = st.columns(2, gap="large", vertical_alignment="center")
    formula_column.latex(objective)
    formula_column.latex(solution)
    text_column.markdown(text)


def list_terms_by_size(model: LinearModel) -> list[str]:
    """Return the term names, numeric before indicator terms, and by decreasing size within each."""
    design = model.design
    leading_indices = select_leading_terms(model, len(design.terms)).tolist()
    retained_indices = model.fitted_path.retained_terms.tolist()
    indices = list(dict.fromkeys([*leading_indices, *retained_indices]))
    indices.sort(key=lambda index: design.terms[index].level is not None)
    return [design.term_names[index] for index in indices]


def describe_fixed_terms(model: LinearModel, plotted_count: int) -> str:
    """Return a note on the terms that a chart of `plotted_count` terms holds fixed, or ""."""
    fixed_count = len(model.fitted_path.retained_terms) - plotted_count
    if fixed_count <= 0:
        return ""
    return f"Not drawn, and held as in the model: {format_count(fixed_count, 'more term')}."


def render_term_selector(
    page: MethodPage, view_key: str, label: str, term_names: list[str], default_index: int = 0
) -> str:
    """Render a select box that is stored under the page's `view_key`, and return the term name."""
    return widgets.render_select(
        page.view[view_key], label, term_names, term_names[default_index], width=230
    )
