//! What 10x's files say of each feature, and where that is in `var`. The names are scanpy's.

use crate::dataset::features::{RNA, symbols};
pub(super) use crate::dataset::features::{SYMBOLS, TYPES};
use crate::dataset::{Dataset, INDEX, Part, Series};

/// scanpy has this column instead of [`SYMBOLS`] where its index is of symbols.
const IDS: &str = "gene_ids";

/// Three lists of text.
pub(super) struct Features {
    pub ids: Series,
    pub symbols: Series,
    pub types: Series,
    /// The columns that those came from.
    taken: [&'static str; 3],
}

impl Features {
    pub fn of(data: &Dataset) -> Self {
        let column = |name| match name {
            SYMBOLS => symbols(data.root(), name),
            _ => data.root().get(&["var", name]).and_then(Part::series).cloned(),
        };
        let taken = match (column(SYMBOLS), column(IDS)) {
            (Some(_), _) => [INDEX, SYMBOLS, TYPES],
            (None, Some(_)) => [IDS, INDEX, TYPES],
            (None, None) => [INDEX, INDEX, TYPES],
        };
        let genes = || Series::constant(RNA, data.shape()[1]);
        let [ids, symbols, types] =
            taken.map(|name| column(name).unwrap_or_else(genes).as_text(""));
        Self { ids, symbols, types, taken }
    }

    pub fn takes(&self, column: &str) -> bool {
        self.taken.contains(&column)
    }
}
