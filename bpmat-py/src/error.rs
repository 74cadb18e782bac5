//! The library's errors as Python's.

use std::cell::Cell;

use bpmat::Error;
use pyo3::exceptions::*;
use pyo3::prelude::*;

pyo3::create_exception!(bpmat, FormatError, PyValueError, "A file is unreadable or damaged.");

pyo3::create_exception!(
    bpmat,
    ConflictError,
    PyRuntimeError,
    "Another writer has made a change impossible."
);

thread_local! {
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// For a callback that has raised. It stops the library, and is raised again once that returns.
pub fn interrupted_by(raised: PyErr) -> Error {
    RAISED.set(Some(raised));
    Error::Interrupted
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        // Given a number, `OSError` picks its subclass, such as `FileNotFoundError`.
        Error::Io { path, cause } => match cause.raw_os_error() {
            Some(number) => {
                let text = cause.to_string().replace(&format!(" (os error {number})"), "");
                PyOSError::new_err((number, text, path.into_os_string()))
            }
            None => std::io::Error::new(cause.kind(), message).into(),
        },
        Error::Format { .. } => FormatError::new_err(message),
        Error::Exists { .. } => PyFileExistsError::new_err(message),
        Error::Conflict { .. } => ConflictError::new_err(message),
        Error::OutsideDomain(_) | Error::OutOfRange { .. } | Error::MaskLength { .. } => {
            PyIndexError::new_err(message)
        }
        Error::Name(_) => PyKeyError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Interrupted => RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        _ => PyValueError::new_err(message),
    }
}

/// Calls the library without the GIL.
pub fn detached<T: Send>(
    py: Python,
    call: impl FnOnce() -> bpmat::Result<T> + Send,
) -> PyResult<T> {
    py.detach(call).map_err(to_python)
}

pub fn parse<T: std::str::FromStr<Err = Error>>(text: &str) -> PyResult<T> {
    text.parse().map_err(to_python)
}
