"""The library's batches as SciPy's, NumPy's, pandas' or torch's objects, without a copy."""

import warnings
from importlib import import_module
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from bpmat import _bpmat, _scipy
from bpmat._dataset import read

Output: TypeAlias = Literal["csr", "dense", "torch", "torch_csr"]


class Batch(TypedDict):
    """Some cells: their values, their annotations, and their positions in the data."""

    X: Any
    obs: Any
    index: Any


class Wrapper:
    """Knows the form that batches take."""

    def __init__(
        self, loader: _bpmat.Loader, names: list[str], output: Output, dtype: DTypeLike | None
    ) -> None:
        if output not in get_args(Output):
            raise ValueError(f"output must be one of {get_args(Output)}, not {output!r}")
        self.is_dense = output in ("dense", "torch")
        self._torch = _import_torch() if output.startswith("torch") else None
        self.dtype = self._dtype(dtype, loader.x.dtype, output)
        self._names, self._dtypes = names, [column.dtype for column in loader.obs]
        self._blanks: dict[int, pd.DataFrame] = {}
        self.kinds = [read.categorical_dtype(column, _bpmat.Job()) for column in loader.obs]

    @staticmethod
    def _dtype(asked: Any, stored: str, output: Output) -> str:
        if asked is None:
            # SciPy has no float16, and torch can do next to nothing with wide unsigned integers.
            is_unusable = stored in ("uint16", "uint32", "uint64") and output.startswith("torch")
            return "float32" if is_unusable or (stored, output) == ("float16", "csr") else stored
        is_torchs = type(asked).__module__ == "torch"
        dtype = np.dtype(str(asked).removeprefix("torch.") if is_torchs else asked)
        if (
            dtype.kind not in "biuf"
            or dtype.itemsize > 8
            or (dtype.name, output) == ("float16", "csr")
        ):
            raise ValueError(f"the output {output!r} can't be of the dtype {dtype}")
        return dtype.name

    def wrap(self, x: Any, columns: list[Any], index: Any) -> Batch:
        cells, torch = len(index), self._torch
        values = [read.flat(*pair, cells) for pair in zip(columns, self._dtypes, strict=True)]
        if torch is None:
            labels = [read.labelled(*pair) for pair in zip(values, self.kinds, strict=True)]
            obs = self._frame(cells, labels)
            return {"X": x if self.is_dense else _scipy.wrap("row", *x), "obs": obs, "index": index}

        if self.is_dense:
            matrix = torch.from_numpy(x)
        else:
            data, indices, indptr = map(torch.from_numpy, x[:3])
            matrix = torch.sparse_csr_tensor(indptr, indices, data, x[3], check_invariants=False)
        named = zip(self._names, values, self.kinds, strict=True)
        tensors = {name: self._tensor(torch, column, kind) for name, column, kind in named}
        return {"X": matrix, "obs": tensors, "index": torch.from_numpy(index)}

    def _frame(self, cells: int, columns: list[Any]) -> pd.DataFrame:
        """Filling a copy of a blank frame takes a third of the time of making one."""
        if cells not in self._blanks:
            blank = dict.fromkeys(self._names, 0)
            self._blanks[cells] = pd.DataFrame(
                blank or None, pd.RangeIndex(cells), dtype="category"
            )
        frame = self._blanks[cells].copy(deep=False)
        for place, column in enumerate(columns):
            frame.isetitem(place, column)
        return frame

    @staticmethod
    def _tensor(torch: Any, column: Any, kind: pd.CategoricalDtype | None) -> Any:
        if not isinstance(column, np.ndarray) or column.dtype.kind == "O":
            # Text, and numbers with gaps, have no tensor.
            return column
        return torch.from_numpy(column if kind is None else column.astype(np.int64))


def _import_torch() -> Any:
    try:
        torch = import_module("torch")
    except ImportError as error:
        raise ImportError("this output needs PyTorch: pip install torch") from error
    # torch warns once that CSR is in beta. Users asked for it, so that is spent here.
    with warnings.catch_warnings(action="ignore"):
        torch.zeros(1, 1).to_sparse_csr()
    return torch
