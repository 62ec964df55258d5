//! Watches the HTTP requests that `object_store` sends.
//!
//! The crate keeps the status of many failures to itself, reads no header of a copy's response, and
//! logs where we cannot see. So its HTTP client is wrapped. The wrapper logs each try that fails,
//! and leaves an [`Answer`] for the call that [`observe`] runs. It does not see a try's number, the
//! wait that follows, or a body that breaks off later.

use std::cell::RefCell;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, HeaderMap};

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
    headers: HeaderMap,
    /// The XML of a copy's result or of a 404. No other body is kept.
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
#[derive(Debug)]
pub(super) struct ObservingConnector {
    pub(super) max_retries: usize,
}

impl HttpConnector for ObservingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(ObservingClient { inner, max_retries: self.max_retries }))
    }
}

#[derive(Debug)]
struct ObservingClient {
    inner: HttpClient,
    max_retries: usize,
}

impl ObservingClient {
    /// Sends a request, and fills in `answer` as far as it gets.
    async fn exchange(
        &self,
        request: HttpRequest,
        answer: &mut Answer,
    ) -> Result<HttpResponse, HttpError> {
        let is_copy = has_any_header(&request, COPY_HEADERS);
        answer.is_from_metadata_service = has_any_header(&request, METADATA_HEADERS);

        let response = self.inner.execute(request).await?;
        answer.status = Some(response.status().as_u16());
        answer.headers = response.headers().clone();
        if !is_copy && response.status() != 404 {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        answer.body = String::from_utf8_lossy(&body).into_owned();
        Ok(HttpResponse::from_parts(head, body.into()))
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
        let _ = LAST_ANSWER.try_with(|last| last.replace(answer));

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
            self.max_retries + 1
        );
        result
    }
}
