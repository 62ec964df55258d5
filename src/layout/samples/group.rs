//! Gathers the files of a tree into samples.
//!
//! Each video starts a sample, unless it is a further camera of a WebDataset's sample. Every other
//! file then joins the samples that have its key, as a sidecar or, in a tar, as a column of files.

use std::collections::HashMap;

use super::keys::{column_name, name_cameras, split_key, stem};
use crate::blob::extension;
use crate::layout::archives::FileTree;
use crate::layout::media_folder::{is_junk, is_video_name};
use crate::metadata::composed;

/// The files of one row, as indices into the tree.
#[derive(Default)]
pub(super) struct Sample {
    /// Each with the name of its column. The first is a video.
    pub(super) files: Vec<(String, usize)>,
    pub(super) sidecars: Vec<usize>,
}

impl Sample {
    pub(super) fn first_video(&self) -> usize {
        self.files[0].1
    }

    pub(super) fn file_in(&self, column: &str) -> Option<usize> {
        self.files.iter().find(|(name, _)| name == column).map(|(_, file)| *file)
    }

    pub(super) fn all_files(&self) -> impl Iterator<Item = usize> {
        self.files.iter().map(|(_, file)| file).chain(&self.sidecars).copied()
    }
}

/// The indices of the samples that have each key. `a.mp4` and `a.mkv` are two samples with one key.
type SamplesByKey = HashMap<String, Vec<usize>>;

/// One sample for each video, or in a WebDataset for each key.
pub(super) fn samples_of(tree: &FileTree) -> Vec<Sample> {
    let visible = (0..tree.entries.len()).filter(|file| !is_junk(tree.name(*file)));
    let (mut videos, others): (Vec<_>, Vec<_>) =
        visible.partition(|file| is_video_name(tree.name(*file)));
    // A tar's samples keep their stored order. The others come first, by name.
    videos.sort_by_cached_key(|file| (tree.tar_member(*file), composed(tree.name(*file))));
    let (mut samples, by_key) = group_videos(tree, &videos);
    for file in others {
        attach(tree, file, &by_key, &mut samples);
    }
    samples
}

fn group_videos(tree: &FileTree, videos: &[usize]) -> (Vec<Sample>, SamplesByKey) {
    let in_tars = videos.iter().filter(|file| tree.is_in_tar(**file));
    let has_cameras = name_cameras(in_tars.map(|file| tree.name(*file)));
    let mut samples: Vec<Sample> = Vec::new();
    let mut by_key = SamplesByKey::new();
    for &file in videos {
        let (key, camera) = if has_cameras && tree.is_in_tar(file) {
            let (key, suffix) = split_key(tree.name(file));
            (key, stem(suffix))
        } else {
            (stem(tree.name(file)), "")
        };
        let column = if camera.is_empty() { "video".to_owned() } else { column_name(camera) };
        let with_key = by_key.entry(composed(key).into()).or_default();
        match with_key.iter().find(|index| samples[**index].file_in(&column).is_none()) {
            Some(index) => samples[*index].files.push((column, file)),
            None => {
                with_key.push(samples.len());
                samples.push(Sample { files: vec![(column, file)], ..Sample::default() });
            }
        }
    }
    (samples, by_key)
}

/// Adds a file that is not a video to the samples that it belongs to, if there are any.
fn attach(tree: &FileTree, file: usize, by_key: &SamplesByKey, samples: &mut [Sample]) {
    let Some((key, owners)) = find_owners(tree, file, by_key) else { return };
    let name = tree.name(file);
    if matches!(extension(name).as_str(), "txt" | "json" | "cls") {
        for index in owners {
            samples[*index].sidecars.push(file);
        }
        return;
    }
    let suffix = name[key.len()..].trim_start_matches('.');
    if tree.is_in_tar(file) && !suffix.is_empty() {
        for index in owners {
            samples[*index].files.push((column_name(suffix), file));
        }
    }
}

/// The key in a file's name, and the samples that have it.
///
/// `a.txt` and `a.mp4.txt` both belong to `a.mp4`, and in a tar so does `a.depth.png`.
fn find_owners<'a>(
    tree: &'a FileTree,
    file: usize,
    by_key: &'a SamplesByKey,
) -> Option<(&'a str, &'a [usize])> {
    let look_up = |key: &'a str| Some((key, by_key.get(&*composed(key))?.as_slice()));
    let name = tree.name(file);
    let mut found = look_up(stem(name));
    if found.is_none() && is_video_name(stem(name)) {
        found = look_up(stem(stem(name)));
    }
    if found.is_none() && tree.is_in_tar(file) {
        found = look_up(split_key(name).0);
    }
    found
}
