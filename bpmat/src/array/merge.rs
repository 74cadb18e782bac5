//! Reading the cells of a sparse array, from one fragment or many.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::index::Hit;
use super::order::{Sorted, sort};
use super::query::{Meter, Region, Touched};
use super::schema::{Field, Schema};
use super::sparse::GRAIN;
use super::tile::decode_column;
use crate::column::block::decode_into;
use crate::column::kind::Key;
use crate::column::{Column, width};
use crate::runtime::lock;
use crate::{Job, Result};

/// Cells of one tile or one batch, on their way into a result.
enum Piece {
    /// All of a tile, which can be decoded in place.
    Whole(Hit),
    Decoded(Vec<Column>),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Whole(hit) => hit.tile.cells as usize,
            Self::Decoded(columns) => columns[0].len,
        }
    }
}

/// Gives the cells of a region in global order, a batch at a time.
///
/// Tiles are taken in the order of their first cells. What sorts before the first cell of the next
/// tile is final; the rest, at most a tile of each fragment, waits for the next batch.
pub(super) struct Merge {
    schema: Arc<Schema>,
    region: Region,
    /// The fields to decode. If there are several fragments, the dimensions come first.
    fields: Vec<usize>,
    /// Where each field of the result is among `fields`.
    wanted: Vec<usize>,
    is_merging: bool,
    pending: VecDeque<Hit>,
    /// Cells that wait, and the age of each.
    waiting: Option<(Vec<Column>, Vec<u32>)>,
}

impl Merge {
    pub fn new(
        schema: Arc<Schema>,
        region: Region,
        wanted: Vec<usize>,
        mut hits: Vec<Hit>,
        job: &Job,
    ) -> Result<Self> {
        let is_merging =
            hits.first().zip(hits.last()).is_some_and(|(first, last)| first.age != last.age);
        let mut fields: Vec<usize> =
            (0..if is_merging { schema.dims.len() } else { usize::from(wanted.is_empty()) })
                .collect();
        let mut place = |field: usize| {
            fields.iter().position(|&known| known == field).unwrap_or_else(|| {
                fields.push(field);
                fields.len() - 1
            })
        };
        let wanted = wanted.into_iter().map(&mut place).collect();
        if is_merging {
            let order = sort(&schema, &first_cells(&schema, &hits)?, None, job)?.positions;
            hits = order.into_iter().map(|i| hits[i as usize].clone()).collect();
        }
        Ok(Self { schema, region, fields, wanted, is_merging, pending: hits.into(), waiting: None })
    }

