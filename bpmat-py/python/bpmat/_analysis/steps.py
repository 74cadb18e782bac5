"""The first steps of an analysis, with scanpy's definitions.

Each takes a matrix with cells as rows, or a dataset, of which it uses the RNA in `X` or `layer`.
Where it takes a Dask `client`, the workers of that make its passes.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bpmat import _bpmat, _index
from bpmat._analysis.lazy import LazyMatrix, as_matrix, check_index, labels, owner_of
from bpmat._cached import cached_property
from bpmat._dask import passes
from bpmat._dataset import read
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.matrix import DatasetMatrix
from bpmat._matrix import Sliceable


def _matrix(data: Any, layer: str | None) -> Sliceable:
    if not isinstance(data, Dataset):
        if layer is not None:
            raise TypeError("only a dataset has layers")
        return as_matrix(data)
    if layer == "raw" and "raw" not in data.layers and data.raw is not None:
        data, layer = data.raw, None
    return DatasetMatrix(data.rna, ("X",) if layer is None else ("layers", layer))


def _frame(columns: _bpmat.Part, x: Sliceable, axis: int) -> pd.DataFrame:
    return read.frame(labels(x, axis), columns.members(), x._job)


def _groups(by: Any, x: Sliceable) -> "tuple[tuple[NDArray[np.int32], list[str]], pd.Index[Any]]":
    """Each cell's group, and the label of each group that has any."""
    owner = owner_of(x)
    columns = set() if owner is None else {name for name, _ in owner._data.get(["obs"]).members()}
    items = by if isinstance(by, list) else []
    if items and all(isinstance(item, pd.Series) for item in items):
        by = pd.concat(items, axis=1)
    elif isinstance(by, str) or (items and columns.issuperset(items)):
        if owner is None:
            raise TypeError(f"this matrix has no obs to find {by!r} in: pass the column itself")
        by = owner.read_obs(by, index=False)
    check_index(by, x, 0)
    frame = pd.DataFrame(by).reset_index(drop=True)
    grouped = frame.groupby(list(frame.columns), observed=True)
    codes, index = np.asarray(grouped.ngroup().fillna(-1), np.int32), grouped.size().index
    return (codes, [str(label) for label in index]), index


def _gene_mask(flags: "pd.Series[Any]", x: Sliceable) -> NDArray[np.bool_]:
    """It may be of all a dataset's features, where `x` has only the RNA."""
    if len(flags) > x.shape[1] and x.col_names is not None:
        flags = flags[flags.index.isin(x.col_names)]
    check_index(flags, x, 1)
    return flags.to_numpy(bool, na_value=False)


def normalize_total(
    data: Any, target_sum: float | None = None, *, layer: str | None = None, client: Any = None
) -> LazyMatrix:
    """Brings each cell's total to `target_sum`, by default the median. It takes a pass."""
    x = _matrix(data, layer)
    return LazyMatrix("normalized", x, x.sum(1, dtype=np.float64, client=client), target_sum)


def log1p(data: Any, *, layer: str | None = None) -> LazyMatrix:
    """The natural logarithm of one more than each value, as float32 unless they are float64."""
    return LazyMatrix("log1p", _matrix(data, layer))


def scale(
    data: Any, max_value: float | None = None, *, layer: str | None = None, client: Any = None
) -> LazyMatrix:
    """Z-scores of each gene, clipped at `max_value` on both sides. They are not made dense."""
    x = _matrix(data, layer)
    mean, variance, _ = passes.on(client, x).gene_moments(x._job)
    return LazyMatrix("scaled", x, np.array(mean), np.array(variance), max_value)


class Metrics(NamedTuple):
    """A frame of the cells, and one of the genes."""

    obs: pd.DataFrame
    var: pd.DataFrame


def qc_metrics(
    data: Any,
    qc_vars: Mapping[str, Any] | Iterable[str] = (),
    percent_top: Iterable[int] | None = (50, 100, 200, 500),
    *,
    layer: str | None = None,
) -> Metrics:
    """scanpy's `calculate_qc_metrics`, in one pass.

    `qc_vars` maps the name of each set of genes to a prefix such as "MT-", a list of names or a
    mask. Symbols count as names. Or it lists bool columns of `var`.
    """
    x = _matrix(data, layer)
    if not isinstance(qc_vars, Mapping):
        names, owner = [qc_vars] if isinstance(qc_vars, str) else list(qc_vars), owner_of(x)
        if missing := [name for name in names if owner is None or name not in owner.var]:
            raise KeyError(f"var has no {missing[0]!r}; for a prefix, pass as in {{'mt': 'MT-'}}")
        qc_vars = {name: owner.var[name].astype("boolean") for name in names if owner is not None}

    def gene_set(given: Any) -> Any:
        if isinstance(given, str):
            return given
        genes = pd.Series(given if hasattr(given, "dtype") else list(given))
        if pd.api.types.is_bool_dtype(genes):
            return _gene_mask(genes, x)
        if not all(isinstance(gene, str) for gene in genes):
            raise TypeError("a gene set must be a prefix, names or a mask")
        return genes.tolist()

    sets = [(name, gene_set(given)) for name, given in qc_vars.items()]
    obs, var = x._lazy.qc_metrics(sets, [] if percent_top is None else list(percent_top), x._job)
    return Metrics(_frame(obs, x, 0), _frame(var, x, 1))


