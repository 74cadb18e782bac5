"""Compares bpmat.nd with Blosc2, each at its defaults, and with numexpr on arrays in RAM."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import blosc2
import numexpr
import numpy as np

from bpmat import nd
from harness import clear, median_time, peak_anonymous_memory, print_table, ratio, seconds, size

COLUMNS = ["Work", "Data", "bpmat", "Blosc2", "Ratio", "numexpr in RAM"]
POLYNOMIAL, WAVES, QUERY = "a**2 + b**2 + 2*a*b + 1", "sin(a) + cos(b)", "(A > B) & (sin(C) > .5)"
LIBRARIES = (nd, blosc2)


def polynomial(a: Any, b: Any) -> Any:
    return a**2 + b**2 + 2 * a * b + 1


def operands(kind: str, shape: tuple[int, int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    ramps = [np.linspace(start, start + 1, np.prod(shape)).reshape(shape) for start in (0, 1)]
    return ramps if kind == "smooth" else [ramp + rng.normal(0, 0.01, shape) for ramp in ramps]


def table(kind: str, rows: int) -> np.ndarray:
    """Smooth is Blosc2's own example, where few rows match. In noise, a seventh do."""
    rng, x = np.random.default_rng(0), np.arange(rows)
    values = np.empty(rows, [("A", "i4"), ("B", "f4"), ("C", "f8")])
    noise = (rng.integers(0, 1000, rows), rng.uniform(0, 1000, rows))
    values["A"], values["B"] = (1 - x, x - 2) if kind == "smooth" else noise
    values["C"] = rng.normal(size=rows)
    values["C"][0] = 1
    return values


class Bench:
    def __init__(self, kind: str, work: Path) -> None:
        self.kind, self.work = kind, work
        self.sizes: list[list[str]] = []

    def path(self, library: Any, name: str) -> Path:
        return self.work / f"{library.__name__}-{name}.b2nd"

    def store(self, name: str, values: np.ndarray) -> dict[Any, Any]:
        for library in LIBRARIES:
            clear(self.path(library, name))
            library.asarray(values, urlpath=str(self.path(library, name)))
        os.sync()
        return {library: library.open(str(self.path(library, name))) for library in LIBRARIES}

    def weigh(self, title: str, name: str) -> None:
        ours, theirs = (size(self.path(library, name)) for library in LIBRARIES)
        shown = [f"{one / 1e6:.1f} MB" for one in (ours, theirs)]
        self.sizes.append([title, self.kind, *shown, f"{ours / theirs:.0%}"])

    def row(
        self,
        title: str,
        work: Callable[[Any, int], Any],
        expected: Callable[[int], Any],
        in_ram: Callable[[int], Any] | None,
        prepare: Callable[[Any], object] = lambda _: None,
    ) -> list[str]:
        def check(round: int, found: Any) -> None:
            found, wanted = found[...], expected(round)
            assert found.shape == wanted.shape
            assert np.array_equal(found, wanted) or np.allclose(found, wanted, 1e-11, 1e-14)

        ours, theirs = (
            median_time(partial(work, library), check, partial(prepare, library), budget=1)
            for library in LIBRARIES
        )
        limit = in_ram and median_time(in_ram, check, budget=1)
        return [
            title,
            self.kind,
            seconds(ours),
            seconds(theirs),
            ratio(ours, theirs),
            seconds(limit),
        ]

    def limit(self, count: int) -> list[str]:
        """Blosc2 doesn't sync, and so doesn't wait for the disk."""
        path, content = self.work / "plain", np.random.default_rng(0).bytes(count)

        def write(_round: int) -> int:
            with path.open("wb") as file:
                written = file.write(content)
                os.fsync(file.fileno())
            return written

        def check(_round: int, written: int) -> None:
            assert written == size(path)

        took = median_time(write, check, partial(clear, path), budget=1)
        return ["The limit: write and sync its bytes", self.kind, seconds(took), "", "", ""]

    def large(self, shape: tuple[int, int]) -> Iterator[list[str]]:
        x, y = operands(self.kind, shape)
        a, b, whole = self.store("a", x), self.store("b", y), polynomial(x, y)
        corners = np.random.default_rng(0).integers(0, np.subtract(shape, 100), (60, 2))
        windows = [np.s_[i : i + 100, j : j + 100] for i, j in corners]

        def lazy(library: Any) -> Any:
            return polynomial(a[library], b[library])

        def in_ram(text: str = POLYNOMIAL, key: Any = ...) -> Any:
            return numexpr.evaluate(text, {"a": x[key], "b": y[key]})

        yield self.row(
            "The polynomial, to disk",
            lambda library, _: lazy(library).compute(urlpath=str(self.path(library, "c"))),
            lambda _: whole,
            None,
            lambda library: clear(self.path(library, "c")),
        )
        yield self.limit(size(self.path(nd, "c")))
        self.weigh("An operand", "a")
        self.weigh("The polynomial", "c")
        yield self.row(
            "To NumPy", lambda library, _: lazy(library)[:], lambda _: whole, lambda _: in_ram()
        )
        yield self.row(
            "Summed",
            lambda library, _: lazy(library).sum(),
            lambda _: whole.sum(),
            lambda _: in_ram().sum(),
        )
        yield self.row(
            "A 100 by 100 slice",
            lambda library, round: lazy(library)[windows[round]],
            lambda round: whole[windows[round]],
            lambda round: in_ram(key=windows[round]),
        )
        whole = np.sin(x) + np.cos(y)
        yield self.row(
            f"`{WAVES}` to NumPy",
            lambda library, _: (library.sin(a[library]) + library.cos(b[library]))[:],
            lambda _: whole,
            lambda _: in_ram(WAVES),
        )

    def query(self, rows: int) -> Iterator[list[str]]:
        values = table(self.kind, rows)
        stored, fields = self.store("t", values), {name: values[name] for name in "ABC"}
        found = values[(values["A"] > values["B"]) & (np.sin(values["C"]) > 0.5)]
        self.weigh("The table", "t")
        yield self.row(
            f"The query, on {rows:,} rows",
            lambda library, _: stored[library][QUERY][:],
            lambda _: found,
            lambda _: values[numexpr.evaluate(QUERY, fields)],
        )

    def small(self, side: int) -> Iterator[list[str]]:
        x, y = operands(self.kind, (side, side))
        a, b, whole = self.store("x", x), self.store("y", y), polynomial(x, y)
        yield self.row(
            f"To NumPy, {side:,} by {side:,}",
            lambda library, _: polynomial(a[library], b[library])[:],
            lambda _: whole,
            lambda _: numexpr.evaluate(POLYNOMIAL, {"a": x, "b": y}),
        )


