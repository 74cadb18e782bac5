//! Annotations that are arrays: columns of frames, embeddings, and single values. They are read
//! when asked for, some rows at a time.

mod convert;
mod view;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use convert::Type;

use crate::column::width;
use crate::matrix::{Picks, steps};
use crate::runtime::cached;
use crate::{Column, Error, Job, Kind, Names, Result};

/// About this many bytes are read at once.
const STEP_BYTES: usize = 256 << 10;

type Read = dyn Fn(&Picks) -> Result<Column> + Send + Sync;

/// A lazy array of any rank. Cloning is cheap.
///
/// ```
/// use bpmat::dataset::{Categories, Series};
/// use bpmat::{Column, Job};
///
/// let values = Column::from_strings(["T cell", "B cell"]);
/// let codes = Series::from(Column::from(vec![1, 0, -1]));
/// let kinds = codes.with_categories(Categories { values, ordered: false })?;
/// assert_eq!(kinds.read(&Job::new())?.as_slice::<i32>(), Some(&[1, 0, -1][..]));
/// assert_eq!(kinds.names().to_vec()?, ["B cell", "T cell", ""]);
/// # Ok::<(), bpmat::Error>(())
/// ```
#[derive(Clone)]
pub struct Series {
    shape: Vec<usize>,
    ty: Type,
    read: Arc<Read>,
    /// The rows that are worth reading together.
    step: usize,
    categories: Option<Memo<Categories>>,
}

/// What the codes of a categorical [`Series`] stand for.
#[derive(Clone, Debug, PartialEq)]
pub struct Categories {
    /// The value of each code.
    pub values: Column,
    /// Whether their order has a meaning.
    pub ordered: bool,
}

/// A value that is made when first needed, and shared among clones.
pub(super) struct Memo<T>(Arc<(OnceLock<T>, Box<Make<T>>)>);

type Make<T> = dyn Fn() -> Result<T> + Send + Sync;

impl<T> Memo<T> {
    pub fn new(make: impl Fn() -> Result<T> + Send + Sync + 'static) -> Self {
        Self(Arc::new((OnceLock::new(), Box::new(make))))
    }

    pub fn get(&self) -> Result<&T> {
        cached(&self.0.0, &self.0.1)
    }
}

impl<T> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Series {
    fn new(
        shape: Vec<usize>,
        ty: Type,
        read: impl Fn(&Picks) -> Result<Column> + Send + Sync + 'static,
    ) -> Self {
        let mut series = Self { shape, ty, read: Arc::new(read), step: 0, categories: None };
        series.step = series.rows_in(STEP_BYTES);
        series
    }

