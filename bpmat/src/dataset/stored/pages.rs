//! An array's piece: its rows in pages, each a block.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::codec::tile::Codec;
use crate::column::block::{decode_column, encode_column};
use crate::dataset::{Categories, Series, Type};
use crate::fragment::{Extent, FragmentReader, FragmentWriter, Sealed};
use crate::matrix::steps;
use crate::runtime::Turnstile;
use crate::{Column, Job, Kind, Result};

const PAGE_BYTES: usize = 128 << 10;

/// The order of the fields is part of the format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pages {
    ty: Type,
    shape: Vec<usize>,
    page_rows: usize,
    /// A page of text has no block if each value is its own position, as AnnData's default names
    /// are.
    pages: Vec<Option<Extent>>,
    /// Their number, whether they are ordered, and their block.
    categories: Option<(usize, bool, Extent)>,
}

/// A column as a block.
pub(super) fn seal(column: &Column) -> Sealed<Vec<u8>> {
    Sealed::new(encode_column(column, &mut Codec::Auto))
}

impl Pages {
    pub fn write(series: &Series, file: &mut FragmentWriter, job: &Job) -> Result<Self> {
        let categories = match series.categories()? {
            Some(Categories { values, ordered }) => {
                Some((values.len(), *ordered, file.append(&seal(values))?))
            }
            None => None,
        };
        let (page_rows, width) = (series.rows_in(PAGE_BYTES), series.width());
        let written = Turnstile::new((file, Vec::new()));
        let job = job.streaming().within_memory(4 * series.step_bytes() as u64);
        job.run(
            "writing annotations",
            series.rows() as u64,
            series.steps(page_rows).map(Ok),
            |number, rows| {
                let ticket = written.ticket(number);
                let column = series.read_rows(rows.clone())?;
                let page = |page: std::ops::Range<usize>| {
                    let values = column.slice(page.start * width..page.end * width)?;
                    let first = (rows.start + page.start) * width;
                    let is_default = values.kind() == &Kind::Text
                        && !values.is_empty()
                        && values.label(0) == first.to_string()
                        && values == Column::positions(first..first + values.len());
                    Ok((!is_default).then(|| seal(&values)))
                };
                let blocks =
                    steps(0..rows.len(), page_rows).map(page).collect::<Result<Vec<_>>>()?;
                ticket.pass(|(file, pages)| {
                    blocks.iter().try_for_each(|block| {
                        block
                            .as_ref()
                            .map(|block| file.append(block))
                            .transpose()
                            .map(|at| pages.push(at))
                    })
                })?;
                Ok(rows.len() as u64)
            },
        )?;
        let (ty, shape) = (series.ty().clone(), series.shape().into());
        Ok(Self { ty, shape, page_rows, pages: written.into_inner().1, categories })
    }

    pub fn open(&self, file: &FragmentReader) -> Result<Series> {
        let rows = self.shape.first().copied().unwrap_or(1);
        let values = self.shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len.max(1)));
        let is_sound = self.page_rows > 0 && self.pages.len() == rows.div_ceil(self.page_rows);
        if !is_sound || values.is_none() || self.ty.categorical != self.categories.is_some() {
            return Err(file.damaged("an array's pages do not fit its shape"));
        }
        let (pages, width) = (Arc::new(self.clone()), self.shape.iter().skip(1).product::<usize>());
        let (reader, kind) = (file.clone(), self.ty.stored_kind().clone());
        let ty = Type { kind: kind.clone(), categorical: false, ..self.ty };
        let series = Series::paged(self.shape.clone(), ty, self.page_rows, move |wanted| {
            let Self { page_rows, ty, .. } = &*pages;
            let numbers = wanted.start / page_rows..wanted.end.div_ceil(*page_rows);
            let mut parts = Vec::new();
            let extents: Vec<_> = pages.pages[numbers.clone()].iter().flatten().copied().collect();
            let mut blocks = reader.read(&extents)?.into_iter();
            for number in numbers {
                let (start, end) = (number * page_rows, rows.min((number + 1) * page_rows));
                let page = match pages.pages[number].and_then(|_| blocks.next()) {
                    Some(block) => {
                        decode_column(&reader, &block, &kind, ty.nullable, (end - start) * width)?
                    }
                    None => Column::positions(start * width..end * width).conform(
                        "a page",
                        &kind,
                        ty.nullable,
                    )?,
                };
                parts.push(
                    match [wanted.start.saturating_sub(start), wanted.end.min(end) - start] {
                        [0, to] if to == end - start => page,
                        [from, to] => page.slice(from * width..to * width)?,
                    },
                );
            }
            Column::concat(parts)
        });

        let Some((len, ordered, block)) = self.categories else { return Ok(series) };
        let (file, blamed, kind) = (file.clone(), file.clone(), self.ty.kind.clone());
        let load = move || {
            Ok(Categories {
                values: decode_column(&file, &file.read(&[block])?[0], &kind, false, len)?,
                ordered,
            })
        };
        series.coding(self.ty.kind.clone(), load, move |cause| blamed.damaged(cause))
    }
}
