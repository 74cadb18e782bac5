"""Getting a handle to the workers, and tasks done by them."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


def is_dask(value: object) -> bool:
    return hasattr(value, "dask") and hasattr(value, "to_delayed")


class Shipped:
    """A handle that is opened again only where it is used, and so never by the scheduler."""

    def __init__(self, handle: Any) -> None:
        self._handle, self._pickle = handle, pickle.dumps(handle)
        self.name = f"bpmat-{uuid.uuid4().hex}"

    def open(self) -> Any:
        return _opened(self._pickle) if self._handle is None else self._handle

    def take(self) -> Any:
        """As `open`, for what is used once."""
        return pickle.loads(self._pickle) if self._handle is None else self._handle

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handle": None}

    def __dask_tokenize__(self) -> str:
        return self.name


_opened = lru_cache(8)(pickle.loads)


def results(client: Any, work: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """What `work` gives for each tuple of arguments, in order. A failure stops the rest."""
    futures = [client.submit(work, *arguments, pure=False) for arguments in calls]
    futures.reverse()
    try:
        while futures:
            yield futures[-1].result()
            futures.pop()
    finally:
        if futures:
            client.cancel(futures)


def stretches(length: int, least: int, most: int) -> list[tuple[int, int]]:
    """Up to `most` of them, of at least `least` each. They are the same on any cluster."""
    count = max(1, min(most, length // least))
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]
