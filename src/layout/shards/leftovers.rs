//! Finds the shards that an earlier build left among those of a later one.
//!
//! A copy or an upload that deletes nothing leaves both sets under one pattern, which would double
//! the rows. A shard is taken for such a leftover if it has a name that reelset gives, the manifest
//! does not list it, and the manifest still describes the split. A set that the card accounts for was
//! added on purpose.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::Declaration;
use crate::base::{Error, Result};
use crate::layout::findings::and_more;
use crate::layout::lister::ListedFile;
use crate::shard::{MANIFEST, Manifest, ParquetFooter};

/// The user has to delete them, so more are named than in other messages.
const LEFTOVERS_SHOWN: usize = 20;

/// Refuses a split whose `shards` include leftovers.
pub(super) fn refuse(
    split: &str,
    shards: &[ListedFile],
    manifest: &Manifest,
    declaration: &Declaration,
) -> Result<()> {
    let entries: HashMap<_, _> =
        manifest.shards.iter().map(|entry| (entry.path.as_str(), entry)).collect();
    let mut is_manifest_current = false;
    let mut listed_rows = 0u64;
    let mut unlisted = Vec::new();
    for shard in shards {
        if let Some(entry) = entries.get(shard.entry.name.as_str()) {
            is_manifest_current |= entry.size == shard.entry.size;
            listed_rows = listed_rows.saturating_add(entry.rows);
        } else {
            unlisted.push(shard);
        }
    }
    let mut names: Vec<&str> = unlisted.iter().map(|shard| shard.entry.name.as_str()).collect();
    names.retain(|name| is_numbered_shard(name, split) && !declaration.spells_out(name));
    if names.is_empty() || !is_manifest_current {
        return Ok(());
    }
    if let Some(&card_rows) = declaration.row_counts.get(split)
        && card_rows > listed_rows
        && card_rows - listed_rows == count_rows(&unlisted, declaration)?
    {
        return Ok(());
    }
    let (shown, rest) = names.split_at(names.len().min(LEFTOVERS_SHOWN));
    let why = format!(
        "the split {split:?} has shards that {MANIFEST} does not list, as an earlier build leaves \
         them: {}; delete them, or remove {MANIFEST} to read them too",
        and_more(shown, rest.len())
    );
    Err(Error::corrupt(why).in_file(declaration.root))
}

/// Whether reelset could have given this name to a shard of `split`.
fn is_numbered_shard(name: &str, split: &str) -> bool {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^data/([^/-]+)-[0-9]{5,}(?:-of-[0-9]{5,})?\.parquet$")
            .expect("a valid pattern")
    });
    NUMBERED.captures(name).is_some_and(|parts| &parts[1] == split)
}

fn count_rows(shards: &[&ListedFile], declaration: &Declaration) -> Result<u64> {
    let mut rows = 0u64;
    for shard in shards {
        declaration.context.cancel().check()?;
        let file = shard.folder.open(&shard.name)?;
        let footer = ParquetFooter::read(&file, 0, declaration.context.limits());
        let footer = footer.map_err(|error| file.locate_error(error))?;
        rows = rows.saturating_add(footer.rows() as u64);
    }
    Ok(rows)
}
