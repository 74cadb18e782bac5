"""What a saved state says of a loader's data and settings, and the check of it on loading."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bpmat._analysis.lazy import LazyMatrix
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.matrix import DatasetMatrix
from bpmat._dataset.origin import InStore
from bpmat._matrix import _Packed


def digest(*items: Any) -> str:
    found = hashlib.blake2b(digest_size=8)
    for item in items:
        found.update(item.data if isinstance(item, np.ndarray) else repr(item).encode())
    return found.hexdigest()


def describe(source: Any) -> dict[str, Any]:
    """Paths are left out, so that data can move between a run and its resumption."""
    found: dict[str, Any] = {"shape": list(source.shape)}
    if isinstance(source, DatasetMatrix):
        place = "/".join(source._address) + ".T" * source._transposed
        return {**describe(source._owner), **found, "matrix": place}
    if isinstance(source, LazyMatrix):
        # A call's source is among its operands too.
        recipe: Any = source._recipe[2 * (source._recipe[0] == "call") :]
        parts: Any = (describe(one) if hasattr(type(one), "nnz") else one for one in recipe)
        return {**found, "recipe": digest(*(np.ravel(x) if np.ndim(x) else x for x in parts))}
    if isinstance(source, _Packed):
        return {**found, "content": f"{source._directory.fingerprint():016x}"}
    if not isinstance(source, Dataset):
        return {**found, "content": digest(source.indices, source.indptr, source.data)}
    if isinstance(origin := source._origin, InStore):
        found |= {"store": f"{origin.store_id:032x}", "version": origin.version}
    else:
        # Other programs' files have no identity, so their size and their first cells stand for one.
        first = source[:16]
        values = [] if first.X is None else [first.X[:, :].data]
        found["content"] = digest(origin.stamp[0], first.obs_names.tolist(), *values)
    return {**found, "view": digest(*(part for step in source._steps for part in step or [None]))}


def check(saved: Any, own: Mapping[str, Any]) -> None:
    """Raises `ValueError` unless a state is of the same data, and the same settings."""
    is_state = isinstance(saved, Mapping) and saved.keys() >= {"epoch", "batch", *own}
    if not is_state or not all(
        isinstance(saved[k], int) and saved[k] >= 0 for k in ("epoch", "batch")
    ):
        raise ValueError("this is not the state of a bpmat loader")
    if len(saved["data"]) != len(own["data"]):
        counts = f"{len(saved['data'])} datasets, and this loader has {len(own['data'])}"
        raise ValueError(f"the state is of other data: it has {counts}")
    for theirs, ours in zip(saved["data"], own["data"], strict=True):
        if theirs.get("store") == ours.get("store") and theirs.get("version") != ours.get(
            "version"
        ):
            raise ValueError(
                f"the state is of version {theirs['version']} of the dataset, and this is "
                f"version {ours['version']}; use bpmat.open(path, version={theirs['version']})"
            )
        _compare("data", theirs, ours)
    _compare("settings", saved["settings"], own["settings"])


def _compare(what: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    for key in {**ours, **theirs}:
        if theirs.get(key) != ours.get(key):
            values = f"{theirs.get(key)!r}, and this loader's is {ours.get(key)!r}"
            raise ValueError(f"the state is of other {what}: its {key} is {values}")
