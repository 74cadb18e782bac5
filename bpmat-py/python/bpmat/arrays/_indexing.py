"""What can stand between the brackets, as inclusive spans of coordinates."""

import operator
from typing import Any

import numpy as np

from bpmat.arrays._schema import Dim
from bpmat.arrays._values import to_scalar

Span = tuple[Any, Any]


def expand(key: Any, ndim: int) -> list[Any]:
    """One index for each dimension."""
    indices = list(key) if isinstance(key, tuple) else [key]
    dots = next((i for i, index in enumerate(indices) if index is ...), len(indices))
    given = len(indices) - (dots < len(indices))
    if given > ndim:
        raise IndexError(f"the array has {ndim} dimensions, but {given} were indexed")
    indices[dots : dots + 1] = [slice(None)] * (ndim - given)
    return indices


def is_point(index: Any) -> bool:
    return not isinstance(index, slice | list | tuple | range) and np.ndim(index) == 0


def inclusive(index: Any, dim: Dim) -> list[Span]:
    """For `multi_index`: a point, a slice, a pair, or a list of those."""
    items = [index] if isinstance(index, slice | tuple) or is_point(index) else index
    spans = []
    for item in items:
        if isinstance(item, slice) and item.step is not None:
            raise IndexError(f"this range of dimension {dim.name!r} cannot have a step")
        if isinstance(item, bool | np.bool_) or item is None:
            raise IndexError(f"{item} is no coordinate of dimension {dim.name!r}")
        pair = (item.start, item.stop) if isinstance(item, slice) else item
        low, high = pair if isinstance(pair, tuple) else (pair, pair)
        spans.append((to_scalar(low, dim.dtype), to_scalar(high, dim.dtype)))
    return spans


def numpy_style(index: Any, dim: Dim, sparse: bool, clip: bool = True) -> list[Span]:
    """Integers are sliced as in NumPy. Other coordinates have no "one past", and stay inclusive."""
    if dim.dtype.kind not in "iu":
        return inclusive(index, dim)
    low, high = dim.domain

    def wrap(position: Any) -> Any:
        # Only where no coordinate is negative can a negative one count from the end.
        is_relative = isinstance(position, int) and position < 0 <= low
        return position + high + 1 if is_relative else position

    if not isinstance(index, slice):
        return [(wrap(start), wrap(end)) for start, end in inclusive(index, dim)]
    start, stop = (
        None if end is None else max(wrap(operator.index(end)) - low, -1)
        for end in (index.start, index.stop)
    )
    # -1 is now "before the first", which a slice can't say.
    if not clip and any(end is not None and not 0 <= end <= dim.size for end in (start, stop)):
        ends = f"{index.start}:{index.stop}"
        raise IndexError(f"{ends} is not within dimension {dim.name!r}, which is {low} to {high}")
    step = 1 if index.step is None else operator.index(index.step)
    last = high - low
    if step > 0:
        picked = range(max(start or 0, 0), last + 1 if stop is None else min(stop, last + 1), step)
    else:
        picked = range(
            last if start is None else min(start, last), -1 if stop is None else stop, step
        )
    if step == 1:
        return [(low + picked.start, low + picked.stop - 1)] if picked else []
    if sparse:
        raise IndexError("a slice of a sparse array cannot have a step")
    return [(low + position, low + position) for position in picked]
