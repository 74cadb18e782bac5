"""Concatenating and appending, against anndata."""

import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import bpmat
from annotated import assert_equal, everything, sample, save
from support import assert_same, dense

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


def by_concat(samples, path="all.bpmat", **options):
    return bpmat.concat(samples, path, **options)


def by_appends(samples, path="all.bpmat", **options):
    (key, first), *others = samples.items()
    ds = bpmat.concat({key: first}, path, **{k: v for k, v in options.items() if k != "join"})
    ds.build_gene_index()
    for key, other in others:
        ds.append(other, key, join=options.get("join", "outer"), force=options.get("force", False))
    return bpmat.open(path)


@pytest.fixture(params=[by_concat, by_appends], ids=["concat", "append"])
def join(request):
    return request.param


def as_objects(column):
    return [None if pd.isna(value) else value for value in column]


@st.composite
def samples(draw):
    found = {}
    for i in range(draw(st.integers(1, 4))):
        genes = ["shared", *draw(st.lists(st.sampled_from("abcdef"), unique=True))]
        cells, rng = draw(st.sampled_from([1, 3, 80])), np.random.default_rng(i)
        data = sample(draw(st.permutations(genes)), cells, i, draw(st.sampled_from(["f4", "u2"])))
        optional = {
            "n": rng.integers(0, 9, cells).astype(draw(st.sampled_from(["i1", "u4", "f4"]))),
            "flag": rng.random(cells) < 0.5,
            "kind": draw(st.sampled_from([pd.Categorical, list]))(rng.choice(list("xyz"), cells)),
        }
        for name in draw(st.sets(st.sampled_from(sorted(optional)))):
            data.obs[name] = optional[name]
        if draw(st.booleans()):
            data.layers["twice"] = data.X * 2
        if draw(st.booleans()):
            data.obsm["pca"] = rng.random((cells, 2))
        data.obsp["graph"] = sp.random(cells, cells, 0.3, "csr", random_state=i)
        data.var["upper"] = data.var_names.str.upper()
        found[f"s{i}"] = data
    return found


@settings(max_examples=40)
@given(given=samples(), how=st.sampled_from(["outer", "inner"]))
@pytest.mark.parametrize("join", [by_concat, by_appends], ids=["concat", "append"])
def test_joins_agree_with_anndata(tmp_path_factory, join, given, how):
    ds = join(given, tmp_path_factory.mktemp("join") / "d.bpmat", join=how, index_unique="-")
    expected = anndata.concat(given, join=how, label="sample", index_unique="-", pairwise=True)
    assert sorted(ds.var_names) == sorted(expected.var_names)
    expected = expected[:, ds.var_names]
    for _ in range(2):
        found = ds.to_anndata()
        assert found.obs_names.equals(expected.obs_names)
        assert found.X.dtype == expected.X.dtype
        assert_same(found.X, expected.X)
        assert_same(ds.X[:, "shared"], expected[:, "shared"].X)
        assert_same(found.obsp["graph"], expected.obsp["graph"])
        if join is by_concat or how == "outer":
            for name in ("obs", "obsm", "layers"):
                assert set(getattr(found, name)) == set(getattr(expected, name))
        for name in expected.layers:
            assert_same(found.layers[name], np.nan_to_num(dense(expected.layers[name])))
        for name in expected.obsm:
            assert_equal(found.obsm[name], np.asarray(expected.obsm[name]))
        assert {k: as_objects(v) for k, v in found.obs[list(expected.obs)].items()} == {
            k: as_objects(v) for k, v in expected.obs.items()
        }
        assert found.var.upper.tolist() == found.var_names.str.upper().tolist()
        ds.consolidate()


def test_everything_is_stacked(join):
    a, b = everything(seed=0, prefix="a"), everything(12, seed=1, prefix="b")
    found = join({"a": a, "b": b}).to_anndata()
    expected = anndata.concat({"a": a, "b": b}, label="sample", pairwise=True)
    for name in ("X", "obs", "obsm"):
        assert_equal(getattr(found, name), getattr(expected, name), name)
    for name in ("layers", "obsp"):
        for key, matrix in getattr(expected, name).items():
            assert_equal(dense(getattr(found, name)[key]), dense(matrix))
    assert_same(found.raw.X, expected.raw.X)
    assert found.uns["title"] == "naïve"
    assert_equal(found.uns["image-b"], b.uns["image"])
    assert_equal(found.varm["pca-b"], b.varm["pca"])
    bpmat.convert("all.bpmat", "all.h5ad")
    assert_equal(anndata.read_h5ad("all.h5ad"), found)


