"""Codecs, spelt as TileDB's lists of filters."""

from collections.abc import Sequence
from dataclasses import dataclass


class Filter:
    """A step of a codec."""


@dataclass(frozen=True)
class BitPackFilter(Filter):
    """Packs each 128 values, or their steps, into the fewest bits. It stands alone."""


@dataclass(frozen=True)
class ByteShuffleFilter(Filter):
    """Groups the values' bytes by significance, for a compressor."""


@dataclass(frozen=True)
class BitShuffleFilter(Filter):
    """Groups the values' bits by significance, for a compressor."""


@dataclass(frozen=True)
class LZ4Filter(Filter):
    """LZ4, which has no levels."""


@dataclass(frozen=True)
class ZstdFilter(Filter):
    """Zstandard."""

    level: int = 1


@dataclass(frozen=True)
class GzipFilter(Filter):
    """zlib."""

    level: int = 6


FilterList = list[Filter]
#: The compressor, its level, and no, byte or bit shuffle.
Codec = tuple[str, int, int]

_SHUFFLES: list[list[Filter]] = [[], [ByteShuffleFilter()], [BitShuffleFilter()]]


def to_codec(filters: Sequence[Filter] | None) -> Codec:
    match filters:
        case None:
            return "auto", 0, 0
        case []:
            return "plain", 0, 0
        case [BitPackFilter()]:
            return "bitpack", 0, 0
        case [*shuffle, LZ4Filter()] if shuffle in _SHUFFLES:
            return "lz4", 0, _SHUFFLES.index(shuffle)
        case [*shuffle, ZstdFilter(level)] if shuffle in _SHUFFLES:
            return "zstd", level, _SHUFFLES.index(shuffle)
        case [*shuffle, GzipFilter(level)] if shuffle in _SHUFFLES:
            return "zlib", level, _SHUFFLES.index(shuffle)
    raise ValueError(
        f"filters must be BitPackFilter alone, or a compressor after at most one shuffle: {filters}"
    )


def from_codec(codec: Codec) -> list[Filter] | None:
    name, level, shuffle = codec
    last: dict[str, list[Filter]] = {
        "plain": [],
        "bitpack": [BitPackFilter()],
        "lz4": [LZ4Filter()],
        "zstd": [ZstdFilter(level)],
        "zlib": [GzipFilter(level)],
    }
    return _SHUFFLES[shuffle] + last[name] if name in last else None
