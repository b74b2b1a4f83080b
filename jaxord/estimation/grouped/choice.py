"""Set up a choice model: pack its cases into blocks, and find where to start."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Values
from jaxord.data.samples.cases import Cases, constant_within, unit_sampling
from jaxord.data.samples.sample import Sample
from jaxord.data.values import places_within
from jaxord.engine.arrays import power_of_two_above, power_of_two_below
from jaxord.engine.execution.devices import Placement
from jaxord.engine.likelihoods.groups import GroupChunk, GroupLikelihood, group_chunks, size_classes
from jaxord.engine.solver.newton import Rules, maximise
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.fitting import fit_problem
from jaxord.estimation.grouped.mixing import choice_of, common_arrays, settle_draws
from jaxord.estimation.identification.aliasing import describe_dropped, independent_columns
from jaxord.estimation.matrices import refuse_too_large
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.estimation.starts import ROUGH
from jaxord.models.base.family import MAIN, Bound
from jaxord.models.choice.probabilities import DRAWS_AT_ONCE, Block, log_likelihoods

_BLOCK_VALUES = 1 << 12
"""About how many utilities a block holds on the CPU."""


@dataclass(frozen=True)
class LongRows:
    """Each row's coded columns (columns × rows), case, alternative and whether it was chosen."""

    x: np.ndarray
    cases: Cases
    alternative: np.ndarray
    chosen: np.ndarray


def long_matrix(coding: Coding, values: Sequence[Values], rows: int) -> np.ndarray:
    refuse_too_large(
        24 * rows * len(coding.columns), "The choice data's matrix", "Use fewer columns or cases."
    )
    x = np.zeros((len(coding.columns), rows))
    for index in range(1, len(x)):
        x[index] = coding.column(values, index)
    return x


def identified(coding: Coding, rows: LongRows) -> tuple[Coding, list[str]]:
    """Only differences within a case matter, so it is they that must be independent."""
    within = rows.x - rows.x[:, rows.cases.first_rows[rows.cases.case]]
    products = within @ within.T
    for term, columns in coding.terms().items():
        if coding.columns[columns[0]].level is None and not np.diag(products)[columns].any():
            raise DataError(
                f"{term!r} never varies within a case, so it cannot explain a choice. If it "
                "describes "
                f'the chooser, move it to individual="~ {term}".'
            )
    if not coding.formulas[MAIN]:
        raise DataError("The choice model has no parameters. Add a term, or use constants=True.")
    kept = independent_columns(products, list(coding.formulas[MAIN]))
    return describe_dropped(coding, {MAIN: tuple(kept)}, products)


def pack(model: Model, rows: LongRows, unit: np.ndarray, placement: Placement) -> list[GroupChunk]:
    """Blocks of whole units. `unit` gives each case's, numbered from the shortest panel."""
    spec, columns = choice_of(model), model.layout.columns[0]
    x = rows.x if columns is None else rows.x[columns]
    lengths, task, row_unit = np.bincount(unit), places_within(unit), unit[rows.cases.case]
    rng, widest = np.random.default_rng(spec.seed), np.zeros(len(lengths), int)
    shifts = rng.integers(0, 2**32, (len(lengths), len(spec.random)), np.uint32)
    np.maximum.at(widest, unit, np.bincount(rows.cases.case))
    classes = [
        alike[members]
        for alike in size_classes(lengths, floor=1, ratio=2)
        for members in size_classes(widest[alike], floor=4, ratio=4)
    ]
    chunks = []
    for members in classes:
        places, tasks = int(widest[members].max()), int(lengths[members].max())
        per_unit = places * tasks * min(max(spec.draws, 1), DRAWS_AT_ONCE)
        size = _units_per_block(per_unit, len(members), placement)
        data = _empty_blocks(
            model.layout.rows.slots[0].width, (places, tasks, size), shifts[members]
        )
        position = np.full(len(lengths), -1)
        position[members] = np.arange(len(members))
        own = slice(None) if len(classes) == 1 else position[row_unit] >= 0
        block, within = np.divmod(position[row_unit[own]], size)
        inner = (rows.cases.place[own] * tasks + task[rows.cases.case[own]]) * size + within
        blocks, width = data.x.shape[:2]
        data.x.reshape(blocks, width, -1)[block, : len(x), inner] = x[:, own].T
        data.alternative.reshape(blocks, -1)[block, inner] = rows.alternative[own]
        data.chosen.reshape(blocks, -1)[block, inner] = rows.chosen[own]
        units = np.pad(members, (0, blocks * size - len(members)), constant_values=-1)
        chunks += group_chunks(data, units.reshape(blocks, size), placement)
    return chunks


