//! Sources that name many files: `shard-{000..999}.tar` and `clips/*.mp4`.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::base::{Error, Limit, Limits, Result};
use crate::dataset::is_glob;

/// A source as a folder and the names that it picks there.
pub(super) enum Pattern {
    Names(Vec<String>),
    Glob(GlobMatcher),
}

/// The folder before the first wildcard, and the rest. `None` if the source names one thing.
pub(super) fn split(source: &str, limits: &Limits) -> Result<Option<(String, Pattern)>> {
    let is_glob = is_glob(source);
    let wildcards: &[char] = if is_glob { &['{', '*', '?', '['] } else { &['{'] };
    let Some(first) = source.find(wildcards).filter(|_| !Path::new(source).exists()) else {
        return Ok(None);
    };
    let (folder, rest) = source.split_at(source[..first].rfind('/').map_or(0, |slash| slash + 1));
    let pattern = if is_glob {
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        Pattern::Glob(glob.map_err(Error::invalid)?.compile_matcher())
    } else {
        Pattern::Names(expand(rest, limits)?)
    };
    Ok(Some((if folder.is_empty() { "." } else { folder }.to_owned(), pattern)))
}

/// As a shell expands `{08..11}` and `{a,b}`.
fn expand(pattern: &str, limits: &Limits) -> Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inner, after)) = after.split_once('}')
    {
        let bounds = inner.split_once("..").and_then(|(from, to)| {
            let width = if from.starts_with('0') && from.len() > 1 { from.len() } else { 0 };
            Some((from.parse::<u64>().ok()?, to.parse::<u64>().ok()?, width))
        });
        let count =
            bounds.map_or(inner.split(',').count() as u64, |(from, to, _)| from.abs_diff(to));
        let total = count.saturating_mul(names.len() as u64);
        limits.check(Limit::ArchiveMembers, total, "the count of files in the pattern")?;
        let choices: Vec<String> = match bounds {
            Some((from, to, width)) => {
                (from.min(to)..=from.max(to)).map(|number| format!("{number:0width$}")).collect()
            }
            None => inner.split(',').map(str::to_owned).collect(),
        };
        let extend = |name: &String| {
            choices.iter().map(|one| format!("{name}{before}{one}")).collect::<Vec<_>>()
        };
        names = names.iter().flat_map(extend).collect();
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        let names = |pattern| expand(pattern, &Limits::default()).unwrap().join(" ");
        assert_eq!(names("s-{098..100}.tar"), "s-098.tar s-099.tar s-100.tar");
        assert_eq!(names("{a,b}/{9..10}"), "a/9 a/10 b/9 b/10");
        assert!(expand("{0..99999999999}", &Limits::default()).is_err());
    }
}
