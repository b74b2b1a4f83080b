"""Profile-likelihood intervals: both ends for every parameter, found as one batch.

See Venzon and Moolgavkar (1988, Applied Statistics 37).
"""

import numpy as np

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.refits.constrained import constrained_fits
from jaxord.estimation.uncertainty.distributions import critical_value
from jaxord.inference.parameters.wald import selector

_PURPOSE = 'interval="profile"'
_ROUNDS = 60


def profile_interval(fit: Estimate, conf_level: float, wald: np.ndarray) -> np.ndarray:
    """Parameters × 2. An end that the likelihood never reaches is infinite.

    Thresholds keep their Wald intervals, `wald`, where there are very many of them.
    """
    fit.require_plain_likelihood(_PURPOSE)
    optimum, layout = fit.rows(_PURPOSE), fit.model.layout
    if optimum.problem.sampling is not None:
        reason = (
            f"it would ignore the standard errors, which are {fit.uncertainty.description}. "
            "Use Wald intervals."
        )
        raise fit.refuse(_PURPOSE, reason)
    count, goal = len(fit.params), critical_value(conf_level, None)
    wanted = layout.where(kind="coefficient") if fit.model.has_many_levels else np.arange(count)
    position, side = np.repeat(wanted, 2), np.tile([-1.0, 1.0], len(wanted))
    centre, diverging = fit.params[position], fit.diverging[position]
    variances = optimum.naive.variances()[position]
    usual = (diverging == 0) & (variances > 0)
    first = np.where(usual, goal * np.sqrt(np.abs(variances)), np.maximum(np.abs(centre), 1e-3))
    search = _RootSearch(np.where((diverging == side) | np.isnan(diverging), np.inf, first), goal)
    near = np.repeat(optimum.free[None], len(position), axis=0)
    for _ in range(_ROUNDS):
        if not (active := np.flatnonzero(search.open)).size:
            break
        targets = centre[active] + side[active] * search.distance[active]
        constraints = list(
            zip(selector(position[active], count)[:, None], targets[:, None], strict=True)
        )
        solved = constrained_fits(fit, _PURPOSE, constraints, near[active])
        near[active[np.isfinite(solved.value)]] = solved.params[np.isfinite(solved.value)]
        search.update(active, np.sqrt(np.maximum(2 * (fit.loglik - solved.value), 0)))
    bounds = np.array(wald)
    bounds[wanted] = (centre + side * np.where(search.open, np.nan, search.distance)).reshape(-1, 2)
    return bounds


class _RootSearch:
    """Secant steps, inside a bracket, to the distance at which the likelihood root is `goal`.

    The root is zero at the estimate and nearly linear, so two or three rounds usually suffice.
    """

    def __init__(self, distance: np.ndarray, goal: float) -> None:
        self.distance, self.goal, self.limit = distance, goal, 1e3 * distance
        self.open = np.isfinite(distance)
        self.low = np.zeros(len(distance))
        self.high = np.full(len(distance), np.inf)
        self.last_distance = np.zeros(len(distance))
        self.last_root = np.zeros(len(distance))

    def update(self, at: np.ndarray, root: np.ndarray) -> None:
        here, inside = self.distance[at], root < self.goal
        self.low[at[inside]], self.high[at[~inside]] = here[inside], here[~inside]
        with np.errstate(all="ignore"):
            slope = (root - self.last_root[at]) / (here - self.last_distance[at])
            secant = here + (self.goal - root) / slope
        low, high = self.low[at], self.high[at]
        done = np.abs(root - self.goal) < 1e-4
        usable = done | ((secant > low) & (secant < np.minimum(high, 4 * here)))
        step = np.where(usable, secant, np.minimum((low + high) / 2, 4 * here))
        self.last_distance[at], self.last_root[at] = here, root
        self.distance[at] = np.where(step > self.limit[at], np.inf, step)
        self.open[at] = ~done & np.isfinite(self.distance[at])
