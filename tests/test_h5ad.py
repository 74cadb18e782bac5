import os
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bpmat import DirMatrix, FormatError
from support import FIXTURES, assert_same, random_counts

COUNTS = random_counts(300, 200)


def write(matrix, dtype=None, index_dtype=None, file_options=None, **storage):
    """An h5ad with only X, stored as h5py is told to."""
    with h5py.File("a.h5ad", "w", **file_options or {}) as file:
        if not sp.issparse(matrix):
            file.create_dataset("X", data=matrix, dtype=dtype, **storage)
            return "a.h5ad"
        group = file.create_group("X")
        group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        group.create_dataset("data", data=matrix.data, dtype=dtype, **storage)
        group.create_dataset("indices", data=matrix.indices, dtype=index_dtype, **storage)
        group.create_dataset("indptr", data=matrix.indptr, dtype=index_dtype, **storage)
    return "a.h5ad"


def imported(path="a.h5ad", **options):
    return DirMatrix.from_h5ad(path, "m", overwrite=True, **options)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    "dtype", ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
)
def test_every_type_and_layout(dtype, byte_order):
    dtype = np.dtype(dtype).newbyteorder(byte_order)
    counts = COUNTS.astype(bool) if dtype.kind == "b" else COUNTS
    for source, order in [(counts, "row"), (counts.tocsc(), "col"), (counts.toarray(), "row")]:
        matrix = imported(write(source, dtype, f"{byte_order}i{4 if dtype.itemsize < 8 else 8}"))
        assert (matrix.dtype, matrix.order) == (np.uint32, order)
        assert_same(matrix[:, :], counts)


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"compression": "gzip"},
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        {"fletcher32": True},
        {"compression": "lzf"},
        {"scaleoffset": 0},
        dict(hdf5plugin.Zstd()),
        *(dict(hdf5plugin.Blosc(cname)) for cname in ["blosclz", "lz4", "zlib", "zstd"]),
        dict(hdf5plugin.Blosc(shuffle=hdf5plugin.Blosc.BITSHUFFLE)),
    ],
    ids=str,
)
@pytest.mark.parametrize("file_options", [{}, {"libver": "latest", "userblock_size": 512}], ids=str)
def test_every_filter(storage, file_options):
    # Noise that doesn't compress makes HDF5 leave the filter out of some chunks.
    counts = COUNTS.copy()
    counts.data[:1000] = np.random.default_rng(0).integers(1, 2**32, 1000)
    for source, chunks in [(counts, (101,)), (counts.toarray(), (70, 33))]:
        path = write(source, file_options=file_options, chunks=chunks, **storage)
        assert_same(imported(path, memory=100_000)[:, :], counts)


def test_an_unknown_filter_is_named():
    with pytest.raises(FormatError, match=r"a\.h5ad: /X/indptr: .*filter 307 .*bzip2"):
        imported(write(COUNTS, **hdf5plugin.BZip2()))


def test_chunks_that_were_never_written_hold_the_fill_value():
    with h5py.File("a.h5ad", "w") as file:
        x = file.create_dataset("X", (50, 40), "f4", chunks=(8, 8), fillvalue=3, compression="gzip")
        x[10:20, 5:30] = 0
        expected = x[:]
    assert_same(imported()[:, :], expected)


def test_a_dense_array_in_tall_chunks():
    counts = sp.random(3000, 1500, 0.02, "csr", "f4", np.random.default_rng(0))
    matrix = imported(write(counts.toarray(), chunks=(2500, 40), compression="lzf"))
    assert (matrix[:, :] != counts).nnz == 0


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0), (3, 4)])
@pytest.mark.parametrize("kind", [np.zeros, sp.csr_matrix, sp.csc_matrix])
def test_empty_matrices(shape, kind):
    anndata.AnnData(kind(shape)).write_h5ad("a.h5ad")
    assert_same(imported()[:, :], np.zeros(shape))


@pytest.mark.parametrize("compression", [None, "gzip", hdf5plugin.FILTERS["zstd"]])
def test_each_matrix_gets_its_own_names(compression):
    data = anndata.read_h5ad(FIXTURES / "cells.h5ad")
    data.obs_names = [f"célula {i}" for i in range(data.n_obs)]
    data.var.index.name = "symbol"
    data.raw = data
    data = data[:, 2:30].copy()
    data.obsp["distances"] = sp.csr_matrix(([0.0, 0.5], ([0, 0], [1, 2])), (data.n_obs,) * 2)
    data.write_h5ad("a.h5ad", compression=compression)
    for group, expected, cols in [
        ("X", data.X, data.var_names),
        ("/layers/log1p", data.layers["log1p"], data.var_names),
        ("raw/X", data.raw.X, data.raw.var_names),
        ("obsp/distances", data.obsp["distances"], data.obs_names),
    ]:
        matrix = imported(group=group)
        assert (matrix.row_names, matrix.col_names) == (list(data.obs_names), list(cols))
        assert matrix.nnz == expected.nnz
        assert_same(matrix[:, :], expected)
    with pytest.raises(KeyError, match='no matrix at "log1p"; the file has X, raw/X, layers/log1p'):
        imported(group="log1p")


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (pd.array(["a", None, "c"], "string"), ["a", "", "c"]),
        (pd.Categorical(["b", None, "b"]), ["b", "", "b"]),
        (np.array([574405, 7, -1]), ["574405", "7", "-1"]),
    ],
    ids=["nullable", "categorical", "integers"],
)
def test_every_kind_of_index(index, names):
    with h5py.File(write(np.eye(3)), "a") as file:
        file.create_group("obs").attrs["_index"] = np.bytes_("id")
        with anndata.settings.override(allow_write_nullable_strings=True):
            anndata.io.write_elem(file["obs"], "id", index)
        file["var"] = np.array([(b"x", 1), (b"yy", 2), (b"z", 3)], [("index", "S2"), ("n", "i4")])
    matrix = imported()
    assert (matrix.row_names, matrix.col_names) == (names, ["x", "yy", "z"])