    /// Values in memory, in row-major order. The shape of a single value is empty.
    pub fn from_column(column: Column, shape: Vec<usize>) -> Result<Self> {
        match shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len)) == Some(column.len())
        {
            true => Ok(Self::holding(column, shape)),
            false => Err(Error::Invalid(format!("{} values don't make {shape:?}", column.len()))),
        }
    }

    fn holding(column: Column, shape: Vec<usize>) -> Self {
        let ty = Type { nullable: column.validity().is_some(), ..column.kind().clone().into() };
        let width: usize = shape.iter().skip(1).product();
        Self::new(shape, ty, move |rows| match rows {
            Picks::Range(rows) => column.slice(rows.start * width..rows.end * width),
            Picks::List(rows) => column.gather_rows(rows, width),
        })
    }

    /// Values in a file, where `read` gives any range of rows, and pages of `page` rows best.
    pub(crate) fn paged(
        shape: Vec<usize>,
        ty: Type,
        page: usize,
        read: impl Fn(Range<usize>) -> Result<Column> + Send + Sync + 'static,
    ) -> Self {
        let (width, page) = (shape.iter().skip(1).product(), page.max(1));
        let series = Self::new(shape, ty, move |rows| match rows {
            Picks::Range(rows) => read(rows.clone()),
            Picks::List(rows) => view::gather(
                rows,
                width,
                |row| row / page,
                |_, rows| {
                    let (first, last) = (rows[0], rows[rows.len() - 1]);
                    let places: Vec<_> = rows.iter().map(|row| row - first).collect();
                    read(first as usize..last as usize + 1)?.gather_rows(&places, width)
                },
            ),
        });
        Self { step: series.step.next_multiple_of(page), ..series }
    }

    /// This list of integers as codes, with -1 where a value is missing.
    pub fn with_categories(&self, categories: Categories) -> Result<Self> {
        let kind = categories.values.kind().clone();
        self.coding(kind, move || Ok(categories.clone()), Error::Invalid)
    }

    /// As [`Series::with_categories`], lazily. `blame` makes the error for a code out of range.
    pub(crate) fn coding(
        &self,
        kind: Kind,
        load: impl Fn() -> Result<Categories> + Send + Sync + 'static,
        blame: impl Fn(String) -> Error + Send + Sync + 'static,
    ) -> Result<Self> {
        let is_integer = self.ty.kind.dtype().is_some_and(|dtype| dtype.is_integer());
        if !is_integer || self.shape.len() != 1 || self.ty.nullable || self.ty.categorical {
            return Err(blame(format!(
                "the codes of categories are {self}, not a list of integers"
            )));
        }
        let (blame, also_blame) = {
            let blame = Arc::new(blame);
            (blame.clone(), blame)
        };
        let categories = Memo::new(move || {
            let Categories { values, ordered } = load()?;
            let (kind, mut seen) = (values.kind().clone(), HashSet::new());
            if let Some(odd) = (0..values.len())
                .find(|&i| values.is_blank(i) || !seen.insert(values.value_bytes(i)))
            {
                return Err(also_blame(format!(
                    "the category {:?} is missing or repeated",
                    values.label(odd)
                )));
            }
            Ok(Categories { values: values.conform("a category", &kind, false)?, ordered })
        });
        let ty = Type { categorical: true, ..kind.into() };
        let known = categories.clone();
        let checked = self.map(ty, move |codes| {
            let (codes, count) =
                (codes.conform("a code", &Type::CODES, false)?, known.get()?.values.len());
            match codes
                .typed::<i32>()
                .iter()
                .find(|&&code| code < -1 || code as i64 >= count as i64)
            {
                Some(code) => Err(blame(format!("there is no category {code}"))),
                None => Ok(codes),
            }
        });
        Ok(Self { categories: Some(categories), ..checked })
    }

    /// What `change` makes of each read.
    pub(crate) fn map(
        &self,
        ty: Type,
        change: impl Fn(Column) -> Result<Column> + Send + Sync + 'static,
    ) -> Self {
        let inner = self.read.clone();
        let categories = self.categories.clone().filter(|_| ty.categorical);
        Self { ty, read: Arc::new(move |rows| change(inner(rows)?)), categories, ..self.clone() }
    }

    /// What `combine` makes of each read of two arrays of one shape.
    pub(crate) fn zip(
        &self,
        other: &Self,
        ty: Type,
        combine: impl Fn(Column, Column) -> Result<Column> + Send + Sync + 'static,
    ) -> Self {
        let (a, b) = (self.read.clone(), other.read.clone());
        Self { ty, read: Arc::new(move |rows| combine(a(rows)?, b(rows)?)), ..self.clone() }
    }

    /// The length of each axis. A single value has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// A single value counts as one row.
    pub(crate) fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The values in a row.
    pub(crate) fn width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// How many rows take about so many bytes. At least one.
    pub(crate) fn rows_in(&self, bytes: usize) -> usize {
        (bytes / width(self.ty.stored_kind()).saturating_mul(self.width()).max(1)).max(1)
    }

    /// About how much one of its [steps](Series::steps) takes.
    pub(crate) fn step_bytes(&self) -> usize {
        self.step.min(self.rows()).saturating_mul(self.width() * width(self.ty.stored_kind()))
    }

    /// Reads the categories, if it is categorical.
    pub fn categories(&self) -> Result<Option<&Categories>> {
        self.categories.as_ref().map(Memo::get).transpose()
    }

    /// Reads all the values, in row-major order. Categories come as `i32` codes.
    pub fn read(&self, job: &Job) -> Result<Column> {
        let parts = job.map("reading", self.rows() as u64, self.steps(1).map(Ok), |rows| {
            Ok((self.read_rows(rows.clone())?, rows.len() as u64))
        })?;
        if parts.is_empty() { self.read_all() } else { Column::concat(parts) }
    }

    /// Reads it on this thread, for where it is known to be small.
    pub(crate) fn read_all(&self) -> Result<Column> {
        self.read_rows(0..self.rows())
    }

    pub(crate) fn read_rows(&self, rows: Range<usize>) -> Result<Column> {
        self.read_picks(&Picks::Range(rows))
    }

    pub(crate) fn read_picks(&self, rows: &Picks) -> Result<Column> {
        match rows.len() * self.width() {
            0 => Column::blank(self.ty.stored_kind(), self.ty.nullable, 0),
            _ => (self.read)(rows),
        }
    }

    /// The stretches to read it by, each but the last a multiple of `unit` rows.
    pub(crate) fn steps(&self, unit: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        steps(0..self.rows(), self.step.next_multiple_of(unit))
    }

    /// The values of a list as text. A missing one is empty.
    pub fn names(&self) -> Names {
        let values = self.decoded();
        Names::new(self.rows(), move |visit| {
            values.steps(1).try_for_each(|rows| {
                let column = values.read_rows(rows)?;
                (0..column.len()).try_for_each(|i| visit(&column.label(i)))
            })
        })
    }

    /// Its different values as text, up to `most` of them, in the order that they appear.
    pub(crate) fn distinct(&self, most: usize) -> Result<Vec<String>> {
        let mut found = indexmap::IndexSet::<String>::new();
        self.names().for_each(|name| {
            if found.len() < most && !found.contains(name) {
                found.insert(name.into());
            }
            Ok(())
        })?;
        Ok(found.into_iter().collect())
    }

    /// A copy in memory.
    pub(crate) fn load(&self) -> Result<Self> {
        let values = Self::holding(self.read_all()?, self.shape.clone());
        let values = if self.ty.uses_na { values.using_na() } else { values };
        self.categories()?
            .map_or(Ok(values.clone()), |categories| values.with_categories(categories.clone()))
    }

    /// Whether the two have one shape, one type, and the same values.
    pub(crate) fn equals(&self, other: &Self) -> Result<bool> {
        if (&self.shape, &self.ty, self.categories()?)
            != (&other.shape, &other.ty, other.categories()?)
        {
            return Ok(false);
        }
        for rows in self.steps(1) {
            if self.read_rows(rows.clone())? != other.read_rows(rows)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl From<Column> for Series {
    fn from(column: Column) -> Self {
        let shape = vec![column.len()];
        Self::holding(column, shape)
    }
}

/// Its type, and its shape unless it is a list.
impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.ty.fmt(f)?;
        let lens: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        if lens.len() > 1 { write!(f, ", {}", lens.join(" x ")) } else { Ok(()) }
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Series")
            .field("shape", &self.shape)
            .field("ty", &self.ty)
            .finish_non_exhaustive()
    }
}
