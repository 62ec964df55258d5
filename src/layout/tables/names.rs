//! From a file's name as a table spells it to the file that is meant.
//!
//! Tables are written by hand and on other systems, so a name may have outer spaces, backslashes,
//! another case or another Unicode form than the file. An exact match always wins. A loose match is
//! taken only if it is the only one, and so is a file that has the name with an extension added.
//! URLs and paths that leave the folder are not looked for here.

use std::cell::OnceCell;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use super::kinds::kind_by_name;
use crate::base::{Error, Result};
use crate::blob::{Listing, resolve_dots};
use crate::layout::paths::is_outside;
use crate::metadata::{ColumnType, composed};

/// Gives a folder's files, sorted by name, when a name needs them. Where it gives none, the folder
/// cannot be listed and names are taken on trust.
pub(in crate::layout) type LazyListing<'a> = &'a dyn Fn() -> Option<&'a Arc<Listing>>;

/// Finds names in a folder's listing.
pub(super) struct NameResolver<'a> {
    listing: LazyListing<'a>,
    /// Set at the first name that needs it.
    listed: OnceCell<Option<&'a Arc<Listing>>>,
    /// The hash of each file's loose name, and its index, in order. It is made at the first name
    /// that is not spelled exactly.
    by_loose_name: OnceCell<Vec<(u32, u32)>>,
}

impl<'a> NameResolver<'a> {
    pub(super) fn new(listing: LazyListing<'a>) -> Self {
        Self { listing, listed: OnceCell::new(), by_loose_name: OnceCell::new() }
    }

    /// The listing, if a name has needed it.
    pub(super) fn used_listing(&self) -> Option<&'a Arc<Listing>> {
        *self.listed.get()?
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
        let Some(entries) = *self.listed.get_or_init(self.listing) else { return Ok(link) };
        let is_listed = |name: &String| entries.find(name).is_some();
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
        match &alike[..] {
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
    fn loose_matches(&self, entries: &'a Listing, link: &str) -> Vec<&'a str> {
        let hash_of = |name: &str| xxh3_64(loose_name(name).as_bytes()) as u32;
        let index = self.by_loose_name.get_or_init(|| {
            let mut index = Vec::from_iter(entries.names().map(hash_of).zip(0..));
            index.sort_unstable();
            index
        });
        let hash = hash_of(link);
        let first = index.partition_point(|(other, _)| *other < hash);
        let hits = index[first..].iter().take_while(|(other, _)| *other == hash);
        let names = hits.map(|(_, file)| entries.name(*file as usize));
        names.filter(|name| loose_name(name) == loose_name(link)).collect()
    }
}

/// The files that are `id` and an extension. Case counts, since it tells ids such as YouTube's apart.
fn files_with_id<'a>(entries: &'a Listing, id: &str, kind: Option<ColumnType>) -> Vec<&'a str> {
    let mut prefixes = vec![format!("{id}.")];
    if !id.is_ascii() {
        prefixes.extend([prefixes[0].nfc().collect(), prefixes[0].nfd().collect()]);
    }
    let with_kind = |is_wanted: &dyn Fn(ColumnType) -> bool| {
        for prefix in &prefixes {
            let files = entries.starting_with(prefix);
            let mut names = Vec::from_iter(files.map(|file| entries.name(file)));
            names.retain(|name| {
                !name[prefix.len()..].contains(['.', '/'])
                    && kind_by_name(name).is_some_and(is_wanted)
            });
            if !names.is_empty() {
                return Some(names);
            }
        }
        None
    };
    // A video's sound may lie beside it under the same id, and sound may lie in a video.
    let sound = || with_kind(&|found| found == ColumnType::Audio);
    let others = || with_kind(&|found| found != ColumnType::Audio);
    let names = match kind {
        None => others().or_else(sound),
        Some(ColumnType::Audio) => sound().or_else(others),
        Some(ColumnType::Video) => with_kind(&|found| found == ColumnType::Video).or_else(sound),
        Some(kind) => with_kind(&|found| found == kind),
    };
    names.unwrap_or_default()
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
