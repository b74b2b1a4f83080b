"""What lets one function run on the host's NumPy arrays, and also under `jit` and `vmap`.

The solver is written against the array API, which NumPy and JAX share. These are the few
operations in which they differ.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_ON_HOST = (np.ndarray, np.generic)


def power_of_two_above(count: int) -> int:
    """The least that is no smaller. Rounding sizes so keeps the compiled shapes few."""
    return 1 << max(int(count) - 1, 0).bit_length()


def power_of_two_below(count: int) -> int:
    """The greatest that is no larger, but at least 1."""
    return 1 << max(int(count).bit_length() - 1, 0)


def bucket(size: int, smallest: int = 8) -> int:
    """`size` rounded up to one of a few values, so that nearby shapes share one compilation."""
    step = max(smallest, power_of_two_above(size) // 8)
    return max(1, -(-size // step)) * step


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is JAX's, and otherwise NumPy."""
    for array in arrays:
        if not isinstance(array, _ON_HOST):
            return jnp
    return np


def assigned(array: Any, index: Any, values: Any) -> Any:
    """`array` with `values` at `index`. A NumPy array is changed in place."""
    if not isinstance(array, np.ndarray):
        return array.at[index].set(values)
    array[index] = values
    return array


def take[Tree](tree: Tree, members: Any) -> Tree:
    """Some members of a batch, whose arrays all have the members on their first axis."""
    return jax.tree.map(lambda array: array[members], tree)


def put[Tree](tree: Tree, members: Any, part: Tree) -> Tree:
    """The batch with these `members` replaced by `part`."""
    return jax.tree.map(lambda array, values: assigned(array, members, values), tree, part)


def select[Tree](chosen: Any, first: Tree, second: Tree) -> Tree:
    """Each member from `first` if it is `chosen`, and otherwise from `second`."""
    xp = namespace(chosen)
    if xp is np and chosen.all():
        return first

    def either(one: Any, other: Any) -> Any:
        return xp.where(chosen.reshape(-1, *(1,) * (one.ndim - 1)), one, other)

    return jax.tree.map(either, first, second)


def over_members(function: Callable[..., Any], *arrays: Any) -> Any:
    """`vmap`, which a batch of one does without, since it slows the loops inside."""
    if len(jax.tree.leaves(arrays)[0]) > 1:
        return jax.vmap(function)(*arrays)
    return jax.tree.map(lambda result: result[None], function(*take(arrays, 0)))


def each_member(function: Callable[..., Any], *arrays: Any) -> Any:
    """`lax.map`, with each member fetched a turn early and its result stored a turn late.

    On a CPU, a loop that is fused with either of those does not vectorise.
    """
    count, function = len(jax.tree.leaves(arrays)[0]), jax.jit(function)

    def turn(state: tuple[Any, Any], following: Any) -> tuple[Any, Any]:
        own, previous = state
        return (take(arrays, following), function(*own)), previous

    first = take(arrays, 0)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *first))
    order = np.arange(1, count + 1, dtype=np.uint32) % count
    (_, last), earlier = jax.lax.scan(turn, (first, blank), order)
    return jax.tree.map(lambda some, one: jnp.concatenate([some[1:], one[None]]), earlier, last)


@jax.custom_jvp
def already(known: Any, expression: Any) -> Any:
    """`known`, which equals `expression`. That is computed only if it is differentiated."""
    return known


@already.defjvp
def _already_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    return already(*primals), tangents[1]


def where_needed[Tree](
    needed: Any, function: Callable[..., Tree], usual: Tree, *arrays: Any
) -> Tree:
    """`usual`, but `function(*arrays)` for the members that need it. It is not run if none do."""
    if namespace(needed) is np:
        return put(usual, needed, function(*take(arrays, needed))) if needed.any() else usual

    # Under `vmap`, `lax.cond` would run both branches. A loop runs only if some member asks.
    def once(state: tuple[Any, Tree]) -> tuple[Any, Tree]:
        pending, result = state
        # Tied to the loop's state, the work cannot be hoisted out of the loop.
        _, inputs = jax.lax.optimization_barrier((pending, arrays))
        return jnp.zeros_like(pending), select(pending, function(*inputs), result)

    return jax.lax.while_loop(lambda state: state[0].any(), once, (needed, usual))[1]
