//! A [`Dataset`], written in any format.

use std::path::Path;
use std::str::FromStr;

use super::destination::Destination;
use super::{Format, anndata, mtx};
#[cfg(feature = "zarr")]
use super::{destination::is_zip, zarr};
#[cfg(feature = "hdf5")]
use super::{hdf5, loom, tenx};
use crate::bpcells::{self, Directory};
use crate::dataset::{Address, Assembly, Dataset, INDEX, Part, StoredDataset, below};
use crate::{Axis, DType, Error, Job, Location, Order, Result};

/// How an HDF5 file's numbers, or a Matrix Market folder's files, are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not at all, as is usual for h5ad.
    None,
    /// With gzip, on all threads, as is usual for the others.
    Gzip,
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "none" => Ok(Self::None),
            "gzip" => Ok(Self::Gzip),
            _ => Err(Error::Invalid(format!(
                "the compression must be \"gzip\" or \"none\", not {name:?}"
            ))),
        }
    }
}

/// How [`write()`] writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// By default, the one that the path's suffix names, or else bpmat's own.
    pub format: Option<Format>,
    /// Replace an earlier output of that format. Nothing else is ever replaced, nor an input.
    pub overwrite: bool,
    /// Leave out the parts that the format has no place for, and don't refuse them.
    pub lossy: bool,
    /// By default, what is usual for the format.
    pub compression: Option<Compression>,
    /// For a Zarr store, 2 or 3. The default is 3.
    pub zarr_version: Option<u8>,
    /// For a BPCells directory, the axis that is to have the cells. The default is rows, and Seurat
    /// expects columns.
    pub cells: Option<Axis>,
    /// For a BPCells directory, the storage order.
    pub order: Option<Order>,
    /// For a BPCells directory, as in [`bpcells::WriteOptions`].
    pub dtype: Option<DType>,
}

/// What [`write()`] wrote.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Written {
    Bpmat(StoredDataset),
    Bpcells(Directory),
    /// Another format, and the parts that it had no place for.
    Other {
        left_out: Vec<String>,
    },
}

impl WriteOptions {
    /// Refuses what can be refused before any input is opened, since that may take long. Returns
    /// `job`, spilling beside `location` unless it has a place already.
    pub fn prepare(&self, location: impl Into<Location>, job: &Job) -> Result<Job> {
        let location = location.into();
        let (path, format) = (location.path(), self.format_for(&location)?);
        if location.is_remote() {
            return Ok(job.clone());
        }
        if let (Ok(target), false) = (path.canonicalize(), format == Format::Bpcells) {
            Destination { format, overwrite: self.overwrite, inputs: &[] }.must_replace(&target)?;
        }
        let absolute = std::path::absolute(path).unwrap_or_default();
        let beside = absolute.ancestors().skip(1).find(|folder| folder.is_dir());
        Ok(beside.map_or_else(|| job.clone(), |folder| job.spilling_in(folder)))
    }

    /// Claims `location` for a dataset that many processes write. No other format can be.
    pub fn begin_assembly(&self, location: &Location) -> Result<Assembly> {
        match self.format_for(location)? {
            Format::Bpmat => Assembly::begin(location, self.overwrite),
            format => Err(Error::Invalid(format!(
                "{location:?}: from Dask, only a bpmat dataset is written, not {}; convert that afterwards",
                format.noun()
            ))),
        }
    }

    /// The format that is written at `location`, if the other options go with it.
    pub fn format_for(&self, location: &Location) -> Result<Format> {
        use Format::*;
        let path = location.path();
        let named = self.format.map_or_else(|| Format::named_by(path), |format| Ok(Some(format)));
        let cause = match named?.unwrap_or(Bpmat) {
            format @ (BpcellsH5 | Table) => format!("{} is only read", format.noun()),
            format if format != Bpcells && (self.order.is_some() || self.dtype.is_some()) => {
                "only a BPCells directory takes an order or a dtype".into()
            }
            format @ (Bpmat | Bpcells | Zarr) if self.compression.is_some() => {
                format!("{} takes no compression: it has its own", format.noun())
            }
            format
                if self.zarr_version.is_some_and(|n| format != Zarr || !(2..=3).contains(&n)) =>
            {
                "only a Zarr store takes a version, which is 2 or 3".into()
            }
            format if location.is_remote() && !format.can_be_remote() => {
                return Err(Format::not_remote(path));
            }
            format => return Ok(format),
        };
        Err(Error::Invalid(cause))
    }
}

