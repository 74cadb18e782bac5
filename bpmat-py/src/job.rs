//! Jobs that notice Ctrl-C and show their progress.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bpmat::Progress;
use bytesize::ByteSize;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::detached;

/// Taking the GIL can mean waiting for another thread, so it is done only this often.
const POLL: Duration = Duration::from_millis(100);
/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_secs(1);

#[pyclass(frozen, module = "bpmat._bpmat")]
#[derive(Clone)]
pub struct Job(pub bpmat::Job);

#[derive(FromPyObject)]
enum Size {
    Bytes(u64),
    Text(String),
}

#[pymethods]
impl Job {
    #[new]
    #[pyo3(signature = (threads=0, memory=None, tmp_dir=None))]
    fn new(threads: i64, memory: Option<Size>, tmp_dir: Option<PathBuf>) -> PyResult<Self> {
        let negative = |_| PyValueError::new_err(format!("threads cannot be {threads}"));
        let mut job = bpmat::Job::new().with_threads(threads.try_into().map_err(negative)?);
        job = match memory {
            None => job,
            Some(Size::Bytes(bytes)) => job.with_memory(bytes),
            Some(Size::Text(text)) => {
                job.with_memory(text.parse::<ByteSize>().map_err(PyValueError::new_err)?.as_u64())
            }
        };
        Ok(Self(tmp_dir.into_iter().fold(job, bpmat::Job::with_tmp_dir)))
    }

    #[getter]
    fn threads(&self) -> usize {
        self.0.threads()
    }
}

impl Job {
    /// Runs `work` without the GIL. If a signal handler raises meanwhile, it stops and so does
    /// this.
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&bpmat::Job) -> bpmat::Result<T> + Send,
    ) -> PyResult<T> {
        let now = Instant::now();
        let watch =
            Arc::new(Mutex::new(Watch { started: now, polled: now, bar: None, raised: None }));
        let shared = watch.clone();
        let job = self.0.clone().with_monitor(move |progress| {
            shared.lock().unwrap_or_else(PoisonError::into_inner).poll(progress)
        });
        let result = detached(py, || work(&job));

        let mut watch = watch.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bar) = watch.bar.take() {
            bar.call_method0(py, "close")?;
        }
        watch.raised.take().map_or(result, Err)
    }
}

struct Watch {
    started: Instant,
    polled: Instant,
    bar: Option<Py<PyAny>>,
    raised: Option<PyErr>,
}

impl Watch {
    fn poll(&mut self, progress: Progress) -> ControlFlow<()> {
        // The end of a stage may be the last chance to stop.
        if self.polled.elapsed() >= POLL || progress.done == progress.total {
            self.raised = Python::attach(|py| self.update(py, progress)).err();
            self.polled = Instant::now();
        }
        if self.raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn update(&mut self, py: Python, Progress { stage, done, total }: Progress) -> PyResult<()> {
        py.check_signals()?;
        if self.bar.is_none() && self.started.elapsed() >= PATIENCE {
            self.bar = Some(py.import("bpmat._progress")?.call_method0("Bar")?.unbind());
        }
        if let Some(bar) = &self.bar {
            bar.call_method1(py, "show", (stage, done, total))?;
        }
        Ok(())
    }
}
