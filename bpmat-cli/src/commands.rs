//! Each command, as calls of the library.

mod analysis;
mod datasets;
mod matrices;
mod stores;

use bpmat::dataset::StoredDataset;
use bpmat::{Axis, Job, Result};
use bytesize::ByteSize;
use clap::CommandFactory;

use crate::args::{Cli, Command, Format, Resources, Selected};
use crate::{array_info, dataset_info, expression_info, info};

/// Returns what to print.
pub fn run(command: Command, job: Job) -> Result<String> {
    match command {
        Command::Convert { paths, parts, output } => {
            let format = output.format(&paths.output)?.unwrap_or(Format::Bpmat);
            datasets::convert(paths, Selected::default(), &parts, format, output, job)
        }
        Command::Slice { paths, selected, parts, output } => {
            let like_input = match paths.input.format() {
                Ok(Format::Bpcells | Format::H5ad) => Format::Bpcells,
                _ => Format::Bpmat,
            };
            let format = output.format(&paths.output)?.unwrap_or(like_input);
            datasets::convert(paths, selected, &parts, format, output.keeping_dtype(), job)
        }
        Command::Concat { samples, path, axis, output } => {
            datasets::concat(samples, &path, axis, output, job)
        }
        Command::Append { path, samples, resources } => {
            datasets::append(&path, samples, &resources.apply(job))
        }
        Command::Index { path, layer, resources } => {
            let mut stored = StoredDataset::open(&path)?;
            stored.build_gene_index(layer.as_deref(), &resources.apply(job))?;
            Ok(dataset_info::summarise_stored(&path, &stored))
        }
        Command::Stats(args) => analysis::stats(args, job),
        Command::Pca(args) => analysis::pca(args, job),
        Command::Hstack(inputs) => matrices::stack(inputs, Axis::Col, job),
        Command::Vstack(inputs) => matrices::stack(inputs, Axis::Row, job),
        Command::Transpose { paths, write } => matrices::transpose(&paths, write, job),
        Command::Info { input, json } => {
            match input.whole_store()?.map(stores::open).transpose()? {
                Some(stores::Store::Array(array)) => Ok(array_info::describe(&array, json)),
                Some(stores::Store::Dataset(stored)) => {
                    dataset_info::describe(&input.path, &stored, json, &job)
                }
                Some(stores::Store::Expression(expr)) => expression_info::describe(&expr, json),
                None => info::describe(&input, json, &job),
            }
        }
        Command::Verify(input) => {
            let found = match input.whole_store()? {
                Some(store) => ByteSize(store.verify(&job)?).display().si().to_string(),
                None => format!("{} entries", input.open(&job)?.matrix().verify(&job)?),
            };
            Ok(format!("{}: ok, {found}", input.path.display()))
        }
        Command::History { path, json } => stores::history(&path, json),
        Command::Tag { path, name, delete } => stores::tag(&path, &name, delete),
        Command::Consolidate { path, resources } => {
            stores::consolidate(&path, &resources.apply(job))
        }
        Command::Vacuum { path, older_than } => {
            stores::vacuum(&path, older_than.map(Into::into), &job)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bpmat", &mut script);
            Ok(String::from_utf8_lossy(&script).into())
        }
    }
}

impl Resources {
    fn apply(&self, mut job: Job) -> Job {
        if let Some(memory) = self.memory {
            job = job.with_memory(memory.as_u64());
        }
        self.tmp_dir.iter().fold(job, Job::with_tmp_dir)
    }
}
