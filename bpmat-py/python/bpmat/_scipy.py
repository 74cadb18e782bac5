"""To and from SciPy's sparse matrices, without copying."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from bpmat._bpmat import Job, Matrix

Compressed: TypeAlias = "scipy.sparse.csr_matrix[Any] | scipy.sparse.csc_matrix[Any]"


def _template(kind: type[Compressed]) -> Compressed:
    matrix = kind((1, 1))
    matrix.has_canonical_format = True
    return matrix


_TEMPLATES = {"row": _template(scipy.sparse.csr_matrix), "col": _template(scipy.sparse.csc_matrix)}


def wrap(
    order: str,
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    shape: tuple[int, int],
) -> Compressed:
    """A SciPy matrix of arrays that are known to be canonical.

    The constructor's checks take longer than reading a cell does, so this restores the object's
    state as unpickling would.
    """
    template = _TEMPLATES[order]
    matrix = object.__new__(type(template))
    vars(matrix).update(vars(template), data=data, indices=indices, indptr=indptr, _shape=shape)
    return matrix


def read(matrix: Matrix, job: Job) -> Compressed:
    return wrap(matrix.order, *matrix.read(slice(None), slice(None), job))


def borrow(matrix: Any, keep_zeros: bool = False) -> Matrix:
    """A view of a SciPy matrix or array. Formats other than CSR are taken as CSC."""
    if not scipy.sparse.issparse(matrix):
        raise TypeError(f"expected a SciPy sparse matrix, not {type(matrix).__name__}")
    source: Any = matrix
    if source.ndim != 2:
        raise ValueError(f"expected a matrix, not an array of shape {source.shape}")
    order, source = ("row", source) if source.format == "csr" else ("col", source.tocsc())
    indptr, indices, data = map(native, (source.indptr, source.indices, source.data))
    return Matrix.from_compressed(source.shape, order, indptr, indices, data, keep_zeros)


def native(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous, in the machine's byte order, and of a type that the library has."""
    if array.dtype.kind == "f" and array.itemsize > 8:
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float64)
        changed = array[(narrow != array) & ~np.isnan(array)]
        if changed.size:
            raise ValueError(f"float64 cannot hold the value {changed[0]!s} exactly")
        return narrow
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
