"""10x, CellBender, loom and BPCells files in HDF5, against scanpy and loompy."""

from pathlib import Path

import anndata
import h5py
import loompy
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.sparse as sp

import bpmat
from annotated import everything, sample
from support import assert_same, python, random_counts

pytestmark = pytest.mark.filterwarnings("ignore")
COUNTS = random_counts(6, 4, 0.6, dtype="i4")
BARCODES = [f"AAA{i}-1" for i in range(6)]


def put(group, arrays):
    for name, values in arrays.items():
        values = np.asarray(values)
        group[name] = values.astype("S") if values.dtype.kind == "U" else values


def put_matrix(group, counts=COUNTS, barcodes=BARCODES):
    """As Cell Ranger does, with each cell's genes from the last to the first."""
    flipped = counts[:, ::-1].sorted_indices()
    indices = counts.shape[1] - 1 - flipped.indices.astype("i8")
    arrays = {"data": flipped.data, "indices": indices, "indptr": flipped.indptr}
    put(group, {**arrays, "shape": counts.shape[::-1], "barcodes": barcodes})
    return group


def version_3(path="in.h5", more=()):
    types = ["Gene Expression"] * 2 + ["Antibody Capture", "CRISPR Guide Capture"]
    features = {"id": list("abcd"), "name": list("AABC"), "feature_type": types}
    tags = {"genome": ["GRCh38", "mm10", "", ""], "_all_tag_keys": ["genome"]}
    with h5py.File(path, "w") as file:
        put(put_matrix(file.create_group("matrix")).create_group("features"), features | tags)
        put(file, dict(more))
    return path


def test_cell_ranger_3_keeps_every_feature():
    version_3(more={"matrix/features/target_sets/panel": [3, 0]})
    ds = bpmat.convert("in.h5", "d.bpmat")
    theirs = scanpy.read_10x_h5("in.h5", gex_only=False)
    assert_same(ds.X[:, :], theirs.X)
    assert (list(ds.obs_names), ds.X.dtype) == (BARCODES, np.int32)
    expected = theirs.var.reset_index(names="gene_symbols").set_index("gene_ids")
    assert ds.var.to_dict() == expected.assign(panel=[True, False, False, True]).to_dict()


def test_cell_ranger_2_keeps_every_genome_and_barcode():
    with h5py.File("in.h5", "w") as file:
        human = put_matrix(file.create_group("hg19"), COUNTS[:4, :2], BARCODES[:4])
        mouse = put_matrix(file.create_group("mm10"), COUNTS[3:, 2:], BARCODES[3:])
        put(human, {"genes": ["h1", "h2"], "gene_names": ["A", "B"]})
        put(mouse, {"genes": ["m1", "m2"], "gene_names": ["A", "b"]})
    ds, expected = bpmat.convert("in.h5", "d.bpmat"), COUNTS.toarray()
    expected[4:, :2] = expected[:3, 2:] = 0
    assert_same(ds.X[:, :], expected)
    assert (list(ds.obs_names), list(ds.var_names)) == (BARCODES, ["h1", "h2", "m1", "m2"])
    assert list(ds.var.genome) == ["hg19", "hg19", "mm10", "mm10"]
    assert_same(bpmat.open("in.h5", group="mm10").X[:, :], COUNTS[3:, 2:])


@pytest.mark.parametrize("droplets", [[4, 0, 2], [700, 20, 5, 1, 0, 33]], ids=["all", "filtered"])
def test_cellbender(droplets):
    chances = np.linspace(0.5, 1, len(droplets))
    more = {
        "droplet_latents/barcode_indices_for_latents": droplets,
        "droplet_latents/cell_probability": chances,
        "droplet_latents/gene_expression_encoding": np.outer(chances, [1, 2]),
        "global_latents/ambient_expression": [0.1, 0.2, 0.3, 0.4],
        "metadata/learning_curve_train_elbo": np.arange(6),
        "metadata/estimator": ["mckp"],
    }
    ds, expected = bpmat.convert(version_3(more=more), "d.bpmat"), np.full(6, np.nan)
    expected[droplets if len(droplets) < 6 else slice(None)] = chances
    assert_same(ds.X[:, :], COUNTS)
    np.testing.assert_array_equal(ds.obs.cell_probability, expected)
    np.testing.assert_array_equal(ds.obsm["gene_expression_encoding"], np.outer(expected, [1, 2]))
    assert list(ds.var.ambient_expression) == [0.1, 0.2, 0.3, 0.4]
    assert set(ds.uns) == {"learning_curve_train_elbo", "estimator"}


