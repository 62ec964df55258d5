//! Folders of plain video files: which files count, and the split and class of each.
//!
//! A file is a video by its extension, unless it is hidden. Its split comes from a keyword in its
//! name (see `splits`), and its class is the folder that holds it, as in `train/dog/a.mp4`. `open`
//! makes one row for each video, with a link to it and its label.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::contents::{SplitContents, Splits};
use super::paths::{depth, folder_and_file, parent_name};
use super::splits;
use crate::base::Result;
use crate::blob::has_extension;
use crate::feature::{Cell, ClassLabel, Features, Video, builtin};
use crate::value::Value;

const LITTER_FOLDERS: [&str; 4] = ["__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"];

/// Whether a file is hidden or an operating system's litter, by any part of its relative name.
pub(crate) fn is_junk(name: &str) -> bool {
    let (folders, file) = folder_and_file(name);
    let is_hidden = |part: &str| part.starts_with('.') && part != "." && part != "..";
    let is_litter = |folder: &str| LITTER_FOLDERS.contains(&folder);
    folders.split('/').any(|folder| is_hidden(folder) || is_litter(folder))
        || is_hidden(file)
        || ["thumbs.db", "desktop.ini"].iter().any(|litter| file.eq_ignore_ascii_case(litter))
}

pub(crate) fn is_video_name(name: &str) -> bool {
    has_extension(name, builtin::VIDEO.extensions)
}

/// What the names of files say about them.
pub(super) struct Arrangement {
    /// The split of each file.
    pub(super) splits: Vec<String>,
    /// `None` if the folders are not classes.
    pub(super) labels: Option<Labels>,
}

/// The classes that the folders of files stand for.
pub(super) struct Labels {
    pub(super) classes: Vec<String>,
    /// Each file's index into `classes`.
    pub(super) of_file: Vec<i64>,
}

pub(super) fn arrange(names: &[&str]) -> Arrangement {
    let splits = splits::of_media(names);
    let labels = folder_labels(names, &splits);
    Arrangement { splits, labels }
}

/// The folders that hold the files are classes if there are several, all at one depth, and they are
/// not the splits. Classes are sorted by name.
fn folder_labels(names: &[&str], assigned: &[String]) -> Option<Labels> {
    let parents: Vec<&str> =
        names.iter().map(|name| parent_name(name).unwrap_or_default()).collect();
    let classes = Vec::from_iter(BTreeSet::from_iter(parents.iter().copied()));
    if classes.len() < 2 || names.iter().any(|name| depth(name) != depth(names[0])) {
        return None;
    }
    let has_several_splits = assigned.iter().any(|split| *split != assigned[0]);
    let mut files = names.iter().zip(assigned);
    if has_several_splits && files.any(|(name, split)| splits::parent_names_split(name, split)) {
        return None;
    }
    let label = |parent: &&str| classes.partition_point(|class| class < parent) as i64;
    Some(Labels {
        of_file: parents.iter().map(label).collect(),
        classes: classes.iter().map(|class| class.to_string()).collect(),
    })
}

/// Makes a row for each video, which links to it. `assigned` gives the split of each, where its
/// name should not decide.
pub(super) fn linked_splits(names: &[&str], assigned: Option<Vec<String>>) -> Result<Splits> {
    let Arrangement { splits: by_name, labels } = arrange(names);
    let mut features = Features::new().with("video", Video::new());
    if let Some(labels) = &labels {
        features.insert("label", ClassLabel::new(&labels.classes)?);
    }
    let mut by_split: IndexMap<String, Vec<Vec<Value>>> = IndexMap::new();
    for (index, split) in assigned.unwrap_or(by_name).into_iter().enumerate() {
        let video = Cell::link(names[index]).into();
        let row = match &labels {
            Some(labels) => vec![video, labels.of_file[index].into()],
            None => vec![video],
        };
        by_split.entry(split).or_default().push(row);
    }
    splits::sort(&mut by_split);
    let mut found = Splits::new();
    for (split, rows) in by_split {
        found.insert(split, Ok(SplitContents::Rows { features: features.clone(), rows }));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(names: &str) -> (String, String) {
        let Arrangement { splits, labels } = arrange(&names.split(',').collect::<Vec<_>>());
        let labels = labels.map(|Labels { classes, of_file }| {
            of_file.iter().map(|i| classes[*i as usize].clone()).collect::<Vec<_>>()
        });
        (splits.join(","), labels.unwrap_or_default().join(","))
    }

    #[test]
    fn no_file_is_lost_to_a_keyword() {
        let cases = [
            ("a.mp4,crash_test_1.mp4", "train,train", ""),
            ("train_1.mp4,val-1.mp4", "train,validation", ""),
            ("train/a.mp4,test/b.mp4", "train,test", ""),
            ("train/dog/a.mp4,val/cat/b.mp4", "train,validation", "dog,cat"),
            ("train/driving test/a.mp4,train/cat/b.mp4", "train,train", "driving test,cat"),
            ("driving test/a.mp4,cooking/b.mp4", "train,train", "driving test,cooking"),
            ("train/a.mp4,bus/b.mp4", "train,train", "train,bus"),
            ("test/a.mp4,b.mp4", "test,train", ""),
            ("dog/a.mp4,cat/old/b.mp4", "train,train", ""),
        ];
        for (names, splits, labels) in cases {
            assert_eq!(outcome(names), (splits.to_owned(), labels.to_owned()), "{names}");
        }
    }

    #[test]
    fn litter_is_junk() {
        for name in [".DS_Store", "a/._b.mp4", "__MACOSX/a.mp4", "a/Thumbs.db", ".git/a.mp4"] {
            assert!(is_junk(name), "{name}");
        }
        assert!(!is_junk("a/__b.mp4") && !is_junk("./a.mp4"));
    }
}
