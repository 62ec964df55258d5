//! What Google's own tools read and `object_store` does not: the emulator's address, and credentials
//! files of external and impersonated accounts.

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use object_store::gcp::GcpCredential;
use reqsign_core::{Context, ProvideCredential};
use reqsign_google::{FileCredentialProvider, Token};

use super::aws;
use super::credentials::{Issued, Issuer, local_context};
use super::variables::{Translated, Variables};

const UNSTATED_LIFE: Duration = Duration::from_secs(600);
/// The only one that the file of an external account on AWS may name.
const EC2_METADATA_HOST: &str = "169.254.169.254";
/// With one of these, `object_store` does not look at the application's default credentials.
const OWN_CREDENTIALS: [&str; 5] = [
    "SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_BEARER_TOKEN",
];

pub(super) fn configure(variables: &Variables) -> (Translated, Option<Issuer<GcpCredential>>) {
    let mut settings = Translated::new();
    if let Some(host) = variables.get("STORAGE_EMULATOR_HOST")
        && variables.get("GOOGLE_BASE_URL").is_none()
    {
        let scheme = if host.contains("://") { "" } else { "http://" };
        settings.push(("GOOGLE_BASE_URL", format!("{scheme}{}", host.trim_end_matches('/'))));
        settings.push(("GOOGLE_SKIP_SIGNATURE", "true".into()));
    }
    (settings, issuer(variables))
}

fn issuer(variables: &Variables) -> Option<Issuer<GcpCredential>> {
    if variables.has_any(&OWN_CREDENTIALS) {
        return None;
    }
    let path = match variables.get("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(path) => PathBuf::from(path),
        None => std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"),
    };
    // A file that cannot be read is for `object_store` to report.
    let file: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
    if !matches!(file["type"].as_str()?, "external_account" | "impersonated_service_account") {
        return None;
    }

    let provider = FileCredentialProvider::new(std::path::absolute(&path).ok()?.to_str()?);
    let issue = move |context: Context| {
        let provider = provider.clone();
        async move {
            let found = provider.provide_credential(&context).await?;
            Ok(found.and_then(|found| found.token).map(issued))
        }
        .boxed()
    };
    // An external account may prove itself by AWS's keys.
    let aws_variables = Variables::of_service("s3");
    let mut environment = aws_variables.to_map();
    environment.extend(variables.to_map());
    let token_host = variables.get("CLOUDSDK_AUTH_TOKEN_HOST");
    let token_host = token_host.map(|url| url.trim_end_matches("/token").to_owned());
    let mut endpoints = Vec::from_iter(token_host.map(|url| ("oauth2.googleapis.com", url)));
    let mut disabled_host = None;
    if file["credential_source"]["environment_id"].is_string() {
        let own = aws::metadata_endpoint(&aws_variables);
        endpoints.extend(own.map(|url| (EC2_METADATA_HOST, url.to_owned())));
        if aws::is_metadata_service_disabled(&aws_variables) {
            disabled_host = Some(EC2_METADATA_HOST);
        }
    }
    Some(Issuer {
        name: path.display().to_string(),
        context: local_context(environment),
        unstated_life: UNSTATED_LIFE,
        endpoints,
        disabled_host,
        issue: Box::new(issue),
    })
}

fn issued(token: Token) -> Issued<GcpCredential> {
    let expires = token.expires_at.map(|time| time.as_system_time());
    Issued { credential: GcpCredential { bearer: token.access_token }, expires }
}
