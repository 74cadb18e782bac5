//! Writing an HDF5 file: its groups, attributes, strings and records. Numbers go by `chunk_writer`.

use std::ffi::CString;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use hdf5::types::{CompoundField, CompoundType, FloatSize, IntSize, TypeDescriptor, VarLenUnicode};
use hdf5::{Dataset, Datatype, H5Type, Location};

use super::ffi;
use super::values::select_rows;
use crate::dataset::Series;
use crate::error::At;
use crate::formats::tree::{self, Attribute, Stream};
use crate::{Column, DType, Error, Job, Names, Result};

/// With libdeflate, this level makes files about as small as anndata's.
const GZIP_LEVEL: u8 = 2;
/// Small enough for a reader that wants a few cells, and large enough to compress well.
const CHUNK_BYTES: usize = 256 << 10;

/// Whether a member of a group can be called so.
pub fn is_name(name: &str) -> bool {
    !matches!(name, "" | ".") && !name.contains(['/', '\0'])
}

/// A group that is being written.
#[derive(Clone)]
pub(in crate::formats) struct Output {
    pub(super) group: hdf5::Group,
    /// What errors call the file.
    path: Arc<Path>,
    /// The level of compression, if any.
    pub(super) gzip: Option<u8>,
}

pub(super) fn descriptor(dtype: DType) -> TypeDescriptor {
    let integer = IntSize::from_int(dtype.size()).unwrap_or(IntSize::U8);
    match dtype {
        DType::Bool => TypeDescriptor::Boolean,
        _ if dtype.is_float() => {
            TypeDescriptor::Float(FloatSize::from_int(dtype.size()).unwrap_or(FloatSize::U8))
        }
        _ if dtype.is_signed() => TypeDescriptor::Integer(integer),
        _ => TypeDescriptor::Unsigned(integer),
    }
}

impl Output {
    /// Has `fill` write the root group of a new file at `path`, which errors call `shown`.
    pub fn write(
        path: &Path,
        shown: &Path,
        compresses: bool,
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        ffi::prepare().at(shown)?;
        let blame = |error: hdf5::Error| failure(shown, error);
        // The oldest layout can't list more than some 4,000 columns in an attribute.
        let mut options = hdf5::File::with_options();
        options.with_fapl(|access| access.file_locking(false).libver_v18());
        // Values that wait in a buffer are written when their dataset closes. libhdf5 crashes some
        // time after that fails, as on a full disk.
        options.with_fapl(|access| access.sieve_buf_size(0).chunk_cache(0, 0, 1.0));
        let file = options.create_excl(path).map_err(blame)?;
        let gzip = compresses.then_some(GZIP_LEVEL);
        fill(&Self { group: file.group("/").map_err(blame)?, path: shown.into(), gzip })?;
        file.flush().and_then(|()| file.close()).map_err(blame)
    }

    pub(super) fn check<T>(&self, result: hdf5::Result<T>) -> Result<T> {
        result.map_err(|error| failure(&self.path, error))
    }

    /// A dataset that is written through libhdf5, in one piece of the file, and the type of its
    /// elements in memory.
    fn contiguous(
        &self,
        name: &str,
        descriptor: &TypeDescriptor,
        shape: &[usize],
    ) -> Result<(Dataset, Datatype)> {
        let dataset = self
            .group
            .new_dataset_builder()
            .packed(true)
            .empty_as(descriptor)
            .shape(shape)
            .create(name);
        Ok((self.check(dataset)?, self.check(Datatype::from_descriptor(descriptor))?))
    }

    /// A list of strings, all padded to the length of the longest.
    pub fn padded(&self, name: &str, names: &Names) -> Result<()> {
        let mut size = 1;
        names.for_each(|text| {
            size = size.max(text.len());
            if text.contains('\0') { Err(has_nul(name, text.as_bytes())) } else { Ok(()) }
        })?;
        let kind = TypeDescriptor::FixedAscii(size);
        let (dataset, dtype) = self.contiguous(name, &kind, &[names.len()])?;
        let (mut page, mut rows) = (Vec::new(), 0..0);
        names.for_each(|text| {
            page.extend(text.bytes().chain(std::iter::repeat(0)).take(size));
            rows.end += 1;
            if page.len() >= CHUNK_BYTES || rows.end == names.len() {
                let selection = self.check(select_rows(&dataset, rows.clone()))?;
                // SAFETY: `page` is those rows, as strings of `size` bytes.
                self.check(unsafe { ffi::write(&dataset, &selection, &dtype, &page) })?;
                page.clear();
                rows.start = rows.end;
            }
            Ok(())
        })
    }

