"""A methods paragraph that says what was done, as a paper would."""

from importlib.metadata import version

from jaxord.estimation.estimate import Estimate
from jaxord.present.summary import errors_line
from jaxord.present.wording import title, variable_label


def methods_paragraph(
    found: Estimate, checked_by: str | None, alpha: float, tolerance: float
) -> str:
    census, model, spec = found.census, found.model, found.model.spec
    levels = f"{len(model.levels)} {'ordered ' * model.family.ordered}levels"
    levels += f" from {model.levels[0]} to {model.levels[-1]}" * model.family.ordered
    how = (
        "bias-reduced adjusted scores"
        if spec.firth
        else "weighted pseudo-likelihood"
        if found.weighted
        else "maximum likelihood"
    )
    how = "maximum simulated likelihood" if spec.choice and spec.choice.random else how
    dropped = census.rows - census.used - census.outside - census.weightless
    terms = ", ".join(variable_label(found, term) for term in model.coding.terms())
    parts = [
        f"We modelled {census.label or census.outcome} ({levels}) on {terms or 'no predictors'}.",
        f"The model was: {title(found).lower().replace('firth', 'Firth')}, fitted by {how} to "
        f"{census.nobs:,} {'cases' if spec.choice else 'observations'}.",
        f"Slopes were allowed to differ by cutpoint for {', '.join(spec.nonparallel)}."
        * bool(spec.nonparallel),
        f"We left out {dropped:,} rows because of missing values." * bool(dropped),
        f"Standard errors: {errors_line(found)}.",
        (
            f"We checked that slopes were parallel with {checked_by}, and judged a simpler model "
            "inadequate only if a "
            f"test against a freer one rejected at {alpha:g} and some level's predicted "
            "probability moved by more than "
            f"{100 * tolerance:g} percentage point{'s' * (tolerance != 0.01)} on average."
        )
        * bool(checked_by),
        f"Intervals are 95%. We used jaxord {version('jaxord')}.",
    ]
    return " ".join(filter(None, parts))
