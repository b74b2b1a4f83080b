"""What each section of the report holds."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.inference.departures import OMNIBUS
from jaxord.inference.goodness import goodness_of_fit
from jaxord.inference.nested import term_tests
from jaxord.inference.selection import OPTIMISM, Choice
from jaxord.present import summary
from jaxord.present.descriptive import describe_sample
from jaxord.present.explain import sentences
from jaxord.present.models_table import table as models_table
from jaxord.present.table import Table, with_notes
from jaxord.present.text import degrees, number, p_value
from jaxord.present.wording import title, variable_label

ALPHA, TOLERANCE = 0.05, 0.01
_MOST_PLOTS = 12
_PLOTTED_ROWS = 20_000


@dataclass(frozen=True)
class Item:
    """A piece of a section: a paragraph, facts, a list, a table or figures. The page styles it."""

    kind: str
    content: Any


def attempted(make: Callable[[], Iterator[Item]]) -> list[Item]:
    """A part's items, as far as it got, and then why it could go no further."""
    items = []
    try:
        for item in make():
            items.append(item)
    except (DataError, ConvergenceError) as error:
        items.append(Item("note", str(error)))
    return items


def sample_section(found: Estimate) -> Iterator[Item]:
    census = found.census
    yield Item(
        "facts",
        [
            (name, text)
            for name, text in summary.facts(found)
            if name in ("Outcome", "Rows", "Std. errors")
        ],
    )
    inside = census.rows - census.outside
    rows = [
        [variable_label(found, name), f"{count:,}", f"{100 * count / inside:.1f}%"]
        for name, count in census.missing.items()
    ]
    if rows:
        yield Item(
            "table",
            with_notes(
                pd.DataFrame(rows, columns=["Variable", "Missing", "Share"]),
                ["A row with any missing value is left out."],
            ),
        )
    else:
        yield Item("text", "No value that the model needs is missing.")


def table_one_section(found: Estimate) -> Iterator[Item]:
    if found.model.spec.choice:
        raise found.refuse("Table 1", "its outcome belongs to cases, not rows.")
    coding = found.model.coding
    groups = [
        name
        for name, one in coding.variables.items()
        if one.levels is not None or len(one.codes) == 2
    ]
    yield Item(
        "table", describe_sample(found.rows("report").problem.sample, coding.predictors(), groups)
    )


