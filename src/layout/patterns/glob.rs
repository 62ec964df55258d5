//! Matching names against a glob.
//!
//! Real names have brackets and braces, as `clip [x7Qa].mp4` does, so a class or a list of choices
//! also matches its own text. Brackets and braces that are neither stand only for themselves.

use globset::{GlobBuilder, GlobMatcher};

use crate::layout::media_folder::is_junk;
use crate::layout::paths::folder_and_file;

/// A glob in which only `**` crosses a slash.
pub(in crate::layout) struct Glob {
    matcher: GlobMatcher,
    /// How many hidden parts, and how many of litter, the glob spells out.
    requested: (usize, usize),
    /// The most parts that a matching name can have, unless `**` allows any number.
    pub(in crate::layout) depth: Option<usize>,
}

pub(in crate::layout) fn compile_glob(glob: &str) -> Result<Glob, globset::Error> {
    let matcher = GlobBuilder::new(&translate(glob)).literal_separator(true).build()?;
    let is_requested = |part: &str, is_folder| part.starts_with("__") || is_litter(part, is_folder);
    let depth = if glob.contains("**") { None } else { Some(glob.matches('/').count() + 1) };
    Ok(Glob {
        matcher: matcher.compile_matcher(),
        requested: count_junk(glob, is_requested),
        depth,
    })
}

impl Glob {
    pub(in crate::layout) fn is_match(&self, name: &str) -> bool {
        self.matcher.is_match(name)
    }

    /// Whether a file matches. Hidden files and litter count only where the glob spells them out.
    pub(in crate::layout) fn picks(&self, name: &str) -> bool {
        if !is_junk(name) {
            return self.is_match(name);
        }
        let (hidden, litter) = count_junk(name, is_litter);
        hidden <= self.requested.0 && litter <= self.requested.1 && self.is_match(name)
    }
}

/// How many parts of a name are hidden, and how many others `is_litter` accepts.
fn count_junk(name: &str, is_litter: impl Fn(&str, bool) -> bool) -> (usize, usize) {
    let (folders, file) = folder_and_file(name);
    let (mut hidden, mut litter) = (0, 0);
    for (part, is_folder) in folders.split('/').map(|part| (part, true)).chain([(file, false)]) {
        if part.starts_with('.') && part != "." && part != ".." {
            hidden += 1;
        } else if is_litter(part, is_folder) {
            litter += 1;
        }
    }
    (hidden, litter)
}

fn is_litter(part: &str, is_folder: bool) -> bool {
    if is_folder { is_junk(&format!("{part}/a")) } else { is_junk(part) }
}

/// Whether a glob has a `[` that nothing closes, which can match only itself.
pub(in crate::layout) fn has_open_bracket(glob: &str) -> bool {
    glob.rfind('[') > glob.rfind(']')
}

/// Spells a glob for `globset`, so that what is in brackets or braces may also be a name.
fn translate(glob: &str) -> String {
    let mut translated = String::new();
    let mut rest = glob;
    while let Some(first) = rest.chars().next() {
        let mut len = first.len_utf8();
        if first == '\\' && rest.len() > 1 {
            len += rest[1..].chars().next().map_or(0, char::len_utf8);
            translated += &rest[..len];
        } else if let Some(class) = leading_class(rest) {
            len = class.len();
            // `[2024-01]` is no class, since its range runs backwards.
            translated += &match globset::Glob::new(class) {
                Ok(_) => format!("{{{class},{}}}", escaped(class)),
                Err(_) => escaped(class),
            };
        } else if let Some(braces) = leading_choices(rest) {
            len = braces.len();
            let choices: Vec<_> = braces[1..len - 1].split(',').map(translate).collect();
            translated += &format!("{{{},{}}}", choices.join(","), escaped(braces));
        } else if rest.starts_with("**.") && (translated.is_empty() || translated.ends_with('/')) {
            // Older cards say `**.parquet` for such files at any depth.
            len = 2;
            translated += "**/*";
        } else if "*?/".contains(first) {
            translated.push(first);
        } else {
            translated += &escaped(&rest[..len]);
        }
        rest = &rest[len..];
    }
    translated
}

/// The class, such as `[0-9]` or `[!]]`, that `text` starts with.
fn leading_class(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('[')?;
    let mut members = inner.strip_prefix(['!', '^']).unwrap_or(inner).chars();
    members.next()?;
    let (_, after) = members.as_str().split_once(']')?;
    Some(&text[..text.len() - after.len()]).filter(|class| !class.contains('/'))
}

/// The braces, such as `{a,b}`, that `text` starts with.
fn leading_choices(text: &str) -> Option<&str> {
    let (inner, _) = text.strip_prefix('{')?.split_once('}')?;
    (inner.contains(',') && !inner.contains('{')).then(|| &text[..inner.len() + 2])
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if r"[]{},*?\".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_picks_these_names_and_not_those() {
        let cases = [
            ("a{1}*", "a{1}.x", "a1.x"),
            ("a{*", "a{b", "ab"),
            ("*.{mp4,mkv}", "a.mkv|a.{mp4,mkv}", "a.mov"),
            ("{a,b/c}/*", "a/x|b/c/x", "b/x"),
            ("a,b*", "a,bc", "a|bc"),
            ("[DATA]/s[0-9]*", "[DATA]/s1|D/s2", "[DATA]/sx"),
            ("* [x7-Qa].mp4", "clip [x7-Qa].mp4", "clip .mp4"),
            ("[2024-01]*", "[2024-01] a", "2"),
            ("[!a]x", "bx", "ax"),
            ("a[*", "a[b", "ab"),
            ("é*", "éa", "ea|é/a"),
            ("**.parquet", "a.parquet|b/c/a.parquet", "a.arrow"),
            ("*/__x/*", "a/__x/b", "a/__x/.b"),
            ("*/__pycache__/*", "a/__pycache__/b", "__MACOSX/__pycache__/b"),
            ("*/.x/*", "a/.x/b", "a/.x/.b"),
            ("**", "a/__x/b", ".a|a/.b/c|__MACOSX/a|a/Thumbs.db"),
        ];
        for (pattern, picked, left) in cases {
            let glob = compile_glob(pattern).unwrap();
            assert!(picked.split('|').all(|name| glob.picks(name)), "{pattern}");
            assert!(!left.split('|').any(|name| glob.picks(name)), "{pattern}");
        }
    }
}
