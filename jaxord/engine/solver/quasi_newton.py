"""L-BFGS, to get near a maximum where Hessians are dear and the start is far off.

See Nocedal and Wright (2006), Numerical Optimization, section 7.2.
"""

from typing import Any

import numpy as np

from jaxord import progress
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.solver.newton import Objective

_ONE = np.zeros(1, int)
_MEMORY, _MOST_STEPS = 20, 200


@Kernel
def _direction(static: None, gradient: Any, state: Any, params: Any) -> Any:
    import optax

    return optax.scale_by_lbfgs(_MEMORY).update(gradient, state, params)


@Kernel
def _first_state(static: None, params: Any) -> Any:
    import optax

    return optax.scale_by_lbfgs(_MEMORY).init(params)


def approach(
    objective: Objective, start: np.ndarray, metric: np.ndarray, device: Any, gain: float
) -> np.ndarray:
    """Climb until a step promises less than `gain`. `metric` is a rough, definite information."""
    whiten = np.linalg.inv(np.linalg.cholesky(metric)).T

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = objective((start + whiten @ point)[None], _ONE, 1)
        return float(value[0]), gradient[0] @ whiten

    point = np.zeros(len(start))
    value, gradient = evaluate(point)
    state = _first_state(device, None, point)
    with progress.task("L-BFGS steps") as advance, np.errstate(all="ignore"):
        for count in range(_MOST_STEPS):
            descent, state = _direction(device, None, -gradient, state, point)
            step = -descent if count and descent @ gradient < 0 else gradient
            if not step @ gradient > gain:
                break
            for _ in range(30):
                reached = evaluate(point + step)
                if reached[0] > value + 1e-4 * step @ gradient:
                    break
                step = step / 2
            else:
                break
            point, (value, gradient) = point + step, reached
            advance(1)
    return np.asarray(start + whiten @ point)
