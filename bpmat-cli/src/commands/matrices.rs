//! The commands that write a bare matrix.

use std::path::Path;

use bpmat::bpcells::{Directory, WriteOptions};
use bpmat::formats::{self, Format, Input};
use bpmat::fragment::{Snapshot, Version};
use bpmat::{Axis, Job, Matrix, Result};

use crate::args::{InOut, Layout, Output, Selected, Source, Stack, Write};
use crate::info;

pub fn slice(paths: &InOut, selected: &Selected, output: Output, job: Job) -> Result<String> {
    let job = output.write.job(&paths.output, job)?;
    let input = paths.input.open(&job)?;
    let matrix = input.matrix();
    let [rows, cols] =
        selected.resolve([Axis::Row, Axis::Col].map(|axis| matrix.names(axis).cloned()))?;
    let write =
        if output.keeps_dtype { output.write.keeping_dtype_of(&input) } else { output.write };
    write.save(&output.layout.apply(&matrix.select(rows, cols)?), &paths.output, job)
}

pub fn transpose(paths: &InOut, write: Write, job: Job) -> Result<String> {
    let job = write.job(&paths.output, job)?;
    let input = paths.input.open(&job)?;
    let reordered = input.matrix().with_order(input.matrix().order().flipped());
    write.keeping_dtype_of(&input).save(&reordered, &paths.output, job)
}

pub fn stack(
    Stack { inputs, output, group, layout, write }: Stack,
    axis: Axis,
    job: Job,
) -> Result<String> {
    let job = write.job(&output, job)?;
    let open = |path| Ok(layout.apply(Input::open(path, group.name.as_deref(), &job)?.matrix()));
    let parts = inputs.iter().map(open).collect::<Result<Vec<_>>>()?;
    write.save(&Matrix::stack(&parts, axis)?, &output, job)
}

impl Source {
    pub fn open(&self, job: &Job) -> Result<Input> {
        Input::open(&self.path, self.group.name.as_deref(), job)
    }

    pub fn format(&self) -> Result<Format> {
        Format::detect(&self.path, self.group.name.as_deref())
    }

    /// The array or the dataset that it is, unless it is one matrix of that, or something else.
    pub fn whole_store(&self) -> Result<Option<Snapshot>> {
        match self.group.name {
            None => Snapshot::find(&self.path, &Version::Latest),
            Some(_) => Ok(None),
        }
    }
}

impl Layout {
    fn apply(&self, matrix: &Matrix) -> Matrix {
        matrix.with_order(self.order.unwrap_or(matrix.order()))
    }
}

impl Write {
    fn job(&self, output: &Path, job: Job) -> Result<Job> {
        let options = formats::WriteOptions { format: Some(Format::Bpcells), ..Default::default() };
        options.prepare(output, &self.resources.apply(job))
    }

    fn keeping_dtype_of(mut self, input: &Input) -> Self {
        if let Input::Directory(directory) = input {
            self.dtype.get_or_insert(directory.matrix().dtype());
        }
        self
    }

    fn save(self, matrix: &Matrix, output: &Path, job: Job) -> Result<String> {
        let options = WriteOptions { overwrite: self.overwrite, dtype: self.dtype };
        Ok(info::summarise(output, &Directory::write(matrix, output, options, &job)?))
    }
}
