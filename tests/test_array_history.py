"""Versions, consolidation, vacuum, racing writers and damage."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpmat import FormatError, arrays
from bpmat.arrays import Array, ArraySchema, Attr, Dim, Domain
from support import FIXTURES, run

NOW = timedelta(0)
ORDERS = st.sampled_from(["row-major", "col-major"])
STEPS = st.lists(st.sampled_from(["write"] * 4 + ["consolidate", "vacuum", "tag"]), max_size=9)
ATTRS = [Attr("n", "i4", fill=-1), Attr("s", str, nullable=True)]


def values_of(numbers):
    return {"n": numbers, "s": np.where(numbers % 3 == 0, None, numbers.astype(str).astype(object))}


def live_through(data, schema, model, write, check):
    """Takes random steps, and then checks every version against the model as it was."""
    with tempfile.TemporaryDirectory() as path:
        Array.create(path, schema)
        array, models, kept = arrays.open(path, "w"), {0: model}, {0}
        tagged = set()
        for step in data.draw(STEPS):
            if step == "write":
                model = write(array, model.copy())
            elif step == "consolidate":
                array.consolidate()
                assert len(array.fragments) <= 1
            elif step == "tag":
                array.tag(f"v{array.version}")
                tagged.add(array.version)
            else:
                array.vacuum(NOW)
                kept = tagged | {array.version}
            array.reopen()
            models[array.version] = model
            kept.add(array.version)
        for version, expected in models.items():
            if version in kept:
                check(arrays.open(path, version=version), expected)
            else:
                with pytest.raises(KeyError, match="vacuumed"):
                    arrays.open(path, version=version)
        array.verify()


def spans(data, size):
    ends = st.tuples(st.integers(0, size - 1), st.integers(0, size - 1)).map(sorted).map(tuple)
    return data.draw(st.lists(ends, min_size=1, max_size=3))


@given(st.data(), st.lists(st.integers(1, 9), min_size=1, max_size=3), ORDERS, ORDERS)
@settings(max_examples=80)
def test_dense_histories(data, shape, cell_order, tile_order):
    dims = [Dim(domain=(0, n - 1), tile=data.draw(st.integers(1, n + 1))) for n in shape]
    rng = np.random.default_rng(0)

    def write(array, model):
        box = tuple(slice(low, high + 1) for low, high in (spans(data, n)[0] for n in shape))
        model[box] = rng.integers(0, 1000, model[box].shape)
        array[box] = values_of(model[box])
        return model

    def check(array, model):
        key = tuple(spans(data, n) for n in shape)
        picked = ([i for low, high in each for i in range(low, high + 1)] for each in key)
        for found, expected in [
            (array[:], model),
            (array.multi_index[key], model[np.ix_(*picked)]),
        ]:
            np.testing.assert_array_equal(found["n"], expected)
            assert (
                found["s"].tolist()
                == np.where(expected < 0, None, values_of(expected)["s"]).tolist()
            )

    schema = ArraySchema(Domain(dims), ATTRS, cell_order, tile_order)
    live_through(data, schema, np.full(shape, -1), write, check)


#: Each dimension, and twelve coordinates of it in order.
AXES = [
    (Dim("i", (-6, 5), 5, dtype="i2"), np.arange(-6, 6)),
    (Dim("w", (0, 2**64 - 1), dtype="u8"), np.arange(12, dtype="u8") << np.uint64(60)),
    (Dim("f", (-1, 1), 0.3, dtype="f4"), np.linspace(-1, 1, 12, dtype="f4")),
    (Dim("d", (-1e9, 1e9), dtype="f8"), np.linspace(-1e9, 1e9, 12)),
    (Dim("t", ("2020-01", "2020-12"), 4, dtype="M8[M]"), np.arange(600, 612).astype("M8[M]")),
    (Dim("k", dtype=str), np.array(sorted(["", "é", *(f"long prefix {i}" for i in range(10))]))),
]


@given(st.data(), st.booleans(), ORDERS, ORDERS, st.integers(1, 20))
@settings(max_examples=120)
def test_sparse_histories(data, duplicates, cell_order, tile_order, capacity):
    picks = data.draw(st.lists(st.integers(0, 5), min_size=1, max_size=3, unique=True))
    dims, axes = zip(*(AXES[i] for i in picks), strict=True)
    rng = np.random.default_rng(0)

    def write(array, model):
        cells = [
            tuple(cell) for cell in rng.integers(0, 12, (data.draw(st.integers(1, 60)), len(dims)))
        ]
        cells = cells if duplicates else list(dict.fromkeys(cells))
        numbers = rng.integers(0, 1000, len(cells))
        array[tuple(axis[at] for axis, at in zip(axes, np.array(cells).T, strict=True))] = (
            values_of(numbers)
        )
        older = [item for item in model if duplicates or item[0] not in cells]
        return older + list(zip(cells, numbers, strict=True))

    def rows(found):
        places = [
            np.searchsorted(axis, found[d.name].astype(axis.dtype))
            for d, axis in zip(dims, axes, strict=True)
        ]
        assert found["s"].tolist() == values_of(found["n"])["s"].tolist()
        return list(zip(zip(*places, strict=True), found["n"], strict=True))

    def check(array, model):
        whole = rows(array[:])
        assert sorted(whole) == sorted(model)
        wanted = [spans(data, 12) for _ in dims]
        key = tuple(
            [(axis[a], axis[b]) for a, b in each] for axis, each in zip(axes, wanted, strict=True)
        )

        def is_wanted(cell):
            return all(
                any(a <= at <= b for a, b in each) for at, each in zip(cell, wanted, strict=True)
            )

        assert rows(array.multi_index[key]) == [row for row in whole if is_wanted(row[0])]
        assert [row for batch in array.query(batch_size=7)[:] for row in rows(batch)] == whole

    schema = ArraySchema(Domain(dims), ATTRS, cell_order, tile_order, capacity, duplicates, True)
    live_through(data, schema, [], write, check)


@pytest.fixture
def array():
    dims = Domain(Dim("writer", (0, 99)), Dim("count", (0, 10**6)))
    Array.create("a", ArraySchema(dims, [Attr("v", "u8")], sparse=True))
    return arrays.open("a", "w")


def test_consolidating_in_several_passes():
    schema = ArraySchema(Domain(Dim("x", (0, 99))), [Attr("v")], capacity=2**20, sparse=True)
    Array.create("a", schema)
    array = arrays.open("a", "w")
    for i in range(40):
        array[[i, i + 1, i + 20]] = i
    before = array[:]["v"].tolist()
    array.consolidate()
    assert (array[:]["v"].tolist(), len(array.fragments)) == (before, 1)
    assert len(os.listdir("a/fragments")) == 41


def test_a_default_vacuum_spares_readers_and_young_files(array):
    array[0, 0] = 1
    array[0, 1] = 2
    reader = arrays.open("a")
    arrays.consolidate("a")
    young, old = Path("a/fragments", "0" * 32), Path("a/fragments", "1" * 32)
    for stray in young, old:
        stray.write_bytes(b"half")
    for file in [old, *Path("a/fragments").glob("*")]:
        if file != young:
            os.utime(file, (0, 0))
    assert arrays.vacuum("a") == (0, 1, 4)
    assert (young.exists(), reader[:]["v"].tolist()) == (True, [1, 2])

    late_reader = arrays.open("a", version=2)
    assert arrays.vacuum("a", NOW).files == 3
    with pytest.raises(FormatError, match="its version has been vacuumed"):
        late_reader[:]
    with pytest.raises(KeyError, match="vacuumed"):
        late_reader.tag("too late")


def test_only_an_array_is_overwritten_and_that_is_a_version(array):
    array[0, 0] = 1
    other = ArraySchema(Domain(Dim("x", (0, 1))), [Attr("w")])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        Array.create("a", other)
    Path("project/tmp").mkdir(parents=True)
    Path("project/tmp/notes.csv").touch()
    for folder in [".", "project"]:
        with pytest.raises(FileExistsError, match="never overwritten"):
            Array.create(folder, other, overwrite=True)
    Array.create("a", other, overwrite=True)
    assert (arrays.open("a").schema, arrays.open("a", version=1)[:]["v"]) == (other, [1])
    with pytest.raises(RuntimeError, match="replaced"):
        array[0, 1] = 2


WRITER = """
import sys, itertools, bpmat
writer, array = int(sys.argv[1]), bpmat.arrays.open("a", "w")
for count in itertools.count():
    array[writer, count] = count
    print(count, flush=True)
    if count % 7 == 6:
        try:
            array.consolidate()
        except bpmat.ConflictError:
            pass
        array.vacuum()
