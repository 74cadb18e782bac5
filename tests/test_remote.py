"""Datasets, BPCells directories and arrays in an S3 bucket and on a web server."""

import multiprocessing
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import bpmat
import servers
from annotated import assert_equal, everything, sample
from bpmat import arrays, nd
from support import FIXTURES, assert_same, random_counts, run


@pytest.fixture(scope="module")
def large():
    """It packs to 20 MB, so it goes up in parts and comes down in many pieces."""
    rng = np.random.default_rng(0)
    indices = (np.arange(100) * 20 + rng.integers(0, 20, (40_000, 100))).ravel()
    return sp.csr_matrix((rng.random(indices.size, "f4") + 1, indices, np.arange(40_001) * 100))


def test_a_dataset_lives_its_whole_life_in_a_bucket(bucket):
    first, second, url = everything(), everything(12, 25, 1, "more"), f"{bucket}/a b%é.bpmat"
    assert_equal(bpmat.convert(first, url).to_anndata(), first)
    local = bpmat.convert(first, "a b%é.bpmat")
    for ds in (local, bpmat.open(url)):
        ds.tag("first")
        ds.build_gene_index()
        ds.append(second, key="second")
        ds.update(uns={"note": "n"})
    remote = bpmat.open(url)
    assert remote.path == url
    assert_equal(remote.to_anndata(), local.to_anndata())
    assert_same(remote.X[:, [3]], local.X[:, [3]])

    remote.consolidate()
    assert remote.vacuum(timedelta(0)).files == 4
    remote.verify()
    assert [commit.operation for commit in remote.history()][-2:] == ["consolidate", "vacuum"]
    assert_equal(bpmat.open(url).load().to_anndata(), local.to_anndata())
    assert_equal(bpmat.open(url, "first").to_anndata(), first)


def test_nothing_in_a_bucket_is_overwritten_unasked(bucket):
    ds = bpmat.convert(sample("abc"), f"{bucket}/ds")
    matrix = bpmat.DirMatrix.from_scipy_sparse(random_counts(3, 4), f"{bucket}/m")
    for write, cause in [
        (lambda: bpmat.convert(sample("ab"), ds.path), "overwrite=True"),
        (lambda: bpmat.convert(ds, ds.path, overwrite=True), "one of the inputs"),
        (lambda: bpmat.convert(ds, bucket, overwrite=True), "it holds"),
        (lambda: bpmat.convert(ds, matrix.dir, overwrite=True), "it holds"),
        (lambda: nd.zeros(3, urlpath=ds.path, mode="w"), "not an array"),
        (lambda: bpmat.DirMatrix.from_matrix(ds.X, ds.path, overwrite=True), "no part of a matrix"),
        (lambda: bpmat.DirMatrix.from_matrix(ds.X, matrix.dir), "overwrite=True"),
        (lambda: bpmat.DirMatrix.from_matrix(matrix, matrix.dir, overwrite=True), "inputs"),
    ]:
        with pytest.raises(FileExistsError, match=cause):
            write()
    assert bpmat.convert(sample("ab"), ds.path, overwrite=True).version == 1
    assert ds.X[:, :].shape == (4, 3)


def test_a_bpcells_directory_is_replaced_whole_or_not_at_all(bucket, s3, large):
    counts, url = random_counts(300, 50), f"{bucket}/m"
    old = bpmat.DirMatrix.from_scipy_sparse(counts, url, row_names=map(str, range(300)))
    assert_same(pickle.loads(pickle.dumps(old.T))[:, ["7", "2"]], counts[[7, 2]].T)
    assert_same(bpmat.MemMatrix(url)[:, :], counts)
    assert pickle.loads(pickle.dumps(bpmat.open(url, cells="rows"))).shape == (300, 50)

    s3.fault = lambda request: "503" if "partNumber=2" in request else None
    with pytest.raises(OSError, match="503"):
        bpmat.DirMatrix.from_scipy_sparse(large, url, overwrite=True)
    assert_same(bpmat.open(url)[:, :], counts)

    s3.fault = lambda request: None
    new = bpmat.DirMatrix.from_scipy_sparse(large, url, overwrite=True)
    assert (new[:, :] != large).nnz == 0
    unread = bpmat.open(url)
    bpmat.DirMatrix.from_scipy_sparse(large * 2, url, overwrite=True)
    with pytest.raises(bpmat.FormatError, match="replaced since it was opened"):
        unread[20_000, :]


