import itertools
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from bpmat import DirMatrix, MemMatrix
from support import FIXTURES, assert_same, files_of, random_counts, run

STACKS = [(DirMatrix.from_vstack, np.vstack), (DirMatrix.from_hstack, np.hstack)]


@st.composite
def sources(draw, rows=None, cols=None):
    size = st.one_of(st.integers(0, 4), st.integers(0, 300))
    shape = [draw(size) if given is None else given for given in (rows, cols)]
    density = draw(st.sampled_from([0, 0.02, 0.5, 1]))
    counts = random_counts(*shape, density, draw(st.integers(0, 99)), dtype=np.float64)
    scale = draw(st.sampled_from([1, 1, 2**24 + 1, -0.5, 0.1]))
    return (counts * scale).asformat(draw(st.sampled_from(["csr", "csc"])))


def indices(size):
    masks = st.integers(0, 99).map(
        lambda seed: np.random.default_rng(seed).random(size) < seed / 99
    )
    positions = st.lists(st.integers(-size, size - 1), max_size=40) if size else st.just([])
    return st.one_of(st.just(slice(None)), st.slices(size), positions, masks)


@given(st.data())
@settings(max_examples=150)
def test_random_chains_agree_with_numpy(data):
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, str(i)) for i in itertools.count())
        source = data.draw(sources())
        matrix, model = DirMatrix.from_scipy_sparse(source, next(paths)), source.toarray()
        for step in data.draw(st.lists(st.sampled_from("Tmo01"), max_size=5)):
            options = {"memory": data.draw(st.sampled_from([None, 40_000]))}
            if step == "T":
                matrix, model = matrix.T, model.T
            elif step == "m":
                matrix = MemMatrix(DirMatrix.from_matrix(matrix, next(paths)).dir)
            elif step == "o":
                order = {"row": "col", "col": "row"}[matrix.order]
                matrix = DirMatrix.from_matrix(matrix, next(paths), order=order, **options)
                assert matrix.order == order
            else:
                ours, numpys = STACKS[int(step)]
                rows, cols = model.shape
                other = data.draw(sources(cols=cols) if step == "0" else sources(rows=rows))
                stored = DirMatrix.from_scipy_sparse(other.T, next(paths)).T
                matrix = ours([stored, matrix, other], next(paths), **options)
                model = numpys([other.toarray(), model, other.toarray()])
            rows, cols = (data.draw(indices(size)) for size in model.shape)
            assert_same(matrix[rows, cols], model[rows][:, cols])
        assert_same(matrix[:, :], model)


@pytest.mark.parametrize("shape", [(3000, 400), (40, 30_000)], ids=["many short", "few long"])
@pytest.mark.parametrize("stored", [True, False])
def test_reordering_gives_the_same_bytes_on_any_budget(shape, stored):
    counts = sp.hstack([random_counts(*shape, 0.9), random_counts(*shape, 0.001)], format="csr")
    expected = files_of(DirMatrix.from_scipy_sparse(counts.tocsc(), "expected").dir)
    source = DirMatrix.from_scipy_sparse(counts, "source") if stored else counts
    Path("spill").mkdir()
    for memory, threads in [(None, 1), ("200MB", 5), ("1MB", 2)]:
        options = {"memory": memory, "threads": threads, "tmp_dir": "spill", "overwrite": True}
        assert files_of(DirMatrix.from_matrix(source, "m", order="col", **options).dir) == expected
    assert not list(Path("spill").iterdir())
    with pytest.raises(FileNotFoundError, match="nowhere"):
        DirMatrix.from_matrix(source, "n", order="col", tmp_dir="nowhere")


def test_names_are_joined_and_checked():
    def named(path, rows, cols):
        return DirMatrix.from_scipy_sparse(sp.eye(2), path, row_names=rows, col_names=cols)

    a, b, bare = named("a", "ab", "xy"), named("b", "cd", "xy"), named("bare", None, None)
    stacked = DirMatrix.from_vstack([bare, a, b], "ok")
    assert (stacked.row_names, stacked.col_names) == (["", "", *"abcd"], ["x", "y"])
    with pytest.raises(ValueError, match=r'row 0 is "a" in input 1 \(.*a\), but "c" in input 3'):
        DirMatrix.from_hstack([a, bare, b], "m")
    with pytest.raises(ValueError, match=r"input 2 \(.*ok\) has 6 rows, but input 1 .* has 2"):
        DirMatrix.from_hstack([a, stacked], "m")
    with pytest.raises(ValueError, match="no matrices"):
        DirMatrix.from_hstack([], "m")


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def test_hundreds_of_h5ad_files_need_few_descriptors():
    paths = [shutil.copy(FIXTURES / "cells.h5ad", f"{i}.h5ad") for i in range(400)]
    run("vstack", *paths, "-o", "all", preexec_fn=limit_descriptors)
    assert_same(DirMatrix("all")[-200:], DirMatrix(FIXTURES / "cells.bpcells")[:])


@pytest.mark.parametrize("command", ["vstack", "hstack"])
def test_thousands_of_inputs_need_few_descriptors(command):
    # Large enough to be mapped, and one of them in the other order.
    parts = [
        random_counts(120, 120, 0.5, format=format, dtype="f4") / 2 for format in ("csr", "csc")
    ]
    for name, part in zip("ab", parts, strict=True):
        DirMatrix.from_scipy_sparse(part, name)

    run(command, *"ab" * 1000, "-o", "all", preexec_fn=limit_descriptors)
    stacked = DirMatrix("all")
    assert stacked.nnz == 2000 * parts[0].nnz
    assert_same(stacked[-120:, -120:], parts[1])
