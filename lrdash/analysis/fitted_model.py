"""One model on a validated path: the internal object that analyses, reports and pages share.

Users get `lrdash.analysis.fit.Fit`, which wraps one of these.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrdash.analysis import model_tables
from lrdash.analysis.folds.partition import Folds
from lrdash.analysis.inference import f_tests
from lrdash.analysis.inference.covariance_selection import check_covariance_type
from lrdash.analysis.inference.fit_statistics import compute_fit_statistics
from lrdash.analysis.inference.notes import list_inference_notes
from lrdash.analysis.inference.ols_inference import OLSInference
from lrdash.analysis.inference.sampling_distribution import FTest
from lrdash.analysis.models.base import FittedPath
from lrdash.analysis.models.linear import LinearPath
from lrdash.analysis.prediction.conformal import OutOfFoldResiduals, compute_out_of_fold_residuals
from lrdash.analysis.prediction.predictor import NoiseModel, ProbabilityInterval, predict_frame
from lrdash.analysis.search.optimism import get_optimism_factor
from lrdash.analysis.spec import ModelSpec
from lrdash.analysis.validation.validated_path import ValidatedPath
from lrdash.data.columns import Columns
from lrdash.data.design.builder import build_design
from lrdash.data.design.matrix import Design
from lrdash.data.structure import Structure
from lrdash.methods.base import Method
from lrdash.methods.ols import OLS
from lrdash.utils import checks
from lrdash.utils.arrays import Array, Indices
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import format_list
from lrdash.utils.lazy import lazy_property

MAX_CACHED_FITTED_VALUES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model of any method. Each result is computed on first use, and each table is a copy.

    validated_path: the method's whole path, with its cross-validation.
    fitted_path: that path as fitted on all training rows.
    spec: the settings that select this model.
    index: this model's index on the path.
    """

    validated_path: ValidatedPath
    fitted_path: FittedPath
    spec: ModelSpec
    index: int

    @property
    def method(self) -> Method:
        return self.spec.method

    @property
    def resolved_method(self) -> Method:
        """The method with its data-dependent defaults, such as a learning rate, filled in."""
        return self.method

    @property
    def folds(self) -> Folds:
        return self.validated_path.folds

    @property
    def design(self) -> Design:
        return self.folds.design

    @property
    def structure(self) -> Structure:
        return self.design.structure

    @property
    def tuning_value(self) -> float:
        """This model's penalty, step or bandwidth."""
        return float(self.fitted_path.tuning_values[self.index])

    def with_tuning_value(self, tuning_value: float) -> "FittedModel":
        """Return the model at `tuning_value`, reusing this one's path where it can."""
        return select_model_on_path(self.validated_path, self.spec.with_tuning_value(tuning_value))

    @property
    def has_diverged(self) -> bool:
        return False

    @property
    def has_unpenalised_terms(self) -> bool:
        """Whether the method exempts some terms from its penalty."""
        return False

    @property
    def nonzero_term_count(self) -> int | None:
        """The number of nonzero coefficients, or None for a model with no coefficients."""
        return None

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """The table that `Fit.coefficients` documents."""
        return None

    @property
    def fixed_effects(self) -> pd.Series | None:
        """The series that `Fit.fixed_effects` documents."""
        design = self.design
        if not design.fixed_effects:
            return None
        slopes = self.fitted_path.get_global_slopes(self.index)
        effects = {
            name: pd.Series(values, design.encoders[name].discrete_levels)
            for name, values in design.fixed_effects.estimate_effects(slopes).items()
        }
        return pd.concat(effects, names=["column", "level"]).rename("effect")

    @property
    def path_table(self) -> pd.DataFrame | None:
        """The table that `Fit.path` documents."""
        return None

    @property
    def inference(self) -> OLSInference | None:
        """Standard errors and tests, which only least squares has."""
        return None

    def require_inference(self) -> OLSInference:
        """Return `inference`, or raise `DataError` if the method is not least squares."""
        if self.inference is None:
            raise DataError(
                f"This result needs least squares, but the method is {self.method.title}. "
                "Fit with lrdash.OLS()."
            )
        return self.inference

    @property
    def covariance_type(self) -> str | None:
        """The type of standard error in use, or None if the method is not least squares."""
        return self.inference.covariance_type if self.inference else None

    @lazy_property
    def overall_test(self) -> FTest:
        """Least squares only: the F test of all terms, with no p-value after a search."""
        test = f_tests.compute_overall_test(self.require_inference())
        return test._replace(p_value=np.nan) if self.design.is_selected.any() else test

    @property
    def anova(self) -> pd.DataFrame:
        """Least squares only: the table that `Fit.anova` documents."""
        return self._anova.copy()

    @lazy_property
    def _anova(self) -> pd.DataFrame:
        return f_tests.compute_type_ii_tests(self.require_inference())

    @property
    def statistics(self) -> pd.Series:
        """Least squares only: the series that `Fit.statistics` documents."""
        return compute_fit_statistics(self.require_inference(), self.overall_test)

    @lazy_property
    def calibration_inference(self) -> OLSInference:
        """The inference for inverse prediction, whose interval assumes one noise variance."""
        inference = self.require_inference()
        if inference.method.errors == "auto" and self.design.clusters is None:
            return OLSInference(inference.path, OLS("classical"))
        return inference

    @property
    def cv_table(self) -> pd.DataFrame:
        """The table that `Fit.cv` documents."""
        curve = self.validated_path.curve
        return pd.DataFrame({"mse": curve.mse, "std_error": curve.std_error}, self._tuning_index)

    @property
    def _tuning_index(self) -> pd.Index:
        parameter = self.method.tuning_parameter
        dtype = float if parameter and not parameter.is_integer else int
        name = parameter.name if parameter else "model"
        return pd.Index(self.fitted_path.tuning_values.astype(dtype), name=name)

    @property
    def scores(self) -> pd.DataFrame:
        """The table that `Fit.scores` documents."""
        return self._scores.copy()

    @lazy_property
    def _scores(self) -> pd.DataFrame:
        return model_tables.build_score_table(
            self.validated_path, self.index, get_optimism_factor(self.folds)
        )

    def compute_fitted_values(self) -> tuple[Indices, Array]:
        """Return the (n,) training rows and their (n,) fitted values.

        Where each fitted value takes a pass over the data, the rows are a seeded sample.
        """
        rows = self.fitted_path.limit_rows(self.design.train_rows)
        if len(rows) > MAX_CACHED_FITTED_VALUES:
            return rows, self.fitted_path.predict_rows(rows, self.index)
        return rows, self._cached_fitted_values.copy()

    @lazy_property
    def _cached_fitted_values(self) -> Array:
        rows = self.fitted_path.limit_rows(self.design.train_rows)
        return self.fitted_path.predict_rows(rows, self.index)

    @lazy_property
    def smearing_factor(self) -> float:
        """The mean of exp(residual) under a log target (Duan, 1983), or else 1."""
        target = self.design.target
        if not target.log:
            return 1.0
        rows, fitted = self.compute_fitted_values()
        return float(np.nanmean(target.decode(self.design.y[rows] - fitted)) + target.log_offset)

    @lazy_property
    def out_of_fold(self) -> OutOfFoldResiduals:
        return compute_out_of_fold_residuals(self.validated_path, self.tuning_value)

    @property
    def cv_rmse(self) -> float:
        """The unweighted cross-validated RMSE on the response scale, corrected for optimism."""
        return get_optimism_factor(self.folds) * self.fixed_terms_cv_rmse

    @property
    def fixed_terms_cv_rmse(self) -> float:
        """The same RMSE, as if the terms had been chosen without seeing the rows."""
        if self.design.target.log or self.design.weights is not None:
            return self.out_of_fold.rmse
        return float(np.sqrt(self.validated_path.curve.mse[self.index]))

    @lazy_property
    def test_rmse(self) -> float:
        """The unweighted RMSE of the held-out rows on the response scale."""
        rows, predicted = self.fitted_path.predict_for_scoring(self.design.test_rows, self.index)
        return OutOfFoldResiduals(self.design, rows, predicted).rmse

    @property
    def noise_model(self) -> NoiseModel:
        """The source of prediction intervals.

        Exact intervals need least squares on independent, homoskedastic rows. All other models get
        conformal intervals from out-of-fold residuals. A probability gets a confidence interval
        instead, which only least squares has.
        """
        inference = self.inference
        if self.design.has_binary_target:
            return ProbabilityInterval(inference)
        if self.design.has_selected_terms or self.design.fixed_effects:
            return self._widened_out_of_fold
        if not inference or self.design.clusters is not None:
            return self.out_of_fold
        if inference.method.errors == "classical" or not inference.residual_df:
            return inference
        return inference if self.out_of_fold.has_uniform_noise else self.out_of_fold

    @lazy_property
    def _widened_out_of_fold(self) -> OutOfFoldResiduals:
        out_of_fold = self.out_of_fold
        y = self.design.y[out_of_fold.rows]
        residuals = get_optimism_factor(self.folds) * (y - out_of_fold.predicted)
        return replace(out_of_fold, predicted=y - residuals)

    def predict(
        self, frame: pd.DataFrame, level: float | None = 0.95, flag_extrapolation: bool = True
    ) -> pd.DataFrame:
        """Return the table that `Fit.predict` documents.

        frame: the new rows.
        level: the coverage of the prediction interval, or None for no interval.
        flag_extrapolation: whether to note values outside the training range.
        """
        noise_model = None
        if level is not None:
            level = checks.check_level(level)
            noise_model = self.noise_model
        table = predict_frame(
            self.folds,
            self.fitted_path,
            self.index,
            frame,
            noise_model,
            level or 0,
            flag_extrapolation,
        )
        if self.design.target.log:
            medians = table["prediction"].to_numpy()
            table["mean"] = self.design.target.convert_median_to_mean(medians, self.smearing_factor)
        return table

    @lazy_property
    def model_notes(self) -> tuple[str, ...]:
        """Caveats about this model. Those about the data are in `design.notes`."""
        is_varying = self.fitted_path.scaling.is_varying
        constant_terms = np.flatnonzero(~is_varying)
        aliased_terms = np.setdiff1d(is_varying.nonzero(), self.fitted_path.retained_terms)
        notes = []
        for reason, terms in (
            ("constant in the rows used", constant_terms),
            ("aliased: earlier terms determine it", aliased_terms),
        ):
            if len(terms):
                names = format_list(self.design.term_names[j] for j in terms)
                notes.append(f"Left out ({reason}): {names}.")
        if self.design.has_binary_target:
            notes.append(
                f"{self.design.target.name} has two values, so this is a linear probability model. "
                "Its predictions are probabilities, limited to 0 to 1. Logistic regression is the "
                "usual alternative."
            )
        if self.design.is_selected.any():
            notes.append(
                "A search of these rows chose some of the terms, so those have no p-values."
            )
        notes += self.fitted_path.describe_model(
            self.method, self.index, lambda: self.validated_path.curve
        )
        if (self.method.tuning_value or 0) > self.tuning_value:
            notes.append(f"The path ends at step {self.tuning_value:,.0f}, so that step is used.")
        if self.inference:
            notes += list_inference_notes(self.inference)
        return tuple(notes)


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(FittedModel):
    """A model that is one linear equation. Code that needs coefficients takes this type."""

    fitted_path: LinearPath

    @property
    def resolved_method(self) -> Method:
        problem = self.fitted_path.penalised_problem
        return self.method.resolve_defaults(problem) if problem.z.size else self.method

    @property
    def has_diverged(self) -> bool:
        return self.fitted_path.solution.has_diverged

    @property
    def has_unpenalised_terms(self) -> bool:
        return self.fitted_path.partialled is not None

    @property
    def nonzero_term_count(self) -> int:
        return int(np.count_nonzero(self.fitted_path.coefficients[self.index]))

    @property
    def coefficients(self) -> pd.DataFrame:
        return self._coefficients.copy()

    @lazy_property
    def _coefficients(self) -> pd.DataFrame:
        return model_tables.build_coefficient_table(self.fitted_path, self.index, self.inference)

    @property
    def path_table(self) -> pd.DataFrame:
        coefficients = self.fitted_path.coefficients
        return pd.DataFrame(coefficients, self._tuning_index, self.design.term_names, copy=True)

    @property
    def inference(self) -> OLSInference | None:
        return self._inference

    @lazy_property
    def _inference(self) -> OLSInference | None:
        return OLSInference(self.fitted_path, self.method) if isinstance(self.method, OLS) else None

    def compute_fitted_values(self) -> tuple[Indices, Array]:
        """Return all training rows and their fitted values, which are too cheap to cache."""
        rows = self.design.train_rows
        return rows, self.fitted_path.predict_rows(rows, self.index)


def select_model_on_path(validated_path: ValidatedPath, spec: ModelSpec) -> FittedModel:
    """Return the model that `spec` selects, by its tuning value or by its cross-validation rule.

    validated_path: a path fitted with the design, method and scaling of `spec`.
    """
    if isinstance(spec.method, OLS):
        check_covariance_type(spec.method.errors, validated_path.folds.design)
    validated_path = validated_path.with_tuning_value(spec.method.tuning_value)
    index = validated_path.select_index(spec)
    if isinstance(validated_path.fitted_path, LinearPath):
        return LinearModel(validated_path, validated_path.fitted_path, spec, index)
    return FittedModel(validated_path, validated_path.fitted_path, spec, index)


def fit_model_on_folds(folds: Folds, spec: ModelSpec) -> FittedModel:
    """Fit the method's path on `folds`, which have the design of `spec`, and select one model."""
    return select_model_on_path(ValidatedPath.from_folds(folds, spec), spec)


def fit_model(columns: Columns, spec: ModelSpec) -> FittedModel:
    """Build the design of `spec` from `columns`, fit the method's path, and select one model."""
    return fit_model_on_folds(Folds.from_design(build_design(columns, spec.design)), spec)
