//! A bucket or a server, with its settings, and the client that those make.

use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::HttpErrorKind;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, PutMode, RetryConfig};

use super::failure::transport;
use super::{Failure, binary};
use crate::storage::Location;
use crate::storage::location::{CACHE_DIR, HIDDEN, split_url};

/// A request is tried again, with growing pauses, up to ten times and for this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    S3,
    Google,
    Azure,
    Http,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Service {
    kind: Kind,
    url: String,
    /// Under the names that `object_store` gives them. A later one wins.
    settings: Vec<(String, String)>,
    cache_dir: Option<String>,
}

impl Kind {
    /// The one name of a setting that has several.
    fn setting(self, name: &str) -> Option<String> {
        fn known<K: FromStr + AsRef<str>>(name: &str) -> Option<String> {
            name.parse::<K>().ok().map(|key| key.as_ref().into())
        }
        let name = name.to_lowercase();
        // These are fsspec's names.
        let name = match (self, &*name) {
            (_, "anon") => "skip_signature",
            (Self::S3, "key") => "access_key_id",
            (Self::S3, "secret") => "secret_access_key",
            (_, name) => name,
        };
        match self {
            Self::S3 => known::<AmazonS3ConfigKey>(name),
            Self::Google => known::<GoogleConfigKey>(name),
            Self::Azure => known::<AzureConfigKey>(name),
            Self::Http => known::<ClientConfigKey>(name),
        }
    }

    fn environment(self) -> Vec<(String, String)> {
        let prefixes: &[&str] = match self {
            Self::S3 => &["AWS_"],
            Self::Google => &["GOOGLE_", "SERVICE_ACCOUNT"],
            Self::Azure => &["AZURE_", "IDENTITY_ENDPOINT"],
            Self::Http => &[],
        };
        let setting = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            let name = name.to_str().filter(|name| prefixes.iter().any(|p| name.starts_with(p)))?;
            Some((self.setting(name)?, value.into_string().ok().filter(|v| !v.is_empty())?))
        };
        std::env::vars_os().filter_map(setting).collect()
    }
}

impl Service {
    /// The service that a URL is on, and its key there.
    pub fn of(location: &Location) -> Result<(Self, Key), String> {
        let [scheme, host, key] = split_url(location.path()).ok_or("it is not a URL")?;
        let kind = match scheme {
            "s3" | "s3a" => Kind::S3,
            "gs" => Kind::Google,
            "az" | "azure" | "abfs" | "abfss" => Kind::Azure,
            "http" | "https" => Kind::Http,
            _ => {
                return Err("a URL must start with s3://, gs://, az://, http:// or https://".into());
            }
        };
        if host.contains(HIDDEN) || key.ends_with(HIDDEN) {
            return Err("a URL can't have a password or a query; keys go in the environment or \
                        the storage options"
                .into());
        }
        let key = if kind == Kind::Http { Key::from_url_path(key) } else { Key::parse(key) };

        let (mut options, mut given) = (location.options().clone(), Vec::new());
        let cache_dir = options.remove(CACHE_DIR);
        for (name, value) in options {
            let unknown = || format!("{name:?} is not a storage option of {scheme}://");
            given.push((kind.setting(&name).ok_or_else(unknown)?, value));
        }
        // A token goes with its own keys, and S3's own endpoint would outrank the one given.
        let is_given = |name| given.iter().any(|(own, _)| own == name);
        let mut settings = kind.environment();
        settings.retain(|(name, _)| match &**name {
            "aws_session_token" => !is_given("aws_secret_access_key"),
            "aws_endpoint_url_s3" => !is_given("aws_endpoint"),
            _ => true,
        });
        settings.extend(given);
        let names_http = |(name, value): &(String, String)| {
            (name.contains("endpoint") || name.ends_with("base_url"))
                && value.starts_with("http://")
        };
        if scheme == "http" || settings.iter().any(names_http) {
            settings.insert(0, ("allow_http".into(), "true".into()));
        }
        let service = Self { kind, url: format!("{scheme}://{host}"), settings, cache_dir };
        Ok((service, key.map_err(|cause| cause.to_string())?))
    }

