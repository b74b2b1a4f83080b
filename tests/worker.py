"""A process for the tests of devices and distributed jobs: `python -m tests.worker TASK ...`."""

import json
import os
import sys
from pathlib import Path

import jax
import numpy as np
import pyarrow.dataset

import jaxord as jo
from jaxord.engine.execution import devices
from tests import datasets

FORMULA = "y ~ bs(x, df=4) + center(z) + f"


def whole_data():
    data = datasets.synthetic(1500)
    late = (data.index > 1100) & (data.index % 3 == 0)
    return data.assign(
        y=data.y.mask(late & (data.y == 4), 5),
        f=data.f.mask(data.index > 1300, "late"),
        x=data.x.mask(data.index % 97 == 0),
    )


def analyse(data, **options):
    """Numbers from a design-based fit: estimates and errors first, then what is built on them."""
    fit = jo.ordinal(
        FORMULA, data, design=jo.SurveyDesign(weights="w", strata="s", psu="g"), **options
    )
    small = fit.update("y ~ x + z", design=None, cluster="g")
    parts = [
        fit.params,
        fit.tidy().std_error,
        [fit.loglik],
        small.params,
        jo.brant(small).statistic,
        jo.effects(fit)[["estimate", "std_error"]],
        jo.bootstrap(small, 5, seed=1).replicates,
    ]
    return np.concatenate([np.ravel(part) for part in parts]).tolist()


def distributed(task, rank, port, folder):
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        2,
        rank,
        coordinator_bind_address=f"127.0.0.1:{port}",
        heartbeat_timeout_seconds=10,
    )
    whole = whole_data()
    own = (
        whole[1000:] if rank else whole[:1000]
    )  # the first lacks two levels, and clusters span both
    if rank and task == "bad":
        own = own.assign(w=-own.w)
    if task == "lost":
        jo.ordinal("y ~ x", jo.Shard(own))
        if rank:
            os._exit(1)
    own.to_parquet(path := Path(folder, f"{rank}.parquet"))
    numbers = analyse(jo.Shard(own if rank else pyarrow.dataset.dataset(path)))
    shared = jo.bootstrap(jo.ordinal("y ~ x", whole), 9, seed=1, across_processes=True)
    clustered = jo.ordinal("y ~ x + f", jo.Shard(own), cluster="s")
    assert rank or "cluster-robust" in str(clustered)  # one process alone may print a fit
    alone = jo.Shard(own.assign(x=np.nan) if rank else own)  # one process has no row to fit
    errors = [
        jo.ordinal("y ~ x", alone, **options).tidy().std_error[0]
        for options in ({"robust": True}, {"cluster": "g"})
    ]
    print(json.dumps(numbers + shared.replicates.x.tolist() + errors))


if __name__ == "__main__":
    task, *rest = sys.argv[1:]
    if task == "devices":
        devices.CPU_BLOCK_ROWS, devices.CPU_CHUNK_BLOCKS = 64, (4, 4)
        print(
            json.dumps(
                [
                    analyse(whole_data()),
                    analyse(whole_data(), device="cpu:0"),
                    str(jo.ordinal("y ~ x", whole_data())),
                ]
            )
        )
    elif task == "long":
        fit = jo.ordinal("y ~ x + z + f", datasets.synthetic(50_000))
        jo.bootstrap(fit, 64, seed=1)
        fit = fit.update(progress=True)
        print("started", flush=True)
        jo.bootstrap(fit, 1_000_000, seed=1)
    else:
        distributed(task, int(rest[0]), *rest[1:])
