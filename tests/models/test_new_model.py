"""A model needs only its own file and an entry in the table, to have everything else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jaxord as jo

OWN_FILE = """
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp

from jaxord.models.base.family import Bound, Family, Linear
from jaxord.models.base.spec import Spec


def log_prob(setting, y, eta):
    trials, slope = setting
    logs = jnp.arange(trials + 1) * slope * eta
    return logs[y] - jnp.log(jnp.exp(logs).sum())


@dataclass(frozen=True)
class Geometric(Spec):
    steepness: float = 1.0

    name = "geometric"

    @cached_property
    def family(self):
        setting = self.levels - 1, self.steepness
        parameters = {"eta": Linear(intercept=True)}
        return Family("truncated geometric", Bound(log_prob, setting), parameters)
"""
ENTRY = """
from jaxord.models.geometric import Geometric

__all__.append("geometric")


@front_door(Geometric)
def geometric(formula: str, data: Any, *, steepness: float = 1.0, **options: Unpack[Options]):
    return fitted(Call(Geometric, formula, Source(data), {"steepness": steepness, **options}))
"""
USE = """
import inspect
import numpy as np, pandas as pd, jaxord as jo
from jaxord.cli import app

rng = np.random.default_rng(0)
data = pd.DataFrame({"x": rng.normal(size=300), "y": rng.integers(1, 4, 300)})
data.to_csv("data.csv")
fit = jo.geometric("y ~ x", data)
assert {"steepness", "cluster"} <= set(inspect.signature(jo.geometric).parameters)
assert "For each unit more of x" in jo.explain(fit)
assert jo.lr_test(fit, jo.multinomial("y ~ x", data))["df"].item() == 2
assert "lipsitz" in jo.goodness_of_fit(fit).index

flags = "--model geometric --steepness 2 --save saved.json"
app(["fit", "data.csv", "y ~ x", *flags.split()], standalone_mode=False)
loaded = jo.load("saved.json")
np.testing.assert_allclose(2 * loaded.params, fit.params)
np.testing.assert_allclose(loaded.predict(data), fit.predict())
"""


def test_it_has_a_front_door_a_command_line_saving_words_and_tests(tmp_path):
    package = shutil.copytree(Path(jo.__file__).parent, tmp_path / "jaxord")
    (package / "models" / "geometric.py").write_text(OWN_FILE)
    with open(package / "api" / "models.py", "a") as table:
        table.write(ENTRY)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Truncated geometric" in done.stdout
