"""The matrices of a dataset, and the groups that hold them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bpmat import _scipy
from bpmat._bpmat import Lazy, Part
from bpmat._cached import cached_property
from bpmat._dataset import read
from bpmat._matrix import Sliceable

if TYPE_CHECKING:
    from bpmat._dataset.dataset import Dataset


def checked_masks(key: Any, names: tuple[Any, ...]) -> Any:
    """`key`, with pandas' masks as NumPy's. As in pandas, a missing value is false.

    A mask that was made for other cells, or in another order, would pick wrong ones. `names` has a
    function for each axis, which gives its index if it has one.
    """
    indices = list(key) if isinstance(key, tuple) else [key]
    for axis, (index, expected) in enumerate(zip(indices, names, strict=False)):
        if isinstance(index, pd.Series) and pd.api.types.is_bool_dtype(index.dtype):
            if expected and not same_names(index.index, expected()):
                raise ValueError(
                    "the mask's index is not the names along that axis, in their order; "
                    "to go by position, pass mask.to_numpy()"
                )
            indices[axis] = index.to_numpy(bool, na_value=False)
    return tuple(indices)


def same_names(a: pd.Index[Any], b: pd.Index[Any]) -> bool:
    return a.equals(b) or a.astype(object).equals(b.astype(object))


class DatasetMatrix(Sliceable):
    """`X`, a layer or a graph of a dataset, read as it is sliced."""

    def __init__(self, owner: Dataset, address: tuple[str, ...], transposed: bool = False) -> None:
        # A copy, which stays at this version when the dataset moves on.
        self._owner, self._address, self._transposed = owner._frozen(), address, transposed
        matrix = owner._data.get(address).matrix
        self._matrix = matrix.transpose() if transposed else matrix
        self._cells = "cols" if transposed else "rows"
        self.threads = owner._threads
        frozen = self._owner
        obs, var = (lambda: frozen.obs_names), (lambda: frozen.var_names)
        axes = {"obsp": (obs, obs), "varp": (var, var), "obsm": (obs, None), "varm": (var, None)}
        self._names = axes.get(address[0], (obs, var))[:: -1 if transposed else 1]

    @cached_property
    def nnz(self) -> int:
        """The number of stored values. In a view of some genes, they have to be counted."""
        return self._matrix.nnz(self._job)

    def transpose(self) -> Self:
        """The transpose, as a view that costs nothing."""
        flipped = type(self)(self._owner, self._address, not self._transposed)
        flipped.threads = self._threads
        return flipped

    def _checked(self, key: Any) -> Any:
        return checked_masks(key, self._names)

    @property
    def _lazy(self) -> Lazy:
        match self._address:
            case ("X", *layer) | ("layers", *layer):
                lazy = Lazy.of(self._owner._data, layer[0] if layer else None)
                return lazy.transpose() if self._transposed else lazy
        return Lazy(self._matrix)

    def tocsr(self) -> _scipy.Compressed:
        """All of it, in memory."""
        return self[:, :].tocsr()

    def toarray(self) -> NDArray[Any]:
        """All of it, in memory and dense."""
        dense = self._owner._data.get(self._address).matrix.read_dense(self._job)
        return np.transpose(dense) if self._transposed else dense

    def __repr__(self) -> str:
        return f"<{self.shape[0]}x{self.shape[1]} {self.dtype} matrix {'/'.join(self._address)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_threads": self._threads}
        return type(self), (self._owner, self._address, self._transposed), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.threads = state["_threads"]


class Members(Mapping[str, Any]):
    """`layers`, `obsm` and the like. Arrays and frames are read when asked for."""

    def __init__(self, owner: Dataset, name: str) -> None:
        group = dict(owner._data.root.members()).get(name)
        self._owner, self._name = owner._frozen(), name
        self._parts: dict[str, Part] = {} if group is None else dict(group.members())

    def __getitem__(self, key: str) -> Any:
        part = self._parts.get(key) or self._owner._data.get([self._name, str(key)])
        if part.kind in read.MATRICES:
            return DatasetMatrix(self._owner, (self._name, key))
        return read.value(part, self._owner._job())

    def __setitem__(self, key: str, value: Any) -> None:
        raise TypeError(f"to store it, call ds.update({self._name}={{{key!r}: ...}})")

    def __contains__(self, key: object) -> bool:
        return key in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"{self._name} with keys: {', '.join(self._parts)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._owner, self._name)


DatasetMatrix.__module__ = "bpmat"
