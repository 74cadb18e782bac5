//! A catalog as a lazy tree. Nothing here reads a fragment until its part is read.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::catalog::{Catalog, Entry, Home, Piece, RankingAt, Role, Rows};
use super::files::Files;
use crate::dataset::join::is_along_cells;
use crate::dataset::{
    Address, Dataset, Dim, Group, INDEX, Inputs, MAX_DEPTH, Part, Series, Type, axes, spread,
};
use crate::matrix::{Picks, Placement, check_shape};
use crate::{Axis, DType, Error, Matrix, Result};

/// The dataset of a catalog, which is all that is at `path`.
pub(super) fn dataset(catalog: &Catalog, files: &Arc<Files>, path: &Path) -> Result<Dataset> {
    let inputs = Inputs { paths: [path.into()].into(), stores: vec![files.clone()] };
    let joined = catalog.joined.clone().map(Arc::new);
    Ok(Dataset {
        origin: Some(path.into()),
        joined,
        ..Dataset::assemble(tree(catalog, files)?, inputs)
    })
}

pub(super) fn tree(catalog: &Catalog, files: &Arc<Files>) -> Result<Group> {
    let mut root = Group::default();
    for (address, entry) in &catalog.entries {
        let part = Opener::new(catalog, files, address).part(entry)?;
        let place = address.split_last().filter(|_| address.len() <= MAX_DEPTH);
        let Some((parent, name)) =
            place.and_then(|(name, parent)| Some((root.group_mut(parent)?, name)))
        else {
            return Err(files.damaged(address, "it is in no group"));
        };
        parent.members.insert(name.clone(), part);
    }
    match ["obs", "var"]
        .iter()
        .all(|&frame| root.get(&[frame, INDEX]).and_then(Part::series).is_some())
    {
        true => Ok(root),
        false => Err(files.damaged(&["obs or var".into()], "it has no index")),
    }
}

/// Opens one part.
#[derive(Clone)]
pub(super) struct Opener {
    files: Arc<Files>,
    address: Arc<Address>,
    cells: usize,
    /// The lengths of the axes that it lies along, as users see them.
    lens: [Option<usize>; 2],
    /// For a matrix of cells by genes, where the genes that users see are stored.
    visible: Option<Placement>,
}

impl Opener {
    pub fn new(catalog: &Catalog, files: &Arc<Files>, address: &Address) -> Self {
        let dims = axes(address);
        let genes =
            dims[1].filter(|_| dims[0] == Some(Dim::Obs)).and_then(|dim| catalog.genes(dim));
        Self {
            files: files.clone(),
            address: address.into(),
            cells: catalog.cells,
            lens: dims.map(|dim| dim.map(|dim| catalog.len(dim))),
            visible: genes.map(|genes| genes.visible()),
        }
    }

    fn misfit(&self) -> Error {
        self.files.damaged(&self.address, "a piece does not fit the catalog")
    }

    fn part(&self, entry: &Entry) -> Result<Part> {
        let is_along_cells = is_along_cells(&self.address);
        let part = match entry.clone() {
            Entry::Null => return Ok(Part::Null),
            Entry::Group(style) => return Ok(Group { style, ..Group::default() }.into()),
            Entry::Array { shape, .. } if shape.is_empty() && self.lens[0].is_some() => {
                return Err(self.misfit());
            }
            Entry::Array { ty, mut shape, home } if is_along_cells => {
                shape[0] = self.cells;
                self.stacked_array(ty, shape, home).into()
            }
            Entry::Array { ty, shape, home } => self.array(ty, shape, Some(home.fragment)).into(),
            Entry::Matrix { dtype, shape, home, form, index, .. } if is_along_cells => {
                Part::Matrix(self.indexed(self.stacked_matrix(dtype, shape[1], home)?, index), form)
            }
            Entry::Matrix { dtype, shape, home, form, .. } => {
                Part::Matrix(self.matrix(dtype, shape, 0, Some(home.fragment))?, form)
            }
        };
        // Genes that were added since it was written have no value in it.
        let (shape, mut placements) = (part.shape(), [None, None]);
        for ((&own, len), placement) in shape.iter().zip(self.lens).zip(&mut placements) {
            match len {
                Some(len) if own > len => return Err(self.misfit()),
                Some(len) if own < len => *placement = Some(Placement::at(0, own, len)),
                _ => {}
            }
        }
        spread(&part, &self.address, placements.each_ref().map(Option::as_ref))
    }

