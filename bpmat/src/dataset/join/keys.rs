//! A sample's default key: the part of its path that tells it from the others.

use std::collections::HashSet;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

/// What Cell Ranger calls the output of any sample.
const STOCK_NAMES: [&str; 6] = [
    "outs",
    "count",
    "matrix",
    "filtered_feature_bc_matrix",
    "filtered_peak_bc_matrix",
    "sample_filtered_feature_bc_matrix",
];

/// The names in a path, without the suffix of a format, or stock names at its end.
pub fn steps_of(path: &Path) -> Vec<String> {
    let mut path = path.to_owned();
    let is = |path: &Path, suffixes: &[&str]| {
        suffixes.iter().any(|s| path.extension() == Some(s.as_ref()))
    };
    let has_format = path.is_file() || is(&path, &["bpmat", "mtx", "zarr"]);
    if is(&path, &["gz", "zip"]) && has_format {
        path.set_extension("");
    }
    if has_format {
        // GEO's files are named as GSM123_matrix.mtx.gz is.
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        path.set_file_name(
            stem.strip_suffix("_matrix").filter(|_| is(&path, &["mtx"])).unwrap_or(&stem),
        );
    }
    let names = path.components().filter(|step| matches!(step, Component::Normal(_)));
    let mut names =
        Vec::from_iter(names.map(|name| name.as_os_str().to_string_lossy().into_owned()));
    if let Some(last) = names.iter().rposition(|name| !STOCK_NAMES.contains(&name.as_str())) {
        names.truncate(last + 1);
    }
    names
}

/// Which names of a path make its key. The order of the fields is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRule {
    /// The names that all paths end with, such as `outs` and `counts`.
    ending: Vec<String>,
    /// How many names to take before those, beyond one.
    more: usize,
}

impl KeyRule {
    /// This rule if it was learnt and serves all of `paths`, or else a new one.
    pub fn or_learn(&self, paths: &[&[String]]) -> Self {
        let is_apt = *self != Self::default() && paths.iter().all(|path| self.key(path).is_some());
        if is_apt { self.clone() } else { Self::learn(paths) }
    }

    fn learn(paths: &[&[String]]) -> Self {
        let paths: Vec<_> = paths.iter().collect::<HashSet<_>>().into_iter().collect();
        let [first, _, ..] = paths[..] else { return Self::default() };
        let is_shared = |&len: &usize| {
            paths.iter().all(|path| path.len() > len && path.ends_with(&first[first.len() - len..]))
        };
        let ending = first[first.len() - (1..first.len()).take_while(is_shared).count()..].to_vec();
        let longest = paths.iter().map(|path| path.len()).max().unwrap_or(0);
        let mut rules = (0..longest).map(|more| Self { ending: ending.clone(), more });
        let is_telling = |rule: &Self| {
            paths.iter().map(|path| rule.key(path)).collect::<HashSet<_>>().len() == paths.len()
        };
        rules.find(is_telling).unwrap_or_default()
    }

    /// `None` for a path that ends otherwise.
    pub fn key(&self, path: &[String]) -> Option<String> {
        let rest = path.strip_suffix(&self.ending[..]).filter(|rest| !rest.is_empty())?;
        Some(rest[rest.len().saturating_sub(1 + self.more)..].join("_"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(paths: &[&str]) -> Vec<String> {
        let paths: Vec<_> = paths.iter().map(|path| steps_of(path.as_ref())).collect();
        let rule = KeyRule::learn(&paths.iter().map(Vec::as_slice).collect::<Vec<_>>());
        paths.iter().filter_map(|path| rule.key(path)).collect()
    }

    #[test]
    fn a_key_is_what_tells_a_path_from_the_others() {
        assert_eq!(keys(&["/in/a.bpmat"]), ["a"]);
        assert_eq!(keys(&["/in/a.bpmat", "/elsewhere/b.v2"]), ["a", "b.v2"]);
        assert_eq!(keys(&["/in/s1/outs/counts", "/in/s2/outs/counts"]), ["s1", "s2"]);
        assert_eq!(keys(&["/d1/r1/x", "/d1/r2/x", "/d2/r1/x"]), ["d1_r1", "d1_r2", "d2_r1"]);
        assert_eq!(keys(&["/in/a/outs/filtered_feature_bc_matrix", "/in/b"]), ["a", "b"]);
        assert_eq!(keys(&["/in/a", "/in/a"]), ["a", "a"]);
    }
}
