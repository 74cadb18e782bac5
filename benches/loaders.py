"""Compares the loader with annbatch and TileDB-SOMA-ML, and prints Markdown tables."""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import annbatch
import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
import scipy.stats
import tiledbsoma
import tiledbsoma.io
import tiledbsoma_ml
import zarr

import bpmat
from harness import evict, median_time, peak_anonymous_memory, print_table, ratio, seconds

#: Gives the matrix, the labels and the positions in the source, batch by batch.
Epoch = Callable[[], Iterable[tuple[Any, Any, Any]]]
#: annbatch's `chunk_size` and `preload_nchunks`.
BLOCKS = [(32, 256), (128, 32), (256, 8), (512, 4), (512, 32), (1024, 4), (2048, 4), (4096, 2)]
#: A loader that is too slow for whole epochs is timed over this many cells.
FEW = 10_240
GENES = 2000


class Bench:
    def __init__(self, source: Path, label: str, threads: int, work: Path, with_soma: bool) -> None:
        self.with_soma = with_soma
        self.source, self.label, self.threads, self.work = source, label, threads, work
        self.data = anndata.read_h5ad(source)
        self.data.obs = self.data.obs[[label]].assign(position=np.arange(len(self.data)))
        self.genes = np.sort(
            np.random.default_rng(0).choice(self.data.n_vars, GENES, replace=False)
        )
        self.prepared = {name: self.time(step) for name, step in self.preparations().items()}

    @staticmethod
    def time(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def preparations(self) -> dict[str, Callable[[], object]]:
        def collection(name: str, **options: Any) -> None:
            store = annbatch.DatasetCollection(self.work / name)
            store.add_adatas([self.source], load_adata=lambda _: self.data, **options)

        def soma() -> None:
            tiledbsoma.io.from_anndata(str(self.work / "soma"), self.data, "RNA")

        return {
            "bpmat": partial(
                bpmat.convert, self.data, self.work / "all.bpmat", threads=self.threads
            ),
            "bpmat, those genes": lambda: bpmat.convert(
                bpmat.open(self.work / "all.bpmat")[:, self.genes], self.work / "some.bpmat"
            ),
            "annbatch": partial(collection, "all.zarr"),
            "annbatch, those genes": partial(
                collection, "some.zarr", var_subset=self.data.var_names[self.genes]
            ),
            **({"TileDB-SOMA-ML": soma} if self.with_soma else {}),
        }

    def ours(self, size: int, is_dense: bool, store: str = "all") -> Iterator[tuple[Any, Any, Any]]:
        ds, output = bpmat.open(self.work / f"{store}.bpmat"), "dense" if is_dense else "csr"
        ds = ds[:, self.genes] if is_dense and store == "all" else ds
        for batch in bpmat.Loader(ds, size, obs=[self.label], output=output, threads=self.threads):
            yield batch["X"], batch["obs"][self.label], batch["index"]

    def annbatch(
        self, size: int, is_dense: bool, blocks: tuple[int, int], store: str = "all"
    ) -> Iterator[Any]:
        options = {"chunk_size": blocks[0], "preload_nchunks": blocks[1], "preload_to_gpu": False}
        loader = annbatch.Loader(batch_size=size, shuffle=True, to=None, **options)
        for batch in loader.use_collection(annbatch.DatasetCollection(self.work / f"{store}.zarr")):
            x = batch["X"][:, self.genes] if is_dense and store == "all" else batch["X"]
            yield x.toarray() if is_dense else x, batch["obs"][self.label], batch["obs"]["position"]

    def soma(self, size: int, is_dense: bool) -> Iterator[tuple[Any, Any, Any]]:
        settings = {"sm.compute_concurrency_level": self.threads}
        context = tiledbsoma.SOMATileDBContext(tiledb_config=settings)
        genes = tiledbsoma.AxisQuery(coords=(self.genes,) if is_dense else ())
        with (
            tiledbsoma.Experiment.open(str(self.work / "soma"), context=context) as experiment,
            experiment.axis_query("RNA", var_query=genes) as query,
        ):
            options: dict[str, Any] = {"batch_size": size, "return_sparse_X": not is_dense}
            options["obs_column_names"] = [self.label, "position"]
            for x, obs in tiledbsoma_ml.ExperimentDataset(query, "data", **options):
                yield x, obs[self.label], obs["position"]

    def rate(
        self, epoch: Epoch, is_dense: bool, rounds: int = 3, prepare: Callable[[], object] = os.sync
    ) -> float:
        """The median cells a second. Each round's cells, and its last batch, are checked."""
        rates = []
        for _ in range(rounds):
            prepare()
            start, seen = time.perf_counter(), []
            for batch in epoch():
                seen.append(batch[2])
            took, seen = time.perf_counter() - start, np.concatenate(seen)
            x, labels, positions = batch[0], batch[1], np.asarray(batch[2])
            expected = self.data.X[positions][:, self.genes if is_dense else slice(None)]
            assert len(np.unique(seen)) == len(seen) in (len(self.data), FEW)
            assert (sp.csr_matrix(x) != expected).nnz == 0
            assert list(labels) == list(self.data.obs[self.label].iloc[positions])
            rates.append(len(seen) / took)
        return statistics.median(rates)

    def best_blocks(self, size: int, is_dense: bool, store: str = "all") -> tuple[int, int]:
        epochs = {
            blocks: partial(self.annbatch, size, is_dense, blocks, store) for blocks in BLOCKS
        }
        return max(epochs, key=lambda blocks: self.rate(epochs[blocks], is_dense, rounds=1))

    def speed(self) -> Iterator[list[str]]:
        dense = f"Dense, {GENES:,} genes"
        works = {
            "CSR": (False, "all"),
            dense: (True, "all"),
            f"{dense}, from a copy of those alone": (True, "some"),
        }
        for (work, (is_dense, store)), size in product(works.items(), (128, 1024)):
            blocks = self.best_blocks(size, is_dense, store)
            peers: dict[str, Epoch] = {
                f"annbatch, blocks {blocks}": partial(self.annbatch, size, is_dense, blocks, store)
            }
            if not is_dense:
                single = partial(self.annbatch, size, False, (1, 2048))
                peers["annbatch, `chunk_size=1`"] = lambda e=single, n=FEW // size: islice(e(), n)
            rates = {name: self.rate(epoch, is_dense) for name, epoch in peers.items()}
            ours = self.rate(partial(self.ours, size, is_dense, store), is_dense, rounds=5)
            if self.with_soma and (size, store) == (1024, "all"):
                rates["TileDB-SOMA-ML"] = self.rate(partial(self.soma, size, is_dense), is_dense)
            for name, rate in rates.items():
                yield [
                    f"{work}, by {size:,}",
                    f"{ours:,.0f}",
                    name,
                    f"{rate:,.0f}",
                    ratio(1 / ours, 1 / rate),
                ]

        def cold() -> None:
            for store in ("all.bpmat", "all.zarr"):
                for file in filter(Path.is_file, (self.work / store).rglob("*")):
                    evict(file)

        blocks = self.best_blocks(1024, False)
        epochs = (partial(self.ours, 1024, False), partial(self.annbatch, 1024, False, blocks))
        ours, rate = (self.rate(epoch, False, prepare=cold) for epoch in epochs)
        name = f"annbatch, blocks {blocks}"
        yield [
            "CSR, by 1,024, cold cache",
            f"{ours:,.0f}",
            name,
            f"{rate:,.0f}",
            ratio(1 / ours, 1 / rate),
        ]

    def randomness(self) -> Iterator[list[str]]:
        """Over two epochs, since a shuffled copy keeps its neighbours together in every one."""
        cells, labels = len(self.data), self.data.obs[self.label]
        rng = np.random.default_rng(0)

        def ideal() -> Iterator[tuple[Any, Any, Any]]:
            for batch in np.split(rng.permutation(cells), range(1024, cells, 1024)):
                yield None, labels.iloc[batch], batch

        again = bpmat.Loader(bpmat.open(self.work / "all.bpmat"), obs=[self.label])
        epochs: dict[str, Epoch] = {
            "NumPy's permutation": ideal,
            "bpmat": lambda: ((None, b["obs"][self.label], b["index"]) for b in again),
            **{
                f"annbatch, blocks {b}": partial(self.annbatch, 1024, False, b)
                for b in (BLOCKS[4], BLOCKS[-1])
            },
        }
        if self.with_soma:
            epochs["TileDB-SOMA-ML"] = partial(self.soma, 1024, True)
        for name, epoch in epochs.items():
            batch_of, entropies = np.zeros((2, cells), int), []
            for which in range(2):
                for number, (_, own, positions) in enumerate(epoch()):
                    batch_of[which, np.asarray(positions)] = number
                    entropies.append(scipy.stats.entropy(pd.Series(own).value_counts(), base=2))
            in_source = batch_of[0]
            mates = batch_of[1, np.argsort(batch_of[0], kind="stable")]
            shares = [np.mean(order[1:] == order[:-1]) for order in (in_source, mates)]
            yield [name, f"{np.mean(entropies):.3f}", *(f"{share:.1%}" for share in shares)]

    def start_and_memory(self) -> Iterator[list[str]]:
        large = bpmat.concat(
            [self.work / "all.bpmat"] * 10, self.work / "ten.bpmat", keys=range(10)
        )
        for path in (self.work / "all.bpmat", Path(large.path)):

            def first(_round: int, path: Path = path) -> Any:
                loader = bpmat.Loader(bpmat.open(path), obs=[self.label], threads=self.threads)
                return next(batches := iter(loader)), batches

            def check(_round: int, found: Any) -> None:
                assert (found[0]["X"] != self.data.X[found[0]["index"] % len(self.data)]).nnz == 0

            options = f"obs=[{self.label!r}], threads={self.threads}"
            loader = f"bpmat.Loader(bpmat.open({str(path)!r}), {options})"
            peak = peak_anonymous_memory(f"import bpmat\nfor batch in {loader}: pass")
            yield [
                f"{len(bpmat.open(path)):,}",
                seconds(median_time(first, check)),
                f"{peak / 1e6:.0f} MB",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run loaders", description=__doc__)
    parser.add_argument("source", type=Path, help="an h5ad file with a CSR X")
    parser.add_argument("--label", default="plate", help="a column of its obs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--no-soma", action="store_true", help="it takes minutes to prepare")
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    zarr.config.set(
        {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "threading.max_workers": args.threads}
    )
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
        bench = Bench(args.source, args.label, args.threads, Path(work), not args.no_soma)
        prepared = ([name, seconds(took)] for name, took in bench.prepared.items())
        print_table("Preparing, from memory", ["Loader", "Time"], prepared)
        print_table("Cells a second", ["Work", "bpmat", "Peer", "Its rate", "Ratio"], bench.speed())
        columns = ["Loader", "Entropy, bits", "Neighbours together", "Together again"]
        print_table("Randomness", columns, bench.randomness())
        columns = ["Cells", "First batch", "Peak anonymous memory"]
        print_table("Start and memory", columns, bench.start_and_memory())


if __name__ == "__main__":
    main()