def test_a_categorical_index_of_anndata_0_7():
    with h5py.File(write(np.eye(3)), "a") as file:
        file["var/symbol"] = np.array([1, 0, 1], "i1")
        file["var/__categories/symbol"] = ["LYZ", "NKG7"]
        file["var/symbol"].attrs["categories"] = file["var/__categories/symbol"].ref
        file["var"].attrs["_index"] = "symbol"
    assert imported().col_names == ["NKG7", "LYZ", "NKG7"]


def test_a_file_that_is_read_only_and_locked():
    path = write(COUNTS)
    hold = (
        "import fcntl; fcntl.flock(f := open('a.h5ad'), fcntl.LOCK_EX); print(flush=True); input()"
    )
    os.chmod(path, 0o444)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        holder.stdout.readline()
        try:
            assert_same(imported(path)[:, :], COUNTS)
        finally:
            holder.communicate(b"\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x["indices"].__setitem__(5, 200), "/X/indices: element 5 is 200"),
        (lambda x: x["indptr"].__setitem__(7, 0), "/X/indptr: offsets 6 and 7"),
        (lambda x: x["indptr"].__setitem__(-1, 2**31 - 1), "/X/indptr: offsets"),
        (lambda x: x.attrs.modify("shape", (10**18, 1)), "past the limit"),
        (lambda x: x.attrs.modify("shape", (299, 200)), "301 offsets, but 299 rows"),
        (lambda x: x.attrs.pop("shape"), "no shape"),
        (lambda x: x.attrs.modify("encoding-type", "coo"), "not a CSR or CSC"),
        (lambda x: x.pop("data"), 'no member "data"'),
        (lambda x: x.file.create_dataset("obs", data=[b"a"]), "/obs: 1 names .* 300 rows"),
    ],
)
def test_inconsistent_files(change, message):
    with h5py.File(write(COUNTS), "a") as file:
        change(file["X"])
    with pytest.raises(FormatError, match=rf"a\.h5ad: .*{message}"):
        imported()
    assert os.listdir() == ["a.h5ad"]


@pytest.mark.parametrize("storage", [{"compression": "gzip"}, {"fletcher32": True}], ids=str)
def test_a_damaged_chunk(storage):
    with h5py.File(write(COUNTS, **storage)) as file:
        chunk = file["X/data"].id.get_chunk_info(1)
    content = bytearray(Path("a.h5ad").read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    Path("a.h5ad").write_bytes(content)
    with pytest.raises(FormatError, match=f"/X/data: the chunk at byte {chunk.byte_offset}"):
        imported()


def test_a_damaged_heap_of_strings_does_not_hang():
    content = bytearray((FIXTURES / "cells.h5ad").read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 32] = bytes(16)
    Path("a.h5ad").write_bytes(content)
    with pytest.raises(FormatError, match=r"a\.h5ad: the heap"):
        imported()


def test_a_matrix_linked_from_another_file():
    with h5py.File("a.h5ad", "w") as file:
        for name in ["X", "obs"]:
            file[name] = h5py.ExternalLink(FIXTURES / "cells.h5ad", name)
    matrix = imported()
    assert matrix.row_names[-1] == "cell199"
    assert_same(matrix[:, :], anndata.read_h5ad(FIXTURES / "cells.h5ad").X)


def test_files_that_are_not_h5ad():
    content = (FIXTURES / "cells.h5ad").read_bytes()
    for name, content_now in [("empty", b""), ("text", b"a,b\n1,2\n"), ("cut", content[:-1000])]:
        Path(name).write_bytes(content_now)
        with pytest.raises(FormatError, match=f"{name}: not a readable HDF5 file"):
            imported(name)
    with pytest.raises(FileNotFoundError, match="absent"):
        imported("absent")
    with pytest.raises(IsADirectoryError):
        imported(".")
    os.mkfifo("pipe")
    with pytest.raises(OSError, match="pipe: not a regular file"):
        imported("pipe")
