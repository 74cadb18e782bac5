//! Describing a dataset, to people and as JSON.

use std::path::Path;

use bpmat::dataset::{Dataset, INDEX, Part, StoredDataset};
use bpmat::{Job, Result};
use bytesize::ByteSize;
use serde_json::{Map, Value, json};

use crate::info::{Lines, preview, size, table};

/// A join of many samples can have thousands of columns.
const MOST_SHOWN: usize = 40;

/// The bytes of the data, and of any gene index.
fn bytes(stored: &StoredDataset) -> [u64; 2] {
    let mut sums = [0; 2];
    stored.fragments().iter().for_each(|file| sums[usize::from(file.is_index)] += file.bytes);
    sums
}

fn nnz(stored: &StoredDataset, job: &Job) -> Result<Option<u64>> {
    stored.x().map(|x| x.nnz(job)).transpose()
}

pub fn summarise(path: &Path, data: &Dataset) -> String {
    let [cells, genes] = data.shape();
    format!("{}: {cells} cells x {genes} genes", path.display())
}

pub fn summarise_stored(path: &Path, stored: &StoredDataset) -> String {
    let size = ByteSize(bytes(stored).iter().sum()).display().si();
    format!("{}, {size}, version {}", summarise(path, stored), stored.version())
}

pub fn describe(path: &Path, stored: &StoredDataset, json: bool, job: &Job) -> Result<String> {
    let ([bytes, index_bytes], nnz) = (bytes(stored), nnz(stored, job)?);
    let (fragments, dtype) = (stored.fragments().len(), stored.x().map(|x| x.dtype().name()));
    if json {
        let description = json!({
            "path": path.to_string_lossy(),
            "format": "bpmat",
            "version": stored.version(),
            "shape": stored.shape(),
            "dtype": dtype,
            "nnz": nnz,
            "bytes": bytes,
            "bytes_per_nonzero": nnz.filter(|&nnz| nnz > 0).map(|nnz| bytes as f64 / nnz as f64),
            "fragments": fragments,
            "indexed": stored.indexed(),
            "index_bytes": index_bytes,
            "parts": parts_as_json(stored),
        });
        return Ok(format!("{description:#}"));
    }

    let ([cells, genes], indexed) = (stored.shape(), stored.indexed().join(", "));
    let index = format!("{indexed}, {}", ByteSize(index_bytes).display().si());
    let mut lines = vec![
        ("path", Some(path.display().to_string())),
        ("format", Some("bpmat".into())),
        ("version", Some(stored.version().to_string())),
        ("shape", Some(format!("{cells} cells x {genes} genes"))),
        ("dtype", dtype.map(String::from)),
        ("non-zeros", nnz.map(|nnz| nnz.to_string())),
        ("size", Some(size(bytes, nnz.unwrap_or(0)))),
        ("fragments", Some(fragments.to_string())),
        ("gene index", (!indexed.is_empty()).then_some(index)),
        ("cells", Some(preview(Some(&stored.obs_names()))?)),
        ("genes", Some(preview(Some(&stored.var_names()))?)),
    ];
    lines.extend(parts(stored));
    Ok(table(lines))
}

fn members(part: &Part) -> Vec<(&String, &Part)> {
    let members = part.group().into_iter().flat_map(|group| &group.members);
    members.filter(|(name, _)| *name != INDEX).collect()
}

/// A line for each member of `obs`, `layers` and so on.
pub fn parts(data: &Dataset) -> Lines<'_> {
    let mut lines = Vec::new();
    for (name, part) in &data.root().members {
        let members = members(part);
        let line = |(member, part): &(&String, &Part)| format!("{}: {part}", member.escape_debug());
        let more = members.len().checked_sub(MOST_SHOWN).filter(|&more| more > 0);
        let texts = members
            .iter()
            .take(MOST_SHOWN)
            .map(line)
            .chain(more.map(|more| format!("and {more} more")));
        lines.extend(texts.map(|text| (name.as_str(), Some(text))));
    }
    lines
}

pub fn parts_as_json(data: &Dataset) -> Value {
    fn describe(part: &Part) -> Value {
        match part {
            Part::Group(_) => members(part)
                .into_iter()
                .map(|(name, part)| (name.clone(), describe(part)))
                .collect::<Map<_, _>>()
                .into(),
            leaf => leaf.to_string().into(),
        }
    }
    describe(&data.root().clone().into())
}
