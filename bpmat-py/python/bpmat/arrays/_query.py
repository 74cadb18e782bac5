"""Reading: the three ways to index, and the forms of a result."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bpmat import _bpmat
from bpmat.arrays import _indexing, _values
from bpmat.arrays._indexing import Span
from bpmat.arrays._schema import ArraySchema, Attr, Dim

Columns = OrderedDict[str, NDArray[Any]]


class Stats(NamedTuple):
    """The tiles that a read touched, and the stored bytes of them that it read."""

    tiles: int
    bytes: int


class Indexer:
    """Calls a function with what is between the brackets."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __getitem__(self, key: Any) -> Any:
        return self._read(key)


class Query:
    """Some fields of one version of an array. `stats` tells what its last read cost."""

    def __init__(
        self,
        array: _bpmat.Array,
        schema: ArraySchema,
        job: _bpmat.Job,
        attrs: Sequence[str] | None = None,
        dims: Sequence[str] | bool | None = None,
        batch_size: int | None = None,
        cond: str | None = None,
    ) -> None:
        self._array, self._schema, self._job, self._batch_size = array, schema, job, batch_size
        self._attrs = list(schema.attrs if attrs is None else map(schema.attr, attrs))
        self._dims = None
        if isinstance(dims, bool):
            self._dims = list(schema.domain) if dims else []
        elif dims is not None:
            self._dims = [schema.domain.dim(name) for name in dims]
        self._cond, self.stats = cond, Stats(0, 0)
        if cond is not None:
            # Reads no cells, so that a bad condition fails now.
            array.read(([[]], [], cond), job)

    def __getitem__(self, key: Any) -> Any:
        """Slices as NumPy does. A dense array with one nameless attribute gives a bare array."""
        schema, dims = self._schema, self._chosen_dims(self._schema.sparse)
        indices = _indexing.expand(key, schema.ndim)
        pairs = zip(indices, schema.domain, strict=True)
        spans = [_indexing.numpy_style(index, dim, schema.sparse) for index, dim in pairs]
        if schema.sparse:
            return self._read(spans, [*self._attrs, *dims], lambda columns: columns)

        def finish(columns: Columns) -> Any:
            kept = (0 if _indexing.is_point(index) else slice(None) for index in indices)
            squeeze: Any = (*kept, ...)
            columns = OrderedDict((name, values[squeeze]) for name, values in columns.items())
            return columns[""] if list(columns) == [""] else columns

        return self._read(spans, [*dims, *self._attrs], finish)

    @property
    def multi_index(self) -> Indexer:
        """Takes points, inclusive slices, pairs, and lists of them, for each dimension."""
        fields: list[Dim | Attr] = [*self._chosen_dims(self._schema.sparse), *self._attrs]
        return Indexer(lambda key: self._read(self._inclusive(key), fields, lambda found: found))

    @property
    def df(self) -> Indexer:
        """As `multi_index`, but gives a pandas frame with a row for each cell."""
        dims = self._chosen_dims(True)

        def frame(columns: Columns) -> Any:
            import pandas as pd

            for dim in (dim for dim in dims if dim.dtype.kind == "S"):
                text = [item.decode(errors="surrogateescape") for item in columns[str(dim.name)]]
                columns[str(dim.name)] = np.array(text, object)
            series = {name: _to_series(values.ravel()) for name, values in columns.items()}
            return pd.DataFrame(series, copy=False)

        return Indexer(lambda key: self._read(self._inclusive(key), [*dims, *self._attrs], frame))

    def _chosen_dims(self, by_default: bool) -> list[Dim]:
        return list(self._schema.domain) * by_default if self._dims is None else self._dims

    def _inclusive(self, key: Any) -> list[list[Span]]:
        dims, indices = self._schema.domain.dims, _indexing.expand(key, self._schema.ndim)
        spans = [_indexing.inclusive(index, dim) for index, dim in zip(indices, dims, strict=True)]
        if self._schema.sparse:
            return spans
        # As in TileDB, an open end of a dense array stops at what has been written, but a
        # dimension that is left out is whole.
        written = self._array.nonempty_domain()
        given = key if isinstance(key, tuple) else (key,)
        for i in range(len(dims) if any(index is ... for index in given) else len(given)):
            first, last = written[i] if written else (None, None)
            ends = ((first if a is None else a, last if b is None else b) for a, b in spans[i])
            spans[i] = [span for span in ends if None not in span]
        return spans

    def _read(
        self, spans: list[list[Span]], fields: list[Dim | Attr], finish: Callable[[Columns], Any]
    ) -> Any:
        names = [str(field.name) for field in fields]

        def wrap(shape: list[int], columns: list[Any], tiles: int, size: int) -> Any:
            self.stats = Stats(tiles, size)
            found = OrderedDict()
            for name, field, column in zip(names, fields, columns, strict=True):
                found[name] = _values.from_column(column, field.dtype, tuple(shape))
            return finish(found)

        if self._batch_size is None:
            return wrap(*self._array.read((spans, names, self._cond), self._job))
        batches = self._array.batches((spans, names, self._cond), self._batch_size, self._job)

        def iterate() -> Iterator[Any]:
            while (cells := batches.next(self._job)) is not None:
                yield wrap(*cells)

        return iterate()


def _to_series(values: NDArray[Any]) -> Any:
    """Missing values as pandas has them for each type."""
    import pandas as pd

    if not isinstance(values, np.ma.MaskedArray):
        return values
    data, mask = np.ma.getdata(values), np.ma.getmaskarray(values)
    if data.dtype.kind in "OM":
        data[mask] = None
        return data
    if data.dtype.kind == "f":
        return pd.arrays.FloatingArray(data.astype(np.promote_types(data.dtype, "f4")), mask)
    return (pd.arrays.BooleanArray if data.dtype.kind == "b" else pd.arrays.IntegerArray)(
        data, mask
    )
