"""Files as people save them give the clean file's frame."""

import bz2
import gzip
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import jaxord as jo
from jaxord.data.files import archives
from tests import datasets

CLEAN = pd.DataFrame(
    {
        "santé": ["Très bon", "None", "Bon, en somme", None] * 5,
        "age": [31, 45, 1200, 27] * 5,
        "bmi": [22.5, np.nan, 1031.25, 19.0] * 5,
    }
)
TEXT = CLEAN.to_csv(index=False)
SEMICOLONS = CLEAN.to_csv(index=False, sep=";", decimal=",")
VARIANTS = {
    "clean": TEXT.encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "Windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": TEXT.replace("\n", "\r").encode(),
    "Unicode text from Excel": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "decimal commas": SEMICOLONS.encode("cp1252"),
    "thousands": SEMICOLONS.replace("1200", "1.200").replace("1031", "1.031").encode(),
    "padded": SEMICOLONS.replace(";", " ; ").encode(),
    "blank rows": ("\n\n" + TEXT.replace("19.0\n", "19.0\n\n,,\n")).encode(),
    "title": ("Health survey, wave 2\n\n" + SEMICOLONS).encode(),
    "title in a cell": ("Health survey,,\n,,\n" + TEXT).encode(),
    "missing words": TEXT.replace("45,", "45,n/a").replace("\n,27", "\nNA,27").encode(),
    "spaces on a line": TEXT.replace("19.0\n", "19.0\n   \n", 1).encode(),
    "total row": (TEXT + "Total,6515,5363.75\n").encode(),
    "total and mean": (TEXT + "Total,6515,5363.75\nMean,325.75,357.6\n").encode(),
    "separators after the data alone": TEXT.replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "trailing separators": SEMICOLONS.replace("\n", ";\n").encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_variants(tmp_path, variant):
    (path := tmp_path / "data [1].csv").write_bytes(VARIANTS[variant])
    assert_frame_equal(jo.read(path), CLEAN)
    assert_frame_equal(jo.read(path, ["bmi", "santé"]), CLEAN[["bmi", "santé"]])


def test_other_formats(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    (tmp_path / "a.TSV.bz2").write_bytes(bz2.compress(CLEAN.to_csv(index=False, sep="\t").encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/a.csv", TEXT)
        archive.writestr("__MACOSX/._a.csv", "")
    CLEAN.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        CLEAN.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"].write(0, 0, "Health survey")
    for path in tmp_path.iterdir():
        assert_frame_equal(jo.read(path), CLEAN, obj=path.name)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_numbers_are_read_exactly(tmp_path_factory, numbers, dialect):
    frame, path = (
        pd.DataFrame({"a": numbers, "b": 0.5}),
        tmp_path_factory.mktemp("numbers") / "a.csv",
    )
    frame.to_csv(path, index=False, sep=dialect[0], decimal=dialect[1])
    assert jo.read(path).a.tolist() == numbers


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"a;b\n1,234;1\n2,500;2\n", r"'1,234' could be a decimal.*decimal="),
        ("a.csv", b"a,a\n1,2\n", "Several columns are named 'a'"),
        ("a.csv", b"", "empty"),
        ("a.csv", b"a,b\n", "no rows"),
        ("a.csv", b"a,b\n1,2\n3,4,5\n6,7\n", "same number of fields"),
        ("a.csv", b"a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "same number of fields"),
        ("a.dta", b"not Stata", "cannot be read"),
        ("a.csv.gz", b"not gzip", "cannot be read"),
        ("a.bin", bytes(range(256)), "not text"),
    ],
)
def test_faulty_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(jo.DataError, match=message):
        jo.read(tmp_path / name)


def test_options_and_limits(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_bytes("a;b\n1,234;да\n2,500;нет\n".encode("cp1251"))
    assert jo.read(path, decimal=",", encoding="cp1251").to_dict("list") == {
        "a": [1.234, 2.5],
        "b": ["да", "нет"],
    }
    with pytest.raises(jo.DataError, match=r"Did you mean 'a\.csv'"):
        jo.read(tmp_path / "b.csv")
    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 100)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    with pytest.raises(jo.DataError, match="unpacks to over"):
        jo.read(tmp_path / "a.csv.gz")


def test_labels_and_declared_missing_codes(tmp_path):
    frame = pd.DataFrame({"health": [1.0, 2, 3, 8, 2, 1, 3], "age": [20.0, 89, 44, 51, 99, 60, 33]})
    labels = {
        "health": {1: "Poor", 2: "Fair", 3: "Excellent", 8: "DK"},
        "age": {89: "89 or older", 99: "NA"},
    }
    pyreadstat.write_sav(
        frame,
        tmp_path / "a.sav",
        column_labels=["Self-rated health", "Age"],
        variable_value_labels=labels,
        missing_ranges={"health": [8], "age": [99]},
    )
    data = jo.read(tmp_path / "a.sav")
    assert list(data.health.cat.categories) == ["Poor", "Fair", "Excellent"]
    assert data.isna().sum().tolist() == [1, 1]
    assert data.age.max() == 89
    assert "health (Self-rated health): Poor (2) < Fair (1) < Excellent (2)" in str(
        jo.ordinal("health ~ age", data)
    )
    assert list(jo.recode(data, missing={"health": [2]}).health.cat.categories) == [
        "Poor",
        "Excellent",
    ]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("DEMO_J.XPT", (9254, 46)),
        ("HUQ_J.XPT", (9254, 10)),
        ("GSS2018.dta", (2348, 30)),
        ("gss.sav", (1473, 22)),
        ("nhanes2.dta", (10351, 58)),
        ("ologit.dta", (400, 4)),
        ("ordwarm2.dta", (2293, 10)),
        ("electricity_long.csv", (17232, 10)),
        ("nhanes_teaching.csv", (10000, 10)),
        ("heart_2020_cleaned.csv.zip", (319795, 18)),
        ("recs2015.csv.gz", (5686, 104)),
    ],
)
def test_real_files_are_read_whole(name, shape):
    assert jo.read(datasets.file(name)).shape == shape


