"""Where a dataset came from, which is all that its pickle holds."""

import os
from dataclasses import dataclass
from typing import Self

from bpmat import _bpmat
from bpmat._dataset.sources import Reading


@dataclass(frozen=True)
class InStore:
    path: str
    version: int
    store_id: int
    in_memory: bool

    def open(self, job: _bpmat.Job) -> _bpmat.Stored:
        stored = _bpmat.Stored(self.path, self.version)
        if stored.snapshot.store_id != self.store_id:
            raise _bpmat.FormatError(
                f"{self.path}: it no longer holds the dataset that was pickled"
            )
        return stored.load(job) if self.in_memory else stored


@dataclass(frozen=True)
class InFile:
    path: str
    reading: Reading
    #: Other programs' files have no identity, so the size and the time of change stand for one.
    stamp: tuple[int, int]

    @classmethod
    def at(cls, path: str, reading: Reading) -> Self:
        # The lists of a Matrix Market file lie beside a link to it, not beside where that leads.
        folder, name = os.path.split(path)
        is_linked_file = os.path.isfile(path) and ".mtx" in name.lower()
        real = os.path.join(os.path.realpath(folder), name) if is_linked_file else None
        return cls(real or os.path.realpath(path), reading, cls.stamp_of(path))

    @staticmethod
    def stamp_of(path: str) -> tuple[int, int]:
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns

    def open(self, job: _bpmat.Job) -> _bpmat.Dataset:
        if self.stamp_of(self.path) != self.stamp:
            raise _bpmat.FormatError(f"{self.path}: it has changed since it was opened")
        return _bpmat.Dataset.open_all([self.path], self.reading, job)[0]
