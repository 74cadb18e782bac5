//! Series made of the rows of others.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Categories, Memo, Series, Type};
use crate::matrix::{Picks, Placement};
use crate::runtime::side_by_side;
use crate::{Column, Kind, Result};

/// Each read of rows in no order may touch every page, so such reads are few and this large.
const SCATTERED_BYTES: usize = 32 << 20;

impl Series {
    fn with_rows(&self, rows: usize) -> Vec<usize> {
        [rows].into_iter().chain(self.shape.iter().skip(1).copied()).collect()
    }

    pub(crate) fn pick(&self, picks: &Picks) -> Self {
        if picks.is_all_of(self.rows()) {
            return self.clone();
        }
        let step = match picks {
            Picks::List(list) if !list.is_sorted() => self.rows_in(SCATTERED_BYTES),
            _ => self.step,
        };
        let (shape, inner, picks) = (self.with_rows(picks.len()), self.read.clone(), picks.clone());
        Self { shape, step, read: Arc::new(move |rows| inner(&picks.select(rows))), ..self.clone() }
    }

    /// Values that are all missing, or else NaN, zero or empty.
    pub(crate) fn blank(ty: Type, shape: Vec<usize>) -> Self {
        let (width, of) = (shape.iter().skip(1).product::<usize>(), ty.clone());
        let mut blank = Self::new(shape, ty.clone(), move |rows| match of.categorical {
            true => Ok(vec![-1i32; rows.len()].into()),
            false => Column::blank(&of.kind, of.nullable, rows.len() * width),
        });
        let none =
            move || Ok(Categories { values: Column::blank(&ty.kind, false, 0)?, ordered: false });
        blank.categories = blank.ty.categorical.then(|| Memo::new(none));
        blank
    }

    /// The names of an axis that has none: its positions, as text.
    pub(crate) fn positions(len: usize) -> Self {
        Self::paged(vec![len], Kind::Text.into(), 64, |rows| Ok(Column::positions(rows)))
    }

    /// A table of one column as a list.
    pub(crate) fn flattened(&self) -> Self {
        Self { shape: vec![self.rows()], ..self.clone() }
    }

    /// One category, in every row. An empty one is missing.
    pub(crate) fn constant(value: &str, rows: usize) -> Self {
        let (ty, values) =
            (Type { categorical: true, ..Kind::Text.into() }, Column::from_strings([value]));
        if value.is_empty() {
            return Self::blank(ty, vec![rows]);
        }
        let codes = Self::new(vec![rows], ty, |rows| Ok(vec![0i32; rows.len()].into()));
        let categories =
            Memo::new(move || Ok(Categories { values: values.clone(), ordered: false }));
        Self { categories: Some(categories), ..codes }
    }

    /// A series of this type and shape that is not opened until it is read.
    pub(crate) fn deferred(
        ty: Type,
        shape: Vec<usize>,
        open: impl Fn() -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        let (opened, is_categorical) = (Memo::new(open), ty.categorical);
        let again = opened.clone();
        let categories = move || match again.get()?.categories()? {
            Some(categories) => Ok(categories.clone()),
            None => unreachable!("it is of the type promised"),
        };
        let series = Self::new(shape, ty, move |rows| opened.get()?.read_picks(rows));
        Self { categories: is_categorical.then(|| Memo::new(categories)), ..series }
    }

    /// Its rows in their places among more, which are [blank](Series::blank).
    pub(crate) fn spread(&self, placement: &Placement) -> Self {
        let blank = |rows| Self::blank(self.ty.clone(), self.with_rows(rows));
        match placement.margins() {
            Some([0, 0]) => self.clone(),
            Some([before, after]) => Self::chain(vec![blank(before), self.clone(), blank(after)]),
            None => Self::chain(vec![self.clone(), blank(1)]).pick(&placement.origins()),
        }
    }

