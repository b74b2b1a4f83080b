"""Draw a study's runs a block at a time, and give each to every analysis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from jaxord import progress
from jaxord.api.fit import Fit
from jaxord.api.studies.analysis import Analysis, Question, analysis
from jaxord.api.studies.answers import Answers
from jaxord.api.studies.assumed import Truth, checked_params, with_params
from jaxord.api.studies.batch import batch_for, level_map
from jaxord.api.studies.meanings import keeps_its_scale, restated
from jaxord.api.studies.population import Block, Population, population
from jaxord.engine.execution.devices import in_parallel
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.traced.runs import runs_in_a_block

FEWEST_BATCHED = 32
"""Fewer runs would not repay compiling the batch."""

Analyses = Mapping[Any, Mapping[str, Any]]
Effects = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Plan:
    """What is done at every size and effect."""

    runs: int
    seed: int
    analyses: Analyses
    question: Question


@dataclass(frozen=True, eq=False)
class Result:
    """One analysis's, at one place in the grid. `keys` name that place, and the analysis."""

    keys: dict[str, Any]
    analysis: Analysis
    levels: np.ndarray | None
    answers: Answers

    def truths(self) -> np.ndarray:
        """For each name, the true model's parameter if it means the same, and otherwise NaN."""
        truth, model = self.analysis.population.truth, self.analysis.model
        known = np.where(truth.diverging == 0, truth.params, np.nan)
        by_label = dict(zip(truth.model.layout.labels, known, strict=True))
        values = np.array([by_label.get(label, np.nan) for label in model.layout.labels])
        is_comparable = self.levels is not None and keeps_its_scale(truth.model, model, self.levels)
        values[restated(truth.model, model) | (not is_comparable)] = np.nan
        return np.append(values, [np.nan] * self.analysis.question.brant)


def study_population(
    source: Fit | Truth, data: Any, purpose: str, own_rows: bool = False
) -> Population:
    made = population(source, data, purpose, own_rows)
    truth = made.truth
    if truth.weighted or (truth.optimum is None and truth.is_sampled):
        raise truth.refuse(
            purpose,
            "how its sample was drawn cannot be simulated, and independent rows would overstate "
            "the power. State the model, and any clusters, with jo.assume.",
        )
    return made


def run(population: Population, n: int, plan: Plan) -> list[Result]:
    results = []
    for name, changes in plan.analyses.items():
        made = analysis(population, n, changes, plan.question)
        keys = {} if name is None else {"analysis": name}
        results.append(Result(keys, made, level_map(made), Answers.blank(made.names, plan.runs)))
    is_long = plan.runs >= FEWEST_BATCHED
    batches = [batch_for(one.analysis, one.levels) if is_long else None for one in results]

    def task(number: int) -> tuple[Block, list[Any]]:
        block = population.block(n, plan.seed, number)
        return block, [batch and batch.answers(block) for batch in batches]

    size, workers = runs_in_a_block(n), population.truth.placement.workers
    with progress.task("Runs", plan.runs * len(results)) as advance:
        for block, solved in in_parallel(task, range(-(-plan.runs // size)), workers):
            first = block.number * size
            places = np.arange(min(size, plan.runs - first))
            for result, batched in zip(results, solved, strict=True):
                answers, settled = batched or (result.answers, np.zeros(size, bool))
                result.answers.copy_from(answers, places[settled[places]], first)
                advance(int(settled[places].sum()))
                for place in places[~settled[places]].tolist():
                    data = population.data_set(block, place)
                    result.analysis.record(data, result.answers, first + place)
                    advance(1)
    return results


def over_grid(
    source: Fit | Truth, data: Any, n: Any, effects: Effects | None, plan: Plan, purpose: str
) -> Iterator[Result]:
    """Every effect is studied on the same predictors and the same noise."""
    base = study_population(source, data, purpose, own_rows=data is not None and n is None)
    sizes = list(map(base.rows, list(n) if np.ndim(n) else [n]))
    grid = {label: np.atleast_1d(values).tolist() for label, values in (effects or {}).items()}
    if not (sizes and all(grid.values())):
        raise DataError("n, and each of effects, must hold at least one value.")
    for values in product(*grid.values()):
        params = checked_params(base.truth, dict(zip(grid, values, strict=True)), "effects")
        changed = replace(base, truth=_with_effects(source, params)) if params else base
        for size in sizes:
            for result in run(changed, size, plan):
                yield replace(result, keys={**result.keys, "n": size, **_keys(params)})


def _keys(params: Mapping[str, float]) -> dict[str, float]:
    """A predictor may be called `n` or `power`, as other columns are."""
    return {f"true {label}": value for label, value in params.items()}


def _with_effects(source: Fit | Truth, params: Mapping[str, float]) -> Estimate:
    if isinstance(source, Truth):
        return with_params(source, params).estimate
    truth = source.estimate
    labelled = dict(zip(truth.model.layout.labels, truth.params, strict=True)) | dict(params)
    return replace(truth, params=np.array(list(labelled.values())))


def named_analyses(analyses: Analyses | None, changes: Mapping[str, Any]) -> Analyses:
    """Each with the `changes` that all share. A lone analysis has no name."""
    if analyses is None:
        return {None: changes}
    each = list(analyses.values()) if isinstance(analyses, Mapping) else []
    if not (
        each and all(map(np.isscalar, analyses)) and all(isinstance(one, Mapping) for one in each)
    ):
        raise DataError(
            'analyses must give each name its changes, as in {"adjusted": {}, "unadjusted": '
            '{"formula": "y ~ arm"}}.'
        )
    return {name: {**changes, **own} for name, own in analyses.items()}
