"""What arrays and datasets share: their history, tags, vacuum and checksums."""

from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from typing import NamedTuple

from bpmat._bpmat import Job, Snapshot


class Commit(NamedTuple):
    """One entry of a store's history."""

    version: int
    time: datetime
    operation: str
    tags: list[str]
    vacuumed: bool


class Vacuumed(NamedTuple):
    """What a vacuum removed."""

    versions: int
    files: int
    bytes: int


class Versioned(ABC):
    """A handle on one version of a store."""

    @property
    @abstractmethod
    def _snapshot(self) -> Snapshot: ...

    @abstractmethod
    def _job(self) -> Job: ...

    @property
    def version(self) -> int:
        """The number of the version that it reads."""
        return self._snapshot.version

    def history(self) -> list[Commit]:
        """Every commit, from the first to the newest."""
        return [Commit(*commit) for commit in self._snapshot.history()]

    def tag(self, name: str) -> None:
        """Names this version, which keeps it from being vacuumed."""
        self._snapshot.tag(name)

    def untag(self, name: str) -> None:
        """Removes a tag."""
        self._snapshot.untag(name)

    def vacuum(self, older_than: timedelta | None = None) -> Vacuumed:
        """Frees untagged versions superseded over 7 days, or `older_than`, ago, and stray files."""
        return Vacuumed(*self._snapshot.vacuum(older_than, self._job()))

    def verify(self) -> None:
        """Checks every byte of every version that is kept, and raises `FormatError` on damage."""
        self._snapshot.verify(self._job())
