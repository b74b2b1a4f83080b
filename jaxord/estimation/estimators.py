"""What is solved: the likelihood's own equations, or adjusted ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxord.engine.solver import firth
from jaxord.engine.solver.newton import Objective, Rules
from jaxord.engine.solver.objectives import constrained, penalised
from jaxord.estimation.layout import Layout


@dataclass(frozen=True)
class Estimator:
    """Maximum likelihood. Other estimators override what differs."""

    penalty = ""
    """The value of `penalty=` that asks for it, which saved files use too."""
    maximises_likelihood = True
    """Otherwise there are no likelihood ratios, and separation leaves the estimates finite."""
    has_objective = True
    """Whether its equations are the gradient of a function, to which a barrier can be added."""
    most_levels = np.inf
    information = "observed information"

    def objective(self, likelihood: Any, layout: Layout, levels: int) -> Objective:
        """As a function of the free parameters."""
        return constrained(likelihood, layout.basis, layout.fixed)

    def rules(self, usual: Rules) -> Rules:
        return usual

    def replicate_rules(self, usual: Rules) -> Rules:
        """A replicate's last digits do not matter."""
        return replace(usual, tolerance=1e-4, gain=1e-4, iterations=80)

    def title(self, model: str) -> str:
        return model

    def method(self, likelihood: str) -> str:
        """For "fitted by …", given the name of the maximum of this kind of likelihood."""
        return likelihood


@dataclass(frozen=True)
class Firth(Estimator):
    penalty = "firth"
    maximises_likelihood = False
    has_objective = False
    most_levels = 30
    information = "expected information"

    def objective(self, likelihood: Any, layout: Layout, levels: int) -> Objective:
        return firth.bias_reduced(likelihood, levels, layout.basis, layout.fixed)

    def rules(self, usual: Rules) -> Rules:
        return Rules(tolerance=1e-9, iterations=500, longest_step=1.0, scoring=True)

    def replicate_rules(self, usual: Rules) -> Rules:
        return usual

    def title(self, model: str) -> str:
        return f"{model}, bias-reduced (Firth)"

    def method(self, likelihood: str) -> str:
        return "bias-reduced adjusted scores"


@dataclass(frozen=True)
class Ridge(Estimator):
    """The log-likelihood less ½ `strength` × the sum of the squared slopes."""

    strength: float

    penalty = "ridge"
    maximises_likelihood = False

    def objective(self, likelihood: Any, layout: Layout, levels: int) -> Objective:
        slopes = layout.report[layout.where(kind="coefficient")]
        strengths = self.strength * (slopes * slopes).sum(0)
        plain = super().objective(likelihood, layout, levels)
        return penalised(plain, strengths, np.zeros(layout.size))


MAXIMUM_LIKELIHOOD = Estimator()
ESTIMATORS = {one.penalty: one for one in (MAXIMUM_LIKELIHOOD, Firth())}
"""Those that `penalty=` can ask for."""
