"""Matrices that are read as they are sliced, and those in BPCells' format."""

import os
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, NoReturn, Self, Unpack

import numpy as np
from numpy.typing import DTypeLike

from bpmat import _index, _scipy
from bpmat._analysis.algebra import Algebra
from bpmat._bpmat import Directory, FormatError, Job, Lazy, Location, Matrix
from bpmat._cached import cached_property
from bpmat._dask.reading import ONE_THREAD, from_blocks
from bpmat._options import Resources, StorageOptions, StrPath, locate, make_job

#: The vectors in a block of a Dask array. As cells they take about 160 MB.
BLOCK = 10_000


class WriteOptions(Resources, total=False):
    """The keyword arguments of every `DirMatrix.from_*` function."""

    overwrite: bool
    order: Literal["row", "col"] | None
    dtype: DTypeLike | None
    storage_options: StorageOptions


class Sliceable(Algebra):
    """A packed matrix, read as it is sliced."""

    _matrix: Matrix
    #: The axis that has the cells, if that is known.
    _cells: Literal["rows", "cols"] | None = None

    @property
    def _layout(self) -> Matrix:
        """What has its shape, order and names."""
        return self._matrix

    @property
    def _lazy(self) -> Lazy:
        return Lazy(self._matrix)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._layout.shape

    @property
    def ndim(self) -> int:
        """Always 2."""
        return 2

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return np.dtype(self._matrix.dtype)

    @property
    def order(self) -> Literal["row", "col"]:
        """Which axis is quick to slice: "row" gives CSR slices, and "col" CSC."""
        return self._layout.order

    @cached_property
    def row_names(self) -> list[str] | None:
        """The names of the rows, if they have any. They are read on first use."""
        return self._layout.names(0)

    @cached_property
    def col_names(self) -> list[str] | None:
        """The names of the columns, if they have any. They are read on first use."""
        return self._layout.names(1)

    @property
    def threads(self) -> int:
        """Threads for reading. None or 0 sets one per core; more can hide a disk's seeks."""
        return self._job.threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._job = Job(threads or 0)
        self._threads = threads

    @abstractmethod
    def transpose(self) -> Self: ...

    @property
    def T(self) -> Self:
        """The transpose, as a view that costs nothing."""
        return self.transpose()

    def __copy__(self) -> Self:
        return self.T.T

    def __getitem__(self, key: _index.Index | tuple[_index.Index, ...]) -> _scipy.Compressed:
        """Reads `[rows, cols]` as a SciPy CSR or CSC matrix, as stored, with sorted indices.

        Each index is an int, a slice, positions, a boolean mask or names. Two lists select their
        cross product.
        """
        found: _scipy.Compressed = self._read(self._checked(key), self._job)
        return found

    def _read(self, key: Any, job: Job) -> Any:
        return _scipy.wrap(self.order, *self._matrix.read(*_index.split(key), job))

    def to_dask(self, chunks: int = BLOCK) -> Any:
        """A Dask array of SciPy matrices, each of so many rows or, if it is col-major, columns."""
        return from_blocks(self, _read_block, (chunks, -1) if self.order == "row" else (-1, chunks))

    def __array__(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise TypeError("to make a dense array, slice first: matrix[:, :].toarray()")

    def verify(self) -> None:
        """Reads everything, and raises `FormatError` unless it is well formed."""
        self._matrix.verify(self._job)


def _read_block(matrix: Sliceable, key: tuple[slice | int, ...]) -> Any:
    return matrix._read(key, ONE_THREAD)


class _Packed(Sliceable):
    """What `DirMatrix` and `MemMatrix` share."""

    def _attach(self, directory: Directory, transposed: bool, threads: int | None) -> Self:
        self._directory, self._transposed = directory, transposed
        self._matrix = directory.matrix.transpose() if transposed else directory.matrix
        self.threads = threads
        return self

    @classmethod
    def _of(cls, directory: Directory, transposed: bool, threads: int | None) -> Self:
        return object.__new__(cls)._attach(directory, transposed, threads)

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return self._directory.nnz

    @property
    def nbytes(self) -> int:
        """The size of the packed matrix, with its names."""
        return self._directory.nbytes

    def transpose(self) -> Self:
        """The transpose, as a view that costs nothing."""
        return self._of(self._directory, not self._transposed, self._threads)

    def _describe(self, place: str) -> str:
        return (
            f"<{self.shape[0]}x{self.shape[1]} {self.order}-major sparse array stored in {place}>"
        )


class DirMatrix(_Packed):
    """A BPCells matrix directory, read as it is sliced.

    The `from_*` functions write one. They store uint32 if every value is a whole number that fits,
    else float32 or float64, whichever first holds every value exactly. A
    failed write leaves what was there. All take these keyword arguments:

    overwrite
        Replace an earlier matrix. Nothing else is ever replaced, nor one of the inputs.
    order
        "row" or "col", the axis that will be quick to slice. By default, as in the first input.
    dtype
        The type to store. A value that it can't hold exactly is a `ValueError`.
    threads
        For the write, and for the matrix returned. By default, one per core.
    memory, tmp_dir
        Working memory, in bytes or as "4GB", and where the rest spills when the order changes. By
        default, 1 GiB and beside the output.
    storage_options
        For a URL: keys, an endpoint, `anon` or `cache_dir`.
    """

    def __init__(
        self, dir: StrPath, threads: int | None = None, *, storage_options: StorageOptions = None
    ) -> None:
        self._attach(Directory(locate(dir, storage_options)), False, threads)

    @property
    def dir(self) -> str:
        """The absolute path of the directory, or its URL."""
        return self._directory.path

    @classmethod
    def from_scipy_sparse(
        cls,
        scipy_mat: Any,
        dir: StrPath,
        *,
        row_names: Iterable[str] | None = None,
        col_names: Iterable[str] | None = None,
        **options: Unpack[WriteOptions],
    ) -> Self:
        """Writes a SciPy matrix: row-major if it is CSR, and col-major otherwise."""
        matrix = _scipy.borrow(scipy_mat)
        for axis, names in enumerate((row_names, col_names)):
            if names is not None:
                matrix = matrix.with_names(axis, list(names))
        return cls._write([matrix], 0, dir, **options)

    @classmethod
    def from_h5ad(
        cls, h5ad_path: StrPath, out_dir: StrPath, group: str = "X", **options: Unpack[WriteOptions]
    ) -> Self:
        """Streams "X", "raw/X" or "layers/NAME" out of an h5ad file, with cell and gene names."""
        matrix = Matrix.from_h5ad(os.path.expanduser(h5ad_path), group)
        return cls._write([matrix], 0, out_dir, **options)

    @classmethod
    def from_hstack(
        cls, mats: Iterable[Any], out_dir: StrPath, **options: Unpack[WriteOptions]
    ) -> Self:
        """Writes bpmat or SciPy matrices side by side. Their row names, if any, must agree."""
        return cls._write([_unwrap(matrix) for matrix in mats], 1, out_dir, **options)

    @classmethod
    def from_vstack(
        cls, mats: Iterable[Any], out_dir: StrPath, **options: Unpack[WriteOptions]
    ) -> Self:
        """Writes bpmat or SciPy matrices one below another. Column names, if any, must agree."""
        return cls._write([_unwrap(matrix) for matrix in mats], 0, out_dir, **options)

    @classmethod
    def from_matrix(cls, mat: Any, out_dir: StrPath, **options: Unpack[WriteOptions]) -> Self:
        """Writes a matrix anew: a transposed view, say, or with `order` changed."""
        return cls._write([_unwrap(mat)], 0, out_dir, **options)

    @classmethod
    def _write(
        cls,
        parts: list[Matrix],
        axis: int,
        path: StrPath,
        *,
        overwrite: bool = False,
        order: str | None = None,
        dtype: DTypeLike | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        tmp_dir: StrPath | None = None,
        storage_options: StorageOptions = None,
    ) -> Self:
        job = make_job(threads, memory, tmp_dir)
        matrix = Matrix.stack([part.with_order(order) if order else part for part in parts], axis)
        dtype_name = None if dtype is None else np.dtype(dtype).name
        directory = matrix.write(locate(path, storage_options), overwrite, dtype_name, job)
        return cls._of(directory, False, threads)

    def __repr__(self) -> str:
        return self._describe(f"\n\t{self.dir}")

    def __getstate__(self) -> tuple[Location, int, bool, int | None]:
        return (
            self._directory.location,
            self._directory.fingerprint(),
            self._transposed,
            self._threads,
        )

    def __setstate__(self, state: tuple[Location, int, bool, int | None]) -> None:
        location, fingerprint, transposed, threads = state
        directory = Directory(location)
        if directory.fingerprint() != fingerprint:
            raise FormatError(f"{location.path}: it no longer holds the matrix that was pickled")
        self._attach(directory, transposed, threads)


class MemMatrix(_Packed):
    """A BPCells matrix directory, loaded into memory and still packed."""

    def __init__(
        self, dir: StrPath, threads: int | None = None, *, storage_options: StorageOptions = None
    ) -> None:
        directory = Directory(locate(dir, storage_options))
        self._attach(directory.load(Job(threads or 0)), False, threads)

    def __repr__(self) -> str:
        return self._describe("memory")

    def __getstate__(self) -> tuple[str, dict[str, bytes], bool, int | None]:
        return self._directory.path, self._directory.files(), self._transposed, self._threads

    def __setstate__(self, state: tuple[str, dict[str, bytes], bool, int | None]) -> None:
        path, files, transposed, threads = state
        self._attach(Directory.from_files(path, files), transposed, threads)


def _unwrap(matrix: Any) -> Matrix:
    return matrix._matrix if isinstance(matrix, Sliceable) else _scipy.borrow(matrix)


# Pickles and tracebacks should name the public place.
DirMatrix.__module__ = MemMatrix.__module__ = "bpmat"
