//! The environment variables of one service, as they were when a bucket was opened.

use std::collections::HashMap;

/// Names and values, sorted. It has no `Debug`, since values may be secret.
#[derive(Clone)]
pub(super) struct Variables(pub(super) Vec<(String, String)>);

/// Settings for `object_store` that other tools' variables and files stand for, by its own names.
pub(super) type Translated = Vec<(&'static str, String)>;

impl Variables {
    pub(super) fn of_service(scheme: &str) -> Self {
        let prefixes: &[&str] = match scheme {
            "s3" => &["AWS_"],
            "gs" => &["GOOGLE_", "SERVICE_ACCOUNT", "STORAGE_EMULATOR_HOST", "CLOUDSDK_"],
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
        Self(variables)
    }

    /// A value that is not blank.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(own, _)| own == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.get(name).is_some())
    }

    /// Those that are not blank.
    pub(super) fn to_map(&self) -> HashMap<String, String> {
        self.0.iter().filter(|(_, value)| !value.trim().is_empty()).cloned().collect()
    }

    /// Those that say where the service is. They are part of the disk cache's keys.
    pub(super) fn address(&self) -> Vec<&(String, String)> {
        let is_address = |name: &str| is_endpoint(name) || name.contains("ACCOUNT_NAME");
        self.0.iter().filter(|(name, _)| is_address(name)).collect()
    }
}

pub(super) fn is_endpoint(variable: &str) -> bool {
    variable.contains("ENDPOINT") || variable.contains("BASE_URL")
}
