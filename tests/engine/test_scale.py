"""Streams, several devices, several processes and the GPU all give the one-device answer."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.data import source
from jaxord.data.samples import scan
from jaxord.engine.execution import devices
from jaxord.estimation import matrices
from tests import datasets, worker
from tests.checks import assert_same_fit
from tests.models.test_contract import data as contract_data
from tests.models.test_groups import GROUPED, grouped_data
from tests.row_models import MODELS

DESIGN = jo.SurveyDesign(weights="w", strata="s", psu="g")


def as_dataset(data, folder, files=3):
    for k, rows in enumerate(np.array_split(np.arange(len(data)), files)):
        data.iloc[rows].to_parquet(folder / f"part-{k}.parquet", row_group_size=211)
    return pyarrow.dataset.dataset(folder)


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """A level of the outcome, and one of a factor, that first appear in the last file."""
    monkeypatch.setattr(source, "BATCH_ROWS", 200)
    monkeypatch.setattr(scan, "EXAMPLE_ROWS", 50)
    data = worker.whole_data()
    return data, as_dataset(data, tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"design": DESIGN, "subset": "z > 1.2"},
        {"cluster": "g", "freq_weights": "n", "offset": "z"},
        {"penalty": "firth"},
    ],
)
def test_streamed_equals_in_memory(awkward, options):
    streamed, resident = (jo.ordinal(worker.FORMULA, data, **options) for data in reversed(awkward))
    assert_same_fit(streamed, resident, 1e-10)
    assert str(streamed).split("Computed")[0] == str(resident).split("Computed")[0]
    assert_allclose(streamed.predict(), resident.predict(), atol=1e-10)
    assert_allclose(
        streamed.glance().drop(["max_gradient", "iterations"]),
        resident.glance().drop(["max_gradient", "iterations"]),
        rtol=1e-7,
    )
    assert_allclose(
        *(jo.effects(fit, by="s")[["estimate", "std_error"]] for fit in (streamed, resident)),
        atol=1e-9,
    )


@pytest.mark.filterwarnings("ignore:.*separated")
def test_brant_and_the_bootstrap_stream(awkward):
    streamed, resident = (
        jo.ordinal("y ~ x + z", data, design=DESIGN) for data in reversed(awkward)
    )
    assert_allclose(jo.brant(streamed).statistic, jo.brant(resident).statistic, rtol=1e-8)
    assert_allclose(
        *(jo.bootstrap(fit, 20, seed=1).replicates for fit in (streamed, resident)), atol=1e-7
    )


@pytest.mark.parametrize("name", ["multinomial", "stereotype", "scale", "custom"])
def test_other_models_stream(tmp_path, name):
    assert_same_fit(
        MODELS[name]("y ~ x + z + f", as_dataset(contract_data(), tmp_path)),
        MODELS[name]("y ~ x + z + f", contract_data()),
        1e-9,
    )


def test_a_large_stream_starts_from_its_witness(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "EXAMPLE_ROWS", 5000)
    data = datasets.synthetic(60_000).astype({"f": "category"})
    for k, rows in enumerate(np.array_split(np.arange(60_000), 2)):
        data.iloc[rows].to_parquet(tmp_path / f"{k}.parquet")
    assert_same_fit(
        jo.ordinal("y ~ x + f", pyarrow.dataset.dataset(tmp_path)), jo.ordinal("y ~ x + f", data)
    )


def test_a_filtered_dataset(awkward):
    data, dataset = awkward
    kept = dataset.filter(pyarrow.dataset.field("z") > 2)
    assert_same_fit(jo.ordinal("y ~ x", kept), jo.ordinal("y ~ x", data[data.z > 2]))


def test_what_cannot_stream_is_refused_by_name(awkward):
    with pytest.raises(jo.DataError, match="cannot be streamed, because 'lag'"):
        jo.ordinal("y ~ lag(x)", awkward[1])
    with pytest.raises(jo.DataError, match="random_intercept= needs all rows in memory"):
        jo.ordinal("y ~ x", awkward[1], random_intercept="g")


def test_a_matrix_too_large_for_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(matrices, "host_memory", lambda: 10**9)
    with pytest.raises(
        jo.DataError, match=r"200,000 rows and 1,000 columns would take 1\.6 GB.*Parquet"
    ):
        jo.ordinal("y ~ x:C(id)", datasets.synthetic(200_000).assign(id=np.arange(200_000) % 999))


def test_the_gpus_block_plan_and_overflow_give_the_same_answers(monkeypatch):
    """The plan for a card, small enough that the data must pass through it, run on the CPU."""
    expected = worker.analyse(worker.whole_data())
    monkeypatch.setattr(devices.Placement, "on_cpu", False)
    monkeypatch.setattr(devices.Placement, "memory", lambda self: 10**5)
    assert_allclose(worker.analyse(worker.whole_data()), expected, rtol=1e-7, atol=1e-8)


def start(*arguments, **environment):
    command = [sys.executable, "-m", "tests.worker", *map(str, arguments)]
    settings = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        **environment,
    }
    return subprocess.Popen(
        command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(*processes):
    try:
        return [(*process.communicate(timeout=240), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def pair(task, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return finish(*(start(task, rank, port, folder) for rank in (0, 1)))


@pytest.mark.slow
def test_several_devices():
    ((out, err, code),) = finish(
        start("devices", XLA_FLAGS="--xla_force_host_platform_device_count=3")
    )
    assert code == 0, err
    several, one, summary = json.loads(out)
    assert_allclose(several, one, rtol=1e-10, atol=1e-10)
    assert "on 3 × CPU" in summary


def test_two_processes(tmp_path):
    whole = worker.whole_data()
    expected = [
        *worker.analyse(whole),
        *jo.bootstrap(jo.ordinal("y ~ x", whole), 9, seed=1).replicates.x,
        *(
            jo.ordinal("y ~ x", whole[:1000], **options).tidy().std_error[0]
            for options in ({"robust": True}, {"cluster": "g"})
        ),
    ]
    for out, err, code in pair("fit", tmp_path):
        assert code == 0, err
        answers = json.loads(out.splitlines()[-1])
        assert_allclose(answers[:30], expected[:30], rtol=1e-10, atol=1e-10)
        assert_allclose(answers, expected, rtol=1e-7, atol=1e-8)


def test_bad_data_on_one_process_stops_both_with_its_message(tmp_path):
    for _, err, code in pair("bad", tmp_path):
        assert code != 0
        assert "The weights 'w' are negative" in err


def test_a_lost_process_ends_the_job(tmp_path):
    assert all(code != 0 for *_, code in pair("lost", tmp_path))


def test_progress_and_ctrl_c():
    process = start("long")
    assert process.stdout.readline() == "started\n"
    time.sleep(3)
    process.send_signal(signal.SIGINT)
    ((_, err, _),) = finish(process)
    assert "Replicates" in err
    assert "KeyboardInterrupt" in err


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="there is no GPU")
@pytest.mark.filterwarnings("ignore:lambda")
class TestGpu:
    @pytest.mark.parametrize("name", [*MODELS, *GROUPED])
    def test_equals_the_cpu(self, name):
        fit = (
            MODELS[name]("y ~ x + z + f", contract_data())
            if name in MODELS
            else GROUPED[name](grouped_data(name))
        )
        assert "on GPU" in str(fit)
        assert_same_fit(fit, fit.update(device="cpu"), 1e-9)

    def test_analyses_equal_the_cpus(self):
        assert_allclose(
            *(worker.analyse(worker.whole_data(), device=device) for device in ("gpu", "cpu")),
            rtol=1e-7,
            atol=1e-8,
        )
