//! Python's objects as the library's values, and back.

use bpmat::{Buffer, Compressed, DType, Selection, Value};
use bytemuck::cast_vec;
use numpy::{Element, IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PySlice;

use crate::error::parse;

/// A slice, an int64 array of positions, a uint8 array as a mask, or a list of names.
pub fn selection(index: &Bound<PyAny>) -> PyResult<Selection> {
    let py = index.py();
    Ok(if index.is_instance_of::<PySlice>() {
        let bound = |name| index.getattr(name)?.extract::<Option<i64>>();
        let (start, stop) = (bound(intern!(py, "start"))?, bound(intern!(py, "stop"))?);
        Selection::Slice { start, stop, step: bound(intern!(py, "step"))?.unwrap_or(1) }
    } else if let Ok(positions) = index.cast::<PyArray1<i64>>() {
        Selection::Positions(positions.to_vec()?)
    } else if let Ok(mask) = index.cast::<PyArray1<u8>>() {
        Selection::Mask(mask.readonly().as_slice()?.iter().map(|&byte| byte != 0).collect())
    } else {
        Selection::Names(index.extract()?)
    })
}

/// Borrows a flat, contiguous NumPy array in the machine's byte order.
pub fn buffer(array: &Bound<PyAny>) -> PyResult<Buffer> {
    let dtype = parse(&array.getattr("dtype")?.getattr("name")?.extract::<String>()?)?;
    let bytes = PyBuffer::get(&array.call_method1("view", ("uint8",))?)?;
    match bytes.is_c_contiguous() {
        true => Ok(Buffer::from_owner(dtype, Borrowed(bytes))),
        false => Err(PyValueError::new_err("the array is not contiguous")),
    }
}

struct Borrowed(PyBuffer<u8>);

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and stays where it is while it is held. The library
            // copies from it before it checks anything, so not even a racing writer can mislead it.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }
}

/// SciPy's `data`, `indices` and `indptr`, and its shape.
pub type Arrays<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>, (usize, usize));

/// Hands the arrays to NumPy. SciPy wants one signed type for both kinds of index, so only a matrix
/// that outgrows 32 bits is copied.
pub fn arrays<T: Value>(py: Python, matrix: Compressed<T>) -> PyResult<Arrays> {
    let Compressed { shape: [rows, cols], offsets, indices, values, .. } = matrix;
    let (indices, offsets) = if rows.max(cols).max(values.len()) <= i32::MAX as usize {
        let offsets = offsets.iter().map(|&offset| offset as i32).collect();
        (array(py, cast_vec::<_, i32>(indices))?, array::<i32>(py, offsets)?)
    } else {
        (
            array(py, indices)?.call_method1("astype", ("int64",))?,
            array(py, cast_vec::<_, i64>(offsets))?,
        )
    };
    Ok((array(py, values)?, indices, offsets, (rows, cols)))
}

/// Hands values to NumPy without a copy.
pub fn array<T: Value>(py: Python, values: Vec<T>) -> PyResult<Bound<PyAny>> {
    fn own<T: Value, U: Value + Element>(py: Python, values: Vec<T>) -> Bound<PyAny> {
        cast_vec::<T, U>(values).into_pyarray(py).into_any()
    }
    let bits = match (T::DTYPE, size_of::<T>()) {
        // The commonest are spared a call into Python.
        (DType::I32, _) => return Ok(own::<T, i32>(py, values)),
        (DType::U32, _) => return Ok(own::<T, u32>(py, values)),
        (DType::F32, _) => return Ok(own::<T, f32>(py, values)),
        (_, 1) => own::<T, u8>(py, values),
        (_, 2) => own::<T, u16>(py, values),
        _ => own::<T, u64>(py, values),
    };
    bits.call_method1(intern!(py, "view"), (T::DTYPE.name(),))
}
