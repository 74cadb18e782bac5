//! A group that is being written.

use super::{Cursor, Stream};
use crate::dataset::Series;
use crate::runtime::Turnstile;
use crate::{DType, Job, Result};

/// The value of an attribute.
pub enum Attribute<'a> {
    Text(&'a str),
    Texts(Vec<&'a str>),
    Flag(bool),
    Integer(i64),
    Shape([usize; 2]),
}

pub trait Output: Sized {
    fn group(&self, name: &str) -> Result<Self>;

    /// Sets attributes of a member, or of this group if `name` is ".".
    fn describe(&self, name: &str, attributes: &[(&str, Attribute)]) -> Result<()>;

    /// An array with no value.
    fn null(&self, name: &str) -> Result<()>;

    /// It may turn out to have fewer rows than `shape` says. A row must not be empty.
    fn stream(&self, name: &str, dtype: DType, shape: &[usize]) -> Result<Stream>;

    /// What can't be [streamed](Output::stream): strings, single values and empty arrays.
    fn plain(&self, name: &str, series: &Series, job: &Job) -> Result<()>;

    /// A list of records.
    fn records(&self, name: &str, fields: &[(&str, &Series)]) -> Result<()>;

    /// An array of numbers or strings, none of them missing.
    fn array(&self, name: &str, series: &Series, job: &Job) -> Result<()> {
        let has_rows = !series.shape().is_empty() && !series.shape().contains(&0);
        let Some(dtype) = series.ty().stored_kind().dtype().filter(|_| has_rows) else {
            return self.plain(name, series, job);
        };
        let stream = self.stream(name, dtype, series.shape())?;
        let (cursor, steps) = (Turnstile::new(Cursor::default()), series.steps(1).map(Ok));
        let job = job.streaming().within_memory(4 * series.step_bytes() as u64);
        job.run("writing annotations", series.rows() as u64, steps, |number, rows| {
            let ticket = cursor.ticket(number);
            let column = series.read_rows(rows.clone())?;
            stream.write(ticket.pass(|cursor| Ok(stream.claim(cursor, column.bytes())))?)?;
            Ok(rows.len() as u64)
        })?;
        stream.finish(cursor.into_inner())
    }
}
