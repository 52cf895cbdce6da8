"""Short descriptions that tell one model from another, in a table or in a file of results."""

from lrdash.analysis.fitted_model import FittedModel
from lrdash.data.expressions import format_conditions
from lrdash.report import summaries
from lrdash.utils.formatting import format_list, format_number
from lrdash.utils.records import get_non_default_fields

# The settings that change a model, and that neither its terms nor its tuning value show.
_DESIGN_FIELDS = ("missing", "missing_codes", "pool_below", "folds", "seed")


def format_method(model: FittedModel) -> str:
    """Return text such as "Ridge, λ = 2"."""
    parameter = model.method.tuning_parameter
    if not parameter:
        return model.method.title
    return f"{model.method.title}, {parameter.symbol} = {format_number(model.tuning_value)}"


def list_method_settings(model: FittedModel) -> list[str]:
    """Return text such as "batch size: 8" for each other setting that is not at its default."""
    values = get_non_default_fields(model.resolved_method)
    values.pop("errors", None)
    if not values.get("decay"):  # a constant rate has no floor
        values.pop("floor", None)
    if parameter := model.method.tuning_parameter:
        values.pop(parameter.name, None)
    values |= {
        name: value
        for name, value in get_non_default_fields(model.spec.design).items()
        if name in _DESIGN_FIELDS
    }
    if scaling := get_non_default_fields(model.spec).get("scaling"):
        values["scaling"] = scaling
    return [
        f"{summaries.get_setting_label(name)}: {summaries.format_setting_value(value)}"
        for name, value in values.items()
    ]


def describe_model(model: FittedModel) -> str:
    """Return one line with the method, the target, the terms and the rows."""
    design = model.design
    parts = [
        format_method(model),
        *list_method_settings(model),
        f"{design.target.label} on {format_list(design.term_names, max_items=4)}",
        f"n = {len(design.train_rows)}",
        f"weights: {summaries.format_weights(design.spec)}" if design.spec.weights else "",
        format_conditions(design.spec.where),
    ]
    return "; ".join(filter(None, parts))
