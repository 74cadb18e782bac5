"""Where a dataset came from, which is all that its pickle holds."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bpmat import _bpmat
from bpmat._bpmat import Location
from bpmat._dataset.sources import Reading
from bpmat._options import locate


@dataclass(frozen=True)
class InStore:
    location: Location
    version: int
    store_id: int
    in_memory: bool

    def open(self, job: _bpmat.Job) -> _bpmat.Stored:
        stored = _bpmat.Stored(_bpmat.Snapshot(self.location, self.version))
        if stored.snapshot.store_id != self.store_id:
            raise _bpmat.FormatError(
                f"{self.location.path}: it no longer holds the dataset that was pickled"
            )
        return stored.load(job) if self.in_memory else stored


@dataclass(frozen=True)
class InFile:
    location: Location
    reading: Reading
    #: Other programs' files have no identity, so the size and the time of change stand for one.
    stamp: tuple[int, int]

    @classmethod
    def at(cls, location: Location, reading: Reading) -> Self:
        stamp, path = cls.stamp_of(location), location.path
        if location.is_remote:
            return cls(location, reading, stamp)
        # The lists of a Matrix Market file lie beside a link to it, not beside where that leads.
        folder, name = os.path.split(path)
        is_linked_file = os.path.isfile(path) and ".mtx" in name.lower()
        real = os.path.join(os.path.realpath(folder), name) if is_linked_file else None
        return cls(locate(real or os.path.realpath(path)), reading, stamp)

    @staticmethod
    def stamp_of(location: Location) -> tuple[int, int]:
        if location.is_remote:
            directory = _bpmat.Directory(location)
            return directory.nbytes, directory.fingerprint()
        path = Path(location.path)
        files = [own.stat() for own in (path, *path.glob("*")) if own == path or own.is_file()]
        return sum(own.st_size for own in files), max(own.st_mtime_ns for own in files)

    def open(self, job: _bpmat.Job) -> _bpmat.Dataset:
        if self.stamp_of(self.location) != self.stamp:
            raise _bpmat.FormatError(f"{self.location.path}: it has changed since it was opened")
        return _bpmat.Dataset.open_all([self.location], self.reading, job)[0]
