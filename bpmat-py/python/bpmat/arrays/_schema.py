"""What an array is made of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from bpmat import _bpmat
from bpmat.arrays._filters import Filter, from_codec, to_codec
from bpmat.arrays._values import from_scalar, normalise, to_scalar

_ORDERS = {"row-major": "row", "C": "row", "col-major": "col", "F": "col"}


@dataclass(repr=False)
class Dim:
    """An axis: integers or datetimes or, in a sparse array, floats or strings too.

    `domain` gives the least and the greatest coordinate; strings have none. `tile` is the length of
    a space tile, which the schema chooses if it is `None`.
    """

    name: str | None = None
    domain: Any = None
    tile: Any = None
    filters: Sequence[Filter] | None = None
    dtype: Any = np.uint64
    var: bool | None = None

    def __post_init__(self) -> None:
        self.dtype = normalise(self.dtype)
        self.var = self.dtype.kind in "SU"
        self.domain = ("", "") if self.var else self.domain and tuple(self.domain)

    @property
    def size(self) -> int:
        """The number of coordinates of an integer or datetime dimension."""
        if self.dtype.kind not in "iuM":
            raise TypeError(f"dimension {self.name!r} holds {self.dtype}, and so has no size")
        low, high = (int(to_scalar(end, self.dtype)) for end in self.domain)
        return high - low + 1

    def __repr__(self) -> str:
        var = ", var=True" if self.var else ""
        place = f"domain={self.domain!r}, tile={self.tile!r}"
        return f"Dim(name={self.name!r}, {place}, dtype='{self.dtype}'{var}{_extras(self)})"


@dataclass(repr=False)
class Attr:
    """A value that each cell has: a number, a bool, a datetime, or a string of any length.

    `fill` is what a dense array's unwritten cells hold. Without `filters`, a codec is chosen.
    """

    name: str = ""
    dtype: Any = np.float64
    fill: Any = None
    var: bool | None = None
    nullable: bool = False
    filters: Sequence[Filter] | None = None

    def __post_init__(self) -> None:
        self.dtype = normalise(self.dtype)
        if self.var and self.dtype.kind not in "SU":
            raise ValueError(f"attribute {self.name!r}: only strings and bytes can vary in length")
        self.var = self.dtype.kind in "SU"

    def __repr__(self) -> str:
        flags = f"var={self.var}, nullable={self.nullable}"
        return f"Attr(name={self.name!r}, dtype='{self.dtype}', {flags}{_extras(self)})"


def _extras(field: Dim | Attr) -> str:
    given = {name: getattr(field, name, None) for name in ("fill", "filters")}
    return "".join(f", {name}={value!r}" for name, value in given.items() if value is not None)


_Field = TypeVar("_Field", Dim, Attr)


def _find(fields: Sequence[_Field], key: int | str, what: str) -> _Field:
    if not isinstance(key, str):
        return fields[key]
    for field in fields:
        if field.name == key:
            return field
    raise KeyError(f"there is no {what} {key!r}")


@dataclass(init=False, repr=False)
class Domain:
    """The dimensions of an array."""

    dims: tuple[Dim, ...]

    def __init__(self, *dims: Dim | Sequence[Dim]) -> None:
        flat = [dim for item in dims for dim in ([item] if isinstance(item, Dim) else item)]
        self.dims = tuple(replace(d, name=d.name or f"__dim_{i}") for i, d in enumerate(flat))

    def __iter__(self) -> Iterator[Dim]:
        return iter(self.dims)

    def dim(self, key: int | str) -> Dim:
        """A dimension, by position or name."""
        return _find(self.dims, key, "dimension")

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dim.size for dim in self)

    def __repr__(self) -> str:
        return f"Domain({', '.join(map(repr, self))})"


@dataclass(repr=False)
class ArraySchema:
    """Dimensions, attributes and layout. Making one checks it, and chooses what is left open."""

    domain: Domain
    attrs: Sequence[Attr] = ()
    cell_order: str = "row-major"
    tile_order: str = "row-major"
    capacity: int | None = None
    allows_duplicates: bool = False
    sparse: bool = False

    def __post_init__(self) -> None:
        self._load(_bpmat.Array.complete(self._parts()))

    def _parts(self) -> tuple[Any, ...]:
        for order in (self.tile_order, self.cell_order):
            if order not in _ORDERS:
                raise ValueError(f"an order must be 'row-major' or 'col-major', not {order!r}")
        dims = [
            (
                dim.name,
                dim.dtype.name,
                None
                if dim.var
                else dim.domain and tuple(to_scalar(e, dim.dtype) for e in dim.domain),
                to_scalar(dim.tile, dim.dtype),
                to_codec(dim.filters),
            )
            for dim in self.domain
        ]
        attrs = [
            (a.name, a.dtype.name, a.nullable, to_scalar(a.fill, a.dtype), to_codec(a.filters))
            for a in self.attrs
        ]
        orders = _ORDERS[self.tile_order], _ORDERS[self.cell_order]
        return dims, attrs, self.sparse, self.allows_duplicates, self.capacity or None, *orders

    def _load(self, parts: tuple[Any, ...]) -> Self:
        dims, attrs, self.sparse, self.allows_duplicates, self.capacity, *orders = parts
        self.tile_order, self.cell_order = (f"{order}-major" for order in orders)
        self.domain = Domain([_load_dim(*dim) for dim in dims])
        self.attrs = [
            Attr(name, kind, from_scalar(fill, np.dtype(kind)), None, nullable, from_codec(codec))
            for name, kind, nullable, fill, codec in attrs
        ]
        return self

    def attr(self, key: int | str) -> Attr:
        """An attribute, by position or name."""
        return _find(self.attrs, key, "attribute")

    @property
    def ndim(self) -> int:
        return self.domain.ndim

    @property
    def nattr(self) -> int:
        return len(self.attrs)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.domain.shape

    def __repr__(self) -> str:
        settings = ["cell_order", "tile_order", "capacity", "sparse"]
        settings += ["allows_duplicates"] * self.sparse
        lines = [
            "domain=Domain(*[",
            *(f"  {dim!r}," for dim in self.domain),
            "]),",
            "attrs=[",
            *(f"  {attr!r}," for attr in self.attrs),
            "],",
            *(f"{name}={getattr(self, name)!r}," for name in settings),
        ]
        return "ArraySchema(\n" + "".join(f"  {line}\n" for line in lines) + ")"


def _load_dim(name: str, kind: str, domain: Any, tile: Any, codec: Any) -> Dim:
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        domain, tile = tuple(map(float, domain)), tile and float(tile)
    if dtype.kind == "M":
        domain = [from_scalar(end, dtype) for end in domain]
        tile = tile and np.int64(tile).view(dtype.str.replace("M", "m"))
    return Dim(name, domain, tile, from_codec(codec), dtype)
