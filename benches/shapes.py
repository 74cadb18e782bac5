"""Times the common operations on shapes that nothing was tuned to, and lists the worst first."""

import argparse
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import bpcells.experimental
import h5py
import numpy as np
import pandas as pd
import scanpy
import scipy.sparse as sp

import bpmat
import inputs
from harness import clear, evict, median_time, print_table, ratio, seconds


def scattered(cells: int, genes: int, lens: Any, rng: np.random.Generator) -> sp.csr_matrix:
    rows = np.repeat(np.arange(cells), lens)
    cols = (rng.random(rows.size) ** 2 * genes).astype(np.int32)
    return sp.csr_matrix((np.ones(rows.size, np.float32), (rows, cols)), (cells, genes))


def make(shape: str, source: Path | None) -> anndata.AnnData:
    rng = np.random.default_rng(0)
    if shape == "peaks":
        data = anndata.AnnData(scattered(5000, 1_000_000, 4000, rng))
        data.var_names = [
            f"chr{i % 22 + 1}:{i * 2999}-{i * 2999 + 500}" for i in range(data.n_vars)
        ]
    elif shape == "droplets":
        data = anndata.AnnData(scattered(3_000_000, 30_000, rng.geometric(0.3, 3_000_000) - 1, rng))
    elif shape == "columns":
        data = anndata.AnnData(scattered(100_000, 500, 20, rng))
        kinds = [
            rng.random,
            partial(rng.integers, 0, 9999),
            lambda n: pd.Categorical(rng.choice([*"abcdef"], n)),
        ]
        data.obs = pd.DataFrame(
            {f"c{i}": kinds[i % 3](data.n_obs) for i in range(200)}, data.obs_names
        )
    elif shape == "scaled":
        data = anndata.AnnData(rng.standard_normal((20_000, 2000), np.float32))
    else:
        data = inputs.load(source)[: 100 if shape == "tiny" else 20_000].copy()
        data.X = data.X.tocsc() if shape == "gene-major" else data.X
    letters = np.array([*"ACGT"])[
        (np.arange(data.n_obs)[:, None] * 1237 >> np.arange(0, 32, 2)) & 3
    ]
    data.obs_names = np.char.add(letters.view("U16").ravel(), "-1").astype(object)
    return data


SHAPES = {
    "tiny": "100 cells",
    "peaks": "A million peaks",
    "droplets": "3 million droplets",
    "fragments": "2,000 fragments",
    "columns": "200 columns",
    "scaled": "Scaled floats",
    "gene-major": "Gene-major",
    "cold": "A cold cache",
}


@dataclass
class Case:
    """Each side starts from its files. `check` gets what any of them returns."""

    name: str
    ours: Callable[[], Any]
    check: Callable[[Any], bool]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    command: list[Any] | None = None


