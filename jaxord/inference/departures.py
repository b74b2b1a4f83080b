"""How far each term departs from parallel slopes: a Wald test, and the size of the departure."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxord.data.source import listed
from jaxord.engine.rows import every_level
from jaxord.errors import warn
from jaxord.estimation.covariance import carried
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import matrix_of
from jaxord.estimation.model import Model
from jaxord.inference.coefficients import ratio_sign, reported
from jaxord.inference.predict import gathered
from jaxord.inference.results import UNTESTED, Test, test_table
from jaxord.inference.wald import independent_rows, wald

GLIMPSE_ROWS = 4096
OMNIBUS = "omnibus"


@dataclass(frozen=True)
class Unconstrained:
    """Estimates for `model`, in which every term has a slope per cutpoint."""

    model: Model
    params: np.ndarray
    diverging: np.ndarray
    covariance: np.ndarray
    naive: Callable[[], np.ndarray]
    df: float | None


def freed(model: Model) -> Model:
    return replace(model, spec=replace(model.spec, nonparallel=tuple(model.coding.terms())))


def parallel_terms(found: Estimate, purpose: str) -> list[str]:
    """The terms whose slopes the fit holds parallel, of which there must be some."""
    terms = [
        term for term in found.model.coding.terms() if term not in found.model.spec.nonparallel
    ]
    if len(found.model.levels) < 3:
        raise found.refuse(
            purpose, "with two levels there is one cutpoint, and so nothing to compare."
        )
    if not terms:
        raise found.refuse(purpose, "it has no term with parallel slopes to test.")
    return terms


def slope_table(model: Model, term: str) -> np.ndarray:
    """The positions of a nonparallel term's slopes, as columns × cutpoints."""
    return model.layout.where(variable=term, kind="coefficient").reshape(-1, len(model.levels) - 1)


def equal_slopes(model: Model, terms: list[str]) -> np.ndarray:
    """The independent constraints that make these terms' slopes parallel."""
    at = np.concatenate([slope_table(model, term) for term in terms] or [np.zeros((0, 2), int)])
    rows = np.zeros((at[:, 1:].size, len(model.layout.parameters)))
    rows[np.arange(len(rows)), at[:, 1:].ravel()] = 1
    rows[np.arange(len(rows)), at[:, :-1].ravel()] = -1
    return (
        rows
        if model.spec.thresholds == "flexible"
        else rows[independent_rows(rows @ model.layout.report)]
    )


def equality_test(free: Unconstrained, rows: np.ndarray) -> Test:
    if rows[:, free.diverging != 0].any():
        return UNTESTED
    return wald(
        rows @ free.params,
        carried(free.covariance, rows),
        free.df,
        lambda: carried(free.naive(), rows),
    )


def testable_terms(free: Unconstrained, terms: list[str]) -> tuple[list[str], list[str]]:
    """The terms whose slopes are all finite, and a note on the others."""
    lost = [term for term in terms if free.diverging[slope_table(free.model, term)].any()]
    note = (
        f"{listed(lost)} is separated at some cutpoint and cannot be tested; the omnibus test "
        "covers the rest."
    )
    return [term for term in terms if term not in lost], [note] if lost else []


def departures(found: Estimate, free: Unconstrained, terms: list[str]) -> pd.DataFrame:
    """The omnibus test, then for each term its test, its range and its effect on probabilities."""
    testable, notes = testable_terms(free, terms)
    for note in notes:
        warn(note)
    constraints = {term: equal_slopes(free.model, [term]) for term in terms}
    tests = {OMNIBUS: equality_test(free, equal_slopes(free.model, testable))}
    tests |= {term: equality_test(free, rows) for term, rows in constraints.items()}
    values = reported(free.params, free.diverging)
    ranges = [[np.nan, np.nan]]
    for term in terms:
        at = slope_table(free.model, term)
        widest = values[at[np.argmax(np.ptp(free.params[at], axis=1))]]
        with np.errstate(over="ignore"):
            shown = np.exp(ratio_sign(found) * widest) if found.model.family.measure else widest
        ranges.append([shown.min(), shown.max()])
    name = "ratio" if found.model.family.measure else "slope"
    low, high = np.array(ranges).T
    shifts = _shifts(found, free, {term: constraints[term] for term in testable})
    sizes = {
        f"{name}_low": low,
        f"{name}_high": high,
        "probability_shift": [shifts.get(t, np.nan) for t in tests],
    }
    return test_table(tests, notes, **sizes)


def _shifts(
    found: Estimate, free: Unconstrained, constraints: dict[str, np.ndarray]
) -> dict[str, float]:
    """How far freeing each term, and all of them, moves the probabilities.

    The constrained fits are taken to first order from the unconstrained one, which saves a refit
    for every term.
    """
    if not constraints:
        return {}
    frame, weights = found.problem.sample.glimpse(GLIMPSE_ROWS)
    model, naive = free.model, free.naive()
    rows = model.on(matrix_of(model.coding, frame, found.placement))
    count = len(model.levels)
    every = np.concatenate(list(constraints.values()))
    owner = np.repeat(list(constraints), [len(one) for one in constraints.values()])
    every = every / np.sqrt(np.diag(carried(naive, every)))[:, None]  # each gap in standard errors
    pull, gap = naive @ every.T, every @ free.params
    precision = np.linalg.pinv(every @ pull, hermitian=True)

    def probabilities(released: np.ndarray) -> np.ndarray:
        # Releasing some constraints leaves them the gaps that fit best, given the others at zero.
        left = gap.copy()
        left[released] -= np.linalg.lstsq(
            precision[np.ix_(released, released)], precision[released] @ gap
        )[0]
        full = model.layout.full(free.params - pull @ (precision @ left))
        return np.exp(gathered(rows, every_level, full, count, count))

    parallel = probabilities(np.zeros(0, int))
    released = {OMNIBUS: np.arange(len(owner))} | {
        term: np.flatnonzero(owner == term) for term in constraints
    }
    return {
        name: probability_shift(parallel, probabilities(at), weights)
        for name, at in released.items()
    }


def probability_shift(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
    """The mean absolute change in a level's probability, for the level where that is largest."""
    change = np.abs(one - other)
    known = np.isfinite(change)
    return float(np.max(weights @ np.where(known, change, 0) / np.maximum(weights @ known, 1e-300)))
