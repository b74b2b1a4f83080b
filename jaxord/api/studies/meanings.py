"""Whether parameters with the same label, in two models of a study, estimate the same thing."""

from typing import Any

import numpy as np

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.parsing import term_key
from jaxord.estimation.model import Model

_ORIGINS = ("threshold", "intercept")


def keeps_its_scale(truth: Model, model: Model, levels: np.ndarray) -> bool:
    """`levels` gives `model`'s level for each true one."""
    # Only cumulative curves keep their slopes when neighbouring levels are merged.
    steps = (0, 1) if model.spec.is_cumulative else 1
    return truth.spec.meaning == model.spec.meaning and bool(np.isin(np.diff(levels), steps).all())


def is_rescaled(model: Model, fitted: Model) -> bool:
    """Whether a run's fit has lost a level by which every parameter is measured."""
    spec, present = model.spec, np.array([level in fitted.levels for level in model.levels])
    if spec.is_users:
        return not present.all()
    if spec.has_scores:
        return not (present[0] and present[-1])
    if spec.has_level_equations:
        return not present[spec.reference]
    return spec.counts_steps and bool((np.diff(np.flatnonzero(present)) > 1).any())


def restated(truth: Model, model: Model) -> np.ndarray:
    """Which of `model`'s parameters have another meaning in its formula than in the true one."""
    true, own = truth.coding, model.coding
    true_factors, own_factors = (
        {f.expression.label: f for f in one.factors} for one in (true, own)
    )
    omitted = [factor for label, factor in true_factors.items() if label not in own_factors]
    half_told = {name for factor in omitted for name in factor.expression.variables}
    changed = {
        label
        for label, factor in own_factors.items()
        if factor.state or label not in true_factors or half_told & set(factor.expression.variables)
    }
    # A term that has lost its interaction is averaged over it, and no longer holds at its base.
    terms = {term_key(term) for term in own.containing_terms()}
    dropped = [term for term in true.containing_terms() if term_key(term) not in terms]
    averaged = true.margins(dropped, list(true.containing_terms()))
    origins = _ORIGINS if dropped or omitted else ()
    lost = [p.variable in averaged or p.kind in origins for p in model.layout.parameters]
    return np.asarray(recoded(model, true) | resting_on(model, changed) | lost)


def recoded(model: Model, other: Coding) -> np.ndarray:
    """Which of `model`'s parameters mean something else where factors are coded as in `other`."""

    def baselines(coding: Coding) -> dict[str, Any]:
        factors = [one for one in coding.factors if one.levels]
        return {f.expression.label: f.contrasts or (f.levels or ())[f.base] for f in factors}

    own, others = baselines(model.coding), baselines(other)
    return resting_on(model, {name for name in own.keys() & others if others[name] != own[name]})


def resting_on(model: Model, factors: set[str]) -> np.ndarray:
    """The parameters of these factors' terms, of those terms' margins, and the thresholds."""
    coding, stated = model.coding, model.coding.containing_terms()
    terms = [
        column.term
        for k, column in enumerate(coding.columns)
        if any(one.expression.label in factors for one in coding.factors_of(k))
    ]
    terms += coding.margins(terms, list(stated))
    origins = _ORIGINS if terms else ()
    return np.array([p.variable in terms or p.kind in origins for p in model.layout.parameters])
