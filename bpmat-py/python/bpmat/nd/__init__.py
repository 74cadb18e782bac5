"""Compressed arrays with NumPy's manners, and lazy expressions over them, spelt as in Blosc2."""

from bpmat.nd._array import NDArray as NDArray
from bpmat.nd._array import NDField as NDField
from bpmat.nd._array import open as open
from bpmat.nd._create import arange as arange
from bpmat.nd._create import asarray as asarray
from bpmat.nd._create import fromiter as fromiter
from bpmat.nd._create import full as full
from bpmat.nd._create import linspace as linspace
from bpmat.nd._create import ones as ones
from bpmat.nd._create import zeros as zeros
from bpmat.nd._functions import *  # noqa: F403
from bpmat.nd._lazy import LazyArray as LazyArray
from bpmat.nd._lazy import LazyExpr as LazyExpr
from bpmat.nd._storage import Codec as Codec
from bpmat.nd._storage import CParams as CParams
from bpmat.nd._storage import Filter as Filter
from bpmat.nd._storage import set_nthreads as set_nthreads
