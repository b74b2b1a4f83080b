"""The phrases that tell a reader which way a model's numbers point."""

from jaxord.estimation.estimate import Estimate


def direction(fit: Estimate, ratios: bool = True) -> str:
    """Such as "odds ratio above 1: towards Poor". With no ratio, it speaks of the coefficient."""
    model = fit.model
    measure = model.family.measure if ratios else None
    high = f"{measure} above 1" if measure else "positive coefficient"
    return f"{high}: {model.spec.direction(model.levels, bool(measure))}"


def title(fit: Estimate) -> str:
    model = fit.model
    name = model.spec.title(all_free=0 < len(model.spec.nonparallel) == len(model.coding.terms()))
    name = model.estimator.title(model.latent.title(name) if model.latent else name)
    return name[0].upper() + name[1:]


def variable_label(fit: Estimate, term: str) -> str:
    """A term's name, or its variable's description if the file had one."""
    if term == fit.summary.outcome:
        return fit.summary.label or term
    coding = fit.model.coding
    own = [one.expression for one in coding.factors if one.expression.label == term]
    variable = coding.variables.get(own[0].variables[0] if own and own[0].is_groups else term)
    return variable.label if variable and variable.label else term
