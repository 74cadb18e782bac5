//! What the command line accepts, and its help.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bpmat::{DType, Order};
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::selection::{By, Spec};

const EXAMPLES: &str = "\
Examples:
  bpmat convert cells.h5ad counts --format bpcells
  bpmat info counts
  bpmat slice counts subset --rows 0:1000 --cols CD3E,MS4A1
  bpmat vstack sample1 sample2 -o all

Wherever a matrix is read, it can be a BPCells directory or an h5ad file.";

const SELECTIONS: &str = "\
A selection (SEL) is one of:
  0:100, -5:, ::2     a slice, as in Python
  7,3,-1              positions, counted from 0
  CD3E,MS4A1          names
  @genes.txt          a file of positions or names, one a line

Examples:
  bpmat slice counts first --rows :1000
  bpmat slice counts markers --rows @barcodes.txt --cols CD3E,MS4A1";

const CONVERSIONS: &str = "\
Cells are rows, as in the h5ad file. Values are never rounded.

Examples:
  bpmat convert cells.h5ad counts --format bpcells
  bpmat convert cells.h5ad by_gene --format bpcells --group raw/X --order col";

/// Convert, slice and stack bitpacked sparse matrices of single-cell data.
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
    /// Convert a matrix of an h5ad file, with its cell and gene names
    #[command(after_help = CONVERSIONS)]
    Convert {
        #[command(flatten)]
        paths: InOut,
        /// The format to write
        #[arg(long)]
        format: Format,
        #[command(flatten)]
        layout: Layout,
        #[command(flatten)]
        write: Write,
    },
    /// Describe a matrix or an array without reading its entries
    Info {
        #[command(flatten)]
        input: Source,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write some rows and columns as a new matrix
    #[command(after_help = SELECTIONS)]
    Slice {
        #[command(flatten)]
        paths: InOut,
        /// The rows to keep [default: all]
        #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
        rows: Option<Spec>,
        /// The columns to keep [default: all]
        #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
        cols: Option<Spec>,
        /// What listed numbers are, where names are numbers too
        #[arg(long)]
        by: Option<By>,
        #[command(flatten)]
        layout: Layout,
        #[command(flatten)]
        write: Write,
    },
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
    /// Read all of a matrix or an array, and check it
    ///
    /// Every byte of an array is checked. BPCells directories have no checksums, so there a changed
    /// value can't be noticed.
    Verify(Source),
    /// List the versions of an array
    History {
        /// An array
        path: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Rewrite an array's fragments as one, which makes reads faster
    ///
    /// The result is a new version. Older ones keep their fragments until they are vacuumed.
    Consolidate {
        /// An array
        path: PathBuf,
    },
    /// Free the space of an array's old versions, and what killed writers left
    ///
    /// The newest version and tagged ones always stay.
    Vacuum {
        /// An array
        path: PathBuf,
        /// Spare what is younger, such as 12h or 0s. Readers and writers that have run longer may fail [default: 7days]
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A BPCells matrix directory
    Bpcells,
}

#[derive(Args)]
pub struct Source {
    /// A BPCells directory or an h5ad file
    #[arg(value_name = "IN")]
    pub path: PathBuf,
    #[command(flatten)]
    pub group: Group,
}

#[derive(Args)]
pub struct Group {
    /// The matrix to read from an h5ad file: X, raw/X or layers/NAME [default: X]
    #[arg(long = "group", value_name = "PATH")]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct InOut {
    #[command(flatten)]
    pub input: Source,
    /// The directory to write
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Stack {
    /// BPCells directories or h5ad files, of any storage orders and types
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The directory to write
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub group: Group,
    #[command(flatten)]
    pub layout: Layout,
    #[command(flatten)]
    pub write: Write,
}

#[derive(Args)]
pub struct Layout {
    /// Store whole rows or whole columns together [default: as the first input does]
    #[arg(long, value_parser = one_of::<Order>(&["row", "col"]))]
    pub order: Option<Order>,
}

#[derive(Args)]
pub struct Write {
    /// The type to store [default: the first that holds every value exactly; slice and transpose
    /// keep a directory's own]
    #[arg(long, value_parser = one_of::<DType>(&["uint32", "float32", "float64"]))]
    pub dtype: Option<DType>,
    /// Replace an earlier matrix at OUT
    #[arg(long)]
    pub overwrite: bool,
    /// Working memory, such as 500MB or 4GiB; the rest spills to disk [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Where to spill [default: beside OUT]
    #[arg(long, value_name = "DIR")]
    pub tmp_dir: Option<PathBuf>,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = bpmat::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
