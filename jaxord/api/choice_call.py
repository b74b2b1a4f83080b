"""Turn `jo.choice`'s options into a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.parsing import variables_of
from jaxord.data.samples.cases import INDIVIDUAL, choice_coding, draw_cases
from jaxord.data.samples.request import Request
from jaxord.data.samples.sample import Sample
from jaxord.data.source import Source
from jaxord.engine.execution.devices import Placement
from jaxord.errors import DataError
from jaxord.estimation.grouped.choice import LongRows, choice_problem, identified, long_matrix
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.messages import listed, one_of
from jaxord.models.base.spec import Random
from jaxord.models.choice.spec import DISTRIBUTIONS, Choice

DEFAULT_DRAWS = 500
MOST_DRAWS = 100_000
MOST_PARAMETERS = 500


def set_up_choices(
    formula: str, source: Source, request: Request, options: Mapping[str, Any], placement: Placement
) -> tuple[Problem, list[str]]:
    case = options["case"]
    alternative = options["alternative"]
    random = options.get("random")
    if alternative is None:
        raise DataError(
            "jo.choice needs alternative=. If the alternatives have no names, number them with "
            f'data["option"] = data.groupby({case!r}).cumcount(), and give alternative="option" '
            "and constants=False."
        )
    for name in ("draws", "seed", "correlated"):
        if options.get(name) not in (None, False) and not random:
            raise DataError(f"{name}= needs random=, which makes the model a mixed logit.")
    if options.get("panel") and not random:
        raise DataError(
            "panel= needs random=. For repeated choices with fixed coefficients, use cluster=."
        )
    if random and options.get("nests"):
        raise DataError("Give nests= or random=, not both.")
    if (draws := options.get("draws") or DEFAULT_DRAWS) not in range(2, MOST_DRAWS + 1):
        raise DataError(f"draws must be a whole number from 2 to {MOST_DRAWS:,}.")
    sample, cases, alternatives = draw_cases(source, request, case, alternative)
    given = options.get("reference")
    reference = 0 if given is None else sample.position_of(given, f"{alternative} (reference=)")
    coding, values = choice_coding(
        sample, cases, alternatives, alternative, options.get("constants", True), reference
    )
    if len(coding.columns) > MOST_PARAMETERS:
        raise DataError(
            f"The choice model has {len(coding.columns) - 1:,} coefficients; the limit is "
            f"{MOST_PARAMETERS}. With many alternatives, use constants=False and interact the "
            "chooser's traits with attributes."
        )
    chosen = alternatives == sample.y[cases.case]
    rows = LongRows(long_matrix(coding, values, len(chosen)), cases, alternatives, chosen)
    coding, notes = identified(coding, rows)
    attributes = variables_of(request.formulas["main"])
    traits = variables_of(request.formulas.get(INDIVIDUAL, ()))
    traits += [
        name
        for name in attributes
        if (
            sample.frame[name].array[cases.first_rows][cases.case] == sample.frame[name].array
        ).all()
    ]
    nests, panel = _nests(options.get("nests"), sample), options.get("panel") or ""
    spec = Choice(len(sample.levels), case, alternative, reference, panel, tuple(traits), nests)
    if random:
        spec = replace(
            spec,
            random=_random(random, coding),
            correlated=bool(options.get("correlated")),
            draws=draws,
            seed=options.get("seed") or 0,
        )
    model = Model(spec, coding, sample.levels, formula)
    return choice_problem(model, sample, rows, placement), notes


def _nests(
    nests: Mapping[str, Sequence[Any]] | None, sample: Sample
) -> tuple[tuple[str, tuple[int, ...]], ...]:
    if nests is None:
        return ()
    if not isinstance(nests, Mapping):
        raise TypeError(
            'nests must be a dict, as in nests={"ground": ["bus", "train"], "fly": ["air"]}.'
        )
    levels = sample.levels
    positions = {
        str(name): tuple(
            sample.position_of(one, f"the alternatives (nest {name!r})")
            for one in ([members] if isinstance(members, str) else members)
        )
        for name, members in nests.items()
    }
    placed = [k for members in positions.values() for k in members]
    if twice := [levels[k] for k in dict.fromkeys(placed) if placed.count(k) > 1]:
        raise DataError(
            f"The nests overlap: {listed(twice)} is in more than one. Give each alternative one "
            "nest."
        )
    if left := [level for k, level in enumerate(levels) if k not in placed]:
        raise DataError(
            f"The nests leave out {listed(left)}. Give each alternative a nest, of its own if "
            "need be."
        )
    if len(positions) < 2 or not all(positions.values()) or len(positions) == len(levels):
        raise DataError(
            "nests= needs at least two nests, none empty, and one with several alternatives."
        )
    return tuple(positions.items())


def _random(random: Mapping[str, str], coding: Coding) -> tuple[Random, ...]:
    if not isinstance(random, Mapping):
        raise TypeError('random must be a dict, as in random={"price": "normal"}.')
    by_column = {}
    for name, distribution in random.items():
        one_of(f"The distribution of {name!r}", distribution, DISTRIBUTIONS)
        for term in coding.find_terms([name], "random"):
            for k in coding.terms()[term]:
                column = coding.columns[k]
                label = column.name if column.level is None else f"{column.level}: {column.name}"
                by_column[k] = Random(label, k, distribution, column.scale)
    return tuple(by_column[k] for k in sorted(by_column))
