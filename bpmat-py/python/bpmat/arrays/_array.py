"""An open array."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np

from bpmat import _bpmat
from bpmat._bpmat import FormatError, Job, Location
from bpmat._options import StorageOptions, StrPath, locate
from bpmat._versions import Vacuumed, Versioned
from bpmat.arrays import _indexing, _values
from bpmat.arrays._query import Indexer, Query
from bpmat.arrays._schema import ArraySchema


class Array(Versioned):
    """One version of an array: the newest, or that with the number or tag `version`.

    In mode "w", each assignment is a durable commit, and moves this handle to the new version.
    Nothing else does, but `reopen`.
    """

    def __init__(
        self,
        uri: StrPath,
        mode: str = "r",
        *,
        version: int | str | None = None,
        threads: int | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        if mode not in ("r", "w"):
            raise ValueError(f"the mode must be 'r' or 'w', not {mode!r}")
        if mode == "w" and version is not None:
            raise ValueError("writes go on top of the newest version, so mode 'w' takes no version")
        self._attach(_bpmat.Snapshot(locate(uri, storage_options), version), mode, threads)

    def _attach(self, snapshot: _bpmat.Snapshot, mode: str, threads: int | None) -> Self:
        self._array = _bpmat.Array.of(snapshot)
        self.schema = object.__new__(ArraySchema)._load(self._array.schema())
        self.mode, self.threads, self.isopen = mode, threads, True
        return self

    @classmethod
    def _of(cls, snapshot: _bpmat.Snapshot, mode: str, threads: int | None) -> Self:
        return object.__new__(cls)._attach(snapshot, mode, threads)

    @staticmethod
    def create(
        uri: StrPath,
        schema: ArraySchema,
        overwrite: bool = False,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        """Creates an empty array. `overwrite` makes it a new version of one already there."""
        _bpmat.Array.create(locate(uri, storage_options), schema._parts(), overwrite)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends writing. All writes are durable already."""
        self.isopen = False

    def reopen(self) -> None:
        """Moves to the newest version."""
        self._attach(_bpmat.Snapshot(self._snapshot.location, None), self.mode, self.threads)

    @property
    def uri(self) -> str:
        return self._snapshot.path

    @property
    def _snapshot(self) -> _bpmat.Snapshot:
        return self._array.snapshot

    @property
    def shape(self) -> tuple[int, ...]:
        return self.schema.shape

    @property
    def ndim(self) -> int:
        return self.schema.ndim

    @property
    def meta(self) -> "Metadata":
        """Strings, bytes, numbers and tuples of them, by name, versioned with the cells."""
        return Metadata(self)

    @property
    def fragments(self) -> list[tuple[int, int]]:
        """The cells and the bytes of each fragment, the oldest first."""
        return self._array.fragments()

    def nonempty_domain(self) -> tuple[tuple[Any, Any], ...] | None:
        """The least and the greatest coordinate written along each dimension."""
        if (ends := self._array.nonempty_domain()) is None:
            return None
        return tuple(
            (_values.from_scalar(low, dim.dtype), _values.from_scalar(high, dim.dtype))
            for (low, high), dim in zip(ends, self.schema.domain, strict=True)
        )

    def query(
        self,
        attrs: Sequence[str] | None = None,
        *,
        cond: str | None = None,
        dims: Sequence[str] | bool | None = None,
        coords: bool | None = None,
        return_incomplete: bool = False,
        batch_size: int | None = None,
    ) -> Query:
        """Reads only some attributes, with or without coordinates.

        With `cond`, such as "a > 5 and b in ['x', 'y']", a sparse array gives only the cells that
        meet it, and a dense one has fill values in the others.

        With `batch_size`, or `return_incomplete` for a million, indexing gives an iterator over
        results of about that many cells.
        """
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"batch_size cannot be {batch_size}")
        batch_size = batch_size or (1 << 20 if return_incomplete else None)
        dims = coords if dims is None else dims
        return Query(self._array, self.schema, self._job(), attrs, dims, batch_size, cond)

    def __getitem__(self, key: Any) -> Any:
        return self.query()[key]

    @property
    def multi_index(self) -> Indexer:
        """Takes points, inclusive slices, pairs, and lists of them, for each dimension."""
        return self.query().multi_index

    @property
    def df(self) -> Indexer:
        """As `multi_index`, but gives a pandas frame with a row for each cell."""
        return self.query().df

    def to_dask(self, attr: str | None = None, chunks: Any = "auto") -> Any:
        """A dense array of numbers, or one attribute, as Dask's. Positions count from zero."""
        from bpmat.nd._array import NDArray

        whole = NDArray(_bpmat.NdArray.of(self._snapshot), False)
        names = whole.dtype.names or ()
        name = names[0] if attr is None and len(names) == 1 else attr
        return (whole.fields[name] if name else whole).to_dask(chunks)

    def __setitem__(self, key: Any, values: Any) -> None:
        """Writes a box of a dense array, or a sparse array's cells at lists of coordinates.

        `values` maps each attribute's name to its values. A single attribute needs no mapping.
        """
        schema, names = self.schema, [attr.name for attr in self.schema.attrs]
        if not isinstance(values, Mapping):
            values = {} if values is None else {names[0] if len(names) == 1 else None: values}
        if set(values) != set(names):
            raise ValueError(f"expected a dict with values for just the attributes {names}")
        spans, shapes, columns = self._cells(key) if schema.sparse else self._box(key)
        columns += [
            _values.to_column(a.name, values[a.name], a.dtype, shapes) for a in schema.attrs
        ]
        if math.prod(shapes[0]):
            self._commit(lambda array: array.write(spans, columns, self._job()))

    def _cells(self, key: Any) -> tuple[None, list[tuple[int, ...]], list[_values.Column]]:
        given = key if isinstance(key, tuple) else (key,)
        if len(given) != self.ndim or any(isinstance(index, slice) for index in given):
            raise IndexError(f"expected coordinates for each of {self.ndim} dimensions")
        shapes = [next((np.shape(index) for index in given if not _indexing.is_point(index)), (1,))]
        pairs = zip(self.schema.domain, given, strict=True)
        return None, shapes, [_values.to_column(str(d.name), x, d.dtype, shapes) for d, x in pairs]

    def _box(self, key: Any) -> tuple[list[Any], list[tuple[int, ...]], list[_values.Column]]:
        spans, shape, squeezed = [], [], []
        for index, dim in zip(_indexing.expand(key, self.ndim), self.schema.domain, strict=True):
            first, last = (_values.to_scalar(end, dim.dtype) for end in dim.domain)
            found = _indexing.numpy_style(index, dim, sparse=False, clip=False)
            if len(found) > 1:
                raise IndexError("a write must be to one box, without steps or lists")
            low, high = found[0] if found else (None, None)
            spans.append((first if low is None else low, last if high is None else high))
            shape.append(max(spans[-1][1] - spans[-1][0] + 1, 0) if found else 0)
            squeezed += [] if _indexing.is_point(index) else shape[-1:]
        return spans, [tuple(squeezed), tuple(shape), (math.prod(shape),)], []

    def _job(self) -> Job:
        return Job(self.threads or 0)

    def _commit(self, change: Callable[[_bpmat.Array], _bpmat.Array]) -> None:
        if self.mode != "w" or not self.isopen:
            raise PermissionError(f"{self.uri} is not open for writing: open it with mode 'w'")
        self._advance(change(self._array))

    def _advance(self, committed: _bpmat.Array) -> None:
        # Threads that share the handle may finish out of order.
        if committed.snapshot.version > self.version:
            self._array = committed

    def consolidate(self) -> None:
        """Rewrites all fragments as one, as a new version, and moves to it."""
        self._advance(self._array.consolidate(self._job()))

    def __repr__(self) -> str:
        kind = "sparse" if self.schema.sparse else "dense"
        return f"<{self.ndim}-d {kind} array at {self.uri}, version {self.version}>"

    def __getstate__(self) -> tuple[Location, int, int, str, int | None]:
        return (
            self._snapshot.location,
            self._snapshot.store_id,
            self.version,
            self.mode,
            self.threads,
        )

    def __setstate__(self, state: tuple[Location, int, int, str, int | None]) -> None:
        location, store_id, version, mode, threads = state
        self._attach(_bpmat.Snapshot(location, version), mode, threads)
        if self._snapshot.store_id != store_id:
            raise FormatError(f"{self.uri}: it no longer holds the array that was pickled")


