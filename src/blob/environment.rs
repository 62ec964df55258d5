//! The variables of `huggingface_hub`, read as it reads them.

use std::path::PathBuf;

pub(super) const PUBLIC_HUB: &str = "https://huggingface.co";

/// A variable that is set and not blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A variable that holds a path, which may start with `~`.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

/// The Hub's address, with no slash at its end.
pub(crate) fn hub_endpoint() -> String {
    variable("HF_ENDPOINT").map_or(PUBLIC_HUB.into(), |url| url.trim_end_matches('/').into())
}

pub(crate) fn cache_home() -> Option<PathBuf> {
    path_variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

pub(crate) fn hub_home() -> Option<PathBuf> {
    path_variable("HF_HOME").or_else(|| Some(cache_home()?.join("huggingface")))
}

/// Where `huggingface_hub` keeps its downloads.
pub(crate) fn hub_cache() -> Option<PathBuf> {
    path_variable("HF_HUB_CACHE")
        .or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(hub_home()?.join("hub")))
}
