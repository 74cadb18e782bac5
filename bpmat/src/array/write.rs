//! Changing an array: cells and metadata.

use std::collections::BTreeMap;

use super::index::IndexWriter;
use crate::column::Column;

use super::query::{Query, Span};
use super::schema::Field;
use super::{Array, Metadata, dense, grid, sparse};
use crate::fragment::{self, Content, Fragment};
use crate::{Error, Job, Result};

/// Changes that become one version, or none. Dropping it removes what it wrote.
#[must_use = "nothing changes until it is committed"]
pub struct Transaction<'a> {
    array: &'a mut Array,
    fragments: Vec<Fragment>,
    metadata: BTreeMap<String, Option<Vec<u8>>>,
}

impl Array {
    /// Starts some changes.
    pub fn transaction(&mut self) -> Transaction<'_> {
        Transaction { array: self, fragments: Vec::new(), metadata: BTreeMap::new() }
    }

    /// `change` gives `None` if the newest content no longer allows it.
    pub(super) fn commit(
        &mut self,
        operation: &str,
        added: &[Fragment],
        change: impl Fn(&mut Content) -> Option<()>,
    ) -> Result<()> {
        let committed = self.snapshot.commit(operation, added, |newest| {
            let mut content = newest.clone();
            let is_same_array = content.schema == self.snapshot.content().schema;
            let changed = is_same_array.then(|| change(&mut content)).flatten().map(|()| content);
            changed.ok_or_else(|| {
                self.snapshot.conflict("it has been replaced, consolidated or written meanwhile")
            })
        });
        // After any other error the commit may have landed. If not, a vacuum takes the files.
        if let Err(Error::Conflict { .. }) = committed {
            added.iter().for_each(|fragment| fragment.discard(&**self.snapshot.store()));
        }
        *self = Self::new(committed?)?;
        Ok(())
    }
}

impl Transaction<'_> {
    /// Writes a box of a dense array. There is a row-major column for each attribute.
    pub fn write_dense(
        &mut self,
        spans: impl IntoIterator<Item = impl Into<Span>>,
        columns: Vec<Column>,
        job: &Job,
    ) -> Result<()> {
        let schema = &*self.array.schema;
        if schema.sparse {
            return Err(Error::Invalid("a sparse array is written by coordinates".into()));
        }
        let intervals = Query::new(spans).intervals(schema)?;
        let rect: Option<Vec<_>> =
            intervals.into_iter().map(|mut intervals| intervals.pop()).collect();
        let cells = rect.as_ref().map_or(Ok(0), |rect| dense::count(&grid::shape(rect)))?;
        let columns = self.conform(schema.dims.len(), columns, cells)?;
        let mut writer = IndexWriter::new(&**self.array.snapshot.store())?;
        rect.map_or(Ok(()), |rect| dense::write(schema, &rect, &columns, &mut writer, job))?;
        self.fragments.extend(writer.finish()?);
        Ok(())
    }

    /// Writes cells of a sparse array, in any order. There is a column for each dimension, and
    /// then for each attribute.
    pub fn write_sparse(&mut self, columns: Vec<Column>, job: &Job) -> Result<()> {
        if !self.array.schema.sparse {
            return Err(Error::Invalid("a dense array is written by boxes".into()));
        }
        let cells = columns.first().map_or(0, Column::len);
        let columns = self.conform(0, columns, cells)?;
        let mut writer = IndexWriter::new(&**self.array.snapshot.store())?;
        sparse::write(&self.array.schema, &columns, &mut writer, job)?;
        self.fragments.extend(writer.finish()?);
        Ok(())
    }

    /// `columns` as the fields from `first` on.
    fn conform(&self, first: usize, columns: Vec<Column>, cells: usize) -> Result<Vec<Column>> {
        let fields: Vec<_> = self.array.schema.fields().skip(first).collect();
        if columns.len() != fields.len() {
            let names: Vec<_> = fields.iter().map(|field| field.name).collect();
            return Err(Error::Invalid(format!(
                "{} columns were given for {names:?}",
                columns.len()
            )));
        }
        let conform = |(column, field): (Column, Field)| match column.len() {
            len if len == cells => column.conform(field.name, field.kind, field.nullable),
            len => {
                Err(Error::Invalid(format!("{:?} has {len} values for {cells} cells", field.name)))
            }
        };
        columns.into_iter().zip(fields).map(conform).collect()
    }

    /// Sets an item of metadata or, with `None`, removes it.
    pub fn set_metadata(&mut self, key: &str, value: Option<Metadata>) -> Result<()> {
        self.metadata.insert(key.into(), value.as_ref().map(fragment::encode).transpose()?);
        Ok(())
    }

    /// Makes the changes durable, on top of those of any other writers, and moves the handle to the
    /// new version.
    pub fn commit(mut self) -> Result<()> {
        let (added, metadata) = (std::mem::take(&mut self.fragments), &self.metadata);
        if added.is_empty() && metadata.is_empty() {
            return Ok(());
        }
        self.array.commit(if added.is_empty() { "metadata" } else { "write" }, &added, |content| {
            content.fragments.extend_from_slice(&added);
            for (key, value) in metadata {
                match value {
                    Some(value) => content.metadata.insert(key.clone(), value.clone()),
                    None => content.metadata.remove(key),
                };
            }
            Some(())
        })
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.fragments.iter().for_each(|fragment| fragment.discard(&**self.array.snapshot.store()));
    }
}
