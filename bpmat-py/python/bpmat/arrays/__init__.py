"""Dense and sparse arrays of any rank, with versions. The names follow TileDB-Py's."""

from bpmat._versions import Commit, Vacuumed
from bpmat.arrays._array import Array, consolidate, open, vacuum
from bpmat.arrays._filters import (
    BitPackFilter,
    BitShuffleFilter,
    ByteShuffleFilter,
    Filter,
    FilterList,
    GzipFilter,
    LZ4Filter,
    ZstdFilter,
)
from bpmat.arrays._query import Query, Stats
from bpmat.arrays._schema import ArraySchema, Attr, Dim, Domain

__all__ = [
    "Array",
    "ArraySchema",
    "Attr",
    "BitPackFilter",
    "BitShuffleFilter",
    "ByteShuffleFilter",
    "Commit",
    "Dim",
    "Domain",
    "Filter",
    "FilterList",
    "GzipFilter",
    "LZ4Filter",
    "Query",
    "Stats",
    "Vacuumed",
    "ZstdFilter",
    "consolidate",
    "open",
    "vacuum",
]
