"""The command line, on datasets."""

import json
import resource
from pathlib import Path

import anndata
import numpy as np
import pytest

import bpmat
from annotated import assert_equal, everything, sample, save, view_of
from support import assert_same, run

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


@pytest.fixture
def data():
    bpmat.convert(data := everything(), "d.bpmat")
    return data


def test_convert_there_and_back(data):
    assert (
        run("convert", "d.bpmat", "a.h5ad", "--compression", "gzip").stdout
        == "a.h5ad: 30 cells x 20 genes\n"
    )
    run("convert", "a.h5ad", "b.bpmat")
    assert_equal(bpmat.open("b.bpmat").to_anndata(), data)
    run("convert", "b.bpmat", "m", "--format", "bpcells", "--cells", "cols", "--layer", "log1p")
    assert_same(bpmat.DirMatrix("m")[:, :], data.layers["log1p"].T)
    assert "--cells" in run("convert", "m", "c.bpmat", status=1).stderr
    assert "doesn't write .rds" in run("convert", "a.h5ad", "c.rds", status=1).stderr
    run("vstack", "d.bpmat", "a.h5ad", "-o", "twice", "--group", "raw/X")
    assert_same(bpmat.DirMatrix("twice")[30:], data.raw.X)


def test_info_index_and_upkeep(data):
    run("index", "d.bpmat", "--layer", "log1p")
    run("append", "d.bpmat", save(everything(prefix="new"), "more.h5ad"))
    described = json.loads(run("info", "d.bpmat", "--json").stdout)
    assert (described["shape"], described["nnz"]) == ([60, 20], 2 * data.X.nnz)
    assert (described["fragments"], described["indexed"]) == (4, ["layers/log1p"])
    assert described["parts"]["obs"]["int?"] == "nullable int16"
    assert "obsm       pca: float32, 60 x 3" in run("info", "d.bpmat").stdout
    assert "obs        kind: category" in run("info", "more.h5ad").stdout
    assert "from 4 to 2" in run("consolidate", "d.bpmat").stdout
    assert "4 files" in run("vacuum", "d.bpmat", "--older-than", "0s").stdout
    assert "append" in run("history", "d.bpmat").stdout
    assert "ok" in run("verify", "d.bpmat").stdout


@pytest.mark.parametrize(
    "condition",
    [
        "kind == 'a'",
        'kind != "a" and i4 >= 50',
        "not (f4 < 0.5 or bool) | i1 in [1, 2, 3]",
        "kind not in ('a', 'b')",
        "stage > 10",
        "`CD4/CD8 比` <= 0.5 and dose == 1.5",
        "text > 'é2' and flag == True",
        "not `bool?`",
        "not (`bool?` and bool)",
        "~(`bool?` | bool)",
    ],
)
def test_where_agrees_with_pandas(data, condition):
    run("slice", "d.bpmat", "s.h5ad", "--where", condition, "--cols", "gene3,gene1")
    cells = data.obs.query(condition, engine="python").index
    assert 0 < len(cells) < 30
    assert_equal(anndata.read_h5ad("s.h5ad"), view_of(data, (cells, ["gene3", "gene1"])))


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("plate == 'a'", "there is no obs/plate"),
        ("kind == a", "there is no obs/a"),
        ("kind = 'a'", "equality is =="),
        ("kind == 3", "can't be compared with 3"),
        ("kind > 'a'", "have no order"),
        ("kind == 'a", "is not closed"),
        ("(bool", "expected ), but found its end"),
        ("(" * 5000, "nests too deeply"),
        ("__import__('os')", 'there is no function "__import__"'),
    ],
    ids=range(9),
)
def test_a_bad_condition_is_explained(data, condition, message):
    assert message in run("slice", "d.bpmat", "s", "--where", condition, status=1).stderr


def test_a_slice_of_a_dataset_is_a_dataset(data):
    run("slice", "d.bpmat", "s", "--rows", "cell4,cell2")
    assert_equal(bpmat.open("s").to_anndata(), view_of(data, [4, 2]))


SHEET = "path,key,donor,layer\na.h5ad,first,007,\nb.h5ad,,,twice\n"


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "\ufeff" + SHEET.replace("\n", "\r\n\r\n"),
        SHEET.replace(",", "\t").replace("path", "Path"),
        SHEET.replace(",", ";") + ";;;\n",
        SHEET.replace("a.h5ad", '"a.h5ad"').replace(",", ", ").replace("\n", ",\n"),
    ],
    ids=["clean", "bom and crlf", "tabs", "semicolons", "spaces and quotes"],
)
def test_a_sample_sheet_as_people_save_it(text):
    Path("in").mkdir()
    b = sample("ba", 1, layers={"twice": np.array([[2.0, 4.0]])})
    save(sample("ab", 1), "in/a.h5ad"), save(b, "in/b.h5ad")
    Path("in/sheet.csv").write_bytes(text.encode())
    run("concat", "--samples", "in/sheet.csv", "-o", "all.bpmat")
    ds = bpmat.open("all.bpmat")
    assert ds.obs.astype(object).fillna("none").to_dict("list") == {
        "sample": ["first", "b"],
        "donor": ["007", "none"],
    }
    assert ds.X[1].toarray().tolist() == [[4, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.h5ad,first\n", 'must be "path"'),
        ("path,key\n", "lists no samples"),
        ("path,key\n\n,x\n", "line 3 has no path"),
        ("path,Path\na,b\n", "two columns named"),
        ("path\na.h5ad,x\n", "a.h5ad,x: No such file"),
        ("path,key\na.h5ad,x,y\n", 'line 2 has "y" in a column with no name'),
    ],
    ids=range(6),
)
def test_a_bad_sample_sheet_is_explained(text, message):
    Path("sheet.csv").write_text(text)
    assert message in run("concat", "--samples", "sheet.csv", "-o", "all.bpmat", status=1).stderr


def test_hundreds_of_samples_need_few_open_files():
    ds = bpmat.convert(sample("ab"), "one.bpmat")
    paths = [f"s{i}.h5ad" for i in range(150)]
    bpmat.convert(ds, paths[0])
    for path in paths[1:]:
        Path(path).write_bytes(Path(paths[0]).read_bytes())

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    run("concat", *paths, "-o", "all.bpmat", "--label", "batch", preexec_fn=limit)
    assert bpmat.open("all.bpmat").obs.batch.iloc[-1] == "s149"


def test_tags_come_and_go(data):
    assert "version 0" in run("tag", "d.bpmat", "first").stdout
    assert bpmat.open("d.bpmat", "first").version == 0
    run("tag", "d.bpmat", "first", "--delete")
    assert "no tag" in run("tag", "d.bpmat", "first", "--delete", status=1).stderr
