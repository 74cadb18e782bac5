"""Matrix Market files and folders, against SciPy and scanpy."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import bpmat
from annotated import sample
from support import assert_same, random_counts, run

BANNER = "%%MatrixMarket matrix coordinate integer general\n"
MATRIX = BANNER + "3 2 3\n1 1 5\n3 1 1000\n2 2 1\n"
COUNTS = [[5, 0, 1000], [0, 1, 0]]
BARCODES = "AAAC-1\nAAAG-1\n"
FEATURES = "".join(f"ENSG{i}\tGENE{i}\tGene Expression\n" for i in range(3))
USUAL = {"matrix.mtx": MATRIX, "barcodes.tsv": BARCODES, "features.tsv": FEATURES}


def folder(files, name="s"):
    Path(name).mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        content = text.encode() if isinstance(text, str) else text
        Path(name, file).write_bytes(gzip.compress(content) if file.endswith(".gz") else content)
    return name


def bare(text, cells="rows"):
    return bpmat.open(Path(folder({"m.mtx": text}, "bare"), "m.mtx"), cells=cells)


def assert_usual(ds):
    assert_same(ds.X[:, :], COUNTS)
    assert list(ds.obs_names) == ["AAAC-1", "AAAG-1"]
    assert list(ds.var_names) == ["ENSG0", "ENSG1", "ENSG2"]


@pytest.mark.parametrize(
    "names",
    [
        ["matrix.mtx", "barcodes.tsv", "genes.tsv"],
        ["matrix.mtx.gz", "barcodes.tsv.gz", "features.tsv.gz"],
        ["GSM123_a_matrix.mtx.gz", "GSM123_a_barcodes.tsv.gz", "GSM123_a_genes.tsv"],
        ["GSM1-count-Matrix.MTX", "GSM1-Barcodes.TSV", "GSM1-Features.txt"],
        ["matrix_day1.mtx", "barcodes_day1.tsv", "features_day1.tsv"],
        ["s1matrix.mtx", "s1barcodes.tsv", "s1genes.tsv"],
        ["spliced.mtx", "barcodes.tsv", "features.tsv"],
    ],
)
def test_files_are_found_by_the_folder_or_the_matrix(names):
    folder({**dict(zip(names, USUAL.values(), strict=True)), "._matrix.mtx": "", "README.txt": ""})
    assert_usual(bpmat.convert("s", "a.bpmat"))
    assert_usual(bpmat.convert(f"s/{names[0]}", "b.bpmat"))


@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_features_of_any_width(width):
    rows = [[f"ENSG{i}", f"GENE{i}", "Peaks", "chr1", "10", "20"][:width] for i in range(3)]
    ds = bpmat.open(folder({**USUAL, "features.tsv": "\n".join(map("\t".join, rows))}))
    assert_usual(ds)
    columns = ["gene_symbols", "feature_types", "chromosome", "start", "end"][: width - 1]
    assert ds.var.to_dict("list") == {c: [r[i + 1] for r in rows] for i, c in enumerate(columns)}


def test_peaks_in_a_bed_file():
    peaks = "".join(f"chr1\t{i}0\t{i}9\n" for i in (1, 2, 3))
    ds = bpmat.open(folder({"matrix.mtx": MATRIX, "barcodes.tsv": BARCODES, "peaks.bed": peaks}))
    assert list(ds.var_names) == ["chr1:10-19", "chr1:20-29", "chr1:30-39"]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", " \n"),
        lambda text: text.rstrip(),
    ],
    ids=["crlf", "bom", "blank lines", "trailing spaces", "no last newline"],
)
def test_text_as_people_save_it(change):
    ds = bpmat.open(folder({name: change(text) for name, text in USUAL.items()}))
    assert_usual(ds)
    assert set(ds.var.feature_types) == {"Gene Expression"}


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        (MATRIX, "int32"),
        (MATRIX.replace("integer", "real").replace("1000", "1e+03"), "float32"),
        (MATRIX.replace("integer", "float").replace(" 5", " 5.0"), "float32"),
        (MATRIX.replace("1000", "1.0E3").replace(" ", "\t").upper(), "int32"),
        (BANNER + "%a comment\n%\n  3  2  3\n   2 2 1\n% more\n3e0 1 1000\n1 1 +5\n", "int32"),
        (BANNER + "3 2 5\n1 1 2\n3 1 1000\n1 2 0\n2 2 1\n1 1 3\n", "int32"),
        (BANNER.replace("coordinate", "array") + "3 2\n5\n0\n1000\n\n0\n1\n0\n", "int32"),
    ],
)
def test_spellings_of_one_matrix(text, dtype):
    ds = bpmat.open(folder({**USUAL, "matrix.mtx": text}))
    assert_usual(ds)
    assert (ds.X.dtype, ds.X.nnz) == (dtype, 3)


@pytest.mark.parametrize(
    "kind", ["pattern general", "real symmetric", "real skew-symmetric", "pattern symmetric"]
)
def test_patterns_and_symmetry_as_scipy_reads_them(kind):
    value = "" if "pattern" in kind else " 0.25"
    text = f"%%MatrixMarket matrix coordinate {kind}\n3 3 2\n2 1{value}\n3 2{value}\n"
    assert_same(bare(text).X[:, :], scipy.io.mmread(io.StringIO(text)))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(2.5, "f4"), (0.1, "f8"), (-1, "i4"), (np.inf, "f4"), (2**32, "i8"), (2**53 + 1, "i8")],
)
def test_values_are_exact_in_the_smaller_type_that_holds_them(value, dtype):
    ds = bare(f"{BANNER}1 2 2\n1 1 7\n1 2 {value}\n")
    assert (ds.X.dtype, ds.X[:, :].data.tolist()) == (dtype, [7, value])
    again = bpmat.convert(ds, "out", format="mtx")
    assert (again.X.dtype, again.X[:, :].data.tolist()) == (dtype, [7, value])


@pytest.mark.parametrize("order", ["cells", "genes", "descending", "random", "halves"])
def test_many_blocks_in_any_order(order):
    counts = random_counts(1500, 900, 0.4).tocoo()
    keys = {
        "cells": counts.row,
        "genes": counts.col,
        "descending": counts.row * 900 - counts.col,
        "random": np.random.default_rng(0).random(counts.nnz),
        "halves": np.where(counts.data > 2, counts.row, 1500 + counts.col),
    }
    table = pd.DataFrame({"gene": counts.col + 1, "cell": counts.row + 1, "count": counts.data})
    table = table.iloc[np.argsort(keys[order], kind="stable")]
    text = f"{BANNER}900 1500 {counts.nnz}\n" + table.to_csv(sep=" ", header=False, index=False)
    assert_same(bare(text, "cols").X[:, :], counts)
    with pytest.raises(bpmat.FormatError, match=f"line {counts.nnz + 3}: row 901, column 1 is out"):
        bare(text + "901 1 1\n")


def test_orientation_comes_from_the_names():
    transposed = BANNER + "2 3 3\n1 1 5\n1 3 1000\n2 2 1\n"
    kallisto = {
        "cells_x_genes.mtx": transposed,
        "cells_x_genes.barcodes.txt": BARCODES,
        "cells_x_genes.genes.txt": "ENSG0\nENSG1\nENSG2\n",
        "cells_x_genes.genes.names.txt": "a\nb\nc\n",
    }
    assert_usual(ds := bpmat.open(folder(kallisto, "k")))
    assert list(ds.var.gene_symbols) == ["a", "b", "c"]

    square = BANNER + "2 2 1\n1 2 7\n"
    folder({"matrix.mtx": square, "barcodes.tsv": BARCODES, "genes.tsv": "a\nb\n"}, "10x")
    folder({"m.mtx": square, "m.barcodes.txt": BARCODES, "m.genes.txt": "a\nb\n"}, "kb")
    folder({"m.mtx": square, "cells.csv": BARCODES, "genes.csv": "a\nb\n"}, "other")
    assert bpmat.open("10x").X["AAAG-1", "a"].sum() == 7
    assert bpmat.convert("10x", "m", format="bpcells")["AAAG-1", "a"].sum() == 7
    assert bpmat.open("kb").X["AAAC-1", "b"].sum() == 7
    assert bpmat.open("10x", cells="rows").X["AAAC-1", "b"].sum() == 7
    for undecided in (lambda: bpmat.open("other"), lambda: bare(MATRIX, None)):
        with pytest.raises(ValueError, match='pass cells="rows" or "cols", or --cells'):
            undecided()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("matrix.mtx", MATRIX.replace("3 2 3", "3 2 4"), "declares 4 entries, but it has 3"),
        ("matrix.mtx", MATRIX.replace("3 2 3", "3 2 2"), "declares 2 entries, but it has 3"),
        ("matrix.mtx", MATRIX.replace("2 3\n", f"2 {10**18}\n"), f"line 2: it declares {10**18}"),
        ("matrix.mtx", MATRIX.replace("3 2 3", f"{10**18} 2 3"), "line 2: the shape .* limit"),
        ("matrix.mtx", MATRIX.replace("3 1 1", "4 1 1"), "line 4: row 4, column 1 is outside"),
        ("matrix.mtx", MATRIX.replace("1 1 5", "0 1 5"), "line 3: row 0, column 1 is outside"),
        ("matrix.mtx", MATRIX.replace("1000", "1,5"), 'line 4: expected .* found "3 1 1,5"'),
        ("matrix.mtx", MATRIX.replace("1000", "1 2"), "line 4: expected"),
        ("matrix.mtx", MATRIX.replace("1000", str(2**64)), f"line 4: .*{2**64}"),
        ("matrix.mtx", MATRIX.replace("1000", "1e999"), "line 4: .*1e999"),
        ("matrix.mtx", MATRIX.replace("5", "0.5").replace("1000", str(2**53 + 1)), "740993"),
        ("matrix.mtx", f"{BANNER}3 2 2\n" + "1 1 4000000000\n" * 2, "repeated entries add up"),
        ("matrix.mtx", MATRIX[:-3], "line 5: expected"),
        ("matrix.mtx", MATRIX.replace("integer", "complex"), 'line 1: .* "complex"'),
        ("matrix.mtx", MATRIX.replace("\n", "\r"), "line 1: its lines end in CR alone"),
        ("matrix.mtx", MATRIX.removeprefix(BANNER), "line 1: expected a banner"),
        ("matrix.mtx", BANNER, "ends within its header"),
        ("matrix.mtx", gzip.compress(MATRIX.encode(), mtime=0)[:-6], "gzip stream is cut short"),
        ("barcodes.tsv", "barcode\n" + BARCODES + "more\n", "3 x 2, but .* has 4 names"),
        ("features.tsv", FEATURES * 2, "3 x 2, but .*features.tsv has 6"),
        ("features.tsv", b"a\n\nb\xe9\nc\n", "line 3: it is not UTF-8"),
    ],
)
def test_bad_files_are_named_with_the_cause(file, text, message):
    with pytest.raises(bpmat.FormatError, match=message) as caught:
        bpmat.convert(folder({**USUAL, file: text}), "out.bpmat")
    assert file in str(caught.value)
    assert sorted(path.name for path in Path().iterdir()) == ["s"]


def test_several_samples_in_one_folder():
    folder({f"GSM{i}_{name}.gz": text for i in (1, 10) for name, text in USUAL.items()})
    with pytest.raises(bpmat.FormatError, match=r"GSM10_matrix.mtx.gz, GSM1_matrix.mtx.gz"):
        bpmat.open("s")
    ds = bpmat.concat(sorted(Path("s").glob("*.mtx.gz")), "all.bpmat")
    assert list(ds.obs["sample"]) == ["GSM10", "GSM10", "GSM1", "GSM1"]
    Path("s/GSM1_features.tsv.gz").unlink()
    with pytest.raises(bpmat.FormatError, match=r"GSM1_barcodes.tsv.gz lies beside it, but no fea"):
        bpmat.open("s/GSM1_matrix.mtx.gz")


def test_folders_that_pipelines_leave():
    extra = {"UniqueAndMult-EM.mtx": MATRIX, "matrix.mtx.gz": MATRIX}
    assert_usual(bpmat.open(folder({**USUAL, **extra}, "outs/raw/hg19")))
    with pytest.raises(bpmat.FormatError, match="further down, in raw/hg19"):
        bpmat.open("outs")


@pytest.mark.parametrize("dtype", ["f4", "u2", "bool"])
def test_scanpy_and_scipy_read_what_is_written(dtype):
    var = {"gene_symbols": ["A", '"B', "é"], "feature_types": ["Gene Expression", "x", "x"]}
    data = sample("abc", 50, dtype=dtype, var=var)
    data.X = (data.X / 3).astype(dtype) if dtype == "f4" else data.X
    bpmat.convert(data, "out", format="mtx")
    found = scanpy.read_10x_mtx("out", var_names="gene_ids", gex_only=False)
    assert_same(sp.csr_matrix(found.X), data.X)
    assert_same(scipy.io.mmread("out/matrix.mtx.gz").T.tocsr(), data.X)
    assert list(found.obs_names) == list(data.obs_names)
    assert found.var.to_dict("list") == bpmat.open("out").var.to_dict("list") == var
    run("convert", "out", "plain", "--format", "mtx", "--compression", "none")
    assert Path("plain/barcodes.tsv").read_text().split() == list(data.obs_names)


@pytest.mark.parametrize("name", ["a\tb", "a\nb", "a\rb", "", " a"])
def test_no_name_shifts_the_rows(name):
    with pytest.raises(ValueError, match=r"features\.tsv can't hold"):
        bpmat.convert(sample(["x", name, "y"]), "out", format="mtx")
    assert not list(Path().iterdir())


@given(st.lists(st.tuples(st.integers(0, len(MATRIX)), st.binary(max_size=3), st.integers(0, 3))))
def test_any_edit_gives_a_sound_matrix_or_a_named_error(edits):
    text = MATRIX.encode()
    for at, new, cut in edits:
        text = text[:at] + new + text[at + cut :]
    try:
        found = bpmat.open(folder({**USUAL, "matrix.mtx": text})).X[:, :]
    except bpmat.FormatError as error:
        assert "matrix.mtx" in str(error)  # noqa: PT017
    else:
        assert_same(found, found.toarray())


def test_features_with_commas_are_refused():
    bpmat.convert(random_counts(3, 4), "ten", format="mtx", cells="rows", compression="none")
    features = Path("ten/features.tsv")
    features.write_text(features.read_text().replace("\t", ","))
    with pytest.raises(bpmat.FormatError, match=r"features\.tsv: .* need tabs"):
        bpmat.open("ten")


def test_another_samples_lists_are_not_taken():
    files = {"S1_barcodes.tsv": "a\n", "S1_features.tsv": "g\nh\n"}
    text = "%%MatrixMarket matrix coordinate integer general\n2 1 1\n1 1 5\n"
    for name, content in (files | {"S1_matrix.mtx": text, "S1_2_matrix.mtx": text}).items():
        Path(name).write_text(content)
    assert bpmat.open("S1_matrix.mtx").obs_names.tolist() == ["a"]
    assert bpmat.open("S1_2_matrix.mtx", cells="cols").obs_names.tolist() == ["0"]
