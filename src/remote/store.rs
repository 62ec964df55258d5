//! Reading from S3, Google Cloud Storage and Azure.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use regex::Regex;

use super::client::bare_etag;
use super::file::{Content, Origin};
use super::retry::{FIRST_PAUSE, LONGEST_PAUSE};
use super::runtime::{Memo, Stop};
use super::settings::Settings;
use super::{cache_key, changed};
use crate::base::{Cancel, Error, ErrorKind, Result};
use crate::blob::{Access, Blob, Bucket, Entry, Served, fingerprint};

/// For a whole request. It is all that bounds a write, whose answer comes only after its body.
const LONGEST_REQUEST: Duration = Duration::from_secs(300);

static CLIENTS: Memo<Arc<dyn ObjectStore>> = Memo::new(64);

/// One bucket, with the variables that configured it when it was opened.
#[derive(Clone)]
pub(super) struct Store {
    bucket: Bucket,
    /// Equal for two stores that can share a client.
    configuration: u128,
    /// Equal for two stores that are the same service, whatever the credentials.
    service: u128,
    settings: Settings,
    cancel: Cancel,
}

impl Store {
    pub(super) fn new(bucket: &Bucket, access: &Access) -> Result<Self> {
        let settings = Settings::from_environment()?;
        let variables = variables(bucket.scheme);
        let place = |(name, _): &&(String, String)| {
            ["ENDPOINT", "ACCOUNT_NAME", "BASE_URL"].iter().any(|word| name.contains(word))
        };
        Ok(Self {
            bucket: bucket.clone(),
            configuration: fingerprint((bucket, &variables, settings.timeout, settings.retries)),
            service: cache_key::bucket(bucket, &variables.iter().filter(place).collect::<Vec<_>>()),
            settings,
            cancel: access.cancel.clone(),
        })
    }

    pub(super) fn stop(&self) -> Stop {
        Stop::new(&self.cancel)
    }

    pub(super) fn writer(&self) -> Result<Arc<dyn ObjectStore>> {
        self.client(self.configuration ^ 1, LONGEST_REQUEST)
    }

    fn reader(&self) -> Result<Arc<dyn ObjectStore>> {
        self.client(self.configuration, self.settings.timeout)
    }

    fn client(&self, key: u128, silence: Duration) -> Result<Arc<dyn ObjectStore>> {
        if let Some(client) = CLIENTS.get(key) {
            return Ok(client);
        }
        let unusable = |error| {
            Error::invalid(format!("the store's variables do not work: {}", one_line(&error)))
        };
        let client = self.connect(silence).map_err(unusable)?;
        Ok(CLIENTS.get_or(key, || client))
    }

