"""Tables, sentences, plots and the report, and that users' labels stay text in them."""

import csv
import io
import re
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.present.text import p_value
from tests import datasets
from tests.checks import reference

NASTY = ["<b>bold</b>", "$5_a$ & 10%", "[red]x|y", "=1+1", "{=2}"]


@pytest.fixture(scope="module")
def nasty():
    data = datasets.synthetic(levels=5)
    data = data.assign(y=np.array(NASTY)[data.y - 1], f=np.array(NASTY)[data.s])
    data.attrs["labels"] = {"x": "<script>alert(1)</script>", "y": "\x1b[2J_$\\frac$"}
    return jo.ordinal("y ~ x + f", data, levels=NASTY, nonparallel=["x"])


@pytest.fixture(scope="module")
def poverty():
    return jo.ordinal("poverty ~ age + country", datasets.wvs())


def tags(html):
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(html)
    return elements


def test_the_summary_shows_the_coding(poverty):
    text = " ".join(str(poverty.update(subset="age < 80", base={"country": "USA"})).split())
    outside = (datasets.wvs().age >= 80).sum()
    for part in [
        "logit P(Y ≤ k) = θk − xβ",
        "odds ratio above 1: towards Too Much",
        "age: numeric, 18 to 79",
        "factor, 4 levels, base USA",
        f"{outside} outside the subset",
    ]:
        assert part in text
    assert "relative risk ratio" in str(jo.multinomial("poverty ~ age", datasets.wvs()))


def test_table_one():
    data = datasets.wvs()
    table = jo.table_one(
        data.assign(shift=data["shift"].mask(data.index < 10)),
        "poverty",
        ["age", "degree", "shift"],
    )
    low = data[data.poverty == "Too Little"]
    assert table["Too Little"][:3].tolist() == [
        f"{len(low):,}",
        f"{low.age.mean():.1f} ({low.age.std():.1f})",
        f"{(low.degree == 'no').sum():,} ({(low.degree == 'no').mean():.1%})",
    ]
    assert table.p[1:3].tolist() == [
        p_value(reference("inference")[name]) for name in ("kruskal", "chi_squared")
    ]
    assert table.iloc[-1][["", "Overall"]].tolist() == ["missing", "10"]


def test_frequencies():
    table = jo.frequencies(datasets.youth_tobacco(), "cool", "gender", freq_weights="n")
    assert table["count"].tolist() == datasets.youth_tobacco().n.tolist()
    assert_allclose(table.cumulative_percent[:4], 100 * np.cumsum([278, 446, 692, 2158]) / 3574)
    assert_allclose(
        np.log(table.conf_high[4] / table.odds_ratio[4]),
        1.959964 * np.sqrt(1 / 278 + 1 / 3296 + 1 / 177 + 1 / 3789),
    )


def test_fits_side_by_side(poverty):
    table = jo.table(poverty, poverty.update(nonparallel=["age"], link="probit"), names=["a", "b"])
    sweden = poverty.tidy(exponentiate=True).set_index("term").loc["country[T.Sweden]"]
    assert table.set_index("Category").a[["Australia", "Sweden"]].tolist() == [
        "reference",
        f"{sweden.estimate:.2f} ({sweden.conf_low:.2f} to {sweden.conf_high:.2f})",
    ]
    assert table.Level[:3].tolist() == ["", "Too Little|About Right", "About Right|Too Much"]
    assert "odds ratio above 1: towards Too Much" in table.notes[0]


