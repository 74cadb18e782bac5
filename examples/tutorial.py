"""From a 10x folder to a UMAP: python examples/tutorial.py FOLDER_OR_H5 OUT_FOLDER."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import scanpy as sc

import bpmat

source, out = sys.argv[1], Path(sys.argv[2])
counts = bpmat.convert(source, out / "counts.bpmat").rna

# Filter
cells, genes = bpmat.qc_metrics(counts, {"mt": "MT-"})
is_good = cells.n_genes_by_counts.between(200, 2500) & (cells.pct_counts_mt < 5)
kept = bpmat.convert(counts[is_good, genes.n_cells_by_counts >= 3], out / "kept.bpmat")

# Reduce
x = bpmat.log1p(bpmat.normalize_total(kept, target_sum=1e4))
variable = bpmat.highly_variable_genes(x, n_top_genes=2000)
pca = bpmat.pca(x, n_comps=30, genes=variable.highly_variable, scale=True, max_value=10)
kept.update(obs=cells[is_good], var=variable, obsm={"X_pca": pca.scores}, layers={"log": x})

# Hand over
markers = kept[:, kept.var.gene_symbols.isin(["CD3E", "MS4A1", "LYZ", "NKG7"])].to_anndata()
sc.pp.neighbors(markers, use_rep="X_pca")
sc.tl.umap(markers)

# Plot
sc.set_figure_params(dpi_save=70, figsize=(3.2, 3.2), frameon=False)
symbols = list(markers.var.gene_symbols)
sc.pl.umap(markers, color=symbols, gene_symbols="gene_symbols", layer="log", show=False)
plt.savefig(out / "umap.png", bbox_inches="tight")

_, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
left.scatter(cells.n_genes_by_counts, cells.pct_counts_mt, 5, is_good, cmap="coolwarm_r")
left.set(xlabel="Genes found", ylabel="Mitochondrial, %", title="Cells kept")
middle.scatter(
    variable.means, variable.dispersions_norm, 5, variable.highly_variable, cmap="coolwarm_r"
)
middle.set(xlabel="Log mean", ylabel="Normalised dispersion", title="Variable genes")
right.plot(range(1, 31), 100 * pca.variance_ratio, ".")
right.set(xlabel="Component", ylabel="Variance, %", title="Components")
plt.savefig(out / "steps.png")
print(f"{kept.n_obs} of {counts.n_obs} cells, {len(pca.genes)} genes")
