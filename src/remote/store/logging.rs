//! Logs the failed requests that make `object_store` retry.
//!
//! The crate's own events never reach our log, so its HTTP client is wrapped instead. The wrapper
//! sees each try and why it failed, but not the try's number or the wait that follows. It does not
//! see a body that breaks off.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use crate::blob::redacted;
use crate::remote::client::root_cause;

/// Makes the crate's usual HTTP client, and wraps it.
#[derive(Debug)]
pub(super) struct LoggingConnector {
    pub(super) max_retries: usize,
}

impl HttpConnector for LoggingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(LoggingClient { inner, max_retries: self.max_retries }))
    }
}

#[derive(Debug)]
struct LoggingClient {
    inner: HttpClient,
    max_retries: usize,
}

#[async_trait]
impl HttpService for LoggingClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let result = self.inner.execute(request).await;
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
