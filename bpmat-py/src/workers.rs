//! A Python function as `bpmat::analysis::Workers`.

use bpmat::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::interrupted_by;

/// It takes a question, and gives an iterator of the answers.
pub struct Workers(pub Py<PyAny>);

impl bpmat::analysis::Workers for Workers {
    fn ask(
        &self,
        question: &[u8],
        hear: &mut (dyn FnMut(&[u8]) -> Result<()> + Send),
    ) -> Result<()> {
        let asked = Python::attach(|py| -> PyResult<Result<(), Error>> {
            for answer in self.0.bind(py).call1((PyBytes::new(py, question),))?.try_iter()? {
                let answer = answer?.cast_into::<PyBytes>()?;
                let bytes = answer.as_bytes();
                if let Err(error) = py.detach(|| hear(bytes)) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        });
        asked.map_err(interrupted_by)?
    }
}
