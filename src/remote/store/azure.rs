//! The variables of Azure's own command line, under the names that `object_store` has for them.
//!
//! The crate's own names win, then the command line's, and then the parts of a connection string.

use super::variables::{Translated, Variables};
use crate::base::{Error, Result};

const ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
const OWN_SECRETS: [&str; 6] = [
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_MASTER_KEY",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
];

/// `url_account` is the account that the URL names.
pub(super) fn configure(variables: &Variables, url_account: Option<&str>) -> Result<Translated> {
    let named = variables.get(ACCOUNT).or(variables.get("AZURE_STORAGE_ACCOUNT"));
    let mut connection = variables.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    if named.is_some() && account_of(connection) != named {
        connection = "";
    }
    let account = named.or(account_of(connection));
    if let (Some(account), Some(wanted)) = (account, url_account)
        && account != wanted
    {
        let why =
            format!("the URL names the account {wanted}, but the variables are for {account}");
        return Err(Error::invalid(why));
    }

    let endpoint = part(connection, "BlobEndpoint");
    // The crate wants a name even where the endpoint is a host of the user's own.
    let stand_in = endpoint.and_then(|url| url.split_once("://")?.1.split('.').next());
    let account = account.or(url_account).or(stand_in);
    let mut settings = Translated::from_iter(account.map(|name| (ACCOUNT, name.to_owned())));
    if !variables.has_any(&OWN_SECRETS) {
        let key = variables.get("AZURE_STORAGE_KEY").or(part(connection, "AccountKey"));
        settings.extend(key.map(|key| ("AZURE_STORAGE_ACCOUNT_KEY", key.to_owned())));
        let token = part(connection, "SharedAccessSignature");
        settings.extend(token.map(|token| ("AZURE_STORAGE_SAS_TOKEN", token.to_owned())));
    }
    if !variables.has_any(&["AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"]) {
        let protocol = part(connection, "DefaultEndpointsProtocol").unwrap_or("https");
        let by_suffix = account.zip(part(connection, "EndpointSuffix"));
        let by_suffix =
            by_suffix.map(|(name, suffix)| format!("{protocol}://{name}.blob.{suffix}"));
        let endpoint = endpoint.map(str::to_owned).or(by_suffix);
        settings.extend(endpoint.map(|url| ("AZURE_STORAGE_ENDPOINT", url)));
    }
    let emulator = part(connection, "UseDevelopmentStorage");
    settings.extend(emulator.map(|flag| ("AZURE_STORAGE_USE_EMULATOR", flag.to_owned())));
    Ok(settings)
}

/// A string with a SAS token may name its account only in the endpoint.
fn account_of(connection: &str) -> Option<&str> {
    part(connection, "AccountName").or_else(|| {
        let (_, host) = part(connection, "BlobEndpoint")?.split_once("://")?;
        let (account, rest) = host.split_once('.')?;
        rest.starts_with("blob.").then_some(account)
    })
}

/// A value in a text such as `AccountName=a;AccountKey=b==`.
fn part<'a>(connection: &'a str, name: &str) -> Option<&'a str> {
    let mut parts = connection.split(';').filter_map(|part| part.split_once('='));
    let (_, value) = parts.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim())
}
