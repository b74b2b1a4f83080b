"""The summary of a fit: enough for a reader to catch a wrong coding at a glance."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from jaxord.estimation.estimate import Estimate
from jaxord.inference.calibration.reference import WALD
from jaxord.inference.choice.shares import random_covariance
from jaxord.inference.parameters.coefficients import exponentiated, tidy
from jaxord.inference.results import p_phrase
from jaxord.present.meaning import term_notes
from jaxord.present.rows import rows_line
from jaxord.present.text import aligned, degrees, interval, number, p_value, printable
from jaxord.present.wording import direction, title, variable_label

_WIDTH = 100
_MOST_LISTED = 12
_MOST_THRESHOLDS = 20
Facts = list[tuple[str, str]]


def _labelled(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def _outcome(fit: Estimate) -> str:
    summary, levels = fit.summary, fit.model.levels
    shown = [
        f"{level} ({count:,})"
        for level, count in zip(levels[:_MOST_LISTED], summary.counts, strict=False)
    ]
    if len(levels) > _MOST_LISTED:
        shown = [
            *shown[:3],
            f"… {len(levels):,} levels …",
            f"{levels[-1]} ({summary.counts[-1]:,})",
        ]
    listing = (" < " if fit.model.family.ordered else ", ").join(shown)
    text = f"{_labelled(summary.outcome, summary.label)}: {listing}"
    if not fit.model.spec.ordered:
        text += f"; reference {levels[fit.model.spec.reference]}"
    if empty := summary.empty_levels:
        text += f". Left out, with no rows: {', '.join(map(str, empty[:_MOST_LISTED]))}"
    return text


def predictor_lines(fit: Estimate) -> Iterator[str]:
    coding = fit.model.coding
    for name in coding.predictors():
        variable = coding.variables[name]
        own = [factor for factor in coding.factors if factor.expression.variables == (name,)]
        factor = next((one for one in own if one.levels is not None), None)
        if factor is not None and factor.levels is not None:
            coded = "own contrasts" if factor.contrasts else f"base {factor.levels[factor.base]}"
            text = f"factor, {len(factor.levels)} levels, {coded}"
        elif variable.levels and isinstance(variable.levels[0], bool):
            text = "true (1) against false (0)"
        elif variable.levels is not None:
            text = f"scored in the order {', '.join(map(str, variable.levels[:_MOST_LISTED]))}"
        else:
            text = f"numeric, {variable.low:.6g} to {variable.high:.6g}"
            if 3 <= len(variable.codes) <= 10 and any(one.expression.is_column for one in own):
                text += (
                    f"; its {len(variable.codes)} whole values are fitted as a line: write "
                    f"C({name}) for a factor"
                )
        yield f"{_labelled(name, variable.label)}: {text}"
    if coding.offset is not None:
        yield f"{coding.columns[coding.offset].name}: offset"


def errors_line(fit: Estimate) -> str:
    total = fit.summary.weighted_total
    line, df = fit.uncertainty.description, fit.uncertainty.common_df
    line += "" if df is None else f", {df:,.0f} df"
    return line + ("" if total is None else f"; weighted total {total:,.0f}")


def facts(fit: Estimate) -> Facts:
    """What was fitted, and to what."""
    model, spec = fit.model, fit.model.spec
    steps = [f"{number}. {step}" for number, step in enumerate(fit.steps, 1)]
    pairs = [
        ("Formula", model.formula),
        ("Equation", model.family.equation),
        ("Outcome", _outcome(fit)),
        ("Direction", direction(fit)),
        *_under("Predictors", predictor_lines(fit)),
        ("Nonparallel", ", ".join(spec.nonparallel)),
        *_under("Chosen by", steps),
        *spec.facts(model.levels),
        ("Subset", fit.summary.subset),
        ("Rows", rows_line(fit.summary)),
        ("Std. errors", errors_line(fit)),
    ]
    return [(name, text) for name, text in pairs if text]


def _under(heading: str, lines: Iterable[str]) -> Facts:
    return [("" if k else heading, line) for k, line in enumerate(lines)]


def _table(fit: Estimate, table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    table, measure = table.copy(), fit.model.family.measure
    table["label"] = fit.model.layout.labels
    thresholds = table.index[table.kind == "threshold"]
    hidden = thresholds[2:-2] if len(thresholds) > _MOST_THRESHOLDS else thresholds[:0]
    table = table.drop(hidden)
    header = ["", "estimate", "std. error", "z" if fit.df is None else "t", "p"]
    header += [measure] if measure else []
    header.append("95% percentile interval" if fit.draws else "95% interval")
    ratios = exponentiated(fit, table.copy()) if measure else table
    rows = []
    for row, ratio in zip(table.itertuples(), ratios.itertuples(), strict=True):
        tested = row.kind not in ("threshold", "nest", "score") and np.isfinite(row.p_value)
        cells = [row.label, number(row.estimate), number(row.std_error)]
        cells += (
            ["" if np.isnan(row.statistic) else f"{row.statistic:.2f}", p_value(row.p_value)]
            if tested
            else ["", ""]
        )
        if not getattr(row, "estimable", True):
            cells += [""] * bool(measure) + ["not estimable"]
        elif not measure:
            cells.append(interval(row.conf_low, row.conf_high))
        elif row.kind == "coefficient" and ratio.measure == measure:
            cells += [number(ratio.estimate, 3), interval(ratio.conf_low, ratio.conf_high, 3)]
        rows.append(cells)
        if len(hidden) and row.Index == hidden[0] - 1:
            rows.append([f"… {len(hidden):,} more thresholds"])
    return header, [cells + [""] * (len(header) - len(cells)) for cells in rows]


def _closing(fit: Estimate, table: pd.DataFrame, statistics: Mapping[str, Any]) -> Facts:
    """How well it fits, and what to beware of."""
    correlated = any(row != column for row, column in fit.model.spec.spread_entries())
    pairs = [
        *_under("Terms", term_notes(fit)),
        *_under("Corrected", correction_notes(fit, table)),
        *(_likelihood_facts(fit, statistics) if np.isfinite(fit.loglik) else []),
        ("Groups", _groups_line(fit, statistics) if "n_groups" in statistics else ""),
        ("Nests", _test_line("nest_lr", "against conditional logit, LR", statistics)),
        *_under("Implied", _implied_lines(fit) if correlated else []),
        ("Computed", f"on {fit.device}, in {fit.iterations} Newton steps"),
        *(("Warning", note) for note in fit.notes),
    ]
    return [(name, text) for name, text in pairs if text]


def correction_notes(fit: Estimate, table: pd.DataFrame) -> Iterator[str]:
    """Which of `tidy`'s p-values and intervals are not the large-sample ones."""
    parameters = fit.model.layout.parameters
    names = np.array(
        [
            variable_label(fit, p.variable) if p.column and p.variable else f"{p.kind}s"
            for p in parameters
        ]
    )
    for method in sorted(set(table.get("method", ())) - {WALD}):
        which = ", ".join(dict.fromkeys(names[table.method == method]))
        yield f"the usual intervals would not hold for some estimates of {which} ({method})"


