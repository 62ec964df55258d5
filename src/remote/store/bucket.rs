//! The clients of `object_store` for one bucket.
//!
//! The crate reads credentials and endpoints from the environment, and `aws`, `google` and `azure`
//! add what each service's own tools would find. A client is costly to build, so the process keeps
//! one for each bucket and set of variables. A blob holds only the key to it, and so survives
//! `fork`.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{
    BackoffConfig, Certificate, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
};

use super::credentials::{Issuer, Renewing};
use super::error::redacted_message;
use super::observe::ObservingConnector;
use super::region::BucketRegion;
use super::variables::{Translated, Variables, is_endpoint};
use super::{aws, azure, google};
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
        let variables = Variables::of_service(bucket.scheme);
        let files = std::env::home_dir();
        Ok(Self {
            bucket: bucket.clone(),
            client_key: fingerprint((
                bucket,
                &variables.0,
                files,
                settings.timeout,
                settings.retries,
            )),
            cache_key: cache_key::bucket(bucket, &variables.address()),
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
        let setup = ClientSetup {
            variables: Variables::of_service(self.bucket.scheme),
            settings: &self.settings,
            read_timeout,
        };
        let client = match self.bucket.scheme {
            "s3" => setup.s3(&self.bucket)?,
            "gs" => setup.google(&self.bucket)?,
            _ => setup.azure(&self.bucket)?,
        };
        Ok(CLIENTS.get_or_insert(key, || client))
    }
}

/// What goes into one client.
struct ClientSetup<'a> {
    variables: Variables,
    settings: &'a NetworkSettings,
    read_timeout: Duration,
}

/// Gives a builder what all three need. They have the same methods, but no trait in common.
macro_rules! configured {
    ($setup:expr, $builder:expr, $config_key:ident, $translated:expr) => {{
        let mut builder = $builder.with_retry($setup.retry());
        for (key, value) in $setup.client_options(&$translated) {
            builder = builder.with_config($config_key::Client(key), value);
        }
        for (name, value) in $translated {
            builder = builder.with_config(name.to_lowercase().parse().map_err(unusable)?, value);
        }
        builder
    }};
}

impl ClientSetup<'_> {
    fn s3(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let (translated, issuer) = aws::configure(&self.variables)?;
        let builder = AmazonS3Builder::from_env().with_bucket_name(&bucket.name);
        let mut builder = configured!(self, builder, AmazonS3ConfigKey, translated);
        if let Some(issuer) = issuer {
            builder = builder.with_credentials(self.renewing(issuer)?);
        }
        let assumed = builder.get_config_value(&AmazonS3ConfigKey::Region);
        let region = Arc::new(BucketRegion::new(assumed.unwrap_or_else(|| "us-east-1".into())));
        let connector = ObservingConnector { region: Some(region.clone()), ..self.connector()? };
        let store = builder.with_http_connector(connector).build().map_err(unusable)?;
        region.credentials.get_or_init(|| Arc::downgrade(store.credentials()));
        Ok(Arc::new(store))
    }

    fn google(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let (translated, issuer) = google::configure(&self.variables);
        let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(&bucket.name);
        let mut builder = configured!(self, builder, GoogleConfigKey, translated);
        if let Some(issuer) = issuer {
            builder = builder.with_credentials(self.renewing(issuer)?);
        }
        Ok(Arc::new(builder.with_http_connector(self.connector()?).build().map_err(unusable)?))
    }

    fn azure(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let (container, account) = bucket.container_and_account().unzip();
        let translated = azure::configure(&self.variables, account)?;
        let builder = MicrosoftAzureBuilder::from_env();
        let builder = builder.with_container_name(container.unwrap_or(&bucket.name));
        let builder = configured!(self, builder, AzureConfigKey, translated);
        Ok(Arc::new(builder.with_http_connector(self.connector()?).build().map_err(unusable)?))
    }

    fn retry(&self) -> RetryConfig {
        let backoff =
            BackoffConfig { init_backoff: INITIAL_BACKOFF, max_backoff: MAX_BACKOFF, base: 3.0 };
        let max_retries = self.settings.retries as usize;
        RetryConfig { backoff, max_retries, retry_timeout: REQUEST_TIMEOUT }
    }

    fn connector(&self) -> Result<ObservingConnector> {
        let mut certificates = Vec::new();
        if let Some(path) = self.variables.get("AWS_CA_BUNDLE") {
            let unreadable = |error| Error::invalid(format!("AWS_CA_BUNDLE, {path}: {error}"));
            let bundle = std::fs::read(path).map_err(unreadable)?;
            certificates = Certificate::from_pem_bundle(&bundle).map_err(unusable)?;
        }
        Ok(ObservingConnector {
            max_retries: self.settings.retries as usize,
            certificates,
            refuses_metadata_service: aws::is_metadata_service_disabled(&self.variables),
            region: None,
        })
    }

    fn renewing<T>(&self, issuer: Issuer<T>) -> Result<Arc<Renewing<T>>> {
        let options =
            ClientOptions::new().with_allow_http(true).with_timeout(self.settings.timeout);
        let client = self.connector()?.plain_client(&options).map_err(unusable)?;
        Ok(Arc::new(Renewing::new(issuer, client)))
    }

    fn client_options(&self, translated: &Translated) -> Vec<(ClientConfigKey, String)> {
        let timeout = REQUEST_TIMEOUT.max(self.read_timeout);
        let mut options = vec![
            (ClientConfigKey::Timeout, format!("{}ms", timeout.as_millis())),
            (ClientConfigKey::ReadTimeout, format!("{}ms", self.read_timeout.as_millis())),
        ];
        // Whoever gives an `http://` endpoint has chosen plain HTTP.
        let is_plain = |name: &str, value: &str| is_endpoint(name) && value.starts_with("http://");
        if self.variables.0.iter().any(|(name, value)| is_plain(name, value))
            || translated.iter().any(|(name, value)| is_plain(name, value))
        {
            options.push((ClientConfigKey::AllowHttp, "true".into()));
        }
        options
    }
}

fn unusable(error: object_store::Error) -> Error {
    Error::invalid(format!("the store's variables do not work: {}", redacted_message(&error)))
}
