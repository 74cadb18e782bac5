"""Compares datasets with bpcells, anndata and SciPy on one matrix, and prints Markdown tables."""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import bpcells.experimental
import numpy as np
import pandas as pd
import scipy.sparse as sp

import bpmat
import inputs
import reading
import writing
from harness import clear, median_time, peak_anonymous_memory, print_table, ratio, seconds
from inputs import Inputs, assert_same

COLUMNS = ["Work", "bpmat", "Peer", "Its time", "Ratio"]


def row(work: str, ours: float, peers: dict[str, float]) -> list[str]:
    peer = min(peers, key=peers.__getitem__)
    return [work, seconds(ours), peer, seconds(peers[peer]), ratio(ours, peers[peer])]


def convert(data: Inputs, threads: int, work: Path) -> Iterator[list[str]]:
    out = work / "out.bpmat"
    for kind, path in (("plain", data.plain), ("gzip", data.gzip)):
        ours = median_time(
            lambda _, path=path: bpmat.convert(path, out, threads=threads),
            lambda _, ds: assert_same(ds.X[:, :], data.matrix),
            partial(clear, out),
        )
        theirs = partial(bpcells.experimental.DirMatrix.from_h5ad, str(path))
        peer = writing.time_write(theirs, work / "out", [data.matrix])
        yield row(f"Convert, {kind} h5ad", ours, {"bpcells' import": peer})


def read(data: Inputs, ds: Any, threads: int) -> Iterator[list[str]]:
    def time(matrix: Any, key: reading.Key) -> float:
        return median_time(lambda round: matrix[key(round)], reading.checker(data, key), budget=1.5)

    theirs = [reading.open_bpcells(data, count) for count in {1, threads}]
    for name, axis, key in reading.cases(data, [1, 128, 1024]):
        peers = {"bpcells": min(time(matrix, key) for matrix in theirs)}
        if axis == 0:
            peers["backed anndata"] = time(reading.open_backed(data), key)
        yield row(name, time(ds.X, key), peers)
        if axis == 1:
            ds.build_gene_index()
            yield row(f"{name}, with the index", time(ds.X, key), peers)

    def whole(read: Callable[[], anndata.AnnData]) -> float:
        return median_time(lambda _: read(), lambda _, found: assert_same(found.X, data.matrix))

    ours = whole(lambda: bpmat.open(ds.path, threads=threads).to_anndata())
    for kind, path in (("gzip", data.gzip), ("plain", data.plain)):
        peer = whole(partial(anndata.read_h5ad, path))
        yield row("`to_anndata()`", ours, {f"`read_h5ad`, {kind}": peer})


def index(data: Inputs, ds: Any, threads: int, work: Path) -> Iterator[list[str]]:
    copy, genes = work / "copy.bpmat", np.argsort(-data.matrix.getnnz(0))[::500]

    def prepare() -> None:
        clear(copy)
        shutil.copytree(ds.path, copy)
        os.sync()

    ours = median_time(
        lambda _: bpmat.open(copy, threads=threads).build_gene_index(),
        lambda _, __: assert_same(
            bpmat.open(copy).X[:, genes], data.matrix[:, genes].sorted_indices()
        ),
        prepare,
    )
    scipy = median_time(lambda _: data.matrix.tocsc(), lambda _, csc: assert_same(csc, data.matrix))
    yield row("Build the index", ours, {"SciPy's `tocsc`": scipy})


def export(data: Inputs, ds: Any, threads: int, work: Path) -> Iterator[list[str]]:
    """anndata takes too long over gzip to be given all the cells."""
    out, some = work / "out.h5ad", ds[: min(10_000, len(ds))]
    in_memory, sizes = some.to_anndata(), []

    def check(_round: int, _result: object) -> None:
        sizes.append(out.stat().st_size)
        assert_same(anndata.read_h5ad(out).X, data.matrix[: len(some)])

    ours = partial(bpmat.convert, some, out, compression="gzip", threads=threads)
    theirs = partial(in_memory.write_h5ad, out, compression="gzip")
    times = [median_time(lambda _, w=w: w(), check, partial(clear, out)) for w in (ours, theirs)]
    name = f"Write {len(some):,} cells as gzip h5ad, in {sizes[0] / sizes[-1]:.0%} of the bytes"
    yield row(name, times[0], {"anndata": times[1]})


def scale(work: Path) -> Iterator[list[str]]:
    """Costs that should not follow the size of a dataset."""

    def cells(count: int) -> anndata.AnnData:
        counts = sp.random(
            count, 2000, 0.005, "csr", np.float32, random_state=np.random.default_rng(0)
        ).ceil()
        obs = {f"column{i}": np.arange(count) for i in range(20)}
        return anndata.AnnData(counts, pd.DataFrame(obs, [f"cell{i}" for i in range(count)]))

    ds, small = bpmat.convert(cells(1_000_000), work / "million.bpmat"), cells(1000)

    def check(_round: int, found: Any) -> None:
        assert found.shape == ds.shape

    def appended(round: int) -> Any:
        ds.append(small, f"sample {ds.version} {round}")
        return ds

    for samples in (1, 1000):
        while len(ds.fragments) < samples:
            appended(0)
        opening = median_time(lambda _: bpmat.open(ds.path), check)
        appending = median_time(appended, check, budget=0.1)
        yield [
            f"1,000,000 cells and more, in {samples:,} fragments",
            *map(seconds, (opening, appending)),
        ]


def memory(data: Inputs, threads: int, work: Path) -> Iterator[list[str]]:
    out, back = work / "out.bpmat", work / "back.h5ad"
    for name, call in {
        "Python with bpmat imported": "convert",
        "Convert, gzip h5ad": f"convert({str(data.gzip)!r}, {str(out)!r}, threads={threads})",
        "Convert, plain h5ad": f"convert({str(data.plain)!r}, {str(out)!r}, threads={threads})",
        "Build the index": f"open({str(out)!r}, threads={threads}).build_gene_index()",
        "Write h5ad": f"convert({str(out)!r}, {str(back)!r}, threads={threads})",
    }.items():
        if name.startswith("Convert"):
            clear(out)
        yield [name, f"{peak_anonymous_memory(f'import bpmat; bpmat.{call}') / 1e6:.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run datasets", description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="as for the matrices, but counts")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as folder:
        work, threads = Path(folder), args.threads
        data = inputs.prepare(args.sources, work)
        ds = bpmat.convert(data.plain, work / "data.bpmat", threads=threads)
        print(f"{data.name}: {ds.shape[0]:,} cells, {ds.shape[1]:,} genes, {ds.X.nnz:,} non-zeros")
        parts = (
            convert(data, threads, work),
            index(data, ds, threads, work),
            read(data, ds, threads),
            export(data, ds, threads, work),
        )
        print_table("Speed", COLUMNS, (row for part in parts for row in part))
        print_table("Memory", writing.MEMORY_COLUMNS, memory(data, threads, work))
        print_table("Scale", ["Dataset", "Open", "Append 1,000 cells"], scale(work))


if __name__ == "__main__":
    main()
