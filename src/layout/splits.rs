//! Splits that are known only from the names of files, by the rules of `datasets`.

use std::sync::LazyLock;

use regex::Regex;

pub(crate) const TRAIN: &str = "train";

const KEYWORDS: [(&str, &[&str]); 3] = [
    (TRAIN, &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

fn split_of_word(word: &str) -> Option<&'static str> {
    KEYWORDS.iter().find(|(_, words)| words.contains(&word)).map(|(split, _)| *split)
}

fn split_in(text: &str) -> Option<&'static str> {
    text.split(|c: char| c.is_ascii_digit() || "-._ ".contains(c)).find_map(split_of_word)
}

fn folders(name: &str) -> impl Iterator<Item = &str> {
    name.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'))
}

fn by_shard_name(name: &str) -> Option<&str> {
    static SHARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^data/(\w+(?:\.\w+)*)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*$")
            .expect("a valid pattern")
    });
    Some(SHARD.captures(name)?.get(1)?.as_str())
}

/// The outermost folder with a keyword decides.
fn by_folder(name: &str) -> Option<&str> {
    folders(name).find_map(split_in)
}

fn by_file(name: &str) -> Option<&str> {
    split_in(name.rsplit('/').next()?.rsplit_once('.')?.0)
}

/// The split of each table file. The first rule that matches any file leaves out the others.
pub(super) fn of_tables<'a>(names: &[&'a str]) -> Vec<Option<&'a str>> {
    let rules: [fn(&str) -> Option<&str>; 3] = [by_shard_name, by_folder, by_file];
    let mut outcomes =
        rules.iter().map(|rule| names.iter().map(|name| rule(name)).collect::<Vec<_>>());
    outcomes
        .find(|splits| splits.iter().any(Option::is_some))
        .unwrap_or_else(|| vec![Some(TRAIN); names.len()])
}

/// The split of each media file. None is left out, and a keyword that turns up by chance, as in
/// `crash_test_1.mp4` or a class `driving test`, makes no split.
pub(crate) fn assign(names: &[&str]) -> Vec<String> {
    let by_folders: Vec<_> = names.iter().map(|name| by_folder(name)).collect();
    let mut found = by_folders.iter().flatten();
    let several = found.next().is_some_and(|first| found.any(|other| other != first));
    // A lone `train` among other folders is as likely a class, and changes nothing as a split.
    let exact = |name: &&str| folders(name).filter_map(split_of_word).any(|split| split != TRAIN);
    if several || by_folders.iter().all(Option::is_some) || names.iter().any(exact) {
        return by_folders.into_iter().map(|split| split.unwrap_or(TRAIN).to_owned()).collect();
    }
    let by_files: Option<Vec<_>> =
        names.iter().map(|name| by_file(name).map(str::to_owned)).collect();
    by_files.unwrap_or_else(|| vec![TRAIN.to_owned(); names.len()])
}

/// The media files that join `train` for want of a folder, while others have one.
pub(crate) fn unplaced<'a>(names: &[&'a str], assigned: &[String]) -> Vec<&'a str> {
    let by_folders =
        names.iter().zip(assigned).any(|(name, split)| split != TRAIN && by_folder(name).is_some());
    names.iter().copied().filter(|name| by_folders && by_folder(name).is_none()).collect()
}

/// Whether the folder that holds this file is the one that names its split.
pub(super) fn parent_names_split(name: &str, split: &str) -> bool {
    let first = folders(name).position(|folder| split_in(folder) == Some(split));
    first.is_some_and(|place| place + 1 == folders(name).count())
}

/// Sorts `train`, `validation` and `test` first, then the rest by name.
pub(crate) fn rank(split: &str) -> (usize, &str) {
    (KEYWORDS.iter().position(|(name, _)| *name == split).unwrap_or(KEYWORDS.len()), split)
}
