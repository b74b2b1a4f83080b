"""A methods paragraph that says what was done, as a paper would."""

from collections.abc import Iterator
from importlib.metadata import version

from jaxord.estimation.estimate import Estimate
from jaxord.inference.brant import has_brant_test
from jaxord.inference.selection import ALPHA, TOLERANCE
from jaxord.present.summary import errors_line
from jaxord.present.wording import title, variable_label


def methods_paragraph(found: Estimate, checked: bool) -> str:
    """`checked` says whether the slopes were tested and the alternatives compared."""
    return " ".join(_sentences(found, checked))


def _estimator(found: Estimate) -> str:
    spec = found.model.spec
    if spec.firth:
        return "bias-reduced adjusted scores"
    if spec.choice and spec.choice.random:
        return "maximum simulated likelihood"
    return "weighted pseudo-likelihood" if found.weighted else "maximum likelihood"


def _sentences(found: Estimate, checked: bool) -> Iterator[str]:
    census, model, levels = found.census, found.model, found.model.levels
    described = f"{len(levels)} levels"
    if model.family.ordered:
        described = f"{len(levels)} ordered levels from {levels[0]} to {levels[-1]}"
    terms = ", ".join(variable_label(found, term) for term in model.coding.terms())
    outcome = census.label or census.outcome
    yield f"We modelled {outcome} ({described}) on {terms or 'no predictors'}."
    name, units = title(found), "cases" if model.spec.choice else "observations"
    yield f"The model was {name[0].lower()}{name[1:]},"
    yield f"fitted by {_estimator(found)} to {census.nobs:,} {units}."
    if model.spec.nonparallel:
        yield f"Slopes were allowed to differ by cutpoint for {', '.join(model.spec.nonparallel)}."
    if dropped := census.rows - census.used - census.outside - census.weightless:
        yield f"We left out {dropped:,} rows because of missing values."
    yield f"Standard errors: {errors_line(found)}."
    if checked:
        tests = "Brant's test" if has_brant_test(model.spec) else "Wald tests"
        yield (
            f"We checked that slopes were parallel with {tests}, and judged a simpler model "
            f"inadequate only if a test against a freer one rejected at {ALPHA:g} and some level's "
            f"predicted probability moved by more than {TOLERANCE:g} on average."
        )
    yield f"Intervals are 95%. We used jaxord {version('jaxord')}."
