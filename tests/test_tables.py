"""Dense CSV and TSV tables, against pandas."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bpmat
from support import assert_same, random_counts, run

TABLE = "gene,c1,c2\nCD3E,0,5\nLYZ,12,0\nMS4A1,1,1\n"


def read(text, name="counts.txt", cells="cols"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return bpmat.open(name, cells=cells)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        gzip.compress(TABLE.encode(), mtime=0),
        *(TABLE.replace(",", separator) for separator in ["\t", ";", " ", ", "]),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", ",\r\n"),
        TABLE.replace("\n", "\n\n,,\n"),
        TABLE.rstrip(),
        "\ufeff" + TABLE,
        "# made by a pipeline\n" + TABLE,
        "#" + TABLE,
        TABLE.removeprefix("gene"),
        TABLE.removeprefix("gene,"),
        '"c1" "c2"\n"CD3E" 0 5\n"LYZ" 12 0\n"MS4A1" 1 1\n',
        '"","c1","c2"\r\n"CD3E","0","5"\r\n"LYZ","12","0"\r\n"MS4A1","1","1"\r\n',
        TABLE.replace("12", "1.2e+01").replace(",0", ",0.0"),
        TABLE.replace(",", ";").replace("12", "12,0"),
    ],
)
def test_tables_as_people_save_them(text):
    ds = read(text)
    assert_same(ds.X[:, :], [[0, 12, 1], [5, 0, 1]])
    assert (list(ds.obs_names), list(ds.var_names)) == (["c1", "c2"], ["CD3E", "LYZ", "MS4A1"])
    assert (ds.X.dtype, ds.X.nnz) == (np.int32, 4)


@pytest.mark.parametrize("cells", ["rows", "cols"])
def test_a_table_of_many_blocks(cells):
    values = random_counts(1100, 1200, 0.1).toarray() / 4
    frame = pd.DataFrame(values, [f"r,{i}\n" * 2 + "." for i in range(1100)], range(1200))
    ds = read(frame.to_csv(), cells=cells)
    frame = frame if cells == "rows" else frame.T
    assert_same(ds.X[:, :], frame.to_numpy())
    assert list(ds.obs_names) == list(map(str, frame.index))
    assert list(ds.var_names) == list(map(str, frame.columns))


def test_missing_values_and_numbers_as_names():
    ds = read("entrez\tc1\n7157\tNA\n1956\t0.1\n")
    assert_same(ds.X[:, :], [[np.nan, 0.1]])
    assert list(ds.var_names) == ["7157", "1956"]


def test_the_error_says_how_to_state_the_orientation():
    Path("counts.csv").write_text(TABLE)
    message = run("convert", "counts.csv", "out.bpmat", status=1).stderr
    assert all(word in message for word in ["counts.csv", '"CD3E"', '"c1"', "--cells"])
    run("convert", "counts.csv", "out.bpmat", "--cells", "cols")
    assert bpmat.open("out.bpmat").shape == (2, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("12", "many"), 'line 3: "many" in the column "c1" is not a number'),
        (TABLE.replace("\n", "\r\n\r\n").replace("12", "x"), 'line 5: "x"'),
        (TABLE.replace("12", '"1,200"'), 'line 3: "1,200"'),
        (TABLE.replace("12", ""), 'line 3: the column "c1" is empty'),
        (TABLE.replace("12,0", "12,"), 'line 3: the column "c2" is empty'),
        (TABLE.replace("12,0", "12"), "line 3: it has 1 values for 2 columns"),
        (TABLE.replace("1,1\n", "1,1,1"), "line 4: it has 3 values for 2 columns"),
        (TABLE.replace("gene,c1", "gene,"), "line 1: column 2 has no name"),
        ("My counts\n" + TABLE, 'line 1: .*"My counts"'),
        ("CD3E,0,0\nLYZ,1,2\n", "line 1: it has values, where the names of columns should be"),
        ("c1,c2\n0,5\n0,1\n", "first column has values"),
        ("gene,c1,c2\n", "no format that bpmat reads"),
        (TABLE.encode("utf-16"), "UTF-16"),
        (TABLE.replace("LYZ", "é").encode("latin-1"), "line 3: it is not UTF-8"),
        (gzip.compress(TABLE.encode(), mtime=0)[:-9], "gzip stream is cut short"),
        ("", "it is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(bpmat.FormatError, match=f"counts.txt: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene;A;B\nCD3E;1;1.234\nLYZ;2.500;7\n", "line 2: .* may mark thousands"),
        ("A,B,C\n1,0,12\n0,3,4\n12,0,0\n250,7,1\n", "first column has values"),
    ],
)
def test_what_could_be_misread_is_refused(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(bpmat.FormatError, match=message):
        bpmat.open("t.csv", cells="cols")
    Path("t.csv").write_text("gene;A;B\nCD3E;0.125;1.234\n")
    assert bpmat.open("t.csv", cells="cols").X[:, :].sum() == pytest.approx(1.359)
