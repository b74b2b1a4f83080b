"""Every model of rows, for the suites that all must pass. A new model adds one entry."""

from functools import partial

import jax.numpy as jnp

import jaxord as jo


def zero_inflated_log_prob(y, cuts, eta, active):
    probit = jo.links.probit
    ordered = probit.log_between(cuts[0] - eta, cuts[1] - eta) + probit.log_cdf(active)
    return jnp.where(y == 0, jnp.logaddexp(ordered, probit.log_cdf(-active)), ordered)


ZERO_INFLATED = jo.Family(
    "zero-inflated ordered probit",
    zero_inflated_log_prob,
    {
        "eta": jo.Linear(),
        "cuts": jo.Thresholds(),
        "active": jo.Linear(formula="active", intercept=True, start=lambda shares: [1.0]),
    },
)

MODELS = {
    "logit": jo.ordinal,
    **{link: partial(jo.ordinal, link=link) for link in ("probit", "cloglog", "loglog", "cauchit")},
    "partial": partial(jo.ordinal, nonparallel=["f"]),
    "scale": partial(jo.ordinal, scale="~ z"),
    "equidistant": partial(jo.ordinal, thresholds="equidistant", nonparallel=["f"]),
    "symmetric": partial(jo.ordinal, thresholds="symmetric"),
    "adjacent": jo.adjacent_category,
    "adjacent_free": partial(jo.adjacent_category, nonparallel=True),
    "lower": partial(jo.continuation_ratio, against="lower", nonparallel=["x"]),
    "higher": partial(jo.continuation_ratio, against="higher", link="cloglog"),
    "stereotype": jo.stereotype,
    "multinomial": partial(jo.multinomial, reference=2),
    "custom": partial(jo.fit, ZERO_INFLATED, formulas={"active": "~ v"}),
}
