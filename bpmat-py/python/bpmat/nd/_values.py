"""NumPy's types and arrays, as the fields that the extension module takes and gives."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bpmat._bpmat import Expr, Job


def to_fields(dtype: DTypeLike) -> list[tuple[str, str]]:
    """Plain numbers are one field whose name is empty."""
    given = np.dtype(dtype)
    fields = [(name, given[name]) for name in given.names] if given.names else [("", given)]
    if any(one.kind not in "biuf" or one.itemsize > 8 for _, one in fields):
        raise TypeError(f"an array holds bools, integers or floats, or fields of them, not {given}")
    return [(name, one.name) for name, one in fields]


@lru_cache(256)
def from_fields(*fields: tuple[str, str]) -> np.dtype[Any]:
    return np.dtype(fields[0][1] if len(fields) == 1 and not fields[0][0] else list(fields))


def as_numpy(given: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        raise TypeError("an array can't have masked values: fill them first")
    return np.asarray(given, dtype)


def columns(values: NDArray[Any], fields: list[tuple[str, str]]) -> list[NDArray[Any]]:
    """A flat array of each field. What is one already is not copied."""
    parts = ((values[name] if name else values, dtype) for name, dtype in fields)
    return [np.ascontiguousarray(part, dtype).ravel() for part, dtype in parts]


def borrow(values: NDArray[Any]) -> Expr:
    fields = to_fields(values.dtype)
    pairs = zip(fields, columns(values, fields), strict=True)
    return Expr.records([(name, Expr.borrow(flat, values.shape)) for (name, _), flat in pairs])


def read(expr: Expr, key: tuple[Any, ...], job: Job) -> NDArray[Any]:
    shape, words, _, _ = expr.read(key, job)
    dtype = from_fields(*expr.fields())
    return np.frombuffer(words, dtype, math.prod(shape)).reshape(shape)
