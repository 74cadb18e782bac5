//! Lists of numbers or strings in memory: an array's fields, or a dataset's annotations.

pub(crate) mod block;
mod combine;
pub(crate) mod kind;
mod range;

use std::ops::Range;
use std::sync::Arc;

use kind::{Interval, Key, float_at, ordinal};
pub use kind::{Kind, Scalar};

use crate::dtype::{self, with_dtype};
use crate::runtime::arbitrary;
use crate::{Buffer, DType, Error, Result, Value};

/// The size of a string's place in the heap: its start and its length.
const VIEW: usize = 16;

/// A flat list of values of one [`Kind`], some perhaps missing.
#[derive(Clone)]
pub struct Column {
    pub(crate) kind: Kind,
    pub(crate) len: usize,
    /// Numbers, or views of `heap`. Either way all are the same size, and so are moved alike.
    values: Values,
    pub(crate) heap: Arc<Vec<u8>>,
    /// 0 where a value is missing.
    pub(crate) validity: Option<Vec<u8>>,
}

#[derive(Clone)]
enum Values {
    /// In words, to be aligned for any type.
    Owned(Vec<u64>),
    Borrowed(Arc<Buffer>),
}

pub(crate) fn width(kind: &Kind) -> usize {
    kind.dtype().map_or(VIEW, DType::size)
}

impl Column {
    /// Room for `len` values, which the caller must set.
    pub(crate) fn unset(kind: &Kind, nullable: bool, len: usize) -> Result<Self> {
        let values = Values::Owned(arbitrary(len.saturating_mul(width(kind)).div_ceil(8))?);
        let validity = nullable.then(|| arbitrary(len)).transpose()?;
        Ok(Self { kind: kind.clone(), len, values, heap: Arc::default(), validity })
    }

    /// The bits of numbers that take a word each.
    pub(crate) fn from_words(dtype: DType, words: Vec<u64>) -> Self {
        Self { kind: dtype.into(), ..words.into() }
    }

