"""How often a stereotype fit misses the best maximum: `python -m tests.maxima`.

The best is found by damped Newton steps from 30 random starts, with no score fixed.
"""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxord as jo
from jaxord import core

SHAPES = ((20, 4, 150), (40, 5, 150), (100, 5, 100), (400, 5, 40))
"""Rows, levels and data sets."""


def data_sets(rows, levels, count, seed=0):
    """A third of them have no effects at all."""
    rng = np.random.default_rng([seed, rows])
    for _ in range(count):
        x = np.c_[rng.normal(size=rows).round(1), rng.random(rows) < 0.2, rng.integers(0, 3, rows)]
        latent = x @ [1, 1.5, 0.5] * rng.choice([0, 0.3, 1]) + rng.logistic(size=rows)
        y = np.digitize(latent, [-0.5, 0.7, 1.5, 2.5][: levels - 1])
        if len(set(y)) == levels and x.std(0).all():
            yield x, y


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, 0, None, None))
def _climb(levels, start, x, y):
    def loss(point, ridge=1e-9):
        intercepts, scores, slopes = jnp.split(point, [levels, 2 * levels])
        logs = jax.nn.log_softmax(intercepts + jnp.outer(x @ slopes, scores))
        return ridge * point @ point - (logs * jax.nn.one_hot(y, levels)).sum()

    def step(_, state):
        point, damping = state
        curvature = jax.hessian(loss)(point) + damping * jnp.eye(len(point))
        trial = point - jnp.linalg.solve(curvature, jax.grad(loss)(point))
        better = loss(trial) < loss(point)
        damping = jnp.where(better, damping / 4, damping * 5).clip(1e-9, 1e6)
        return jnp.where(better, trial, point), damping

    return -loss(jax.lax.fori_loop(0, 70, step, (start, 1.0))[0], 0)


def shortfalls(x, y):
    """How far the front door's and the core's fits fall short. NaN unless they are finite."""
    levels, rng = int(y.max()) + 1, np.random.default_rng(0)
    starts = rng.normal(size=(30, 2 * levels + x.shape[1])) * rng.choice([0.5, 2], (30, 1))
    with jax.enable_x64(True):
        best = float(_climb(levels, starts, (x - x.mean(0)) / x.std(0), y).max())
        solution = core.fit(core.Stereotype(levels), x, y)
    logliks = [np.nan, float(solution.loglik) if solution.converged else np.nan]
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = jo.stereotype("y ~ a + b + c", pd.DataFrame(x, columns=list("abc")).assign(y=y))
            logliks[0] = fit.loglik if np.isfinite(fit.params).all() else np.nan
        except jo.ConvergenceError, jo.DataError:
            pass
    return best - np.array(logliks)


if __name__ == "__main__":
    for rows, levels, count in SHAPES:
        short = np.array([shortfalls(x, y) for x, y in data_sets(rows, levels, count)])
        finite, missed = np.isfinite(short).sum(0), (short > 0.01).sum(0)
        print(f"{rows} rows: {finite} finite, {missed} missed, by at most {np.nanmax(short):.2f}")
