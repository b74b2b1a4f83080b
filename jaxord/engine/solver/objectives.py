"""Objectives made from others. Constraints and penalties are data, so they recompile nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxord.engine.solver.information import Dense, Evaluation
from jaxord.engine.solver.newton import Objective


def constrained(objective: Objective, basis: Any, fixed: Any) -> Objective:
    """`objective` as a function of `free`, where its parameters are `basis @ free + fixed`."""

    def evaluate(free: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        value, gradient, information = objective(free @ basis.T + fixed, members, order)
        return Evaluation(value, gradient @ basis, information and information.restricted(basis))

    return evaluate


def composed(
    objective: Objective, mapping: Callable[[Any, Any], tuple[Any, Any, Any]]
) -> Objective:
    """`objective` after a curved `mapping(points, members)`.

    That gives the parameters, their Jacobian, and a function for the Hessian of their weighted sum.
    """

    def evaluate(points: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        params, jacobian, bend = mapping(points, members)
        value, gradient, information = objective(params, members, 2)
        matrix = jacobian.mT @ information.dense() @ jacobian - bend(gradient)
        return Evaluation(value, (gradient[:, None] @ jacobian)[:, 0], Dense(matrix))

    return evaluate


def penalised(objective: Objective, strength: Any, centre: Any) -> Objective:
    """`objective` less ½ Σ strength × (params − centre)²."""

    def evaluate(params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        value, gradient, information = objective(params, members, order)
        away = params - centre
        return Evaluation(
            value - (strength * away**2).sum(1) / 2,
            gradient - strength * away,
            information and information.plus(strength),
        )

    return evaluate


def added(objective: Objective, other: Objective, weight: Any) -> Objective:
    """`objective` plus `weight` × `other`."""

    def evaluate(params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        one, two = objective(params, members, order), other(params, members, order)
        return Evaluation(
            one.value + weight * two.value,
            one.gradient + weight * two.gradient,
            one.information and Dense(one.information.matrix + weight * two.information.matrix),
        )

    return evaluate


def among(objective: Objective, chosen: np.ndarray) -> Objective:
    """`objective` for a smaller batch, of its `chosen` members."""
    return lambda params, members, order: objective(params, chosen[members], order)


def holding(objective: Objective, directions: np.ndarray) -> Objective:
    """`objective`, where each member stays at its start along its own `directions`.

    `directions` is members × k × parameters; its rows are orthonormal, or zero.
    """

    def evaluate(params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        value, gradient, information = objective(params, members, order)
        held = directions[members]
        along = np.einsum("mkp,mk->mp", held, np.einsum("mkp,mp->mk", held, gradient))
        return Evaluation(value, gradient - along, information and information.holding(held))

    return evaluate
