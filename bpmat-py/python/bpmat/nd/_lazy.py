"""What arrays and expressions have in common, and expressions themselves."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bpmat._bpmat import Expr
from bpmat._cached import cached_property
from bpmat._operators import Operators, binary, is_bare, is_lazy_call
from bpmat._options import StorageOptions, StrPath, locate
from bpmat.nd import _storage, _values
from bpmat.nd._storage import Storage

if TYPE_CHECKING:
    from bpmat.nd._array import NDArray as Compressed

Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
#: Cells that are read at once when iterating.
_BATCH = 1 << 20


def to_expr(operand: Any) -> Expr:
    if isinstance(operand, LazyArray):
        return operand._expr
    if is_bare(operand):
        return Expr.constant(operand)
    return _values.borrow(_values.as_numpy(operand))


def call(function: str, *operands: Any) -> "LazyExpr":
    return LazyExpr(Expr.call(function, [to_expr(operand) for operand in operands]))


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(
        self: "LazyArray",
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        threads: int | None = None,
    ) -> Any:
        if out is not None or (ddof and name not in ("var", "std")):
            raise TypeError(f"{name} takes no {'ddof' if out is None else 'out'}")
        axes = None if axis is None else list(map(operator.index, np.ravel(np.asarray(axis))))
        expr, job = (self if dtype is None else self.astype(dtype))._expr, _storage.job(threads)
        result = _values.read(expr.reduce((name, ddof), axes, keepdims, job), (), job)
        return (result if dtype is None else result.astype(dtype))[()]

    reduce.__name__, reduce.__doc__ = name, f"NumPy's `{name}`, computed now, as a NumPy result."
    return reduce


class Info(str):
    """Lines of text, which a prompt shows as they are."""

    @classmethod
    def of(cls, **items: object) -> "Info":
        width = max(map(len, items))
        return cls("\n".join(f"{key:<{width}} : {value}" for key, value in items.items()))

    def __repr__(self) -> str:
        return str(self)


class LazyArray(Operators):
    """Operators and NumPy's ufuncs give a `LazyExpr`. Slices and reductions give NumPy's arrays."""

    @property
    @abstractmethod
    def _expr(self) -> Expr: ...

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """For a filter, this takes counting its matches."""
        return tuple(self._expr.shape(_storage.job()))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return _values.from_fields(*self._expr.fields())

    @property
    def ndim(self) -> int:
        return 1 if self._expr.is_filter else len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Its size as a NumPy array."""
        return self.size * self.dtype.itemsize

    def __getitem__(self, key: Any) -> Any:
        """Slices are computed. A field's name, or a condition as text or bools, stays lazy."""
        if isinstance(key, str) and key in (self.dtype.names or ()):
            return self._field(key)
        if (condition := self._condition(key)) is not None:
            return LazyExpr(self._expr.filter(condition))
        indices = key if isinstance(key, tuple) else (key,)
        values = _values.read(self._expr, indices, _storage.job())
        return values if values.ndim or ... in indices else values[()]

    def _field(self, name: str) -> "LazyArray":
        return LazyExpr(self._expr.field(name))

    def _records(self) -> Expr:
        """What the names in a condition are fields of."""
        return self._expr

    def _condition(self, key: Any) -> Expr | None:
        if isinstance(key, str):
            return self._records().of_fields(key)
        if isinstance(key, list):
            key = np.asarray(key)
        return (
            to_expr(key) if isinstance(key, LazyArray | np.ndarray) and key.dtype == bool else None
        )

    def compute(self, item: Any = (), **storage: Unpack[Storage]) -> "Compressed":
        """Computes it, or the slice `item`, into a new array. That may replace an operand."""
        from bpmat.nd._array import NDArray

        key = item if isinstance(item, tuple) else (item,)
        return NDArray(self._expr.compute(key, *_storage.resolve(**storage)))

    def astype(self, dtype: DTypeLike) -> "LazyExpr":
        """Records go field by field, in order, as in NumPy."""
        fields, own = _values.to_fields(dtype), self.dtype.names
        if own and (len(own) != len(fields) or not fields[0][0]):
            raise TypeError(f"{self.dtype} can't be cast to {np.dtype(dtype)}")
        parts = [self._expr.field(name) for name in own] if own else [self._expr] * len(fields)
        pairs = zip(fields, parts, strict=True)
        return LazyExpr(Expr.records([(name, part.cast(to)) for (name, to), part in pairs]))

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> "LazyExpr":
        if out is not None:
            raise TypeError("clip takes no out")
        if self.dtype.kind in "iu":
            # As in NumPy, a bound past the type's own is no bound.
            ends = np.iinfo(self.dtype)
            min = None if isinstance(min, int) and min < ends.min else min
            max = None if isinstance(max, int) and max > ends.max else max
        raised = LazyExpr(self._expr) if min is None else call("maximum", self, min)
        return raised if max is None else call("minimum", raised, max)

    sum, prod, mean = _reduction("sum"), _reduction("prod"), _reduction("mean")
    min, max = _reduction("min"), _reduction("max")
    var, std = _reduction("var"), _reduction("std")
    any, all = _reduction("any"), _reduction("all")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("it can't become a NumPy array without being computed")
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if is_lazy_call(ufunc, method, options):
            return call(ufunc.__name__, *inputs)
        written = (*options.get("out", ()), *inputs[: method == "at"])
        if [one for one in written if isinstance(one, LazyArray)]:
            return NotImplemented

        def computed(one: Any) -> Any:
            return one[...] if isinstance(one, LazyArray) else one

        options = {key: computed(value) for key, value in options.items()}
        return getattr(ufunc, method)(*map(computed, inputs), **options)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if self._expr.is_filter:
            yield from self.compute()
            return
        rows = _BATCH // (math.prod(self.shape[1:]) or 1) or 1
        for start in range(0, len(self), rows):
            yield from self[start : start + rows]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("its truth is ambiguous: use any() or all(), or & and | to combine")
        return bool(self[...])

    def __float__(self) -> float:
        return float(self[...])

    def __int__(self) -> int:
        return int(self[...])

    def __contains__(self, value: Any) -> bool:
        return bool(call("equal", self, value).any())

    def _call(self, function: str, *operands: Any) -> "LazyExpr":
        return call(function, *operands)

    __eq__, __ne__ = binary("equal"), binary("not_equal")
    __hash__ = None  # type: ignore[assignment]


class LazyExpr(LazyArray):
    """An array that is yet to be computed.

    It keeps the versions of the stored arrays that it was made from, and borrows NumPy's.
    """

    def __init__(self, expr: Expr) -> None:
        self._own = expr

    @property
    def _expr(self) -> Expr:
        return self._own

    @property
    def expression(self) -> str:
        return self._expr.describe()[0]

    @property
    def info(self) -> Info:
        text, operands = self._expr.describe()
        return Info.of(
            type="LazyExpr",
            expression=text,
            operands={f"o{i}": operand for i, operand in enumerate(operands)},
            shape="(as many as match,)" if self._expr.is_filter else self.shape,
            dtype=self.dtype,
        )

    def save(
        self, urlpath: StrPath, mode: str = "w", *, storage_options: StorageOptions = None
    ) -> None:
        """Stores the expression, for `open`. Its arrays must be on disk.

        NumPy's arrays, such as the results of reductions, are stored inside it.
        """
        self._expr.save(locate(urlpath, storage_options), _storage.overwrites(mode))

    def __repr__(self) -> str:
        return f"<LazyExpr {self.expression}>"
