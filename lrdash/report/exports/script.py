"""Python scripts that reproduce a model. The user's text enters them only through `repr`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pprint import pformat
from typing import Any

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.data.generator import Recipe
from lrdash.utils.records import get_non_default_fields


@dataclass(frozen=True)
class LoadingCode:
    """The code that loads a script's data.

    imports: any import lines besides `import lrdash`, each ending in a newline.
    expression: an expression whose value is the DataFrame.
    """

    imports: str
    expression: str

    @staticmethod
    def from_file(file_name: str, options: Mapping[str, Any]) -> "LoadingCode":
        """Return code that reads a data file. `options` are keywords of `lrdash.read_table`."""
        arguments = repr(file_name)
        if options:
            arguments += f", {_format_keywords(options)}"
        return LoadingCode("", f"lrdash.read_table({arguments}).frame")

    @staticmethod
    def from_archive(file_name: str, category_columns: Sequence[str]) -> "LoadingCode":
        """Return code that loads the table of a saved .lrdash file."""
        conversion = _format_category_conversion(category_columns)
        return LoadingCode("", f"lrdash.load({file_name!r}).table.frame{conversion}")

    @staticmethod
    def from_sample(sample: str | Recipe, category_columns: Sequence[str]) -> "LoadingCode":
        """Return code that loads the named sample data set, or generates the data of a recipe."""
        if isinstance(sample, Recipe):
            imports = "from lrdash.data.generator import Recipe\n"
            expression = f"{sample!r}.draw()"
        else:
            imports = "from lrdash.data import samples\n"
            expression = f"samples.load({sample!r})"
        return LoadingCode(imports, expression + _format_category_conversion(category_columns))


def build_script(model: FittedModel, loading_code: LoadingCode) -> str:
    """Return a script that refits `model` with lrdash and prints its results."""
    lines = _build_fit_lines(model, loading_code)
    if isinstance(model, LinearModel):
        lines.append("print(fit.coefficients.to_string())")
    lines.append("print(fit.scores)\n")
    return "\n".join(lines)


def build_sklearn_script(model: FittedModel, loading_code: LoadingCode) -> str | None:
    """Return a script that fits the same model in scikit-learn, or None if it has no equivalent."""
    if not isinstance(model, LinearModel) or model.has_unpenalised_terms:
        return None
    estimator_call = model.method.to_sklearn_call(model.tuning_value, model.fitted_path.problem)
    if not estimator_call:
        return None
    class_name, keywords = estimator_call
    if not model.spec.design.intercept:
        keywords = keywords | {"fit_intercept": False}
    lines = [
        f"import numpy as np\nfrom sklearn.linear_model import {class_name}\n",
        *_build_fit_lines(model, loading_code),
        "X, y, w = fit.training_data()  # the same rows and terms, after any logs",
        *_build_scaling_lines(model),
        f"model = {class_name}({_format_keywords(keywords)})",
        "model.fit(Z, y, sample_weight=w)",
        "print(model.coef_)  # the scaled coefficients\n",
    ]
    return "\n".join(lines)


def _build_fit_lines(model: FittedModel, loading_code: LoadingCode) -> list[str]:
    """Return the lines that define the script's variables `frame` and `fit`."""
    keywords = get_non_default_fields(model.spec.design) | get_non_default_fields(model.spec)
    del keywords["design"]
    target = keywords.pop("target")
    method_class = type(keywords.pop("method"))
    structure = keywords.pop("structure", None)

    imports = "import lrdash\n"
    method_module = method_class.__module__
    if method_module.startswith("lrdash."):
        method_module = "lrdash"  # the package exports every built-in method
    else:
        imports += f"import {method_module}\n"
    method_keywords = _format_keywords(get_non_default_fields(model.method))

    lines = [
        imports + loading_code.imports,
        f"frame = {loading_code.expression}",
        "fit = lrdash.fit(",
        "    frame,",
        f"    {target!r},",
        f"    {method_module}.{method_class.__name__}({method_keywords}),",
    ]
    lines += [_format_keyword_line(name, value) for name, value in keywords.items()]
    if structure:
        # The repr of a `Groups` or `Time` starts with its unqualified class name.
        qualifier = "" if isinstance(structure, str) else "lrdash."
        lines.append(f"    structure={qualifier}{structure!r},")
    lines.append(")")
    return lines


def _build_scaling_lines(model: LinearModel) -> list[str]:
    """Return the lines that define `Z`, the script's `X` with the model's scaling."""
    if model.spec.scaling == "none":
        return ["Z = X"]
    lines = [
        "mean = np.average(X, axis=0, weights=w)",
        "sd = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=w))",
    ]
    if not model.spec.design.intercept:
        # With no intercept, a constant column stays in the model and is scaled by its magnitude.
        lines.append("sd = np.where(np.ptp(X.to_numpy(), axis=0) > 0, sd, abs(mean))")
    lines.append("Z = X / sd**2" if model.spec.scaling == "variance" else "Z = X / sd")
    return lines


def _format_keyword_line(name: str, value: Any) -> str:
    """Return one indented keyword argument, with any continuation lines aligned to its value."""
    if isinstance(value, tuple):
        value = list(value)
    prefix = f"    {name}="
    value_text = pformat(value, width=80, compact=True, sort_dicts=False)
    aligned_text = value_text.replace("\n", "\n" + " " * len(prefix))
    return f"{prefix}{aligned_text},"


def _format_keywords(keywords: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in keywords.items())


def _format_category_conversion(column_names: Sequence[str]) -> str:
    if not column_names:
        return ""
    dtypes = dict.fromkeys(column_names, "category")
    return f".astype({dtypes!r})"
