"""The inputs that give a model's highest, lowest or a target prediction, within the data's range.

The search alternates a sweep over each input, which can leave a local optimum and change a level,
with a gradient method on the continuous inputs together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrdash.analysis.fitted_model import FittedModel
from lrdash.analysis.models.local import UNSTABLE_NOTE, LocalPath
from lrdash.data.design.matrix import Design
from lrdash.utils import checks, progress
from lrdash.utils.arrays import Array, subsample_rows
from lrdash.utils.errors import DataError
from lrdash.utils.formatting import deduplicate_labels, format_list
from lrdash.utils.lazy import lazy_property
from lrdash.utils.threads import single_threaded_blas

GOALS = ("max", "min")
RESULT_LABELS = ["prediction", "lower", "upper", "note"]
MAX_INPUTS = 30
DIFFERENCE_STEP = 1e-5  # as a fraction of an input's range
MIN_GAIN = 1e-10  # in the loss, whose unit is the target's range
TARGET_TOLERANCE = 1e-5  # as a fraction of the target's range
MAX_TARGET_MAGNITUDE = 1e100


class SearchBudget(NamedTuple):
    """The sizes of a search.

    sample_size: of the random points, and again of the training rows, that supply the starts.
    max_evaluations: of the loss and its gradient, in each round.
    sweep_size: the points along each continuous input.
    contour_size: the points along each axis of a contour plot.
    """

    sample_size: int
    start_count: int
    max_rounds: int
    max_evaluations: int
    sweep_size: int
    contour_size: int

    @staticmethod
    def from_model(model: FittedModel) -> "SearchBudget":
        """Return smaller sizes if each prediction takes a pass over many rows."""
        return _SMALL_BUDGET if model.fitted_path.is_sampled else _FULL_BUDGET


_FULL_BUDGET = SearchBudget(
    sample_size=500,
    start_count=3,
    max_rounds=4,
    max_evaluations=100,
    sweep_size=33,
    contour_size=50,
)
_SMALL_BUDGET = SearchBudget(
    sample_size=100, start_count=1, max_rounds=1, max_evaluations=10, sweep_size=9, contour_size=15
)


@dataclass(frozen=True, eq=False)
class InputSpace:
    """A model's inputs as coordinates: a number's range as 0 to 1, and a level as its code."""

    design: Design

    @property
    def names(self) -> list[str]:
        return list(self.design.input_encoders)

    @lazy_property
    def discrete_values(self) -> dict[int, Array]:
        """The coordinates that each discrete input can take, by its index."""
        design = self.design
        values = {}
        for index, (name, encoder) in enumerate(design.input_encoders.items()):
            if name in design.absorbed:  # a group is not a setting
                values[index] = np.array([design.typical_values[name]])
            elif encoder.kind == "category":
                values[index] = np.arange(len(encoder.levels), dtype=float)
            elif (
                encoder.kind == "yes/no"
                or np.isin(design.columns[name].values[design.train_rows], (0, 1)).all()
            ):
                values[index] = np.array([0.0, 1.0])
        return values

    @lazy_property
    def continuous_indices(self) -> list[int]:
        """The inputs that can take any value in a range."""
        encoders = enumerate(self.design.input_encoders.values())
        return [
            index
            for index, encoder in encoders
            if index not in self.discrete_values and encoder.low < encoder.high
        ]

    def decode_input(self, index: int, coordinates: Array) -> Array:
        """Convert a numeric input's `coordinates` to the units of its column."""
        encoder = self.design.input_encoders[self.names[index]]
        return np.clip(
            encoder.low + coordinates * (encoder.high - encoder.low), encoder.low, encoder.high
        )

    def to_frame(self, points: Array) -> pd.DataFrame:
        """Convert (points, inputs) coordinates to new rows."""
        columns = {}
        for index, (name, encoder) in enumerate(self.design.input_encoders.items()):
            if encoder.kind == "category":
                columns[name] = np.array(encoder.levels, dtype=object)[
                    points[:, index].astype(np.intp)
                ]
            else:
                columns[name] = self.design.columns[name].decode_values(
                    self.decode_input(index, points[:, index])
                )
        return pd.DataFrame(columns)

    def sample_points(self, count: int) -> Array:
        """Return `count` random points, and as many training rows, which are always estimable."""
        design = self.design
        rng = np.random.default_rng(0)
        rows = subsample_rows(design.train_rows, count)
        columns = []
        for index, (name, encoder) in enumerate(design.input_encoders.items()):
            levels = self.discrete_values.get(index)
            if encoder.kind != "category":
                observed = (design.columns[name].values[rows] - encoder.low) / (
                    encoder.high - encoder.low or 1
                )
            else:
                observed = design.values[name][rows]
            if levels is None:
                random = rng.random(count)
            else:
                random = rng.choice(levels, count)
                observed = observed if len(levels) > 1 else np.full(len(rows), levels[0])
            columns.append(np.append(random, np.nan_to_num(observed)))
        return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best (inputs,) `point` for `goal`, which is "max", "min" or a value of the target."""

    model: FittedModel
    space: InputSpace
    goal: str | float
    point: Array

    @property
    def boundary_names(self) -> list[str]:
        """The continuous inputs that are at an end of their range."""
        return [
            self.space.names[index]
            for index in self.space.continuous_indices
            if self.point[index] in (0, 1)
        ]

    def describe_limits(self, prediction: float) -> str:
        """Return a note if the optimum, at `prediction`, misses a target or is on the boundary."""
        notes = []
        if not isinstance(self.goal, str):
            target = self.model.design.target
            if abs(prediction - self.goal) < TARGET_TOLERANCE * (target.high - target.low):
                return ""
            notes.append("the target is out of reach, so this is the nearest")
        if names := format_list(self.boundary_names):
            notes.append(
                f"on the boundary of the data's range in {names}, so better settings may lie "
                "beyond it"
            )
        return "; ".join(notes)

    def to_series(self, level: float) -> pd.Series:
        """Return the series that `Fit.find_optimum` documents."""
        level = checks.check_level(level)
        row = self.space.to_frame(self.point[None])
        result = self.model.predict(row, level, flag_extrapolation=False).iloc[0]
        notes = [self.describe_limits(result["prediction"]), result["note"]]
        result["note"] = "; ".join(filter(None, notes))
        labels = deduplicate_labels([*RESULT_LABELS, *self.space.names])[len(RESULT_LABELS) :]
        settings = pd.Series([column.iloc[0] for _, column in row.items()], labels, dtype=object)
        return pd.concat([settings, result[RESULT_LABELS]])

    def predict_grid(self, indices: Sequence[int]) -> tuple[Array, Array]:
        """Return (size,) coordinates, and the (size, size) predictions over two inputs.

        The first of `indices` varies along each row. The other inputs stay at the optimum.
        """
        size = SearchBudget.from_model(self.model).contour_size
        coordinates = np.linspace(0, 1, size)
        points = np.tile(self.point, (size * size, 1))
        points[:, indices] = np.stack(np.meshgrid(coordinates, coordinates), axis=-1).reshape(-1, 2)
        return coordinates, _predict_points(self.model, self.space, points).reshape(size, size)


@single_threaded_blas
def find_optimum(model: FittedModel, goal: str | float) -> Optimum:
    """Search the range of the training rows for `goal`: "max", "min" or a value of the target."""
    if isinstance(goal, str):
        checks.check_choice("goal", goal, GOALS)
    else:
        goal = checks.check_number("goal", goal, -MAX_TARGET_MAGNITUDE, MAX_TARGET_MAGNITUDE)
    space = InputSpace(model.design)
    if len(space.names) > MAX_INPUTS:
        raise DataError(
            f"The search for the best settings takes up to {MAX_INPUTS} inputs, but the model has "
            f"{len(space.names):,}. Use fewer predictors."
        )
    if isinstance(model.fitted_path, LocalPath):
        # A search would otherwise find the noisiest local fit, far from every row.
        model = replace(model, fitted_path=replace(model.fitted_path, max_relative_variance=1))
    target_range = model.design.target.high - model.design.target.low

    def compute_losses(points: Array) -> Array:
        predicted = _predict_points(model, space, points)
        if isinstance(goal, str):
            losses = (-predicted if goal == "max" else predicted) / target_range
        else:
            losses = ((predicted - goal) / target_range) ** 2
        return np.where(np.isnan(losses), np.inf, losses)

    budget = SearchBudget.from_model(model)
    points = space.sample_points(budget.sample_size)
    losses = compute_losses(points)
    if np.isinf(losses.min()):
        raise DataError("The model cannot predict at any setting in the data's range.")
    starts = points[np.argsort(losses, kind="stable")[: budget.start_count]]
    results = np.array(
        [
            _improve_point(start, space, budget, compute_losses)
            for start in progress.track_items(list(starts))
        ]
    )
    return Optimum(model, space, goal, results[compute_losses(results).argmin()])


def _predict_points(model: FittedModel, space: InputSpace, points: Array) -> Array:
    """Return the (points,) predictions, with NaN where LWLR would extrapolate from a few rows."""
    table = model.predict(space.to_frame(points), level=None, flag_extrapolation=False)
    is_unstable = table["note"].str.contains(UNSTABLE_NOTE, regex=False)
    return np.where(is_unstable, np.nan, table["prediction"])


def _improve_point(
    point: Array, space: InputSpace, budget: SearchBudget, compute_losses: Callable[[Array], Array]
) -> Array:
    grids = space.discrete_values | dict.fromkeys(
        space.continuous_indices, np.linspace(0, 1, budget.sweep_size)
    )
    for _ in range(budget.max_rounds):
        point = _descend_gradient(
            point, space.continuous_indices, budget.max_evaluations, compute_losses
        )
        has_moved = False
        for index, grid in grids.items():
            candidates = np.tile(point, (len(grid) + 1, 1))
            candidates[1:, index] = grid
            losses = compute_losses(candidates)
            if losses.min() < losses[0] - MIN_GAIN:
                point = candidates[losses.argmin()]
                has_moved = True
        if not has_moved:
            break
    return point


def _descend_gradient(
    point: Array, indices: list[int], max_evaluations: int, compute_losses: Callable[[Array], Array]
) -> Array:
    """Return `point` after L-BFGS-B on the coordinates at `indices`."""
    from scipy import optimize  # slow to import, and seldom needed

    if not indices:
        return point
    steps = DIFFERENCE_STEP * np.eye(len(indices))

    def compute_loss_and_gradient(coordinates: Array) -> tuple[float, Array]:
        upper, lower = np.clip([coordinates + steps, coordinates - steps], 0, 1)
        points = np.tile(point, (2 * len(indices) + 1, 1))
        points[:, indices] = np.vstack([coordinates, upper, lower])
        losses = compute_losses(points)
        if np.isinf(losses).any():  # a point nearby cannot be predicted
            return losses[0], np.zeros(len(indices))
        upper_losses, lower_losses = np.split(losses[1:], 2)
        return losses[0], (upper_losses - lower_losses) / (upper - lower).diagonal()

    result = optimize.minimize(
        compute_loss_and_gradient,
        point[indices],
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, 1)] * len(indices),
        options={"ftol": 1e-15, "gtol": 1e-9, "maxfun": max_evaluations},
    )
    improved = point.copy()
    improved[indices] = result.x
    return improved
