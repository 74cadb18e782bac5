"""Converting, reading, viewing and updating datasets."""

import copy
import multiprocessing
import os
import pickle
import runpy
import shutil
from datetime import timedelta
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import bpmat
from annotated import assert_equal, everything, sample, save, view_of
from support import FIXTURES, assert_same, files_of, python, random_counts

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


@pytest.fixture
def data():
    return everything()


@pytest.fixture
def ds(data):
    return bpmat.convert(data, "d.bpmat")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_everything_comes_back_from_h5ad(data, compression):
    save(data, "in.h5ad", compression=compression)
    stored = bpmat.convert("in.h5ad", "d.bpmat")
    bpmat.convert(stored, "out.h5ad", compression=compression)
    assert_equal(anndata.read_h5ad("out.h5ad"), data)
    assert_equal(stored.to_anndata(), data)
    with h5py.File("out.h5ad") as file:
        assert file["X/data"].compression == compression
        assert file["X/indptr"].dtype.kind == "i"
    assert_same(anndata.read_h5ad("out.h5ad", backed="r").X[3:9], data.X[3:9])


def test_everything_comes_back_from_memory(data, ds):
    assert_equal(ds.to_anndata(), data)
    assert_equal(bpmat.convert(data, "d.h5ad").to_anndata(), data)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0), (1, 1)])
def test_empty_axes(shape):
    data = sample([f"g{i}" for i in range(shape[1])], shape[0], obsm={"x": np.ones((shape[0], 2))})
    data.layers["dense"] = np.ones(shape)
    ds = bpmat.convert(data, "d.bpmat")
    ds.build_gene_index()
    bpmat.convert(ds, "d.h5ad", compression="gzip")
    found = anndata.read_h5ad("d.h5ad")
    assert found.shape == ds.shape == ds.X[:, :].shape == shape
    assert_equal(dict(found.layers), dict(data.layers))
    assert_equal(dict(found.obsm), dict(data.obsm))


def test_long_annotations_cross_pages_and_chunks():
    cells, rng = 150_000, np.random.default_rng(0)
    obs = {"n": rng.integers(0, 99, cells), "kind": pd.Categorical(rng.integers(0, 300, cells))}
    data = sample("ab", cells, obs=obs, obsm={"pca": rng.random((cells, 3))})
    ds = bpmat.convert(save(data, "in.h5ad", compression="gzip"), "d.bpmat")
    for source in (ds, bpmat.open("in.h5ad")):
        for cells_wanted in (slice(None), slice(65_000, 70_000), rng.permutation(cells)[:70_000]):
            bpmat.convert(source[cells_wanted], "out.h5ad", overwrite=True, compression="gzip")
            assert_equal(anndata.read_h5ad("out.h5ad"), view_of(data, cells_wanted))


def test_thousands_of_columns():
    data = sample("ab", obs={f"column number {i}": np.arange(4) + i for i in range(4500)})
    bpmat.convert(bpmat.convert(data, "d.bpmat"), "d.h5ad")
    with h5py.File("d.h5ad") as file:
        assert list(file["obs"].attrs["column-order"]) == list(data.obs)
    assert "and 4460 more" in repr(bpmat.open("d.bpmat"))


def test_the_parts_read_alone(data, ds):
    assert (ds.shape, ds.X.dtype, ds.X.nnz, len(ds)) == ((30, 20), "f4", data.X.nnz, 30)
    assert_same(ds.X[[3, 1], ["gene7", "gene2"]], data.X[[3, 1]][:, [7, 2]])
    assert_same(ds.X.T["gene7"], data.X.T[7])
    assert_same(ds.layers["scaled"][2:], data.layers["scaled"][2:])
    assert_same(ds.raw.X[:, "gene24"], data.raw.X[:, 24])
    assert_equal(ds.obsp["distances"].tocsr(), data.obsp["distances"], "obsp")
    assert_equal(ds.varp["dense"].toarray(), data.varp["dense"])
    assert_equal(ds.read_obs(["kind", "f4"]), data.obs[["kind", "f4"]])
    assert_equal(ds.read_obs("kind", index=False), data.obs[["kind"]].reset_index(drop=True))
    for name in ("obs", "var", "uns"):
        assert_equal(getattr(ds, name), getattr(data, name))
    for name in ("pca", "cube", "frame"):
        assert_equal(ds.obsm[name], data.obsm[name])
    assert_equal(ds.raw.var, data.raw.var)
    assert ds.obs_names.equals(data.obs_names)
    with pytest.raises(KeyError, match=r"no obs/plate; beside it are \"i1\""):
        ds.read_obs(["plate"])
    with pytest.raises(KeyError, match="no layers/counts"):
        ds.layers["counts"]


