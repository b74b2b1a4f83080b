"""The models on plain arrays. Every function is pure, and works under `jit`, `vmap` and `grad`.

`x` is rows × columns with no intercept, or a dict of such by formula, such as `"main"` and
`"scale"`. `y` counts levels from 0, and `params` is a vector in the order of `Fit.params`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.execution.compilation import lenient_promotion, own_settings
from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.engine.likelihoods.traced_rows import TracedRows
from jaxord.engine.solver import barrier
from jaxord.estimation.traced.arguments import Arrays, checked_inputs
from jaxord.estimation.traced.design import Design
from jaxord.estimation.traced.diagnosis import Status
from jaxord.estimation.traced.likelihood import is_disordered, require_float64
from jaxord.estimation.traced.solving import Solution, solve, without_padding
from jaxord.models.adjacent import AdjacentCategory
from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec
from jaxord.models.continuation import ContinuationRatio
from jaxord.models.cumulative import Ordinal
from jaxord.models.multinomial import Multinomial
from jaxord.models.stereotype import Stereotype

__all__ = [
    "AdjacentCategory",
    "ContinuationRatio",
    "Multinomial",
    "Ordinal",
    "Solution",
    "Status",
    "Stereotype",
    "fit",
    "loglik",
    "probabilities",
    "sample",
]


def fit(
    model: Spec | Family,
    x: Any,
    y: Any,
    weights: Any = None,
    *,
    offset: Any = None,
    levels: int | None = None,
) -> Solution:
    """The maximum-likelihood fit, by the library's own Newton method. It needs `jax_enable_x64`.

    Its derivatives in `x`, `weights` and `offset` are exact, by the implicit function theorem.
    Traced code cannot raise, so an estimate that the data do not fix is ±inf or NaN, and `status`
    says why. A level with no rows leaves the slopes standing.

    Args:
        model: Such as `core.Ordinal(levels=5)`, or a `jo.Family`.
        x: The predictors.
        y: The outcomes.
        weights: How many observations each row stands for. A row with none is left out.
        offset: Added to xβ.
        levels: How many levels a `jo.Family` has, if `y` is traced or may lack the last.

    Returns:
        A `Solution`, with `params`, `vcov`, `loglik`, `converged` and `status`.

    Examples:
        >>> import jax, numpy as np
        >>> from jaxord import core
        >>> model, x = core.Ordinal(levels=3), np.array([[0.0], [0], [0], [1], [1], [1], [1]])
        >>> y = np.array([0, 1, 2, 0, 1, 2, 2])
        >>> with jax.enable_x64(True):
        ...     solution = core.fit(model, x, y)
        >>> solution.params.shape, bool(solution.converged)
        ((3,), True)
    """
    require_float64("core.fit")
    design, arrays = checked_inputs(model, x, offset, levels, y=y, weights=weights, dtype=float)
    design.spec.check(bool(design.coding.terms()), ())
    return _fit(design, arrays)


def loglik(
    model: Spec | Family,
    params: Any,
    x: Any,
    y: Any,
    weights: Any = None,
    *,
    offset: Any = None,
    levels: int | None = None,
) -> Array:
    """The log-likelihood, in its arguments' precision. The arguments are as for `fit`.

    Returns:
        One number. It is −inf where cumulative curves cross, unless the model allows that.

    Examples:
        >>> import jax, numpy as np
        >>> from jaxord import core
        >>> model, x = core.Ordinal(levels=3), np.array([[0.0], [0], [0], [1], [1], [1], [1]])
        >>> y = np.array([0, 1, 2, 0, 1, 2, 2])
        >>> jax.grad(core.loglik, 1)(model, np.array([0.0, -1, 1]), x, y).shape
        (3,)
    """
    inputs = checked_inputs(model, x, offset, levels, params=params, y=y, weights=weights)
    return _loglik(*inputs)


def probabilities(
    model: Spec | Family, params: Any, x: Any, *, offset: Any = None, levels: int | None = None
) -> Array:
    """Each level's probability, in its arguments' precision. The arguments are as for `fit`.

    Returns:
        Rows × levels. A row in which cumulative curves cross is NaN.

    Examples:
        >>> import numpy as np
        >>> from jaxord import core
        >>> model, x = core.Ordinal(levels=3), np.array([[0.0], [0], [0], [1], [1], [1], [1]])
        >>> core.probabilities(model, np.array([0.5, -1, 1]), x).shape
        (7, 3)
    """
    return _probabilities(*checked_inputs(model, x, offset, levels, params=params))


def sample(
    key: Array,
    model: Spec | Family,
    params: Any,
    x: Any,
    *,
    offset: Any = None,
    levels: int | None = None,
) -> Array:
    """Draw an outcome for each row, with a JAX random `key`. The rest is as for `probabilities`.

    Returns:
        The levels, counted from 0. A row that has no probabilities gets −1.

    Examples:
        >>> import jax, numpy as np
        >>> from jaxord import core
        >>> model, x = core.Ordinal(levels=3), np.array([[0.0], [0], [0], [1], [1], [1], [1]])
        >>> core.sample(jax.random.key(0), model, np.array([0.5, -1, 1]), x).shape
        (7,)
    """
    p = probabilities(model, params, x, offset=offset, levels=levels)
    uniform = jax.random.uniform(key, (len(p), 1), p.dtype)
    drawn = (uniform >= p.cumsum(1)[:, :-1]).sum(1, dtype=np.int32)
    return jnp.where(jnp.isnan(p[:, 0]), -1, drawn)


@partial(jax.jit, static_argnums=0)
def _fit(design: Design, arrays: Arrays) -> Solution:
    with own_settings():
        return solve(design, design.matrix(arrays.x, arrays.offset), arrays.y, arrays.weights)


def _rows(design: Design, arrays: Arrays) -> TracedRows:
    layout, matrix = design.layout, design.matrix(arrays.x, arrays.offset)
    matrix, weights = without_padding(matrix, arrays.weights)
    return TracedRows(layout.rows, layout.columns, matrix, arrays.y, weights)


@partial(jax.jit, static_argnums=0)
def _loglik(design: Design, arrays: Arrays) -> Array:
    with lenient_promotion():
        rows, full = _rows(design, arrays), design.full(arrays.params)
        known = (rows.weights == 0) | ((rows.y >= 0) & (rows.y < design.spec.levels))
        total = replace(rows, y=rows.y.clip(0, design.spec.levels - 1)).terms(full).sum()
        if design.forbids_crossing:
            crossings = barrier.crossings(rows.model, design.spec.scale_slot)
            gaps = replace(rows, model=crossings).terms(full)
            total = jnp.where(jnp.isfinite(gaps).all(), total, -np.inf)
        total = jnp.where(is_disordered(design.layout, arrays.params), -np.inf, total)
        return jnp.where(known.all(), total, np.nan).astype(full.dtype)


@partial(jax.jit, static_argnums=0)
def _probabilities(design: Design, arrays: Arrays) -> Array:
    with lenient_promotion():
        rows, full = _rows(design, arrays), design.full(arrays.params)
        inputs = rows.model.inputs(rows.x, rows.columns)
        logs = every_level(rows.model, full[None], inputs, rows.y, rows.weights, design.spec.levels)
        return jnp.where(jnp.isnan(logs).any(0), np.nan, jnp.exp(logs)).T.astype(full.dtype)
