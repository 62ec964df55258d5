//! The clients of `object_store` for one bucket.
//!
//! The crate reads credentials and endpoints from the environment. A client is costly to build, so
//! the process keeps one for each bucket and set of variables. A blob holds only the key to it, and
//! so survives `fork`.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};

use super::error::redacted_message;
use super::observe::ObservingConnector;
use crate::base::{Cancel, Error, Result};
use crate::blob::{Access, Bucket, fingerprint};
use crate::remote::cache_key;
use crate::remote::retry::{INITIAL_BACKOFF, MAX_BACKOFF};
use crate::remote::runtime::ProcessMemo;
use crate::remote::settings::NetworkSettings;

/// For a whole request. It is all that bounds a write, whose response comes only after its body.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

static CLIENTS: ProcessMemo<Arc<dyn ObjectStore>> = ProcessMemo::new(64);

/// One bucket, with the variables that configured it when it was opened.
#[derive(Clone)]
pub(in crate::remote) struct BucketClient {
    pub(super) bucket: Bucket,
    /// Equal for two that can share a client.
    client_key: u128,
    /// Equal for one bucket of one service, whatever the credentials.
    pub(super) cache_key: u128,
    pub(super) settings: NetworkSettings,
    pub(super) cancel: Cancel,
}

impl BucketClient {
    pub(in crate::remote) fn new(bucket: &Bucket, access: &Access) -> Result<Self> {
        let settings = NetworkSettings::from_environment()?;
        let variables = service_variables(bucket.scheme);
        let address: Vec<_> = variables
            .iter()
            .filter(|(name, _)| is_endpoint(name) || name.contains("ACCOUNT_NAME"))
            .collect();
        Ok(Self {
            bucket: bucket.clone(),
            client_key: fingerprint((bucket, &variables, settings.timeout, settings.retries)),
            cache_key: cache_key::bucket(bucket, &address),
            settings,
            cancel: access.cancel.clone(),
        })
    }

    pub(super) fn reader(&self) -> Result<Arc<dyn ObjectStore>> {
        self.shared_client(self.client_key, self.settings.timeout)
    }

    /// A client of its own, because a server is silent for as long as it receives a body.
    pub(in crate::remote) fn writer(&self) -> Result<Arc<dyn ObjectStore>> {
        self.shared_client(self.client_key ^ 1, REQUEST_TIMEOUT)
    }

    fn shared_client(&self, key: u128, read_timeout: Duration) -> Result<Arc<dyn ObjectStore>> {
        if let Some(client) = CLIENTS.get(key) {
            return Ok(client);
        }
        let client = self.build_client(read_timeout).map_err(|error| {
            let why = redacted_message(&error);
            Error::invalid(format!("the store's variables do not work: {why}"))
        })?;
        Ok(CLIENTS.get_or_insert(key, || client))
    }

    fn build_client(&self, read_timeout: Duration) -> object_store::Result<Arc<dyn ObjectStore>> {
        let backoff =
            BackoffConfig { init_backoff: INITIAL_BACKOFF, max_backoff: MAX_BACKOFF, base: 3.0 };
        let max_retries = self.settings.retries as usize;
        let retry = RetryConfig { backoff, max_retries, retry_timeout: REQUEST_TIMEOUT };
        let connector = ObservingConnector { max_retries };
        let options = self.client_options(read_timeout);

        // The three builders have the same methods, but no trait in common.
        macro_rules! build {
            ($builder:expr, $config_key:ident) => {{
                let mut builder = $builder.with_retry(retry).with_http_connector(connector);
                for (key, value) in options {
                    builder = builder.with_config($config_key::Client(key), value);
                }
                Arc::new(builder.build()?)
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

    fn client_options(&self, read_timeout: Duration) -> Vec<(ClientConfigKey, String)> {
        let timeout = REQUEST_TIMEOUT.max(read_timeout);
        let mut options = vec![
            (ClientConfigKey::Timeout, format!("{}ms", timeout.as_millis())),
            (ClientConfigKey::ReadTimeout, format!("{}ms", read_timeout.as_millis())),
        ];
        // Whoever gives an `http://` endpoint has chosen plain HTTP.
        let variables = service_variables(self.bucket.scheme);
        if variables.iter().any(|(name, value)| is_endpoint(name) && value.starts_with("http://")) {
            options.push((ClientConfigKey::AllowHttp, "true".into()));
        }
        options
    }
}

/// The names and values of the variables that configure a scheme's service, sorted.
fn service_variables(scheme: &str) -> Vec<(String, String)> {
    let prefixes: &[&str] = match scheme {
        "s3" => &["AWS_"],
        "gs" => &["GOOGLE_", "SERVICE_ACCOUNT"],
        _ => &["AZURE_"],
    };
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
            && prefixes.iter().any(|prefix| name.starts_with(prefix))
        {
            variables.push((name, value));
        }
    }
    variables.sort_unstable();
    variables
}

fn is_endpoint(variable: &str) -> bool {
    variable.contains("ENDPOINT") || variable.contains("BASE_URL")
}
