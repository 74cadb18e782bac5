//! What has a row for each cell: the samples' rows, one after another.

use std::mem::discriminant;

use indexmap::IndexSet;

use super::Join;
use crate::dataset::{Address, Dim, Form, Group, Part, Series, Type, axes, below, how_to_exclude};
use crate::matrix::Placement;
use crate::{Axis, Error, Matrix, Order, Result};

pub struct Stacker {
    pub(super) join: Join,
    pub(super) order: Order,
}

/// What one sample has at an address.
#[derive(Clone, Copy)]
struct Share<'a> {
    part: Option<&'a Part>,
    cells: usize,
    name: &'a str,
}

impl Stacker {
    /// Each tree comes with its number of cells, and what errors call it.
    pub fn stack<'a>(
        &self,
        trees: impl Iterator<Item = (&'a Group, usize, &'a str)>,
    ) -> Result<Group> {
        let (groups, shares): (Vec<_>, Vec<_>) = trees
            .map(|(tree, cells, name)| (Some(tree), Share { part: None, cells, name }))
            .unzip();
        self.groups(&[], &groups, &shares)
    }

    fn groups(&self, own: &Address, groups: &[Option<&Group>], shares: &[Share]) -> Result<Group> {
        let present = || groups.iter().flatten();
        let style = present().next().map(|group| group.style.clone()).unwrap_or_default();
        let mut stacked = Group { style, ..Group::default() };
        for name in present().flat_map(|group| group.members.keys()).collect::<IndexSet<_>>() {
            let parts = groups.iter().map(|group| group.and_then(|group| group.members.get(name)));
            let members: Vec<_> =
                parts.zip(shares).map(|(part, share)| Share { part, ..*share }).collect();
            if self.join == Join::Outer || members.iter().all(|share| share.part.is_some()) {
                stacked.members.insert(name.clone(), self.parts(&below(own, name), &members)?);
            }
        }
        Ok(stacked)
    }

    fn parts(&self, address: &Address, shares: &[Share]) -> Result<Part> {
        let shares = &without_blanks(shares)?;
        let mut present = shares.iter().filter_map(|share| Some((share.part?, share)));
        let Some((first, owner)) = present.next() else { return Ok(Part::Null) };
        if let Some((_, odd)) = present.find(|(part, _)| !can_stack(first, part)) {
            return Err(mismatch(address, owner, odd));
        }
        match first {
            Part::Array(series) => Self::arrays(address, series, shares),
            Part::Matrix(_, form) => self.matrices(address, *form, shares),
            _ => {
                let groups: Vec<_> = shares.iter().map(|share| share.part?.group()).collect();
                self.groups(address, &groups, shares).map(Part::Group)
            }
        }
    }

    fn arrays(address: &Address, first: &Series, shares: &[Share]) -> Result<Part> {
        let present = || shares.iter().filter_map(|share| share.part?.series());
        let (rank, mut inner) = (first.shape().len(), first.shape()[1..].to_vec());
        let mut ty =
            present().fold(first.ty().clone(), |ty: Type, next| ty.union(next.ty()).unwrap_or(ty));
        if let [width] = &mut inner[..] {
            *width = present().map(Series::width).max().unwrap_or(0);
        }
        if present().filter(|series| series.shape()[1..] == inner).count() < shares.len() {
            ty = ty.with_gaps(rank);
        }
        let rows = |share: &Share| {
            let shape = [&[share.cells], &inner[..]].concat();
            Series::fitted(share.part.and_then(Part::series), &ty, shape, &address.join("/"))
        };
        Ok(Series::chain(shares.iter().map(rows).collect::<Result<_>>()?).into())
    }

    fn matrices(&self, address: &Address, form: Form, shares: &[Share]) -> Result<Part> {
        let present = || shares.iter().filter_map(|share| share.part?.matrix());
        let dtype =
            present().map(Matrix::dtype).reduce(|a, b| a.promote(b)).unwrap_or(crate::DType::F32);
        // Each sample's graph is a block on the diagonal.
        let is_graph = axes(address)[1] == Some(Dim::Obs);
        let width = match is_graph {
            true => shares.iter().map(|share| share.cells).sum(),
            false => present().map(|matrix| matrix.shape()[1]).max().unwrap_or(0),
        };
        let (mut blocks, mut start) = (Vec::new(), 0);
        for share in shares {
            blocks.push(match share.part.and_then(Part::matrix) {
                Some(matrix) => {
                    let placement =
                        Placement::at(if is_graph { start } else { 0 }, matrix.shape()[1], width);
                    matrix.with_order(self.order).cast(dtype).spread(Axis::Col, &placement)
                }
                None if self.order == Order::RowMajor => Matrix::blank([share.cells, width], dtype),
                None => Matrix::blank([width, share.cells], dtype).t(),
            });
            start += share.cells;
        }
        let is_uniform = shares
            .iter()
            .all(|share| matches!(share.part, Some(Part::Matrix(_, own)) if *own == form));
        let keeps_form = is_uniform && !(is_graph && form == Form::Dense && shares.len() > 1);
        Ok(Part::Matrix(Matrix::vstack(&blocks)?, if keeps_form { form } else { Form::Csr }))
    }
}

/// A column with no values has the type that its file happened to give it, often float. Where types
/// clash, it counts as absent.
fn without_blanks<'a>(shares: &[Share<'a>]) -> Result<Vec<Share<'a>>> {
    let (mut shares, mut parts) = (shares.to_vec(), shares.iter().filter_map(|share| share.part));
    if parts.next().is_some_and(|first| parts.any(|part| !can_stack(first, part))) {
        for i in 0..shares.len() {
            let is_last = shares.iter().filter(|share| share.part.is_some()).count() == 1;
            if !is_last
                && shares[i].part.and_then(Part::series).map_or(Ok(false), Series::is_blank)?
            {
                shares[i].part = None;
            }
        }
    }
    Ok(shares)
}

fn can_stack(a: &Part, b: &Part) -> bool {
    match (a, b) {
        (Part::Array(a), Part::Array(b)) => {
            let are_tables = [a.shape().len(), b.shape().len()] == [2, 2];
            a.ty().union(b.ty()).is_some() && (are_tables || a.shape()[1..] == b.shape()[1..])
        }
        (Part::Group(a), Part::Group(b)) => discriminant(&a.style) == discriminant(&b.style),
        _ => discriminant(a) == discriminant(b),
    }
}

fn mismatch(address: &Address, a: &Share, b: &Share) -> Error {
    let [a, b] =
        [a, b].map(|share| format!("{} in {}", share.part.unwrap_or(&Part::Null), share.name));
    let advice = how_to_exclude([address].into_iter());
    Error::Invalid(format!("{} can't be joined: it is {a}, but {b}. {advice}", address.join("/")))
}
