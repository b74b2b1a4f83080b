"""Find out whether a user's family depends only on thresholds less a linear predictor.

If so, the thresholds absorb the columns' centres, as in the built-in models, and a predictor far
from zero costs no digits.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.likelihoods.slots import Slot
from jaxord.engine.likelihoods.snapshot import Snapshot
from jaxord.models.base.family import Family, Linear, Parameters, Shared, Thresholds
from jaxord.models.links import FAR

_SHIFTS = np.array([-1e5, -300, -2, 0.7, 40, 1e5])
"""The large ones show up a function that clips its arguments."""
_TRIALS = 64


def with_shift_declared(family: Family, levels: int) -> Family:
    """`family`, with `subtracted_from` set wherever its `log_prob` shows that to be so."""
    parameters = dict(family.parameters)
    cuts = [name for name, one in parameters.items() if isinstance(one, Thresholds)]
    for name, one in family.parameters.items():
        if not isinstance(one, Linear) or one.per_level or one.intercept or one.subtracted_from:
            continue
        if cuts and one.formula and _moves_with(family, levels, name, cuts[0]):
            parameters[name] = replace(one, subtracted_from=cuts[0])
    return replace(family, parameters=parameters)


def _moves_with(family: Family, levels: int, linear: str, cuts: str) -> bool:
    """Whether adding the same to both leaves random rows' log-probabilities as they were."""
    slots = tuple(_slot(name, one, levels) for name, one in family.parameters.items())
    try:
        log_prob = Snapshot(family.log_prob, slots)
    except TypeError, ValueError, IndexError:  # the fit itself says what is wrong
        return False
    rng = np.random.default_rng(0)
    y = np.resize(np.arange(levels, dtype=np.int32), _TRIALS)
    values = {slot.name: rng.uniform(0.1, 1, (_TRIALS, slot.size)) for slot in slots}
    values[cuts] = 4 * values[cuts].cumsum(1) / levels - 1

    def logs(shift: Any) -> np.ndarray:
        moved = values | {name: values[name] + shift for name in (linear, cuts)}
        arguments = {slot.name: _argument(slot, moved[slot.name], y) for slot in slots}
        with jax.core.eval_context():
            return np.asarray(_rows(jax.local_devices()[0], log_prob, y, arguments))

    return bool(np.allclose(logs(np.resize(_SHIFTS, (_TRIALS, 1))), logs(0), rtol=0, atol=1e-8))


def _slot(name: str, declared: Parameters, levels: int) -> Slot:
    if isinstance(declared, Shared):
        return Slot(name, "vector", len(declared.names), 1)
    if isinstance(declared, Thresholds):
        return Slot(name, "vector" if declared.whole else "interval", levels - 1, 1)
    return Slot(name, "vector", levels - 1, 1) if declared.per_level else Slot(name, "scalar", 1, 1)


def _argument(slot: Slot, values: np.ndarray, y: np.ndarray) -> Any:
    if slot.form != "interval":
        return values if slot.form == "vector" else values[:, 0]
    padded = np.pad(values, [(0, 0), (1, 1)], constant_values=(-FAR, FAR))
    return padded[np.arange(len(y)), y], padded[np.arange(len(y)), y + 1]


@Kernel
def _rows(log_prob: Snapshot, y: Any, arguments: dict[str, Any]) -> Any:
    return jax.vmap(lambda level, named: log_prob(level, **named))(y, arguments)