def test_arrays_and_expressions(s3):
    given = {"storage_options": s3.options}
    values = np.random.default_rng(0).random((700, 900))
    a = nd.asarray(values, urlpath=f"{s3.prefix}/data/a", **given)
    a[:2] = values[:2] = 5
    (a * 2 + nd.asarray(values[0], urlpath="row")).save(f"{s3.prefix}/sums/e", **given)
    (a + 1).save("local")
    assert np.array_equal(bpmat.open(f"{s3.prefix}/sums/e", **given)[:], values * 2 + values[0])
    assert np.array_equal(nd.open("local", **given)[5], values[5] + 1)
    assert np.array_equal(pickle.loads(pickle.dumps(a))[:], values)

    schema = arrays.ArraySchema(
        arrays.Domain(arrays.Dim("x", (0, 99))), [arrays.Attr("v")], sparse=True
    )
    arrays.Array.create(url := f"{s3.prefix}/sparse", schema, **given)
    with arrays.open(url, "w", **given) as cells:
        cells[[7, 3]] = [0.5, 1.5]
        cells[[9]] = [2.5]
    arrays.consolidate(url, **given)
    assert pickle.loads(pickle.dumps(bpmat.open(url, **given)))[:]["v"].tolist() == [1.5, 0.5, 2.5]


def test_the_command_line(bucket):
    run("convert", FIXTURES / "cells.h5ad", f"{bucket}/a.bpmat")
    Path("sheet.csv").write_text(f"path,key\n{bucket}/a.bpmat,one\n{FIXTURES}/cells.h5ad,two\n")
    run("concat", "--samples", Path("sheet.csv").absolute(), "-o", f"{bucket}/all")
    run("slice", f"{bucket}/all", f"{bucket}/two.bpcells", "--where", "sample == 'two'")
    assert "400" in run("info", f"{bucket}/all").stdout
    assert "ok" in run("verify", f"{bucket}/two.bpcells").stdout
    assert_same(
        bpmat.open(f"{bucket}/two.bpcells")[:, :], bpmat.open(FIXTURES / "cells.h5ad").X[:, :]
    )
    assert "on a disk" in run("convert", f"{bucket}/all", f"{bucket}/a.h5ad", status=1).stderr
    assert not [path for path in Path().iterdir() if path.name != "sheet.csv"]


@pytest.mark.parametrize("scheme", ["http", "gs", "az"])
def test_a_server_that_cannot_list(scheme):
    data = everything()
    ds = bpmat.convert(data, "box/a b")
    ds.update(uns={"note": 1})
    Path("box/a b/latest").unlink()
    shutil.copytree(FIXTURES / "cells.bpcells", "box/m")
    with servers.Files(".") as server:
        root, options = {
            "http": (f"{server.url}/box", {}),
            "gs": ("gs://box", {"base_url": server.url, "anon": True}),
            "az": ("az://box", {"endpoint": server.url, "account_name": "me", "anon": True}),
        }[scheme]
        assert bpmat.open(f"{root}/a b", storage_options=options).version == 1
        assert_equal(bpmat.open(f"{root}/a b", 0, storage_options=options).to_anndata(), data)
        assert_same(
            bpmat.open(f"{root}/m", storage_options=options)[:, :], bpmat.open("box/m")[:, :]
        )
        with pytest.raises(FileNotFoundError, match=f"{root}/none"):
            bpmat.open(f"{root}/none", storage_options=options)
        with pytest.raises(ValueError, match="plain HTTP is only read"):
            bpmat.open(f"{server.url}/box/a b").update(uns={"note": 2})


