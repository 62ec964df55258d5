//! From a file's name as a table spells it to the file that is meant.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::base::{Error, Result};
use crate::blob::Entry;
use crate::metadata::composed;

/// Gives a folder's files, sorted by name, when a name needs them. Where it gives none, the folder
/// cannot be listed and names are taken on trust.
pub(crate) type Listing<'a> = &'a dyn Fn() -> Option<&'a [Entry]>;

/// Finds names in a folder's listing.
pub(super) struct Finder<'a> {
    entries: Listing<'a>,
    /// Made at the first name that is not spelled exactly.
    by_loose_name: OnceCell<HashMap<String, Vec<&'a str>>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(entries: Listing<'a>) -> Self {
        Self { entries, by_loose_name: OnceCell::new() }
    }

    /// The link, relative to the listed folder, for a name in a table that lies in `base`.
    pub(super) fn link(&self, base: &str, written: &str) -> Result<String> {
        let trimmed = written.trim();
        if trimmed.contains("://") || trimmed.starts_with('/') {
            return Ok(trimmed.to_owned());
        }
        let link = join(base, &trimmed.replace('\\', "/"));
        let Some(entries) = (!is_outside(&link)).then(self.entries).flatten() else {
            return Ok(link);
        };
        // A backslash or an outer space can be part of a real name.
        for exact in [join(base, written), link.clone()] {
            if entries.binary_search_by(|entry| entry.name.cmp(&exact)).is_ok() {
                return Ok(exact);
            }
        }
        let index = self.by_loose_name.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for entry in entries {
                index.entry(loose(&entry.name)).or_default().push(entry.name.as_str());
            }
            index
        });
        let alike = index.get(&loose(&link)).map_or(&[][..], Vec::as_slice);
        match (alike.iter().find(|name| composed(name) == composed(&link)), alike) {
            (Some(name), _) | (None, [name]) => Ok((*name).to_owned()),
            (None, []) if trimmed.get(1..3).is_some_and(|drive| matches!(drive, ":\\" | ":/")) => {
                Err(Error::not_found(
                    "this is a path on a Windows drive; make it relative to the table",
                ))
            }
            (None, []) => Err(Error::not_found("there is no such file")),
            (None, [first, second, ..]) => Err(Error::invalid(format!(
                "it may mean {first} or {second}, which differ only in case"
            ))),
        }
    }
}

/// Whether a link is a URL, an absolute path, or leaves its folder.
pub(crate) fn is_outside(link: &str) -> bool {
    link.contains("://") || link.starts_with('/') || link.starts_with("../")
}

fn loose(name: &str) -> String {
    composed(name).to_lowercase()
}

fn join(base: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in base.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
