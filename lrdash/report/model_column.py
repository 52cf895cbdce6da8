"""What the regression table needs of one model, without its data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inference.covariance_selection import CLUSTER_ROBUST_TYPES
from lrdash.analysis.model_selection.nested_tests import ModelSummary
from lrdash.analysis.model_selection.related_models import list_row_conditions
from lrdash.data.expressions import Condition
from lrdash.report import dependence_descriptions, summaries
from lrdash.report.model_descriptions import format_method, list_method_settings
from lrdash.utils.formatting import format_list, format_rows

MAX_ZERO_COEFFICIENTS = 30  # a model with more zero coefficients lists none of them


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """One model's column of the table. Each dict has the same row labels for every model.

    settings: "" where one does not apply.
    counts: 0 where one does not apply.
    statistics: NaN where one does not apply.
    where: the filter.
    row_conditions: those that select the rows which the model can use.
    """

    summary: ModelSummary
    coefficients: pd.DataFrame
    settings: dict[str, str]
    absorbed: tuple[str, ...]
    counts: dict[str, int]
    statistics: dict[str, float]
    validation_target: str
    where: Sequence[Condition]
    row_conditions: tuple[Condition, ...]

    @staticmethod
    def from_model(model: FittedModel, reading_text: str = "") -> "ModelColumn":
        """Return the column for `model`.

        reading_text: describes the options that its table was read with.
        """
        design = model.design
        summary = ModelSummary.from_model(model)
        table = summary.coefficients
        if (table["estimate"] == 0).sum() > MAX_ZERO_COEFFICIENTS:
            table = table[table["estimate"] != 0]
        statistics = model.statistics if model.inference else {}
        group_count = (
            len(design.encoders[design.absorbed[0]].discrete_levels) if design.absorbed else 0
        )
        return ModelColumn(
            summary=summary,
            coefficients=table,
            settings=_format_settings(model, reading_text),
            absorbed=design.absorbed,
            counts={
                "n": len(design.train_rows),
                "Groups": group_count,
                "Rows held out": len(design.test_rows),
            },
            statistics={
                "R²": summary.r2,
                "Adjusted R²": statistics.get("adjusted_r2", np.nan),
                "Within R²": statistics.get("within_r2", np.nan),
                "RMSE (cross-validated)": model.cv_rmse,
            },
            validation_target=dependence_descriptions.describe_validation_target(model.folds),
            where=design.spec.where,
            row_conditions=list_row_conditions(design),
        )


def _format_settings(model: FittedModel, reading_text: str) -> dict[str, str]:
    design = model.design
    cluster_column = design.group_column if model.covariance_type in CLUSTER_ROBUST_TYPES else None
    return {
        "Target": design.target.label,
        "Method": format_method(model),
        "Settings": "; ".join(list_method_settings(model)),
        "Read with": reading_text,
        "Reference levels": format_list(summaries.list_reference_levels(design)),
        "Weights": summaries.format_weights(design.spec),
        "Centred": format_list(design.spec.centre),
        "Always kept": format_list(design.spec.keep) if model.method.is_regularized else "",
        "Rows left out": format_rows(design.spec.leave_out) if design.spec.leave_out else "",
        "Standard errors": dependence_descriptions.COVARIANCE_LABELS.get(
            model.covariance_type or "", ""
        ),
        "Clustered by": cluster_column or "",
    }
