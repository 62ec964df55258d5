//! The variables of `huggingface_hub`, read as it reads them.

use std::path::PathBuf;

pub(crate) const PUBLIC_HUB: &str = "https://huggingface.co";
/// The origins of the public Hub.
pub(crate) const HUB_ORIGINS: [&str; 2] = [PUBLIC_HUB, "https://hf.co"];

/// A variable that is set and not blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() { None } else { Some(value.to_owned()) }
}

/// A variable that holds a path, which may start with `~` and hold other variables.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(expand_variables(&variable(name)?));
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

/// Replaces `$NAME` and `${NAME}` as Python's `expandvars` does: one that is not set stays.
fn expand_variables(text: &str) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name_len = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let bare = part.split_at(name_len.unwrap_or(part.len()));
        let (name, rest) = part.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(bare);
        match std::env::var(name) {
            Ok(value) => expanded.extend([&value, rest]),
            Err(_) => expanded.extend(["$", part]),
        }
    }
    expanded
}

/// The Hub's address, with no slash at its end.
pub(crate) fn hub_endpoint() -> String {
    let endpoint = variable("HF_ENDPOINT");
    endpoint.as_deref().unwrap_or(PUBLIC_HUB).trim_end_matches('/').to_owned()
}

/// The folder for the caches of all programs.
pub(crate) fn cache_home() -> Option<PathBuf> {
    path_variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

/// Where `huggingface_hub` keeps its token and caches.
pub(crate) fn hub_home() -> Option<PathBuf> {
    path_variable("HF_HOME").or_else(|| Some(cache_home()?.join("huggingface")))
}

/// Where `huggingface_hub` keeps its downloads.
pub(crate) fn hub_cache() -> Option<PathBuf> {
    for name in ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"] {
        if let Some(path) = path_variable(name) {
            return Some(path);
        }
    }
    Some(hub_home()?.join("hub"))
}
