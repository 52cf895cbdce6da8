"""Links, which are a stored format. Those here are version 1, as release 0.1.0 wrote them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl

import pandas as pd
import pytest

import lrdash
from lrdash.data import samples
from lrdash.data.generator import Recipe
from lrdash.methods.base import Method
from lrdash.methods.ridge import TEXTBOOK_PENALTIES
from lrdash.ui.sources import links
from lrdash.ui.views.model import tabs
from lrdash.utils.formatting import format_number
from tests.common import make_regression_frame
from tests.ui.app import AppDriver, mark_slow_unless


class LinkCase(NamedTuple):
    """A link, and the arguments of the `lrdash.fit` call that gives the same model."""

    link: str
    load_frame: Callable[[], pd.DataFrame]
    target: str
    method: Method
    keywords: dict


VERSION_1_CASES = {
    "design keywords": LinkCase(
        "ols?sample=penguins"
        '&predictors=["species","bill_length_mm","flipper_length_mm","sex","year"]'
        '&types={"year":"category"}&log=["body_mass_g"]&powers={"bill_length_mm":2}'
        '&pairs=[["species","sex"]]&interactions=["bill_length_mm","flipper_length_mm"]'
        '&references={"species":"Gentoo"}&pool_below=70&missing=fill&leave_out=[3,7]&holdout=0.2'
        "&weights=bill_depth_mm&weighting=1/x^2&folds=5&seed=3&ols.errors=hc3",
        lambda: samples.load("penguins").astype({"year": "category"}),
        "body_mass_g",
        lrdash.OLS("hc3"),
        {
            "predictors": ["species", "bill_length_mm", "flipper_length_mm", "sex", "year"],
            "log": ["body_mass_g"],
            "powers": {"bill_length_mm": 2},
            "pairs": [("species", "sex")],
            "interactions": ["bill_length_mm", "flipper_length_mm"],
            "references": {"species": "Gentoo"},
            "pool_below": 70,
            "missing": "fill",
            "leave_out": [3, 7],
            "holdout": 0.2,
            "weights": "bill_depth_mm",
            "weighting": "1/x^2",
            "folds": 5,
            "seed": 3,
        },
    ),
    "polynomial with leave-one-out": LinkCase(
        "ols?sample=wave&ols.degree=4&ols.intercept=false&folds=0",
        partial(samples.load, "wave"),
        "y",
        lrdash.OLS(),
        {"degree": 4, "intercept": False, "folds": 200},
    ),
    "textbook ridge": LinkCase(
        "ridge?sample=abalone-book&ridge.scaling=variance&ridge.textbook=true&ridge.rule=1se",
        partial(samples.load, "abalone-book"),
        "rings",
        lrdash.Ridge(),
        {"scaling": "variance", "grid": TEXTBOOK_PENALTIES, "rule": "1se"},
    ),
    "weights and missing codes": LinkCase(
        'lasso?sample=diabetes&target=bmi&weights=age&lasso.penalty=0.3&missing_codes={"s4":3.0}',
        partial(samples.load, "diabetes"),
        "bmi",
        lrdash.Lasso(0.3),
        {"weights": "age", "missing_codes": {"s4": [3]}},
    ),
    "mini-batch descent": LinkCase(
        "gradient_descent?sample=diabetes&gradient_descent.steps=40&gradient_descent.batch_size=16"
        "&gradient_descent.decay=true&gradient_descent.rate=0.1&gradient_descent.floor=0",
        partial(samples.load, "diabetes"),
        "progression",
        lrdash.GradientDescent(0.1, 40, True, 0, 16),
        {},
    ),
    "lwlr overlays": LinkCase(
        "lwlr?sample=wave&lwlr.k=0.01&lwlr.scaling=none&lwlr.also=[1.0,0.003]&lwlr.apart=true",
        partial(samples.load, "wave"),
        "y",
        lrdash.LWLR(0.01),
        {"scaling": "none"},
    ),
    "predictors by exclusion": LinkCase(
        'lars?sample=wide&except=["x1"]&lars.lasso=true&lars.steps=4',
        partial(samples.load, "wide"),
        "y",
        lrdash.LARS(4, True),
        {"predictors": [f"x{number}" for number in range(2, 201)]},
    ),
    "predictors by inclusion": LinkCase(
        'elastic_net?sample=wide&pick=only&only=["x2","x9"]&except=["x2"]&elastic_net.l1_ratio=0.2',
        partial(samples.load, "wide"),
        "y",
        lrdash.ElasticNet(l1_ratio=0.2),
        {"predictors": ["x2", "x9"]},
    ),
    "predictors by pattern": LinkCase(
        "ridge?sample=wide&pick=pattern&pattern=x1?",
        partial(samples.load, "wide"),
        "y",
        lrdash.Ridge(),
        {"predictors": [f"x{number}" for number in range(10, 20)]},
    ),
    # 8694a31a is the checksum of this recipe. The rows under any other checksum are ignored.
    "generated data": LinkCase(
        "stagewise?sample=generator&generator.rows=50&generator.shape=line&leave_out_8694a31a=[2]"
        "&leave_out_1=[9]&stagewise.step_size=0.01&stagewise.steps=30",
        Recipe("line", 50).draw,
        "y",
        lrdash.Stagewise(0.01, 30),
        {"leave_out": [2]},
    ),
}

SHARED_PARAMETERS = [
    "target", "log", "powers", "interactions", "pairs", "references", "missing", "missing_codes",
    "leave_out", "holdout", "folds", "seed", "weights", "weighting", "pool_below", "view", "types",
    "generator.rows",
]  # fmt: skip
PER_PAGE_PARAMETERS = [
    "penalty", "steps", "rate", "floor", "batch_size", "decay", "k", "rule", "scaling", "degree",
    "intercept", "l1_ratio", "also",
]  # fmt: skip
INVALID_VALUES = {
    "empty": "",
    "text": "nonsense",
    "negative": "-1",
    "infinite": "1e999",
    "nan": "NaN",
    "huge integer": "9" * 400,
    "nested list": "[[1],{}]",
    "object": '{"age":[]}',
    "null": "null",
    "deep nesting": "[" * 5000,
}


def parse_link(link):
    """Return the page and the query parameters."""
    page, query = link.split("?", 1)
    return page, dict(parse_qsl(query))


@pytest.mark.parametrize("case", VERSION_1_CASES.values(), ids=list(VERSION_1_CASES))
def test_version_1_link_opens_expected_model_and_round_trips(case):
    fit = lrdash.fit(case.load_frame(), case.target, case.method, **case.keywords)
    page, query_params = parse_link(case.link)
    app = AppDriver(page, **query_params)
    for row in ("training", "cross-validation"):
        for column in ("rmse", "r2", "rss"):
            assert app.get_score(row, column) == format_number(fit.scores.loc[row, column])

    reopened_app = AppDriver(case.method.name, **app.get_query_params())
    assert reopened_app.get_metrics() == app.get_metrics()
    assert reopened_app.get_control_values() == app.get_control_values()


@pytest.mark.parametrize(
    ("link", "expected_text"),
    [
        ("lasso?sample=diabetes&view=How it works", "inside a diamond"),
        ("lasso?sample=diabetes&view=Downloads", "import lrdash"),
        ("data?sample=diabetes&data_tab=Terms", "progression from age"),
        ("predict?sample=wave&predict_tab=x from y", "Read x off"),
        ("predict?sample=wave&predict_with=ridge&new.x=2.5", "extrapolation"),
        ('compare?sample=wave&skip=["LWLR","Gradient descent"]', "Use Least squares"),
    ],
)
def test_link_opens_expected_view_and_is_written_back_unchanged(link, expected_text):
    page, query_params = parse_link(link)
    app = AppDriver(page, **query_params)
    assert expected_text in app.get_text()
    assert app.get_query_params() == query_params


@pytest.mark.parametrize(
    "value",
    [
        mark_slow_unless(name == "negative", value, id=name)
        for name, value in INVALID_VALUES.items()
    ],
)
def test_invalid_link_values_fall_back_to_defaults(value):
    for page in ("gradient_descent", "elastic_net", "lwlr"):
        names = SHARED_PARAMETERS + [f"{page}.{name}" for name in PER_PAGE_PARAMETERS]
        app = AppDriver(page, **dict.fromkeys(names, value))
        assert app.get_metrics() == AppDriver(page).get_metrics()
    assert "Diabetes" in AppDriver("ols", sample=value).get_text()


def test_url_has_no_query_while_upload_is_open():
    app = AppDriver("ridge", sample="penguins").upload_frame("secret.csv", make_regression_frame())
    app.set_widget("selectbox", "Target", "x2")
    assert not app.app_test.query_params


def test_url_is_current_before_page_content_is_rendered(monkeypatch):
    """A reload during a long computation would otherwise follow a stale URL as a link."""
    app = AppDriver("ridge", sample="penguins")
    was_url_current = []

    def record_url_state(page, **_):
        was_url_current.append(links.is_url_current(page.workspace.tab))

    monkeypatch.setattr(tabs, "render_model_tabs", record_url_state)
    app.set_widget("toggle", "Intercept", False)
    assert app.get_query_params()["ridge.intercept"] == "false"

    app.app_test.query_params.clear()  # as the browser does when the page changes
    app.open_page("lasso")
    assert was_url_current == [True, True]