def test_traps_in_real_files():
    assert (jo.read(datasets.file("DEMO_J.XPT"), ["WTMEC2YR"]).WTMEC2YR == 0).sum() == 550
    assert jo.read(datasets.file("GSS2018.dta")).educ.max() == 20
    assert (
        jo.ordinal("satjob ~ age", jo.read(datasets.file("gss.sav"))).levels[-1]
        == "Very dissatisfied"
    )
    for name, outcome in [("nhanes2.dta", "hlthstat"), ("HUQ_J.XPT", "HUQ010")]:
        with pytest.raises(jo.DataError, match="may stand for a missing answer"):
            jo.ordinal(f"{outcome} ~ 1", jo.read(datasets.file(name)))


def test_bytes_that_cannot_be_decoded_never_merge_labels(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("y,x\ntrès,1\ntrés,2\n".encode("cp1252"))
    with pytest.raises(jo.DataError, match="'y' holds bytes that are not utf-8"):
        jo.read(path, encoding="utf-8")
    assert jo.read(path, ["x"], encoding="utf-8").x.tolist() == [1, 2]
    path.write_text("y,x\ntr\ufffds,1\n", "utf-8")
    assert jo.read(path, encoding="utf-8").y.tolist() == ["tr\ufffds"]


def test_ticked_codes_are_not_decimals(tmp_path):
    (path := tmp_path / "a.csv").write_text("q;x\n1,2;0.5\n3;1.234\n2,3;2\n1;3\n")
    assert jo.read(path).to_dict("list") == {"q": ["1,2", "3", "2,3", "1"], "x": [0.5, 1.234, 2, 3]}
    path.write_text("q;x\n1,5;1\n3;1\n2,5;2\n5;3\n")
    assert jo.read(path).q.tolist() == [1.5, 3, 2.5, 5]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(("age", "rows"), [(64, 4), (190, 3), (None, 3)])
def test_total_as_the_last_respondents_answer(tmp_path, name, age, rows):
    knees = pd.DataFrame(
        {"knee": ["Partial", "Intact", "Partial", "Total"], "age": [70, 55, 65, age]}
    )
    (knees.to_csv if name == "a.csv" else knees.to_excel)(tmp_path / name, index=False)
    assert len(jo.read(tmp_path / name)) == len(jo.read(tmp_path / name, ["knee"])) == rows


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("Total,16\nTotal,24\n", 6),
        ("Average,20\n", 5),
        ("Mean,11.25\nSD,6.29\n", 4),
        ("Sum,45\n", 4),
        ("Total,45\nSource: a register,\n", 4),
    ],
)
def test_a_footer_is_known_by_its_values(tmp_path, ending, rows):
    (path := tmp_path / "a.csv").write_text("knee,n\nPart,10\nPart,20\nNew,5\nNew,10\n" + ending)
    assert len(jo.read(path)) == rows


@pytest.mark.parametrize("answers", [["2", "1,3", "2,4"], ["1", "2", "1,2", "-99"]])
def test_what_could_be_lists_or_decimals_is_asked_about(tmp_path, answers):
    (path := tmp_path / "a.csv").write_text("q;x\n" + "".join(f"{one};7\n" for one in answers * 9))
    with pytest.raises(jo.DataError, match="decimal or a list of ticked codes"):
        jo.read(path)
    assert jo.read(path, decimal=".").q.tolist() == answers * 9
    assert jo.read(path, decimal=",").q.dtype == float
