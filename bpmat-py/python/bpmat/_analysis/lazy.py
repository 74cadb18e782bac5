"""Matrices that are computed as they are read."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from bpmat import _index, _scipy
from bpmat._bpmat import Job, Lazy, Matrix
from bpmat._cached import cached_property
from bpmat._dataset.matrix import DatasetMatrix, checked_masks
from bpmat._matrix import Sliceable
from bpmat._operators import is_bare

if TYPE_CHECKING:
    from bpmat._dataset.dataset import Dataset


class LazyMatrix(Sliceable):
    """Functions of a matrix, computed as it is read. It goes wherever a stored one does.

    If its zeros have become other values, as by centring, those stay implicit: a slice is then lazy
    too, and only `toarray` and `densified` spell them out.
    """

    def __init__(self, step: str, source: Any, *args: Any) -> None:
        #: How to make it again, which is all that its pickle holds.
        self._recipe = (step, source, *map(_kept, args))
        self.threads = getattr(source, "_threads", None)
        self._cells = getattr(source, "_cells", None)
        if step == "transpose" and self._cells:
            self._cells = "cols" if self._cells == "rows" else "rows"
        self._own = self._made(step, source, *self._recipe[2:])

    def _made(self, step: str, source: Any, *args: Any) -> Lazy:
        match step:
            case "borrow":
                return Lazy(_scipy.borrow(source))
            case "call":
                operands = [_operand(one, source) for one in args[1:]]
                return Lazy.call(args[0], operands)
            case "stack":
                return Lazy.stack([part._lazy for part in (source, *args[1:])], args[0])
        method: Callable[..., Lazy] = getattr(source._lazy, step)
        return method(*args)

    def _stored(self) -> Iterator[Sliceable]:
        """The matrices that it is made from."""
        for part in dict.fromkeys(one for one in self._recipe if isinstance(one, Sliceable)):
            yield from part._stored() if isinstance(part, LazyMatrix) else [part]

    @property
    def _lazy(self) -> Lazy:
        return self._own

    @cached_property
    def _matrix(self) -> Matrix:
        return self._own.to_matrix()

    @property
    def _layout(self) -> Matrix:
        return self._own.base

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return np.dtype(self._own.dtype)

    @property
    def is_sparse(self) -> bool:
        """Whether its zeros have stayed zeros."""
        return self._own.is_sparse

    @cached_property
    def nnz(self) -> int:
        """The number of values that are not zero, which takes counting them."""
        return int(self.count_nonzero())

    def transpose(self) -> Self:
        """The transpose, as a view that costs nothing."""
        return type(self)("transpose", self)

    def densified(self) -> "LazyMatrix":
        """The same values, each stored unless it is zero. It is still lazy."""
        return LazyMatrix("densified", self)

    def _checked(self, key: Any) -> Any:
        names = (lambda: labels(self, 0), lambda: labels(self, 1))
        return checked_masks(key, names) if self._cells else key

    def __getitem__(self, key: _index.Index | tuple[_index.Index, ...]) -> Any:
        """Reads `[rows, cols]` as a SciPy matrix if it is sparse, and else selects them lazily."""
        if self.is_sparse:
            return super().__getitem__(key)
        return LazyMatrix("select", self, *_index.split(self._checked(key)))

    def _read(self, key: Any, job: Job) -> Any:
        if self.is_sparse:
            return super()._read(key, job)
        return self._own.select(*_index.split(key)).densified().to_matrix().read_dense(job)

    def tocsr(self) -> _scipy.Compressed:
        """All of it, in memory."""
        return _scipy.read(self._matrix, self._job).tocsr()

    def toarray(self) -> NDArray[Any]:
        """All of it, in memory and dense."""
        return self._own.densified().to_matrix().read_dense(self._job)

    def __repr__(self) -> str:
        kind = "sparse" if self.is_sparse else "implicitly dense"
        return f"<{self.shape[0]}x{self.shape[1]} {self.dtype} lazy matrix, {kind}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe, {"_threads": self._threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.threads = state["_threads"]


def _kept(argument: Any) -> Any:
    """A copy of what could change before the recipe is followed again."""
    return argument.copy() if isinstance(argument, np.ndarray | pd.Series | list) else argument


def _operand(given: Any, matrix: Sliceable) -> Any:
    if isinstance(given, Sliceable):
        return given._lazy
    if is_bare(given):
        return given
    if scipy.sparse.issparse(given):
        raise TypeError("the other operand must be a number, or a dense vector")
    values, (rows, cols) = np.asarray(given), matrix.shape
    axes: dict[tuple[int, ...], int | None] = {(rows, 1): 0, (cols,): 1, (1, cols): 1}
    axes |= {(): None, (1,): None, (1, 1): None}
    if values.shape not in axes:
        raise ValueError(
            f"a {rows} x {cols} matrix goes with the shape ({rows}, 1) or ({cols},), "
            f"not {values.shape}"
        )
    check_index(given, matrix, 0 if values.ndim == 2 else 1)
    return _scipy.native(values).ravel(), axes[values.shape]


def labels(matrix: Sliceable, axis: int) -> "pd.Index[Any]":
    names = matrix.col_names if axis else matrix.row_names
    return pd.RangeIndex(matrix.shape[axis]) if names is None else pd.Index(names)


def check_index(given: Any, matrix: Sliceable, axis: int) -> None:
    """Values that were made for other cells or genes, or in another order, would be misplaced."""
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
    if index is None or isinstance(index, pd.RangeIndex):
        return
    names = matrix.col_names if axis else matrix.row_names
    if names is not None and index.tolist() != names:
        raise ValueError(
            f"the index is not the names of the {'columns' if axis else 'rows'}, in their order; "
            "to go by position, pass to_numpy() of it"
        )


def owner_of(x: Any) -> "Dataset | None":
    """The dataset that has the cells of `x` as its own."""
    while isinstance(x, LazyMatrix) and x._recipe[0] not in ("select", "stack", "transpose"):
        x = x._recipe[1]
    return x._owner if isinstance(x, DatasetMatrix) and not x._transposed else None


def as_matrix(given: Any) -> Sliceable:
    if isinstance(given, Sliceable):
        return given
    if scipy.sparse.issparse(given):
        return LazyMatrix("borrow", given)
    raise TypeError(f"expected a dataset or a sparse matrix, not {type(given).__name__}")


def _stack(parts: Iterable[Any], axis: Literal[0, 1]) -> LazyMatrix:
    matrices = [as_matrix(part) for part in parts]
    if not matrices:
        raise ValueError("there are no matrices to stack")
    return LazyMatrix("stack", matrices[0], axis, *matrices[1:])


def vstack(parts: Iterable[Any]) -> LazyMatrix:
    """A lazy view of matrices one below another. Their column names, if any, must agree."""
    return _stack(parts, 0)


def hstack(parts: Iterable[Any]) -> LazyMatrix:
    """A lazy view of matrices side by side. Their row names, if any, must agree."""
    return _stack(parts, 1)


LazyMatrix.__module__ = "bpmat"
