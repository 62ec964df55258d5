//! Folders of plain video files: which files count, and the split and class of each.

use std::collections::BTreeSet;

use super::splits;
use crate::blob::has_extension;
use crate::feature::builtin;

/// Whether a file is hidden or an operating system's litter, by any part of its relative name.
pub(crate) fn is_junk(name: &str) -> bool {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let is_hidden = |part: &str| part.starts_with('.') && part != "." && part != "..";
    let is_litter =
        |folder: &str| folder.starts_with("__") || ["@eaDir", "$RECYCLE.BIN"].contains(&folder);
    folders.split('/').any(|folder| is_hidden(folder) || is_litter(folder))
        || is_hidden(file)
        || ["thumbs.db", "desktop.ini"].iter().any(|litter| file.eq_ignore_ascii_case(litter))
}

pub(crate) fn is_video_name(name: &str) -> bool {
    has_extension(name, builtin::VIDEO.extensions)
}

/// What the places of files say about them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Arrangement {
    /// The split of each file.
    pub(crate) splits: Vec<String>,
    /// The sorted class names, and the class of each file.
    pub(crate) labels: Option<(Vec<String>, Vec<i64>)>,
}

/// The folders that hold the files are classes if there are several, all at one depth, and they are
/// not the splits.
pub(crate) fn arrange(names: &[&str]) -> Arrangement {
    let splits = splits::assign(names);
    let depth = |name: &str| name.matches('/').count();
    let parents: Vec<_> =
        names.iter().map(|name| name.rsplit('/').nth(1).unwrap_or_default()).collect();
    let classes: Vec<_> = parents.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
    let is_labelled = classes.len() > 1
        && names.iter().all(|name| depth(name) == depth(names[0]))
        && (splits.iter().all(|split| *split == splits[0])
            || !names
                .iter()
                .zip(&splits)
                .any(|(name, split)| splits::parent_names_split(name, split)));
    let labels = is_labelled.then(|| {
        let labels =
            parents.iter().map(|parent| classes.partition_point(|class| class < parent) as i64);
        (classes.iter().map(|class| class.to_string()).collect(), labels.collect())
    });
    Arrangement { splits, labels }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(names: &str) -> (String, String) {
        let Arrangement { splits, labels } = arrange(&names.split(',').collect::<Vec<_>>());
        let labels = labels
            .map(|(names, of)| of.iter().map(|i| names[*i as usize].clone()).collect::<Vec<_>>());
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
