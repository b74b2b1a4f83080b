"""The grid's cells for choice models. Utility depends on `x` and `price`, but not on `z`."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import jaxord as jo
from tests.calibration.outputs import misses, rejects

TRUTH = {"x": 0.8, "price": -0.5, "z": 0.0}
OPTIONS = {
    "conditional": {},
    "nested": {"nests": {"one": ["a", "b"], "two": ["c"]}},
    "mixed": {"random": {"z": "normal"}, "panel": "person", "draws": 64},
}


@dataclass(frozen=True)
class ChoiceCell:
    """The truth is conditional logit, so a nest's parameter is 1 and a spread is 0."""

    model: str
    cases: int
    people: int
    errors: str = "model"

    def __str__(self):
        return f"{self.model} logit, {self.cases:,} cases of {self.people} people, {self.errors}"

    def records(self, rng, fault):
        records = []
        with suppress(jo.DataError, jo.ConvergenceError):
            for some in self._faulty(rng) if fault else self._records(rng):
                records += some
        return records

    def _faulty(self, rng):
        """Two alternatives share their noise, which breaks IIA."""
        if self.model == "conditional":
            tests = jo.iia_tests(self._fit(rng, shared=True)[0], seed=1)
            yield rejects("iia_tests", tests.xs("b", level="omitted").p_value, "power")

    def _fit(self, rng, shared=False):
        case = np.arange(self.cases).repeat(3)
        data = pd.DataFrame(rng.normal(size=(len(case), 3)), columns=list(TRUTH))
        utility = (data @ pd.Series(TRUTH)).to_numpy().reshape(-1, 3)
        noise = rng.gumbel(size=utility.shape)
        best = (utility + (2 * noise[:, [0, 0, 2]] if shared else noise)).argmax(1)
        data = data.assign(case=case, person=case % self.people, option=list("abc") * self.cases)
        data["y"] = (best[:, None] == np.arange(3)).ravel()
        errors = {"cluster": "person"} if self.errors == "clusters" else {}
        fit = jo.choice(
            "y ~ x + price + z",
            data,
            case="case",
            alternative="option",
            **OPTIONS[self.model],
            **errors,
        )
        return fit, data, utility

    def _records(self, rng):
        fit, data, utility = self._fit(rng)
        errors = self.errors == "clusters"
        table = fit.tidy().set_axis(fit.params.index)
        truth = [TRUTH.get(row.Index, float(row.kind == "nest")) for row in table.itertuples()]
        yield misses("tidy", table, truth, table.index)
        yield rejects("tidy", table.p_value[table.index.isin(["z", "sd(z)"])])
        tests = jo.term_tests(fit).p_value
        yield rejects("term_tests, likelihood_ratio", tests[["z"]])
        yield rejects("term_tests, likelihood_ratio", tests[["x"]], "power")
        worth = jo.willingness_to_pay(fit, "price", ["x", "z"])
        yield misses("willingness_to_pay", worth, [1.6, 0], worth.index)
        p = special.softmax(utility, axis=1)
        shares = np.full(3, 1 / 3) if errors else p.mean(0)
        yield misses("shares", jo.shares(fit), shares, list("abc"))
        if self.model == "nested":
            yield rejects("nest test", {"lambda": fit.glance().nest_lr_p_value})
        if self.model == "conditional" and not errors:
            own = -0.5 * data.price.to_numpy().reshape(-1, 3) * p * (1 - p)
            table = jo.elasticities(fit, "price").query("changed == level")
            yield misses("elasticities", table, own.sum(0) / p.sum(0), table.level)
        if self.model == "conditional":
            yield rejects("iia_tests", jo.iia_tests(fit, seed=1).xs("b", level="omitted").p_value)


CHOICE_CELLS = [
    ChoiceCell("conditional", 60, 60),
    ChoiceCell("conditional", 600, 600),
    ChoiceCell("conditional", 600, 12, "clusters"),
    ChoiceCell("nested", 150, 150),
    ChoiceCell("mixed", 600, 60),
]
