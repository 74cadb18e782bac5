//! A query's condition: which tiles it rules out, and what it leaves of a batch.

use super::dense;
use super::index::{Hit, Indexed};
use super::query::{Region, position};
use super::schema::Schema;
use crate::column::{Column, width};
use crate::expr::{Bounds, Condition, FieldType, chosen};
use crate::matrix::steps;
use crate::{Job, Result};

/// Cells for a task.
const GRAIN: usize = 1 << 16;

pub(super) struct Filter {
    condition: Condition,
    /// For each field of the condition, its position in the schema and among those that are read.
    fields: Vec<(usize, usize)>,
    /// How many of those that are read are wanted in the result.
    wanted: usize,
}

impl Filter {
    /// The most cells of a sparse array to test at once.
    pub const BATCH: usize = 1 << 20;

    /// Adds to `read` any fields that the condition needs.
    pub fn new(text: &str, schema: &Schema, read: &mut Vec<usize>) -> Result<Self> {
        let condition = Condition::parse(text, |name| {
            let field = schema.field(position(schema, name)?);
            Ok(FieldType { kind: field.kind.clone(), nullable: field.nullable, categories: None })
        })?;
        let (wanted, mut fields) = (read.len(), Vec::new());
        for name in &condition.fields {
            let field = position(schema, name)?;
            let place = read.iter().position(|&known| known == field).unwrap_or(read.len());
            read.extend((place == read.len()).then_some(field));
            fields.push((field, place));
        }
        Ok(Self { condition, fields, wanted })
    }

    /// Leaves out tiles that have no match, unless they may hide one in an older tile.
    pub fn prune(&self, schema: &Schema, fragments: &[Indexed], mut hits: Vec<Hit>) -> Vec<Hit> {
        let unstored = schema.dims.len() - schema.stored_dims();
        let may_match = |Hit { tile, .. }: &Hit| {
            self.condition.may_hold(|i| {
                let (field, _) = self.fields[i];
                let kind = schema.field(field).kind;
                match field.checked_sub(unstored) {
                    Some(block) => tile.blocks[block].bounds(kind),
                    None => Bounds::new(Some(&tile.rect[field]), false, kind),
                }
            })
        };
        if !schema.sparse {
            let layers = dense::layers(schema, hits).into_values();
            return layers.filter(|layers| layers.iter().any(may_match)).flatten().collect();
        }
        let may_hide = |Hit { tile, age, .. }: &Hit| {
            let region = Region::new(tile.rect.iter().map(|ends| vec![ends.clone()]).collect());
            fragments[..*age as usize].iter().any(|older| region.meets(&older.summary.rect))
        };
        hits.retain(|hit| may_match(hit) || (!schema.allows_duplicates && may_hide(hit)));
        hits
    }

    /// The wanted columns of the sparse cells that match, and how many those are.
    pub fn select(&self, columns: &[Column], job: &Job) -> Result<(Vec<Column>, usize)> {
        let masks = self.masks(columns, job)?;
        let places = masks.iter().zip((0..).step_by(GRAIN));
        let places: Vec<_> = places
            .flat_map(|(mask, start)| chosen(mask).into_iter().map(move |i| start + i))
            .collect();
        let picked = columns[..self.wanted].iter().map(|column| column.gather(&places));
        Ok((picked.collect::<Result<_>>()?, places.len()))
    }

    /// The wanted columns of a dense box, with fill values in the cells that don't match.
    pub fn blank(
        &self,
        schema: &Schema,
        read: &[usize],
        mut columns: Vec<Column>,
        job: &Job,
    ) -> Result<Vec<Column>> {
        let masks = self.masks(&columns, job)?;
        columns.truncate(self.wanted);
        for (column, field) in columns.iter_mut().zip(read) {
            let Some(attr) = field.checked_sub(schema.dims.len()) else { continue };
            // A dense read starts each heap with the fill value, so its view holds there too.
            let (fill, size) = (dense::fill(&schema.attrs[attr])?, width(&column.kind));
            let (values, validity) = column.parts_mut();
            let planes = [(Some(values), Some(fill.bytes()), size), (validity, fill.validity(), 1)];
            for (plane, fill, size) in
                planes.into_iter().filter_map(|(a, b, size)| Some((a?, b?, size)))
            {
                let tasks = plane.chunks_mut(GRAIN * size).zip(&masks).map(Ok);
                job.run("filtering", masks.len() as u64, tasks, |_, (values, mask)| {
                    let cells = values.chunks_exact_mut(size).zip(mask.bytes());
                    cells
                        .filter(|(_, flag)| **flag == 0)
                        .for_each(|(cell, _)| cell.copy_from_slice(fill));
                    Ok(1)
                })?;
            }
        }
        Ok(columns)
    }

    /// One for each `GRAIN` cells.
    fn masks(&self, columns: &[Column], job: &Job) -> Result<Vec<Column>> {
        let inputs: Vec<_> = self.fields.iter().map(|&(_, place)| &columns[place]).collect();
        let len = columns.first().map_or(0, Column::len);
        job.map("filtering", len as u64, steps(0..len, GRAIN).map(Ok), |rows| {
            Ok((self.condition.test(&inputs, rows.clone())?, rows.len() as u64))
        })
    }
}
