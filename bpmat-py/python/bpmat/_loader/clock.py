"""The epoch that comes next. A DataLoader's workers have copies of the loader, but share this."""

import multiprocessing
import multiprocessing.context
from typing import Any

# More than any machine has cores for.
MAX_WORKERS = 1024
_EPOCH, _FIRST, _BEGUN_EPOCH, _BEGUN_FIRST, _IN_WORKERS, _WORKERS, _FINISHES = range(7)


class Clock:
    """Each worker notes when it has finished a pass, and the epoch moves on once all have.

    There are no locks, which a worker that is killed could leave held. Any process that finds the
    notes complete moves the epoch on, and they all write the same number.
    """

    def __init__(self, epoch: int = 0, first: int = 0, shared: Any = None) -> None:
        self._values = shared
        if shared is None:
            self._values = multiprocessing.RawArray("q", _FINISHES + 2 * MAX_WORKERS)
            self.set(epoch, first)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given shared memory.
        is_spawning = multiprocessing.context.get_spawning_popen() is not None
        return Clock, (*self.now(), self._values if is_spawning else None)

    def copy(self) -> "Clock":
        return Clock(*self.now())

    def now(self) -> tuple[int, int]:
        """The epoch, and the batch that a pass starts at."""
        values, workers = self._values, self._values[_WORKERS]
        notes = values[_FINISHES : _FINISHES + 2 * workers]
        if workers and notes == notes[:2] * workers and notes[0] == values[_EPOCH]:
            values[_FIRST], values[_IN_WORKERS], values[_EPOCH] = 0, 0, notes[0] + 1
        return values[_EPOCH], values[_FIRST]

    def set(self, epoch: int, first: int) -> None:
        self._values[:_FINISHES] = [epoch, first, epoch, first, 0, 0]
        self._values[_FINISHES:] = [-1] * (2 * MAX_WORKERS)

    def resume_in_worker(self, epoch: int) -> None:
        """As `set`, but keeps the notes of workers that have resumed already."""
        self._values[_EPOCH], self._values[_FIRST] = epoch, 0

    @property
    def is_in_workers(self) -> bool:
        """Whether workers have begun this epoch."""
        self.now()
        return bool(self._values[_IN_WORKERS])

    def begin(self, is_worker: bool) -> tuple[int, int]:
        """As `now`, for a pass that starts."""
        now = self.now()
        self._values[_BEGUN_EPOCH:_WORKERS] = [*now, is_worker]
        return now

    def last_begun(self) -> tuple[int, int]:
        """Where the latest pass started. Workers finish one before their batches have all come."""
        return self._values[_BEGUN_EPOCH], self._values[_BEGUN_FIRST]

    def finish(self, worker: int, workers: int, epoch: int, token: int) -> None:
        """`token` tells this pass from earlier ones of the same epoch, which were left early."""
        at = _FINISHES + 2 * worker
        self._values[at + 1] = token
        self._values[at] = epoch
        self._values[_WORKERS] = workers
