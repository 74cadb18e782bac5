//! The extension module. Each function converts, releases the GIL, calls the library and wraps.

mod array;
mod convert;
mod directory;
mod error;
mod job;
mod matrix;

use pyo3::prelude::*;

#[pymodule]
mod _bpmat {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        array::{Array, Batches},
        directory::Directory,
        error::{ConflictError, FormatError},
        job::Job,
        matrix::Matrix,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| bpmat_cli::run(args))
    }
}
