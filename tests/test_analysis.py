"""From counts to components, against scanpy and an exact SVD."""

import io
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp

import bpmat
from support import DATA, ROOT, needs_data, run

REAL = ["atac_chromvar", "breast_tumour", "lung_celseq2", "lung_dropseq", "pbmc1k_v2", "pbmc3k"]
SOURCES = ["made", *(pytest.param(name, marks=needs_data) for name in REAL)]

pytestmark = pytest.mark.filterwarnings("ignore")


@cache
def _loaded(name):
    if name != "made":
        data = bpmat.open(Path(DATA, "real", name)).rna.to_anndata()
        data.X = data.X.astype("f4")
        data.var_names_make_unique()
    else:
        rng = np.random.default_rng(0)
        rates = np.exp(
            rng.normal(-1, 1.5, 700) + rng.normal(0, 0.3, (400, 6)) @ rng.normal(size=(6, 700))
        )
        counts = rng.poisson(rates).astype("f4")
        counts[:, 10] = 0
        symbols = [f"MT-{i}" if i < 9 else f"S{i}" for i in range(700)]
        var = pd.DataFrame({"gene_symbols": symbols}, [f"id{i}" for i in range(700)])
        data = anndata.AnnData(sp.csr_matrix(counts), var=var)
    data.obs["plate"] = pd.Categorical.from_codes(np.arange(len(data)) % 5 // 2, ["b", "a", "c"])
    return data


def both(name="made"):
    data = _loaded(name).copy()
    return data, bpmat.convert(data, "d.bpmat")


def normalised(data, ds):
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    return bpmat.log1p(bpmat.normalize_total(ds.X, target_sum=1e4))


def assert_frames(found, expected, tolerance=1e-5):
    assert set(found) == set(expected)
    assert found.index.tolist() == expected.index.tolist()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)


def test_qc_metrics():
    data, ds = both()
    data.var["mt"] = data.var.gene_symbols.str.startswith("MT-")
    data.var["some"] = data.var_names.isin(["id20", "id30"])
    obs, var = sc.pp.calculate_qc_metrics(data, qc_vars=["mt", "some"])
    ds.update(var=data.var)
    for sets in (
        {"mt": "mt-", "some": ["S20", "id30"]},
        ["mt", "some"],
        dict(data.var.iloc[:, 1:]),
    ):
        found = bpmat.qc_metrics(ds, sets)
        assert [list(found.obs), list(found.var)] == [list(obs), list(var)]
        assert_frames(found.obs, obs)
        assert_frames(found.var, var)
    by_gene = bpmat.DirMatrix.from_matrix(ds.X, "cols", order="col")
    assert_frames(bpmat.qc_metrics(by_gene, {"mt": data.var.mt, "some": data.var.some}).obs, obs)
    with pytest.raises(ValueError, match=r'"rb" matches no gene.*"id0", "MT-0"'):
        bpmat.qc_metrics(ds, {"rb": "RPS"})
    with pytest.raises(KeyError, match="var has no 'rb'"):
        bpmat.qc_metrics(ds, ["rb"])


@pytest.mark.parametrize("target", [None, 1e4])
def test_normalising_and_scaling(target):
    data = _loaded("made").copy()
    data.X = sp.csr_matrix(data.X.multiply(np.arange(400)[:, None] % 50 > 0), dtype="f4")
    x = bpmat.log1p(bpmat.normalize_total(bpmat.convert(data, "d.bpmat"), target))
    sc.pp.normalize_total(data, target_sum=target)
    sc.pp.log1p(data)
    np.testing.assert_allclose(x[:, :].toarray(), data.X.toarray(), 1e-6, strict=True)
    sc.pp.scale(data, max_value=3)
    np.testing.assert_allclose(bpmat.scale(x, 3).toarray(), data.X, atol=1e-5)
    assert np.isnan(bpmat.qc_metrics(x).obs.pct_counts_in_top_50_genes.iloc[0])