def test_opening_and_describing_read_no_fragment(ds):
    shutil.rmtree("d.bpmat/fragments")
    reopened = bpmat.open("d.bpmat")
    assert reopened.shape == reopened.X.shape == (30, 20)
    assert "layers: 'log1p', 'csc'" in repr(reopened[:3])
    assert "<code>CD4/CD8 比</code></td><td>float64" in reopened._repr_html_()


def test_names_stay_text_in_html():
    ds = bpmat.convert(sample("ab", obs={"<script>": range(4)}), "<b>.bpmat")
    assert "<script>" not in ds._repr_html_()
    assert "<b>" not in ds._repr_html_()


def test_no_x():
    data = anndata.AnnData(obs=pd.DataFrame({"n": [1, 2]}, ["a", "b"]))
    ds = bpmat.convert(save(data, "in.h5ad"), "d.bpmat")
    assert (ds.X, ds.raw, dict(ds.layers), ds.uns) == (None, None, {}, {})
    bpmat.convert(ds, "out.h5ad")
    assert_equal(anndata.read_h5ad("out.h5ad"), data)
    with pytest.raises(KeyError, match="there is no X"):
        bpmat.convert(ds, "m", format="bpcells")


@pytest.mark.parametrize(
    "index",
    [pd.array(["a", None, "c", "d"], "string"), pd.Categorical(["b", "a", "c", "d"])],
    ids=["nullable", "categorical"],
)
def test_other_kinds_of_index(index):
    save(sample("ab"), "in.h5ad")
    with h5py.File("in.h5ad", "a") as file:
        anndata.io.write_elem(file, "obs", pd.DataFrame({"n": range(4)}, pd.Index(index)))
    ds = bpmat.convert("in.h5ad", "d.bpmat")
    bpmat.convert(ds, "out.h5ad")
    with h5py.File("out.h5ad") as file:
        assert_equal(anndata.io.read_elem(file["obs"]).index.array, index)
    assert ds["c"].obs.n.tolist() == [2]


def test_repeated_names_are_kept_but_are_ambiguous():
    ds = bpmat.convert(sample("aba"), "d.bpmat")
    assert ds.var_names.tolist() == ["a", "b", "a"]
    assert ds[:, "b"].shape == (4, 1)
    with pytest.raises(KeyError, match='"a" is ambiguous: several genes'):
        ds[:, "a"]


def test_what_cannot_be_carried_over_is_named_with_the_way_out(data):
    save(data, "in.h5ad")
    with h5py.File("in.h5ad", "a") as file:
        file["uns/z"] = np.array([1j])
        file["obsm/short"] = np.zeros((2, 2))
        file.create_group("obsm/airr").attrs["encoding-type"] = "awkward-array"
        file["notes"] = 1
    parts = ["notes", "obsm/airr", "obsm/short", "uns/z"]
    with pytest.raises(bpmat.FormatError, match=r"in\.h5ad") as caught:
        bpmat.convert("in.h5ad", "d.bpmat")
    for words in ["complex", "awkward-array", "there are 30 cells", '--exclude "uns/z"', *parts]:
        assert words in str(caught.value)
    assert os.listdir() == ["in.h5ad"]
    assert_equal(bpmat.convert("in.h5ad", "d.bpmat", exclude=parts).to_anndata(), data)
    with pytest.raises(KeyError, match="no uns/typo to leave out"):
        bpmat.convert("in.h5ad", "e.bpmat", exclude="uns/typo")


@pytest.mark.parametrize(
    "odd",
    [{1: 2}, {"a"}, [1, "a"], [[1], [2, 3]], np.array(["2020"], "M8[Y]"), 2**70, b"\xff", len],
    ids=repr,
)
def test_odd_objects_in_memory_are_named(odd):
    with pytest.raises(ValueError, match=r'uns/odd can\'t be carried over.*exclude=\["uns/odd"\]'):
        bpmat.convert(sample("ab", uns={"odd": odd}), "d.bpmat")


