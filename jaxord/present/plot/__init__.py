"""Plots of a fit. Each takes `ax=`, and returns the matplotlib axes that it drew on."""

from jaxord.present.plot.coefficients import cutpoints, forest
from jaxord.present.plot.diagnostics import influence, observed_predicted, residuals
from jaxord.present.plot.observed import empirical_logits, stacked_bars
from jaxord.present.plot.predicted import probabilities
from jaxord.present.plot.scans import scan
from jaxord.present.plot.studies import coverage, performance, power

__all__ = [
    "coverage",
    "cutpoints",
    "empirical_logits",
    "forest",
    "influence",
    "observed_predicted",
    "performance",
    "power",
    "probabilities",
    "residuals",
    "scan",
    "stacked_bars",
]