    /// Each row of the dataset is that row of every column, end to end.
    fn write_rows(
        &self,
        (dataset, dtype): &(Dataset, Datatype),
        name: &str,
        rows: std::ops::Range<usize>,
        columns: &[Column],
    ) -> Result<()> {
        if columns.iter().all(Column::is_empty) {
            return Ok(());
        }
        let (mut bytes, mut strings) = (Vec::new(), Vec::new());
        for (row, column) in
            (0..rows.len()).flat_map(|row| columns.iter().map(move |column| (row, column)))
        {
            let width = column.len() / rows.len();
            for value in (row * width..(row + 1) * width).map(|i| column.value_bytes(i)) {
                if column.kind().dtype().is_some() {
                    bytes.extend_from_slice(value);
                    continue;
                }
                strings.push(CString::new(value).map_err(|_| has_nul(name, value))?);
                bytes.extend(strings[strings.len() - 1].as_ptr().expose_provenance().to_ne_bytes());
            }
        }
        // SAFETY: the rows are laid out as `dtype` says, and `strings` are still there.
        self.check(
            select_rows(dataset, rows)
                .and_then(|rows| unsafe { ffi::write(dataset, &rows, dtype, &bytes) }),
        )
    }
}

impl tree::Output for Output {
    fn group(&self, name: &str) -> Result<Self> {
        Ok(Self { group: self.check(self.group.create_group(name))?, ..self.clone() })
    }

    fn describe(&self, name: &str, attributes: &[(&str, Attribute)]) -> Result<()> {
        let set = |owner: &Location| {
            attributes.iter().try_for_each(|(name, value)| match value {
                Attribute::Text(value) => {
                    owner.new_attr::<VarLenUnicode>().create(*name)?.write_scalar(&text(value)?)
                }
                Attribute::Flag(value) => {
                    owner.new_attr::<bool>().create(*name)?.write_scalar(value)
                }
                Attribute::Integer(value) => {
                    owner.new_attr::<i64>().create(*name)?.write_scalar(value)
                }
                Attribute::Shape(shape) => list(owner, name, &shape.map(|len| len as i64)),
                Attribute::Texts(values) => list(
                    owner,
                    name,
                    &values.iter().map(|v| text(v)).collect::<hdf5::Result<Vec<_>>>()?,
                ),
            })
        };
        self.check(
            self.group
                .group(name)
                .map_or_else(|_| set(&*self.group.dataset(name)?), |group| set(&group)),
        )
    }

    fn null(&self, name: &str) -> Result<()> {
        self.check(self.group.new_dataset::<f32>().shape(hdf5::Extents::Null).create(name))
            .map(drop)
    }

    fn stream(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Stream> {
        let row_bytes = shape[1..].iter().product::<usize>() * dtype.size();
        let rows = (CHUNK_BYTES / row_bytes).min(shape[0]).max(1);
        let chunks = self.chunked(name, dtype, shape, &[&[rows], &shape[1..]].concat())?;
        Ok(Stream::new(chunks, rows, row_bytes))
    }

    fn plain(&self, name: &str, series: &Series, job: &Job) -> Result<()> {
        let dtype = series.ty().stored_kind().dtype();
        let dataset = self.contiguous(
            name,
            &dtype.map_or(TypeDescriptor::VarLenUnicode, descriptor),
            series.shape(),
        )?;
        // libhdf5 does all the work, and on one thread.
        let (job, steps) = (job.clone().with_threads(1), series.steps(1).map(Ok));
        job.run("writing annotations", series.rows() as u64, steps, |_, rows| {
            self.write_rows(&dataset, name, rows.clone(), &[series.read_rows(rows.clone())?])?;
            Ok(rows.len() as u64)
        })
    }

    fn records(&self, name: &str, fields: &[(&str, &Series)]) -> Result<()> {
        let (mut record, rows) = (
            CompoundType { fields: Vec::new(), size: 0 },
            fields.first().map_or(0, |f| f.1.rows()),
        );
        for (index, (name, series)) in fields.iter().enumerate() {
            let element =
                series.ty().kind.dtype().map_or(TypeDescriptor::VarLenUnicode, descriptor);
            let ty = series.shape()[1..]
                .iter()
                .rfold(element, |ty, &len| TypeDescriptor::FixedArray(ty.into(), len));
            let size = ty.size();
            record.fields.push(CompoundField::new(name, ty, record.size, index));
            record.size += size;
        }
        let dataset = self.contiguous(name, &TypeDescriptor::Compound(record), &[rows])?;
        let columns = fields
            .iter()
            .map(|(_, series)| series.decoded().read_all())
            .collect::<Result<Vec<_>>>()?;
        self.write_rows(&dataset, name, 0..rows, &columns)
    }
}

fn has_nul(name: &str, text: &[u8]) -> Error {
    Error::Invalid(format!("{name}: HDF5 can't hold the NUL in \"{}\"", text.escape_ascii()))
}

/// libhdf5 buries the system's error among addresses and sizes.
fn failure(path: &Path, error: impl Display) -> Error {
    let text = error.to_string();
    let errno =
        text.rsplit_once("errno = ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    let cause = errno.map_or_else(|| io::Error::other(text.clone()), io::Error::from_raw_os_error);
    Error::Io { path: path.into(), cause }
}

fn text(text: &str) -> hdf5::Result<VarLenUnicode> {
    text.parse().map_err(|_| format!("HDF5 can't hold the NUL in {text:?}").into())
}

fn list<T: H5Type>(owner: &Location, name: &str, values: &[T]) -> hdf5::Result<()> {
    let attribute = owner.new_attr::<T>().shape([values.len()]).create(name)?;
    if values.is_empty() { Ok(()) } else { attribute.write_raw(values) }
}
