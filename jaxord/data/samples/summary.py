"""`SampleSummary`: what became of every row of the input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jaxord.data.samples.screening import MISSING, NON_ANSWER, OUTSIDE, UNKNOWN, WEIGHTLESS, Loss
from jaxord.data.values import in_stretches
from jaxord.errors import DataError


@dataclass(frozen=True)
class SampleSummary:
    """It holds counts only, so a saved model keeps it. Each row is counted under its first cause.

    `non_answers` is by variable and label, and `missing` by variable.
    """

    outcome: str
    label: str
    ordered: bool
    rows: int
    used: int
    outside: int
    weightless: int
    missing: dict[str, int]
    nobs: int
    counts: tuple[int, ...]
    shares: tuple[float, ...]
    empty_levels: tuple[Any, ...] = ()
    weighted_total: float | None = None
    """The sum of the sampling weights, if there are any."""
    weights: str | None = None
    """The column of counts or sampling weights."""
    units: str = "rows"
    non_answers: dict[str, dict[str, int]] = field(default_factory=dict)
    subset: str = ""
    unknown: int = 0
    """Rows inside the subset although they lack a value that it uses."""

    @property
    def unanswered(self) -> int:
        return sum(sum(by_label.values()) for by_label in self.non_answers.values())

    @property
    def in_lost_cases(self) -> int:
        """A choice model's complete rows that went with another row of their case."""
        counted = self.outside + self.unanswered + sum(self.missing.values()) + self.weightless
        return max(self.rows - self.used - counted, 0)


def count_losses(losses: Iterable[Loss], variables: Sequence[str]) -> dict[str, Any]:
    """The fields of a `SampleSummary`, from the losses in each piece of the data."""
    totals = dict.fromkeys((OUTSIDE, WEIGHTLESS, UNKNOWN), 0)
    missing: dict[str, int] = {}
    non_answers: dict[str, dict[str, int]] = {}
    places = {name: k for k, name in enumerate(variables)}
    for cause, rows, variable, label in sorted(
        losses, key=lambda one: places.get(one.variable, -1)
    ):
        if cause == NON_ANSWER:
            by_label = non_answers.setdefault(variable, {})
            by_label[label] = by_label.get(label, 0) + int(rows)
        elif cause == MISSING:
            missing[variable] = missing.get(variable, 0) + int(rows)
        else:
            totals[cause] += int(rows)
    return {
        "outside": totals[OUTSIDE],
        "weightless": totals[WEIGHTLESS],
        "unknown": totals[UNKNOWN],
        "missing": missing,
        "non_answers": non_answers,
    }


def refuse_empty(kept: int, rows: int, lost: dict[str, Any]) -> None:
    if kept:
        return
    causes = [f"{lost['outside']:,} are outside the subset"] if lost["outside"] else []
    for name, by_label in lost["non_answers"].items():
        causes.append(f"{sum(by_label.values()):,} did not answer {name!r}")
    causes += [f"{count:,} lack {name!r}" for name, count in lost["missing"].items()]
    cause = "; ".join(causes) or "none has positive weight"
    raise DataError(
        f"No rows are left to fit. Of {rows:,}, {cause}." if rows else "The data has no rows."
    )


def tally(y: np.ndarray, levels: int, weights: np.ndarray, sampled: bool) -> dict[str, Any]:
    """The fields of a `SampleSummary` that count the outcome's levels."""
    plain = not weights.strides[0]
    rows = sum(in_stretches(partial(np.bincount, minlength=levels), y), np.zeros(levels, int))
    totals = rows if plain else np.bincount(y, weights, levels)
    counts = rows if sampled else np.round(totals).astype(int)
    shares = tuple((totals / totals.sum()).tolist())
    return {"nobs": int(counts.sum()), "counts": tuple(counts.tolist()), "shares": shares}
