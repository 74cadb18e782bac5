"""Values are kept exactly, or refused by name."""

import re

import numpy as np
import pytest
import scipy.sparse as sp

from bpmat import DirMatrix
from support import assert_same, random_counts

DTYPES = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8", "g"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_counts_of_any_type_are_packed(dtype):
    counts = random_counts(30, 40, dtype=dtype)
    matrix = DirMatrix.from_scipy_sparse(counts, "m")
    assert matrix.dtype == np.uint32
    assert_same(matrix[:, :], counts)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_scipy_format(format):
    counts = sp.csr_array(random_counts(8, 10)).asformat(format)
    matrix = DirMatrix.from_scipy_sparse(counts, "m")
    assert matrix.order == ("row" if format == "csr" else "col")
    assert_same(matrix[:, :], counts)


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([2**32 - 1], np.uint32),
        ([2.5], np.float32),
        ([-1], np.float32),
        ([np.nan, np.inf, -np.inf], np.float32),
        ([2**32], np.float32),
        ([2**32 + 1], np.float64),
        ([-1, 2**24 + 1], np.float64),
        ([0.1], np.float64),
        ([2**53], np.float32),
    ],
    ids=str,
)
def test_the_type_holds_even_the_last_value(values, stored):
    row = np.concatenate([np.ones(300_000, np.int64), values])
    source = sp.csr_matrix(row[:, None])
    matrix = DirMatrix.from_scipy_sparse(source, "m")
    assert matrix.dtype == stored
    assert_same(matrix[:, :], source)


@pytest.mark.parametrize("value", [2**53 + 1, 2**64 - 1, np.longdouble(2**60) + 1])
def test_a_value_that_no_type_holds_is_named(value, tmp_path):
    with pytest.raises(ValueError, match=re.escape(str(value))):
        DirMatrix.from_scipy_sparse(
            sp.csr_matrix(np.array([[0, value]], np.array(value).dtype)), "m"
        )
    assert not list(tmp_path.iterdir())


def test_a_chosen_type_never_rounds():
    source = sp.csc_matrix([[1, 0], [0, 0], [3, 2.5]])
    assert DirMatrix.from_scipy_sparse(source, "m", dtype="f8").dtype == np.float64
    with pytest.raises(ValueError, match=r"row 2, column 1: uint32 cannot hold the value 2\.5"):
        DirMatrix.from_scipy_sparse(source, "n", dtype=np.uint32)
    with pytest.raises(ValueError, match="not int8"):
        DirMatrix.from_scipy_sparse(source, "n", dtype=np.int8)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i8", "f4"])
@pytest.mark.parametrize("cols", [50, 5_000_000])
def test_entries_are_sorted_summed_and_rid_of_zeros(dtype, cols):
    rng = np.random.default_rng(0)
    indices, data = rng.integers(0, 50, 400), (rng.normal(size=400) * 3).astype("i8").astype(dtype)
    messy = sp.csr_matrix((data, indices, [0, 0, 150, 160, 400, 400]), shape=(5, cols))
    before = messy.indices.copy()
    matrix = DirMatrix.from_scipy_sparse(messy, "m")
    np.testing.assert_array_equal(messy.indices, before)
    expected = messy[:, :50].toarray()
    assert_same(matrix[:, :50], expected)
    assert matrix.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (4, 3)])
@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("order", ["row", "col"])
def test_empty_matrices_keep_their_shape(shape, kind, order):
    DirMatrix.from_scipy_sparse(kind(shape), "m", order=order)
    assert_same(DirMatrix("m")[::-1, ::-1], np.zeros(shape))


def test_an_axis_past_int32_gets_64_bit_indices():
    wide = sp.csr_matrix(([7, 8], [3, 2**32 - 2], [0, 2]), shape=(1, 2**32 - 1))
    matrix = DirMatrix.from_scipy_sparse(wide, "m")
    found = matrix[:, :]
    assert found.indices.tolist() == [3, 2**32 - 2]
    assert found.indices.dtype == found.indptr.dtype == np.int64
    assert_same(matrix[:, [-1, 3, 4]], [[8, 7, 0]])
    with pytest.raises(ValueError, match="limit"):
        DirMatrix.from_scipy_sparse(sp.csr_matrix((1, 2**32)), "n")


@pytest.mark.parametrize(
    ("part", "position", "value", "message"),
    [
        ("indices", 1, 9, "indices: element 1 is 9"),
        ("indices", 1, -1, "indices: element 1 is -1"),
        ("indptr", 1, 99, "indptr: offsets"),
        ("indptr", 1, -1, "indptr: element 1 is -1"),
    ],
)
def test_broken_scipy_matrices(part, position, value, message):
    broken = sp.csr_matrix(np.eye(3))
    getattr(broken, part)[position] = value
    with pytest.raises(ValueError, match=message):
        DirMatrix.from_scipy_sparse(broken, "m")


def test_what_the_format_cannot_hold():
    eye = sp.csr_matrix(np.eye(2))
    with pytest.raises(ValueError, match="complex128"):
        DirMatrix.from_scipy_sparse(eye * 1j, "m")
    with pytest.raises(ValueError, match="line break"):
        DirMatrix.from_scipy_sparse(eye, "m", row_names=["a", "b\nc"])
    with pytest.raises(ValueError, match="1 names were given for 2 columns"):
        DirMatrix.from_scipy_sparse(eye, "m", col_names=["a"])
    with pytest.raises(TypeError, match="ndarray"):
        DirMatrix.from_scipy_sparse(np.eye(2), "m")
