import copy
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bpmat import DirMatrix, FormatError, MemMatrix
from support import assert_same, python, random_counts

COUNTS = random_counts(6, 9, density=0.6)
ROWS, COLS = [f"cell{i}" for i in range(6)], [f"gène {i}" for i in range(9)]


@pytest.fixture(params=["csr", "csc"])
def path(request):
    DirMatrix.from_scipy_sparse(COUNTS.asformat(request.param), "m", row_names=ROWS, col_names=COLS)
    return "m"


@pytest.fixture(params=[DirMatrix, MemMatrix])
def matrix(request, path):
    return request.param(path)


@pytest.mark.parametrize(
    "index",
    [
        2,
        -1,
        np.uint8(3),
        slice(None, None, -1),
        slice(4, 1, -2),
        slice(-100, 100, 2),
        slice(4, 2),
        slice(10**30, None, -(10**30)),
        [3, 3, 0, -2],
        [],
        range(1, 4),
        np.array([5, 1], ">i2"),
        np.array([5, 1], np.uint64),
        np.arange(6)[::2],
        [True, False, True, False, False, True],
        np.zeros(6, bool),
        pd.Series([True, False] * 3, dtype="boolean"),
    ],
    ids=str,
)
def test_each_axis_is_indexed_as_in_numpy(matrix, index):
    expected = COUNTS.toarray()[np.atleast_1d(np.arange(6)[index])]
    assert_same(matrix[index], expected)
    assert_same(matrix[index, ...], expected)
    assert_same(matrix.T[:, index], expected.T)


def test_two_lists_select_their_cross_product(matrix):
    expected = COUNTS.toarray()[np.ix_([4, 0], [8, 1, 8])]
    assert_same(matrix[[4, 0], [8, 1, 8]], expected)
    assert_same(matrix[np.ix_([4, 0], [8, 1, 8])], expected)
    assert_same(matrix[pd.Index(["cell4", "cell0"]), ["gène 8", "gène 1", "gène 8"]], expected)
    assert_same(matrix.T["gène 1", np.array(["cell0"])], expected[1:, 1:2])


def test_attributes_follow_the_transpose(matrix):
    assert (matrix.shape, matrix.T.shape, matrix.T.T.shape) == ((6, 9), (9, 6), (6, 9))
    assert (matrix.row_names, matrix.T.row_names) == (ROWS, COLS)
    assert (matrix.dtype, matrix.nnz) == (np.uint32, COUNTS.nnz)
    assert matrix[:, :].format == {"row": "csr", "col": "csc"}[matrix.order]
    assert {matrix[:].format, matrix.T[:].format} == {"csr", "csc"}


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (6, IndexError, "row 6 is out of range: the row axis has size 6"),
        ((0, [1, -10]), IndexError, "column -10 .* size 9"),
        ([2**70], IndexError, "row axis has size 6"),
        (np.array([2**64 - 1], np.uint64), IndexError, "row axis has size 6"),
        ((..., [True, False]), IndexError, "column mask has length 2, .* size 9"),
        (1.0, IndexError, "float64"),
        (True, IndexError, "bool"),
        (None, IndexError, "NoneType"),
        ([0, "cell1"], IndexError, "int, str"),
        ([[0, 1], [2, 3]], IndexError, "one dimension"),
        ((0, 0, 0), IndexError, "2 axes"),
        (slice(0, 1, 0), ValueError, "step"),
        ("cell9", KeyError, 'no row is named "cell9"'),
    ],
    ids=str,
)
def test_bad_indices(matrix, key, error, message):
    with pytest.raises(error, match=message):
        matrix[key]


def test_names_that_are_repeated_or_absent():
    matrix = DirMatrix.from_scipy_sparse(COUNTS[:3], "m", row_names=["a", "b", "a"])
    assert_same(matrix["b"], COUNTS[1])
    assert matrix.col_names is None
    with pytest.raises(KeyError, match="ambiguous"):
        matrix["a"]
    with pytest.raises(KeyError, match="no column names"):
        matrix[:, "a"]


def test_results_are_ordinary_scipy_matrices(matrix):
    found = matrix[:, :]
    found.data *= 2
    assert_same(pickle.loads(pickle.dumps(found + found)), 4 * COUNTS)
    assert_same(matrix[:, :], COUNTS)


def test_handles_pickle(matrix):
    matrix.threads = 5
    for clone in (pickle.loads(pickle.dumps(matrix.T)), copy.copy(matrix.T)):
        assert (type(clone), clone.threads, clone.row_names) == (type(matrix), 5, COLS)
        assert_same(clone[:, :], COUNTS.T)


def test_a_pickle_never_gives_another_matrix(path):
    on_disk, in_memory = pickle.dumps(DirMatrix(path)), pickle.dumps(MemMatrix(path))
    DirMatrix.from_scipy_sparse(COUNTS * 2, path, overwrite=True)
    assert_same(pickle.loads(in_memory)[:, :], COUNTS)
    with pytest.raises(FormatError, match="no longer holds"):
        pickle.loads(on_disk)


def test_a_handle_outlives_its_directory():
    old = random_counts(500, 500)
    matrix = DirMatrix.from_scipy_sparse(old, "m", row_names=map(str, range(500)))
    DirMatrix.from_scipy_sparse(COUNTS, "m", overwrite=True)
    assert_same(matrix[:, :], old)
    shutil.rmtree("m")
    assert_same(matrix[["499"], :], old[499])


def test_results_do_not_depend_on_threads():
    counts = random_counts(3000, 1000)
    matrix = DirMatrix.from_scipy_sparse(counts, "m")
    assert matrix.threads <= len(os.sched_getaffinity(0))
    rows = np.random.default_rng(0).integers(0, 3000, 2000)

    def check(threads):
        view = matrix.T.T
        view.threads = threads
        assert_same(view[rows, :], counts[rows])
        assert_same(view[:, ::-3], counts[:, ::-3])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [1, 2, 7, 64] * 2))
    with pytest.raises(ValueError, match="threads"):
        matrix.threads = -1


def test_a_forked_child_can_read_and_write():
    DirMatrix.from_scipy_sparse(random_counts(3000, 1000), "m")
    code = """if True:
        import os, bpmat
        matrix = bpmat.DirMatrix("m", threads=4)
        total = matrix[:, :].sum()
        if os.fork() == 0:
            copy = bpmat.DirMatrix.from_matrix(matrix, "copy", order="col", threads=4)
            print(copy[:, :].sum() == matrix[:, :].sum() == total, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code) == "True\n"
