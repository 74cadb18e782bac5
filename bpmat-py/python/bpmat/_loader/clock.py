"""Where the next pass starts. A DataLoader's workers have copies of the loader, but share this."""

import fcntl
import json
import multiprocessing.context
import multiprocessing.reduction
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypeAlias

from bpmat._loader import environment

#: An epoch, and a batch of it.
Place: TypeAlias = tuple[int, int]


@dataclass
class Shared:
    epoch: int = 0
    batch: int = 0
    #: Counts the times that the user has set the place, which overrules any pass under way.
    setting: int = 0
    #: The latest pass of workers, unless something else has happened since: what tells it from
    #: others, where it started, the workers that have joined it, and how many are still at work.
    token: str | None = None
    start: list[int] = field(default_factory=list)
    joined: list[int] = field(default_factory=list)
    busy: int = 0


class Clock:
    """The state lies in a file with no name, whose lock even a killed worker lets go of."""

    def __init__(self, place: Place = (0, 0)) -> None:
        self._create(place)

    def _create(self, place: Place) -> None:
        with tempfile.TemporaryFile() as file:
            self._attach(os.dup(file.fileno()), os.getpid())
        self._write(Shared(*place))

    def _attach(self, descriptor: int, owner: int) -> None:
        self._file, self._owner = descriptor, owner
        weakref.finalize(self, os.close, descriptor)
        _CLOCKS.add(self)

    @classmethod
    def _inherit(cls, handle: Any, owner: int) -> Self:
        clock = object.__new__(cls)
        clock._attach(handle.detach(), owner)
        return clock

    def __reduce__(self) -> tuple[Any, ...]:
        place = self.next()
        # Only a process that is being started can be given the file.
        if multiprocessing.context.get_spawning_popen() is None:
            return Clock, (place,)
        return Clock._inherit, (multiprocessing.reduction.DupFd(self._file), self._owner)

    def detach(self) -> None:
        """Only workers keep in step with their parent. A rank, say, goes its own way."""
        if self._owner != os.getpid() and environment.worker() is None:
            self._owner = os.getpid()
            self._create(self.next())

    def _write(self, state: Shared) -> None:
        # What follows the line is left over from a longer one.
        os.pwrite(self._file, f"{json.dumps(asdict(state))}\n".encode(), 0)

    @contextmanager
    def locked(self) -> Iterator[Shared]:
        """The state, to read or to change."""
        self.detach()
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            line = os.pread(self._file, os.fstat(self._file).st_size, 0).partition(b"\n")[0]
            state = Shared(**json.loads(line))
            yield state
            self._write(state)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    def next(self) -> Place:
        with self.locked() as state:
            return state.epoch, state.batch

    def set(self, place: Place) -> None:
        with self.locked() as state:
            (state.epoch, state.batch), state.token = place, None
            state.setting += 1

    def begin_alone(self) -> tuple[Place, int]:
        """Where a pass without workers starts, and what it is to give `finish_alone`."""
        with self.locked() as state:
            place, state.batch, state.token = (state.epoch, state.batch), 0, None
            return place, state.setting

    def finish_alone(self, epoch: int, setting: int) -> None:
        with self.locked() as state:
            if (state.epoch, state.setting) == (epoch, setting):
                state.epoch += 1

    def join(self, worker: environment.Worker, token: str, resumed: Place | None) -> Place:
        """Where a pass of workers starts. The first to come decides, and moves the epoch on.

        Workers read ahead, and can't know if their last batches are taken. To go by their finishing
        would leave the epoch to chance, and ranks could come to differ.
        """
        with self.locked() as state:
            if state.token != token or worker.id in state.joined:
                state.start = list(resumed or (state.epoch, state.batch))
                state.token, state.joined, state.busy = token, [], worker.workers
                state.epoch, state.batch = state.start[0] + 1, 0
            state.joined.append(worker.id)
            return resumed or (state.start[0], state.start[1] + worker.id)

    def leave(self, token: str) -> None:
        with self.locked() as state:
            state.busy -= state.token == token


_CLOCKS: weakref.WeakSet[Clock] = weakref.WeakSet()


def _detach_all() -> None:
    for clock in list(_CLOCKS):
        clock.detach()


# A process must have a clock of its own before its workers inherit it.
os.register_at_fork(before=_detach_all)
