import json
import os
import pty
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pytest

from bpmat import DirMatrix
from support import COMMAND, FIXTURES, assert_same, files_of, random_counts, run

H5AD = FIXTURES / "cells.h5ad"
CELLS = anndata.read_h5ad(H5AD)
X = CELLS.X.toarray()


@pytest.fixture(autouse=True)
def counts(in_tmp_path):
    return DirMatrix.from_h5ad(H5AD, "counts")


def test_convert_writes_what_python_does():
    done = run("convert", H5AD, "m", "--format", "bpcells", "--threads", 3)
    assert files_of("m") == files_of("counts")
    assert (done.stdout.startswith("m: 200 x 60, row-major, uint32"), done.stderr) == (True, "")
    options = ["--group", "layers/log1p", "--order", "col", "--memory", "1MB", "--overwrite"]
    run("convert", H5AD, "m", "--format", "bpcells", *options)
    assert DirMatrix("m").order == "col"
    assert_same(DirMatrix("m")[:, :], CELLS.layers["log1p"])


def test_info(counts):
    described = json.loads(run("info", "counts", "--json").stdout)
    assert described["shape"] == [200, 60]
    assert described["nnz"] == CELLS.X.nnz
    assert described["bytes"] == sum(map(len, files_of("counts").values())) == counts.nbytes
    assert "CD3E, MS4A1, LYZ, ..." in run("info", H5AD).stdout


@pytest.mark.parametrize(
    ("text", "positions"),
    [
        ("1:4", [1, 2, 3]),
        ("-2:", [58, 59]),
        ("2::-1", [2, 1, 0]),
        ("0:0", []),
        ("-1,3,3", [59, 3, 3]),
        ("LYZ, CD3E", [2, 0]),
    ],
)
@pytest.mark.parametrize("source", ["counts", H5AD], ids=["directory", "h5ad"])
def test_slice(source, text, positions):
    run("slice", source, "m", "--rows", "cell7,cell2", "--cols", text)
    sliced = DirMatrix("m")
    assert_same(sliced[:, :], X[[7, 2]][:, positions])
    assert sliced.row_names == ["cell7", "cell2"]
    assert (sliced.col_names or []) == list(CELLS.var_names[positions])


@pytest.mark.parametrize(
    "content",
    ["LYZ\nCD3E", "\ufeffLYZ\r\n\r\nCD3E\r\n", '"LYZ"\n"CD3E"\n', "2,0\n", "LYZ,\nCD3E,\n"],
)
def test_selections_from_files(content):
    Path("genes.txt").write_text(content, newline="")
    run("slice", "counts", "m", "--cols", "@genes.txt")
    assert DirMatrix("m").col_names == ["LYZ", "CD3E"]


def test_names_that_look_like_something_else():
    names = ["2", "0", "chr1:10-20"]
    DirMatrix.from_scipy_sparse(random_counts(3, 3), "odd", row_names=names)
    assert "--by" in run("slice", "odd", "m", "--rows", "0", status=1).stderr
    for args, found in [("0 --by name", "0"), ("0 --by position", "2"), (names[2], names[2])]:
        run("slice", "odd", "m", "--overwrite", "--rows", *args.split())
        assert DirMatrix("m").row_names == [found]


def test_stack_transpose_and_verify():
    run("convert", "counts", "floats", "--format", "bpcells", "--dtype", "float64")
    run("transpose", "floats", "by_gene")
    by_gene = DirMatrix("by_gene")
    assert (by_gene.order, by_gene.dtype, by_gene.shape) == ("col", np.float64, (200, 60))
    run("vstack", "counts", "by_gene", H5AD, "-o", "tall")
    run("hstack", "counts", "by_gene", "-o", "wide")
    assert_same(DirMatrix("tall")[:, :], np.vstack([X] * 3))
    assert_same(DirMatrix("wide")[:, :], np.hstack([X] * 2))

    assert "ok" in run("verify", "tall").stdout
    Path("tall/row_names").write_text("one\n")
    assert "row_names: has 1 names for 600 rows" in run("verify", "tall", status=1).stderr


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ("", 2, "Usage"),
        ("convert counts m --format rds", 2, "--format"),
        ("slice counts m --rows ::0", 2, "step"),
        ("slice counts m --threads 0", 2, "--threads"),
        ("slice counts m --rows 200", 1, "row axis has size 200"),
        ("slice counts m --cols cd3e", 1, 'no column is named "cd3e"'),
        ("slice counts m --cols @absent", 1, "absent: No such file"),
        ("slice counts m --cols @table", 1, "table: it has several rows and several columns"),
        ("slice counts m --cols @/dev/null", 1, "it lists nothing"),
        ("slice counts counts --overwrite", 1, "one of the inputs"),
        ("info counts --group X", 1, "single matrix"),
        ("info absent", 1, "absent: No such file"),
    ],
)
def test_failures(args, status, message):
    Path("table").write_text("0,1\n2,3\n")
    done = run(*args.split(), status=status)
    assert message in done.stderr
    assert (done.stdout, sorted(os.listdir())) == ("", ["counts", "table"])


def test_completions():
    script = run("completions", "bash").stdout
    listed = subprocess.run(["bash", "-c", f"{script}\ncomplete -p bpmat"], capture_output=True)
    assert b"-F _bpmat bpmat" in listed.stdout


def test_a_terminal_gets_a_progress_bar():
    DirMatrix.from_scipy_sparse(random_counts(1000, 1000), "big")
    screen, terminal = pty.openpty()
    args = [*COMMAND, "vstack", *["big"] * 50, "-o", "m", "--threads", "1"]
    subprocess.run(args, stderr=terminal, check=True, env={**os.environ, "TERM": "xterm"})
    os.set_blocking(screen, False)
    assert b"% " in os.read(screen, 1 << 16).replace(b",", b"")
