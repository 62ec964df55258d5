//! Relative names with `/` between their parts, as repos, buckets and archives have them.
//!
//! `.` and `..` are worked out in the text alone. No file system is asked, so links play no part.

/// `name` under `base`, with `.` and `..` worked out. Each `..` that climbs above the top stays, at
/// the start of the result.
pub(crate) fn resolve_dots(base: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in base.split('/').chain(name.split('/')) {
        match (part, parts.last()) {
            ("" | ".", _) => {}
            ("..", Some(&last)) if last != ".." => parts.truncate(parts.len() - 1),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// As [`resolve_dots`], but `None` if the name climbs above the top.
pub(crate) fn join_names(base: &str, name: &str) -> Option<String> {
    let joined = resolve_dots(base, name);
    if joined == ".." || joined.starts_with("../") { None } else { Some(joined) }
}

/// An archive member's name in one spelling. One that climbs out stays as it is: it is only a key.
pub(crate) fn member_name(name: &str) -> String {
    join_names("", name).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_climbs_above_the_top_is_refused() {
        for (base, name, joined) in [("a/b", "./..//c", "a/c"), ("a", "..", ""), ("", "..a", "..a")]
        {
            assert_eq!(join_names(base, name).unwrap(), joined);
        }
        for (name, resolved) in [("../..", ".."), ("../../a/b/..", "../a"), ("../../..", "../..")] {
            assert_eq!(resolve_dots("a", name), resolved);
            assert_eq!(join_names("a", name), None);
        }
    }
}
