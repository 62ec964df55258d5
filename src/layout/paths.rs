//! The parts of a file's relative name, which has `/` between them on every system.

/// The folders of a name, without their last slash, and the file's own name.
pub(super) fn folder_and_file(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}

/// The folders of a name with their last slash, so that a file's name can follow.
pub(super) fn folder_prefix(name: &str) -> &str {
    match name.rfind('/') {
        Some(slash) => &name[..=slash],
        None => "",
    }
}

/// The name of the folder that holds a file, unless the file lies at the top.
pub(super) fn parent_name(name: &str) -> Option<&str> {
    name.rsplit('/').nth(1)
}

/// How many folders lie above a file.
pub(super) fn depth(name: &str) -> usize {
    name.matches('/').count()
}

/// `name` in `folder`, which is empty for the top.
pub(super) fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{}/{name}", folder.trim_end_matches('/'))
    }
}

/// Whether a link is a URL, an absolute path, or leaves its folder.
pub(crate) fn is_outside(link: &str) -> bool {
    link.contains("://") || link.starts_with('/') || link.starts_with("../")
}
