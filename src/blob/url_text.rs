//! What can be told of a URL from its text alone: its scheme, and the parts that may be secret.
//!
//! Nothing here can fail, so it also serves for the messages about text that does not parse. A
//! chain is a text such as `zip://a.mp4::https://host/b.zip`, whose links `::` separates.

/// Whether `text` starts with a scheme, and so is not a plain path.
pub(crate) fn is_url(text: &str) -> bool {
    split_scheme(text).is_some()
}

/// The scheme in lower case, and what follows its `://`.
pub(super) fn split_scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if is_scheme { Some((scheme.to_ascii_lowercase(), rest)) } else { None }
}

/// A path, URL or chain as a message may show it: with no password and no signature.
pub(crate) fn redacted(text: &str) -> String {
    let (members, outer) = text.split_at(outer_link_start(text));
    format!("{members}{}", without_secrets(outer))
}

/// The offset of the link that names the outermost file, which is the one that may hold secrets.
fn outer_link_start(text: &str) -> usize {
    // A web address may hold `::` itself, so all that follows its start belongs to it.
    if let Some(start) = http_link_start(text) {
        return start;
    }
    let Some((first, rest)) = text.split_once("::") else { return 0 };
    if !is_member_link(first) {
        return 0;
    }
    match rest.rsplit_once("::") {
        Some((_, last)) if is_member_link(rest) => text.len() - last.len(),
        _ => text.len() - rest.len(),
    }
}

/// The offset of a chain's first `http://` or `https://` link, whatever links come before it.
pub(super) fn http_link_start(text: &str) -> Option<usize> {
    let mut start = 0;
    loop {
        let link = &text[start..];
        if starts_with_any_case(link, "http://") || starts_with_any_case(link, "https://") {
            return Some(start);
        }
        start += link.find("::")? + 2;
    }
}

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).unwrap_or_default().eq_ignore_ascii_case(prefix)
}

fn is_member_link(text: &str) -> bool {
    matches!(split_scheme(text), Some((scheme, _)) if scheme == "zip" || scheme == "tar")
}

/// One URL without its user, password, query and fragment.
pub(super) fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = split_scheme(text) else { return text.to_owned() };
    // In these, `@` and `?` belong to a revision or a name.
    if scheme == "hf" || scheme == "file" {
        return text.to_owned();
    }
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    // On Azure, a container stands where a user would.
    let is_azure = matches!(&*scheme, "az" | "azure" | "abfs" | "abfss");
    let host_start = match authority.rfind('@') {
        Some(_) if is_azure && !authority.contains(':') => 0,
        Some(at) => at + 1,
        None => 0,
    };
    format!("{scheme}://{}", &rest[host_start..])
}
