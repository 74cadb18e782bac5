"""Compares conversions with scanpy's and anndata's, and prints Markdown tables."""

import argparse
import gzip
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import scanpy
import scipy.sparse as sp
import zarr

import bpmat
import inputs
from datasets import COLUMNS, row
from harness import clear, median_time, peak_anonymous_memory, print_table
from inputs import assert_same

Work = Callable[[Path], object]


class Bench:
    def __init__(self, source: Path | None, threads: int, work: Path) -> None:
        self.threads, self.work = threads, work
        self.data = inputs.load(source)
        if source is None or source.is_dir():
            self.data.obs_names = [f"{i:016d}-1" for i in range(self.data.n_obs)]
            self.data.var_names = [f"ENSG{i:011d}" for i in range(self.data.n_vars)]
        self.data.X.sum_duplicates()
        self.data.X.eliminate_zeros()
        self.h5ad, self.stored = work / "in.h5ad", work / "in.bpmat"
        self.data.write_h5ad(self.h5ad)
        bpmat.convert(self.h5ad, self.stored)
        #: What bpmat did, to be done again for its memory.
        self.calls: dict[str, tuple[Path, Path, dict[str, Any]]] = {}

    def time(self, work: Work, out: Path, read: Callable[[Path], Any]) -> float:
        def check(_round: int, _result: object) -> None:
            assert_same(read(out), self.data.X)

        took = median_time(lambda _: work(out), check, partial(clear, out), budget=1)
        clear(out)
        return took

    def ours(self, name: str, source: Path, out: str, **options: Any) -> float:
        self.calls[name] = (source, self.work / out, options)
        convert = partial(bpmat.convert, source, threads=self.threads, **options)
        return self.time(convert, self.work / out, read_matrix)

    def imported(self, name: str, source: Path, read: Any) -> list[str]:
        """scanpy is spared picking out the genes, since bpmat keeps every feature."""
        options = {} if read is anndata.read_zarr else {"gex_only": False}
        theirs = self.time(
            lambda out: read(source, **options).write_h5ad(out), self.work / "o.h5ad", read_matrix
        )
        peer = f"`{read.__name__}`, `write_h5ad`"
        return row(name, self.ours(name, source, "o.bpmat"), {peer: theirs})

    def mtx(self) -> Iterator[list[str]]:
        """scanpy takes plain files only under Cell Ranger 2's names."""
        plain, packed = self.work / "plain", self.work / "packed"
        counts = anndata.AnnData(self.data.X.astype(np.int32), self.data.obs, self.data.var)
        bpmat.convert(counts, plain, format="mtx", compression="none")
        packed.mkdir()
        for file in plain.iterdir():
            with file.open("rb") as text, gzip.open(packed / f"{file.name}.gz", "wb", 3) as out:
                shutil.copyfileobj(text, out)
        (plain / "features.tsv").rename(plain / "genes.tsv")
        yield self.imported("10x mtx, gzipped", packed, scanpy.read_10x_mtx)
        yield self.imported("10x mtx, plain", plain, scanpy.read_10x_mtx)

    def tenx(self) -> Iterator[list[str]]:
        """With Cell Ranger's types, chunks and filters, and its genes in descending order."""
        path, flipped = self.work / "in.h5", self.data.X[:, ::-1].sorted_indices()
        genes = self.data.var_names.to_numpy().astype("S")
        arrays = {
            "data": flipped.data.astype(np.int32),
            "indices": len(genes) - 1 - flipped.indices.astype(np.int64),
            "indptr": flipped.indptr.astype(np.int64),
        }
        with h5py.File(path, "w") as file:
            group = file.create_group("matrix")
            for name, values in arrays.items():
                filters = {"compression": "gzip", "shuffle": True}
                group.create_dataset(
                    name, data=values, chunks=(80_000,), maxshape=(None,), **filters
                )
            group["shape"] = np.array(flipped.shape[::-1], np.int32)
            group["barcodes"] = self.data.obs_names.to_numpy().astype("S")
            group["features/id"] = group["features/name"] = genes
            group["features/feature_type"] = [b"Gene Expression"] * len(genes)
        yield self.imported("10x HDF5", path, scanpy.read_10x_h5)

    def zarr(self) -> Iterator[list[str]]:
        """anndata has its own compressor for each version, and bpmat's if that is faster."""
        blosc = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")

        def write(out: Path, version: int, **options: Any) -> None:
            group = zarr.open_group(out, mode="w", zarr_format=version)
            anndata.io.write_elem(group, "/", anndata.read_h5ad(self.h5ad), dataset_kwargs=options)

        for version, others in ((2, [{}]), (3, [{}, {"compressors": [blosc]}])):
            store, name = self.work / f"in{version}.zarr", f"h5ad to Zarr {version}"
            write(store, version)
            yield self.imported(f"Zarr {version}", store, anndata.read_zarr)
            writes = (partial(write, version=version, **options) for options in others)
            theirs = min(self.time(work, self.work / "o.zarr", read_matrix) for work in writes)
            ours = self.ours(name, self.h5ad, "o.zarr", zarr_version=version)
            yield row(name, ours, {"`read_h5ad`, `write_elem`": theirs})

    def memory(self) -> Iterator[list[str]]:
        exports = {f"To {out}": (self.stored, self.work / f"o.{out}", {}) for out in ("mtx", "h5")}
        for name, (source, out, options) in (self.calls | exports).items():
            call = f"convert({str(source)!r}, {str(out)!r}, threads={self.threads}, **{options})"
            yield [name, f"{peak_anonymous_memory(f'import bpmat; bpmat.{call}') / 1e6:.0f} MB"]
            clear(out)


def read_matrix(path: Path) -> sp.csr_matrix:
    if path.suffix == ".bpmat":
        return bpmat.open(path).X[:, :]
    return (anndata.read_zarr if path.suffix == ".zarr" else anndata.read_h5ad)(path).X


def main() -> None:
    parts = ["mtx", "tenx", "zarr"]
    parser = argparse.ArgumentParser(prog="benches/run formats", description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="counts, as h5ad or a 10x folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
        bench = Bench(args.source, args.threads, Path(work))
        print(f"{bench.data.n_obs:,} cells, {bench.data.X.nnz:,} non-zeros")
        print_table("Speed", COLUMNS, (row for part in args.only for row in getattr(bench, part)()))
        print_table("Memory", ["Work", "Peak anonymous memory"], bench.memory())


if __name__ == "__main__":
    main()
