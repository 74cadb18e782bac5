"""Opening, converting and concatenating."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

from bpmat import _bpmat
from bpmat._dask import datasets as _on_dask
from bpmat._dataset import sources as _sources
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.origin import InFile
from bpmat._dataset.sources import Cells, Layers, Parts, Reading
from bpmat._matrix import DirMatrix
from bpmat._options import Resources, StorageOptions, StrPath, locate, make_job

Format: TypeAlias = Literal["bpmat", "h5ad", "zarr", "bpcells", "10x-h5", "mtx", "loom"]


def open(
    path: StrPath,
    version: int | str | None = None,
    *,
    cells: Cells | None = None,
    group: str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Opens an array, a saved expression, a BPCells directory, or any other format as a `Dataset`.

    `version` is a number or a tag. With `cells`, a BPCells directory opens as a `Dataset` too.
    `cells`, `group` and `storage_options` are as for `convert`.
    """
    location = locate(path, storage_options)
    match snapshot := _bpmat.Snapshot.find(location, version):
        case _bpmat.Snapshot(kind="array"):
            from bpmat import arrays

            return arrays.Array._of(snapshot, "r", threads)
        case _bpmat.Snapshot(kind="expression"):
            from bpmat import nd

            return nd.open(path, storage_options=storage_options)
        case _bpmat.Snapshot() if group is None:
            return Dataset._of(_bpmat.Stored(snapshot), threads)
    is_bare = _bpmat.Dataset.format_at(location, group) == "bpcells"
    if version is not None:
        raise ValueError(f"{location.path}: only a bpmat dataset or array has versions")
    if is_bare and cells is None and group is None:
        return DirMatrix(path, threads, storage_options=storage_options)
    return Dataset(InFile.at(location, Reading(cells, group)), (), threads)


def convert(
    source: Any,
    dest: StrPath,
    *,
    format: Format | None = None,
    overwrite: bool = False,
    lossy: bool = False,
    compression: Literal["gzip", "none"] | None = None,
    zarr_version: Literal[2, 3] | None = None,
    layer: str | None = None,
    exclude: Parts = (),
    cells: Cells | None = None,
    group: str | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
    **resources: Unpack[Resources],
) -> Any:
    """Streams a path, an AnnData, a dataset or a view into `dest`, and opens the result.

    format
        By default, what the suffix of `dest` says, or else "bpmat". "bpcells" is `X` and its names.
    overwrite
        Replace an earlier output of that format. Nothing else is ever replaced, nor an input.
    lossy
        Leave out the parts that the format has no place for. Otherwise they are an error.
    compression
        For h5ad, whose default is "none", and for 10x-h5, mtx and loom, whose default is "gzip".
    zarr_version
        For a Zarr store. The default is 3.
    layer
        The layer, or "raw", that is to take the place of `X`.
    exclude
        Parts to leave out, such as "uns/log". Nothing is left out otherwise.
    cells
        Where the cells are in a table, a bare matrix or a BPCells matrix, going in or coming out.
        Seurat expects "cols".
    group
        Where to read in an HDF5 file or a Zarr store: a modality such as "mod/rna", a genome, or
        the group of a BPCells matrix.
    storage_options
        For every URL among the arguments: keys, an endpoint, `anon` or `cache_dir`.
    client
        A Dask client, whose workers pack the matrices. `dest` must be a dataset that all reach. A
        Dask array, or an AnnData that has some, is stored so by any scheduler.
    threads, memory, tmp_dir
        By default one thread per core, and 1 GiB of working memory, spilling beside `dest`.
    """
    options = (format, overwrite, lossy, compression, zarr_version, cells)
    location = locate(dest, storage_options)
    to = _bpmat.Destination(location, options, make_job(**resources))
    # From a bare matrix to a BPCells directory, it doesn't matter where the cells are.
    is_bare = to.format == "bpcells"
    source, reading = _sources.located(source, storage_options), Reading(cells, group, is_bare)

    def chosen(data: _bpmat.Dataset) -> _bpmat.Dataset:
        data = data if layer is None else data.using_layer(layer)
        return data.without(_sources.listed(exclude), True)

    if client is None and not _on_dask.has_blocks(source):
        return _result(
            chosen(_sources.opened([source], reading, to.job)[0]).write(to), location, resources
        )
    # Workers slice what they open themselves. Text would be parsed by each.
    if isinstance(source, _bpmat.Location):
        source = _sliceable(source, reading)
    stored = _on_dask.convert(client, source, reading, chosen, layer, to, resources)
    return _result(stored, location, resources)


def _sliceable(location: _bpmat.Location, reading: Reading) -> Dataset | _bpmat.Location:
    match _bpmat.Dataset.format_at(location, reading.group):
        case "mtx" | "table":
            return location
        case "bpmat" if reading.group is None:
            return Dataset._of(_bpmat.Stored(_bpmat.Snapshot(location, None)), None)
    return Dataset(InFile.at(location, reading))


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
    lossy: bool = False,
    compression: Literal["gzip", "none"] | None = None,
    zarr_version: Literal[2, 3] | None = None,
    cells: Cells | None = None,
    group: str | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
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
    options = (format, overwrite, lossy, compression, zarr_version, cells)
    location = locate(dest, storage_options)
    to = _bpmat.Destination(location, options, make_job(**resources))
    samples = _sources.samples(
        sources, keys, layer, exclude, Reading(cells, group), storage_options
    )
    joining, along_genes = (join, on, label, label is None, index_unique, force), axis in ("var", 1)
    if client is None:
        data = _bpmat.Dataset.concat(
            _sources.open_samples(samples, to.job), along_genes, joining, to.job
        )
        return _result(data.write(to), location, resources)
    if along_genes:
        raise ValueError('a client joins only cells, with axis="obs"')
    return _result(_on_dask.concat(client, samples, to, joining, resources), location, resources)


def _result(
    written: _bpmat.Stored | _bpmat.Directory | None,
    location: _bpmat.Location,
    resources: Resources,
) -> Any:
    threads = resources.get("threads")
    if isinstance(written, _bpmat.Stored):
        return Dataset._of(written, threads)
    if isinstance(written, _bpmat.Directory):
        return DirMatrix._of(written, False, threads)
    # Opening text would parse all that was just written.
    is_text = _bpmat.Dataset.format_at(location, None) == "mtx"
    return Dataset(InFile.at(location, Reading(None, None)), (), threads, lazily=is_text)
