"""The learning rates behind the sliders of the gradient descent page."""

from lrdash.analysis.fitted_model import LinearModel
from lrdash.methods.descent_convergence import LearningRates
from lrdash.methods.gradient_descent import GradientDescent


def compute_descent_rates(model: LinearModel) -> LearningRates:
    """Return the rates that a gradient descent `model` used, given or default."""
    assert isinstance(model.method, GradientDescent)
    return model.method.compute_rates(model.fitted_path.problem)
