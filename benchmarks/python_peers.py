"""Peers in Python. Each returns a number that jaxord must match."""

from functools import partial

import formulaic
import numpy as np

from benchmarks.workloads import ELECTRICITY

DRAWS = 400


def scikit_learn(data, formula):
    from sklearn.linear_model import LogisticRegression

    y, x = formulaic.model_matrix(formula, data)
    y, x = y.to_numpy().ravel(), x.to_numpy()[:, 1:]
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(x, y)
    return lambda: model.predict_log_proba(x)[
        np.arange(len(y)), np.searchsorted(model.classes_, y)
    ].sum()


def edi_runs(data, formula, runs=2000):
    """A study of the fit to `data`: each run resamples its rows and draws their outcomes."""
    from edi_kernels import fast_ordinal_regression

    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy(float)
    # Its default, L-BFGS, is slower here and stops short of the maximum.
    fit = partial(fast_ordinal_regression, optimization_alg="newton_raphson")
    pilot = fit(np.asfortranarray(x), y)
    start = np.r_[pilot["alpha"], pilot["b"]]
    latent, rng, slopes = x @ pilot["b"], np.random.default_rng(1), []
    for _ in range(runs):
        rows = rng.integers(len(x), size=len(x))
        drawn = 1.0 + np.searchsorted(pilot["alpha"], latent[rows] + rng.logistic(size=len(x)))
        slopes.append(fit(np.asfortranarray(x[rows]), drawn, warm_start_params=start)["b"][0])
    return np.std(slopes)


def _mixed(data):
    return {
        "X": data[ELECTRICITY],
        "y": data.choice,
        "varnames": ELECTRICITY,
        "ids": data.chid,
        "alts": data.alt,
        "randvars": dict.fromkeys(ELECTRICITY, "n"),
    }


def xlogit(data, formula):
    from xlogit import MixedLogit

    model = MixedLogit()
    model.fit(**_mixed(data), panels=data.id, n_draws=DRAWS, verbose=0)
    return model.loglikelihood


def jaxlogit(data, formula):
    from jaxlogit.mixed_logit import ConfigData, MixedLogit

    model = MixedLogit()
    model.fit(**_mixed(data), config=ConfigData(panels=data.id, n_draws=DRAWS), verbose=0)
    return float(model.loglikelihood)


PEERS = {
    "edi-kernels loop": edi_runs,
    "scikit-learn newton-cholesky": scikit_learn,
    "xlogit": xlogit,
    "jaxlogit": jaxlogit,
}
