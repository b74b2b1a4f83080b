"""The benchmarks' data. Each function returns a frame whose outcome is `y`, and a formula."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

FILES = Path(os.environ.get("JAXORD_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEED = int(os.environ.get("JAXORD_BENCHMARK_SEED", "1"))
ELECTRICITY = ["pf", "cl", "loc", "wk", "tod", "seas"]


def _finish(data, index, levels, rng):
    latent = index + rng.logistic(size=len(data))
    cuts = np.quantile(latent, np.arange(1, levels) / levels)
    return data.assign(y=np.searchsorted(cuts, latent) + 1), "y ~ " + " + ".join(data)


def _numbers(rows, columns, rng):
    """Correlated predictors on unlike scales, of which every fourth is binary."""
    common, index, data = rng.normal(size=rows), np.zeros(rows), {}
    for k in range(columns):
        x = 0.5 * common + rng.normal(size=rows)
        x = 1.0 * (x > 0.4) if k % 4 == 3 else x
        index += x * rng.normal(0, 1.2 / np.sqrt(columns))
        data[f"x{k}"] = x if k % 4 else 50 + 10 * x
    return pd.DataFrame(data), index


def numeric(rows, columns, levels, seed=SEED):
    rng = np.random.default_rng(seed)
    return _finish(*_numbers(rows, columns, rng), levels, rng)


def exposures(rows, columns, levels, count):
    """With so many further columns e0, e1, …, of which about one in fifty matters."""
    data, formula = numeric(rows, columns, levels)
    rng = np.random.default_rng(SEED + 2)
    related = np.outer(data.y, 0.1 * (rng.random(count) < 0.02)) + 0.3 * data[["x1"]].to_numpy()
    more = pd.DataFrame(related + rng.normal(size=related.shape)).add_prefix("e")
    return pd.concat([data, more], axis=1), formula


def sorted_rows(rows, columns, levels):
    data, formula = numeric(rows, columns, levels)
    return data.sort_values(["y", "x0"], ignore_index=True), formula


def factors(rows, columns, sizes, levels):
    rng = np.random.default_rng(SEED)
    data, index = _numbers(rows, columns, rng)
    data = data.reindex(range(rows))
    for k, size in enumerate(sizes):
        codes = rng.choice(size, rows, p=rng.dirichlet(np.full(size, 3.0)))
        data[f"f{k}"] = pd.array([f"level {j}" for j in range(size)], dtype="str").take(codes)
        index += rng.normal(0, 0.5, size)[codes]
    return _finish(data, index, levels, rng)


def survey(rows, columns, levels):
    data, formula = numeric(rows, columns, levels)
    rng = np.random.default_rng(SEED + 1)
    return data.assign(
        stratum=rng.integers(0, 100, rows),
        psu=rng.integers(0, 10, rows),
        weight=rng.lognormal(0, 0.5, rows),
    ), formula


def grouped(rows, columns, levels, size):
    rng = np.random.default_rng(SEED)
    group = rng.integers(0, rows // size, rows)
    data, index = _numbers(rows, columns, rng)
    data, formula = _finish(data, index + rng.normal(size=rows // size)[group], levels, rng)
    return data.assign(group=group), formula


def choices(cases, alternatives, columns):
    rng = np.random.default_rng(SEED)
    data, index = _numbers(cases * alternatives, columns, rng)
    utility = index.reshape(cases, -1) + rng.gumbel(size=(cases, alternatives))
    case, option = np.indices(utility.shape).reshape(2, -1)
    return data.assign(
        y=1 * (option == utility.argmax(1)[case]), case=case, option=option
    ), "y ~ " + " + ".join(data)


def brfss():
    data = pd.read_csv(FILES / "heart_2020_cleaned.csv.zip")
    names = ["BMI", "Sex", "Race", "AgeCategory", "Smoking", "PhysicalActivity"]
    order = {"Poor": 1, "Fair": 2, "Good": 3, "Very good": 4, "Excellent": 5}
    return data[names].assign(y=data.GenHealth.map(order)), "y ~ " + " + ".join(names)


def recs():
    data = pd.read_csv(FILES / "recs2015.csv.gz", keep_default_na=False).copy()
    decade = data.YearMade.replace("Before 1950", "1940").str[:3].astype(int) - 193
    return data.assign(
        y=decade, size=data.TOTSQFT_EN / 1000
    ), "y ~ size + Region + Urbanicity + HousingUnitType"


def electricity():
    return pd.read_csv(FILES / "electricity_long.csv"), "choice ~ " + " + ".join(ELECTRICITY)
