"""The reported parameters that a family's declarations make of some columns and levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxord.data.formulas.coding import Coding
from jaxord.models.base.cutpoints import cutpoint_names
from jaxord.models.base.family import MAIN, Family, Linear, Parameter, Shared, Thresholds

_SLOPES, _SHARED, _THRESHOLDS, _LAST = 0, 100, 200, 300
"""The order in which parameters are reported. Other formulas' slopes follow the main one's."""


@dataclass(frozen=True)
class Run:
    """One column's parameters in one slot, one for each equation."""

    slot: str
    column: int
    parameters: list[Parameter]
    rank: tuple[int, int]
    sign: float = 1.0
    structure: np.ndarray | None = None
    """The equations' values as combinations of fewer free ones."""
    scales: Sequence[float] | None = None

    @property
    def free(self) -> int:
        return len(self.parameters) if self.structure is None else self.structure.shape[1]


def runs_of(name: str, family: Family, coding: Coding, levels: Sequence[Any]) -> Iterator[Run]:
    """The runs of the slot called `name`."""
    declared, order = family.parameters[name], list(family.parameters).index(name)
    if isinstance(declared, Shared):
        yield _shared_run(
            name, declared, levels, _LAST if declared.kind == "sd" else _SHARED + order
        )
    elif isinstance(declared, Thresholds):
        yield from _threshold_runs(name, declared, coding, levels)
    else:
        # Only the first linear predictor of each shape goes without its name in labels.
        alike = [
            n
            for n, d in family.parameters.items()
            if isinstance(d, Linear) and d.per_level == declared.per_level
        ]
        prefix = "" if name == alike[0] else f"{name}: "
        rank = order if prefix or declared.formula != MAIN else _SLOPES
        yield from _linear_runs(
            name, declared, coding, levels, prefix, rank if declared.formula else _THRESHOLDS
        )


def _label(level: Any, term: str) -> str:
    return term if level is None else f"{level}: {term}"


def _of_column(
    slot: str, coding: Coding, column: int, kind: str, equations: Sequence[Any], prefix: str = ""
) -> list[Parameter]:
    made = coding.columns[column]
    equations = equations if made.level is None else [made.level]
    kind = "intercept" if made.is_constant else kind
    labels = [prefix + _label(level, made.name) for level in equations]
    return [
        Parameter(labels[k], kind, level, made.term, made.name, slot, k, column, prefix)
        for k, level in enumerate(equations)
    ]


def _shared_run(name: str, declared: Shared, levels: Sequence[Any], rank: int) -> Run:
    parameters = []
    for k, term in enumerate(declared.names):
        level = levels[declared.levels[k]] if declared.levels else None
        parameters.append(
            Parameter(_label(level, term), declared.kind, level, None, term, name, k, 0)
        )
    return Run(name, 0, parameters, (rank, 0), scales=declared.scales)


def _threshold_runs(
    name: str, declared: Thresholds, coding: Coding, levels: Sequence[Any]
) -> Iterator[Run]:
    cuts = cutpoint_names(levels)
    structure = threshold_structure(declared.structure, len(cuts))
    own = [Parameter(cut, "threshold", cut, None, cut, name, k, 0) for k, cut in enumerate(cuts)]
    yield Run(name, 0, own, (_THRESHOLDS, 0), structure=structure)
    for column in coding.formulas[MAIN]:
        if coding.columns[column].term in declared.terms:
            slopes = _of_column(name, coding, column, "coefficient", cuts)
            yield Run(name, column, slopes, (_SLOPES, column), sign=-1.0, structure=structure)


def _linear_runs(
    name: str, declared: Linear, coding: Coding, levels: Sequence[Any], prefix: str, rank: int
) -> Iterator[Run]:
    equations = [None]
    if declared.per_level:
        equations = [level for k, level in enumerate(levels) if k != declared.reference]
    columns = [0] if declared.intercept else []
    columns += coding.formulas[declared.formula] if declared.formula else ()
    for column in columns:
        if coding.columns[column].term not in declared.without:
            parameters = _of_column(name, coding, column, declared.kind, equations, prefix)
            yield Run(name, column, parameters, (rank, column))


def threshold_structure(name: str, count: int) -> np.ndarray | None:
    """The thresholds as combinations of a centre and distances from it."""
    if name == "flexible" or count < 3:
        return None
    away = np.arange(count) - (count - 1) / 2
    if name == "equidistant":
        return np.column_stack([np.ones(count), away])
    pairs = [np.sign(away) * (np.abs(away) == distance) for distance in away[away > 0]]
    return np.column_stack([np.ones(count), *pairs])
