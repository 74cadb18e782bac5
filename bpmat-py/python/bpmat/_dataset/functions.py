"""Opening, converting and concatenating."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

from bpmat import _bpmat
from bpmat._dataset import sources as _sources
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.origin import InFile
from bpmat._dataset.sources import Cells, Layers, Parts
from bpmat._matrix import DirMatrix
from bpmat._options import Resources, StrPath, make_job

Format: TypeAlias = Literal["bpmat", "h5ad", "bpcells"]


def open(
    path: StrPath,
    version: int | str | None = None,
    *,
    cells: Cells | None = None,
    group: str | None = None,
    threads: int | None = None,
) -> Any:
    """Opens a dataset or an h5ad file as a `Dataset`, a BPCells directory, or an array.

    `version` is a number or a tag. With `cells`, a BPCells directory opens as a `Dataset` too.
    `group` is where the AnnData is in an HDF5 file, such as "mod/rna" in a MuData file.
    """
    path = os.path.expanduser(path)
    match _bpmat.Snapshot.kind_at(path):
        case "array":
            from bpmat import arrays

            return arrays.open(path, version=version, threads=threads)
        case str() if group is None:
            return Dataset._of(_bpmat.Stored(path, version), threads)
    if version is not None and os.path.exists(path):
        raise ValueError(f"{path}: only a bpmat dataset or array has versions")
    if os.path.isdir(path) and cells is None and group is None:
        return DirMatrix(path, threads)
    return Dataset(InFile(os.path.realpath(path), cells, group, InFile.stamp_of(path)), (), threads)


def convert(
    source: Any,
    dest: StrPath,
    *,
    format: Format | None = None,
    overwrite: bool = False,
    compression: Literal["gzip"] | None = None,
    layer: str | None = None,
    exclude: Parts = (),
    cells: Cells | None = None,
    group: str | None = None,
    **resources: Unpack[Resources],
) -> Any:
    """Streams a path, an AnnData, a dataset or a view into `dest`, and opens the result.

    format
        By default, what the suffix of `dest` says, or else "bpmat". "bpcells" is `X` and its names.
    overwrite
        Replace an earlier output of that format. Nothing else is ever replaced, nor an input.
    compression
        For an h5ad file.
    layer
        The layer, or "raw", that is to take the place of `X`.
    exclude
        Parts to leave out, such as "uns/log". Nothing is left out otherwise.
    cells
        Where a BPCells directory or a bare matrix has its cells, going in or coming out. Seurat
        expects "cols".
    group
        Where the AnnData is in an HDF5 file, such as "mod/rna" in a MuData file.
    threads, memory, tmp_dir
        By default one thread per core, and 1 GiB for a change of order, spilling beside `dest`.
    """
    # From one BPCells directory to another, it doesn't matter where the cells are.
    is_bare = format == "bpcells" or (format is None and os.fspath(dest).endswith(".bpcells"))
    data = _sources.source(source, cells or ("rows" if is_bare else None), group)
    data = data if layer is None else data.using_layer(layer)
    data = data.without(_sources.listed(exclude), True)
    return _write(data, dest, (format, overwrite, compression, cells), resources)


def concat(
    sources: Iterable[Any] | Mapping[str, Any],
    dest: StrPath,
    *,
    axis: Literal["obs", "var", 0, 1] = "obs",
    join: Literal["outer", "inner"] = "outer",
    on: str | None = None,
    label: str | None = "sample",
    keys: Sequence[object] | None = None,
    index_unique: str | None = None,
    layer: Layers = None,
    exclude: Parts = (),
    force: bool = False,
    format: Format | None = None,
    overwrite: bool = False,
    compression: Literal["gzip"] | None = None,
    cells: Cells | None = None,
    group: str | None = None,
    **resources: Unpack[Resources],
) -> Any:
    """Streams the cells, or the genes, of each source in turn into `dest`, and opens the result.

    join
        "outer" keeps the genes and the annotations that only some sources have. "inner" doesn't.
    on
        The column of `var` that tells which genes are the same. By default, their names do.
    label, keys
        The column that names each cell's sample, and those names. By default they are the parts of
        the paths that tell them apart. A source that has the column keeps its own values.
    index_unique
        Add this and the sample's key to the name of each cell.
    layer
        The layer that is to take the place of `X`: one for all the sources, or one for each.
    force
        Join sources that share almost no genes, or mix counts with normalised values, all the same.

    The rest are as for `convert`.
    """
    if axis not in ("obs", "var", 0, 1):
        raise ValueError(f'the axis must be "obs" or "var", not {axis!r}')
    samples = _sources.samples(sources, keys, layer, exclude, cells, group)
    options = (join, on, label, label is None, index_unique, force)
    data = _bpmat.Dataset.concat(samples, axis in ("var", 1), options, make_job(**resources))
    return _write(data, dest, (format, overwrite, compression, cells), resources)


def _write(
    data: _bpmat.Dataset,
    dest: StrPath,
    options: tuple[str | None, bool, str | None, str | None],
    resources: Resources,
) -> Any:
    path, threads = os.path.expanduser(dest), resources.get("threads")
    written = data.write(path, options, make_job(**resources))
    if isinstance(written, _bpmat.Stored):
        return Dataset._of(written, threads)
    return open(path, threads=threads)
