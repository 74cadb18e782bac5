//! The commands that read whole datasets.

use std::path::Path;

use bpmat::dataset::{self, Dataset, JoinOptions, Sample, StoredDataset};
use bpmat::formats::{self, ReadOptions, SheetRow, WriteOptions, Written};
use bpmat::{Axis, Error, Job, Result};

use super::matrices;
use crate::args::{Format, InOut, Output, Parts, Samples, Selected};
use crate::{dataset_info, info};

pub fn convert(
    paths: InOut,
    selected: Selected,
    parts: &Parts,
    format: Format,
    output: Output,
    job: Job,
) -> Result<String> {
    // A bare matrix needs no annotations to be sound, nor to say where its cells are.
    let is_bare = parts.layer.is_none() && parts.cells.is_none() && selected.condition.is_none();
    if format == Format::Bpcells && is_bare && output.compression.is_none() {
        return matrices::slice(&paths, &selected, output, job);
    }
    let (options, job) = output.prepare(&paths.output, format, parts.cells, job)?;
    let reading =
        ReadOptions { cells: parts.cells, group: paths.input.group.name, as_stored: false };
    let mut data = formats::open(&paths.input.path, &reading, &job)?;
    if let Some(layer) = &parts.layer {
        data = data.using_layer(layer)?;
    }
    let [cells, genes] = selected.resolve([Some(data.obs_names()), Some(data.var_names())])?;
    data = data.select(cells, genes)?;
    if let Some(condition) = &selected.condition {
        data = data.select(data.cells_where(condition, &job)?, ..)?;
    }
    save(&data.without(&parts.exclude, true)?, &paths.output, &options, &job)
}

pub fn concat(
    samples: Samples,
    path: &Path,
    axis: Axis,
    output: Output,
    job: Job,
) -> Result<String> {
    let format = output.format(path)?.unwrap_or(Format::Bpmat);
    let (options, job) = output.prepare(path, format, samples.parts.cells, job)?;
    let data = dataset::concat(&samples.open(&job)?, axis, &samples.options(), &job)?;
    save(&data, path, &options, &job)
}

pub fn append(path: &Path, samples: Samples, job: &Job) -> Result<String> {
    let mut stored = StoredDataset::open(path)?;
    stored.append(&samples.open(&job.spilling_in(path))?, &samples.options(), job)?;
    Ok(dataset_info::summarise_stored(path, &stored))
}

fn save(data: &Dataset, path: &Path, options: &WriteOptions, job: &Job) -> Result<String> {
    Ok(match formats::write(data, path, options, job)? {
        Written::Bpmat(stored) => dataset_info::summarise_stored(path, &stored),
        Written::Bpcells(directory) => info::summarise(path, &directory),
        Written::Other { left_out } if left_out.is_empty() => dataset_info::summarise(path, data),
        Written::Other { left_out } => {
            format!("{}, without {}", dataset_info::summarise(path, data), left_out.join(", "))
        }
    })
}

impl Output {
    /// How to write `path`, and the job to read and write with.
    fn prepare(
        &self,
        path: &Path,
        format: Format,
        cells: Option<Axis>,
        job: Job,
    ) -> Result<(WriteOptions, Job)> {
        let options = WriteOptions {
            format: Some(format),
            overwrite: self.write.overwrite,
            lossy: self.lossy,
            compression: self.compression,
            zarr_version: self.zarr_version,
            cells,
            order: self.layout.order,
            dtype: self.write.dtype,
        };
        Ok((options, options.prepare(path, &self.write.resources.apply(job))?))
    }

    /// The format that was named, by a flag or by the suffix of `path`.
    pub fn format(&self, path: &Path) -> Result<Option<Format>> {
        self.format.map_or_else(|| Format::named_by(path), |format| Ok(Some(format)))
    }

    pub fn keeping_dtype(self) -> Self {
        Self { keeps_dtype: true, ..self }
    }
}

impl Samples {
    fn options(&self) -> JoinOptions {
        JoinOptions {
            join: self.join,
            on: self.on.clone(),
            label: self.label.clone(),
            unlabelled: false,
            index_unique: self.index_unique.clone(),
            force: self.force,
        }
    }

    fn open(&self, job: &Job) -> Result<Vec<Sample>> {
        let (keys, inputs) = (self.keys.len(), self.inputs.len());
        if keys != 0 && keys != inputs {
            return Err(Error::Invalid(format!("there are {keys} keys for {inputs} inputs")));
        }
        let listed = self.inputs.iter().enumerate().map(|(i, path)| SheetRow {
            path: path.clone(),
            key: self.keys.get(i).cloned(),
            ..SheetRow::default()
        });
        let rows = self.sheet.as_ref().map_or_else(|| Ok(listed.collect()), formats::read_sheet)?;
        let options =
            ReadOptions { cells: self.parts.cells, group: self.group.clone(), as_stored: false };
        let opened =
            formats::open_all(&Vec::from_iter(rows.iter().map(|row| &row.path)), &options, job)?;
        let sample = |(SheetRow { key, layer, columns, .. }, mut data): (_, Dataset)| {
            if let Some(layer) = layer.as_ref().or(self.parts.layer.as_ref()) {
                data = data.using_layer(layer)?;
            }
            Ok(Sample { data: data.without(&self.parts.exclude, false)?, key, columns })
        };
        rows.into_iter().zip(opened).map(sample).collect()
    }
}
