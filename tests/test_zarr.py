"""AnnData's Zarr stores, against anndata."""

import json
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr

import bpmat
from annotated import assert_equal, everything, sample
from support import assert_same, python, random_counts, run

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def data():
    data = everything()
    # zarr has no fields that are lists, and anndata 0.13 no slashes in the names of columns.
    data.uns["ranks"] = np.array([("é", 1.5), ("bcd", 2)], [("name", "U3"), ("p", "f4")])
    data.uns["numbers"]["deep"] = {"er": 2**62}
    for frame in (data.obs, data.var, data.raw.var, data.uns["table"]):
        del frame["CD4/CD8 比"]
    return data


def save(data, path, version=3, **options):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    anndata.io.write_elem(group, "/", data, dataset_kwargs=options)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_everything_is_read(data, version):
    save(data, "in.zarr", version)
    assert_equal(bpmat.convert("in.zarr", "d.bpmat").to_anndata(), anndata.read_zarr("in.zarr"))
    for root, name in [("in.zarr", "content"), (".", "folder")]:
        zipped = shutil.make_archive(
            f"zips/{name}", "zip", root, "in.zarr" if root == "." else None
        )
        assert_equal(bpmat.open(zipped).to_anndata(), anndata.read_zarr("in.zarr"))


@pytest.mark.parametrize("path", ["out.zarr", "out.zarr.zip"])
@pytest.mark.parametrize("version", [2, 3])
def test_everything_is_written(data, path, version):
    written = bpmat.convert(data, path, zarr_version=version)
    group = zarr.open_consolidated(zarr.storage.ZipStore(path) if "zip" in path else path, mode="r")
    assert group.metadata.zarr_format == version
    ours, theirs = anndata.read_zarr(group), anndata.read_zarr(save(data, "theirs.zarr", version))
    # On pandas 3, anndata writes all text as nullable, and reads any other as objects.
    assert_equal(
        *(bpmat.convert(one, "both.bpmat", overwrite=True).to_anndata() for one in (ours, theirs))
    )
    assert_equal(written.to_anndata(), data)


@pytest.mark.parametrize("version", [2, 3])
def test_many_chunks_both_ways(version):
    cells = 300_000
    obs = pd.DataFrame({"n": np.arange(cells)}, [f"cell{i}" for i in range(cells)])
    obsm = {"pca": np.random.default_rng(0).normal(size=(cells, 5))}
    data = anndata.AnnData(random_counts(cells, 12, dtype="f4"), obs, obsm=obsm)
    written = bpmat.convert(data, "out.zarr", zarr_version=version)
    assert (zarr.open_array("out.zarr/X/data").shards is None) == (version == 2)
    assert_equal(anndata.read_zarr("out.zarr"), data)
    assert_equal(written.to_anndata(), data)


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (7, 5), "shards": (14, 10)},
        {"chunks": (7, 5), "compressors": zarr.codecs.GzipCodec()},
        {"chunks": (40, 3), "serializer": zarr.codecs.BytesCodec(endian="big")},
        {"chunks": (7, 5), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    ],
    ids=["shards", "gzip", "big-endian", "transposed"],
)
def test_grids_and_codecs(options):
    data = sample([f"g{i}" for i in range(23)], 40)
    values = data.X.toarray()
    values[:14] = 0
    group = zarr.open_group(save(data, "in.zarr"))
    array = group.create_array("X", data=values, overwrite=True, **options)
    array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    np.testing.assert_array_equal(
        bpmat.open("in.zarr").X[[30, 3], 4:].toarray(), values[[30, 3], 4:]
    )
    np.testing.assert_array_equal(bpmat.convert("in.zarr", "d.bpmat").to_anndata().X, values)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 3)])
def test_empty_matrices(shape):
    data = anndata.AnnData(random_counts(*shape, density=0))
    assert bpmat.convert(data, "out.zarr").X[:, :].shape == shape
    assert anndata.read_zarr("out.zarr").shape == shape


@pytest.mark.parametrize("name", ["..", "../../escaped", "zarr.json", ".zattrs", "a\\b"])
def test_no_name_becomes_a_path(name):
    with pytest.raises(ValueError, match="can't have the name"):
        bpmat.convert(sample("ab", obs={name: range(4)}), "out.zarr")
    assert not list(Path().iterdir())