def test_endless_nesting_is_refused():
    data = sample("ab")
    save(data, "in.h5ad")
    with h5py.File("in.h5ad", "a") as file:
        file["uns/a"] = file["uns/b"] = file["uns"]
    with pytest.raises(ValueError, match="past the limit"):
        bpmat.convert("in.h5ad", "d.bpmat")
    data.uns["loop"] = data.uns
    with pytest.raises(ValueError, match="past the limit"):
        bpmat.convert(data, "d.bpmat")


@pytest.mark.parametrize("name", ["../up", "/X", "a//b", ".", "", "a\0b", "n/m"])
def test_no_name_becomes_a_path(name):
    data = sample("ab", obs={"n": range(4), name: range(4)}, uns={name: 1})
    ds = bpmat.convert(data, "d.bpmat")
    assert_equal(ds.to_anndata(), data)
    with pytest.raises(ValueError, match="can't have the name"):
        bpmat.convert(ds, "d.h5ad")
    assert os.listdir() == ["d.bpmat"]


KEYS = [
    slice(3, 20, 2),
    [5, 5, 0],
    (slice(None), ["gene9", "gene1"]),
    (np.arange(30) % 3 == 0, np.arange(20)[::-1]),
    (["cell4"], 2),
    (slice(0), slice(0)),
]


@pytest.mark.parametrize("key", KEYS, ids=map(str, range(len(KEYS))))
def test_views_agree_with_anndata(data, ds, key):
    view, expected = ds[key], view_of(data, key)
    assert_equal(view.to_anndata(), expected)
    assert_equal(pickle.loads(pickle.dumps(view))[:, :].to_anndata(), expected)
    assert_equal(bpmat.convert(view, "v.bpmat").to_anndata(), expected)


def test_views_of_views_and_masks(data, ds):
    view = ds[ds.obs.kind == "a"]
    assert_equal(
        view[1:, ::2].to_anndata(), view_of(view_of(data, data.obs.kind == "a"), np.s_[1:, ::2])
    )
    shuffled = (ds.obs.kind == "a")[::-1]
    for sliced in (ds, ds.X, ds.obsp["dense"]):
        with pytest.raises(ValueError, match="mask's index"):
            sliced[shuffled]
    assert ds.X.T[ds.var["bool"]].shape == (data.var["bool"].sum(), 30)
    with pytest.raises(IndexError, match="cell 30 is out of range"):
        ds[30]
    with pytest.raises(ValueError, match="this is a view"):
        view.update(uns={"a": 1})


def test_update_adds_replaces_and_removes_without_rewriting_x(data, ds):
    view, x, before = ds[:5], ds.X, files_of("d.bpmat/fragments")
    changes = {
        "obs": data.obs[[]].assign(kind=range(30), cluster=pd.Categorical(["x", "y"] * 15)),
        "var": data.var[[]].assign(hvg=True),
        "obsm": {"frame": np.ones((30, 2)), "umap": data.obs[["i4"]]},
        "obsp": {"knn": sp.eye(30, format="csr")},
        "layers": {"twice": data.X * 2},
        "uns": {"numbers": {"only": 1}},
    }
    ds.update(**changes, remove=["obs/f4", "varp", "uns/title"])

    expected = data.copy()
    del expected.obs["f4"], expected.varp, expected.uns["title"]
    for name, members in changes.items():
        for key, member in members.items():
            getattr(expected, name)[key] = member
    assert_equal(ds.to_anndata(), expected)
    assert_equal(bpmat.open("d.bpmat").to_anndata(), expected)
    assert before.items() < files_of("d.bpmat/fragments").items()
    assert (ds.version, view.version, pickle.loads(pickle.dumps(x))._owner.version) == (1, 0, 0)
    assert_equal(bpmat.open("d.bpmat", version=0).to_anndata(), data)

    ds.consolidate()
    assert ds.vacuum(timedelta(0)).files == 2
    ds.verify()
    assert [c.operation for c in ds.history()] == ["create", "update", "consolidate", "vacuum"]
    assert_equal(ds.to_anndata(), expected)


