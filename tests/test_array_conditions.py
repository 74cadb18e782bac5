"""`query(cond=...)`, against pandas."""

import numpy as np
import pandas as pd
import pytest

from bpmat.arrays import Attr, Dim
from test_arrays import create, square

CONDITIONS = [
    "v > 0.5",
    "v < -1 and k >= 3 or name == 'b'",
    "name in ['a', 'é'] & y < 20",
    "name >= 'b' and not k == 2",
    "abs(v) * k > x / 10",
    "k != 1",
]


def attrs():
    return [Attr("v"), Attr("k", "i2", nullable=True, fill=7), Attr("name", str, fill="none")]


def cells(rng, count):
    k = np.ma.masked_equal(rng.integers(0, 6, count), 0)
    return {"v": rng.normal(size=count), "k": k, "name": rng.choice(["a", "b", "é"], count)}


def matching(frame, condition):
    """Missing numbers as NaN, which equals nothing."""
    return frame.astype({"k": "f8"}).eval(condition, engine="python")


@pytest.mark.parametrize("duplicates", [False, True])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_sparse_array_gives_the_cells_that_match(condition, duplicates):
    rng = np.random.default_rng(0)
    array = create(square(40, 8), attrs(), sparse=True, capacity=2, allows_duplicates=duplicates)
    for _ in range(3):
        array[np.divmod(rng.choice(1600, 500, replace=False), 40)] = cells(rng, 500)
    whole = array.df[5:30]
    expected = whole[matching(whole, condition)].reset_index(drop=True)
    assert 0 < len(expected) < len(whole)
    pd.testing.assert_frame_equal(array.query(cond=condition).df[5:30], expected)
    batches = array.query(["v"], cond=condition, dims=False, batch_size=100).df[5:30]
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), expected[["v"]])


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_dense_array_has_fill_values_elsewhere(condition):
    rng, array = np.random.default_rng(0), create(square(40, 2), attrs())
    array[:35, :], array[11:20, 3:30] = cells(rng, 35 * 40), cells(rng, 9 * 27)
    expected = array.df[0:39, 0:39]
    expected.loc[~matching(expected, condition), ["v", "k", "name"]] = [np.nan, 7, "none"]
    pd.testing.assert_frame_equal(array.query(cond=condition).df[0:39, 0:39], expected)
    np.testing.assert_array_equal(array.query(["v"], cond=condition)[:]["v"].ravel(), expected.v)


@pytest.mark.parametrize("sparse", [False, True])
def test_tiles_without_a_match_are_not_read(sparse):
    n = 3_000_000
    array = create([Dim("i", (0, n - 1), 1000, dtype="i4")], sparse=sparse, capacity=1000)
    array[np.arange(n) if sparse else slice(None)] = np.arange(n) / 2
    query = array.query(cond="100 <= v < 600")
    assert (np.nansum(query[:]["v"]), query.stats.tiles) == (np.arange(200, 1200).sum() / 2, 2)
    assert np.nansum(array.query(cond="attr('v') % 1000 == 0")[:]["v"]) == 1000 * 1499 * 750


def test_missing_values_and_times():
    dims = [Dim("i", (0, 9), dtype="i4")]
    array = create(dims, [Attr("t", "M8[D]"), Attr("s", str, nullable=True)], sparse=True)
    array[[0, 1, 2]] = {"t": np.array([5, "NaT", 9], "M8[D]"), "s": [None, "it's", ""]}
    cases = {
        "t < 7": [0],
        "t is None": [1],
        "s == None": [0],
        "s != ''": [0, 1],
        r"s > 'it\'r'": [1],
    }
    for condition, expected in cases.items():
        assert array.query(cond=condition)[:]["i"].tolist() == expected


def test_a_bad_condition_fails_before_any_read():
    array = create(square(), attrs())
    with pytest.raises(KeyError, match=r'character 11 .* no dimension or attribute "w"'):
        array.query(cond="v > 1 and w < 2")
    with pytest.raises(ValueError, match="name is str, and can't be compared with 3"):
        array.query(cond="name > 3")
    with pytest.raises(ValueError, match="gives float64, not true or false"):
        array.query(cond="v + 1")
