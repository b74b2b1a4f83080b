"""How firmly the predictors fix a stereotype model's scores.

The model is a multinomial one of rank one. Where the largest root of its standardised slopes is not
far above the noise, the fit turns towards that noise, and its own standard errors are too small.
"""

import numpy as np

from jaxord.estimation.corrections.protocol import (
    Corrector,
    Inflated,
)
from jaxord.estimation.corrections.scores import inverse_root
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.covariance import Covariance, covariance_of

_CLEAR = 200
"""A χ² this many times the noise's degrees of freedom leaves no doubt, whatever the design."""


def roots(problem: Problem, remaining: np.ndarray) -> np.ndarray:
    """In rising order, for the combinations of free slopes in `remaining`'s columns."""
    count, free = len(problem.model.levels) - 1, problem.with_model(problem.model.pilot())
    _, gradient, information = free.objective()(free.cold_start()[None], np.zeros(1, int), 2)
    levels, columns = information.matrix[0, :count, :count], information.matrix[0, ::count, ::count]
    centred = columns[1:, 1:] - np.outer(columns[0, 1:], columns[0, 1:]) / columns[0, 0]
    kept = remaining @ inverse_root(remaining.T @ centred @ remaining / columns[0, 0])
    slopes = kept.T @ gradient[0].reshape(-1, count)[1:] @ inverse_root(levels)
    return np.asarray(np.linalg.eigvalsh(slopes.T @ slopes))


def design_effect(model: Model, naive: Covariance, actual: Covariance) -> float:
    """The slopes' mean design effect, but at least one."""
    slopes = np.eye(len(model.layout.parameters))[model.layout.where(kind="coefficient")]
    unit = inverse_root(covariance_of(naive, slopes)).T @ slopes
    return max(float(np.trace(covariance_of(actual, unit))) / max(len(unit), 1), 1.0)


def is_clear(model: Model, params: np.ndarray, naive: Covariance) -> bool:
    """With one column the model is the multinomial, whose errors need no help."""
    slopes = np.eye(len(params))[model.layout.where(kind="coefficient")]
    statistic = ((slopes @ params @ inverse_root(covariance_of(naive, slopes))) ** 2).sum()
    return len(slopes) == 1 or bool(statistic > _CLEAR * _noise(model))


def _noise(model: Model) -> int:
    """The directions in which the rank-one fit can turn."""
    return len(model.levels) - 2 + len(model.layout.where(kind="coefficient")) - 1


def weak_signal(problem: Problem, effect: float, inner: Corrector | None) -> Inflated:
    """The excess variance falls as noise over signal. Its multiple was set by simulation."""
    model, noise = problem.model, _noise(problem.model)
    largest = roots(problem, np.eye(len(model.layout.where(kind="coefficient"))))[-1] / effect
    factor = 1 + 2.5 * noise / max(largest - noise, noise / 2)
    # Joint tests have the largest root instead.
    return Inflated(inner, len(model.layout.parameters), factor, 1.0, "widened for weak scores")
