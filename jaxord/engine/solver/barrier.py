"""A barrier that keeps free cumulative curves apart, and the path along which it vanishes.

See Boyd and Vandenberghe (2004), Convex Optimization, section 11.3.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.likelihoods.slots import RowModel
from jaxord.engine.solver.newton import Rules
from jaxord.models.base.family import Bound

FREE_STEPS = 40
"""A fit that has not settled by then is most likely running away through crossed curves."""
STRENGTHS = 0.02 / 20.0 ** np.arange(10)
SETTLED = 1e-5
"""Once a stage gains less log-likelihood than this, a twentieth as much is left."""
Names = tuple[str, str | None]
"""The thresholds' slot, and that of any log scale which divides them."""


def _thresholds(names: Names, slots: dict[str, Any]) -> Array:
    thresholds, scale = names
    return slots[thresholds] if scale is None else slots[thresholds] * jnp.exp(-slots[scale])


def _log_gaps(names: Names, y: Array, **slots: Any) -> Array:
    """Falls to −∞ as two curves meet, but stays below zero, so separation is left as it is."""
    return jnp.log(-jnp.expm1(-jnp.diff(_thresholds(names, slots)))).sum()


def _crossings(names: Names, y: Array, **slots: Any) -> Array:
    values = _thresholds(names, slots)
    rounding = 1e3 * jnp.finfo(values.dtype).eps * (1 + abs(values[1:]))
    return jnp.where((jnp.diff(values) < -rounding).any(), -np.inf, 0).astype(values.dtype)


def log_gaps(model: RowModel, scale_slot: str | None) -> RowModel:
    """`model`, with a function of a row that is finite only if its curves are apart."""
    return _of_thresholds(_log_gaps, model, scale_slot)


def crossings(model: RowModel, scale_slot: str | None) -> RowModel:
    """`model`, with −∞ for a row whose curves cross, and 0 if they at most touch."""
    return _of_thresholds(_crossings, model, scale_slot)


def _of_thresholds(function: Any, model: RowModel, scale_slot: str | None) -> RowModel:
    thresholds, *others = model.slots
    slots = (replace(thresholds, form="vector"), *others)
    return RowModel(Bound(function, (thresholds.name, scale_slot)), slots)


def rules(strength: Any, lightest_weight: Any) -> Rules:
    """A last step that promises less than the barrier's own weight cannot cross it."""
    return Rules(gain=(strength * lightest_weight / 100).clip(max=1e-7))
