"""The lessons on LARS and forward stagewise."""

import streamlit as st

from lrdash.data.design.terms import INTERCEPT
from lrdash.report.charts.paths import select_leading_terms
from lrdash.report.lessons import steps
from lrdash.ui.components.display import render_chart, render_table
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.views.lessons.common import render_explanation


def render_lars_lesson(page: MethodPage) -> None:
    """Render an animation of each term's correlation with the residuals along the LARS path."""
    model = page.get_linear_model()
    animated_steps = steps.select_lars_steps(model)
    st.caption(steps.describe_animation_range(model, steps.MAX_BARS, animated_steps))
    render_chart(page.cache.call_cached(steps.plot_lars_correlations, model))
    render_explanation(
        r"\lvert z_j^\top r\rvert = \max_k \lvert z_k^\top r\rvert \ \text{ for all } j \in "
        r"A,\quad r = y - Zw",
        r"w_A \leftarrow w_A + \gamma\,(Z_A^\top Z_A)^{-1} Z_A^\top r",
        "LARS takes the term most correlated with what is still unexplained, and moves only until "
        "another is as correlated. The terms in the model, *A*, then move together and stay tied; "
        "γ is the distance to the next tie. **Use it** to see the order in which predictors "
        "matter. **It fails** when noise decides between two similar predictors, which can change "
        "all that follows.",
    )


def render_stagewise_lesson(page: MethodPage) -> None:
    """Render an animation of the stagewise path over the lasso path."""
    model = page.get_linear_model()
    plotted_count = len(select_leading_terms(model, steps.MAX_LINES))
    st.caption(steps.describe_animation_range(model, plotted_count))
    render_chart(page.cache.call_cached(steps.plot_stagewise_with_lasso, model))
    render_explanation(
        r"(j, \pm) = \arg\min\ \lVert y - Zw \mp \varepsilon z_j\rVert^2",
        r"w_j \leftarrow w_j \pm \varepsilon",
        "Each step nudges the one coefficient that helps most. Shrink the step size ε in the "
        "sidebar and the staircase closes on the lasso's path; they part only where a lasso "
        "coefficient turns back. **Use it** to understand boosting, which does the same with "
        "trees. **It fails** when the step is too large to settle, or too small to arrive.",
    )
    st.subheader(f"Scaled weights after {model.tuning_value:,.0f} steps", anchor=False)
    st.caption("Each is a whole number of steps of ε. Textbooks print these, not the estimates.")
    weights = model.coefficients[["scaled", "estimate"]].drop(index=INTERCEPT, errors="ignore")
    render_table(weights, {"scaled": "scaled weight", "estimate": "estimate"}, width="content")
