"""Making, assigning to and compressing `NDArray`s."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from bpmat import FormatError, arrays, nd
from support import run
from test_nd_expressions import same, shapes, stored

RECORD = np.dtype([("A", "i4"), ("B", "f4"), ("C", "?")])


def test_the_tutorial():
    shape = (500, 1000)
    a = nd.linspace(0, 1, np.prod(shape), dtype=np.float32, shape=shape, urlpath="a.b2nd", mode="w")
    b = nd.linspace(1, 2, np.prod(shape), dtype=np.float64, shape=shape, urlpath="b.b2nd", mode="w")
    x, y = a[:], b[:]
    c = a**2 + b**2 + 2 * a * b + 1
    assert "expression : ((((o0 ** 2) + (o1 ** 2)) + ((2 * o0) * o1)) + 1)" in str(c.info)
    cparams = nd.CParams(codec=nd.Codec.ZLIB, filters=[nd.Filter.BITSHUFFLE], clevel=9)
    for d in (c.compute(), c.compute(cparams=cparams), c.compute(urlpath="r.b2nd", mode="w")):
        assert d.schunk.cratio > 1.5
        same(d[:], x**2 + y**2 + 2 * x * y + 1)
    same(c.compute(item=slice(100, 200, 1))[:], d[100:200])
    np.testing.assert_allclose(((a + b).sum(axis=0) + 2 * a + 1)[0], (x + y).sum(0) + 2 * x[0] + 1)

    rows = ((-x + 1, x - 2, x / 8) for x in range(1000))
    sa = nd.fromiter(rows, dtype=[("A", "i4"), ("B", "f4"), ("C", "f8")], shape=(1000,))
    A, B, C = sa["A"], sa["B"], sa["C"]
    assert isinstance(C, nd.NDField)
    assert sa[A > B][:].tolist() == sa["A > B"][:].tolist() == [(1, -2, 0), (0, -1, 0.125)]
    assert C["((C > 0) & (B < 0))"].sum() == 0.125
    same(nd.where(A > B, A, B).sum(), np.where(A[:] > B[:], A[:], B[:]).sum())


@pytest.mark.parametrize("dtype", [None, "f4", "f8", "i2", "u8"])
def test_ramps_are_numpys(dtype):
    for args in [(10,), (3, 30_000, 7), (9, 2, -2), (0.1, 999.9, 0.3), (5, 5), (4, 1), (2.5, 9)]:
        same(nd.arange(*args, dtype=dtype)[:], np.arange(*args, dtype=dtype))
    for args in [(0, 1, 50_000), (900, 0.3, 77, False), (2, 3, 1), (2, 3, 0), (7, 7, 4), (0, 9)]:
        same(nd.linspace(*args, dtype=dtype or "f8")[:], np.linspace(*args, dtype=dtype))
    same(nd.arange(60_000, shape=(20, 30, 100))[:], np.arange(60_000).reshape(20, 30, 100))


def test_filled_arrays_take_no_space():
    huge = nd.zeros((10**6, 10**6), urlpath="huge")
    huge[5, 7] = 1
    assert huge.cbytes < 1000
    assert nd.open("huge")[4:6, 7].tolist() == [0, 1]
    for value, dtype in [
        (-0.0, "f4"),
        (np.nan, "f2"),
        (2**64 - 1, "u8"),
        (True, None),
        (0.1, "f4"),
    ]:
        assert nd.full((2, 3), value, dtype)[:].tobytes() == np.full((2, 3), value, dtype).tobytes()
    same(nd.ones(3, RECORD)[:], np.ones(3, RECORD))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_shapes_without_axes_or_cells_are_kept(shape):
    nd.asarray(np.ones(shape), urlpath="a")
    same(nd.open("a")[...], np.ones(shape))


def test_asarray_takes_what_slices():
    values = np.arange(3_000_000 * 2, dtype="i4").reshape(3000, 2000)
    with h5py.File("a.h5", "w") as file:
        same(nd.asarray(file.create_dataset("a", data=values))[:], values)
    for source in (values.T, values[::2, ::-3], values.astype(">i4"), values[:9].tolist()):
        assert np.array_equal(nd.asarray(source)[:], source)
    same(nd.asarray(sp.csr_matrix(values[:9]), "f8")[:], values[:9].astype("f8"))
    same(nd.asarray(pd.DataFrame(values[:9]))[:], values[:9])
    padded = np.ones(7, np.dtype(RECORD.descr, align=True))
    nd.asarray(padded, urlpath="records")
    same(nd.asarray(arrays.open("records"))[:], padded.astype(RECORD))


def test_asarray_asks_for_a_little_at_a_time():
    class Wide:
        shape, most = (3, 9_000_000), 0

        def __getitem__(self, box):
            part = np.add.outer(*(np.arange(s.start, s.stop, dtype="i4") for s in box))
            self.most = max(self.most, part.size)
            return part

    source = Wide()
    assert nd.asarray(source)[:, -1].tolist() == [8_999_999, 9_000_000, 9_000_001]
    assert source.most < 5_000_000
    counted = nd.fromiter(itertools.count(), (1100, 2100), "i4")
    same(counted[:], np.arange(1100 * 2100, dtype="i4").reshape(1100, 2100))


def test_any_dense_array_of_numbers_opens():
    dims = arrays.Domain(arrays.Dim("y", (-5, 4), 3, dtype="i1"), arrays.Dim("x", (7, 16), 4))
    arrays.Array.create("a", arrays.ArraySchema(dims, [arrays.Attr("")], cell_order="col-major"))
    arrays.open("a", "w")[-4:3, 8:15] = np.arange(49.0).reshape(7, 7)
    array = nd.open("a", "a")
    array[::3, 2] = -1
    same(array[:], arrays.open("a")[:])
    assert array[:2, 2].tolist() == [-1, 1]
    same(nd.asarray(arrays.open("a"))[:], array[:])
    arrays.Array.create("text", arrays.ArraySchema(dims, [arrays.Attr("v", str)]))
    with pytest.raises(FormatError, match='text: "v" is nullable or not numbers'):
        nd.open("text")


@settings(max_examples=120)
@given(st.data())
def test_random_assignments(data):
    values, array = data.draw(stored(data.draw(shapes()), ["u1", "i8", "f4"]))
    for _ in range(3):
        key = data.draw(hnp.basic_indices(values.shape, allow_newaxis=True))
        shape = values[key].shape
        new, lazy = data.draw(stored(shape[data.draw(st.integers(0, 1)) :], ["i2", "?"]))
        values[key], array[key] = new, data.draw(st.sampled_from([new, lazy]))
        same(array[...], values)
    assert len(array[array > 3]) == (values > 3).sum()


def test_assigning_fields_and_matches():
    values, array = np.zeros(6, RECORD), nd.zeros(6, RECORD, urlpath="a")
    for target in (values, array):
        field = target["B"]
        target[1] = (1, 2.5, True)
        target["A"] = np.arange(6) * 1.5
        field[4:] = target["A"][:2] + 7
        field[target["A"] == 3] = -1
        target[3:4] = np.array([(9, 9, False)], "i8,f8,?")
    same(nd.open("a")[:], values)
    same(field[:], values["B"])


def test_records_are_cast_by_position():
    source = nd.asarray(np.array([(1, 2.0)], [("A", "i4"), ("B", "f8")]))
    target = nd.zeros(1, [("B", "f8"), ("A", "f8")])
    target[:] = source
    assert target[:].tolist() == nd.asarray(source, target.dtype)[:].tolist() == [(1, 2)]
    with pytest.raises(TypeError, match="can't be cast"):
        nd.zeros(1, RECORD)[:] = source


def test_pickles():
    on_disk = nd.arange(5, urlpath="a")
    pickles = [pickle.dumps(array) for array in (on_disk, nd.arange(5))]
    on_disk[0] = 9
    for one in pickles:
        same(pickle.loads(one)[:], np.arange(5))


def test_writers_keep_each_others_cells():
    nd.zeros(8, "i4", urlpath="a")
    first, second = nd.open("a", "a"), nd.open("a", "a")
    first[::2], second[1::2] = 1, 2
    first[first == 1] = 3
    assert nd.open("a")[:].tolist() == [3, 2] * 4
    shared = nd.zeros((300, 50), "i4")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: shared.__setitem__(i, i), range(300)))
    assert shared[:, 7].tolist() == list(range(300))


def test_memory_keeps_no_history():
    noise = np.random.default_rng(0).random(100_000)
    array = nd.asarray(noise)
    for _ in range(10):
        array[:] = array + 1
    assert array.cbytes < noise.nbytes
    np.testing.assert_allclose(array[:], noise + 10)


def test_codecs():
    values = np.random.default_rng(0).poisson(3, 100_000).astype("f8")
    general = itertools.product([nd.Codec.LZ4, nd.Codec.ZLIB, nd.Codec.ZSTD], [1, 9], nd.Filter)
    for codec, level, shuffle in [*general, (nd.Codec.BITPACK, None, nd.Filter.NOFILTER)]:
        array = nd.asarray(values.astype("i8"), cparams=nd.CParams(codec, level, [shuffle]))
        assert array.cratio > 2
        assert np.array_equal(array[:], values)
    assert nd.asarray(values, cparams=nd.CParams(clevel=0)).cratio == pytest.approx(1, 0.01)
    assert nd.linspace(0, 1, 10**6).cratio > 15


def test_bad_input_changes_nothing():
    def failing():
        yield from range(3_000_000)
        raise ZeroDivisionError

    array = nd.arange(6, dtype="u1", urlpath="a")
    cases = [
        (FileExistsError, 'mode="w"', lambda: nd.ones(3, urlpath="a")),
        (ZeroDivisionError, None, lambda: nd.fromiter(failing(), 10**7, "i4", urlpath="b")),
        (
            ZeroDivisionError,
            None,
            lambda: nd.fromiter(failing(), 10**7, "i4", urlpath="a", mode="w"),
        ),
        (ValueError, "too few", lambda: nd.fromiter(range(3), 4, "i4", urlpath="b")),
        (ValueError, "negative", lambda: (array ** nd.full(6, -1)).compute(urlpath="a", mode="w")),
        (ValueError, "don't broadcast", lambda: array.__setitem__(slice(2), [1, 2, 3])),
        (OverflowError, "300", lambda: array.__setitem__(0, 300)),
        (PermissionError, "mode 'a'", lambda: nd.open("a").__setitem__(0, 1)),
        (IndexError, "index 6 is out of bounds", lambda: array[6]),
        (IndexError, "2 were indexed", lambda: array[0, 0]),
        (IndexError, "not list", lambda: array[[1, 2]]),
        (ValueError, "zero", lambda: array[::0]),
        (TypeError, "complex128", lambda: array + 1j),
        (TypeError, "<U1", lambda: nd.asarray(["a"])),
        (TypeError, "masked", lambda: nd.asarray(np.ma.masked_equal([1, 2], 2))),
        (ValueError, "too large", lambda: nd.zeros((2**40, 2**40))),
        (MemoryError, None, lambda: nd.zeros((2**25, 2**25))[:]),
        (ValueError, "tiles of", lambda: nd.zeros(4, chunks=(2, 2))),
        (ValueError, "don't make", lambda: nd.arange(5, shape=(2, 2))),
        (ValueError, "can't count", lambda: nd.arange(0, 5, 0)),
        (ValueError, "clevel", lambda: nd.CParams(clevel=10)),
        (FileNotFoundError, "nothing", lambda: nd.open("nothing")),
    ]
    for kind, message, attempt in cases:
        with pytest.raises(kind, match=message):
            attempt()
    assert [path.name for path in Path().iterdir()] == ["a"]
    assert (len(list(Path("a/fragments").iterdir())), nd.open("a").version) == (1, 0)


def test_damage_is_an_error():
    nd.asarray(np.random.default_rng(0).random(50_000), urlpath="a")
    (file,) = Path("a/fragments").iterdir()
    content = bytearray(file.read_bytes())
    content[1000] ^= 1
    file.write_bytes(content)
    with pytest.raises(FormatError, match=f"{file.name}: the block at byte 0 is damaged"):
        (nd.open("a") + 1).sum()


def test_the_commands_take_them():
    (nd.arange(5, urlpath="a") + 1).save("e")
    assert "dense" in run("info", "a").stdout
    assert "(o0 + 1)" in run("info", "e").stdout
    assert "ok" in run("verify", "e").stdout
