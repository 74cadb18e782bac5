//! The tree that a dataset is, laid out as an AnnData.

use std::fmt;

use bytemuck::cast_slice;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Series;
use crate::{Job, Matrix, Order, Result};

/// The member of a frame that is its index. anndata reserves the name.
pub const INDEX: &str = "_index";

/// The names that lead from the top of a dataset to a part.
pub(crate) type Address = [String];

/// A part of a dataset. Cloning one reads nothing.
#[derive(Clone, Debug)]
pub enum Part {
    /// Python's `None`.
    Null,
    /// A column, an embedding or a single value.
    Array(Series),
    /// A matrix, and the form that it takes when it is exported.
    Matrix(Matrix, Form),
    /// Parts with names.
    Group(Group),
    /// Something that bpmat can't hold, and why not. A dataset can't be written until it is
    /// [left out](super::Dataset::without).
    Unsupported(String),
}

/// How AnnData holds a matrix. The order of the variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Form {
    Csr,
    Csc,
    Dense,
}

impl Form {
    /// The order of its values.
    pub fn order(self) -> Order {
        if self == Self::Csc { Order::ColMajor } else { Order::RowMajor }
    }
}

impl From<Order> for Form {
    fn from(order: Order) -> Self {
        if order == Order::RowMajor { Self::Csr } else { Self::Csc }
    }
}

/// Parts with names, in order.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// What they make together.
    pub style: Style,
    /// Those of a frame or of records are arrays of one length.
    pub members: IndexMap<String, Part>,
}

/// What a [`Group`] stands for. The order of the variants is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// A dictionary.
    #[default]
    Map,
    /// A NumPy array of records, with a member for each field.
    Records,
    /// A data frame, with a member for each column, and one named [`INDEX`].
    Frame {
        /// The name that pandas gives the index.
        index_name: Option<String>,
    },
}

impl Group {
    /// A frame with no columns yet.
    pub fn frame(index: impl Into<Series>) -> Self {
        Self { style: Style::Frame { index_name: None }, ..Self::default() }
            .with(INDEX, index.into())
    }

    /// This group with a member added or replaced.
    pub fn with(mut self, name: &str, part: impl Into<Part>) -> Self {
        self.members.insert(name.into(), part.into());
        self
    }

    /// Whether it is a data frame.
    pub fn is_frame(&self) -> bool {
        matches!(self.style, Style::Frame { .. })
    }

    /// The part that some names lead to, if any.
    pub fn get(&self, address: &[impl AsRef<str>]) -> Option<&Part> {
        let (last, parents) = address.split_last()?;
        let group = parents
            .iter()
            .try_fold(self, |group, name| group.members.get(name.as_ref())?.group())?;
        group.members.get(last.as_ref())
    }

    pub(crate) fn group_mut(&mut self, address: &[impl AsRef<str>]) -> Option<&mut Self> {
        address.iter().try_fold(self, |group, name| match group.members.get_mut(name.as_ref())? {
            Part::Group(inner) => Some(inner),
            _ => None,
        })
    }

    /// Every part below it, with its address. A group comes before its members.
    pub fn walk(&self) -> Vec<(Vec<String>, &Part)> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = self.children(&[]).rev().collect();
        while let Some((address, part)) = pending.pop() {
            pending
                .extend(part.group().into_iter().flat_map(|group| group.children(&address).rev()));
            found.push((address, part));
        }
        found
    }

    fn children<'a>(
        &'a self,
        own: &Address,
    ) -> impl DoubleEndedIterator<Item = (Vec<String>, &'a Part)> {
        self.members.iter().map(|(name, part)| (below(own, name), part))
    }

    /// This tree with what `change` makes of each part that is not a group.
    pub(crate) fn map(&self, own: &Address, change: &impl Fn(&Address, &Part) -> Part) -> Self {
        let member = |(name, part): (&String, &Part)| {
            let address = below(own, name);
            let changed = match part {
                Part::Group(group) => group.map(&address, change).into(),
                leaf => change(&address, leaf),
            };
            (name.clone(), changed)
        };
        Self { style: self.style.clone(), members: self.members.iter().map(member).collect() }
    }
}

pub(crate) fn below(parent: &Address, name: &str) -> Vec<String> {
    parent.iter().cloned().chain([name.into()]).collect()
}

impl Part {
    /// The group that it is, if it is one.
    pub fn group(&self) -> Option<&Group> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    /// The array that it is, if it is one.
    pub fn series(&self) -> Option<&Series> {
        if let Self::Array(series) = self { Some(series) } else { None }
    }

    /// The matrix that it is, if it is one.
    pub fn matrix(&self) -> Option<&Matrix> {
        if let Self::Matrix(matrix, _) = self { Some(matrix) } else { None }
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        match self {
            Self::Array(series) => series.shape().into(),
            Self::Matrix(matrix, _) => matrix.shape().into(),
            _ => Vec::new(),
        }
    }

    /// Whether the two hold the same. Matrices are read into memory to tell.
    pub(crate) fn equals(&self, other: &Self, job: &Job) -> Result<bool> {
        match (self, other) {
            (Self::Null, Self::Null) => Ok(true),
            (Self::Array(a), Self::Array(b)) => a.equals(b),
            (Self::Matrix(a, _), Self::Matrix(b, _))
                if (a.shape(), a.dtype()) == (b.shape(), b.dtype()) =>
            {
                crate::dtype::with_dtype!(a.dtype(), T => {
                    let (a, b) = (a.read::<T>(job)?, b.with_order(a.order()).read::<T>(job)?);
                    let [bits, others] = [&a.values[..], &b.values].map(cast_slice::<T, u8>);
                    Ok((a.offsets, a.indices, bits) == (b.offsets, b.indices, others))
                })
            }
            (Self::Group(a), Self::Group(b))
                if a.style == b.style && a.members.keys().eq(b.members.keys()) =>
            {
                let mut pairs = a.members.values().zip(b.members.values());
                pairs.try_fold(true, |so_far, (a, b)| Ok(so_far && a.equals(b, job)?))
            }
            _ => Ok(false),
        }
    }
}

impl From<Series> for Part {
    fn from(series: Series) -> Self {
        Self::Array(series)
    }
}

impl From<Group> for Part {
    fn from(group: Group) -> Self {
        Self::Group(group)
    }
}

/// Sparse, in the matrix's own order.
impl From<Matrix> for Part {
    fn from(matrix: Matrix) -> Self {
        let form = matrix.order().into();
        Self::Matrix(matrix, form)
    }
}

/// A few words on what it is.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("None"),
            Self::Array(series) => series.fmt(f),
            Self::Matrix(matrix, form) => {
                let ([rows, cols], form) =
                    (matrix.shape(), ["CSR", "CSC", "dense"][*form as usize]);
                write!(f, "{} {form} matrix, {rows} x {cols}", matrix.dtype())
            }
            Self::Group(Group { style, .. }) => f.write_str(match style {
                Style::Map => "dictionary",
                Style::Records => "records",
                Style::Frame { .. } => "frame",
            }),
            Self::Unsupported(_) => f.write_str("unsupported"),
        }
    }
}