def highly_variable_genes(
    data: Any,
    n_top_genes: int | None = None,
    *,
    flavor: Literal["seurat", "seurat_v3"] = "seurat",
    batch_key: Any = None,
    min_mean: float = 0.0125,
    max_mean: float = 3,
    min_disp: float = 0.5,
    max_disp: float = math.inf,
    n_bins: int = 20,
    span: float = 0.3,
    layer: str | None = None,
    client: Any = None,
) -> pd.DataFrame:
    """A frame of the genes, with scanpy's columns.

    "seurat" takes log-normalised values, and "seurat_v3" counts. `batch_key` is a column of `obs`,
    or a label for each cell.
    """
    x = _matrix(data, layer)
    options = (flavor, n_top_genes, (min_mean, max_mean), (min_disp, max_disp), n_bins, span)
    batches = None if batch_key is None else _groups(batch_key, x)[0]
    if client is not None and (flavor, batches) != ("seurat", None):
        raise ValueError('a client computes only the flavor "seurat", without batches')
    return _frame(passes.on(client, x).highly_variable_genes(options, batches, x._job), x, 1)


def pseudobulk(data: Any, by: Any, func: str = "sum", *, layer: str | None = None) -> pd.DataFrame:
    """A frame of groups by genes. `func` is one of the statistics of a matrix's `stats`.

    `by` is a label for each cell, a frame of them, or columns of `obs`. Cells without a label are
    left out, and so for each gene are those whose sample never measured it. If none is left, it is
    NaN. Variances are those of a sample.
    """
    x = _matrix(data, layer)
    groups, index = _groups(by, x)
    return pd.DataFrame(x._lazy.pseudobulk(groups, func, x._job), index, labels(x, 1), copy=False)


class PCA:
    """Principal components, from the greatest down. The largest loading of each is positive."""

    def __init__(self, found: _bpmat.Pca, x: Sliceable) -> None:
        self._found, self._width = found, x.shape[1]
        variance, ratio, mean, genes = found.lists()
        #: That of each component, and its share of that of the genes used.
        self.variance, self.variance_ratio = np.array(variance), np.array(ratio)
        #: The names of the genes used, and what they were centred on after any scaling.
        self.genes, self.mean, self._positions = labels(x, 1)[genes], np.array(mean), genes

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """Cells by components: scanpy's `obsm["X_pca"]`."""
        return self._found.scores()

    @cached_property
    def components(self) -> NDArray[np.float64]:
        """Components by the genes used."""
        return self._found.components()

    @property
    def loadings(self) -> NDArray[np.float64]:
        """All genes by components, with zeros for those not used: scanpy's `varm["PCs"]`."""
        loadings = np.zeros((self._width, len(self.variance)))
        loadings[self._positions] = self.components.T
        return loadings

    def transform(self, data: Any, *, layer: str | None = None) -> NDArray[np.float32]:
        """The scores of other cells, normalised as the first were. Genes are found by name."""
        x = _matrix(data, layer)
        return self._found.project(x._lazy, x._job)

    def __repr__(self) -> str:
        return f"<PCA: {len(self.variance)} components of {len(self.genes)} genes>"


def pca(
    data: Any,
    n_comps: int | None = None,
    *,
    genes: Any = None,
    scale: bool = False,
    max_value: float | None = None,
    seed: int = 0,
    max_steps: int = 200,
    layer: str | None = None,
    client: Any = None,
) -> PCA:
    """The centred PCA of the cells: by default 50 components, or as many as the rank allows.

    `genes` is a mask, names or positions. With `scale`, each is first brought to unit variance, and
    clipped at `max_value`. A solver that has not converged in `max_steps` raises `ValueError`.
    """
    x = _matrix(data, layer)
    if isinstance(genes, pd.Series) and pd.api.types.is_bool_dtype(genes):
        genes = _gene_mask(genes, x)
    _, chosen = _index.split((..., ... if genes is None else genes))
    return PCA(
        passes.on(client, x).pca(chosen, (n_comps, scale, max_value, seed, max_steps), x._job), x
    )


PCA.__module__ = "bpmat"