def test_genes_are_aligned_and_who_measured_them_is_recorded(join):
    a, b, c = sample("xy"), sample("yx", seed=1), sample("zx", seed=2)
    ds = join({"a": a, "b": b, "c": c})
    assert ds.var_names.tolist() == ["x", "y", "z"]
    assert_same(ds.X[4:8, ["y", "x"]], b.X)
    assert_same(ds.X[8:, ["z", "x"]], c.X)
    measured = {"a": [True, True, False], "b": [True, True, False], "c": [True, False, True]}
    assert_equal(ds.varm["measured"], pd.DataFrame(measured, list("xyz")))
    assert ds.obs_names.tolist() == ["c0", "c1", "c2", "c3"] * 3
    assert ds.obs["sample"].tolist() == list("aaaabbbbcccc")
    ds.append(sample("xw"), "d")
    assert ds.varm["measured"].loc["w"].tolist() == [False, False, False, True]


def test_what_only_some_samples_have_is_missing_elsewhere(join):
    obs = {"flag": [True, False] * 2, "n": [2**62 + 1] * 4, "text": list("abcd")}
    a = sample("xy", obs=obs, obsm={"xy": np.ones((4, 2), int), "wide": np.ones((4, 1), "f4")})
    a.obsm["frame"], a.raw = a.obs[["n"]], sample("xyz")
    b = sample("xy", obsm={"wide": np.ones((4, 2), "f4")})
    for order, own in (({"a": a, "b": b}, slice(4)), ({"b": b, "a": a}, slice(4, 8))):
        ds = join(order, overwrite=True)
        assert ds.obs.dtypes[["flag", "n"]].tolist() == ["boolean", "Int64"]
        assert ds.obs[own][list(obs)].to_dict("list") == obs
        assert ds.obs[list(obs)].isna().sum().tolist() == [4, 4, 4]
        assert (np.isnan(ds.obsm["xy"]).sum(), np.isnan(ds.obsm["wide"]).sum()) == (8, 4)
        assert ds.obsm["frame"].index.equals(ds.obs_names)
        assert (ds.raw.shape, ds.raw.X.nnz) == ((8, 3), a.raw.X.nnz)
    assert_equal(by_appends({"b": b, "a": a}, "kept.bpmat", join="inner").obs, ds.obs)
    inner = by_concat({"a": a, "b": b}, "inner.bpmat", join="inner")
    assert (list(inner.obs), list(inner.obsm), inner.raw) == (["sample"], ["wide"], None)


def test_a_gene_that_an_inner_join_dropped_can_return():
    a, b, c = sample("xyz", 90), sample("zx", 90, 1), sample("yzw", 90, 2)
    ds = by_appends({"a": a, "b": b}, join="inner")
    ds.update(layers={"same": ds.X})
    ds.append(c, "c")
    expected = anndata.concat([anndata.concat([a, b]), c], join="outer")[:, list("xzyw")]
    assert_same(ds.X[:, :], expected.X)
    assert_same(ds.X[:, "y"], expected[:, "y"].X)
    assert_same(ds.layers["same"][:180], expected.X[:180])


def test_categories_grow_past_each_width_of_code():
    def levels(start, count):
        kinds = pd.Categorical([f"k{i}" for i in range(start, start + count)])
        return sample("ab", count, obs={"kind": kinds})

    ds = bpmat.convert(levels(0, 100), "d.bpmat")
    for key, (start, count) in enumerate([(50, 100), (150, 33_000)]):
        ds.append(levels(start, count), f"more{key}")
        bpmat.convert(ds, "d.h5ad", overwrite=True)
        kind = anndata.read_h5ad("d.h5ad").obs.kind
        assert (len(kind.cat.categories), kind.iloc[-1]) == (start + count, f"k{start + count - 1}")
    assert ds.obs.kind[98:102].tolist() == ["k98", "k99", "k50", "k51"]


def test_categories_stay_ordered_only_if_the_orders_agree(join):
    def staged(levels):
        return sample("ab", 1, obs={"stage": pd.Categorical(levels[:1], levels, ordered=True)})

    for other, is_ordered in ((["lo", "hi"], True), (["hi", "lo"], False), (["mid"], False)):
        parts = {"a": staged(["lo", "hi"]), "b": sample("ab"), "c": staged(other)}
        assert join(parts, overwrite=True).obs.stage.cat.ordered == is_ordered