def memory(work: Path, rows: int, threads: int) -> Iterator[list[str]]:
    for count in (rows, 10 * rows, 100 * rows):
        for name, start in (("a", 0), ("b", 1)):
            nd.linspace(start, start + 1, shape=(count, 10_000), urlpath=work / name, mode="w")
        code = (
            f"import os; from bpmat import nd; os.chdir({str(work)!r}); a, b = map(nd.open, 'ab');"
            f"({POLYNOMIAL}).compute(urlpath='c', threads={threads})"
        )
        yield [f"{count:,} by 10,000", f"{peak_anonymous_memory(code) / 1e6:.0f} MB"]
        clear(work / "c")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run expressions", description=__doc__)
    parser.add_argument("--rows", type=int, default=5000, help="each has 10,000 columns")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    parser.add_argument("--no-memory", action="store_true", help="spares 100 times the size")
    args = parser.parse_args()
    for set_threads in (nd.set_nthreads, blosc2.set_nthreads, numexpr.set_num_threads):
        set_threads(args.threads)
    with tempfile.TemporaryDirectory(dir=args.disk.resolve()) as work:
        benches = [Bench(kind, Path(work)) for kind in ("smooth", "noisy")]
        suites = [
            suite
            for bench in benches
            for suite in (
                bench.large((args.rows, 10_000)),
                bench.query(2000 * args.rows),
                *map(bench.small, (10, 100, 1000)),
            )
        ]
        print_table("Speed", COLUMNS, (row for suite in suites for row in suite))
        sizes = (row for bench in benches for row in bench.sizes)
        print_table("Sizes", ["Array", "Data", "bpmat", "Blosc2", "Share"], sizes)
        if not args.no_memory:
            peaks = memory(Path(work), args.rows, args.threads)
            print_table("Memory, computing to disk", ["Operands", "Peak anonymous memory"], peaks)


if __name__ == "__main__":
    main()