def _figure(
    draw: Callable[..., Any], description: str, width: float, height: float
) -> dict[str, Any]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, buffer = Figure((width, height), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    with rc_context({"svg.hashsalt": "jaxord"}):
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return {
        "data": base64.b64encode(buffer.getvalue()).decode(),
        "description": description,
        "wide": width > 6,
    }


def _coefficient_figure(
    found: Estimate, draw: Callable[..., Any], description: str, per_row: int
) -> Item:
    from jaxord.present.plot.style import rows_height

    coding = found.model.coding
    rows = len(coding.formulas["main"]) + sum(
        factor.levels is not None for factor in coding.factors
    )
    return Item(
        "figures",
        [
            _figure(
                lambda ax: draw(found, ax=ax),
                description,
                8,
                rows_height(round(min(rows, 120) * max(1, per_row / 2.5))),
            )
        ],
    )


def model_section(found: Estimate) -> Iterator[Item]:
    from jaxord.present import plot

    yield Item(
        "facts",
        [
            (name, text)
            for name, text in summary.facts(found)
            if name not in ("Outcome", "Rows", "Std. errors")
        ],
    )
    yield Item("table", models_table(found, names=["Estimate"]))
    levels = {p.level for p in found.model.layout.parameters if p.kind == "coefficient"}
    yield _coefficient_figure(
        found, plot.forest, "The coefficients, with 95% intervals.", len(levels)
    )
    yield Item("details", ("Each estimate in words", list(sentences(found))))


def _tests(tests: pd.DataFrame, first: str, **more: Any) -> Table:
    df = [degrees(row["df"], row.get("df_denom", np.nan)) for _, row in tests.iterrows()]
    columns = {
        first: list(tests.index),
        "Statistic": [number(one, 2) for one in tests.statistic],
        "df": df,
        "p": list(map(p_value, tests.p_value)),
    }
    methods = (
        [f"Method: {' or '.join(filter(None, dict.fromkeys(tests['method'])))}."]
        if "method" in tests
        else []
    )
    return with_notes(pd.DataFrame(columns | more), methods + list(tests.attrs.get("notes", ())))


def _verdict(row: Any) -> str:
    if np.isnan(row.p_value):
        return "cannot be tested"
    return (
        "no evidence against"
        if row.p_value >= ALPHA
        else "not parallel"
        if row.probability_shift > TOLERANCE
        else "differs, but too little to matter"
    )


def checks_section(found: Estimate, choice: Choice | None) -> Iterator[Item]:
    from jaxord.present import plot

    if choice is not None and choice.evidence is not None:
        evidence, measure = choice.evidence, "ratio" if "ratio_low" in choice.evidence else "slope"
        spans = [
            f"{number(low, 3)} to {number(high, 3)}" * bool(low == low)
            for low, high in evidence[[f"{measure}_low", f"{measure}_high"]].to_numpy()
        ]
        more = {
            f"Range of {measure}": spans,
            "Shift": [
                f"{100 * shift:.2f}" if shift == shift else ""
                for shift in evidence.probability_shift
            ],
            "Verdict": list(map(_verdict, evidence.itertuples())),
        }
        yield Item("heading", "Are the slopes parallel?")
        yield Item(
            "text",
            "The range is across cutpoints. The shift is how far freeing the term moves a level's "
            "predicted probability, in percentage points on average.",
        )
        yield Item(
            "table",
            _tests(
                evidence.rename(
                    index=lambda term: (
                        "All terms" if term == OMNIBUS else variable_label(found, term)
                    )
                ),
                "Term",
                **more,
            ),
        )
        yield from attempted(
            lambda: iter(
                [
                    _coefficient_figure(
                        found,
                        plot.cutpoints,
                        "Each coefficient by cutpoint, against the common slope.",
                        len(found.model.levels) - 1,
                    )
                ]
            )
        )
    yield Item("heading", "Does each term matter?")
    yield from attempted(
        lambda: iter(
            [
                Item(
                    "table",
                    _tests(
                        term_tests(found).rename(index=lambda term: variable_label(found, term)),
                        "Term",
                    ),
                )
            ]
        )
    )
    yield Item("heading", "Do the predictions match the data?")
    yield Item(
        "table",
        _tests(
            goodness_of_fit(found).rename(
                index=lambda name: name.replace("_deviance", ", deviance").replace("_", "-").title()
            ),
            "Test",
        ),
    )
    yield Item(
        "figures",
        [
            _figure(
                lambda ax: plot.observed_predicted(found, ax=ax),
                "Observed against predicted, in tenths of each level's prediction.",
                5,
                3.5,
            )
        ],
    )


def alternatives_section(
    found: Estimate, best: Estimate, choice: Choice | None, why_not: str
) -> Iterator[Item]:
    if choice is None:
        yield Item("note", why_not)
        return
    table = choice.comparison
    columns = {
        "Model": list(table.index),
        "Parameters": list(table.n_params),
        "Design-based AIC" if found.weighted else "AIC": [f"{one:,.1f}" for one in table.aic],
    }
    columns |= {} if found.weighted else {"BIC": [f"{one:,.1f}" for one in table.bic]}
    columns |= {
        "p": list(map(p_value, table.p_value)),
        "Shift": [f"{100 * one:.2f}" for one in table.probability_shift],
        "Adequate": ["yes" if one else "no" for one in table.adequate],
    }
    yield Item(
        "table",
        with_notes(
            pd.DataFrame(columns), ["p and shift compare each model with the freest of its kind."]
        ),
    )
    yield Item("strong", f"Recommendation: the {choice.recommended} model.")
    yield Item("list", [*choice.reasons, OPTIMISM])
    if best is not found:
        yield Item("table", models_table(best, names=[choice.recommended]))


def probabilities_section(best: Estimate) -> Iterator[Item]:
    from jaxord.present import plot

    sample, spec, names = (
        best.rows("report").problem.sample,
        best.model.spec,
        best.model.coding.predictors(),
    )
    names = [name for name in names if not spec.choice or name in spec.choice.individual]
    others = (
        "observed"
        if len(sample.y) <= _PLOTTED_ROWS or spec.choice or sample.positions is not None
        else "means"
    )
    how = (
        "averaged over the sample's other predictors"
        if others == "observed"
        else "with the other predictors at their means"
    )
    yield Item(
        "text",
        f"From the {title(best).lower()} model, {how}, with 95% intervals."
        + f" The first {_MOST_PLOTS} predictors are shown." * (len(names) > _MOST_PLOTS),
    )
    figures = []
    for name in names[:_MOST_PLOTS]:
        rows = len(best.model.coding.variables[name].levels or ())
        draw = lambda ax, name=name: plot.probabilities(best, name, others=others, ax=ax)  # noqa: E731
        figures.append(
            _figure(
                draw, f"By {variable_label(best, name)}.", 5, max(3.5, 0.8 + 0.42 * min(rows, 60))
            )
        )
    yield Item("figures", figures)
