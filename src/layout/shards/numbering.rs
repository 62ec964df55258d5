//! Finds a gap among shards with names such as `train-00001-of-00003.parquet`.
//!
//! The shards are counted in the folder's whole listing, and not among those that a pattern
//! matched, since a card may pick part of a set on purpose.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::base::{Error, Result};
use crate::layout::lister::{ListedFile, Lister};
use crate::shard::path_in;
use crate::storage::Folder;

/// What the names of one set of shards share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NumberedSet {
    stem: String,
    count: usize,
    extension: String,
}

/// Refuses `shards` if any belongs to a numbered set that the folder does not hold in full.
pub(super) fn check_complete(root: &Folder, shards: &[ListedFile], lister: &Lister) -> Result<()> {
    let mut sets: BTreeMap<NumberedSet, BTreeSet<usize>> = BTreeMap::new();
    for shard in shards {
        if let Some((set, _)) = parse(&shard.entry.name) {
            sets.entry(set).or_default();
        }
    }
    if sets.is_empty() {
        return Ok(());
    }
    for name in lister.listed_names() {
        if let Some((set, index)) = parse(&name)
            && let Some(found) = sets.get_mut(&set)
        {
            found.insert(index);
        }
    }
    for (NumberedSet { stem, count, extension }, found) in sets {
        if found.len() >= count {
            continue;
        }
        // A set that has the shard `count` is numbered from 1.
        let mut index = if found.contains(&count) { 1 } else { 0 };
        while found.contains(&index) {
            index += 1;
        }
        let why = format!("this shard is missing: the folder has {} of {count}", found.len());
        let name = format!("{stem}-{index:05}-of-{count:05}.{extension}");
        return Err(Error::not_found(why).in_shard(path_in(root, &name)));
    }
    Ok(())
}

/// The set that a shard belongs to, and its index there.
fn parse(name: &str) -> Option<(NumberedSet, usize)> {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(.*)-([0-9]{5,})-of-([0-9]{5,})[^/]*\.([^./]+)$").expect("a valid pattern")
    });
    let (_, [stem, index, count, extension]) = NUMBERED.captures(name)?.extract();
    let count = count.parse().ok()?;
    let set = NumberedSet { stem: stem.to_owned(), count, extension: extension.to_owned() };
    Some((set, index.parse().ok()?))
}
