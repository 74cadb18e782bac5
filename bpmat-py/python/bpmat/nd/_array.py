"""Compressed arrays, and their fields."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from bpmat import _bpmat
from bpmat._bpmat import Expr, Job, Location
from bpmat._dask.reading import ONE_THREAD, from_blocks
from bpmat._options import StorageOptions, StrPath, locate
from bpmat._versions import Versioned
from bpmat.nd import _storage, _values
from bpmat.nd._lazy import Info, LazyArray, LazyExpr, to_expr


class Sizes(NamedTuple):
    """The bytes of an array as NumPy has it, those that it takes, and their ratio."""

    nbytes: int
    cbytes: int
    cratio: float


class NDArray(LazyArray, Versioned):
    """One version of a compressed array, in memory or on disk. Only its assignments move it on."""

    def __init__(self, array: _bpmat.NdArray, is_writable: bool = True) -> None:
        self._array, self._is_writable, self._lock = array, is_writable, threading.Lock()

    @property
    def _expr(self) -> Expr:
        return self._array.expr()

    @property
    def _snapshot(self) -> _bpmat.Snapshot:
        if self.urlpath is None:
            raise ValueError("an array in memory has no versions")
        return self._array.snapshot

    def _job(self) -> Job:
        return _storage.job()

    @property
    def urlpath(self) -> str | None:
        return self._array.path

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of its tiles."""
        return tuple(self._array.tile)

    @property
    def cbytes(self) -> int:
        """The bytes that this version takes."""
        return self._array.stored_bytes

    @property
    def cratio(self) -> float:
        """How many times smaller it is than a NumPy array."""
        return self.nbytes / self.cbytes

    @property
    def schunk(self) -> Sizes:
        """Its sizes, where Blosc2 has them."""
        return Sizes(self.nbytes, self.cbytes, self.cratio)

    @property
    def fields(self) -> Mapping[str, "NDField"]:
        return {name: NDField(self, name) for name in self.dtype.names or ()}

    @property
    def info(self) -> Info:
        return Info.of(
            type="NDArray",
            urlpath=self.urlpath,
            shape=self.shape,
            chunks=self.chunks,
            dtype=self.dtype,
            nbytes=self.nbytes,
            cbytes=self.cbytes,
            cratio=f"{self.cratio:.2f}",
        )

    def _field(self, name: str) -> "NDField":
        return NDField(self, name)

    def __setitem__(self, key: Any, values: Any) -> None:
        """Sets a slice or a field, or one value where a condition holds, as one commit."""
        if isinstance(key, str) and key in (self.dtype.names or ()):
            self._field(key)[...] = values
        else:
            self._assign(self, "", key, values)

    def _assign(self, target: LazyArray, field: str, key: Any, values: Any) -> None:
        is_lazy = isinstance(values, LazyArray)
        values = values.astype(target.dtype) if is_lazy else _values.as_numpy(values, target.dtype)
        expr = Expr.records([(field, to_expr(values))]) if field else to_expr(values)
        with self._changing():
            if (condition := target._condition(key)) is not None:
                self._array = self._array.assign_where(condition, expr, self._job())
            else:
                indices = key if isinstance(key, tuple) else (key,)
                self._array = self._array.assign(indices, expr, self._job())

    def to_dask(self, chunks: Any = "auto") -> Any:
        """This version as a Dask array, whose blocks by default take whole tiles."""
        return from_blocks(NDArray(self._array, False), _read_block, chunks, self.chunks)

    def consolidate(self) -> None:
        """Rewrites it as one fragment, which is quicker to read after many assignments."""
        with self._changing():
            self._array = self._array.consolidate(self._job())

    def _changing(self) -> threading.Lock:
        if not self._is_writable:
            raise PermissionError(f"{self.urlpath} is not open for writing: open it with mode 'a'")
        return self._lock

    def __reduce__(self) -> tuple[Any, ...]:
        """On disk, it is its path and version. In memory, it is its values."""
        if self.urlpath is None:
            return _in_memory, (self[...], self.chunks)
        return _on_disk, (
            self._snapshot.location,
            self.version,
            self._snapshot.store_id,
            self._is_writable,
        )

    def __repr__(self) -> str:
        return f"<NDArray of {self.dtype} {self.shape} at {self.urlpath or 'memory'}>"


def _read_block(array: LazyArray, key: tuple[slice | int, ...]) -> Any:
    return _values.read(array._expr, key, ONE_THREAD)


def _in_memory(values: Any, chunks: tuple[int, ...]) -> NDArray:
    return LazyExpr(to_expr(values)).compute(chunks=chunks)


def _on_disk(location: Location, version: int, store_id: int, is_writable: bool) -> NDArray:
    array = _bpmat.NdArray.of(_bpmat.Snapshot(location, version))
    if array.snapshot.store_id != store_id:
        raise _bpmat.FormatError(f"{location.path}: it no longer holds the array that was pickled")
    return NDArray(array, is_writable)


class NDField(LazyArray):
    """One field of a structured array. A condition in its brackets can name the others."""

    def __init__(self, array: NDArray, name: str) -> None:
        self.ndarr, self.field = array, name

    @property
    def _expr(self) -> Expr:
        return self._records().field(self.field)

    def _records(self) -> Expr:
        return self.ndarr._expr

    def __setitem__(self, key: Any, values: Any) -> None:
        self.ndarr._assign(self, self.field, key, values)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """See `NDArray.to_dask`."""
        frozen = NDField(NDArray(self.ndarr._array, False), self.field)
        return from_blocks(frozen, _read_block, chunks, self.ndarr.chunks)

    def __repr__(self) -> str:
        return f"<NDField {self.field!r} of {self.ndarr!r}>"


def open(
    urlpath: StrPath,
    mode: str = "r",
    *,
    version: int | str | None = None,
    storage_options: StorageOptions = None,
) -> NDArray | LazyExpr:
    """Opens a dense array or a saved expression. In mode "a", an array can be assigned to."""
    if mode not in ("r", "a"):
        raise ValueError(f"the mode must be 'r' or 'a', not {mode!r}")
    location = locate(urlpath, storage_options)
    snapshot = _bpmat.Snapshot(location, version)
    if version is None and snapshot.kind == "expression":
        return LazyExpr(Expr.open(location))
    return NDArray(_bpmat.NdArray.of(snapshot), mode == "a")
