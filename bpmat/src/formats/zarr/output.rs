//! Writing a store. Chunks go out as they are made, and the metadata at the end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use zarrs::array::{ArrayToBytesCodecTraits, IntoArrayBytes};

use super::array::{alone, describe};
use super::element::Element;
use super::metadata::{self, Entry, Grid};
use super::target::Target;
use crate::dataset::Series;
use crate::error::At;
use crate::formats::tree::{self, Attribute, ChunkSink, Stream};
use crate::runtime::lock;
use crate::{Column, DType, Error, Job, Result};

/// What a file holds, before compression.
const CHUNK_BYTES: usize = 4 << 20;
/// In version 3, it is a shard of this many chunks.
const CHUNKS_PER_SHARD: usize = 16;

/// Whether a member of a group can be called so.
pub fn is_name(name: &str) -> bool {
    const RESERVED: [&str; 8] =
        ["", ".", "..", ".zarray", ".zattrs", ".zgroup", ".zmetadata", "zarr.json"];
    !RESERVED.contains(&name) && !name.contains(['/', '\\', '\0']) && name.len() < 256
}

/// A group that is being written.
#[derive(Clone)]
pub struct Output {
    shared: Arc<Shared>,
    name: String,
}

struct Shared {
    target: Target,
    /// What errors call it.
    path: PathBuf,
    version: u8,
    entries: Mutex<BTreeMap<String, Entry>>,
}

impl Output {
    /// Has `fill` write the root group of a new store at `path`, which errors call `shown`.
    pub fn write(
        path: &Path,
        shown: &Path,
        (version, is_zip): (u8, bool),
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let (target, entries) = (Target::create(path, is_zip).at(shown)?, Mutex::default());
        let shared = Arc::new(Shared { target, path: shown.into(), version, entries });
        fill(&Self { shared: shared.clone(), name: String::new() })?;
        for (key, about) in metadata::files(version, std::mem::take(&mut lock(&shared.entries))) {
            shared.target.put(&key, format!("{about:#}\n").as_bytes()).at(shown)?;
        }
        shared.target.finish().at(shown)
    }

    fn member(&self, name: &str) -> Self {
        let name = if name == "." { self.name.clone() } else { tree::child(&self.name, name) };
        Self { name, ..self.clone() }
    }

    /// Changes its entry, which is a group at first. So are those above it.
    fn edit(&self, change: impl FnOnce(&mut Entry)) {
        let mut entries = lock(&self.shared.entries);
        for (end, _) in self.name.match_indices('/') {
            entries.entry(self.name[..end].into()).or_default();
        }
        change(entries.entry(self.name.clone()).or_default());
    }

    /// An array whose chunks are whole rows, and how many those are.
    fn create(&self, name: &str, element: &Element, shape: &[usize]) -> Result<(Writer, usize)> {
        let (version, array) = (self.shared.version, self.member(name));
        let with_rows = |rows: usize| {
            let others = shape.iter().skip(1).map(|&len| len.max(1));
            std::iter::once(rows).chain(others).take(shape.len()).collect::<Vec<_>>()
        };
        let row_bytes = with_rows(1).iter().product::<usize>() * element.size();
        let (all, part) =
            (shape.first().map_or(1, |&rows| rows.max(1)), CHUNK_BYTES / CHUNKS_PER_SHARD);
        let part = (part / row_bytes).clamp(1, all);
        let rows = (CHUNK_BYTES / row_bytes).clamp(1, all).next_multiple_of(part);
        let (chunk, subchunk) = (with_rows(rows), with_rows(part));
        let grid = Grid { shape, chunk: &chunk, subchunk: (part < rows).then_some(&subchunk) };
        let about = metadata::array(version, element, grid);
        let codecs = describe((), about.clone(), element).map_err(|error| array.failure(error))?;
        array.edit(|entry| entry.array = Some(about));
        Ok((Writer { array, codecs }, rows))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: /{}: {cause}", self.shared.path.display(), self.name))
    }
}

struct Writer {
    array: Output,
    codecs: zarrs::array::Array<()>,
}

impl Writer {
    fn store<'a>(&self, number: usize, chunk: impl IntoArrayBytes<'a>) -> Result<()> {
        let Self { array, codecs } = self;
        let place = std::iter::once(number as u64).chain(std::iter::repeat(0));
        let place: Vec<_> = place.take(codecs.dimensionality()).collect();
        let encode = || -> Result<_, Box<dyn std::error::Error>> {
            let (dtype, fill) = (codecs.data_type(), codecs.fill_value());
            let (bytes, shape) = (chunk.into_array_bytes(dtype)?, codecs.chunk_shape(&place)?);
            Ok(codecs.codecs().encode(bytes, &shape, dtype, fill, &alone())?)
        };
        let key = tree::child(&array.name, codecs.chunk_key(&place).as_str());
        let encoded = encode().map_err(|error| array.failure(error))?;
        array.shared.target.put(&key, &encoded).at(&array.shared.path)
    }
}

