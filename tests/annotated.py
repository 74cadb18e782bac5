"""AnnData objects for tests, and a comparison that is stricter than anndata's own."""

from collections.abc import Mapping

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp

from support import random_counts

anndata.settings.allow_write_nullable_strings = True
# anndata 0.13 would refuse a slash in a column's name, which older files have.
if hasattr(anndata.settings, "disallow_forward_slash_in_h5ad"):
    anndata.settings.disallow_forward_slash_in_h5ad = False
PARTS = ["X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns"]


def sample(genes, cells=4, seed=0, dtype=np.float32, prefix="c", **parts):
    """Counts for the genes that are named. Gene names as a string are its letters."""
    obs = pd.DataFrame(parts.pop("obs", None), index=[f"{prefix}{i}" for i in range(cells)])
    var = pd.DataFrame(parts.pop("var", None), index=list(genes))
    counts = random_counts(cells, len(var), 0.7, seed, dtype=dtype)
    return anndata.AnnData(counts, obs=obs, var=var, **parts)


def every_column(names, rng):
    n = len(names)
    gaps = rng.random(n) < 0.3
    columns = {
        **{t: rng.integers(0, 100, n).astype(t) for t in ["i1", "u2", "i4", "i8", "u8"]},
        **{t: np.where(gaps, np.nan, rng.random(n)).astype(t) for t in ["f4", "f8"]},
        "bool": rng.random(n) < 0.5,
        "text": [f"é{i}" for i in rng.permutation(n)],
        "Text": ["", *[f"\t{i}\n" for i in range(1, n)]][:n],
        "CD4/CD8 比": rng.random(n),
        "int?": pd.arrays.IntegerArray(rng.integers(-9, 9, n, dtype="i2"), gaps),
        "bool?": pd.arrays.BooleanArray(rng.random(n) < 0.5, gaps),
        "text?": pd.array([None if gap else f"t{i}" for i, gap in enumerate(gaps)], "string"),
        "kind": pd.Categorical.from_codes(rng.integers(-1, 2, n), ["b", "a", "unused"]),
        "stage": pd.Categorical.from_codes(rng.integers(0, 3, n), [30, 10, 20], ordered=True),
        "dose": pd.Categorical.from_codes(rng.integers(0, 2, n), [0.5, 1.5]),
        "flag": pd.Categorical(rng.random(n) < 0.5),
    }
    return pd.DataFrame(columns, index=names)


def everything(cells=30, genes=20, seed=0, prefix="cell"):
    """Has every kind of thing in every place that it can be."""
    rng = np.random.default_rng(seed)
    obs = every_column(pd.Index([f"{prefix}{i}" for i in range(cells)], name="barcode"), rng)
    var = every_column(pd.Index([f"gene{i}" for i in range(genes)]), rng)

    def embeddings(frame):
        n = len(frame)
        return {
            "pca": rng.normal(size=(n, 3)).astype("f4"),
            "cube": rng.integers(0, 9, (n, 2, 3)),
            "words": rng.choice(["a", "bc"], (n, 2)).astype(object),
            "sparse": random_counts(n, 7, seed=seed),
            "frame": frame[["f4", "kind"]].copy(),
        }

    def graphs(n):
        distances = random_counts(n, n, seed=seed, dtype="f8")
        distances.data[::3] = 0
        return {"distances": distances, "dense": rng.normal(size=(n, n))}

    counts = random_counts(cells, genes, seed=seed, dtype="f4")
    layers = {
        "log1p": counts.log1p(),
        "csc": counts.astype("i2").tocsc(),
        "scaled": rng.normal(size=(cells, genes)),
        "detected": counts.astype(bool),
    }
    uns = {
        "title": "naïve",
        "none": None,
        "numbers": {"int": -3, "float": 0.1, "bool": True, "empty": {}, "deep": {"er": 2**63}},
        "colours": np.array(["#fff", "#000"], object),
        "nothing": np.zeros((0, 3)),
        "image": rng.integers(0, 255, (4, 5, 3), dtype="u1"),
        "ranks": np.array([("a", 1.5, [1, 2])], [("name", "O"), ("p", "f4"), ("xy", "i8", 2)]),
        "table": every_column(pd.Index([5, 3, 4], name="id"), rng),
        "graph": random_counts(3, 4, format="csc"),
        "levels": pd.Categorical(["x", None, "y"]),
    }
    data = anndata.AnnData(
        counts,
        obs,
        var,
        uns,
        obsm=embeddings(obs),
        varm=embeddings(var),
        obsp=graphs(cells),
        varp=graphs(genes),
        layers=layers,
    )
    raw_var = every_column(pd.Index([f"gene{i}" for i in range(genes + 5)]), rng)
    raw_counts = random_counts(cells, genes + 5, seed=seed + 1, dtype="i8")
    data.raw = anndata.AnnData(
        raw_counts, obs[[]], raw_var, varm={"pca": rng.random((genes + 5, 2))}
    )
    return data


def save(data, path, **options):
    data.write_h5ad(path, convert_strings_to_categoricals=False, **options)
    return path


def assert_equal(found, expected, at=""):
    """The same values in the same types, forms and order. Fixed-length text counts as text."""
    if isinstance(expected, anndata.AnnData):
        for name in PARTS:
            assert_equal(getattr(found, name), getattr(expected, name), f"{at}/{name}")
        assert (found.raw is None) == (expected.raw is None), at
        for name in ["X", "var", "varm"] * (expected.raw is not None):
            assert_equal(getattr(found.raw, name), getattr(expected.raw, name), f"{at}/raw/{name}")
    elif isinstance(expected, Mapping):
        assert set(found) == set(expected), at
        for name, member in expected.items():
            assert_equal(found[name], member, f"{at}/{name}")
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(
            found,
            expected,
            check_exact=True,
            check_column_type=False,
            check_index_type="equiv" if len(expected) else False,
            obj=at,
        )
    elif isinstance(expected, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(found, expected, obj=at)
    elif sp.issparse(expected):
        assert found.format == expected.format, at
        assert "obsp" not in at or found.nnz == expected.nnz, at
        assert_equal(found.toarray(), expected.toarray(), at)
    elif isinstance(expected, np.ndarray) and expected.dtype.names:
        assert found.dtype.names == expected.dtype.names, at
        for name in expected.dtype.names:
            assert_equal(found[name], expected[name], f"{at}/{name}")
    elif isinstance(expected, np.ndarray):
        found, expected = (
            a.astype(object) if a.dtype.kind in "UT" else a for a in (found, expected)
        )
        np.testing.assert_array_equal(found, expected, err_msg=at, strict=True)
    else:
        expected = expected.item() if isinstance(expected, np.generic) else expected
        assert (found, isinstance(found, bool)) == (expected, isinstance(expected, bool)), at


def view_of(data, key):
    """anndata's own view, but with unused categories kept, as bpmat keeps them."""
    with anndata.settings.override(remove_unused_categories=False):
        return data[key].copy()
