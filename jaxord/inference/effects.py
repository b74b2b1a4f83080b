"""Predicted probabilities and marginal effects, averaged over the sample, with intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.values import distinct
from jaxord.errors import DataError, warn
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.inference.averaging import Scenario, spline_range, with_values
from jaxord.inference.margins import (
    Margin,
    average,
    averagers,
    find_variable,
    grid,
    interval_kind,
    margin_table,
    mean_of,
    subgroups,
)
from jaxord.inference.predict import population_note
from jaxord.inference.results import noted
from jaxord.inference.row_averaging import RowAverager

Names = str | Sequence[str] | None
_RESERVED = {
    "term",
    "contrast",
    "level",
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
}


def predictions(
    fit: Fitted,
    at: Mapping[str, Any] | None = None,
    by: Names = None,
    others: str = "observed",
    cumulative: bool = False,
    difference: bool = False,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    """The probability of each level, with an interval that stays within 0 and 1.

    Args:
        fit: Any fit. Its rows, weights and covariance are used.
        at: Set everyone to these values, `{"age": [30, 50], "sex": "Male"}`, in every combination.
        by: Columns within whose groups to average.
        others: The other predictors are as `"observed"`, and the probabilities averaged; or
            `"typical"`, at their means and modes; or at their `"means"`, of the dummies too.
        cumulative: Give P(Y ≤ level), for each level but the last.
        difference: Subtract the first group of `by` or, without it, the first point of `at`.
        conf_level: The intervals' coverage.
        interval: `"wald"`; or, for a bootstrapped fit, `"percentile"` (its default) or `"bca"`.
    """
    found, interval = fit.estimate, interval_kind(fit.estimate, interval)
    if others not in ("observed", "typical", "means"):
        raise DataError(f'others must be "observed", "typical" or "means"; got {others!r}.')
    if cumulative and not found.model.family.ordered:
        raise found.refuse("cumulative=True", "its levels have no order.")
    points, (groups, group) = grid(found, at), subgroups(found, by, "predictions")
    if others == "observed":
        table = average(
            found,
            "predictions",
            [Scenario(point) for point in points],
            len(groups),
            group,
            interval != "wald",
        )
    else:
        table = _at_centres(found, points, group, others, interval != "wald")
    table = [
        [margin.cumulative() if cumulative else _not_negative(margin) for margin in row]
        for row in table
    ]
    if difference and len(groups) == 1:
        if len(points) < 2:
            raise DataError("difference=True needs two groups in by=, or two values in at=.")
        points, table = points[1:], [[margin - table[0][0] for margin in table[0][1:]]]
    elif difference:
        groups, table = _less_first(groups, table)
    levels = found.model.levels[:-1] if cumulative else found.model.levels
    keys = [
        {**_key(one, point), "level": level}
        for one in groups
        for point in points
        for level in levels
    ]
    margins = [margin for row in table for margin in row]
    result = margin_table(
        found, keys, margins, "identity" if difference else "logit", conf_level, interval
    )
    return noted(result, [population_note(conditional=False)] * bool(found.model.spec.points))


def _key(group: Mapping[str, Any], point: Mapping[str, Any]) -> dict[str, Any]:
    """A row's group and point, under names that no other column of the result has."""
    named = {
        f"{name} (by)" if name in point or name in _RESERVED else name: value
        for name, value in group.items()
    }
    return named | {
        f"{name} (at)" if name in _RESERVED else name: value for name, value in point.items()
    }


def _less_first(
    groups: list[dict[str, Any]], table: list[list[Margin]]
) -> tuple[list[dict[str, Any]], list[list[Margin]]]:
    return groups[1:], [
        [margin - first for margin, first in zip(row, table[0], strict=True)] for row in table[1:]
    ]


def _not_negative(margin: Margin) -> Margin:
    if (margin.values[0] >= 0).all():
        return margin
    warn("The cumulative curves cross at some of these values, so the predictions there are NaN.")
    return Margin(margin.values * np.nan, margin.jacobian * np.nan)


def _at_centres(
    found: Estimate,
    points: list[dict[str, Any]],
    group: np.ndarray | None,
    others: str,
    draws: bool,
) -> list[list[Margin]]:
    purpose = f"others={others!r}"
    if found.model.spec.choice:
        raise found.refuse(
            purpose, "a case is a set of alternatives, and has no typical value. Use jo.shares."
        )
    found.rows(purpose).problem.sample.in_memory(purpose)
    table = []
    for _, rows in averagers(found, "predictions", group, draws):
        assert isinstance(rows, RowAverager)
        centres = {}
        for name, variable in found.model.coding.variables.items():
            if variable.levels is None:
                centres[name] = float(np.average(rows.frame[name], weights=rows.weights))
            elif others == "typical":
                codes, values = distinct(rows.frame[name])
                centres[name] = values[int(np.argmax(np.bincount(codes, rows.weights)))]
        if others == "means":
            totals = [rows.at_column_means(centres | point) for point in points]
        else:
            one = RowAverager(found, with_values(rows.frame.iloc[:1], centres), np.ones(1), draws)
            totals = [one.totals(Scenario(point)) for point in points]
        table.append([mean_of(found, one) for one in totals])
    return table


