"""A cumulative model in which some level has no rows, as a traced fit must allow for.

The levels that are left are numbered from 0, and the thresholds that this leaves over are set
aside. Afterwards those around an empty level coincide, and those beyond the last are infinite.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.estimation.layout import Layout

_FAR = 1e12


class Renumbering(NamedTuple):
    """`rank` is each level's new number, or that of the level below if it is empty."""

    rank: Array

    def outcomes(self, y: Array) -> Array:
        return jnp.maximum(self.rank[y], 0)

    def set_aside(self, layout: Layout) -> tuple[Array, Array]:
        """Which free parameters are left over, and the values that keep them out of the way."""
        own = layout.free_slots == layout.rows.slots[0].name
        steps = len(self.rank) - 1
        equation = np.arange(layout.size) % steps
        unused = own & (equation >= self.rank[-1])
        return unused, jnp.where(
            unused & (np.arange(layout.size) < steps), _FAR * (1 + equation), 0
        )

    def reported(self, layout: Layout) -> tuple[Array, Array]:
        """The parameter that each one equals, and ±1 if it is infinite or NaN if it is unknown."""
        parameters = layout.parameters
        own = np.array([one.slot == layout.rows.slots[0].name for one in parameters])
        equation = np.where(own, [one.equation for one in parameters], 0)
        source = self.rank[equation]
        side = own * (1 * (source >= self.rank[-1]) - 1 * (source < 0))
        is_slope = np.array([one.column > 0 for one in parameters])
        positions = np.arange(len(own)) + own * (jnp.maximum(source, 0) - equation)
        return positions, jnp.where(is_slope & (side != 0), np.nan, side)


def renumbering(totals: Array) -> Renumbering:
    """From each level's total weight."""
    return Renumbering(jnp.cumsum(totals > 0, dtype=np.int32) - 1)
