"""What is compiled, when, and that the user's JAX is left as it was."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

import jax
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

EVENTS = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: EVENTS.append(name))


@contextmanager
def compilations():
    """Collects an item for each function that is lowered inside."""
    compiled = []
    EVENTS.clear()
    yield compiled
    compiled += [name for name in EVENTS if name.endswith("jaxpr_to_mlir_module_duration")]


def test_a_small_fit_and_its_summary_compile_one_kernel():
    with compilations() as compiled:
        str(jo.ordinal("y ~ x + f", datasets.synthetic(2000, levels=13)))
    assert len(compiled) == 1


@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial])
@pytest.mark.parametrize(("rows", "other_rows"), [(600, 7000), (9000, 40_000), (50_000, 300_000)])
def test_a_second_fit_in_the_bucket_compiles_nothing(model, rows, other_rows):
    fit = model("y ~ x + z + f", datasets.synthetic(rows), device="cpu")
    with compilations() as compiled:
        fit.update(data=datasets.synthetic(other_rows, seed=1))
        fit.update("y ~ x + f")
        fit.update(freq_weights="n")
        jo.term_tests(fit)
        fit.tidy(interval="profile")
    assert not compiled


def test_jax_settings_are_untouched():
    before = dict(jax.config.values)
    jo.ordinal("y ~ x", datasets.synthetic(2000, levels=11))
    assert dict(jax.config.values) == before
    assert jax.numpy.ones(1).dtype == "float32"


def test_a_fit_pickles_and_holds_no_jax_array():
    fit = jo.ordinal("y ~ bs(x, df=4) + f", datasets.synthetic(), link="probit")
    saved = pickle.dumps(fit)
    assert b"jax._src" not in saved
    assert_allclose(jo.effects(pickle.loads(saved)).estimate, jo.effects(fit).estimate)


@pytest.mark.parametrize("writable", [True, False])
def test_disk_cache_and_lazy_imports(tmp_path, writable):
    (tmp_path / "file").touch()
    folder = tmp_path / ("cache" if writable else "file/cache")
    program = (
        "import gc, sys, pandas as pd, jaxord as jo\n"
        "print(jo.ordinal('y ~ x', pd.DataFrame({'y': [1, 2, 3, 1, 3, 2], 'x': [.1, .2, .3, .4, "
        ".5, .6]})))\n"
        "assert gc.isenabled()\n"
        "assert not {'matplotlib', 'optax', 'duckdb', 'pyreadstat', 'sklearn'} & set(sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "JAXORD_CACHE_DIR": str(folder)},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert not writable or any(folder.iterdir())
