"""BPCells' format, against bpcells itself and against files built here with NumPy."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pytest
import scipy.sparse as sp

from bpmat import DirMatrix, FormatError, MemMatrix
from support import FIXTURES, assert_same, files_of, random_counts

TAGS = {
    "uint32": b"UINT32v1",
    "uint64": b"UINT64v1",
    "float32": b"FLOATSv1",
    "float64": b"DOUBLEv1",
}


def write_array(path, values, dtype):
    Path(path).write_bytes(TAGS[dtype] + np.asarray(values, dtype).tobytes())


def read_array(path, dtype):
    return np.fromfile(path, dtype, offset=8)


@pytest.mark.parametrize(
    "counts",
    [
        *(random_counts(*shape) for shape in [(0, 3), (3, 0), (1, 5), (700, 900)]),
        random_counts(4, 3, density=0),
        random_counts(2, 128, density=1),
        random_counts(900, 50, density=0.01, format="csc"),
        sp.csc_matrix(np.array([[1, 2**32 - 1, 2**31]], np.uint32)),
    ],
    ids=lambda counts: f"{counts.format} {counts.shape}",
)
def test_bpcells_writes_the_same_bytes_and_reads_ours(counts):
    theirs = pytest.importorskip("bpcells.experimental").DirMatrix
    theirs.from_scipy_sparse(counts, "theirs")
    DirMatrix.from_scipy_sparse(counts, "ours")
    assert files_of("ours") == files_of("theirs")
    assert_same(DirMatrix("theirs")[:, :], counts)
    if counts.nnz:
        np.testing.assert_array_equal(theirs("ours")[:, :].toarray(), counts.toarray())


def test_zeros_in_a_directory_are_kept():
    theirs = pytest.importorskip("bpcells.experimental").DirMatrix
    counts = sp.csc_matrix((np.array([5, 0, 3], np.uint32), [0, 1, 2], [0, 3]))
    theirs.from_scipy_sparse(counts, "theirs")
    matrix = DirMatrix("theirs")
    assert_same(matrix[:, :], counts)
    assert_same(matrix[[0, 2], :], [[5], [3]])
    assert files_of(DirMatrix.from_vstack([matrix], "ours").dir) == files_of("theirs")
    assert DirMatrix.from_matrix(matrix, "by_row", order="row").nnz == 3


def test_a_directory_from_bpcells_opens_and_is_written_again_alike():
    matrix = DirMatrix(FIXTURES / "cells.bpcells")
    assert_same(matrix[:, :], anndata.read_h5ad(FIXTURES / "cells.h5ad").X)
    assert files_of(DirMatrix.from_matrix(matrix, "m").dir) == files_of(matrix.dir)


def build(counts, packing, kind, version):
    """Any layout, from the packed indices of a uint matrix."""
    dtype = {"uint": "uint32", "float": "float32", "double": "float64"}[kind]
    path = Path(DirMatrix.from_scipy_sparse(counts, "m", row_names=map(str, range(40))).dir)
    (path / "version").write_text(f"{packing}-{kind}-matrix-{version}\n")
    unwanted = []
    if packing == "unpacked":
        write_array(path / "index", counts.indices, "uint32")
        unwanted += path.glob("index_*")
    if packing == "unpacked" or kind != "uint":
        write_array(path / "val", counts.data, dtype)
        unwanted += path.glob("val_*")
    if version == "v1":
        write_array(path / "idxptr", counts.indptr, "uint32")
        unwanted += path.glob("*_offsets")
    for file in set(unwanted):
        file.unlink()
    return path, dtype


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("kind", ["uint", "float", "double"])
@pytest.mark.parametrize("packing", ["packed", "unpacked"])
def test_every_version_opens(packing, kind, version):
    counts = random_counts(40, 600, format="csc")
    path, dtype = build(counts, packing, kind, version)
    for matrix in DirMatrix(path), MemMatrix(path):
        assert matrix.dtype == dtype
        assert_same(matrix[:, :], counts)
        assert_same(matrix[[30, 2], 100::7], counts[[30, 2]][:, 100::7])
    if (packing, version) == ("packed", "v2"):
        assert files_of(DirMatrix.from_matrix(matrix, "again", dtype=dtype).dir) == files_of(path)


def test_text_files_with_crlf():
    counts = random_counts(2, 3)
    DirMatrix.from_scipy_sparse(counts, "m", row_names="ab", col_names=["", " x", "y"])
    for name in ["version", "storage_order", "row_names", "col_names"]:
        Path("m", name).write_bytes(Path("m", name).read_bytes().replace(b"\n", b"\r\n"))
    matrix = DirMatrix("m")
    assert (matrix.row_names, matrix.col_names) == (["a", "b"], ["", " x", "y"])
    assert_same(matrix[:, :], counts)


def test_past_two_to_the_32_entries_and_words():
    """Real rows, behind rows of 2^32 entries and more that are only holes in the files."""
    cols, filler_rows = 2**16, 2**16 + 1
    counts = random_counts(3, cols, density=0.02)
    small = Path(DirMatrix.from_scipy_sparse(counts, "small").dir)
    shutil.copytree(small, "big")
    entries = filler_rows * cols
    blocks = entries // 128

    def write_after_hole(name, hole, values):
        with open(f"big/{name}", "wb") as file:
            file.write(TAGS["uint32"])
            file.seek(8 + 4 * hole)
            file.write(values.astype("uint32").tobytes())

    write_array("big/shape", [filler_rows + 3, cols], "uint32")
    ends = [np.arange(filler_rows) * cols, entries + counts.indptr.astype("int64")]
    write_array("big/idxptr", np.concatenate(ends), "uint64")
    write_after_hole("index_starts", blocks, read_array(small / "index_starts", "uint32"))
    for name in ["index", "val"]:
        # The wrap falls among the real blocks.
        words = 2**32 - 200
        idx = read_array(small / f"{name}_idx", "uint32").astype("int64") + words
        write_after_hole(f"{name}_idx", blocks, idx)
        write_after_hole(f"{name}_data", words, read_array(small / f"{name}_data", "uint32"))
        offsets = [0, blocks + np.count_nonzero(idx < 2**32), blocks + len(idx)]
        write_array(f"big/{name}_idx_offsets", offsets, "uint64")

    big = DirMatrix("big")
    assert big.nnz == entries + counts.nnz > 2**32
    assert_same(big[-3:], counts)
    assert_same(big[[-1, -3], ::5], counts[[2, 0]][:, ::5])


def damages(content, rng):
    yield None
    for size in {0, 5, 8, len(content) // 2, len(content) - 4, len(content) - 1}:
        yield content[: max(size, 0)]
    yield content + bytes(8)
    yield content[:8] + b"\xff" * (len(content) - 8)
    yield content[:8] + rng.bytes(max(len(content) - 8, 0))
    for _ in range(40 if content else 0):
        flipped = bytearray(content)
        flipped[rng.integers(len(content))] ^= 1 << rng.integers(8)
        yield bytes(flipped)


@pytest.mark.parametrize(("packing", "kind"), [("packed", "uint"), ("unpacked", "float")])
def test_damage_is_named_or_harmless(packing, kind):
    path, _ = build(random_counts(40, 700, density=0.5), packing, kind, "v2")
    reads = [
        lambda matrix: matrix[:, :],
        lambda matrix: matrix[[5, 1, 2, 5], :],
        lambda matrix: matrix[:30, [600, 3, 250]],
        lambda matrix: matrix[:30, 100:500],
        lambda matrix: matrix.verify() or matrix[:1],
    ]
    rng, messages = np.random.default_rng(0), {}
    for name, content in files_of(path).items():
        for damaged in damages(content, rng):
            (path / name).unlink(missing_ok=True)
            if damaged is not None:
                (path / name).write_bytes(damaged)
            for read in reads:
                try:
                    found = read(DirMatrix(path))
                except FormatError as error:
                    messages.setdefault(name, []).append(str(error))
                except IndexError:
                    assert name == "shape"
                else:
                    found.check_format(full_check=True)
                    assert_same(found[:, :700], found[:, :700].sorted_indices())
        (path / name).write_bytes(content)
    for name in files_of(path):
        assert [message for message in messages[name] if name not in message] == []


def test_what_is_no_matrix():
    Path("folder").mkdir()
    with pytest.raises(FileNotFoundError, match="absent"):
        DirMatrix("absent")
    with pytest.raises(FormatError, match="folder: not a BPCells matrix directory"):
        DirMatrix("folder")
    with pytest.raises(FormatError, match=r"cells\.h5ad: a file"):
        MemMatrix(FIXTURES / "cells.h5ad")
