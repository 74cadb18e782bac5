"""Constructors. None holds more than a few million values at once."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, islice, pairwise, product, starmap
from typing import Any, SupportsIndex, TypeAlias, Unpack

import numpy as np
from numpy.typing import DTypeLike

from bpmat import _bpmat
from bpmat._bpmat import Expr
from bpmat._dask.reading import ONE_THREAD
from bpmat._dask.shipping import is_dask
from bpmat.nd import _storage, _values
from bpmat.nd._array import NDArray
from bpmat.nd._lazy import LazyArray, LazyExpr
from bpmat.nd._storage import Storage

Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Box: TypeAlias = tuple[slice, ...]


def _lens(shape: Shape) -> list[int]:
    lens = [operator.index(one) for one in np.ravel(np.asarray(shape, object))]
    if min(lens, default=0) < 0:
        raise ValueError(f"a shape can't be {shape}")
    return lens


def _from_boxes(
    shape: Sequence[int], dtype: DTypeLike, read: Callable[[Box], Any], storage: Storage
) -> NDArray:
    fields = _values.to_fields(dtype)

    def columns(ends: list[tuple[int, int]]) -> list[Any]:
        return _values.columns(read(tuple(slice(*pair) for pair in ends)), fields)

    return NDArray(_bpmat.NdArray.from_fn(shape, fields, columns, *_storage.resolve(**storage)))


def _sliced(source: Any, box: Box) -> np.ndarray[Any, Any]:
    # TileDB's indices are coordinates, which need not start at zero.
    dims = getattr(getattr(source, "schema", None), "domain", None)
    lows = [0] * len(box) if dims is None else [int(dim.domain[0]) for dim in dims]
    part = source[tuple(slice(s.start + n, s.stop + n) for s, n in zip(box, lows, strict=True))]
    if isinstance(part, Mapping):
        # TileDB's attributes.
        dtype = [(name, values.dtype) for name, values in part.items()]
        return np.rec.fromarrays(list(map(_values.as_numpy, part.values())), dtype)
    return _values.as_numpy(part.toarray() if hasattr(part, "toarray") else part)


def _from_dask(source: Any, storage: Storage) -> NDArray:
    import dask

    fields, (parts, _) = _values.to_fields(source.dtype), _storage.resolve(**storage)
    edges = [pairwise(accumulate(lens, initial=0)) for lens in source.chunks]
    with closing(_bpmat.ArrayAssembly(source.shape, fields, parts)) as assembly:
        write = dask.delayed(partial(_write_box, assembly.orders, fields))
        boxes = zip(product(*edges), source.to_delayed().ravel(), strict=True)
        return NDArray(assembly.commit(dask.compute(*starmap(write, boxes))))


def _write_box(orders: Any, fields: list[tuple[str, str]], ends: Any, block: Any) -> bytes:
    values = _values.as_numpy(block.toarray() if hasattr(block, "toarray") else block)
    return _bpmat.ArrayAssembly.write(orders, ends, _values.columns(values, fields), ONE_THREAD)


def asarray(source: Any, dtype: DTypeLike | None = None, **storage: Unpack[Storage]) -> NDArray:
    """A compressed copy of anything that slices like NumPy, such as an HDF5 or a Zarr array.

    With a `urlpath`, the blocks of a Dask array are written where they are computed.
    """
    if is_dask(source) and storage.get("urlpath") is not None:
        return _from_dask(source if dtype is None else source.astype(dtype), storage)
    if isinstance(source, LazyArray):
        return (source if dtype is None else source.astype(dtype)).compute(**storage)
    # pandas has a shape, but other things go in its brackets.
    if not hasattr(source, "shape") or hasattr(source, "iloc"):
        source = np.asarray(source, dtype)
    first = _sliced(source, tuple(slice(0, min(1, one)) for one in source.shape))
    wanted = np.dtype(first.dtype if dtype is None else dtype)
    is_ready = isinstance(source, np.ndarray) and source.flags.c_contiguous
    if is_ready and wanted == first.dtype and wanted.isbuiltin:
        return LazyExpr(_values.borrow(_values.as_numpy(source))).compute(**storage)
    return _from_boxes(
        source.shape, wanted, lambda box: np.asarray(_sliced(source, box), wanted), storage
    )


def fromiter(
    iterable: Iterable[Any], shape: Shape, dtype: DTypeLike, **storage: Unpack[Storage]
) -> NDArray:
    """An array of the first values of `iterable`, in row-major order."""
    values, lens = iter(iterable), _lens(shape)

    def read(box: Box) -> Any:
        count = math.prod(part.stop - part.start for part in box)
        taken = np.fromiter(islice(values, count), dtype)
        if len(taken) < count:
            raise ValueError(f"the iterator has too few values for the shape {tuple(lens)}")
        return taken

    return _from_boxes(lens, dtype, read, storage)


def full(
    shape: Shape, fill_value: Any, dtype: DTypeLike | None = None, **storage: Unpack[Storage]
) -> NDArray:
    """An array of one value, which takes no space until it is assigned to."""
    value = np.asarray(fill_value, dtype)
    if value.ndim:
        raise ValueError(f"expected one value to fill with, not the shape {value.shape}")
    fields = _values.to_fields(value.dtype)
    values = [flat.item() for flat in _values.columns(value, fields)]
    parts, _ = _storage.resolve(**storage)
    return NDArray(_bpmat.NdArray.full(_lens(shape), fields, values, parts))


def zeros(shape: Shape, dtype: DTypeLike = np.float64, **storage: Unpack[Storage]) -> NDArray:
    """See `full`."""
    return full(shape, np.zeros((), dtype), **storage)


def ones(shape: Shape, dtype: DTypeLike = np.float64, **storage: Unpack[Storage]) -> NDArray:
    """See `full`."""
    return full(shape, np.ones((), dtype), **storage)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    shape: Shape | None = None,
    **storage: Unpack[Storage],
) -> NDArray:
    """NumPy's `arange`, laid out in `shape`."""
    ends = (0, start, step) if stop is None else (start, stop, step)
    name = np.dtype(np.result_type(np.int64, *ends) if dtype is None else dtype).name
    numbers = [np.asarray(end).item() for end in ends]
    lens = None if shape is None else _lens(shape)
    return LazyExpr(Expr.arange(numbers, name, lens)).compute(**storage)


def linspace(
    start: float,
    stop: float,
    num: SupportsIndex | None = None,
    endpoint: bool = True,
    dtype: DTypeLike = np.float64,
    shape: Shape | None = None,
    **storage: Unpack[Storage],
) -> NDArray:
    """NumPy's `linspace`, laid out in `shape`, which then gives `num`."""
    lens = _lens(shape if shape is not None else 50 if num is None else num)
    count, name = math.prod(lens if num is None else _lens(num)), np.dtype(dtype).name
    return LazyExpr(Expr.linspace((start, stop), count, endpoint, name, lens)).compute(**storage)
