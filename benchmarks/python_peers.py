"""Peers in Python: `python -m benchmarks.python_peers PEER FILE FORMULA`, in `peers_python()`.

Each takes the data and the formula, and gives the work to time, which returns a number that jaxord
must match.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.timing import report
from benchmarks.workloads import ELECTRICITY

DRAWS = 400
LOOPED = 200
"""How many of a loop's fits are made. Its time is scaled up to the whole."""


def arrays(data, formula):
    import formulaic

    y, x = formulaic.model_matrix(formula, data)
    return np.asfortranarray(x.to_numpy(float)[:, 1:]), y.to_numpy(float).ravel()


def scikit_learn(data, formula):
    from sklearn.linear_model import LogisticRegression

    def work():
        x, y = arrays(data, formula)
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(x, y)
        levels = np.searchsorted(model.classes_, y)
        return lambda: model.predict_log_proba(x)[np.arange(len(y)), levels].sum()

    return work


def _edi(name, data, formula):
    """Its function, with arrays of standardised columns, and the first one's deviation.

    Making those is not timed. On columns of unlike sizes it is slower, or stops far short.
    """
    import edi_kernels

    x, y = arrays(data, formula)
    standardised = np.asfortranarray((x - x.mean(0)) / x.std(0))
    return getattr(edi_kernels, f"fast_{name}"), standardised, y, x[:, 0].std()


def edi_fit(name, data, formula, **options):
    fit, *given, _ = _edi(name, data, formula)
    if "group" in data:
        (x, y), order = given, np.argsort(data.group.to_numpy(), kind="stable")
        codes = y[order].astype(np.int32), data.group.to_numpy(np.int32)[order]
        given = np.asfortranarray(x[order]), *codes, data.y.nunique(), 0
    return lambda: -fit(*given, **options)["neg_loglik"]


def _pilot(data, formula):
    fit, x, y, unit = _edi("ordinal_regression", data, formula)
    pilot = fit(x, y)
    return fit, x, y, pilot, np.r_[pilot["alpha"], pilot["b"]], unit


def edi_runs(data, formula):
    """A study of the fit to `data`: each run resamples its rows and draws their outcomes."""
    fit, x, _, pilot, start, unit = _pilot(data, formula)
    latent = x @ pilot["b"]

    def slope(rng):
        rows = rng.integers(len(x), size=len(x))
        drawn = 1.0 + np.searchsorted(pilot["alpha"], latent[rows] + rng.logistic(size=len(x)))
        return fit(np.asfortranarray(x[rows]), drawn, warm_start_params=start)["b"][0]

    return lambda: np.std([slope(rng) for rng in [np.random.default_rng(1)] * 2000]) / unit


def edi_bootstrap(data, formula):
    """As quickly as it can be done: on the rows that were drawn, with counts and no covariance."""
    fit, x, y, _, start, unit = _pilot(data, formula)

    def slope(rng):
        counts = np.bincount(rng.integers(len(x), size=len(x)), minlength=len(x))
        drawn = counts > 0
        given = np.asfortranarray(x[drawn]), y[drawn], 1.0 * counts[drawn]
        return fit(*given, warm_start_params=start, estimate_only=True)["b"][0]

    return lambda: np.std([slope(rng) for rng in [np.random.default_rng(1)] * LOOPED]) / unit


def edi_scan(data, formula):
    fit, x, y, _, start, _ = _pilot(data, formula)
    x, start = np.asfortranarray(np.c_[x, y]), np.r_[start, 0]

    def slope(name):
        x[:, -1] = data[name]
        return fit(x, y, warm_start_params=start)["b"][-1]

    return lambda: np.abs([slope(f"e{k}") for k in range(LOOPED)]).sum()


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

    def work():
        model = MixedLogit()
        model.fit(**_mixed(data), panels=data.id, n_draws=DRAWS, verbose=0)
        return model.loglikelihood

    return work


def jaxlogit(data, formula):
    from jaxlogit.mixed_logit import ConfigData, MixedLogit

    def work():
        model = MixedLogit()
        model.fit(**_mixed(data), config=ConfigData(panels=data.id, n_draws=DRAWS), verbose=0)
        return float(model.loglikelihood)

    return work


PEERS = {
    "edi-kernels": partial(edi_fit, "ordinal_regression"),
    "edi-kernels Newton": partial(edi_fit, "ordinal_regression", optimization_alg="newton_raphson"),
    **{
        f"edi-kernels {link}": partial(edi_fit, f"ordinal_{link}_regression")
        for link in ("probit", "cloglog", "cauchit")
    },
    "edi-kernels adjacent": partial(edi_fit, "adjacent_category_logit"),
    "edi-kernels continuation": partial(edi_fit, "continuation_ratio_regression"),
    "edi-kernels stereotype": partial(edi_fit, "stereotype_logit"),
    "edi-kernels clmm": partial(edi_fit, "ordinal_clmm"),
    "edi-kernels glmm": partial(edi_fit, "ordinal_glmm"),
    "edi-kernels runs": edi_runs,
    "edi-kernels replicates": edi_bootstrap,
    "edi-kernels exposures": edi_scan,
    "scikit-learn newton-cholesky": scikit_learn,
    "xlogit": xlogit,
    "jaxlogit": jaxlogit,
}

if __name__ == "__main__":
    peer, path, formula = sys.argv[1:]
    report(PEERS[peer](pd.read_parquet(path), formula), is_peer=True)
