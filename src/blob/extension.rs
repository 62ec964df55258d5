//! The extension of a file's name.

/// A name's extension, in lower case and without the dot. A URL's query is not part of it.
pub(crate) fn extension(name: &str) -> String {
    let name =
        if name.contains("://") { name.split(['?', '#']).next().unwrap_or(name) } else { name };
    let file = name.rsplit('/').next().unwrap_or(name);
    let (_, extension) = file.rsplit_once('.').unwrap_or_default();
    extension.to_ascii_lowercase()
}

/// Whether a name ends with one of these extensions, in any case.
pub(crate) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let Some((_, found)) = name.rsplit_once('.') else { return false };
    extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension))
}
