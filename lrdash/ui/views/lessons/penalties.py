"""The lessons on ridge, the lasso and the elastic net."""

from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from lrdash.analysis.fitted_model import LinearModel
from lrdash.analysis.inspection.coefficient_plane import mask_collinear_terms
from lrdash.report.lessons import penalty
from lrdash.ui.components.display import render_chart
from lrdash.ui.state.method_page import MethodPage
from lrdash.ui.views.lessons.common import (
    describe_fixed_terms,
    list_terms_by_size,
    render_explanation,
    render_term_selector,
)


def render_ridge_lesson(page: MethodPage) -> None:
    _render_penalty_geometry(page, l1_ratio=0)
    render_explanation(
        r"\min_w\ \lVert y - Zw\rVert^2 + \lambda\lVert w\rVert^2",
        r"w = (Z^\top Z + \lambda I)^{-1} Z^\top y",
        "The penalty keeps the coefficients inside a circle, and the answer is where the loss "
        "contours first touch it. A circle has no corners, so coefficients shrink but do not reach "
        "zero. **Use it** when predictors are collinear or outnumber the rows. **It fails** to "
        "simplify: every predictor stays in, and all are biased towards zero.",
    )
    render_chart(penalty.plot_ridge_df(page.get_linear_model()))


def render_lasso_lesson(page: MethodPage) -> None:
    _render_penalty_geometry(page, l1_ratio=1)
    render_explanation(
        r"\min_w\ \frac{1}{2n}\lVert y - Zw\rVert^2 + \lambda\lVert w\rVert_1",
        r"w_A = (Z_A^\top Z_A)^{-1}\big(Z_A^\top y - n\lambda\,\operatorname{sign} "
        r"w_A\big)",
        "The penalty keeps the coefficients inside a diamond. Contours tend to touch a diamond at "
        "a corner, where one coefficient is exactly zero; *A* is the set of terms left in. **Use "
        "it** when you expect few predictors to matter. **It fails** among near-duplicates, where "
        "it keeps one almost at random: the Compare page shows how stable its selection is.",
    )


def render_elastic_net_lesson(page: MethodPage) -> None:
    _render_penalty_geometry(page, l1_ratio=page["l1_ratio"].value)
    render_explanation(
        r"\min_w\ \frac{\lVert y - Zw\rVert^2}{2n} + \lambda\Big(r\lVert w\rVert_1 + "
        r"\frac{1-r}{2s}\lVert w\rVert^2\Big)",
        r"w_A = \Big(Z_A^\top Z_A + \tfrac{n\lambda(1-r)}{s} I\Big)^{-1}\big(Z_A^\top y - "
        r"n\lambda r\operatorname{sign} w_A\big)",
        "Between the diamond and the circle: corners that set coefficients to zero, and bowed "
        "sides that share weight among similar predictors. *r* is the L1 share, *s* the target's "
        "SD and *A* the terms left in. **Use it** when predictors come in correlated groups. **It "
        "fails** to give the shortest list, and has one more setting to choose.",
    )


def _render_penalty_geometry(page: MethodPage, l1_ratio: float) -> None:
    """Render the loss contours and the penalty's constraint region for two selected terms."""
    model = page.get_linear_model()
    if len(list_terms_by_size(model)) == 1 and page.workspace.list_predictors("number"):
        model = _get_quadratic_model(page, model)
        st.caption("The picture needs two terms, so it adds the square of your one predictor.")
    term_names = _list_penalised_terms(model)
    if len(term_names) < 2:
        st.info("This picture needs two penalised terms. Add a predictor in the sidebar.")
        return
    with st.container(horizontal=True):
        first_name = render_term_selector(page, "term", "Two of the terms", term_names)
        other_names = _list_partner_terms(model, first_name, term_names)
        if not other_names:
            st.info("This picture needs two terms that are not multiples of each other.")
            return
        default_index = _choose_partner_index(model, first_name, other_names)
        second_name = render_term_selector(page, "other", "and", other_names, default_index)
    fixed_terms_note = describe_fixed_terms(model, plotted_count=2)
    st.caption(f"It opens at your λ; the slider under it shows others. {fixed_terms_note}")
    first_index = model.design.term_names.index(first_name)
    second_index = model.design.term_names.index(second_name)
    figure = page.cache.call_cached(
        penalty.plot_penalty_geometry, model, first_index, second_index, l1_ratio
    )
    render_chart(figure)


def _choose_partner_index(model: LinearModel, name: str, other_names: list[str]) -> int:
    """Return the index of the term whose coefficient best shows a corner beside term `name`.

    That is the largest of those that are zero at the model's λ. If none is, it is a large one that
    is zero in many frames.
    """
    frame_indices, model_position = penalty.select_frame_indices(model)
    path = pd.DataFrame(
        model.fitted_path.coefficients[frame_indices], None, model.design.term_names
    )
    others = path[other_names]
    is_at_corner = (others == 0).to_numpy() & (path[[name]] != 0).to_numpy()
    sizes = others.abs().max().to_numpy()
    if (is_at_corner[model_position] & (sizes > 0)).any():
        return int(np.argmax(is_at_corner[model_position] * sizes))
    return int(np.argmax((is_at_corner.sum(axis=0) + 1e-9) * sizes))


def _get_quadratic_model(page: MethodPage, model: LinearModel) -> LinearModel:
    """Return the model of degree 2 that has the same penalty as `model`."""
    spec = replace(model.spec, design=replace(model.spec.design, degree=2))
    return page.cache.get_linear_model(spec.with_tuning_value(model.tuning_value))


def _list_partner_terms(model: LinearModel, name: str, term_names: list[str]) -> list[str]:
    """Return those of `term_names` that are not collinear with term `name`."""
    is_collinear = mask_collinear_terms(model.fitted_path, model.design.term_names.index(name))
    collinear_names = {model.design.term_names[index] for index in is_collinear.nonzero()[0]}
    return [other for other in term_names if other not in collinear_names]


def _list_penalised_terms(model: LinearModel) -> list[str]:
    design = model.design
    unpenalised_names = {design.term_names[index] for index in design.is_unpenalised.nonzero()[0]}
    return [name for name in list_terms_by_size(model) if name not in unpenalised_names]
