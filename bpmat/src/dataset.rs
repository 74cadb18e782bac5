//! Annotated matrices of cells by genes: all that an AnnData holds.
//!
//! A [`Dataset`] is a lazy tree of [`Part`]s, wherever their values are. Selecting and
//! [concatenating](concat()) make new trees and read almost nothing. A [`StoredDataset`] keeps one
//! in bpmat's own format, with versions, and [`formats`](crate::formats) reads and writes others.
//!
//! ```
//! use bpmat::dataset::{Dataset, JoinOptions, Sample, StoredDataset};
//! use bpmat::{Axis, Job, Matrix};
//! use ndarray::array;
//!
//! # let tmp = tempfile::tempdir().unwrap();
//! # let path = tmp.path().join("atlas.bpmat");
//! let sample = |genes: [&str; 2], counts| {
//!     let genes = genes.into_iter().collect();
//!     Dataset::from_matrix(Matrix::try_from(counts)?.with_names(Axis::Col, genes)?)
//! };
//! let (first, job) = (sample(["CD3E", "LYZ"], array![[1, 0], [2, 5]])?, Job::new());
//! let mut atlas = StoredDataset::create(&first, &path, false, &job)?;
//!
//! let second = Sample::from(sample(["MS4A1", "CD3E"], array![[7, 3]])?).with_key("donor2");
//! atlas.append(&[second], &JoinOptions::default(), &job)?;
//!
//! let view = atlas.select(atlas.cells_where("sample == 'donor2'", &job)?, ..)?;
//! assert_eq!(view.var_names().to_vec()?, ["CD3E", "LYZ", "MS4A1"]);
//! assert_eq!(view.x().unwrap().to_ndarray::<i32>(&job)?, array![[3, 0, 7]]);
//! # Ok::<(), bpmat::Error>(())
//! ```

mod faults;
pub(crate) mod features;
mod filter;
mod join;
mod part;
mod rules;
mod series;
mod stored;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use faults::Fault;
use faults::how_to_exclude;
pub(crate) use join::stack_cells;
pub use join::{Join, JoinOptions, Sample, concat};
pub(crate) use part::{Address, below};
pub use part::{Form, Group, INDEX, Part, Style};
pub use rules::MEASURED;
pub(crate) use rules::{Dim, MAX_DEPTH, axes};
pub use series::{Categories, Series, Type};
pub use stored::{Assembly, FragmentInfo, Shard, StoredDataset};
use view::spread;

use crate::{Axis, Column, Error, Kind, Location, Matrix, Names, Result};

/// Cells by genes, with annotations. Nothing is read until it is asked for, and cloning is cheap.
#[derive(Clone, Debug)]
pub struct Dataset {
    root: Arc<Group>,
    /// Along each [`Dim`]. Only those of `raw` may be absent.
    names: [Option<Names>; 3],
    inputs: Inputs,
    /// Its path, if it has all the cells of what is there.
    origin: Option<PathBuf>,
    /// How its samples were joined, if they were.
    joined: Option<Arc<join::Joined>>,
}

/// What a dataset reads.
#[derive(Clone, Debug, Default)]
struct Inputs {
    /// Files and directories, which a write must not replace.
    paths: Arc<[PathBuf]>,
    stores: Vec<Arc<stored::Files>>,
}

impl Dataset {
    /// A dataset of the members of an AnnData: the frames `obs` and `var`, and any of `X`,
    /// `layers`, `obsm`, `varm`, `obsp`, `varp`, `uns` and `raw`. A part that doesn't fit its place
    /// becomes [unsupported](Part::Unsupported).
    pub fn new(mut root: Group) -> Result<Self> {
        root.members.retain(|_, part| !matches!(part, Part::Null));
        for dim in Dim::ALL {
            let Some(part) = root.get(dim.frame()) else {
                match dim {
                    Dim::RawVar if !root.members.contains_key("raw") => continue,
                    _ => {
                        return Err(Error::Invalid(format!(
                            "{} is missing",
                            dim.frame().join("/")
                        )));
                    }
                }
            };
            let Some(index) = rules::index_of(part) else {
                let why =
                    match part.group().and_then(|frame| frame.members.get(INDEX)).unwrap_or(part) {
                        Part::Unsupported(why) => why,
                        _ => "it is not a frame with an index",
                    };
                return Err(Error::Invalid(format!("{}: {why}", dim.frame().join("/"))));
            };
            crate::matrix::check_shape([index.rows(), 0]).map_err(Error::Invalid)?;
            if index.ty().kind != Kind::Text {
                let index = index.as_text("").into();
                root.group_mut(dim.frame()).map(|frame| frame.members.insert(INDEX.into(), index));
            }
        }
        let names = names_of(&root);
        rules::enforce(&mut root, &[], &names)?;
        Ok(Self::assemble(root, Inputs::default()))
    }

    /// A dataset whose `X` has cells as rows. Positions serve where it has no names.
    pub fn from_matrix(x: Matrix) -> Result<Self> {
        let frame = |axis: Axis| {
            Group::frame(names_as_series(x.names(axis).cloned(), x.shape()[axis as usize]))
        };
        let root = Group::default().with("obs", frame(Axis::Row)).with("var", frame(Axis::Col));
        let inputs = Inputs { paths: x.inputs().into(), stores: Vec::new() };
        Ok(Self { inputs, ..Self::new(root.with("X", Part::Matrix(x, Form::Csr)))? })
    }

