"""`lrdash.model_table` and `lrdash.write_report`: fits as a table or a document to hand in."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from lrdash.analysis.fit import Fit, get_fitted_model
from lrdash.analysis.fitted_model import FittedModel, fit_model
from lrdash.analysis.model_selection import related_models
from lrdash.report.model_column import ModelColumn
from lrdash.report.model_table import (
    DEFAULT_STATISTICS,
    ModelTable,
    choose_decimals,
    describe_slope_test,
)
from lrdash.saving.study import write_file
from lrdash.utils import checks


def model_table(
    fits: Mapping[str, Fit],
    statistics: Sequence[str] = DEFAULT_STATISTICS,
    decimals: int | None = None,
    common_rows: bool = False,
    by: str | None = None,
) -> pd.DataFrame:
    """Return a regression table of text, with one column per model and its note in `attrs["note"]`.

    Each term has a row for each statistic. The settings follow, then n, R² and the
    cross-validated RMSE.

    fits: the models by name. A least-squares model that adds terms to an earlier one, on the same
        rows, also gets ΔR² and its F test.
    statistics: any of "b", "se", "beta", "interval" and "p".
    decimals: the number of decimals. The default gives four significant digits.
    common_rows: whether to refit the models on the rows that all of them can use.
    by: a category. The last model is refitted for each level, and the note tests their slopes.
    """
    models = _extract_models(fits)
    if checks.check_choice("common_rows", common_rows, (True, False)):
        models = _refit_on_common_rows(models)
    slope_test = ""
    if by is not None:
        model = list(models.values())[-1]
        specs = related_models.make_level_specs(model, str(by))
        models = {name: fit_model(model.design.raw_columns, spec) for name, spec in specs.items()}
        slope_test = describe_slope_test(by, related_models.compare_slopes(model, str(by)))
    return ModelTable(_make_columns(models), statistics, decimals, slope_test).to_frame()


def write_report(path: str | os.PathLike, fits: Mapping[str, Fit]) -> None:
    """Write a report with methods, results, tables and diagnostics.

    path: the file to write, whose name ends in .docx for Word or in .html.
    fits: the models by name. The regression table has them all, and the text describes the last.
    """
    # These import plotly, which is slow to load and which no other function here needs.
    from lrdash.report.document.contents import ReportInput, build_report
    from lrdash.report.exports.report_formats import REPORT_EXTENSIONS, render_report

    extension = Path(path).suffix.lower()[1:] if isinstance(path, str | os.PathLike) else ""
    if extension not in REPORT_EXTENSIONS:
        raise checks.make_type_error("path", path, "a file name that ends in .docx or .html")
    models = _extract_models(fits)
    columns = _make_columns(models)
    table = ModelTable(columns, decimals=choose_decimals(columns)) if len(models) > 1 else None
    report = build_report(list(models.values())[-1], ReportInput(model_table=table))
    write_file(path, render_report(report, extension))


def _extract_models(fits: Mapping[str, Fit]) -> dict[str, FittedModel]:
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(fit, Fit) for fit in fits.values())
    ):
        expected = 'a dict of one or more fits by name, such as {"base": fit, "full": other}'
        raise checks.make_type_error("fits", fits, expected)
    return {str(name): get_fitted_model(fit) for name, fit in fits.items()}


def _make_columns(models: Mapping[str, FittedModel]) -> dict[str, ModelColumn]:
    return {name: ModelColumn.from_model(model) for name, model in models.items()}


def _refit_on_common_rows(models: Mapping[str, FittedModel]) -> dict[str, FittedModel]:
    conditions = [
        condition
        for model in models.values()
        for condition in related_models.list_row_conditions(model.design)
    ]
    specs = related_models.restrict_to_common_rows(
        list(map(related_models.get_resolved_spec, models.values())), conditions
    )
    return {
        name: fit_model(model.design.raw_columns, spec)
        for (name, model), spec in zip(models.items(), specs, strict=True)
    }
