//! Each command, as calls of the library.

use std::path::Path;

use bpmat::array::Array;
use bpmat::bpcells::{Directory, WriteOptions};
use bpmat::formats::Input;
use bpmat::fragment::{DEFAULT_RETENTION, Vacuumed, is_store};
use bpmat::{Axis, Job, Matrix, Result};
use bytesize::ByteSize;
use clap::CommandFactory;

use crate::args::{Cli, Command, Format, Layout, Source, Stack, Write};
use crate::{array_info, info, selection};

/// Returns what to print.
pub fn run(command: Command, job: Job) -> Result<String> {
    match command {
        Command::Convert { paths, format: Format::Bpcells, layout, write } => {
            write.save(&layout.apply(paths.input.open()?.matrix()), &paths.output, job)
        }
        Command::Info { input, json } if is_store(&input.path) => {
            Ok(array_info::describe(&Array::open(input.path)?, json))
        }
        Command::Info { input, json } => info::describe(&input.path, &input.open()?, json),
        Command::Slice { paths, rows, cols, by, layout, write } => {
            let input = paths.input.open()?;
            let matrix = input.matrix();
            let rows = selection::resolve(rows, by, matrix, Axis::Row)?;
            let cols = selection::resolve(cols, by, matrix, Axis::Col)?;
            let slice = layout.apply(&matrix.select(rows, cols)?);
            write.keeping_dtype_of(&input).save(&slice, &paths.output, job)
        }
        Command::Hstack(inputs) => stack(inputs, Axis::Col, job),
        Command::Vstack(inputs) => stack(inputs, Axis::Row, job),
        Command::Transpose { paths, write } => {
            let input = paths.input.open()?;
            let reordered = input.matrix().with_order(input.matrix().order().flipped());
            write.keeping_dtype_of(&input).save(&reordered, &paths.output, job)
        }
        Command::Verify(input) if is_store(&input.path) => {
            let bytes = ByteSize(Array::open(&input.path)?.verify(&job)?).display().si();
            Ok(format!("{}: ok, {bytes}", input.path.display()))
        }
        Command::Verify(input) => {
            let entries = input.open()?.matrix().verify(&job)?;
            Ok(format!("{}: ok, {entries} entries", input.path.display()))
        }
        Command::History { path, json } => {
            Ok(array_info::history(&Array::open(path)?.history()?, json))
        }
        Command::Consolidate { path } => {
            let mut array = Array::open(&path)?;
            let before = array.fragments().len();
            array.consolidate(&job)?;
            let (after, version) = (array.fragments().len(), array.version());
            Ok(format!(
                "{}: fragments went from {before} to {after}, in version {version}",
                path.display()
            ))
        }
        Command::Vacuum { path, older_than } => {
            let Vacuumed { versions, files, bytes } = Array::open(&path)?
                .vacuum(older_than.map_or(DEFAULT_RETENTION, Into::into), &job)?;
            let bytes = ByteSize(bytes).display().si();
            Ok(format!(
                "{}: removed {versions} versions and {files} files, {bytes}",
                path.display()
            ))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bpmat", &mut script);
            Ok(String::from_utf8_lossy(&script).into())
        }
    }
}

fn stack(
    Stack { inputs, output, group, layout, write }: Stack,
    axis: Axis,
    job: Job,
) -> Result<String> {
    let open = |path| Ok(layout.apply(Input::open(path, group.name.as_deref())?.matrix()));
    let parts = inputs.iter().map(open).collect::<Result<Vec<_>>>()?;
    write.save(&Matrix::stack(&parts, axis)?, &output, job)
}

impl Source {
    fn open(&self) -> Result<Input> {
        Input::open(&self.path, self.group.name.as_deref())
    }
}

impl Layout {
    fn apply(&self, matrix: &Matrix) -> Matrix {
        matrix.with_order(self.order.unwrap_or(matrix.order()))
    }
}

impl Write {
    fn keeping_dtype_of(mut self, input: &Input) -> Self {
        if let Input::Directory(directory) = input {
            self.dtype.get_or_insert(directory.matrix().dtype());
        }
        self
    }

    fn save(self, matrix: &Matrix, output: &Path, mut job: Job) -> Result<String> {
        if let Some(memory) = self.memory {
            job = job.with_memory(memory.as_u64());
        }
        if let Some(dir) = self.tmp_dir {
            job = job.with_tmp_dir(dir);
        }
        let options = WriteOptions { overwrite: self.overwrite, dtype: self.dtype };
        Ok(info::summarise(output, &Directory::write(matrix, output, options, &job)?))
    }
}
