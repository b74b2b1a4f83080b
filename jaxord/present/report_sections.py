"""What each section of the report holds."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from jaxord.data.surveys.sampling import clustered
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.inference.comparison.selection import OPTIMISM, Recommendation, ratio_text
from jaxord.inference.diagnostics.goodness import goodness_of_fit
from jaxord.inference.parallel.shifts import ALPHA, MOST_RATIO, TOLERANCE
from jaxord.inference.parallel.slope_tests import OMNIBUS
from jaxord.inference.parameters.terms import term_tests
from jaxord.present import plot
from jaxord.present.descriptive import describe_sample
from jaxord.present.explain import sentences
from jaxord.present.models_table import table as models_table
from jaxord.present.plot.coefficients import MOST_ROWS, forest_height
from jaxord.present.rows import flow, unknown_note
from jaxord.present.summary import facts
from jaxord.present.table import with_notes
from jaxord.present.text import degrees, interval, number, p_value
from jaxord.present.wording import title, variable_label

_MOST_PLOTS = 12
_AVERAGED_ROWS = 20_000
_ABOUT_THE_SAMPLE = ("Outcome", "Subset", "Std. errors")


@dataclass(frozen=True)
class Item:
    """A piece of a section: a paragraph, facts, a list, a table or figures. The page styles it."""

    kind: str
    content: Any


def attempted(items: Iterator[Item]) -> Iterator[Item]:
    """A part's items, as far as it gets, and then why it could go no further."""
    try:
        yield from items
    except (DataError, ConvergenceError) as error:
        yield Item("note", str(error))


def _table(columns: dict[str, Any], *notes: str) -> Item:
    return Item("table", with_notes(pd.DataFrame(columns), notes))


def _tests(tests: pd.DataFrame, heading: str, name: Callable[[str], str], **more: Any) -> Item:
    columns = {
        heading: list(map(name, tests.index)),
        "Statistic": [number(one, 2) for one in tests.statistic],
        "df": [degrees(row["df"], row.get("df_denom", np.nan)) for _, row in tests.iterrows()],
        "p": list(map(p_value, tests.p_value)),
    }
    methods = list(filter(None, dict.fromkeys(tests.get("method", ()))))
    notes = [f"Method: {methods[0]}."] if len(methods) == 1 else []
    more |= {"Method": list(tests.method)} if len(methods) > 1 else {}
    return _table(columns | more, *notes, *tests.attrs.get("notes", ()))


def _points(shifts: pd.Series) -> list[str]:
    return ["" if np.isnan(shift) else f"{100 * shift:.2f}" for shift in shifts]


def _figure(draw: Callable[..., Any], caption: str, height: float, wide: bool = False) -> Any:
    figure, buffer = Figure((8 if wide else 5, height), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    with rc_context({"svg.hashsalt": "jaxord"}):  # so that the same fit gives the same file
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "caption": caption, "wide": wide}


def _coefficients(fit: Estimate, draw: Any, caption: str, per_row: int) -> Iterator[Item]:
    coding = fit.model.coding
    references = sum(factor.levels is not None for factor in coding.factors)
    height = forest_height(min(len(coding.formulas["main"]) + references, MOST_ROWS), per_row)
    yield Item("figures", [_figure(partial(draw, fit), caption, height, wide=True)])


def sample_section(fit: Estimate) -> Iterator[Item]:
    yield Item("facts", [fact for fact in facts(fit) if fact[0] in _ABOUT_THE_SAMPLE])
    summary = fit.summary
    steps = [("Read", summary.rows), *flow(summary, partial(variable_label, fit))]
    left = np.cumsum([summary.rows, *(-rows for _, rows in steps[1:])])
    columns = {
        "Rows": [*(cause for cause, _ in steps), "Fitted"],
        "Left out": ["", *(f"{rows:,}" for _, rows in steps[1:]), ""],
        "Remaining": [f"{rows:,}" for rows in (*left, summary.used)],
    }
    notes = ["Each row is counted under the first cause that it has."] * (len(steps) > 2)
    yield _table(columns, *notes, *([f"{unknown_note(summary)}."] if summary.unknown else []))


def table_one_section(fit: Estimate) -> Iterator[Item]:
    if fit.model.spec.has_cases:
        raise fit.refuse("Table 1", "its outcome belongs to cases, not rows.")
    coding, sample = fit.model.coding, fit.rows("report").problem.sample
    if fit.model.latent and not sample.request.cluster:  # a group's rows are not independent
        sample = replace(sample, sampling=clustered(sample.auxiliary[sample.request.groups[0]]))
    groups = [name for name, variable in coding.variables.items() if variable.groups]
    yield Item("table", describe_sample(sample, coding.predictors(), groups))


