//! From a file's name as a table spells it to the file that is meant.
//!
//! Tables are written by hand and on other systems, so a name may have outer spaces, backslashes,
//! another case or another Unicode form than the file. An exact match always wins. A loose match is
//! taken only if it is the only one, and so is a file that has the name with an extension added.
//! URLs and paths that leave the folder are not looked for here.

use std::cell::OnceCell;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::kinds::kind_by_name;
use crate::base::{Error, Result};
use crate::blob::{Entry, resolve_dots};
use crate::layout::paths::is_outside;
use crate::metadata::{ColumnType, composed};

/// Gives a folder's files, sorted by name, when a name needs them. Where it gives none, the folder
/// cannot be listed and names are taken on trust.
pub(in crate::layout) type LazyListing<'a> = &'a dyn Fn() -> Option<&'a [Entry]>;

/// Finds names in a folder's listing.
pub(super) struct NameResolver<'a> {
    listing: LazyListing<'a>,
    /// Made at the first name that is not spelled exactly.
    by_loose_name: OnceCell<HashMap<String, Vec<&'a str>>>,
}

impl<'a> NameResolver<'a> {
    pub(super) fn new(listing: LazyListing<'a>) -> Self {
        Self { listing, by_loose_name: OnceCell::new() }
    }

    /// The link, relative to the listed folder, for a name in a table that lies in `base`.
    ///
    /// An id with no extension means a file of this `kind`, or of any known kind.
    pub(super) fn resolve(
        &self,
        base: &str,
        written: &str,
        kind: Option<ColumnType>,
    ) -> Result<String> {
        let link = unchecked_link(base, written);
        if is_outside(&link) {
            return Ok(link);
        }
        let Some(entries) = (self.listing)() else { return Ok(link) };
        let is_listed = |name: &String| entries.binary_search_by(|e| e.name.cmp(name)).is_ok();
        // A backslash or an outer space can be part of a real name.
        let verbatim = resolve_dots(base, written);
        if is_listed(&verbatim) {
            return Ok(verbatim);
        }
        if is_listed(&link) {
            return Ok(link);
        }
        match files_with_id(entries, &link, kind)[..] {
            [] => {}
            [name] => return Ok(name.to_owned()),
            [first, second, ..] => {
                return Err(Error::invalid(format!(
                    "it may mean {first} or {second}; --file-name can add the extension"
                )));
            }
        }

        let alike = self.loose_matches(entries, &link);
        if let Some(name) = alike.iter().find(|name| composed(name) == composed(&link)) {
            return Ok((*name).to_owned());
        }
        match alike {
            [name] => Ok((*name).to_owned()),
            [first, second, ..] => Err(Error::invalid(format!(
                "it may mean {first} or {second}, which differ only in case"
            ))),
            [] if has_drive_letter(written.trim()) => Err(Error::not_found(
                "this is a path on a Windows drive; make it relative to the table",
            )),
            [] => Err(Error::not_found("there is no such file")),
        }
    }

    /// The files whose names differ from `link` only in case or Unicode form.
    fn loose_matches(&self, entries: &'a [Entry], link: &str) -> &[&'a str] {
        let index = self.by_loose_name.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for entry in entries {
                index.entry(loose_name(&entry.name)).or_default().push(entry.name.as_str());
            }
            index
        });
        match index.get(&loose_name(link)) {
            Some(names) => names,
            None => &[],
        }
    }
}

/// The files that are `id` and an extension. Case counts, since it tells ids such as YouTube's apart.
fn files_with_id<'a>(entries: &'a [Entry], id: &str, kind: Option<ColumnType>) -> Vec<&'a str> {
    let mut prefixes = vec![format!("{id}.")];
    if !id.is_ascii() {
        prefixes.extend([prefixes[0].nfc().collect(), prefixes[0].nfd().collect()]);
    }
    let mut names = Vec::new();
    for prefix in &prefixes {
        let first = entries.partition_point(|entry| entry.name < *prefix);
        for entry in entries[first..].iter().take_while(|entry| entry.name.starts_with(prefix)) {
            let name = entry.name.as_str();
            if !name[prefix.len()..].contains(['.', '/'])
                && kind_by_name(name).is_some_and(|found| kind.is_none_or(|kind| kind == found))
            {
                names.push(name);
            }
        }
        if !names.is_empty() {
            break;
        }
    }
    names
}

/// The link for a name in a table that lies in `base`, whether or not there is such a file.
pub(super) fn unchecked_link(base: &str, written: &str) -> String {
    let name = written.trim();
    if name.contains("://") || name.starts_with('/') {
        return name.to_owned();
    }
    resolve_dots(base, &name.replace('\\', "/"))
}

fn has_drive_letter(name: &str) -> bool {
    matches!(name.get(1..3), Some(":\\" | ":/"))
}

fn loose_name(name: &str) -> String {
    composed(name).to_lowercase()
}
