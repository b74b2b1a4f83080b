"""Files keep their types and their order, whichever program wrote them."""

import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jaxord as jo
from tests import datasets
from tests.checks import assert_same_fit

FILES = Path(__file__).parent / "r_files"
DATA = datasets.synthetic(levels=3)
WORDS = np.array(["low", "mid", "high"])


def from_text(folder, text, name="a.csv", encoding="utf-8", **options):
    (folder / name).write_bytes(text.encode(encoding))
    return jo.read(folder / name, **options)


def workbook(path, rows, hidden=None):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        first = book.add_worksheet("hidden") if hidden else None
        sheet = book.add_worksheet("data")
        for k, row in enumerate(rows):
            for j, cell in enumerate(row):
                (sheet.write_string if isinstance(cell, str) else sheet.write)(k, j, cell)
        if first:
            first.write_column(0, 0, hidden)
            sheet.activate()
            first.hide()
    return path


def parts(folder, *orders):
    for k, order in enumerate(orders):
        y = pd.Categorical(WORDS[DATA.y - 1], WORDS).set_categories(order, ordered=True)
        DATA.assign(y=y).dropna().to_parquet(folder / f"{k}.parquet")
    return pyarrow.dataset.dataset(folder)


@pytest.mark.parametrize("first", [["mid", "high"], ["low", "high"]])
@pytest.mark.parametrize("last", [["low", "mid", "high"], ["low", "mid"]])
def test_parquet_files_get_the_one_order_that_all_agree_on(tmp_path, first, last):
    dataset = parts(tmp_path, first, last)
    for read in (lambda: jo.read(tmp_path), lambda: dataset, dataset.to_table):
        if "mid" in first or "high" in last:
            assert jo.ordinal("y ~ x", read()).levels == list(WORDS)
        else:
            with pytest.raises(jo.DataError, match="do not give one order"):
                jo.ordinal("y ~ x", read())


def test_parquet_loses_the_order_of_numbers_so_it_is_asked_for(tmp_path):
    data = DATA.assign(y=pd.Categorical(DATA.y, [3, 2, 1], ordered=True))
    data.to_parquet(path := tmp_path / "a.parquet")
    for stored in (jo.read(path), pyarrow.dataset.dataset(path)):
        with pytest.raises(jo.DataError, match="Parquet does not keep the order"):
            jo.ordinal("y ~ x", stored)
        assert_same_fit(jo.ordinal("y ~ x", stored, levels=[3, 2, 1]), jo.ordinal("y ~ x", data))


@pytest.mark.parametrize("ids", [[5, 6, 7], [5, 9, 6]])
def test_a_parquet_index_is_a_column(tmp_path, ids):
    frame = pd.DataFrame({"id": ids, "a": [1.5, 2, 3]})
    frame.set_index("id").to_parquet(tmp_path / "a.parquet")
    assert_frame_equal(jo.read(tmp_path / "a.parquet"), frame, check_like=True)


def test_a_column_that_is_whole_in_one_file_only(tmp_path):
    data = DATA.assign(z=DATA.z.mask(DATA.index < 300, DATA.z.round()))
    data[:300].astype({"z": int}).to_parquet(tmp_path / "0.parquet")
    data[300:].to_parquet(tmp_path / "1.parquet")
    assert jo.read(tmp_path).z.equals(data.z)
    assert_same_fit(*(jo.ordinal("y ~ z", d) for d in (pyarrow.dataset.dataset(tmp_path), data)))


def test_long_identifiers_stay_apart(tmp_path):
    ids = pd.array(10**17 + DATA.g, "Int64")
    ids[0] = pd.NA
    data = DATA.assign(g=ids)
    data.to_csv(tmp_path / "a.csv", index=False)
    data.to_parquet(tmp_path / "a.parquet")
    stored = [jo.read(tmp_path / "a.csv"), pyarrow.dataset.dataset(tmp_path / "a.parquet")]
    for one in (data, data.astype(object), pl.from_pandas(data), *stored):
        assert "30 clusters" in str(jo.ordinal("y ~ x", one, cluster="g"))
    assert from_text(tmp_path, f"a,b\n{10**20},1\n{10**20 + 1},2\n").a.nunique() == 2


