//! The extension module. Each function converts, releases the GIL, calls the library and wraps.

mod analysis;
mod array;
mod assembly;
mod column;
mod convert;
mod dataset;
mod destination;
mod directory;
mod error;
mod job;
mod loader;
mod location;
mod matrix;
mod nd;
mod part;
mod snapshot;
mod workers;

use pyo3::prelude::*;

#[pymodule]
mod _bpmat {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        analysis::{Lazy, Pca},
        array::{Array, Batches},
        assembly::{ArrayAssembly, DatasetAssembly},
        dataset::{Dataset, Stored},
        destination::Destination,
        directory::Directory,
        error::{ConflictError, FormatError},
        job::Job,
        loader::{Loader, Stream},
        location::Location,
        matrix::Matrix,
        nd::{Expr, NdArray},
        part::Part,
        snapshot::Snapshot,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| bpmat_cli::run(args))
    }
}
