//! The views that datasets and loaders are built from.

use std::sync::Arc;

use super::lazy::Lazy;
use super::{Axis, Matrix, Order, Placement, SharedSource, view};
use crate::{DType, Job, Result};

impl Matrix {
    /// A row-major matrix with no entries.
    pub(crate) fn blank(shape: [usize; 2], dtype: DType) -> Self {
        Self::new(Lazy::ready(view::blank(shape, dtype)), shape, Order::RowMajor, dtype)
    }

    /// A stored matrix that is not opened until some of it is read. It must be row-major, and of
    /// this shape.
    pub(crate) fn deferred(
        shape: [usize; 2],
        dtype: DType,
        is_remote: bool,
        open: impl Fn() -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        let open = move || open()?.cast(dtype).open_now();
        Self::new(
            Lazy::ready(view::deferred(shape, dtype, is_remote, open)),
            shape,
            Order::RowMajor,
            dtype,
        )
    }

    /// Hints that all of it will be read soon. Its source must have been built.
    pub(crate) fn will_read(&self) -> Result<()> {
        let source = self.open_now()?;
        source.will_read(&[0..source.info().major], None)
    }

    /// Only a change of order needs a job's resources, and a stored matrix has none.
    fn open_now(&self) -> Result<SharedSource> {
        self.source.get(&Job::new())
    }

    /// Its rows, or its columns, in their places among more, which are empty. Names are lost.
    pub(crate) fn spread(&self, axis: Axis, placement: &Placement) -> Self {
        let mut spread = Self { names: [None, None], ..self.clone() };
        if placement.margins() != Some([0, 0]) {
            let view =
                if axis == self.order.major() { view::spread_major } else { view::spread_minor };
            let placement = placement.clone();
            spread.shape[axis as usize] = placement.len;
            spread.source = self.source.map(move |inner, _| Ok(view(inner, &placement)));
        }
        spread
    }

    /// This row-major matrix, with a col-major copy of each stretch of its rows to read from.
    pub(crate) fn with_index(
        &self,
        slabs: impl Fn() -> Result<Vec<Self>> + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(move || slabs()?.iter().map(Self::open_now).collect());
        let source = self.source.map(move |inner, _| {
            let open = open.clone();
            Ok(view::indexed(inner, move || open()))
        });
        Self { source, ..self.clone() }
    }
}
