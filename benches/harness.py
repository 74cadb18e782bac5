"""Timing, memory and tables."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def median_time(
    work: Callable[[int], T],
    check: Callable[[int, T], None],
    prepare: Callable[[], object] = lambda: None,
    budget: float = 3.0,
    least: int = 3,
) -> float:
    """The median seconds of `work(round)`, after a round to warm up. Every result is checked.

    There are `least` rounds, or up to 50 while they have taken less than `budget` seconds.
    """
    times: list[float] = []
    while len(times) <= least or (len(times) <= 50 and sum(times) < budget):
        prepare()
        start = time.perf_counter()
        result = work(len(times))
        times.append(time.perf_counter() - start)
        check(len(times) - 1, result)
        del result
    return statistics.median(times[1:])


def clear(path: Path) -> None:
    """Removes a file or directory, and leaves the disk idle."""
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)
    os.sync()


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def evict(path: Path) -> None:
    """Drops a file or directory from the page cache. Nothing may have it mapped."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peak_anonymous_memory(code: str) -> int:
    """The most anonymous memory, in bytes, seen in a new Python that runs `code`."""
    process = subprocess.Popen([sys.executable, "-c", code])
    peak = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]) * 1024)
        time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, code)
    return peak


def seconds(time: float | None) -> str:
    if time is None:
        return ""
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{float(f'{time * scale:.3g}'):g} {unit}"


def ratio(ours: float, *peers: float | None) -> str:
    """How many times faster we are than the fastest peer."""
    return f"{min(time for time in peers if time is not None) / ours:.1f}×"  # noqa: RUF001


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n<!-- {Path(sys.argv[0]).stem}: {title} -->")
    for row in (columns, ["---"] * len(columns)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