def _units_per_block(values_per_unit: int, units: int, placement: Placement) -> int:
    values = _BLOCK_VALUES * (1 if placement.on_cpu else 256)
    return min(power_of_two_below(values // values_per_unit), power_of_two_above(max(units, 128)))


def _empty_blocks(width: int, shape: tuple[int, int, int], shifts: np.ndarray) -> Block:
    """Room for the units that have these `shifts`, whose draws start as standard normal."""
    (units, count), size = shifts.shape, shape[-1]
    blocks = -(-units // size)
    return Block(
        x=np.zeros((blocks, width, *shape)),
        alternative=np.full((blocks, *shape), -1, np.int32),
        chosen=np.zeros((blocks, *shape), bool),
        shift=np.resize(shifts, (blocks, size, count)).swapaxes(1, 2),
        centre=np.zeros((blocks, count, size)),
        root=np.broadcast_to(np.eye(count)[..., None], (blocks, count, count, size)),
    )


def on_cases(
    model: Model,
    function: Any,
    rows: LongRows,
    unit: np.ndarray,
    weights: np.ndarray,
    placement: Placement,
) -> GroupLikelihood:
    """One of the choice family's functions, on these rows."""
    spec, layout = choice_of(model), model.layout
    common, reads = common_arrays(spec), layout.columns[0]
    if reads is not None:
        common = common._replace(
            columns=np.array([list(reads).index(k) for k in common.columns], np.int32)
        )
    active = layout.active()
    return GroupLikelihood(
        Bound(function, spec.shape),
        common,
        pack(model, rows, unit, placement),
        active[active > 0],
        weights[None],
        placement,
        max(spec.draws, 1),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceProblem(Problem):
    rows: LongRows

    def reweighted(self, weights: np.ndarray) -> Self:
        sample = self.sample.recoded(self.sample.y, self.sample.levels, weights)
        return replace(self, sample=sample, likelihood=self.likelihood.varied(weights[None]))

    def without_level(self, level: int) -> ChoiceProblem:
        """The cases that chose another alternative, with this one out of their choice sets."""
        model, rows, sample = self.model, self.rows, self.sample
        weights = self.likelihood.weights[0] * (sample.y != level)
        left = rows.alternative != level
        counted = left & (weights > 0)[rows.cases.case]
        case = rows.cases.case
        totals = np.array([np.bincount(case, column * counted) for column in rows.x])
        means = totals / np.maximum(np.bincount(case, counted), 1)
        within = (rows.x - means[:, case]) * counted
        varies = np.abs(within).max(1) > 1e-12 * np.abs(rows.x).max(1)
        products = within @ within.T * np.outer(varies, varies)
        # With the reference gone, the first alternative left takes its place.
        columns = sorted(
            model.coding.formulas[MAIN],
            key=lambda k: (model.coding.columns[k].level is not None, -k),
        )
        coding = model.coding.keeping({MAIN: sorted(independent_columns(products, columns))})
        smaller = replace(model, coding=coding)
        # A case that chose this level has no weight. It takes another, to keep its information.
        chosen, spare = rows.chosen & left, np.flatnonzero(left & (sample.y == level)[case])
        chosen[spare[np.unique(case[spare], return_index=True)[1]]] = True
        rows = replace(rows, alternative=np.where(left, rows.alternative, -1), chosen=chosen)
        likelihood = on_cases(
            smaller, log_likelihoods, rows, np.arange(len(weights)), weights, self.placement
        )
        return replace(self, model=smaller, likelihood=likelihood, rows=rows)

    @property
    def rules(self) -> Rules:
        # A simulated likelihood's own error is far above this, and its Hessians are dear.
        return Rules(tolerance=1e-4, gain=1e-4) if self.model.spec.random else super().rules

    def conditional(self) -> ChoiceProblem:
        """The conditional logit on the same columns, with no nests or random coefficients."""
        sample, model = self.sample, replace(self.model, spec=choice_of(self.model).conditional())
        likelihood = on_cases(
            model,
            log_likelihoods,
            self.rows,
            np.arange(len(sample.y)),
            sample.weights,
            self.placement,
        )
        return replace(self, model=model, likelihood=likelihood, sampling=None)

    def maximum_without(self, columns: Collection[int]) -> float:
        """The log-likelihood with these columns, and any spread that they have, left out."""
        model, spec = self.model, choice_of(self.model)
        random = tuple(one for one in spec.random if one.column not in columns)
        spec = replace(spec, random=random, draws=spec.draws if random else 0)
        kept = [k for k in model.coding.formulas[MAIN] if k not in columns]
        if not kept:
            return float(-self.sample.weights @ np.log(np.bincount(self.rows.cases.case)))
        smaller = replace(model, spec=spec, coding=model.coding.keeping({MAIN: kept}))
        problem = replace(
            choice_problem(smaller, self.sample, self.rows, self.placement), sampling=None
        )
        try:
            return fit_problem(problem).loglik
        except ConvergenceError, DataError:
            return np.nan

    def prepared(self) -> tuple[Problem, np.ndarray]:
        """Start from the conditional logit fit. A mixed logit also has its draws put in place."""
        start, spec = self.cold_start(), choice_of(self.model)
        if spec.is_conditional:
            return self, start
        plain = self.conditional()
        start[: plain.model.layout.size] = maximise(
            plain.objective(), plain.cold_start()[None], ROUGH
        ).params[0]
        return settle_draws(self, start) if spec.random else (self, start)

    def mirrored(self, draws: np.ndarray) -> Self:
        likelihood: Any = self.likelihood
        shared = likelihood.shared._replace(signs=likelihood.shared.signs * np.where(draws, -1, 1))
        return replace(self, likelihood=replace(likelihood, shared=shared))


def choice_problem(
    model: Model, sample: Sample, rows: LongRows, placement: Placement
) -> ChoiceProblem:
    spec = choice_of(model)
    auxiliary = sample.auxiliary
    ids = rows.cases.ids
    unit = np.arange(len(sample.y))
    weights, observations = sample.weights, sample.summary.nobs
    if spec.panel:
        codes, people = pd.factorize(auxiliary[spec.panel], sort=True)
        by_length = np.argsort(np.bincount(codes), kind="stable")
        unit = np.argsort(by_length)[codes]
        ids = pd.Index(people[by_length], name=spec.panel)
        first = np.unique(unit, return_index=True)[1]
        constant_within(auxiliary, list(auxiliary), unit, first, ids)
        auxiliary, weights = auxiliary.iloc[first], weights[first]
        observations = int(weights.sum()) if sample.request.freq_weights else len(weights)
    sampling = unit_sampling(sample, str(ids.name), ids, auxiliary, observations)
    if sampling is not None and sampling.replicates is not None and spec.panel:
        sampling = replace(sampling, replicates=sampling.replicates * weights.mean())
    likelihood = on_cases(model, log_likelihoods, rows, unit, weights, placement)
    return ChoiceProblem(
        model, sample, likelihood, sampling, placement, None, ids, unit_of=unit, rows=rows
    )