    /// The rows of each part in turn. There must be one, and all of one type and width.
    /// Categories are merged in the order that they appear.
    pub(crate) fn chain(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut starts = vec![0];
        parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part.rows()));
        let (first, parts) = (parts[0].clone(), Arc::<[Self]>::from(parts));
        let (shape, width) = (first.with_rows(starts[parts.len()]), first.width());
        let step = parts.iter().map(|part| part.step).max().unwrap_or(1);
        let merged = first.ty.categorical.then(|| {
            let parts = parts.clone();
            Memo::new(move || merge_categories(&parts))
        });
        let categories =
            merged.clone().map(|merged| Memo::new(move || Ok(merged.get()?.0.clone())));

        let read = move |rows: &Picks| {
            let part_of = |row: usize| starts.partition_point(|&start| start <= row) - 1;
            let read = |part: usize, rows: Picks| -> Result<Column> {
                let column = parts[part].read_picks(&rows)?;
                let Some(merged) = &merged else { return Ok(column) };
                let codes = &merged.get()?.1[part];
                let translate = |&code: &i32| codes.get(code as usize).copied().unwrap_or(-1);
                Ok(column.typed::<i32>().iter().map(translate).collect::<Vec<_>>().into())
            };
            match rows {
                Picks::Range(rows) => {
                    let met = side_by_side(part_of(rows.start)..=part_of(rows.end - 1), |part| {
                        let (start, end) = (starts[part], rows.end.min(starts[part + 1]));
                        read(part, Picks::Range(rows.start.saturating_sub(start)..end - start))
                    });
                    Column::concat(met?)
                }
                Picks::List(rows) => gather(rows, width, part_of, |part, rows| {
                    read(
                        part,
                        Picks::list(rows.iter().map(|row| row - starts[part] as u32).collect()),
                    )
                }),
            }
        };
        Self { shape, ty: first.ty, read: Arc::new(read), step, categories }
    }
}

/// The categories of all the parts, and the new code of each old one. They stay ordered if every
/// part's are, and in the same order as the whole.
fn merge_categories(parts: &[Series]) -> Result<(Categories, Vec<Vec<i32>>)> {
    let lists = Vec::from_iter(side_by_side(parts, Series::categories)?.into_iter().flatten());
    let (mut codes, mut firsts) = (HashMap::new(), vec![(&lists[0].values, 0..0)]);
    let (mut translations, mut ordered) = (Vec::new(), true);
    for Categories { values, ordered: is_ordered } in &lists {
        let known = codes.len();
        let code_of = |i| {
            *codes.entry(values.value_bytes(i)).or_insert_with(|| {
                firsts.push((values, i..i + 1));
                firsts.len() as i32 - 2
            })
        };
        let translation: Vec<_> = (0..values.len()).map(code_of).collect();
        // A new category has no known place among the earlier ones, unless it follows them all.
        let extends = translation.iter().zip(0..).all(|(&code, place)| code == place);
        let fits = translation.is_sorted() && (codes.len() == known || extends);
        ordered &= values.is_empty() || (*is_ordered && fits);
        translations.push(translation);
    }
    let ordered = ordered && lists.iter().any(|list| list.ordered);
    Ok((Categories { values: Column::join(firsts.into_iter())?, ordered }, translations))
}

/// Reads `rows`, of which there must be some, with one call of `read` for each group that they
/// fall into. It gets the group's rows in increasing order.
pub(super) fn gather(
    rows: &[u32],
    width: usize,
    group_of: impl Fn(usize) -> usize,
    read: impl Fn(usize, &[u32]) -> Result<Column> + Sync,
) -> Result<Column> {
    let mut order: Vec<u32> = (0..rows.len() as u32).collect();
    order.sort_unstable_by_key(|&i| rows[i as usize]);
    let sorted: Vec<_> = order.iter().map(|&i| rows[i as usize]).collect();
    let (mut rest, mut groups) = (&sorted[..], Vec::new());
    while let Some(&first) = rest.first() {
        let group = group_of(first as usize);
        let (theirs, later) =
            rest.split_at(rest.partition_point(|&row| group_of(row as usize) == group));
        groups.push((group, theirs));
        rest = later;
    }
    let all = Column::concat(side_by_side(groups, |(group, rows)| read(group, rows))?)?;
    if sorted == rows {
        return Ok(all);
    }
    let mut places = sorted;
    order.iter().zip(0..).for_each(|(&i, place)| places[i as usize] = place);
    all.gather_rows(&places, width)
}