    pub(crate) fn from_keys(kind: &Kind, keys: impl ExactSizeIterator<Item = Key>) -> Result<Self> {
        let Some(dtype) = kind.dtype() else {
            let strings = keys.map(|key| key.bytes().to_vec());
            return Ok(Self { kind: kind.clone(), ..Self::from_byte_strings(strings) });
        };
        let mut column = Self::unset(kind, false, keys.len())?;
        for (value, key) in column.parts_mut().0.chunks_mut(dtype.size()).zip(keys) {
            let at = key.number();
            let bits = match dtype {
                DType::F16 => crate::f16::from_f64(float_at(at)).to_bits().into(),
                DType::F32 => (float_at(at) as f32).to_bits().into(),
                DType::F64 => float_at(at).to_bits(),
                _ => at ^ u64::from(dtype.is_signed()) << 63,
            };
            value.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        Ok(column)
    }

    /// Byte strings. A text attribute takes them too, if they are UTF-8.
    pub fn from_byte_strings(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let (mut heap, mut views) = (Vec::new(), Vec::new());
        for string in strings {
            views.extend([heap.len() as u64, string.as_ref().len() as u64]);
            heap.extend_from_slice(string.as_ref());
        }
        Self {
            kind: Kind::Bytes,
            len: views.len() / 2,
            values: Values::Owned(views),
            heap: heap.into(),
            validity: None,
        }
    }

    /// This column with the values missing where `is_valid` is false.
    pub fn with_validity(self, is_valid: &[bool]) -> Result<Self> {
        match is_valid.len() == self.len {
            true => {
                Ok(Self { validity: Some(is_valid.iter().map(|&v| v.into()).collect()), ..self })
            }
            false => {
                Err(Error::Invalid(format!("{} flags for {} values", is_valid.len(), self.len)))
            }
        }
    }

    /// The type of the values.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// For a nullable attribute, a byte for each value, which is 0 where it is missing.
    pub fn validity(&self) -> Option<&[u8]> {
        self.validity.as_deref()
    }

    /// The values, if they are stored as `T`.
    pub fn as_slice<T: Value>(&self) -> Option<&[T]> {
        (self.kind.dtype() == Some(T::DTYPE)).then(|| self.typed())
    }

    /// The values, if they are strings.
    pub fn strings(&self) -> Option<impl ExactSizeIterator<Item = &[u8]>> {
        self.kind.dtype().is_none().then(|| (0..self.len).map(|i| self.string(i)))
    }

    /// Words that start with the bytes of the numbers. Those of a result are not copied.
    pub fn into_words(self) -> Vec<u64> {
        match self.values {
            Values::Owned(words) => words,
            Values::Borrowed(buffer) => bytemuck::pod_collect_to_vec(buffer.bytes()),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        let all = match &self.values {
            Values::Owned(words) => bytemuck::cast_slice(words),
            Values::Borrowed(buffer) => buffer.bytes(),
        };
        &all[..self.len * width(&self.kind)]
    }

    /// The type of a column that is known to hold numbers.
    pub(crate) fn dtype(&self) -> DType {
        self.kind.dtype().unwrap_or(DType::U8)
    }

    /// Numbers, each as the nearest `f64`. Strings give none.
    pub fn to_f64(&self) -> Vec<f64> {
        let Some(dtype) = self.kind.dtype() else { return Vec::new() };
        with_dtype!(dtype, T => self.typed::<T>().iter().map(|value| value.to_wide().0).collect())
    }

    /// Those of some numbers.
    pub(crate) fn bytes_of(&self, range: Range<usize>) -> &[u8] {
        &self.bytes()[range.start * width(&self.kind)..range.end * width(&self.kind)]
    }

    pub(crate) fn decoded_bytes(&self) -> u64 {
        (self.bytes().len() + self.strings().into_iter().flatten().map(<[u8]>::len).sum::<usize>())
            as u64
    }

    pub(crate) fn typed<T: bytemuck::Pod>(&self) -> &[T] {
        if self.len == 0 { &[] } else { bytemuck::cast_slice(self.bytes()) }
    }

    /// The values and the validity of a column that was made here.
    pub(crate) fn parts_mut(&mut self) -> (&mut [u8], Option<&mut [u8]>) {
        let Values::Owned(words) = &mut self.values else {
            unreachable!("a borrowed column is never changed")
        };
        (
            &mut bytemuck::cast_slice_mut(words)[..self.len * width(&self.kind)],
            self.validity.as_deref_mut(),
        )
    }

    pub(crate) fn string(&self, i: usize) -> &[u8] {
        let [start, len] = self.typed::<[u64; 2]>()[i];
        &self.heap[start as usize..][..len as usize]
    }

    /// Moves the strings to the end of `heap`, which is to take the place of this column's.
    pub(crate) fn move_strings(&mut self, heap: &mut Vec<u8>) {
        if self.kind.dtype().is_none() {
            let old = std::mem::take(&mut self.heap);
            for [start, len] in bytemuck::cast_slice_mut::<u8, [u64; 2]>(self.parts_mut().0) {
                let string = &old[*start as usize..][..*len as usize];
                *start = heap.len() as u64;
                heap.extend_from_slice(string);
            }
        }
    }

    /// Has `visit` see the ordinal of each of some numbers.
    #[inline(always)]
    pub(crate) fn for_each_ordinal(&self, range: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        with_dtype!(self.kind.dtype().unwrap_or(DType::U64), T => {
            let values = self.typed::<T>()[range].iter().enumerate();
            values.for_each(|(i, &value)| visit(i, ordinal(value)));
        });
    }

    pub(crate) fn key(&self, i: usize) -> Key {
        match self.kind.dtype() {
            Some(dtype) => Key::Ordinal(with_dtype!(dtype, T => ordinal(self.typed::<T>()[i]))),
            None => Key::Bytes(self.string(i).into()),
        }
    }

    /// The range of the values that are not NaN, missing ones included, and the number of NaNs.
    pub(crate) fn range(&self) -> (Option<Interval>, u64) {
        let Some(dtype) = self.kind.dtype() else {
            let strings = || (0..self.len).map(|i| self.string(i));
            let key = |string: Option<&[u8]>| string.map(|string| Key::Bytes(string.into()));
            return (key(strings().min()).zip(key(strings().max())), 0);
        };
        let (low, high, nans) = with_dtype!(dtype, T => range::of(self.typed::<T>()));
        ((low <= high).then_some((Key::Ordinal(low), Key::Ordinal(high))), nans)
    }

    /// The values at `positions`. Strings stay in the same heap.
    pub(crate) fn gather(&self, positions: &[u32]) -> Result<Self> {
        fn gather<const SIZE: usize>(from: &[u8], positions: &[u32], to: &mut [u8]) {
            let from = from.as_chunks::<SIZE>().0;
            to.as_chunks_mut()
                .0
                .iter_mut()
                .zip(positions)
                .for_each(|(to, &i)| *to = from[i as usize]);
        }
        let mut picked = Self::unset(&self.kind, self.validity.is_some(), positions.len())?;
        let (values, validity) = picked.parts_mut();
        match self.kind.dtype() {
            Some(dtype) => with_dtype!(dtype, T => {
                gather::<{ size_of::<T>() }>(self.bytes(), positions, values)
            }),
            None => gather::<VIEW>(self.bytes(), positions, values),
        }
        self.validity.iter().zip(validity).for_each(|(from, to)| gather::<1>(from, positions, to));
        Ok(Self { heap: self.heap.clone(), ..picked })
    }

    /// This column as another type, exactly or not at all. Errors call it `name`.
    pub fn conform(mut self, name: &str, kind: &Kind, nullable: bool) -> Result<Self> {
        let invalid = |cause: &str| Err(Error::Invalid(format!("{name:?} {cause}")));
        match (nullable, &self.validity) {
            (false, Some(flags)) if flags.contains(&0) => {
                return invalid("is not nullable, but a value is missing");
            }
            (false, _) => self.validity = None,
            (true, None) => self.validity = Some(vec![1; self.len]),
            (true, Some(_)) => {}
        }
        match (self.kind.dtype(), kind.dtype()) {
            (None, None)
                if *kind == Kind::Text
                    && (0..self.len).any(|i| str::from_utf8(self.string(i)).is_err()) =>
            {
                invalid("holds text, but a value is not UTF-8")
            }
            _ if matches!(self.kind, Kind::Datetime(_)) && self.kind != *kind => {
                invalid(&format!("holds {kind}, not {}", self.kind))
            }
            (from, to) if from == to => Ok(Self { kind: kind.clone(), ..self }),
            (Some(from), Some(to)) => {
                let mut cast = Self::unset(kind, false, self.len)?;
                with_dtype!(from, T => {
                    let (from, out) = (self.typed::<T>(), cast.parts_mut().0);
                    with_dtype!(to, U => dtype::cast::<T, U>(from, bytemuck::cast_slice_mut(out)))
                        .map_err(|i| Error::Inexact {
                            place: format!("{name:?}, cell {i}"),
                            value: format!("{:?}", from[i]),
                            dtype: to,
                        })
                })?;
                Ok(Self { validity: self.validity, ..cast })
            }
            _ => invalid(&format!("holds {kind}, not {}", self.kind)),
        }
    }
}

impl From<Buffer> for Column {
    /// Borrows the numbers, unless they are not aligned.
    fn from(buffer: Buffer) -> Self {
        let (dtype, len) = (buffer.dtype(), buffer.len());
        let values = match buffer.bytes().as_ptr().addr().is_multiple_of(dtype.size()) {
            true => Values::Borrowed(buffer.into()),
            false => Values::Owned(bytemuck::pod_collect_to_vec(buffer.bytes())),
        };
        Self { kind: dtype.into(), len, values, heap: Arc::default(), validity: None }
    }
}

impl<T: Value> From<Vec<T>> for Column {
    fn from(values: Vec<T>) -> Self {
        Buffer::from(values).into()
    }
}

/// Takes the elements in row-major order.
impl<T: Value, D: ndarray::Dimension> From<ndarray::Array<T, D>> for Column {
    fn from(array: ndarray::Array<T, D>) -> Self {
        crate::matrix::into_row_major(array).into()
    }
}

impl std::fmt::Debug for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Column")
            .field("kind", &self.kind)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
