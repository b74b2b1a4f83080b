"""Plots of the coefficients: a forest plot, and slopes by cutpoint against the common one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.estimation.refits import refit
from jaxord.families.catalogue import WITH_CUTPOINTS
from jaxord.inference.coefficients import tidy
from jaxord.inference.cutpoints import cutpoint_fits
from jaxord.present.models_table import coefficient_rows
from jaxord.present.plot import style
from jaxord.present.wording import direction

_MOST_ROWS = 120


def _chosen(
    found: Estimate, table: pd.DataFrame, terms: Sequence[str] | None, purpose: str
) -> pd.DataFrame:
    table = table[table.kind.isin(["coefficient", "reference"])]
    if terms is not None:
        wanted = found.model.coding.find_terms(
            [terms] if isinstance(terms, str) else terms, "terms"
        )
        table = table[table.variable.bfill().isin(wanted)]
    if not 0 < table.groupby(["heading", "category"]).ngroups <= _MOST_ROWS:
        raise found.refuse(
            purpose, f"it shows from 1 to {_MOST_ROWS} coefficients. Choose some with terms=."
        )
    return table


def _draw(found: Estimate, table: pd.DataFrame, ax: Axes | None) -> tuple[Axes, dict[Any, int]]:
    """A row for each coefficient, with a point and interval for each of its levels."""
    measure = found.model.family.measure
    rows = {
        key: k
        for k, key in enumerate(dict.fromkeys(zip(table.heading, table.category, strict=True)))
    }
    levels = [level for level in dict.fromkeys(table.level) if level]
    ax, handles = (
        style.axes(ax, style.rows_height(round(len(rows) * max(1, len(levels) / 2.5)))),
        [],
    )
    for k, (level, colour) in enumerate(
        zip(
            ["", *levels],
            [style.INK, *style.colours(len(levels), found.census.ordered)],
            strict=True,
        )
    ):
        own = table[
            (table.level == level)
            & np.isfinite(table.estimate)
            & (table.estimate > (0 if measure else -np.inf))
        ]
        y = np.array([rows[key] for key in zip(own.heading, own.category, strict=True)]) + bool(
            k
        ) * (k - (len(levels) + 1) / 2) * 0.6 / max(len(levels), 1)
        ax.hlines(y, own.conf_low, own.conf_high, color=colour)
        handles += ax.plot(own.estimate, y, "o", color=colour, markersize=4.5)
    references = {
        (row.heading, row.category) for row in table.itertuples() if row.kind == "reference"
    }
    ax.plot(
        [float(bool(measure))] * len(references),
        [rows[key] for key in references],
        "o",
        color=style.FAINT,
        markerfacecolor="white",
        markersize=4.5,
    )
    ax.axvline(float(bool(measure)), color=style.FAINT, linewidth=0.8, zorder=0)
    names = [
        ": ".join(
            filter(
                None, (heading[:27] + "…" if len(heading) > 28 and category else heading, category)
            )
        )
        + " (reference)" * ((heading, category) in references)
        for heading, category in rows
    ]
    style.row_labels(ax, names)
    if measure:
        style.ratio_axis(ax)
    ax.set_xlabel(style.label(direction(found), 45, 3))
    if levels:
        style.legend(
            ax,
            handles[1:],
            levels,
            "Cutpoint" if found.model.spec.name in WITH_CUTPOINTS else found.census.outcome,
        )
    return ax, rows


def forest(
    fit: Fitted,
    terms: Sequence[str] | None = None,
    *,
    conf_level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The ratios with their intervals, or the coefficients where the model has no ratio."""
    found = fit.estimate
    table = coefficient_rows(found, bool(found.model.family.measure), conf_level)
    return _draw(found, _chosen(found, table, terms, "plot.forest"), ax)[0]


def cutpoints(
    fit: Fitted,
    terms: Sequence[str] | None = None,
    *,
    conf_level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient at every cutpoint, with a bar at the common slope where the fit has one."""
    found, spec = fit.estimate, fit.estimate.model.spec
    if spec.name not in WITH_CUTPOINTS or len(found.model.levels) < 3:
        raise found.refuse("plot.cutpoints", "it has no slopes to compare across cutpoints.")
    style.level_colours(found, "plot.cutpoints")
    found.rows("plot.cutpoints")
    ratios = bool(found.model.family.measure)
    common = _chosen(found, coefficient_rows(found, ratios, conf_level), terms, "plot.cutpoints")
    if spec.name == "ordinal" and not (spec.scaled or spec.points or spec.firth):
        free = cutpoint_fits(fit, exponentiate=ratios, conf_level=conf_level)
    else:
        free = tidy(
            refit(found, "plot.cutpoints", nonparallel=tuple(found.model.coding.terms())),
            ratios,
            conf_level,
        )
    names = common[common.kind == "coefficient"].drop_duplicates("term")[
        ["term", "heading", "category"]
    ]
    ax, rows = _draw(found, names.merge(free[free.kind == "coefficient"], on="term"), ax)
    shared = common[(common.level == "") & np.isfinite(common.estimate)]
    y = np.array([rows[key] for key in zip(shared.heading, shared.category, strict=True)])
    ax.vlines(shared.estimate, y - 0.42, y + 0.42, color="black", linewidth=1.3)
    ax.set_title("Black bars: the common slope", fontsize="small", loc="right")
    return ax