def test_requests_are_few(bucket, s3, large):
    ds = bpmat.convert(large, f"{bucket}/ds", cells="rows")
    for number in range(12):
        ds.update(uns={"n": number})
    s3.reset()
    ds = bpmat.open(ds.path)
    assert len(s3.requests) == 2

    rows = np.random.default_rng(0).choice(40_000, 100)
    assert_same(ds.X[rows], large[rows])
    assert len(s3.requests) < 110
    assert sum(s3.sizes) < ds.nbytes / 10
    for scan in (lambda x: x[:, :].sum(dtype="f8"), lambda x: x.sum()):
        s3.reset()
        assert scan(bpmat.open(ds.path).X) == pytest.approx(large.sum(dtype="f8"))
        assert len(s3.requests) < 25
        assert sum(s3.sizes) < ds.nbytes * 1.05

    ds.build_gene_index()
    s3.reset()
    assert_same(bpmat.open(ds.path).X[:, [5]], large[:, [5]])
    assert sum(s3.sizes) < large.nnz


def test_a_loader_takes_blocks_and_a_cache_spares_later_epochs(bucket, s3, large):
    url = bpmat.convert(large, f"{bucket}/ds", cells="rows").path

    def first_batch(**options):
        s3.reset()
        batch = next(iter(bpmat.Loader(bpmat.open(url), 64, threads=1, **options)))
        assert_same(batch["X"], large[batch["index"]])
        return len(s3.requests)

    assert first_batch(block_size=32) * 3 < first_batch()

    def epoch():
        s3.reset()
        ds = bpmat.open(url, storage_options={"cache_dir": "cache"})
        for batch in bpmat.Loader(ds, 4096):
            assert (batch["X"] != large[batch["index"]]).nnz == 0
        return sum(s3.sizes) / ds.nbytes

    assert 0.99 < epoch() < 1.05
    assert epoch() < 0.001
    next(Path("cache").glob("*/3")).write_bytes(b"torn")
    assert 0.01 < epoch() < 0.1
    assert epoch() < 0.001


def test_a_bad_network_changes_no_result(bucket, s3, large):
    rng = random.Random(0)
    s3.fault = lambda request: rng.choice(["drop", "503", "cut", "lose"] + [None] * 16)
    ds = bpmat.convert(large, f"{bucket}/ds", cells="rows")
    ds.append(bpmat.convert(large[:5], "few", cells="rows"), key="few")
    ds = bpmat.open(ds.path)
    assert ds.version == 1
    assert_same(ds.X[::400], sp.vstack([large, large[:5]])[::400])
    assert (ds.X[:40_000] != large).nnz == 0


@pytest.mark.parametrize("fault", ["503", "lose"])
def test_a_dead_network_is_a_clear_error_until_it_is_back(bucket, s3, fault):
    counts = random_counts(20, 30)
    x = bpmat.convert(counts, f"{bucket}/ds", cells="rows").X
    s3.fault = lambda request: fault
    with pytest.raises(OSError, match=f"{bucket}/ds/fragments/"):
        x[:, :]
    s3.fault = lambda request: None
    assert_same(x[:, :], counts)


def test_a_commit_whose_reply_is_lost_lands_once(bucket, s3):
    ds = bpmat.convert(sample("abc"), f"{bucket}/ds")
    lost = []

    def lose_each_once(request):
        if request.startswith("PUT") and "/versions/" in request and request not in lost:
            lost.append(request)
            return "lose"

    s3.fault = lose_each_once
    ds.append(sample("abd", prefix="d"), key="second")
    line = nd.zeros(3, urlpath=f"{bucket}/line")
    line[:] = line + 1
    assert len(lost) == 3
    assert (bpmat.open(ds.path).version, bpmat.open(ds.path).X[:, :].shape) == (1, (8, 4))
    assert (nd.open(line.urlpath).version, nd.open(line.urlpath)[0]) == (1, 1)


