"""Schemas, values, indexing and tiling."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bpmat
from bpmat import arrays
from bpmat.arrays import Array, ArraySchema, Attr, Dim, Domain

NUMBERS = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "M8[ms]"]


def create(dims, attrs=None, path="a", **settings):
    Array.create(path, ArraySchema(Domain(*dims), attrs or [Attr("v")], **settings))
    return arrays.open(path, "w")


def square(size=10, tile=4, dtype="i4"):
    return [Dim(name, (0, size - 1), tile, dtype=dtype) for name in "yx"]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_bit_of_every_type_comes_back(dtype):
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, 1000 * dtype.itemsize
    )
    values = raw.astype("u1").view(dtype)
    for sparse in (False, True):
        array = create([Dim("x", (0, 999))], [Attr("v", dtype)], f"{sparse}", sparse=sparse)
        array[np.arange(1000) if sparse else slice(None)] = values
        found = array[:]["v"]
        assert (found.dtype, found.tobytes()) == (dtype, values.tobytes())


@pytest.mark.parametrize(
    "key",
    [
        np.s_[...],
        np.s_[3],
        np.s_[-1, 2:, -3],
        np.s_[..., 1],
        np.s_[::-1, 1:100:3],
        np.s_[5:-100:-2, -100:3],
        np.s_[4:2],
        np.s_[[6, 0, 6]],
    ],
    ids=str,
)
@pytest.mark.parametrize("order", ["row-major", "col-major"])
def test_dense_slices_are_numpys(key, order):
    values = np.arange(7 * 9 * 5.0).reshape(7, 9, 5)
    dims = [Dim(domain=(0, size - 1), tile=3) for size in values.shape]
    array = create(dims, [Attr()], cell_order=order, tile_order=order)
    array[:] = np.asfortranarray(values)
    np.testing.assert_array_equal(array[key], values[key], strict=True)


def test_unwritten_cells_hold_the_fill_value():
    attrs = [Attr("n", "i2"), Attr("s", str, fill="none"), Attr("m", "u1", nullable=True)]
    array = create([Dim("x", (-2, 2), 2, dtype="i1")], attrs)
    assert array.nonempty_domain() is None
    assert array.df[:].shape == (0, 4)
    array[-1:1] = {"n": 7, "s": ["é", "a\0"], "m": [None, 3]}
    found = array[:]
    assert found["n"].tolist() == [-32768, 7, 7, -32768, -32768]
    assert found["s"].tolist() == ["none", "é", "a\0", "none", "none"]
    assert found["m"].tolist() == [None, None, 3, None, None]
    assert array.nonempty_domain() == ((-1, 0),)
    assert array.df[:].to_dict("list") == {
        "x": [-1, 0],
        "n": [7, 7],
        "s": ["é", "a\0"],
        "m": [None, 3],
    }


def test_missing_values_come_in_every_usual_form():
    kinds = {"i": "u8", "f": "f4", "b": bool, "s": str, "y": bytes, "t": "M8[D]"}
    attrs = [Attr(name, dtype, nullable=True) for name, dtype in kinds.items()]
    array = create([Dim("x", (0, 9))], attrs, sparse=True)
    array[[0, 1]] = {
        "i": pd.array([2**64 - 1, None], "UInt64"),
        "f": np.ma.array([np.nan, 0.1], mask=[0, 1]),
        "b": [True, None],
        "s": pd.Series(["", None], dtype="string"),
        "y": [b"\xff", None],
        "t": ["2020-02-29", None],
    }
    found = array[:]
    assert [found[name].mask.tolist() for name in kinds] == [[False, True]] * len(kinds)
    assert [found[name][0] for name in "ibsyt"] == [
        2**64 - 1,
        True,
        "",
        b"\xff",
        np.datetime64("2020-02-29"),
    ]
    assert array.df[1].drop(columns="x").isna().all(axis=None)


def test_domains_can_be_as_wide_as_their_types():
    dims = [
        Dim("i", (-(2**63), 2**63 - 1), dtype="i8"),
        Dim("u", (0, 2**64 - 1), dtype="u8"),
        Dim("f", (-np.inf, np.inf), dtype="f8"),
    ]
    sparse = create(dims, sparse=True)
    cells = ([2**63 - 1, -(2**63), 0], [0, 2**64 - 1, 5], [np.inf, -1e300, 0.0])
    sparse[cells] = [1, 2, 3]
    sparse[0, 5, -0.0] = 4
    assert sparse[:]["v"].tolist() == [2, 4, 1]
    assert sparse.multi_index[:, 1:, :0.0]["u"].tolist() == [2**64 - 1, 5]

    dense = create(dims[:2], path="dense")
    dense[2**63 - 2 :, 2**64 - 2 :] = [[1, 2], [3, 4]]
    assert dense.multi_index[:, :]["v"].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(MemoryError):
        dense[:]


@pytest.mark.parametrize(
    ("key", "values", "error", "message"),
    [
        (([0, 10], [0.0, 0.0]), [1, 2], IndexError, '10 is not in dimension "i"'),
        (([0], [np.nan]), [1], IndexError, "NaN is not in"),
        (([0.5], [0]), [1], ValueError, "int32 cannot hold the value 0.5"),
        (([3, 1, 3], [0.5, 0, 0.5]), [1, 2, 3], ValueError, r"two cells are at \(3, 0.5\)"),
        (([0, 1], [0]), [1, 2], ValueError, r"'f' has the shape \(1,\), not \(2,\)"),
        (([0, 1], [0, 0]), [1, 2, 3], ValueError, "'v' has the shape"),
        (([0], [0]), [256], ValueError, "uint8 cannot hold the value 256"),
        (([0], [0]), [None], ValueError, "not nullable"),
        (([0], [0]), ["1"], ValueError, "holds uint8"),
        (([0], [0]), {"w": [1]}, ValueError, "attributes"),
        ([0], [1], IndexError, "each of 2 dimensions"),
    ],
    ids=str,
)
def test_bad_writes_commit_nothing(key, values, error, message, tmp_path):
    dims = [Dim("i", (0, 9), dtype="i4"), Dim("f", (0, 1), dtype="f4")]
    array = create(dims, [Attr("v", "u1")], sparse=True)
    with pytest.raises(error, match=message):
        array[key] = values
    assert len(array.history()) == 1
    assert not list(tmp_path.glob("a/fragments/*"))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("i8", [2**53 + 1, 1.0], [2**53 + 1, 1]),
        ("M8[ns]", [pd.Timestamp(1), pd.Timestamp(2, tz="UTC")], [1, 2]),
        ("M8[s]", [np.array([10**9], "M8[ns]"), np.array([0], "M8[ns]")], [1, 0]),
        ("f4", [1e300, 0], None),
        ("u1", [1.5, 0], None),
    ],
    ids=str,
)
def test_lists_are_not_cut(dtype, values, expected):
    array = create([Dim("y", (0, 1)), Dim("x", (0, 0))], [Attr("v", dtype)])
    if expected is None:
        with pytest.raises(ValueError, match="cannot hold"):
            array[:] = values
    else:
        array[:] = values
        assert array[:, 0]["v"].view("i8").tolist() == expected


@pytest.mark.parametrize("size", [1, 4, 7, 30, 59])
def test_dense_batches_cut_rows_that_are_too_long(size):
    values = np.arange(60.0).reshape(2, 5, 6)
    array = create([Dim(domain=(0, n - 1)) for n in values.shape], [Attr()])
    array[:] = values
    batches = list(array.query(batch_size=size)[:])
    assert max(batch.size for batch in batches) <= size
    assert np.concatenate(batches, axis=None).tolist() == list(range(60))


def test_duplicates_at_one_place_still_come_in_batches():
    array = create([Dim("x", (0, 1))], sparse=True, allows_duplicates=True, capacity=10)
    for values in np.arange(2000).reshape(2, -1):
        array[np.zeros(1000, int)] = values
    batches = [batch["v"] for batch in array.query(batch_size=50)[:]]
    assert (max(map(len, batches)), np.concatenate(batches).tolist()) == (50, list(range(2000)))


def test_other_mistakes():
    array = create(square(), [Attr("t", "M8[D]")])
    with pytest.raises(ValueError, match=r"shape \(3, 2\), not \(2, 3\)"):
        array[:2, :3] = np.zeros((3, 2), "M8[D]")
    with pytest.raises(ValueError, match="cannot hold the value 2020-01-01T12"):
        array[0, 0] = np.datetime64("2020-01-01T12")
    with pytest.raises(IndexError, match='10 is not in dimension "y"'):
        array[10]
    with pytest.raises(IndexError, match="20:30 is not within"):
        array[20:30] = 0
    with pytest.raises(ValueError, match="cannot hold"):
        array[0, 0] = pd.Timestamp("2020-01-01 00:00:00.000000001")
    with pytest.raises(IndexError, match="one box"):
        array[::2] = 0
    with pytest.raises(KeyError, match="no attribute 'w'"):
        array.query(attrs=["w"])
    with pytest.raises(PermissionError, match="mode 'w'"):
        arrays.open("a")[0, 0] = 0
    with pytest.raises(FileNotFoundError):
        arrays.open("absent")
    with pytest.raises(bpmat.FormatError, match="not a bpmat store"):
        arrays.open(".")


@pytest.mark.parametrize(
    ("dims", "settings", "message"),
    [
        ([], {}, "1 to 64 dimensions"),
        ([Dim("v", (0, 1))], {}, "used twice"),
        ([Dim("x", (1, 0))], {}, "low to a high"),
        ([Dim("x", (0, 256), dtype="u1")], {}, "low to a high"),
        ([Dim("x", (0, 1), 0)], {}, "positive length"),
        ([Dim("x", (0, 1), dtype="f4")], {}, "sparse array"),
        ([Dim("x", dtype="ascii")], {}, "sparse array"),
        ([Dim("x", (0, 2**40), 2**40)], {}, "a tile must have"),
        ([Dim("x", (0, 1))], {"cell_order": "hilbert"}, "row-major"),
    ],
)
def test_bad_schemas(dims, settings, message):
    with pytest.raises(ValueError, match=message):
        ArraySchema(Domain(*dims), [Attr("v")], **settings)


def test_metadata_is_versioned():
    array = create(square())
    items = {"s": "é", "b": b"\0", "i": 2**64 - 1, "f": 2.5, "t": (1, 2.0, "x"), "e": (), "y": True}
    array.meta.update(items, n=np.arange(2))
    del array.meta["s"]
    assert repr(dict(arrays.open("a", version=1).meta)) == repr(
        dict(sorted({**items, "n": (0, 1)}.items()))
    )
    assert "s" not in arrays.open("a").meta
    with pytest.raises(TypeError, match="dict"):
        array.meta["bad"] = {}


@pytest.mark.parametrize("sparse", [False, True])
def test_batches_add_up_to_the_result(sparse):
    array = create(square(100, 16), sparse=sparse, capacity=50)
    rng = np.random.default_rng(0)
    for _ in range(3):
        key = np.divmod(rng.choice(10_000, 3000, replace=False), 100) if sparse else np.s_[:60, :50]
        array[key] = rng.random(3000)
    key = [slice(5, 40), 55], slice(10, None)
    batches = list(array.query(batch_size=300).df[key])
    assert len(batches) > 3
    assert max(map(len, batches)) < 600
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), array.df[key])


def cost(array, key):
    query = array.query()
    query[key]
    return query.stats


def test_dense_tiles_decide_what_is_read():
    values = np.random.default_rng(0).random((64, 64))
    costs = []
    for tile in [(1, 64), (8, 8), (64, 1)]:
        dims = [Dim(name, (0, 63), extent) for name, extent in zip("yx", tile, strict=True)]
        array = create(dims, path=f"{tile}")
        array[:] = values
        costs.append(cost(array, 5))
    assert [stats.tiles for stats in costs] == [1, 8, 64]
    assert costs[0].bytes * 7 < costs[1].bytes < costs[2].bytes / 7


def test_orders_and_capacity_decide_what_is_read():
    cells = np.divmod(np.arange(64 * 64), 64)

    def tiles_for_a_row(tile, capacity=64, **orders):
        path = f"{tile} {capacity} {list(orders)}"
        array = create(square(64, tile), path=path, sparse=True, capacity=capacity, **orders)
        array[cells] = 1
        return cost(array, 5).tiles

    assert tiles_for_a_row(64) == 1
    assert tiles_for_a_row(64, capacity=16) == 4
    assert tiles_for_a_row(64, cell_order="col-major") == 64
    assert tiles_for_a_row(8) == 8
    assert tiles_for_a_row(8, capacity=512) == 1
    assert tiles_for_a_row(8, capacity=512, tile_order="col-major") == 8


@pytest.mark.parametrize(
    "filters",
    [
        None,
        [arrays.BitPackFilter()],
        [arrays.LZ4Filter()],
        [arrays.ByteShuffleFilter(), arrays.ZstdFilter(3)],
        [arrays.BitShuffleFilter(), arrays.GzipFilter()],
    ],
    ids=str,
)
def test_codecs_compress(filters):
    values = np.arange(10_000).reshape(100, 100) // 7
    array = create(square(100, 100), [Attr("v", "i8", filters=filters)])
    array[:] = values
    np.testing.assert_array_equal(array[:]["v"], values)
    assert cost(array, ...).bytes < values.nbytes / 4
    assert arrays.open("a").schema.attr("v").filters == filters


def test_a_pickle_names_one_version_of_one_store(tmp_path):
    array = create(square())
    array[0, 0] = 1
    pickled = pickle.dumps(array)
    array[0, 0] = 2
    assert pickle.loads(pickled)[0, 0]["v"] == 1
    (tmp_path / "a").rename("moved")
    assert arrays.open("moved")[0, 0]["v"] == 2
    create(square())[0, 0] = 3
    with pytest.raises(bpmat.FormatError, match="no longer holds"):
        pickle.loads(pickled)
    with pytest.raises(bpmat.ConflictError, match="another store"):
        array[0, 0] = 4
