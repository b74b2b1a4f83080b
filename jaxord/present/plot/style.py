"""What the plots share: axes, colours, and users' labels as plain, wrapped text."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
lazy from matplotlib import pyplot

from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.present.text import printable

INK, FAINT = "#1f3a5f", "#8a8a8a"
MOST_LEVELS = 20
_OKABE_ITO = [
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#000000",
    "#F0E442",
]


def axes(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is None:
        ax = pyplot.subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def rows_height(rows: int) -> float:
    return 1.4 + 0.27 * max(rows, 4)


def label(value: Any, width: int = 60, lines: int = 2) -> str:
    """Wrapped and cut short, with no `$` left to start mathematics."""
    return textwrap.fill(
        printable(value), width, max_lines=lines, placeholder="…", break_on_hyphens=False
    ).replace("$", r"\$")


def colours(count: int, ordered: bool) -> list[Any]:
    """Viridis for an order, and Okabe and Ito's otherwise; both suit colour-blind readers."""
    if ordered or count > len(_OKABE_ITO):
        return list(colormaps["viridis"](np.linspace(0, 0.88, count)))
    return list(_OKABE_ITO[:count])


def level_colours(fit: Estimate, purpose: str) -> list[Any]:
    if len(fit.model.levels) > MOST_LEVELS:
        raise DataError(
            f"{purpose} shows at most {MOST_LEVELS} levels, and the outcome has "
            f"{len(fit.model.levels):,}. Group them."
        )
    return colours(len(fit.model.levels), fit.summary.ordered)


def legend(
    ax: Axes, handles: Sequence[Any], names: Sequence[Any], title: str, lines: int = 2
) -> None:
    """Beside the plot, where it hides nothing."""
    ax.legend(
        handles,
        [label(name, 18, lines) for name in names],
        title=label(title, 18),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )


def row_labels(ax: Axes, names: Sequence[Any], width: int = 44) -> None:
    """One row for each name, from the top down."""
    ax.set_yticks(
        range(len(names)), [label(name, width) for name in names], fontsize="small", linespacing=0.9
    )
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def ratio_axis(ax: Axes) -> None:
    """A logarithmic x axis with plain numbers."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    spread = high / low
    ax.xaxis.set_major_locator(
        MaxNLocator(5) if spread < 5 else LogLocator(subs=(1, 2, 5) if spread < 300 else (1,))
    )
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
