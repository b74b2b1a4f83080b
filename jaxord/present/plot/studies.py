"""Plots of simulation studies, after Morris, White and Crowther (2019), section 6."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxord.errors import DataError
from jaxord.messages import listed, nearest, one_of
from jaxord.present.plot import style

_MEASURES = {
    "bias": "Bias",
    "sd": "Empirical standard error",
    "model_std_error": "Model-based standard error",
    "rmse": "Root mean squared error",
    "coverage": "Coverage",
    "rejection": "Rejection rate",
}
_MARKERS = "osD^vPX*"


def _varying(table: pd.DataFrame, before: str) -> list[str]:
    """The columns that place a row in the study's grid come first. These ones vary."""
    keys = table.columns[: table.columns.get_loc(before)]
    return [key for key in keys if table[key].nunique() > 1]


def _name(keys: list[str], values: tuple[Any, ...]) -> str:
    parts = []
    for key, value in zip(keys, values, strict=True):
        if key in ("analysis", "term", "parameter"):
            parts.append(str(value))
        else:
            parts.append(f"n = {value:,}" if key == "n" else f"{key} = {value:.3g}")
    return ", ".join(parts)


def _only(table: pd.DataFrame, column: str, value: Any) -> pd.DataFrame:
    known = list(dict.fromkeys(table[column]))
    if value is not None and value not in known:
        raise DataError(
            f"There is no {column} {value!r}, only {listed(known)}.{nearest(value, known)}"
        )
    return table[table[column] == (known[0] if value is None else value)]


def power(
    table: pd.DataFrame, *, term: str | None = None, target: float = 0.8, ax: Axes | None = None
) -> Axes:
    """Power against sample size, or at one size against the effect, with two Monte Carlo errors.

    Args:
        table: What `jo.power` returned.
        term: The one term to show; all by default.
        target: The power at which to draw a line.
        ax: The axes to draw on; a new figure's by default.

    Returns:
        The axes.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> ax = jo.plot.power(jo.power(truth, [200, 400], runs=50, seed=1))
    """
    if "power" not in table:
        raise DataError(
            "plot.power takes what jo.power returns. For a study, see plot.performance."
        )
    table = table if term is None else _only(table, "term", term)
    keys = _varying(table, "term")
    across = next((key for key in keys if key != "analysis"), "n")
    keys = [key for key in keys if key != across]
    title = "Test of" if table.term.nunique() > 1 or not keys else f"Test of {table.term.iloc[0]}"
    keys = ["term", *keys] if title == "Test of" else keys
    ax, lines = style.axes(ax), list(table.groupby(keys, sort=False))
    handles = []
    for k, colour in enumerate(style.colours(len(lines), ordered=False)):
        rows, marker = lines[k][1].sort_values(across), _MARKERS[k % len(_MARKERS)]
        bars = 2 * rows.mc_error
        handles.append(ax.errorbar(rows[across], rows.power, bars, marker=marker, color=colour))
    ax.axhline(target, color=style.FAINT, linestyle=":")
    ax.set(
        xlabel="Sample size" if across == "n" else style.label(across),
        ylabel="Power",
        ylim=(0, 1.02),
    )
    style.legend(ax, handles, [_name(keys, values) for values, _ in lines], title, lines=4)
    return ax


