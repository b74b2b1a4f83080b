"""NumPy's PCG64 stream of uniform numbers, computed on any device and in any order.

The generator's step is an affine map modulo 2¹²⁸, and so is any number of steps (O'Neill 2014,
Harvey Mudd College report HMC-CS-2014-0905). A 128-bit number here is its high and low halves.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxord.engine.arrays import namespace

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_LOW = np.uint64(0xFFFFFFFF)


class Jumps(NamedTuple):
    """Maps from one state to later ones: `multiplier` × state + `increment`."""

    multiplier: Any
    increment: Any

    def __call__(self, state: Any) -> Any:
        xp, (a_high, a_low), (high, low) = namespace(state, *self), self.multiplier, state
        a0, a1, b0, b1 = a_low & _LOW, a_low >> 32, low & _LOW, low >> 32
        middle = a1 * b0 + (a0 * b0 >> 32)
        carried = a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & _LOW) >> 32)
        new_low = a_low * low + self.increment[1]
        overflow = (new_low < self.increment[1]).astype(np.uint64)
        return xp.stack(
            [carried + a_high * low + a_low * high + self.increment[0] + overflow, new_low]
        )

    def after(self, other: Jumps) -> Jumps:
        scaling = Jumps(self.multiplier, np.zeros_like(self.increment))
        return Jumps(scaling(other.multiplier), self(other.increment))

    def part(self, which: slice) -> Jumps:
        return Jumps(self.multiplier[:, which], self.increment[:, which])

    def powers(self, count: int) -> Jumps:
        """This one jump, made 0, 1, …, `count` − 1 times."""
        table, doubled = Jumps(_halves(1), _halves(0)), self
        while (known := table.multiplier.shape[1]) < count:
            more = doubled.after(table.part(slice(count - known)))
            table = Jumps(*map(np.hstack, zip(table, more, strict=True)))
            doubled = doubled.after(doubled)
        return table


def _halves(number: int) -> np.ndarray:
    return np.array(divmod(number, 1 << 64), np.uint64)[:, None]


def state_at(seed: int, position: int) -> np.ndarray:
    return _halves(np.random.PCG64(seed).advance(position).state["state"]["state"])


def stream_jumps(seed: int, each: int, length: int, members: int) -> tuple[Jumps, Jumps]:
    """To the starts of so many members' stretches of `each` numbers, and `length` along one."""
    step = Jumps(_halves(_MULTIPLIER), _halves(np.random.PCG64(seed).state["state"]["inc"]))
    along = step.powers(length + 1)
    return along.part(slice(each, each + 1)).powers(members), along.part(slice(1, None))


def uniforms(state: Any, starts: Jumps, along: Jumps) -> Any:
    """Members × length, of which each row begins where `Generator.random` would."""
    high, low = along(starts(state)[:, :, None])
    mixed, turn = high ^ low, high >> 58
    bits = mixed >> turn | mixed << (64 - turn & 63)
    # AVX2 converts only 32-bit integers.
    upper, lower = (bits >> 38).astype(np.int32), (bits >> 11 & (1 << 27) - 1).astype(np.int32)
    return upper * 2.0**-26 + lower * 2.0**-53
