"""Compares the way from counts to PCA with scanpy's, and prints Markdown tables."""

import argparse
import os
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bpmat
from harness import median_time, peak_anonymous_memory, print_table, ratio, seconds

GENES, COMPONENTS = 2000, 50


def ours_normalised(path: Path, threads: int) -> Any:
    return bpmat.log1p(bpmat.normalize_total(bpmat.open(path, threads=threads), 1e4))


def ours_to_pca(path: Path, threads: int) -> tuple[Any, Any]:
    x = ours_normalised(path, threads)
    pca = bpmat.pca(x, COMPONENTS, genes=bpmat.highly_variable_genes(x, GENES).highly_variable)
    return pca.variance, pca.scores


def ours_moments(path: Path, threads: int) -> Any:
    return list(ours_normalised(path, threads).stats(["mean", "var"], 0, ddof=1).values())


def theirs_normalised(path: Path) -> Any:
    import scanpy

    data = scanpy.read_h5ad(path)
    scanpy.pp.normalize_total(data, target_sum=1e4)
    scanpy.pp.log1p(data)
    return data


def theirs_to_pca(path: Path, is_fastest: bool) -> tuple[Any, Any]:
    import scanpy

    data = theirs_normalised(path)
    scanpy.pp.highly_variable_genes(data, n_top_genes=GENES, subset=True)
    if is_fastest:
        data.X = data.X.toarray()
    scanpy.pp.pca(data, COMPONENTS, svd_solver="covariance_eigh" if is_fastest else None)
    return data.uns["pca"]["variance"], data.obsm["X_pca"]


def theirs_moments(path: Path) -> Any:
    from scanpy.preprocessing._utils import _get_mean_var

    return _get_mean_var(theirs_normalised(path).X)


def memory(call: str) -> str:
    here = str(Path(__file__).parent)
    code = f"import sys; sys.path[0] = {here!r}; import analysis; analysis.{call}"
    return f"{peak_anonymous_memory(code) / 1e6:,.0f} MB"


def speed(source: Path, stored: Path, threads: int) -> Iterator[list[str]]:
    (variance, scores), moments = ours_to_pca(stored, threads), ours_moments(stored, threads)

    def check_pca(_round: int, found: tuple[Any, Any]) -> None:
        np.testing.assert_allclose(found[0], variance, 1e-3)
        assert all(abs(np.corrcoef(found[1][:, i], scores[:, i])[0, 1]) > 0.999 for i in range(10))

    def check_moments(_round: int, found: Any) -> None:
        np.testing.assert_allclose(found, moments, 1e-4)

    ours = median_time(lambda _: ours_to_pca(stored, threads), check_pca)
    ours_memory = memory(f"ours_to_pca({str(stored)!r}, {threads})")
    for name, is_fastest in (("its default", False), ("dense, `covariance_eigh`", True)):
        theirs = median_time(lambda _, how=is_fastest: theirs_to_pca(source, how), check_pca)
        peaks = ours_memory, memory(f"theirs_to_pca({str(source)!r}, {is_fastest})")
        yield [
            f"To PCA, scanpy with {name}",
            *map(seconds, (ours, theirs)),
            ratio(ours, theirs),
            *peaks,
        ]
    works = partial(ours_moments, stored, threads), partial(theirs_moments, source)
    times = [median_time(lambda _, work=work: work(), check_moments) for work in works]
    yield ["Mean and variance of each gene", *map(seconds, times), ratio(*times), "", ""]


def scale(stored: Path, threads: int) -> Iterator[list[str]]:
    one, many = bpmat.open(stored), stored.with_name("many.bpmat")
    cells = len(bpmat.concat({str(i): one for i in range(10)}, many))
    expected = ours_to_pca(stored, threads)[0][:10]
    took = median_time(
        lambda _: ours_to_pca(many, threads),
        lambda _, found: np.testing.assert_allclose(found[0][:10], expected, 0.02),
    )
    yield [f"{cells:,}", seconds(took), memory(f"ours_to_pca({str(many)!r}, {threads})")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run analysis", description=__doc__)
    parser.add_argument("source", type=Path, help="counts, as uncompressed h5ad")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    # Both sides get the same cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
        stored = Path(bpmat.convert(args.source, Path(work, "in.bpmat")).path)
        columns = ["Work", "bpmat", "scanpy", "Ratio", "bpmat's memory", "scanpy's"]
        print_table("Speed", columns, speed(args.source.resolve(), stored, args.threads))
        print_table("Ten times", ["Cells", "To PCA", "Memory"], scale(stored, args.threads))


if __name__ == "__main__":
    main()
