"""Statistics, products and PCA, with each stretch of the rows added up by a worker."""

from collections.abc import Iterator
from typing import Any

from bpmat._bpmat import Lazy
from bpmat._dask.reading import ONE_THREAD
from bpmat._dask.shipping import Shipped, results, stretches

#: An answer can be a covariance, of 32 MB, so tasks are few and long.
_LEAST_ROWS, _MOST_TASKS = 8192, 128


def on(client: Any, matrix: Any) -> Lazy:
    """The library's form of a matrix, which asks `client` for its passes if there is one."""
    lazy: Lazy = matrix._lazy
    if client is None:
        return lazy
    # As a task's result it travels once to each worker, and is made again if that one is lost.
    shipped = client.submit(_same, Shipped(matrix))
    rows = stretches(matrix.shape[0], _LEAST_ROWS, _MOST_TASKS)

    def ask(question: bytes) -> Iterator[bytes]:
        asked = client.submit(_same, question, pure=False)
        return results(client, _answer, ((shipped, some, asked) for some in rows))

    return lazy.on(ask)


def _same(value: Any) -> Any:
    return value


def _answer(matrix: Shipped, rows: tuple[int, int], question: bytes) -> bytes:
    lazy: Lazy = matrix.open()._lazy
    return lazy.answer(rows, question, ONE_THREAD)