def test_annotations_of_genes_merge_where_they_agree():
    def one(genes, counts, key):
        var = {"symbol": [gene.upper() for gene in genes], "n_cells": counts}
        return sample(genes, var=var, uns={"genome": "hg38", "spatial": {key: 1}, "depth": key})

    ds = bpmat.concat({"a": one("xy", [1, 2], "a"), "b": one("yz", [3, 4], "b")}, "d.bpmat")
    ds.append(one("wx", [5, 1], "c"), "c")
    assert {name: as_objects(column) for name, column in ds.var.items()} == {
        "symbol": list("XYZW"),
        "n_cells-a": [1, 2, None, None],
        "n_cells-b": [None, 3, 4, None],
        "n_cells-c": [1, None, None, 5],
    }
    assert ds.var.symbol.dtype == pd.Series(["plain"]).dtype
    spatial = {"a": 1, "b": 1, "c": 1}
    assert ds.uns == {"genome": "hg38", "spatial": spatial, **{f"depth-{k}": k for k in "abc"}}


def test_joining_on_a_column(join):
    a = sample(["CD3", "DUP", "DUP"], var={"id": ["e1", "e2", "e3"]})
    b, c = sample(["DUP", "CD3E"], seed=1, var={"id": ["e3", "e1"]}), sample(["e4", "e2"], seed=2)
    with pytest.raises(ValueError, match='"DUP" is ambiguous'):
        join({"a": a, "b": b}, "by_name.bpmat")
    ds = join({"a": a, "b": b, "c": c}, on="id")
    assert ds.var.id.to_dict() == {"CD3": "e1", "DUP": "e3", "e4": "e4"}
    assert as_objects(ds.var["var_names-b"]) == ["CD3E", None, "DUP", None]
    assert_same(ds.X[4:8, [2, 0]], b.X)
    assert_same(ds.X[8:, [3, 1]], c.X)
    assert join({"a": a, "b": a}, "same.bpmat").shape == (8, 3)
    with pytest.raises(KeyError, match='no sample has a column "typo"'):
        join({"a": a}, "typo.bpmat", on="typo")


def test_wrong_merges_are_refused_unless_forced(join):
    counts, ids = sample("abcdefghijkl"), sample([f"ENSG{i}" for i in range(11)] + ["a"])
    normalised = counts.copy()
    normalised.layers["counts"], normalised.X = counts.X, counts.X.log1p()
    for other, message in (
        (ids, 'only 1 of the 12 genes.*"ENSG0".*"a"'),
        (normalised, "X holds counts"),
    ):
        with pytest.raises(ValueError, match=message):
            join({"a": counts, "b": other}, overwrite=True)
        assert len(join({"a": counts, "b": other}, overwrite=True, force=True)) == 8
    ds = bpmat.concat([counts, normalised], "layer.bpmat", layer=[None, "counts"])
    assert_same(ds.X[4:], counts.X)


def test_columns_that_cannot_be_joined_are_named(join):
    parts = {"a": sample("ab", obs={"age": range(4)}), "b": sample("ab", obs={"age": list("wxyz")})}
    with pytest.raises(ValueError, match=r"obs/age can't be joined: it is int64 in .* but str in"):
        join(parts)
    assert list(bpmat.concat(parts, "d.bpmat", exclude="obs/age").obs) == ["sample"]
    parts = {"a": sample("ab", obs={"n": [2**53 + 1] * 4}), "b": sample("ab", obs={"n": [0.5] * 4})}
    with pytest.raises(ValueError, match="cannot hold the value 9007199254740993"):
        join(parts, "exact.bpmat")


def test_keys_come_from_paths_and_a_retry_is_refused():
    for name in ("s1", "s2", "s3"):
        Path(name, "outs").mkdir(parents=True)
        save(sample("ab"), f"{name}/outs/counts.h5ad")
    joined = bpmat.concat(["s1/outs/counts.h5ad", "s2/outs/counts.h5ad"], "joined.bpmat")
    grown = bpmat.convert("s1/outs/counts.h5ad", "grown.bpmat")
    with pytest.raises(ValueError, match="is already in"):
        grown.append("s1/outs/counts.h5ad")
    grown.append("s2/outs/counts.h5ad")
    for ds in (joined, grown):
        ds.append("s3/outs/counts.h5ad")
        for name in ("s1", "s3"):
            with pytest.raises(ValueError, match=f'the sample "{name}" of .* is already in'):
                ds.append(f"{name}/outs/counts.h5ad")
        assert ds.obs["sample"].tolist() == ["s1"] * 4 + ["s2"] * 4 + ["s3"] * 4


