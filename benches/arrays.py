"""Compares bpmat.arrays, at its defaults, with TileDB-Py at the best of several settings."""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tiledb

import bpmat.arrays
from harness import clear, median_time, peak_anonymous_memory, print_table, ratio, seconds, size

#: Seconds for each kind of work, and bytes on disk.
Figures = dict[str, float]
SIDE = 10**6


def shuffled_zstd(library: Any) -> Any:
    """TileDB's fastest filters that compress. bpmat chooses its own."""
    if library is not tiledb:
        return None
    return tiledb.FilterList([tiledb.ByteShuffleFilter(), tiledb.ZstdFilter(1)])


def time_write(library: Any, path: Path, schema: Any, key: Any, values: Any) -> float:
    def write(_round: int) -> None:
        library.Array.create(str(path), schema)
        with library.open(str(path), "w") as array:
            array[key] = values

    def check(_round: int, _result: None) -> None:
        assert library.open(str(path)).nonempty_domain()

    return median_time(write, check, partial(clear, path), budget=1.5)


def dense(library: Any, path: Path, tile: int | None, side: int) -> Figures:
    rng, axis = np.random.default_rng(0), np.linspace(0, 8, side)
    values = np.add.outer(np.sin(axis), np.cos(axis)) + rng.normal(0, 0.01, (side, side))
    dims = [library.Dim(name, (0, side - 1), tile, dtype=np.int32) for name in "yx"]
    attrs = [library.Attr("v", np.float64, filters=shuffled_zstd(library))]
    schema = library.ArraySchema(library.Domain(*dims), attrs)
    figures = {"Dense write": time_write(library, path, schema, slice(None), values)}
    windows = [np.s_[y : y + 100, x : x + 100] for y, x in rng.integers(0, side - 100, (200, 2))]

    def time_reads(keys: list[Any]) -> float:
        def read(_round: int) -> list[Any]:
            array = library.open(str(path))
            return [array[key]["v"] for key in keys]

        def check(_round: int, found: list[Any]) -> None:
            assert all(
                np.array_equal(part, values[key]) for part, key in zip(found, keys, strict=True)
            )

        return median_time(read, check, budget=1.0)

    figures["Dense full read"] = time_reads([slice(None)])
    figures["200 windows of 100 by 100"] = time_reads(windows)
    return figures | {"Dense size": size(path)}


def sparse_schema(library: Any, setting: tuple[int, int] | None) -> Any:
    tile, capacity = setting or (None, None)
    filters = shuffled_zstd(library)
    dims = [library.Dim(n, (0, SIDE - 1), tile, filters, np.int64) for n in "yx"]
    attrs = [library.Attr("v", np.float64, filters=filters)]
    return library.ArraySchema(library.Domain(*dims), attrs, capacity=capacity, sparse=True)


