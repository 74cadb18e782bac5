//! Where each vector is, and how many entries it has. The table is read a page at a time, and each
//! page is a block with a checksum.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::{cast_slice, pod_read_unaligned};
use serde::{Deserialize, Serialize};

use super::Layout;
use super::vector::Packed;
use crate::codec::octets::SLACK;
use crate::fragment::{Extent, FragmentReader, FragmentWriter, Sealed};
use crate::matrix::source::Run;
use crate::matrix::steps;
use crate::{DType, Result};

/// Vectors in a page.
const PAGE: usize = 64;
/// Pages in a section. They are of one size and lie together, so each is found by its number.
const SECTION: usize = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Section {
    first_page: Extent,
}

/// The two lists of sizes in a page.
#[derive(Clone, Copy)]
pub(super) enum Size {
    Bytes,
    Entries,
}

/// The sum of each [`Size`] before the page, then each list, in 16 or 32 bits.
pub(super) struct Page<'a>(Cow<'a, [u8]>);

impl Page<'_> {
    const NARROW: usize = 16 + 2 * 2 * PAGE;
    const WIDE: usize = 16 + 2 * 4 * PAGE;

    /// The sum of the sizes of some vectors of this page.
    #[inline]
    pub fn sum(&self, size: Size, slots: Range<usize>) -> u64 {
        let (lists, first) = (&self.0[16..], size as usize * PAGE);
        let slots = first + slots.start..first + slots.end;
        match self.0.len() {
            Self::NARROW => {
                let sizes = lists.as_chunks().0[slots].iter();
                sizes.map(|&size| u32::from(u16::from_le_bytes(size))).sum::<u32>().into()
            }
            _ => lists.as_chunks().0[slots].iter().map(|&s| u64::from(u32::from_le_bytes(s))).sum(),
        }
    }

    /// Where the vector in `slot` starts: in the file, or among the entries.
    #[inline]
    pub fn start(&self, size: Size, slot: usize) -> u64 {
        let base: u64 = pod_read_unaligned(&self.0[8 * size as usize..][..8]);
        base.wrapping_add(self.sum(size, 0..slot))
    }
}

/// The vectors of a run that share a page.
pub(super) struct Stretch<'a> {
    pub page: Page<'a>,
    pub slots: Range<usize>,
    /// The number of the vector in slot 0.
    pub origin: usize,
}

impl Stretch<'_> {
    /// Its bytes in the file, and the slack after them, which is there since a table follows.
    pub fn bytes(&self) -> Range<u64> {
        let start = self.page.start(Size::Bytes, self.slots.start);
        let len = self.page.sum(Size::Bytes, self.slots.clone());
        start..start.saturating_add(if len == 0 { 0 } else { len + SLACK as u64 })
    }
}

/// The bytes of each section.
pub(super) fn extents(layout: &Layout) -> impl Iterator<Item = Range<u64>> {
    let sections = layout.sections.iter().zip(steps(0..layout.shape[0].div_ceil(PAGE), SECTION));
    sections.map(|(Section { first_page }, pages)| {
        first_page.range().start..first_page.nth(pages.len()).range().start
    })
}

pub(super) struct Table {
    file: FragmentReader,
    sections: Vec<Section>,
}

impl Table {
    pub fn open(file: &FragmentReader, layout: &Layout) -> Result<Self> {
        match layout.sections.len() == layout.shape[0].div_ceil(SECTION * PAGE) {
            true => Ok(Self { file: file.clone(), sections: layout.sections.clone() }),
            false => Err(file.damaged("a matrix's table does not fit its shape")),
        }
    }

