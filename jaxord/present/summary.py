"""The summary of a fit: enough for a reader to catch a wrong coding at a glance."""

import textwrap
from collections.abc import Iterator, Mapping
from html import escape

import numpy as np

from jaxord.estimation.estimate import Estimate
from jaxord.inference.choices import random_covariance
from jaxord.inference.coefficients import exponentiated, tidy
from jaxord.present.text import aligned, interval, number, p_value, printable
from jaxord.present.wording import direction, title

_WIDTH = 100
_MOST_LISTED = 12
_MOST_THRESHOLDS = 20
Facts = list[tuple[str, str]]


def _outcome(found: Estimate) -> str:
    census, levels = found.census, found.model.levels
    shown = [
        f"{level} ({count:,})"
        for level, count in zip(levels[:_MOST_LISTED], census.counts, strict=False)
    ]
    if len(levels) > _MOST_LISTED:
        shown = [*shown[:3], f"… {len(levels):,} levels …", f"{levels[-1]} ({census.counts[-1]:,})"]
    text = f"{census.outcome}{f' ({census.label})' * bool(census.label)}: " + (
        " < " if found.model.family.ordered else ", "
    ).join(shown)
    if found.model.spec.name in ("multinomial", "choice"):
        text += f"; reference {levels[found.model.spec.reference]}"
    if empty := census.empty_levels:
        text += f". Left out, with no rows: {', '.join(map(str, empty[:_MOST_LISTED]))}"
    return text


def predictor_lines(found: Estimate) -> Iterator[str]:
    coding = found.model.coding
    for name in coding.predictors():
        variable = coding.variables[name]
        own = [factor for factor in coding.factors if factor.expression.variables == (name,)]
        factor = next((one for one in own if one.levels is not None), None)
        if factor is not None and factor.levels is not None:
            coded = "own contrasts" if factor.contrasts else f"base {factor.levels[factor.base]}"
            text = f"factor, {len(factor.levels)} levels, {coded}"
        elif variable.levels is not None:
            text = f"scored in the order {', '.join(map(str, variable.levels[:_MOST_LISTED]))}"
        else:
            text = f"numeric, {variable.low:.6g} to {variable.high:.6g}"
            if 3 <= len(variable.codes) <= 10 and any(one.expression.is_column for one in own):
                text += (
                    f"; its {len(variable.codes)} whole values are fitted as a line: write "
                    f"C({name}) for a factor"
                )
        yield f"{name}{f' ({variable.label})' * bool(variable.label)}: {text}"
    if coding.offset is not None:
        yield f"{coding.columns[coding.offset].name}: offset"


def rows_line(found: Estimate) -> str:
    census = found.census
    parts = [f"{census.used:,} of {census.rows:,} used"]
    if census.nobs != census.used or census.units != "rows":
        parts[0] += (
            f", as {census.nobs:,} {'observations' if census.units == 'rows' else census.units}"
        )
    parts += [f"{census.outside:,} outside the subset"] * bool(census.outside)
    parts += [f"{census.weightless:,} with zero weight"] * bool(census.weightless)
    if census.missing:
        parts.append(
            "missing " + ", ".join(f"{name} {count:,}" for name, count in census.missing.items())
        )
        parts[-1] += " (their whole cases are dropped)" * (census.units == "cases")
    return "; ".join(parts)


def errors_line(found: Estimate) -> str:
    total = found.census.weighted_total
    df = f", {found.df:,.0f} df" if found.df is not None and not found.pooling else ""
    return f"{found.errors}{df}" + ("" if total is None else f"; weighted total {total:,.0f}")


def facts(found: Estimate) -> Facts:
    model, spec = found.model, found.model.spec
    facts = [
        ("Formula", model.formula),
        ("Equation", model.family.equation),
        ("Outcome", _outcome(found)),
    ]
    facts.append(("Direction", direction(found)))
    facts += [("" if k else "Predictors", line) for k, line in enumerate(predictor_lines(found))]
    facts.append(("Nonparallel", ", ".join(spec.nonparallel)))
    facts += [("" if k else "Chosen by", f"{k + 1}. {step}") for k, step in enumerate(found.steps)]
    facts.append(("Thresholds", spec.thresholds * (spec.thresholds != "flexible")))
    if spec.choice and spec.choice.random:
        terms = ", ".join(f"{one.name} {one.distribution}" for one in spec.choice.random)
        facts.append(
            (
                "Random",
                f"{terms}; {spec.choice.draws:,} Sobol draws per "
                f"{spec.choice.panel or spec.choice.case}",
            )
        )
    if spec.choice and spec.choice.nests:
        facts.append(
            (
                "Nests",
                "; ".join(
                    f"{name}: {', '.join(str(model.levels[k]) for k in at)}"
                    for name, at in spec.choice.nests
                ),
            )
        )
    facts += [("Rows", rows_line(found)), ("Std. errors", errors_line(found))]
    return [(name, text) for name, text in facts if text]


