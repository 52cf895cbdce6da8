"""Results as data frames, shared by the pages and the downloads."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection import marginal_effects
from lrdash.analysis.inspection.predictive_margins import PredictiveMargins
from lrdash.analysis.model_selection.comparison import Comparison
from lrdash.data.columns import Column, Columns
from lrdash.data.design.matrix import Design
from lrdash.utils.arrays import subsample_rows
from lrdash.utils.formatting import (
    DEFAULT_DIGITS,
    choose_decimal_count,
    choose_digit_count,
    deduplicate_labels,
    format_count,
    format_fixed,
    format_list,
    format_p_value,
)

# The on-screen heading of each result column.
HEADINGS = {
    "std_error": "standard error",
    "classical_std_error": "classical SE",
    "held_out_rmse": "held-out RMSE",
    "p_value": "p",
    "lower": "95% lower",
    "upper": "95% upper",
    "rss": "RSS",
    "rmse": "RMSE",
    "r2": "R²",
    "vif": "VIF",
    "beta": "standardised β",
    "f": "F",
    "partial_eta2": "partial η²",
    "denominator_df": "error df",
    "sum_of_squares": "sum of squares",
}
_STATISTIC_HEADINGS = {
    "adjusted_r2": "adjusted R²",
    "within_r2": "within R²",
    "sigma": "residual SD",
    "df": "residual df",
    "aic": "AIC",
    "bic": "BIC",
}

MAX_ROWS_WITH_ZEROS = 30  # a longer coefficient table omits its zeros
_INTERVAL_COLUMNS = ("estimate", "prediction", "lower", "upper")
MAX_PREVIEW_LEVELS = 3
MAX_HISTOGRAM_ROWS = 50_000
MAX_HISTOGRAM_LEVELS = 30
HISTOGRAM_BIN_COUNT = 20


def build_coefficient_table(model: LinearModel) -> pd.DataFrame:
    """Return `model.coefficients` arranged for display.

    A method that selects terms lists its nonzero coefficients first. Least squares gains "vif"
    and, if its standard errors are not classical, "classical_std_error".
    """
    table = model.coefficients
    inference = model.inference
    if model.method.selects_terms:
        return table.sort_values("estimate", key=lambda estimates: estimates == 0, kind="stable")
    if not inference:
        return table
    if inference.covariance_type != "classical":
        table.insert(3, "classical_std_error", inference.get_distribution("classical").std_errors)
    vif = np.append(np.nan, inference.vif) if inference.has_intercept else inference.vif
    return table.assign(vif=vif)


def drop_zero_coefficients(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a coefficient table without its zeros if it is long, and a note for any removed."""
    is_zero = table["estimate"] == 0
    zero_count = int(is_zero.sum())
    if len(table) <= MAX_ROWS_WITH_ZEROS or not zero_count:
        return table, []
    return table[~is_zero], [f"Not listed: {format_count(zero_count, 'term')} at zero."]


def format_p_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with any numeric "p_value" column as text. Downloads keep all the digits."""
    if "p_value" not in table or table["p_value"].dtype.kind != "f":
        return table
    return table.assign(p_value=table["p_value"].map(format_p_value))


def build_statistics_table(model: FittedModel) -> pd.DataFrame:
    """Return one row of fit statistics for a least-squares `model`."""
    table = model.statistics.filter(_STATISTIC_HEADINGS).rename(_STATISTIC_HEADINGS).to_frame().T
    # Only differences between these matter, so they need decimals however large they are.
    return table.assign(**{name: format_fixed(table[name].iloc[0], 1) for name in ("AIC", "BIC")})


def build_f_test_table(model: FittedModel) -> pd.DataFrame:
    """Return the overall F test of a least-squares `model`, followed by its type II tests."""
    inference = model.inference
    assert inference
    overall_test = model.overall_test
    overall_row = pd.DataFrame(
        [(overall_test.df, overall_test.statistic, overall_test.p_value)],
        index=["all terms"],
        columns=["df", "f", "p_value"],
    )
    anova = model.anova
    if "denominator_df" in anova:
        overall_row["denominator_df"] = overall_test.denominator_df
    residual_row = pd.DataFrame(
        {"df": inference.residual_df, "sum_of_squares": inference.solution.rss}, ["residuals"]
    )
    table = pd.concat([overall_row, anova, residual_row])
    table.index = pd.Index(deduplicate_labels(list(table.index)), name="type II test of")
    return table[list(dict.fromkeys(["sum_of_squares", *table.columns]))]


def build_effect_tables(margins: PredictiveMargins, name: str) -> dict[str, pd.DataFrame]:
    """Return the tables that apply to predictor `name`, by heading.

    They are its adjusted means, simple slopes and pairwise differences. A category with too many
    levels has none.
    """
    level_count = len(margins.design.find_discrete_values(name))
    if level_count > marginal_effects.MAX_COMPARED_LEVELS:
        return {}
    tables = {}
    if level_count:
        tables["Adjusted means"] = marginal_effects.compute_adjusted_means(margins, name)
    if margins.inference and margins.inference.residual_df:
        if moderators := marginal_effects.list_moderators(margins, name):
            moderator_text = format_list(moderators[: marginal_effects.MAX_MODERATORS])
            heading = f"Its effect at each {moderator_text} (simple slopes)"
            tables[heading] = marginal_effects.compute_simple_slopes(margins, name)
        if level_count > 2:
            heading = "Differences between levels, with Tukey's correction"
            tables[heading] = marginal_effects.compare_levels(margins, name)
    return tables


def build_path_table(model: FittedModel) -> pd.DataFrame:
    """Return a row for each tuning value: its errors, then its scaled coefficients."""
    errors = model.cv_table.add_prefix("cv_").assign(training_mse=model.validated_path.training_mse)
    return pd.concat([errors, model.path_table], axis=1)


def list_lars_events(model: LinearModel) -> pd.DataFrame:
    """Return the "step", "event" and "term" of each change in the active set of a LARS path.

    The event is "enters", at the start of the step, or "leaves", at its end.
    """
    is_active = model.fitted_path.coefficients != 0
    row_indices, term_indices = np.nonzero(is_active[1:] != is_active[:-1])
    steps = row_indices + 1
    events = np.where(is_active[steps, term_indices], "enters", "leaves")
    term_names = np.array(model.design.term_names, dtype=object)[term_indices]
    table = pd.DataFrame({"step": steps, "event": events, "term": term_names})
    return table.sort_values(["step", "event"])


def build_lars_step_table(model: LinearModel) -> pd.DataFrame:
    """Return a row for each LARS step, with the terms that enter and any that leave."""
    terms_by_event = list_lars_events(model).groupby(["step", "event"])["term"].agg(", ".join)
    steps = pd.RangeIndex(1, len(model.fitted_path.tuning_values), name="step")
    table = terms_by_event.unstack(fill_value="").reindex(steps, fill_value="")
    return table.rename_axis(columns=None)


class NumberFormat(NamedTuple):
    """A column's count of decimals or, if that is None, its significant digits."""

    decimals: int | None
    digits: int