    fn pages(&self, numbers: impl Iterator<Item = usize>) -> Result<Vec<Page<'_>>> {
        let locate = |page: usize| self.sections[page / SECTION].first_page.nth(page % SECTION);
        let blocks = self.file.read(&numbers.map(locate).collect::<Vec<_>>())?;
        match blocks.iter().all(|block| matches!(block.len(), Page::NARROW | Page::WIDE)) {
            true => Ok(blocks.into_iter().map(Page).collect()),
            false => Err(self.file.damaged("a page of a matrix's table has the wrong size")),
        }
    }

    /// The number of entries in `runs`, which takes only the pages at their ends.
    pub fn entries(&self, runs: &[Run]) -> Result<u64> {
        let ends = || runs.iter().filter(|run| !run.is_empty()).map(|run| (run.start, run.end - 1));
        let numbers = ends().flat_map(|(first, last)| {
            std::iter::once(first / PAGE).chain(Some(last / PAGE).filter(|&p| p != first / PAGE))
        });
        let (pages, mut at, mut total) = (self.pages(numbers)?, 0, 0u64);
        for (first, last) in ends() {
            let (start, end) = (first % PAGE, last % PAGE + 1);
            total = total.saturating_add(if first / PAGE == last / PAGE {
                pages[at].sum(Size::Entries, start..end)
            } else {
                at += 1;
                let before = pages[at - 1].start(Size::Entries, start);
                pages[at].start(Size::Entries, end).wrapping_sub(before)
            });
            at += 1;
        }
        Ok(total)
    }

    /// Cuts `runs` at the ends of pages.
    pub fn stretches(&self, runs: &[Run]) -> Result<Vec<Stretch<'_>>> {
        let cuts = || {
            let runs = runs.iter().filter(|run| !run.is_empty());
            runs.flat_map(|run| (run.start / PAGE..run.end.div_ceil(PAGE)).map(move |n| (run, n)))
        };
        let pages = self.pages(cuts().map(|(_, number)| number))?;
        let stretch = |((run, number), page): ((&Run, usize), _)| {
            let origin = number * PAGE;
            let slots = run.start.saturating_sub(origin)..PAGE.min(run.end - origin);
            Stretch { page, slots, origin }
        };
        Ok(cuts().zip(pages).map(stretch).collect())
    }
}

/// Appends vectors, a page of them to a block, and their table, a section at a time.
pub(super) struct Writer<'a, 'b> {
    file: &'a mut FragmentWriter<'b>,
    layout: Layout,
    /// The vectors of the page under way.
    bytes: Vec<u8>,
    /// For the section under way, the two sizes of each vector, and their sums before each page.
    sizes: Vec<[u32; 2]>,
    starts: Vec<[u64; 2]>,
}

impl<'a, 'b> Writer<'a, 'b> {
    pub fn new(file: &'a mut FragmentWriter<'b>, minor: usize, dtype: DType) -> Self {
        let layout = Layout { dtype, shape: [0, minor], entries: 0, sections: Vec::new() };
        Self { file, layout, bytes: Vec::new(), sizes: Vec::new(), starts: Vec::new() }
    }

    pub fn push(&mut self, packed: &Packed) -> Result<()> {
        let (mut bytes, mut sizes) = (packed.bytes(), &packed.sizes[..]);
        while !sizes.is_empty() {
            let (some, rest) = sizes.split_at(sizes.len().min(PAGE - self.sizes.len() % PAGE));
            let (theirs, later) = bytes.split_at(some.iter().map(|size| size[0] as usize).sum());
            self.bytes.extend_from_slice(theirs);
            self.sizes.extend_from_slice(some);
            (bytes, sizes) = (later, rest);
            if self.sizes.len().is_multiple_of(PAGE) {
                self.end_page()?;
            }
            if self.starts.len() == SECTION {
                self.end_section()?;
            }
        }
        self.layout.shape[0] += packed.sizes.len();
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        let offset = match self.bytes.is_empty() {
            true => 0,
            false => self.file.append(&Sealed::new(&self.bytes))?.content_offset(),
        };
        self.bytes.clear();
        let sizes = &self.sizes[self.starts.len() * PAGE..];
        self.starts.push([offset, self.layout.entries]);
        self.layout.entries += sizes.iter().map(|size| u64::from(size[1])).sum::<u64>();
        Ok(())
    }

    fn end_section(&mut self) -> Result<()> {
        let is_narrow = self.sizes.as_flattened().iter().all(|&size| size <= u16::MAX.into());
        let (width, mut page) = (if is_narrow { 2 } else { 4 }, Vec::new());
        for (number, (starts, sizes)) in self.starts.iter().zip(self.sizes.chunks(PAGE)).enumerate()
        {
            page.clear();
            page.extend_from_slice(cast_slice(starts));
            for list in 0..2 {
                sizes.iter().for_each(|size| page.extend(&size[list].to_le_bytes()[..width]));
            }
            let extent = self.file.append(&Sealed::new(&page))?;
            self.layout.sections.extend((number == 0).then_some(Section { first_page: extent }));
        }
        self.sizes.clear();
        self.starts.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Layout> {
        if !self.sizes.len().is_multiple_of(PAGE) {
            self.sizes.resize(self.sizes.len().next_multiple_of(PAGE), [0, 0]);
            self.end_page()?;
        }
        self.end_section()?;
        Ok(self.layout)
    }
}