    /// The stretches of cells, each with the fragment that has them if one does.
    fn stretches(&self, home: Home) -> Result<Vec<(Range<usize>, Option<usize>)>> {
        let (mut stretches, mut end) = (vec![(0..home.first_cell, None)], home.first_cell);
        for (fragment, summary) in self.files.summaries(home.fragment) {
            if fragment == home.fragment || summary.role == Role::Append {
                stretches.push((end..summary.cells.end, Some(fragment)));
                end = summary.cells.end;
            }
        }
        if end != self.cells || stretches.iter().any(|(cells, _)| cells.start > cells.end) {
            return Err(self.misfit());
        }
        // One stays even so, to give the result its type.
        let last = stretches.pop().filter(|last| !last.0.is_empty() || self.cells == 0);
        Ok(stretches.into_iter().filter(|(cells, _)| !cells.is_empty()).chain(last).collect())
    }

    fn stacked_array(&self, ty: Type, shape: Vec<usize>, home: Home) -> Series {
        let this = self.clone();
        Series::deferred(ty.clone(), shape.clone(), move || {
            let piece = |(cells, fragment): (Range<usize>, _)| {
                this.array(ty.clone(), [&[cells.len()], &shape[1..]].concat(), fragment)
            };
            Ok(Series::chain(this.stretches(home)?.into_iter().map(piece).collect()))
        })
    }

    /// A fragment's piece, in the type that the part has come to have. Blank if there is none.
    fn array(&self, ty: Type, shape: Vec<usize>, fragment: Option<usize>) -> Series {
        let this = self.clone();
        Series::deferred(ty.clone(), shape.clone(), move || {
            let piece = match this.piece(fragment)? {
                Some((at, Piece::Array(pages))) => Some(pages.open(this.files.reader(at)?)?),
                Some(_) => return Err(this.misfit()),
                _ => None,
            };
            match Series::fitted(piece.as_ref(), &ty, shape.clone(), &this.address.join("/")) {
                Err(Error::Invalid(_)) => Err(this.misfit()),
                fitted => fitted,
            }
        })
    }

    /// All the cells, and all the stored genes.
    fn stacked_matrix(&self, dtype: DType, cols: usize, home: Home) -> Result<Matrix> {
        let is_graph = axes(&self.address)[1] == Some(Dim::Obs);
        let cols =
            self.visible.as_ref().map(|visible| visible.len).or(self.lens[1]).unwrap_or(cols);
        let piece = |(cells, fragment): (Range<usize>, _)| {
            self.matrix(
                dtype,
                [cells.len(), cols],
                if is_graph { cells.start } else { 0 },
                fragment,
            )
        };
        Matrix::vstack(&self.stretches(home)?.into_iter().map(piece).collect::<Result<Vec<_>>>()?)
    }

    /// A matrix's pieces from `first_cell` on, with their genes in the order of their rankings.
    pub fn pieces_as_stored(
        &self,
        home: Home,
        first_cell: usize,
    ) -> Result<Vec<(Matrix, Option<RankingAt>)>> {
        let mut pieces = Vec::new();
        let stretches = self.stretches(home)?.into_iter();
        for (cells, fragment) in stretches.filter(|(cells, _)| cells.start >= first_cell) {
            for (len, rows) in self.rows(cells.len(), fragment)? {
                pieces.push(match rows {
                    Some(Rows { fragment, layout, ranking }) => {
                        (layout.open(self.files.reader(fragment)?, None)?, ranking)
                    }
                    None => (Matrix::blank([len, 0], DType::U8), None),
                });
            }
        }
        Ok(pieces)
    }

    fn piece(&self, fragment: Option<usize>) -> Result<Option<(usize, &Piece)>> {
        let Some(fragment) = fragment else { return Ok(None) };
        Ok(self.files.piece(fragment, &self.address)?.map(|piece| (fragment, piece)))
    }

