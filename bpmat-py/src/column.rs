//! Columns of numbers or strings, to and from Python.

use bpmat::{Column, Kind};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::convert::buffer;
use crate::error::to_python;

/// A flat array of numbers or a list of strings, and perhaps which of them are there.
pub type ColumnParts<'py> = (Bound<'py, PyAny>, Option<PyReadonlyArray1<'py, bool>>);

pub fn column((values, validity): ColumnParts) -> PyResult<Column> {
    let column = match values.cast::<PyList>() {
        Ok(list) => {
            let items: Vec<_> = list.iter().collect();
            let strings =
                items.iter().map(|item| match (item.cast::<PyString>(), item.cast::<PyBytes>()) {
                    (Ok(text), _) => Ok(text.to_str()?.as_bytes()),
                    (_, Ok(bytes)) => Ok(bytes.as_bytes()),
                    _ => Err(PyValueError::new_err(format!(
                        "expected a string or bytes, not {item:?}"
                    ))),
                });
            Column::from_byte_strings(strings.collect::<PyResult<Vec<_>>>()?)
        }
        Err(_) => buffer(&values)?.into(),
    };
    match validity {
        Some(validity) => column.with_validity(validity.as_slice()?).map_err(to_python),
        None => Ok(column),
    }
}

/// Words that start with the numbers, or an array of strings, and perhaps which of them are there.
pub type Values<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyArray1<u8>>>);

pub fn values(py: Python, column: Column) -> PyResult<Values> {
    let validity = column.validity().map(|flags| PyArray1::from_slice(py, flags));
    let object = |string| match column.kind() {
        Kind::Text => PyString::from_bytes(py, string).map(|text| text.into_any().unbind()),
        _ => Ok(PyBytes::new(py, string).into_any().unbind()),
    };
    let objects = column.strings().map(|strings| strings.map(object).collect::<PyResult<Vec<_>>>());
    Ok(match objects.transpose()? {
        Some(objects) => (objects.into_pyarray(py).into_any(), validity),
        None => (column.into_words().into_pyarray(py).into_any(), validity),
    })
}
