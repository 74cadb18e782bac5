//! Indices, fields and options, in the forms that `bpmat.nd` gives them.

use bpmat::DType;
use bpmat::nd::{Index, Options};
use pyo3::exceptions::{PyIndexError, PyOverflowError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PySlice};

use crate::array::{CodecParts, codec};
use crate::error::parse;
use crate::location::Location;

pub type Key<'py> = Vec<Bound<'py, PyAny>>;
pub type Fields = Vec<(String, String)>;
/// The location, whether to overwrite, the codec and the tile.
pub type OptionParts = (Option<Location>, bool, CodecParts, Option<Vec<usize>>);

pub fn indices(key: Key) -> PyResult<Vec<Index>> {
    key.iter().map(index).collect()
}

fn index(given: &Bound<PyAny>) -> PyResult<Index> {
    if given.is_instance_of::<PySlice>() {
        let part = |name| match given.getattr(name)? {
            part if part.is_none() => Ok(None),
            part => clipped(&part).map(Some),
        };
        let step = part("step")?.unwrap_or(1);
        return Ok(Index::Slice { start: part("start")?, stop: part("stop")?, step });
    }
    match clipped(given) {
        _ if given.is_none() => Ok(Index::New),
        _ if given.is(given.py().Ellipsis()) => Ok(Index::Rest),
        Ok(position) if !given.is_instance_of::<PyBool>() => Ok(Index::At(position)),
        _ => Err(PyIndexError::new_err(format!(
            "an index must be integers, slices, None and ..., or else one condition, not {}",
            given.get_type().name()?
        ))),
    }
}

/// Any integer past 64 bits is as far out of range as the last within them.
fn clipped(integer: &Bound<PyAny>) -> PyResult<i64> {
    match integer.extract() {
        Err(error) if PyErr::is_instance_of::<PyOverflowError>(&error, integer.py()) => {
            Ok(if integer.gt(0)? { i64::MAX } else { -i64::MAX })
        }
        fitting => fitting,
    }
}

pub fn fields(fields: Fields) -> PyResult<Vec<(String, DType)>> {
    fields.into_iter().map(|(name, dtype)| Ok((name, parse(&dtype)?))).collect()
}

pub fn from_fields(fields: Vec<(String, DType)>) -> Fields {
    fields.into_iter().map(|(name, dtype)| (name, dtype.to_string())).collect()
}

pub fn options((location, overwrite, parts, tile): OptionParts) -> PyResult<Options> {
    Ok(Options {
        location: location.map(|location| location.0),
        overwrite,
        codec: codec(parts)?,
        tile,
    })
}