def test_scanpy_reads_the_10x_file_that_is_written():
    theirs = scanpy.read_10x_h5(version_3(), gex_only=False)
    for source in ("in.h5", theirs):
        bpmat.convert(source, "out.h5", overwrite=True)
        found = scanpy.read_10x_h5("out.h5", gex_only=False)
        assert_same(found.X, COUNTS)
        pd.testing.assert_frame_equal(found.var, theirs.var)
        assert list(found.obs_names) == BARCODES


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("barcodes", BARCODES[:5], r"matrix/barcodes: its shape is \[5\], not \[6\]"),
        ("shape", [3, 6], r"features/id: its shape is \[4\], not \[3\]"),
        ("shape", [4, 10**18], "matrix/shape: .*1000000000000000000"),
        ("indices", np.full(COUNTS.nnz, 4), "matrix/indices: element 0 is 4, outside"),
    ],
)
def test_a_10x_file_that_contradicts_itself(name, values, message):
    with h5py.File(version_3(), "r+") as file:
        del file["matrix"][name]
        put(file["matrix"], {name: values})
    with pytest.raises(bpmat.FormatError, match=f"in.h5: .*{message}"):
        bpmat.convert("in.h5", "out.bpmat")


def test_loom_with_its_layers_attributes_and_graphs():
    counts, graph = (
        random_counts(150, 70, dtype="f4"),
        random_counts(150, 150, 0.05, dtype="f8") / 7,
    )
    cells = {
        "CellID": [f"c{i}" for i in range(150)],
        "umap": np.ones((150, 2)),
        "n": np.arange(150),
    }
    genes = {"Accession": [f"id{i}" for i in range(70)], "Gene": ["A"] * 70}
    layers = {"": counts.T.toarray(), "spliced": counts.T.toarray().astype("u2") * 2}
    loompy.create("in.loom", layers, genes, cells, file_attrs={"title": "mine"})
    with loompy.connect("in.loom") as file:
        file.col_graphs["knn"] = graph.tocoo()
    ds = bpmat.convert("in.loom", "d.bpmat")
    assert_same(ds.X[:, :], counts)
    assert_same(ds.layers["spliced"][:, :], counts * 2)
    assert_same(ds.obsp["knn"][:, :], graph)
    assert (list(ds.obs_names), list(ds.var_names)) == (cells["CellID"], genes["Accession"])
    assert (list(ds.obs), list(ds.var), ds.uns) == (["n"], ["Gene"], {"title": "mine"})
    assert (ds.obsm["umap"].shape, ds.layers["spliced"].dtype) == ((150, 2), np.uint16)


def test_loom_without_names():
    loompy.create("in.loom", COUNTS.T.toarray(), {"x": np.arange(4)}, {"y": np.ones((6, 1))})
    ds = bpmat.open("in.loom")
    assert (list(ds.obs_names), list(ds.var_names)) == (list("012345"), list("0123"))
    assert list(ds.obs.y) == [1] * 6


def test_loompy_and_anndata_read_the_loom_file_that_is_written():
    data = everything(cells=70, genes=130)
    ours = bpmat.convert(data, "out.loom", lossy=True)
    with loompy.connect("out.loom", "r", validate=True) as file:
        for name, layer in [("", data.X), *data.layers.items()]:
            assert_same(sp.csr_matrix(file.layers[name][:, :].T), layer)
        assert_same(file.col_graphs["distances"].tocsr(), data.obsp["distances"])
        np.testing.assert_array_equal(file.ca["pca"], data.obsm["pca"])
        assert (list(file.ca["text"]), file.attrs["title"]) == (list(data.obs.text), "naïve")
        assert list(file.ca["kind"]) == list(data.obs.kind.astype(object).fillna(""))
        np.testing.assert_array_equal(file.ra["int?"], data.var["int?"].astype(float))
    assert list(ours.obs.text) == list(data.obs.text)
    assert ours.obsp["distances"].nnz == data.obsp["distances"].nnz

    bpmat.convert(small := sample("abc"), "small.loom")
    found = anndata.io.read_loom("small.loom")
    assert_same(found.X, small.X)
    assert (list(found.obs_names), list(found.var_names)) == (list(small.obs_names), list("abc"))


def test_the_index_of_a_loom_file_comes_back_beside_columns_of_the_usual_names():
    data = sample("ab", obs={"CellID": range(4)}, var={"Accession": ["x", "y"]})
    ours = bpmat.convert(data, "out.loom")
    assert (ours.obs.to_dict(), ours.var.to_dict()) == (data.obs.to_dict(), data.var.to_dict())