class Metadata(MutableMapping[str, Any]):
    """Each change, and each `update`, is one commit."""

    def __init__(self, array: Array) -> None:
        self._owner = array

    def __getitem__(self, key: str) -> Any:
        return self._owner._array.metadata()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner._array.metadata())

    def __len__(self) -> int:
        return len(self._owner._array.metadata())

    def keys(self) -> Any:
        return list(self)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        self[key]
        self._set({key: None})

    def update(self, *args: Any, **kwargs: Any) -> None:
        self._set({key: _plain(value) for key, value in dict(*args, **kwargs).items()})

    def _set(self, items: dict[str, Any]) -> None:
        self._owner._commit(lambda array: array.set_metadata(items, self._owner._job()))

    def __repr__(self) -> str:
        return repr(self._owner._array.metadata())


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, np.datetime64 | np.timedelta64):
        raise TypeError(f"metadata must be numbers, strings, bytes or tuples, not {value!r}")
    if isinstance(value, tuple | list | np.ndarray):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def open(
    uri: StrPath,
    mode: str = "r",
    *,
    version: int | str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> Array:
    """Opens an array: see `Array`."""
    return Array(uri, mode, version=version, threads=threads, storage_options=storage_options)


def consolidate(
    uri: StrPath, *, threads: int | None = None, storage_options: StorageOptions = None
) -> None:
    """Rewrites an array's fragments as one. Older versions keep theirs until they are vacuumed."""
    Array(uri, threads=threads, storage_options=storage_options).consolidate()


def vacuum(
    uri: StrPath, older_than: timedelta | None = None, *, storage_options: StorageOptions = None
) -> Vacuumed:
    """Frees untagged versions superseded over 7 days, or `older_than`, ago, and stray files."""
    return Array(uri, storage_options=storage_options).vacuum(older_than)
