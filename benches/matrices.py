"""Compares bpmat with bpcells, anndata and SciPy on one matrix, and prints Markdown tables."""

import argparse
import tempfile
from pathlib import Path

import inputs
import reading
import writing
from harness import print_table

SECTIONS = ["read", "one-thread", "cold", "write", "reorder", "memory"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "sources",
        nargs="*",
        type=Path,
        help="an h5ad file or a 10x mtx folder, and perhaps a gzip or plain copy of the same "
        "matrix, which saves making one (default: generated counts)",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--disk", type=Path, default=Path(), help="where to work (default: here)")
    parser.add_argument("--tmpfs", type=Path, default=Path("/dev/shm"))
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with (
        tempfile.TemporaryDirectory(dir=args.disk.resolve()) as disk,
        tempfile.TemporaryDirectory(dir=args.tmpfs) as tmpfs,
    ):
        data = inputs.prepare(args.sources, Path(disk))
        threads, out, out_in_memory = args.threads, Path(disk, "out"), Path(tmpfs, "out")
        (cells, genes), nnz = data.matrix.shape, data.matrix.nnz
        print(f"{data.name}: {cells:,} cells, {genes:,} genes, {nnz:,} non-zeros")
        reorder_columns = ["Work", "bpmat, disk to disk", "SciPy in RAM", "Ratio"]
        tables = [
            ("read", "Reading, warm cache", reading.WARM_COLUMNS, reading.warm(data, threads)),
            ("one-thread", "Reading, one thread", reading.WARM_COLUMNS, reading.warm(data, 1)),
            ("write", "Writing to disk", writing.COLUMNS, writing.writes(data, threads, out)),
            (
                "write",
                "Writing to tmpfs",
                writing.COLUMNS,
                writing.writes(data, threads, out_in_memory),
            ),
            ("reorder", "Reordering", reorder_columns, writing.reordering(data, threads, out)),
            ("memory", "Memory", writing.MEMORY_COLUMNS, writing.memory(data, threads, out)),
            (
                "cold",
                "Opening and reading, cold cache",
                reading.COLD_COLUMNS,
                reading.cold(data, threads),
            ),
        ]
        for section, title, columns, rows in tables:
            if section in args.only:
                print_table(title, columns, rows)


if __name__ == "__main__":
    main()
