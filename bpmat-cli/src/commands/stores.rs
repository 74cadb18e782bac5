//! The commands that look after arrays and datasets alike.

use std::path::Path;
use std::time::Duration;

use bpmat::array::Array;
use bpmat::dataset::StoredDataset;
use bpmat::fragment::{Commit, DEFAULT_RETENTION, Snapshot, Vacuumed};
use bpmat::nd::Expr;
use bpmat::{Job, Result};
use bytesize::ByteSize;
use serde_json::{Value, json};

pub enum Store {
    Array(Array),
    Dataset(StoredDataset),
    Expression(Expr),
}

pub fn open(snapshot: Snapshot) -> Result<Store> {
    match snapshot.kind() {
        "array" => snapshot.try_into().map(Store::Array),
        "expression" => Expr::open(snapshot.location()).map(Store::Expression),
        _ => snapshot.try_into().map(Store::Dataset),
    }
}

pub fn consolidate(path: &Path, job: &Job) -> Result<String> {
    let (before, after, version) = match open(Snapshot::newest(path)?)? {
        Store::Array(mut array) => {
            let before = array.fragments().len();
            array.consolidate(job)?;
            (before, array.fragments().len(), array.version())
        }
        Store::Expression(_) => {
            return Ok(format!("{}: an expression has nothing to consolidate", path.display()));
        }
        Store::Dataset(mut stored) => {
            let before = stored.fragments().len();
            stored.consolidate(job)?;
            (before, stored.fragments().len(), stored.version())
        }
    };
    Ok(format!("{}: fragments went from {before} to {after}, in version {version}", path.display()))
}

pub fn vacuum(path: &Path, retention: Option<Duration>, job: &Job) -> Result<String> {
    let Vacuumed { versions, files, bytes } =
        Snapshot::newest(path)?.vacuum(retention.unwrap_or(DEFAULT_RETENTION), job)?;
    let bytes = ByteSize(bytes).display().si();
    Ok(format!("{}: removed {versions} versions and {files} files, {bytes}", path.display()))
}

pub fn tag(path: &Path, name: &str, delete: bool) -> Result<String> {
    let newest = Snapshot::newest(path)?;
    if delete {
        return newest.untag(name).map(|()| format!("{}: {name:?} is gone", path.display()));
    }
    newest
        .tag(name)
        .map(|()| format!("{}: {name:?} is version {}", path.display(), newest.version()))
}

pub fn history(path: &Path, json: bool) -> Result<String> {
    let commits = Snapshot::newest(path)?.history()?;
    let time = |commit: &Commit| humantime::format_rfc3339_seconds(commit.time).to_string();
    if json {
        let describe = |commit: &Commit| {
            json!({
                "version": commit.version,
                "time": time(commit),
                "operation": commit.operation,
                "tags": commit.tags,
                "vacuumed": commit.is_vacuumed,
            })
        };
        return Ok(format!("{:#}", commits.iter().map(describe).collect::<Value>()));
    }
    let line = |commit: &Commit| {
        let tags: String = commit.tags.iter().map(|tag| format!(" {tag:?}")).collect();
        let state = if commit.is_vacuumed { " (vacuumed)" } else { "" };
        format!("{:<7} {}  {}{tags}{state}\n", commit.version, time(commit), commit.operation)
    };
    Ok(commits.iter().map(line).collect())
}
