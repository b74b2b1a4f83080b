"""The model in which every term has a slope per cutpoint, and its constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxord.estimation.corrections.protocol import Corrector
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.model import Model
from jaxord.estimation.starts import start_from
from jaxord.estimation.uncertainty.centred_scale import CentredScale
from jaxord.inference.calibration.score_test import NullFit
from jaxord.inference.parameters.wald import independent_constraints


@dataclass(frozen=True)
class Unconstrained:
    """Estimates for `model`, in which every term has a slope per cutpoint."""

    model: Model
    params: np.ndarray
    diverging: np.ndarray
    covariance: np.ndarray
    naive: Callable[[], np.ndarray]
    df: float | None
    corrector: Corrector | None = None
    centred_scale: CentredScale | None = None

    def gradient(self, rows: np.ndarray) -> np.ndarray:
        """As for an `Estimate`."""
        return self.centred_scale.gradient(rows) if self.centred_scale else rows


def parallel_terms(fit: Estimate, purpose: str) -> list[str]:
    """The terms whose slopes the fit holds parallel, of which there must be some."""
    terms = [term for term in fit.model.coding.terms() if term not in fit.model.spec.nonparallel]
    if len(fit.model.levels) < 3:
        raise fit.refuse(
            purpose, "with two levels there is one cutpoint, and so nothing to compare."
        )
    fit.require_plain_likelihood(purpose)
    if not terms:
        raise fit.refuse(purpose, "it has no term with parallel slopes to test.")
    return terms


def slope_table(model: Model, term: str) -> np.ndarray:
    """The positions of a nonparallel term's slopes, as columns × cutpoints."""
    return model.layout.where(variable=term, kind="coefficient").reshape(-1, len(model.levels) - 1)


def equal_slopes(model: Model, terms: Sequence[str]) -> np.ndarray:
    """The independent constraints that make these terms' slopes parallel."""
    at = np.concatenate([slope_table(model, term) for term in terms] or [np.zeros((0, 2), int)])
    rows = np.zeros((at[:, 1:].size, len(model.layout.parameters)))
    rows[np.arange(len(rows)), at[:, 1:].ravel()] = 1
    rows[np.arange(len(rows)), at[:, :-1].ravel()] = -1
    return (
        rows if model.spec.thresholds == "flexible" else independent_constraints(rows, model.layout)
    )


def null_in(fit: Estimate, model: Model) -> NullFit:
    """`fit`, as a point of the freer `model`."""
    free = start_from(fit.params, fit.model.layout, model.layout)
    return NullFit(fit.problem.with_model(model), free)
