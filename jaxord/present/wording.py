"""The phrases that tell a reader which way a model's numbers point."""

from jaxord.estimation.estimate import Estimate


def direction(found: Estimate, ratios: bool = True) -> str:
    """Such as "odds ratio above 1: towards Poor". With no ratio, it speaks of the coefficient."""
    model, spec = found.model, found.model.spec
    measure = model.family.measure if ratios else None
    high = f"{measure} above 1" if measure else "positive coefficient"
    if spec.choice:
        return f"{high}: the alternative is chosen more often"
    if spec.name == "multinomial":
        return f"{high}: towards that level, away from {model.levels[spec.reference]}"
    if spec.custom:
        return f"{high}: as the family's log_prob defines it"
    return f"{high}: towards {model.levels[0 if measure == 'hazard ratio' else -1]}"


def title(found: Estimate) -> str:
    model = found.model
    name = model.family.name
    if model.spec.nonparallel and len(model.spec.nonparallel) == len(model.coding.terms()):
        name = name.replace("partial proportional odds", "generalized ordered logit")
    return name[0].upper() + name[1:] + (", bias-reduced (Firth)" if model.spec.firth else "")


def variable_label(found: Estimate, term: str) -> str:
    """A term's name, or its variable's description if the file had one."""
    if term == found.census.outcome:
        return found.census.label or term
    variable = found.model.coding.variables.get(
        term.removeprefix("C(").removesuffix(")") if term.startswith("C(") else term
    )
    return variable.label if variable and variable.label else term
