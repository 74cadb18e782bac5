"""Runs the long jobs on inputs of several sizes, to show how their time and memory grow."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import anndata
import h5py
import scipy.sparse as sp

import bpmat
from harness import evict, peak_anonymous_memory, print_table, seconds
from inputs import assert_same


def tail(h5ad: Path) -> tuple[int, sp.csr_matrix]:
    """Its number of entries, and its last thousand cells."""
    with h5py.File(h5ad) as file:
        x = anndata.io.sparse_dataset(file["X"])
        return len(file["X/data"]), x[max(0, x.shape[0] - 1000) : x.shape[0]]


def measure(source: Path, work: Path) -> Iterator[tuple[str, str]]:
    """Each job runs once, in a new Python and from a cold cache."""
    stored, out = work / "stored.bpmat", work / "out.h5ad"
    nnz, last = tail(source)
    ds = f"bpmat.open({str(stored)!r})"
    for name, code in {
        "Convert": f"bpmat.convert({str(source)!r}, {str(stored)!r})",
        "QC": f"assert bpmat.qc_metrics({ds}).obs.n_genes_by_counts.sum() == {nnz}",
        "An epoch": f"assert sum(batch['X'].nnz for batch in bpmat.Loader({ds})) == {nnz}",
        "Build the index": f"{ds}.build_gene_index()",
        "Export": f"bpmat.convert({ds}, {str(out)!r})",
    }.items():
        evict(source)
        evict(work)
        start = time.perf_counter()
        peak = peak_anonymous_memory(f"import bpmat; {code}")
        yield name, f"{seconds(time.perf_counter() - start)}, {peak / 1e6:.0f} MB"

    genes = last.indices[:10]
    assert_same(bpmat.open(stored).X[:, genes][-1000:], last[:, genes].sorted_indices())
    assert_same(tail(out)[1], last)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run growth", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="h5ad files with a CSR X of counts")
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    headers, columns = ["Work"], []
    for source in args.sources:
        headers.append(f"{len(bpmat.open(source)):,} cells")
        with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
            columns.append(dict(measure(source, Path(work))))
    print_table("Growth", headers, ([job, *(one[job] for one in columns)] for job in columns[0]))


if __name__ == "__main__":
    main()