def model_section(fit: Estimate) -> Iterator[Item]:
    yield Item(
        "facts",
        [fact for fact in facts(fit) if fact[0] not in (*_ABOUT_THE_SAMPLE, "Rows")],
    )
    yield Item("table", models_table(fit, names=["Estimate"]))
    levels = {p.level for p in fit.model.layout.parameters if p.kind == "coefficient"}
    caption = "The coefficients, with 95% intervals."
    yield from attempted(_coefficients(fit, plot.forest, caption, len(levels)))
    yield Item("details", ("Each estimate in words", list(sentences(fit))))


def checks_section(fit: Estimate, choice: Recommendation | None) -> Iterator[Item]:
    if choice is not None and choice.evidence is not None:
        yield from attempted(_parallel_slopes(fit, choice.evidence))
    yield from attempted(_terms(fit))
    yield from attempted(_goodness(fit))


def _parallel_slopes(fit: Estimate, evidence: pd.DataFrame) -> Iterator[Item]:
    yield Item("heading", "Are the slopes parallel?")
    yield Item(
        "text",
        "The range is across cutpoints. The shift is the most that freeing the term moves a "
        "level's mean probability in any of its groups, in percentage points and as a ratio. A "
        f"term is not parallel if p is below {ALPHA:g} and the shift is above {100 * TOLERANCE:g} "
        f"point or a ratio of {MOST_RATIO:g}.",
    )
    measure = "ratio" if "ratio_low" in evidence else "slope"
    ranges = evidence[[f"{measure}_low", f"{measure}_high"]].to_numpy()
    more = {
        f"Range of {measure}": [interval(low, high, 3) for low, high in ranges],
        "Shift": _points(evidence.probability_shift),
        "As a ratio": list(map(ratio_text, evidence.probability_ratio)),
        "Verdict": list(evidence.verdict),
    }
    named = evidence.rename(index={OMNIBUS: "All terms"})
    yield _tests(named, "Term", partial(variable_label, fit), **more)
    caption = "Each coefficient by cutpoint, against the common slope."
    yield from _coefficients(fit, plot.cutpoints, caption, len(fit.model.levels) - 1)


def _terms(fit: Estimate) -> Iterator[Item]:
    yield Item("heading", "Does each term matter?")
    yield _tests(term_tests(fit), "Term", partial(variable_label, fit))


def _goodness(fit: Estimate) -> Iterator[Item]:
    def name(test: str) -> str:
        return test.replace("_deviance", ", deviance").replace("_", "-").title()

    yield Item("heading", "Do the predictions match the data?")
    yield _tests(goodness_of_fit(fit), "Test", name)
    caption = "Observed against predicted, in tenths of each level's prediction."
    yield Item("figures", [_figure(partial(plot.observed_predicted, fit), caption, 3.5)])


def alternatives_section(fit: Estimate, best: Estimate, choice: Recommendation) -> Iterator[Item]:
    table = choice.comparison
    criteria = {"Design-based AIC": "aic"} if fit.weighted else {"AIC": "aic", "BIC": "bic"}
    columns = {
        "Model": list(table.index),
        "Parameters": list(table.n_params),
        **{name: [f"{one:,.1f}" for one in table[key]] for name, key in criteria.items()},
        "p": list(map(p_value, table.p_value)),
        "Shift": _points(table.probability_shift),
        "As a ratio": list(map(ratio_text, table.probability_ratio)),
        "Adequate": ["yes" if one else "no" for one in table.adequate],
    }
    yield _table(columns, "p and shift compare each model with the freest of its kind.")
    yield Item("strong", f"Recommendation: the {choice.recommended} model.")
    yield Item("list", [*choice.reasons, OPTIMISM])
    if best is not fit:
        yield Item("table", models_table(best, names=[choice.recommended]))


def probabilities_section(best: Estimate) -> Iterator[Item]:
    sample, spec = best.rows("report").problem.sample, best.model.spec
    names = [one for one in best.model.coding.predictors() if not spec.varies_by_alternative(one)]
    others, how = "observed", "averaged over the sample's other predictors"
    if len(sample.y) > _AVERAGED_ROWS and not spec.has_cases and sample.positions is None:
        others, how = "means", "with the other predictors at their means"
    yield Item("text", f"From the {title(best).lower()} model, {how}, with 95% intervals.")
    if len(names) > _MOST_PLOTS:
        yield Item("note", f"The first {_MOST_PLOTS} predictors are shown.")
    figures = []
    for name in names[:_MOST_PLOTS]:
        rows = min(len(best.model.coding.variables[name].levels or ()), 60)
        draw = partial(plot.probabilities, best, name, others=others)
        try:
            caption = f"By {variable_label(best, name)}."
            figures.append(_figure(draw, caption, max(3.5, 0.8 + 0.42 * rows)))
        except DataError as error:
            yield Item("note", f"{name}: {error}")
    yield Item("figures", figures)
