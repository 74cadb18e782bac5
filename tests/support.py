"""Helpers that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
COMMAND = [sys.executable, "-m", "bpmat"]
DATA = os.environ.get("BPMAT_TEST_DATA")
needs_data = pytest.mark.skipif(not DATA, reason="BPMAT_TEST_DATA is not set")


def random_counts(rows, cols, density=0.3, seed=0, format="csr", dtype=np.uint32):
    rng = np.random.default_rng(seed)
    counts = rng.geometric(0.3, (rows, cols)) * (rng.random((rows, cols)) < density)
    return sp.csr_matrix(counts.astype(dtype)).asformat(format)


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def assert_same(found, expected):
    """`found` is a sound, canonical SciPy matrix with the values of `expected`."""
    # Rebuilt, so that SciPy looks at the arrays and not at the flags that bpmat set.
    rebuilt = type(found)((found.data, found.indices, found.indptr), shape=found.shape)
    rebuilt.check_format(full_check=True)
    assert rebuilt.has_canonical_format
    assert found.indices.dtype == found.indptr.dtype
    np.testing.assert_array_equal(
        found.toarray().astype(np.longdouble), dense(expected).astype(np.longdouble), strict=True
    )


def files_of(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def run(*args, status=0, **options):
    """Runs the command line."""
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def python(code, **options):
    """Runs code in a new interpreter, and returns what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