def test_labels_stay_text_in_tables(nasty, tmp_path):
    table = jo.table(nasty)
    for html in (
        table.to_html(),
        table._repr_html_(),
        nasty._repr_html_(),
        jo.brant(nasty)._repr_html_(),
    ):
        assert not {"b", "script"} & {tag for tag, _ in tags(html)}
    assert r"\$5\_a\$ \& 10\%" in table.to_latex()
    assert r"\[red\]x\|y" in table.to_markdown()
    assert "<b>" not in table.to_markdown()
    assert not any(
        cell.startswith("=") for row in csv.reader(io.StringIO(table.to_csv())) for cell in row
    )
    table.save(tmp_path / "table.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active for cell in row]
    assert {"=1+1", "{=2}"} <= {cell.value for cell in cells}
    assert all(cell.data_type != "f" for cell in cells)
    assert "\x1b" not in str(nasty) + repr(table) + jo.explain(nasty)


@pytest.mark.parametrize(
    ("model", "options", "sign", "words"),
    [
        (
            jo.ordinal,
            {},
            1,
            "cumulative odds of poverty being above any given level rather than at or below it "
            "(towards Too Much) are multiplied by",
        ),
        (
            jo.ordinal,
            {"link": "cloglog"},
            -1,
            "hazard of poverty stopping at any given level is multiplied by",
        ),
        (
            jo.ordinal,
            {"nonparallel": True},
            1,
            "odds of poverty being above Too Little rather than Too Little or below are "
            "multiplied by",
        ),
        (
            jo.adjacent_category,
            {},
            1,
            "higher of any two adjacent levels (towards Too Much) are multiplied by",
        ),
        (
            jo.multinomial,
            {"reference": "Too Much"},
            1,
            "relative risk of poverty being Too Little rather than Too Much is multiplied by",
        ),
        (
            jo.continuation_ratio,
            {"against": "lower", "nonparallel": True},
            1,
            "being About Right rather than below it are multiplied by",
        ),
    ],
)
def test_explain_uses_the_models_own_terms(model, options, sign, words):
    fit = model("poverty ~ gender", datasets.wvs(), **options)
    text, slope = jo.explain(fit), fit.tidy().query("kind == 'coefficient'").estimate.iloc[0]
    assert f"{words} {np.exp(sign * slope):.3f}" in text
    assert "For gender = male compared with female" in text
    assert text.count("\n- ") == len(fit.params)


def test_explain_intercepts_and_interactions():
    data = datasets.wvs()
    women = data[data.gender == "female"]
    odds = (women.poverty != "Too Little").sum() / (women.poverty == "Too Little").sum()
    assert f"above Too Little rather than Too Little or below are {odds:.3f}" in jo.explain(
        jo.ordinal("poverty ~ gender", data, nonparallel=True)
    )
    text = jo.explain(jo.ordinal("poverty ~ gender * age + shift + I(shift ** 2)", data))
    assert "For each unit more of age, where gender is female" in text
    assert text.count("has no meaning alone") == 3


PLOTS = {
    "probabilities": ["x"],
    "forest": [],
    "cutpoints": [],
    "empirical_logits": ["f"],
    "stacked_bars": ["f"],
    "observed_predicted": [],
    "residuals": ["f"],
    "influence": [],
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots_draw_on_the_axes_given(nasty, name):
    ax = Figure().subplots()
    assert getattr(jo.plot, name)(nasty, *PLOTS[name], ax=ax) is ax
    ax.figure.savefig(io.BytesIO())  # a label read as mathematics would raise here
    assert ax.has_data()


def test_plots_show_the_fits_numbers(poverty):
    curves = jo.plot.probabilities(poverty, "age", ax=Figure().subplots()).lines
    age = curves[0].get_xdata()[3]
    assert_allclose(
        [line.get_ydata()[3] for line in curves],
        poverty.predict(datasets.wvs().assign(age=age)).mean(),
    )
    forest = jo.plot.forest(poverty, ax=Figure().subplots())
    assert_allclose(forest.lines[0].get_xdata(), np.exp(poverty.params[:4]))
    assert forest.get_legend() is None
    bars = jo.plot.cutpoints(poverty, ax=Figure().subplots()).collections[-1].get_segments()
    assert_allclose([bar[0, 0] for bar in bars], np.exp(poverty.params[:4]))
    assert forest.get_xlabel() == "odds ratio above 1: towards Too Much"
    table = jo.power(poverty, [100, 300], runs=70, seed=1)
    assert_allclose(
        jo.plot.power(table, ax=Figure().subplots()).lines[0].get_ydata().astype(float),
        table.power[table.term == "age"],
    )


def test_the_report_is_whole_and_self_contained(nasty, tmp_path):
    jo.report(nasty, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    elements = tags(page)
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Sample and missing data",
        "Table 1",
        "The model",
        "Checks",
        "Alternatives and recommendation",
        "Predicted probabilities",
        "Methods",
    ]
    assert not {"b", "script", "link"} & {tag for tag, _ in elements}
    assert all(
        attributes.get("src", attributes.get("href", "#")).startswith(("data:", "#"))
        for _, attributes in elements
    )
    assert sum(tag == "img" for tag, _ in elements) == 5
    assert "Recommendation: the proportional odds model" in page
