//! Sources that name many files: globs such as `clips/*.mp4`, and braces such as `s-{00..99}.tar`.
//!
//! A glob is matched against a listing of the folder before its first wildcard. Braces expand to
//! names without a listing, so they work on a plain web server too. Folders that are on disk under
//! their very names, as `[DATA]` may be, are no part of a pattern. In a chain such as
//! `zip://clips/*.mp4::a.zip`, the pattern picks members.

mod glob;

use std::path::Path;

pub(super) use self::glob::{Glob, compile_glob, has_open_bracket};
use super::paths::folder_prefix;
use crate::base::{Error, ErrorKind, Limit, Limits, Result};
use crate::blob::{Location, is_url, redacted};
use crate::remote::is_read_from_cache;
use crate::storage::{Context, FileOrFolder, Folder};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) fn has_wildcards(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// Whether a source names files by wildcards or braces.
pub(crate) fn is_pattern(source: &str, revision: Option<&str>, context: &Context) -> Result<bool> {
    Ok(SourcePattern::parse(source, revision, context)?.is_some())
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

/// A source that names many files.
pub(super) struct SourcePattern {
    /// The path or URL before the first wildcard or brace, with a slash at the end of its name.
    /// It is empty for the working folder.
    before: String,
    /// The pattern's text from there.
    text: String,
    /// `::ARCHIVE` if the pattern picks members, and else empty.
    archive: String,
    pub(super) files: FilePattern,
}

impl SourcePattern {
    /// `None` for a source that names one file or folder, even if by a name with wildcards in it.
    pub(super) fn parse(
        source: &str,
        revision: Option<&str>,
        context: &Context,
    ) -> Result<Option<Self>> {
        if Path::new(source).exists() {
            return Ok(None);
        }
        let location = Location::parse(source).ok();
        let source = match &location {
            // The Hub can list what its web addresses name.
            Some(hub @ Location::Hub { .. }) if !source.starts_with("hf://") => &hub.text(),
            _ => source,
        };
        let (name, archive) = match location {
            Some(Location::Member { .. }) => {
                source.split_at(source.find("::").unwrap_or(source.len()))
            }
            _ => (source, ""),
        };
        let start = existing_folders(name);
        let can_list = !matches!(location, Some(Location::Http(_)));
        let wildcard = name[start..].find(WILDCARDS).filter(|_| can_list);
        let braces = split_at_braces(&name[start..]).map(|(before, ..)| before.len());
        let Some(first) = wildcard.into_iter().chain(braces).min() else { return Ok(None) };
        // Real names have brackets and question marks, but hardly a star.
        let may_be_a_name = !archive.is_empty() || (wildcard.is_some() && !name.contains('*'));
        if is_url(source) && may_be_a_name && exists(source, revision, context)? {
            return Ok(None);
        }

        let (before, text) = name.split_at(folder_prefix(&name[..start + first]).len());
        let files = if wildcard.is_some() {
            FilePattern::Glob(compile_glob(text).map_err(Error::invalid)?)
        } else {
            FilePattern::Names(expand_braces(text, context.limits())?)
        };
        Ok(Some(Self { before: before.into(), text: text.into(), archive: archive.into(), files }))
    }

    /// The location of `name` in the folder that the pattern starts from.
    pub(super) fn location_of(&self, name: &str) -> String {
        let location = format!("{}{name}{}", self.before, self.archive);
        if location.is_empty() { ".".to_owned() } else { location }
    }

    /// The same pattern, starting from `root`.
    pub(super) fn in_folder(&self, root: &Folder) -> String {
        let root = root.location();
        match root.split_once("::").filter(|_| !self.archive.is_empty()) {
            Some((top, archive)) if top.ends_with('/') => format!("{top}{}::{archive}", self.text),
            Some((folder, archive)) => format!("{folder}/{}::{archive}", self.text),
            None => format!("{}/{}", root.trim_end_matches('/'), self.text),
        }
    }
}

fn exists(source: &str, revision: Option<&str>, context: &Context) -> Result<bool> {
    match context.find_at(source, revision) {
        Ok(FileOrFolder::File { .. }) => Ok(true),
        Ok(FileOrFolder::Folder(folder)) => Ok(folder.can_list()),
        Err(error) if error.is_about_the_data() => Ok(false),
        // The cache may know the pattern's folder, and nothing of this name.
        Err(_) if is_read_from_cache(source, context.access()) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Says why wildcards had no effect, if `source` has some and was not found.
pub(crate) fn explain_idle_wildcards(source: &str, error: Error) -> Error {
    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) {
        return error;
    }
    let Ok(location) = Location::parse(source) else { return error };
    let why = match (&location, location.outer()) {
        (_, Location::Http(url)) if url.path().contains(['*', '[']) => {
            "plain HTTP cannot list files, so a glob matches nothing; name them with braces, such \
             as {000..099}"
        }
        (Location::Member { archive, .. }, _) if redacted(&archive.text()).contains(['*', '{']) => {
            "a chain names one archive, so a pattern works only before its ::; give the pattern \
             alone to read many archives"
        }
        _ => return error,
    };
    error.followed_by(format_args!("; {why}"))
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
