//! The options that several commands share.

use std::path::PathBuf;

use bpmat::dataset::Join;
use bpmat::formats::{Compression, Format};
use bpmat::{Axis, DType, Order};
use bytesize::ByteSize;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::selection::{By, Spec};

#[derive(Args)]
pub struct Source {
    /// A file or folder of any format
    #[arg(value_name = "IN")]
    pub path: PathBuf,
    #[command(flatten)]
    pub group: Group,
}

#[derive(Args)]
pub struct Group {
    /// What to read from IN: a matrix, such as raw/X or layers/NAME, or where a whole dataset is
    /// read, a modality such as mod/rna, a genome, or the group of a BPCells matrix
    #[arg(long = "group", value_name = "PATH")]
    pub name: Option<String>,
}

#[derive(Args)]
pub struct InOut {
    #[command(flatten)]
    pub input: Source,
    /// What to write
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Stack {
    /// Files or folders of any formats, storage orders and types
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The BPCells directory to write
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub group: Group,
    #[command(flatten)]
    pub layout: Layout,
    #[command(flatten)]
    pub write: Write,
}

#[derive(Args, Default)]
pub struct Selected {
    /// The rows to keep, which in a dataset are cells [default: all]
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    pub rows: Option<Spec>,
    /// The columns to keep, which in a dataset are genes [default: all]
    #[arg(long, value_name = "SEL", allow_hyphen_values = true)]
    pub cols: Option<Spec>,
    /// Keep only the cells whose annotations meet a condition
    #[arg(long = "where", value_name = "CONDITION")]
    pub condition: Option<String>,
    /// What listed numbers are, where names are numbers too
    #[arg(long)]
    pub by: Option<By>,
}

#[derive(Args)]
pub struct Parts {
    /// The layer, or raw, that is to take the place of X
    #[arg(long, value_name = "NAME")]
    pub layer: Option<String>,
    /// A part to leave out, such as uns/log or layers; repeat it for more
    #[arg(long, value_name = "PART")]
    pub exclude: Vec<String>,
    /// Where the cells are in a table, a bare .mtx file or a BPCells matrix, going in or coming
    /// out; Seurat expects cols
    #[arg(long, value_parser = one_of::<Axis>(&["rows", "cols"]))]
    pub cells: Option<Axis>,
}

#[derive(Args)]
pub struct Samples {
    /// Files or folders of any formats
    #[arg(value_name = "IN", required_unless_present = "sheet")]
    pub inputs: Vec<PathBuf>,
    /// A table of the inputs, with the columns path, and perhaps key, layer, and any to add to obs
    #[arg(long = "samples", value_name = "FILE", conflicts_with_all = ["inputs", "keys"])]
    pub sheet: Option<PathBuf>,
    /// The name of a sample, once for each input [default: what tells the paths apart]
    #[arg(long = "key", value_name = "KEY")]
    pub keys: Vec<String>,
    /// Whether to keep the genes and annotations that only some samples have
    #[arg(long, default_value = "outer", value_parser = one_of::<Join>(&["outer", "inner"]))]
    pub join: Join,
    /// The column of var that tells which genes are the same [default: their names do]
    #[arg(long, value_name = "COLUMN")]
    pub on: Option<String>,
    /// The column of obs that names each cell's sample [default: sample]
    #[arg(long, value_name = "NAME")]
    pub label: Option<String>,
    /// Add this and the sample's key to the name of each cell
    #[arg(long, value_name = "SEPARATOR", allow_hyphen_values = true)]
    pub index_unique: Option<String>,
    /// Join samples that share almost no genes, or mix counts with normalised values
    #[arg(long)]
    pub force: bool,
    /// The modality to read from MuData files, such as mod/rna
    #[arg(long, value_name = "PATH")]
    pub group: Option<String>,
    #[command(flatten)]
    pub parts: Parts,
}

#[derive(Args)]
pub struct Output {
    /// The format to write [default: what the suffix of OUT says]
    #[arg(long, value_parser = one_of::<Format>(&Format::WRITTEN))]
    pub format: Option<Format>,
    /// Leave out the parts that the format has no place for
    #[arg(long)]
    pub lossy: bool,
    /// The version of Zarr to write [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=3))]
    pub zarr_version: Option<u8>,
    /// How to compress h5ad, 10x-h5, mtx or loom [default: none for h5ad, else gzip]
    #[arg(long, value_parser = one_of::<Compression>(&["none", "gzip"]))]
    pub compression: Option<Compression>,
    #[command(flatten)]
    pub layout: Layout,
    #[command(flatten)]
    pub write: Write,
    /// A BPCells directory's type stays as it is, unless another is named.
    #[arg(skip)]
    pub keeps_dtype: bool,
}

#[derive(Args)]
pub struct Layout {
    /// In a BPCells directory, store whole rows or whole columns together [default: as the first
    /// input does]
    #[arg(long, value_parser = one_of::<Order>(&["row", "col"]))]
    pub order: Option<Order>,
}

#[derive(Args)]
pub struct Write {
    /// The type to store in a BPCells directory [default: the first that holds every value exactly;
    /// slice and transpose keep a directory's own]
    #[arg(long, value_parser = one_of::<DType>(&["uint32", "float32", "float64"]))]
    pub dtype: Option<DType>,
    /// Replace an earlier output of the same format at OUT
    #[arg(long)]
    pub overwrite: bool,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Args)]
pub struct Resources {
    /// Working memory, such as 500MB or 4GiB; the rest spills to disk [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Where to spill [default: beside the output]
    #[arg(long, value_name = "DIR")]
    pub tmp_dir: Option<PathBuf>,
}

pub(super) fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = bpmat::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
