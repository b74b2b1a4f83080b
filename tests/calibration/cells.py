"""The grid's cells, and samples whose true probabilities are known in closed form.

The outcome depends on `x` and on the treatment `t`, but not on `z` or on the factor `f`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg, special

import jaxord as jo

FORMULA = "y ~ x + t + z + f"
SLOPE = 0.6
CLUSTERS = {"12 clusters": 12, "60 clusters": 60, "design": 30, "jackknife": 30, "Fay": 30}
MODELS = {
    "logit": (jo.ordinal, {}),
    "probit": (jo.ordinal, {"link": "probit"}),
    "partial": (jo.ordinal, {"nonparallel": ["t"]}),
    "scale": (jo.ordinal, {"scale": "~ z"}),
    "scales": (jo.ordinal, {"scale": "~ z + x + t"}),
    "remote scale": (jo.ordinal, {"scale": "~ I(z + 200)"}),
    "Firth": (jo.ordinal, {"penalty": "firth"}),
    "random intercept": (jo.ordinal, {"random_intercept": "cluster"}),
    "adjacent": (jo.adjacent_category, {}),
    "continuation": (jo.continuation_ratio, {"against": "higher"}),
    "multinomial": (jo.multinomial, {}),
    "stereotype": (jo.stereotype, {}),
}


@dataclass(frozen=True)
class Cell:
    """`traits` may hold: `rare`, a top level at 1%; `gap`, a middle one; `small`, a group of 8%;
    `skewed`, lognormal predictors; `between`, a treatment and a factor given to whole clusters;
    `sandwich`, robust errors for a random intercept.
    """

    model: str
    rows: int
    levels: int
    errors: str = "model"
    traits: str = ""
    then: str = ""

    def __str__(self):
        parts = [self.model, f"{self.rows:,} × {self.levels}", self.errors, self.then, self.traits]
        return ", ".join(filter(None, parts))

    @property
    def effect(self):
        """The treatment's, which shrinks with the sample so that power stays informative."""
        return min(1.2, 14 / np.sqrt(self.rows))

    @property
    def group_sd(self):
        return 0.8 if self.model == "random intercept" else 0.0

    @property
    def shares(self):
        shares = np.linspace(1.4, 0.6, self.levels)
        for trait, level in (("rare", -1), ("gap", self.levels // 2)):
            if trait in self.traits:
                shares[level] = 0.01 * (shares.sum() - shares[level]) / 0.99
        return shares / shares.sum()

    @property
    def scores(self):
        """How far each level's log-odds move with xβ. Two are alike, for the tests of merging."""
        if self.model == "adjacent":
            return np.arange(self.levels) / (self.levels - 1)
        return np.r_[0, 0, np.linspace(0, 1, self.levels - 1)[1:]]

    @property
    def thresholds(self):
        below = self.shares.cumsum()[:-1]
        if self.model == "continuation":
            return special.logit(self.shares[:-1] / (1 - np.r_[0, below[:-1]]))
        return special.ndtri(below) * 1.2 if self.model == "probit" else special.logit(below)

    @property
    def slopes(self):
        """Of `x` and `t`, as the model's own parameters. A multinomial's are these × `scores`."""
        unit = {"probit": 0.6, "adjacent": 1 / (self.levels - 1)}.get(self.model, 1)
        return unit * np.array([SLOPE, self.effect])

    def probabilities(self, data, shift=0.0, fault=False):
        """Rows × levels. A fault spreads the treated, and bends the slope of `x`."""
        x, treated = data.x.to_numpy(), (data.t == "yes").to_numpy()
        index = SLOPE * x + self.effect * (treated - 0.5) + shift
        size = min(1.0, 22 / np.sqrt(self.rows)) * fault
        index = (index + size * np.minimum(x**2 - 1, 3) * 0.7)[:, None]
        if self.model in ("adjacent", "multinomial", "stereotype"):
            ends = np.abs(np.linspace(-1, 1, self.levels))
            logs = np.log(self.shares) + self.scores * index + 3 * size * ends * treated[:, None]
            return special.softmax(logs, axis=1)
        cuts = self.thresholds * np.exp(-1.5 * size * treated[:, None])
        below = (
            special.ndtr(cuts - 0.6 * index)
            if self.model == "probit"
            else special.expit(cuts - index)
        )
        if self.model == "continuation":
            below = 1 - np.cumprod(1 - below, axis=1)
        return np.diff(below, prepend=0, append=1, axis=1)

    def averaged(self, data):
        """The probabilities over the groups' intercepts."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(15 if self.group_sd else 1)
        each = [self.probabilities(data, self.group_sd * node) for node in nodes]
        return np.average(each, axis=0, weights=weights)

    def predictors(self, rng, rows, clusters):
        sizes = rng.lognormal(0, 0.3, clusters)
        cluster = np.r_[
            np.arange(clusters), rng.choice(clusters, rows - clusters, p=sizes / sizes.sum())
        ]
        shared = np.sqrt(0.2) if clusters < rows else 0

        def normal():
            return shared * rng.normal(size=clusters)[cluster] + np.sqrt(
                1 - shared**2
            ) * rng.normal(size=rows)

        x, z, group, treated = normal(), normal(), special.ndtr(normal()), rng.random(rows) < 0.5
        if "skewed" in self.traits:
            x, z = ((np.exp(one) - np.exp(0.5)) / 2 for one in (x, z))
        if "between" in self.traits:
            treated = rng.permutation(clusters)[cluster] < clusters / 2
            group = (rng.permutation(clusters)[cluster] + 0.5) / clusters
        edges = [0.5, 0.92] if "small" in self.traits else [0.4, 0.75]
        group[:3] = group[:3] if "between" in self.traits else [0, 0.6, 1]
        f = pd.Categorical.from_codes(np.digitize(group, edges), ["a", "b", "c"])
        t = pd.Categorical.from_codes(1 * treated, ["no", "yes"])
        columns = {"x": x, "t": t, "z": z, "f": f, "cluster": cluster}
        return pd.DataFrame(columns)

    def draw(self, rng, fault=False):
        """Rows in a cluster are correlated through a copula, which leaves the model true."""
        grouped = self.errors in CLUSTERS
        data = self.predictors(rng, self.rows, CLUSTERS.get(self.errors, self.rows))
        common = rng.normal(size=data.cluster.max() + 1)[data.cluster]
        share = 0.08 if grouped and not self.group_sd else 0
        uniform = special.ndtr(
            np.sqrt(share) * common + np.sqrt(1 - share) * rng.normal(size=self.rows)
        )
        p = self.probabilities(data, self.group_sd * common, fault)
        data["y"] = 1 + (uniform[:, None] > p.cumsum(1)[:, :-1]).sum(1)
        spread = 1.0 if self.errors == "weights" else 0.6
        data["w"] = rng.lognormal(0, spread, self.rows) * np.where(
            grouped & (data.f == "b"), 0.4, 1
        )
        data["stratum"], data["intercept"] = data.cluster // 2, self.group_sd * common
        return _with_replicates(data, self.errors)

    @property
    def options(self):
        """The kind of errors, as options of a fit."""
        if self.group_sd:
            return {"robust": "sandwich" in self.traits}
        design = {
            "design": {"strata": "stratum", "psu": "cluster"},
            "jackknife": {
                "replicate_weights": "r",
                "method": "jkn",
                "replicate_scales": [0.5] * 30,
            },
            "Fay": {"replicate_weights": "r", "method": "fay", "rho": 0.5},
        }
        if self.errors in design:
            return {"design": jo.SurveyDesign(weights="w", **design[self.errors])}
        plain = {"model": {}, "robust": {"robust": True}, "weights": {"sampling_weights": "w"}}
        return plain.get(self.errors, {"cluster": "cluster"})

    def fit(self, data, formula=FORMULA, **more):
        model, own = MODELS[self.model]
        levels = list(range(1, self.levels + 1))
        return model(formula, data, levels=levels, **own, **self.options, **more)


@cache
def population(cell):
    return cell.predictors(
        np.random.default_rng(0), 200_000, 200_000 if "between" not in cell.traits else 20_000
    )


def _with_replicates(data, errors):
    sign = np.where(data.cluster % 2, 1, -1)[:, None]
    if errors == "jackknife":
        own = data.stratum.to_numpy()[:, None] == np.arange(30) // 2
        factors = 1 + own * sign * np.where(np.arange(30) % 2, -1, 1)
    elif errors == "Fay":
        factors = 1 + 0.5 * sign * linalg.hadamard(16)[1:][data.stratum]
    else:
        return data
    return pd.concat([data, pd.DataFrame(factors * data[["w"]].to_numpy()).add_prefix("r")], axis=1)


CELLS = [
    Cell("logit", 60, 3),
    Cell("logit", 60, 5, traits="small"),
    Cell("logit", 60, 8, traits="skewed"),
    Cell("logit", 150, 7),
    Cell("logit", 150, 4, traits="gap small"),
    Cell("logit", 150, 5, traits="rare skewed"),
    Cell("logit", 600, 4),
    Cell("logit", 600, 6, traits="rare small skewed"),
    Cell("logit", 600, 5, traits="gap"),
    Cell("logit", 5000, 5),
    Cell("logit", 5000, 8, traits="gap small skewed"),
    Cell("logit", 60, 3, "robust", "small"),
    Cell("logit", 150, 5, "robust", "skewed"),
    Cell("logit", 600, 4, "robust", "rare small"),
    Cell("logit", 150, 3, "12 clusters"),
    Cell("logit", 600, 4, "12 clusters", "between"),
    Cell("logit", 600, 6, "12 clusters", "small skewed"),
    Cell("logit", 5000, 4, "12 clusters", "rare"),
    Cell("logit", 150, 4, "60 clusters", "small"),
    Cell("logit", 600, 5, "60 clusters", "between small"),
    Cell("logit", 5000, 3, "60 clusters", "skewed"),
    Cell("logit", 60, 3, "weights"),
    Cell("logit", 150, 4, "weights", "skewed"),
    Cell("logit", 600, 4, "weights", "small"),
    Cell("logit", 5000, 5, "weights", "rare small"),
    Cell("logit", 150, 3, "design"),
    Cell("logit", 600, 5, "design", "small skewed"),
    Cell("logit", 5000, 5, "design"),
    Cell("logit", 5000, 7, "design", "rare small"),
    Cell("logit", 600, 4, "jackknife", "small"),
    Cell("logit", 5000, 4, "jackknife"),
    Cell("logit", 600, 5, "Fay", "gap skewed"),
    Cell("logit", 60, 3, then="imputations"),
    Cell("logit", 600, 5, traits="rare small", then="imputations"),
    Cell("logit", 600, 4, "design", "small", "imputations"),
    Cell("multinomial", 150, 4, then="imputations"),
    Cell("logit", 60, 4, traits="small", then="bootstrap"),
    Cell("logit", 150, 5, traits="rare skewed", then="bootstrap"),
    Cell("logit", 600, 3, "12 clusters", then="bootstrap"),
    Cell("logit", 600, 4, "design", "small", "bootstrap"),
    Cell("logit", 600, 4, "weights", then="bootstrap"),
    Cell("probit", 150, 5, traits="small skewed"),
    Cell("partial", 150, 5, traits="small"),
    Cell("partial", 600, 4, "design", "gap"),
    Cell("scale", 60, 4),
    Cell("scale", 150, 7, traits="skewed"),
    Cell("scales", 150, 4),
    Cell("scale", 600, 4, "design"),
    Cell("remote scale", 400, 4),
    Cell("Firth", 60, 4, traits="small"),
    Cell("adjacent", 60, 5),
    Cell("adjacent", 600, 6, "weights", "rare"),
    Cell("continuation", 150, 6, traits="small skewed"),
    Cell("continuation", 600, 4, "60 clusters", "rare"),
    Cell("multinomial", 60, 3),
    Cell("multinomial", 150, 6, traits="small"),
    Cell("multinomial", 600, 5, traits="rare skewed"),
    Cell("multinomial", 600, 4, "12 clusters"),
    Cell("multinomial", 5000, 5, "design", "rare small"),
    Cell("stereotype", 150, 5),
    Cell("stereotype", 600, 5, "weights", "small"),
    Cell("random intercept", 150, 4, "12 clusters", "between"),
    Cell("random intercept", 150, 3, "60 clusters"),
    Cell("random intercept", 150, 3, "12 clusters", "between sandwich"),
]
