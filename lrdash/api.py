"""`lrdash.fit` and the other entry points: the same pipeline as the pages, in one call."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields, replace
from typing import Any

import pandas as pd

from lrdash.analysis.fit import Fit, SelectedFit
from lrdash.analysis.fitted_model import FittedModel, fit_model, fit_model_on_folds
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.forecasting.forecaster import Forecaster
from lrdash.analysis.forecasting.series_table import SeriesTable
from lrdash.analysis.model_selection.comparison import Comparison, limit_nested_folds, score_nested
from lrdash.analysis.model_selection.selection import select_terms_and_method
from lrdash.analysis.search.changes import remove_selected_terms
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.scores import CVScore, score_mean_predictor
from lrdash.data.columns import extract_columns
from lrdash.data.design.builder import build_design
from lrdash.data.spec import DesignSpec
from lrdash.methods.base import Method
from lrdash.methods.ols import OLS
from lrdash.methods.registry import METHODS
from lrdash.report.forecast_summary import Forecast
from lrdash.utils import checks
from lrdash.utils.threads import single_threaded_blas


@single_threaded_blas
def fit(
    frame: pd.DataFrame,
    target: str,
    method: Method,
    *,
    scaling: str = "sd",
    rule: str = "min",
    grid: Sequence[float] | None = None,
    **keywords: Any,
) -> Fit:
    """Fit a regression of one column on the others. Unusable data or settings raise `DataError`.

    frame: the data, which is not modified.
    target: the name of the column to predict.
    method: a method with its settings, such as `lrdash.OLS()` or `lrdash.Lasso()`.
    scaling: divide each term by its "sd", by its "variance", or by "none".
    rule: cross-validation selects the minimum error ("min"), or the simplest model within one
        standard error of it ("1se").
    grid: penalties or bandwidths to evaluate, replacing the method's default grid.

    Keywords for the terms:

    predictors: column names. The default is every usable column.
    derived: new columns, as {"per head": ("gdp", "/", "people")}. The operator is + - * or /, and
        each operand is a column name or a number. A value can also be a `lrdash.RowMean`, `Lag`,
        `Difference` or `Bins`.
    centre: predictors to mean-centre before their powers and interactions are formed.
    keep: predictors that are never penalised or dropped.
    selected: columns whose logs, curves, seasons and interactions a search chose. Those terms
        get no p-values. `select_model` sets this.
    intercept: False fits through the origin.
    degree: the polynomial degree of every numeric predictor.
    powers: the polynomial degree of single predictors, as {name: degree}.
    splines: natural cubic splines, as {name: degrees of freedom}. They replace `degree`.
    log: names of the target or of predictors to transform by the natural log.
    log1p: the same for log(1 + x), which allows zeros.
    interactions: names, every pair of which gets an interaction.
    pairs: single interactions, as pairs of names.
    references: the reference level of categorical predictors, as {name: level}.
    seasons: categories made from dates, as {name: ["month"]}; or "quarter", "weekday", "hour".
    absorb: columns whose levels each get a fixed effect, which is removed by demeaning.
    pool_below: pool the levels that have fewer rows than this.

    Keywords for the rows:

    where: use only the rows that meet all these conditions, as [("year", ">=", 2010)]. The operator
        is ==, !=, <, <=, >, >=, "in" or "not in". ("year", "is missing") and "is not missing"
        take no value. The name "row" stands for the frame's index.
    weights: the name of a column of precision weights: twice the weight is half the noise variance.
    weighting: use that column as "x", "1/x" or "1/x^2". With "count", each row instead stands for
        that many identical observations.
    missing: "drop" a row with a missing predictor, or "fill" the value by imputation.
    missing_codes: numbers that mean missing, as {name: [codes]}.
    leave_out: index labels of rows to exclude.
    holdout: the fraction of rows to hold out as a test set.
    holdout_where: alternatively the rows to hold out, as conditions like those of `where`.
    structure: the dependence between rows: "independent", `lrdash.Groups(column)` or
        `lrdash.Time(column)`. The default, "auto", detects it from the data.
    folds: the number of cross-validation folds, 10 by default. The row count gives leave-one-out.
    seed: the random seed for the folds and the held-out rows.

    Returns a fit whose members docs/api.md lists.
    """
    spec = _make_spec(target, method, scaling=scaling, rule=rule, grid=grid, **keywords)
    return Fit(fit_model(extract_columns(frame), spec))


def select_model(frame: pd.DataFrame, target: str, **keywords: Any) -> SelectedFit:
    """Search for the logs, splines, seasons and interactions that predict best, and fit them.

    frame: the data, which is not modified.
    target: the name of the column to predict.
    keywords: any keywords of `lrdash.fit` except `grid`. The search keeps the terms that they give.

    The method is least squares, or ridge or the lasso if there are few rows for each term. The
    result is a fit that also has `selection_steps`.
    """
    spec = _make_spec(target, OLS(), **keywords)
    design = build_design(extract_columns(frame), remove_selected_terms(spec.design))
    return SelectedFit(select_terms_and_method(Folds.from_design(design), spec))


def forecast(
    frame: pd.DataFrame,
    target: str,
    periods: int | None = None,
    future: pd.DataFrame | None = None,
    level: float = 0.95,
    **keywords: Any,
) -> Forecast:
    """Forecast a column from its level, trend and seasons, and from any predictors.

    frame: the data, with a date or a year, and one row per period of each series.
    target: the name of the column to forecast.
    periods: how many to forecast. The default is those that `future` lists, or that `frame` lists
        with no target after its last observation, or else 12.
    future: the predictors' values, in a row per period. Those that it lacks are assumed.
    level: the coverage of the prediction intervals.
    keywords: any keywords of `lrdash.fit`. Those for the terms and rows apply.

    Returns a result with `table`, `parts`, `future`, `total`, `scores` and `notes`.
    """
    spec = _make_spec(target, OLS(), **keywords).design
    table = SeriesTable.from_columns(extract_columns(frame), spec)
    forecaster = Forecaster(table)
    names = table.rows_by_name
    return Forecast(
        table, [forecaster.forecast_series(name, periods, level, future) for name in names]
    )


def compare(
    frame: pd.DataFrame, target: str, methods: Iterable[Method] | None = None, **keywords: Any
) -> Comparison:
    """Cross-validate methods and the mean predictor on the same folds, and recommend one.

    frame: the data, which is not modified.
    target: the name of the column to predict.
    methods: a list such as `[lrdash.OLS(), lrdash.Lasso()]`. The default is all eight.
    keywords: any keywords of `lrdash.fit`.

    The result has `scores`, with one row per method; `recommended`, a method's title or None; and
    `notes`.
    """
    if methods is None:
        methods = [method_class() for method_class in METHODS.values()]
    method_list = list(methods) if isinstance(methods, Iterable) else []
    if not method_list or not all(isinstance(method, Method) for method in method_list):
        raise checks.make_type_error("methods", methods, "a list such as [lrdash.OLS()]")
    specs = [_make_spec(target, method, **keywords) for method in method_list]
    columns = extract_columns(frame)
    design_spec = limit_nested_folds(specs[0].design, len(frame))
    candidates = {repr(spec.method): replace(spec, design=design_spec) for spec in specs}
    folds = Folds.from_design(build_design(columns, design_spec))

    def score_candidate(name: str) -> tuple[FittedModel, CVScore]:
        spec = candidates[name]
        model = fit_model_on_folds(folds, spec)
        return model, score_nested(model)

    # Two settings of one method are told apart by their reprs.
    title_counts = Counter(spec.method.title for spec in candidates.values())
    titles = {
        name: spec.method.title if title_counts[spec.method.title] == 1 else name
        for name, spec in candidates.items()
    }
    return Comparison.from_candidates(titles, score_candidate, score_mean_predictor(folds))


def _make_spec(target: str, method: Method, /, **keywords: Any) -> ModelSpec:
    model_fields = [field.name for field in fields(ModelSpec) if field.default is not MISSING]
    design_fields = [field.name for field in fields(DesignSpec) if field.name != "target"]
    checks.check_keywords(keywords, model_fields + design_fields)
    model_keywords = {name: keywords.pop(name) for name in model_fields if name in keywords}
    return ModelSpec(DesignSpec(target, **keywords), method, **model_keywords)
