"""Puts the tables that suites printed into docs/benchmarks.md, then draws the README's chart."""

import argparse
import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
PAGE, CHART = ROOT / "docs/benchmarks.md", ROOT / "docs/plots/speed.svg"
#: Each table is printed under a comment that names it, and stands under the same one in the docs.
TABLE = re.compile(r"^<!-- (.+) -->\n((?:\|.*\n)*)", re.M)
#: The work, the peer, and the table and the start of the row that have its figures.
HEADLINES = [
    ("Read 1,024 random cells", "bpcells, anndata", "datasets: Speed", "1,024 random cells"),
    ("Read 10 genes, with the index", "bpcells", "datasets: Speed", "10 genes, all cells, with"),
    ("Convert a gzipped h5ad file", "bpcells", "datasets: Speed", "Convert, gzip"),
    ("Convert a gzipped 10x folder", "scanpy", "formats: Speed", "10x mtx, gzipped"),
    ("Load shuffled batches", "annbatch", "loaders: Cells a second", "CSR, by 1,024 |"),
    ("Go from counts to PCA", "scanpy", "analysis: Speed", "To PCA, scanpy with dense"),
    ("Read 1,024 cells from S3", "anndata", "scale: Reading", "Open, and 1,024"),
    ("Read a dense array", "TileDB", "arrays: Arrays", "Dense full read"),
    ("Sum a polynomial of arrays", "Blosc2", "expressions: Speed", "Summed | noisy"),
]


def tables(text: str) -> dict[str, str]:
    return dict(TABLE.findall(text))


def ratio(table: str, start: str) -> float:
    header, *rows = table.splitlines()
    row = next(row for row in rows if row.startswith(f"| {start}"))
    return float(dict(zip(header.split("|"), row.split("|"), strict=True))[" Ratio "].strip()[:-1])


def draw(ratios: dict[str, float]) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bpmat"})
    figure = Figure((8, 3.4), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [one - 1 for one in ratios.values()], left=1, color="#2a6f97")
    axes.bar_label(bars, [f"{one:g}\N{MULTIPLICATION SIGN}" for one in ratios.values()], padding=3)
    axes.set(xscale="log", xlim=(1, 2 * max(ratios.values())))
    axes.set_xlabel("Times as fast as the fastest peer, on two cores")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run record", description=__doc__)
    parser.add_argument("outputs", nargs="*", type=Path, help="what suites printed, on the atlas")
    new = tables("".join(output.read_text() for output in parser.parse_args().outputs))
    page = TABLE.sub(lambda old: f"<!-- {old[1]} -->\n{new.get(old[1], old[2])}", PAGE.read_text())
    PAGE.write_text(page)
    now = tables(page)
    draw({f"{work} ({peer})": ratio(now[name], row) for work, peer, name, row in HEADLINES})


if __name__ == "__main__":
    main()
