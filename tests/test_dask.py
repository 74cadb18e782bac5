"""Dask arrays in and out, and work on a cluster of two processes."""

import os
import pickle
from datetime import timedelta
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from distributed import get_task_stream

import bpmat
from annotated import assert_equal, everything, sample, save
from bpmat import arrays, nd
from support import assert_same, random_counts


@pytest.fixture(scope="module")
def counts():
    """Enough cells for several tasks, and of two kinds."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 1, (2, 60))[rng.integers(0, 2, 51_000)]
    return sp.csr_matrix(rng.poisson(rates).astype("f4"))


def files(path):
    return len(list(Path(path, "fragments").iterdir()))


def test_matrices_are_blocks_that_carry_no_data(client, counts):
    ds = bpmat.convert(counts, "ds", cells="rows")
    blocks = ds.X.to_dask()
    assert (blocks.chunksize, blocks.dtype, type(blocks._meta)) == (
        (10_000, 60),
        "f4",
        sp.csr_matrix,
    )
    assert len(pickle.dumps(blocks)) < 5000
    ds.append(ds[:5], key="later")
    assert_same(blocks.compute(scheduler=client), counts)
    assert_same(blocks[9_990:10_020, 3:9].compute(scheduler=client), counts[9_990:10_020, 3:9])

    few = ds[:50].X
    directory = bpmat.DirMatrix.from_matrix(few, "m")
    assert_same(directory.T.to_dask(7).compute(scheduler=client), counts[:50].T)
    assert_same(bpmat.log1p(few).to_dask(7).compute(scheduler=client), bpmat.log1p(few)[:, :])
    assert np.array_equal((few - 1).to_dask(7).compute(scheduler=client), counts[:50].toarray() - 1)


def test_scanpy_runs_on_a_lazy_anndata_and_its_result_is_stored(client, counts):
    whole = anndata.AnnData(counts[:3000].copy(), layers={"counts": counts[:3000].astype("i4")})
    whole.raw = whole
    lazy = bpmat.convert(whole, "ds").to_anndata(lazy=True, chunks=1000)
    assert all(isinstance(x, da.Array) for x in (lazy.X, lazy.layers["counts"], lazy.raw.X))
    with client.as_current():
        for data in (lazy, whole):
            sc.pp.normalize_total(data, target_sum=100)
            sc.pp.log1p(data)
            sc.pp.highly_variable_genes(data, n_top_genes=20)
            sc.pp.pca(data, n_comps=3, svd_solver="covariance_eigh")
    assert lazy.var.highly_variable.equals(whole.var.highly_variable)

    stored = bpmat.convert(lazy, "result", client=client)
    np.testing.assert_allclose(stored.X.toarray(), whole.X.toarray(), 1e-5)
    np.testing.assert_allclose(abs(stored.obsm["X_pca"]), abs(whole.obsm["X_pca"]), atol=1e-2)
    assert_same(stored.raw.X[:, :], counts[:3000])
    chosen = bpmat.convert(lazy, "chosen", layer="counts", exclude="raw")
    assert (chosen.X.dtype, chosen.raw) == ("i4", None)
    assert_same(chosen.X[:, :], counts[:3000])


def test_dense_arrays_go_both_ways(client):
    values = np.random.default_rng(0).random((300, 500))
    with client.as_current():
        stored = nd.asarray(da.from_array(values, (128, 200)) + 1, urlpath="a", chunks=(64, 100))
    assert (stored.version, files("a")) == (0, 9)
    blocks = stored.to_dask((100, -1))
    stored[:] = 0
    assert np.array_equal(blocks.compute(scheduler=client), values + 1)
    assert arrays.open("a", version=0).to_dask()[7, 9].compute(scheduler=client) == values[7, 9] + 1

    records = nd.asarray(da.from_array(np.array([(1, 0.5)] * 5, "i4,f8"), 2), urlpath="r")
    assert records["f1"].to_dask().sum().compute() == 2.5
    assert nd.asarray(da.zeros((0, 3)), urlpath="empty").shape == (0, 3)
    assert_same(bpmat.convert(da.from_array(values, 128), "ds", cells="cols").X[:, :], values.T)


@pytest.mark.parametrize("join", ["outer", "inner"])
def test_concat_on_a_client_gives_what_it_does_alone(client, join):
    rng = np.random.default_rng(0)
    # So long that genes are ranked.
    skewed = sp.csr_matrix(rng.poisson(rng.lognormal(-3, 2.5, 500), (2000, 500)).astype("u2"))
    ranked = anndata.AnnData(skewed, var=pd.DataFrame(index=[f"gene{i}" for i in range(500)]))
    parts = [
        ranked,
        everything(),
        ranked[:, rng.permutation(500)[:400]],
        everything(9, 31, 1, "x")[:, ::-1],
    ]
    for i, part in enumerate(parts):
        save(part.copy(), f"s{i}.h5ad")
    given = [*(f"s{i}.h5ad" for i in range(4)), sample([f"gene{i}" for i in range(25)], 0)]
    options = {"join": join, "index_unique": "-", "force": True}

    alone = bpmat.concat(given, "alone", **options)
    shared = bpmat.concat(given, "shared", client=client, **options)
    assert (shared.version, len(shared.fragments), files("shared")) == (0, 6, 6)
    for step in (
        lambda ds: None,
        lambda ds: ds.build_gene_index(),
        lambda ds: ds.append(ranked[:900, ::-1].copy(), key="later", force=True),
        lambda ds: ds.consolidate(),
    ):
        step(alone), step(shared)
        assert_equal(shared.to_anndata(), alone.to_anndata())
        assert_same(shared.X[:, [1]], alone.X[:, [1]])
    shared.verify()


def test_workers_write_to_a_bucket(client, s3, counts):
    given = {"storage_options": s3.options, "client": client}
    source = bpmat.convert(anndata.AnnData(counts), "a.h5ad").path
    ds = bpmat.convert(source, f"{s3.prefix}/a", **given)
    assert [fragment.cells for fragment in ds.fragments] == [25_500, 25_500, 51_000]
    both = bpmat.concat([ds.path, source], f"{s3.prefix}/both", keys="xy", **given)
    assert (both.X[:, :] != sp.vstack([counts, counts])).nnz == 0
    assert both.X.sum(client=client) == 2 * counts.sum(dtype="f8")
    assert both.vacuum(timedelta(0)).files == 0


def test_a_lost_worker_leaves_no_duplicates(client, counts):
    def die_once(block, flag):
        """By then this worker has written a block, and the only record of that dies with it."""
        written = list(Path(flag).parent.glob(".ds.partial/new/fragments/*"))
        if len(written) >= 8 and not os.path.exists(flag):
            Path(flag).touch()
            os._exit(1)
        return block

    blocks = bpmat.convert(counts, "source", cells="rows").X.to_dask(3000)
    doomed = blocks.map_blocks(die_once, os.path.abspath("died"), meta=blocks._meta)
    ds = bpmat.convert(doomed, "ds", cells="rows", client=client)
    assert Path("died").exists()
    assert_same(ds.X[:, :], counts)
    assert ds.vacuum(timedelta(0)).files > 0
    assert files("ds") == 18
    client.wait_for_workers(2)


def test_one_bad_sample_publishes_nothing(client):
    save(sample("abc"), "good.h5ad")
    save(sample("xyz"), "other.h5ad")
    Path("bad.h5ad").write_bytes(Path("good.h5ad").read_bytes()[:2000])
    old = bpmat.convert("good.h5ad", "old")
    for dest in ("new", "old"):
        for given, error, cause in [
            (["good.h5ad", "other.h5ad"], ValueError, "other.h5ad"),
            (["good.h5ad", "bad.h5ad"], bpmat.FormatError, "bad.h5ad"),
        ]:
            with pytest.raises(error, match=cause):
                bpmat.concat(given, dest, overwrite=True, client=client)
    with pytest.raises(FileExistsError, match="one of the inputs"):
        bpmat.concat([old, "good.h5ad"], "old", overwrite=True, client=client)
    with pytest.raises(ValueError, match="only a bpmat dataset"):
        bpmat.concat(["good.h5ad"], "new.h5ad", client=client)
    assert not list(Path().glob("*new*"))
    assert bpmat.open("old").version == 0


def test_analysis_on_a_client_gives_what_it_does_alone(client, counts):
    ds = bpmat.convert(counts, "ds", cells="rows")
    names = ["sum", "mean", "var", "min", "max", "count_nonzero"]
    dense = counts.toarray().astype("f8")
    # The last has variances that take a second pass.
    for x, values in [
        (ds.X, dense),
        (ds.X - dense[:, :1], dense - dense[:, :1]),
        (ds.X.astype("f8") + 1e7, dense + 1e7),
    ]:
        for axis in (0, 1, None):
            for name, found in x.stats(names, axis, client=client).items():
                np.testing.assert_allclose(found, getattr(np, name)(values, axis), 1e-9)

    def analyse(**on):
        x = bpmat.log1p(bpmat.normalize_total(ds, **on))
        genes = bpmat.highly_variable_genes(x, 30, **on).highly_variable
        scaled = bpmat.pca(x, 3, genes=genes, scale=True, max_value=3, **on)
        return genes, scaled.scores, bpmat.pca(bpmat.scale(x, **on), 2, **on).variance

    with get_task_stream(client) as stream:
        shared = analyse(client=client)
    assert len({task["worker"] for task in stream.data if "answer" in str(task["key"])}) == 2
    for found, expected in zip(shared, analyse(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_wide_pca_and_a_workers_error(client):
    wide = bpmat.convert(random_counts(40, 5000, 0.02), "ds", cells="rows")
    np.testing.assert_allclose(
        bpmat.pca(wide, 2, client=client).variance, bpmat.pca(wide, 2).variance
    )
    fresh = bpmat.convert(random_counts(4, 5), "gone", cells="rows")
    os.rename("gone", "moved")
    with pytest.raises(FileNotFoundError, match="gone"):
        fresh.X.sum(client=client)
