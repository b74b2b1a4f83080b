"""A methods paragraph that says what was done, as a paper would."""

from collections.abc import Iterator
from importlib.metadata import version

from jaxord.estimation.estimate import Estimate
from jaxord.inference.comparison.selection import Recommendation
from jaxord.inference.parallel.brant import has_brant_test
from jaxord.inference.parallel.shifts import ALPHA, MOST_RATIO, TOLERANCE
from jaxord.present.summary import errors_line
from jaxord.present.wording import title, variable_label


def methods_paragraph(fit: Estimate, choice: Recommendation | None) -> str:
    """There is a `choice` if the slopes were tested and the alternatives compared."""
    return " ".join(_sentences(fit, choice))


def is_same_model(one: Estimate, other: Estimate) -> bool:
    """Whether or not their curves were allowed to cross."""
    a, b = (fit.model.spec.freeing(fit.model.spec.nonparallel) for fit in (one, other))
    return a == b


def _estimator(fit: Estimate) -> str:
    likelihood = "weighted pseudo-likelihood" if fit.weighted else "maximum likelihood"
    if fit.model.spec.random:
        likelihood = "maximum simulated likelihood"
    return fit.model.estimator.method(likelihood)


def _sentences(fit: Estimate, choice: Recommendation | None) -> Iterator[str]:
    summary, model, levels = fit.summary, fit.model, fit.model.levels
    described = f"{len(levels)} levels"
    if model.family.ordered:
        described = f"{len(levels)} ordered levels from {levels[0]} to {levels[-1]}"
    terms = ", ".join(variable_label(fit, term) for term in model.coding.terms())
    outcome = summary.label or summary.outcome
    yield f"We modelled {outcome} ({described}) on {terms or 'no predictors'}."
    name, units = title(fit), "cases" if model.spec.has_cases else "observations"
    yield f"The model was {name[0].lower()}{name[1:]},"
    yield f"fitted by {_estimator(fit)} to {summary.nobs:,} {units}."
    if model.spec.nonparallel:
        yield f"Slopes were allowed to differ by cutpoint for {', '.join(model.spec.nonparallel)}."
    if summary.subset:
        yield f"The analysis was of a subset ({summary.subset}),"
        yield f"which left out {summary.outside:,} rows."
    if summary.unanswered:
        yield f"We left out {summary.unanswered:,} rows with a non-answer, such as a refusal."
    if dropped := sum(summary.missing.values()) + summary.in_lost_cases:
        yield f"We left out {dropped:,} rows because of missing values."
    yield f"Standard errors: {errors_line(fit)}."
    if not fit.asymptotic:
        yield "Large-sample tests and intervals were corrected where the data were too few."
    if choice is not None:
        yield from _checks(fit, choice)
    yield f"Intervals are 95%. We used jaxord {version('jaxord')}."


def _checks(fit: Estimate, choice: Recommendation) -> Iterator[str]:
    tests = "Brant's test" if has_brant_test(fit.model) else "Wald tests"
    yield (
        f"We checked that slopes were parallel with {tests}. A departure mattered if its test "
        f"rejected at {ALPHA:g} and, in some level of a factor or fifth of a number, allowing for "
        f"it moved some outcome level's mean probability by more than {TOLERANCE:g} or by a ratio "
        f"above {MOST_RATIO:g}."
    )
    freed = ", ".join(variable_label(fit, term) for term in choice.freed)
    yield f"That was so for {freed}." if freed else "That was so for no term."
    recommended = choice.candidates[choice.recommended]
    if is_same_model(recommended, fit):
        yield "The fitted model was therefore kept."
    else:
        yield f"We therefore recommend the {choice.recommended} model,"
        yield "from which the predicted probabilities come."
