"""NumPy's, pandas', SciPy's and anndata's objects as parts of a dataset. Numbers are not copied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from bpmat import _scipy
from bpmat._bpmat import Matrix, Part
from bpmat._dask.shipping import is_dask
from bpmat._dataset.read import INDEX
from bpmat._matrix import Sliceable

_GROUPS = ("layers", "obsm", "varm", "obsp", "varp", "uns")
# One deeper than the library allows, so that it reports a dictionary that holds itself.
_MAX_DEPTH = 65


def anndata(data: Any, stand_ins: Mapping[tuple[str, ...], Matrix] | None = None) -> Part:
    """The tree of an AnnData, with other matrices at some addresses."""
    if data.isbacked:
        raise ValueError("this AnnData is backed by a file; pass the file's path instead")
    members = {name: getattr(data, name) for name in ("X", "obs", "var", *_GROUPS)}
    # From anndata 0.13 on, X is also the layer that has no name.
    members["layers"] = {name: layer for name, layer in data.layers.items() if name is not None}
    if data.raw is not None:
        raw = {"X": data.raw.X, "var": data.raw.var, "varm": data.raw.varm}
        members["raw"] = {name: member for name, member in raw.items() if member is not None}
    for (*groups, name), matrix in (stand_ins or {}).items():
        (members[groups[0]] if groups else members)[name] = matrix
    return part(members)


def part(value: Any, address: tuple[str, ...] = ()) -> Part:
    """The part that is to stand at `address`. What has no such form is marked as unsupported."""
    try:
        return _part(value, address)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        return Part.unsupported(str(error))


def _part(value: Any, address: tuple[str, ...]) -> Part:
    place = address[1:] if address[:1] == ("raw",) else address
    is_counts = place == ("X",) or (place[:1] == ("layers",) and len(place) == 2)
    if value is None or len(address) > _MAX_DEPTH:
        return Part.null()
    if isinstance(value, Part):
        return value
    if isinstance(value, Sliceable | Matrix):
        return Part.from_matrix(value if isinstance(value, Matrix) else value._matrix, False)
    if is_dask(value):
        if is_counts:
            raise TypeError("it is a Dask array, which only bpmat.convert takes, to a dataset")
        value = value.compute()
    if scipy.sparse.issparse(value):
        return Part.from_matrix(_scipy.borrow(value, keep_zeros=not is_counts), False)
    if is_counts or (place[:1] in (("obsp",), ("varp",)) and len(place) == 2):
        return Part.from_matrix(dense(_as_array(value)), True)
    if isinstance(value, pd.DataFrame):
        return _frame(value, address)
    if isinstance(value, Mapping):
        return _group("map", list(value.items()), address)
    if isinstance(value, pd.Series):
        raise TypeError("it is a Series, whose index would be lost; use to_frame() or to_numpy()")
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _column(value)
    array = _as_array(value)
    if array.dtype.names and array.ndim == 1:
        return _group("records", [(name, array[name]) for name in array.dtype.names], address)
    return _array(array, None)


def _as_array(value: Any) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise TypeError("it is a masked array")
    if not isinstance(value, np.ndarray | np.generic | list | tuple | str | int | float):
        raise TypeError(f"it is of the type {type(value).__name__}")
    array = np.asarray(value)
    # NumPy would turn the numbers of a mixed list into text, and drop trailing NULs.
    return np.asarray(value, object) if array.dtype.kind == "U" else array


def _group(
    kind: str, items: list[tuple[Any, Any]], address: tuple[str, ...], index_name: Any = None
) -> Part:
    names = [name for name, _ in items]
    for name in [*names, *([] if index_name is None else [index_name])]:
        if not isinstance(name, str):
            raise TypeError(f"the name {name!r} in it is not a string")
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"the name {repeated!r} is taken more than once in it")
    members = [(name, part(member, (*address, name))) for name, member in items]
    return Part.from_members(kind, members, index_name)


def _frame(frame: pd.DataFrame, address: tuple[str, ...]) -> Part:
    columns = [(name, column.array) for name, column in frame.items()]
    return _group("frame", [(INDEX, frame.index), *columns], address, frame.index.name)


def _column(column: Any) -> Part:
    if isinstance(column, pd.arrays.NumpyExtensionArray) and not hasattr(column.dtype, "storage"):
        column = np.asarray(column)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = _array(pd.Categorical(column).codes, None)
        return Part.from_codes(codes, _column(dtype.categories), bool(dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _array(np.asarray(column), None)
    if dtype.kind == "O" and pd.api.types.infer_dtype(column) in ("boolean", "integer", "floating"):
        return _column(pd.array(np.asarray(column)))
    missing = np.asarray(pd.isna(column))
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return _array(
            column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type()), missing
        )
    if (found := pd.api.types.infer_dtype(np.asarray(column, object)[~missing])) not in (
        "string",
        "bytes",
        "empty",
    ):
        raise TypeError(f"it holds {found} values of the type {dtype}")
    uses_na = getattr(dtype, "na_value", None) is pd.NA
    values = np.where(missing, "", np.asarray(column, object))
    return _array(values, missing if uses_na or missing.any() else None, uses_na)


def _array(array: NDArray[Any], missing: NDArray[np.bool_] | None, uses_na: bool = False) -> Part:
    validity = None if missing is None else ~missing
    if array.dtype.kind in "biuf":
        return Part.from_array((_scipy.native(array).ravel(), validity), array.shape, uses_na)
    if array.dtype.kind not in "OSUT":
        raise TypeError(f"it holds {array.dtype}")
    return Part.from_array((array.ravel().tolist(), validity), array.shape, uses_na)


def dense(array: NDArray[Any]) -> Matrix:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise TypeError(f"it is not a matrix of numbers, but {array.dtype} of shape {array.shape}")
    return Matrix.from_dense((array.shape[0], array.shape[1]), _scipy.native(array).ravel())
