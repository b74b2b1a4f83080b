"""A fit in words: its equation, and a sentence for each parameter. None claims a cause."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxord.estimation.estimability import NOT_ESTIMABLE
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.estimation.parameters import Parameter
from jaxord.inference.coefficients import ratio_sign, reported, tidy
from jaxord.present.meaning import conditions
from jaxord.present.text import interval, number, printable
from jaxord.present.wording import title, variable_label

_MOST_THRESHOLDS = 20


class Explanation(str):
    """Text that shows as it reads."""

    def __repr__(self) -> str:
        return str(self)


def explain(fit: Fitted, conf_level: float = 0.95) -> Explanation:
    """The fitted equation, then a sentence for each effect and intercept in the model's terms."""
    found = fit.estimate
    lines = [f"{title(found)}: {found.model.family.equation}", *equations(found), ""]
    lines += [f"- {sentence}" for sentence in sentences(found, conf_level)]
    lines += ["", "These are associations in these data; they need not be causes."]
    return Explanation("\n".join(map(printable, lines)))


def equations(found: Estimate) -> Iterator[str]:
    """Each linear predictor with its estimates, and then the thresholds or scores."""
    coding = found.model.coding
    pairs = list(
        zip(found.model.layout.parameters, reported(found.params, found.diverging), strict=True)
    )
    linear = ("coefficient", "intercept", "scale")
    terms = [(p, value) for p, value in pairs if p.kind in linear and p.slot != "alpha"]
    sides = dict.fromkeys((_side(p), p.level) for p, _ in terms)
    for side, level in sides:
        if level is None and any(other == side and one is not None for other, one in sides):
            continue  # shared slopes are written into each level's equation
        own = [(p, value) for p, value in terms if _side(p) == side and p.level in (None, level)]
        parts = [_signed(value, p.term) for p, value in own]
        if coding.offset is not None and side == "xβ":
            parts.append(f"+ {coding.columns[coding.offset].name}")
        name = f"α + {side}" if any(p.kind == "intercept" for p, _ in own) else side
        name += "" if level is None else f" for {level}"
        yield f"{name} = {' '.join(parts).removeprefix('+ ')}"
    for slot, symbol in (("cuts", "θ"), ("alpha", "α"), ("scores", "φ")):
        values = [
            f"{value:.4g} ({p.level})" for p, value in pairs if (p.slot, p.column) == (slot, 0)
        ]
        if values:
            more = ", …" if len(values) > _MOST_THRESHOLDS else ""
            yield f"{symbol} = {', '.join(values[:_MOST_THRESHOLDS])}{more}"


def _signed(value: float, term: str) -> str:
    text = f"{'−' if value < 0 else '+'} {abs(value):.4g}".replace("nan", "?")
    return text if term == "Intercept" else f"{text}·{term}"


def _side(parameter: Parameter) -> str:
    own = parameter.label.startswith(f"{parameter.slot}: ")
    return "zγ" if parameter.kind == "scale" else parameter.slot if own else "xβ"


def sentences(found: Estimate, conf_level: float = 0.95) -> Iterator[str]:
    many = len(found.model.levels) > _MOST_THRESHOLDS
    for parameter, row in zip(
        found.model.layout.parameters, tidy(found, conf_level=conf_level).itertuples(), strict=True
    ):
        if many and parameter.kind == "threshold":
            continue
        if np.isnan(row.estimate):
            yield f"{parameter.label} has no estimate: the data are separated, and any value fits."
        elif np.isinf(row.estimate):
            yield (
                f"{parameter.label} has no finite estimate: the data are separated in its "
                "direction."
            )
        elif not getattr(row, "estimable", True):
            yield f"{parameter.label} {NOT_ESTIMABLE}."
        elif found.model.spec.custom or parameter.kind in ("score", "nest", "sd"):
            yield _other(found, parameter, _figure(row, conf_level, None))
        elif parameter.term == "Intercept" or parameter.kind == "threshold":
            yield _intercept(found, parameter, row, conf_level)
        else:
            yield _slope(found, parameter, row, conf_level)


def _figure(row: Any, conf_level: float, sign: int | None) -> str:
    """The estimate and its interval, as exp(sign × β) if there is a sign."""
    values = np.array([row.estimate, row.conf_low, row.conf_high])
    with np.errstate(over="ignore"):
        value, *ends = values if sign is None else np.exp(sign * values)
    digits = 3 if not abs(ends[1] - ends[0]) < 0.005 else 5
    bounds = interval(min(ends), max(ends), digits)
    return number(value, digits) + (f" ({100 * conf_level:g}% interval {bounds})" if bounds else "")


def _event(found: Estimate, parameter: Parameter) -> str:
    """The comparison of levels that a positive coefficient favours."""
    spec, levels, outcome = found.model.spec, found.model.levels, found.census.outcome
    if spec.choice:
        return (
            f"choosing {parameter.level} rather than {levels[spec.reference]}"
            if parameter.level is not None
            else "choosing an alternative rather than any given other"
        )
    if spec.name in ("multinomial", "stereotype"):
        return (
            f"{outcome} being {levels[-1] if parameter.level is None else parameter.level} rather "
            f"than {levels[spec.reference]}"
        )
    if parameter.level is None and len(levels) > 2:
        how = {
            "": "above any given level rather than at or below it"
            if spec.name == "ordinal"
            else "at the higher of any two adjacent levels",
            "lower": "at any given level rather than below it",
            "higher": "beyond any given level, once that is reached, rather than at it",
        }
        return f"{outcome} being {how[spec.against]} (towards {levels[-1]})"
    low, high = levels[parameter.equation], levels[parameter.equation + 1]
    how = {
        "": f"above {low} rather than {low} or below"
        if spec.name == "ordinal"
        else f"{high} rather than the adjacent {low}",
        "lower": f"{high} rather than below it",
        "higher": f"beyond {low} rather than at it, once {low} is reached",
    }
    return f"{outcome} being {how[spec.against]}"