def test_racing_writers_all_land(bucket):
    url = bpmat.convert(sample("abc"), f"{bucket}/ds").path

    def append(number):
        bpmat.open(url).append(sample("abc", seed=number, prefix=f"{number}-"), key=str(number))

    def create(number):
        try:
            return bpmat.convert(sample("abc", number + 1), f"{bucket}/new").n_obs
        except FileExistsError:
            return 0

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(6)))
        created = [cells for cells in pool.map(create, range(6)) if cells]
    ds = bpmat.open(url)
    assert (ds.version, ds.n_obs, ds.obs_names.is_unique) == (6, 28, True)
    ds.verify()
    assert created == [bpmat.open(f"{bucket}/new").n_obs]


def test_a_server_without_conditional_puts_is_not_written_to(s3):
    s3.fault = lambda request: "accept"
    for options in (s3.options, {**s3.options, "conditional_put": "disabled"}):
        with pytest.raises(ValueError, match="lacks sound conditional puts"):
            bpmat.convert(sample("abc"), f"{s3.prefix}/ds", storage_options=options)
    assert not [line for line in s3.requests if line.startswith("PUT") and "/tmp/" not in line]


def test_mistakes_are_told_without_a_retry(s3):
    url = bpmat.convert(sample("abc"), f"{s3.prefix}/ds", storage_options=s3.options).path
    for path, options, error, cause in [
        (url, {"secret_access_key": "wrong-secret"}, PermissionError, "SignatureDoesNotMatch"),
        (url, {"access_key_id": "wrong-key-id"}, PermissionError, "InvalidAccessKeyId"),
        (url, {"secret_acess_key": "wrong-secret"}, ValueError, "not a storage option"),
        (url, {"access_key_id": "wrong-key\n"}, OSError, "line break"),
        ("s3://none/ds", {}, FileNotFoundError, "no such bucket"),
        (f"{url}2", {}, FileNotFoundError, "there is no dataset"),
        (f"{url}?sig=wrong-secret", {}, ValueError, "query"),
        (url.replace("s3://", "s3://me:wrong-secret@"), {}, ValueError, "password"),
        (url.replace("s3:", "ftp:"), {}, ValueError, "must start with"),
    ]:
        s3.reset()
        with pytest.raises(error, match=cause) as raised:
            bpmat.open(path, storage_options={**s3.options, **options})
        assert "wrong-" not in str(raised.value)
        assert len(s3.requests) <= 5

    public = {"endpoint": s3.url, "anon": True}
    with pytest.raises(PermissionError):
        bpmat.open(url, storage_options=public).update(uns={"a": 1})


def test_secrets_are_not_shown_or_stored(s3):
    given = {"storage_options": s3.options}
    ds = bpmat.convert(sample("abc"), f"{s3.prefix}/ds", **given)
    a = nd.ones(3, urlpath=f"{s3.prefix}/a", **given)
    (a + 1).save("sum")
    matrix = bpmat.DirMatrix.from_matrix(ds.X, f"{s3.prefix}/m", **given)
    bpmat.concat([ds, sample("abc", prefix="d")], "joined")
    shown = [ds, ds._repr_html_(), vars(ds), ds.X, a, a.info, (a + 1).info, matrix, ds.history()]
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert s3.prefix in repr(stored)
    for secret in servers.KEYS.values():
        assert secret not in repr([shown, stored])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_handles_work_after_a_fork(bucket, s3_port, large, monkeypatch):
    # A fork holds the GIL while it waits for the loader's threads, and the proxy needs that.
    monkeypatch.setenv("AWS_ENDPOINT", f"http://{servers.HOST}:{s3_port}")
    x = bpmat.convert(large, f"{bucket}/ds", cells="rows").X
    batches = iter(bpmat.Loader(x, 64))
    next(batches)

    def in_child():
        assert_same(x[::999], large[::999])
        bpmat.convert(sample("abc"), f"{bucket}/child")

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert bpmat.open(f"{bucket}/child").shape == (4, 3)
    batch = next(batches)
    assert_same(batch["X"], large[batch["index"]])
