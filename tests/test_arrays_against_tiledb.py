"""The same calls give the same answers as TileDB-Py."""

import numpy as np
import pandas as pd
import pytest
from numpy import s_

from bpmat import arrays

tiledb = pytest.importorskip("tiledb")
DAY = np.datetime64("2020-01-01")


def dense(library, path):
    dims = [library.Dim(name, (1, 12), 5, dtype=np.int32) for name in "yx"]
    attrs = [library.Attr("n", np.int16), library.Attr("s", np.dtype("U0")), library.Attr("f")]
    library.Array.create(path, library.ArraySchema(library.Domain(*dims), attrs))
    rng = np.random.default_rng(0)
    for box in s_[2:8, 3:9], s_[5:11, 1:7]:
        numbers = rng.integers(0, 99, (6, 6), np.int16)
        with library.open(path, "w") as array:
            array[box] = {"n": numbers, "s": numbers.astype(str), "f": numbers / 7}
            array.meta["tuple"] = (1, 2, 3)
    return library.open(path)


def sparse(library, path):
    dims = [
        library.Dim("f", (0.0, 1.0), 0.25, dtype=np.float32),
        library.Dim("i", (-5, 5), 3, dtype=np.int64),
        library.Dim("t", (DAY, DAY + 9), np.timedelta64(2, "D"), dtype=DAY.dtype),
        library.Dim("k", dtype="ascii"),
    ]
    schema = library.ArraySchema(library.Domain(*dims), [library.Attr("v")], sparse=True)
    library.Array.create(path, schema)
    rng = np.random.default_rng(0)
    for _ in range(3):
        k, f, i, t = np.unravel_index(rng.choice(4400, 900, replace=False), (4, 10, 11, 10))
        with library.open(path, "w") as array:
            keys = np.array(["a", "bb", "bc", "d"])[k]
            array[(f / 10).astype("f4"), i - 5, DAY + t, keys] = rng.random(900)
            array.meta["tuple"] = (1, 2, 3)
    return library.open(path)


READS = {
    dense: [
        lambda a: a.query(attrs=["n", "f"])[:],
        lambda a: a[5:8, 3],
        lambda a: a.query(attrs=["n"], coords=True)[2:100, 4:6],
        lambda a: a.query(attrs=["f"]).multi_index[:],
        lambda a: a.multi_index[[7, 5, slice(5, 6)], [(3, 4), 8]],
        lambda a: a.df[5:7, 2:],
    ],
    sparse: [
        lambda a: a[:],
        lambda a: a[0.2:0.6, 1:4],
        lambda a: a.multi_index[:, [slice(-5, -3), 4], DAY + 2 : DAY + 4, ["a", "d"]],
        lambda a: a.multi_index[:, :, :, "x":"z"],
        lambda a: a.df[0.3:, :, :, "b":"c"],
    ],
}


@pytest.mark.parametrize("build", READS, ids=lambda build: build.__name__)
def test_reads_agree(build, tmp_path):
    ours, theirs = build(arrays, "ours"), build(tiledb, str(tmp_path / "theirs"))
    assert ours.nonempty_domain() == theirs.nonempty_domain()
    assert dict(ours.meta) == dict(theirs.meta)
    for read in READS[build]:
        found, expected = read(ours), read(theirs)
        assert list(found) == list(expected)
        if isinstance(found, pd.DataFrame):
            pd.testing.assert_frame_equal(found, expected.astype(found.dtypes))
            continue
        for name in found:
            # TileDB gives an empty column of strings a type of its own.
            strict = expected[name].size > 0
            np.testing.assert_array_equal(found[name], expected[name], strict=strict)