def effects(
    fit: Fitted,
    variables: Names = None,
    at: Mapping[str, Any] | None = None,
    by: Names = None,
    step: float | Mapping[str, float] | None = None,
    compare: str = "difference",
    difference: bool = False,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    """Average marginal effects on each level's probability, through every term of a variable.

    A factor's levels are compared with its base. A number gets its derivative.

    Args:
        fit: Any fit. Its rows, weights and covariance are used.
        variables: The predictors; all of them by default.
        at: Set everyone to these values first, in every combination.
        by: Columns within whose groups to average.
        step: Compare x + step with x instead: one number, or a dict by variable.
        compare: The `"difference"` of the mean probabilities, or their `"ratio"`. A ratio for a
            number is for a step of 1 unless `step` says otherwise.
        difference: Compare each group of `by` with the first.
        conf_level: The intervals' coverage.
        interval: `"wald"`; or, for a bootstrapped fit, `"percentile"` (its default) or `"bca"`.
    """
    found, interval = fit.estimate, interval_kind(fit.estimate, interval)
    if compare not in ("difference", "ratio"):
        raise DataError(f'compare must be "difference" or "ratio"; got {compare!r}.')
    names = (
        [variables]
        if isinstance(variables, str)
        else list(variables or found.model.coding.predictors())
    )
    if not names:
        raise found.refuse("effects", "it has no predictors.")
    for name in step if isinstance(step, Mapping) else ():
        find_variable(found, name, "step")
    points, (groups, group) = grid(found, at), subgroups(found, by, "effects")
    if difference and (len(groups) < 2 or compare == "ratio"):
        raise DataError('difference=True needs two groups in by=, and compare="difference".')
    plans, notes = [], [population_note(conditional=False)] * bool(found.model.spec.points)
    for name in names:
        size = step.get(name) if isinstance(step, Mapping) else step
        size = 1 if size is None and compare == "ratio" else size
        if size is not None and np.isfinite(spline_range(found, name)[0]):
            notes.append(
                f"{name}: averaged over the rows that stay within its spline's range after the "
                "step."
            )
        plans += [
            (name, point, *one)
            for point in points
            for one in _comparisons(found, name, size, point)
        ]
    scenarios: list[Scenario] = []
    for *_, after, before in plans:
        scenarios += [one for one in (after, before) if one is not None and one not in scenarios]
    table = []
    for row in average(found, "effects", scenarios, len(groups), group, interval != "wald"):
        pairs = [
            [row[scenarios.index(one)] for one in plan[-2:] if one is not None] for plan in plans
        ]
        table.append(
            [
                pair[0]
                if len(pair) == 1
                else pair[0] / pair[1]
                if compare == "ratio"
                else pair[0] - pair[1]
                for pair in pairs
            ]
        )
    if difference:
        groups, table = _less_first(groups, table)
    keys = [
        {
            "term": name,
            "contrast": label.replace(" − ", " / " if compare == "ratio" else " - "),
            **_key(one, point),
            "level": level,
        }
        for one in groups
        for name, point, label, *_ in plans
        for level in found.model.levels
    ]
    margins = [margin for row in table for margin in row]
    return noted(
        margin_table(
            found, keys, margins, "log" if compare == "ratio" else "identity", conf_level, interval
        ),
        notes,
    )


def _comparisons(
    found: Estimate, name: str, step: float | None, at: dict[str, Any]
) -> list[tuple[str, Scenario, Scenario | None]]:
    """Each contrast's label, and the scenarios after and before. A derivative has only one."""
    variable, coding = find_variable(found, name, "variables"), found.model.coding
    places: list[tuple[int | None, str]] = [(None, "")]
    if found.model.spec.choice and name not in found.model.spec.choice.individual:
        places = [(k, f" of {level}") for k, level in enumerate(found.model.levels)]
    if variable.levels is not None:
        own = [
            f
            for f in coding.factors
            if f.levels == variable.levels and f.expression.variables == (name,)
        ]
        base = variable.levels[own[0].base if own else 0]
        return [
            (
                f"{level} − {base}{where}",
                Scenario(at | {name: level}, alternative=k),
                Scenario(at | {name: base}, alternative=k),
            )
            for k, where in places
            for level in variable.levels
            if level != base
        ]
    if step is None:
        if any(f.levels is not None and name in f.expression.variables for f in coding.factors):
            raise DataError(
                f"{name!r} enters the formula in steps, so it has no derivative. Give step=."
            )
        return [(f"dY/dX{where}", Scenario(at, name, alternative=k), None) for k, where in places]
    room = step if np.isfinite(spline_range(found, name)[0]) else 0
    before = Scenario(at, name, 0.0, room) if room else Scenario(at)
    return [(f"{step:+g}{where}", Scenario(at, name, step, room, k), before) for k, where in places]
