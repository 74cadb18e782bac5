"""Bitpacked sparse matrices for single-cell data."""

from importlib import import_module

from bpmat._bpmat import VERSION, ConflictError, FormatError

__all__ = ["ConflictError", "DirMatrix", "FormatError", "MemMatrix", "arrays"]
__version__ = VERSION

# NumPy and SciPy take longer to import than most commands take to run, so they wait until needed.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpmat import arrays
    from bpmat._matrix import DirMatrix, MemMatrix
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'bpmat' has no attribute {name!r}")
        if name == "arrays":
            return import_module("bpmat.arrays")
        globals()[name] = getattr(import_module("bpmat._matrix"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