def test_a_sample_keeps_its_own_labels():
    pooled = sample("ab", obs={"sample": ["p1", "p2"] * 2})
    ds = bpmat.concat([pooled, sample("ab")], "d.bpmat")
    assert ds.obs["sample"].tolist() == ["p1", "p2"] * 2 + ["1"] * 4
    with pytest.raises(ValueError, match=r'"p1" of .* is already in'):
        ds.append(pooled)
    with pytest.raises(ValueError, match='its own obs/sample, which "x" would replace'):
        ds.append(pooled, "x")
    views = bpmat.concat([ds[ds.obs["sample"] == key] for key in ("p2", "1")], "views.bpmat")
    assert views.obs["sample"].tolist() == ["p2"] * 2 + ["1"] * 4
    assert list(bpmat.concat([sample("ab")] * 2, "bare.bpmat", label=None).obs) == []


@pytest.mark.parametrize("how", ["outer", "inner"])
def test_concatenating_genes(how):
    rna = sample("abc", 5, obs={"n": range(5)}, varm={"pcs": np.ones((3, 2))})
    rna.layers["twice"], rna.raw = rna.X * 2, sample("abcd", 5)
    protein = sample("xy", 6, seed=1, obs={"n": range(6)})[[5, 3, 1, 0]].copy()
    protein.layers["twice"], protein.raw = protein.X * 2, protein
    parts = {"rna": rna, "protein": protein}
    found = bpmat.concat(parts, "d.bpmat", axis="var", join=how, label="assay").to_anndata()
    expected = anndata.concat(parts, axis="var", join=how, label="assay")[found.obs_names]
    assert len(found) == (6 if how == "outer" else 3)
    assert_same(found.X, expected.X)
    assert_same(found.layers["twice"], expected.layers["twice"])
    assert_same(found.raw.X[:, 4:], expected.X[:, 3:])
    assert found.var.assay.tolist() == expected.var.assay.tolist()
    assert found.obs.n.tolist() == [int(name[1:]) for name in found.obs_names]


def test_an_append_writes_only_what_it_adds():
    genes = [f"gene{i}" for i in range(3000)]
    ds = bpmat.concat({"big": sample(genes, 1000, var={"symbol": genes})}, "d.bpmat")
    ds.append(sample(genes, 1, var={"symbol": genes}), "small")
    big, small = ds.fragments
    assert (small.cells, small.bytes < big.bytes / 200) == (1, True)


def test_a_failed_append_leaves_the_dataset_as_it_was():
    ds = bpmat.convert(sample("ab"), "d.bpmat")
    broken = sample("ab", 200_000)
    broken.X.indices[-1] = 7
    with pytest.raises(ValueError, match="outside an axis"):
        ds.append(broken, "broken", force=True)
    assert (ds.version, bpmat.open("d.bpmat").version, len(ds)) == (0, 0, 4)
    assert len(os.listdir("d.bpmat/fragments")) == 1


def test_racing_appends_all_land():
    ds = bpmat.convert(sample("ab"), "d.bpmat")
    ds.build_gene_index()
    parts = {f"s{i}": sample(["a", f"own{i}"], seed=i) for i in range(6)}
    command = [sys.executable, "-m", "bpmat", "append", "d.bpmat"]
    paths = [save(part, f"{key}.h5ad") for key, part in parts.items()]
    writers = [subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) for path in paths]
    assert [writer.wait() for writer in writers] == [0] * 6
    with pytest.raises(bpmat.ConflictError, match="cells or genes have changed"):
        ds.update(obsm={"pca": np.ones((4, 2))})
    ds = bpmat.open("d.bpmat")
    assert len(os.listdir("d.bpmat/fragments")) == len(ds.fragments) == 14
    for key, part in parts.items():
        assert_same(ds.X[ds.obs["sample"] == key, part.var_names], part.X)


