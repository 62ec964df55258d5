//! Following an S3 bucket to its region.
//!
//! `object_store` signs each request for the region that it was given, or else for `us-east-1`. S3
//! refuses that for a bucket elsewhere, and names the right region. From then on each request is
//! readdressed and signed anew on its way out, so a bucket in the expected region costs nothing.

use std::sync::{OnceLock, Weak};

use http::header::AUTHORIZATION;
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};

const BUCKET_REGION: &str = "x-amz-bucket-region";
const PAYLOAD_HASH: &str = "x-amz-content-sha256";

#[derive(Debug)]
pub(super) struct BucketRegion {
    assumed: String,
    /// Set only if it is another.
    actual: OnceLock<String>,
    /// It is weak because the provider's own HTTP client holds this.
    pub(super) credentials: OnceLock<Weak<dyn CredentialProvider<Credential = AwsCredential>>>,
}

impl BucketRegion {
    pub(super) fn new(assumed: String) -> Self {
        Self { assumed, actual: OnceLock::new(), credentials: OnceLock::new() }
    }

    pub(super) fn is_known_to_differ(&self) -> bool {
        self.actual.get().is_some()
    }

    /// Whether `response` refuses a request for its region. The right one is then known.
    pub(super) fn learn_from(&self, response: &HttpResponse) -> bool {
        let Some(Ok(region)) = response.headers().get(BUCKET_REGION).map(|it| it.to_str()) else {
            return false;
        };
        let is_name = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !matches!(response.status().as_u16(), 301 | 400) || !is_name || region == self.assumed {
            return false;
        }
        tracing::debug!("the bucket is in {region}, not in {}", self.assumed);
        self.actual.get_or_init(|| region.to_owned());
        true
    }

    /// Makes a request for the assumed region into one for the actual one.
    pub(super) async fn correct(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let Some(actual) = self.actual.get() else { return Ok(()) };
        let url = readdressed(&request.uri().to_string(), &self.assumed, actual);
        *request.uri_mut() = url.parse().map_err(failure::<http::uri::InvalidUri>)?;

        // Requests for credentials pass here too, and have no such header.
        let Some(hash) = request.headers().get(PAYLOAD_HASH) else { return Ok(()) };
        let digest = from_hex(hash.to_str().unwrap_or_default());
        let Some(provider) = self.credentials.get().and_then(Weak::upgrade) else { return Ok(()) };
        let credential = provider.get_credential().await.map_err(failure)?;
        request.headers_mut().remove(AUTHORIZATION);
        request.headers_mut().remove("x-amz-security-token");
        AwsAuthorizer::new(&credential, "s3", actual)
            .with_sign_payload(digest.is_some())
            .try_authorize(request, digest.as_deref())
            .map_err(failure)
    }
}

fn failure<E: std::error::Error + Send + Sync + 'static>(error: E) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

/// Changes the region in a host of AWS. Any other endpoint stays.
fn readdressed(url: &str, from: &str, to: &str) -> String {
    let host = |region| format!("s3.{region}.amazonaws.com/");
    match url.split_once(&host(from)) {
        Some((before, path)) if before.matches('/').count() == 2 => {
            format!("{before}{}{path}", host(to))
        }
        _ => url.to_owned(),
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let pairs = (0..text.len()).step_by(2);
    pairs.map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_region_in_a_host_of_aws_is_changed() {
        for (url, changed) in [
            ("https://s3.a-1.amazonaws.com/b/a-1", "https://s3.z-2.amazonaws.com/b/a-1"),
            ("https://b.s3.a-1.amazonaws.com/?x", "https://b.s3.z-2.amazonaws.com/?x"),
            ("http://host/s3.a-1.amazonaws.com/c", "http://host/s3.a-1.amazonaws.com/c"),
        ] {
            assert_eq!(readdressed(url, "a-1", "z-2"), changed);
        }
    }
}
