"""The predictive margins of a linear equation and of LWLR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrdash.analysis.fitted_model import FittedModel, LinearModel
from lrdash.analysis.inspection.predictive_margins import Override, PredictiveMargins
from lrdash.analysis.models.local import LocalPath
from lrdash.methods.lwlr.binned_term import BinnedTermSmoother
from lrdash.methods.lwlr.multivariate import MultivariateSmoother
from lrdash.utils.arrays import Array
from lrdash.utils.lazy import lazy_property

# Margins average over a seeded sample of rows that stays within these costs.
MAX_LINEAR_CELLS = 2_000_000
MAX_LOCAL_MULTIPLICATIONS = 2e8
MIN_LOCAL_ROWS = 30


@dataclass(frozen=True, eq=False)
class LinearMargins(PredictiveMargins):
    """Margins of a linear equation, in which an override changes only its own terms."""

    model: LinearModel

    batch_size = 1
    derivative_step = 1e-4

    @property
    def _max_rows(self) -> int:
        return max(MAX_LINEAR_CELLS // len(self.design.terms), 500)

    @lazy_property
    def _slopes(self) -> Array:
        return self.model.fitted_path.get_slopes(self.model.index)

    @lazy_property
    def _fitted_values(self) -> Array:
        return self.model.fitted_path.predict_rows(self.rows, self.model.index)

    @lazy_property
    def _partial_fits(self) -> dict[tuple[str, ...], Array]:
        """The fitted values without the terms of the latest overridden predictors."""
        return {}

    def _predict_overrides(self, overrides: Sequence[Override]) -> list[Array]:
        predictions = []
        for predictor_values, removal, term_indices, term_values in overrides:
            names = tuple(predictor_values)
            if names not in self._partial_fits:
                self._partial_fits.clear()
                removed = removal.term_values @ self._slopes[removal.term_indices]
                self._partial_fits[names] = self._fitted_values - removed
            predictions.append(self._partial_fits[names] + term_values @ self._slopes[term_indices])
        return predictions

    def _is_estimable(self, override: Override) -> bool:
        if not self.model.fitted_path.dependencies:
            return True
        changes = override.compute_changes()
        for dependency in self.model.fitted_path.dependencies:
            is_involved = (
                np.abs(dependency.weights) * self.model.fitted_path.scaling.sd
                > dependency.tolerance
            )
            weights = np.where(is_involved, dependency.weights, 0)[override.removal.term_indices]
            if (np.abs(changes @ weights) > 1e-7 * np.abs(changes) @ np.abs(weights)).any():
                return False
        return True

    def uses_terms(self, term_indices: list[int]) -> bool:
        return bool(self._slopes[term_indices].any())

    def has_varying_slope(self, name: str) -> bool:
        return self.design.has_curved_terms(name)


class LocalMargins(PredictiveMargins):
    """Margins of LWLR, where each batch of exact predictions takes a pass over the training rows.

    On a large table, one pass serves every override of a predictor that has a single term.
    """

    batch_size = 40
    derivative_step = 1e-2  # a shorter step would differentiate the binning error

    def choose_curve_point_count(self, name: str) -> int:
        has_several_terms = len(self.design.term_indices[name]) > 1
        return 10 if has_several_terms and self._row_budget < MIN_LOCAL_ROWS else 20

    @property
    def _row_budget(self) -> float:
        return MAX_LOCAL_MULTIPLICATIONS / len(self.design.train_rows) / len(self.design.terms) ** 2

    @property
    def _max_rows(self) -> int:
        return int(np.clip(self._row_budget, MIN_LOCAL_ROWS, 1000))

    @lazy_property
    def _binned_smoothers(self) -> dict[int, BinnedTermSmoother | None]:
        """The smoother of the latest overridden term, by that term's index."""
        return {}

    def _predict_overrides(self, overrides: Sequence[Override]) -> list[Array]:
        predicted = self._predict_from_bins(overrides)
        if predicted is None:
            queries = np.tile(self._x, (len(overrides), 1, 1))
            for x, override in zip(queries, overrides, strict=True):
                x[:, override.removal.term_indices] += override.compute_changes()
            predicted = self.model.fitted_path.predict(np.concatenate(queries), self.model.index)
        return list(self.design.add_fixed_effects(predicted.reshape(len(overrides), -1), self.rows))

    def _predict_from_bins(self, overrides: Sequence[Override]) -> Array | None:
        """Return the (overrides, rows) predictions, or None if they need exact fits."""
        path = self.model.fitted_path
        terms = {int(term) for override in overrides for term in override.removal.term_indices}
        if not path.is_sampled or len(terms) != 1 or not terms.issubset(path.retained_terms):
            return None
        (term,) = terms
        scaling = path.scaling
        if term not in self._binned_smoothers:
            assert isinstance(path, LocalPath)
            assert isinstance(path.smoother, MultivariateSmoother)
            self._binned_smoothers.clear()
            self._binned_smoothers[term] = BinnedTermSmoother.from_smoother(
                path.smoother,
                scaling.transform(self._x),
                int(path.retained_terms.searchsorted(term)),
                self.model.tuning_value,
            )
        smoother = self._binned_smoothers[term]
        if smoother is None:
            return None
        shifts = (item.compute_changes()[:, 0] / scaling.divisor[term] for item in overrides)
        return np.add(list(map(smoother.predict_shifted, shifts)), scaling.centre[-1])

    def _is_estimable(self, override: Override) -> bool:
        return True

    def uses_terms(self, term_indices: list[int]) -> bool:
        return True

    def has_varying_slope(self, name: str) -> bool:
        return True


def make_margins(model: FittedModel) -> PredictiveMargins:
    """Return the margins calculator for `model`."""
    if isinstance(model, LinearModel):
        return LinearMargins(model)
    return LocalMargins(model)
