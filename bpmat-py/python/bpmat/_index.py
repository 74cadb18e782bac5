"""What can stand between the brackets, as the few forms that the extension module takes."""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Index: TypeAlias = SupportsIndex | str | slice | EllipsisType | Sequence[str] | ArrayLike
Selection: TypeAlias = slice | NDArray[np.int64] | NDArray[np.uint8] | list[str]

_ALL = slice(None)
# Any position this large is out of range, and any bound is clipped.
_HUGE = 2**63 - 1


def split(key: Index | tuple[Index, ...]) -> tuple[Selection, Selection]:
    """The rows and the columns that `matrix[key]` asks for."""
    indices: Sequence[Any] = key if isinstance(key, tuple) else (key,)
    if len(indices) > 2:
        indices = [index for index in indices if index is not ...]
    if len(indices) > 2:
        raise IndexError(f"a matrix has 2 axes, but {len(indices)} were indexed")
    rows, cols, *_ = (*indices, _ALL, _ALL)
    return _selection(rows), _selection(cols)


def _selection(index: Any) -> Selection:
    if index is ...:
        return _ALL
    if isinstance(index, slice):
        return slice(_clip(index.start), _clip(index.stop), _clip(index.step))
    if isinstance(index, list | tuple) and index and isinstance(index[0], str):
        return _from_objects(list(index))

    array = np.asarray(index)
    if array.ndim > 1 and array.size != max(array.shape) and array.size > 0:
        raise IndexError(f"an index must have one dimension, not the shape {array.shape}")
    kind, flat = array.dtype.kind, array.ravel()
    if kind == "i" or (kind == "u" and array.itemsize < 8):
        return flat.astype(np.int64, copy=False)
    if kind == "b" and array.ndim > 0:
        return flat.view(np.uint8)
    if kind == "u":
        return np.asarray(np.minimum(flat, _HUGE), np.int64)
    if array.size == 0:
        return np.empty(0, np.int64)
    if kind in "OUT":
        return _from_objects(list(index) if isinstance(index, list) else flat.tolist())
    raise IndexError(f"an index must be integers, a slice, a mask or names, not {array.dtype}")


def _from_objects(items: list[Any]) -> Selection:
    """Names, or what pandas' nullable types and very large integers leave as objects."""
    if all(isinstance(item, str) for item in items):
        return items
    if all(isinstance(item, bool | np.bool_) for item in items):
        return np.array(items, np.uint8)
    if all(isinstance(item, int | np.integer) for item in items):
        return np.array([_clip(item) for item in items], np.int64)
    kinds = ", ".join(sorted({type(item).__name__ for item in items}))
    raise IndexError(f"an index must be all integers, all bools or all names, but it has {kinds}")


def _clip(number: SupportsIndex | None) -> int | None:
    return None if number is None else max(-_HUGE, min(operator.index(number), _HUGE))
