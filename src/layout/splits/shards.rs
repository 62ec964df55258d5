//! The splits that the names of shards give, by the rules of `datasets`.
//!
//! Three rules are tried in turn, and the first that matches any shard leaves out those that it does
//! not match. A shard is in each split whose keyword its name has.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::{BY_DEFAULT, TRAIN, sort, split_in, split_of_word, words};
use crate::layout::findings::Findings;
use crate::layout::lister::ListedFile;
use crate::layout::paths::folder_and_file;

/// Gives the splits that a shard's name puts it in.
type Rule = fn(&str) -> Vec<&str>;

const RULES: [(Rule, &str); 3] = [
    (by_numbered_name, "its shards are named after it"),
    (by_folder, "the name of its folder"),
    (by_file, "the names of its files"),
];

/// `data/NAME-00000-of-00002.parquet` is in the split `NAME`, whether that is a keyword or not.
fn by_numbered_name(name: &str) -> Vec<&str> {
    static SHARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^data/(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*$")
            .expect("a valid pattern")
    });
    let split = SHARD.captures(name).and_then(|parts| parts.get(1));
    Vec::from_iter(split.map(|split| split.as_str()))
}

/// Whether a name is like `data/train-00000-of-00002.parquet`.
pub(in crate::layout) fn is_numbered_shard(name: &str) -> bool {
    !by_numbered_name(name).is_empty()
}

fn by_folder(name: &str) -> Vec<&str> {
    let (folders, _) = folder_and_file(name);
    splits_of(folders.split('/').flat_map(words))
}

/// As in `datasets`, only lower case counts in a file's own name.
fn by_file(name: &str) -> Vec<&str> {
    let (_, file) = folder_and_file(name);
    let (stem, _) = file.rsplit_once('.').unwrap_or_default();
    splits_of(words(stem).filter(|word| !word.contains(char::is_uppercase)))
}

fn splits_of<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'static str> {
    let mut splits = Vec::new();
    for split in words.filter_map(split_of_word) {
        if !splits.contains(&split) {
            splits.push(split);
        }
    }
    splits
}

/// The splits of each shard, and what decided them.
fn splits_of_each<'a>(names: &[&'a str]) -> (Vec<Vec<&'a str>>, &'static str) {
    for (rule, reason) in RULES {
        let splits: Vec<_> = names.iter().map(|name| rule(name)).collect();
        if splits.iter().any(|splits| !splits.is_empty()) {
            return (splits, reason);
        }
    }
    (vec![vec![TRAIN]; names.len()], BY_DEFAULT)
}

/// Sorts shards into the splits that their names give.
pub(in crate::layout) fn shards_by_name(
    shards: &[ListedFile],
    findings: &mut Findings,
) -> IndexMap<String, Vec<ListedFile>> {
    let names: Vec<_> = shards.iter().map(|file| file.name.as_str()).collect();
    let (of_each, reason) = splits_of_each(&names);
    let mut by_split = IndexMap::<String, Vec<ListedFile>>::new();
    let mut in_several = Vec::new();
    for (file, splits) in shards.iter().zip(of_each) {
        if splits.len() > 1 {
            in_several.push(file.entry.name.as_str());
        }
        for split in splits {
            by_split.entry(split.to_owned()).or_default().push(file.clone());
        }
    }
    sort(&mut by_split);
    findings.explain_splits(by_split.keys(), reason);
    let what = "their names have the keywords of several splits, so each of those has the rows of";
    findings.note_files(what, &in_several);
    if reason == BY_DEFAULT {
        let is_held_out =
            |name: &&str| split_in(folder_and_file(name).1).is_some_and(|split| split != TRAIN);
        let what = "only lower case names a split in a shard's own name, so train has the rows of";
        findings.note_files(what, &Vec::from_iter(names.iter().copied().filter(is_held_out)));
    }
    by_split
}

/// The one split of shards that the caller named. It is `train` unless all agree on another name.
pub(in crate::layout) fn one_split(names: &[&str], findings: &mut Findings) -> String {
    let (of_each, mut reason) = splits_of_each(names);
    let first = of_each[0].first().copied();
    let mut split = first.unwrap_or(TRAIN);
    if of_each.iter().any(|splits| splits.first().copied() != first) {
        (split, reason) = (TRAIN, "the files that a pattern matches make one split");
        let mut others = Vec::new();
        for (name, splits) in names.iter().zip(&of_each) {
            if splits.first().is_some_and(|split| *split != TRAIN) {
                others.push(*name);
            }
        }
        findings.note_files("a pattern makes one split, so train also has the rows of", &others);
    }
    findings.explain_splits([split], reason);
    split.to_owned()
}
