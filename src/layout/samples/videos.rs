//! Which of a tree's videos are its data, and which only illustrate it.
//!
//! Repos keep a teaser or an animation for their card beside the data. Such a file must not become a
//! row, a class or a split. It is left to be named in a note.

use std::collections::HashSet;

use crate::blob::has_extension;
use crate::layout::archives::FileTree;
use crate::layout::medium::Medium;
use crate::layout::paths::folder_prefix;
use crate::layout::splits::is_in_split_folder;

/// More GIFs than this are data.
const MAX_ILLUSTRATIONS: usize = 5;

/// The videos, or the files of sound, that become rows, by name.
pub(in crate::layout) fn videos_of(tree: &FileTree, medium: Medium) -> Vec<u32> {
    let videos = tree.visible().filter(|file| medium.takes(tree.name(*file)));
    let mut videos: Vec<u32> = videos.map(|file| file as u32).collect();
    if is_webdataset(tree, &videos) {
        videos.retain(|file| {
            tree.is_member(*file as usize) || is_in_split_folder(tree.name(*file as usize))
        });
    }
    let illustrations = illustrations(tree, &videos);
    videos.retain(|file| !illustrations.contains(file));
    videos
}

/// Whether the tars are the data, and the loose videos outside the splits are not. The tars must hold more videos, and
/// either be as many as the loose ones, which is the rule of `datasets`, or have sidecars.
fn is_webdataset(tree: &FileTree, videos: &[u32]) -> bool {
    let videos = || videos.iter().map(|file| *file as usize);
    let loose = videos().filter(|file| !tree.is_member(*file)).count();
    let in_tars = || videos().filter(|file| tree.is_in_tar(*file));
    if loose == 0 || in_tars().count() < loose {
        return false;
    }
    let mut tars = HashSet::new();
    for file in in_tars() {
        tars.insert(tree.archive_of(file));
    }
    let is_sidecar =
        |file| tree.is_in_tar(file) && has_extension(tree.name(file), &["txt", "json", "cls"]);
    tars.len() >= loose || (in_tars().count() > loose && tree.visible().any(is_sidecar))
}

/// The GIFs that are few, and lie at the top or in a folder with no other video.
fn illustrations(tree: &FileTree, videos: &[u32]) -> Vec<u32> {
    let name = |file: &u32| tree.name(*file as usize);
    let is_gif = |file: &u32| has_extension(name(file), &["gif"]);
    let mut gifs: Vec<u32> =
        videos.iter().copied().filter(is_gif).take(MAX_ILLUSTRATIONS + 1).collect();
    if gifs.len() > MAX_ILLUSTRATIONS || 2 * gifs.len() > videos.len() {
        return Vec::new();
    }
    gifs.retain(|gif| {
        let folder = folder_prefix(name(gif));
        let is_neighbour = |other: &u32| !is_gif(other) && folder_prefix(name(other)) == folder;
        !tree.is_in_tar(*gif as usize) && (folder.is_empty() || !videos.iter().any(is_neighbour))
    });
    gifs
}
