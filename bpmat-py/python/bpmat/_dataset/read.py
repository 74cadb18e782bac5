"""The parts of a dataset as NumPy's, pandas' and SciPy's objects."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bpmat import _scipy
from bpmat._bpmat import FormatError, Job, Part

INDEX = "_index"
MATRICES = ("csr", "csc", "dense")


def value(part: Part, job: Job) -> Any:
    """Any part, in memory, as anndata would have it."""
    match part.kind:
        case "null":
            return None
        case "array":
            return _array(part, job)
        case "dense":
            return part.matrix.read_dense(job)
        case "csr" | "csc":
            return _scipy.read(part.matrix.with_order("row" if part.kind == "csr" else "col"), job)
        case "map":
            return {name: value(member, job) for name, member in part.members()}
        case "records":
            return _records({name: value(field, job) for name, field in part.members()})
        case "frame":
            columns = [(name, column) for name, column in part.members() if name != INDEX]
            return frame(index(part, job), columns, job)
    raise FormatError(f"a part of the dataset is {part}")


def index(frame: Part, job: Job) -> "pd.Index[Any]":
    names = value(dict(frame.members())[INDEX], job)
    found: pd.Index[Any] = pd.Index(names, name=frame.index_name)
    return found


def frame(index: "pd.Index[Any]", columns: Iterable[tuple[str, Part]], job: Job) -> pd.DataFrame:
    values = {name: value(column, job) for name, column in columns}
    # pandas infers its type for text from the values, and there may be none.
    text: Any = pd.Series([""]).dtype
    for name, column in values.items():
        if isinstance(column, np.ndarray) and column.dtype == object and text != column.dtype:
            values[name] = pd.array(column, dtype=text)
    return pd.DataFrame(values or None, index=index, copy=False)


def _array(part: Part, job: Job) -> Any:
    column, shape = part.read(job)
    values = labelled(flat(column, part.dtype, math.prod(shape)), categorical_dtype(part, job))
    return values if len(shape) == 1 else values.reshape(shape) if shape else values.item()


def flat(column: tuple[NDArray[Any], NDArray[np.uint8] | None], dtype: str, count: int) -> Any:
    """A column of the library's as an array, which is pandas' own if it has `NA`."""
    values, validity = column
    if dtype in ("str", "string"):
        if validity is not None:
            values[validity == 0] = np.nan
        return values if dtype == "str" else pd.array(values, dtype="string")
    values = values.view(dtype)[:count]
    return values if validity is None else _nullable(values, validity == 0)


def categorical_dtype(part: Part, job: Job) -> pd.CategoricalDtype | None:
    found = part.categories()
    return found and pd.CategoricalDtype(pd.Index(_array(found[0], job)), found[1])


def labelled(values: Any, kind: pd.CategoricalDtype | None) -> Any:
    """Codes as their categories, if they are codes."""
    return values if kind is None else pd.Categorical.from_codes(values, dtype=kind, validate=False)


def _nullable(values: NDArray[Any], missing: NDArray[np.bool_]) -> Any:
    match values.dtype.kind:
        case "b":
            return pd.arrays.BooleanArray(values, missing)
        case "f":
            return pd.arrays.FloatingArray(
                values.astype(np.promote_types(values.dtype, "f4")), missing
            )
    return pd.arrays.IntegerArray(values, missing)


def _records(fields: dict[str, NDArray[Any]]) -> NDArray[Any]:
    dtype = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    records = np.empty(min(map(len, fields.values()), default=0), dtype)
    for name, field in fields.items():
        records[name] = field
    return records
