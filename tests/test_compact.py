"""The layout of a dataset's matrices, and the gene index, against SciPy."""

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import bpmat
from support import assert_same, files_of

DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8"]


def skewed_counts(cells, genes, depth, seed=0):
    """Some genes are far commoner than others, as in real data, so that a ranking pays."""
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 2.5, genes)
    rows = np.repeat(np.arange(cells), depth)
    cols = rng.choice(genes, rows.size, p=weights / weights.sum())
    return sp.csr_matrix((np.ones(rows.size, "f4"), (rows, cols)), (cells, genes))


def store(matrix, path="d.bpmat", **options):
    return bpmat.convert(matrix, path, cells="rows", **options)


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    for name in ("indptr", "indices"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert found.data.tobytes() == expected.data.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_of_every_dtype_is_kept(dtype):
    rng, matrix = np.random.default_rng(0), skewed_counts(300, 2000, 600).astype(dtype)
    if dtype != "?":
        noise = np.frombuffer(rng.bytes(matrix.data.nbytes), dtype)
        row = np.repeat(np.arange(300), np.diff(matrix.indptr))
        # Counts, a few arbitrary values, and all arbitrary, row by row.
        few = noise[rng.integers(0, 9, matrix.nnz)]
        matrix.data = np.choose(row % 3, [matrix.data, few, noise])
        limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
        matrix.data[[0, matrix.indptr[3]]] = limits.max, limits.min
    with np.errstate(invalid="ignore"):
        matrix.eliminate_zeros()
    ds, genes = store(matrix), np.arange(0, 2000, 3)
    assert_same_bits(ds.X[:, :], matrix)
    assert_same_bits(ds.X[:, genes], matrix[:, genes])
    ds.build_gene_index()
    assert_same_bits(ds.X[:, 5:60], matrix[:, 5:60])


def test_counts_at_the_edges_of_their_range():
    for values in ([1, 2**31 - 1], [1, 2**31], [2**32, 1], [2**53 + 1, 1], [-1, 1]):
        matrix = sp.csr_matrix(np.array([values * 9]))
        assert_same_bits(store(matrix, overwrite=True).X[:, :], matrix)


def test_float16_is_kept_though_scipy_lacks_it():
    values = np.array([[0, 0.1, 3], [np.inf, 0, 65504]], "f2")
    ds = bpmat.convert(anndata.AnnData(values), "d.bpmat")
    np.testing.assert_array_equal(ds.to_anndata().X, values, strict=True)
    assert_same(ds.X[:, :], values)


def test_sizes():
    counts = skewed_counts(2000, 20_000, 5000)
    bpcells = bpmat.DirMatrix.from_scipy_sparse(counts, "m").nbytes
    assert store(counts).nbytes < bpcells / 2
    normalised = counts.multiply(1e4 / (counts.sum(1) + np.arange(2000)[:, None])).tocsr().log1p()
    normalised = normalised.astype("f4")
    ds = store(normalised, "n.bpmat")
    assert ds.nbytes < 1.3 * counts.nnz
    assert_same_bits(ds.X[:, :], normalised)
    empty = sp.csr_matrix((200_000, 100), dtype="f4")
    assert store(empty, "e.bpmat").nbytes < bpmat.DirMatrix.from_scipy_sparse(empty, "e").nbytes


@pytest.mark.parametrize(
    ("cells", "genes", "depth"),
    [(200, 1_000_000, 300), (70_000, 50, 2), (3, 200_000, 400_000)],
    ids=["wide", "several sections", "long rows"],
)
def test_extreme_shapes(cells, genes, depth):
    matrix, rng = skewed_counts(cells, genes, depth), np.random.default_rng(0)
    ds = store(matrix)
    rows, cols = rng.integers(0, cells, 50), rng.choice(matrix.indices, 5)
    for _ in range(2):
        assert_same_bits(ds.X[:, :], matrix)
        assert_same_bits(ds.X[rows], matrix[rows])
        assert_same_bits(ds.X[:, cols], matrix[:, cols].sorted_indices())
        ds.build_gene_index()


def test_the_bytes_do_not_depend_on_threads():
    matrix = skewed_counts(3000, 5000, 1000)
    sizes = {store(matrix, f"{n}.bpmat", threads=n).nbytes for n in (1, 2, 7)}
    assert len(sizes) == 1


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    matrix = skewed_counts(900, 700, 300)
    ds = store(matrix, tmp_path_factory.mktemp("indexed") / "d.bpmat")
    ds.build_gene_index(memory="1MB")
    return matrix, ds


def indices(size):
    bound = st.integers(0, size)
    slices = st.builds(slice, bound, bound, st.sampled_from([1, 1, 3, -1]))
    return slices | st.just(slice(None)) | st.lists(st.integers(0, size - 1), max_size=30)


@settings(max_examples=200)
@given(rows=indices(900), cols=indices(700))
def test_any_slice_is_the_same_with_an_index(indexed, rows, cols):
    matrix, ds = indexed
    assert_same(ds.X[rows, cols], matrix[rows][:, cols])
    assert_same(ds[rows].X[:, cols], matrix[rows][:, cols])


def test_a_few_genes_come_from_the_index_and_cells_do_not():
    matrix = skewed_counts(500, 400, 300)
    store(matrix)
    [rows] = files_of("d.bpmat/fragments").items()
    bpmat.open("d.bpmat").build_gene_index()
    with open(f"d.bpmat/fragments/{rows[0]}", "r+b") as file:
        file.seek(len(rows[1]) // 2)
        file.write(bytes(64))
    ds = bpmat.open("d.bpmat")
    assert ds.indexed == ["X"]
    assert_same(ds.X[:, [7, 300]], matrix[:, [7, 300]])
    with pytest.raises(bpmat.FormatError, match=rows[0]):
        ds.X[:, :]