"""


def test_racing_writers_that_are_killed_lose_nothing_acknowledged(array):
    commands = [[sys.executable, "-c", WRITER, str(writer)] for writer in range(4)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    acknowledged = []
    for process in processes:
        lines = [process.stdout.readline() for _ in range(20)]
        time.sleep(0.013)
        process.kill()
        acknowledged.append(len(lines + process.communicate()[0].splitlines()))
        assert process.returncode == -9
    array.reopen()
    array.verify()
    for writer, count in enumerate(acknowledged):
        assert array[writer]["v"].tolist() in (list(range(count)), list(range(count + 1)))


def test_any_damaged_byte_is_an_error_that_names_its_file(array):
    array[[0, 1], [5, 6]] = [1, 2]
    array[1, 6] = 3
    # A copy, in which `latest` is no longer a link to a manifest.
    shutil.copytree("a", "b")
    for path in [path for path in Path("b").rglob("*") if path.is_file()]:
        content = path.read_bytes()
        flips = [
            content[:i] + bytes([content[i] ^ 4]) + content[i + 1 :] for i in range(len(content))
        ]
        for damaged in [*flips, b"", content[:-1], content[1:], content + b"\0", None]:
            if damaged is None and path.name == "latest":
                continue
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(FormatError, match=path.name):
                arrays.open("b").verify()
            try:
                assert arrays.open("b")[:]["v"].tolist() == [1, 3]
            except FormatError:
                assert "versions" not in path.parts
        path.write_bytes(content)
    Path("b/latest").unlink()
    assert arrays.open("b").version == 2


def test_a_newer_format_is_refused_by_name(array):
    content = Path("a/latest").read_bytes()
    Path("a/latest").write_bytes(content[:8] + b"\x02" + content[9:])
    with pytest.raises(FormatError, match="format version 2"):
        arrays.open("a")


def test_stores_of_format_1_open():
    dense, sparse = (arrays.open(FIXTURES / "format-1" / name) for name in ("dense", "sparse"))
    for name in [attr.name for attr in dense.schema.attrs]:
        assert dense[:20, :20][name].ravel().tolist() == list(range(400))
    assert sparse.df[:].to_dict("list") == {"k": ["a", "b"], "f": [0.5, 1.5], "v": ["new", None]}
    assert sparse.meta["t"] == (1, 2.5, "x", b"y", True)
    assert arrays.open(sparse.uri, version="first")[:]["v"].tolist() == ["old", None]
    sparse.verify()


def test_commands(array):
    array[0, 0] = 1
    array.tag("first")
    array[5, 9] = 2
    described = json.loads(run("info", "a", "--json").stdout)
    assert (described["fragments"], described["nonempty_domain"]) == (2, [[0, 5], [0, 9]])
    assert '"count": uint64, 0 to 1000000' in run("info", "a").stdout
    assert "from 2 to 1" in run("consolidate", "a").stdout
    assert "0 versions and 0 files" in run("vacuum", "a").stdout
    assert "3 versions and 1 files" in run("vacuum", "a", "--older-than", "0s").stdout
    history = json.loads(run("history", "a", "--json").stdout)
    assert [commit["version"] for commit in history if not commit["vacuumed"]] == [1, 4, 5]
    assert 'write "first"' in run("history", "a").stdout
    assert "ok" in run("verify", "a").stdout
    fragment = next(Path("a/fragments").iterdir())
    fragment.write_bytes(b"")
    assert fragment.name in run("verify", "a", status=1).stderr