def _change(found: Estimate, parameter: Parameter) -> str | None:
    """The comparison of predictors that a coefficient stands for, if it stands for one alone."""
    coding = found.model.coding
    column = coding.columns[parameter.column]
    if (where := conditions(coding, parameter.column)) is None:
        return None
    factor = coding.factors[column.parts[0][0]]
    name = variable_label(found, column.term)
    if factor.levels is None:
        text = (
            f"for each step up in {factor.expression.variables[0]}"
            if column.term.startswith("trend(")
            else f"for each unit more of {name}"
        )
    else:
        level = [one for k, one in enumerate(factor.levels) if k != factor.base][column.parts[0][1]]
        text = f"for {name} = {level} compared with {factor.levels[factor.base]}"
    return text + (f", where {' and '.join(where)}" if where else "")


def _slope(found: Estimate, parameter: Parameter, row: Any, conf_level: float) -> str:
    model, change = found.model, _change(found, parameter)
    if change is None:
        return (
            f"{parameter.label} is {_figure(row, conf_level, None)}. It is part of an "
            "interaction, a curve or a contrast, and has no meaning alone: see jo.effects or "
            "jo.predictions."
        )
    held = (
        ", with the other predictors the same" if len(model.coding.predictors()) > 1 else ""
    ) + (", within one group" if model.spec.points else "")
    start = f"{change[0].upper()}{change[1:]}{held}"
    event = _event(found, parameter)
    measure = model.family.measure
    if parameter.kind == "scale":
        return (
            f"{start}, the spread of the latent outcome is multiplied by "
            f"{_figure(row, conf_level, 1)}."
        )
    if model.spec.choice and measure is None:
        random = next(
            (
                one.distribution
                for one in model.spec.choice.random
                if one.column == parameter.column
            ),
            None,
        )
        what = {
            None: "changes by",
            "lognormal": "changes by an amount whose logarithm averages",
        }.get(random, "changes on average by")
        return (
            f"{start}, the utility of "
            f"{'an alternative' if parameter.level is None else parameter.level} {what} "
            f"{_figure(row, conf_level, None)}."
        )
    if measure is None:
        return (
            f"{start}, the latent index for {event} changes by {_figure(row, conf_level, None)} "
            f"on the {model.spec.link} scale."
        )
    figure = _figure(row, conf_level, ratio_sign(found))
    if measure == "hazard ratio":
        at = (
            "any given level"
            if parameter.level is None
            else f"{model.levels[parameter.equation]}{' or below' * (model.spec.name == 'ordinal')}"
        )
        return (
            f"{start}, the hazard of {found.census.outcome} stopping at {at} is multiplied by "
            f"{figure}; above 1 is towards {model.levels[0]}."
        )
    if measure == "relative risk ratio":
        return f"{start}, the relative risk of {event} is multiplied by {figure}."
    return (
        f"{start}, the "
        f"{'cumulative ' * (model.spec.name == 'ordinal' and len(model.levels) > 2)}odds of "
        f"{event} are multiplied by {figure}."
    )


def _intercept(found: Estimate, parameter: Parameter, row: Any, conf_level: float) -> str:
    spec, event = found.model.spec, _event(found, parameter)
    start = (
        "Where every numeric term is 0 and every factor is at its base"
        if found.model.coding.predictors()
        else "Overall"
    )
    start += ", in a group whose intercept is zero" if spec.points else ""
    if spec.choice and not spec.choice.is_conditional:
        return (
            f"{start}, the utility of {parameter.level} exceeds that of "
            f"{found.model.levels[spec.reference]} by {_figure(row, conf_level, None)}."
        )
    if spec.link != "logit":
        return (
            f"{start}, the threshold for {event} lies at {_figure(row, conf_level, None)} on the "
            f"{spec.link} scale."
        )
    if spec.name in ("multinomial", "stereotype"):
        return f"{start}, the relative risk of {event} is {_figure(row, conf_level, 1)}."
    return f"{start}, the odds of {event} are {_figure(row, conf_level, 1 if spec.choice else -1)}."


def _other(found: Estimate, parameter: Parameter, figure: str) -> str:
    levels = found.model.levels
    if found.model.spec.custom:
        return (
            f"{parameter.label} is {figure}, with the meaning that the family's log_prob gives it."
        )
    if parameter.kind == "score":
        return (
            f"The predictors place {parameter.level} at {figure}, on a scale from 0 for "
            f"{levels[0]} to 1 for {levels[-1]}."
        )
    if parameter.kind == "nest":
        return (
            f"{parameter.label} is {figure}: at 1 the nest's alternatives are independent, and "
            "nearer 0 they are closer substitutes."
        )
    if found.model.spec.points:
        return f"The groups' intercepts have a standard deviation of {figure}."
    return (
        f"{parameter.label} is {figure}: it describes how much that coefficient varies between "
        "people."
    )