def test_a_polars_categorical_has_the_base_that_pandas_would_give():
    data = DATA.sort_values("f", ascending=False)
    fit = jo.ordinal("y ~ f", pl.from_pandas(data).cast({"f": pl.Categorical}))
    assert_same_fit(fit, jo.ordinal("y ~ f", data))


def test_a_typed_cell_is_never_parsed_again(tmp_path):
    day = datetime.date(2020, 2, 29)
    rows = [
        ["number", "list", "code", "mixed", "day", "flag"],
        [1.234, "1,2", "007", 1.5, day, True],
        [2.125, "3,4", "010", "n/a", None, False],
        [3.0, "5,6", "011", "2.5", day, True],
    ]
    frame = jo.read(workbook(tmp_path / "a.xlsx", rows, hidden=["lookup", "x"]))
    expected = {
        "number": [1.234, 2.125, 3],
        "list": ["1,2", "3,4", "5,6"],
        "code": ["007", "010", "011"],
        "mixed": [1.5, np.nan, 2.5],
        "day": np.array([day, None, day], "datetime64[us]"),
        "flag": [True, False, True],
    }
    assert_frame_equal(frame, pd.DataFrame(expected))
    with pytest.raises(jo.DataError, match="Did you mean 'data'"):
        jo.read(tmp_path / "a.xlsx", sheet="Data1")


def test_lists_of_answers_remarks_and_rs_tables(tmp_path):
    assert from_text(tmp_path, 'w,picks\n0.5,"1,2"\n1.5,3\n').picks.tolist() == ["1,2", "3"]
    remarked = from_text(tmp_path, "a,b,c,\nx,y,z,check\nx,y,z,\nx,y,z,\n")
    assert list(remarked) == ["a", "b", "c", "column 4"]
    for sign in " \t":
        table = '"a" "b"\n"1" 2.5 "x"\n"2" 3.5 "y"\n'.replace(" ", sign)
        assert from_text(tmp_path, table).iloc[1].to_dict() == {"column 1": 2, "a": 3.5, "b": "y"}


def test_only_the_double_quote_quotes(tmp_path):
    lines = ["id,text", "1,'tis fine", *(f"{k},ok" for k in range(30_000)), "2,the parents'"]
    frame = from_text(tmp_path, "\n".join([*lines, '3,"a, b\n\nc"']))
    assert len(frame) == 30_003
    assert frame.text.iloc[[0, -2, -1]].tolist() == ["'tis fine", "the parents'", "a, b\n\nc"]
    assert len(from_text(tmp_path, f"a,b\n1,x\n2,{'x' * 200_000}\n").b[1]) == 200_000
    for body in (lines, lines[:3]):
        with pytest.raises(jo.DataError, match="never closed"):
            from_text(tmp_path, "\n".join([*body, '3,"open', "4,ok"]), columns=["id"])


@pytest.mark.parametrize(
    ("text", "written", "stated"),
    [
        ("≥18.5 kg/m²", "utf-8", None),
        ("≥18.5 kg/m²", "utf-16-le", None),
        ("≥18.5 kg/m²", "utf-8-sig", "utf-8-sig"),
        ("≥18.5 kg/m²", "utf-8-sig", "utf-8"),
        ("très", "latin-1", "latin-1"),
        ("très", "cp1252", None),
    ],
)
@pytest.mark.parametrize("before", [1, 50_000])
def test_encodings(tmp_path, text, written, stated, before):
    (tmp_path / "a.csv").write_bytes(("a,b\n" + "1,x\n" * before + f"2,{text}\n").encode(written))
    assert jo.read(tmp_path / "a.csv", encoding=stated).iloc[-1].to_dict() == {"a": 2, "b": text}