class Bench:
    def __init__(self, shape: str, source: Path | None, work: Path) -> None:
        self.shape, self.data = shape, make(shape, source)
        self.h5ad, self.stored, self.out = work / "in.h5ad", work / "in.bpmat", work / "out.h5ad"
        self.directory, self.new = work / "in.bpcells", work / "new"
        self.data.write_h5ad(self.h5ad)
        bpmat.DirMatrix.from_h5ad(self.h5ad, self.directory)
        if shape == "fragments":
            whole = bpmat.open(self.h5ad)
            ds = bpmat.convert(whole[:10], self.stored)
            for start in range(10, self.data.n_obs, 10):
                ds.append(whole[start : start + 10], key=str(start))
        else:
            bpmat.convert(self.h5ad, self.stored)

    def cases(self) -> Iterator[Case]:
        h5ad, stored, new, out = self.h5ad, self.stored, self.new, self.out
        x, (cells, genes), rng = (
            sp.csr_matrix(self.data.X),
            self.data.shape,
            np.random.default_rng(1),
        )
        rows, cols = (
            np.sort(rng.choice(cells, min(cells, 128), False)),
            np.sort(rng.choice(genes, 10, False)),
        )
        ds, read = partial(bpmat.open, stored), partial(anndata.read_h5ad, h5ad)

        def has(expected: sp.csr_matrix) -> Callable[[Any], bool]:
            def check(found: Any) -> bool:
                found = anndata.read_h5ad(out) if found is None else getattr(found, "X", found)
                return (sp.csr_matrix(getattr(found, "X", found)[:, :]) != expected).nnz == 0

            return check

        def backed(key: Any) -> Any:
            with h5py.File(h5ad) as file:
                is_dense = isinstance(file["X"], h5py.Dataset)
                return (file["X"] if is_dense else anndata.io.sparse_dataset(file["X"]))[key]

        def slicers(key: Any) -> dict[str, Callable[[], Any]]:
            def theirs() -> Any:
                matrix = bpcells.experimental.DirMatrix(str(self.directory))
                matrix.threads = 2
                return matrix[key]

            return {"anndata": partial(backed, key)} | (
                {} if self.shape == "scaled" else {"bpcells": theirs}
            )

        def read_obs() -> Any:
            with h5py.File(h5ad) as file:
                return anndata.io.read_elem(file["obs"])

        def qc() -> Any:
            return scanpy.pp.calculate_qc_metrics(read(), percent_top=[50])[0].total_counts

        def close(expected: Any) -> Callable[[Any], bool]:
            return lambda found: np.allclose(np.ravel(found), np.ravel(expected), 1e-3, 1e-3)

        rewrite = {"anndata": lambda: read().write_h5ad(out)}
        if self.shape != "fragments":
            yield Case(
                "Convert", lambda: bpmat.convert(h5ad, new), has(x), rewrite, ["convert", h5ad, new]
            )
        yield Case(
            "Export", lambda: bpmat.convert(stored, out), has(x), rewrite, ["convert", stored, out]
        )
        opened = {"anndata": lambda: anndata.read_h5ad(h5ad, "r").shape}
        yield Case("Open", lambda: ds().shape, x.shape.__eq__, opened, ["info", stored])
        yield Case("128 cells", lambda: ds().X[rows, :], has(x[rows]), slicers((rows, slice(None))))
        yield Case(
            "10 genes", lambda: ds().X[:, cols], has(x[:, cols]), slicers((slice(None), cols))
        )
        yield Case("`to_anndata`", lambda: ds().to_anndata(), has(x), {"anndata": read})
        columns = list(self.data.obs)
        yield Case(
            "`obs`",
            lambda: ds().obs,
            lambda obs: obs[columns].equals(self.data.obs),
            {"anndata": read_obs},
        )
        yield Case(
            "A tenth, to h5ad",
            lambda: bpmat.convert(ds()[::10], out),
            has(x[::10]),
            {"anndata": lambda: read()[::10].copy().write_h5ad(out)},
            ["slice", stored, out, "--rows", "::10"],
        )
        yield Case(
            "Join two",
            lambda: bpmat.concat([h5ad, h5ad], new, keys="ab"),
            has(sp.vstack([x, x])),
            {"anndata": lambda: anndata.concat([read(), read()], label="sample").write_h5ad(out)},
            ["concat", h5ad, h5ad, "--key", "a", "--key", "b", "-o", new],
        )
        yield Case(
            "QC",
            lambda: bpmat.qc_metrics(ds(), percent_top=[50]).obs.total_counts,
            close(x.sum(1)),
            {"scanpy": qc},
            ["stats", stored],
        )
        yield Case(
            "Gene means",
            lambda: ds().X.mean(0),
            close(x.mean(0)),
            {"anndata": lambda: read().X.mean(0)},
        )
        yield Case(
            "An epoch",
            lambda: sum(batch["X"].nnz for batch in bpmat.Loader(ds())),
            lambda nnz: nnz == x.nnz,
            {"SciPy": lambda: epoch(sp.csr_matrix(read().X))},
        )

    def time(self, work: Callable[[], Any], check: Callable[[Any], bool]) -> float:
        def prepare() -> None:
            clear(self.out)
            clear(self.new)
            for path in (self.h5ad, self.stored, self.directory) if self.shape == "cold" else ():
                evict(path)

        def checked(round: int, found: Any) -> None:
            assert round > 1 or check(found)

        return median_time(lambda _: work(), checked, prepare, budget=0.3, least=1)

    def rows(self) -> Iterator[tuple[float, list[str]]]:
        for case in self.cases():
            ours = self.time(case.ours, case.check)
            peers = {name: self.time(work, case.check) for name, work in case.peers.items()}
            peer, command = min(peers, key=peers.__getitem__), None
            if case.command:
                run = partial(
                    subprocess.run, ["bpmat", *map(str, case.command)], capture_output=True
                )
                command = self.time(run, lambda done: done.returncode == 0)
            times = [seconds(ours), seconds(command), peer, seconds(peers[peer])]
            yield (
                peers[peer] / ours,
                [SHAPES[self.shape], case.name, *times, ratio(ours, peers[peer])],
            )


def epoch(x: sp.csr_matrix) -> int:
    order = np.random.default_rng(0).permutation(x.shape[0])
    return sum(x[order[start : start + 1024]].nnz for start in range(0, len(order), 1024))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run shapes", description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="counts, as h5ad or a 10x folder")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for shape in args.only:
        with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
            rows += Bench(shape, args.source, Path(work)).rows()
    columns = ["Shape", "Work", "Python", "The command", "Peer", "Its time", "Ratio"]
    print_table("Shapes", columns, (row for _, row in sorted(rows)))


if __name__ == "__main__":
    main()
