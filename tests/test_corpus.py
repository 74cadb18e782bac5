"""Public files that other tools wrote, against figures that other readers gave."""

import csv
import shutil
from pathlib import Path

import anndata
import numpy as np
import pytest
import zarr

import bpmat
from annotated import assert_equal
from bpmat import DirMatrix
from support import DATA, needs_data

pytestmark = needs_data


def expected_rows(folder):
    if not DATA:
        return [pytest.param(None, id=folder)]
    with Path(DATA, "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if folder in row["path"]]
    return [pytest.param(row, id=row["path"]) for row in rows]


def assert_figures(matrix, expected):
    entries = matrix[:, :].tocoo()
    values = entries.data.astype(np.float64)
    checksum = values @ ((entries.row % 97 + 1) * (entries.col % 89 + 1))
    assert (*matrix.shape, matrix.nnz) == tuple(
        int(expected[k]) for k in ["cells", "genes", "nonzeros"]
    )
    figures = [float(expected["sum"]), float(expected["checksum"])]
    np.testing.assert_allclose([values.sum(), checksum], figures, rtol=1e-9, atol=1e-9)
    # Where a file has no names, positions serve.
    first = (expected["first_cell"] or "0", expected["first_gene"] or "0")
    assert (matrix.row_names[0], matrix.col_names[0]) == first


@pytest.mark.parametrize("expected", expected_rows("/h5ad/"))
def test_h5ad(expected):
    path = Path(DATA, expected["path"])
    if expected["cells"] == "no X":
        with pytest.raises(KeyError, match=f"{path.name}: no matrix"):
            DirMatrix.from_h5ad(path, "m")
    else:
        assert_figures(DirMatrix.from_h5ad(path, "m"), expected)


@pytest.mark.parametrize("expected", expected_rows("/bpcells/"))
def test_bpcells(expected):
    assert_figures(DirMatrix(Path(DATA, expected["path"])).T, expected)


def test_raw_of_anndata_0_5():
    matrix = DirMatrix.from_h5ad(Path(DATA, "corpus/h5ad/anndata_0.5.0.h5ad"), "m", group="raw/X")
    assert (matrix.shape, matrix.col_names[0]) == ((700, 765), "HES4")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expected", expected_rows("/h5ad/"))
def test_h5ad_comes_back_from_a_dataset_equal_in_every_part(expected):
    path = Path(DATA, expected["path"])
    if "multimodal" in expected["reader"]:
        with pytest.raises(bpmat.FormatError, match="MuData file; choose one of mod/atac"):
            bpmat.convert(path, "d.bpmat")
        assert bpmat.convert(path, "d.bpmat", group="mod/atac").shape == (1000, 174)
        return
    original, ds = anndata.read_h5ad(path), bpmat.convert(path, "d.bpmat")
    bpmat.convert(ds, "back.h5ad")
    assert_equal(anndata.read_h5ad("back.h5ad"), original)
    assert_equal(ds.to_anndata(), original)
    if ds.X is not None:
        assert_figures(ds.X, expected)


@pytest.mark.parametrize(
    "expected", [row for f in ["real/", "/tenx_h5/", "/mtx/", "/loom/"] for row in expected_rows(f)]
)
def test_other_formats_give_their_figures_and_keep_them_in_any_format(expected):
    ds = bpmat.convert(Path(DATA, expected["path"]), "d.bpmat")
    if expected["cells"] == "ambiguous":
        assert ds.shape == (12, 2 * 343)
        assert ds.var.genome.value_counts().to_dict() == {"another_genome": 343, "hg19_chr21": 343}
        return
    assert_figures(ds.X, expected)
    if "corpus" in expected["path"]:
        for out in ["out.zarr", "out.h5", "out.mtx", "out.loom"]:
            assert_figures(bpmat.convert(ds, out, lossy=True).X, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expected", expected_rows("/zarr/"))
def test_zarr_is_read_as_anndata_reads_it(expected):
    path = Path(DATA, expected["path"])
    ds = bpmat.convert(path, "d.bpmat")
    if expected["cells"] == "no X":
        assert ds.X is None
    else:
        assert_figures(ds.X, expected)
    if "anndataR" in path.name:
        # anndata can't read it, for its codes are R's. The h5ad file is of the same cells.
        same = anndata.read_h5ad(Path(DATA, "corpus/h5ad/anndataR_example.h5ad"))
        assert list(ds.obs.leiden) == list(same.obs.leiden)
        assert_equal(ds.uns["Category"], same.uns["Category"])
    if "by hand" in expected["reader"]:
        return
    if path.suffix == ".zip":
        shutil.unpack_archive(path, path := "unpacked")
    original = anndata.read_zarr(zarr.open_group(path, mode="r", use_consolidated=False))
    assert_equal(ds.to_anndata(), original)
