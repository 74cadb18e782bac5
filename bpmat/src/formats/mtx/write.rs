//! Writing a folder as Cell Ranger does.

use core::fmt::NumBuffer;
use std::borrow::Cow;
use std::io::Write;

use super::names::FEATURE_COLUMNS;
use crate::dataset::{Address, Dataset, Part, Series};
use crate::dtype::{cast, with_dtype};
use crate::formats::features::Features;
use crate::formats::text::{excerpt, gzip};
use crate::matrix::Batch;
use crate::runtime::Turnstile;
use crate::storage::Sink;
use crate::{Error, Job, Matrix, Order, Result, Value};

pub(super) const FILES: [&str; 3] = ["barcodes.tsv", "features.tsv", "matrix.mtx"];

/// The columns of `var` that follow the three that every list of features has.
fn places(data: &Dataset) -> Vec<(&str, &Series)> {
    let column = |name: &&'static str| Some((*name, data.series(&["var", name]).ok()?));
    FEATURE_COLUMNS[2..].iter().map_while(column).collect()
}

pub fn has_place(data: &Dataset, address: &Address, _: &Part) -> bool {
    match address {
        [frame, name] if frame == "var" => {
            Features::of(data).takes(name) || places(data).iter().any(|(own, _)| own == name)
        }
        _ => false,
    }
}

pub fn write(data: &Dataset, sink: &dyn Sink, compresses: bool, job: &Job) -> Result<()> {
    let (x, folder) = (data.matrix(&["X"])?, Folder { sink, compresses, job });
    let Features { ids, symbols, types, .. } = Features::of(data);
    let places = places(data).into_iter().map(|(_, column)| column.as_text(""));
    folder.list(FILES[0], &[data.series(&["obs", crate::dataset::INDEX])?.as_text("")])?;
    folder.list(FILES[1], &[ids, symbols, types].into_iter().chain(places).collect::<Vec<_>>())?;
    folder.matrix(FILES[2], &x.with_order(Order::RowMajor))
}

struct Folder<'a> {
    sink: &'a dyn Sink,
    compresses: bool,
    job: &'a Job,
}

impl Folder<'_> {
    fn create(&self, name: &str) -> Result<Box<dyn crate::storage::Appender + '_>> {
        self.sink.create(&format!("{name}{}", if self.compresses { ".gz" } else { "" }))
    }

    fn pack<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        Ok(if self.compresses { gzip(text)?.into() } else { text.into() })
    }

    fn list(&self, name: &str, columns: &[Series]) -> Result<()> {
        let mut file = self.create(name)?;
        if columns[0].rows() == 0 {
            file.append(&self.pack(b"")?)?;
        }
        let (file, steps) = (Turnstile::new(file), columns[0].steps(1).map(Ok));
        self.job.run("writing names", columns[0].rows() as u64, steps, |number, rows| {
            let ticket = file.ticket(number);
            let read = columns.iter().map(|column| column.read_rows(rows.clone()));
            let text = lines(name, &read.collect::<Result<Vec<_>>>()?)?;
            let packed = self.pack(&text)?;
            ticket.pass(|file| file.append(&packed)).map(|()| rows.len() as u64)
        })?;
        file.into_inner().finish()
    }

    fn matrix(&self, name: &str, x: &Matrix) -> Result<()> {
        let ([cells, genes], entries) = (x.shape(), x.nnz(self.job)?);
        let field = if x.dtype().is_float() { "real" } else { "integer" };
        let header = format!(
            "%%MatrixMarket matrix coordinate {field} general\n{genes} {cells} {entries}\n"
        );
        let mut file = self.create(name)?;
        file.append(&self.pack(header.as_bytes())?)?;
        let file = Turnstile::new(file);
        x.for_each_batch("writing", 0, &file, self.job, |batch, first, ticket| {
            let text = with_dtype!(x.dtype(), T => entry_lines::<T>(batch, first));
            let packed = self.pack(&text)?;
            ticket.pass(|file| file.append(&packed))
        })?;
        file.into_inner().finish()
    }
}

/// Readers count lines, and few heed quotes, so no name may break one.
fn lines(file: &str, columns: &[crate::Column]) -> Result<Vec<u8>> {
    let mut table = csv::WriterBuilder::new().delimiter(b'\t').from_writer(Vec::new());
    for row in 0..columns[0].len() {
        let cells = || columns.iter().map(|column| column.label(row));
        let is_unfit = |cell: &str| cell.contains(['\t', '\n', '\r']) || cell != cell.trim_ascii();
        let blank = cells().next().filter(|name| name.is_empty());
        if let Some(name) = cells().find(|cell| is_unfit(cell)).or(blank) {
            return Err(Error::Invalid(format!(
                "{file} can't hold {}: a name there is not empty, has no tab or line break, and \
                 neither starts nor ends with a space",
                excerpt(&name)
            )));
        }
        let record = columns.iter().map(|column| column.string(row));
        table.write_record(record).map_err(|error| Error::Invalid(error.to_string()))?;
    }
    table.into_inner().map_err(|error| Error::Invalid(error.to_string()))
}

fn entry_lines<T: Value>(batch: &Batch, first: usize) -> Vec<u8> {
    let (mut text, mut digits) = (Vec::with_capacity(16 * batch.entries()), NumBuffer::new());
    for (cell, (genes, values)) in (first + 1..).zip(batch.iter::<T>()) {
        let cell = format!(" {cell} ");
        for (&gene, &value) in genes.iter().zip(values) {
            text.extend_from_slice((gene + 1).format_into(&mut digits).as_bytes());
            text.extend_from_slice(cell.as_bytes());
            let mut count = [0u32];
            // A float gets all the digits of a float64, so that every reader finds the same value.
            _ = match cast(&[value], &mut count) {
                Ok(()) => text.write_all(count[0].format_into(&mut digits).as_bytes()),
                Err(_) if T::DTYPE.is_float() => write!(text, "{:?}", value.to_wide().0),
                Err(_) => write!(text, "{value:?}"),
            };
            text.push(b'\n');
        }
    }
    text
}
