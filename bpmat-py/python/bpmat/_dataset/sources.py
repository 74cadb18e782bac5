"""Whatever can be converted or joined, as a lazy dataset."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import scipy.sparse

from bpmat import _bpmat, _scipy
from bpmat._dataset import borrow
from bpmat._matrix import Sliceable
from bpmat._options import StorageOptions, locate

Cells: TypeAlias = Literal["rows", "cols"]
Parts: TypeAlias = str | Iterable[str]
Layers: TypeAlias = str | Sequence[str | None] | None


def listed(parts: Parts) -> list[str]:
    return [parts] if isinstance(parts, str) else list(parts)


class Reading(NamedTuple):
    """How to open what is not a dataset yet."""

    cells: Cells | None
    group: str | None
    #: Without `cells`, take a bare matrix as it lies.
    as_stored: bool = False


class Sample(NamedTuple):
    """One source of a join, and what to take of it."""

    source: Any
    key: str | None
    layer: str | None
    exclude: list[str]
    reading: Reading
    #: What errors call it.
    name: str


def located(source: Any, storage_options: StorageOptions) -> Any:
    return locate(source, storage_options) if isinstance(source, str | os.PathLike) else source


def is_anndata(given: Any) -> bool:
    return hasattr(given, "obsm") and hasattr(given, "isbacked") and not hasattr(given, "mod")


def opened(given: list[Any], reading: Reading, job: _bpmat.Job) -> list[_bpmat.Dataset]:
    """Files are opened side by side, since text takes long to parse."""
    given = [located(one, None) for one in given]
    paths = {i: one for i, one in enumerate(given) if isinstance(one, _bpmat.Location)}
    found = {i: _in_memory(one, reading) for i, one in enumerate(given) if i not in paths}
    files = _bpmat.Dataset.open_all(list(paths.values()), reading, job)
    found.update(zip(paths, files, strict=True))
    return [found[i] for i in range(len(given))]


def _in_memory(given: Any, reading: Reading) -> _bpmat.Dataset:
    cells = reading.cells or ("rows" if reading.as_stored else None)
    if reading.group is not None:
        raise ValueError("only a file has groups")
    if isinstance(data := getattr(given, "_data", None), _bpmat.Dataset):
        return data
    if isinstance(given, Sliceable):
        return _bpmat.Dataset.from_matrix(given._matrix, cells or given._cells)
    if scipy.sparse.issparse(given):
        return _bpmat.Dataset.from_matrix(_scipy.borrow(given), cells)
    if is_anndata(given):
        return _bpmat.Dataset(borrow.anndata(given))
    kind = type(given).__name__
    raise TypeError(f"expected a path, an AnnData, a dataset or a sparse matrix, not {kind}")


def samples(
    given: Any,
    keys: Sequence[object] | None,
    layer: Layers,
    exclude: Parts,
    reading: Reading,
    storage_options: StorageOptions,
) -> list[Sample]:
    if isinstance(given, str | os.PathLike) or hasattr(given, "shape"):
        raise TypeError("expected a list of sources, or a dictionary of them by key")
    if isinstance(given, Mapping):
        if keys is not None:
            raise TypeError("a dictionary of sources has its own keys")
        keys, given = list(given), given.values()
    sources = [located(source, storage_options) for source in given]
    layers = [layer] * len(sources) if layer is None or isinstance(layer, str) else list(layer)
    names = [None] * len(sources) if keys is None else [None if k is None else str(k) for k in keys]
    for kind, items in (("keys", names), ("layers", layers)):
        if len(items) != len(sources):
            raise ValueError(f"there are {len(items)} {kind} for {len(sources)} sources")
    excluded = listed(exclude)
    return [
        Sample(source, key, own, excluded, reading, f"input {i if key is None else key}")
        for i, (source, key, own) in enumerate(zip(sources, names, layers, strict=True))
    ]


def open_samples(given: list[Sample], job: _bpmat.Job) -> list[tuple[_bpmat.Dataset, str | None]]:
    """Each with its key."""
    found = []
    whole = opened([sample.source for sample in given], given[0].reading, job) if given else []
    for data, sample in zip(whole, given, strict=True):
        try:
            data = data if sample.layer is None else data.using_layer(sample.layer)
        except KeyError as error:
            raise KeyError(f"{sample.name}: {error.args[0]}") from None
        found.append((data.without(sample.exclude, False), sample.key))
    return found