@pytest.mark.parametrize("how", ["outer", "inner"])
def test_a_dataset_keeps_its_own_annotations_when_a_sample_disagrees(how):
    ds = bpmat.convert(sample("ABC", var={"n": [1, 2, 3]}, uns={"x": 1}), "d.bpmat")
    ds.append(sample("AB", var={"n": [5, 6]}, uns={"x": 2}), "b", join=how)
    ds.append(sample("AD", var={"n": [1, 9]}, uns={"x": 3}), "c", join=how)
    found = bpmat.open("d.bpmat")
    expected = {"n": [1, 2, 3, None], "n-b": [5, 6, None, None], "n-c": [1, None, None, 9]}
    genes = 4 if how == "outer" else 1
    assert {k: as_objects(v) for k, v in found.var.items()} == {
        k: v[:genes] for k, v in expected.items()
    }
    assert found.uns == {"x": 1, "x-b": 2, "x-c": 3}


def test_genes_that_lack_an_id_go_by_their_names(join):
    a, b = (sample(["A", tag], var={"id": ["1", None]}) for tag in ("GFP", "RFP"))
    assert join({"a": a, "b": b}, on="id").var_names.tolist() == ["A", "GFP", "RFP"]


def test_nan_stays_missing_beside_nullable_numbers(join):
    a, b = (
        sample("ab", obs={"n": [0.5, np.nan] * 2}),
        sample("ab", obs={"n": pd.array([1, None] * 2)}),
    )
    assert as_objects(join({"a": a, "b": b}).obs.n) == [0.5, None] * 2 + [1, None] * 2


def test_a_join_that_would_lose_x_or_every_gene_is_refused(join):
    layered = sample("ab")
    layered.layers["counts"], layered.X = layered.X, None
    with pytest.raises(ValueError, match="has no X, but"):
        join({"a": sample("ab"), "b": layered}, join="inner")
    with pytest.raises(ValueError, match="only 0 "):
        join(
            {"a": sample("ABCD"), "b": sample("ABEF"), "c": sample("CDEF")}, "b.bpmat", join="inner"
        )


def test_new_genes_never_round_a_table_of_old_ones():
    ds = bpmat.convert(sample("ab", varm={"big": np.full((2, 2), 2**60 + 1)}), "d.bpmat")
    with pytest.raises(ValueError, match=r"varm/big.*cannot hold"):
        ds.append(sample("ac"), "c")


def test_a_filtered_dataset_remembers_how_it_was_joined():
    for name in ("s1", "s2"):
        Path(name).mkdir()
        save(sample("ab", var={"id": ["1", "2"]}), f"{name}/x.h5ad")
    ds = bpmat.convert(
        bpmat.concat(["s1/x.h5ad", "s2/x.h5ad"], "all.bpmat", on="id")[1:], "some.bpmat"
    )
    with pytest.raises(ValueError, match="is already in"):
        ds.append("s2/x.h5ad")
    ds.append(sample("xy", var={"id": ["2", "1"]}), "s3")
    assert ds.shape == (11, 2)


def test_renamed_samples_are_not_said_to_have_measured_everything():
    ds = bpmat.concat({"a": sample("ABC"), "b": sample("ABD")}, "d.bpmat")
    ds.update(obs=ds.obs.assign(sample=ds.obs["sample"].str.upper()))
    ds.append(sample("AB"), "a2")
    assert list(ds.varm["measured"]) == ["a", "b", "a2"]
    with pytest.raises(ValueError, match="is already in"):
        ds.append(sample("AB"), "A")


def test_a_retried_append_from_memory_is_refused():
    ds = bpmat.convert(sample("ab"), "d.bpmat")
    ds.append(sample("ab", seed=1))
    ds.append(sample("ab", seed=2))
    with pytest.raises(ValueError, match="is already in"):
        ds.append(sample("ab", seed=1))


def test_keys_follow_links_no_further_than_they_were_typed():
    for name in ("donor1", "donor2"):
        Path(f"{name}.h5ad").symlink_to(save(sample("ab", 1), f"{hash(name)}.h5ad"))
    ds = bpmat.concat(["donor1.h5ad", "donor2.h5ad"], "d.bpmat")
    assert ds.obs["sample"].tolist() == ["donor1", "donor2"]


@pytest.mark.parametrize("first", ["blank", "text", "kinds"])
def test_text_and_columns_with_no_values_join_with_categories(join, first):
    columns = {"blank": [np.nan] * 2, "text": ["t", None], "kinds": pd.Categorical(["k", "t"])}
    columns = {first: columns[first], **columns}
    ds = join({key: sample("ab", 2, obs={"x": column}) for key, column in columns.items()})
    assert ds.obs.x.dtype == "category"
    assert as_objects(ds.obs.x) == [value for c in columns.values() for value in as_objects(c)]
    assert len(ds[ds.obs.x.astype("string") == "t"]) == 2
