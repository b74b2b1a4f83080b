"""Choose the simplest adequate model, by both a test and the size of what it leaves out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxord import progress
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.refits.constrained import refit
from jaxord.inference.comparison.likelihood_ratio import nested_test
from jaxord.inference.comparison.statistics import likelihood_statistics
from jaxord.inference.parallel.omnibus import parallel_slope_tests
from jaxord.inference.parallel.shifts import (
    NEGLIGIBLE,
    NOT_PARALLEL,
    Groups,
    Shift,
    verdict,
    verdicts,
)
from jaxord.inference.parallel.slope_tests import OMNIBUS, SlopeTests
from jaxord.inference.results import p_phrase
from jaxord.messages import listed
from jaxord.models.adjacent import AdjacentCategory
from jaxord.models.base.cutpoints import WithCutpoints
from jaxord.models.base.spec import Spec
from jaxord.models.stereotype import Stereotype

_PURPOSE = "select_model"
OPTIMISM = "The model was chosen with these data, so its p-values and intervals are optimistic."
TOGETHER = "not parallel, taken with the other terms"
MARGIN = "freed with its interaction"


@dataclass(frozen=True)
class Recommendation:
    """`evidence` has a `verdict` on each term, and `freed` lists those that are not parallel."""

    recommended: str
    candidates: dict[str, Estimate]
    comparison: pd.DataFrame
    evidence: pd.DataFrame | None
    reasons: list[str]
    freed: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Judgement:
    p_value: float = np.nan
    probability_shift: float = 0.0
    probability_ratio: float = 1.0
    adequate: bool = True


class _Search:
    """The candidates so far, and how each fares against the freest model of its kind."""

    def __init__(self, first: Estimate, alpha: float, tolerance: float) -> None:
        self.first, self.alpha, self.tolerance = first, alpha, tolerance
        self.candidates: dict[str, Estimate] = {}
        self.judgements: dict[str, _Judgement] = {}
        self.reasons: list[str] = []

    def attempt(self, name: str, spec: Spec) -> Estimate | None:
        try:
            return refit(self.first, _PURPOSE, replace(self.first.model, spec=spec))
        except (ConvergenceError, DataError) as error:
            self.reasons.append(f"The {name} model could not be fitted. {error}")
            return None

    def judged(self, p_value: float, shift: Shift) -> _Judgement:
        return _Judgement(
            p_value, *shift, verdict(p_value, shift, self.alpha, self.tolerance) != NOT_PARALLEL
        )

    def add(self, name: str, fit: Estimate, judgement: _Judgement) -> None:
        self.candidates[name], self.judgements[name] = fit, judgement

    def sentence(self, name: str, freer: str) -> str:
        one = self.judgements[name]
        test = f"against the {freer} model, {p_phrase(one.p_value)}"
        moved = f"{100 * one.probability_shift:.2g} percentage points"
        ratio = f"a ratio of {ratio_text(one.probability_ratio)}"
        if not one.adequate:
            return (
                f"The {name} model is inadequate: {test}, and in some group a level's probability "
                f"moves by up to {moved}, or by {ratio}."
            )
        if not one.p_value < self.alpha:
            return f"The {name} model is adequate: {test}."
        return (
            f"The {name} model is adequate: although {test}, in no group does a level's "
            f"probability move by more than {moved}, or by more than {ratio}."
        )


def ratio_text(ratio: float) -> str:
    return "" if np.isnan(ratio) else "over 100" if ratio > 100 else f"{ratio:.2f}"


def choose_model(first: Estimate, alpha: float, tolerance: float) -> Recommendation:
    """Start from `first`, a fit with parallel slopes, or the multinomial."""
    spec, terms = first.model.spec, tuple(first.model.coding.terms())
    if not isinstance(spec, WithCutpoints) or len(first.model.levels) < 3 or not terms:
        reason = (
            "The outcome has no order, so the multinomial model is the one that fits it."
            if not spec.ordered
            else "There are no parallel slopes to check."
        )
        name = spec.short_name
        return Recommendation(name, {name: first}, _comparison({name: first}, {}), None, [reason])
    first.require_plain_likelihood(_PURPOSE)
    parallel, partial, generalized = spec.names()
    search = _Search(first, alpha, tolerance)
    with progress.task("Candidate models") as advance:
        slope_tests = parallel_slope_tests(first, alpha, tolerance)
        evidence, freed, rest = _verdicts(search, slope_tests)
        whole = evidence.loc[OMNIBUS]
        sizes = whole.probability_shift, whole.probability_ratio
        search.add(parallel, first, _Judgement(whole.p_value, *sizes, not freed))
        search.reasons.append(
            f"The {parallel} model is inadequate: the slopes of {listed(freed, 30)} are not "
            "parallel."
            if freed
            else search.sentence(parallel, generalized)
        )
        advance(1)
        if 0 < len(freed) < len(terms) and (fit := search.attempt(partial, spec.freeing(freed))):
            search.add(partial, fit, rest)
            search.reasons.append(
                f"{search.sentence(partial, generalized)} It frees {listed(freed, 30)}."
            )
        advance(1)
        if fit := search.attempt(generalized, spec.freeing(terms)):
            search.add(generalized, fit, _Judgement())
        advance(1)
        if freed and spec.is_cumulative:
            _other_kinds(search)
    return _recommend(search, evidence, freed)


def _verdicts(
    search: _Search, slope_tests: SlopeTests
) -> tuple[pd.DataFrame, tuple[str, ...], _Judgement]:
    """Each term's verdict, the terms to free, and how the model that frees them fares.

    Those that matter alone are freed, and then the next largest while the rest matter together.
    """
    evidence = slope_tests.table(by_scores=True)
    evidence["verdict"] = verdicts(evidence, search.alpha, search.tolerance)
    by_term = evidence.drop(OMNIBUS)
    freed = list(by_term.index[by_term.verdict == NOT_PARALLEL])
    ranked = by_term.assign(rejected=by_term.verdict == NEGLIGIBLE).drop(freed)
    held = list(ranked.sort_values(["rejected", "probability_shift"], ascending=False).index)
    while True:
        for term in search.first.model.coding.margins(freed, held):
            held.remove(term)
            freed.append(term)
            evidence.loc[term, "verdict"] = MARGIN
        if not held:
            rest = _Judgement()
            break
        if len(held) == 1 or not freed:
            row = evidence.loc[held[0] if len(held) == 1 else OMNIBUS]
            sizes = row.probability_shift, row.probability_ratio
            rest = _Judgement(row.p_value, *sizes, row.verdict != NOT_PARALLEL)
        else:
            p_value = slope_tests.test(held, by_scores=True).p_value
            rest = search.judged(p_value, slope_tests.sizes.shift(held, p_value, freed))
        if rest.adequate:
            break
        freed.append(held.pop(0))
        evidence.loc[freed[-1], "verdict"] = TOGETHER
    return evidence, tuple(term for term in slope_tests.terms if term in freed), rest


def _other_kinds(search: _Search) -> None:
    """The adjacent-category and stereotype models, each judged against the multinomial."""
    levels = search.first.model.spec.levels
    terms, groups = tuple(search.first.model.coding.terms()), Groups(search.first)
    # The free adjacent-category model is the multinomial, but also takes an offset or groups.
    free = search.attempt("multinomial", AdjacentCategory(levels, nonparallel=terms))
    if free is None:
        return
    freest = groups.probabilities(free.model, free.params)
    for spec in (AdjacentCategory(levels), Stereotype(levels)):
        shown, fit = spec.short_name, search.attempt(spec.short_name, spec)
        if fit is None:
            continue
        if fit.model.layout.size == free.model.layout.size:
            search.add(shown, fit, _Judgement())
            search.reasons.append(
                f"The {shown} model is here the multinomial one, and so adequate."
            )
            continue
        try:
            p_value = nested_test(fit, free).p_value
        except DataError:  # a random intercept acts differently in the two
            p_value = np.nan
        shift = groups.shift(groups.probabilities(fit.model, fit.params), freest, terms)
        # The cumulative model has already failed, so one that cannot be tested is not trusted.
        judgement = search.judged(np.nan_to_num(p_value), shift)
        search.add(shown, fit, replace(judgement, p_value=p_value))
        search.reasons.append(search.sentence(shown, "multinomial"))
    if not any(judgement.adequate for judgement in search.judgements.values()):
        search.add("multinomial (free adjacent-category)", free, _Judgement())


def _comparison(candidates: dict[str, Estimate], judgements: dict[str, _Judgement]) -> pd.DataFrame:
    statistics = [likelihood_statistics(fit, tested=False) for fit in candidates.values()]
    table = pd.DataFrame(statistics, pd.Index(list(candidates)))
    judged = pd.DataFrame([vars(one) for one in judgements.values()], pd.Index(list(judgements)))
    return table[["n_params", "loglik", "aic", "bic"]].astype({"n_params": int}).join(judged)


def _recommend(search: _Search, evidence: pd.DataFrame, freed: tuple[str, ...]) -> Recommendation:
    table = _comparison(search.candidates, search.judgements)
    # Models that are the same in all but form tie, and the earlier one is kept.
    ranked = table.round({"aic": 3}).sort_values(
        ["adequate", "n_params", "aic"], ascending=[False, True, True]
    )
    best = str(ranked.index[0])
    conclusion = (
        "the simplest adequate model"
        if table.adequate[best]
        else "the simplest that could be fitted, though none is adequate"
    )
    cautions = [
        f"In it: {note}" for note in search.candidates[best].notes if note not in search.first.notes
    ]
    reasons = [*search.reasons, f"The {best} model is {conclusion}.", *cautions]
    return Recommendation(best, search.candidates, table, evidence, reasons, freed)
