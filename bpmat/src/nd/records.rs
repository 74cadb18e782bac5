//! Fields side by side, as NumPy's structured arrays have them.

use crate::array::Cells;
use crate::dtype::with_dtype;
use crate::runtime::arbitrary;
use crate::{DType, Job, Result};

/// Records for a task.
const GRAIN: usize = 1 << 17;
/// Records that stay in the first cache while each of their fields is set.
const BLOCK: usize = 512;

/// Words that start with a record for each cell: its numbers one after another, with no padding.
pub fn into_records(mut cells: Cells, job: &Job) -> Result<Vec<u64>> {
    if cells.columns.len() == 1 {
        return Ok(cells.columns.remove(0).1.into_words());
    }
    let numbers =
        cells.columns.iter().filter_map(|(_, column)| Some((column, column.kind().dtype()?)));
    let fields: Vec<(_, DType)> = numbers.collect();
    let (len, size): (usize, usize) =
        (cells.shape.iter().product(), fields.iter().map(|(_, dtype)| dtype.size()).sum());
    let mut words = arbitrary::<u64>(len.saturating_mul(size).div_ceil(8))?;
    let tasks = bytemuck::cast_slice_mut(&mut words)[..len * size].chunks_mut(GRAIN * size.max(1));
    job.run("making records", len as u64, tasks.map(Ok), |task, records: &mut [u8]| {
        for (start, block) in (task * GRAIN..).step_by(BLOCK).zip(records.chunks_mut(BLOCK * size))
        {
            let (rows, mut offset) = (start..start + block.len() / size, 0);
            for (column, dtype) in &fields {
                let (values, out) = (column.bytes_of(rows.clone()), &mut block[offset..]);
                with_dtype!(dtype, T => spread::<{ size_of::<T>() }>(values, size, out));
                offset += dtype.size();
            }
        }
        Ok((records.len() / size) as u64)
    })?;
    Ok(words)
}

fn spread<const SIZE: usize>(values: &[u8], step: usize, out: &mut [u8]) {
    for (i, value) in values.as_chunks::<SIZE>().0.iter().enumerate() {
        out[i * step..][..SIZE].copy_from_slice(value);
    }
}
