//! What a dataset keeps in a manifest, and in the root of each fragment. The order of the fields
//! and variants here is part of the format.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::pages::Pages;
use crate::dataset::join::Joined;
use crate::dataset::{Address, Dim, Form, Style, Type};
use crate::fragment::{Extent, Id};
use crate::matrix::compact::Layout;
use crate::matrix::{Picks, Placement};
use crate::{DType, Result};

pub(super) const KIND: &str = "dataset";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// Only overwriting the dataset changes it.
    pub lineage: Id,
    /// The last names in the path that it was made from.
    pub origin: Vec<String>,
    pub joined: Option<Joined>,
    pub cells: usize,
    /// Along each of [`Dim::GENES`].
    pub genes: [Genes; 2],
    /// A group comes before its members.
    pub entries: IndexMap<Vec<String>, Entry>,
}

/// The columns of the matrices that lie along cells and genes. The list only grows, so that no
/// piece is ever rewritten: an inner join hides the genes that it drops.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Genes {
    pub stored: usize,
    /// In increasing order.
    pub hidden: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    Null,
    Group(Style),
    Array {
        ty: Type,
        shape: Vec<usize>,
        home: Home,
    },
    Matrix {
        dtype: DType,
        shape: [usize; 2],
        home: Home,
        form: Form,
        /// That of the newest piece to have one, which the next may share.
        ranking: Option<RankingAt>,
        /// The first fragment of its gene index.
        index: Option<usize>,
    },
}

/// Where a part's first piece is. One that lies along the cells has another in each later append.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Home {
    /// A position in the manifest's list.
    pub fragment: usize,
    /// Earlier cells have no value.
    pub first_cell: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RankingAt {
    pub fragment: usize,
    pub block: Extent,
    pub len: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    pub role: Role,
    pub cells: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Role {
    Whole,
    Append,
    Index,
}

pub(super) type Root = BTreeMap<Vec<String>, Piece>;

#[derive(Serialize, Deserialize)]
pub(super) enum Piece {
    Array(Pages),
    Matrix(Layout, Option<RankingAt>),
    /// For each piece of a matrix that has some of the fragment's cells, the transpose of each
    /// stretch of them. Its vectors are in the order of that piece's ranking.
    Index(Vec<(Vec<Layout>, Option<RankingAt>)>),
    /// A matrix whose rows other processes wrote: the number in each stretch, and where those are.
    Stack(Vec<(usize, Option<Rows>)>),
}

/// Some rows of a matrix, in a fragment.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rows {
    pub fragment: usize,
    pub layout: Layout,
    pub ranking: Option<RankingAt>,
}

impl Catalog {
    pub fn new(origin: Vec<String>) -> Result<Self> {
        let (genes, entries) = Default::default();
        Ok(Self { lineage: Id::random()?, origin, joined: None, cells: 0, genes, entries })
    }

    pub fn genes(&self, dim: Dim) -> Option<&Genes> {
        self.genes.get((dim as usize).checked_sub(1)?)
    }

    /// The length of an axis, as users see it.
    pub fn len(&self, dim: Dim) -> usize {
        self.genes(dim).map_or(self.cells, |genes| genes.stored.saturating_sub(genes.hidden.len()))
    }

    pub fn indexed(&self) -> Vec<Vec<String>> {
        let indexed = self
            .entries
            .iter()
            .filter(|(_, entry)| matches!(entry, Entry::Matrix { index: Some(_), .. }));
        indexed.map(|(address, _)| address.clone()).collect()
    }

    /// Forgets all that is below an address.
    pub fn clear(&mut self, address: &Address) {
        self.entries.retain(|own, _| own.len() == address.len() || !own.starts_with(address));
    }
}

impl Genes {
    /// The stored place of each gene that users see.
    pub fn visible(&self) -> Placement {
        let targets = match self.hidden.is_empty() {
            true => Picks::Range(0..self.stored),
            false => Picks::list(
                (0..self.stored as u32)
                    .filter(|at| self.hidden.binary_search(at).is_err())
                    .collect(),
            ),
        };
        Placement { targets, len: self.stored }
    }

    /// Hides all but `kept` of the visible genes, and then adds enough to make `len`.
    pub fn change(&mut self, kept: Option<&Picks>, len: usize) {
        if let Some(kept) = kept {
            let mut is_kept = vec![false; self.stored];
            self.visible().targets.select(kept).positions().for_each(|at| is_kept[at] = true);
            self.hidden = (0..self.stored as u32).filter(|&at| !is_kept[at as usize]).collect();
        }
        self.stored = self.hidden.len() + len;
    }
}
