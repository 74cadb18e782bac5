//! The names of rows or columns. There may be hundreds of millions, so they are streamed.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use twox_hash::XxHash3_64;

use super::selection::Picks;
use crate::runtime::cached;
use crate::{Error, Result};

/// Called with each name in turn.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

type Scan = dyn Fn(Visit) -> Result<()> + Send + Sync;

/// The names along one axis. They are read when asked for, and cloning is cheap.
///
/// ```
/// let names: bpmat::Names = ["CD3E", "MS4A1"].into_iter().collect();
/// assert_eq!(names.to_vec()?, ["CD3E", "MS4A1"]);
/// # Ok::<(), bpmat::Error>(())
/// ```
#[derive(Clone)]
pub struct Names(Arc<Inner<Scan>>);

struct Inner<F: ?Sized> {
    len: usize,
    index: OnceLock<Index>,
    /// Second names, which are looked up where the first fail.
    aliases: Option<Names>,
    scan: F,
}

/// The position of each name, or `None` for one that is repeated.
type Index = HashMap<Box<str>, Option<u32>>;

/// Axes up to this long keep an index. Longer ones are scanned for each lookup.
const MAX_INDEXED: usize = 1 << 21;

impl Names {
    /// `scan` must visit exactly `len` names, or fail.
    pub(crate) fn new(
        len: usize,
        scan: impl Fn(Visit) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Inner { len, index: OnceLock::new(), aliases: None, scan }))
    }

    pub(crate) fn with_aliases(self, aliases: Option<Self>) -> Self {
        let Some(len) = aliases.as_ref().map(Self::len) else { return self };
        let scan = move |visit: Visit| (self.0.scan)(visit);
        Self(Arc::new(Inner { len, index: OnceLock::new(), aliases, scan }))
    }

    /// The number of names.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether the axis is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Visits the names in order, without holding them all.
    pub fn for_each(&self, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        (self.0.scan)(&mut visit)
    }

    /// Reads all the names.
    pub fn to_vec(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.enumerate(|_, name| names.push(name.into()))?;
        Ok(names)
    }

    /// Reads no more than the first `count` names.
    pub fn first(&self, count: usize) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let scan = self.for_each(|name| {
            if names.len() == count {
                return Err(Error::Interrupted);
            }
            names.push(name.into());
            Ok(())
        });
        match scan {
            Ok(()) | Err(Error::Interrupted) => Ok(names),
            Err(error) => Err(error),
        }
    }

    /// Lets two lists be compared without holding either.
    pub(crate) fn digest(&self) -> Result<u64> {
        let mut digest = 0;
        self.enumerate(|_, name| digest = XxHash3_64::oneshot_with_seed(digest, name.as_bytes()))?;
        Ok(digest)
    }

    pub(crate) fn equals(&self, other: &Self) -> Result<bool> {
        Ok(self.len() == other.len() && self.digest()? == other.digest()?)
    }

    fn enumerate(&self, mut visit: impl FnMut(usize, &str)) -> Result<()> {
        let mut position = 0;
        self.for_each(|name| {
            visit(position, name);
            position += 1;
            Ok(())
        })
    }

    /// The position of each of `wanted`.
    pub(super) fn positions(&self, wanted: &[String], axis: &str) -> Result<Vec<u32>> {
        let partial;
        let index = if self.len() <= MAX_INDEXED {
            cached(&self.0.index, || self.index(|_| true))?
        } else {
            let wanted: std::collections::HashSet<_> = wanted.iter().map(String::as_str).collect();
            partial = self.index(|name| wanted.contains(name))?;
            &partial
        };
        let position = |name: &String| match index.get(name.as_str()) {
            Some(&Some(position)) => Ok(position),
            Some(None) => {
                Err(Error::Name(format!("{name:?} is ambiguous: several {axis}s have that name")))
            }
            None => match &self.0.aliases {
                Some(aliases) if !name.is_empty() => {
                    Ok(aliases.positions(std::slice::from_ref(name), axis)?[0])
                }
                _ => Err(Error::Name(format!("no {axis} is named {name:?}"))),
            },
        };
        wanted.iter().map(position).collect()
    }

    fn index(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Index> {
        let mut index = Index::new();
        self.enumerate(|position, name| {
            if is_wanted(name) {
                let entry = index.entry(name.into());
                entry.and_modify(|seen| *seen = None).or_insert(Some(position as u32));
            }
        })?;
        Ok(index)
    }

    pub(crate) fn select(&self, picks: &Picks) -> Self {
        let all = self.clone();
        let picked = match picks.clone() {
            _ if picks.is_all_of(self.len()) => return all,
            Picks::Range(range) => Self::new(range.len(), move |visit| all.within(&range, visit)),
            Picks::List(list) => Self::new(list.len(), move |visit| all.gather(&list, visit)),
        };
        picked.with_aliases(self.0.aliases.as_ref().map(|aliases| aliases.select(picks)))
    }

    fn within(&self, range: &Range<usize>, visit: Visit) -> Result<()> {
        let mut position = 0;
        self.for_each(|name| {
            position += 1;
            if range.contains(&(position - 1)) { visit(name) } else { Ok(()) }
        })
    }

    fn gather(&self, positions: &[u32], visit: Visit) -> Result<()> {
        let mut order: Vec<u32> = (0..positions.len() as u32).collect();
        order.sort_unstable_by_key(|&i| positions[i as usize]);
        let mut pending = order.into_iter().peekable();
        let (mut text, mut places) = (String::new(), vec![0..0; positions.len()]);
        self.enumerate(|position, name| {
            while let Some(i) = pending.next_if(|&i| positions[i as usize] as usize == position) {
                places[i as usize] = text.len()..text.len() + name.len();
                text.push_str(name);
            }
        })?;
        places.into_iter().try_for_each(|place| visit(&text[place]))
    }

    /// `parts` one after another.
    pub(super) fn chain(parts: Vec<Self>) -> Self {
        let len = parts.iter().map(Self::len).sum();
        Self::new(len, move |visit| parts.iter().try_for_each(|part| part.for_each(&mut *visit)))
    }

    /// `len` empty names.
    pub(crate) fn blank(len: usize) -> Self {
        Self::new(len, move |visit| (0..len).try_for_each(|_| visit("")))
    }
}

impl<S: Into<String>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        Self::new(names.len(), move |visit| names.iter().try_for_each(|name| visit(name)))
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Names").field("len", &self.len()).finish_non_exhaustive()
    }
}
