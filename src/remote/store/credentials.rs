//! Credentials that `object_store` cannot get by itself, from the `reqsign` crates.
//!
//! Those crates do no I/O of their own, so this module lends them files, commands, HTTP and hashes.
//! [`Renewing`] then serves what they find to `object_store`, and asks again before it expires.

use std::collections::HashMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_lc_rs::hmac;
use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use object_store::client::HttpClient;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, StaticEnv};
use sha2::Digest;
use tokio::sync::Mutex;

use crate::base::{Blame, Error, Result};
use crate::remote::client::root_cause;
use crate::remote::network_error;

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// While those in hand still work, new ones are asked for no more often than this.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

/// What `reqsign` needs to read configuration. It can reach no server.
pub(super) fn local_context(variables: HashMap<String, String>) -> Context {
    let environment = StaticEnv { home_dir: std::env::home_dir(), envs: variables };
    Context::new()
        .with_env(environment)
        .with_file_read(System)
        .with_command_execute(System)
        .with_crypto(System)
}

/// Credentials, and when they stop working.
pub(super) struct Issued<T> {
    pub(super) credential: T,
    pub(super) expires: Option<SystemTime>,
}

type Issuing<T> = BoxFuture<'static, reqsign_core::Result<Option<Issued<T>>>>;

/// Where credentials come from.
pub(super) struct Issuer<T> {
    /// As an error names it.
    pub(super) name: String,
    pub(super) context: Context,
    /// How long credentials that state no end are used before they are asked for again.
    pub(super) unstated_life: Duration,
    /// Requests for a host that starts with the first text go to the endpoint in the second.
    pub(super) endpoints: Vec<(&'static str, String)>,
    /// The host of EC2's metadata service, if the issuer would ask it although it is switched off.
    pub(super) disabled_host: Option<&'static str>,
    pub(super) issue: Box<dyn Fn(Context) -> Issuing<T> + Send + Sync>,
}

/// Keeps an issuer's credentials fresh.
pub(super) struct Renewing<T> {
    issuer: Issuer<T>,
    client: HttpClient,
    /// It is locked while the issuer is asked, so that many requests cause one question.
    held: Mutex<Option<Held<T>>>,
}

struct Held<T> {
    credential: Arc<T>,
    expires: Option<SystemTime>,
    renew_at: SystemTime,
}

impl<T> Renewing<T> {
    pub(super) fn new(issuer: Issuer<T>, client: HttpClient) -> Self {
        Self { issuer, client, held: Mutex::new(None) }
    }

    async fn current(&self) -> Result<Arc<T>> {
        let mut held = self.held.lock().await;
        if let Some(held) = &*held
            && SystemTime::now() < held.renew_at
        {
            return Ok(held.credential.clone());
        }
        let outcome = self.ask().await;
        let now = SystemTime::now();
        let (credential, expires) = match (outcome, &*held) {
            (Ok(issued), _) => (Arc::new(issued.credential), issued.expires),
            (Err(error), Some(old)) if old.expires.is_none_or(|expires| now < expires) => {
                tracing::debug!("{error}; the credentials in hand are used for now");
                (old.credential.clone(), old.expires)
            }
            (Err(error), _) => return Err(error),
        };
        let renew_at = match expires {
            Some(expires) => (expires - RENEWAL_MARGIN).max(now + RENEWAL_PAUSE).min(expires),
            None => now + self.issuer.unstated_life,
        };
        *held = Some(Held { credential: credential.clone(), expires, renew_at });
        Ok(credential)
    }

    async fn ask(&self) -> Result<Issued<T>> {
        let Issuer { name, context, endpoints, issue, .. } = &self.issuer;
        let is_down = Arc::new(AtomicBool::new(false));
        let sender = Sender {
            client: self.client.clone(),
            endpoints: endpoints.clone(),
            disabled_host: self.issuer.disabled_host,
            is_down: is_down.clone(),
        };
        let why = match issue(context.clone().with_http_send(sender)).await {
            Ok(Some(issued)) => return Ok(issued),
            Ok(None) => "it is incomplete".to_owned(),
            Err(error) => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
        };
        let why = format!("{name} gives no credentials: {why}");
        Err(if is_down.load(Ordering::Relaxed) {
            network_error(why).blamed_on(Blame::Outage)
        } else {
            Error::denied(why).blamed_on(Blame::Credentials)
        })
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let wrap = |error: Error| object_store::Error::Generic { store: "", source: error.into() };
        self.current().await.map_err(wrap)
    }
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Renewing({})", self.issuer.name)
    }
}

/// Sends the requests of one question to an issuer.
#[derive(Debug)]
struct Sender {
    client: HttpClient,
    endpoints: Vec<(&'static str, String)>,
    disabled_host: Option<&'static str>,
    /// Whether a server was down, which the errors of `reqsign` do not always say.
    is_down: Arc<AtomicBool>,
}

impl HttpSend for Sender {
    async fn http_send(
        &self,
        mut request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let uri = request.uri().clone();
        let is_for = |start: &str| uri.host().is_some_and(|host| host.starts_with(start));
        if self.disabled_host.is_some_and(is_for) {
            return Err(reqsign_core::Error::config_invalid("AWS_EC2_METADATA_DISABLED is set"));
        }
        if let Some((_, endpoint)) = self.endpoints.iter().find(|(start, _)| is_for(start)) {
            let path = uri.path_and_query().map_or("/", |path| path.as_str());
            *request.uri_mut() = format!("{}{path}", endpoint.trim_end_matches('/')).parse()?;
        }
        let host = request.uri().host().unwrap_or_default().to_owned();
        let unreachable = |error| {
            self.is_down.store(true, Ordering::Relaxed);
            reqsign_core::Error::unexpected(format!("cannot reach {host}: {}", root_cause(&error)))
        };
        let response = self.client.execute(request.map(Into::into)).await.map_err(unreachable)?;
        if matches!(response.status().as_u16(), 408 | 429 | 500..=599) {
            self.is_down.store(true, Ordering::Relaxed);
        }
        let (head, body) = response.into_parts();
        Ok(http::Response::from_parts(head, body.bytes().await.map_err(unreachable)?))
    }
}

/// This machine's files and programs, and the hashes that signing needs.
#[derive(Debug)]
struct System;

impl FileRead for System {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let unreadable = |error| reqsign_core::Error::config_invalid(format!("{path}: {error}"));
        std::fs::read(path).map_err(unreadable)
    }
}

impl CommandExecute for System {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        let finished = tokio::task::spawn_blocking(move || command.output()).await;
        let output = finished.unwrap_or_else(|lost| Err(lost.into())).map_err(|error| {
            reqsign_core::Error::config_invalid(format!("cannot run {program}: {error}"))
        })?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Ok(sha1::Sha1::digest(input).into())
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(sha2::Sha256::digest(input).into())
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Ok(keyed_hash(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(keyed_hash(hmac::HMAC_SHA256, key, input))
    }
}

fn keyed_hash<const N: usize>(algorithm: hmac::Algorithm, key: &[u8], input: &[u8]) -> [u8; N] {
    let tag = hmac::sign(&hmac::Key::new(algorithm, key), input);
    tag.as_ref().try_into().expect("the algorithm gives this many bytes")
}
