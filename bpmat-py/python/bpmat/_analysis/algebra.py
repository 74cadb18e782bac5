"""The arithmetic, statistics and products that every matrix has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bpmat import _index
from bpmat._bpmat import Job, Lazy
from bpmat._dask import passes
from bpmat._operators import Operators, binary, is_lazy_call

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from bpmat._analysis.lazy import LazyMatrix


def _statistic(name: str) -> Callable[..., Any]:
    def method(self: Algebra, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        # NumPy's functions pass these on.
        options = {key: value for key, value in options.items() if value is not None}
        dtype, axis = options.pop("dtype", None), None if axis == (0, 1) else axis
        found = self.stats([name], axis, **options)[name]
        found = found if dtype is None else found.astype(dtype)
        return np.expand_dims(found, (0, 1) if axis is None else axis) if keepdims else found

    method.__name__, method.__doc__ = name, f"NumPy's `{name}`, zeros included: see `stats`."
    return method


def _each(axis: int | None) -> int | None:
    """NumPy names the axis that goes, and the library the one that stays."""
    if axis not in (None, -2, -1, 0, 1):
        raise ValueError(f"a matrix has no axis {axis}")
    return None if axis is None else 1 - axis % 2


class Algebra(Operators):
    """Operators and NumPy's ufuncs are elementwise, and give a `LazyMatrix`.

    Their other operands are numbers, or have a value for each row or each column.
    """

    _job: Job

    @property
    @abstractmethod
    def _lazy(self) -> Lazy: ...

    def _derive(self, step: str, *args: Any) -> LazyMatrix:
        from bpmat._analysis.lazy import LazyMatrix

        return LazyMatrix(step, self, *args)

    def _call(self, function: str, *operands: Any) -> LazyMatrix:
        return self._derive("call", function, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not options:
            return self @ inputs[1] if inputs[0] is self else self.__rmatmul__(inputs[0])
        if is_lazy_call(ufunc, method, options):
            return self._call(ufunc.__name__, *inputs)
        return NotImplemented

    equal, not_equal = binary("equal"), binary("not_equal")

    def __eq__(self, other: object) -> Any:
        return self.equal(other) if isinstance(other, Number | np.ndarray) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self.not_equal(other) if isinstance(other, Number | np.ndarray) else NotImplemented

    __hash__ = object.__hash__

    def astype(self, dtype: DTypeLike) -> LazyMatrix:
        """A lazy view of another type, as NumPy casts."""
        return self._derive("cast", np.dtype(dtype).name)

    def select(self, rows: _index.Index = ..., cols: _index.Index = ...) -> LazyMatrix:
        """A lazy view of what `[rows, cols]` would read."""
        return self._derive("select", *_index.split(self._checked((rows, cols))))

    def _checked(self, key: Any) -> Any:
        return key

    def stats(
        self,
        names: Iterable[str],
        axis: int | tuple[int, int] | None = None,
        *,
        ddof: float = 0,
        client: Any = None,
    ) -> Any:
        """Any of sum, mean, var, std, min, max and count_nonzero, by name, in one pass.

        `axis` is as in NumPy, but that `(0, 1)` gives the results along each. Floats are float64.
        With a Dask `client`, its workers make the pass.
        """
        names, axes = list(names), axis if isinstance(axis, tuple) else (axis,)
        wanted = [(_each(one), name) for one in axes for name in names]
        found, own = (
            iter(passes.on(client, self).statistics(wanted, ddof, self._job)),
            np.dtype(self._lazy.dtype),
        )
        counted = np.dtype(np.float64 if own.kind == "f" else np.int64)
        dtypes = {"sum": counted, "min": own, "max": own, "count_nonzero": np.dtype(np.int64)}

        def typed(name: str, axis: int | None) -> Any:
            values = next(found).astype(dtypes.get(name, np.float64), copy=False)
            return values[0] if axis is None else values

        results = tuple({name: typed(name, one) for name in names} for one in axes)
        return results if isinstance(axis, tuple) else results[0]

    sum, mean, var, std = map(_statistic, ["sum", "mean", "var", "std"])
    min, max, count_nonzero = map(_statistic, ["min", "max", "count_nonzero"])

    def _times(self, lazy: Lazy, given: ArrayLike) -> NDArray[Any]:
        dense = np.asarray(given)
        if dense.dtype.kind not in "biuf" or dense.ndim not in (1, 2):
            raise TypeError("the other side of a product must be a dense vector or matrix of reals")
        columns = np.asarray(dense[:, None] if dense.ndim == 1 else dense, np.float64)
        product = lazy.dot(columns, self._job)[:, 0 if dense.ndim == 1 else slice(None)]
        return product.astype(np.result_type(lazy.dtype, dense.dtype, np.float32), copy=False)

    def __matmul__(self, dense: ArrayLike) -> NDArray[Any]:
        return self._times(self._lazy, dense)

    def __rmatmul__(self, dense: ArrayLike) -> NDArray[Any]:
        return self._times(self._lazy.transpose(), np.transpose(dense)).T

    def aslinearoperator(self) -> LinearOperator[Any]:
        """A view for SciPy's solvers. Each product with it is a pass over the matrix."""
        from scipy.sparse.linalg import LinearOperator

        def backwards(dense: NDArray[Any]) -> NDArray[Any]:
            return self._times(self._lazy.transpose(), dense)

        make: Any = LinearOperator
        operator: LinearOperator[Any] = make(
            self._lazy.base.shape,
            matvec=self.__matmul__,
            matmat=self.__matmul__,
            rmatvec=backwards,
            rmatmat=backwards,
            dtype=np.float64,
        )
        return operator
