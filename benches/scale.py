"""Compares reads from an S3 server with anndata's from Zarr, and times Dask's workers."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import anndata
import distributed
import numpy as np
import obstore.store
import zarr

import bpmat
import inputs
from harness import median_time, print_table, ratio, seconds
from inputs import assert_same

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import servers

PREFIX = f"s3://{servers.BUCKET}"
LZ4 = [zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")]
#: anndata's own, chunks for picking cells, and chunks for scanning.
LAYOUTS: dict[str, dict[str, Any]] = {
    "default": {},
    "small": {"chunks": (8192,), "shards": (8192 * 512,), "compressors": LZ4},
    "medium": {"chunks": (32_768,), "compressors": LZ4},
    "large": {"chunks": (2 << 20,), "compressors": LZ4},
}
SAMPLES = 40


class Bench:
    def __init__(self, source: Path | None, proxy: servers.Proxy, threads: int, work: Path) -> None:
        self.data, self.proxy, self.threads, self.work = inputs.load(source), proxy, threads, work
        self.options = {"endpoint": proxy.url, **servers.KEYS}
        self.data.X.sum_duplicates()
        bpmat.convert(self.data, f"{PREFIX}/ds", storage_options=self.options)

    def open(self, **options: str) -> Any:
        options = self.options | options
        return bpmat.open(f"{PREFIX}/ds", threads=self.threads, storage_options=options)

    def zarr_store(self, name: str) -> zarr.storage.ObjectStore:
        given = {"client_options": {"allow_http": True}, **self.options}
        return zarr.storage.ObjectStore(obstore.store.from_url(f"{PREFIX}/{name}.zarr", **given))

    def time(self, work: Callable[[int], Any], check: Callable[[int, Any], None]) -> list[Any]:
        """Seconds, and the requests and bytes of the last round. No round finds anything cached."""
        took = median_time(work, check, self.proxy.reset)
        return [took, f"{len(self.proxy.requests):,}", f"{sum(self.proxy.sizes) / 1e6:,.1f} MB"]

    def reading(self) -> Iterator[list[str]]:
        matrix = self.data.X
        for name, layout in LAYOUTS.items():
            group = zarr.open_group(self.zarr_store(name), mode="w")
            anndata.io.write_elem(group, "X", matrix, dataset_kwargs=layout)
            zarr.consolidate_metadata(group.store)
        stores = {name: self.zarr_store(name) for name in LAYOUTS}

        def theirs(name: str, rows: Callable[[int], Any], round: int) -> Any:
            stored = zarr.open_group(stores[name], mode="r")["X"]
            is_whole = isinstance(rows(round), slice)
            return (
                anndata.io.read_elem(stored)
                if is_whole
                else anndata.io.sparse_dataset(stored)[rows(round)]
            )

        def cells(round: int) -> Any:
            return np.sort(np.random.default_rng(round).choice(matrix.shape[0], 1024, False))

        def is_whole(_round: int, ds: Any) -> None:
            assert ds.shape == matrix.shape

        took, *traffic = self.time(lambda _: self.open(), is_whole)
        yield ["Open", seconds(took), *traffic, "", "", "", ""]
        for work, rows, layouts in [
            ("Open, and 1,024 random cells", cells, ["default", "small", "medium"]),
            ("Open, and all of `X`", lambda _: slice(None), ["default", "large"]),
        ]:

            def check(round: int, found: Any, rows: Any = rows) -> None:
                assert_same(found, matrix[rows(round)])

            ours = self.time(lambda round, rows=rows: self.open().X[rows(round)], check)
            peer = min(self.time(partial(theirs, name, rows), check) for name in layouts)
            yield [
                work,
                seconds(ours[0]),
                *ours[1:],
                seconds(peer[0]),
                *peer[1:],
                ratio(ours[0], peer[0]),
            ]

    def loading(self) -> Iterator[list[str]]:
        def epoch(block_size: int, batches: int, options: dict[str, str], round: int) -> Any:
            loader = bpmat.Loader(self.open(**options), seed=round, block_size=block_size)
            return [batch for _, batch in zip(range(batches), loader, strict=False)][-1]

        def check(_round: int, batch: Any) -> None:
            assert_same(batch["X"], self.data.X[batch["index"]])

        full = self.data.n_obs // 1024
        for name, block_size, batches, options in [
            ("A true shuffle", 1, min(8, full), {}),
            ("Blocks of 64", 64, full, {}),
            (
                "A true shuffle, once `cache_dir` has it",
                1,
                full,
                {"cache_dir": f"{self.work}/cache"},
            ),
        ]:
            took, *traffic = self.time(partial(epoch, block_size, batches, options), check)
            yield [name, f"{batches * 1024:,}", f"{batches * 1024 / took:,.0f}", *traffic]

    def importing(self) -> Iterator[list[str]]:
        """Samples are 10x HDF5 files on the workers' disk."""
        paths, numbers = [self.work / f"sample{i}.h5" for i in range(SAMPLES)], count()
        for path, rows in zip(paths, np.array_split(range(self.data.n_obs), SAMPLES), strict=True):
            bpmat.convert(self.data[rows], path)

        def concat(folder: str, client: Any, _round: int) -> Any:
            dest = f"{folder}/all{next(numbers)}"
            return bpmat.concat(paths, dest, client=client, threads=1, storage_options=self.options)

        def check(_round: int, ds: Any) -> None:
            assert_same(ds.X[:, :], self.data.X)

        places, times = {"To a disk": str(self.work), "To S3": PREFIX}, []
        for workers in (1, 2):
            settings = {"host": servers.HOST, "dashboard_address": None, "threads_per_worker": 1}
            with distributed.Client(n_workers=workers, **settings) as client:
                times.append(
                    [median_time(partial(concat, to, client), check) for to in places.values()]
                )
        for name, one, two in zip(places, *times, strict=True):
            yield [name, seconds(one), seconds(two), ratio(two, one)]


def main() -> None:
    traffic = ["Requests", "Bytes"]
    parts = {
        "reading": ["Work", "bpmat", *traffic, "anndata", *traffic, "Ratio"],
        "loading": ["Loader", "Cells", "Cells a second", *traffic],
        "importing": [f"`concat` of {SAMPLES} samples", "1 worker", "2 workers", "Ratio"],
    }
    parser = argparse.ArgumentParser(prog="benches/run scale", description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="counts, as h5ad or a 10x folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--delay", type=float, default=0.02, help="seconds added to each request")
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    zarr.config.set({"async.concurrency": 128})
    with (
        tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work,
        servers.seaweed(work) as port,
        servers.Proxy(port, args.delay) as proxy,
    ):
        bench = Bench(args.source, proxy, args.threads, Path(work))
        for part in args.only:
            print_table(part.title(), parts[part], getattr(bench, part)())


if __name__ == "__main__":
    main()