def _table(found: Estimate) -> tuple[list[str], list[list[str]]]:
    table, measure = tidy(found), found.model.family.measure
    table["label"] = found.model.layout.labels
    thresholds = table.index[table.kind == "threshold"]
    hidden = thresholds[2:-2] if len(thresholds) > _MOST_THRESHOLDS else thresholds[:0]
    table = table.drop(hidden)
    ratios = exponentiated(found, table.copy(), table.kind == "coefficient") if measure else table
    kind = "percentile " if found.draws else ""
    header = [
        "",
        "estimate",
        "std. error",
        "z" if found.df is None else "t",
        "p",
        *[measure] * bool(measure),
        f"95% {kind}interval",
    ]
    rows = []
    for row, ratio in zip(table.itertuples(), ratios.itertuples(), strict=True):
        tested = row.kind not in ("threshold", "nest", "score")
        cells = [row.label, number(row.estimate), number(row.std_error)]
        cells += (
            [
                number(row.statistic, 2)
                if abs(row.statistic) >= 0.1
                else f"{row.statistic:.2f}".replace("nan", ""),
                p_value(row.p_value),
            ]
            if tested
            else ["", ""]
        )
        if not measure:
            cells.append(interval(row.conf_low, row.conf_high))
        elif row.kind == "coefficient":
            cells += [number(ratio.estimate, 3), interval(ratio.conf_low, ratio.conf_high, 3)]
        rows.append(cells + [""] * (len(header) - len(cells)))
        if len(hidden) and row.Index == hidden[0] - 1:
            rows.append([f"… {len(hidden):,} more thresholds", *[""] * (len(header) - 1)])
    return [str(name) for name in header], rows


def _test_text(name: str, statistics: Mapping[str, float]) -> str:
    statistic, df, p = (
        statistics.get(f"{name}_{part}", np.nan) for part in ("statistic", "df", "p_value")
    )
    if np.isnan(statistic):
        return ""
    shape = (
        f"F({df:.4g}, {statistics['wald_df_denom']:.4g})"
        if "wald_df_denom" in statistics
        else f"χ²({df:.0f})"
    )
    return (
        f"{'LR' if name == 'lr' else 'Wald'} {shape} = {statistic:.2f}, p "
        f"{'' if p < 0.001 else '= '}{p_value(p)}"
    )


def _closing(found: Estimate, statistics: Mapping[str, float]) -> Facts:
    facts, weighted = [], found.weighted
    if np.isfinite(found.loglik):
        null = (
            f" (null {statistics['null_loglik']:.4f})"
            if np.isfinite(statistics["null_loglik"])
            else ""
        )
        criteria = (
            f"design-based AIC {statistics['aic']:.2f}"
            if weighted
            else f"AIC {statistics['aic']:.2f}, BIC {statistics['bic']:.2f}"
        )
        facts += [
            (
                "Likelihood",
                f"{'pseudo ' * weighted}log-likelihood {found.loglik:.4f}{null}; "
                f"{statistics['n_params']:.0f} parameters",
            ),
            ("Model test", _test_text("lr", statistics) or _test_text("wald", statistics)),
            ("Fit", criteria + f", McFadden R² {statistics['mcfadden']:.4f}" * bool(null)),
        ]
    if "n_groups" in statistics:
        text = (
            f"{statistics['n_groups']:,.0f}, by {found.model.spec.points}-point adaptive quadrature"
        )
        text += (
            f"; intraclass correlation {statistics['icc']:.3f}"
            if np.isfinite(statistics["icc"])
            else ""
        )
        if "sd_lr_statistic" in statistics:
            text += (
                f"; against no variance, LR {statistics['sd_lr_statistic']:.2f}, boundary p "
                f"{p_value(statistics['sd_lr_p_value'])}"
            )
        facts.append(("Groups", text + ". Slopes are conditional on the group"))
    if "nest_lr_statistic" in statistics:
        facts.append(
            (
                "Nests",
                f"against conditional logit, statistic {statistics['nest_lr_statistic']:.2f}, p "
                f"{p_value(statistics['nest_lr_p_value'])}",
            )
        )
    if found.model.spec.choice and found.model.spec.choice.correlated:
        covariance = random_covariance(found)
        sd = np.sqrt(np.diag(covariance))
        for k, name in enumerate(covariance):
            others = "".join(
                f", r({other}) {covariance.iloc[k, j] / (sd[k] * sd[j]):.2f}"
                for j, other in enumerate(covariance.index[:k])
            )
            facts.append(("" if k else "Implied", f"{name}: sd {number(sd[k])}{others}"))
    facts.append(("Computed", f"on {found.device}, in {found.iterations} Newton steps"))
    return [(name, text) for name, text in facts if text] + [
        ("Warning", note) for note in found.notes
    ]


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


def as_text(found: Estimate, statistics: Mapping[str, float]) -> str:
    parts = [
        [printable(title(found))],
        _wrapped(facts(found)),
        aligned(*_table(found)),
        _wrapped(_closing(found, statistics)),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts)


def as_html(found: Estimate, statistics: Mapping[str, float]) -> str:
    def line(cells: list[str], tag: str, align: str) -> str:
        aligns = ["left", *[align] * (len(cells) - 1)]
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{a}">{escape(c)}</{tag}>'
                for a, c in zip(aligns, cells, strict=True)
            )
            + "</tr>"
        )

    def listing(pairs: Facts) -> str:
        return f"<table>{''.join(line(list(pair), 'td', 'left') for pair in pairs)}</table>"

    header, rows = _table(found)
    head, lines = line(header, "th", "right"), "".join(line(row, "td", "right") for row in rows)
    body = f"<h4>{escape(title(found))}</h4>{listing(facts(found))}"
    body += f"<table><thead>{head}</thead><tbody>{lines}</tbody></table>"
    body += listing(_closing(found, statistics))
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