@pytest.mark.parametrize("dtype", ["u4", "f4"])
def test_a_bpcells_matrix_in_a_group(dtype):
    counts = random_counts(300, 200, format="csc", dtype=dtype) / (1 if dtype == "u4" else 2)
    bpmat.DirMatrix.from_scipy_sparse(counts, "m", col_names=[f"c{i}" for i in range(200)])
    types = {b"UINT32v1": "u4", b"UINT64v1": "u8", b"FLOATSv1": "f4"}
    with h5py.File("in.h5", "w") as file:
        group = file.create_group("assays/counts")
        for path in Path("m").iterdir():
            content = path.read_bytes()
            if path.name == "version":
                group.attrs["version"] = content.decode().strip()
            elif content[:8] in types:
                values = np.frombuffer(content[8:], types[content[:8]])
                group.create_dataset(path.name, data=values, chunks=(100,), maxshape=(None,))
            else:
                group.create_dataset(path.name, data=content.split(), dtype=h5py.string_dtype())
    ds = bpmat.convert("in.h5", "d.bpmat", cells="cols")
    assert_same(ds.X[:, :], counts.T)
    assert ds.obs_names[-1] == "c199"

    with h5py.File("in.h5", "r+") as file:
        file.copy("assays/counts", "other")
    with pytest.raises(bpmat.FormatError, match="choose one of assays/counts, other with group="):
        bpmat.open("in.h5", cells="cols")
    assert_same(bpmat.open("in.h5", cells="rows", group="other").X[:, :], counts)


@pytest.mark.parametrize("shape", [(2**40,), (3, 2**32)])
def test_an_absurd_annotation_is_refused_at_once(shape):
    bpmat.convert(random_counts(3, 4), "a.h5", cells="rows")
    with h5py.File("a.h5", "a") as file:
        file.create_dataset("metadata/odd", shape, "i8", chunks=(1,) * len(shape))
    with pytest.raises(bpmat.FormatError, match=r"a\.h5.* past the limit"):
        bpmat.convert("a.h5", "a.bpmat")


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [(50, None), (None, 30), (None, None), (80, 90)], ids=str)
def test_every_kind_of_chunk_index(libver, maxshape):
    values = random_counts(50, 30, dtype="f4").toarray()
    with h5py.File("in.loom", "w", libver=libver) as file:
        file.create_dataset("matrix", data=values, chunks=(7, 8), maxshape=maxshape)
        file.create_group("row_attrs"), file.create_group("col_attrs")
    assert_same(bpmat.open("in.loom").X[:, :], values.T)


def test_loompy_reads_ampersands_back():
    names = ["T&not_B", "a&lt;b", "x & y"]
    bpmat.convert(sample(names), "out.loom", lossy=True)
    with loompy.connect("out.loom") as loom:
        assert names in [list(values) for _, values in loom.ra.items()]


def test_genes_are_found_by_their_symbols():
    ds = bpmat.convert(version_3(), "d.bpmat")
    assert_same(ds.X[:, ["C", "a"]], COUNTS[:, [3, 0]])
    assert ds[:, 1:][:, ["A", "B"]].var_names.tolist() == ["b", "c"]
    with pytest.raises(KeyError, match="ambiguous"):
        ds[:, "A"]

    other = ds.to_anndata()
    other.var["gene_symbols"] = list("AABD")
    joined = bpmat.concat([ds, other], "all.bpmat")
    assert "gene_symbols" not in joined.var
    assert joined[:, "C"].var_names.tolist() == ["d"]
    assert bpmat.convert(joined, "out.h5", lossy=True).var.gene_symbols.tolist() == list("AABC")


def test_a_child_forked_beside_a_reader_never_hangs():
    code = """if True:
        import os, signal, threading, time, bpmat
        def read():
            while True:
                bpmat.open("in.h5")
        bpmat.open("in.h5")
        threading.Thread(target=read, daemon=True).start()
        for _ in range(5):
            time.sleep(0.02)
            if not (child := os.fork()):
                signal.alarm(30)
                try:
                    os._exit(bpmat.open("in.h5").shape != (6, 4))
                except OSError as error:
                    os._exit("spawn it instead" not in str(error))
            print(os.waitpid(child, 0)[1], flush=True)
        os._exit(0)
    """
    version_3()
    assert python(code).split() == ["0"] * 5
