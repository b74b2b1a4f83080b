"""What people ordinarily write does what they asked, or is met with jaxord's way of saying it."""

import io
import json
import os
import subprocess
import sys
import threading
from contextlib import redirect_stdout

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxord as jo
from tests import datasets
from tests.checks import assert_same_fit

DATA = datasets.synthetic()
TRAVEL = datasets.travel()
CHOICE = {"case": "individual", "alternative": "mode"}


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x + f", ". ~ z + .", "y ~ z + x + f"),
        ("y ~ x + f", ". ~ . * z", "y ~ (x + f) * z"),
        ("y ~ x + f", "~ (.)^2", "y ~ x * f"),
        ("y ~ 1", ". ~ . * z", "y ~ z"),
        ("y ~ x", "I(. > 2) ~ . + I(z > 1.5)", "I(y > 2) ~ x + I(z > 1.5)"),
    ],
)
def test_a_dot_is_the_old_side(old, change, new):
    assert_same_fit(jo.ordinal(old, DATA).update(change), jo.ordinal(new, DATA))


def test_a_term_is_dropped_with_the_options_that_name_it():
    fit = jo.ordinal("y ~ x + f", DATA, base={"f": "b"}, nonparallel=["f"])
    assert_same_fit(fit.update(". ~ . - f"), jo.ordinal("y ~ x", DATA))
    with pytest.raises(jo.DataError, match="base names 'f'"):
        fit.update(". ~ . - f", base={"f": "b"})


def test_later_changes_to_an_option_do_not_reach_update():
    levels, mask = [1, 2, 3, 4], (DATA.x > -1).to_numpy().copy()
    fit = jo.ordinal("y ~ x", DATA, levels=levels, subset=mask)
    levels.reverse()
    mask[:100] = False
    assert_same_fit(fit.update(), fit)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("I(a + b)", "I(1 * a + 1 * b)"),
        ("I((x > 0) + (z > 2) + a)", "I(2 * a + 1 * b)"),
        ("I(2 * (x + z)^2)", "I(2 * (x + z) ** 2)"),
    ],
)
def test_arithmetic(written, meant, tmp_path):
    data = DATA.assign(a=DATA.x > 0, b=DATA.z > 2)
    fit = jo.ordinal(f"y ~ {written}", data)
    assert_same_fit(fit, jo.ordinal(f"y ~ {meant}", data))
    fit.save(tmp_path / "fit.json")
    assert_allclose(jo.load(tmp_path / "fit.json").predict(data), fit.predict())


@pytest.mark.parametrize(
    ("formula", "way"),
    [
        ("y ~ factor(s)", r"C\(x\)"),
        ("y ~ as.factor(s)", r"C\(x\)"),
        ("y ~ ns(x, 4)", r"cr\(x, df=4"),
        ("y ~ rcs(x, 4)", r"cr\(x, df=4"),
        ("y ~ x + offset(z)", "offset="),
        ("cbind(n, s, g) ~ x", "melt.*freq_weights"),
    ],
)
def test_rs_spellings(formula, way):
    with pytest.raises(jo.DataError, match=way):
        jo.ordinal(formula, DATA)


def test_lists_links_and_tables():
    fit = jo.ordinal("y ~ x", DATA, link=jo.links.probit, cluster=["g"])
    assert_same_fit(fit, jo.ordinal("y ~ x", DATA, link="probit", cluster="g"))
    with pytest.raises(jo.DataError, match=r"groupby\(\['g', 's'\]\)\.ngroup"):
        fit.update(cluster=["g", "s"])
    with pytest.raises(jo.DataError, match="ngroup"):
        jo.choice("choice ~ wait", TRAVEL, case=["individual", "size"], alternative="mode")
    table = jo.table_one(DATA, "y", ["x", "f"], sampling_weights="w")
    assert table.equals(jo.table_one(DATA, "y", ["x", "f"], jo.SurveyDesign(weights="w")))
    assert table.to_csv(index=False) == table.to_csv()


def test_choices_that_need_a_word_more():
    with pytest.raises(jo.DataError, match="cumcount"):
        jo.choice("choice ~ wait", TRAVEL, case="individual", constants=False)
    blank = TRAVEL.assign(wait=TRAVEL.wait.mask(TRAVEL["mode"] == "car"))
    with pytest.raises(jo.DataError, match=r"'car' has no 'wait'.*opt-out"):
        jo.choice("choice ~ wait", blank, **CHOICE)