def _likelihood_facts(fit: Estimate, statistics: Mapping[str, float]) -> Facts:
    likelihood = f"log-likelihood {fit.loglik:.4f}"
    criteria = f"AIC {statistics['aic']:.2f}, BIC {statistics['bic']:.2f}"
    if fit.weighted:
        likelihood, criteria = f"pseudo {likelihood}", f"design-based AIC {statistics['aic']:.2f}"
    if fit.crossed:
        criteria = ""
    elif np.isfinite(statistics["null_loglik"]):
        likelihood += f" (null {statistics['null_loglik']:.4f})"
        criteria += f", McFadden R² {statistics['mcfadden']:.4f}"
    test = _test_line("lr", "LR", statistics) or _test_line("wald", "Wald", statistics)
    size = f"{statistics['n_params']:.0f} parameters"
    return [("Likelihood", f"{likelihood}; {size}"), ("Model test", test), ("Fit", criteria)]


def _test_line(key: str, name: str, statistics: Mapping[str, Any]) -> str:
    parts = ("statistic", "df", "df_denom", "p_value")
    statistic, df, denominator, p = (statistics.get(f"{key}_{part}", np.nan) for part in parts)
    if np.isnan(statistic):
        return ""
    distribution = "χ²" if np.isnan(denominator) else "F"
    line = f"{name} {distribution}({degrees(df, denominator)}) = {statistic:.2f}, {p_phrase(p)}"
    method = statistics.get(f"{key}_method")
    return f"{line} (by the {method} test)" if method else line


def _groups_line(fit: Estimate, statistics: Mapping[str, float]) -> str:
    assert fit.model.latent is not None
    parts = [
        f"{statistics['n_groups']:,.0f}, by {fit.model.latent.points}-point adaptive quadrature"
    ]
    if np.isfinite(statistics["icc"]):
        parts.append(f"intraclass correlation {statistics['icc']:.3f}")
    if "sd_lr_statistic" in statistics:
        test = f"LR {statistics['sd_lr_statistic']:.2f}"
        parts.append(
            f"against no variance, {test}, boundary {p_phrase(statistics['sd_lr_p_value'])}"
        )
    return "; ".join(parts) + ". Slopes are conditional on the group"


def _implied_lines(fit: Estimate) -> Iterator[str]:
    covariance = random_covariance(fit)
    sd = np.sqrt(np.diag(covariance))
    correlations = covariance / np.outer(sd, sd)
    for k, name in enumerate(covariance):
        earlier = [f"r({other}) {r:.2f}" for other, r in correlations[name].iloc[:k].items()]
        yield f"{name}: " + ", ".join([f"sd {number(sd[k])}", *earlier])


def _wrapped(facts: Facts) -> list[str]:
    return [
        line
        for name, text in facts
        for line in textwrap.wrap(
            printable(text),
            _WIDTH,
            initial_indent=f"{name:<13}",
            subsequent_indent=" " * 15,
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]


def as_text(fit: Estimate, statistics: Mapping[str, float]) -> str:
    table = tidy(fit)
    parts = [
        [printable(title(fit))],
        _wrapped(facts(fit)),
        aligned(*_table(fit, table)),
        _wrapped(_closing(fit, table, statistics)),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts)


def as_html(fit: Estimate, statistics: Mapping[str, float]) -> str:
    def line(cells: list[str], tag: str, align: str) -> str:
        sides = zip(["left", *[align] * (len(cells) - 1)], cells, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for side, cell in sides)
        return f"<tr>{''.join(inner)}</tr>"

    def listing(pairs: Facts) -> str:
        return f"<table>{''.join(line(list(pair), 'td', 'left') for pair in pairs)}</table>"

    table = tidy(fit)
    header, rows = _table(fit, table)
    head = line(header, "th", "right")
    lines = "".join(line(row, "td", "right") for row in rows)
    body = f"<h4>{escape(title(fit))}</h4>{listing(facts(fit))}"
    body += f"<table><thead>{head}</thead><tbody>{lines}</tbody></table>"
    body += listing(_closing(fit, table, statistics))
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