    /// Makes a sound tree whole: matrices get their names, and frames their indexes.
    fn assemble(mut root: Group, inputs: Inputs) -> Self {
        for dim in Dim::ALL {
            let Some(index) = root.get(dim.frame()).and_then(rules::index_of).cloned() else {
                continue;
            };
            for part in root
                .group_mut(dim.embeddings())
                .into_iter()
                .flat_map(|all| all.members.values_mut())
            {
                if let Part::Group(frame) = part {
                    frame.members.insert(INDEX.into(), index.clone().into());
                }
            }
        }
        let mut names = names_of(&root);
        let genes = &mut names[Dim::Var as usize];
        *genes = genes.take().map(|own| own.with_aliases(features::any_symbols(&root)));
        let root = root.map(&[], &|address, part| match part {
            Part::Matrix(matrix, form) => Part::Matrix(
                rules::named(matrix, address, &names).reading(inputs.paths.clone()),
                *form,
            ),
            other => other.clone(),
        });
        Self { root: root.into(), names, inputs, origin: None, joined: None }
    }

    /// This dataset with another tree, of the same cells.
    fn with_root(&self, root: Group) -> Self {
        Self {
            origin: self.origin.clone(),
            joined: self.joined.clone(),
            ..Self::assemble(root, self.inputs.clone())
        }
    }

    /// As [`Dataset::new`], for the tree of the file or folder at `path`.
    pub(crate) fn in_file(root: Group, path: &Path) -> Result<Self> {
        match Self::new(root) {
            Ok(dataset) => Ok(dataset.reading([path.into()])),
            Err(Error::Invalid(cause)) => Err(Error::format(path, cause)),
            Err(error) => Err(error),
        }
    }

    /// Notes the files that it comes from.
    pub(crate) fn reading(&self, paths: impl Into<Arc<[PathBuf]>>) -> Self {
        let inputs = Inputs { paths: paths.into(), stores: Vec::new() };
        Self::assemble(Group::clone(&self.root), inputs)
    }

    /// Notes that this is all that `path` holds. Keys are made from the path as the user gave it,
    /// and not from where its links lead.
    pub(crate) fn known_as(self, path: &Path) -> Self {
        match Location::from(path).is_remote() {
            true => Self { origin: Some(path.into()), ..self },
            false => {
                Self { origin: std::path::absolute(path).ok().or(self.origin.clone()), ..self }
            }
        }
    }

    /// The numbers of cells and genes.
    pub fn shape(&self) -> [usize; 2] {
        [self.len(Dim::Obs), self.len(Dim::Var)]
    }

    fn len(&self, dim: Dim) -> usize {
        self.names[dim as usize].as_ref().map_or(0, Names::len)
    }

    /// Everything, laid out as an AnnData.
    pub fn root(&self) -> &Group {
        &self.root
    }

    /// The part at an address such as `["obs", "plate"]` or `["layers", "counts"]`.
    pub fn get(&self, address: &[impl AsRef<str>]) -> Result<&Part> {
        self.root.get(address).ok_or_else(|| {
            let address: Vec<_> = address.iter().map(AsRef::as_ref).collect();
            let parent =
                self.root.get(&address[..address.len().saturating_sub(1)]).and_then(Part::group);
            let others = parent
                .into_iter()
                .flat_map(|group| group.members.keys())
                .filter(|name| *name != INDEX);
            let others: Vec<_> = others.take(20).map(|name| format!("{name:?}")).collect();
            let others = if others.is_empty() {
                String::new()
            } else {
                format!("; beside it are {}", others.join(", "))
            };
            Error::Name(format!("{}there is no {}{others}", self.prefix(), address.join("/")))
        })
    }

    /// The matrix at an address such as `["raw", "X"]`, with names.
    pub fn matrix(&self, address: &[&str]) -> Result<&Matrix> {
        self.get_as(address, "a matrix", Part::matrix)
    }

    /// The array at an address such as `["obs", "plate"]`.
    pub fn series(&self, address: &[&str]) -> Result<&Series> {
        self.get_as(address, "an array", Part::series)
    }

    fn get_as<T>(&self, address: &[&str], kind: &str, take: fn(&Part) -> Option<&T>) -> Result<&T> {
        let (part, name) = (self.get(address)?, address.join("/"));
        take(part).ok_or_else(|| match part {
            Part::Unsupported(why) => self.fault(format!("{name}: {why}")),
            other => Error::Invalid(format!("{}{name} is {other}, not {kind}", self.prefix())),
        })
    }

    /// The main matrix, with names, if there is one.
    pub fn x(&self) -> Option<&Matrix> {
        self.root.members.get("X")?.matrix()
    }

    /// The names of the cells.
    pub fn obs_names(&self) -> Names {
        self.names_along(Dim::Obs)
    }

    /// The names of the genes.
    pub fn var_names(&self) -> Names {
        self.names_along(Dim::Var)
    }

    fn names_along(&self, dim: Dim) -> Names {
        self.names[dim as usize].clone().unwrap_or_else(|| Names::blank(0))
    }

    pub(crate) fn inputs(&self) -> &[PathBuf] {
        &self.inputs.paths
    }

    /// Opens all its fragments now, so that a later vacuum can't take them away from it.
    pub fn hold(&self) -> Result<()> {
        self.inputs.stores.iter().try_for_each(|files| files.open_all())
    }
}

fn names_of(root: &Group) -> [Option<Names>; 3] {
    Dim::ALL.map(|dim| root.get(dim.frame()).and_then(rules::index_of).map(Series::names))
}

/// Names can only be read from their start, so they are read once and kept.
fn names_as_series(names: Option<Names>, len: usize) -> Series {
    let Some(names) = names else {
        return Series::positions(len);
    };
    Series::deferred(Kind::Text.into(), vec![len], move || {
        Ok(Column::from_strings(names.to_vec()?).into())
    })
}
