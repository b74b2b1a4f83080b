"""Save a fit of every model and every kind of errors, with what that release said of each.

Run it with the release to be recorded: `python tests/saved/write.py FOLDER`.
"""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxord as jo


def _inflated(y, cuts, eta, active):
    ordered = jo.links.probit.log_between(cuts[0] - eta, cuts[1] - eta)
    ordered += jo.links.probit.log_cdf(active)
    return jnp.where(y == 0, jnp.logaddexp(ordered, jo.links.probit.log_cdf(-active)), ordered)


FAMILY = jo.Family(
    "zero-inflated ordered probit",
    _inflated,
    {
        "eta": jo.Linear(),
        "cuts": jo.Thresholds(),
        "active": jo.Linear(formula="active", intercept=True, start=lambda shares: [1.0]),
    },
)


def rows():
    rng, row = np.random.RandomState(0), np.arange(600)
    data = pd.DataFrame(rng.normal(size=(600, 3)), columns=["x", "z", "v"])
    data = data.assign(f=rng.choice(["a", "b", "c"], 600), g=row // 15, s=row // 150)
    data = data.assign(n=rng.randint(1, 4, 600), w=rng.uniform(0.5, 2, 600))
    latent = data.x + 0.5 * (data.f == "b") + rng.normal(size=40)[data.g] + rng.logistic(size=600)
    y = np.digitize(latent, [-1, 0.2, 1.5]) * (rng.normal(size=600) < 1.2 + data.v)
    data["y"] = pd.Categorical.from_codes(y, ["none", "mild", "sévère", "grave"], ordered=True)
    data["many"], data["twice"] = latent.round(2), 2 * data.x
    data["gappy"], data["first"] = data.z.mask(row % 50 == 0), (y == 0) & (row < 40)
    replicates = {f"r{k}": data.w * (data.g % 8 != k) * 8 / 7 for k in range(8)}
    return data.assign(**replicates)


def cases():
    rng, case = np.random.RandomState(1), np.arange(400).repeat(3)
    data = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["x", "v"])
    data = data.assign(case=case, person=case // 5, option=list("abc") * 400, z=np.cos(case))
    taste = rng.normal(1, 0.6, (80, 2))[data.person]
    utility = data.x * taste[:, 0] + data.v * taste[:, 1] + rng.gumbel(size=1200)
    return data.assign(y=utility == utility.groupby(case).transform("max"))


def fits():
    data, formula = rows(), "y ~ x + f"

    def ordinal(formula=formula, **options):
        return jo.ordinal(formula, data, **options)

    def choice(**options):
        return jo.choice("y ~ x + v", cases(), case="case", alternative="option", **options)

    design = jo.SurveyDesign(weights="w", strata="s", psu="g")
    jackknife = jo.SurveyDesign(weights="w", replicate_weights="r", method="jk1")
    imputed = [data.assign(x=data.x + data.z * k / 9) for k in range(3)]
    curves = "y ~ bs(x, df=4) + poly(z, 2) + C(s, contr.sum) + scale(v):trend(n) + cr(w, df=3)"
    tastes = {"x": "normal", "v": "lognormal"}
    return {
        "ordinal": ordinal("y ~ x * f + gappy", base={"f": "b"}, subset="n < 3"),
        "transforms": ordinal(curves, offset="v", link="probit"),
        "partial": ordinal(nonparallel=["f"], thresholds="symmetric"),
        "auto": ordinal(nonparallel="auto", link="cloglog"),
        "scale": ordinal(scale="~ z"),
        "aliased": ordinal("y ~ x + twice"),
        "separated": ordinal("y ~ x + first"),
        "many levels": ordinal("many ~ x + f"),
        "firth": ordinal(penalty="firth"),
        "random intercept": ordinal(random_intercept="g"),
        "adjacent": jo.adjacent_category(formula, data, nonparallel=["x"]),
        "continuation": jo.continuation_ratio(formula, data, against="lower"),
        "stereotype": jo.stereotype(formula, data),
        "multinomial": jo.multinomial(formula, data, reference="mild"),
        "family": jo.fit(FAMILY, formula, data, formulas={"active": "~ v"}),
        "conditional": choice(individual="~ z", reference="b"),
        "nested": choice(nests={"one": ["a"], "two": ["b", "c"]}),
        "mixed": choice(random=tastes, correlated=True, panel="person", draws=64, seed=3),
        "counts": ordinal(freq_weights="n"),
        "robust": ordinal(robust=True),
        "cluster": ordinal(cluster="g"),
        "weights": ordinal(sampling_weights="w"),
        "design": ordinal(design=design),
        "replicates": ordinal(design=jackknife),
        "bootstrap": jo.bootstrap(ordinal(cluster="g"), 20, seed=1),
        "parametric": jo.bootstrap(ordinal(), 20, seed=1, parametric=True),
        "pooled": jo.pool([jo.ordinal(formula, one) for one in imputed]),
        "pooled design": jo.pool([jo.ordinal(formula, one, design=design) for one in imputed]),
    }


def new_rows(name):
    return cases().head(6) if name in ("conditional", "nested", "mixed") else rows()[1:3]


def answers(name, fit):
    table = fit.tidy().head(25)
    return {
        "labels": list(fit.params.index[:25]),
        "table": table[["estimate", "std_error", "conf_low", "conf_high"]].to_numpy().tolist(),
        "glance": fit.glance().dropna().to_dict(),
        "predictions": np.ravel(fit.predict(new_rows(name)))[:12].tolist(),
    }


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    recorded = {}
    for name, fit in fits().items():
        fit.save(folder / f"{name}.json")
        recorded[name] = answers(name, fit)
    Path(f"{folder}-answers.json").write_text(json.dumps(recorded))