def test_the_share_of_a_new_product():
    fit = jo.choice("choice ~ wait + gcost", TRAVEL, constants=False, **CHOICE)
    market = pd.concat([TRAVEL, TRAVEL[TRAVEL["mode"] == "bus"].assign(mode="tram", wait=5)])
    odds = np.exp(market[["wait", "gcost"]] @ fit.params).to_numpy()
    p = odds / np.bincount(market.individual, odds)[market.individual]
    assert_allclose(fit.predict(market), p)
    shares = jo.shares(fit, market).set_index("level").estimate
    assert_allclose(shares["tram"], p[market["mode"] == "tram"].mean())
    assert_allclose(jo.shares(fit, market, difference=True).estimate.iloc[-1], shares["tram"])
    with pytest.raises(jo.DataError, match=r"'tram'.*constants=False"):
        jo.shares(fit.update(constants=True), market)


def binomial(y, eta):
    ways = jnp.log(np.array(special.comb(4, np.arange(5))))[y]
    return ways + y * jax.nn.log_sigmoid(eta) + (4 - y) * jax.nn.log_sigmoid(-eta)


def test_a_users_family_keeps_a_stated_level_that_no_row_has():
    family = jo.Family("binomial", binomial, {"eta": jo.Linear(intercept=True)})
    data = DATA.assign(y=DATA.y.map({1: 0, 2: 1, 3: 3, 4: 4}))
    fit = jo.fit(family, "y ~ 1", data, levels=range(5))
    assert_allclose(fit.predict().iloc[0], stats.binom.pmf(range(5), 4, data.y.mean() / 4))
    assert "2 (0)" in str(fit.update("y ~ x"))


def test_pooling_splines():
    sets = [DATA.assign(x=DATA.x.mask(DATA.index == k, 0)) for k in range(3)]
    same = [jo.ordinal("y ~ x + cr(z, df=3, constraints='center')", one) for one in sets]
    assert len(jo.pool(same).params) == 7
    with pytest.raises(jo.DataError, match=r"bs\(x, knots="):
        jo.pool([jo.ordinal("y ~ cr(x, df=3, constraints='center')", one) for one in sets])


def test_printing_where_there_is_no_greek():
    fit = jo.ordinal("y ~ x + f", DATA)
    with redirect_stdout(stream := io.TextIOWrapper(io.BytesIO(), "cp1252")):
        print(fit, jo.brant(fit), jo.table_one(DATA, "y", ["f"]), jo.select_model("y ~ x", DATA))
    stream.seek(0)
    assert "P(Y <= k) = thetak - xbeta" in stream.read()


def run(code, **environment):
    start = "import jaxord as jo\nfrom tests import datasets\ndata = datasets.synthetic()\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_users_strict_jax_settings():
    strict = {
        "JAX_NUMPY_RANK_PROMOTION": "raise",
        "JAX_NUMPY_DTYPE_PROMOTION": "strict",
        "JAX_TRANSFER_GUARD": "disallow",
        "JAX_DISABLE_JIT": "1",
    }
    out = run("print(jo.effects(jo.ordinal('y ~ x', data)).estimate[0])", **strict).stdout
    assert_allclose(float(out), jo.effects(jo.ordinal("y ~ x", DATA)).estimate[0])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_is_told_to_spawn():
    code = (
        "import multiprocessing\n"
        "def fit(): return jo.ordinal('y ~ x', data).loglik\n"
        "fit()\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    pool.apply_async(fit, error_callback=print).wait(60)\n"
    )
    assert 'get_context("spawn")' in run(code).stdout


def test_a_damaged_cache_mends_itself(tmp_path):
    code, cache = "jo.ordinal('y ~ x', data)", {"JAXORD_CACHE_DIR": str(tmp_path)}
    run(code, **cache)
    entry = max(tmp_path.glob("*-cache"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    assert "cache" not in run(code, **cache).stderr
    assert entry.stat().st_size > 100


def nulled(value):
    """Copies of a JSON document, each with one more of its fields set to null."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        for new in [None, *(nulled(item) if isinstance(item, dict | list) else ())]:
            copy = value.copy()
            copy[key] = new
            yield copy


def test_a_saved_model_with_a_null_field_is_refused_or_works(tmp_path):
    jo.ordinal("y ~ x + f", DATA, cluster="g").save(path := tmp_path / "fit.json")
    refused = 0
    for document in nulled(json.loads(path.read_text())):
        path.write_text(json.dumps(document))
        try:
            fit = jo.load(path)
        except jo.DataError:
            refused += 1
        else:
            assert str(fit) and fit.predict(DATA[:2]).notna().all(axis=None)
    assert refused > 100


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_saving_into_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    jo.ordinal("y ~ x", DATA).save(pipe)
    reader.join(10)
    assert pipe.is_fifo()
    assert json.loads(received[0])["format"] == "jaxord model"
    with pytest.raises(jo.DataError, match="pipe"):
        jo.read(pipe)
