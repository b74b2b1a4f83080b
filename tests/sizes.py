"""How often each test rejects in simulated samples: `python -m tests.sizes` prints the table."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

import jaxord as jo

CUTS = np.array([-1.0, 0.2, 1.2])


def _predictors(rng, rows):
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(-1.5, 1.5, rows),
            "f": rng.choice(["a", "b"], rows),
        }
    )


def _ordinal(rng, fault, rows=500):
    """With a fault, one group's cutpoints are spread out and one slope is curved."""
    data = _predictors(rng, rows)
    latent = (
        0.7 * data.x
        - 0.4 * data.z
        + 0.5 * (data.f == "b")
        + fault * 0.6 * (data.x**2 + data.x * (data.f == "b"))
        + rng.logistic(size=rows)
    )
    cuts = CUTS * (1 + fault * 0.8 * (data.f == "b").to_numpy()[:, None])
    fit = jo.ordinal("y ~ x + z + f", data.assign(y=(latent.to_numpy()[:, None] > cuts).sum(1)))
    return pd.concat([jo.parallel_tests(fit), jo.goodness_of_fit(fit)]).p_value.to_dict()


def _terms(rng, fault):
    """With a fault, the tested term matters."""
    cells = (
        pd.MultiIndex.from_product([range(3), range(3)], names=["x", "f"])
        .to_frame(index=False)
        .sample(900, replace=True, random_state=rng)
    )
    latent = 0.5 * cells.x + fault * 0.7 * (cells.f == 1) + rng.logistic(size=900)
    fit = jo.ordinal("y ~ x + C(f)", cells.assign(y=np.digitize(latent, CUTS)))
    patterns = (
        jo.goodness_of_fit(fit.update("y ~ x + f")).p_value[["pearson", "deviance"]].to_dict()
    )
    return {
        f"term, {test}": jo.term_tests(fit, test).p_value["C(f)"]
        for test in ("likelihood_ratio", "wald")
    } | patterns


def _multinomial(rng, fault):
    """With a fault, two levels are near-perfect substitutes."""
    rows = 10_000 if fault else 1000  # two of these tests have little power
    data = _predictors(rng, rows)
    index = np.c_[
        np.zeros(rows),
        0.8 * data.x + 0.5 * data.z,
        -0.6 * data.x + 1.0 * data.z,
        0.3 * data.x - 0.8 * data.z,
    ]
    y = (index + rng.gumbel(size=(rows, 4))).argmax(1)
    if fault:
        y = (index[:, :2] + rng.gumbel(size=(rows, 2))).argmax(1)
        y = np.where(y == 0, 0, 1 + (4 * index[:, 1:] + rng.gumbel(size=(rows, 3))).argmax(1))
    fit = jo.multinomial("y ~ x + z", data.assign(y=y))
    tests = jo.iia_tests(fit, seed=int(rng.integers(2**31))).xs(1, level="omitted").p_value
    return tests.to_dict() | {
        "hosmer_lemeshow, multinomial": jo.goodness_of_fit(fit).p_value["hosmer_lemeshow"]
    }


def _survey(rng, fault):
    """15 strata of two PSUs, with clustered predictors and errors. A fault makes x nonparallel."""
    psu = np.arange(3000) // 100
    data = pd.DataFrame(
        rng.normal(size=(3000, 9)) + rng.normal(0, 0.5, (30, 9))[psu],
        columns=["x", *(f"v{k}" for k in range(8))],
    )
    latent = 0.5 * data.x + _clustered_logistic(rng, psu)
    y = (
        latent.to_numpy()[:, None] > CUTS * (1 + fault * 0.4 * np.tanh(data.x.to_numpy()[:, None]))
    ).sum(1)
    data = data.assign(y=y, psu=psu, stratum=psu // 2, w=rng.lognormal(0, 0.5, 3000))
    fit = jo.ordinal(
        f"y ~ {' + '.join(data.columns[:9])}",
        data,
        design=jo.SurveyDesign(weights="w", strata="stratum", psu="psu"),
    )
    brant, row = jo.brant(fit).p_value, fit.tidy().iloc[0]
    p_values = {
        "design: brant, 18 constraints on 15 df": brant["omnibus"],
        "design: brant, one term": brant["x"],
        "design: Rao-Scott likelihood ratio": jo.term_tests(fit).p_value["x" if fault else "v0"],
        "design: hosmer_lemeshow": jo.goodness_of_fit(fit).p_value["hosmer_lemeshow"],
    }
    return p_values | {
        "design: 95% interval misses": float(row.conf_low < (0 if fault else 0.5) < row.conf_high)
    }


def _clustered_logistic(rng, cluster):
    """Errors correlated within clusters and still logistic, so that the true slopes are known."""
    normal = np.sqrt(0.05) * rng.normal(size=cluster.max() + 1)[cluster] + np.sqrt(
        0.95
    ) * rng.normal(size=len(cluster))
    return special.logit(special.ndtr(normal))


def _large_ordinal(rng, fault):
    """The two tests of parallel slopes whose size depends on the number of rows."""
    p_values = _ordinal(rng, fault, rows=3000)
    return {f"{test}, 3,000 rows": p_values[test] for test in ("wald", "multinomial")}


SETTINGS = {
    "ordinal": _ordinal,
    "terms": _terms,
    "multinomial": _multinomial,
    "survey": _survey,
    "large ordinal": _large_ordinal,
}


def rejection_rates(setting, fault, runs):
    rng = np.random.default_rng([list(SETTINGS).index(setting), fault])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jo.FitWarning)
        return (pd.DataFrame([SETTINGS[setting](rng, fault) for _ in range(runs)]) < 0.05).mean()


if __name__ == "__main__":
    rates = {
        name: pd.concat([rejection_rates(setting, fault, runs) for setting in SETTINGS])
        for name, fault, runs in [("true null", 0, 2000), ("false null", 1, 300)]
    }
    print(pd.DataFrame(rates).to_markdown(floatfmt=".3f"))