    pub fn is_read_only(&self) -> bool {
        self.kind == Kind::Http
    }

    pub fn is_anonymous(&self) -> bool {
        let skips = self.settings.iter().rfind(|(name, _)| name.ends_with("skip_signature"));
        let is_set =
            |value: &str| matches!(&*value.to_lowercase(), "1" | "true" | "on" | "yes" | "y");
        self.kind == Kind::Http || skips.is_some_and(|(_, value)| is_set(value))
    }

    pub fn cache_dir(&self) -> Option<&Path> {
        self.cache_dir.as_ref().map(Path::new)
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let is_secret =
            |name: &str| ["key", "secret", "token", "proxy"].iter().any(|word| name.contains(word));
        // No real one is so short, and hiding it would garble the rest.
        let secrets =
            self.settings.iter().filter(|(name, value)| is_secret(name) && value.len() > 5);
        secrets.fold(text.into(), |text, (_, secret)| text.replace(secret, HIDDEN))
    }

    fn build(&self) -> object_store::Result<Arc<dyn ObjectStore>> {
        // An error means that the program has chosen its own.
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, which no service requires"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry = RetryConfig { retry_timeout: PATIENCE, ..RetryConfig::default() };
        macro_rules! build {
            ($builder:expr) => {{
                let mut builder = $builder.with_url(&self.url).with_retry(retry);
                builder = builder.with_config("default_content_type".parse()?, binary::BINARY);
                for (name, value) in &self.settings {
                    builder = builder.with_config(name.parse()?, value);
                }
                Arc::new(builder.build()?)
            }};
        }
        Ok(match self.kind {
            Kind::S3 => build!(AmazonS3Builder::new().with_http_connector(binary::Connector)),
            Kind::Google => build!(GoogleCloudStorageBuilder::new()),
            Kind::Azure => build!(MicrosoftAzureBuilder::new()),
            Kind::Http => build!(HttpBuilder::new()),
        })
    }
}

/// It has connections, and so belongs to one process.
pub(super) struct Client {
    pub store: Arc<dyn ObjectStore>,
    pub service: Arc<Service>,
    pub has_conditional_puts: OnceLock<bool>,
}

impl Client {
    pub fn new(service: &Arc<Service>) -> Result<Self, Failure> {
        // `object_store` panics on a setting that can't go in a header.
        let is_odd = |(name, value): &&(String, String)| {
            name.starts_with("aws_") && value.contains(|letter: char| letter.is_control())
        };
        if let Some((name, _)) = service.settings.iter().find(is_odd) {
            return Err(Failure::other(format!("{name} has a line break or the like in it")));
        }
        let store = service.build().map_err(|error| Failure::new(&error, service))?;
        Ok(Self { store, service: service.clone(), has_conditional_puts: OnceLock::new() })
    }

    /// `object_store` gives up on a broken connection unless it knows that a second request is
    /// harmless. Ours all are.
    pub async fn persist<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        request: impl Fn(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T, Failure> {
        use HttpErrorKind::{Connect, Timeout};
        /// By then it has been retrying itself.
        const SOON: Duration = Duration::from_secs(2);
        let mut pauses = [20, 50, 100, 200, 400, 800].map(Duration::from_millis).into_iter();
        loop {
            let start = Instant::now();
            let error = match request(self.store.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let has_broken =
                transport(&error).is_some_and(|e| !matches!(e.kind(), Connect | Timeout));
            match pauses.next().filter(|_| has_broken && start.elapsed() < SOON) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(Failure::new(&error, &self.service)),
            }
        }
    }

    /// Tells whether the object was stored, or its name was taken.
    pub async fn put(&self, key: &Key, bytes: Bytes, mode: PutMode) -> Result<bool, Failure> {
        self.persist(|store| {
            let (bytes, mode) = (bytes.clone(), mode.clone());
            async move {
                match store.put_opts(key, bytes.into(), mode.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    stored => stored.map(|_| true),
                }
            }
        })
        .await
    }
}