    fn connect(&self, silence: Duration) -> object_store::Result<Arc<dyn ObjectStore>> {
        let backoff =
            BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff: LONGEST_PAUSE, base: 3.0 };
        let retry = RetryConfig {
            backoff,
            max_retries: self.settings.retries as usize,
            retry_timeout: LONGEST_REQUEST,
        };
        let milliseconds = |time: Duration| format!("{}ms", time.as_millis());
        let mut options = vec![
            (ClientConfigKey::Timeout, milliseconds(LONGEST_REQUEST.max(silence))),
            (ClientConfigKey::ReadTimeout, milliseconds(silence)),
        ];
        // Whoever gives a plain address has chosen plain HTTP.
        let is_plain = |(name, value): &(String, String)| {
            (name.contains("ENDPOINT") || name.contains("BASE_URL")) && value.starts_with("http://")
        };
        if variables(self.bucket.scheme).iter().any(is_plain) {
            options.push((ClientConfigKey::AllowHttp, "true".into()));
        }
        macro_rules! build {
            ($builder:expr, $key:ident) => {{
                let builder = $builder.with_retry(retry);
                Arc::new(
                    options
                        .into_iter()
                        .fold(builder, |all, (key, value)| {
                            all.with_config($key::Client(key), value)
                        })
                        .build()?,
                )
            }};
        }
        let name = &self.bucket.name;
        Ok(match self.bucket.scheme {
            "s3" => build!(AmazonS3Builder::from_env().with_bucket_name(name), AmazonS3ConfigKey),
            "gs" => build!(
                GoogleCloudStorageBuilder::from_env().with_bucket_name(name),
                GoogleConfigKey
            ),
            _ => {
                build!(MicrosoftAzureBuilder::from_env().with_container_name(name), AzureConfigKey)
            }
        })
    }

    /// `None` if there is no such object.
    pub(super) fn open(&self, key: &str) -> Result<Option<Blob>> {
        if key.is_empty() {
            return Ok(None);
        }
        let (client, path) = (self.reader()?, path(key)?);
        match self.stop().run(async move { client.head(&path).await.map_err(explain) }) {
            Ok(object) => self.open_listed(key, &entry(&object, key)).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn open_listed(&self, key: &str, entry: &Entry) -> Result<Blob> {
        let name = cache_key::object(self.service, key, &entry.version, entry.size);
        let content = Content::new(name, entry.size, &self.settings);
        let object =
            Object { store: self.clone(), path: path(key)?, version: entry.version.clone() };
        Ok(content.into_blob(object, &self.cancel))
    }

    pub(super) fn find(&self, key: &str) -> Result<Served> {
        // Some stores show a folder as an empty object.
        let empty = match self.open(key)? {
            Some(blob) if !blob.is_empty() => return Ok(Served::File(blob)),
            empty => empty,
        };
        match (self.list(key)?, empty) {
            (entries, _) if !entries.is_empty() || key.is_empty() => {
                Ok(Served::Folder(Some(entries)))
            }
            (_, Some(blob)) => Ok(Served::File(blob)),
            (_, None) => Err(Error::not_found("the bucket has no such file or folder")),
        }
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let (client, prefix) = (self.reader()?, path(folder)?);
        let mut entries: Vec<Entry> = self.stop().run(async move {
            let top = if prefix.is_root() { String::new() } else { format!("{prefix}/") };
            let named = |object: ObjectMeta| {
                std::future::ready(Ok(object
                    .location
                    .as_ref()
                    .strip_prefix(&top)
                    .map(|name| entry(&object, name))))
            };
            client.list(Some(&prefix)).try_filter_map(named).try_collect().await.map_err(explain)
        })?;
        let parents = entries
            .iter()
            .flat_map(|entry| entry.name.match_indices('/').map(|(end, _)| &entry.name[..end]));
        let folders: HashSet<String> =
            parents.collect::<HashSet<_>>().into_iter().map(Into::into).collect();
        entries.retain(|entry| entry.size > 0 || !folders.contains(&entry.name));
        Ok(entries)
    }
}

fn variables(scheme: &str) -> Vec<(String, String)> {
    let prefixes: &[&str] = match scheme {
        "s3" => &["AWS_"],
        "gs" => &["GOOGLE_", "SERVICE_ACCOUNT"],
        _ => &["AZURE_"],
    };
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut own: Vec<_> =
        all.filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect();
    own.sort_unstable();
    own
}

pub(super) fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Error::invalid("an object's name cannot hold a control character"))
}

fn version(object: &ObjectMeta) -> String {
    object.e_tag.as_deref().map_or_else(|| object.last_modified.timestamp().to_string(), bare_etag)
}

fn entry(object: &ObjectMeta, name: &str) -> Entry {
    Entry { name: name.into(), size: object.size, version: version(object) }
}

struct Object {
    store: Store,
    path: Path,
    version: String,
}

impl Origin for Object {
    fn fetch(
        self: Arc<Self>,
        content: &Content,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>> {
        let (client, len) = (self.store.reader()?, content.len);
        let fetch = async move {
            let part = Some(range.clone().into()).filter(|_| range != (0..len));
            let answer = client
                .get_opts(&self.path, GetOptions { range: part, ..GetOptions::default() })
                .await;
            let is_other =
                |object: &ObjectMeta| version(object) != self.version || object.size != len;
            let bytes = match answer {
                Ok(answer) if is_other(&answer.meta) => return Err(changed()),
                Ok(answer) => answer.bytes().await.map_err(explain)?,
                // The range may lie past the end of a shorter version.
                Err(error) if error.to_string().contains("416 Range Not Satisfiable") => {
                    return Err(changed());
                }
                Err(error) => return Err(explain(error)),
            };
            if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(changed()) }
        };
        Ok(fetch.boxed())
    }
}

pub(super) fn explain(error: object_store::Error) -> Error {
    use object_store::Error::{
        AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated,
    };
    let why = one_line(&error);
    let has_status = |status| why.contains(&format!("status code: {status}"));
    match error {
        AlreadyExists { .. } | Precondition { .. } => {
            Error::new(ErrorKind::AlreadyExists, "the file is already there")
        }
        _ if why.contains("NoSuchBucket") => Error::not_found("there is no such bucket"),
        NotFound { .. } => super::no_such_file(),
        _ if has_status(404) => super::no_such_file(),
        _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || has_status(401)
            || has_status(403) =>
        {
            Error::denied(
                "the store refused access; check the credentials in its variables, such as AWS_ACCESS_KEY_ID",
            )
        }
        _ if why.contains("/latest/api/token") => Error::denied(
            "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ),
        _ => super::network_error(why),
    }
}

/// Without any URL's query, which may be a signature, or the answer's XML, which may quote one.
fn one_line(error: &object_store::Error) -> String {
    static NOISE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)\?[^\s)]+|<.*?(<Code>(\w+)<.*|$)").ok());
    let text = error.to_string();
    let text = NOISE.as_ref().map(|noise| noise.replace_all(&text, "$2")).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
