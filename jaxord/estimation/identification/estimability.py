"""What the data cannot tell, once a column that others determine has been dropped.

Dropping it sets its coefficient to zero, which is one choice among equally good ones. A function
of the parameters is estimable if every such choice gives it the same value.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
lazy from scipy.linalg import null_space

from jaxord.data.formulas.coding import Alias, Coding
from jaxord.data.formulas.factors import Values
from jaxord.estimation.model import Model
from jaxord.models.base.family import MAIN, Linear

NOT_ESTIMABLE = (
    "is not estimable: it depends on a column that was dropped, and other codings of the same "
    "data would give other values"
)


def free_directions(model: Model, without: Collection[str] = ()) -> np.ndarray:
    """As rows, the ways in which the parameters could move if the dropped columns were kept.

    The columns of the terms `without` stay dropped.
    """
    columns = model.coding.columns
    aliases = [one for one in model.coding.aliases if columns[one.column].term not in without]
    ways = [way for alias in aliases for way in _directions(model, alias)]
    return np.reshape(ways, (len(ways), len(model.layout.parameters)))


def _directions(model: Model, alias: Alias) -> Iterator[np.ndarray]:
    columns, parameters = model.coding.columns, model.layout.parameters
    amounts = dict(alias.combination)
    if not amounts:  # a constant is simply absent from the model
        return
    centres = [amount * columns[k].centre for k, amount in amounts.items()]
    constant = alias.constant + columns[alias.column].centre - sum(centres)
    size = columns[alias.column].scale + np.abs(centres).sum()
    amounts[0] = constant if abs(constant) > 1e-7 * size and not model.spec.has_cases else 0.0
    for slot, declared in model.family.parameters.items():
        if not isinstance(declared, Linear) or declared.formula != alias.formula:
            continue
        slots = (slot, declared.subtracted_from if alias.formula == MAIN else None)
        own = [k for k, p in enumerate(parameters) if p.slot in slots and p.column in amounts]
        way, equation = np.zeros(len(parameters)), np.full(len(parameters), -1)
        for k in own:
            way[k] = amounts[parameters[k].column] * (
                -1 if parameters[k].kind == "threshold" else 1
            )
            equation[k] = parameters[k].equation
        term = columns[alias.column].term
        shared = [p for p in parameters if p.slot in slots and p.column and p.level is None]
        if any(p.column in amounts or p.variable == term for p in shared):
            yield way
        else:
            yield from (way * (equation == one) for one in np.unique(equation[own]))


def estimable(model: Model, rows: np.ndarray | None = None) -> np.ndarray:
    """Whether each linear function in `rows`, or else each parameter, is estimable."""
    ways = free_directions(model)
    if rows is None:
        return np.asarray(~ways.any(0))
    return np.asarray((np.abs(rows @ ways.T) <= 1e-7 * np.abs(rows) @ np.abs(ways.T)).all(1))


def testable_part(model: Model, rows: np.ndarray, terms: Collection[str]) -> np.ndarray:
    """What is left of constraints on `terms`, once other terms' dropped columns may undo them."""
    replaced = free_directions(model, without=terms) @ rows.T
    if not replaced.any():
        return rows
    scales = np.linalg.norm(model.layout.free(rows), axis=1)
    replaced = replaced[replaced.any(1)] * scales
    kept = null_space(replaced / np.linalg.norm(replaced, axis=1, keepdims=True), rcond=1e-7).T
    return np.asarray(np.where(np.abs(kept) > 1e-9, kept, 0) * scales @ rows)


def unsupported(
    coding: Coding, values: Sequence[Values], rows: int, first_of_case: np.ndarray | None = None
) -> np.ndarray:
    """The rows that break a relation among the columns which held in all the fitted rows.

    In a choice model, only the difference from the case's first row matters.
    """
    broken = np.zeros(rows, bool)
    for alias in coding.aliases:
        gap = coding.column(values, alias.column) - alias.constant
        for k, amount in alias.combination:
            gap = gap - amount * coding.column(values, k)
        gap = gap if first_of_case is None else gap - gap[first_of_case]
        column = coding.columns[alias.column]
        broken |= np.abs(gap) > 1e-4 * column.scale + 1e-12 * abs(column.centre)
    return broken
