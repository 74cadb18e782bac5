//! A source's values in another type: exactly or not at all, unless it is asked to round.

use std::path::PathBuf;
use std::sync::Arc;

use crate::dtype::{self, with_dtype};
use crate::matrix::batch::Slots;
use crate::matrix::source::{Info, Run, Source};
use crate::matrix::subset::Subset;
use crate::matrix::{Order, SharedSource};
use crate::runtime::Scratch;
use crate::{DType, Error, Result, Value};

/// `order` and `input` only serve to say where a value is that doesn't fit.
pub fn cast(
    inner: SharedSource,
    to: DType,
    rounds: bool,
    order: Order,
    input: Option<PathBuf>,
) -> SharedSource {
    Arc::new(Cast { inner, to, rounds, order, input })
}

struct Cast {
    inner: SharedSource,
    to: DType,
    rounds: bool,
    order: Order,
    input: Option<PathBuf>,
}

impl Cast {
    fn read_as<T: Value>(&self, runs: &[Run], mut out: Slots) -> Result<usize> {
        let mut scratch = Scratch::<T>::new(out.indices.len().min(self.capacity(runs)? as usize))?;
        let indices = &mut out.indices[..scratch.len()];
        let values = bytemuck::cast_slice_mut(&mut scratch);
        let len = self.inner.read(
            runs,
            Slots { lens: out.lens, indices, values, dtype: T::DTYPE, any_order: out.any_order },
        )?;
        let (from, to) = (&scratch[..len], out.entries(0, len)?.1);
        let converted = with_dtype!(self.to, U => {
            let to: &mut [U] = bytemuck::cast_slice_mut(to);
            match dtype::cast(from, to) {
                Err(_) if self.rounds => {
                    let overflows = |(from, to): (&T, &U)| {
                        to.to_wide().0.is_infinite() && from.to_wide().0.is_finite()
                    };
                    from.iter().zip(&*to).position(overflows).map_or(Ok(()), Err)
                }
                exact => exact,
            }
        });
        match converted {
            Ok(()) => Ok(len),
            Err(entry) => Err(self.inexact(runs, &out, entry, format!("{:?}", from[entry]))),
        }
    }

    fn inexact(&self, runs: &[Run], out: &Slots, entry: usize, value: String) -> Error {
        let mut end = 0;
        let holder = runs.iter().cloned().flatten().zip(&*out.lens).find(|&(_, &len)| {
            end += len as usize;
            end > entry
        });
        let major = holder.map_or(0, |(major, _)| major);
        let [row, col] = self.order.major_first([major, out.indices[entry] as usize]);
        let input = self.input.as_ref().map(|path| format!("{}: ", path.display()));
        let place = format!("{}row {row}, column {col}", input.unwrap_or_default());
        Error::Inexact { place, value, dtype: self.to }
    }
}

impl Source for Cast {
    fn info(&self) -> Info {
        Info { dtype: self.to, seeks: false, ..self.inner.info() }
    }

    fn capacity(&self, runs: &[Run]) -> Result<u64> {
        self.inner.capacity(runs)
    }

    fn will_read(&self, runs: &[Run], _: Option<&Subset>) -> Result<()> {
        self.inner.will_read(runs, None)
    }

    fn read(&self, runs: &[Run], out: Slots) -> Result<usize> {
        with_dtype!(self.inner.info().dtype, T => self.read_as::<T>(runs, out))
    }
}
