//! The Hub's limits on a repo and a commit.
//!
//! The Hub enforces them only at the commit, after all bytes have been sent. So they are checked
//! here first.

use std::collections::{BTreeMap, HashSet};

use crate::base::{Error, ErrorKind, Result, format_size};
use crate::remote::UploadMode;

const MAX_FILE_BYTES: u64 = 500_000_000_000;
const MAX_FOLDER_ENTRIES: usize = 10_000;
const MAX_LFS_FILES: usize = 25_000;
const MAX_REGULAR_BYTES: u64 = 1_000_000_000;

const FEWER_FILES: &str = "`reelset cast DATASET COPY` embeds the linked files in fewer shards";

/// Checks the repo as it will be: the `pushed` files, with their sizes, beside those that are `kept`.
pub(super) fn check_tree(pushed: &[(&str, u64)], kept: &[&str]) -> Result<()> {
    if let Some((name, size)) = pushed.iter().find(|(_, size)| *size > MAX_FILE_BYTES) {
        let (size, most) = (format_size(*size), format_size(MAX_FILE_BYTES));
        return Err(exceeded(format!("it has {size}, and the Hub takes {most}")).in_file(name));
    }
    let names = || pushed.iter().map(|(name, _)| *name).chain(kept.iter().copied());
    let mut folders = BTreeMap::<&str, HashSet<&str>>::new();
    for mut entry in names() {
        while !entry.is_empty() {
            let (folder, _) = entry.rsplit_once('/').unwrap_or_default();
            folders.entry(folder).or_default().insert(entry);
            entry = folder;
        }
    }
    if let Some(name) = names().find(|name| folders.contains_key(name)) {
        let why = format!("{name} would be both a file and a folder; move the repo's away");
        return Err(Error::new(ErrorKind::AlreadyExists, why));
    }
    for (folder, entries) in folders {
        if entries.len() > MAX_FOLDER_ENTRIES {
            return Err(exceeded(format!(
                "the folder {folder}/ would have {} entries, and the Hub takes \
                 {MAX_FOLDER_ENTRIES}; {FEWER_FILES}",
                entries.len()
            )));
        }
    }
    Ok(())
}

/// Checks a commit of files of these modes and sizes.
pub(super) fn check_commit(files: impl Iterator<Item = (UploadMode, u64)>) -> Result<()> {
    let (mut lfs_files, mut regular_bytes) = (0, 0);
    for (mode, size) in files {
        match mode {
            UploadMode::Lfs => lfs_files += 1,
            UploadMode::Regular => regular_bytes += size,
        }
    }
    if lfs_files > MAX_LFS_FILES {
        return Err(exceeded(format!(
            "the commit would have {lfs_files} large files, and the Hub takes {MAX_LFS_FILES}; \
             {FEWER_FILES}"
        )));
    }
    if regular_bytes > MAX_REGULAR_BYTES {
        return Err(exceeded(format!(
            "the commit would have {} of text files, and the Hub takes {}; {FEWER_FILES}",
            format_size(regular_bytes),
            format_size(MAX_REGULAR_BYTES)
        )));
    }
    Ok(())
}

fn exceeded(why: String) -> Error {
    Error::new(ErrorKind::Limit, why)
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn a_folder_counts_its_files_and_folders_and_those_that_are_there() {
        let names: Vec<_> = (0..9_999).map(|number| format!("files/{number}/a.mp4")).collect();
        let pushed: Vec<_> = names.iter().map(|name| (name.as_str(), 1)).collect();
        assert!(check_tree(&pushed, &["files/x", "files/0/b", "y"]).is_ok());
        let error = check_tree(&pushed, &["files/x", "files/y"]).unwrap_err();
        assert!(error.to_string().contains("files/ would have 10001 entries"), "{error}");
        assert_eq!(check_tree(&pushed, &["files"]).unwrap_err().kind(), ErrorKind::AlreadyExists);
    }

    #[test]
    fn sizes_and_counts_may_reach_their_limits() {
        assert!(check_tree(&[("a", 500_000_000_000)], &[]).is_ok());
        assert!(check_tree(&[("a", 500_000_000_001)], &[]).is_err());
        assert!(check_commit(repeat_n((UploadMode::Lfs, 1 << 30), 25_000)).is_ok());
        assert!(check_commit(repeat_n((UploadMode::Lfs, 1), 25_001)).is_err());
        assert!(check_commit(repeat_n((UploadMode::Regular, 1_000_000), 1_000)).is_ok());
        assert!(check_commit(repeat_n((UploadMode::Regular, 1_000_000), 1_001)).is_err());
    }
}
