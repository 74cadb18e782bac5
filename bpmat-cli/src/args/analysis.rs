//! The options of `stats` and `pca`.

use std::path::PathBuf;

use bpmat::Axis;
use bpmat::analysis::Flavor;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::groups::{Resources, Source, one_of};

#[derive(Args)]
#[command(after_help = "\
Examples:
  bpmat stats cells.bpmat --by sample --set mt=MT-
  bpmat stats cells.bpmat --per gene --tsv > genes.tsv")]
pub struct Stats {
    #[command(flatten)]
    pub input: Source,
    /// The layer, or raw, to use instead of X
    #[arg(long, value_name = "NAME")]
    pub layer: Option<String>,
    /// Where the cells are in a table, a bare .mtx file or a BPCells matrix
    #[arg(long, value_parser = one_of::<Axis>(&["rows", "cols"]))]
    pub cells: Option<Axis>,
    /// Keep antibodies and other features that are not RNA
    #[arg(long)]
    pub all_features: bool,
    /// Also give the share of the genes whose symbols start so, such as mt=MT-; repeat it for more
    #[arg(long = "set", value_name = "NAME=PREFIX", value_parser = pair)]
    pub sets: Vec<(String, String)>,
    /// Summarise each group of cells in this column of obs
    #[arg(long, value_name = "COLUMN", conflicts_with = "per")]
    pub by: Option<String>,
    /// Give a row for each cell or gene, instead of a summary
    #[arg(
        long,
        value_parser = PossibleValuesParser::new(["cell", "gene"])
            .map(|each| if each == "cell" { Axis::Row } else { Axis::Col })
    )]
    pub per: Option<Axis>,
    /// Print tab-separated values
    #[arg(long, conflicts_with = "json")]
    pub tsv: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub resources: Resources,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, prefix) =
        text.split_once('=').ok_or("expected a name and a prefix, as in mt=MT-")?;
    Ok((name.into(), prefix.into()))
}

#[derive(Args)]
#[command(after_help = "\
Example:
  bpmat pca cells.bpmat --batch sample && bpmat convert cells.bpmat for_scanpy.h5ad")]
pub struct Pca {
    /// The dataset to add the results to
    #[arg(value_name = "DATASET")]
    pub path: PathBuf,
    /// The layer to use instead of X
    #[arg(long, value_name = "NAME")]
    pub layer: Option<String>,
    /// The total that each cell is brought to
    #[arg(long, value_name = "SUM", default_value_t = 1e4)]
    pub target_sum: f64,
    /// The values are log-normalised already
    #[arg(long, conflicts_with = "target_sum")]
    pub normalized: bool,
    /// The number of variable genes
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pub n_top_genes: usize,
    /// How those are chosen
    #[arg(long, default_value = "seurat")]
    #[arg(value_parser = one_of::<Flavor>(&["seurat", "seurat_v3"]))]
    pub flavor: Flavor,
    /// Choose them within each group of cells in this column of obs
    #[arg(long, value_name = "COLUMN")]
    pub batch: Option<String>,
    /// The number of components [default: 50, or as many as the rank allows]
    #[arg(long, value_name = "N")]
    pub n_comps: Option<usize>,
    /// Bring each gene to unit variance
    #[arg(long)]
    pub scale: bool,
    /// Clip scaled values at this, on both sides
    #[arg(long, value_name = "VALUE", requires = "scale")]
    pub max_value: Option<f64>,
    /// For the solver's start
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub resources: Resources,
}
