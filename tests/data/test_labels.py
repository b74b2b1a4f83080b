"""Labelled columns: what is no answer is left out and counted, and a code is as good as a label."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.cli import app
from jaxord.data.labels.non_answers import PHRASES, is_non_answer
from jaxord.data.labels.suspects import suspect_codes
from tests import datasets
from tests.checks import assert_same_fit

ROW = np.arange(600)
BASE = datasets.synthetic(levels=3)
CODES = pd.DataFrame(
    {
        "id": ROW,
        "y": BASE.y.mask(ROW % 20 == 0, 9).mask(ROW % 50 == 1, -9),
        "age": (50 + 10 * BASE.x).round().mask(ROW % 30 == 2, 999).mask(ROW % 40 == 3),
        "party": BASE.f.map({"a": 1, "b": 2, "c": 3}).mask(ROW % 15 == 4, -9),
        "income": BASE.n.mask(ROW % 25 == 5, 8),
    },
    dtype=float,
)
LABELS = {
    "y": {-9: "Refused", 1: "Low", 2: "Mid", 3: "High", 9: "Don't know"},
    "age": {999: "DK"},
    "party": {-9: "Refused", 1: "Left", 2: "Right", 3: "other", 7: "No answer"},
    "income": {1: "Small", 2: "Middling", 3: "Large", 8: "Not applicable"},
}
CLEAN = CODES.replace({"y": {9: np.nan, -9: np.nan}, "age": {999: np.nan}, "income": {8: np.nan}})


def saved(folder, labels=LABELS, frame=CODES):
    pyreadstat.write_sav(frame, path := folder / "a.sav", variable_value_labels=labels)
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return jo.read(saved(tmp_path_factory.mktemp("labels")))


@pytest.fixture(scope="module")
def expected():
    return jo.ordinal("y ~ age + income + C(party)", CLEAN, base={"party": 1})


def summary(fit):
    return " ".join(str(fit).split())


def streamed(data, folder):
    data.to_parquet(folder / "a.parquet", row_group_size=250)
    return pyarrow.dataset.dataset(folder / "a.parquet")


JOURNEYS = {
    "as read": lambda data, _: data,
    "recoded": lambda data, _: jo.recode(data, missing={"id": [-1]}),
    "merged into another": lambda data, _: pd.DataFrame({"id": ROW}).merge(data, on="id"),
    "renamed and back": lambda data, _: data.add_prefix("v").rename(columns=lambda v: v[1:]),
    "stacked": lambda data, _: pd.concat([data[:300], data[300:]]),
    "stacked from waves": lambda data, _: data.astype({"y": "str", "party": "str"}),
    "streamed": streamed,
    "merged and streamed": lambda data, at: streamed(data.merge(CODES[["id"]]), at),
    "through Parquet": lambda data, at: jo.read(streamed(data, at).files[0]),
    "as an Arrow table": lambda data, _: pyarrow.Table.from_pandas(data),
}


@pytest.mark.parametrize("journey", JOURNEYS)
def test_non_answers_are_left_out_wherever_the_frame_has_been(data, expected, journey, tmp_path):
    fit = jo.ordinal("y ~ age + trend(income) + party", JOURNEYS[journey](data, tmp_path))
    assert_same_fit(fit, expected)
    assert fit.levels == ["Low", "Mid", "High"]
    assert "party[T.Refused]" in fit.params
    assert "non-answers to y: Refused 12, Don't know 30" in summary(fit)
    if not any(word in journey for word in ("stream", "Parquet", "Arrow")):
        assert "non-answers to age: DK 20" in summary(fit)


def test_the_rows_add_up_in_order(data, tmp_path):
    fit = jo.ordinal("y ~ age", data, subset="id >= 100 and age != 50")
    inside = CODES[(ROW >= 100) & (CODES.age != 50)]
    answered = inside[inside.y.isin([1, 2, 3])]
    counts = {
        "outside": 600 - len(inside),
        "refused": (inside.y == -9).sum(),
        "unsure": (inside.y == 9).sum(),
        "age": (answered.age == 999).sum(),
        "missing": answered.age.isna().sum(),
        "fitted": fit.nobs,
    }
    assert sum(counts.values()) == 600
    line = (
        "Subset id >= 100 and age != 50 Rows 600 read; {outside} outside the subset; non-answers "
        "to y: Refused {refused}, Don't know {unsure}; non-answers to age: DK {age}; missing age "
        "{missing}; {fitted} fitted. {unknown} rows are kept"
    )
    unknown = (inside.age.isna() | (inside.age == 999)).sum()
    assert line.format(**counts, unknown=unknown) in summary(fit)
    fit.save(tmp_path / "fit.json")
    assert str(jo.load(tmp_path / "fit.json")) == str(fit)
    jo.report(fit, tmp_path / "report.html")
    page = " ".join(html.unescape((tmp_path / "report.html").read_text()).split())
    assert f"<td>y: Don't know</td> <td>{counts['unsure']}</td>" in page
    assert page.count("id >= 100 and age != 50") == 2


def test_levels_keep_a_non_answer_that_they_name(data, tmp_path):
    partly = jo.read(saved(tmp_path, {"y": {1: "Low", 9: "Don't know", -9: "Refused"}}))
    for frame, levels in [
        (data, [1, 2, 3, 9]),
        (data, ["low", "Mid", "High", "Don't know"]),
        (data, {1: "a", 2: "b", 3: "c", 9: "d"}),
        (partly, ["Low", 2, 3, "Don't know"]),
    ]:
        assert jo.ordinal("y ~ 1", frame, levels=levels).nobs == 588


def test_other_phrases_or_none(tmp_path):
    labels = {"y": {-9: "Verweigert", 1: "a", 2: "b", 3: "c", 9: "Weiß nicht"}}
    path = saved(tmp_path, labels)
    with pytest.raises(jo.DataError, match=r"-9 \(Verweigert\).*9 \(Weiß nicht\).*missing answer"):
        jo.ordinal("y ~ 1", jo.read(path))
    assert jo.ordinal("y ~ 1", jo.read(path, non_answers=["verweigert", "weiß nicht"])).nobs == 558
    assert len(jo.ordinal("y ~ age", jo.read(saved(tmp_path), non_answers=False)).levels) == 5


def test_a_file_never_ranks_a_non_answer_that_its_label_does_not_show(tmp_path):
    labels, phrases = (
        {"y": {-9: "Wave 1", 1: "a", 2: "b", 3: "c", 9: "Wave 3"}},
        ["Wave 1", "Wave 3"],
    )
    data, path = jo.read(saved(tmp_path, labels), non_answers=phrases), tmp_path / "a.parquet"
    data.to_parquet(path)
    for again in (jo.read(path), pd.read_parquet(path), pyarrow.dataset.dataset(path)):
        assert jo.ordinal("y ~ 1", again).levels == ["a", "b", "c"]
    data.merge(pd.DataFrame({"wave": [2]}), how="cross").to_parquet(path)
    assert jo.ordinal("y ~ 1", jo.read(path, non_answers=phrases)).levels == ["a", "b", "c"]
    with pytest.raises(jo.DataError, match="no order of its own"):
        jo.ordinal("y ~ 1", pd.read_parquet(path))
    for read in (jo.read, pyarrow.dataset.dataset):
        with pytest.raises(jo.DataError, match="the same non_answers="):
            jo.multinomial("y ~ 1", read(path))


def test_a_folder_has_the_non_answers_of_all_its_files(tmp_path):
    (folder := tmp_path / "waves").mkdir()
    answers = {1: "a", 2: "b", 3: "c"}
    for k, extra in enumerate([{}, {4: "?"}, {4: "?", 5: "Wave 3"}]):
        codes = pd.DataFrame({"y": np.resize([*answers, *extra], 60).astype(float)})
        path = saved(tmp_path, {"y": answers | extra}, codes)
        jo.read(path, non_answers=["?", "Wave 3"]).to_parquet(folder / f"{k}.parquet")
    for read in (jo.read, pyarrow.dataset.dataset):
        assert jo.ordinal("y ~ 1", read(folder)).nobs == 60 + 45 + 36


def test_named_non_answers_count_anywhere_on_a_scale_and_must_be_spelt_right(tmp_path):
    path = saved(tmp_path, {"y": {-9: "first", 1: "a", 2: "Weiss nicht", 3: "c", 9: "last"}})
    data = jo.read(path, non_answers=["Weiss nicht", "Other", "first", "last"])
    assert jo.ordinal("y ~ 1", data).levels == ["a", "c"]
    with pytest.raises(jo.DataError, match="Did you mean 'Weiss nicht'"):
        jo.read(path, non_answers=["Weis nicht"])


def test_a_middle_not_sure_and_a_top_code_are_answers(tmp_path):
    labels = {"y": {1: "No", 2: "Not sure", 3: "Yes"}, "age": {89: "89 or older"}}
    data = jo.read(saved(tmp_path, labels, CLEAN.assign(age=CLEAN.age.mask(ROW == 7, 89))))
    assert jo.ordinal("y ~ age", data).nobs == jo.ordinal("y ~ age", CLEAN).nobs


@pytest.mark.parametrize(
    "label",
    ["DK", "dk/na", "DON’T KNOW", "Dont know/Not sure", "-9. Refused", "Refused (vol.)", "N/A"],
)
def test_spellings_of_no_answer(label):
    assert is_non_answer(label, PHRASES)


@pytest.mark.parametrize("label", ["No", "None", "Missing teeth", "Other/DK", "Never", "5", ""])
def test_labels_that_are_answers(label):
    assert not is_non_answer(label, PHRASES)


@pytest.mark.parametrize(
    ("counts", "suspects"),
    [
        (dict.fromkeys([*range(1, 16), 77, 99], 9), [77, 99]),
        ({**dict.fromkeys(range(1, 6), 100), 7: 2, 9: 11}, [7, 9]),
        (dict.fromkeys([*range(18, 89), 999], 5), [999]),
        (dict.fromkeys([-9, -1, *range(18, 89)], 5), [-9, -1]),
        (dict.fromkeys([-99, -2.1, -0.3, 0.2, 1.7], 5), [-99]),
        ({1: 50, 2: 50, 9: 3}, [9]),
        ({4: 200, 5: 3, 6: 84, 8: 103}, []),
        ({1: 30, 2: 30, 3: 10, 8: 30}, []),
        ({0: 90, 1: 40, 2: 9, 3: 4, 5: 1, 9: 1}, []),
        (dict.fromkeys([*range(18, 86), 88, 98, 99], 1), []),
        (dict.fromkeys([0, 1, 2, 3, 9, 15, 31, 60, 99], 1), []),
        (dict.fromkeys([-2, -1, 1, 2], 5), []),
        (dict.fromkeys(range(-9, 9), 5), []),
    ],
)
def test_which_bare_codes_are_doubted(counts, suspects):
    assert suspect_codes(np.array(list(counts), float), np.array(list(counts.values()))) == suspects


def test_bare_codes_are_refused_with_both_ways_out():
    data = CODES.assign(y=BASE.y)
    for formula in (
        "y ~ age",
        "y ~ bs(age, df=4)",
        "y ~ np.log(age)",
        "y ~ I(age > 60)",
        "I(age > 60) ~ 1",
    ):
        with pytest.raises(jo.DataError, match=r"missing=\{'age': \[999\]\}.*I\(age\)"):
            jo.ordinal(formula, data)
    with pytest.raises(jo.DataError, match="999"):
        jo.table_one(data, "y", ["age"])
    assert jo.table_one(data, "y", ["I(age)"]).Variable[1] == "age"
    assert jo.ordinal("y ~ I(age) + I(age**2) + C(income)", data).nobs == 585
    assert jo.ordinal("y ~ age", data, subset="age < 999").nobs == 565


def test_the_whole_column_is_judged_and_not_a_subset():
    data = BASE.assign(k=ROW % 9 + 1)
    assert jo.ordinal("y ~ k", data, subset=(data.k < 4) | (ROW == 8)).nobs == 202


@pytest.mark.parametrize(
    ("subset", "rows"),
    [
        ("party != -9", CODES.party != -9),
        ("party != 'Other'", CODES.party != 3),
        ("party in [1, 'Right']", CODES.party.isin([1, 2])),
        ("~party.isin([1, 2])", ~CODES.party.isin([1, 2])),
        ("party != 7", CODES.party != 7),
        ("income >= 2", CODES.income.isin([2, 3])),
        ("'Middling' >= income", CODES.income <= 2),
        ("income < 8", CODES.income < 8),
        ("1 < income <= 2 | party == 1", (CODES.income == 2) | (CODES.party == 1)),
        ("party.ne(2)", CODES.party != 2),
        ("party != True", CODES.party != 1),
        ("income.gt('Small')", CODES.income.isin([2, 3])),
        ("income.between(2, 3, inclusive='left')", CODES.income == 2),
        ("age != 999", CODES.age != 999),
        ("age != 'DK' and age.notna()", CODES.age < 999),
        ("age > 50", CLEAN.age > 50),
        ("not age > 50", ~(CLEAN.age > 50)),
    ],
)
def test_a_subset_takes_codes_or_labels(data, subset, rows):
    fit = jo.ordinal("y ~ 1", data, subset=subset)
    assert fit.used.tolist() == (rows & CLEAN.y.notna()).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: jo.ordinal("y ~ 1", d, subset="party != 4"), "no value of 'party'.*1 = Left"),
        (lambda d: jo.ordinal("y ~ 1", d, subset="party != 'Rihgt'"), "Did you mean 'Right'"),
        (lambda d: jo.ordinal("y ~ 1", d, subset="age == 'old'"), "holds numbers"),
        (lambda d: jo.ordinal("y ~ I(party == 'Lfet')", d), "Did you mean 'Left'"),
        (lambda d: jo.ordinal("y ~ 1", BASE, subset="f != 'd'"), "no value of 'f'"),
        (lambda d: jo.recode(d, missing={"party": ["Refuse"]}), "Did you mean 'Refused'"),
        (lambda d: jo.effects(jo.ordinal("y ~ age", d), at={"age": 999}), "a non-answer"),
        (lambda d: jo.recode(d, missing=["Refuse"]), "Did you mean 'Refused'"),
        (lambda d: jo.recode(d, values={"y": {"a": ["Lwo"], "b": [2, 3]}}), "Did you mean 'Low'"),
    ],
)
def test_a_value_that_matches_nothing_is_refused(data, call, message):
    with pytest.raises(jo.DataError, match=message):
        call(data)


def test_labels_that_are_numerals_are_never_guessed(tmp_path):
    data = jo.read(saved(tmp_path, {"party": {-9: "x", 1: "0", 2: "1", 3: "2"}}, CLEAN))
    with pytest.raises(jo.DataError, match="both the label '2' and the code of '1'"):
        jo.ordinal("y ~ 1", data, subset="party == 2")
    assert (CODES.party[jo.ordinal("y ~ 1", data, subset="party == '2'").used] == 3).all()


def test_codes_in_base_at_reference_formulas_and_new_rows(data, tmp_path):
    fit = jo.ordinal("y ~ age + trend(income) + party", data, base={"party": 2})
    assert "party[T.Left]" in fit.params
    assert jo.predictions(fit, at={"party": 3}).equals(jo.predictions(fit, at={"party": "other"}))
    assert "High: age" not in jo.multinomial("y ~ age", data, reference=3).params
    assert_same_fit(
        jo.ordinal("I(y >= 2) ~ I(party == 1)", data),
        jo.ordinal("I(y >= 2) ~ I(party == 1)", CLEAN, subset="party > 0"),
    )
    fit.save(tmp_path / "fit.json")
    from_codes = jo.load(tmp_path / "fit.json").predict(CODES)
    assert_allclose(from_codes, fit.predict(data))
    assert from_codes.Low.isna().equals(CLEAN.age.isna() | CLEAN.income.isna())


def test_recode_everywhere_merge_and_reverse(data):
    assert jo.recode(CODES, missing=[-9, 999]).age.equals(CLEAN.age)
    assert "Refused" not in jo.recode(data, missing=[-9]).party.cat.categories
    merged = jo.recode(data, values={"y": {"lower": [1, "Mid"], "upper": [3]}})
    assert "lower" in summary(fit := jo.ordinal("y ~ age", merged))
    assert "Refused 12, Don't know 30" in summary(fit)
    forward = jo.ordinal("y ~ age", data).params.age
    assert_allclose(jo.ordinal("y ~ age", jo.recode(data, reverse="y")).params.age, -forward)
    turned = jo.ordinal("y ~ age", jo.recode(data, reverse=["age"]))
    assert_allclose(turned.params.age, -forward)
    assert "non-answers to age: DK" in summary(turned)
    assert jo.recode(CLEAN, reverse={"y": (1, 5)}).y.equals(6 - CLEAN.y)
    with pytest.raises(jo.DataError, match="may stand for a missing answer"):
        jo.recode(CODES, reverse="y")


@given(st.lists(st.sampled_from(["y", "age", "party", "income"]), unique=True))
def test_reversing_twice_changes_nothing(data, names):
    pd.testing.assert_frame_equal(jo.recode(jo.recode(data, reverse=names), reverse=names), data)


def test_two_labelled_columns_are_compared_by_their_answers(data):
    earlier = data.assign(before=data.y.shift())
    fit = jo.ordinal("y ~ 1", earlier, subset="before >= y")
    assert fit.used.tolist() == (CLEAN.y.shift() >= CLEAN.y).tolist()


def test_a_stray_code_does_not_put_a_non_answer_in_the_middle(tmp_path):
    frame = CODES.assign(y=CODES.y.replace({9: 4, -9: 99}))
    data = jo.read(saved(tmp_path, {"y": {1: "Low", 3: "High", 4: "Don't know"}}, frame))
    with pytest.raises(jo.DataError, match="also holds 99"):
        jo.ordinal("y ~ 1", data)
    assert jo.ordinal("y ~ 1", jo.recode(data, missing={"y": [99]})).levels == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_decimal_code_in_single_precision(dtype):
    data = BASE.assign(z=BASE.z.mask(ROW < 9, 99.9).astype("float32").astype(dtype))
    with pytest.raises(jo.DataError, match=r"missing=\{'z': \[99\.9\]"):
        jo.ordinal("y ~ z", data)
    assert jo.ordinal("y ~ z", jo.recode(data, missing={"z": [99.9]})).nobs == 591
    assert jo.ordinal("y ~ z", data, subset="z != 99.9").nobs == 591


def test_a_refusal_to_choose(tmp_path):
    travel = datasets.travel()[["individual", "mode", "wait", "choice"]]
    travel["choice"] = (travel.choice == "yes").astype(float).mask(travel.index == 5, 9)
    data = jo.read(saved(tmp_path, {"choice": {0: "No", 1: "Yes", 9: "Refused"}}, travel))
    fit = jo.choice("choice ~ wait", data, case="individual", alternative="mode")
    assert "840 read; non-answers to choice: Refused 1; 3 more in the same cases" in summary(fit)


def test_descriptive_tables(data):
    table = jo.frequencies(data, "y", ["party", "income"])
    assert list(table.iloc[0, :3]) == ["Left", "Small", "Low"]
    assert table["count"].sum() == 558
    assert "Non-answers to y are left out: Refused 12, Don't know 30." in table.notes


def test_nhanes():
    data = datasets.nhanes()
    for name in ("INDHHIN2", "DMDEDUC2"):
        with pytest.raises(jo.DataError, match=f"{name}.*may stand for"):
            jo.ordinal(f"HUQ010 ~ {name}", data)
    table = jo.frequencies(data, "RIAGENDR", subset="RIDAGEYR >= 20 and RIDEXPRG != 1")
    assert table["count"].sum() == ((data.RIDAGEYR >= 20) & (data.RIDEXPRG != 1)).sum()
    assert jo.ordinal("HUQ010 ~ 1", data, subset="RIDAGEYR >= 20 and RIDEXPRG != 1").nobs == 5507


def test_the_manual_lists_every_phrase():
    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text().casefold()
    rows = re.findall(r"^\| (?:don't know|refused|no answer|not asked) \| (.*) \|$", manual, re.M)
    assert set(", ".join(rows).split(", ")) == set(PHRASES)


def test_the_command_line(tmp_path, capsys):
    path, other = saved(tmp_path), tmp_path / "other.csv"
    pd.DataFrame({"id": ROW, "k": BASE.n.mask(ROW < 60, 99), "g": ROW % 100}).to_csv(other)
    flags = f"--join {other} --on id --missing 99 --reverse y --cluster g --subset party!=-9"
    app(["fit", str(path), "y ~ age + k", *flags.split()], standalone_mode=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert re.search(r"y: High \(\d+\) < Mid .* 40 outside the subset; non-answers to y", printed)
    assert re.search(r"non-answers to age: DK 20; missing age \d+, k \d+", printed)
    clusters = (ROW % 100)[(ROW >= 60) & (CODES.party > 0) & CLEAN.y.notna() & CLEAN.age.notna()]
    assert 99 in clusters
    assert f"{len(set(clusters))} clusters" in printed
    app(["fit", str(path), "y ~ 1", "--non-answers", "none"], standalone_mode=False)
    assert "Refused (12) < Low" in capsys.readouterr().out


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y.cat.remove_categories("Refused"),
        lambda y: y.cat.remove_unused_categories(),
        lambda y: y.cat.add_categories("Highest"),
        lambda y: y.cat.reorder_categories(["Low", "Mid", "High", "Don't know", "Refused"]),
        lambda y: y.cat.set_categories(["Low", "Mid", "High", "Don't know"]),
        lambda y: y.cat.rename_categories({"Don't know": "Weiß nicht"}),
        lambda y: y.map(str.upper),
        lambda y: pd.concat([y[:99], y[99:]]).cat.remove_categories("Refused"),
        lambda y: y.cat.as_unordered().cat.as_ordered().cat.remove_categories("Refused"),
    ],
)
def test_the_declaration_survives_a_merge_and_then_new_categories(data, change):
    merged = data.merge(pd.DataFrame({"id": ROW, "other": 1}))
    fit = jo.ordinal("y ~ age", merged.assign(y=change(merged.y)))
    assert_allclose(fit.params, jo.ordinal("y ~ age", CLEAN).params)


def test_dont_know_before_a_last_other_is_no_middle_answer(tmp_path):
    labels = {"y": {1: "Low", 2: "Mid", 3: "High", 4: "Don't know", 5: "Other"}}
    data = jo.read(saved(tmp_path, labels, CODES.assign(y=CODES.y.replace({9: 4, -9: 5}))))
    assert jo.multinomial("y ~ 1", data).levels == ["Low", "Mid", "High", "Other"]


def test_a_number_keeps_its_non_answers_when_it_is_grouped(data):
    ages = {"young": range(50), "old": range(50, 120)}
    grouped = jo.recode(data, values={"age": ages})
    assert (grouped.age == "DK").sum() == (CODES.age == 999).sum()
    assert jo.ordinal("age ~ 1", grouped).nobs == CLEAN.age.count()


def test_two_waves_keep_each_others_non_answers(data):
    later = data.y.cat.rename_categories({"Don't know": "Unsure"})
    both = [*data.y.cat.categories, "Unsure"]
    y = pd.concat([one.cat.set_categories(both) for one in (data.y, later)])
    assert jo.ordinal("y ~ 1", pd.DataFrame({"y": y})).levels == ["Low", "Mid", "High"]


def test_a_renamed_non_answer_is_never_ranked_after_parquet(data, tmp_path):
    renamed = data.assign(y=data.y.cat.rename_categories({"Don't know": "Weiß nicht", "Mid": "M"}))
    renamed.to_parquet(path := tmp_path / "a.parquet")
    for read in (jo.read, pd.read_parquet):
        with pytest.raises(jo.DataError, match=r"the same non_answers=|no order of its own"):
            jo.ordinal("y ~ 1", read(path))
    again = jo.read(path, non_answers=["Refused", "Weiß nicht"])
    assert jo.ordinal("y ~ 1", again).levels == ["Low", "M", "High"]
