"""Plots of a fit. Each takes `ax=`, and returns the matplotlib axes that it drew on."""

from jaxord.present.plot.coefficients import cutpoints, forest
from jaxord.present.plot.diagnostics import influence, observed_predicted, residuals
from jaxord.present.plot.observed import empirical_logits, stacked_bars
from jaxord.present.plot.predicted import power, probabilities

__all__ = [
    "cutpoints",
    "empirical_logits",
    "forest",
    "influence",
    "observed_predicted",
    "power",
    "probabilities",
    "residuals",
    "stacked_bars",
]
