"""Bitpacked sparse matrices for single-cell data."""

from importlib import import_module

from bpmat._bpmat import VERSION, ConflictError, FormatError

__all__ = [
    "PCA",
    "ConflictError",
    "Dataset",
    "DatasetMatrix",
    "DirMatrix",
    "FormatError",
    "LazyMatrix",
    "Loader",
    "MemMatrix",
    "arrays",
    "concat",
    "convert",
    "highly_variable_genes",
    "hstack",
    "log1p",
    "nd",
    "normalize_total",
    "open",
    "pca",
    "pseudobulk",
    "qc_metrics",
    "scale",
    "vstack",
]
__version__ = VERSION

# NumPy, SciPy and pandas take longer to import than most commands take to run, so they wait.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpmat import arrays, nd
    from bpmat._analysis.lazy import LazyMatrix, hstack, vstack
    from bpmat._analysis.steps import (
        PCA,
        highly_variable_genes,
        log1p,
        normalize_total,
        pca,
        pseudobulk,
        qc_metrics,
        scale,
    )
    from bpmat._dataset.dataset import Dataset
    from bpmat._dataset.functions import concat, convert, open
    from bpmat._dataset.matrix import DatasetMatrix
    from bpmat._loader.loader import Loader
    from bpmat._matrix import DirMatrix, MemMatrix
else:
    _HOMES = {
        "Dataset": "_dataset.dataset",
        "DatasetMatrix": "_dataset.matrix",
        "Loader": "_loader.loader",
        **dict.fromkeys(["LazyMatrix", "hstack", "vstack"], "_analysis.lazy"),
        **dict.fromkeys(["PCA", "highly_variable_genes", "log1p", "pca"], "_analysis.steps"),
        **dict.fromkeys(
            ["normalize_total", "pseudobulk", "qc_metrics", "scale"], "_analysis.steps"
        ),
        **dict.fromkeys(["DirMatrix", "MemMatrix"], "_matrix"),
        **dict.fromkeys(["concat", "convert", "open"], "_dataset.functions"),
    }

    def __getattr__(name: str) -> object:
        if name in ("arrays", "nd"):
            return import_module(f"bpmat.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'bpmat' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"bpmat.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
