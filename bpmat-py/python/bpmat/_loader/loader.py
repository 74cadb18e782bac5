"""The loader."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from bpmat import _bpmat
from bpmat._analysis.lazy import LazyMatrix, owner_of
from bpmat._cached import cached_property
from bpmat._dataset import borrow, sources
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.matrix import DatasetMatrix, same_names
from bpmat._loader import environment, identity
from bpmat._loader.batches import Batch, Output, Wrapper
from bpmat._loader.clock import Clock, Place
from bpmat._matrix import Sliceable
from bpmat._options import StrPath, make_job


class Loader:
    """Batches of cells in a truly random order, decoded ahead on other threads.

    `data` is a dataset, a view, a matrix with cells as rows, or a list of those with the same
    genes. A batch is a dictionary of "X", "obs", and "index", the cells' positions in `data`. Each
    pass that is finished moves on to the next epoch. In a torch `DataLoader`, pass
    `batch_size=None` to that.

    obs
        The columns that come with each batch: a pandas frame or, for torch, a dictionary of tensors
        with categories as codes.
    layer
        The layer, or "raw", to read instead of `X`.
    output, dtype
        SciPy "csr", NumPy "dense", "torch" or "torch_csr", and its type. Floats round.
    drop_last
        Leave out the cells at the end of an epoch that don't fill a batch on every rank.
    weights
        Draw cells with replacement: a number for each, or the name of a column. Floats in that are
        the weights. Any other values are classes, which are drawn equally often.
    block_size
        Keep so many neighbours together in the shuffle, and in a `split`. Batches are less random,
        and a server gets that many times fewer requests.
    rank, world_size
        By default, those of `torch.distributed` if it is running.
    threads, memory, tmp_dir
        By default an equal share of the machine's cores, and 256 MiB for batches that are waiting
        and annotations that have been read. Annotations beyond that spill.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int = 1024,
        shuffle: bool = True,
        seed: int = 0,
        obs: str | Sequence[str] | None = None,
        layer: str | None = None,
        output: Output = "csr",
        drop_last: bool = False,
        weights: ArrayLike | str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        block_size: int = 1,
        dtype: DTypeLike | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        tmp_dir: StrPath | None = None,
    ) -> None:
        given = data if isinstance(data, list | tuple) else [data]
        self._sources = [_kept(one, "csr" not in output) for one in given]
        size, seed = _whole("batch_size", batch_size, 1), _whole("seed", seed, 0)
        self._order = (
            size,
            bool(shuffle),
            seed,
            bool(drop_last),
            _whole("block_size", block_size, 1),
        )
        self._weights, self._layer = self._checked(weights), layer
        self._obs = list(dict.fromkeys(sources.listed(() if obs is None else obs)))
        self._form, self._resources = (output, dtype), (threads, memory, tmp_dir)
        if (rank is None) != (world_size is None):
            raise ValueError("rank and world_size go together")
        self._given = (
            None if rank is None else (_whole("rank", rank, 0), _whole("world_size", world_size, 1))
        )
        self._found: tuple[int, int] | None = None
        #: Each split that led here: its fraction, its seed and its side.
        self._splits: tuple[tuple[float, int, int], ...] = ()
        self._start_at((0, 0))
        # Whatever is wrong shows now.
        _ = len(self), self._wrapper

    def _checked(self, weights: Any) -> Any:
        if weights is None or isinstance(weights, str):
            return weights
        if isinstance(getattr(weights, "dtype", None), pd.CategoricalDtype):
            raise ValueError("the weights are categories; to balance those, give the column's name")
        is_named = isinstance(weights, pd.Series) and not isinstance(weights.index, pd.RangeIndex)
        if is_named and all(isinstance(source, Dataset) for source in self._sources):
            first, *others = (source.obs_names for source in self._sources)
            if not same_names(weights.index, first.append(others)):
                raise ValueError("the weights' index is not the cells' names, in their order")
        each = np.array(weights, np.float64)
        if each.ndim != 1:
            raise ValueError(f"the weights must be a list, not of the shape {each.shape}")
        return each

    def _start_at(self, place: Place) -> None:
        self._clock, self._passes = Clock(place), 0
        #: The next batch of the pass that last gave one in this process.
        self._place: Place | None = None
        #: Where this worker is to go on, once torchdata has loaded its state.
        self._resumed: Place | None = None

    @cached_property
    def _whole_loader(self) -> _bpmat.Loader:
        for source in self._sources:
            for matrix in source._stored() if isinstance(source, LazyMatrix) else [source]:
                if isinstance(matrix, DatasetMatrix):
                    matrix._owner._data.hold()
        job = make_job(*self._resources)
        data = sources.opened(list(self._sources), sources.Reading("rows", None), job)
        for i, owner in enumerate(map(owner_of, self._sources)):
            if owner is not None:
                parts = dict(data[i].root.members()) | {"obs": owner._data.get(["obs"])}
                data[i] = _bpmat.Dataset(borrow.part(parts))
        loader = _bpmat.Loader(data, self._order, self._weights, self._obs, self._layer, job)
        for fraction, seed, side in self._splits:
            loader = loader.split(fraction, seed)[side]
        return loader

    @cached_property
    def _wrapper(self) -> Wrapper:
        return Wrapper(self._whole_loader, self._obs, *self._form)

    @property
    def _shard(self) -> tuple[int, int]:
        # It is looked up late, since frameworks may start the process group after this is made.
        if environment.worker() is None or self._found is None:
            self._found = environment.distributed() or self._found
        return self._given or self._found or (0, 1)

    @property
    def rank(self) -> int:
        """Which share of each epoch this loader gives."""
        return self._shard[0]

    @property
    def world_size(self) -> int:
        """The number of shares."""
        return self._shard[1]

    @property
    def categories(self) -> dict[str, pd.Index[Any]]:
        """What the codes of each categorical column stand for, in every batch."""
        kinds = zip(self._obs, self._wrapper.kinds, strict=True)
        return {name: kind.categories for name, kind in kinds if kind is not None}

    @property
    def epoch(self) -> int:
        """The epoch of the next pass."""
        return self._clock.next()[0]

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A state loaded for that epoch still holds."""
        own, first = self._clock.next()
        self._clock.set((_whole("epoch", epoch, 0), first if epoch == own else 0))
        self._place = None

    def split(self, fraction: float = 0.1, seed: int = 0) -> tuple[Self, Self]:
        """A loader for training, and one of a random `fraction` of the cells for validation.

        That gives each of its cells once, in the same order every time.
        """
        seed = _whole("seed", seed, 0)
        sides, loaders = (
            (copy.copy(self), copy.copy(self)),
            self._whole_loader.split(fraction, seed),
        )
        for side, (one, loader) in enumerate(zip(sides, loaders, strict=True)):
            one._splits = (*self._splits, (float(fraction), seed, side))
            vars(one)["_whole_loader"] = loader
            len(one)
        return sides

    def __len__(self) -> int:
        return len(self._whole_loader.shard(*self._shard))

    def __iter__(self) -> Iterator[Batch]:
        if (worker := environment.worker()) is None:
            self._place = None
            return self._alone()
        self._passes += 1
        token, resumed, self._resumed = f"{worker.seed} {self._passes}", self._resumed, None
        self._place = self._clock.join(worker, token, resumed)
        return self._batches(self._place, worker.workers, partial(self._clock.leave, token))

    def _alone(self) -> Iterator[Batch]:
        place, setting = self._clock.begin_alone()
        yield from self._batches(place, 1, partial(self._clock.finish_alone, place[0], setting))
        self._place = None

    def _batches(self, place: Place, step: int, finish: Callable[[], None]) -> Iterator[Batch]:
        """Calls `finish` before it gives the last, since a caller who counts asks for no more."""
        (epoch, number), (threads, memory, tmp_dir) = place, self._resources
        job = make_job(threads or environment.threads(self.world_size, step), memory, tmp_dir)
        loader, wrapper = self._whole_loader.shard(*self._shard), self._wrapper
        stream = loader.start((epoch, number, step), wrapper.dtype, wrapper.is_dense, job)
        if number >= len(loader):
            finish()
        try:
            while parts := stream.next():
                number += step
                self._place = (epoch, number)
                if number >= len(loader):
                    finish()
                yield wrapper.wrap(*parts)
        finally:
            # A traceback would keep it, and its threads.
            del stream

    @cached_property
    def _described(self) -> tuple[list[dict[str, Any]], str | None]:
        weights = self._weights
        named = identity.digest(weights) if isinstance(weights, np.ndarray) else weights
        return [identity.describe(source) for source in self._sources], named

    def _identity(self) -> dict[str, Any]:
        data, weights = self._described
        settings = dict(
            zip(
                ("batch_size", "shuffle", "seed", "drop_last", "block_size"),
                self._order,
                strict=True,
            )
        )
        more = {"weights": weights, "layer": self._layer, "world_size": self.world_size}
        splits = [list(split) for split in self._splits]
        return {"data": copy.deepcopy(data), "settings": {**settings, **more, "split": splits}}

    def state_dict(self, batches_done: int | None = None) -> dict[str, Any]:
        """Where the loader is, and what it reads, in plain types. It is the same on every rank.

        Only the caller knows how many batches have come out of a plain `DataLoader`'s workers, and
        so must say: `batches_done` counts from the start of the pass.
        """
        with self._clock.locked() as shared:
            place = (shared.epoch, shared.batch)
        if shared.token is None or environment.worker():
            place = self._place or place
        elif batches_done or (batches_done == 0 and shared.busy):
            place = (shared.start[0], shared.start[1] + _whole("batches_done", batches_done, 0))
        elif shared.busy:
            raise RuntimeError(
                "a DataLoader's workers are in the middle of a pass; give batches_done, "
                "or use torchdata's StatefulDataLoader"
            )
        return {"epoch": place[0], "batch": place[1], **self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next pass start where `state_dict` was taken, with the same data and settings."""
        identity.check(state, self._identity())
        place, self._place = (state["epoch"], state["batch"]), None
        if environment.worker():
            self._resumed = place
        else:
            self._clock.set(place)

    def __getstate__(self) -> dict[str, Any]:
        _ = self._shard
        return {k: v for k, v in vars(self).items() if k not in ("_whole_loader", "_wrapper")}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._start_at(self._clock.next())
        return other

    def __repr__(self) -> str:
        return f"<Loader of {len(self)} batches of {self._order[0]} cells, at epoch {self.epoch}>"

    if not TYPE_CHECKING:

        @property
        def __class__(self) -> type:
            # `isinstance` asks for this, which is the first that is heard of a DataLoader.
            environment.register_with_torch(type(self))
            return type(self)


def _whole(name: str, value: Any, least: int) -> int:
    number = operator.index(value)
    if not least <= number < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {number}")
    return number


def _kept(source: Any, is_dense: bool) -> Any:
    """A source that can be sent to a worker, and that its owner's commits don't move."""
    if isinstance(source, Dataset):
        return copy.copy(source)
    if isinstance(source, LazyMatrix) and is_dense and not source.is_sparse:
        return source.densified()
    if isinstance(source, Sliceable):
        return source
    if hasattr(source, "tocsr"):
        return source.tocsr()
    kind = type(source).__name__
    raise TypeError(f"expected a dataset or a sparse matrix, not {kind}; open or convert it first")


Loader.__module__ = "bpmat"
