//! The annotations of scattered cells. Each batch would decode nearly every page of a column, so
//! pages are decoded once and kept: in memory while there is room, and then in a scratch file.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::dataset::Series;
use crate::runtime::cached;
use crate::storage::Spill;
use crate::{Column, Job, Result};

pub(super) struct Labels {
    columns: Vec<(Series, Vec<OnceLock<Page>>)>,
    /// The bytes of memory that pages have asked for, and the most that they get.
    used: AtomicU64,
    budget: u64,
    spill: OnceLock<Spill>,
    job: Job,
}

enum Page {
    Held(Column),
    /// Where in the scratch file each value's record ends. A record is a flag, and the value's
    /// bytes.
    Spilled(Ends),
}

enum Ends {
    /// The start of the first record, and the size of each.
    Regular(u64, u64),
    /// The place of a list of them, which starts with the start of the first.
    Listed(u64),
}

impl Labels {
    pub fn new(columns: &[Series], budget: u64, job: &Job) -> Self {
        let unread =
            |series: &Series| (series.clone(), series.steps(1).map(|_| OnceLock::new()).collect());
        let (columns, job) = (columns.iter().map(unread).collect(), job.clone());
        Self { columns, used: AtomicU64::new(0), budget, spill: OnceLock::new(), job }
    }

    /// There must be some cells.
    pub fn read(&self, cells: &[u32]) -> Result<Vec<Column>> {
        self.columns.iter().map(|(series, pages)| self.gather(series, pages, cells)).collect()
    }

    fn gather(&self, series: &Series, pages: &[OnceLock<Page>], cells: &[u32]) -> Result<Column> {
        let step = series.steps(1).next().map_or(1, |rows| rows.len());
        let (mut records, mut ends) = (Vec::new(), vec![0]);
        for (number, row) in cells.iter().map(|&cell| (cell as usize / step, cell as usize % step))
        {
            let rows = number * step..series.rows().min((number + 1) * step);
            match cached(&pages[number], || self.load(series, rows))? {
                Page::Held(column) => put_record(column, row, &mut records),
                Page::Spilled(place) => self.fetch(place, row as u64, &mut records)?,
            }
            ends.push(records.len());
        }
        let records = ends.array_windows().map(|&[start, end]| &records[start..end]);
        let flags = series.ty().nullable.then(|| records.clone().map(|record| record[0]).collect());
        Ok(Column::from_value_bytes(series.ty().stored_kind(), records.map(|record| &record[1..]))?
            .flagged(flags))
    }

    fn load(&self, series: &Series, rows: Range<usize>) -> Result<Page> {
        let column = series.read_rows(rows)?;
        let bytes = column.decoded_bytes();
        if self.used.fetch_add(bytes, Relaxed) + bytes <= self.budget {
            return Ok(Page::Held(column));
        }
        let (mut records, mut ends) = (Vec::new(), vec![0]);
        for row in 0..column.len() {
            put_record(&column, row, &mut records);
            ends.push(records.len() as u64);
        }
        let spill = self.spill()?;
        let start = spill.append(&records)?.start;
        if column.kind().dtype().is_some() {
            return Ok(Page::Spilled(Ends::Regular(start, ends[1])));
        }
        ends.iter_mut().for_each(|end| *end += start);
        Ok(Page::Spilled(Ends::Listed(spill.append(bytemuck::cast_slice(&ends))?.start)))
    }

    fn spill(&self) -> Result<&Spill> {
        cached(&self.spill, || Spill::create(&self.job))
    }

    fn fetch(&self, place: &Ends, row: u64, records: &mut Vec<u8>) -> Result<()> {
        let (spill, mut ends) = (self.spill()?, [0; 2]);
        match *place {
            Ends::Regular(start, size) => ends = [row, row + 1].map(|row| start + row * size),
            Ends::Listed(list) => {
                spill.read_into(list + 8 * row, bytemuck::cast_slice_mut(&mut ends))?
            }
        }
        let before = records.len();
        records.resize(before + (ends[1] - ends[0]) as usize, 0);
        spill.read_into(ends[0], &mut records[before..])
    }
}

fn put_record(column: &Column, row: usize, records: &mut Vec<u8>) {
    records.push(column.validity().map_or(1, |flags| flags[row]));
    records.extend_from_slice(column.value_bytes(row));
}
