//! Finding the files of one sample, by the names that each pipeline and GEO give them.

use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Axis, Error, Result};

const BARCODES: [&str; 2] = ["barcodes", "cells"];
const FEATURES: [&str; 3] = ["features", "genes", "peaks"];
const LIST_SUFFIXES: [&str; 4] = ["tsv", "txt", "csv", "bed"];

pub(super) struct Files {
    pub matrix: PathBuf,
    pub lists: Option<Lists>,
}

pub(super) struct Lists {
    pub barcodes: PathBuf,
    pub features: PathBuf,
    /// kallisto keeps the genes' symbols apart.
    pub symbols: Option<PathBuf>,
    /// Where the pipeline that names its files so puts the cells.
    pub convention: Option<Axis>,
}

/// A file, and the words of its name, in lower case and without `gz`.
struct Named {
    path: PathBuf,
    words: Vec<String>,
    suffix: String,
}

impl Named {
    fn new(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        let (stem, suffix) = name.rsplit_once('.').unwrap_or((name, ""));
        let words = stem.split(['.', '_', '-', ' ']).filter(|word| !word.is_empty());
        Self { words: words.map(String::from).collect(), suffix: suffix.into(), path }
    }

    /// Its words without the last that ends in `role`, or that end of it.
    fn without(&self, role: &str) -> Option<Vec<&str>> {
        let mut words: Vec<_> = self.words.iter().map(String::as_str).collect();
        let at = words.iter().rposition(|word| word.ends_with(role))?;
        words[at] = words[at].strip_suffix(role)?;
        Some(words.into_iter().filter(|word| !word.is_empty()).collect())
    }

    fn sample(&self) -> Vec<&str> {
        self.without("matrix").unwrap_or_else(|| self.words.iter().map(String::as_str).collect())
    }
}

/// The visible entries of a folder, in order. A file that is there gzipped too counts once.
fn listing(folder: &Path) -> Result<Vec<Named>> {
    let entries = folder.read_dir().at(folder)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<Result<Vec<_>, _>>().at(folder)?;
    paths.retain(|path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.'));
    paths.sort();
    paths.dedup_by(|later, earlier| *later == earlier.with_added_extension("gz"));
    Ok(paths.into_iter().map(Named::new).collect())
}

fn is_matrix(file: &Named) -> bool {
    file.suffix == "mtx" && !file.path.is_dir()
}

/// The matrix files in a folder or, with a `depth`, in those within it.
pub fn matrices_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let found = listing(folder).unwrap_or_default().into_iter().take(1 << 12);
    found
        .flat_map(|file| match depth {
            0 => Vec::from_iter(is_matrix(&file).then_some(file.path)),
            _ => matrices_below(&file.path, depth - 1),
        })
        .collect()
}

/// Whether a folder holds nothing but what [`write`](super::write()) puts there.
pub fn is_only_matrix(folder: &Path) -> bool {
    let is_own = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.is_file() && super::write::FILES.contains(&name.trim_end_matches(".gz"))
    };
    folder.read_dir().is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(|e| is_own(&e.path()))))
}

fn several(path: &Path, what: &str, files: &[&Named], advice: &str) -> Error {
    let names =
        files.iter().map(|file| file.path.file_name().unwrap_or_default().to_string_lossy());
    let names = names.collect::<Vec<_>>().join(", ");
    Error::format(path, format!("there are several {what}: {names}. {advice}"))
}

