//! What the command line accepts, and its help.

mod analysis;
mod groups;

use std::num::NonZeroUsize;
use std::path::PathBuf;

pub use analysis::{Pca, Stats};
use bpmat::Axis;
pub use bpmat::formats::Format;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
pub use groups::*;

const EXAMPLES: &str = "\
A dataset, an array or a BPCells directory can be at s3://, gs://, az:// or, to read it, http(s)://.
Keys come from each service's usual environment variables.

Examples:
  bpmat convert cells.h5ad cells.bpmat
  bpmat append cells.bpmat donor2.h5ad
  bpmat info cells.bpmat
  bpmat slice cells.bpmat t_cells.h5ad --where \"cell_type == 'T'\"";

const SELECTIONS: &str = "\
OUT is a BPCells directory if IN is one or an h5ad file, and else a dataset, unless its suffix or
--format says otherwise.

A selection (SEL) is one of:
  0:100, -5:, ::2     a slice, as in Python
  7,3,-1              positions, counted from 0
  CD3E,MS4A1          names
  @genes.txt          a file of positions or names, one a line

Examples:
  bpmat slice cells.bpmat first.bpmat --rows :1000
  bpmat slice cells.bpmat markers.h5ad --rows @barcodes.txt --cols CD3E,MS4A1
  bpmat slice cells.bpmat deep.bpmat --where \"plate in ['p1', 'p2'] and n_genes >= 200\"";

const CONVERSIONS: &str = "\
The format of IN is told from its content. Values are never rounded, and nothing is left out unless
you say so. A BPCells directory holds only X and its names.

Examples:
  bpmat convert cells.h5ad cells.bpmat
  bpmat convert filtered_feature_bc_matrix cells.h5ad --compression gzip
  bpmat convert counts.tsv.gz cells.bpmat --cells cols
  bpmat convert cells.bpmat for_upload --format mtx --lossy
  bpmat convert cells.h5ad for_seurat --format bpcells --cells cols";

const JOINS: &str = "\
Examples:
  bpmat concat donor*.h5ad -o all.bpmat
  bpmat concat --samples sheet.csv -o all.bpmat --on gene_ids --layer counts";

/// Convert, slice and join single-cell data, stored as bitpacked sparse matrices.
#[derive(Parser)]
#[command(name = "bpmat", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Threads to use [default: one per core]
    #[arg(long, global = true, value_name = "N", display_order = 100)]
    pub threads: Option<NonZeroUsize>,

    /// Show no progress bar
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert between datasets and h5ad, Zarr, 10x, Matrix Market, loom and BPCells files
    #[command(after_help = CONVERSIONS)]
    Convert {
        #[command(flatten)]
        paths: InOut,
        #[command(flatten)]
        parts: Parts,
        #[command(flatten)]
        output: Output,
    },
    /// Join samples into one dataset, with their genes aligned by name
    #[command(after_help = JOINS)]
    Concat {
        #[command(flatten)]
        samples: Samples,
        /// What to write
        #[arg(short = 'o', long = "output", value_name = "OUT")]
        path: PathBuf,
        /// Put cells one after another, or genes
        #[arg(
            long,
            default_value = "obs",
            value_parser = PossibleValuesParser::new(["obs", "var"])
                .map(|axis| if axis == "obs" { Axis::Row } else { Axis::Col })
        )]
        axis: Axis,
        #[command(flatten)]
        output: Output,
    },
    /// Add samples to a dataset, as one new version
    ///
    /// They are joined as by concat, and by default as the dataset's last samples were. A sample
    /// whose key is there already is refused.
    Append {
        /// The dataset to add to
        #[arg(value_name = "DATASET")]
        path: PathBuf,
        #[command(flatten)]
        samples: Samples,
        #[command(flatten)]
        resources: Resources,
    },
    /// Add a gene index to a dataset, which makes reading a few genes fast
    ///
    /// It is a second copy of the matrix, stored by gene. Appends keep it whole.
    Index {
        /// The dataset to index
        #[arg(value_name = "DATASET")]
        path: PathBuf,
        /// Index this layer, or raw, instead of X
        #[arg(long, value_name = "NAME")]
        layer: Option<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Describe a dataset, a matrix or an array without reading its entries
    Info {
        #[command(flatten)]
        input: Source,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write some rows and columns as a new dataset or matrix
    #[command(after_help = SELECTIONS)]
    Slice {
        #[command(flatten)]
        paths: InOut,
        #[command(flatten)]
        selected: Selected,
        #[command(flatten)]
        parts: Parts,
        #[command(flatten)]
        output: Output,
    },
    /// Measure the counts of cells and genes, with scanpy's names
    Stats(Stats),
    /// Normalise, choose variable genes, and add their principal components to a dataset
    ///
    /// The results are a new version, and are where scanpy looks for them after a conversion to
    /// h5ad. X stays as it is. Only RNA is used.
    Pca(Pca),
    /// Join matrices side by side; their rows must match
    Hstack(Stack),
    /// Join matrices one below another; their columns must match
    Vstack(Stack),
    /// Rewrite a matrix in the other storage order
    ///
    /// Rows stay rows. A row-major matrix, quick to slice by row, becomes a col-major one, quick
    /// to slice by column, and the reverse.
    Transpose {
        #[command(flatten)]
        paths: InOut,
        #[command(flatten)]
        write: Write,
    },
    /// Read all of a dataset, a matrix or an array, and check it
    ///
    /// Every byte of a dataset or an array is checked. BPCells directories have no checksums, so
    /// there a changed value can't be noticed.
    Verify(Source),
    /// List the versions of a dataset or an array
    History {
        /// A dataset or an array
        path: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Name the newest version of a dataset or an array, which keeps it from vacuums
    Tag {
        /// A dataset or an array
        path: PathBuf,
        /// The name
        name: String,
        /// Take the name away instead
        #[arg(long)]
        delete: bool,
    },
    /// Rewrite the fragments of a dataset or an array as one, which makes reads faster
    ///
    /// The result is a new version. Older ones keep their fragments until they are vacuumed.
    Consolidate {
        /// A dataset or an array
        path: PathBuf,
        #[command(flatten)]
        resources: Resources,
    },
    /// Free the space of old versions, and what killed writers left
    ///
    /// The newest version and tagged ones always stay.
    Vacuum {
        /// A dataset or an array
        path: PathBuf,
        /// Spare what is younger, such as 12h or 0s. Readers and writers that have run longer may
        /// fail [default: 7days]
        #[arg(long, value_name = "TIME")]
        older_than: Option<humantime::Duration>,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(bpmat completions bash)")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}