QUALTRICS = [
    ["StartDate", "Q1", "Q2"],
    ["Start Date", "How is your health,\nin general?", "Age"],
    ['{"ImportId":"startDate"}', '{"ImportId":"QID1"}', '{"ImportId":"QID2_TEXT"}'],
    ["today", 3, 41],
    ["today", 1, 29],
]
SURVEYMONKEY = [
    ["Respondent ID", "Your health?", "Rate these", "", "Age"],
    ["", "Response", "Food", "Staff", "Open-Ended Response"],
    [101, "Good", 1, 2, 41],
    [102, "Poor", 3, 4, 29],
]


def exports(folder, rows):
    pd.DataFrame(rows).to_csv(folder / "a.csv", header=False, index=False)
    return jo.read(folder / "a.csv"), jo.read(workbook(folder / "a.xlsx", rows))


@pytest.mark.parametrize("rows", [QUALTRICS, QUALTRICS[:2] + QUALTRICS[3:]])
def test_qualtrics(tmp_path, rows):
    for frame in exports(tmp_path, rows):
        assert_frame_equal(frame, pd.DataFrame(QUALTRICS[3:], columns=QUALTRICS[0]))
        assert frame.attrs["labels"] == dict(zip(*QUALTRICS[:2], strict=True))


def test_surveymonkey(tmp_path):
    names = ["Respondent ID", "Your health?", "Rate these - Food", "Rate these - Staff", "Age"]
    for frame in exports(tmp_path, SURVEYMONKEY):
        assert_frame_equal(frame, pd.DataFrame(SURVEYMONKEY[2:], columns=names))


def test_the_header_row_can_be_named(tmp_path):
    rows = [["wave", "one", "two"], ["", "", ""], ["id", 2019, 2020], [1, 5, 6], [2, 7, 8]]
    exports(tmp_path, rows)
    for name in ("a.csv", "a.xlsx"):
        expected = pd.DataFrame(rows[3:], columns=["id", "2019", "2020"])
        assert_frame_equal(jo.read(tmp_path / name, header_row=3), expected)
        with pytest.raises(jo.DataError, match="Row 2 is blank"):
            jo.read(tmp_path / name, header_row=2)


@pytest.mark.parametrize("lost", [333, 400])
def test_a_transport_file_that_was_cut_short(tmp_path, lost):
    pyreadstat.write_xport(DATA[["x", "z", "y"]], path := tmp_path / "a.xpt")
    assert len(jo.read(path)) == 600
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(jo.DataError, match="middle of a row"):
        jo.read(path)


@pytest.mark.parametrize(("name", "day"), [("a.sav", "DATE11"), ("a.dta", "%td")])
def test_one_bad_byte_or_date_spoils_nothing_else(tmp_path, name, day):
    write = pyreadstat.write_sav if name == "a.sav" else pyreadstat.write_dta
    frame = pd.DataFrame({"a": [1.0, 2], "day": [0, 1e15]})
    labels = {"a": {1: "trQs", 2: "twö"}}
    write(
        frame, path := tmp_path / name, variable_value_labels=labels, variable_format={"day": day}
    )
    path.write_bytes(path.read_bytes().replace(b"trQs", b"tr\xe8s"))
    data = jo.read(path)
    assert data.a.tolist() == ["très", "twö"]
    assert data.day[0].year == (1582 if name == "a.sav" else 1960)
    assert pd.isna(data.day[1])


def test_r_files():
    for data in (jo.read(FILES / "survey.rds"), jo.read(FILES / "two.rda", sheet="survey")):
        assert list(data.health.cat.categories) == ["Poor", "Fair", "Très bon", "Don't know"]
        assert (data.health.cat.ordered, data.region.cat.ordered) == (True, False)
        assert list(data.region.cat.categories) == ["South", "North"]
        assert data.party.tolist()[:3] == ["Left", "Right", "Refused"]
        assert data.isna().sum().tolist() == [0, 1, 0, 2, 1, 1, 1, 1, 1]
        assert data.iloc[0].tolist()[3:] == [30, "Left", 2, True, "é", pd.Timestamp("2020-02-29")]
        assert data.attrs["labels"] == {"age": "Age in years"}
        assert list(jo.frequencies(data, "health").level) == ["Poor", "Très bon"]
    cars = jo.read(FILES / "two.rda", sheet="cars")
    assert cars.iloc[0].tolist() == ["Mazda", 2.5, 3_000_000_001, -0.25, "two"]
    assert pd.isna(cars.serial[1])
    with pytest.raises(jo.DataError, match=r"'survey', 'cars'\. Name one"):
        jo.read(FILES / "two.rda")


