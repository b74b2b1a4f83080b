"""Long choice data: one row per case and alternative."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding, Column, learn_coding
from jaxord.data.formulas.factors import Factor, Values
from jaxord.data.formulas.parsing import Expression, variables_of
from jaxord.data.formulas.transforms import evaluate, outside_names
from jaxord.data.labels.doubts import refuse_suspect_predictors
from jaxord.data.samples.outcome import code_outcome
from jaxord.data.samples.request import Request
from jaxord.data.samples.sample import Sample, describe_sampling, unit_weights
from jaxord.data.samples.scan import rows_to_learn_from
from jaxord.data.samples.screening import UNKNOWN, Loss, complete_rows, screen
from jaxord.data.samples.subset import Subset
from jaxord.data.samples.summary import SampleSummary, count_losses, refuse_empty, tally
from jaxord.data.source import Source
from jaxord.data.values import distinct, native, places_within, position_of, spelling
from jaxord.errors import DataError
from jaxord.messages import listed

_CHOSEN = {1.0: True, "yes": True, "true": True, 0.0: False, "no": False, "false": False}
INDIVIDUAL = "individual"


@dataclass(frozen=True)
class Cases:
    """For each row, its case and its place within that case. `ids` names the cases."""

    case: np.ndarray
    place: np.ndarray
    ids: pd.Index

    @property
    def first_rows(self) -> np.ndarray:
        rows = np.flatnonzero(self.place == 0)
        return np.asarray(rows[np.argsort(self.case[rows])])


def find_cases(case: pd.Series, alternative: np.ndarray, names: Sequence[Any]) -> Cases:
    codes, ids = pd.factorize(case, sort=True)
    key = codes * len(names) + alternative
    order = np.argsort(key, kind="stable")
    if (twice := np.diff(key[order]) == 0).any():
        row = order[np.argmax(twice)]
        raise DataError(
            f"The case {native(ids[codes[row]])!r} lists the alternative "
            f"{names[alternative[row]]!r} twice. Is {case.name!r} the case, or the person who "
            "made several choices (panel=)?"
        )
    return Cases(codes, places_within(codes, order), pd.Index(ids, name=case.name))


def constant_within(
    frame: pd.DataFrame, names: Sequence[str], group: np.ndarray, first: np.ndarray, ids: pd.Index
) -> None:
    """Refuse a column that should describe whole groups, but varies within one."""
    for name in names:
        codes = pd.factorize(frame[name])[0]
        if (varies := codes != codes[first][group]).any():
            raise DataError(
                f"{name!r} must be the same in all rows with one {ids.name!r}, but it varies for "
                f"{native(ids[group[np.argmax(varies)]])!r}."
            )


def whole_cases(case: pd.Series, good: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The rows inside whose case has no bad row inside: a case is never silently cut short."""
    if case[inside].hasnans:
        raise DataError(
            f"The case column {case.name!r} is missing in {case[inside].isna().sum():,} rows. "
            "Fill it in."
        )
    codes = pd.factorize(case)[0] + 1
    return np.asarray(inside & (np.bincount(codes, inside & ~good)[codes] == 0))