    /// The stretches of a fragment's piece of a matrix, which has `len` rows.
    pub fn rows(&self, len: usize, fragment: Option<usize>) -> Result<Vec<(usize, Option<Rows>)>> {
        let stretches = match self.piece(fragment)? {
            Some((fragment, Piece::Matrix(layout, ranking))) => {
                vec![(len, Some(Rows { fragment, layout: layout.clone(), ranking: *ranking }))]
            }
            Some((_, Piece::Stack(stretches))) => stretches.clone(),
            Some(_) => return Err(self.misfit()),
            None => vec![(len, None)],
        };
        let total = stretches.iter().try_fold(0usize, |total, (own, rows)| {
            total.checked_add(*own).filter(|_| rows.iter().all(|rows| rows.layout.shape[0] == *own))
        });
        if total == Some(len) && !stretches.is_empty() { Ok(stretches) } else { Err(self.misfit()) }
    }

    /// A fragment's piece, with its columns from `first_col` on. Blank if there is none.
    fn matrix(
        &self,
        dtype: DType,
        shape: [usize; 2],
        first_col: usize,
        fragment: Option<usize>,
    ) -> Result<Matrix> {
        check_shape(shape).map_err(|_| self.misfit())?;
        let (this, is_remote) = (self.clone(), self.files.is_remote());
        Ok(Matrix::deferred(shape, dtype, is_remote, move || {
            let stretch = |(len, rows): (usize, Option<Rows>)| {
                let (this, shape) = (this.clone(), [len, shape[1]]);
                let Some(rows) = rows else { return Matrix::blank(shape, dtype) };
                Matrix::deferred(shape, dtype, is_remote, move || {
                    this.open(&rows, first_col, shape[1])
                })
            };
            Matrix::vstack(&Vec::from_iter(this.rows(shape[0], fragment)?.into_iter().map(stretch)))
        }))
    }

    fn open(&self, rows: &Rows, first_col: usize, cols: usize) -> Result<Matrix> {
        let own = rows.layout.shape[1];
        if own > cols - first_col {
            return Err(self.misfit());
        }
        let len = if self.visible.is_some() { cols } else { own };
        let file = self.files.reader(rows.fragment)?;
        rows.layout.announce(file);
        let ranking = rows.ranking.map(|at| self.files.ranking(at, len)).transpose()?;
        let matrix = rows.layout.open(file, ranking)?;
        Ok(matrix.spread(Axis::Col, &Placement::at(first_col, own, cols)))
    }

    /// The genes that users see, with the index that starts in a fragment.
    fn indexed(&self, stored: Matrix, index: Option<usize>) -> Matrix {
        let Some(visible) = self.visible.clone() else { return stored };
        let (this, dtype) = (self.clone(), stored.dtype());
        let matrix = stored.pick([Picks::Range(0..self.cells), visible.targets.clone()]);
        let Some(first) = index else { return matrix };
        matrix.with_index(move || this.slabs(first, &visible, dtype))
    }

    /// Each stretch of cells in the index, as a col-major matrix of the genes that users see.
    fn slabs(&self, first: usize, visible: &Placement, dtype: DType) -> Result<Vec<Matrix>> {
        let (mut slabs, mut orders) =
            (Vec::new(), HashMap::from([(None, visible.targets.clone())]));
        for (fragment, _) in
            self.files.summaries(first).filter(|(_, summary)| summary.role == Role::Index)
        {
            let Some((_, Piece::Index(pieces))) = self.piece(Some(fragment))? else { continue };
            let file = self.files.reader(fragment)?;
            for (layouts, ranking) in pieces {
                if let Some(at) = ranking.filter(|_| !orders.contains_key(ranking)) {
                    orders.insert(
                        *ranking,
                        self.files.ranking(at, visible.len)?.ranks_of(&visible.targets),
                    );
                }
                for layout in layouts.iter().filter(|layout| layout.shape[0] <= visible.len) {
                    let ([genes, cells], slab) =
                        (layout.shape, layout.open(file, None)?.cast(dtype));
                    let slab = slab.spread(Axis::Row, &Placement::at(0, genes, visible.len));
                    slabs.push(slab.pick([orders[ranking].clone(), Picks::Range(0..cells)]).t());
                }
            }
        }
        let covered = slabs.iter().map(|slab| slab.shape()[0]).sum::<usize>();
        if covered == self.cells { Ok(slabs) } else { Err(self.misfit()) }
    }
}
