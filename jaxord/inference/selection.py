"""Choose the simplest adequate model, by both a test and the size of what it leaves out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxord import progress
from jaxord.data.source import listed
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import matrix_of
from jaxord.estimation.refits import refit
from jaxord.families.catalogue import WITH_CUTPOINTS, Spec
from jaxord.inference.brant import brant, has_brant_test
from jaxord.inference.departures import OMNIBUS, equal_slopes, probability_shift
from jaxord.inference.nested import ratio_test
from jaxord.inference.nesting import constraints_within
from jaxord.inference.parallel import parallel_tests
from jaxord.inference.predict import probabilities
from jaxord.inference.results import p_phrase
from jaxord.inference.statistics import likelihood_statistics

_PURPOSE = "select_model"
_GLIMPSE_ROWS = 32_768
ALPHA, TOLERANCE = 0.05, 0.01
OPTIMISM = "The model was chosen with these data, so its p-values and intervals are optimistic."


@dataclass(frozen=True)
class Choice:
    recommended: str
    candidates: dict[str, Estimate]
    comparison: pd.DataFrame
    evidence: pd.DataFrame | None
    reasons: list[str]


@dataclass(frozen=True)
class _Verdict:
    p_value: float
    shift: float
    adequate: bool


def percentage_points(shift: float) -> str:
    return f"{100 * shift:.2g} percentage points"


class _Search:
    """The candidates so far, and how each fares against the freest model of its kind."""

    def __init__(self, first: Estimate, alpha: float, tolerance: float) -> None:
        self.first, self.alpha, self.tolerance = first, alpha, tolerance
        self.candidates: dict[str, Estimate] = {}
        self.verdicts: dict[str, _Verdict] = {}
        self.reasons: list[str] = []
        frame, self.weights = first.rows(_PURPOSE).problem.sample.glimpse(_GLIMPSE_ROWS)
        self.matrix = matrix_of(first.model.coding, frame, first.placement)

    def attempt(self, name: str, /, **changes: Any) -> Estimate | None:
        try:
            return refit(self.first, _PURPOSE, **changes)
        except (ConvergenceError, DataError) as error:
            self.reasons.append(f"The {name} model could not be fitted. {error}")
            return None

    def judge(self, name: str, found: Estimate, free: Estimate) -> _Verdict:
        self.candidates[name] = found
        if found is free or found.model.layout.size == free.model.layout.size:
            verdict = _Verdict(np.nan, 0.0, True)
        else:
            same_kind = found.model.spec.name == free.model.spec.name
            held = [
                term
                for term in found.model.coding.terms()
                if term not in found.model.spec.nonparallel
            ]
            rows = equal_slopes(free.model, held) if same_kind else constraints_within(found, free)
            p_value = ratio_test(free, found.loglik, rows).p_value
            shift = probability_shift(
                probabilities(found, self.matrix), probabilities(free, self.matrix), self.weights
            )
            verdict = _Verdict(
                p_value, shift, bool(p_value >= self.alpha or shift <= self.tolerance)
            )
        self.verdicts[name] = verdict
        return verdict

    def sentence(self, name: str, freer: str) -> str:
        verdict = self.verdicts[name]
        test = f"against the {freer} model, {p_phrase(verdict.p_value)}"
        moved = percentage_points(verdict.shift)
        if not verdict.adequate:
            return (
                f"The {name} model is inadequate: {test}, and a level's probability moves by "
                f"{moved} on average."
            )
        if verdict.p_value >= self.alpha:
            return f"The {name} model is adequate: {test}."
        return (
            f"The {name} model is adequate: although {test}, no level's probability moves by more "
            f"than {moved} on average."
        )


def choose_model(first: Estimate, alpha: float, tolerance: float) -> Choice:
    """Start from `first`, a fit with parallel slopes, or the multinomial."""
    spec, terms = first.model.spec, tuple(first.model.coding.terms())
    if spec.name not in WITH_CUTPOINTS or len(first.model.levels) < 3 or not terms:
        reason = (
            "The outcome has no order, so the multinomial model is the one that fits it."
            if spec.name == "multinomial"
            else "There are no parallel slopes to check."
        )
        name = first.model.spec.name.replace("ordinal", "proportional odds").replace("_", "-")
        return Choice(name, {name: first}, _comparison({name: first}, {}), None, [reason])
    first.require_plain_likelihood(_PURPOSE)
    names = _names(spec)
    search = _Search(first, alpha, tolerance)
    with progress.task("Candidate models") as advance:
        evidence = brant(first) if has_brant_test(spec) else parallel_tests(first, by_term=True)
        free = search.attempt(names[2], nonparallel=terms)
        advance(2)
        if free is None:
            whole = evidence.loc[OMNIBUS]
            holds = not (whole.p_value < alpha and whole.probability_shift > tolerance)
            search.candidates[names[0]] = first
            search.verdicts[names[0]] = _Verdict(whole.p_value, whole.probability_shift, holds)
        else:
            search.judge(names[0], first, free)
        search.reasons.append(search.sentence(names[0], names[2]))
        if not search.verdicts[names[0]].adequate:
            if free is not None:
                _partial(search, names, free, evidence)
            advance(1)
            if spec.name == "ordinal":
                _other_kinds(search)
        if free is not None:
            search.judge(names[2], free, free)
    return _recommend(search, evidence)


def _names(spec: Spec) -> list[str]:
    """What to call the model with parallel slopes, with some free, and with all free."""
    if spec.name == "ordinal" and spec.link == "logit":
        return ["proportional odds", "partial proportional odds", "generalized ordered logit"]
    kind = f"cumulative {spec.link}" if spec.name == "ordinal" else spec.name.replace("_", "-")
    return [kind, f"partial {kind}", f"free {kind}"]


def _partial(search: _Search, names: list[str], free: Estimate, evidence: pd.DataFrame) -> None:
    """Free the terms that fail alone, then the next largest, until the rest may stay parallel."""
    by_size = (
        evidence.drop(OMNIBUS)
        .fillna({"probability_shift": 0})
        .assign(rejected=lambda table: table.p_value < search.alpha)
    )
    by_size = by_size.sort_values(["rejected", "probability_shift"], ascending=False)
    failing = int((by_size.rejected & (by_size.probability_shift > search.tolerance)).sum())
    for count in range(max(failing, 1), len(by_size)):
        chosen = tuple(
            term for term in free.model.spec.nonparallel if term in by_size.index[:count]
        )
        partial = search.attempt(names[1], nonparallel=chosen)
        if partial is None:
            return
        if search.judge(names[1], partial, free).adequate:
            break
    if names[1] in search.candidates:
        search.reasons.append(
            f"{search.sentence(names[1], names[2])} It frees "
            f"{listed(search.candidates[names[1]].model.spec.nonparallel)}."
        )


def _other_kinds(search: _Search) -> None:
    """The adjacent-category and stereotype models, each judged against the multinomial."""
    plain = {"link": "logit", "thresholds": "flexible", "scaled": False}
    terms = tuple(search.first.model.coding.terms())
    # The free adjacent-category model is the multinomial, but also takes an offset or groups.
    free = search.attempt("multinomial", name="adjacent_category", nonparallel=terms, **plain)
    if free is None:
        return
    for name in ("adjacent_category", "stereotype"):
        shown = name.replace("_", "-")
        if found := search.attempt(shown, name=name, **plain):
            search.judge(shown, found, free)
            search.reasons.append(search.sentence(shown, "multinomial"))
    if not any(verdict.adequate for verdict in search.verdicts.values()):
        search.judge("multinomial (free adjacent-category)", free, free)


def _comparison(candidates: dict[str, Estimate], verdicts: dict[str, _Verdict]) -> pd.DataFrame:
    table = pd.DataFrame(
        [likelihood_statistics(found) for found in candidates.values()], pd.Index(list(candidates))
    )
    judged = pd.DataFrame([vars(v) for v in verdicts.values()], pd.Index(list(verdicts))).rename(
        columns={"shift": "probability_shift"}
    )
    return table[["n_params", "loglik", "aic", "bic"]].astype({"n_params": int}).join(judged)


def _recommend(search: _Search, evidence: pd.DataFrame) -> Choice:
    table = _comparison(search.candidates, search.verdicts)
    ranked = table.sort_values(["adequate", "n_params", "aic"], ascending=[False, True, True])
    best = str(ranked.index[0])
    verdict = (
        "the simplest adequate model"
        if table.adequate[best]
        else "the simplest that could be fitted, though none is adequate"
    )
    cautions = [
        f"In it: {note}" for note in search.candidates[best].notes if note not in search.first.notes
    ]
    return Choice(
        best,
        search.candidates,
        table,
        evidence,
        [*search.reasons, f"The {best} model is {verdict}.", *cautions],
    )
