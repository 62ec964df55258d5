//! Watches the HTTP requests that `object_store` sends.
//!
//! The crate keeps the status of many failures to itself, reads no header of a copy's response, and
//! logs where we cannot see. So its HTTP client is wrapped. The wrapper logs each try that fails,
//! and leaves an [`Answer`] for the call that [`observe`] runs. It does not see a try's number, the
//! wait that follows, or a body that breaks off later.
//!
//! It is also the one place that every request passes, so it follows a bucket to its `region`, keeps
//! `odd_keys` out of listings, and holds back requests to a metadata service that is switched off.

use std::cell::RefCell;
use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{Certificate, ClientOptions, HeaderMap};

use super::odd_keys::without_odd_keys;
use super::region::BucketRegion;
use crate::blob::redacted;
use crate::remote::client::root_cause;

/// A request with one of these asks S3 or Google Cloud Storage for a copy.
const COPY_HEADERS: [&str; 2] = ["x-amz-copy-source", "x-goog-copy-source"];
/// A request with one of these asks EC2's metadata service for credentials.
const METADATA_HEADERS: [&str; 2] =
    ["x-aws-ec2-metadata-token-ttl-seconds", "x-aws-ec2-metadata-token"];

tokio::task_local! {
    static LAST_ANSWER: RefCell<Answer>;
}

/// What came of the last request of a call.
#[derive(Default)]
pub(super) struct Answer {
    /// `None` if no response came.
    pub(super) status: Option<u16>,
    pub(super) is_from_metadata_service: bool,
    /// How many requests to the store the call has made, retries included.
    pub(super) tries: usize,
    headers: HeaderMap,
    /// The XML of a copy's result or of a failure. No other body is kept.
    body: String,
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text of the body's first element of this name.
    pub(super) fn element(&self, name: &str) -> Option<&str> {
        let (_, rest) = self.body.split_once(&format!("<{name}>"))?;
        Some(rest.split_once('<')?.0)
    }

    /// The store's own name for a failure, such as `NoSuchBucket`.
    pub(super) fn error_code(&self) -> Option<&str> {
        self.header("x-ms-error-code").or_else(|| self.element("Code"))
    }

    /// Whether the store lacks what the request asks for.
    pub(super) fn is_not_implemented(&self) -> bool {
        self.status == Some(501) || self.error_code() == Some("NotImplemented")
    }
}

/// Runs one call of the crate, and returns its result with the answer to its last request.
pub(super) async fn observe<T>(call: impl Future<Output = T>) -> (T, Answer) {
    let observed = async {
        let result = call.await;
        (result, LAST_ANSWER.with(RefCell::take))
    };
    LAST_ANSWER.scope(RefCell::default(), observed).await
}

/// Makes the crate's usual HTTP client, and wraps it.
#[derive(Clone, Debug)]
pub(super) struct ObservingConnector {
    pub(super) max_retries: usize,
    /// They are trusted besides the system's.
    pub(super) certificates: Vec<Certificate>,
    pub(super) refuses_metadata_service: bool,
    pub(super) region: Option<Arc<BucketRegion>>,
}

impl ObservingConnector {
    pub(super) fn plain_client(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let certificates = self.certificates.iter().cloned();
        let options = certificates.fold(options.clone(), ClientOptions::with_root_certificate);
        ReqwestConnector::default().connect(&options)
    }
}

impl HttpConnector for ObservingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = self.plain_client(options)?;
        Ok(HttpClient::new(ObservingClient { inner, connector: self.clone() }))
    }
}

#[derive(Debug)]
struct ObservingClient {
    inner: HttpClient,
    connector: ObservingConnector,
}

impl ObservingClient {
    /// Sends a request, and fills in `answer` as far as it gets.
    async fn exchange(
        &self,
        request: HttpRequest,
        answer: &mut Answer,
    ) -> Result<HttpResponse, HttpError> {
        let is_copy = has_any_header(&request, COPY_HEADERS);
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        answer.is_from_metadata_service = has_any_header(&request, METADATA_HEADERS);
        if answer.is_from_metadata_service && self.connector.refuses_metadata_service {
            let why = "AWS_EC2_METADATA_DISABLED is set";
            return Err(HttpError::new_boxed(HttpErrorKind::Unknown, why.into()));
        }

        let response = self.send_to_region(request).await?;
        let status = response.status();
        answer.headers = response.headers().clone();
        if status.is_success() && !is_copy && !is_listing {
            answer.status = Some(status.as_u16());
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        answer.status = Some(status.as_u16());
        if status.is_success() && is_listing {
            return Ok(HttpResponse::from_parts(head, without_odd_keys(body).into()));
        }
        answer.body.clone_from(&body);
        // The crate would retry it as it does any other 5xx.
        if status == StatusCode::NOT_IMPLEMENTED {
            head.status = StatusCode::METHOD_NOT_ALLOWED;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }

    async fn send_to_region(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(region) = &self.connector.region else { return self.inner.execute(request).await };
        if !region.is_known_to_differ() {
            let response = self.inner.execute(request.clone()).await?;
            if !region.learn_from(&response) {
                return Ok(response);
            }
        }
        region.correct(&mut request).await?;
        self.inner.execute(request).await
    }
}

fn has_any_header(request: &HttpRequest, names: [&str; 2]) -> bool {
    names.iter().any(|name| request.headers().contains_key(*name))
}

#[async_trait]
impl HttpService for ObservingClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let mut answer = Answer::default();
        let result = self.exchange(request, &mut answer).await;
        // A call that is not observed, such as an abort, has no use for its answer.
        let _ = LAST_ANSWER.try_with(|last| {
            answer.tries = last.borrow().tries + usize::from(!answer.is_from_metadata_service);
            last.replace(answer)
        });

        let why = match &result {
            Ok(response) if matches!(response.status().as_u16(), 408 | 429 | 500..=599) => {
                format!("the store answered {}", response.status())
            }
            Ok(_) => return result,
            Err(error) => root_cause(error),
        };
        tracing::debug!(
            "{method} {} failed: {why}; a request that is safe to repeat gets up to {} tries",
            redacted(&uri.to_string()),
            self.connector.max_retries + 1
        );
        result
    }
}
