"""The cumulative model: P(Y ≤ k) = F((θk − xβ) / exp(zγ))."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.families.links import Link
from jaxord.families.protocol import Bound, Family, Linear, Parameters, Thresholds


def log_prob(
    link: Link, y: Array, cuts: tuple[Array, Array], eta: Array, scale: Array | None = None
) -> Array:
    lower, upper = cuts
    precision = 1 if scale is None else jnp.exp(-scale)
    return link.log_between((lower - eta) * precision, (upper - eta) * precision)


def _start(link: Link, shares: np.ndarray) -> np.ndarray:
    return link.quantile(np.cumsum(shares)[:-1])


def cumulative(link: Link, nonparallel: tuple[str, ...], structure: str, scaled: bool) -> Family:
    parameters: dict[str, Parameters] = {
        "eta": Linear(without=nonparallel, subtracted_from="cuts"),
        "cuts": Thresholds(terms=nonparallel, structure=structure, start=Bound(_start, link)),
    }
    inside = "θk − xβk" if nonparallel else "θk − xβ"
    if scaled:
        parameters["scale"] = Linear(formula="scale", kind="scale")
        inside = f"({inside}) / exp(zγ)"
    name = f"cumulative {link.name}"
    if scaled:
        name = f"heterogeneous choice ({name})"
    elif link.name == "logit":
        name = f"{'partial ' if nonparallel else ''}proportional odds ({name})"
    measure = None if scaled else {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(link.name)
    equation = f"{link.name} P(Y ≤ k) = {inside}"
    return Family(name, Bound(log_prob, link), parameters, equation=equation, measure=measure)
