//! Names that are parsed once and set aside on disk: an unfiltered sample has millions.

use std::ops::Range;

use crate::dataset::Series;
use crate::storage::Spill;
use crate::{Column, Job, Kind, Result};

const PAGE: usize = 1 << 12;
/// No UTF-8 text has this byte.
const END: u8 = 0xff;

pub struct NameList {
    file: Spill,
    pages: Vec<Range<u64>>,
    page: Vec<u8>,
    len: usize,
}

impl NameList {
    pub fn new(job: &Job) -> Result<Self> {
        Ok(Self { file: Spill::create(job)?, pages: Vec::new(), page: Vec::new(), len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, name: &str) -> Result<()> {
        self.page.extend_from_slice(name.as_bytes());
        self.page.push(END);
        self.len += 1;
        if self.len.is_multiple_of(PAGE) { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.pages.push(self.file.append(&self.page)?);
        self.page.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Series> {
        self.flush()?;
        let (blob, pages) = (self.file.finish()?, self.pages);
        Ok(Series::paged(vec![self.len], Kind::Text.into(), PAGE, move |rows| {
            let bytes =
                blob.read(pages[rows.start / PAGE].start..pages[(rows.end - 1) / PAGE].end)?;
            let mut start = 0;
            let names = memchr::memchr_iter(END, &bytes)
                .map(|end| &bytes[std::mem::replace(&mut start, end + 1)..end]);
            let names = Column::from_byte_strings(names.skip(rows.start % PAGE).take(rows.len()));
            names.conform("a name", &Kind::Text, false)
        }))
    }
}