impl ChunkSink for Writer {
    fn put(&self, number: usize, chunk: &[u8]) -> Result<()> {
        self.store(number, zarrs::array::ArrayBytes::new_flen(chunk))
    }

    fn resize(&self, rows: usize) -> Result<()> {
        let resize = |about: &mut Value| about["shape"][0] = rows.into();
        self.array.edit(|entry| entry.array.iter_mut().for_each(resize));
        Ok(())
    }
}

impl tree::Output for Output {
    fn group(&self, name: &str) -> Result<Self> {
        let group = self.member(name);
        group.edit(|_| {});
        Ok(group)
    }

    fn describe(&self, name: &str, attributes: &[(&str, Attribute)]) -> Result<()> {
        let values = attributes.iter().map(|(name, value)| {
            let value = match value {
                Attribute::Text(text) => json!(text),
                Attribute::Texts(texts) => json!(texts),
                Attribute::Flag(flag) => json!(flag),
                Attribute::Integer(integer) => json!(integer),
                Attribute::Shape(shape) => json!(shape),
            };
            (String::from(*name), value)
        });
        self.member(name).edit(|entry| entry.attributes.extend(values));
        Ok(())
    }

    fn null(&self, name: &str) -> Result<()> {
        self.create(name, &Element::Number(DType::Bool), &[]).map(drop)
    }

    fn stream(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Stream> {
        let (writer, rows) = self.create(name, &Element::Number(dtype), shape)?;
        Ok(Stream::new(writer, rows, shape[1..].iter().product::<usize>() * dtype.size()))
    }

    fn plain(&self, name: &str, series: &Series, job: &Job) -> Result<()> {
        let element = series.ty().stored_kind().dtype().map_or(Element::Text, Element::Number);
        let (writer, chunk_rows) = self.create(name, &element, series.shape())?;
        let rows = if series.width() == 0 { 0 } else { series.rows() };
        let chunks = crate::matrix::steps(0..rows, chunk_rows).map(Ok);
        let job = job.streaming().within_memory(8 * CHUNK_BYTES as u64);
        job.run("writing annotations", rows as u64, chunks, |number, rows| {
            let column = series.read_rows(rows.clone())?;
            if let Element::Text = element {
                let labels: Vec<_> = (0..column.len()).map(|i| column.label(i)).collect();
                let mut texts: Vec<&str> = labels.iter().map(AsRef::as_ref).collect();
                texts.resize(chunk_rows * series.width(), "");
                writer.store(number, texts)?;
            } else {
                writer.put(number, column.bytes())?;
            }
            Ok(rows.len() as u64)
        })
    }

    fn records(&self, name: &str, fields: &[(&str, &Series)]) -> Result<()> {
        if let Some((field, _)) = fields.iter().find(|(_, series)| series.shape().len() > 1) {
            return Err(self
                .member(name)
                .failure(format!("zarr can't hold {field:?}, a field of lists")));
        }
        let columns = fields.iter().map(|(_, series)| series.decoded().read_all());
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let elements: Vec<_> = columns.iter().map(field_of).collect();
        let names = fields.iter().map(|(name, _)| String::from(*name));
        let record = Element::Records(names.zip(elements.clone()).collect());
        let rows = columns.first().map_or(0, Column::len);
        let (writer, chunk_rows) = self.create(name, &record, &[rows])?;

        let (stream, mut cursor) =
            (Stream::new(writer, chunk_rows, record.size()), Default::default());
        let mut bytes = Vec::new();
        for row in 0..rows {
            bytes.clear();
            for (column, element) in columns.iter().zip(&elements) {
                let end = bytes.len() + element.size();
                match element {
                    Element::Number(_) => bytes.extend(column.value_bytes(row)),
                    _ => bytes
                        .extend(column.label(row).chars().flat_map(|c| u32::from(c).to_le_bytes())),
                }
                bytes.resize(end, 0);
            }
            stream.write(stream.claim(&mut cursor, &bytes))?;
        }
        stream.finish(cursor)
    }
}

/// In a record, text is padded to the longest.
fn field_of(column: &Column) -> Element {
    let longest = || (0..column.len()).map(|i| column.label(i).chars().count()).max();
    column
        .kind()
        .dtype()
        .map_or_else(|| Element::Utf32(longest().unwrap_or(0).max(1)), Element::Number)
}