def test_update_refuses_what_does_not_fit(data, ds):
    for changes, message in [
        ({"obs": data.obs[::-1]}, "index of the new obs"),
        ({"obs": data.obs.reset_index()}, "index of the new obs"),
        ({"var": data.var[1:]}, "index of the new var"),
        ({"obs": {"a": np.ones(30)}}, "not a frame"),
        ({"obsm": {"a": np.ones((29, 2))}}, "obsm/a can't be stored.*30 cells"),
        ({"obsm": {"a": data.obs[::-1]}}, "index is not the cells' names"),
        ({"layers": {"a": np.ones((30, 21))}}, "20 genes"),
        ({"remove": "obs/_index"}, "is an index"),
    ]:
        with pytest.raises(ValueError, match=message):
            ds.update(**changes)
    assert bpmat.open("d.bpmat").version == 0
    assert len(os.listdir("d.bpmat/fragments")) == 1


def test_frames_are_copies(data, ds):
    ds.obs["new"] = 1
    ds.obs.index.name = "renamed"
    assert_equal(ds.to_anndata(), data)
    ds.update(obs=ds.obs)
    assert bpmat.open("d.bpmat").obs.new.sum() == 30


def test_only_an_earlier_output_is_overwritten(data, ds):
    other = sample("ab")
    bpmat.convert(data, "d.h5ad")
    for path in ("d.bpmat", "d.h5ad"):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            bpmat.convert(other, path)
        with pytest.raises(FileExistsError, match="one of the inputs"):
            bpmat.convert(bpmat.open(path)[:3], path, overwrite=True)
        assert bpmat.convert(other, path, overwrite=True).shape == (4, 2)
    assert_equal(ds.to_anndata(), data)
    with pytest.raises(bpmat.ConflictError, match="overwritten since"):
        ds.update(uns={"a": 1})

    Path("notes").mkdir()
    Path("notes/a.h5ad").write_text("mine")
    shutil.copytree(FIXTURES / "format-1" / "dense", "array")
    for path, format in [
        ("notes", "bpmat"),
        ("notes", "h5ad"),
        ("notes/a.h5ad", None),
        ("array", None),
    ]:
        with pytest.raises(FileExistsError, match="never overwritten"):
            bpmat.convert(other, path, format=format, overwrite=True)
    assert files_of("notes") == {"a.h5ad": b"mine"}


@pytest.mark.parametrize("out", ["d.bpmat", "d.h5ad"])
def test_a_full_disk_leaves_nothing(out):
    save(sample([f"g{i}" for i in range(500)], 2000), "in.h5ad")
    code = f"""
import bpmat, resource, signal
source = bpmat.open("in.h5ad")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    bpmat.convert(source, {out!r})
except OSError as error:
    print(error)
"""
    assert out in python(code)
    assert os.listdir() == ["in.h5ad"]


def test_bpcells_directories_go_in_and_out():
    counts = random_counts(5, 3)
    names = {"row_names": list("abcde"), "col_names": list("xyz")}
    bpmat.DirMatrix.from_scipy_sparse(counts, "m", **names)
    with pytest.raises(ValueError, match="5 rows or its 3 columns are the cells"):
        bpmat.convert("m", "d.bpmat")
    ds = bpmat.convert("m", "d.bpmat", cells="cols")
    assert (ds.obs_names.tolist(), ds.X.dtype) == (list("xyz"), "u4")
    assert_same(ds.X[:, :], counts.T)

    seurat = bpmat.convert(ds, "seurat", format="bpcells", cells="cols")
    assert (seurat.order, seurat.col_names) == ("col", list("xyz"))
    assert_same(seurat[:, :], counts)
    assert isinstance(bpmat.open("seurat"), bpmat.DirMatrix)
    assert isinstance(bpmat.open(FIXTURES / "format-1" / "dense"), bpmat.arrays.Array)


def test_a_layer_can_take_the_place_of_x(data, ds):
    assert_same(bpmat.convert(ds, "a.bpmat", layer="log1p").X[:, :], data.layers["log1p"])
    raw = bpmat.convert(ds, "b.bpmat", layer="raw").to_anndata()
    assert_equal(raw.X, data.raw.X)
    assert_equal(raw.var, data.raw.var)
    assert_equal(raw.obs, data.obs)


def test_a_loaded_dataset_needs_no_files(data, ds):
    loaded = ds.load()
    assert_equal(pickle.loads(pickle.dumps(loaded)).to_anndata(), data)
    shutil.rmtree("d.bpmat")
    assert_equal(loaded.to_anndata(), data)