    pub fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    /// Reads tiles of about `limit` cells in all, and returns those that are final, with their
    /// number.
    pub fn next(&mut self, limit: usize, job: &Job) -> Result<(Vec<Column>, usize, Touched)> {
        // Sorting more cells that wait than new ones would take quadratic time.
        let limit = limit.max(self.waiting.as_ref().map_or(0, |(_, ages)| ages.len()));
        let mut cells = 0;
        let count = self.pending.iter().take_while(|hit| {
            let before = cells;
            cells += hit.tile.cells as usize;
            before < limit.max(1)
        });
        let hits: Vec<_> = self.pending.drain(..count.count()).collect();
        let meter = Meter::default();
        meter.add(hits.len(), &[]);
        let per_task = (hits.len() / (4 * job.threads())).clamp(2, 64);
        let pieces =
            job.map("reading", hits.len() as u64, hits.chunks(per_task).map(Ok), |hits| {
                let pieces =
                    hits.iter().map(|hit| Ok(self.cut(hit, &meter)?.map(|piece| (piece, hit.age))));
                Ok((
                    pieces.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?,
                    hits.len() as u64,
                ))
            })?;
        let (pieces, ages): (Vec<_>, Vec<_>) = pieces.into_iter().flatten().unzip();

        let mut columns = match self.is_merging {
            true => self.merge(pieces, ages, &meter, job)?,
            false => self.assemble(pieces, &meter, job)?,
        };
        let len = columns[0].len;
        // Only a field that was asked for twice is copied.
        let take = |(i, &at): (usize, &usize)| match self.wanted[i + 1..].contains(&at) {
            true => columns[at].clone(),
            false => std::mem::replace(&mut columns[at], Vec::<u8>::new().into()),
        };
        Ok((self.wanted.iter().enumerate().map(take).collect(), len, meter.total()))
    }

    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.fields.iter().map(|&field| self.schema.field(field))
    }

    /// The cells of a tile that are in the region. Attributes are read only if there are some.
    fn cut(&self, hit: &Hit, meter: &Meter) -> Result<Option<Piece>> {
        let Hit { file, tile, .. } = hit;
        let decode = |field: usize| {
            let extent = [tile.blocks[field].extent];
            meter.add(0, &extent);
            decode_column(file, &file.read(&extent)?[0], self.schema.field(field), tile.cells)
        };
        let (mut decoded, mut is_wanted) = (Vec::new(), Vec::new());
        for dim in (0..tile.rect.len()).filter(|&dim| !self.region.covers(dim, &tile.rect[dim])) {
            let column = decode(dim)?;
            is_wanted.resize(column.len, true);
            self.region.filter(dim, &column, &mut is_wanted);
            if !is_wanted.contains(&true) {
                return Ok(None);
            }
            decoded.push((dim, column));
        }
        if decoded.is_empty() {
            return Ok(Some(Piece::Whole(hit.clone())));
        }
        let positions: Vec<u32> =
            (0..).zip(is_wanted).filter_map(|(i, is_wanted)| is_wanted.then_some(i)).collect();
        let gather = |&field: &usize| match decoded.iter().find(|(dim, _)| *dim == field) {
            Some((_, column)) => column.gather(&positions),
            None => decode(field)?.gather(&positions),
        };
        Ok(Some(Piece::Decoded(self.fields.iter().map(gather).collect::<Result<_>>()?)))
    }

    /// The pieces end to end. Each fills its own stretch of the result.
    fn assemble(&self, pieces: Vec<Piece>, meter: &Meter, job: &Job) -> Result<Vec<Column>> {
        let len = pieces.iter().map(Piece::len).sum();
        let unset = |field: Field| Column::unset(field.kind, field.nullable, len);
        let mut columns = self.fields().map(unset).collect::<Result<Vec<_>>>()?;
        let heaps: Vec<Mutex<Vec<u8>>> = columns.iter().map(|_| Mutex::default()).collect();
        let mut rests: Vec<_> =
            columns.iter_mut().map(|column| (width(&column.kind), column.parts_mut())).collect();
        let mut pieces = pieces.into_iter().map(|piece| {
            let rooms = rests.iter_mut().map(|(width, (values, validity))| {
                let validity =
                    validity.as_mut().and_then(|flags| flags.split_off_mut(..piece.len()));
                (values.split_off_mut(..piece.len() * *width).unwrap_or_default(), validity)
            });
            (rooms.collect::<Vec<_>>(), piece)
        });
        let grain = (len / (4 * job.threads())).clamp(GRAIN / 4, 8 * GRAIN);
        let tasks = std::iter::from_fn(|| {
            let (mut task, mut cells) = (Vec::new(), 0);
            while let Some((rooms, piece)) = (cells < grain).then(|| pieces.next()).flatten() {
                cells += piece.len();
                task.push((rooms, piece));
            }
            (!task.is_empty()).then_some(Ok((task, cells)))
        });
        job.run("reading", len as u64, tasks, |_, (task, cells)| {
            task.into_iter()
                .try_for_each(|(rooms, piece)| self.place(piece, rooms, &heaps, meter))?;
            Ok(cells as u64)
        })?;
        columns
            .iter_mut()
            .zip(heaps)
            .for_each(|(column, heap)| column.heap = std::mem::take(&mut *lock(&heap)).into());
        Ok(columns)
    }

    fn place(
        &self,
        piece: Piece,
        rooms: Vec<(&mut [u8], Option<&mut [u8]>)>,
        heaps: &[Mutex<Vec<u8>>],
        meter: &Meter,
    ) -> Result<()> {
        let copy =
            |mut column: Column, (values, validity): (&mut [u8], Option<&mut [u8]>), heap| {
                column.move_strings(&mut lock(heap));
                values.copy_from_slice(column.bytes());
                validity
                    .into_iter()
                    .zip(&column.validity)
                    .for_each(|(to, from)| to.copy_from_slice(from));
            };
        let rooms = rooms.into_iter().zip(heaps);
        match piece {
            Piece::Decoded(columns) => columns
                .into_iter()
                .zip(rooms)
                .for_each(|(column, (room, heap))| copy(column, room, heap)),
            Piece::Whole(Hit { file, tile, .. }) => {
                let extents: Vec<_> =
                    self.fields.iter().map(|&field| tile.blocks[field].extent).collect();
                meter.add(0, &extents);
                for ((block, field), (room, heap)) in
                    file.read(&extents)?.iter().zip(self.fields()).zip(rooms)
                {
                    match field.kind.dtype() {
                        Some(_) => _ = decode_into(&file, block, field.kind, room)?,
                        None => copy(decode_column(&file, block, field, tile.cells)?, room, heap),
                    }
                }
            }
        }
        Ok(())
    }

    /// Sorts the pieces with the cells that waited, and returns those that are final.
    fn merge(
        &mut self,
        mut pieces: Vec<Piece>,
        piece_ages: Vec<u32>,
        meter: &Meter,
        job: &Job,
    ) -> Result<Vec<Column>> {
        let dims = self.schema.dims.len();
        let ages = pieces
            .iter()
            .zip(piece_ages)
            .flat_map(|(piece, age)| std::iter::repeat_n(age + 1, piece.len()));
        let mut ages: Vec<u32> = ages.collect();
        if let Some((columns, waited)) = self.waiting.take() {
            // These were stored before any of the pieces' cells of the same fragment.
            pieces.insert(0, Piece::Decoded(columns));
            ages.splice(0..0, waited);
        }
        // The next tile's first cell, without its attributes, is the fence that the rest waits
        // behind.
        let bound = self
            .pending
            .front()
            .map(|next| first_cells(&self.schema, std::slice::from_ref(next)))
            .transpose()?;
        let fence = bound.is_some().then_some(ages.len() as u32);
        if let Some(mut columns) = bound {
            for field in self.fields().skip(dims) {
                columns.push(
                    Column::from_keys(field.kind, [Key::Ordinal(0)].into_iter())?.conform(
                        field.name,
                        field.kind,
                        field.nullable,
                    )?,
                );
            }
            pieces.push(Piece::Decoded(columns));
            // Duplicates need no later ones, so only those of later fragments wait.
            ages.push(if self.schema.allows_duplicates { self.pending[0].age + 1 } else { 0 });
        }

        let (columns, ages) = (self.assemble(pieces, meter, job)?, Column::from(ages));
        let Sorted { mut positions, is_repeat } =
            sort(&self.schema, &columns[..dims], Some(&ages), job)?;
        let gather = |positions: &[u32]| {
            let job = if positions.len() < GRAIN { &job.clone().with_threads(1) } else { job };
            job.map("merging", columns.len() as u64, columns.iter().map(Ok), |column| {
                Ok((column.gather(positions)?, 1))
            })
        };
        if let Some(at) = fence.and_then(|fence| positions.iter().position(|&i| i == fence)) {
            let later = &positions[at + 1..];
            self.waiting = Some((gather(later)?, ages.gather(later)?.typed().into()));
            positions.truncate(at);
        }
        if !self.schema.allows_duplicates {
            let mut is_superseded = is_repeat.into_iter().skip(1);
            positions.retain(|_| is_superseded.next() != Some(true));
        }
        gather(&positions)
    }
}

fn first_cells(schema: &Schema, hits: &[Hit]) -> Result<Vec<Column>> {
    let firsts = |dim: usize| hits.iter().map(move |hit| hit.tile.first[dim].clone());
    schema.dims.iter().enumerate().map(|(i, dim)| Column::from_keys(&dim.kind, firsts(i))).collect()
}
