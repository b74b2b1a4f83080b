"""A user's function as it computes now, whatever later happens to the names that it reads."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.execution.compilation import own_settings
from jaxord.engine.likelihoods.slots import Slot


class Snapshot:
    """`log_prob`, traced once. Snapshots that compute the same are equal, and share kernels."""

    def __init__(self, log_prob: Callable[..., Array], slots: tuple[Slot, ...]) -> None:
        self.log_prob, self.slots = log_prob, slots
        example = {slot.name: _example(slot) for slot in slots}
        with own_settings():
            # JAX keeps traces by the function's identity, so it is given a new one.
            trace = jax.make_jaxpr(lambda y, named: log_prob(y, **named))
            self.traced = trace(np.int32(0), example)
        constants = tuple(np.asarray(one).tobytes() for one in self.traced.consts)
        self.key = (log_prob, str(self.traced.jaxpr), constants)

    def __call__(self, y: Array, **slots: Any) -> Array:
        arguments = (jnp.asarray(y, np.int32), *jax.tree.leaves(slots))
        return jax.core.eval_jaxpr(self.traced.jaxpr, self.traced.consts, *arguments)[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.log_prob, self.slots)


def _example(slot: Slot) -> Any:
    if slot.form == "interval":
        return np.float64(0), np.float64(1)
    return np.zeros(slot.size) if slot.form == "vector" else np.float64(0)