def random_cells(count: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    return *np.divmod(rng.choice(SIDE**2, count, replace=False), SIDE), rng.random(count)


def digest(y: Any, x: Any, v: Any) -> tuple[int, int]:
    """The same for the same cells in any order."""
    return len(v), int(((y * SIDE + x) * v.view(np.int64)).sum())


def time_boxes(library: Any, path: Path, cells: Any, corners: Any, side: int) -> float:
    y, x, _ = cells
    by_y = np.argsort(y)
    expected = []
    for top, left in corners:
        rows = by_y[slice(*np.searchsorted(y, [top, top + side], sorter=by_y))]
        inside = rows[(x[rows] >= left) & (x[rows] < left + side)]
        expected.append(digest(*(column[inside] for column in cells)))

    def read(_round: int) -> list[Any]:
        array = library.open(str(path))
        return [array[top : top + side, left : left + side] for top, left in corners]

    def check(_round: int, found: list[Any]) -> None:
        assert [digest(box["y"], box["x"], box["v"]) for box in found] == expected

    return median_time(read, check, budget=1.0)


def sparse(library: Any, path: Path, setting: tuple[int, int] | None, count: int) -> Figures:
    cells = random_cells(count)
    corners = np.random.default_rng(1).integers(0, SIDE - 10_000, (200, 2)).tolist()
    return {
        "Sparse write": time_write(
            library, path, sparse_schema(library, setting), cells[:2], cells[2]
        ),
        "Sparse full read": time_boxes(library, path, cells, [(0, 0)], SIDE),
        "200 boxes of 1,000 cells": time_boxes(library, path, cells, corners, 10_000),
        "Sparse size": size(path),
    }


def small_writes(library: Any, path: Path, setting: tuple[int, int] | None) -> Figures:
    cells, copy = random_cells(500_000), path.with_name("copy")
    clear(path)
    library.Array.create(str(path), sparse_schema(library, setting))
    start = time.perf_counter()
    with library.open(str(path), "w") as array:
        for y, x, v in zip(*(column.reshape(500, -1) for column in cells), strict=True):
            array[y, x] = v
    figures = {"A durable write of 1,000 cells": (time.perf_counter() - start) / 500}
    figures["Open and query after 500 of those"] = time_boxes(
        library, path, cells, [(400_000, 400_000)], 10_000
    )

    def prepare() -> None:
        clear(copy)
        shutil.copytree(path, copy)
        os.sync()

    def check(_round: int, _result: None) -> None:
        found = library.open(str(copy))[:]
        assert digest(found["y"], found["x"], found["v"]) == digest(*cells)

    figures["Consolidating them"] = median_time(
        lambda _: library.consolidate(str(copy)), check, prepare, budget=0.3
    )
    prepare()
    code = f"import {library.__name__} as library; library.consolidate({str(copy)!r})"
    return figures | {"Its peak anonymous memory": peak_anonymous_memory(code)}


def strings(library: Any, path: Path, capacity: int | None, count: int) -> Figures:
    rng = np.random.default_rng(0)
    keys = np.array([f"cell-{i:09d}" for i in rng.choice(10**9, count, replace=False)], object)
    labels = np.array([f"type {i}" for i in rng.integers(0, 50, count)], object)
    filters = tiledb.FilterList([tiledb.ZstdFilter(1)]) if library is tiledb else None
    domain = library.Domain(library.Dim("k", dtype="ascii", filters=filters))
    attrs = [library.Attr("s", np.dtype("U0"), filters=filters)]
    schema = library.ArraySchema(domain, attrs, capacity=capacity, sparse=True)
    figures = {"Strings: write": time_write(library, path, schema, keys, labels)}
    expected = labels[np.argsort(keys.astype("S"))]

    def check(_round: int, found: Any) -> None:
        assert np.array_equal(found["s"], expected)

    figures["Strings: full read"] = median_time(
        lambda _: library.open(str(path))[:], check, budget=1.0
    )
    return figures | {"Strings: size": size(path)}


def compare(case: Callable[..., Figures], path: Path, settings: list[Any]) -> Iterator[list[str]]:
    ours = case(bpmat.arrays, path, None)
    theirs = [case(tiledb, path, setting) for setting in settings]
    for name, figure in ours.items():
        best = min(figures[name] for figures in theirs)
        if name.endswith(("size", "memory")):
            yield [name, f"{figure / 1e6:.1f} MB", f"{best / 1e6:.1f} MB", f"{figure / best:.0%}"]
        else:
            yield [name, seconds(figure), seconds(best), ratio(figure, best)]


def main() -> None:
    cases: dict[str, tuple[Callable[..., Figures], list[Any]]] = {
        "dense": (partial(dense, side=8192), [128, 512]),
        "sparse": (partial(sparse, count=10**7), [(10_000, 2_000), (30_000, 10_000)]),
        "small": (small_writes, [(30_000, 10_000)]),
        "strings": (partial(strings, count=10**6), [10_000]),
    }
    parser = argparse.ArgumentParser(prog="benches/run arrays", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as folder:
        rows = (
            row
            for name in args.only
            for row in compare(cases[name][0], Path(folder, "array"), cases[name][1])
        )
        print_table("Arrays", ["Work", "bpmat", "TileDB", "Ratio"], rows)


if __name__ == "__main__":
    main()
