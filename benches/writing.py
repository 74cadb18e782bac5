"""Importing and stacking, beside bpcells. bpmat syncs what it writes, and bpcells doesn't."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import bpcells.experimental
import scipy.sparse as sp

import bpmat
from harness import median_time, peak_anonymous_memory, ratio, seconds
from inputs import Inputs, assert_same

STEP = 4 << 20
COLUMNS = ["Work", "bpmat", "bpcells", "Ratio"]
MEMORY_COLUMNS = ["Work", "Peak anonymous memory"]


def time_write(write: Callable[[str], Any], out: Path, expected: list[sp.csr_matrix]) -> float:
    def prepare() -> None:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    def check(_round: int, _result: object) -> None:
        written = bpmat.DirMatrix(out)
        written = written if written.order == "row" else written.T
        assert written.shape[0] == sum(part.shape[0] for part in expected)
        for i, part in enumerate(expected):
            assert_same(written[i * part.shape[0] : (i + 1) * part.shape[0]], part)

    try:
        return median_time(lambda _: write(str(out)), check, prepare, budget=5.0)
    finally:
        shutil.rmtree(out, ignore_errors=True)


def writes(inputs: Inputs, threads: int, out: Path) -> Iterator[list[str]]:
    ours, theirs = bpmat.DirMatrix, bpcells.experimental.DirMatrix
    cases = [
        (
            f"Import, {kind} h5ad",
            partial(ours.from_h5ad, path),
            partial(theirs.from_h5ad, str(path)),
            1,
        )
        for kind, path in (("plain", inputs.plain), ("gzip", inputs.gzip))
    ]
    # On row-major input, bpcells' from_hstack is the one that joins rows.
    our_stack = partial(ours.from_vstack, [ours(inputs.directory)] * 2)
    their_stack = partial(theirs.from_hstack, [theirs(str(inputs.directory))] * 2)
    cases.append(("Stack two copies along the major axis", our_stack, their_stack, 2))

    for name, our_write, their_write, copies in cases:
        expected = [inputs.matrix] * copies
        our_time = time_write(partial(our_write, threads=threads), out, expected)
        their_time = time_write(their_write, out, expected) if inputs.is_counts else None
        gain = ratio(our_time, their_time) if their_time else ""
        yield [name, seconds(our_time), seconds(their_time), gain]
    yield ["The limit: write and sync one copy's bytes", seconds(raw_write(inputs, out)), "", ""]


def raw_write(inputs: Inputs, out: Path) -> float:
    payload = b"".join(file.read_bytes() for file in inputs.directory.iterdir())

    def prepare() -> None:
        out.unlink(missing_ok=True)
        os.sync()

    def write(_round: int) -> None:
        with out.open("wb", buffering=0) as file:
            for start in range(0, len(payload), STEP):
                file.write(memoryview(payload)[start : start + STEP])
                # Starts the write-back.
                os.posix_fadvise(file.fileno(), start, STEP, os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())

    def check(_round: int, _result: None) -> None:
        assert out.stat().st_size == len(payload)

    try:
        return median_time(write, check, prepare)
    finally:
        out.unlink()


def reordering(inputs: Inputs, threads: int, out: Path) -> Iterator[list[str]]:
    source, expected = bpmat.DirMatrix(inputs.directory), inputs.matrix.T.tocsr()
    write = partial(bpmat.DirMatrix.from_matrix, source, order="col", threads=threads)
    ours = time_write(write, out, [expected])
    scipy = median_time(
        lambda _: inputs.matrix.tocsc(), lambda _, csc: assert_same(csc.T, expected)
    )
    yield ["Row-major to col-major", seconds(ours), seconds(scipy), ratio(ours, scipy)]


def memory(inputs: Inputs, threads: int, out: Path) -> Iterator[list[str]]:
    options = f"{str(out)!r}, threads={threads}"
    calls = {
        "Python with bpmat imported": "DirMatrix",
        "Import, plain h5ad": f"DirMatrix.from_h5ad({str(inputs.plain)!r}, {options})",
        "Import, gzip h5ad": f"DirMatrix.from_h5ad({str(inputs.gzip)!r}, {options})",
        "Row-major to col-major": (
            f"DirMatrix.from_matrix(DirMatrix({str(inputs.directory)!r}), {options}, order='col')"
        ),
    }
    for name, call in calls.items():
        peak = peak_anonymous_memory(f"from bpmat import DirMatrix; {call}")
        shutil.rmtree(out, ignore_errors=True)
        yield [name, f"{peak / 1e6:.0f} MB"]
