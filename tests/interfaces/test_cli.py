"""The command line gives what the Python calls give."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord import cli
from jaxord.cli import loading
from tests import datasets

DATA = datasets.synthetic().assign(id=np.arange(600))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxord", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("flags", "model", "options"),
    [
        ([], jo.ordinal, {}),
        (
            [
                "--levels",
                "4=a,3=b,2=c,1=d",
                "--link",
                "probit",
                "--base",
                "f=b",
                "--subset",
                "g < 25",
            ],
            jo.ordinal,
            {"levels": [4, 3, 2, 1], "link": "probit", "base": {"f": "b"}, "subset": "g < 25"},
        ),
        (
            ["--nonparallel", "f", "--freq-weights", "n", "--offset", "z"],
            jo.ordinal,
            {"nonparallel": ["f"], "freq_weights": "n", "offset": "z"},
        ),
        (["--scale", "~ z", "--cluster", "g"], jo.ordinal, {"scale": "~ z", "cluster": "g"}),
        (
            ["--sampling-weights", "w", "--strata", "s", "--psu", "g"],
            jo.ordinal,
            {"design": jo.SurveyDesign(weights="w", strata="s", psu="g")},
        ),
        (
            ["--model", "multinomial", "--reference", "2", "--penalty", "firth"],
            jo.multinomial,
            {"reference": 2, "penalty": "firth"},
        ),
        (
            ["--model", "adjacent_category", "--nonparallel", "all"],
            jo.adjacent_category,
            {"nonparallel": True},
        ),
        (
            ["--model", "continuation_ratio", "--against", "lower"],
            jo.continuation_ratio,
            {"against": "lower"},
        ),
        (["--model", "stereotype", "--robust"], jo.stereotype, {"robust": True}),
    ],
)
def test_flags_mirror_the_options(run, flags, model, options):
    code, out, _ = run("fit", "data.csv", "y ~ x + f", "--json", *flags)
    result, expected = json.loads(out), model("y ~ x + f", DATA, **options)
    assert (code, result["nobs"]) == (0, expected.nobs)
    assert_allclose(result["loglik"], expected.loglik)
    assert_allclose(
        [[row["estimate"], row["std_error"]] for row in result["parameters"]],
        expected.tidy()[["estimate", "std_error"]],
    )


def test_a_choice_model(run):
    datasets.travel().to_csv("travel.csv", index=False)
    code, out, _ = run(
        "fit",
        "travel.csv",
        "choice ~ wait + gcost + air_income",
        "--model",
        "choice",
        "--case",
        "individual",
        "--alternative",
        "mode",
    )
    assert code == 0
    assert "log-likelihood -199.128" in out


def test_join_recode_and_missing(run):
    DATA[["id", "y"]].assign(y=DATA.y.mask(DATA.id < 9, 9)).sample(frac=1, random_state=0).to_stata(
        "outcome.dta", write_index=False
    )
    DATA.drop(columns="y").to_parquet("rest.parquet")
    _, out, _ = run(
        "fit",
        "rest.parquet",
        "y ~ x",
        "--join",
        "outcome.dta",
        "--on",
        "id",
        "--missing",
        "y=9",
        "--recode",
        "y=low:1,2;high:3,4",
        "--json",
    )
    assert_allclose(json.loads(out)["loglik"], jo.ordinal("I(y > 2) ~ x", DATA[9:]).loglik)


def test_large_parquet_is_streamed(run, monkeypatch):
    DATA.to_parquet("parts", partition_cols=["s"])
    monkeypatch.setattr(loading, "STREAM_BEYOND_ROWS", 10)
    monkeypatch.setattr(loading, "read_file", None)
    assert_allclose(
        json.loads(run("fit", "parts", "y ~ x + f", "--json")[1])["loglik"],
        jo.ordinal("y ~ x + f", DATA).loglik,
    )


@pytest.mark.filterwarnings("always")
def test_json_stays_valid_with_infinite_estimates(run):
    DATA.assign(y=DATA.y.mask(DATA.f == "c", 4)).to_csv("separated.csv", index=False)
    _, out, err = run("fit", "separated.csv", "y ~ x + f", "--json")
    assert json.loads(out, parse_constant=pytest.fail)["parameters"][2]["estimate"] is None
    assert "Warning: Quasi-separation" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "date.csv", "y ~ x"], "Did you mean 'data.csv'"),
        (["fit", "data.csv", "y ~ X"], "Did you mean 'x'"),
        (["fit", "data.csv", "f ~ x"], "no order"),
        (["fit", "data.csv", "y ~ x", "--weights", "w"], "--sampling-weights"),
        (
            ["fit", "data.csv", "y ~ x", "--model", "multinomial", "--link", "probit"],
            "no option 'link'",
        ),
        (["fit", "data.csv", "y ~ x", "--model", "continuation_ratio"], "needs --against"),
        (["fit", "data.csv", "y ~ x", "--base", "f"], "NAME=VALUE"),
        (["fit", "data.csv", "y ~ x", "--join", "data.csv", "--on", "g"], "several rows"),
        (["fit", "data.csv", "I(x > 0) ~ z", "--device", "gpu:99"], "device"),
        (["report", "data.csv", "y ~ x", "-o", "data.csv"], "is an input file"),
        (["report", "data.csv", "y ~ x", "-o", "nowhere/report.html"], "no folder"),
    ],
)
def test_bad_input_exits_with_two(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_demo_in_a_new_process(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "jaxord", "demo"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert "-7418.0256" in done.stdout
    assert "Brant" in done.stdout
    assert "Recommendation" in (tmp_path / "jaxord-demo.html").read_text("utf-8")


def test_a_design_based_report_on_nhanes(run, tmp_path):
    files = [
        datasets.file("DEMO_J.XPT"),
        "HUQ010 ~ RIDAGEYR + C(RIAGENDR) + C(RIDRETH3)",
        "--join",
        datasets.file("HUQ_J.XPT"),
        "--on",
        "SEQN",
    ]
    design = [
        "--sampling-weights",
        "WTINT2YR",
        "--strata",
        "SDMVSTRA",
        "--psu",
        "SDMVPSU",
        "--subset",
        "RIDAGEYR >= 18",
    ]
    assert run("report", *files, "--missing", "HUQ010=7,9", *design)[0] == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(
        part in page
        for part in (
            "15 strata, 30 PSUs, 15 df",
            "Rao-Scott",
            "Design-based AIC",
            "General health condition",
        )
    )


@pytest.mark.filterwarnings("ignore:There is no answer")
def test_scan_takes_patterns_and_terms_and_writes_its_table(run):
    DATA.assign(e1=DATA.w, e2=1, **{"=e3": DATA.n}).to_csv("wide.csv", index=False)
    exposures = ["--exposures", "*e?,C(s)", "-o", "scan.csv", "--plot", "scan.svg"]
    code, out, _ = run("scan", "wide.csv", "y ~ x", *exposures)
    table, expected = (
        pd.read_csv("scan.csv"),
        jo.scan(jo.ordinal("y ~ x", DATA), ["w", "n", "C(s)"]),
    )
    assert code == 0
    assert list(table.variable.unique()) == ["e1", "e2", "'=e3", "C(s)"]
    assert_allclose(table.q_value.dropna(), expected.q_value)
    assert "e2: Dropped 'e2'" in out
    assert Path("scan.svg").stat().st_size
