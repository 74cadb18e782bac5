//! The usual way from a dataset's counts to its components, kept where scanpy looks for them.

use ndarray::Array2;

use super::{Flavor, LazyMatrix, Pca, PcaOptions, VariableOptions};
use crate::dataset::{Group, INDEX, Series, StoredDataset};

use crate::{Bool, Column, Error, Job, Result, Selection};

/// The cells that are checked for being counts.
const CHECKED: usize = 4096;

/// Those that only some ways of choosing genes give.
const COLUMNS: [&str; 7] = [
    "dispersions",
    "dispersions_norm",
    "variances",
    "variances_norm",
    "highly_variable_rank",
    "highly_variable_nbatches",
    "highly_variable_intersection",
];

/// Normalise, take logarithms, choose variable genes, and find their components.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// What to use in the place of `X`.
    pub layer: Option<String>,
    /// The total of each cell. With none, the values are log-normalised already.
    pub target_sum: Option<f64>,
    /// How genes are chosen.
    pub variable: VariableOptions,
    /// Its `genes` are those that were chosen.
    pub pca: PcaOptions,
}

impl Default for Pipeline {
    fn default() -> Self {
        let variable = VariableOptions { top: Some(2000), ..Default::default() };
        Self { layer: None, target_sum: Some(1e4), variable, pca: PcaOptions::default() }
    }
}

impl Pipeline {
    /// Runs on the dataset's [RNA](crate::dataset::Dataset::rna), and commits `obsm/X_pca`,
    /// `varm/PCs`, `uns/pca`, `uns/hvg`, and the columns of `var` that tell of variable genes.
    pub fn run(&self, stored: &mut StoredDataset, job: &Job) -> Result<Pca> {
        let ([cells, features], rna) = (stored.shape(), stored.rna_positions()?);
        let data = stored.select(.., Selection::from_iter(rna.iter().copied()))?;
        let given = LazyMatrix::of(&data, self.layer.as_deref())?;
        if !given.dataset().map_or(Ok(false), |own| own.var_names().equals(&data.var_names()))? {
            return Err(Error::Invalid(
                "raw has other genes than X, so its results have no place".into(),
            ));
        }
        let mut x = given.clone();
        if self.target_sum.is_some() {
            let why =
                "so they are not normalised again: name a layer of counts, or pass --normalized";
            given.select(..cells.min(CHECKED), ..)?.check_counts(why, job)?;
            x = given.normalize_total(self.target_sum, job)?.log1p()?;
        }
        let ranked = if self.variable.flavor == Flavor::SeuratV3 { &given } else { &x };
        let table = ranked.highly_variable_genes(&self.variable, job)?;
        let genes = Selection::Mask(
            table["highly_variable"].bytes().iter().map(|&flag| flag != 0).collect(),
        );
        let pca = x.pca(&PcaOptions { genes, ..self.pca.clone() }, job)?;

        let mut loadings = Array2::zeros((features, pca.variance.len()));
        for (&gene, column) in pca.genes.iter().zip(pca.components.columns()) {
            loadings.row_mut(rna[gene]).assign(&column);
        }
        let mut var = Group::frame(data.series(&["var", INDEX])?.clone());
        var.members
            .extend(table.into_iter().map(|(name, values)| (name, Series::from(values).into())));

        let (yes, text) =
            (|| single(vec![Bool(1)].into()), |text| single(Column::from_strings([text])));
        let params =
            Group::default().with("zero_center", yes()?).with("use_highly_variable", yes()?);
        let about = Group::default()
            .with("params", params.with("mask_var", text("highly_variable")?))
            .with("variance", Series::from(Column::from(pca.variance.clone())))
            .with("variance_ratio", Series::from(Column::from(pca.variance_ratio.clone())));
        let hvg = Group::default().with("flavor", text(self.variable.flavor.name())?);
        let changes = Group::default()
            .with("var", var)
            .with("obsm", Group::default().with("X_pca", array(pca.scores.clone())?))
            .with("varm", Group::default().with("PCs", array(loadings)?))
            .with("uns", Group::default().with("pca", about).with("hvg", hvg));
        // An earlier run may have left columns that this one doesn't have.
        let was_run = stored.get(&["uns", "hvg"]).is_ok();
        let stale = COLUMNS.iter().filter(|name| was_run && stored.get(&["var", name]).is_ok());
        let stale: Vec<_> = stale.map(|name| format!("var/{name}")).collect();
        stored.update(&changes, &stale, job).map(|()| pca)
    }
}

fn single(value: Column) -> Result<Series> {
    Series::from_column(value, Vec::new())
}

fn array<T: crate::Value>(values: Array2<T>) -> Result<Series> {
    let shape = values.shape().to_vec();
    Series::from_column(values.into(), shape)
}
