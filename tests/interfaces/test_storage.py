"""Saved models predict as they did, and never run code."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jaxord as jo
from tests import datasets
from tests.checks import assert_matches, reference
from tests.models.test_contract import data as contract_data
from tests.row_models import ZERO_INFLATED
from tests.saved import write as recording

DATA = datasets.synthetic().assign(
    **{"o k": lambda d: pd.Categorical(d.f, list("cab"), ordered=True)}
)
FITS = {
    "transforms": lambda: jo.ordinal(
        "y ~ bs(x, df=4) + poly(z, 2) + C(s, contr.sum) + scale(np.log(w)):trend(`o k`)",
        DATA,
        offset="n",
        link="probit",
    ),
    "factors": lambda: jo.multinomial(
        "y ~ f * center(x) + cr(z, df=3, constraints='center')",
        DATA,
        base={"f": "b"},
        reference=3,
        cluster="g",
    ),
    "auto": lambda: jo.ordinal("y ~ x + f", DATA, nonparallel="auto", scale="~ z"),
    "bootstrapped": lambda: jo.bootstrap(jo.stereotype("y ~ x + f", DATA), 70, seed=1),
    "pooled": lambda: jo.pool(
        [jo.ordinal("y ~ x", DATA.assign(x=DATA.x + DATA.z * k / 9)) for k in range(3)]
    ),
    "many levels": lambda: jo.ordinal("w ~ x + f", DATA),
    "random intercept": lambda: jo.ordinal("y ~ x + z + f", DATA, random_intercept="g"),
}


@pytest.mark.parametrize("name", FITS)
def test_round_trip(tmp_path, name):
    fit = FITS[name]()
    fit.save(tmp_path / "model.json")
    loaded = jo.load(tmp_path / "model.json")
    assert_frame_equal(loaded.predict(DATA), fit.predict(DATA), check_exact=True)
    assert_frame_equal(loaded.tidy(), fit.tidy())
    assert_allclose(loaded.glance(), fit.glance())
    assert str(loaded) == str(fit)
    with pytest.raises(jo.DataError, match="loaded or pooled fit has none"):
        jo.effects(loaded)


def test_choice_models_and_families(tmp_path):
    travel = datasets.travel()
    fit = jo.choice(
        "choice ~ wait + gcost",
        travel,
        case="individual",
        alternative="mode",
        individual="~ income",
    )
    fit.save(path := tmp_path / "model.json")
    assert_allclose(jo.shares(jo.load(path), travel).estimate, jo.shares(fit).estimate)
    fit = jo.fit(ZERO_INFLATED, "y ~ x + z + f", contract_data(), formulas={"active": "~ v"})
    fit.save(path)
    assert_allclose(jo.load(path, ZERO_INFLATED).predict(contract_data()), fit.predict())
    with pytest.raises(jo.DataError, match="family="):
        jo.load(path)


def test_format_one_still_opens():
    """The file is the fit that R's reference calls "splines"."""
    loaded, data = jo.load(Path(__file__).parents[1] / "saved" / "format-1.json"), datasets.wvs()
    assert_matches(loaded, expected := reference("models")["splines"])
    assert_allclose(
        np.log(loaded.predict(data).to_numpy()[np.arange(len(data)), data.poverty.cat.codes]).sum(),
        expected["loglik"],
    )


RELEASED = json.loads((Path(__file__).parents[1] / "saved" / "0.1.0-answers.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_what_release_one_saved_opens_whole(name, tmp_path):
    """It gives the answers that the release gave, and again once it is saved in today's format."""
    path = Path(__file__).parents[1] / "saved" / "0.1.0" / f"{name}.json"
    family = recording.FAMILY if name == "family" else None
    old, expected = jo.load(path, family), RELEASED[name]
    old.save(tmp_path / "again.json")
    again = jo.load(tmp_path / "again.json", family)
    assert str(again) == str(old)
    assert json.loads(path.read_text("utf-8"))["errors"] in " ".join(str(old).split())
    for fit in (old, again):
        answers = recording.answers(name, fit)
        assert answers["labels"] == expected["labels"]
        assert answers["glance"] == pytest.approx(expected["glance"], rel=1e-12)
        assert_allclose(answers["table"], expected["table"], rtol=1e-9)
        assert_allclose(answers["predictions"], expected["predictions"], rtol=1e-9)


def test_the_file_names_nothing_in_the_code(tmp_path):
    FITS["factors"]().save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    assert list(document) == ["format", "version", "model", "design", "results"]
    assert document["model"]["options"] == {"reference": 2}
    assert not re.search(r'"[A-Z][a-z]+[A-Za-z]*"', path.read_text().replace('"Intercept"', ""))


def test_the_file_holds_no_rows(tmp_path):
    for name, rows in [("small", 600), ("large", 6000)]:
        jo.ordinal("y ~ x + f", datasets.synthetic(rows), cluster="g").save(tmp_path / name)
    assert (tmp_path / "large").stat().st_size < (tmp_path / "small").stat().st_size + 200


def test_a_transform_outside_the_allowlist_is_not_saved(tmp_path):
    def mine(x):
        return x / 2

    (path := tmp_path / "model.json").write_text("kept")
    for formula, name in [("y ~ mine(x)", "mine"), ("y ~ x.clip(0, 1)", "clip")]:
        with pytest.raises(jo.DataError, match=f"cannot be saved, because '{name}'"):
            jo.ordinal(formula, DATA).save(path)
    assert path.read_text() == "kept"


@pytest.mark.parametrize(
    "code",
    [
        "open({mark}, 'w')",
        "np.save({mark}, _0)",
        "_0.to_csv({mark})",
        "[open({mark}, 'w') for _ in 'a']",
        "I(_0, x=open({mark}, 'w'))",
        "np.lib.npyio.save({mark}, _0)",
    ],
)
def test_code_in_a_file_is_never_run(tmp_path, code):
    jo.ordinal("y ~ I(x * 2)", DATA).save(path := tmp_path / "model.json")
    path.write_text(
        path.read_text().replace(
            '"I(_0 * 2)"', json.dumps(code.format(mark=repr(str(tmp_path / "mark"))))
        )
    )
    with pytest.raises(jo.DataError, match="cannot be loaded"):
        jo.load(path).predict(DATA)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[:-50], "damaged"),
        (lambda t: "[1]", "not a saved"),
        (lambda t: t.replace('"version": 2', '"version": 3'), "newer jaxord"),
    ],
)
def test_damaged_files(tmp_path, change, message):
    jo.ordinal("y ~ x", DATA).save(path := tmp_path / "model.json")
    path.write_text(change(path.read_text()))
    with pytest.raises(jo.DataError, match=message):
        jo.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = jo.ordinal("y ~ x", DATA), tmp_path / "model.json"
    path.write_text("kept")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["kept"]
