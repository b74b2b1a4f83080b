"""The reported parameters that a family's declarations make of some columns and levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxord.data.coding import Coding
from jaxord.families.protocol import MAIN, Family, Linear, Parameters, Shared, Thresholds


class Parameter(NamedTuple):
    """One reported parameter: its row of `tidy()`, then its slot, equation and column."""

    label: str
    kind: str
    level: Any
    variable: str | None
    term: str
    slot: str
    equation: int
    column: int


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


def cutpoint_names(levels: Sequence[Any]) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(map(str, levels))]


def runs_of(
    name: str, declared: Parameters, family: Family, coding: Coding, levels: Sequence[Any]
) -> Iterator[Run]:
    """A slot's runs. They are reported by rank: main slopes, other formulas', then the rest."""

    def run(
        column: int, kind: str, equations: Sequence[Any], prefix: str, rank: int, **more: Any
    ) -> Run:
        made = coding.columns[column]
        if made.level is not None:
            equations, kind = [made.level], "intercept" if made.term == "Intercept" else kind
        parameters = [
            Parameter(
                prefix + ("" if level is None else f"{level}: ") + made.name,
                kind,
                level,
                made.term,
                made.name,
                name,
                k,
                column,
            )
            for k, level in enumerate(equations)
        ]
        return Run(name, column, parameters, (rank, column), **more)

    order = list(family.parameters).index(name)
    if isinstance(declared, Shared):
        owners = (
            [levels[k] for k in declared.levels]
            if declared.levels
            else [None] * len(declared.names)
        )
        parameters = [
            Parameter(
                term if level is None else f"{level}: {term}",
                declared.kind,
                level,
                None,
                term,
                name,
                k,
                0,
            )
            for k, (term, level) in enumerate(zip(declared.names, owners, strict=True))
        ]
        yield Run(
            name,
            0,
            parameters,
            (300 if declared.kind == "sd" else 100 + order, 0),
            scales=declared.scales,
        )
    elif isinstance(declared, Thresholds):
        cuts, structure = (
            cutpoint_names(levels),
            threshold_structure(declared.structure, len(levels) - 1),
        )
        parameters = [
            Parameter(cut, "threshold", cut, None, cut, name, k, 0) for k, cut in enumerate(cuts)
        ]
        yield Run(name, 0, parameters, (200, 0), structure=structure)
        for column in coding.formulas[MAIN]:
            if coding.columns[column].term in declared.terms:
                yield run(column, "coefficient", cuts, "", 0, sign=-1.0, structure=structure)
    else:
        others = [level for k, level in enumerate(levels) if k != declared.reference]
        equations = others if declared.per_level else [None]
        rivals = [
            n
            for n, d in family.parameters.items()
            if isinstance(d, Linear) and d.per_level == declared.per_level
        ]
        prefix = "" if name == rivals[0] else f"{name}: "
        rank = (
            200 if declared.formula is None else order if prefix or declared.formula != MAIN else 0
        )
        if declared.intercept:
            yield run(0, "intercept", equations, prefix, rank)
        for column in coding.formulas[declared.formula] if declared.formula else ():
            if coding.columns[column].term not in declared.without:
                yield run(column, declared.kind, equations, prefix, rank)


def threshold_structure(name: str, count: int) -> np.ndarray | None:
    """The thresholds as combinations of a centre and distances from it."""
    if name == "flexible" or count < 3:
        return None
    away = np.arange(count) - (count - 1) / 2
    if name == "equidistant":
        return np.column_stack([np.ones(count), away])
    pairs = [np.sign(away) * (np.abs(away) == distance) for distance in away[away > 0]]
    return np.column_stack([np.ones(count), *pairs])
