"""One self-contained HTML page for a whole analysis."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

from jaxord import progress
from jaxord.data.files.writing import write_atomically
from jaxord.errors import ConvergenceError, DataError, FitWarning
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.estimation.refits import refit
from jaxord.families.catalogue import WITH_CUTPOINTS
from jaxord.inference.selection import Choice, choose_model
from jaxord.present.methods import methods_paragraph
from jaxord.present.report_sections import (
    ALPHA,
    TOLERANCE,
    Item,
    alternatives_section,
    attempted,
    checks_section,
    model_section,
    probabilities_section,
    sample_section,
    table_one_section,
)
from jaxord.present.wording import title


def report(fit: Fitted, path: str | os.PathLike[str]) -> None:
    """Write the whole analysis as one HTML page that needs no other file and prints well.

    It holds the sample and its missing data, Table 1, the model, its checks, the alternatives with
    a recommendation, probability plots and a methods paragraph. A part that does not apply to the
    model is replaced by the reason.
    """
    from jinja2 import Environment, PackageLoader

    found = fit.estimate
    found.rows("report")
    if not os.path.isdir(folder := os.path.dirname(os.path.abspath(path))):
        raise DataError(f"There is no folder {folder!r} to write the report in.")
    with progress.task("Report", 8) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # each is a note on the page
        choice, why_not = _choice(found)
        advance(1)
        best = choice.candidates[choice.recommended] if choice else found
        best = found if best.model.spec == found.model.spec else best
        checked_by = (
            None
            if choice is None
            else "Brant's test"
            if found.model.spec.name == "ordinal"
            and not (found.model.spec.scaled or found.model.spec.points)
            else "Wald tests"
        )
        parts: dict[str, Callable[[], Iterator[Item]]] = {
            "Sample and missing data": lambda: sample_section(found),
            "Table 1": lambda: table_one_section(found),
            "The model": lambda: model_section(found),
            "Checks": lambda: checks_section(found, choice),
            "Alternatives and recommendation": lambda: alternatives_section(
                found, best, choice, why_not
            ),
            "Predicted probabilities": lambda: probabilities_section(best),
            "Methods": lambda: iter(
                [Item("text", methods_paragraph(found, checked_by, ALPHA, TOLERANCE))]
            ),
        }
        sections = {}
        for heading, make in parts.items():
            sections[heading] = attempted(make)
            advance(1)
    template = Environment(
        loader=PackageLoader("jaxord.present", ""), autoescape=True
    ).get_template("report.html")
    lead = f"{title(found)}, {found.census.nobs:,} observations." + (
        f" Recommended: the {choice.recommended} model." if choice else ""
    )
    page = template.render(
        outcome=found.census.label or found.census.outcome,
        lead=lead,
        warnings=found.notes,
        sections=sections,
    )
    write_atomically(path, page.encode())


def _choice(found: Estimate) -> tuple[Choice | None, str]:
    spec = found.model.spec
    if (
        spec.name not in WITH_CUTPOINTS
        or len(found.model.levels) < 3
        or not found.model.coding.terms()
    ):
        return (
            None,
            "This model has no parallel slopes, so there are no alternatives to them to compare.",
        )
    try:
        first = (
            refit(found, "report", nonparallel=())
            if spec.nonparallel
            else replace(found, draws=None)
        )
        return choose_model(first, ALPHA, TOLERANCE), ""
    except (DataError, ConvergenceError) as error:
        return None, str(error)
