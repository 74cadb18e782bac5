"""The dataset: an AnnData that stays on disk."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack

import pandas as pd

from bpmat import _bpmat, _index
from bpmat._cached import cached_property
from bpmat._dataset import borrow, display, read, sources
from bpmat._dataset.matrix import DatasetMatrix, Members, checked_masks
from bpmat._dataset.origin import InFile, InStore
from bpmat._matrix import BLOCK
from bpmat._options import Resources, StorageOptions, make_job
from bpmat._versions import Versioned

if TYPE_CHECKING:
    from anndata import AnnData

# Some cells and genes, or None for `raw`.
_Step = tuple[_index.Selection, _index.Selection] | None


class Fragment(NamedTuple):
    """One of the files that a version is made of."""

    cells: int
    bytes: int
    is_index: bool


class Dataset(Versioned):
    """Cells by genes, with all that an AnnData holds. Nothing is read until it is asked for.

    `bpmat.open`, `bpmat.convert` and `bpmat.concat` give one, and `dataset[cells, genes]` a view.
    Frames and `uns` are copies: `update` saves changes to them.
    """

    def __init__(
        self,
        origin: InStore | InFile,
        steps: tuple[_Step, ...] = (),
        threads: int | None = None,
        *,
        opened: tuple[_bpmat.Stored | None, _bpmat.Dataset] | None = None,
        lazily: bool = False,
    ) -> None:
        self._origin, self._steps = origin, steps
        self.threads = threads
        if not lazily:
            vars(self)["_opened"] = opened or self._opened

    @cached_property
    def _opened(self) -> tuple[_bpmat.Stored | None, _bpmat.Dataset]:
        whole = self._origin.open(self._job())
        stored, data = (whole, whole.data) if isinstance(whole, _bpmat.Stored) else (None, whole)
        for step in self._steps:
            data = data.select(*step) if step else data.raw() or data
        return stored, data

    @property
    def _stored(self) -> _bpmat.Stored | None:
        return self._opened[0]

    @property
    def _data(self) -> _bpmat.Dataset:
        return self._opened[1]

    @classmethod
    def _of(cls, stored: _bpmat.Stored, threads: int | None, in_memory: bool = False) -> Self:
        at = stored.snapshot
        origin = InStore(at.location, at.version, at.store_id, in_memory)
        return cls(origin, (), threads, opened=(stored, stored.data))

    def _view(self, data: _bpmat.Dataset, *steps: _Step) -> Self:
        opened = (self._stored, data)
        return type(self)(self._origin, (*self._steps, *steps), self._threads, opened=opened)

    def _frozen(self) -> Self:
        """A copy that later commits don't move. It keeps any names that have been read."""
        copy = self._view(self._data)
        vars(copy).update({k: v for k, v in vars(self).items() if k in ("obs_names", "var_names")})
        return copy

    __copy__ = _frozen

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(getattr(type(self), name, None), cached_property):
            raise AttributeError(f"{name} can't be assigned; `update` saves new annotations")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._origin, self._steps, self._threads)

    @property
    def threads(self) -> int:
        """Threads for reading and writing. None or 0 sets one per core."""
        return self._job().threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._own_job, self._threads = make_job(threads), threads
        for name in ("X", "rna"):
            vars(self).pop(name, None)

    def _job(self) -> _bpmat.Job:
        return self._own_job

    @property
    def path(self) -> str:
        """The absolute path, or the URL, that it was opened at."""
        return self._origin.location.path

    @property
    def is_view(self) -> bool:
        """Whether it is a selection from a dataset, or its `raw`."""
        return bool(self._steps)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and genes."""
        return self._data.shape

    @property
    def n_obs(self) -> int:
        """The number of cells."""
        return self.shape[0]

    @property
    def n_vars(self) -> int:
        """The number of genes."""
        return self.shape[1]

    def __len__(self) -> int:
        return self.n_obs

    def _top(self, name: str) -> _bpmat.Part | None:
        return dict(self._data.root.members()).get(name)

    @cached_property
    def X(self) -> DatasetMatrix | None:
        """The main matrix, if there is one. Slicing it gives SciPy CSR."""
        return self._top("X") and DatasetMatrix(self, ("X",))

    @property
    def raw(self) -> Self | None:
        """The raw matrix and its genes, as a view of the same cells."""
        raw = self._data.raw()
        return None if raw is None else self._view(raw, None)

    @cached_property
    def rna(self) -> Self:
        """A view without the features that `feature_types` says are not RNA, such as antibodies."""
        genes = self._data.rna_positions()
        return self if len(genes) == self.n_vars else self[:, genes]

    @cached_property
    def obs_names(self) -> pd.Index[Any]:
        """The names of the cells."""
        return read.index(self._data.get(["obs"]), self._job())

    @cached_property
    def var_names(self) -> pd.Index[Any]:
        """The names of the genes."""
        return read.index(self._data.get(["var"]), self._job())

    @cached_property
    def obs(self) -> pd.DataFrame:
        """The annotations of the cells. `read_obs` reads only some."""
        return self.read_obs()

    @cached_property
    def var(self) -> pd.DataFrame:
        """The annotations of the genes."""
        return self._frame("var", None, self.var_names)

    def read_obs(
        self, columns: str | Iterable[str] | None = None, index: bool = True
    ) -> pd.DataFrame:
        """Reads some columns of `obs`. Without `index`, positions stand for the cells' names."""
        return self._frame("obs", columns, self.obs_names if index else pd.RangeIndex(self.n_obs))

    def _frame(
        self, name: str, columns: str | Iterable[str] | None, index: pd.Index[Any]
    ) -> pd.DataFrame:
        if columns is None:
            columns = [own for own, _ in self._data.get([name]).members() if own != read.INDEX]
        parts = [(column, self._data.get([name, column])) for column in sources.listed(columns)]
        return read.frame(index.view(), parts, self._job())

    @cached_property
    def uns(self) -> dict[str, Any]:
        """The unstructured annotations."""
        part = self._top("uns")
        return {} if part is None else dict(read.value(part, self._job()))

    @property
    def layers(self) -> Mapping[str, DatasetMatrix]:
        """More matrices of cells by genes."""
        return Members(self, "layers")

    @property
    def obsm(self) -> Mapping[str, Any]:
        """Arrays, frames and matrices with a row for each cell."""
        return Members(self, "obsm")

    @property
    def varm(self) -> Mapping[str, Any]:
        """Arrays, frames and matrices with a row for each gene."""
        return Members(self, "varm")

    @property
    def obsp(self) -> Mapping[str, DatasetMatrix]:
        """Graphs of the cells."""
        return Members(self, "obsp")

    @property
    def varp(self) -> Mapping[str, DatasetMatrix]:
        """Graphs of the genes."""
        return Members(self, "varp")

    def __getitem__(self, key: _index.Index | tuple[_index.Index, ...]) -> Self:
        """A lazy view of `[cells, genes]`, each an int, a slice, positions, a mask or names."""
        key = checked_masks(key, (lambda: self.obs_names, lambda: self.var_names))
        # Copied, so that a pickle doesn't follow later changes to a mask.
        cells, genes = (s if isinstance(s, slice) else s.copy() for s in _index.split(key))
        return self._view(self._data.select(cells, genes), (cells, genes))

    def to_anndata(
        self, exclude: sources.Parts = (), *, lazy: bool = False, chunks: int = BLOCK
    ) -> AnnData:
        """Reads it into memory, but for the parts in `exclude`, such as "layers/scaled".

        If it is `lazy`, `X`, the layers and `raw.X` stay where they are, as Dask arrays with blocks
        of `chunks` cells.
        """
        from anndata import AnnData

        data = self._data.without(sources.listed(exclude), True)
        data.check()

        def value(part: _bpmat.Part, *address: str) -> Any:
            match address:
                case () | ("layers",) | ("raw",) if lazy:
                    return {name: value(own, *address, name) for name, own in part.members()}
                case ("X",) | ("layers", _) | ("raw", "X"):
                    return DatasetMatrix(self, address).to_dask(chunks)
            return read.value(part, self._job())

        return AnnData(**value(data.root))

    @property
    def _store(self) -> _bpmat.Stored:
        if self._stored is None:
            raise ValueError(f"{self.path}: only a bpmat dataset has versions; convert it first")
        return self._stored

    @property
    def _whole(self) -> _bpmat.Stored:
        if self.is_view:
            raise ValueError("this is a view; use the dataset that it came from, or convert it")
        return self._store

    @property
    def _snapshot(self) -> _bpmat.Snapshot:
        return self._store.snapshot

    @property
    def fragments(self) -> list[Fragment]:
        """The files of this version, the oldest first."""
        return [Fragment(*fragment) for fragment in self._store.fragments()]

    @property
    def nbytes(self) -> int:
        """The size of those files."""
        return sum(fragment.bytes for fragment in self.fragments)

    @property
    def indexed(self) -> list[str]:
        """The matrices that have a gene index."""
        return self._store.indexed()

    def load(self) -> Self:
        """A copy in memory, still packed, which reads without touching the disk."""
        return self._of(self._whole.load(self._job()), self._threads, in_memory=True)

    def _resources(self, resources: Resources) -> _bpmat.Job:
        given: Resources = {"threads": self._threads, **resources}
        return make_job(**given)

    def _move_to(self, stored: _bpmat.Stored) -> None:
        in_memory = isinstance(self._origin, InStore) and self._origin.in_memory
        self.__dict__ = vars(self._of(stored, self._threads, in_memory))

    def append(
        self,
        source: Any,
        key: str | None = None,
        *,
        join: Literal["outer", "inner"] = "outer",
        on: str | None = None,
        label: str | None = None,
        index_unique: str | None = None,
        layer: str | None = None,
        exclude: sources.Parts = (),
        force: bool = False,
        cells: sources.Cells | None = None,
        group: str | None = None,
        storage_options: StorageOptions = None,
        **resources: Unpack[Resources],
    ) -> None:
        """Joins a sample as `bpmat.concat` would, commits that, and moves to the new version.

        A `key` that is there already is refused. `on`, `label` and `index_unique` default to those
        of the last join.
        """
        home = self._whole.snapshot.location
        job = self._resources({"tmp_dir": None if home.is_remote else home.path, **resources})
        reading = sources.Reading(cells, group)
        given = sources.samples([source], [key], layer, exclude, reading, storage_options)
        samples = sources.open_samples(given, job)
        options = (join, on, label, False, index_unique, force)
        self._move_to(self._whole.append(samples, options, job))

    def update(
        self,
        *,
        obs: pd.DataFrame | None = None,
        var: pd.DataFrame | None = None,
        obsm: Mapping[str, Any] | None = None,
        varm: Mapping[str, Any] | None = None,
        obsp: Mapping[str, Any] | None = None,
        varp: Mapping[str, Any] | None = None,
        layers: Mapping[str, Any] | None = None,
        uns: Mapping[str, Any] | None = None,
        remove: sources.Parts = (),
        **resources: Unpack[Resources],
    ) -> None:
        """Adds or replaces columns and entries, commits that, and moves to the new version.

        `X` is not rewritten. A frame's index must be the dataset's, or that of its `rna`, whose
        results fit too. `remove` names parts to take away, such as "obs/doublet".
        """
        frames = {"obs": obs, "var": var, "layers": layers, "uns": uns}
        given = {**frames, "obsm": obsm, "varm": varm, "obsp": obsp, "varp": varp}
        changes = borrow.part({name: value for name, value in given.items() if value is not None})
        job = self._resources(resources)
        self._move_to(self._whole.update(changes, sources.listed(remove), job))

    def build_gene_index(self, layer: str | None = None, **resources: Unpack[Resources]) -> None:
        """Adds a copy of `X`, a layer or "raw" that is stored by gene, as a new version.

        Reads of a few genes then use it by themselves, and appends keep it whole.
        """
        self._move_to(self._whole.build_gene_index(layer, self._resources(resources)))

    def consolidate(self, **resources: Unpack[Resources]) -> None:
        """Rewrites all fragments as one, as a new version. Older versions keep theirs."""
        self._move_to(self._whole.consolidate(self._resources(resources)))

    def _title(self) -> str:
        version = f", version {self.version}" if self._stored else ""
        kind = "View" if self.is_view else "Dataset"
        return f"{kind} of {self.n_obs} cells x {self.n_vars} genes in {self.path}{version}"

    def __repr__(self) -> str:
        return display.text(self._title(), self._data.root)

    def _repr_html_(self) -> str:
        return display.html(self._title(), self._data.root)


Dataset.__module__ = "bpmat"
