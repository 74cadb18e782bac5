"""Where a new array goes, how it is compressed, and on how many threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias, TypedDict

from bpmat._bpmat import Job, Location
from bpmat._options import StorageOptions, StrPath, locate

Parts: TypeAlias = tuple[Location | None, bool, tuple[str, int, int], Sequence[int] | None]


class Codec(Enum):
    """`AUTO` is bit packing, or zstd where a sample shows that to be clearly smaller."""

    AUTO = "auto"
    BITPACK = "bitpack"
    LZ4 = "lz4"
    ZLIB = "zlib"
    ZSTD = "zstd"


class Filter(Enum):
    """How values are taken apart for LZ4, zlib or zstd."""

    NOFILTER = 0
    SHUFFLE = 1
    BITSHUFFLE = 2


@dataclass(frozen=True)
class CParams:
    """Compression. A level of 0 is none. A level or filters without a codec mean zstd."""

    codec: Codec | None = None
    clevel: int | None = None
    filters: Sequence[Filter] | None = None

    def __post_init__(self) -> None:
        self._parts()

    def _parts(self) -> tuple[str, int, int]:
        is_tuned = self.clevel is not None or self.filters is not None
        codec = Codec(self.codec or (Codec.ZSTD if is_tuned else Codec.AUTO))
        level = 1 if self.clevel is None else self.clevel
        filters = [Filter.SHUFFLE] if self.filters is None else map(Filter, self.filters)
        shuffles = [one.value for one in filters if one is not Filter.NOFILTER]
        if level not in range(10):
            raise ValueError(f"clevel must be from 0 to 9, not {level}")
        if len(shuffles) > 1:
            raise ValueError("there can be one shuffle at most")
        if shuffles and self.filters and codec in (Codec.AUTO, Codec.BITPACK):
            raise ValueError(f"{codec} takes no filters")
        return codec.value if level else "plain", level, sum(shuffles)


class Storage(TypedDict, total=False):
    """Without `urlpath`, an array is in memory. Mode "w" lets it take the place of another.

    `blocks`, or else `chunks`, is the shape of its tiles.
    """

    urlpath: StrPath | None
    mode: str
    cparams: CParams | Mapping[str, Any] | None
    chunks: Sequence[int] | None
    blocks: Sequence[int] | None
    threads: int | None
    storage_options: StorageOptions


def overwrites(mode: str) -> bool:
    if mode not in ("a", "w"):
        raise ValueError(f"the mode must be 'a' or 'w', not {mode!r}")
    return mode == "w"


def resolve(
    urlpath: StrPath | None = None,
    mode: str = "a",
    cparams: CParams | Mapping[str, Any] | None = None,
    chunks: Sequence[int] | None = None,
    blocks: Sequence[int] | None = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> tuple[Parts, Job]:
    path = None if urlpath is None else locate(urlpath, storage_options)
    codec = cparams if isinstance(cparams, CParams) else CParams(**cparams or {})
    tile = chunks if blocks is None else blocks
    return (path, overwrites(mode), codec._parts(), tile), job(threads)


_default = Job()


def job(threads: int | None = None) -> Job:
    return Job(threads) if threads else _default


def set_nthreads(threads: int) -> int:
    """Sets the threads of work that names none; 0 is one for each core. Returns the old number."""
    global _default
    before, _default = _default, Job(threads)
    return before.threads
