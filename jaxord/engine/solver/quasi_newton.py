"""BFGS, to get near a maximum by gradients alone, where Hessians are dear.

See Nocedal and Wright (2006), Numerical Optimization, section 6.1.
"""

import numpy as np

from jaxord import progress
from jaxord.engine.solver.information import Dense
from jaxord.engine.solver.newton import Objective

_ONE = np.zeros(1, int)


def approach(
    objective: Objective,
    start: np.ndarray,
    metric: np.ndarray,
    gain: float = 0.0,
    error: float = 0.0,
    steps: int = 200,
    halvings: int = 30,
) -> np.ndarray:
    """Climb until a step promises less than `gain`, or is expected to leave less than `error`.

    `metric` is a rough information.
    """

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = objective(point[None], _ONE, 1)
        return float(value[0]), gradient[0]

    with progress.task("BFGS steps") as advance, np.errstate(all="ignore"):
        point, (value, gradient), last = start, evaluate(start), 0.0
        inverse = Dense(metric[None]).solve(np.eye(len(start))[None])[0][0]
        for _ in range(steps):
            step = inverse @ gradient
            if not step @ gradient > gain:
                break
            # Each step shrinks the error about as the last one did.
            if (length := abs(step).max()) ** 2 < error * last:
                return np.asarray(point + step)
            for _ in range(halvings + 1):
                reached, slope = evaluate(point + step)
                if reached > value + 1e-4 * step @ gradient:
                    break
                step = step / 2
            else:
                break
            inverse = _updated(inverse, step, gradient - slope)
            point, value, gradient, last = point + step, reached, slope, length
            advance(1)
    return point


def _updated(inverse: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """The inverse information that maps this `fall` in the gradient to the `step` that made it."""
    curvature, mapped = step @ fall, inverse @ fall
    if not curvature > 0:
        return inverse
    across = np.outer(step, mapped)
    along = np.outer(step, step) * (1 + fall @ mapped / curvature)
    return np.asarray(inverse + (along - across - across.T) / curvature)
