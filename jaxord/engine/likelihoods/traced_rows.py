"""The likelihood of rows that are JAX arrays, as a part of the caller's own computation."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import take
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import block_sums, row_scores
from jaxord.engine.likelihoods.slots import RowModel, over_rows
from jaxord.engine.solver.information import Evaluation

_CPU_BLOCK_ROWS, _OTHER_BLOCK_ROWS = 1024, 1 << 18
_block_sums = jax.jit(block_sums, static_argnums=(0, 5))  # traced once, for all its uses


@dataclass(frozen=True, eq=False)
class TracedRows:
    """`x` is columns × rows. Called, it is an `Objective` whose members share the data."""

    model: RowModel
    columns: tuple[np.ndarray | None, ...]
    x: Array
    y: Array
    weights: Array

    def __call__(self, params: Array, members: Any, order: int) -> Evaluation:
        def block(arrays: tuple[Array, Array, Array]) -> Any:
            x, y, weights = arrays
            inputs = self.model.inputs(x, self.columns)
            return _block_sums(self.model, params, inputs, y[None], weights[None], order)

        arrays = self.x, self.y, self.weights
        size = _CPU_BLOCK_ROWS if jax.default_backend() == "cpu" else _OTHER_BLOCK_ROWS
        if len(self.y) <= 2 * size:
            return assemble(self.model, block(arrays))
        blocks = jax.tree.map(lambda array: _in_blocks(array, size), arrays)
        shapes = jax.eval_shape(block, take(blocks, 0))
        sums, _ = jax.lax.scan(
            lambda total, one: (jax.tree.map(jnp.add, total, block(one)), None),
            jax.tree.map(jnp.zeros_like, shapes),
            blocks,
        )
        return assemble(self.model, sums)

    def log_probs(self, params: Array) -> Array:
        """Each row's, at one vector of parameters."""
        y = self.y[None]
        arguments = self.model.arguments(params[None], self.model.inputs(self.x, self.columns), y)
        return over_rows(self.model.row)(y, arguments)[0]

    def terms(self, params: Array) -> Array:
        """Each row's log-probability times its weight. One with no weight may be undefined."""
        logs = self.log_probs(params)
        return self.weights * jnp.where((self.weights == 0) & ~jnp.isfinite(logs), 0, logs)

    def scores(self, params: Array) -> Array:
        """Rows × parameters, unweighted."""
        inputs = self.model.inputs(self.x, self.columns)
        scores = row_scores(self.model, params[None], inputs, self.y[None], self.weights[None])
        return jnp.where(self.weights > 0, scores, 0).T

    def frozen(self) -> TracedRows:
        """With data that nothing is differentiated by."""
        x, weights = jax.lax.stop_gradient((self.x, self.weights))
        return replace(self, x=x, weights=weights)


def _in_blocks(array: Array, size: int) -> Array:
    """With the last axis cut into blocks, which come first. Rows of zeros fill the last."""
    *leading, rows = array.shape
    padded = jnp.pad(array, [*[(0, 0)] * len(leading), (0, -rows % size)])
    return jnp.moveaxis(padded.reshape(*leading, -1, size), -2, 0)