def assert_same_genes(found, expected, score):
    """But for ties at the edge."""
    differing = found.highly_variable != expected.highly_variable
    assert differing.sum() <= 2 or np.ptp(expected[score][differing]) < 1e-4


@pytest.mark.parametrize("batch", [None, "plate"])
@pytest.mark.parametrize("name", SOURCES)
def test_genes_by_dispersion(name, batch):
    data, ds = both(name)
    x = normalised(data, ds)
    for top in (min(2000, data.n_vars // 4), None):
        expected = sc.pp.highly_variable_genes(
            data, n_top_genes=top, batch_key=batch, inplace=False
        )
        expected = expected.drop(columns="mean_bin", errors="ignore").loc[data.var_names]
        found = bpmat.highly_variable_genes(x, top, batch_key=batch)
        assert_same_genes(found, expected, "dispersions_norm")
        numbers = ["means", "dispersions", "dispersions_norm"]
        assert_frames(found[numbers], expected[numbers], 1e-3)
        assert set(found) == set(expected)


@pytest.mark.parametrize("batch", [None, "plate"])
@pytest.mark.parametrize("name", SOURCES)
def test_genes_by_clipped_variance(name, batch):
    data, ds = both(name)
    options = {
        "flavor": "seurat_v3",
        "n_top_genes": min(2000, data.n_vars // 4),
        "batch_key": batch,
    }
    try:
        expected = sc.pp.highly_variable_genes(data, **options, inplace=False)
    except ValueError:
        with pytest.raises(ValueError, match="raise the span"):
            bpmat.highly_variable_genes(ds, **options)
        options["span"] = 1.0
        expected = sc.pp.highly_variable_genes(data, **options, inplace=False)
    found = bpmat.highly_variable_genes(ds, **options)
    numbers = ["means", "variances", "variances_norm"]
    assert_frames(found[numbers], expected[numbers])
    assert set(found) == set(expected) - {"gene_name"}
    if batch:
        # Tied genes take their ranks in any order, so scanpy disagrees with itself.
        again = sc.pp.highly_variable_genes(data[:, ::-1].copy(), **options, inplace=False)[::-1]
        ours, theirs = (
            sum(one.highly_variable != expected.highly_variable) for one in (found, again)
        )
        assert ours <= 2 * theirs + 4
    else:
        assert_same_genes(found, expected, "variances_norm")


def assert_exact(pca, dense):
    centred = dense.astype("f8") - dense.astype("f8").mean(0)
    u, s, _ = np.linalg.svd(centred, full_matrices=False)
    count, variance = len(pca.variance), s**2 / (len(dense) - 1)
    np.testing.assert_allclose(pca.variance, variance[:count], 1e-5)
    np.testing.assert_allclose(pca.variance_ratio, variance[:count] / variance.sum(), 1e-5)
    np.testing.assert_allclose(pca.scores, centred @ pca.components.T, atol=1e-4 * s[0])
    np.testing.assert_allclose(pca.components @ pca.components.T, np.eye(count), atol=1e-9)
    assert all(abs(np.corrcoef(pca.scores[:, i], u[:, i])[0, 1]) > 0.9999 for i in range(5))
    assert (pca.components.max(1) >= -pca.components.min(1)).all()


@pytest.mark.parametrize("name", SOURCES)
def test_pca(name):
    data, ds = both(name)
    x = normalised(data, ds)
    genes = bpmat.highly_variable_genes(x, 2000).highly_variable
    pca, data = bpmat.pca(x, genes=genes), data[:, genes].copy()
    assert pca.scores.shape == (len(data), 47 if name == "atac_chromvar" else 50)
    assert_exact(pca, data.X.toarray())
    sc.pp.scale(data, max_value=4)
    assert_exact(bpmat.pca(x, 20, genes=genes, scale=True, max_value=4), data.X)


def test_variable_genes_in_either_order():
    x = _loaded("made").X.log1p()
    assert_frames(*(bpmat.highly_variable_genes(one, 100) for one in (x, x.tocsc())))


def test_pca_of_many_genes_and_in_either_order():
    rng = np.random.default_rng(0)
    counts = sp.csr_matrix(
        rng.poisson(np.exp(rng.normal(-2, 0.4, (150, 5)) @ rng.random((5, 4500)) / 2))
    )
    for matrix in (counts, counts.tocsc()):
        assert_exact(bpmat.pca(matrix, 10), counts.toarray())
        assert_exact(bpmat.pca(matrix, 10, genes=slice(1000)), counts[:, :1000].toarray())
    with pytest.raises(ValueError, match="not converged in 2 steps"):
        bpmat.pca(counts, 10, max_steps=2)


def test_pca_is_repeatable_and_projects():
    data, ds = both()
    x = normalised(data, ds)
    first = bpmat.pca(x, 10, genes=slice(5, 600), scale=True, max_value=5)
    x.threads = 1
    again = bpmat.pca(x, 10, genes=slice(5, 600), scale=True, max_value=5)
    np.testing.assert_array_equal(first.scores, again.scores)
    other = bpmat.pca(x, 10, genes=slice(5, 600), scale=True, max_value=5, seed=1)
    np.testing.assert_allclose(first.components[:6], other.components[:6], atol=1e-4)
    np.testing.assert_allclose(
        first.transform(x.select(slice(9), slice(None, None, -1))), first.scores[:9], atol=1e-5
    )
    np.testing.assert_allclose(first.transform(data.X[:9]), first.scores[:9], atol=1e-4)
    with pytest.raises(KeyError, match="id5"):
        first.transform(x.select(cols=slice(6, None)))


def test_pca_of_repeated_variances():
    assert bpmat.pca(sp.eye(900, format="csr"), 30).variance == pytest.approx(1 / 899)


def test_what_has_no_sound_result():
    data, ds = both()
    x, holed = normalised(data, ds), data.X.copy()
    holed[3, 20] = np.nan
    low = sp.csr_matrix(np.outer(np.arange(40.0), np.arange(300)) + np.eye(40, 300)[:, :1])
    assert len(bpmat.pca(low).variance) == 2
    cases = [
        ("rank of 2, which is too low for 5", lambda: bpmat.pca(low, 5)),
        ("rank of 0", lambda: bpmat.pca(sp.csr_matrix(np.full((9, 9), 0.1)), 1)),
        ("up to 399 components, not 400", lambda: bpmat.pca(x, 400)),
        ("up to 0 components", lambda: bpmat.pca(x, genes=[])),
        ("gene 20 has NaN", lambda: bpmat.pca(holed)),
        ("gene 20 has NaN", lambda: bpmat.highly_variable_genes(holed)),
        ("cell 3 has NaN", lambda: bpmat.normalize_total(holed)),
        ("takes log-normalised", lambda: bpmat.highly_variable_genes(ds.X * 100)),
        ("not counts", lambda: bpmat.highly_variable_genes(x, flavor="seurat_v3")),
        ("not counts", lambda: bpmat.highly_variable_genes(-ds.X, flavor="seurat_v3")),
        ("too few genes", lambda: bpmat.highly_variable_genes(ds[:, :4], flavor="seurat_v3")),
        ("must be positive", lambda: bpmat.normalize_total(ds, 0)),
        ("no batch has two", lambda: bpmat.highly_variable_genes(x, batch_key=[None] * 400)),
        ("given twice", lambda: bpmat.pca(x, 1, genes=[0, 1, 1])),
        ("only scaled", lambda: bpmat.pca(x, max_value=3)),
        ("not the names", lambda: bpmat.pseudobulk(ds, ds.obs.plate[::-1])),
        ("3 labels for 400 cells", lambda: bpmat.pseudobulk(ds.X, np.arange(3))),
    ]
    for message, attempt in cases:
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize("func", ["sum", "mean", "var", "count_nonzero"])
def test_pseudobulk(func):
    data, ds = both()
    expected = sc.get.aggregate(data, "plate", func).to_df(func)
    by_gene = bpmat.DirMatrix.from_matrix(ds.X, "cols", order="col")
    for source, by in [(ds, "plate"), (ds.X, ds.obs.plate), (by_gene, ds.obs.plate.to_numpy())]:
        assert_frames(bpmat.pseudobulk(source, by, func).loc[expected.index], expected)


def test_pseudobulk_of_many_groups_and_several_columns():
    counts = sp.random(900, 9000, 0.02, "csr", random_state=0)
    labels = pd.DataFrame(
        {"a": np.arange(900) % 100, "b": pd.array([None, "x", "y", "z", "x", "y"] * 150)}
    )
    expected = pd.DataFrame(counts.toarray()).groupby([labels.a, labels.b]).sum()
    pd.testing.assert_frame_equal(bpmat.pseudobulk(counts, labels), expected)
    assert bpmat.pseudobulk(counts, np.arange(900)).to_numpy().tolist() == counts.toarray().tolist()


def test_unmeasured_genes_are_not_zeros():
    data = _loaded("made")
    ds = bpmat.concat({"first": data[:200, 50:], "second": data[200:]}, "joined.bpmat")
    ds = ds[:, data.var_names.tolist()]
    bpmat.convert(ds, "joined.h5ad")
    for source in (ds, bpmat.open("joined.h5ad")):
        sums = bpmat.pseudobulk(source.X, source.obs["sample"])
        assert sums.isna().to_numpy().tolist() == [[True] * 50 + [False] * 650, [False] * 700]
    means = bpmat.pseudobulk(
        (2 * ds.X).select(slice(100, None), slice(50)), ds.obs.plate[100:], "mean"
    )
    assert_frames(means, 2 * sc.get.aggregate(data[200:, :50], "plate", "mean").to_df("mean"))
    for shifted in (ds.X + 1, (ds.X + 1).densified()):
        means = bpmat.pseudobulk(shifted, [""] * 400, "mean").to_numpy()[:, :50]
        np.testing.assert_allclose(means, data.X[200:, :50].mean(0) + 1, 1e-5)
    for flavor, x in (("seurat", bpmat.log1p(ds)), ("seurat_v3", ds.X)):
        found = bpmat.highly_variable_genes(x, 100, flavor=flavor, batch_key="sample")
        alone = bpmat.highly_variable_genes(x.select(slice(200, None)), 100, flavor=flavor)
        columns = list(found.columns.intersection(["means", "dispersions", "variances_norm"]))
        assert_frames(found[columns][11:50], alone[columns][11:50])


def with_antibodies():
    data = _loaded("made").copy()
    data.var["feature_types"] = [
        "Antibody Capture" if i % 100 == 99 else "Gene Expression" for i in range(700)
    ]
    return data[:, data.var.feature_types == "Gene Expression"].copy(), bpmat.convert(
        data, "d.bpmat"
    )


def test_a_dataset_means_its_rna():
    rna, ds = with_antibodies()
    assert bpmat.qc_metrics(ds).obs.total_counts.tolist() == rna.X.sum(1).A1.tolist()
    assert bpmat.pseudobulk(ds, "plate").shape == (3, 693)
    assert [bpmat.log1p(x).shape[1] for x in (ds, ds.rna.X, ds.X, ds[:, 99::100])] == [
        693,
        693,
        700,
        7,
    ]


def test_results_for_the_rna_fit_the_whole_dataset():
    rna, ds = with_antibodies()
    x = bpmat.log1p(ds)
    ds.update(var=bpmat.highly_variable_genes(x, 50), layers={"log": x})
    ds.update(varm={"PCs": bpmat.pca(ds, 3, genes=ds.var.highly_variable, layer="log").loadings})
    assert ds.var.highly_variable.sum() == ds.rna.varm["PCs"].any(axis=1).sum() == 50
    assert ds.layers["log"].nnz == ds.rna.layers["log"].nnz == rna.X.nnz
    with pytest.raises(ValueError, match="not the genes' names"):
        ds.update(var=rna.var[::-1])


def test_raw_with_other_genes():
    data = _loaded("made").copy()
    data.raw = data
    ds = bpmat.convert(data[:, ::-1].copy(), "d.bpmat")
    assert bpmat.pseudobulk(ds, ["plate"], layer="raw").columns.equals(data.var_names)
    assert "raw has other genes" in run("pca", "d.bpmat", "--layer", "raw", status=1).stderr


def test_the_pca_command():
    rna, _ = with_antibodies()
    assert (
        "version 1 has 8 components"
        in run("pca", "d.bpmat", "--n-comps", 8, "--n-top-genes", 200).stdout
    )
    run("convert", "d.bpmat", "out.h5ad")
    found = anndata.read_h5ad("out.h5ad")
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    sc.pp.highly_variable_genes(rna, n_top_genes=200)
    sc.pp.pca(rna, 8)
    assert found.var_names[found.var.highly_variable].equals(rna.var_names[rna.var.highly_variable])
    np.testing.assert_allclose(found.obsm["X_pca"], rna.obsm["X_pca"], atol=0.01)
    np.testing.assert_allclose(found[:, rna.var_names].varm["PCs"], rna.varm["PCs"], atol=1e-3)
    np.testing.assert_allclose(
        found.uns["pca"]["variance_ratio"], rna.uns["pca"]["variance_ratio"], 1e-4
    )

    run("pca", "d.bpmat", "--flavor", "seurat_v3", "--batch", "plate", "--scale", "--max-value", 9)
    assert not {"dispersions", "dispersions_norm"} & set(bpmat.open("d.bpmat").var)
    bpmat.convert(rna, "logs.bpmat")
    assert "--normalized" in run("pca", "logs.bpmat", status=1).stderr
    run("pca", "logs.bpmat", "--normalized")


def test_the_stats_command():
    _, ds = with_antibodies()
    obs, var = bpmat.qc_metrics(ds, {"mt": "MT-"})
    cells = run("stats", "d.bpmat", "--per", "cell", "--set", "mt=MT-", "--tsv").stdout
    assert_frames(pd.read_table(io.StringIO(cells), dtype={"cell": str}).set_index("cell"), obs)
    genes = json.loads(run("stats", "d.bpmat", "--per", "gene", "--json").stdout)
    assert_frames(pd.DataFrame(genes).set_index("gene"), var)
    summary = pd.DataFrame(json.loads(run("stats", "d.bpmat", "--by", "plate", "--json").stdout))
    medians = summary.query("measure == 'total_counts'").set_index("plate")["median"]
    assert medians.to_dict() == obs.total_counts.groupby(ds.obs.plate).median().to_dict()
    assert "matches no gene" in run("stats", "d.bpmat", "--set", "rb=RPS", status=1).stderr


def test_the_tutorial(monkeypatch):
    script = ROOT / "examples/tutorial.py"
    shown = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    assert len(shown) == 4
    assert all(lines in script.read_text() for lines in shown)
    data = _loaded("made").copy()
    data.var.iloc[20:24, 0] = ["CD3E", "MS4A1", "LYZ", "NKG7"]
    bpmat.convert(data, "ten", format="mtx", lossy=True)
    source = Path(DATA, "real/pbmc3k") if DATA else "ten"
    # Compiling UMAP takes minutes, so it runs as plain Python, for a few steps.
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    briefly = (
        "import functools, runpy, scanpy\n"
        "scanpy.tl.umap = functools.partial(scanpy.tl.umap, maxiter=2)\n"
        f"runpy.run_path({str(script)!r})"
    )
    printed = subprocess.check_output([sys.executable, "-c", briefly, source, "out"], text=True)
    assert printed.startswith("2638 of 2700 cells, 2000 genes") if DATA else "of 400" in printed
    assert {path.name for path in Path("out").glob("*.png")} == {"steps.png", "umap.png"}
