"""A normal random intercept: xβ becomes xβ + σ·u, with one standard normal u for each group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.hermite_e import hermegauss

from jaxord.models.base.family import Bound, Family, Shared
from jaxord.models.base.spec import Words

ZERO_SD = 1e-5
_GRID = np.linspace(-7, 7, 81)
"""For population averages. Even steps follow a steep curve better than Gauss-Hermite's do."""


def normal_nodes(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes and log-weights for an expectation over the standard normal."""
    nodes, weights = hermegauss(points)
    return nodes, np.log(weights / weights.sum())


def given_group(
    log_prob: Callable[..., Array], y: Array, sd: Array, eta: Array, u: Any = 0, **rest: Any
) -> Array:
    """The log-probability in a group whose intercept is `u` standard deviations."""
    return log_prob(y, eta=eta + sd[0] * u, **rest)


def averaged(log_prob: Callable[..., Array], y: Array, **slots: Any) -> Array:
    """The log-probability in a group drawn at random."""
    weights = np.exp(-(_GRID**2) / 2)
    each = jax.vmap(lambda u: given_group(log_prob, y, u=u, **slots))(_GRID)
    return jax.nn.logsumexp(each + np.log(weights / weights.sum()))


@dataclass(frozen=True)
class RandomIntercept:
    """A latent variable around any model that takes one, integrated out at so many `points`."""

    points: int

    slot = "sd"

    def around(self, family: Family) -> Family:
        """`family` with the parameter σ. Its log-probability is the population's, to predict."""
        spread = Shared(["sd(Intercept)"], [1.0], kind="sd")
        return replace(
            family,
            name=self.title(family.name),
            log_prob=Bound(averaged, family.log_prob),
            parameters={**family.parameters, self.slot: spread},
            equation=f"{family.equation}, within a group; its intercept σ·u is added to xβ",
        )

    def spread_entries(self) -> list[tuple[int, int]]:
        return [(0, 0)]

    def cautions(self, values: np.ndarray) -> list[str]:
        note = (
            "The random intercept's variance is at zero: the groups differ no more than chance "
            "would make them."
        )
        return [note] if values[-1] < ZERO_SD else []

    def title(self, model: str) -> str:
        return f"{model}, with a random intercept"

    def sentence(self, words: Words) -> str:
        return f"The groups' intercepts have a standard deviation of {words.figure(None)}."


def slope_and_curvature(joint: Callable[[Array], Array], u: Array) -> tuple[Array, Array]:
    """The first derivative of each group's `joint` at its u, and minus the second."""
    slope, bend = jax.jvp(jax.grad(lambda u: joint(u).sum()), (u,), (jnp.ones_like(u),))
    return slope, jnp.maximum(-bend, 0.1)


def group_modes(joint: Callable[[Array], Array], groups: int) -> tuple[Array, Array]:
    """Each group's most likely u, and the curvature there, where `joint(u)` is log p(rows, u)."""

    def climb(state: Any) -> Any:
        # Newton steps, kept inside a bracket of the mode so that they cannot cycle.
        u, _, low, high, last, count = state
        slope, curvature = slope_and_curvature(joint, u)
        low, high = jnp.where(slope > 0, u, low), jnp.where(slope < 0, u, high)
        new = u + slope / curvature
        wild = (
            (new < low) | (new > high) | ((jnp.abs(new - u) > jnp.maximum(last, 0.5)) & (count > 0))
        )
        new = jnp.where(wild, (jnp.maximum(low, u - 4) + jnp.minimum(high, u + 4)) / 2, new)
        return new, curvature, low, high, jnp.abs(new - u) / 2, count + 1

    zero = jnp.zeros(groups)
    start = (zero, zero + 1, zero - 50, zero + 50, zero + 1, np.int32(0))
    mode, curvature, *_ = jax.lax.while_loop(
        lambda s: (s[4].max() > 1e-10) & (s[5] < 100), climb, start
    )
    return mode, curvature


def integrate(joint: Callable[[Array], Array], mode: Array, curvature: Array, points: int) -> Array:
    """Each group's log ∫ exp(joint(u)) du/√(2π), by quadrature adapted to its mode.

    This is Liu and Pierce's (1994, Biometrika 81) adaptive Gauss-Hermite rule.
    """
    nodes, log_weights = normal_nodes(points)
    spread = 1 / jnp.sqrt(curvature)
    heights = jax.vmap(lambda node: joint(mode + spread * node))(nodes)
    return jax.nn.logsumexp(heights + (log_weights + nodes**2 / 2)[:, None], axis=0) + jnp.log(
        spread
    )
