//! Sources that name many files: globs such as `clips/*.mp4`, and braces such as `s-{00..99}.tar`.
//!
//! A glob is matched against a listing of the folder before its first wildcard. Braces expand to
//! names without a listing, so they work on a plain web server too. Folders that are on disk under
//! their very names, as `[DATA]` may be, are no part of a pattern.

mod glob;

use std::path::Path;

pub(super) use self::glob::{Glob, compile_glob, has_open_bracket};
use super::paths::folder_prefix;
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::is_url;

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) fn has_wildcards(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// Whether a source names files by wildcards or braces.
pub(crate) fn is_pattern(source: &str) -> bool {
    !matches!(FilePattern::parse(source, &Limits::default()), Ok(None))
}

/// Whether a source is a glob. A file or folder whose name has wildcards in it is not.
fn is_glob(source: &str) -> bool {
    let is_http = source.starts_with("http://") || source.starts_with("https://");
    has_wildcards(&source[existing_folders(source)..])
        && !is_http
        && !source.contains("::")
        && (is_url(source) || !Path::new(source).exists())
}

/// The length of the leading folders of a source that are on disk under these very names.
fn existing_folders(source: &str) -> usize {
    if is_url(source) {
        return 0;
    }
    let ends = source.match_indices('/').map(|(slash, _)| slash + 1);
    ends.take_while(|end| Path::new(&source[..*end]).is_dir()).last().unwrap_or(0)
}

/// Splits a glob into the folders before its first wildcard, or before its last part, and the rest.
pub(super) fn split_glob(glob: &str) -> (&str, &str) {
    let fixed = glob.find(WILDCARDS).unwrap_or(glob.len());
    match glob[..fixed].rfind('/') {
        Some(slash) => (&glob[..slash], &glob[slash + 1..]),
        None => ("", glob),
    }
}

/// The files that a source picks in a folder.
pub(super) enum FilePattern {
    Names(Vec<String>),
    Glob(Glob),
}

impl FilePattern {
    /// Gives the folder before the first wildcard or brace, and the pattern after it. It gives
    /// `None` for a source that names one file or folder.
    pub(super) fn parse<'a>(source: &'a str, limits: &Limits) -> Result<Option<(&'a str, Self)>> {
        let is_glob = is_glob(source);
        let start = existing_folders(source);
        let wildcard = source[start..].find(WILDCARDS).filter(|_| is_glob);
        let braces = split_at_braces(&source[start..]).map(|(before, ..)| before.len());
        let Some(first) = wildcard.into_iter().chain(braces).min() else { return Ok(None) };
        if Path::new(source).exists() {
            return Ok(None);
        }
        let folder = folder_prefix(&source[..start + first]);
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

/// What is before, within and after the first braces that hold a range or a list.
fn split_at_braces(pattern: &str) -> Option<(&str, &str, &str)> {
    for (open, _) in pattern.match_indices('{') {
        let (inner, after) = pattern[open + 1..].split_once('}')?;
        if !inner.contains('{') && (inner.contains(',') || NumberRange::parse(inner).is_some()) {
            return Some((&pattern[..open], inner, after));
        }
    }
    None
}

/// Expands `{08..11}` and `{a,b}` as a shell does.
fn expand_braces(pattern: &str, limits: &Limits) -> Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, inner, after)) = split_at_braces(rest) {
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
        assert_eq!(names("{1}/{/{a,b}"), "{1}/{/a {1}/{/b");
        assert!(expand_braces("{0..99999999999}", &Limits::default()).is_err());
    }
}
