//! What AWS's own tools read and `object_store` does not: profiles in `~/.aws`, and a few variables.
//!
//! The order is AWS's. Keys or a web identity in variables come first, then the profile, and then a
//! container's or machine's role. Only the profile is read here; the crate does the rest.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use object_store::aws::AwsCredential;
use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ProcessCredentialProvider, Profile, SharedConfig,
};
use reqsign_core::{Context, ProvideCredentialDyn};

use super::credentials::{Issued, Issuer, local_context};
use super::variables::{Translated, Variables};
use crate::base::{Blame, Error, Result};
use crate::remote::outage::warn_seldom;

/// A tool may put new keys in the file at any time, and reading it is cheap.
const FILE_KEYS_LIFE: Duration = Duration::from_secs(1);
/// A program may ask the user for a password each time that it runs.
const PROGRAM_KEYS_LIFE: Duration = Duration::from_secs(24 * 3600);

/// A profile with one of these says where its credentials come from.
const CREDENTIAL_KEYS: [&str; 5] =
    ["aws_access_key_id", "role_arn", "sso_session", "sso_start_url", "credential_process"];
const OTHER_KEYS: [&str; 4] = ["region", "endpoint_url", "services", "output"];

pub(super) fn configure(
    variables: &Variables,
) -> Result<(Translated, Option<Issuer<AwsCredential>>)> {
    let mut settings = Translated::new();
    if let Some(endpoint) = metadata_endpoint(variables) {
        settings.push(("AWS_METADATA_ENDPOINT", endpoint.trim_end_matches('/').to_owned()));
    }
    // Objects are deleted one at a time, and not every store takes the request for many.
    settings.push(("AWS_DISABLE_BULK_DELETE", "true".into()));

    let has_credentials = needs_no_credentials(variables)
        || variables.has_any(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
        || (variables.has_any(&["AWS_WEB_IDENTITY_TOKEN_FILE"])
            && variables.has_any(&["AWS_ROLE_ARN"]));
    let context = local_context(variables.to_map());
    let profile = match load(&SharedConfig::new(), &context) {
        Ok(profile) => profile,
        Err(_) if has_credentials => return Ok((settings, None)),
        Err(error) => return Err(error),
    };
    settings.extend(profile.region().map(|region| ("AWS_REGION", region.to_owned())));
    if !variables.has_any(&["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]) {
        let endpoint = s3_endpoint(&profile, variables, &context)?;
        settings.extend(endpoint.map(|endpoint| ("AWS_ENDPOINT_URL", endpoint)));
    }

    let has_any = |keys: &[&str]| keys.iter().any(|key| profile.get(key).is_some());
    if has_credentials {
        Ok((settings, None))
    } else if has_any(&["credential_source"]) {
        // Managed notebooks write such a profile for the role that they already run with.
        warn_seldom(
            ("credential source", profile.name()),
            format_args!(
                "the role of the AWS profile {:?} cannot be assumed from a credential_source, so \
                 that of the container or machine is used",
                profile.name()
            ),
        );
        Ok((settings, None))
    } else if has_any(&CREDENTIAL_KEYS) {
        Ok((settings, Some(issuer(&profile, variables))))
    } else if variables.has_any(&["AWS_PROFILE"]) && !has_any(&OTHER_KEYS) {
        let why = format!("AWS_PROFILE names {:?}, and ~/.aws has no such profile", profile.name());
        Err(Error::denied(why).blamed_on(Blame::Credentials))
    } else {
        Ok((settings, None))
    }
}

/// The words are those that `object_store` takes for true.
fn needs_no_credentials(variables: &Variables) -> bool {
    let value = variables.get("AWS_SKIP_SIGNATURE").unwrap_or_default().to_ascii_lowercase();
    matches!(value.as_str(), "1" | "true" | "on" | "yes" | "y")
}

pub(super) fn metadata_endpoint(variables: &Variables) -> Option<&str> {
    variables.get("AWS_METADATA_ENDPOINT").or(variables.get("AWS_EC2_METADATA_SERVICE_ENDPOINT"))
}

pub(super) fn is_metadata_service_disabled(variables: &Variables) -> bool {
    variables.get("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

fn load(config: &SharedConfig, context: &Context) -> Result<Profile> {
    let loaded = config.load(context).now_or_never().expect("files are read without waiting");
    loaded.map_err(|error| Error::invalid(format!("cannot read the files in ~/.aws: {error}")))
}

/// The profile's endpoint for S3 alone, or else the one for all services.
fn s3_endpoint(
    profile: &Profile,
    variables: &Variables,
    context: &Context,
) -> Result<Option<String>> {
    let mut nested = profile.get("s3").and_then(nested_endpoint);
    if let Some(services) = profile.get("services") {
        // The crate shows no such section, but takes any section of a credentials file for a
        // profile.
        let file = variables.get("AWS_CONFIG_FILE").unwrap_or("~/.aws/config");
        let config = SharedConfig::new().with_credentials_file(file);
        let section = load(&config.with_profile(format!("services {services}")), context)?;
        nested = section.get("s3").and_then(nested_endpoint).or(nested);
    }
    Ok(nested.or(profile.endpoint_url().map(str::to_owned)))
}

/// The `endpoint_url` among the indented lines under a key.
fn nested_endpoint(lines: &str) -> Option<String> {
    let mut pairs = lines.lines().filter_map(|line| line.split_once('='));
    let (_, endpoint) = pairs.find(|(key, _)| key.trim() == "endpoint_url")?;
    Some(endpoint.trim().to_owned())
}

fn issuer(profile: &Profile, variables: &Variables) -> Issuer<AwsCredential> {
    let (provider, unstated_life) = provider(profile);
    let mut environment = variables.to_map();
    // A role cannot be assumed without a region.
    environment.insert("AWS_REGION".into(), profile.region().unwrap_or("us-east-1").into());

    let mut endpoints = Vec::new();
    for (host, service) in [("sts.", "STS"), ("portal.sso.", "SSO"), ("oidc.", "SSO_OIDC")] {
        let own = variables.get(&format!("AWS_ENDPOINT_URL_{service}"));
        endpoints.extend(own.or(profile.endpoint_url()).map(|url| (host, url.to_owned())));
    }
    let issue = move |context: Context| {
        let provider = provider.clone();
        async move { Ok(provider.provide_credential_dyn(&context).await?.map(issued)) }.boxed()
    };
    Issuer {
        name: format!("the AWS profile {:?}", profile.name()),
        context: local_context(environment),
        unstated_life,
        endpoints,
        disabled_host: None,
        issue: Box::new(issue),
    }
}

/// Only the provider that the profile names is asked, since a chain would hide why it failed.
fn provider(
    profile: &Profile,
) -> (Arc<dyn ProvideCredentialDyn<Credential = Credential>>, Duration) {
    let role = profile.get("role_arn");
    if let (Some(role), Some(file)) = (role, profile.get("web_identity_token_file")) {
        let provider =
            AssumeRoleWithWebIdentityCredentialProvider::with_config(role.into(), file.into());
        return (Arc::new(provider), FILE_KEYS_LIFE);
    }
    if let (None, None, Some(command)) =
        (role, profile.get("aws_access_key_id"), profile.get("credential_process"))
    {
        let provider = ProcessCredentialProvider::new().with_command(command);
        return (Arc::new(provider), PROGRAM_KEYS_LIFE);
    }
    // What is left of the chain is keys, roles and SSO.
    let chain = DefaultCredentialProvider::builder().no_env().no_web_identity().no_process();
    (Arc::new(chain.no_ecs().no_imds().build()), FILE_KEYS_LIFE)
}

fn issued(found: Credential) -> Issued<AwsCredential> {
    let credential = AwsCredential {
        key_id: found.access_key_id,
        secret_key: found.secret_access_key,
        token: found.session_token,
    };
    Issued { credential, expires: found.expires_in.map(|time| time.as_system_time()) }
}
