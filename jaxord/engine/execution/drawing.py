"""Replicates' weights or outcomes, drawn on the device that is to use them.

Replicate r always takes the same stretch of its seed's stream, so a seed gives the same draws
whatever the size of the batches, the device or the number of processes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxord.engine.arrays import bucket, power_of_two_below
from jaxord.engine.execution.blocks import staged
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import Placement, in_parallel
from jaxord.engine.execution.uniforms import state_at, stream_jumps, uniforms

_VALUES_AT_ONCE, _MOST_AT_ONCE = 1 << 17, 16


def padded_length(count: int) -> int:
    return bucket(count, smallest=1024)


@dataclass(frozen=True, eq=False)
class Drawn:
    """`function(scheme, uniform)` gives (weights, y), each members × padded units or None.

    A replicate takes `each` uniform numbers. The arrays in `scheme` have a `padded_length`.
    """

    function: Callable[..., tuple[Any, Any]]
    scheme: Any
    seed: int
    each: int
    units: int
    placement: Placement

    def arrays(self, device: Any, first: int, members: int) -> tuple[Any, ...]:
        """What `draw` takes for the `members` from `first` on. Only 16 bytes are sent anew."""

        def jumps() -> Any:
            return stream_jumps(self.seed, self.each, padded_length(self.each), members)

        scheme = staged(self, "scheme", lambda: self.scheme, device)
        return scheme, state_at(self.seed, first * self.each), *staged(self, members, jumps, device)

    def __call__(self, batch: range) -> tuple[np.ndarray | None, np.ndarray | None]:
        """On the host."""
        members = min(power_of_two_below(_VALUES_AT_ONCE // self.each), _MOST_AT_ONCE)

        def task(first: int) -> Any:
            device = self.placement.device(first // members)
            drawn = _draw(device, self.function, *self.arrays(device, first, members))
            return jax.tree.map(lambda values: values[: batch.stop - first, : self.units], drawn)

        parts = in_parallel(task, list(batch[::members]), self.placement.workers)
        return jax.tree.map(lambda *own: np.concatenate(own), *parts)


def draw(function: Callable[..., tuple[Any, Any]], scheme: Any, *stream: Any) -> tuple[Any, Any]:
    return function(scheme, uniforms(*stream))


_draw = Kernel(draw)