def _chosen(request: Request, frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
    codes, values = distinct(
        evaluate(
            request.outcome, frame, {}, outside_names(request.outcome, request.context, columns)
        )
    )
    if strays := [value for value in values if spelling(value) not in _CHOSEN]:
        raise DataError(
            f"The outcome {request.outcome.label!r} must say whether each row was chosen (1 or 0, "
            f"true or false, yes or no), but it holds {listed(strays)}."
        )
    return np.asarray(np.array([*(_CHOSEN[spelling(value)] for value in values), False])[codes])


def _refuse_blank_alternative(frame: pd.DataFrame, request: Request, alternative: str) -> None:
    """As "none of these" is. Every case that offers it would be dropped."""
    names = [name for name in variables_of(request.formulas["main"]) if frame[name].hasnans]
    if not names:
        return
    given = frame[names].notna().groupby(frame[alternative].array, observed=True).any()
    for level, own in given.iterrows():
        if not own.all() and given[own.index[~own]].any().all():
            raise DataError(
                f"The alternative {native(level)!r} has no {listed(own.index[~own])} in any case. "
                "If it is an opt-out, fill its numbers with 0 and its factors with their base "
                "level; its constant then stands for its utility."
            )


def draw_cases(
    source: Source, request: Request, case: str, alternative: str
) -> tuple[Sample, Cases, np.ndarray]:
    """A sample whose `y` and `weights` are by case, its rows' cases, and their alternatives."""
    if source.streamed or source.sharded:
        raise DataError(
            "jo.choice needs its data in memory; it does not stream or shard. Pass a frame."
        )
    request = request.resolved(source)
    subset = Subset(request.subset, source)
    design = request.design.columns(source.columns) if request.design else []
    everything = source.frame([*request.needed, *subset.variables, *design])
    outcomes = everything[list(request.outcome.variables)]
    answered = complete_rows(outcomes, request.scored)
    chosen = np.zeros(len(everything), bool)
    chosen[answered] = _chosen(request, outcomes[answered], source.columns)
    inside = subset.inside(everything, 0)
    if not inside.all():  # a case whose choice lies outside the subset goes with it
        inside = inside & whole_cases(
            everything[case], inside | ~chosen, everything[case].notna().to_numpy()
        )
    _refuse_blank_alternative(
        everything if inside.all() else everything[inside], request, alternative
    )
    screened = screen(
        everything,
        inside,
        request.needed,
        request.scored,
        {request.weights: bool(request.freq_weights)} if request.weights else {},
    )
    used = whole_cases(everything[case], screened.keep, inside)
    unknown = Loss(UNKNOWN, int((inside & subset.unknown(everything)).sum()))
    lost = count_losses([*screened.losses, unknown], request.needed)
    refuse_empty(int(used.sum()), len(used), lost)
    frame, chosen = (everything, chosen) if used.all() else (everything[used], chosen[used])
    codes, values = pd.factorize(frame[alternative])
    options = code_outcome(alternative, pd.Series(values), codes, request.levels, ordered=False)
    cases = find_cases(frame[case], options.y, options.levels)
    counts = np.bincount(cases.case, chosen)
    if (counts != 1).any():
        bad = int(np.argmax(counts != 1))
        raise DataError(
            f"The case {native(cases.ids[bad])!r} has "
            f"{f'{counts[bad]:.0f} choices' if counts[bad] else 'no choice'}; each must have one "
            f"({(counts != 1).sum():,} such cases in all). Correct them, or leave them out."
        )
    described = [name for name in request.auxiliary if name not in (case, alternative)]
    constant_within(frame, described, cases.case, cases.first_rows, cases.ids)
    auxiliary = frame.iloc[cases.first_rows][described]
    y = np.empty(len(cases.ids), np.int32)
    y[cases.case[chosen]] = options.y[chosen]
    weights, total = unit_weights(request, auxiliary)
    summary = SampleSummary(
        alternative,
        source.labels.get(alternative, ""),
        False,
        len(used),
        int(used.sum()),
        **lost,
        subset=str(subset),
        **tally(y, len(options.levels), weights, total is not None),
        empty_levels=options.empty,
        weighted_total=total,
        weights=request.weights,
        units="cases",
    )
    sample = Sample(
        source, request, frame, None, used, 0, y, options.levels, weights, None, summary, auxiliary
    )
    return sample, cases, options.y


def unit_sampling(
    sample: Sample, unit: str, ids: pd.Index, auxiliary: pd.DataFrame, observations: int
) -> Any:
    """How the units `ids` of the column `unit` were drawn. `auxiliary` has a row for each."""
    request, source = sample.request, sample.source
    if request.design is None:
        return describe_sampling(request, auxiliary, None, None, observations)
    columns = request.design.columns(source.columns)
    everyone = source.frame([unit, *columns]).dropna(subset=unit)
    codes, all_ids = pd.factorize(everyone[unit])
    first = np.unique(codes, return_index=True)[1]
    constant_within(everyone, columns, codes, first, pd.Index(all_ids, name=unit))
    inside = pd.Index(all_ids).get_indexer(ids)
    order = np.r_[inside, np.setdiff1d(np.arange(len(first)), inside)]
    return describe_sampling(
        request,
        auxiliary,
        everyone.iloc[first[order]],
        np.arange(len(order)) < len(inside),
        observations,
    )


def choice_coding(
    sample: Sample,
    cases: Cases,
    options: np.ndarray,
    alternative: str,
    constants: bool,
    reference: int,
) -> tuple[Coding, list[Values]]:
    """One column for each coefficient: the attributes, then the chooser's traits by alternative."""
    request, frame = sample.request, sample.frame
    counts = sample.weights[cases.case] if request.freq_weights else None
    coding, values = learn_coding(
        request.formulas,
        frame,
        offset=request.offset,
        base=request.base,
        context=request.context,
        source=sample.source,
        whole=rows_to_learn_from(frame, request, counts),
        # A mixed logit's draws are placed from its start, which must not depend on the rows' order.
        order=np.argsort(cases.case * len(sample.levels) + cases.place, kind="stable"),
    )
    refuse_suspect_predictors(sample.source, coding, request.freq_weights)
    traits = coding.formulas.get(INDIVIDUAL, ())
    names = sorted({name for k in traits for name in coding.variables_of(k)})
    constant_within(frame, names, cases.case, cases.first_rows, cases.ids)
    declared = request.levels
    spelt = list(declared) if isinstance(declared, dict) else None
    labels = [native(v) for v in declared.values()] if isinstance(declared, dict) else []
    codes = (
        tuple(native(spelt[position_of(level, labels, alternative)]) for level in sample.levels)
        if spelt
        else sample.levels
    )
    which = Factor(Expression.column(alternative), (), codes)
    added = [
        Column(
            one.name,
            one.term,
            (*one.parts, (len(coding.factors), k, True)),
            0.0,
            max(one.scale, abs(one.centre)),
            level,
        )
        for one in (coding.columns[index] for index in (*([0] if constants else []), *traits))
        for k, level in enumerate(sample.levels)
        if k != reference
    ]
    kept = [0, *coding.formulas["main"], *([] if coding.offset is None else [coding.offset])]
    columns = (*(coding.columns[k] for k in kept), *added)
    offset = None if coding.offset is None else len(kept) - 1
    main = tuple(k for k in range(1, len(columns)) if k != offset)
    wide = replace(
        coding,
        factors=(*coding.factors, which),
        columns=columns,
        formulas={"main": main},
        offset=offset,
    )
    return wide, [*values, [options]]
