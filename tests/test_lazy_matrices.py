"""Lazy matrices, their statistics and their products, against NumPy."""

import operator
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import svds

import bpmat
from support import assert_same, random_counts

STATISTICS = ["sum", "mean", "var", "std", "min", "max", "count_nonzero"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def close(found, expected, tolerance=1e-9):
    assert np.shape(found) == np.shape(expected)
    size = np.abs(np.nan_to_num(np.asarray(expected, float), posinf=0, neginf=0)).max(initial=1)
    np.testing.assert_allclose(found, np.asarray(expected, float), tolerance, tolerance * size)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The same counts in each layout and order. Cells are long enough to share their results."""
    home, counts = tmp_path_factory.mktemp("stored"), random_counts(37, 600, 0.4).toarray()
    counts[5], counts[:, 3], counts[::2, 7] = 0, 0, 1000
    counts = sp.csr_matrix(counts)
    matrices = [
        bpmat.convert(counts, home / "a.bpmat", cells="rows").X,
        bpmat.DirMatrix.from_scipy_sparse(counts, home / "rows"),
        bpmat.DirMatrix.from_scipy_sparse(counts.tocsc(), home / "cols"),
        bpmat.DirMatrix.from_scipy_sparse(counts.T.tocsr(), home / "flipped").T,
    ]
    return counts.toarray(), matrices


def step(data, dense, lazy):
    """One random step, on both."""
    rng, (rows, cols) = np.random.default_rng(data.draw(st.integers(0, 9))), dense.shape
    match data.draw(st.sampled_from(["unary", "binary", "binary", "select", "T", "stack", "self"])):
        case "unary":
            function = data.draw(st.sampled_from([np.tanh, np.cos, np.abs, np.square, np.negative]))
            return function(dense), function(lazy)
        case "binary":
            other = data.draw(st.sampled_from([(), (rows, 1), (cols,), (1, cols)]))
            other = rng.integers(1, 5, other) / 2 if other else data.draw(st.sampled_from([2, 0.5]))
            functions = [operator.mul, operator.truediv, operator.sub, np.maximum, np.minimum]
            function = data.draw(
                st.sampled_from([*functions, lambda a, b: b * a, lambda a, b: b - a])
            )
            return function(dense, other), function(lazy, other)
        case "select":
            some = rng.integers(0, rows, 9), np.sort(rng.permutation(cols)[: cols // 2 + 1])
            return dense[np.ix_(*some)], lazy.select(*some)
        case "stack":
            stack = data.draw(st.sampled_from(["vstack", "hstack"]))
            return getattr(np, stack)([dense, 2 * dense]), getattr(bpmat, stack)([lazy, 2 * lazy])
        case "self":
            return dense * np.cos(dense), lazy * np.cos(lazy)
    return dense.T, lazy.T


@settings(max_examples=250)
@given(st.data())
def test_random_chains(stored, data):
    dense, lazy = stored[0].astype("f8"), data.draw(st.sampled_from(stored[1])).astype("f8")
    for _ in range(data.draw(st.integers(0, 4))):
        dense, lazy = step(data, dense, lazy)
    close(lazy.toarray(), dense)
    close(lazy[1::2, -3:].toarray(), dense[1::2, -3:])
    if lazy.is_sparse:
        assert lazy[:, :].nnz == np.count_nonzero(lazy.toarray())
    for axis in (None, 0, 1):
        found = lazy.stats(STATISTICS, axis, ddof=1)
        for name in STATISTICS:
            options = {"ddof": 1} if name in ("var", "std") else {}
            close(found[name], getattr(np, name)(lazy.toarray(), axis, **options))
    rng = np.random.default_rng(0)
    right, left = rng.normal(size=(dense.shape[1], 63)), rng.normal(size=(3, dense.shape[0]))
    close(lazy @ right, dense @ right)
    close(left @ lazy, left @ dense)
    close(lazy @ right[:, 0], dense @ right[:, 0])
    close(left[0] @ lazy, left[0] @ dense)


def test_types_are_numpys(stored):
    x = stored[1][1]
    assert [(x * 2).dtype, (x / 2).dtype, (x > 1).dtype] == ["u4", "f8", "?"]
    assert (bpmat.log1p(x) * 0.5).dtype == (x.astype("f4") @ np.ones(600, "f4")).dtype == "f4"
    assert (x.sum().dtype, x.max(0).dtype) == ("i8", "u4")
    assert np.mean(x, axis=1, keepdims=True).shape == (37, 1)
    by_gene, by_cell = x.stats(["sum", "max"], (0, 1))
    close(by_gene["max"], stored[0].max(0))
    close(by_cell["sum"], stored[0].sum(1))


def test_they_go_where_matrices_do(stored):
    counts, (x, *_) = stored
    lazy, expected = np.sqrt(x.astype("f4")), np.sqrt(counts.astype("f4"))
    assert_same(bpmat.DirMatrix.from_matrix(lazy, "saved")[:, :], expected)
    assert_same(bpmat.convert(lazy, "saved.bpmat").X[:, :], expected)
    ds = bpmat.convert(x, "copy.bpmat")
    ds.update(layers={"root": np.sqrt(ds.X.astype("f4"))})
    assert_same(bpmat.open("copy.bpmat").layers["root"][:, :], expected)
    for matrix, output, values in [(lazy, "csr", expected), (lazy - 1, "dense", expected - 1)]:
        loader = bpmat.Loader(pickle.loads(pickle.dumps(matrix)), 16, output=output)
        for batch in loader:
            close(sp.csr_matrix(batch["X"]).toarray(), values[batch["index"]])
        bpmat.Loader(matrix, 16, output=output).load_state_dict(loader.state_dict())
        with pytest.raises(ValueError, match="other data"):
            bpmat.Loader(matrix * 2, 16, output=output).load_state_dict(loader.state_dict())


def test_centring_stays_implicit():
    huge = bpmat.vstack([sp.eye(400_000, format="csr")]) * 3.0
    centred = (huge - huge.mean(axis=0)) / np.arange(1, 400_001)
    assert not centred.is_sparse
    close(centred.mean(axis=0), np.zeros(400_000))
    close((centred @ np.arange(1, 400_001))[:3], np.zeros(3))
    assert centred[:, :][:2, :2].toarray()[1, 0] == pytest.approx(-3 / 400_000)
    for attempt in (
        lambda: bpmat.DirMatrix.from_matrix(centred, "a"),
        lambda: bpmat.Loader(centred),
    ):
        with pytest.raises(ValueError, match=r"stored dense.*densified"):
            attempt()


def test_an_operator_for_scipy(stored):
    counts, (x, *_) = stored
    found = svds((x - x.mean(axis=0)).aslinearoperator(), 5, random_state=0)[1]
    close(found[::-1], np.linalg.svd(counts - counts.mean(0), compute_uv=False)[:5])


def test_variances_keep_their_digits_and_nan_spreads():
    values = np.array([[1e9 + 1, 0.1, np.nan], [1e9 - 1, 0.1, 0], [1e9, 0.1, 2]])
    x = bpmat.vstack([sp.csr_matrix(values)])
    np.testing.assert_array_equal(x.var(axis=0, ddof=1), [1, 0, np.nan])
    np.testing.assert_array_equal(x.min(axis=0), values.min(0))
    close((x / x.count_nonzero(axis=1)[:, None]).max(axis=1), (values / [[3], [2], [3]]).max(1))


def test_results_ignore_the_threads():
    x = bpmat.log1p(sp.random(3000, 5000, 0.25, "csr", random_state=0) * 9)
    weights, results = np.random.default_rng(0).normal(size=(440, 3000)), []
    for x.threads in (1, 5):
        results.append([x.var(axis=0), weights[:2] @ x, weights @ x])
    for one, other in zip(*results, strict=True):
        np.testing.assert_array_equal(one, other)
    close(results[0][2], weights @ x[:, :])


def test_what_makes_no_sense(stored):
    x, other, *_ = stored[1]
    shuffled = pd.Series(1.0, x.col_names[::-1])
    cases = [
        (ValueError, r"\(37, 1\) or \(600,\), not \(37,\)", lambda: x * np.ones(37)),
        (ValueError, "both come from one", lambda: x + other),
        (ValueError, "not the names of the columns", lambda: x * shuffled),
        (ValueError, "37 x 600 can't be multiplied by 5 x 1", lambda: x @ np.ones(5)),
        (TypeError, "dense", lambda: x @ sp.eye(600)),
        (ValueError, "no statistic", lambda: x.stats(["median"])),
        (ValueError, "no axis 2", lambda: x.sum(2)),
        (ValueError, "no values", lambda: x.select([]).max(axis=0)),
    ]
    for kind, message, attempt in cases:
        with pytest.raises(kind, match=message):
            attempt()
