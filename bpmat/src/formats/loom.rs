//! loom files, of versions 2 and 3. Their matrices are dense, and have the cells as columns.

mod escapes;
mod read;
mod write;

pub(super) use read::open;
pub(super) use write::{has_place, write};

/// Where the annotations of one axis are, in an AnnData and in a file.
struct Side {
    frame: &'static str,
    embeddings: &'static str,
    pairs: &'static str,
    attributes: &'static str,
    graphs: &'static str,
    /// The attributes that may be its index. The first that a file has counts, and the last is the
    /// one that the format's conventions call for.
    indexes: &'static [&'static str],
}

const SIDES: [Side; 2] = [
    Side {
        frame: "obs",
        embeddings: "obsm",
        pairs: "obsp",
        attributes: "col_attrs",
        graphs: "col_graphs",
        indexes: &["obs_names", "CellID"],
    },
    Side {
        frame: "var",
        embeddings: "varm",
        pairs: "varp",
        attributes: "row_attrs",
        graphs: "row_graphs",
        indexes: &["var_names", "Accession", "Gene"],
    },
];

const VERSION: &str = "LOOM_SPEC_VERSION";
/// Global attributes that are about the file, and not about the data.
const BOOKKEEPING: [&str; 3] = [VERSION, "CreationDate", "last_modified"];
