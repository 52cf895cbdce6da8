"""The result of `lrdash.fit`. Every public member is documented in docs/api.md."""

import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.inspection.diagnostics import list_findings
from lrdash.analysis.inspection.marginal_effects import build_effects_table
from lrdash.analysis.inspection.model_margins import make_margins
from lrdash.analysis.inspection.optimum import find_optimum
from lrdash.analysis.model_selection.selection import Selection, describe_method_change
from lrdash.analysis.model_selection.suggestions import suggest_changes
from lrdash.analysis.prediction.calibration import invert_calibration_line
from lrdash.data.structure import Structure
from lrdash.utils.lazy import lazy_property


class Fit:
    """A fitted model. Each result is computed on first use, and each table is a copy."""

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"<Fit of {self._model.design.target.label} by {self._model.method!r}>"

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """One row per term: "estimate" in the units of the data, and "scaled" on the scaled terms.

        "beta" is in SDs of the target per SD of the term. Least squares adds "std_error", "t",
        "p_value", and the 95% confidence bounds "lower" and "upper". With CR2, AR(1) or ARMA
        errors it adds each test's "df". None for LWLR.
        """
        return self._model.coefficients

    @property
    def effects(self) -> pd.DataFrame:
        """The average marginal effect, "estimate", of each numeric or yes/no predictor and level.

        It is in the units of the data under any logs, powers and interactions, and NaN where it is
        not estimable. Least squares adds the 95% confidence bounds "lower" and "upper".
        """
        return self._effects.copy()

    @lazy_property
    def _effects(self) -> pd.DataFrame:
        return build_effects_table(make_margins(self._model))

    @property
    def fixed_effects(self) -> pd.Series | None:
        """The absorbed effects by column and level, or None if there are none.

        Each column's effects have a mean of 0 over the training rows, and add to the intercept.
        """
        return self._model.fixed_effects

    @property
    def anova(self) -> pd.DataFrame:
        """Least squares only: type II tests, with "df", "f", "p_value" and "partial_eta2".

        There is one row per predictor, tested together with its powers, and one per interaction.
        "sum_of_squares" is the reduction in the RSS that is due to that row's terms. With CR2,
        AR(1) or ARMA errors, each test has its own "denominator_df".
        """
        return self._model.anova

    @property
    def statistics(self) -> pd.Series:
        """Least squares only: R², adjusted R², sigma, df, the overall F test, AIC and BIC.

        Fixed effects add "within_r2", and "groups", the first absorbed column's level count.
        """
        return self._model.statistics

    @property
    def errors(self) -> str | None:
        """The type of standard error in use, such as "hc3". None unless this is least squares."""
        return self._model.covariance_type

    @property
    def structure(self) -> Structure:
        """The dependence between rows that the fit assumes: "independent", `Groups` or `Time`."""
        return self._model.structure

    @property
    def knob(self) -> float:
        """The value of the tuning parameter: this model's penalty, step or bandwidth k."""
        return self._model.tuning_value

    def at(self, knob: float) -> "Fit":
        """Return the fit at another value of the tuning parameter, reusing the computed path.

        knob: the penalty, step or bandwidth k.
        """
        return Fit(self._model.with_tuning_value(knob))

    @property
    def path(self) -> pd.DataFrame | None:
        """Scaled coefficients, one row per tuning value, from the simplest model. None for LWLR."""
        return self._model.path_table

    @property
    def cv(self) -> pd.DataFrame:
        """The cross-validated "mse" and its "std_error", one row per tuning value."""
        return self._model.cv_table

    @property
    def scores(self) -> pd.DataFrame:
        """The "rss", "rmse" and "r2" in training, in cross-validation and on any held-out rows."""
        return self._model.scores

    @property
    def typical_miss(self) -> float:
        """The unweighted cross-validated RMSE, in the units of the target."""
        return self._model.cv_rmse

    @lazy_property
    def findings(self) -> tuple[str, ...]:
        """The findings of the residual diagnostics, such as curvature or outliers, as sentences."""
        return tuple(finding.text for finding in list_findings(self._model))

    @property
    def suggestions(self) -> pd.DataFrame:
        """Changes to the terms that lower the cross-validated error on the same folds, best first.

        Each row has the "change", its "rmse", and the RMSE "before", in the units of the target.
        """
        return self._suggestions.copy()

    @lazy_property
    def _suggestions(self) -> pd.DataFrame:
        before = self._model.cv_rmse
        rows = [(text, rmse, before) for text, _, rmse in suggest_changes(self._model)]
        dtypes = {"change": "str", "rmse": float, "before": float}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats as sentences, such as dropped rows, excluded terms or a divergent descent."""
        return (*self._model.design.notes, *self._model.model_notes)

    def training_data(self) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
        """Return the (rows, terms) matrix, the target and the weights of the training rows.

        Logs and imputation are applied, and scaling is not. Constant and aliased terms are omitted.
        Any fixed effects are subtracted, and a row with a count is repeated.
        """
        design = self._model.design
        rows = design.train_rows
        row_labels = design.get_row_labels(rows)
        terms = self._model.fitted_path.retained_terms
        term_names = [design.term_names[j] for j in terms]
        return (
            pd.DataFrame(design.encode_rows(rows)[:, terms], row_labels, term_names),
            pd.Series(design.within_y[rows], row_labels, name=design.target.label),
            pd.Series(design.get_weights(rows), row_labels, name="weight"),
        )

    def predict(self, frame: pd.DataFrame, level: float | None = 0.95) -> pd.DataFrame:
        """Return one row per new row: its "prediction", "lower" and "upper" bounds, and a "note".

        frame: the new rows, with a column named after each predictor.
        level: the coverage of the prediction interval. None omits the interval.

        With a log target, the prediction is a median, and a last column has the "mean".
        """
        return self._model.predict(frame, level)

    def find_optimum(self, goal: str | float = "max", level: float = 0.95) -> pd.Series:
        """Return the value of each input that best meets `goal`, within the training rows' range.

        goal: "max", "min", or a value of the target to come closest to.
        level: the coverage of the prediction interval.

        The "prediction" there follows, with its "lower" and "upper" bounds, and a "note" if the
        optimum is on the boundary or the target is out of reach.
        """
        return find_optimum(self._model, goal).to_series(level)

    def calibrate(self, y: float, repeats: int = 1, level: float = 0.95) -> pd.Series:
        """Invert a least-squares line, and return "x" with its "lower" and "upper" bounds.

        y: the measured value of the target.
        repeats: the number of measurements that `y` is the mean of.
        level: the confidence level of the interval.
        """
        return invert_calibration_line(self._model.calibration_inference, y, repeats, level)


class SelectedFit(Fit):
    """The result of `lrdash.select_model`."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection.model)
        self._steps = selection.steps

    @property
    def selection_steps(self) -> pd.DataFrame:
        """One row per "change", in order, with the "rmse" that the search measured after it."""
        rows = [(step.change.text, step.rmse) for step in self._steps]
        if method_change := describe_method_change(self._model.method):
            rows.append((method_change, self._model.fixed_terms_cv_rmse))
        dtypes = {"change": "str", "rmse": float}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)


def get_fitted_model(fit: Fit) -> FittedModel:
    """Return the internal model behind `fit`, for API functions that take a user's fits."""
    return fit._model
