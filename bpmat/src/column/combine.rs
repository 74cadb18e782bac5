//! Making columns out of others.

use std::ops::Range;

use super::{Column, Kind, width};
use crate::dtype::with_dtype;
use crate::{Result, Value};

impl Column {
    /// Text.
    pub fn from_strings(strings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        struct Bytes<S>(S);
        impl<S: AsRef<str>> AsRef<[u8]> for Bytes<S> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref().as_bytes()
            }
        }
        Self { kind: Kind::Text, ..Self::from_byte_strings(strings.into_iter().map(Bytes)) }
    }

    /// Numbers as text.
    pub(crate) fn positions(range: Range<usize>) -> Self {
        Self::from_strings(range.map(|position| position.to_string()))
    }

    /// The reverse of [`Column::value_bytes`].
    pub(crate) fn from_value_bytes<'a>(
        kind: &Kind,
        values: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Result<Self> {
        let Some(dtype) = kind.dtype() else {
            return Ok(Self { kind: kind.clone(), ..Self::from_byte_strings(values) });
        };
        let mut column = Self::unset(kind, false, values.len())?;
        column
            .parts_mut()
            .0
            .chunks_mut(dtype.size())
            .zip(values)
            .for_each(|(to, value)| to.copy_from_slice(value));
        Ok(column)
    }

    /// Stand-ins for `len` values: missing if `nullable`, and else NaN, zero or empty.
    pub(crate) fn blank(kind: &Kind, nullable: bool, len: usize) -> Result<Self> {
        let mut blank = Self::unset(kind, nullable, len)?;
        let (values, validity) = blank.parts_mut();
        validity.into_iter().for_each(|flags| flags.fill(0));
        match kind.dtype().filter(|dtype| dtype.is_float()) {
            Some(dtype) => with_dtype!(dtype, T => {
                bytemuck::cast_slice_mut(values).fill(T::from_wide(f64::NAN).0);
            }),
            None => values.fill(0),
        }
        Ok(blank)
    }

    /// Some stretches of columns, one after another. There must be one, and all of one type.
    pub(crate) fn join<'a>(
        parts: impl Iterator<Item = (&'a Self, Range<usize>)> + Clone,
    ) -> Result<Self> {
        let Some((first, _)) = parts.clone().next() else { unreachable!("there is a part") };
        let (size, len) = (width(&first.kind), parts.clone().map(|(_, range)| range.len()).sum());
        let mut joined = Self::unset(&first.kind, first.validity.is_some(), len)?;
        let (mut heap, mut at) = (Vec::new(), 0);
        for (part, range) in parts {
            let (values, validity) = joined.parts_mut();
            let values = &mut values[at * size..][..range.len() * size];
            if part.kind.dtype().is_some() {
                values.copy_from_slice(&part.bytes()[range.start * size..range.end * size]);
            } else {
                for (view, i) in bytemuck::cast_slice_mut(values).iter_mut().zip(range.clone()) {
                    *view = [heap.len() as u64, part.string(i).len() as u64];
                    heap.extend_from_slice(part.string(i));
                }
            }
            if let (Some(to), Some(from)) = (validity, &part.validity) {
                to[at..][..range.len()].copy_from_slice(&from[range.clone()]);
            }
            at += range.len();
        }
        Ok(Self { heap: heap.into(), ..joined })
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Result<Self> {
        Self::join([(self, range)].into_iter())
    }

    /// `parts` one after another. There must be one, and all of one type.
    pub(crate) fn concat(mut parts: Vec<Self>) -> Result<Self> {
        match parts.len() {
            1 => Ok(parts.remove(0)),
            _ => Self::join(parts.iter().map(|part| (part, 0..part.len))),
        }
    }

    /// The rows at `positions`, each of `width` values.
    pub(crate) fn gather_rows(&self, positions: &[u32], width: usize) -> Result<Self> {
        if width == 1 || positions.is_empty() {
            return self.gather(positions);
        }
        Self::join(
            positions.iter().map(|&row| (self, row as usize * width..(row as usize + 1) * width)),
        )
    }

    /// This column with other flags, or none.
    pub(crate) fn flagged(self, validity: Option<Vec<u8>>) -> Self {
        Self { validity, ..self }
    }

    /// This column with [stand-ins](Column::blank) for its missing values.
    pub(crate) fn without_flags(self) -> Result<Self> {
        let place = |i| if self.is_blank(i) { self.len as u32 } else { i as u32 };
        let places: Vec<_> = (0..self.len).map(place).collect();
        let blank = Self::blank(&self.kind, false, 1)?;
        Self::concat(vec![self.flagged(None), blank])?.gather(&places)
    }

    /// The bytes of a number or a string.
    pub(crate) fn value_bytes(&self, i: usize) -> &[u8] {
        match self.kind.dtype() {
            Some(dtype) => &self.bytes()[i * dtype.size()..][..dtype.size()],
            None => self.string(i),
        }
    }

    /// Whether a value is missing or NaN.
    pub(crate) fn is_blank(&self, i: usize) -> bool {
        let is_nan = |dtype| with_dtype!(dtype, T => self.typed::<T>()[i].to_wide().0.is_nan());
        self.validity.as_ref().is_some_and(|flags| flags[i] == 0)
            || self.kind.dtype().is_some_and(is_nan)
    }

    /// A value as a name. A missing one is empty.
    pub(crate) fn label(&self, i: usize) -> std::borrow::Cow<'_, str> {
        match self.kind.dtype() {
            _ if self.is_blank(i) => "".into(),
            Some(_) => self.key(i).to_scalar(&self.kind).to_string().into(),
            None => String::from_utf8_lossy(self.string(i)),
        }
    }
}

/// Equal in type, in gaps, and in every bit of the other values.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |i| {
            self.value_bytes(i) == other.value_bytes(i) || self.is_blank(i) && other.is_blank(i)
        };
        let is_copy = || self.bytes() == other.bytes() && self.heap[..] == other.heap[..];
        (&self.kind, self.len, &self.validity) == (&other.kind, other.len, &other.validity)
            && (is_copy() || (0..self.len).all(is_same))
    }
}