impl Files {
    /// `path` is a matrix file, or a folder that has one.
    pub fn find(path: &Path) -> Result<Self> {
        // The lists lie beside a link, and not beside what it leads to.
        let path = &std::path::absolute(path).at(path)?;
        let all = listing(if path.is_dir() { path } else { path.parent().unwrap_or(path) })?;
        let matrix = Named::new(if path.is_dir() { only_matrix(path, &all)? } else { path.into() });
        let list = |roles: &[&str]| best_list(&matrix, &all, roles);
        let lists = match (list(&BARCODES)?, list(&FEATURES)?) {
            (None, None) => None,
            (Some(barcodes), Some(features)) => Some(Lists::new(barcodes, features, &all)),
            (Some(found), None) => return Err(matrix.lacks("features.tsv", found)),
            (None, Some(found)) => return Err(matrix.lacks("barcodes.tsv", found)),
        };
        Ok(Self { matrix: matrix.path, lists })
    }

    /// With links resolved.
    pub fn paths(&self) -> Vec<PathBuf> {
        let lists = self.lists.iter().flat_map(|lists| [&lists.barcodes, &lists.features]);
        let all = std::iter::once(&self.matrix).chain(lists);
        all.map(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect()
    }
}

fn only_matrix(folder: &Path, all: &[Named]) -> Result<PathBuf> {
    let matrices: Vec<_> = all.iter().filter(|file| is_matrix(file)).collect();
    // STARsolo puts other ways of counting, such as UniqueAndMult-EM.mtx, beside matrix.mtx.
    let main: Vec<_> = matrices.iter().filter(|file| file.without("matrix").is_some()).collect();
    match (&matrices[..], &main[..]) {
        ([only], _) => Ok(only.path.clone()),
        (_, [main]) if main.sample().is_empty() => Ok(main.path.clone()),
        _ => Err(several(folder, "matrices", &matrices, "Name one, or give them all to concat")),
    }
}

/// The list whose name, apart from its role, has most of the start of the matrix's, unless it is
/// another sample's.
fn best_list<'a>(matrix: &Named, all: &'a [Named], roles: &[&str]) -> Result<Option<&'a Named>> {
    let sample = matrix.sample();
    let others =
        all.iter().filter(|file| is_matrix(file)).filter_map(|file| file.without("matrix"));
    let others: Vec<_> = others.filter(|other| !other.is_empty() && *other != sample).collect();
    let fit = |file: &Named| {
        let shared = roles.iter().enumerate().filter_map(|(rank, role)| {
            let rest = file
                .without(role)
                .filter(|rest| sample.starts_with(rest) && !others.contains(rest))?;
            Some((rest.len(), std::cmp::Reverse(rank)))
        });
        shared.max().filter(|_| LIST_SUFFIXES.contains(&file.suffix.as_str()))
    };
    let Some(best) = all.iter().filter_map(fit).max() else { return Ok(None) };
    match &all.iter().filter(|file| fit(file) == Some(best)).collect::<Vec<_>>()[..] {
        [only] => Ok(Some(only)),
        tied => Err(several(&matrix.path, "lists of its names", tied, "Move all but one away")),
    }
}

impl Named {
    fn lacks(&self, list: &str, found: &Self) -> Error {
        let found = found.path.file_name().unwrap_or_default().display();
        Error::format(&self.path, format!("{found} lies beside it, but no {list} of that prefix"))
    }
}

impl Lists {
    fn new(barcodes: &Named, features: &Named, all: &[Named]) -> Self {
        let is_symbols =
            |file: &&Named| file.words.strip_suffix(&["names".into()]) == Some(&features.words);
        let is_kallisto = barcodes.suffix == "txt" && barcodes.words.len() > 1;
        Self {
            barcodes: barcodes.path.clone(),
            features: features.path.clone(),
            symbols: all.iter().find(is_symbols).map(|file| file.path.clone()),
            convention: match barcodes.suffix.as_str() {
                "tsv" => Some(Axis::Col),
                _ => (is_kallisto && features.suffix == "txt").then_some(Axis::Row),
            },
        }
    }
}

/// The separator of a list, and whether it is a BED file.
pub(super) fn style_of(list: &Path) -> (u8, bool) {
    let suffix = Named::new(list.into()).suffix;
    (if suffix == "csv" { b',' } else { b'\t' }, suffix == "bed")
}
