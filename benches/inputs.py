"""The matrix under test, in every form that some side reads."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import anndata
import h5py
import numpy as np
import scipy.io
import scipy.sparse as sp

import bpmat


@dataclass
class Inputs:
    name: str
    #: Canonical CSR, cells by genes: the right answer to everything.
    matrix: sp.csr_matrix
    plain: Path
    gzip: Path
    #: Read by bpmat and by bpcells.
    directory: Path
    #: bpcells' Python package handles counts alone.
    is_counts: bool


def generate(cells: int = 30_000, genes: int = 30_000) -> sp.csr_matrix:
    """Counts with skewed gene frequencies, and about 2,000 genes a cell."""
    rng = np.random.default_rng(0)
    frequencies = rng.lognormal(0, 2.5, genes)
    frequencies /= frequencies.sum()
    parts = []
    for start in range(0, cells, 1000):
        depths = rng.integers(2_000, 12_000, min(1000, cells - start))
        parts.append(sp.csr_matrix(rng.multinomial(depths, frequencies), dtype=np.float32))
    return sp.vstack(parts, format="csr")


def load(source: Path | None) -> anndata.AnnData:
    if source is None:
        return anndata.AnnData(generate())
    if source.is_dir():
        counts = scipy.io.mmread(next(source.glob("matrix.mtx*"))).T
        return anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32))
    whole = anndata.read_h5ad(source)
    return anndata.AnnData(sp.csr_matrix(whole.X), obs=whole.obs[[]], var=whole.var[[]])


def compression(source: Path | None) -> str | None:
    """How a CSR h5ad file is compressed. Anything else is "other"."""
    if source is None or source.is_dir():
        return "other"
    with h5py.File(source) as file:
        is_csr = file["X"].attrs.get("encoding-type") == "csr_matrix"
        return file["X/data"].compression if is_csr else "other"


def prepare(sources: list[Path], work: Path) -> Inputs:
    """`sources` hold one matrix. Those that are plain or gzip CSR files are used as they are."""
    first = sources[0] if sources else None
    data = load(first)
    data.X.sum_duplicates()
    data.X.eliminate_zeros()
    files = {compression(source): source for source in sources}
    for kind in (None, "gzip"):
        if kind not in files:
            files[kind] = work / f"{kind or 'plain'}.h5ad"
            data.write_h5ad(files[kind], compression=kind)
    shutil.rmtree(work / "matrix", ignore_errors=True)
    stored = bpmat.DirMatrix.from_h5ad(files[None], work / "matrix")
    name = first.name if first else "generated counts"
    is_counts = stored.dtype == np.uint32
    return Inputs(name, data.X, files[None], files["gzip"], Path(stored.dir), is_counts)


def assert_same(found: sp.spmatrix, expected: sp.csr_matrix) -> None:
    found = found.tocsr()
    if not found.has_sorted_indices:
        found.sort_indices()
    assert found.shape == expected.shape
    assert np.array_equal(found.indptr, expected.indptr)
    assert np.array_equal(found.indices, expected.indices)
    assert np.array_equal(found.data, expected.data, equal_nan=expected.dtype.kind == "f")