def choose_number_formats(table: pd.DataFrame) -> dict[Hashable, NumberFormat]:
    """Return the format of each numeric column, by name.

    An estimate and its bounds share one, with enough digits to resolve the narrowest interval.
    """
    numbers = {
        name: values.astype(float) for name, values in table.items() if values.dtype.kind in "fi"
    }
    formats = {
        name: NumberFormat(choose_decimal_count(values.tolist(), DEFAULT_DIGITS), DEFAULT_DIGITS)
        for name, values in numbers.items()
    }
    if "lower" in numbers and "upper" in numbers:
        names = [name for name in _INTERVAL_COLUMNS if name in numbers]
        values = pd.concat([numbers[name] for name in names])
        half_widths = (numbers["upper"] - numbers["lower"]) / 2
        digits = choose_digit_count(values.abs().max(), half_widths[half_widths > 0].min())
        shared_decimals = choose_decimal_count(values.tolist(), digits)
        formats |= dict.fromkeys(names, NumberFormat(shared_decimals, digits))
    return formats


def join_coefficients(comparison: Comparison) -> pd.DataFrame:
    """Return a column of estimates for each linear method, with NaN for a term that it lacks."""
    columns = {}
    for name, model in comparison.method_models.items():
        coefficients = model.coefficients
        if coefficients is not None:
            columns[comparison.titles[name]] = coefficients["estimate"]
    return pd.concat(columns, axis=1, sort=False) if columns else pd.DataFrame()


def summarize_columns(columns: Columns, names: list[str], roles: Mapping[str, str]) -> pd.DataFrame:
    """Return the type, role, missing count, range and histogram of each column in `names`.

    roles: the text for each column that the model uses, by name.
    """
    rows = []
    for name in names:
        column = columns[name]
        role = roles.get(name, "not used")
        value_text = _describe_values(column)
        histogram = _compute_histogram(column)
        rows.append((name, column.kind, role, column.missing_count, value_text, histogram))
    headings = ["column", "type", "role", "missing", "values", "histogram"]
    return pd.DataFrame(rows, columns=headings).set_index("column")


def _describe_values(column: Column) -> str:
    """Return a column's range or, for a category, its level count and first levels."""
    if column.missing_count == len(column.values):
        return ""
    if column.kind != "category":
        return f"{column.format_value(column.low)} to {column.format_value(column.high)}"
    text = f"{len(column.levels):,}: {', '.join(column.levels[:MAX_PREVIEW_LEVELS])}"
    if len(column.levels) > MAX_PREVIEW_LEVELS:
        text += ", …"
    return text


def _compute_histogram(column: Column) -> list[int]:
    """Return the counts of a sample of rows, by level or in bins of equal width."""
    values = column.values[subsample_rows(np.arange(len(column.values)), MAX_HISTOGRAM_ROWS)]
    values = values[~np.isnan(values)]
    if column.kind == "category":
        return np.bincount(values.astype(np.intp))[:MAX_HISTOGRAM_LEVELS].tolist()
    # Halving before subtracting keeps the range of extreme values from overflowing.
    half_range = column.high / 2 - column.low / 2
    fractions = (values / 2 - column.low / 2) / (half_range or 1)
    # The factor is just below the bin count, so that the maximum falls in the last bin.
    bin_indices = (fractions * (HISTOGRAM_BIN_COUNT - 0.001)).astype(np.intp)
    return np.bincount(bin_indices, minlength=HISTOGRAM_BIN_COUNT).tolist()


def summarize_dropped_rows(design: Design) -> pd.DataFrame:
    """Return a row for each column and reason that drops rows, the largest count first.

    "rows missing only this" counts the rows that no other column or reason drops.
    """
    reason_counts = np.zeros(len(design.columns.row_labels), dtype=np.int32)
    for dropped in design.dropped:
        reason_counts[dropped.rows] += 1
    rows = []
    for dropped in design.dropped:
        row_count = len(dropped.rows)
        exclusive_count = int((reason_counts[dropped.rows] == 1).sum())
        label_text = format_list(design.get_row_labels(dropped.rows))
        rows.append((dropped.column, dropped.reason.value, row_count, exclusive_count, label_text))
    headings = ["column", "problem", "rows", "rows missing only this", "row numbers"]
    table = pd.DataFrame(rows, columns=headings).set_index("column")
    return table.sort_values("rows", ascending=False)