def total(matrix):
    return matrix[:, :].sum()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_handles_pickle_and_fork(data, ds):
    total(ds.X)
    handles = [ds.X, ds[2:].raw.X.T, copy.copy(ds).layers["log1p"]]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(total, handles) == list(map(total, handles))
    pickled = pickle.dumps(ds)
    shutil.rmtree("d.bpmat")
    bpmat.convert(data, "d.bpmat")
    with pytest.raises(bpmat.FormatError, match="no longer holds"):
        pickle.loads(pickled)


def test_any_damaged_byte_is_an_error_or_harmless():
    data = sample([f"g{i}" for i in range(30)], 70, obs={"kind": pd.Categorical(["a", "b"] * 35)})
    data.layers["log1p"] = data.X.log1p()
    bpmat.convert(data, "d.bpmat").build_gene_index()
    for file in Path("d.bpmat/fragments").iterdir():
        sound = file.read_bytes()
        for at in range(0, len(sound), 23):
            file.write_bytes(sound[:at] + bytes([sound[at] ^ 0x10]) + sound[at + 1 :])
            ds = bpmat.open("d.bpmat")
            with pytest.raises(bpmat.FormatError, match=file.name):
                ds.verify()
            try:
                found, gene = ds.to_anndata(), ds.X[:, 3]
            except bpmat.FormatError as error:
                message = str(error)
            else:
                message = file.name
                assert_equal(found, data)
                assert_same(gene, data.X[:, 3])
            assert file.name in message
        file.write_bytes(sound)


def test_a_dataset_of_format_1_opens():
    samples = runpy.run_path(FIXTURES / "make_stores.py")["dataset_samples"]()
    parts = dict(zip(["first", "second", "third"], samples, strict=True))
    ds = bpmat.open(FIXTURES / "format-1" / "dataset")
    ds.verify()
    expected = anndata.concat(parts, join="outer", label="sample", pairwise=True)
    assembled = bpmat.open(FIXTURES / "format-1" / "assembled")[:, expected.var_names].to_anndata()
    for name in ("X", "obs", "obsm", "obsp", "layers"):
        assert_equal(getattr(assembled, name), getattr(expected, name), name)

    expected = expected[:, [f"g{i}" for i in range(5, 306)]].copy()
    expected.obs["late"] = np.arange(len(expected))
    found = ds.to_anndata()
    for name in ("X", "obs", "obsm", "obsp", "layers"):
        assert_equal(getattr(found, name), getattr(expected, name), name)
    assert_same(ds.X[:, "g7"], expected[:, "g7"].X)
    assert (ds.var.number.tolist(), ds.uns) == (
        list(range(5, 306)),
        {"note": {"a": "é", "b": None}},
    )
    assert bpmat.open(ds.path, version=0).shape == (93, 310)


def test_assigning_to_a_part_is_refused(ds):
    for name in ("X", "obs", "var_names", "uns", "layers"):
        with pytest.raises(AttributeError):
            setattr(ds, name, None)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [("X/indptr", 0, "ends at 0, but there are"), ("obs/kind/categories", "a", "repeated")],
)
def test_damage_that_anndata_would_pass_on_is_an_error(place, value, message):
    with h5py.File(
        save(sample("ab", obs={"kind": pd.Categorical(list("abab"))}), "in.h5ad"), "a"
    ) as file:
        file[place][:] = value
    with pytest.raises(bpmat.FormatError, match=f"in.h5ad.*{message}"):
        bpmat.convert("in.h5ad", "d.bpmat")


def test_pandas_other_kinds_of_column():
    arrow = {
        "flag": pd.array([True, None] * 2, "bool[pyarrow]"),
        "n": pd.array([1, 2] * 2, "int8[pyarrow]"),
    }
    ds = bpmat.convert(sample("ab", obs={**arrow, "object": [True, None] * 2}), "d.bpmat")
    assert ds.obs.dtypes.tolist() == ["boolean", "Int8", "boolean"]
    for odd in (pd.cut([1, 2, 3, 4], 2), [1, "a", None, 2.5], pd.date_range("2020", periods=4)):
        with pytest.raises(ValueError, match="obs/odd can't be carried over: it holds"):
            bpmat.convert(sample("ab", obs={"odd": odd}), "e.bpmat")
