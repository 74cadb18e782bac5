"""Where a dataset came from, which is all that its pickle holds."""

import os
from dataclasses import dataclass

from bpmat import _bpmat
from bpmat._dataset.sources import Cells


@dataclass(frozen=True)
class InStore:
    path: str
    version: int
    store_id: int
    in_memory: bool

    def open(self) -> _bpmat.Stored:
        stored = _bpmat.Stored(self.path, self.version)
        if stored.snapshot.store_id != self.store_id:
            raise _bpmat.FormatError(
                f"{self.path}: it no longer holds the dataset that was pickled"
            )
        return stored.load(_bpmat.Job()) if self.in_memory else stored


@dataclass(frozen=True)
class InFile:
    path: str
    cells: Cells | None
    group: str | None
    #: Other programs' files have no identity, so the size and the time of change stand for one.
    stamp: tuple[int, int]

    @staticmethod
    def stamp_of(path: str) -> tuple[int, int]:
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns

    def open(self) -> _bpmat.Dataset:
        if self.stamp_of(self.path) != self.stamp:
            raise _bpmat.FormatError(f"{self.path}: it has changed since it was opened")
        return _bpmat.Dataset.open(self.path, self.cells, self.group)
