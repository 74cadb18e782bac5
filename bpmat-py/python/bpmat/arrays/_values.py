"""NumPy's values in the forms that the extension module takes and gives."""

import datetime
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Column = tuple[NDArray[Any] | list[Any], NDArray[np.bool_] | None]


def normalise(dtype: DTypeLike) -> np.dtype[Any]:
    """Strings of any width become `U0` or `S0`, which stand for any length."""
    found = np.dtype("S" if isinstance(dtype, str) and dtype in ("ascii", "blob") else dtype)
    if found.kind in "SUT":
        return np.dtype("S" if found.kind == "S" else "U")
    if found.name == "datetime64":
        raise ValueError("a datetime needs a unit, as in datetime64[ns]")
    return found.newbyteorder("=")


def to_scalar(value: Any, dtype: np.dtype[Any]) -> Any:
    """A coordinate, a tile's length or a fill value. A time becomes a count of the dtype's unit."""
    if dtype.kind == "M" and isinstance(value, np.timedelta64 | datetime.timedelta):
        return int(
            _times(
                np.asarray(np.timedelta64(getattr(value, "asm8", value))),
                np.dtype(dtype.str.replace("M", "m")),
            )
        )
    if dtype.kind == "M" and value is not None:
        return int(_times(np.asarray(value), dtype))
    return value.item() if isinstance(value, np.generic) else value


def from_scalar(value: Any, dtype: np.dtype[Any]) -> Any:
    return np.int64(value).view(dtype) if dtype.kind == "M" and value is not None else value


def _times(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Counts of the unit of `dtype`."""
    if values.dtype.kind in "iu":
        return values
    if values.dtype.kind == "O":
        # NumPy would take pandas' timestamps for Python's, and drop their nanoseconds.
        items = [getattr(item, "asm8", item) for item in values.flat]
        values = np.array(items, object).reshape(values.shape)
    if values.dtype.kind in "OSU" or not values.size:
        values = values.astype(dtype.kind + "8")
    if values.dtype.kind != dtype.kind:
        raise ValueError(f"expected {dtype}, not {values.dtype}")
    converted = values.astype(dtype, copy=False)
    if converted is not values:
        changed = values[(converted.astype(values.dtype) != values) & ~np.isnat(values)]
        if changed.size:
            raise ValueError(f"{dtype} cannot hold the value {changed[0]} exactly")
    return converted.view(np.int64)


def to_column(name: str, given: Any, dtype: np.dtype[Any], shapes: list[tuple[int, ...]]) -> Column:
    """`given` must be one value, or have one of `shapes`. Masked values and `None` are missing."""
    is_text, is_typed = dtype.kind in "SU", hasattr(given, "dtype")
    if is_typed and not isinstance(given.dtype, np.dtype) and hasattr(given, "isna"):
        given = given.to_numpy(object, na_value=None)
    # As objects, rows of datetimes would lose their unit.
    values = np.asarray(given, object if is_text or not (is_typed or dtype.kind == "M") else None)
    missing = np.ma.getmaskarray(given) if np.ma.isMaskedArray(given) else None
    if values.dtype.kind == "O":
        missing = np.equal(values, np.array(None)) | (False if missing is None else missing)
        stand_in = "" if is_text else np.datetime64("NaT") if dtype.kind == "M" else False
        values = np.where(missing, np.array(stand_in, object), values)
        values = values if is_text else _from_objects(values, dtype)
    elif missing is not None:
        values = np.where(missing, np.zeros((), values.dtype), values)

    if values.ndim and values.shape not in shapes:
        raise ValueError(f"{name!r} has the shape {values.shape}, not {shapes[0]}")
    shape = values.shape or shapes[0]
    validity = None if missing is None else np.broadcast_to(~missing, shape).ravel()
    values = _times(values, dtype) if dtype.kind == "M" else values
    flat = np.broadcast_to(values, shape).ravel()
    if is_text:
        return flat.tolist(), validity
    if flat.dtype.kind not in "biuf":
        raise ValueError(f"{name!r} holds {dtype}, not {flat.dtype}")
    return np.ascontiguousarray(flat, flat.dtype.newbyteorder("=")), validity


def _from_objects(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers have no type of their own, so floats take the array's, as in NumPy."""
    inferred = np.array(values.tolist())
    if inferred.dtype.kind != "f" or dtype.kind not in "fiu":
        return inferred
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = inferred.astype(dtype)
        # What overflows is left for the library to refuse.
        return rounded if np.array_equal(np.isinf(rounded), np.isinf(inferred)) else inferred
    # Large integers among floats, or on both sides of 2^63, must not pass through floats.
    limits = np.iinfo(dtype)
    for value in values.flat:
        if not limits.min <= value <= limits.max or value != int(value):
            raise ValueError(f"{dtype} cannot hold the value {value} exactly")
    return values.astype(dtype)


def from_column(
    column: tuple[NDArray[Any], NDArray[np.uint8] | None],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
) -> NDArray[Any]:
    values, validity = column
    if dtype.kind not in "SU":
        values = values.view(dtype)[: math.prod(shape)]
    values = values.reshape(shape)
    return values if validity is None else np.ma.array(values, mask=validity.reshape(shape) == 0)