def test_a_portable_file(tmp_path):
    pyreadstat.write_por(DATA[["y", "f"]], tmp_path / "a.por", column_labels=["Outcome", "Group"])
    data = jo.read(tmp_path / "a.por")
    assert (data.Y.tolist(), data.F.tolist()) == (DATA.y.tolist(), DATA.f.tolist())
    assert data.attrs["labels"]["Y"] == "Outcome"


def test_a_sas_catalog_beside_the_file(tmp_path, monkeypatch):
    """No library writes a catalog, so its reader is replaced."""
    pyreadstat.write_xport(DATA[["y"]], tmp_path / "a.xpt", variable_format={"y": "HEALTH8."})
    catalog = SimpleNamespace(value_labels={"HEALTH": {1.0: "Poor", 2.0: "Good", 3.0: "Refused"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalog))
    assert jo.read(tmp_path / "a.xpt").y.dtype == float
    (tmp_path / "FORMATS.sas7bcat").touch()
    assert jo.ordinal("y ~ 1", jo.read(tmp_path / "a.xpt")).levels == ["Poor", "Good"]
    with pytest.raises(jo.DataError, match="holds only labels"):
        jo.read(tmp_path / "FORMATS.sas7bcat")


TEXTS = st.text("abé≥ ,;'\"1.", max_size=6).map(lambda text: f"x{text}x")


@st.composite
def frames(draw):
    rows = draw(st.integers(2, 12))

    def column(values):
        return draw(st.lists(values, min_size=rows, max_size=rows))

    levels = draw(st.lists(TEXTS, min_size=2, max_size=5, unique=True))
    days = st.dates(datetime.date(1901, 1, 1), datetime.date(2100, 1, 1))
    columns = {
        "whole": column(st.integers(-(10**6), 10**6)),
        "real": [
            0.5,
            *column(st.just(np.nan) | st.integers(-(10**7), 10**7).map(lambda k: k / 1e3))[1:],
        ],
        "text": column(TEXTS),
        "level": pd.Categorical(column(st.sampled_from(levels)), levels, ordered=True),
        "day": np.array(column(days), "datetime64[us]"),
    }
    return pd.DataFrame(columns)


@given(frames())
def test_round_trips_by_pandas_and_xlsxwriter(tmp_path_factory, frame):
    folder = tmp_path_factory.mktemp("trip")
    frame.to_parquet(folder / "a.parquet")
    assert_frame_equal(jo.read(folder / "a.parquet"), frame)
    frame = frame.astype({"level": "str"})
    frame.to_excel(folder / "a.xlsx", index=False, engine="xlsxwriter")
    assert_frame_equal(jo.read(folder / "a.xlsx"), frame)
    for separator, decimal in [(",", "."), (";", ","), ("\t", ".")]:
        frame.to_csv(folder / "a.csv", index=False, sep=separator, decimal=decimal)
        assert_frame_equal(jo.read(folder / "a.csv"), frame.astype({"day": "str"}))


@given(frames(), st.sampled_from(["sav", "dta"]), st.integers(-5, 5))
def test_round_trips_by_pyreadstat(tmp_path_factory, frame, kind, first):
    path = tmp_path_factory.mktemp("trip") / f"a.{kind}"
    labels = {"level": dict(enumerate(frame.level.cat.categories, first))}
    coded = frame.assign(level=frame.level.cat.codes + float(first))
    getattr(pyreadstat, f"write_{kind}")(coded, path, variable_value_labels=labels)
    data = jo.read(path)
    assert [dtype.kind for dtype in data.dtypes][1:] == [dtype.kind for dtype in frame.dtypes][1:]
    assert_frame_equal(data.astype(object), frame.astype(object))
    assert data.level.cat.ordered
    assert data.level.rank().equals(frame.level.rank())