def performance(
    table: pd.DataFrame,
    measure: str = "bias",
    *,
    parameter: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One measure of a simulation study for each of its rows, with two Monte Carlo errors.

    Args:
        table: What `jo.simulation_study` returned.
        measure: `"bias"`, `"sd"`, `"model_std_error"`, `"rmse"`, `"coverage"` or `"rejection"`.
        parameter: The one parameter to show; all by default.
        ax: The axes to draw on; a new figure's by default.

    Returns:
        The axes.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> ax = jo.plot.performance(jo.simulation_study(truth, 200, runs=50, seed=1), "coverage")
    """
    one_of("measure", measure, list(_MEASURES))
    if measure not in table:
        raise DataError("plot.performance takes a study's summary, and plot.coverage its runs.")
    alpha = table.attrs.get("alpha")
    table = table.rename_axis([*table.index.names[:-1], "parameter"]).reset_index()
    table = table if parameter is None else _only(table, "parameter", parameter)
    keys, table = _varying(table, "truth") or ["parameter"], table[table[measure].notna()]
    if table.empty:
        raise DataError(f"No row has a {measure}, which needs a parameter of the true model.")
    ax = style.axes(ax, style.rows_height(len(table)))
    bars = 2 * table[f"{measure}_mc_error"]
    ax.errorbar(table[measure], range(len(table)), xerr=bars, fmt="o", color=style.INK)
    ideal = {"bias": 0, "coverage": alpha and 1 - alpha, "rejection": alpha}.get(measure)
    if ideal is not None:
        ax.axvline(ideal, color=style.FAINT, linestyle=":")
    style.row_labels(ax, [_name(keys, row) for row in table[keys].itertuples(index=False)])
    of = "" if "parameter" in keys else f" for {table.parameter.iloc[0]}"
    ax.set_xlabel(style.label(_MEASURES[measure] + of))
    return ax


def coverage(runs: pd.DataFrame, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A zip plot: every run's interval, ranked by its distance from the truth in standard errors.

    Args:
        runs: What `jo.simulation_study(per_run=True)` returned, for one analysis, size and effect.
        parameter: Which to show; the first by default.
        ax: The axes to draw on; a new figure's by default.

    Returns:
        The axes.

    Examples:
        >>> import jaxord as jo
        >>> shares = {"none": 0.3, "some": 0.4, "much": 0.3}
        >>> truth = jo.assume(
        ...     jo.ordinal, "y ~ arm", predictors={"arm": [0, 1]}, params={"arm": 1}, levels=shares
        ... )
        >>> ax = jo.plot.coverage(jo.simulation_study(truth, 200, runs=50, seed=1, per_run=True))
    """
    if "run" not in runs:
        raise DataError("plot.coverage needs each run's interval: give the study per_run=True.")
    runs = _only(runs, "parameter", parameter)
    if keys := _varying(runs, "run"):
        raise DataError(
            f"plot.coverage shows one study, and these runs differ in {listed(keys)}. Choose the "
            "rows of one."
        )
    name, total = runs.parameter.iloc[0], len(runs)
    runs = runs.dropna(subset=["truth", "conf_low", "conf_high"])
    if runs.empty:
        raise DataError(f"{name!r} has no true value in this analysis, or no run has an interval.")
    truth = runs.truth.iloc[0]
    runs = runs.iloc[np.argsort((abs(runs.estimate - truth) / runs.std_error).to_numpy())]
    centiles = 100 * np.arange(1, len(runs) + 1) / len(runs)
    covers = ((runs.conf_low <= truth) & (truth <= runs.conf_high)).to_numpy()
    ax, (blue, orange) = style.axes(ax), style.colours(2, ordered=False)
    handles = [
        ax.hlines(centiles[own], runs.conf_low[own], runs.conf_high[own], colour, linewidth=0.6)
        for own, colour in [(covers, blue), (~covers, orange)]
    ]
    rate = covers.mean()
    error = np.sqrt(rate * (1 - rate) / len(runs))
    for level in rate - 2 * error, rate + 2 * error:
        ax.axhline(100 * level, color="black", linestyle=":", linewidth=0.8)
    ax.axvline(truth, color="black", linewidth=0.8)
    ax.set(
        xlabel=style.label(f"Intervals for {name}"),
        ylabel="Centile of |estimate − truth| / standard error",
        ylim=(0, 101),
    )
    title = f"{len(runs):,} of {total:,} runs" if len(runs) < total else f"{total:,} runs"
    style.legend(ax, handles, [f"cover: {rate:.1%}", f"miss: {1 - rate:.1%}"], title)
    return ax
