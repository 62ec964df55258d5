//! Sources that name many files: globs such as `clips/*.mp4`, and braces such as `s-{00..99}.tar`.
//!
//! A glob is matched against a listing of the folder before its first wildcard. Braces expand to
//! names without a listing, so they work on a plain web server too. Only `build` expands braces.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::paths::folder_prefix;
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::is_url;

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) fn has_wildcards(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// Whether a source is a glob. A file whose name has wildcards in it is a file.
pub(crate) fn is_glob(source: &str) -> bool {
    let is_http = source.starts_with("http://") || source.starts_with("https://");
    has_wildcards(source)
        && !is_http
        && !source.contains("::")
        && (is_url(source) || !Path::new(source).exists())
}

/// Splits a glob into the folders before its first wildcard, or before its last part, and the rest.
pub(super) fn split_glob(glob: &str) -> (&str, &str) {
    let fixed = &glob[..glob.find(WILDCARDS).unwrap_or(glob.len())];
    match fixed.rfind('/') {
        Some(slash) => (&glob[..slash], &glob[slash + 1..]),
        None => ("", glob),
    }
}

/// Compiles a glob in which only `**` crosses a slash.
pub(super) fn compile_glob(glob: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(glob).literal_separator(true).build()?.compile_matcher())
}

/// The files that a source of `build` picks in a folder.
pub(super) enum FilePattern {
    Names(Vec<String>),
    Glob(GlobMatcher),
}

impl FilePattern {
    /// Gives the folder before the first wildcard or brace, and the pattern after it. It gives
    /// `None` for a source that names one file or folder.
    pub(super) fn parse<'a>(source: &'a str, limits: &Limits) -> Result<Option<(&'a str, Self)>> {
        let is_glob = is_glob(source);
        let is_special = |c| c == '{' || (is_glob && WILDCARDS.contains(&c));
        let Some(first) = source.find(is_special) else { return Ok(None) };
        if Path::new(source).exists() {
            return Ok(None);
        }
        let folder = folder_prefix(&source[..first]);
        let rest = &source[folder.len()..];
        let pattern = if is_glob {
            Self::Glob(compile_glob(rest).map_err(Error::invalid)?)
        } else {
            Self::Names(expand_braces(rest, limits)?)
        };
        Ok(Some((if folder.is_empty() { "." } else { folder }, pattern)))
    }
}

/// The inside of braces such as `{08..11}`.
struct NumberRange {
    min: u64,
    max: u64,
    /// Numbers are padded with zeros to this many digits.
    width: usize,
}

impl NumberRange {
    fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.split_once("..")?;
        let width = if from.starts_with('0') && from.len() > 1 { from.len() } else { 0 };
        let (from, to) = (from.parse::<u64>().ok()?, to.parse::<u64>().ok()?);
        Some(Self { min: from.min(to), max: from.max(to), width })
    }
}

/// Expands `{08..11}` and `{a,b}` as a shell does.
fn expand_braces(pattern: &str, limits: &Limits) -> Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inner, after)) = after.split_once('}')
    {
        let check_count = |choices: u64| {
            let total = choices.saturating_mul(names.len() as u64);
            limits.check(Limit::ArchiveMembers, total, "the count of files in the pattern")
        };
        let choices: Vec<String> = if let Some(range) = NumberRange::parse(inner) {
            let NumberRange { min, max, width } = range;
            check_count(max - min)?;
            (min..=max).map(|number| format!("{number:0width$}")).collect()
        } else {
            check_count(inner.split(',').count() as u64)?;
            inner.split(',').map(str::to_owned).collect()
        };
        let mut longer = Vec::new();
        for name in &names {
            for choice in &choices {
                longer.push(format!("{name}{before}{choice}"));
            }
        }
        names = longer;
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        let names = |pattern| expand_braces(pattern, &Limits::default()).unwrap().join(" ");
        assert_eq!(names("s-{098..100}.tar"), "s-098.tar s-099.tar s-100.tar");
        assert_eq!(names("{a,b}/{9..10}"), "a/9 a/10 b/9 b/10");
        assert!(expand_braces("{0..99999999999}", &Limits::default()).is_err());
    }
}