/// Streams a dataset into any format. A failure, or a crash, leaves what was there.
///
/// ```
/// use bpmat::Job;
/// use bpmat::formats::{self, ReadOptions, WriteOptions};
///
/// # let tmp = tempfile::tempdir().unwrap();
/// # let (input, output) = ("../fixtures/cells.h5ad", tmp.path().join("cells.zarr"));
/// let (reading, job) = (ReadOptions::default(), Job::new());
/// let cells = formats::open(input, &reading, &job)?;
/// formats::write(&cells.select(..100, ..)?, &output, &WriteOptions::default(), &job)?;
/// assert_eq!(formats::open(output, &reading, &job)?.shape(), [100, 60]);
/// # Ok::<(), bpmat::Error>(())
/// ```
pub fn write(
    data: &Dataset,
    location: impl Into<Location>,
    options: &WriteOptions,
    job: &Job,
) -> Result<Written> {
    let (location, WriteOptions { overwrite, order, dtype, .. }) = (&location.into(), *options);
    let path = location.path();
    match options.format_for(location)? {
        Format::Bpmat => StoredDataset::create(data, location, overwrite, job).map(Written::Bpmat),
        Format::Bpcells => {
            let x = data.matrix(&["X"])?;
            let x = if options.cells == Some(Axis::Col) { x.t() } else { x.clone() };
            let options = bpcells::WriteOptions { overwrite, dtype };
            Directory::write(&x.with_order(order.unwrap_or(x.order())), location, options, job)
                .map(Written::Bpcells)
        }
        format => {
            let left_out = misfits(data, format)?;
            if !left_out.is_empty() && !options.lossy {
                return Err(Error::Invalid(format!(
                    "{}: {} has no place for {}. To write the rest, pass lossy=True or --lossy, or \
                     name those parts with exclude= or --exclude",
                    path.display(),
                    format.noun(),
                    left_out.join(", ")
                )));
            }
            export(&data.without(&left_out, true)?, path, format, options, job)?;
            Ok(Written::Other { left_out })
        }
    }
}

fn export(
    data: &Dataset,
    path: &Path,
    format: Format,
    options: &WriteOptions,
    job: &Job,
) -> Result<()> {
    data.check()?;
    let gzip = options.compression.map_or(format != Format::H5ad, |c| c == Compression::Gzip);
    let check_names = |is_name| {
        Dataset::refuse(anndata::unwritable_names(data.root(), is_name)?).map_err(Error::Invalid)
    };
    let destination = Destination { format, overwrite: options.overwrite, inputs: data.inputs() };
    destination.publish(path, job, |staging, new, job| match (format, staging.target()) {
        (Format::Mtx, _) => mtx::write(data, staging, gzip, job),
        #[cfg(feature = "zarr")]
        (Format::Zarr, shown) => {
            let kind = (options.zarr_version.unwrap_or(3), is_zip(path));
            check_names(zarr::is_name)?;
            zarr::Output::write(new, shown, kind, |root| anndata::write(root, data, job))
        }
        #[cfg(feature = "hdf5")]
        (Format::H5ad, shown) => {
            check_names(hdf5::is_name)?;
            hdf5::Output::write(new, shown, gzip, |root| anndata::write(root, data, job))
        }
        #[cfg(feature = "hdf5")]
        (Format::TenxH5, shown) => {
            hdf5::Output::write(new, shown, gzip, |root| tenx::write(root, data, job))
        }
        #[cfg(feature = "hdf5")]
        (Format::Loom, shown) => {
            hdf5::Output::write(new, shown, gzip, |root| loom::write(root, data, job))
        }
        _ => Err(format.not_built(path)),
    })
}

/// The parts that a format has no place for. A group stands for its members if it is all of them.
fn misfits(data: &Dataset, format: Format) -> Result<Vec<String>> {
    let has_place: fn(&Dataset, &Address, &Part) -> bool = match format {
        Format::Mtx => mtx::has_place,
        #[cfg(feature = "hdf5")]
        Format::TenxH5 => tenx::has_place,
        #[cfg(feature = "hdf5")]
        Format::Loom => loom::has_place,
        _ => return Ok(Vec::new()),
    };
    // Those all need an X.
    data.matrix(&["X"])?;
    let mut found = Vec::new();
    for (name, part) in data.root().members.iter().filter(|(name, _)| *name != "X") {
        let Some(group) = part.group().filter(|_| name != "raw") else {
            found.push(name.clone());
            continue;
        };
        let members = group.members.iter().filter(|(own, _)| !group.is_frame() || *own != INDEX);
        let addressed = members.map(|(own, part)| (below(std::slice::from_ref(name), own), part));
        let (fitting, others): (Vec<_>, Vec<_>) =
            addressed.partition(|(address, part)| has_place(data, address, part));
        match (fitting.len(), others.len()) {
            (0, 4..) => found.push(name.clone()),
            _ => found.extend(others.iter().map(|(address, _)| address.join("/"))),
        }
    }
    Ok(found)
}
