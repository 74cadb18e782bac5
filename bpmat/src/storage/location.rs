//! Where something is kept: a path, or a URL and what it takes to reach it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// Stands for a password or a query in a URL, which is refused, and so need not be kept.
pub(super) const HIDDEN: &str = "***";
pub(super) const CACHE_DIR: &str = "cache_dir";

/// A path, or an `s3://`, `gs://`, `az://` or `http(s)://` URL. Any string or path converts to one.
///
/// A service is set up by its usual environment variables, and then by the options here, which are
/// never shown or stored.
///
/// ```
/// let atlas = bpmat::Location::from("s3://atlases/lung.bpmat/").with_options([("anon", "true")]);
/// assert!(atlas.is_remote());
/// assert_eq!(format!("{atlas:?}"), r#""s3://atlases/lung.bpmat""#);
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    path: PathBuf,
    options: Arc<BTreeMap<String, String>>,
}

/// The scheme, the host, and what follows.
pub(super) fn split_url(path: &Path) -> Option<[&str; 3]> {
    let (scheme, rest) = path.to_str()?.split_once(":/")?;
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // Python's `Path` turns the two slashes into one.
    let rest = rest.trim_start_matches('/');
    let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
    is_scheme.then_some([scheme, host, key.trim_end_matches('/')])
}

impl<P: AsRef<Path>> From<P> for Location {
    fn from(path: P) -> Self {
        let url = split_url(path.as_ref()).map(|[scheme, host, key]| {
            let scheme = scheme.to_lowercase();
            // A password may have slashes, as Amazon's often do.
            let has_password = host.rsplit_once(':').is_some_and(|(_, port)| {
                !scheme.starts_with("http") || !(port.ends_with(']') || port.parse::<u16>().is_ok())
            });
            if let Some((_, rest)) = key.rsplit_once('@').filter(|_| has_password) {
                return format!("{scheme}://{HIDDEN}@{}", rest.split('?').next().unwrap_or(rest));
            }
            let host = match host.rsplit_once('@') {
                // Azure's own URLs have the container in this place.
                Some((user, host)) if user.contains(':') || scheme.starts_with("http") => {
                    format!("{HIDDEN}@{host}")
                }
                _ => host.into(),
            };
            let url = format!("{scheme}://{host}/{key}");
            match url.split_once('?') {
                Some((bare, _)) => format!("{bare}?{HIDDEN}"),
                None => url.trim_end_matches('/').into(),
            }
        });
        Self { path: url.map_or_else(|| path.as_ref().into(), Into::into), options: Arc::default() }
    }
}

impl From<&Location> for Location {
    fn from(location: &Location) -> Self {
        location.clone()
    }
}

impl Location {
    /// Adds options: those of the `object_store` crate, such as `endpoint` and `access_key_id`, and
    /// `cache_dir`, a folder in which to keep what is read. A path ignores them.
    pub fn with_options<K: Into<String>, V: Into<String>>(
        mut self,
        options: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let options = options.into_iter().map(|(key, value)| (key.into(), value.into()));
        Arc::make_mut(&mut self.options).extend(options);
        self
    }

    /// The path or the URL.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its options, which may be secret.
    pub fn options(&self) -> &BTreeMap<String, String> {
        &self.options
    }

    /// Whether it is a URL.
    pub fn is_remote(&self) -> bool {
        split_url(&self.path).is_some()
    }

    /// Itself without its cache on disk, if it has one.
    pub(crate) fn uncached(mut self) -> Option<Self> {
        Arc::make_mut(&mut self.options).remove(CACHE_DIR).map(|_| self)
    }

    /// What [`Location::beside`] takes to get from this to `other`. Both must be absolute.
    pub(crate) fn way_to(&self, other: &Path) -> PathBuf {
        let service = |path| split_url(path).map(|[scheme, host, _]| [scheme, host]);
        let folder = self.path.parent().filter(|_| service(&self.path) == service(other));
        folder.and_then(|folder| pathdiff::diff_paths(other, folder)).unwrap_or(other.into())
    }

    /// A URL, or a path from the folder that this is in. Options go along unless they were given
    /// for another kind of service.
    pub(crate) fn beside(&self, way: &Path) -> Self {
        let mut path = self.path.parent().unwrap_or(&self.path).to_owned();
        match split_url(way) {
            Some(_) => path = way.into(),
            None if way.is_absolute() || !self.is_remote() => path.push(way),
            None => way.components().for_each(|step| match step {
                Component::ParentDir => _ = path.pop(),
                step => path.push(step),
            }),
        }
        let scheme = |path| split_url(path).map(|[scheme, ..]| scheme);
        let is_alike = !self.is_remote() || scheme(&self.path) == scheme(&path);
        Self {
            options: if is_alike { self.options.clone() } else { Arc::default() },
            ..path.into()
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_tidied_and_lose_their_secrets() {
        for (given, kept) in [
            ("S3:/bucket/a/", "s3://bucket/a"),
            ("https://me:pw@host/a", "https://***@host/a"),
            ("s3://me:p/w@bucket/a", "s3://***@bucket/a"),
            ("http://host:80/a@b", "http://host:80/a@b"),
            ("az://box/a?sig=x/y", "az://box/a?***"),
            ("abfs://box@account/a", "abfs://box@account/a"),
            ("./s3://local", "./s3://local"),
        ] {
            assert_eq!(Location::from(given).path().to_str(), Some(kept));
        }
    }

    #[test]
    fn the_way_to_a_place_leads_there() {
        let places = ["s3://one/x/sum", "s3://one/a", "s3://two/a", "gs://one/a", "/data/a"];
        for (from, to) in places.iter().flat_map(|from| places.map(|to| (from, to))) {
            let from = Location::from(from);
            assert_eq!(from.beside(&from.way_to(to.as_ref())).path().to_str(), Some(to));
        }
        assert_eq!(Location::from(places[0]).way_to(places[1].as_ref()), Path::new("../a"));
    }
}