def test_a_column_with_a_slash_comes_back():
    written = bpmat.convert(sample("ab", obs={"CD4/CD8": range(4)}), "out.zarr")
    assert list(written.obs["CD4/CD8"]) == list(anndata.read_zarr("out.zarr").obs["CD4/CD8"])


def test_a_listed_column_is_not_sought_outside_the_store():
    bpmat.convert(sample("ab", obs={"n": range(4)}), "in.zarr")
    shutil.copytree("in.zarr/obs/n", "secret")
    about = json.loads(Path("in.zarr/obs/zarr.json").read_text())
    about["attributes"]["column-order"] = ["../../secret"]
    Path("in.zarr/obs/zarr.json").write_text(json.dumps(about))
    with pytest.raises(bpmat.FormatError, match="is not there"):
        bpmat.convert("in.zarr", "out.bpmat")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("X/data/c/0", "X/data: a chunk can't be read"),
        ("obs/_index/c/0", "obs/_index: a chunk can't be read"),
        ("X/zarr.json", "X/zarr.json: EOF"),
    ],
)
def test_a_file_that_is_cut_short_is_named(file, message):
    bpmat.convert(sample("abcdef", 50), "in.zarr")
    path = Path("in.zarr", file)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(bpmat.FormatError, match=message):
        bpmat.convert("in.zarr", "out.bpmat")


def test_a_part_that_has_lost_its_description_is_missed():
    bpmat.convert(sample("ab"), "in.zarr")
    Path("in.zarr/X/zarr.json").unlink()
    with pytest.raises(bpmat.FormatError, match="X can't be carried over"):
        bpmat.convert("in.zarr", "out.bpmat")


def test_a_pickled_object_is_never_loaded():
    save(sample("ab", obs={"n": list("wxyz")}), "in.zarr", 2)
    (about,) = (path for path in Path("in.zarr/obs/n").rglob(".zarray") if "|O" in path.read_text())
    about.write_text(json.dumps({**json.loads(about.read_text()), "filters": [{"id": "pickle"}]}))
    with pytest.raises(bpmat.FormatError, match=r"obs/n can't be carried over: .*pickle"):
        bpmat.convert("in.zarr", "out.bpmat")


def test_shards_are_read_and_written_after_a_fork():
    data = anndata.AnnData(random_counts(3000, 300))
    bpmat.convert(data, "in.zarr")
    code = """
import bpmat, os, signal
ds = bpmat.convert("in.zarr", "parent.zarr")
if os.fork() == 0:
    signal.alarm(30)
    print(bpmat.convert(ds, "child.zarr").X[:, :].sum(), flush=True)
    os._exit(0)
os.wait()
"""
    assert int(python(code)) == data.X.sum()


def test_one_matrix_of_a_store(data):
    bpmat.convert(data, "in.zarr")
    run("convert", "in.zarr", "m", "--format", "bpcells", "--group", "raw/X")
    assert_same(bpmat.DirMatrix("m")[:, :], data.raw.X)


def test_a_string_that_outruns_its_chunk():
    save(anndata.AnnData(np.ones((1, 1), "f4")), "in.zarr", 3, compressors=None)
    names = min(Path("in.zarr/obs/_index").rglob("c/0"), key=lambda path: "mask" in path.parts)
    names.write_bytes(names.read_bytes().replace(b"\1\0\0\0" + b"0", b"c\0\0\0" + b"0"))
    with pytest.raises(bpmat.FormatError, match=r"in\.zarr: /obs/_index.* chunk"):
        bpmat.convert("in.zarr", "out.h5ad")


@pytest.mark.parametrize("version", [2, 3])
def test_a_replaced_store_is_not_read_as_the_old_one(version):
    old = bpmat.open(save(sample("abc"), "in.zarr", version))
    bpmat.convert(sample("abc", seed=1), "in.zarr", overwrite=True, zarr_version=version)
    with pytest.raises(bpmat.FormatError, match="replaced since it was opened"):
        old.X[:, :]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["U3", "S3"])
def test_padded_strings_have_their_fill_value(version, dtype):
    uns = zarr.open_group(save(sample("abc"), "in.zarr", version))["uns"]
    fill = np.array("NA", dtype)[()]
    array = uns.create_array("labels", shape=(4,), chunks=(2,), dtype=dtype, fill_value=fill)
    array[:2] = ["a", "b"]
    assert bpmat.open("in.zarr").uns["labels"].tolist() == ["a", "b", "NA", "NA"]
